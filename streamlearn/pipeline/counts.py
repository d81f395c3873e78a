"""Accounts for every record."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamlearn.features.schema.rows import Rows


class Counts(NamedTuple):
    """`read = predicted + joined + skipped + rejected`."""

    read: int = 0
    predicted: int = 0
    learned: int = 0
    joined: int = 0
    skipped: int = 0
    rejected: int = 0
    scored: int = 0
    """Labels that have met their events in this stream, whether or not they were learned."""
    repeated: int = 0
    """Those of the skipped that repeated a recent record."""

    def after(self, rows: Rows, count: int, learned: int = 0, scored: int = 0) -> Counts:
        """Once the first `count` rows are in, and so many more events are learned and scored."""
        predicted = int(np.count_nonzero(rows.is_event[:count]))
        joined = int(np.count_nonzero(rows.is_label[:count]))
        records = rows.chunk.records
        skipped = _before(records.skipped, count, len(rows))
        return Counts(
            read=self.read + count,
            predicted=self.predicted + predicted,
            learned=self.learned + learned,
            joined=self.joined + joined,
            skipped=self.skipped + skipped,
            rejected=self.rejected + count - predicted - joined - skipped,
            scored=self.scored + scored,
            repeated=self.repeated + _before(records.repeated, count, len(rows)),
        )


def _before(marked: frozenset[int], stop: int, row_count: int) -> int:
    if stop == row_count:
        return len(marked)
    return int(np.count_nonzero(np.fromiter(marked, np.int64) < stop))
