"""The promises that a source must keep."""

import contextlib
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.data_files import plain_context
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.source import Source
from streamlearn.testing.checklist import as_saved, require, run_checks

_MOST_RECORDS = 60
_IDLE_SECONDS = 2.0


@dataclass(frozen=True)
class _SourceUnderTest:
    make: Callable[[], Source]
    context: Context

    def chunks(self, limit: int, position: Json = None) -> list[Chunk]:
        """The first few dozen records, or as many as come before the source ends or idles."""
        chunks: list[Chunk] = []
        with contextlib.closing(self.make()) as source:
            source.open(replace(self.context, memory={}), position)
            deadline = time.monotonic() + _IDLE_SECONDS
            while sum(map(len, chunks)) < _MOST_RECORDS and time.monotonic() < deadline:
                chunk = source.read(limit, 0.01)
                if chunk is None:
                    break
                if len(chunk):
                    chunks.append(replace(chunk, position=as_saved(chunk.position)))
                    deadline = time.monotonic() + _IDLE_SECONDS
        return chunks


def contents(chunks: list[Chunk]) -> list[JsonObject | None]:
    """Each record, or None for one that is rejected or skipped."""
    return [
        None if row in chunk.records.faults or row in chunk.records.skipped else record
        for chunk in chunks
        for row, record in enumerate(chunk.records.dicts())
    ]


def keeps_to_the_limit(subject: _SourceUnderTest) -> None:
    sizes = list(map(len, subject.chunks(2)))
    require(sum(sizes) >= 5, f"it gave {sum(sizes)} records, and the checks need at least 5")
    require(max(sizes) <= 2, f"asked for 2 records, it gave {max(sizes)}")


def chunk_size_changes_nothing(subject: _SourceUnderTest) -> None:
    if subject.make().replayable:
        singly, together = (contents(subject.chunks(size))[:_MOST_RECORDS] for size in (1, 25))
        require(singly == together, "it gives other records when it is asked for more at once")


def resumes_from_its_positions(subject: _SourceUnderTest) -> None:
    if not subject.make().replayable:
        return
    chunks = subject.chunks(2)
    for done in sorted({1, len(chunks) // 2, len(chunks) - 1} - {0}):
        position = chunks[done - 1].position
        expected = contents(chunks[done:])
        actual = contents(subject.chunks(2, position))[: len(expected)]
        require(
            actual == expected,
            f"opened at {position!r}, it starts with {actual[:1]}, not {expected[:1]}",
        )


def describes_each_record(subject: _SourceUnderTest) -> None:
    has_times = subject.make().has_times
    for chunk in subject.chunks(7):
        for row in range(len(chunk)):
            require(isinstance(chunk.origin(row), str), "`origin` must give a str")
            require(isinstance(chunk.raw(row), bytes), "`raw` must give bytes")
        require(
            bool(chunk.times) or not has_times, "`has_times` is set, but a chunk has no `times`"
        )
        columns = {
            "ids": chunk.ids() if chunk.ids else None,
            "times": chunk.times() if chunk.times else None,
            "keys": chunk.keys,
            "partitions": chunk.partitions,
        }
        for name, column in columns.items():
            require(
                column is None or len(column) == len(chunk), f"`{name}` needs one item a record"
            )


def closes_without_opening(subject: _SourceUnderTest) -> None:
    subject.make().close()


_CHECKS = [
    keeps_to_the_limit,
    chunk_size_changes_nothing,
    resumes_from_its_positions,
    describes_each_record,
    closes_without_opening,
]


def check_source(
    make: Callable[[], Source], context: Context | None = None, *, skip: Collection[str] = ()
) -> None:
    """Raise AssertionError, naming each check that the sources from `make` fail.

    Each must give the same five or more records. The checks are `keeps_to_the_limit`,
    `chunk_size_changes_nothing`, `resumes_from_its_positions`, `describes_each_record` and
    `closes_without_opening`.

    >>> from streamlearn.testing import MemorySource
    >>> check_source(lambda: MemorySource({"n": n} for n in range(9)))
    """
    context = context or replace(plain_context(Expectations()), durable=True)
    run_checks(type(make()).__name__, _CHECKS, _SourceUnderTest(make, context), skip)
