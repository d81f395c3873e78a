"""The most recent rows of a table."""

import numpy as np

from streamlearn.columnar.arrays import Floats


class RecentRows:
    """Keeps the last `size` rows, in order, at a constant cost per row."""

    def __init__(self, size: int, width: int) -> None:
        self._size = size
        self._buffer = np.empty((0, width))
        self._end = 0

    @property
    def rows(self) -> Floats:
        return self._buffer[max(0, self._end - self._size) : self._end]

    def extend(self, *columns: Floats) -> None:
        added = columns[0][-self._size :].size
        if self._end + added > self._buffer.shape[0]:
            kept = self.rows
            self._buffer = np.empty((2 * (len(kept) + added), self._buffer.shape[1]))
            self._buffer[: len(kept)] = kept
            self._end = len(kept)
        for number, column in enumerate(columns):
            self._buffer[self._end : self._end + added, number] = column[-self._size :]
        self._end += added
