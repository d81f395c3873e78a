"""Signs that a join runs, but teaches the model something false."""

import logging

import numpy as np

from streamlearn.config.settings import Join
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.schedule import JoinCounts
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
_ENOUGH_LABELS = 100
_ENOUGH_EXPIRED = 10_000


class JoinWarnings:
    def __init__(self, join: Join, time_field: str | None) -> None:
        self._join = join
        self._time_field = join.time or time_field
        self._labels_have_times = False
        self._has_warned = False
        self._examples: dict[str, str] = {}
        self.dropped = 0

    def note_rows(self, rows: Rows) -> None:
        for kind, is_of_kind in (("event", rows.is_event), ("label", rows.is_label)):
            if is_of_kind.any():
                self._examples[kind] = rows.chunk.records.entry_text[rows.ids[is_of_kind.argmax()]]
        if (
            self._join.source
            and self._time_field
            and "label" in self._examples
            and not self._labels_have_times
        ):
            self._labels_have_times = not np.isnan(rows.times[rows.is_label]).all()
            if not self._labels_have_times and rows.is_label.any():
                log.warning(
                    "Label records have no field %r, so they cannot be put in order among the "
                    "events, and may miss them. Name their time field in label.join.time.",
                    self._time_field,
                )

    def check(self, counts: JoinCounts, has_held_match: bool, is_final: bool) -> None:
        """A held match is a label that has met its event, but counts only when the wait ends."""
        if counts["dropped"] > self.dropped:
            self.dropped = counts["dropped"]
            log.warning(
                "More than %d events await labels, so the oldest are dropped unlearned. "
                "Raise label.join.max_pending, or shorten the wait.",
                self._join.max_pending,
            )
        if not (counts["matched"] or has_held_match or self._has_warned):
            self._check_unmatched(counts, is_final)
        if self._join.otherwise is None and counts["expired"] > max(counts["matched"], 20):
            log.warning(
                "Most events expire with no label, and are not learned. If only one class is ever "
                "reported, set label.join.otherwise to the other."
            )

    def _check_unmatched(self, counts: JoinCounts, is_final: bool) -> None:
        labels = counts["unmatched_labels"] + counts["early_labels"]
        outcome = "nothing is learned"
        if self._join.otherwise is not None:
            outcome = (
                f"every event is learned as {self._join.otherwise!r}, and the scores mean nothing"
            )
        is_due = (
            is_final
            or counts["unmatched_labels"] >= _ENOUGH_LABELS
            or labels >= 10 * _ENOUGH_LABELS
        )
        if labels and is_due and len(self._examples) == 2:
            self._has_warned = True
            log.warning(
                "NO LABEL HAS MATCHED AN EVENT, of %d so far, so %s. An event's id is like %s, and "
                "a label's like %s. Check label.join.id, label.join.time and label.join.wait.",
                labels,
                outcome,
                quote(self._examples["event"]),
                quote(self._examples["label"]),
            )
        elif not labels and counts["expired"] >= (1 if is_final else _ENOUGH_EXPIRED):
            self._has_warned = True
            log.warning(
                "NO LABEL HAS ARRIVED while %d events waited, so %s. Check label.column and "
                "label.join.source.",
                counts["expired"],
                outcome,
            )
