"""Reads the history of a stream and of its tables, for the transforms that are new.

The history runs through the read, schedule and derive stages of a second pipeline. The running one
then takes over the window, and the notes that its waiting events need for it.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context, Timekeeper
from streamlearn.contracts.errors import Disconnected, StreamlearnError
from streamlearn.contracts.source import HasHistory, HostedSource, Source
from streamlearn.pipeline.backfill import Backfill
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.runtime.table_reader import TableReader

log = logging.getLogger("streamlearn")

_READ_AT_ONCE = 16_384


class _EarlierRecords(Source):
    """What a source gave before a position, which was `count` records, less those `left_out`."""

    def __init__(
        self,
        build: Callable[[], Source],
        position: Json,
        count: int,
        left_out: Collection[str] = (),
    ) -> None:
        self._build = build
        self._position = position
        self._count = count
        self._left_out = left_out
        self._stack = contextlib.ExitStack()

    def open(self, context: Context, position: Json) -> None:
        self._stopping = context.stopping
        source = self._build()
        self._chunks: Iterator[Chunk] = iter(())
        if self._position is not None and isinstance(source, HasHistory):
            self._chunks = self._all_of(source.history(self._position), context, None, True)
        elif source.replayable and not HostedSource(source).replays:
            self._chunks = self._up_to_the_position(source, context)

    def _all_of(
        self, source: Source, context: Context, position: Json, ends: bool = False
    ) -> Iterator[Chunk]:
        """Unless it `ends`, until it is idle."""
        self._stack.callback(source.close)
        source.open(context, position)
        while (
            not self._stopping.is_set() and (chunk := source.read(_READ_AT_ONCE, 0.1)) is not None
        ):
            if len(chunk):
                yield chunk
            elif not ends and HostedSource(source).is_idle():
                return

    def _up_to_the_position(self, source: Source, context: Context) -> Iterator[Chunk]:
        """If older files are gone, the count would go past it. So the next record ends it too."""
        following = next(self._all_of(self._build(), context, self._position), None)
        self._stack.close()
        left = self._count
        for chunk in self._all_of(source, context, None) if left else ():
            origins = list(map(chunk.origin, range(min(left, len(chunk))))) if following else []
            if following and following.origin(0) in origins:
                left = origins.index(following.origin(0))
            yield chunk.slice(0, min(left, len(chunk)))
            if (left := left - len(chunk)) <= 0:
                return

    def read(self, limit: int, wait: float) -> Chunk | None:
        chunk = next(self._chunks, None)
        if chunk and self._left_out:
            is_kept = [chunk.origin(row) not in self._left_out for row in range(len(chunk))]
            return chunk.take(np.flatnonzero(is_kept))
        return chunk

    def is_idle(self) -> bool:
        return False

    def close(self) -> None:
        self._stack.close()


def fill_new_transforms(
    pipeline: Pipeline,
    build: Callable[[], Source],
    position: Json,
    context: Context,
    times: Timekeeper,
    tables: TableFeed | None,
) -> bool:
    """Returns whether it has changed the pipeline. If the run is stopped, it has not."""
    if not (Backfill.is_needed_by(pipeline) and pipeline.counts.read):
        return False
    if _has_a_source_object(pipeline.deployment):
        log.warning("A source that is given as an object cannot be read a second time.")
        return False
    log.info("Reading the stream's history, to fill the transforms that are new or changed.")
    backfill = Backfill(pipeline)
    context = replace(
        context, transactional=False, transaction=None, takes_posts=False, fresh=False, memory={}
    )
    feed = TableFeed(backfill.pipeline, context, times, names=backfill.tables_to_read)
    bounded = list(filter(backfill.fills_a_window_over, backfill.tables_to_read))
    for name in bounded:
        assert tables
        _read_only_what_was_taken(feed.readers[name], tables.readers[name])
    events = _EarlierRecords(build, position, pipeline.counts.read)
    try:
        with _quietly(), contextlib.closing(feed), contextlib.closing(events):
            events.open(context, None)
            while (chunk := events.read(_READ_AT_ONCE, 0)) is not None:
                feed.read(chunk, is_idle=False)
                feed.take()
                backfill.take_in(chunk)
            feed.take_the_rest(bounded)
    except Disconnected:
        raise
    except StreamlearnError as error:
        log.warning("The history cannot be read. %s", error)
        return False
    if context.stopping.is_set():
        return False
    backfill.hand_over(build().keeps_order)
    return True


def _has_a_source_object(deployment: Deployment) -> bool:
    """Opening it again would move the running stream's place in it."""
    tables = [table.source for table in deployment.tables.values()]
    factories = filter(None, (deployment.source, deployment.label_source, *tables))
    return any(factory.build() is factory.build() for factory in factories)


def _read_only_what_was_taken(reader: TableReader, running: TableReader) -> None:
    build, progress = running.build, running.progress
    assert build
    chunks = [held.rest for held in running.held]
    held = {chunk.origin(row) for chunk in chunks for row in range(len(chunk))}
    reader.build = lambda: _EarlierRecords(
        build, progress.position, progress.taken + running.size, held
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """What is wrong with those records was said when they first came."""
    thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.filters.insert(0, is_of_another_thread)
    try:
        yield
    finally:
        log.removeFilter(is_of_another_thread)
