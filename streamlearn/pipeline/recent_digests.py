"""Remembers the last so many digests, to tell when one comes again."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_INTS, Bytes, Codes, Flags, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.frozen import Frozen
from streamlearn.kernels.decorators import inlined, lean_kernel

NOTHING = 0
"""Takes up a place, and never comes again."""
DETAIL_BITS = 24
"""Of digests that differ only in so many low bits, just the latest is remembered."""
_BLOCK = 1 << 14


@inlined
def mixed(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit of the word moves every bit of the result."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@lean_kernel
def digest_of(data: Bytes, start: int, end: int) -> int:
    digest = np.uint64(0xCBF29CE484222325)
    for byte in data[start:end]:
        digest = (digest ^ np.uint64(byte)) * np.uint64(0xFF51AFD7ED558CCD)
        digest ^= digest >> np.uint64(32)
    return int(np.int64(mixed(digest)))


@lean_kernel
def _digest(data: Bytes, offsets: Ints, out: Ints) -> None:
    for number in range(len(out)):
        out[number] = digest_of(data, offsets[number], offsets[number + 1])


def digests_of(texts: Strings) -> Ints:
    digests = np.empty(texts.offsets.size - 1, np.int64)
    _digest(texts.data, texts.offsets, digests)
    return digests


@lean_kernel
def _add(digests: Ints, count: int, ring: Ints, newest: Ints, gaps: Codes, out: Flags) -> None:
    """A bucket is a chain back from its newest digest. It ends where the ring has moved on."""
    size = len(ring)
    place = count % size
    for number in range(len(digests)):
        digest = digests[number]
        bucket = (digest >> DETAIL_BITS) & (len(newest) - 1)
        out[number] = False
        if digest != NOTHING:
            age = count - newest[bucket]
            first_age = min(age, size + 1)
            while age <= size:
                earlier = place - age if age <= place else place - age + size
                if ring[earlier] >> DETAIL_BITS == digest >> DETAIL_BITS:
                    out[number] = ring[earlier] == digest
                    break
                age += gaps[earlier]
            gaps[place] = first_age
            newest[bucket] = count
        ring[place] = digest
        count += 1
        place = place + 1 if place + 1 < size else 0


class RecentDigestsState(msgspec.Struct):
    first: int
    """How many came before the oldest."""
    oldest: Ints
    blocks: list[Frozen]
    newest: Ints


def merged_digests(states: Sequence[RecentDigestsState]) -> RecentDigestsState:
    """In turns, so that the newest of each come last."""
    each = [
        np.concatenate([one.oldest, *(block.get()["digests"] for block in one.blocks), one.newest])
        for one in states
    ]
    order = np.argsort(np.concatenate([np.arange(-len(one), 0) for one in each]), kind="stable")
    return RecentDigestsState(0, np.concatenate(each)[order], [], NO_INTS)


class RecentDigests:
    def __init__(self, size: int) -> None:
        self._size = size
        self._clear()

    def _clear(self) -> None:
        self._count = 0
        self._frozen: dict[int, Frozen] = {}
        """Whole blocks, by the count at which they start, which a checkpoint stores only once."""
        self._ring = np.zeros(self._size, np.int64)
        self._gaps = np.zeros(self._size, np.int32)
        self._newest = np.full(1 << self._size.bit_length(), -self._size - 1, np.int64)

    def add(self, digests: Ints) -> Flags:
        """Takes them in turn, and returns which were among the last `size` before them."""
        is_known = np.zeros(digests.size, np.bool_)
        if self._size:
            _add(digests, self._count, self._ring, self._newest, self._gaps, is_known)
            self._count += digests.size
        return is_known

    def _between(self, start: int, stop: int) -> Ints:
        return self._ring.take(np.arange(start, stop), mode="wrap")

    def get_state(self) -> RecentDigestsState:
        first = max(0, self._count - self._size)
        first_whole = min(self._count, -(-first // _BLOCK) * _BLOCK)
        self._frozen = {
            start: self._frozen.get(start)
            or Frozen({"digests": self._between(start, start + _BLOCK)})
            for start in range(first_whole, self._count - _BLOCK + 1, _BLOCK)
        }
        newest = self._between(first_whole + _BLOCK * len(self._frozen), self._count)
        oldest = self._between(first, first_whole)
        return RecentDigestsState(first, oldest, list(self._frozen.values()), newest)

    def set_state(self, state: RecentDigestsState) -> None:
        self._clear()
        self._count = state.first
        self.add(state.oldest)
        for block in state.blocks:
            self._frozen[self._count] = block
            self.add(block.get()["digests"])
        self.add(state.newest)
