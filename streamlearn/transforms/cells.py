"""Derived columns and notes, as cells of a table."""

from collections.abc import Mapping

import numpy as np

from streamlearn.columnar.arrays import Codes, Floats, Ints, offsets_of
from streamlearn.columnar.series import Series
from streamlearn.columnar.strings import Strings
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import CATEGORY, FLAG, NOTE, NUMBER, TEXT, Table
from streamlearn.kernels.decorators import lean_kernel

_TYPES = {"number": NUMBER, "flag": FLAG, "category": CATEGORY, "text": TEXT}


@lean_kernel
def _list_cells(values: Floats, source: Ints, indptr: Ints, which: Codes, numbers: Floats) -> None:
    count = 0
    for step in range(len(source)):
        for column in range(len(values) if source[step] >= 0 else 0):
            which[np.uint64(count)] = column
            number = numbers[np.uint64(count)] = values[column, np.uint64(source[step])]
            count += not np.isnan(number)
        indptr[step + 1] = count


def with_derived(
    table: Table, derived: Mapping[str, Series], source: Ints, columns: Columns
) -> Table:
    """Each step gets the values made at step `source[step]`, or none if that is -1.

    They take the place of an input column with the same name.
    """
    replaced = [column for name in derived if (column := columns.input_named(name)) >= 0]
    if replaced:
        table = table.without(np.isin(table.entry_column, replaced))
    numeric: dict[int, Floats] = {}
    for name, series in derived.items():
        column = columns.derived[name]
        kind = columns.types[column]
        if kind in ("number", "flag"):
            numeric[column] = series.numbers()
        elif kind != "ignore":
            texts, index = series.coded()
            table = table.beside(
                _texts(texts, np.append(index, -1).take(source), column, _TYPES[kind])
            )
    return table.beside(_numbers(numeric, source, columns)) if numeric else table


def _numbers(numeric: Mapping[int, Floats], source: Ints, columns: Columns) -> Table:
    indptr = np.zeros(len(source) + 1, np.int64)
    which = np.empty(len(source) * len(numeric) + 1, np.int32)
    numbers = np.empty(len(which))
    _list_cells(np.stack(list(numeric.values())), source, indptr, which, numbers)
    count = indptr[-1]
    return Table(
        np.array(list(numeric), np.int32).take(which[:count]),
        np.array([_TYPES[columns.types[column]] for column in numeric], np.int32).take(
            which[:count]
        ),
        numbers[:count],
        Strings(np.empty(0, np.uint8), np.zeros(count + 1, np.int64)),
        indptr,
        np.arange(count, dtype=np.int32),
    )


def _texts(texts: Strings, index: Ints, column: int, kind: int) -> Table:
    used, cells = np.unique(index[index >= 0], return_inverse=True)
    return Table(
        np.full(len(used), column, np.int32),
        np.full(len(used), kind, np.int32),
        np.full(len(used), np.nan),
        texts.take(used.astype(np.int64)),
        offsets_of(index >= 0),
        cells.astype(np.int32),
    )


def note_cells(notes: Strings, column: int) -> Table:
    return _texts(notes, np.arange(len(notes)), column, NOTE)


def carried_notes(notes: Strings, source: Ints, table: Table, column: int) -> Strings:
    """Each step's event's note: from step `source[step]`, or if that is -1 from its own cells."""
    index = np.where(source < 0, len(notes), source)
    is_note = ((table.entry_type == NOTE) & (table.entry_column == column)).take(table.cells)
    cells = np.flatnonzero(is_note)
    recalled = table.entry_text.take(table.cells[cells].astype(np.int64))
    index[np.searchsorted(table.indptr, cells, side="right") - 1] = (
        len(notes) + 1 + np.arange(len(cells))
    )
    return Strings.concat([notes, Strings.of([""]), recalled]).take(index)
