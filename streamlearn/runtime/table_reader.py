"""Reads one table's source, as far as the events have got."""

import contextlib
import logging
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import NO_FLOATS, Array, Floats
from streamlearn.columnar.interleaving import LOOKAHEAD, sort_keys
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import TableConfig
from streamlearn.config.settings import Features, Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.source import HostedSource, Sampled, Source
from streamlearn.runtime.looking_ahead import first_records
from streamlearn.text.folding import fold
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")
_READING = {"format", "unwrap", "key_format", "encoding", "delimiter", "quote", "escape"}
"""The options of a source that change what its rows are."""

# What is read ahead of the events is in every checkpoint, so that is kept short.
_READ_AT_ONCE = {True: 2048, False: 32768}
_LOOK_EVERY_SECONDS = 1.0
_BLOCK = 1 << 22


class StoredRows(msgspec.Struct):
    """A chunk of a table's records, as a checkpoint or a journal holds it."""

    fields: list[str]
    arrays: list[Array]
    faults: dict[int, str]
    skipped: list[int]
    has_binary: bool
    origins: list[str]
    source_times: Floats | None
    times: Floats

    @classmethod
    def of(cls, held: "PendingRows") -> "StoredRows":
        chunk = held.rest
        records = chunk.records
        raws = Strings.of_bytes(list(map(chunk.raw, range(len(chunk)))))
        text = records.entry_text
        arrays: list[Array] = [records.entry_field, records.entry_kind, text.data, text.offsets]
        return cls(
            records.fields,
            [*arrays, records.indptr, records.cells, raws.data, raws.offsets],
            records.faults,
            sorted(records.skipped),
            records.has_binary,
            list(map(chunk.origin, range(len(chunk)))),
            chunk.times() if chunk.times else None,
            held.times,
        )

    def held(self) -> "PendingRows":
        entry_field, kinds, data, offsets, indptr, cells, *raws = self.arrays
        records = Records(
            self.fields,
            entry_field,
            kinds,
            Strings(data, offsets),
            indptr,
            cells,
            self.faults,
            frozenset(self.skipped),
            has_binary=self.has_binary,
        )
        raw = Strings(*raws).bytes_list().__getitem__
        times = None if self.source_times is None else self.source_times.copy
        return PendingRows(
            Chunk(records, None, self.origins.__getitem__, raw, times=times), self.times
        )


class PendingRows(NamedTuple):
    """Read, and not yet given to the pipeline."""

    chunk: Chunk
    times: Floats
    """Of the chunk's last rows, since the others are taken. NaN in a table without `time`."""

    @property
    def rest(self) -> Chunk:
        return self.chunk.slice(len(self.chunk) - self.times.size, len(self.chunk))


class TableProgress(msgspec.Struct):
    identity: JsonObject
    checksum: int | None = None
    """Of a snapshot's files."""
    position: Json = None
    """Just after the rows that are held."""
    has_ended: bool = False
    taken: int = 0


