"""The form in which ids and keys are compared."""

import re
from decimal import Decimal

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel, lean_kernel

_EXPONENT_FORM = re.compile(rb"-?\d(\.\d+)?[eE]\+\d\d?|-?\d\.\d+E\d\d?")


@lean_kernel
def key_end(data: Bytes, start: int, end: int) -> int:
    """Where a text like `12.00` ends as a key, which is at its point. -1 if it has an exponent."""
    at = start + (start < end and data[start] == ord("-"))
    first = at
    while at < end and ord("0") <= data[at] <= ord("9"):
        at += 1
    point = at
    if first < at < end - 1 and data[at] == ord("."):
        at += 1
        while at < end and data[at] == ord("0"):
            at += 1
        if at == end:
            return point
    while at < end and ord("0") <= data[at] <= ord("9"):
        at += 1
    return -1 if point == first + 1 and at < end and data[at] | 32 == ord("e") else end


@kernel
def _key_spans(data: Bytes, offsets: Ints, entries: Codes) -> tuple[Ints, Ints, bool]:
    starts = np.zeros(len(entries), np.int64)
    ends = np.zeros(len(entries), np.int64)
    has_exponent = False
    for number, entry in enumerate(entries):
        if entry >= 0:
            starts[number] = offsets[entry]
            end = key_end(data, offsets[entry], offsets[entry + 1])
            has_exponent |= end < 0
            ends[number] = offsets[entry + 1] if end < 0 else end
    return starts, ends, has_exponent


@lean_kernel
def digest_key(data: Bytes, start: int, end: int, out: Ints, row: int) -> None:
    """Two numbers that stand for it. The second is never 0."""
    one = np.uint64(0xCBF29CE484222325)
    other = np.uint64(0x9E3779B97F4A7C15)
    for byte in data[start:end]:
        one = (one ^ np.uint64(byte)) * np.uint64(0xFF51AFD7ED558CCD)
        one ^= one >> np.uint64(32)
        other = (other + np.uint64(byte) + np.uint64(1)) * np.uint64(0xC4CEB9FE1A85EC53)
        other ^= other >> np.uint64(29)
    out[row, 0] = one
    out[row, 1] = other | np.uint64(1)


@kernel
def _digests(data: Bytes, offsets: Ints, entries: Codes, is_canonical: bool) -> tuple[Ints, bool]:
    out = np.zeros((len(entries), 2), np.int64)
    for row, entry in enumerate(entries):
        if entry >= 0:
            start, end = offsets[entry], offsets[entry + 1]
            end = end if is_canonical else key_end(data, start, end)
            if end < 0:
                return out, False
            digest_key(data, start, end, out, row)
    return out, True


def key_digests(texts: Strings, entries: Codes) -> Ints:
    """Two numbers for each of those texts, as a key. Both are 0 for an entry of -1."""
    digests, is_done = _digests(texts.data, texts.offsets, entries, False)
    if not is_done:
        keys = canonical_keys(texts, entries)
        rows = np.where(entries < 0, -1, np.arange(len(entries))).astype(np.int32)
        digests, _ = _digests(keys.data, keys.offsets, rows, True)
    return digests


def canonical_keys(texts: Strings, entries: Codes | None = None) -> Strings:
    """A whole number is one key, even where a data frame has saved it as `1000.0` or `1e+16`.

    With `entries`, of those texts alone. One of -1 is empty.
    """
    entries = np.arange(len(texts), dtype=np.int32) if entries is None else entries
    starts, ends, has_exponent = _key_spans(texts.data, texts.offsets, entries)
    keys = Strings.of_spans(texts.data, starts, ends)
    return (
        Strings.of_bytes(list(map(_without_exponent, keys.bytes_list()))) if has_exponent else keys
    )


def _without_exponent(key: bytes) -> bytes:
    if _EXPONENT_FORM.fullmatch(key) and (value := Decimal(key.decode())) == int(value):
        return b"%d" % int(value)
    return key
