"""The most recent rows of a table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Window:
    """Keeps the last `size` rows, in order, at a constant cost per row."""

    def __init__(self, size: int, width: int) -> None:
        self._size = size
        self._buffer, self._end = np.empty((0, width)), 0

    @property
    def rows(self) -> NDArray[Any]:
        return self._buffer[max(0, self._end - self._size) : self._end]

    def extend(self, *columns: NDArray[Any]) -> None:
        count = min(len(columns[0]), self._size)
        if self._end + count > len(self._buffer):
            kept = self.rows
            self._buffer = np.empty((2 * (len(kept) + count), self._buffer.shape[1]))
            self._buffer[: len(kept)], self._end = kept, len(kept)
        for number, column in enumerate(columns):
            self._buffer[self._end : self._end + count, number] = column[len(column) - count :]
        self._end += count
