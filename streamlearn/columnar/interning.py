"""Finds the distinct values among spans of a buffer, so that later work is done once per value."""

import secrets

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import inlined, kernel
from streamlearn.kernels.intrinsics import load_eight

# The seed moves only the table's layout, never a result. It keeps input from forcing collisions.
_SEED = secrets.randbits(62) * 2 + 1
_MIX = 0x2545F4914F6CDD1D


@inlined
def _word(data: Bytes, at: int | np.int64, length: int) -> int:
    """Up to eight bytes as one number. The caller has padded the buffer."""
    word: int = load_eight(data, at)
    return word if length >= 8 else word & ((1 << (8 * length)) - 1)


@kernel
def _intern(
    data: Bytes,
    starts: Codes,
    ends: Codes,
    tags: Codes,
    seed: int,
    bits: int,
    table: Ints,
    codes: Codes,
    firsts: Ints,
) -> int:
    """Returns the number of distinct values, or -1 if the table is too small for them."""
    count = 0
    mask = (1 << bits) - 1
    for i in range(len(starts)):
        start = np.int64(starts[i])
        length = ends[i] - start
        shape = (np.int64(tags[i]) << 32) | length
        digest = head = _word(data, start, length)
        at = 8
        while at < length:
            digest = digest * seed
            digest = digest ^ (digest >> 29) ^ _word(data, start + at, length - at)
            at += 8
        mixed = (digest + shape * _MIX) * seed
        slot = (((mixed ^ (mixed >> 32)) * _MIX) >> (64 - bits)) & mask
        while True:
            cell = np.uint64(slot)
            code = table[cell, 2] - 1
            if code < 0:
                if 4 * count > mask:
                    return -1
                table[cell, 0] = head
                table[cell, 1] = shape
                table[cell, 2] = count + 1
                firsts[count] = i
                code = count
                count += 1
                break
            if table[cell, 0] == head and table[cell, 1] == shape:
                at = 8
                while at < length and _word(data, start + at, length - at) == _word(
                    data, starts[firsts[code]] + at, length - at
                ):
                    at += 8
                if at >= length:
                    break
            slot = (slot + 1) & mask
        codes[i] = code
    return count


def padded(data: Bytes) -> Bytes:
    """A copy that `intern` may read a whole word past the end of."""
    return np.concatenate((data, np.zeros(8, np.uint8)))


def intern(data: Bytes, starts: Codes, ends: Codes, tags: Codes) -> tuple[Codes, Codes, Strings]:
    """Number the distinct (tag, bytes) pairs in order of appearance. `data` must be `padded`.

    Returns the number of each span, then the tag and the text of each number.
    """
    codes = np.empty(len(starts), np.int32)
    firsts = np.empty(len(starts), np.int64)
    enough = (4 * len(starts) + 8).bit_length()
    count = -1
    bits = 10
    while count < 0:
        bits = min(bits + 3, enough)
        table = np.zeros((1 << bits, 3), np.int64)
        count = _intern(data, starts, ends, tags, _SEED, bits, table, codes, firsts)
    firsts = firsts[:count]
    spans = starts[firsts].astype(np.int64), ends[firsts].astype(np.int64)
    return codes, tags[firsts], Strings.of_spans(data, *spans)
