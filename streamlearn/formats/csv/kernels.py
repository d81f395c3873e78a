"""Finds CSV records in a buffer, and the cells in a record."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.kernels.decorators import inlined, lean_kernel

_QUOTE = 34
_SPACE = 32
_RETURN = 13
# A row's outcome is its number of cells, or one of these.
UNCLOSED = -1
AFTER_QUOTE = -2
OVERSIZED = -3
REPEATS_HEADER = -4
_NEEDS_MORE = -2


@inlined
def _at(data: Bytes, index: int) -> int:
    # An unsigned index spares numba its check for a negative one.
    return data[np.uint64(index)]  # type: ignore[no-any-return]


@inlined
def _is_blank(data: Bytes, start: int, end: int, delimiter: int) -> bool:
    at = start
    while at < end:
        byte = _at(data, at)
        if byte == _QUOTE and at + 1 < end and _at(data, at + 1) == _QUOTE:
            at += 1
        elif byte != delimiter and byte not in (_SPACE, 9, _RETURN):
            break
        at += 1
    return at == end


@lean_kernel
def _quoted_end(data: Bytes, start: int, final: bool, dialect: Ints) -> tuple[int, int]:
    """Where a record with quotes ends, or -1 to end it at its first line; and its inner lines.

    A record may span lines only if it is well formed. Otherwise one stray quote would swallow
    the good rows that follow it.
    """
    delimiter = dialect[0]
    newline = dialect[1]
    width = dialect[2]
    largest = dialect[3]
    stop = min(len(data), start + largest + 2)
    at = start
    cells = 1
    lines = 0
    opens = True
    inside = False
    closed = False
    while at < stop:
        byte = _at(data, at)
        if inside:
            lines += byte == newline
            inside = byte != _QUOTE
            closed = byte == _QUOTE
        elif byte == newline:
            break
        elif byte == delimiter:
            cells = cells + 1
            opens = True
            closed = False
        elif byte == _QUOTE and (opens or (closed and _at(data, at - 1) == _QUOTE)):
            inside = True
            opens = False
        elif byte != _SPACE and byte != _RETURN:
            if closed:
                return -1, 0
            opens = False
        at += 1
    if at == stop and stop - start > largest + 1:
        return -1, 0
    if at == stop and not final:
        return _NEEDS_MORE, 0
    return (-1, 0) if inside or cells != width else (at, lines)


@lean_kernel
def frame(data: Bytes, final: bool, dialect: Ints, out: Ints) -> tuple[int, int, int]:
    """`dialect` is the delimiter, the line end, the number of columns and the size limit."""
    delimiter = dialect[0]
    newline = dialect[1]
    size = len(data)
    count = start = line = 0
    while start < size and count < out.shape[1]:
        end = start
        has_quote = False
        inner = 0
        while end < size:
            byte = _at(data, end)
            if byte <= _QUOTE:
                if byte == newline:
                    break
                has_quote |= byte == _QUOTE
            end += 1
        if end == size and not final:
            break
        if has_quote:
            quoted_end, inner = _quoted_end(data, start, final, dialect)
            if quoted_end == _NEEDS_MORE:
                break
            end = max(end, quoted_end)
        if not _is_blank(data, start, end, delimiter):
            out[0, count] = start
            out[2, count] = line
            out[1, count] = end - (_at(data, end - 1) == _RETURN)
            count += 1
        line += inner + (end < size)
        start = end + (end < size)
    return count, start, line


@inlined
def _equals(data: Bytes, start: int, end: int, other: Bytes) -> bool:
    same = 0
    if end - start == len(other):
        while same < len(other) and _at(data, start + same) == _at(other, same):
            same += 1
    return same == end - start > 0


@inlined
def _unquote(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Undoes doubled quotes in place. Returns the end of the text, and the closing quote."""
    written = at
    while at < end:
        if _at(data, at) == _QUOTE:
            if at + 1 == end or _at(data, at + 1) != _QUOTE:
                break
            at += 1
        data[np.uint64(written)] = _at(data, at)
        written = written + 1
        at = at + 1
    return written, at


@lean_kernel
def split(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    dialect: Ints,
    header: Bytes,
    column_tags: Codes,
    spans: Codes,
    indptr: Ints,
    outcomes: Ints,
) -> None:
    """Writes the start, end and tag of each cell that is not empty and whose tag is not -1."""
    delimiter = dialect[0]
    width = dialect[2]
    largest = dialect[3]
    cell_starts = spans[0]
    cell_ends = spans[1]
    tags = spans[2]
    count = 0
    for row in range(len(starts)):
        at = starts[row]
        end = ends[row]
        outcome = 0
        if end - at > largest:
            outcome = OVERSIZED
        elif _equals(data, at, end, header):
            outcome = REPEATS_HEADER
        while outcome >= 0 and at <= end:
            while at < end and _at(data, at) == _SPACE:
                at += 1
            first = at
            if at < end and _at(data, at) == _QUOTE:
                first += 1
                last, at = _unquote(data, first, end)
                if at == end:
                    outcome = UNCLOSED
                    break
                at += 1
                while at < end and delimiter != _SPACE and _at(data, at) == _SPACE:
                    at += 1
                if at < end and _at(data, at) != delimiter:
                    outcome = AFTER_QUOTE
                    break
            else:
                while at < end and _at(data, at) != delimiter:
                    at += 1
                last = at
                while last > first and _at(data, last - 1) == _SPACE:
                    last -= 1
            if outcome < width and last > first and column_tags[np.uint64(outcome)] >= 0:
                cell = np.uint64(count)
                cell_starts[cell] = first
                cell_ends[cell] = last
                tags[cell] = column_tags[np.uint64(outcome)]
                count += 1
            outcome = outcome + 1
            at = at + 1
        if outcome != width:
            count = indptr[row]
        indptr[row + 1] = count
        outcomes[row] = outcome
