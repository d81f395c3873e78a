"""Packs a waiting event's values, and what each learner predicted for it, into one byte string."""

from collections.abc import Mapping

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Bytes, Codes, Floats, Ints
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.strings import Strings
from streamlearn.evaluation.answers import NOT_ASKED, Answers
from streamlearn.features.schema.table import CATEGORY, Table
from streamlearn.kernels.decorators import inlined, kernel

# The bytes are: a layout number and the answers, as float64; then for each cell its column times
# eight plus its type, and the length of its value, as varints; then the value.
_NUMBER_SIZE = 8


@inlined
def _put(out: Bytes, at: int, number: int) -> int:
    while number >= 128:
        out[at] = number & 127 | 128
        at = at + 1
        number = number >> 7
    out[at] = number
    return at + 1


@inlined
def _get(data: Bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] >= 128:
        number |= np.int64(data[at] & 127) << shift  # type: ignore[assignment]
        at = at + 1
        shift = shift + 7
    return at + 1, number | np.int64(data[at]) << shift  # type: ignore[return-value]


@kernel
def _pack(
    heads: Bytes,
    indptr: Ints,
    cells: Codes,
    tags: Ints,
    values: Bytes,
    starts: Ints,
    ends: Ints,
    out: Bytes,
    offsets: Ints,
) -> None:
    at = 0
    for row in range(len(heads)):
        for byte in heads[row]:
            out[np.uint64(at)] = byte
            at += 1
        for entry in cells[indptr[row] : indptr[row + 1]]:
            at = _put(out, _put(out, at, tags[entry]), ends[entry] - starts[entry])
            for place in range(starts[entry], ends[entry]):
                out[np.uint64(at)] = values[np.uint64(place)]
                at += 1
        offsets[row + 1] = at


@kernel
def _unpack(data: Bytes, starts: Ints, ends: Ints, indptr: Ints, spans: Codes) -> None:
    count = 0
    for row in range(len(starts)):
        at = starts[row]
        while at < ends[row]:
            at, tag = _get(data, at)
            at, length = _get(data, at)
            spans[0, count] = at
            spans[1, count] = at + length
            spans[2, count] = tag
            at = at + length
            count = count + 1
        indptr[row + 1] = count


def _floats(data: Bytes, starts: Ints, count: int) -> Floats:
    spans = Strings.of_spans(data, starts, starts + _NUMBER_SIZE * count)
    return spans.data.view(np.float64).reshape(len(starts), count)


class Packer:
    """A layout lists whose answers were packed, each with its number of probabilities."""

    def __init__(self) -> None:
        self._layouts: list[dict[str, int]] = []

    def pack(self, table: Table, answers: Mapping[str, Answers]) -> Strings:
        layout = {key: each.probabilities.shape[1] for key, each in answers.items()}
        if list(layout.items()) not in [list(known.items()) for known in self._layouts[-1:]]:
            self._layouts.append(layout)
        columns = [np.full(len(table), len(self._layouts) - 1.0)]
        for each in answers.values():
            columns += [each.predicted, each.probabilities]
        heads = np.ascontiguousarray(np.column_stack(columns)).view(np.uint8)
        text = table.entry_text
        is_text = table.entry_type >= CATEGORY
        number_starts = len(text.data) + _NUMBER_SIZE * np.arange(len(text))
        starts = np.where(is_text, text.offsets[:-1], number_starts)
        ends = np.where(is_text, text.offsets[1:], number_starts + _NUMBER_SIZE)
        values = np.concatenate((text.data, table.entry_number.view(np.uint8)))
        tags = table.entry_column.astype(np.int64) * 8 + table.entry_type
        room = heads.size + int((ends - starts + 10).take(table.cells).sum())
        out = np.empty(room, np.uint8)
        offsets = np.zeros(len(table) + 1, np.int64)
        _pack(heads, table.indptr, table.cells, tags, values, starts, ends, out, offsets)
        return Strings(out[: offsets[-1]], offsets)

    def unpack(
        self, packed: Strings, widths: Mapping[str, int]
    ) -> tuple[Table, dict[str, Answers]]:
        """`widths` says whose answers are wanted now, and with how many probabilities."""
        data = padded(packed.data)
        starts = packed.offsets[:-1].copy()
        answers = {
            key: Answers(np.full(len(packed), NOT_ASKED), np.full((len(packed), width), np.nan))
            for key, width in widths.items()
        }
        numbers = _floats(data, starts, 1)[:, 0]
        for number in np.unique(numbers).tolist():
            layout = self._layouts[int(number)]
            rows = np.flatnonzero(numbers == number)
            size = 1 + len(layout) + sum(layout.values())
            heads = _floats(data, starts[rows], size)
            at = 1
            for key, width in layout.items():
                if key in answers:
                    answers[key].predicted[rows] = heads[:, at]
                if key in answers and width:
                    # A class that came later was given no chance.
                    answers[key].probabilities[rows] = heads[:, at + 1 : at + 2] * 0
                    answers[key].probabilities[rows, :width] = heads[:, at + 1 : at + 1 + width]
                at += 1 + width
            starts[rows] += _NUMBER_SIZE * size
        indptr = np.zeros(len(packed) + 1, np.int64)
        spans = np.empty((3, len(data) // 3), np.int32)
        _unpack(data, starts, packed.offsets[1:], indptr, spans)
        cells, tags, values = intern(data, *spans[:, : indptr[-1]])
        is_number = tags & 7 < CATEGORY
        value_starts = values.offsets[:-1]
        value_ends = values.offsets[1:]
        entry_number = np.full(len(tags), np.nan)
        entry_number[is_number] = _floats(values.data, value_starts[is_number], 1)[:, 0]
        text_ends = np.where(is_number, value_starts, value_ends)
        text = Strings.of_spans(values.data, value_starts, text_ends)
        return Table(tags >> 3, tags & 7, entry_number, text, indptr, cells), answers

    def get_state(self) -> State:
        return {"layouts": self._layouts}

    def set_state(self, state: State) -> None:
        self._layouts = list(state["layouts"])
