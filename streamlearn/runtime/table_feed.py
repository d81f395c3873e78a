"""Gives a pipeline its tables' rows, in step with the events, so that a replay gets the same.

Rows that have been read are *held* until an event's time reaches theirs. Before any event that
could see them is committed, they are stored: a few in the source's journal, with that event's
chunk, and many in a checkpoint.

Each row comes with the position of the event that it precedes, so no batch size changes what an
event sees.
"""

import collections
import contextlib
import io
import logging
import zlib
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn import archive
from streamlearn.aliases import Json, JsonObject, State
from streamlearn.columnar.arrays import NO_FLOATS, Floats
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context, Timekeeper
from streamlearn.contracts.errors import Replaced
from streamlearn.contracts.output import Output
from streamlearn.pipeline.pipeline import Pipeline, dead_letters
from streamlearn.runtime.table_reader import PendingRows, StoredRows, TableProgress, TableReader

log = logging.getLogger("streamlearn")

_MOST_HELD = 20_000
_MOST_ROWS_JOURNALLED = 10_000
_MOST_BYTES_JOURNALLED = 300_000
Lock = Callable[[], contextlib.AbstractContextManager[None]]


class _TableRecord(msgspec.Struct):
    progress: TableProgress
    rows: list[StoredRows]
    """In a checkpoint, all that are held. In the journal, those that are newly read."""
    count: int = 0
    """In the journal, how many were then taken."""


class _TakenRows(msgspec.Struct):
    serial: int
    tables: dict[str, _TableRecord]


class _FeedState(msgspec.Struct):
    serial: int
    reached: float
    tables: dict[str, _TableRecord]
    dead_letters: list[JsonObject]


class _PostedRows(NamedTuple):
    table: str
    records: Sequence[Json]
    faults: Future[dict[int, str]]


