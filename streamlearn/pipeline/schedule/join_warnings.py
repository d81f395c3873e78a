"""Signs that a join runs, but gives the models little to learn."""

import logging

from streamlearn.columnar.arrays import Ints
from streamlearn.config.settings import Join
from streamlearn.config.values import Span
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.schedule.join_kernel import (
    DROPPED,
    EARLY,
    EXPIRED,
    MATCHED,
    PENDING,
    UNMATCHED,
)
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")

ENOUGH_LABELS = 100
_ENOUGH_EVENTS = 10_000


class JoinWarnings:
    def __init__(self, join: Join) -> None:
        self._join = join
        self._has_warned = False
        self._is_behind = False
        self._examples: dict[str, str] = {}
        self.dropped = 0

    def note_rows(self, rows: Rows) -> None:
        for kind, is_of_kind in (("event", rows.is_event), ("label", rows.is_label)):
            if is_of_kind.any():
                self._examples[kind] = rows.chunk.records.entry_text[rows.ids[is_of_kind.argmax()]]

    def none_matched(self, labels: int) -> str:
        examples = "".join(
            f" {article} {kind}'s id is like {quote(self._examples[kind])}."
            for article, kind in (("An", "event"), ("A", "label"))
            if kind in self._examples
        )
        return (
            f"No label has matched an event, of {labels:,} so far.{examples} Check label.join.id, "
            "label.join.time and label.join.wait."
        )

    def check(self, counts: Ints, behind: Span, is_final: bool) -> None:
        join = self._join
        if counts[DROPPED] > self.dropped:
            self.dropped = counts[DROPPED]
            log.warning(
                "More than %d events await labels, so the oldest are dropped unlearned. "
                "Remove or raise label.join.max_pending.",
                join.max_pending,
            )
        if not (counts[MATCHED] or self._has_warned):
            self._check_unmatched(counts, is_final)
        was_behind, self._is_behind = (
            self._is_behind,
            join.wait is not None and behind.amount > join.wait.amount,
        )
        if self._is_behind and not was_behind:
            log.warning(
                "The labels are %s behind the stream. Events go on waiting until they catch up.",
                behind,
            )

    def _check_unmatched(self, counts: Ints, is_final: bool) -> None:
        labels = counts[UNMATCHED] + counts[EARLY]
        events = counts[PENDING] + counts[EXPIRED]
        is_due = counts[UNMATCHED] >= ENOUGH_LABELS or labels >= 10 * ENOUGH_LABELS
        if labels and (is_due or is_final) and len(self._examples) == 2:
            self._has_warned = True
            log.warning("%s", self.none_matched(labels))
        elif not labels and events and (is_final or counts[EXPIRED] >= _ENOUGH_EVENTS):
            self._has_warned = True
            log.warning(
                "No label has arrived for any of %s events, so nothing is learned. Check "
                "label.column and label.join.source.",
                f"{events:,}",
            )
