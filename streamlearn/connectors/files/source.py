"""The file source: one file, a glob or a folder in name order, or standard input."""

import contextlib
import logging
import os
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from streamlearn.aliases import Json, JsonObject
from streamlearn.connectors.files.blocks import Blocks
from streamlearn.connectors.files.listing import ListedFile, parts_of, warn_if_out_of_order
from streamlearn.connectors.files.ordering import ORDER_KEY, FileChunk, TimeOrder
from streamlearn.connectors.files.reader import TextReader, table_chunks
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.source import Source
from streamlearn.formats.choice import (
    build_format,
    checked_delimiter,
    checked_encoding,
    checked_quoting,
    format_by_extension,
)
from streamlearn.text.folding import fold
from streamlearn.text.wording import did_you_mean

log = logging.getLogger("streamlearn")
_CHUNKS_AHEAD = 2
_SILENT_SECONDS = 1.0


class FileSource(Source):
    """Reads CSV, JSON Lines, JSON, Parquet or Avro, plain or compressed with gzip or zstd.

    Parameters
    ----------
    path
        A file, a glob or a table's folder (read in name order), or `-` for standard input.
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
    quote
        What CSV cells may be enclosed in: a double quote by default, a single quote, or `none`.
    escape
        The mark, usually a backslash, that stands before a quote or a separator in a CSV cell.
    order
        `time` sorts finished files by the config's `time`, and `file` takes them as they are.
        `auto` sorts if the first records are plainly not in time order.
    """

    def __init__(
        self,
        path: Path,
        format: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        columns: list[str] | None = None,
        follow: bool = False,
        quote: str | None = None,
        escape: str | None = None,
        order: Literal["auto", "time", "file"] = "auto",
        **format_options: Json,
    ) -> None:
        if order == "time" and follow:
            raise ValueError("`order`: a file that is followed has no end, so it cannot be sorted")
        self.order = order
        checked_encoding(encoding)
        self.path = Path(path)
        self.format = format
        self.encoding = encoding
        self.follow = follow
        self._options = {
            "delimiter": checked_delimiter(delimiter),
            "columns": columns,
            **checked_quoting(quote, escape),
            **format_options,
        }
        self._is_stdin = str(path) == "-"
        self.replayable = not self._is_stdin and not self.path.is_fifo()
        self.is_snapshot = self.replayable and not follow
        self._closed = threading.Event()
        self._queue: queue.Queue[FileChunk | BaseException | None] = queue.Queue(_CHUNKS_AHEAD)
        self._thread: threading.Thread | None = None
        self._next_look = 0.0
        self._progress: float | None = None
        self._has_caught_up = threading.Event()
        self._last_heard = time.monotonic()

    def identity(self) -> JsonObject:
        return {"columns": self._options["columns"]}

    def sample(self) -> "FileSource":
        """Of what the files hold now, in the order in which it lies."""
        return FileSource(
            self.path, self.format, encoding=self.encoding, order="file", **self._options
        )

    def files(self, folder: Path) -> list[Path]:
        return [part.path for part in parts_of(self.path, folder)]

    def open(self, context: Context, position: Json) -> None:
        self._context = context
        saved = dict(position or {}) if self.replayable else {}
        self._idle = Chunk.of([], saved)
        self._position = {key: mark for key, mark in saved.items() if key != ORDER_KEY}
        is_judged = self.order == "auto" and self.replayable and not self.follow
        # A sort that has begun is finished, whatever the config now says.
        is_sorting = self.order == "time" or saved.get(ORDER_KEY, {}).get("count")
        self._time_order = None
        if context.times and (is_judged or is_sorting):
            name = "stdin" if self._is_stdin else self.path.name
            self._time_order = TimeOrder(
                name, context, saved, lambda: self._limit, self._closed.is_set
            )
        if not self._is_stdin and not self._files() and not self.follow:
            if self.path.is_dir():
                raise ConfigError(f"The folder {self.path} holds no data files.")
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
            is_waited_for = not (self._context.table_key and self.is_idle())
            item = self._queue.get(is_waited_for, 0.01 if self._context.table_key else 0.1)
        except queue.Empty:
            return self._idle
        if isinstance(item, BaseException):
            raise item
        if item is None:
            self._queue.put(None)
            return None
        chunk, _, self._progress = item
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

    def _files(self) -> list[ListedFile]:
        return parts_of(self.path, self._context.folder)

    def _read_ahead(self) -> None:
        try:
            chunks = self._chunks()
            if self._time_order:
                # Even a little disorder in a table would hide rows from the events of their time.
                must_sort = self.order == "time" or bool(self._context.table_key)
                chunks = self._time_order.chunks(chunks, must_sort)
            for item in chunks:
                if not self._hand_over(item):
                    return
            self._hand_over(None)
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, item: FileChunk | BaseException | None) -> bool:
        self._has_caught_up.clear()
        while not self._closed.is_set():
            with contextlib.suppress(queue.Full):
                self._queue.put(item, timeout=0.05)
                return True
        return False

    def _chunks(self) -> Iterator[FileChunk]:
        if self._is_stdin:
            yield from (
                FileChunk(chunk, "stdin", None) for chunk, _ in self._read_file(None, {}, {})
            )
            return
        # The bytes that were read of each file, or None while it is open.
        opened: dict[Path, int | None] = {}
        while True:
            parts = [part for part in self._files() if part.path not in opened]
            if not (self._time_order or self._context.is_sample):
                warn_if_out_of_order(parts)
            total = sum(part.path.stat().st_size for part in parts)
            done = 0
            for path, columns in parts:
                opened[path] = None
                self._has_caught_up.clear()
                for chunk, size in self._read_file(path, columns, opened):
                    progress = (done + size) / total if total and not self.follow else None
                    yield FileChunk(chunk, os.path.relpath(path, self._context.folder), progress)
                done += path.stat().st_size
            if not self.follow:
                return
            if not parts:
                self._has_caught_up.set()
                self._warn_of_growth(opened)
            if self._closed.wait(0.05):
                return

    def _warn_of_growth(self, opened: dict[Path, int | None]) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SILENT_SECONDS
        for path, size in opened.items():
            with contextlib.suppress(FileNotFoundError):
                if size is not None and (now := path.stat().st_size) > size:
                    opened[path] = now
                    log.warning(
                        "%s has grown, but only the newest file of a glob is followed. With "
                        "`state`, a restart reads the rows that were added.",
                        path,
                    )

    def _read_file(
        self, path: Path | None, columns: Mapping[str, str], opened: dict[Path, int | None]
    ) -> Iterator[tuple[Chunk, int]]:
        context = self._context
        name = os.path.relpath(path, context.folder) if path else "stdin"
        if path and name.startswith(".."):
            name = os.path.normpath(path)
        by_extension = format_by_extension(path, context) if path else None
        format = build_format(self.format or by_extension or "csv", self._options, context)
        given = set(map(fold, columns))
        required = {
            name: requirement
            for name, requirement in context.expected.required.items()
            if fold(name) not in given
        }
        format.expected = replace(context.expected, required=required)
        # A lone file is known by its content, so that it can move. Those of a glob go by name.
        key = "" if path in (None, self.path) else name
        names = [name, os.path.abspath(path or name)]
        saved = self._position.get(key) or self._saved_under_another_key(names)

        def keep_waiting() -> bool:
            self._warn_of_growth(opened)
            return not self._closed.is_set() and all(file.path in opened for file in self._files())

        limit = self._time_order.limit if self._time_order else lambda: self._limit
        blocks = Blocks(path, self.encoding, keep_waiting if self.follow else None)
        if not format.reads_whole_files:
            reader = TextReader(
                name,
                format,
                blocks,
                saved and saved["mark"],
                context.durable,
                self._has_caught_up.set if self.follow else lambda: None,
                has_an_end=self.replayable and not self.follow and not context.is_sample,
            )
            chunks = reader.chunks(limit)
        elif path:
            chunks = table_chunks(
                name, path, format, saved and saved["mark"], limit, context.durable
            )
        else:
            raise ConfigError(f"The {self.format} format cannot be read from standard input.")
        is_empty = True
        for chunk in chunks:
            is_empty = False
            self._position = self._position | {key: {"names": names, "mark": chunk.position}}
            records = chunk.records.with_constants(columns)
            yield replace(chunk, records=records, position=self._position), blocks.bytes_read
        if is_empty and not (saved or context.is_sample):
            has_header = not format.reads_whole_files and reader.has_header
            log.warning("%s %s.", name, "has a header but no records" if has_header else "is empty")
        if path:
            opened[path] = path.stat().st_size if format.reads_whole_files else blocks.bytes_read

    def _saved_under_another_key(self, names: list[str]) -> Json:
        """Keeps a file's place when the config moves, or `path` changes to or from a glob."""
        candidates = (
            saved for saved in self._position.values() if set(saved["names"]) & set(names)
        )
        return max(candidates, key=lambda saved: saved["mark"]["line"], default=None)
