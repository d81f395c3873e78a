"""Delimited text, as spreadsheets and people write it."""

from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.frames import Frames
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.format import Format
from streamlearn.contracts.output import Output
from streamlearn.formats.csv import kernels
from streamlearn.formats.csv.header import (
    Quoting,
    TotalRow,
    check_names,
    delimiter_for,
    find_header,
)
from streamlearn.formats.render import lines


class CsvFormat(Format):
    """Delimited text. The separator (comma, semicolon, tab or bar) is found from the header."""

    is_text = True

    def __init__(
        self,
        delimiter: str | None = None,
        columns: list[str] | None = None,
        quote: str = '"',
        escape: str | None = None,
    ) -> None:
        self.delimiter = delimiter
        self.columns = columns
        self._quoting = Quoting(None if quote == "none" else quote, escape)
        self._totals = TotalRow()
        self._names = list(columns or ())
        self._header_line = b""

    def begin(self, head: bytes, final: bool, place: str) -> int | None:
        mark = super().begin(head, final, place)
        if mark is None:
            return None
        head = head[mark:]
        self._totals = TotalRow(head, place)
        if self.columns:
            check_names(self.columns, self.expected, f"`columns` of {place}")
            self.delimiter = self.delimiter or delimiter_for(
                self.columns, head, final, self._quoting
            )
            if self.delimiter is None:
                return None
            self._header_line = self.delimiter.join(self.columns).encode()
            self.newline = b"\r" if b"\n" not in head and b"\r" in head[:-1] else b"\n"
            return mark
        header = find_header(head, final, self.delimiter, self._quoting, self.expected, place)
        if header is None:
            return None
        line = head[header.start : header.end]
        self._names = header.names
        self.delimiter = header.delimiter
        self._header_line = line.rstrip(b"\r\n")
        self.newline = b"\r" if line.endswith(b"\r") else b"\n"
        return mark + header.end

    def _dialect(self) -> Ints:
        marks = [ord(self.delimiter or ","), ord(self.newline or b"\n")]
        sizes = [len(self._names), self.expected.limits.record_bytes]
        return np.array(
            [*marks, *sizes, *(ord(char) if char else -1 for char in self._quoting)], np.int64
        )

    def frame(self, data: Bytes, final: bool, limit: int) -> Frames:
        out = np.empty((3, min(limit, len(data))), np.int64)
        count, used_bytes, used_lines = kernels.frame(data, final, self._dialect(), out)
        self._totals.note_rest(data[used_bytes:], final)
        return Frames(out[0, :count], out[1, :count], out[2, :count], used_bytes, used_lines)

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        fields = [name for name in self._names if name]
        # A column with no name, such as a data frame's index, is dropped.
        is_named = np.array([bool(name) for name in self._names], np.bool_)
        tags = np.where(is_named, np.cumsum(is_named) - 1, -1).astype(np.int32)
        raw = data
        data = padded(data)
        spans = np.empty((3, min(len(starts) * len(tags), len(data))), np.int32)
        indptr = np.zeros(len(starts) + 1, np.int64)
        outcomes = np.empty(len(starts), np.int64)
        header = np.frombuffer(bytearray(self._header_line), np.uint8)
        kernels.split(data, starts, ends, self._dialect(), header, tags, spans, indptr, outcomes)
        cells, entry_field, text = intern(data, *spans[:, : indptr[-1]])
        records = Records(fields, entry_field, np.zeros_like(entry_field), text, indptr, cells)
        if len(odd := np.flatnonzero(outcomes != len(tags))):
            odd_outcomes = dict(zip(odd.tolist(), outcomes[odd].tolist(), strict=True))
            skipped = frozenset(
                row for row in odd_outcomes if odd_outcomes[row] == kernels.REPEATS_HEADER
            )
            faults = {
                row: self._reason(odd_outcomes[row], raw[starts[row] : ends[row]])
                for row in odd_outcomes
                if row not in skipped
            }
            records = replace(records, faults=faults, skipped=skipped)
        return self._totals.skipped_in(records.without_bad_text())

    def _reason(self, outcome: int, line: Bytes) -> str:
        if outcome == kernels.OVERSIZED:
            return self.expected.limits.too_large
        reason = {
            kernels.UNCLOSED: "a quote is opened and never closed",
            kernels.AFTER_QUOTE: "text follows a closing quote",
        }.get(outcome, f"the row has {outcome} cells, but there are {len(self._names)} columns")
        text = line.tobytes()
        delimiter = (self.delimiter or ",").encode()
        if not self._quoting.escape and (b'\\"' in text or b"\\" + delimiter in text):
            unquoted = "" if b'\\"' in text or not self._quoting.quote else " and `quote: none`"
            return f'{reason}. If a backslash escapes, set the source\'s `escape: "\\\\"`{unquoted}'
        if outcome < 0:
            return (
                f"{reason}. Double a quote inside a cell, or if no cell is quoted, set the "
                "source's `quote: none`"
            )
        if self._quoting.quote == '"' and delimiter + b"'" in delimiter + text:
            return f"{reason}. If cells are in single quotes, set the source's `quote: \"'\"`"
        return reason

    def header(self, output: Output) -> bytes:
        return lines.csv_header(output, self.delimiter or ",")

    def render(self, output: Output) -> Strings:
        return lines.csv_lines(output, self.delimiter or ",")


class TsvFormat(CsvFormat):
    """The same as csv, but written with tabs."""

    def header(self, output: Output) -> bytes:
        return lines.csv_header(output, self.delimiter or "\t")

    def render(self, output: Output) -> Strings:
        return lines.csv_lines(output, self.delimiter or "\t")
