"""Finds whole records in a buffer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.kernels.decorators import kernel


@dataclass(frozen=True)
class Frames:
    """Where whole records lie in a buffer. `lines` counts the line ends before each.

    >>> data = np.frombuffer(bytearray(b"one\\n\\ntwo\\nthr"), np.uint8)
    >>> frames = Frames.of_lines(data, final=False, limit=100)
    >>> frames.starts.tolist(), frames.lines.tolist(), frames.used_bytes
    ([0, 5], [0, 2], 9)
    """

    starts: Ints
    ends: Ints
    lines: Ints
    used_bytes: int
    used_lines: int

    @classmethod
    def of_lines(cls, data: Bytes, final: bool, limit: int, newline: int = 10) -> Frames:
        """Up to `limit` lines that are not blank. Unless `final`, the last needs its line end."""
        out = np.empty((3, min(limit, len(data))), np.int64)
        count, used_bytes, used_lines = _frame_lines(data, final, newline, out)
        return cls(out[0, :count], out[1, :count], out[2, :count], used_bytes, used_lines)


@kernel
def _frame_lines(data: Bytes, final: bool, newline: int, out: Ints) -> tuple[int, int, int]:
    count = start = line = 0
    while start < len(data) and count < out.shape[1]:
        rest = data[start:]
        length = 0
        for byte in rest:
            if byte == newline:
                break
            length += 1
        if length == len(rest) and not final:
            break
        first = 0
        while first < length and rest[first] in (32, 9, 10, 13):
            first += 1
        if first < length:
            end = start + length - (rest[length - 1] == 13)
            out[0, count] = start
            out[1, count] = end
            out[2, count] = line
            count += 1
        line += length < len(rest)
        start += length + (length < len(rest))
    return count, start, line
