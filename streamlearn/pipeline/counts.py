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

    def after(self, rows: Rows, count: int, learned: int = 0, scored: int = 0) -> Counts:
        """Once the first `count` rows are in, and so many more events are learned and scored."""
        predicted = int(np.count_nonzero(rows.is_event[:count]))
        joined = int(np.count_nonzero(rows.is_label[:count]))
        all_skipped = rows.chunk.records.skipped
        skipped = (
            len(all_skipped)
            if count == len(rows)
            else int(np.count_nonzero(np.fromiter(all_skipped, np.int64) < count))
        )
        return Counts(
            read=self.read + count,
            predicted=self.predicted + predicted,
            learned=self.learned + learned,
            joined=self.joined + joined,
            skipped=self.skipped + skipped,
            rejected=self.rejected + count - predicted - joined - skipped,
            scored=self.scored + scored,
        )
