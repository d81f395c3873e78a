"""Typed feature values, as they pass from stage to stage."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Flags, Floats, Ints
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.kernels.decorators import kernel, lean_kernel

# The first four hold a number, and the rest a text. CLOCK is a time of day with no date.
NUMBER, FLAG, DATE, CLOCK, CATEGORY, ITEM, TEXT, TOKEN = range(8)
UNUSED = -1
TYPES = {"number": NUMBER, "flag": FLAG, "date": DATE, "category": CATEGORY, "text": TEXT}
"""By the names that a config has for them."""


class Table(NamedTuple):
    """Row `r` holds `cells[indptr[r]:indptr[r + 1]]`, and has none for a missing value.

    A cell points at an entry, which rows may share: a column, a type, and a number or a text.
    """

    entry_column: Codes
    entry_type: Codes
    entry_number: Floats
    text_data: Bytes
    text_offsets: Ints
    indptr: Ints
    cells: Codes

    @property
    def row_count(self) -> int:
        return self.indptr.size - 1

    @property
    def entry_text(self) -> Strings:
        return Strings(self.text_data, self.text_offsets)

    @classmethod
    def of_texts(
        cls, columns: Codes, types: Codes, texts: Strings, indptr: Ints, cells: Codes
    ) -> Table:
        numbers = np.full(columns.size, np.nan)
        return cls(columns, types, numbers, texts.data, texts.offsets, indptr, cells)


@kernel
def with_room(table: Table, entries: int, text_bytes: int, rows: int, cells: int) -> Table:
    """A copy of its entries, with room for so many more. The rows are left to be filled in."""
    count = len(table.entry_type)
    used = table.text_offsets[count]
    larger = Table(
        np.empty(count + entries, np.int32),
        np.empty(count + entries, np.int32),
        np.empty(count + entries, np.float64),
        np.empty(used + text_bytes, np.uint8),
        np.empty(count + entries + 1, np.int64),
        np.zeros(rows + 1, np.int64),
        np.empty(cells, np.int32),
    )
    larger.text_offsets[0] = 0
    _copy_entries(table, larger, 0)
    return larger


@lean_kernel
def _copy_entries(table: Table, target: Table, first: int) -> None:
    start = target.text_offsets[first]
    count = len(table.entry_type)
    for entry in range(count):
        target.entry_column[first + entry] = table.entry_column[entry]
        target.entry_type[first + entry] = table.entry_type[entry]
        target.entry_number[first + entry] = table.entry_number[entry]
        target.text_offsets[first + entry + 1] = start + table.text_offsets[entry + 1]
    copy_bytes(table.text_data, 0, table.text_offsets[count], target.text_data, start)


@lean_kernel
def copy_row(table: Table, row: int, shift: int, cells: Codes, count: int) -> int:
    """After the first `count` of `cells`. Returns how many those then are."""
    for entry in table.cells[table.indptr[row] : table.indptr[row + 1]]:
        cells[np.uint64(count)] = entry + shift
        count += 1
    return count


@kernel
def _with_entries_of(table: Table, other: Table, rows: int, cells: int) -> Table:
    both = with_room(table, len(other.entry_type), other.text_offsets[-1], rows, cells)
    _copy_entries(other, both, len(table.entry_type))
    return both


@kernel
def rows_of(table: Table, other: Table, rows: Ints) -> Table:
    """The other's rows are numbered after the table's. Entries that none uses become UNUSED."""
    first_other = len(table.indptr) - 1
    size = 0
    for row in rows:
        if row < first_other:
            size += table.indptr[row + 1] - table.indptr[row]
        else:
            size += other.indptr[row - first_other + 1] - other.indptr[row - first_other]
    taken = _with_entries_of(table, other, len(rows), size)
    count = 0
    for number, row in enumerate(rows):
        if row < first_other:
            count = copy_row(table, row, 0, taken.cells, count)
        else:
            count = copy_row(other, row - first_other, len(table.entry_type), taken.cells, count)
        taken.indptr[number + 1] = count
    is_used = np.zeros(len(taken.entry_type), np.bool_)
    for entry in taken.cells:
        is_used[np.uint32(entry)] = True
    for entry in range(len(is_used)):
        if not is_used[entry]:
            taken.entry_type[entry] = UNUSED
    return taken


@kernel
def side_by_side(table: Table, other: Table) -> Table:
    """Each row, with the cells of the other's row too."""
    rows = len(table.indptr) - 1
    both = _with_entries_of(table, other, rows, table.indptr[rows] + other.indptr[rows])
    count = 0
    for row in range(rows):
        count = copy_row(table, row, 0, both.cells, count)
        both.indptr[row + 1] = count = copy_row(
            other, row, len(table.entry_type), both.cells, count
        )
    return both


def without(table: Table, is_dropped: Flags) -> Table:
    """Less the cells of some entries."""
    is_kept = ~is_dropped[table.cells]
    kept_before = np.append(0, np.cumsum(is_kept))
    return table._replace(
        entry_type=np.where(is_dropped, np.int32(UNUSED), table.entry_type),
        indptr=kept_before[table.indptr],
        cells=table.cells[is_kept],
    )


NO_ROWS = Table.of_texts(
    np.zeros(0, np.int32),
    np.zeros(0, np.int32),
    Strings.of([]),
    np.zeros(1, np.int64),
    np.zeros(0, np.int32),
)