class TableFeed:
    """For each chunk, call `read`, take a checkpoint if it `needs_checkpoint`, and call `take`."""

    def __init__(
        self,
        pipeline: Pipeline,
        context: Context,
        event_times: Timekeeper,
        lock: Lock = contextlib.nullcontext,
        names: Collection[str] | None = None,
    ) -> None:
        self._pipeline = pipeline
        self._context = context
        self._event_times = event_times
        self._lock = lock
        deployment = pipeline.deployment
        self.readers = {
            name: TableReader(config, deployment.settings, context)
            for name, config in deployment.tables.items()
            if names is None or name in names
        }
        self._has_times = any(reader.has_times for reader in self.readers.values())
        self._unread = set(self.readers)
        """Those that have no place to resume from."""
        self.serial = 0
        """Grows with every change."""
        self._reached = -np.inf
        self._times = NO_FLOATS
        """For each record of the present chunk, the latest time so far in it."""
        self._counts: dict[str, int] = {}
        self._newly_read: dict[str, list[PendingRows]] = {name: [] for name in self.readers}
        self._entry: bytes | None = None
        self._dead_letters: list[JsonObject] = []
        self._posts: collections.deque[_PostedRows] = collections.deque()
        self._posts_in_hand: list[tuple[_PostedRows, int]] = []
        self._faults: dict[str, dict[int, str]] = {}
        self.is_journalled = False
        self.is_replayed = False
        """Whether the events' source replays, so that what the events saw has to be stored."""
        self.needs_checkpoint = False

    def post(self, table: str, records: Sequence[Json]) -> Future[dict[int, str]]:
        """From any thread. Once the rows are stored, gives why any of them was rejected."""
        post = _PostedRows(table, records, Future())
        self._posts.append(post)
        return post.faults

    @property
    def waiting_posts(self) -> int:
        return sum(len(post.records) for post in list(self._posts))

    def _note_times(self, chunk: Chunk) -> None:
        times = self._event_times(chunk) if self._has_times else np.zeros(len(chunk))
        self._times = np.fmax.accumulate(np.fmax(times, -np.inf))

    def read(self, chunk: Chunk, is_idle: bool) -> bool:
        """Reads what the chunk's events need, or if there are none to come just now, all.

        Returns False if the run was told to stop first.
        """
        self._note_times(chunk)
        self._counts = {}
        self._hold_posts()
        for name, reader in self.readers.items():
            # A window over a file would only gain rows that are not yet to be seen.
            is_paced = reader.config.is_snapshot and reader.config.has_windows
            takes_all = reader.build is None or (is_idle and not is_paced)
            times = np.array([np.inf]) if takes_all else self._times
            if len(chunk):
                reader.refresh()
            try:
                if reader.build and (name in self._unread or reader.was_replaced()):
                    self._read_afresh(name, times)
                self._read(name, times, self._lock)
            except Replaced:
                self._read_afresh(name, times)
            self._counts[name] = reader.count_due(times[-1] if times.size else -np.inf)
        self._reached = max([self._reached, *self._times[-1:].tolist()])
        self._write_entry()
        return not self._context.stopping.is_set()

    def _hold_posts(self) -> None:
        limits = self._context.expected.limits
        self._posts_in_hand = []
        for post in [self._posts.popleft() for _ in range(len(self._posts))]:
            reader = self.readers[post.table]
            self._posts_in_hand.append((post, reader.size))
            first = reader.progress.taken + reader.size
            origins = [f"{post.table} post {first + row}" for row in range(len(post.records))]
            chunk = Chunk.of(post.records, None, origins, limits)
            if chunk:
                self._newly_read[post.table].append(reader.hold(chunk))
            self.needs_checkpoint |= not self.is_journalled

    def _read_afresh(self, name: str, times: Floats) -> None:
        """All under the lock, so that no request sees a table that is half there."""
        reader = self.readers[name]
        if name not in self._unread:
            log.info("The table %s has been replaced, and is read again.", name)
        self._unread.discard(name)
        with self._lock():
            self._pipeline.clear_table(name)
            reader.start_over(reader.progress.identity)
            self._newly_read[name] = []
            if first := reader.first_records():
                self._pipeline.look_ahead_in_table(name, first)
            self._read(
                name,
                np.append(self._reached, np.fmax(times, self._reached)),
                contextlib.nullcontext,
            )
            self._give_at_once(name, self._reached)
        self._note_a_change()

    def _read(self, name: str, times: Floats, lock: Lock) -> None:
        reader = self.readers[name]
        reader.use_style(self._pipeline.table_style(name))
        first, last = (times[0], times[-1]) if times.size else (-np.inf, -np.inf)
        while held := reader.read_toward(last):
            self._newly_read[name].append(held)
            # Not `<=`, since the times of a table without `time` are NaN.
            if not reader.held[0].times[0] > first and reader.size > _MOST_HELD:
                with lock():
                    self._give_at_once(name, first)

    def _give_at_once(self, name: str, until: float) -> None:
        """Rows that come before every event of the chunk, and are too many to hold."""
        if count := self.readers[name].count_due(until):
            self._give(name, np.full(count, -np.inf))
            self._newly_read[name] = []
            self._note_a_change()

    def _note_a_change(self) -> None:
        self.serial += 1
        self.needs_checkpoint |= self.is_replayed

    def _write_entry(self) -> None:
        newly_read, self._newly_read = self._newly_read, {name: [] for name in self.readers}
        self._entry = None
        if not (any(newly_read.values()) or any(self._counts.values()) or self._dead_letters):
            return
        if not self.is_journalled:
            self._note_a_change()
            return
        rows = sum(held.times.size for chunks in newly_read.values() for held in chunks)
        if rows <= _MOST_ROWS_JOURNALLED and not self.needs_checkpoint:
            self._entry = self._packed(newly_read)
        if self._entry is None or len(self._entry) > _MOST_BYTES_JOURNALLED:
            self.needs_checkpoint = True
            self._entry = self._packed({})

    def _packed(self, newly_read: dict[str, list[PendingRows]]) -> bytes:
        tables = {
            name: _TableRecord(
                reader.progress,
                list(map(StoredRows.of, newly_read.get(name, ()))),
                self._counts[name],
            )
            for name, reader in self.readers.items()
        }
        file = io.BytesIO()
        archive.write(file, _TakenRows(self.serial + 1, tables))
        return zlib.compress(file.getbuffer(), 1)

    def take(self) -> bytes | None:
        """Gives the pipeline the rows that `read` found due. Returns any entry to journal."""
        self.needs_checkpoint = False
        with self._lock():
            self._give_those_due()
        self.serial += self._entry is not None
        return self._entry

    def _give_those_due(self) -> None:
        for name, count in self._counts.items():
            reader = self.readers[name]
            if count:
                is_at_once = reader.config.is_posted or not reader.config.source
                self._give(
                    name, np.full(count, -np.inf) if is_at_once else reader.due_times()[:count]
                )

    def _give(self, name: str, due_times: Floats) -> None:
        chunk = self.readers[name].take(due_times.size)
        positions = self._pipeline.counts.read + self._times.searchsorted(due_times)
        faults = self._faults[name] = self._pipeline.take_table_rows(name, chunk, positions)
        self._dead_letters += dead_letters(chunk, faults).dicts()

    def take_the_rest(self, names: Collection[str]) -> None:
        """Of those tables, when no more events will come."""
        self._note_times(Chunk.of([]))
        for name in names:
            self._read(name, np.array([np.inf]), self._lock)
            self._give_at_once(name, np.inf)

    def replay(self, chunk: Chunk) -> None:
        """In place of `read` and `take`, for a chunk that was committed."""
        self._note_times(chunk)
        self._reached = max([self._reached, *self._times[-1:].tolist()])
        if chunk.table_rows is None:
            return
        stored = archive.read(zlib.decompress(chunk.table_rows), "the journal")
        entry = msgspec.convert(stored, _TakenRows)
        if entry.serial <= self.serial:
            return
        self.serial = entry.serial
        for name in entry.tables.keys() & self.readers.keys():
            record, reader = entry.tables[name], self.readers[name]
            reader.progress = record.progress
            reader.held += [rows.held() for rows in record.rows]
        self._counts = {
            name: entry.tables[name].count for name in self.readers if name in entry.tables
        }
        self._give_those_due()

    def take_dead_letters(self) -> Output | None:
        letters, self._dead_letters = self._dead_letters, []
        header = dead_letters(Chunk.of([]), {}).header
        return Output(len(letters), rows=letters, header=header) if letters else None

    def answer_posts(self, settle: Callable[[], object]) -> None:
        """`settle` waits until all that has been processed is committed."""
        posts, self._posts_in_hand = self._posts_in_hand, []
        if posts:
            settle()
        for post, first in posts:
            faults = self._faults.get(post.table, {})
            rows = range(len(post.records))
            post.faults.set_result(
                {row: faults[first + row] for row in rows if first + row in faults}
            )

    def get_state(self) -> State:
        tables = {
            name: _TableRecord(reader.progress, list(map(StoredRows.of, reader.held)))
            for name, reader in self.readers.items()
            if name not in self._unread or reader.build is None
        }
        state = _FeedState(self.serial, self._reached, tables, self._dead_letters)
        return msgspec.structs.asdict(state)

    def set_state(self, saved: State, keeps_sources: bool = False) -> None:
        """A table is read afresh if its source has changed, or the pipeline lacks its rows.

        With `keeps_sources`, it is only for a replay, which reads none of them.
        """
        state = msgspec.convert(saved, _FeedState)
        self.serial, self._reached = state.serial, state.reached
        self._dead_letters = state.dead_letters
        for name in state.tables.keys() & self.readers.keys():
            reader, record = self.readers[name], state.tables[name]
            is_whole = not record.progress.taken or self._pipeline.has_read_table(name)
            is_alike = record.progress.identity == reader.progress.identity
            if keeps_sources or (is_whole and is_alike):
                self._unread.discard(name)
                reader.progress = record.progress
                reader.held = [rows.held() for rows in record.rows]

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for reader in self.readers.values():
                stack.callback(reader.close)
