"""The file sink. On a restart it cuts the file back to the checkpoint."""

import collections
import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from streamlearn.aliases import Json
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.formats.choice import (
    build_format,
    checked_delimiter,
    codec_of,
    format_by_extension,
)
from streamlearn.formats.json.format import JsonLinesFormat

log = logging.getLogger("streamlearn")
_WRITES_AHEAD = 3
_TERMINAL_CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


class FileSink(Sink):
    """Writes JSON Lines, CSV, JSON or Parquet. A `.gz` or `.zst` name compresses lines.

    Parameters
    ----------
    path
        A file, or `-` for standard output. A run that is not resuming overwrites it.
    format
        By default from the extension, and `jsonl` for an unknown one.
    delimiter
        CSV's separator.
    """

    def __init__(self, path: Path, format: str | None = None, delimiter: str | None = None) -> None:
        self.path = Path(path)
        self.format = format
        self._options = {"delimiter": checked_delimiter(delimiter)}
        self._is_stdout = str(path) == "-"
        self.rewinds = not self._is_stdout and (self.path.is_file() or not self.path.exists())
        self._file: io.FileIO | None = None
        self._writer = ThreadPoolExecutor(1, "writer")
        self._writes: collections.deque[Future[None]] = collections.deque()
        self._header: str | None = None
        self._size = 0
        self._failed = False

    def open(self, context: Context, position: Json) -> None:
        name = self.format or format_by_extension(self.path, context) or "jsonl"
        self._format = self._lines = build_format(name, self._options, context)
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
        with self._explaining():
            self._target.parent.mkdir(parents=True, exist_ok=True)
            self._file = io.FileIO(self._target, "a")
            if self.rewinds:
                self._size = self._resumed_size(position)
                # ext4 flushes a file on closing if it was ever cut to nothing.
                if self._size < self._target.stat().st_size:
                    self._file.truncate(self._size)

    def _resumed_size(self, position: Json) -> int:
        found = self._target.stat().st_size
        if position is None:
            return 0
        if not set(position["names"]) & set(self._names):
            return found
        if found < position["size"]:
            log.warning(
                "%s is shorter than at the last checkpoint. What was removed is not written again.",
                self.path,
            )
        self._header = position["header"] if found else None
        return int(min(found, position["size"]))

    def write(self, output: Output) -> None:
        while self._writes and (self._writes[0].done() or len(self._writes) >= _WRITES_AHEAD):
            self._writes.popleft().result()
        self._writes.append(self._writer.submit(self._write, output))

    def _write(self, output: Output) -> None:
        if self._failed:
            return
        self._failed = True
        header = self._lines.header(output)
        if self._header not in (None, header.decode()):
            raise ConfigError(f"{self.path} has other columns than the sink. Give it a new path.")
        self._header = header.decode()
        content: bytes | memoryview = self._lines.render(output).data.data
        if header and not self._size:
            content = header + content
        if self._codec:
            content = pa.compress(content, self._codec, asbytes=True)
        with self._explaining():
            if self._file is None:
                _print(bytes(content))
            else:
                rest = memoryview(content)
                while rest:
                    rest = rest[self._file.write(rest) :]
        self._size += len(content)
        self._failed = False

    def prepare(self) -> Json:
        while self._writes:
            self._writes.popleft().result()
        if self._file and self.rewinds and self._durable:
            with self._explaining():
                os.fsync(self._file.fileno())
        return {"names": self._names, "size": self._size, "header": self._header}

    def abort(self) -> None:
        self._writer.shutdown()
        self._failed = True

    def close(self) -> None:
        self._writer.shutdown()
        if self._file is None:
            return
        self._file.close()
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
        content = _TERMINAL_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], content)
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content.decode())
    sys.stdout.flush()
