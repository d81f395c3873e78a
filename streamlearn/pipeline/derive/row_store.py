"""A table's rows, packed end to end in one buffer, with a hash index of their keys.

A row is its key's digest, its size, and then its cells. In a table with times it also has its time,
and a link to the row that came before it under the same key. Rows are only ever added, so a
checkpoint writes only the new ones. Once half may be of no more use, the rest are copied.
"""

from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Array, Bytes, Codes, Flags, Floats, Ints
from streamlearn.columnar.kinds import KIND_BITS
from streamlearn.columnar.packing import LONGEST_VARINTS, get_float, get_varint, put_float, put_text
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import copy_bytes
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.frozen import Frozen
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.kernels.intrinsics import load_eight, store_eight

NONE = -1
DELETES, HAS_NO_TIME = 1, 2
"""A row's marks. They share its size's four bytes, since that is a multiple of four."""
# Where a row has what. `_LATEST` is the latest time among its key's rows so far.
_SIZE, _TIME, _LATEST, _LINK = 8, 16, 24, 32
_HEAD, _HEAD_WITH_TIME = 16, 40
_LOW_HALF = (1 << 32) - 1
# The index holds a row's place in 32 bits, in units of four bytes.
_LARGEST = (1 << 34) - 4
_FULLEST_INDEX = 0.7
_FEWEST_TO_COPY = 4096
_SMALLEST_BLOCK, _LARGEST_BLOCK = 1 << 18, 1 << 24
_KEYS, _LIVE, _ROWS, _REPEATED = range(4)


class RowStoreState(msgspec.Struct):
    blocks: list[Frozen]
    size: int
    newest: Bytes
    rows_when_copied: int


class PackedRows(NamedTuple):
    """Some records, with an item for each that is to be stored."""

    rows: Ints
    digests: Ints
    times: Floats
    marks: Ints


@lean_kernel
def _size_at(data: Bytes, place: int) -> int:
    return int(load_eight(data, place + _SIZE) & _LOW_HALF & ~3)


@lean_kernel
def _deletes(data: Bytes, place: int) -> bool:
    return bool(data[place + _SIZE] & DELETES)


@lean_kernel
def _earlier(data: Bytes, place: int) -> int:
    return int(load_eight(data, place + _LINK) >> 1)


@lean_kernel
def _slot_of(data: Bytes, index: Array, one: int, other: int) -> tuple[int, int]:
    """With the place of that key's newest row, or NONE."""
    slot = (one * 0x2545F4914F6CDD1D >> 30) & (len(index) - 1)
    while index[slot]:
        place = 4 * (int(np.int64(index[slot])) - 1)
        if load_eight(data, place) == one and load_eight(data, place + _SIZE) >> 32 == other >> 32:
            return slot, place
        slot = (slot + 1) & (len(index) - 1)
    return slot, NONE


@kernel
def _pack(
    indptr: Ints,
    cells: Codes,
    tags: Codes,
    texts: Bytes,
    offsets: Ints,
    packed: PackedRows,
    head: int,
) -> tuple[Bytes, Ints]:
    """An entry with a tag of 0 is left out. Also gives where each row starts."""
    room = 0
    for row in packed.rows:
        room += head + 4
        for entry in cells[indptr[row] : indptr[row + 1]]:
            room += LONGEST_VARINTS + offsets[entry + 1] - offsets[entry]
    out = np.zeros(room, np.uint8)
    starts = np.zeros(len(packed.rows) + 1, np.int64)
    for number, row in enumerate(packed.rows):
        start = starts[number]
        at = start + head
        for entry in cells[indptr[row] : indptr[row + 1]]:
            if tags[entry] and offsets[entry] < offsets[entry + 1]:
                at = put_text(out, at, tags[entry], texts, offsets[entry], offsets[entry + 1])
        starts[number + 1] = (at + 3) & ~3
        size = starts[number + 1] - start + packed.marks[number]
        store_eight(out, start, packed.digests[number, 0])
        store_eight(out, start + _SIZE, packed.digests[number, 1] & ~_LOW_HALF | size)
        if head == _HEAD_WITH_TIME:
            put_float(out, start + _TIME, packed.times[number])
    return out[: starts[-1]], starts


@lean_kernel
def _link(data: Bytes, place: int, earlier: int) -> int:
    """Returns by how much the row changes the number of keys that have a row now."""
    latest = -np.inf if earlier == NONE else get_float(data, earlier + _LATEST)
    was_live = 0 if earlier == NONE else load_eight(data, earlier + _LINK) & 1
    time = get_float(data, place + _TIME)
    if data[place + _SIZE] & HAS_NO_TIME:
        time = np.fmax(time, latest)
        put_float(data, place + _TIME, time)
    is_live = int(not _deletes(data, place)) if time >= latest else was_live
    put_float(data, place + _LATEST, max(time, latest))
    store_eight(data, place + _LINK, earlier << 1 | is_live)
    return int(is_live - was_live)