class TableReader:
    def __init__(self, config: TableConfig, settings: Settings, context: Context) -> None:
        self.config = config
        self.has_times = config.settings.time is not None
        label = settings.label.model_copy(update={"join": None})
        self._times = EventTimes(
            settings.model_copy(update={"time": config.settings.time, "label": label})
        )
        self.context = replace(
            context,
            expected=config.expectations(settings),
            table_key=config.settings.key,
            times=self._times if self.has_times else None,
            partition=None,
            transactional=False,
            transaction=None,
            takes_posts=False,
            fresh=False,
            memory={},
        )
        self.build: Callable[[], Source] | None = None
        """None if its rows are posted, or if it has no source here."""
        identity = {}
        if (factory := config.source) and not config.is_posted:
            self.build = lambda: HostedSource(factory.build()).as_table()
            reading = {key: factory.options[key] for key in _READING & factory.options.keys()}
            identity = {"type": factory.type, **self.build().identity(), **reading}
        self.progress = TableProgress(msgspec.to_builtins(identity))
        self.held: list[PendingRows] = []
        self.is_behind = False
        self._source: HostedSource | None = None
        self._stats: list[object] | None = None
        """Of a snapshot's files, when they were last read. The next is from the last look."""
        self._stats_seen: list[object] | None = None
        self._next_look = 0.0

    @property
    def size(self) -> int:
        return sum(held.times.size for held in self.held)

    def use_style(self, style: Features) -> None:
        self._times.style = style

    def hold(self, chunk: Chunk) -> PendingRows:
        times = self._times(chunk) if self.has_times else np.full(len(chunk), np.nan)
        self.held.append(PendingRows(chunk, times))
        return self.held[-1]

    def start_over(self, identity: JsonObject) -> None:
        self.close()
        self.held = []
        self.progress = TableProgress(
            identity, self.checksum() if self.config.is_snapshot else None
        )

    def first_records(self) -> Chunk | None:
        assert self.build
        return first_records(self.build(), self.context)

    def refresh(self) -> None:
        if self._source:
            self._source.refresh()

    def read_toward(self, until: float) -> PendingRows | None:
        """More rows, until those held are past that time, or the source has no more just now."""
        if self.build is None or self.progress.has_ended:
            self.is_behind = False
            return None
        self.is_behind = True
        if self._holds_rows_past(until):
            return None
        if self._source is None:
            self._source = HostedSource(self.build())
            self._source.open(self.context, self.progress.position)
        while not self.context.stopping.is_set():
            chunk = self._source.read(_READ_AT_ONCE[self.has_times], 0)
            if chunk is None:
                self.progress.has_ended = True
                self.close()
            elif len(chunk):
                self.progress.position = chunk.position
                return self.hold(chunk)
            elif not self._source.is_idle():
                continue
            self.is_behind = False
            break
        return None

    def _holds_rows_past(self, until: float) -> bool:
        if not self.has_times or self.size <= LOOKAHEAD:
            return False
        last = [held.times for held in self.held[-(LOOKAHEAD + 1) :]]
        return bool(sort_keys(np.concatenate(last)[-(LOOKAHEAD + 1) :])[0] > until)

    def due_times(self) -> Floats:
        """For each row that is held, the event time from which it is to be taken in."""
        times = np.concatenate([NO_FLOATS, *(held.times for held in self.held)])
        return sort_keys(times) if self.has_times and times.size else np.full(times.size, -np.inf)

    def count_due(self, until: float) -> int:
        """While more may follow, the last rows wait for those, which show if a time is wrong."""
        due = self.due_times()
        certain = due.size - LOOKAHEAD * (self.is_behind and self.has_times)
        return max(0, min(certain, int(due.searchsorted(until, "right"))))

    def take(self, count: int) -> Chunk:
        self.progress.taken += count
        parts = []
        while count:
            whole, times = self.held.pop(0)
            if count < times.size:
                self.held.insert(0, PendingRows(whole, times[count:]))
            start = len(whole) - times.size
            parts.append(whole.slice(start, start + min(count, times.size)))
            count -= len(parts[-1])
        return Chunk.concat(parts, None) if parts[1:] else parts[0]

    def checksum(self) -> int | None:
        """None if a file cannot be read."""
        assert self.build
        self._stats = self._stats_seen = self._stat_files()
        checksum = 0
        try:
            for path in HostedSource(self.build()).files(self.context.folder):
                with path.open("rb") as file:
                    while block := file.read(_BLOCK):
                        checksum = zlib.crc32(block, checksum)
        except OSError:
            return None
        return checksum

    def _stat_files(self) -> list[object]:
        assert self.build
        try:
            stats = [path.stat() for path in HostedSource(self.build()).files(self.context.folder)]
        except OSError:
            return []
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats]

    def was_replaced(self) -> bool:
        """By a sound file, which has stood still for a second, or since before the start."""
        if not (self.config.is_snapshot and self.build) or time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _LOOK_EVERY_SECONDS
        earlier, self._stats_seen = self._stats_seen, self._stat_files()
        if self._stats_seen == self._stats or earlier not in (None, self._stats_seen):
            return False
        if self.checksum() == self.progress.checksum:
            return False
        if problem := self._why_unsound():
            log.warning("The table %s keeps its rows: %s", self.config.name, problem)
        return problem is None

    def _why_unsound(self) -> str | None:
        assert self.build
        source = self.build()
        context = replace(self.context, durable=False, times=None, is_sample=True)
        required = set(map(fold, self.config.required))
        read = rejected = 0
        try:
            with contextlib.closing(
                source.sample() if isinstance(source, Sampled) else source
            ) as whole:
                whole.open(context, None)
                while (chunk := whole.read(_READ_AT_ONCE[False], 0.1)) is not None:
                    read += len(chunk)
                    rejected += len(chunk.records.faults)
                    required -= set(map(fold, chunk.records.fields))
        except StreamlearnError as error:
            return str(error)
        if 2 * rejected > read:
            return f"{rejected:,} of the {read:,} rows of its new file cannot be read."
        return f"its new file has no column {min(required)!r}." if read and required else None

    def close(self) -> None:
        source, self._source = self._source, None
        if source:
            source.close()
