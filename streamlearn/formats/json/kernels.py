"""Scans flat JSON objects, and finds the elements of a JSON array."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Flags, Ints
from streamlearn.columnar.kinds import BOOL, NUMBER, STRING
from streamlearn.kernels.decorators import inlined, lean_kernel

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _DOT, _ZERO = b'"\\,:-+.0'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
_TRUE, _NULL, _FALS = (int.from_bytes(word, "big") for word in (b"true", b"null", b"fals"))


@inlined
def _at(data: Bytes, index: int) -> int:
    return np.int64(data[np.uint64(index)])  # type: ignore[return-value]


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while at < end and _at(data, at) <= 32 and _at(data, at) in (32, 9, 10, 13):
        at += 1
    return at


@inlined
def _string_end(data: Bytes, at: int, end: int) -> int:
    """The closing quote of a string with no escapes, or -1."""
    while at < end:
        byte = _at(data, at)
        if byte in (_QUOTE, _BACKSLASH) or byte < 32:
            break
        at += 1
    return at if at < end and _at(data, at) == _QUOTE else -1


@lean_kernel
def _digits_end(data: Bytes, at: int, end: int) -> int:
    first = at
    while at < end and _ZERO <= _at(data, at) <= _ZERO + 9:
        at += 1
    return at if at > first else -1


@lean_kernel
def _number_end(data: Bytes, at: int, end: int) -> int:
    at += _at(data, at) == _MINUS
    at = at + 1 if _at(data, at) == _ZERO else _digits_end(data, at, end)
    if 0 <= at < end and _at(data, at) == _DOT:
        at = _digits_end(data, at + 1, end)
    if 0 <= at < end and _at(data, at) | 32 == ord("e"):
        at = _digits_end(data, at + 1 + (_at(data, at + 1) in (_MINUS, _PLUS)), end)
    return at


@lean_kernel
def scan(
    data: Bytes, starts: Ints, ends: Ints, most: Ints, spans: Codes, indptr: Ints, hard: Flags
) -> None:
    """Writes each field's key span, value span and kind. `data` is padded.

    A record with nesting, escapes or any fault is marked `hard`, and left for a full parser.
    `most` holds the limits on bytes and on fields.
    """
    count = 0
    for row in range(len(starts)):
        end = ends[row]
        at = _skip_space(data, starts[row], end)
        closed = False
        fits = end - starts[row] <= most[0] and at < end and _at(data, at) == _OPEN_OBJECT
        while fits and count - indptr[row] < most[1]:
            key = _skip_space(data, at + 1, end) + 1
            key_end = _string_end(data, key, end) if _at(data, key - 1) == _QUOTE else -1
            if key_end < 0:
                break
            at = _skip_space(data, key_end + 1, end)
            if at >= end or _at(data, at) != _COLON:
                break
            first = _skip_space(data, at + 1, end)
            if _at(data, first) == _QUOTE:
                first = first + 1
                kind = STRING
                last = _string_end(data, first, end)
                at = last + 1
            else:
                word = 0
                for letter in range(4):
                    word = word << 8 | _at(data, first + letter)
                if word == _NULL:
                    kind = NUMBER
                    last = first
                    at = first + 4
                elif word == _TRUE or (word == _FALS and _at(data, first + 4) == ord("e")):
                    kind = BOOL
                    last = at = first + 4 + (word == _FALS)
                else:
                    kind = NUMBER
                    last = at = _number_end(data, first, end)
            if last < 0:
                break
            at = _skip_space(data, at, end)
            if at >= end:
                break
            cell = np.uint64(count)
            spans[0, cell] = key
            spans[1, cell] = key_end
            spans[2, cell] = first
            spans[3, cell] = last
            spans[4, cell] = kind
            count += 1
            if _at(data, at) != _COMMA:
                closed = _at(data, at) == _CLOSE_OBJECT and _skip_space(data, at + 1, end) == end
                break
        if not closed:
            count = indptr[row]
            hard[row] = True
        indptr[row + 1] = count


@lean_kernel
def mark_bad_keys(indptr: Ints, keys: Codes, last_row: Ints, hard: Flags) -> None:
    """Marks the rows that repeat a key, or hold one whose `last_row` is beyond every row."""
    for row in range(len(hard)):
        for key in keys[indptr[row] : indptr[row + 1]]:
            hard[row] |= last_row[key] >= row
            last_row[key] = max(row, last_row[key])


@lean_kernel
def frame_values(data: Bytes, final: bool, out: Ints) -> tuple[int, int, int]:
    """Frames the values that follow an array's opening bracket, or that follow each other."""
    count = at = line = used_bytes = used_lines = 0
    while count < out.shape[1]:
        while at < len(data) and _at(data, at) in (32, 9, 10, 13, _COMMA, _CLOSE_LIST):
            line += _at(data, at) == 10
            at += 1
        used_bytes = at
        used_lines = line
        depth = 0
        in_string = False
        ended = False
        while at < len(data) and not ended:
            byte = _at(data, at)
            line += byte == 10
            if in_string:
                # No string spans lines, so a line end limits the harm of an unclosed one.
                in_string = byte not in (_QUOTE, 10)
                at += byte == _BACKSLASH
            elif byte == _QUOTE:
                in_string = True
            elif byte in (_OPEN_OBJECT, _OPEN_LIST):
                depth += 1
            elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
                depth -= 1
                ended = depth <= 0
            else:
                ended = depth == 0 and byte == _COMMA
            at += 1
        at = min(at, len(data))
        if at == used_bytes or not (ended or final):
            break
        out[0, count] = used_bytes
        out[2, count] = used_lines
        out[1, count] = at - (ended and (depth < 0 or _at(data, at - 1) == _COMMA))
        count = count + 1
        used_bytes = at
        used_lines = line
    return count, used_bytes, used_lines
