"""Typed feature values, before they are encoded."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from streamlearn.columnar.arrays import Codes, Floats, Ints, join_offsets, take_rows
from streamlearn.columnar.strings import Strings

# The first four hold a number, and the rest a text. CLOCK is a time of day with no date.
NUMBER, FLAG, DATE, CLOCK, CATEGORY, ITEM, TEXT, TOKEN = range(8)
UNUSED = -1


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
        indptr, positions = take_rows(self.indptr, rows)
        cells = self.cells.take(positions)
        used = np.zeros(len(self.entry_type), np.bool_)
        used[cells] = True
        types = np.where(used, self.entry_type, np.int32(UNUSED))
        return replace(self, entry_type=types, indptr=indptr, cells=cells)

    def followed_by(self, other: Table) -> Table:
        return Table(
            np.concatenate((self.entry_column, other.entry_column)),
            np.concatenate((self.entry_type, other.entry_type)),
            np.concatenate((self.entry_number, other.entry_number)),
            Strings.concat((self.entry_text, other.entry_text)),
            join_offsets([self.indptr, other.indptr]),
            np.concatenate((self.cells, other.cells + np.int32(len(self.entry_type)))),
        )
