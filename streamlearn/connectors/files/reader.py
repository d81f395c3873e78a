"""Reads one file into chunks, from a saved position."""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Bytes
from streamlearn.columnar.frames import Frames
from streamlearn.columnar.records import Records
from streamlearn.connectors.files.blocks import BLOCK, Blocks
from streamlearn.connectors.files.followed import replaced
from streamlearn.contracts.chunk import Chunk, kept_bytes
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.format import BYTE_ORDER_MARK, Format
from streamlearn.formats.guarded import parse_each

# Some work is done for each column of each chunk, so wide rows need more than one block.
_FEWEST_ROWS = 512
_MOST_BYTES = 24 << 20
_SECONDS_HELD_UP = 3.0
_LINES_HELD_UP = 20
_CONTINUED = "this is the rest of a line that an earlier run read before it was complete"


@dataclass
class Mark:
    """How far a file has been read. Offsets count its bytes once unpacked and in UTF-8."""

    offset: int = 0
    line: int = 0
    checksum: int = 0


class TextReader:
    def __init__(
        self,
        name: str,
        format: Format,
        blocks: Iterable[bytes],
        saved: Json,
        durable: bool,
        on_idle: Callable[[], object] = lambda: None,
        has_an_end: bool = False,
    ) -> None:
        self._has_an_end = has_an_end
        self._name = name
        self._format = format
        self._durable = durable
        self._on_idle = on_idle
        self._limits = format.expected.limits
        self._blocks = iter(blocks)
        self._saved = Mark(**saved) if saved else None
        self._mark = Mark()
        self._data: Bytes = np.empty(0, np.uint8)
        self._final = self._more_is_ready = self._line_is_open = False
        self._held_up_since: float | None = None
        self.has_header = False

    def chunks(self, limit: Callable[[], int]) -> Iterator[Chunk]:
        self._skip_preamble()
        if self._saved:
            self._skip_to(self._saved)
        while len(self._data) or not self._final:
            if len(self._data) < BLOCK // 2 and self._more_is_ready:
                self._fill(waits=False)
            frames = self._frames(limit())
            is_few = len(frames.starts) < min(_FEWEST_ROWS, limit())
            if is_few and self._more_is_ready and len(self._data) < _MOST_BYTES:
                self._fill(waits=False)
            elif len(frames.starts):
                yield self._chunk(frames)
            elif frames.used_bytes:
                self._consume(frames.used_bytes, frames.used_lines)
            elif self._format.newline and len(self._data) > self._limits.record_bytes + 2:
                yield self._discard_line(self._format.newline)
            elif len(self._data) > 64 * self._limits.record_bytes:
                raise StreamlearnError(f"{self._place(0)}: {self._limits.too_large}.")
            else:
                self._fill(waits=self._held_up_since is None)

    def _frames(self, limit: int) -> Frames:
        """A quote that is never closed would hold up every later row of a file with no end."""
        frames = self._format.frame(self._data, self._final, limit)
        newline = self._format.newline
        if frames.used_bytes or self._has_an_end or not (newline and len(self._data)):
            self._held_up_since = None
            return frames
        ends = np.flatnonzero(self._data == newline[-1]) + 1
        # A writer that has paused in mid-line is most likely inside a cell with line breaks.
        if not len(ends) or (ends[-1] < len(self._data) and len(ends) < _LINES_HELD_UP):
            self._held_up_since = None
        elif self._held_up_since is None:
            self._held_up_since = time.monotonic()
        elif time.monotonic() - self._held_up_since > _SECONDS_HELD_UP:
            self._held_up_since = None
            return self._format.frame(self._data[: ends[-1]], True, 1)
        return frames

    def _fill(self, waits: bool = True) -> None:
        block = b""
        while not block and not self._final:
            next_block = next(self._blocks, None)
            block = next_block or b""
            self._final = next_block is None
            if not waits:
                break
            if not block:
                self._on_idle()
        # A format is told of the end along with the last rows, however the chunks are cut.
        while self._has_an_end and len(block) < BLOCK // 2 and not self._final:
            next_block = next(self._blocks, None)
            block += next_block or b""
            self._final = next_block is None
        self._more_is_ready = len(block) >= BLOCK // 2
        self._data = np.concatenate((self._data, np.frombuffer(block, np.uint8)))

    def _consume(self, size: int, lines: int) -> None:
        if self._durable:
            self._mark.checksum = zlib.crc32(self._data[:size].data, self._mark.checksum)
        if size:
            self._line_is_open = False
        self._mark.offset += size
        self._mark.line += lines
        self._data = self._data[size:]

    def _skip_preamble(self) -> None:
        while (size := self._format.begin(self._data.tobytes(), self._final, self._name)) is None:
            if len(self._data) > 2 * self._limits.record_bytes + BLOCK // 4:
                raise ConfigError(f"{self._name}: no header found, as {self._limits.too_large}.")
            self._fill()
        self.has_header = size > len(BYTE_ORDER_MARK)
        self._consume(size, self._data[:size].tobytes().count(self._format.newline or b"\n"))

    def _skip_to(self, saved: Mark) -> None:
        """Reads past what an earlier run read, and checks that it is still the same."""
        is_open = False
        while self._mark.offset < saved.offset and (len(self._data) or not self._final):
            size = min(len(self._data), saved.offset - self._mark.offset)
            is_open = bool(size and self._format.newline and self._data[size - 1] not in (10, 13))
            self._consume(size, 0)
            if self._mark.offset < saved.offset:
                self._fill()
        if (self._mark.offset, self._mark.checksum) != (saved.offset, saved.checksum):
            raise replaced(self._name)
        self._mark = replace(saved)
        self._line_is_open = is_open

    def _place(self, lines: int) -> str:
        return f"{self._name}:{self._mark.line + lines + 1}"

    def _chunk(self, frames: Frames) -> Chunk:
        data = self._data[: frames.used_bytes]
        name = self._name
        first_line = self._mark.line + 1
        records = parse_each(self._format, data, frames.starts, frames.ends)
        if self._line_is_open and frames.starts[0] == 0:
            records = replace(records, faults=records.faults | {0: _CONTINUED})
        self._consume(frames.used_bytes, frames.used_lines)

        def raw(row: int) -> bytes:
            return kept_bytes(data[frames.starts[row] : frames.ends[row]].tobytes(), self._limits)

        position = asdict(self._mark)
        return Chunk(records, position, lambda row: f"{name}:{first_line + frames.lines[row]}", raw)

    def _discard_line(self, newline: bytes) -> Chunk:
        """Rejects an oversized line without holding all of it."""
        place = self._place(0)
        head = kept_bytes(self._data.tobytes(), self._limits)
        while (end := self._data.tobytes().find(newline)) < 0 and not self._final:
            self._consume(len(self._data), 0)
            self._fill()
        self._consume(*((len(self._data), 0) if end < 0 else (end + 1, 1)))
        records = replace(Records.decode([{}], self._limits), faults={0: self._limits.too_large})
        return Chunk(records, asdict(self._mark), lambda _: place, lambda _: head)


def table_chunks(
    name: str, path: Path, format: Format, saved: Json, limit: Callable[[], int], durable: bool
) -> Iterator[Chunk]:
    """For a format that reads whole files. Its position counts rows."""
    mark = Mark()
    for block in Blocks(path, "utf-8") if durable else ():
        mark.checksum = zlib.crc32(block, mark.checksum)
    if saved and saved["checksum"] != mark.checksum:
        raise replaced(name)
    mark.line = saved["line"] if saved else 0
    for records in format.read_file(path, mark.line):
        start = 0
        while start < len(records):
            rows = np.arange(start, min(len(records), start + limit()))
            part = records if len(rows) == len(records) else records.take(rows)
            if not start:
                part = replace(part, fields=list(dict.fromkeys([*part.fields, *records.fields])))
            start = start + len(rows)
            mark.line = mark.line + len(rows)
            yield _table_chunk(part, asdict(mark), name)


def _table_chunk(records: Records, position: dict[str, int], name: str) -> Chunk:
    first = position["line"] - len(records) + 1

    def raw(row: int) -> bytes:
        return json.dumps(records.take(np.array([row])).dicts()[0], ensure_ascii=False).encode()

    return Chunk(records, position, lambda row: f"{name}:{first + row}", raw)
