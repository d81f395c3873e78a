"""Derived columns as cells of a table, and notes on their way from an event to its label."""

from collections.abc import Mapping

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Floats, Ints, offsets_of
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.columnar.table import (
    FLAG,
    TYPES,
    Table,
    copy_row,
    side_by_side,
    with_room,
    without,
)
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.read import Columns


@kernel
def _with_numbers(
    table: Table, values: Floats, columns: Codes, types: Codes, predicted_at: Ints
) -> Table:
    """`values` are by column and step. A step gets those of the step that predicted its event."""
    step_count = len(predicted_at)
    most = step_count * len(columns)
    out = with_room(table, most, 0, step_count, table.indptr[step_count] + most)
    entry = len(table.entry_type)
    text_end = out.text_offsets[entry]
    count = 0
    for step, source in enumerate(predicted_at):
        count = copy_row(table, step, 0, out.cells, count)
        for place in range(len(columns) if source < step_count else 0):
            if not np.isnan(values[place, source]):
                out.entry_column[entry] = columns[place]
                out.entry_type[entry] = types[place]
                out.entry_number[entry] = values[place, source]
                out.text_offsets[entry + 1] = text_end
                out.cells[count] = entry
                entry += 1
                count += 1
        out.indptr[step + 1] = count
    return Table(
        out.entry_column[:entry],
        out.entry_type[:entry],
        out.entry_number[:entry],
        out.text_data,
        out.text_offsets[: entry + 1],
        out.indptr,
        out.cells[:count],
    )


class DerivedCells:
    """Where each of some derived columns goes. It holds while the columns stay as they are."""

    def __init__(self, names: list[str], columns: Columns) -> None:
        self._made_for = names, list(columns.names), list(columns.types)
        # Under `scale: shared`, the trainer may have yet to number one.
        names = [name for name in names if name in columns.derived]
        self._replaced = [column for name in names if (column := columns.input_named(name)) >= 0]
        kinds = {name: columns.types[columns.derived[name]] for name in names}
        types = {name: TYPES[kind] for name, kind in kinds.items() if kind != "ignore"}
        self._numbers = [name for name, type in types.items() if type <= FLAG]
        self._number_columns = np.array([columns.derived[name] for name in self._numbers], np.int32)
        self._number_types = np.array([types[name] for name in self._numbers], np.int32)
        self._texts = {
            name: (columns.derived[name], type) for name, type in types.items() if type > FLAG
        }

    def fits(self, names: list[str], columns: Columns) -> bool:
        return self._made_for == (names, columns.names, columns.types)

    def added_to(self, steps: Steps, derived: Mapping[str, Series]) -> Table:
        """They take the place of an input column with the same name."""
        table = steps.table
        if self._replaced:
            table = without(table, np.isin(table.entry_column, self._replaced))
        for name in self._texts:
            texts, index = derived[name].coded()
            by_step = np.append(index, -1).take(np.minimum(steps.predicted_at, steps.size))
            table = side_by_side(table, _text_cells(texts, by_step, *self._texts[name]))
        if not self._numbers:
            return table
        values = np.array([derived[name].numbers() for name in self._numbers], np.float64)
        return _with_numbers(
            table, values, self._number_columns, self._number_types, steps.predicted_at
        )


def _text_cells(texts: Strings, index: Ints, column: int, type: int) -> Table:
    used, cells = np.unique(index[index >= 0], return_inverse=True)
    return Table.of_texts(
        np.full(len(used), column, np.int32),
        np.full(len(used), type, np.int32),
        texts.take(used.astype(np.int64)),
        offsets_of(index >= 0),
        cells.astype(np.int32),
    )


@kernel
def _carried(
    data: Bytes, offsets: Ints, predicted_at: Ints, recalled: Table, column: int
) -> tuple[Bytes, Ints]:
    step_count = len(predicted_at)
    size = len(recalled.text_data)
    for source in predicted_at:
        size += offsets[source + 1] - offsets[source] if source < step_count else 0
    out = np.empty(size, np.uint8)
    out_offsets = np.zeros(step_count + 1, np.int64)
    at = 0
    for step, source in enumerate(predicted_at):
        if source < step_count:
            at = copy_bytes(data, offsets[source], offsets[source + 1], out, at)
        else:
            event = source - step_count
            for entry in recalled.cells[recalled.indptr[event] : recalled.indptr[event + 1]]:
                if recalled.entry_column[entry] == column:
                    start, end = recalled.text_offsets[entry], recalled.text_offsets[entry + 1]
                    at = copy_bytes(recalled.text_data, start, end, out, out_offsets[step])
        out_offsets[step + 1] = at
    return out[:at], out_offsets


def no_notes(steps: Steps) -> Strings:
    """For `carried_notes`, where only those of recalled events are wanted."""
    return Strings(np.zeros(0, np.uint8), np.zeros(steps.size + 1, np.int64))


def carried_notes(notes: Strings, steps: Steps, column: int) -> Strings:
    """For each step, the note that was made when its event was predicted. Empty if none was."""
    if notes.offsets.size != steps.row.size + 1:
        raise ValueError("`carry` takes a note for each step")
    return Strings(
        *_carried(notes.data, notes.offsets, steps.predicted_at, steps.recalled_notes, column)
    )


def notes_table(notes: Mapping[int, Strings], size: int) -> Table:
    """As recalled events have them, from each event's note in each of some columns."""
    columns = np.repeat(np.array(list(notes), np.int32), size)
    cells = np.arange(columns.size, dtype=np.int32).reshape(len(notes), size).T.flatten()
    texts = Strings.concat(list(notes.values()))
    return Table.of_texts(columns, columns * 0, texts, len(notes) * np.arange(size + 1), cells)
