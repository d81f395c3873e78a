"""The file source: one file, a glob in name order, or standard input."""

import codecs
import contextlib
import glob
import os
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streamlearn.aliases import Json, JsonObject
from streamlearn.connectors.files.blocks import Blocks
from streamlearn.connectors.files.reader import TextReader, table_chunks
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.source import Source
from streamlearn.formats.choice import (
    build_format,
    checked_delimiter,
    format_by_extension,
)
from streamlearn.text.wording import did_you_mean

_CHUNKS_AHEAD = 4
_SILENT_SECONDS = 1.0


class FileSource(Source):
    """Reads CSV, JSON Lines, JSON or Parquet, plain or compressed with gzip or zstd.

    Parameters
    ----------
    path
        A file, a glob (read in name order), or `-` for standard input.
    format
        By default from the extension, and `csv` for an unknown one.
    delimiter
        CSV's separator. By default, found from the header.
    encoding
        The text encoding, such as `cp1252` or `utf-16`. It is never guessed.
    columns
        Column names, for a CSV file with no header.
    follow
        Wait for more lines at the end of the file, and for more files in a glob.
    """

    def __init__(
        self,
        path: Path,
        format: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        columns: list[str] | None = None,
        follow: bool = False,
    ) -> None:
        try:
            "".encode(codecs.lookup(encoding).name)
        except LookupError:
            raise ValueError(f"`encoding`: {encoding!r} is unknown; try cp1252 or utf-16") from None
        self.path = Path(path)
        self.format = format
        self.encoding = encoding
        self.follow = follow
        self._options = {"delimiter": checked_delimiter(delimiter), "columns": columns}
        self._is_stdin = str(path) == "-"
        self.replayable = not self._is_stdin and not self.path.is_fifo()
        self._closed = threading.Event()
        self._queue: queue.Queue[tuple[Chunk, float | None] | BaseException | None] = queue.Queue(
            _CHUNKS_AHEAD
        )
        self._thread: threading.Thread | None = None
        self._progress: float | None = None
        self._has_caught_up = threading.Event()
        self._last_heard = time.monotonic()

    def identity(self) -> JsonObject:
        return {"columns": self._options["columns"]}

    def open(self, context: Context, position: Json) -> None:
        self._context = context
        self._position = dict(position or {}) if self.replayable else {}
        self._idle = Chunk.of([], self._position)
        if not self._is_stdin and not self._files() and not self.follow:
            parent = self.path.parent
            siblings = [entry.name for entry in parent.iterdir()] if parent.is_dir() else []
            hint = did_you_mean(self.path.name, siblings)
            hint = hint or "Paths are relative to the config file."
            raise ConfigError(f"There is no file {self.path}. {hint}")

    def read(self, limit: int, wait: float) -> Chunk | None:
        self._limit = limit
        if self._thread is None:
            # A daemon, since nothing can interrupt its read from a silent pipe.
            self._thread = threading.Thread(target=self._read_ahead, name="reader", daemon=True)
            self._thread.start()
            self._last_heard = time.monotonic()
        try:
            item = self._queue.get(timeout=0.1)
        except queue.Empty:
            return self._idle
        if isinstance(item, BaseException):
            raise item
        if item is None:
            self._queue.put(None)
            return None
        chunk, self._progress = item
        self._last_heard = time.monotonic()
        self._idle = replace(self._idle, position=chunk.position)
        return chunk

    def is_idle(self) -> bool:
        # A read from a pipe blocks, so there only silence tells.
        is_silent = not self.replayable and time.monotonic() - self._last_heard > _SILENT_SECONDS
        return (is_silent or self._has_caught_up.is_set()) and self._queue.empty()

    def progress(self) -> float | None:
        return self._progress

    def close(self) -> None:
        self._closed.set()
        if self._thread and self.replayable:
            self._thread.join()

    def _files(self) -> list[Path]:
        if self.path.exists():
            if self.path.is_dir():
                raise ConfigError(f"{self.path} is a folder. Use a glob, such as {self.path}/*.csv")
            return [self.path]
        folder = self._context.folder
        pattern = os.path.relpath(self.path, folder)
        names = glob.glob(pattern, root_dir=folder, recursive=True)
        return [folder / name for name in sorted(names) if not (folder / name).is_dir()]

    def _read_ahead(self) -> None:
        try:
            for item in self._chunks():
                if not self._hand_over(item):
                    return
            self._hand_over(None)
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, item: tuple[Chunk, float | None] | BaseException | None) -> bool:
        self._has_caught_up.clear()
        while not self._closed.is_set():
            with contextlib.suppress(queue.Full):
                self._queue.put(item, timeout=0.05)
                return True
        return False

    def _chunks(self) -> Iterator[tuple[Chunk, float | None]]:
        if self._is_stdin:
            yield from ((chunk, None) for chunk, _ in self._read_file(None, set()))
            return
        opened: set[Path] = set()
        while True:
            files = [path for path in self._files() if path not in opened]
            total = sum(path.stat().st_size for path in files)
            done = 0
            for path in files:
                opened.add(path)
                self._has_caught_up.clear()
                for chunk, size in self._read_file(path, opened):
                    yield chunk, (done + size) / total if total and not self.follow else None
                done += path.stat().st_size
            if not self.follow:
                return
            if not files:
                self._has_caught_up.set()
            if self._closed.wait(0.05):
                return

    def _read_file(self, path: Path | None, opened: set[Path]) -> Iterator[tuple[Chunk, int]]:
        context = self._context
        name = os.path.relpath(path, context.folder) if path else "stdin"
        if path and name.startswith(".."):
            name = os.path.normpath(path)
        by_extension = format_by_extension(path, context) if path else None
        format = build_format(self.format or by_extension or "csv", self._options, context)
        # A lone file is known by its content, so that it can move. Those of a glob go by name.
        key = "" if path in (None, self.path) else name
        names = [name, os.path.abspath(path or name)]
        saved = self._position.get(key) or self._saved_under_another_key(names)

        def keep_waiting() -> bool:
            return not self._closed.is_set() and opened.issuperset(self._files())

        blocks = Blocks(path, self.encoding, keep_waiting if self.follow else None)
        if not format.reads_whole_files:
            reader = TextReader(
                name,
                format,
                blocks,
                saved and saved["mark"],
                context.durable,
                self._has_caught_up.set if self.follow else lambda: None,
            )
            chunks = reader.chunks(lambda: self._limit)
        elif path:
            chunks = table_chunks(name, path, format, saved and saved["mark"], lambda: self._limit)
        else:
            raise ConfigError(f"The {self.format} format cannot be read from standard input.")
        for chunk in chunks:
            self._position = self._position | {key: {"names": names, "mark": chunk.position}}
            yield replace(chunk, position=self._position), blocks.bytes_read

    def _saved_under_another_key(self, names: list[str]) -> Json:
        """Keeps a file's place when the config moves, or `path` changes to or from a glob."""
        found = (saved for saved in self._position.values() if set(saved["names"]) & set(names))
        return max(found, key=lambda saved: saved["mark"]["line"], default=None)
