"""Typed feature values, before they are encoded."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from streamlearn.columnar.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    join_offsets,
    offsets_of,
)
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import lean_kernel

# The first four hold a number, and the rest a text. CLOCK is a time of day with no date.
NUMBER, FLAG, DATE, CLOCK, CATEGORY, ITEM, TEXT, TOKEN = range(8)
UNUSED = -1
NOTE = TOKEN
"""What a transform carries from an event to its label. It is gone before there are any tokens."""


@lean_kernel
def _side_by_side(
    indptr: Ints, cells: Codes, other_indptr: Ints, other_cells: Codes, shift: int, out: Codes
) -> None:
    count = 0
    for row in range(len(indptr) - 1):
        for entry in cells[indptr[row] : indptr[row + 1]]:
            out[np.uint64(count)] = entry
            count += 1
        for entry in other_cells[other_indptr[row] : other_indptr[row + 1]]:
            out[np.uint64(count)] = entry + shift
            count += 1


@lean_kernel
def _gather_rows(indptr: Ints, cells: Codes, rows: Ints, out: Codes, is_used: Flags) -> None:
    count = 0
    for row in rows:
        for entry in cells[indptr[row] : indptr[row + 1]]:
            out[np.uint64(count)] = entry
            is_used[np.uint32(entry)] = True
            count += 1


@dataclass(frozen=True)
class Table:
    """Laid out like `Records`, but a cell is always a feature value that is not missing."""

    entry_column: Codes
    entry_type: Codes
    entry_number: Floats
    entry_text: Strings
    indptr: Ints
    cells: Codes

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def take(self, rows: Ints) -> Table:
        """The chosen rows. Entries that they do not use become UNUSED."""
        indptr = offsets_of(np.diff(self.indptr).take(rows))
        cells = np.empty(indptr[-1], np.int32)
        used = np.zeros(len(self.entry_type), np.bool_)
        _gather_rows(self.indptr, self.cells, rows, cells, used)
        types = np.where(used, self.entry_type, np.int32(UNUSED))
        return replace(self, entry_type=types, indptr=indptr, cells=cells)

    def followed_by(self, other: Table) -> Table:
        cells = np.concatenate((self.cells, other.cells + np.int32(len(self.entry_type))))
        return self._with_entries_of(other, join_offsets([self.indptr, other.indptr]), cells)

    def beside(self, other: Table) -> Table:
        """Each row, with the cells of the other's row too."""
        cells = np.empty(len(self.cells) + len(other.cells), np.int32)
        _side_by_side(
            self.indptr, self.cells, other.indptr, other.cells, len(self.entry_type), cells
        )
        return self._with_entries_of(other, self.indptr + other.indptr, cells)

    def without(self, is_dropped: Flags) -> Table:
        """Less the cells of some entries."""
        if not is_dropped.any():
            return self
        is_kept = ~is_dropped.take(self.cells)
        types = np.where(is_dropped, np.int32(UNUSED), self.entry_type)
        return replace(
            self,
            entry_type=types,
            indptr=offsets_of(is_kept)[self.indptr],
            cells=self.cells[is_kept],
        )

    def _with_entries_of(self, other: Table, indptr: Ints, cells: Codes) -> Table:
        return Table(
            np.concatenate((self.entry_column, other.entry_column)),
            np.concatenate((self.entry_type, other.entry_type)),
            np.concatenate((self.entry_number, other.entry_number)),
            Strings.concat((self.entry_text, other.entry_text)),
            indptr,
            cells,
        )
