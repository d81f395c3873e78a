"""The file sink. On a restart it cuts the file back to the checkpoint."""

import collections
import contextlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Bytes
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.files.output_file import OutputFile
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.format import Format
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.formats.choice import (
    build_format,
    checked_delimiter,
    codec_of,
    format_by_extension,
)
from streamlearn.formats.guarded import render_each
from streamlearn.formats.json.format import JsonLinesFormat

log = logging.getLogger("streamlearn")
_WRITES_AHEAD = 2
_TERMINAL_CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


class FileSink(Sink):
    """Writes JSON Lines, CSV, JSON, Parquet or Avro. A `.gz` or `.zst` name compresses lines.

    Parameters
    ----------
    path
        A file, or `-` for standard output. A run that is not resuming overwrites it.
    format
        By default from the extension, and `jsonl` for an unknown one.
    delimiter
        CSV's separator.
    """

    def __init__(
        self,
        path: Path,
        format: str | None = None,
        delimiter: str | None = None,
        **format_options: Json,
    ) -> None:
        self.path = Path(path)
        self.format = format
        self._options = {"delimiter": checked_delimiter(delimiter), **format_options}
        self._is_stdout = str(path) == "-"
        self.rewinds = not self._is_stdout and (self.path.is_file() or not self.path.exists())
        self._file: OutputFile | None = None
        self._writer = ThreadPoolExecutor(1, "writer")
        self._writes: collections.deque[Future[None]] = collections.deque()
        self._header: str | None = None
        self._has_printed = False
        self._failed = False

    def open(self, context: Context, position: Json) -> None:
        choice = self.format or format_by_extension(self.path, context) or "jsonl"
        name = choice.lower()
        self._format = self._lines = build_format(choice, self._options, context)
        self._target = self.path
        self._codec = codec_of(self.path)
        self._durable = context.durable
        # Known by either name, so that the config can move with the file or without it.
        self._names = [os.path.relpath(self.path, context.folder), os.path.abspath(self.path)]
        if self._format.writes_whole_files:
            self._lines = JsonLinesFormat()
            if self.rewinds and not self._codec:
                # Such a file cannot be appended to or cut, so lines collect beside it.
                self._target = self.path.with_name(f".{self.path.name}.spool")
            elif name != "json":
                raise ConfigError(f"The {name} format needs a plain file, not {self.path}.")
        if self._is_stdout:
            return
        is_spool = self._target != self.path
        is_same_file = position is not None and bool(set(position["names"]) & set(self._names))
        with self._explaining():
            if (
                is_spool
                and position is not None
                and self.path.exists()
                and not self._target.exists()
            ):
                position = self._respool(position if is_same_file else None)
            self._file = OutputFile(self._target, context.durable, is_spool)
            if position is None:
                self._file.start_afresh()
            elif is_same_file:
                self._file.resume(position, context.keeps_order)
                self._header = position["header"] if self._file.size else None
            else:
                self._file.continue_at_the_end()

    def _respool(self, position: JsonObject | None) -> JsonObject:
        """Makes a lost spool again from the finished file. Returns the position at its end."""
        wanted: int = (position or {}).get("records", 0)
        unfinished = self.path.with_name(f".{self.path.name}.partial")
        count = 0
        try:
            with unfinished.open("wb") as spool:
                for line in itertools.islice(self._format.read_back(self.path), wanted or None):
                    spool.write(line)
                    count += 1
                os.fsync(spool.fileno())
        except NotImplementedError:
            raise StreamlearnError(
                f"{self._target} is gone, so writing {self.path} would lose its earlier rows. "
                "Put the spool back, or move the file away."
            ) from None
        unfinished.replace(self._target)
        if count < wanted:
            log.warning(
                "%s was removed, and with it the last %d rows.", self._target, wanted - count
            )
        return {"size": self._target.stat().st_size, "records": count, "header": None}

    def write(self, output: Output) -> Mapping[int, str]:
        while self._writes and (self._writes[0].done() or len(self._writes) >= _WRITES_AHEAD):
            self._writes.popleft().result()
        # A format that encodes a record at a time may refuse some, which the caller must be told.
        if type(self._lines).render is Format.render:
            lines, refused = render_each(self._lines, output)
            self._writes.append(self._writer.submit(self._write, output, lines))
            return refused
        self._writes.append(self._writer.submit(self._write, output, None))
        return {}

    def _write(self, output: Output, lines: Strings | None) -> None:
        if self._failed:
            return
        self._failed = True
        if self._header and output.columns is None:
            # Such a record has only some of its stream's fields, so a file can keep its columns.
            output = Output(
                len(output), rows=output.dicts(), header=re.findall(r"\w+", self._header)
            )
        header = self._lines.header(output)
        if self._header not in (None, header.decode()):
            raise ConfigError(f"{self.path} has other columns than the sink. Give it a new path.")
        self._header = header.decode()
        lines = self._lines.render(output) if lines is None else lines
        with self._explaining():
            if self._file is None:
                _print(bytes(self._packed(b"" if self._has_printed else header, lines.data)))
                self._has_printed = True
            else:
                self._file.follow_the_path()
                data = lines.data[lines.offsets[min(self._file.already_out, len(lines))] :]
                is_first = len(data) and not self._file.size
                self._file.append(self._packed(header if is_first else b"", data), len(lines))
        self._failed = False

    def _packed(self, header: bytes, data: Bytes) -> bytes | memoryview:
        content = header + data.tobytes() if header else data.data
        return (
            bytes(pa.compress(content, self._codec, asbytes=True))
            if self._codec and content
            else content
        )

    def prepare(self) -> Json:
        while self._writes:
            self._writes.popleft().result()
        with self._explaining():
            position = self._file.checkpoint() if self._file else {"size": 0}
        return {"names": self._names, "header": self._header, **position}

    def abort(self) -> None:
        self._writer.shutdown()
        self._failed = True

    def close(self) -> None:
        self._writer.shutdown()
        if self._file is None:
            return
        with self._explaining():
            self._file.close(self._failed)
        if self._target != self.path and not self._failed:
            unfinished = self.path.with_name(f".{self.path.name}.partial")
            with self._explaining():
                self._format.write_file(self._target, unfinished)
                unfinished.replace(self.path)
                if not self._durable:
                    self._target.unlink()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._is_stdout and isinstance(error, BrokenPipeError):
                raise
            name = "standard output" if self._is_stdout else self.path
            raise StreamlearnError(f"Cannot write {name}: {error.strerror or error}") from None


def _print(content: bytes) -> None:
    if sys.stdout.isatty():
        content = _TERMINAL_CONTROLS.sub(lambda match: b"\\u%04x" % match[0][-1], content)
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content.decode())
    sys.stdout.flush()
