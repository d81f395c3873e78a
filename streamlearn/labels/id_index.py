"""Finds where an id may be, in eight bytes for each and some room."""

import secrets

import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import inlined, lean_kernel

# The seed moves only the table's layout, never a result. It keeps input from forcing collisions.
_SEED = secrets.randbits(62) * 2 + 1
_FULLEST = 0.7
_LOW = 0xFFFFFFFF
NO_ID = 0
"""The hash of an empty id, and of no other."""
BYTES_AN_ID = 25
"""Of memory: its cell with room to spare, and its hash in its segment."""

# A cell holds an id's 32-bit hash, which is never 0, above its 32-bit place.


@lean_kernel
def _hash(data: Bytes, offsets: Ints, seed: int, out: Array) -> None:
    for number in range(len(out)):
        digest = seed
        for byte in data[offsets[number] : offsets[number + 1]]:
            digest = (digest ^ byte) * seed
            digest ^= (digest >> 32) & _LOW
        is_empty = offsets[number] == offsets[number + 1]
        out[number] = NO_ID if is_empty else max(1, (digest * 0x2545F4914F6CDD1D >> 32) & _LOW)


@inlined
def _home(cells: Ints, cell: int) -> int:
    return (((cell >> 32) & _LOW) * len(cells)) >> 32


@inlined
def _after(cells: Ints, at: int) -> int:
    return at + 1 if at + 1 < len(cells) else 0


@lean_kernel
def _insert(cells: Ints, new: Ints) -> None:
    for cell in new:
        if cell:
            at = _home(cells, cell)
            while cells[at]:
                at = _after(cells, at)
            cells[at] = cell


@lean_kernel
def _delete(cells: Ints, old: Ints) -> None:
    for cell in old:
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
def _probe(cells: Ints, wanted: Ints, out: Ints) -> int:
    """Returns how many cells have a wanted hash, even if `out` has no room for them all."""
    count = 0
    for number in range(len(wanted)):
        at = _home(cells, wanted[number])
        while cells[at]:
            if cells[at] >> 32 == wanted[number] >> 32:
                if count < out.shape[1]:
                    out[0, count] = number
                    out[1, count] = cells[at] & _LOW
                count += 1
            at = _after(cells, at)
    return count


def hashes_of(ids: Strings) -> Array:
    hashes = np.empty(len(ids), np.uint32)
    _hash(ids.data, ids.offsets, _SEED, hashes)
    return hashes


def _cells(hashes: Array, places: Ints | int) -> Ints:
    return hashes.astype(np.int64) << 32 | places


class IdIndex:
    """Different ids may share a hash, so each candidate has to be compared with its id."""

    def __init__(self, expected: int = 0) -> None:
        self._cells = np.zeros(1024 + int(expected / _FULLEST), np.int64)
        self._count = 0

    def add(self, hashes: Array, places: Ints) -> None:
        self._count += len(places)
        if self._count > _FULLEST * len(self._cells):
            old = self._cells
            self._cells = np.zeros(int(1.6 * self._count / _FULLEST), np.int64)
            _insert(self._cells, old)
        _insert(self._cells, _cells(hashes, places))

    def remove(self, hashes: Array, places: Ints) -> None:
        self._count -= len(places)
        _delete(self._cells, _cells(hashes, places))

    def candidates(self, hashes: Array) -> tuple[Ints, Ints]:
        """For each: the number of the hash that it has, and its place."""
        wanted = _cells(hashes, 0)
        room = len(hashes)
        while True:
            out = np.empty((2, room), np.int64)
            count = _probe(self._cells, wanted, out)
            if count <= room:
                return out[0, :count], out[1, :count]
            room = count
