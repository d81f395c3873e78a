"""Finds CSV records in a buffer, and the cells in a record."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.kernels.decorators import inlined, lean_kernel
from streamlearn.kernels.intrinsics import load_eight

# What a dialect holds. A mark that is not in use is -1.
DELIMITER, NEWLINE, WIDTH, LARGEST, QUOTE, ESCAPE = range(6)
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
def _may_have_up_to(word: int, highest: int) -> bool:
    """Whether any of eight bytes is that low. Such a byte borrows when one more is subtracted."""
    ones = 0x0101010101010101
    return highest >= 127 or (word - ones * (highest + 1)) & ~word & (ones << 7) != 0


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
def _escaped(byte: int, is_quoted: bool | np.bool_, dialect: Ints) -> int:
    """What a byte stands for after the escape, or -1 if the escape is only text, as in a path."""
    if byte == dialect[QUOTE] or byte == dialect[ESCAPE]:
        return byte
    if dialect[QUOTE] >= 0:
        return byte if is_quoted and byte == dialect[NEWLINE] else -1
    if byte == dialect[DELIMITER] or byte == dialect[NEWLINE] or byte == _QUOTE:
        return byte
    return (
        9 if byte == ord("t") else 10 if byte == ord("n") else _RETURN if byte == ord("r") else -1
    )


@lean_kernel
def _quoted_end(data: Bytes, start: int, final: bool, dialect: Ints) -> tuple[int, int]:
    """Where a record with quotes ends, or -1 to end it at its first line; and its inner lines.

    A record may span lines only if it is well formed. Otherwise one stray quote would swallow
    the good rows that follow it.
    """
    delimiter = dialect[DELIMITER]
    newline = dialect[NEWLINE]
    width = dialect[WIDTH]
    largest = dialect[LARGEST]
    quote = dialect[QUOTE]
    escape = dialect[ESCAPE]
    stop = min(len(data), start + largest + 2)
    at = start
    cells = 1
    lines = 0
    opens = True
    inside: np.bool_ = np.bool_(False)
    closed = False
    while at < stop:
        byte = _at(data, at)
        if byte == escape and at + 1 < stop and _escaped(_at(data, at + 1), inside, dialect) >= 0:
            at += 1
            lines += _at(data, at) == newline
            opens = False
        elif inside:
            lines += byte == newline
            inside = np.bool_(byte != quote)
            closed = byte == quote
        elif byte == newline:
            break
        elif byte == delimiter:
            cells = cells + 1
            opens = True
            closed = False
        elif byte == quote and (opens or (closed and _at(data, at - 1) == quote)):
            inside = np.bool_(True)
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
    delimiter = dialect[DELIMITER]
    newline = dialect[NEWLINE]
    quote = dialect[QUOTE]
    escape = dialect[ESCAPE]
    highest = max(newline, quote, escape)
    size = len(data)
    count = line = 0
    start = int(np.int64(0))
    while start < size and count < out.shape[1]:
        end = start
        has_quote = False
        inner = 0
        while end < size:
            while end + 8 < size and not _may_have_up_to(load_eight(data, end), highest):
                end += 8
            byte = _at(data, end)
            if byte <= highest:
                if byte == newline:
                    break
                has_quote |= (byte == quote) | (byte == escape)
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


@lean_kernel
def _unescape(
    data: Bytes, at: int, end: int, is_quoted: bool | np.bool_, dialect: Ints
) -> tuple[int, int]:
    """Undoes doubled quotes and escapes in place. Returns the end of the text, and of the cell."""
    closing = dialect[QUOTE] if is_quoted else dialect[DELIMITER]
    escape = dialect[ESCAPE]
    written = at
    while at < end:
        byte = np.int64(_at(data, at))
        if byte == closing:
            if not is_quoted or at + 1 == end or _at(data, at + 1) != closing:
                break
            at += 1
        elif byte == escape and at + 1 < end:
            meant = _escaped(_at(data, at + 1), is_quoted, dialect)
            at += meant >= 0
            byte = np.int64(meant if meant >= 0 else escape)
        data[np.uint64(written)] = byte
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
    delimiter = dialect[DELIMITER]
    width = dialect[WIDTH]
    largest = dialect[LARGEST]
    quote = dialect[QUOTE]
    has_escapes = dialect[ESCAPE] >= 0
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
            if at < end and _at(data, at) == quote:
                first += 1
                last, at = _unescape(data, first, end, np.bool_(True), dialect)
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
                if has_escapes:
                    last, at = _unescape(data, first, end, np.bool_(False), dialect)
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