@lean_kernel
def _index(data: Bytes, place: int, end: int, index: Array, has_times: bool, counts: Ints) -> int:
    """Returns the place of the first row that it has no room for."""
    while place < end and counts[_KEYS] < _FULLEST_INDEX * len(index):
        one, other = load_eight(data, place), load_eight(data, place + _SIZE)
        slot, earlier = _slot_of(data, index, one, other)
        index[slot] = place // 4 + 1
        counts[_KEYS] += earlier == NONE
        counts[_ROWS] += 1
        if has_times:
            counts[_LIVE] += _link(data, place, earlier)
        else:
            was_live = earlier != NONE and not _deletes(data, earlier)
            counts[_LIVE] += int(not _deletes(data, place)) - int(was_live)
            counts[_REPEATED] += was_live and not _deletes(data, place)
        place += _size_at(data, place)
    return place


@lean_kernel
def _move_index(data: Bytes, old: Array, new: Array) -> None:
    for held in old:
        if held:
            place = 4 * (int(np.int64(held)) - 1)
            slot, _ = _slot_of(data, new, load_eight(data, place), load_eight(data, place + _SIZE))
            new[slot] = held


@lean_kernel
def _as_of(data: Bytes, place: int, time: float, end: int, horizon: float) -> int:
    """Of the rows before `end`. One that was replaced by the `horizon` is gone."""
    best, best_time = NONE, -np.inf
    while place != NONE and (best == NONE or get_float(data, place + _LATEST) > best_time):
        row_time = get_float(data, place + _TIME)
        if place < end and time < row_time <= horizon:
            return NONE
        if place < end and row_time <= time and (best == NONE or row_time > best_time):
            best, best_time = place, row_time
        place = _earlier(data, place)
    return best


@kernel
def _find(
    data: Bytes, index: Array, digests: Ints, times: Floats, ends: Ints, horizons: Floats
) -> Ints:
    places = np.full(len(digests), NONE, np.int64)
    for step in range(len(digests)):
        if digests[step, 1]:
            _, place = _slot_of(data, index, digests[step, 0], digests[step, 1])
            if len(times):
                place = _as_of(data, place, times[step], ends[step], horizons[step])
            if place != NONE and not _deletes(data, place):
                places[step] = place
    return places


