"""How bytes become records, and records become bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Bytes, Ints
from streamlearn.contracts.jit import kernel
from streamlearn.contracts.limits import RecordLimits
from streamlearn.contracts.output import Output
from streamlearn.contracts.records import Records
from streamlearn.contracts.strings import Strings

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Expectations:
    """What the config says about the input, for a format to check its header against."""

    limits: RecordLimits = field(default_factory=RecordLimits)
    required: dict[str, str] = field(default_factory=dict)
    """Columns that must be there, each with the setting that names it."""
    known: Sequence[str] = ()
    """Other columns that help to tell the header from a title."""


@dataclass(frozen=True)
class Frames:
    """Where whole records lie in a buffer. `lines` counts the line ends before each."""

    starts: Ints
    ends: Ints
    lines: Ints
    used_bytes: int
    used_lines: int


@kernel
def _frame_lines(data: Bytes, final: bool, out: Ints) -> tuple[int, int, int]:
    count = start = line = 0
    while start < len(data) and count < out.shape[1]:
        rest, length = data[start:], 0
        for byte in rest:
            if byte == 10:
                break
            length += 1
        if length == len(rest) and not final:
            break
        first = 0
        while first < length and rest[first] in (32, 9, 13):
            first += 1
        if first < length:
            end = start + length - (rest[length - 1] == 13)
            out[0, count], out[1, count], out[2, count] = start, end, line
            count += 1
        line += length < len(rest)
        start += length + (length < len(rest))
    return count, start, line


class Format:
    """A format with one record per line or message needs only `decode`, `encode`, or both.

    One instance serves one file or topic. The other methods are for speed, headers and formats
    that are not made of lines.
    """

    newline: bytes | None = b"\n"
    """Where reading resumes after a record over the size limit; None if there is no such place."""
    is_text = False
    """Whether a line end after a message is no part of its record."""
    reads_whole_files = False
    writes_whole_files = False
    expected = Expectations()
    """Set by the source before it reads."""

    def decode(self, raw: bytes) -> dict[str, Any]:
        """One record. Raise ValueError with the reason to reject it."""
        raise NotImplementedError(f"{type(self).__name__} cannot read")

    def encode(self, record: dict[str, Any]) -> bytes:
        """One record, without a line end."""
        raise NotImplementedError(f"{type(self).__name__} cannot write")

    def begin(self, head: bytes, final: bool, place: str) -> int | None:
        """How many bytes at the start of a file come before its records; None to see more first."""
        if len(head) < 3 and not final and BYTE_ORDER_MARK.startswith(head):
            return None
        return 3 * head.startswith(BYTE_ORDER_MARK)

    def frame(self, data: Bytes, final: bool, limit: int) -> Frames:
        """Find up to `limit` whole records. Unless `final`, more bytes may follow."""
        out = np.empty((3, min(limit, len(data))), np.int64)
        count, used_bytes, used_lines = _frame_lines(data, final, out)
        return Frames(out[0, :count], out[1, :count], out[2, :count], used_bytes, used_lines)

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        """One row for each span, whether it is good or not."""
        raws = Strings.of_spans(data, starts, ends).bytes_list()
        return Records.decode(raws, self.expected.limits, self._decode_within_limit)

    def _decode_within_limit(self, raw: bytes) -> dict[str, Any]:
        if len(raw) > self.expected.limits.record_bytes:
            raise ValueError(self.expected.limits.too_large)
        return self.decode(raw)

    def header(self, output: Output) -> bytes:
        """What a file of such records starts with."""
        return b""

    def render(self, output: Output) -> Strings:
        """Each record's bytes, ending in a line feed."""
        return Strings.of_bytes([self.encode(record) + b"\n" for record in output.dicts()])

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        """With `reads_whole_files`: the file's rows after the first `skip`."""
        raise NotImplementedError

    def write_file(self, json_lines: Path, path: Path) -> None:
        """With `writes_whole_files`: convert the output, which was collected as JSON Lines."""
        raise NotImplementedError
