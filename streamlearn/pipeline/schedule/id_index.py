"""Finds where an id may be, in eight bytes for each and some room."""

import secrets

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Codes, Ints, as_int64
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import inlined, kernel, lean_kernel

# The seed moves only the table's layout, never a result. It keeps input from forcing collisions.
_SEED = secrets.randbits(62) * 2 + 1
_FULLEST = 0.7
_LOW = 0xFFFFFFFF
NO_ID = 0
"""The hash of an empty id, and of no other."""
BYTES_AN_ID = 25
"""Of memory: its cell with room to spare, and its hash in its segment."""

# A cell holds an id's 32-bit hash, which is never 0, above its 32-bit place.


@kernel
def _hash(data: Bytes, offsets: Ints, seed: int) -> Array:
    out = np.empty(len(offsets) - 1, np.uint32)
    for number in range(len(out)):
        digest = seed
        for byte in data[offsets[number] : offsets[number + 1]]:
            digest = (digest ^ byte) * seed
            digest ^= (digest >> 32) & _LOW
        is_empty = offsets[number] == offsets[number + 1]
        out[number] = NO_ID if is_empty else max(1, (digest * 0x2545F4914F6CDD1D >> 32) & _LOW)
    return out


@lean_kernel
def is_same_id(
    data: Bytes, offsets: Ints, row: int, other: Bytes, others: Ints, number: int
) -> bool:
    size = offsets[row + 1] - offsets[row]
    is_same = size == others[number + 1] - others[number]
    for at in range(size if is_same else 0):
        is_same &= data[offsets[row] + at] == other[others[number] + at]
    return bool(is_same)


@kernel
def _first_with_same_id(data: Bytes, offsets: Ints, hashes: Array) -> Codes:
    table = np.zeros(2 * len(hashes) + 1, np.int32)
    firsts = np.empty(len(hashes), np.int32)
    for number in range(len(hashes)):
        at = (as_int64(hashes[number]) * len(table)) >> 32
        while table[at] and not is_same_id(data, offsets, table[at] - 1, data, offsets, number):
            at = at + 1 if at + 1 < len(table) else 0
        table[at] = table[at] or number + 1
        firsts[number] = table[at] - 1
    return firsts


@inlined
def _home(cells: Ints, cell: int) -> int:
    return (((cell >> 32) & _LOW) * len(cells)) >> 32


@inlined
def _after(cells: Ints, at: int) -> int:
    return at + 1 if at + 1 < len(cells) else 0


@lean_kernel
def _put(cells: Ints, cell: int) -> None:
    at = _home(cells, cell)
    while cells[at]:
        at = _after(cells, at)
    cells[at] = cell


@lean_kernel
def _put_all(cells: Ints, old_cells: Ints) -> None:
    for cell in old_cells:
        if cell:
            _put(cells, cell)


@lean_kernel
def _insert(cells: Ints, hashes: Array, rows: Ints, first_place: int) -> None:
    for row in rows:
        if hashes[row] != NO_ID:
            _put(cells, as_int64(hashes[row]) << 32 | (first_place + row))


@lean_kernel
def _delete(cells: Ints, hashes: Array, rows: Ints, first_place: int) -> None:
    for row in rows:
        if hashes[row] == NO_ID:
            continue
        cell = as_int64(hashes[row]) << 32 | (first_place + row)
        gap = _home(cells, cell)
        while cells[gap] != cell:
            gap = _after(cells, gap)
        at = _after(cells, gap)
        while cells[at]:
            home = _home(cells, cells[at])
            if (home <= gap < at) or (at < home <= gap) or (gap < at < home):
                cells[gap] = cells[at]
                gap = at
            at = _after(cells, at)
        cells[gap] = 0


@lean_kernel
def _probe(cells: Ints, hashes: Array, keys: Codes, out: Ints) -> int:
    """Returns how many cells have a wanted hash, even if `out` has no room for them all."""
    count = 0
    for key in range(len(hashes)):
        wanted = as_int64(hashes[key]) << 32
        at = _home(cells, wanted)
        while keys[key] == key and cells[at]:
            if cells[at] >> 32 == wanted >> 32:
                if count < out.shape[1]:
                    out[0, count] = key
                    out[1, count] = cells[at] & _LOW
                count += 1
            at = _after(cells, at)
    return count


def hashes_of(data: Bytes, offsets: Ints) -> Array:
    return _hash(data, offsets, _SEED)


class Ids(msgspec.Struct, frozen=True):
    """Those of a chunk's events and label records."""

    texts: Strings
    hashes: Array
    keys: Codes
    """For each, the number of the first that is the same."""

    @classmethod
    def of(cls, texts: Strings) -> "Ids":
        hashes = _hash(texts.data, texts.offsets, _SEED)
        return cls(texts, hashes, _first_with_same_id(texts.data, texts.offsets, hashes))


class IdIndex:
    """Different ids may share a hash, so each candidate has to be compared with its id.

    A row's place is its number plus its segment's `first_place`. A delay's events may have no id.
    """

    def __init__(self, expected: int = 0) -> None:
        self._cells = np.zeros(1024 + int(expected / _FULLEST), np.int64)
        self._count = 0

    def add(self, hashes: Array, rows: Ints, first_place: int) -> None:
        self._count += rows.size
        if self._count > _FULLEST * self._cells.size:
            old_cells = self._cells
            self._cells = np.zeros(int(1.6 * self._count / _FULLEST), np.int64)
            _put_all(self._cells, old_cells)
        _insert(self._cells, hashes, rows, first_place)

    def remove(self, hashes: Array, rows: Ints, first_place: int) -> None:
        self._count -= rows.size
        _delete(self._cells, hashes, rows, first_place)

    def candidates(self, ids: Ids) -> tuple[Ints, Ints]:
        """For each: the key whose hash it has, and its place."""
        room = ids.keys.size
        while True:
            out = np.empty((2, room), np.int64)
            count = _probe(self._cells, ids.hashes, ids.keys, out)
            if count <= room:
                return out[0, :count], out[1, :count]
            room = count