@kernel
def _unpack(data: Bytes, places: Ints, head: int) -> tuple[Bytes, Ints, Codes, Codes, Codes]:
    """The rows' texts and `indptr`, and each cell's start, end and tag."""
    size = 0
    for place in places:
        size += _size_at(data, place) - head
    texts = np.empty(size, np.uint8)
    indptr = np.zeros(len(places) + 1, np.int64)
    # A cell takes at least three bytes.
    bounds = np.zeros(size // 3 + 1, np.int32)
    tags = np.empty(size // 3, np.int32)
    count = 0
    for row, place in enumerate(places):
        at, end = place + head, place + _size_at(data, place)
        while at < end and data[at]:
            at, tags[count] = get_varint(data, at)
            at, length = get_varint(data, at)
            bounds[count + 1] = copy_bytes(data, at, at + length, texts, int(bounds[count]))
            at += length
            count += 1
        indptr[row + 1] = count
    return texts[: bounds[count]], indptr, bounds[:count], bounds[1 : count + 1], tags[:count]


@kernel
def _needed_rows(data: Bytes, end: int, index: Array, has_times: bool, horizon: float) -> Flags:
    """By a sixteenth of each row's place."""
    is_needed = np.zeros(end // _HEAD + 1, np.bool_)
    for held in index:
        place = 4 * (int(np.int64(held)) - 1) if held else NONE
        oldest = _as_of(data, place, horizon, end, horizon) if has_times else place
        if oldest != NONE:
            is_needed[oldest // _HEAD] = not _deletes(data, oldest)
        while has_times and place != NONE:
            is_needed[place // _HEAD] |= get_float(data, place + _TIME) > horizon
            place = _earlier(data, place)
    return is_needed


@lean_kernel
def _copy_needed(
    data: Bytes, end: int, is_needed: Flags, keeps_column: Flags, head: int, out: Bytes
) -> int:
    place = size = 0
    while place < end:
        stop = place + _size_at(data, place)
        if is_needed[place // _HEAD]:
            filled = copy_bytes(data, place, place + head, out, size)
            at = place + head
            while at < stop and data[at]:
                text, tag = get_varint(data, at)
                text, length = get_varint(data, text)
                if keeps_column[(tag >> KIND_BITS) - 1]:
                    filled = copy_bytes(data, at, text + length, out, filled)
                at = text + length
            filled = (filled + 3) & ~3
            unsized = load_eight(data, place + _SIZE) & ~(_LOW_HALF & ~3)
            store_eight(out, size + _SIZE, unsized | filled - size)
            size = filled
        place = stop
    return size


def _stretch_of(data: Bytes, start: int, stop: int) -> State:
    return {"rows": data[start:stop].copy()}


class RowStore:
    def __init__(self, has_times: bool) -> None:
        self._has_times = has_times
        self._head = _HEAD_WITH_TIME if has_times else _HEAD
        self._start_from(np.zeros(0, np.uint8))

    def _start_from(self, data: Bytes) -> None:
        self._data = data
        self.size = 0
        """In bytes."""
        self._index = np.zeros(16, np.uint32)
        self._counts = np.zeros(4, np.int64)
        self._blocks: list[Frozen] = []
        self._frozen_size = 0
        self._take_in(data.size)
        self._rows_when_copied = int(self._counts[_ROWS])

    @property
    def live_rows(self) -> int:
        return int(self._counts[_LIVE])

    def add(self, records: Records, columns: Codes, packed: PackedRows) -> tuple[Ints, int]:
        """`columns` has each field's number, or NONE to leave it out.

        Returns the store's size before each row and after the last, and how many keys it repeats.
        """
        numbers = columns[records.entry_field] + 1
        tags = np.where(numbers > 0, numbers << KIND_BITS | records.entry_kind, 0).astype(np.int32)
        text = records.entry_text
        content, starts = _pack(
            records.indptr, records.cells, tags, text.data, text.offsets, packed, self._head
        )
        first, end = self.size, self.size + content.size
        if end > _LARGEST:
            raise StreamlearnError("A table is past the limit of 16 GiB. Look fewer columns up.")
        if end > self._data.size:
            # In place, so that a large table never needs its memory twice.
            self._data.resize(end + end // 32, refcheck=False)
        self._data[first:end] = content
        repeated = self._counts[_REPEATED]
        self._take_in(end)
        return first + starts, int(self._counts[_REPEATED] - repeated)

    def _take_in(self, end: int) -> None:
        data, counts = self._data, self._counts
        while True:
            self.size = _index(data, self.size, end, self._index, self._has_times, counts)
            if self.size == end:
                return
            smaller, self._index = self._index, np.zeros(2 * self._index.size, np.uint32)
            _move_index(data, smaller, self._index)

    def find(self, digests: Ints, times: Floats, sizes: Ints, horizons: Floats) -> Ints:
        """The place of each key's row, or NONE. With times, as it stood when it had that size."""
        return _find(self._data, self._index, digests, times, sizes, horizons)

    def records(self, places: Ints, columns: list[str]) -> Records:
        texts, indptr, starts, ends, tags = _unpack(self._data, places, self._head)
        fields, kinds = (tags >> KIND_BITS) - 1, tags & (1 << KIND_BITS) - 1
        return Records.of_spans(columns, texts, indptr, starts, ends, fields, kinds)

    @property
    def is_worth_copying(self) -> bool:
        needed = max(self._rows_when_copied * self._has_times, self.live_rows, _FEWEST_TO_COPY)
        return bool(self._counts[_ROWS] > 2 * needed)

    def keep_needed(self, horizon: float, keeps_column: Flags) -> None:
        """Lets go of the rows that were replaced or deleted, with times by the `horizon`."""
        is_needed = _needed_rows(self._data, self.size, self._index, self._has_times, horizon)
        kept = np.zeros(self.size, np.uint8)
        size = _copy_needed(self._data, self.size, is_needed, keeps_column, self._head, kept)
        kept.resize(size, refcheck=False)
        self._start_from(kept)

    def get_state(self) -> RowStoreState:
        while self.size - self._frozen_size >= _SMALLEST_BLOCK:
            stop = min(self.size, self._frozen_size + _LARGEST_BLOCK)
            block = Frozen({})
            block.move(None, partial(_stretch_of, self._data, self._frozen_size, stop))
            self._blocks.append(block)
            self._frozen_size = stop
        newest = self._data[self._frozen_size : self.size].copy()
        return RowStoreState(list(self._blocks), self.size, newest, self._rows_when_copied)

    def set_state(self, state: RowStoreState) -> None:
        data = np.empty(state.size, np.uint8)
        filled = 0
        for block in state.blocks:
            rows = block.get()["rows"]
            data[filled : filled + rows.size] = rows
            filled += rows.size
        data[filled:] = state.newest
        self._start_from(data)
        self._blocks, self._frozen_size = list(state.blocks), filled
        self._rows_when_copied = state.rows_when_copied
