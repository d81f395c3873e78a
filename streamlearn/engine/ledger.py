"""Accounts for every record, and notices when the input as a whole is wrong."""

import logging
import re
from collections import Counter

import numpy as np

from streamlearn.contracts.errors import StreamlearnError
from streamlearn.features.reading import Rows

log = logging.getLogger("streamlearn")
COUNTS = ("read", "predicted", "learned", "joined", "skipped", "rejected")
_EARLY_RECORDS = 1000
_PARTICULARS = re.compile(r": (['\"]).*\1 | at character \d+")


class Ledger:
    def __init__(self) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self._early_reasons: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def after(self, rows: Rows, count: int, learned: int) -> dict[str, int]:
        """The counts once the first `count` rows are in, and `learned` more have been learned."""
        predicted = int(np.count_nonzero(rows.is_event[:count]))
        joined = int(np.count_nonzero(rows.is_label[:count]))
        skipped = sum(row < count for row in rows.chunk.records.skipped)
        rejected = count - predicted - joined - skipped
        gains = (count, predicted, learned, joined, skipped, rejected)
        return {name: self.counts[name] + gain for name, gain in zip(COUNTS, gains, strict=True)}

    def hopeless_after(self, rows: Rows) -> int | None:
        """How many of these rows complete the stream's opening run of rejections, if they do."""
        if not rows.faults or self.counts["predicted"] or self.counts["joined"]:
            return None
        missing = max(1, _EARLY_RECORDS - self.counts["rejected"])
        if len(rows.faults) < missing:
            return None
        count = list(rows.faults)[missing - 1] + 1
        return None if (rows.is_event | rows.is_label)[:count].any() else count

    def note_rejections(self, rows: Rows) -> None:
        row, reason = next(iter(rows.faults.items()))
        log.warning("Rejected %s: %s", rows.chunk.origin(row), reason)
        if not self.counts["predicted"]:
            for row, reason in list(rows.faults.items())[:_EARLY_RECORDS]:
                kind = _PARTICULARS.sub(" ", reason)
                self._early_reasons[kind] += 1
                self._examples.setdefault(kind, f"{rows.chunk.origin(row)}: {reason}")

    def stop_if_all_rejected(self) -> None:
        if self._early_reasons and not self.counts["predicted"] and not self.counts["joined"]:
            [(kind, times)] = self._early_reasons.most_common(1)
            raise StreamlearnError(
                f"Every record so far was rejected ({self.counts['rejected']}). The commonest "
                f"reason ({times} times), as at {self._examples[kind]}"
            )
