"""The byte loops that escape and assemble lines."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Flags, Ints
from streamlearn.columnar.kinds import STRING
from streamlearn.kernels.decorators import inlined, lean_kernel
from streamlearn.kernels.intrinsics import STRIDE, copy_stride

_QUOTE, _BACKSLASH, _APOSTROPHE = b"\"\\'"
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _COMMA, _CLOSE = b"+-.09,]"
_FORMULA_STARTS = tuple(b"=+-@\t\r")
_HEX = tuple(b"0123456789abcdef")
_ESCAPE_PREFIX = tuple(b"\\u00")


@inlined
def _is_formula(text: Bytes) -> bool:
    """Whether a spreadsheet would run this text. A signed number is safe."""
    if len(text) == 0 or np.int64(text[0]) not in _FORMULA_STARTS:
        return False
    is_number = np.int64(text[0]) in (_PLUS, _MINUS)
    for byte in text[1:]:
        is_number &= _ZERO <= byte <= _NINE or byte == _POINT
    return not is_number


@lean_kernel
def json_values(data: Bytes, offsets: Ints, kinds: Codes, out: Bytes, out_offsets: Ints) -> None:
    """Quotes and escapes each string. Any other kind of value is JSON already."""
    at = 0
    for number in range(len(kinds)):
        quoted = kinds[number] == STRING
        out[at] = _QUOTE
        at += quoted
        for byte in data[offsets[number] : offsets[number + 1]]:
            if quoted and byte < 32:
                for mark in _ESCAPE_PREFIX:
                    out[at] = mark
                    at += 1
                out[at] = _HEX[byte >> 4]
                out[at + 1] = _HEX[byte & 15]
                at += 2
                continue
            if quoted and (byte == _QUOTE) | (byte == _BACKSLASH):
                out[at] = _BACKSLASH
                at += 1
            out[at] = byte
            at += 1
        out[at] = _QUOTE
        at += quoted
        out_offsets[number + 1] = at


@lean_kernel
def csv_cells(
    data: Bytes, offsets: Ints, kinds: Codes, delimiter: int, out: Bytes, out_offsets: Ints
) -> None:
    """Quotes each value that needs it, and keeps a string from being taken for a formula."""
    at = 0
    for number in range(len(kinds)):
        text = data[offsets[number] : offsets[number + 1]]
        quoted = False
        for byte in text:
            quoted |= np.int64(byte) in (delimiter, _QUOTE, 10, 13)
        out[at] = _QUOTE
        at += quoted
        if kinds[number] == STRING and _is_formula(text):
            out[at] = _APOSTROPHE
            at += 1
        for byte in text:
            if byte == _QUOTE:
                out[at] = _QUOTE
                at += 1
            out[at] = byte
            at += 1
        out[at] = _QUOTE
        at += quoted
        out_offsets[number + 1] = at


@lean_kernel
def write_counts(counts: Ints, out: Bytes, offsets: Ints) -> None:
    ten = np.uint64(10)
    at = 0
    for number in range(len(counts)):
        rest = np.uint64(counts[number])
        power = ten
        end = at + 1
        while power <= rest:
            power = power * ten
            end = end + 1
        for place in range(end - 1, at - 1, -1):
            out[np.uint64(place)] = np.uint64(48) + rest % ten
            rest //= ten
        offsets[number + 1] = at = end


@lean_kernel
def split_list(listed: Bytes, has_item: Flags, offsets: Ints, picks: Codes) -> int:
    """Closes up a JSON list of numbers in place, to its items alone. Returns how many they are."""
    count = written = 0
    for byte in listed[1:]:
        listed[np.uint64(written)] = byte
        is_end = (byte == _COMMA) | (byte == _CLOSE)
        written += not is_end
        if is_end and written:
            count += 1
            offsets[np.uint64(count)] = written
    number = 0
    for row in range(len(has_item)):
        picks[row] = number if has_item[row] else -1
        number += has_item[row]
    return count


@lean_kernel
def measure_rows(pool_offsets: Ints, bases: Ints, picks: Codes, offsets: Ints) -> None:
    """Turns `picks` into places in the pool, which starts with the glue and then the null."""
    null = len(bases) + 1
    for row in range(picks.shape[1]):
        size = pool_offsets[null]
        for column in range(len(bases)):
            pick = np.uint64(null if picks[column, row] < 0 else bases[column] + picks[column, row])
            picks[column, row] = pick
            size += pool_offsets[pick + np.uint64(1)] - pool_offsets[pick]
        offsets[row + 1] = offsets[row] + size


@inlined
def _append(pool: Bytes, pool_offsets: Ints, piece: int, out: Bytes, at: int) -> int:
    start = pool_offsets[np.uint64(piece)]
    length = pool_offsets[np.uint64(piece + 1)] - start
    done = 0
    while done < length:
        copy_stride(out, at + done, pool, start + done)
        done += STRIDE
    return at + length  # type: ignore[no-any-return]


@lean_kernel
def copy_rows(pool: Bytes, pool_offsets: Ints, picks: Codes, out: Bytes) -> None:
    """Copies whole strides, each overwriting the excess of the last. Both buffers are padded."""
    at = 0
    for row in range(picks.shape[1]):
        for column in range(len(picks)):
            at = _append(pool, pool_offsets, column, out, at)
            at = _append(pool, pool_offsets, picks[column, row], out, at)
        at = _append(pool, pool_offsets, len(picks), out, at)
