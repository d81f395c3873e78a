"""Takes records from the run's own server, through a log that makes them replayable."""

import collections
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.http.log import LoggedPost, PostLog
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.source import Post, Refuse, Source
from streamlearn.formats.guarded import parse_each
from streamlearn.formats.json.format import JsonLinesFormat

_IDLE_SECONDS = 0.05
_LULL_SECONDS = 0.002
_REPLAYED_AT_ONCE = 8192
_CHUNK_BYTES = 32 << 20
# The ticket of an entry that holds table rows. Its key is how many posts before it they came with.
_TABLE_ROWS = b"tables"


class HttpSource(Source):
    """Takes events by `POST /events` and labels by `POST /labels`, or rows by `POST /tables/NAME`.

    Parameters
    ----------
    log
        The folder that holds posted records until they are in checkpoints. By default, `log` in the
        state folder.
    """

    needs_state = has_times = only_takes_posts = True

    def __init__(self, log: Path | None = None) -> None:
        self._folder = log
        self._log: PostLog | None = None
        self._format = JsonLinesFormat()
        self._queue: collections.deque[Post] = collections.deque()
        self._has_arrived = threading.Event()
        self._awaited = 1
        self._last_count = 0
        self._position = 0
        self._earlier_checkpoint = 0

    def cannot_merge(self, other: Source) -> str | None:
        return "with `type: http`, labels come by `POST /labels`. Leave `join.source` out."

    def open(self, context: Context, position: Json) -> None:
        folder = self._folder or (context.state_folder and context.state_folder / "log")
        if folder is None:
            raise ConfigError("source.log: give a folder on a disk that lasts, for posted records.")
        self._format.expected = context.expected
        self._log = PostLog(folder)
        if position is None and context.fresh:
            self._log.set_aside(context.set_aside_as)
        self._position = self._earlier_checkpoint = position or 0

    def start(self) -> Json:
        return self._position

    def replay(self) -> Iterator[Chunk]:
        assert self._log
        entries: list[LoggedPost] = []
        answers: dict[str, bytes] = {}
        size = 0
        for frame in self._log.read_from(self._position):
            if isinstance(frame, dict):
                answers |= frame
                continue
            is_full = len(entries) >= _REPLAYED_AT_ONCE or size >= _CHUNK_BYTES
            has_rows = bool(entries) and entries[-1].ticket == _TABLE_ROWS
            if has_rows or (is_full and frame[0].ticket != _TABLE_ROWS):
                yield from self._replayed(entries, answers)
                entries, answers, size = [], {}, 0
            entries += frame
            size += sum(len(entry.content) for entry in frame)
        if entries:
            yield from self._replayed(entries, answers)

    def _replayed(self, entries: list[LoggedPost], answers: dict[str, bytes]) -> Iterator[Chunk]:
        """Table rows can only be last. They go with the same posts as they did at first."""
        rows = entries.pop() if entries[-1].ticket == _TABLE_ROWS else None
        earlier = max(0, len(entries) - int(rows.key or 0)) if rows else len(entries)
        if earlier:
            yield replace(self._chunk(entries[:earlier]), answers=answers)
        if rows:
            chunk = self._chunk(entries[earlier:]) if entries[earlier:] else Chunk.of([])
            self._position += 1
            yield replace(chunk, position=self._position, answers=answers, table_rows=rows.content)

    def stores_table_rows(self) -> bool:
        return True

    def commit(self, chunk: Chunk) -> None:
        assert self._log
        if chunk.table_rows is not None:
            count = b"%d" % len(chunk)
            self._log.append([LoggedPost(chunk.table_rows, False, count, _TABLE_ROWS, 0.0)])
            self._position += 1
        self._log.append_answers(chunk.answers or {})

    def post(self, posts: Sequence[Post], refuse: Refuse) -> None:
        self._queue.extend(posts)
        if len(self._queue) >= self._awaited:
            self._has_arrived.set()

    def _wait_for(self, count: int, seconds: float) -> bool:
        self._has_arrived.clear()
        self._awaited = count
        return len(self._queue) >= count or self._has_arrived.wait(seconds)

    def _gather(self, limit: int, wait: float) -> None:
        """A batch costs much the same whatever its size, so this waits briefly for company.

        Those who were just answered are likely to post again, for as long as posts keep coming.
        """
        expected = min(limit, len(self._queue) + self._last_count)
        if not self._wait_for(1, _IDLE_SECONDS):
            return
        deadline = time.monotonic() + wait
        count = 0
        while count < len(self._queue) and time.monotonic() < deadline:
            count = len(self._queue)
            if self._wait_for(expected, _LULL_SECONDS):
                return

    def read(self, limit: int, wait: float) -> Chunk | None:
        assert self._log
        self._gather(limit, wait)
        now = time.time()
        entries: list[LoggedPost] = []
        size = 0
        while self._queue and len(entries) < limit and size < _CHUNK_BYTES:
            entries.append(LoggedPost(*self._queue.popleft(), now))
            size += len(entries[-1].content)
        self._last_count = len(entries)
        if not entries:
            return Chunk.of([], self._position)
        self._log.append(entries)
        return self._chunk(entries)

    def _chunk(self, entries: list[LoggedPost]) -> Chunk:
        first = self._position
        self._position += len(entries)
        contents = Strings.of_bytes([entry.content for entry in entries])
        return Chunk(
            parse_each(self._format, contents.data, contents.offsets[:-1], contents.offsets[1:]),
            self._position,
            origin=lambda row: f"post {first + row}",
            raw=lambda row: entries[row].content,
            keys=[entry.key for entry in entries],
            times=lambda: np.array([entry.time for entry in entries]),
            is_label=np.array([entry.is_label for entry in entries]),
            tickets=lambda: [entry.ticket for entry in entries],
        )

    def acknowledge(self, position: Json) -> None:
        """A run may have to resume from the checkpoint before this one."""
        assert self._log
        if self._log.is_open:
            self._log.start_a_file()
            self._log.trim(self._earlier_checkpoint)
        self._earlier_checkpoint = position

    def lag(self) -> int:
        return len(self._queue)

    def close(self) -> None:
        if self._log:
            self._log.close()
