"""Array types, and the arithmetic of rows stored end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
State = dict[str, Any]


def offsets_of(lengths: Any) -> Ints:
    """Where each item starts, and the last one ends, when items are stored end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def take_rows(indptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The offsets of the chosen rows once gathered, and the positions of their cells."""
    lengths = indptr[rows + 1] - indptr[rows]
    offsets = offsets_of(lengths)
    return offsets, np.repeat(indptr[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])


def join_offsets(parts: list[Ints]) -> Ints:
    return offsets_of(np.concatenate([np.diff(part) for part in parts]))


def row_of_cells(indptr: Ints) -> Ints:
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def grown(array: NDArray[Any], rows: int, fill: float = 0) -> NDArray[Any]:
    """`array` with room for at least `rows` rows. Doubling keeps repeated growth linear."""
    if rows <= len(array):
        return array
    larger = np.full((max(rows, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger
