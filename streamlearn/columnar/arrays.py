"""Array types, and the arithmetic of rows stored end to end."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamlearn.kernels.decorators import lean_kernel

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Array = NDArray[Any]
"""Of whichever type the caller has."""
as_int64 = cast(Callable[[object], int], np.int64)
"""For kernels, where it widens a number. mypy takes the result for a plain int."""
NEVER = np.iinfo(np.int64).max
NO_FLAGS: Flags = np.zeros(0, np.bool_)
NO_FLOATS: Floats = np.zeros(0)
NO_INTS: Ints = np.zeros(0, np.int64)
NO_CODES: Codes = np.zeros(0, np.int32)
"""Empty arrays, which stand for None where a kernel takes an array."""


def offsets_of(lengths: Array | Sequence[int]) -> Ints:
    """Where each item starts, and the last one ends, when items are stored end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def take_rows(indptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The offsets of the chosen rows once gathered, and the positions of their cells."""
    lengths = indptr[rows + 1] - indptr[rows]
    offsets = offsets_of(lengths)
    return offsets, np.repeat(indptr[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])


def join_offsets(parts: list[Ints]) -> Ints:
    return offsets_of(np.concatenate([part[1:] - part[:-1] for part in parts]))


def row_of_cells(indptr: Ints) -> Ints:
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


@lean_kernel
def _first_rows(indptr: Ints, cells: Codes, is_counted: Flags, out: Ints) -> None:
    for row in range(len(is_counted) - 1, -1, -1):
        if is_counted[row]:
            for entry in cells[indptr[row] : indptr[row + 1]]:
                out[np.uint32(entry)] = row


def first_rows(indptr: Ints, cells: Codes, is_counted: Flags, entry_count: int) -> Ints:
    """For each entry, the first of the counted rows that has a cell for it, or NEVER."""
    out = np.full(entry_count, NEVER)
    _first_rows(indptr, cells, is_counted, out)
    return out


def grown(array: Array, rows: int, fill: float = 0) -> Array:
    """`array` with room for at least `rows` rows. Doubling keeps repeated growth linear."""
    if rows <= array.shape[0]:
        return array
    larger = np.full((max(rows, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger
