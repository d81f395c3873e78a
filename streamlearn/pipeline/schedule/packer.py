"""Packs a waiting event's values, notes and answers into one byte string.

The bytes are: the number of a layout and the answers, as float64; then for each cell its column
times eight plus its type, and the length of its value, as varints; then the value.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_CODES, Bytes, Codes, Floats, Ints, as_int64
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.packing import (
    LONGEST_VARINTS,
    NUMBER_SIZE,
    get_float,
    get_varint,
    put_float,
    put_text,
    put_varint,
)
from streamlearn.columnar.strings import NO_STRINGS, Strings, copy_bytes
from streamlearn.columnar.table import CATEGORY, Table, without
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.pipeline.answers import NOT_ASKED, AnswerLayout, answer_layout

_NOTE = 7
"""In place of a cell's type."""


class Notes(msgspec.Struct, frozen=True):
    """What one transform wants kept with each step's event."""

    column: int
    texts: Strings


class _Sources(NamedTuple):
    """By stored layout, and by row of the present table of answers."""

    places: Ints
    """Where the answer is among the stored ones, or -1."""
    factors: Floats
    """0 for a class that came later, and so had no chance. With no place, the answer itself."""
    sizes: Ints
    """By layout alone: the bytes before the cells."""


@kernel
def _pack(
    steps: Ints,
    layout: int,
    answers: Floats,
    table: Table,
    note_columns: Codes,
    notes: Bytes,
    note_offsets: Ints,
) -> tuple[Bytes, Ints]:
    """The notes are by column, and then by step."""
    step_count = answers.shape[1]
    room = len(steps) * (NUMBER_SIZE * (1 + len(answers)) + LONGEST_VARINTS * len(note_columns))
    room += note_offsets[-1]
    for step in steps:
        for cell in range(table.indptr[step], table.indptr[step + 1]):
            entry = table.cells[cell]
            room += LONGEST_VARINTS + max(
                NUMBER_SIZE, table.text_offsets[entry + 1] - table.text_offsets[entry]
            )
    out = np.empty(room, np.uint8)
    offsets = np.zeros(len(steps) + 1, np.int64)
    at = 0
    for number, step in enumerate(steps):
        at = put_float(out, at, float(layout))
        for row in range(len(answers)):
            at = put_float(out, at, answers[row, step])
        for cell in range(table.indptr[step], table.indptr[step + 1]):
            entry = table.cells[cell]
            tag = as_int64(table.entry_column[entry]) * 8 + table.entry_type[entry]
            if table.entry_type[entry] >= CATEGORY:
                start, end = table.text_offsets[entry], table.text_offsets[entry + 1]
                at = put_text(out, at, tag, table.text_data, start, end)
            else:
                at = put_varint(out, put_varint(out, at, tag), NUMBER_SIZE)
                at = put_float(out, at, table.entry_number[entry])
        for place in range(len(note_columns)):
            note = place * step_count + step
            tag = as_int64(note_columns[place]) * 8 + _NOTE
            at = put_text(out, at, tag, notes, note_offsets[note], note_offsets[note + 1])
        offsets[number + 1] = at
    return out[:at], offsets


@kernel
def _unpack_answers(data: Bytes, offsets: Ints, sources: _Sources) -> Floats:
    answers = np.empty((sources.places.shape[1], len(offsets) - 1))
    for event in range(len(offsets) - 1):
        layout = int(get_float(data, offsets[event]))
        for row in range(len(answers)):
            place = sources.places[layout, row]
            stored = (
                get_float(data, offsets[event] + NUMBER_SIZE * (1 + place)) if place >= 0 else 1.0
            )
            answers[row, event] = stored * sources.factors[layout, row]
    return answers


@kernel
def _room_for(events: int, entries: int, text_bytes: int) -> Table:
    table = Table(
        np.empty(entries, np.int32),
        np.empty(entries, np.int32),
        np.empty(entries),
        np.empty(text_bytes, np.uint8),
        np.empty(entries + 1, np.int64),
        np.zeros(events + 1, np.int64),
        np.empty(entries, np.int32),
    )
    table.text_offsets[0] = 0
    return table


@lean_kernel
def _unpack_cell(data: Bytes, at: int, tag: int, length: int, table: Table, entry: int) -> None:
    """It gets an entry of its own."""
    place = np.uint64(entry)
    table.entry_column[place] = tag >> 3
    table.entry_type[place] = tag & 7
    table.cells[place] = entry
    text_end = table.text_offsets[place]
    if tag & 7 >= CATEGORY:
        table.entry_number[place] = np.nan
        text_end = copy_bytes(data, at, at + length, table.text_data, text_end)
    else:
        table.entry_number[place] = get_float(data, at)
    table.text_offsets[np.uint64(entry + 1)] = text_end


@kernel
def _filled_part(table: Table) -> Table:
    count = table.indptr[-1]
    return Table(
        table.entry_column[:count],
        table.entry_type[:count],
        table.entry_number[:count],
        table.text_data[: table.text_offsets[count]],
        table.text_offsets[: count + 1],
        table.indptr,
        table.cells[:count],
    )


@kernel
def _unpack(data: Bytes, offsets: Ints, sources: _Sources) -> tuple[Table, Table, Floats]:
    """The values, the notes and the answers."""
    events = len(offsets) - 1
    # A guess, which is right for numbers. Only shorter cells can outnumber it.
    room = len(data) // (NUMBER_SIZE + 2)
    while True:
        values, notes = _room_for(events, room, len(data)), _room_for(events, room, len(data))
        value_count = note_count = 0
        for event in range(events):
            at = offsets[event] + sources.sizes[int(get_float(data, offsets[event]))]
            while at < offsets[event + 1]:
                at, tag = get_varint(data, at)
                at, length = get_varint(data, at)
                if tag & 7 == _NOTE:
                    if note_count < room:
                        _unpack_cell(data, at, tag, length, notes, note_count)
                    note_count += 1
                else:
                    if value_count < room:
                        _unpack_cell(data, at, tag, length, values, value_count)
                    value_count += 1
                at += length
            values.indptr[event + 1], notes.indptr[event + 1] = value_count, note_count
        if max(value_count, note_count) <= room:
            return (
                _filled_part(values),
                _filled_part(notes),
                _unpack_answers(data, offsets, sources),
            )
        room = max(value_count, note_count)


def _share_equal_texts(table: Table) -> None:
    """So that later stages look each text up once. Its cells must each have their own entry."""
    entries = np.flatnonzero(table.entry_type >= CATEGORY)
    bounds = table.text_offsets.astype(np.int32)
    tags = table.entry_column[entries] * 8 + table.entry_type[entries]
    codes, distinct, _ = intern(padded(table.text_data), bounds[entries], bounds[entries + 1], tags)
    chosen = np.empty(len(distinct), np.int32)
    chosen[codes] = entries
    table.cells[entries] = chosen[codes]


class Packer:
    def __init__(self, layouts: Sequence[dict[str, int]] = ()) -> None:
        self.layouts = list(layouts)
        """Each lists whose answers were packed, with their numbers of probabilities."""
        self._packing: AnswerLayout | None = None
        self._unpacking: tuple[AnswerLayout, _Sources] | None = None

    def pack(
        self,
        steps: Ints,
        table: Table,
        notes: Sequence[Notes],
        answers: Floats,
        layout: AnswerLayout,
    ) -> Strings:
        if layout is not self._packing:
            self._packing = layout
            if not self.layouts or list(self.layouts[-1].items()) != list(layout.widths.items()):
                self.layouts.append(layout.widths)
                self._unpacking = None
        columns = np.array([note.column for note in notes], np.int32)
        texts = (
            Strings.concat([note.texts for note in notes])
            if notes[1:]
            else notes[0].texts
            if notes
            else NO_STRINGS
        )
        return Strings(
            *_pack(steps, len(self.layouts) - 1, answers, table, columns, texts.data, texts.offsets)
        )

    def unpack(self, packed: Strings, layout: AnswerLayout) -> tuple[Table, Table, Floats]:
        """The values, the notes, and the answers in this layout."""
        if self._unpacking is None or self._unpacking[0] is not layout:
            self._unpacking = layout, self._sources_for(layout)
        values, notes, answers = _unpack(packed.data, packed.offsets, self._unpacking[1])
        if values.text_data.size:
            _share_equal_texts(values)
        return values, notes, answers

    def packed_notes(self, packed: Strings, columns: Collection[int]) -> Strings:
        """Each event's notes in those columns, as bytes that can follow a packed event."""
        _, notes, answers = self.unpack(packed, answer_layout((), 0))
        notes = without(notes, ~np.isin(notes.entry_column, list(columns)))
        data, offsets = _pack(
            np.arange(len(packed)), 0, answers, notes, NO_CODES, NO_STRINGS.data, NO_STRINGS.offsets
        )
        return Strings.of_spans(data, offsets[:-1] + NUMBER_SIZE, offsets[1:])

    def _sources_for(self, layout: AnswerLayout) -> _Sources:
        places = np.full((len(self.layouts), layout.height), -1)
        factors = np.full(places.shape, np.nan)
        factors[:, list(layout.starts.values())] = NOT_ASKED
        sizes = np.empty(len(self.layouts), np.int64)
        for number, widths in enumerate(self.layouts):
            place = 0
            for key, stored_width in widths.items():
                for offset in range(
                    1 + layout.widths[key] * bool(stored_width) if key in layout.widths else 0
                ):
                    is_stored = offset <= stored_width
                    places[number, layout.starts[key] + offset] = place + (
                        offset if is_stored else 1
                    )
                    factors[number, layout.starts[key] + offset] = is_stored
                place += 1 + stored_width
            sizes[number] = NUMBER_SIZE * (1 + place)
        return _Sources(places, factors, sizes)


def with_later_layouts(packed: Strings, earlier_layouts: int) -> Strings:
    """For a packer that has so many others before the layouts that these were packed with."""
    places = packed.offsets[:-1, None] + np.arange(NUMBER_SIZE)
    data = packed.data.copy()
    data[places] = (data[places].view(np.float64) + earlier_layouts).view(np.uint8)
    return Strings(data, packed.offsets)
