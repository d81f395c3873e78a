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
    """Like `learned`, but without what a seed had learned before this stream."""

    def after(self, rows: Rows, count: int, learned: int) -> Counts:
        """Once the first `count` rows are in, and `learned` more events have been learned."""
        predicted = int(np.count_nonzero(rows.is_event[:count]))
        joined = int(np.count_nonzero(rows.is_label[:count]))
        skipped = sum(row < count for row in rows.chunk.records.skipped)
        return Counts(
            read=self.read + count,
            predicted=self.predicted + predicted,
            learned=self.learned + learned,
            joined=self.joined + joined,
            skipped=self.skipped + skipped,
            rejected=self.rejected + count - predicted - joined - skipped,
            scored=self.scored + learned,
        )
