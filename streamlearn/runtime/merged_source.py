"""Reads an event source and a label source as one stream, in order of time."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.interleaving import LOOKAHEAD, interleave
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context, Timekeeper
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.source import HostedSource, Source

_PATIENCE_SECONDS = 0.25


@dataclass
class _Held:
    chunk: Chunk
    times: Floats
    position_before: Json
    is_committed: bool


class _Side:
    """A source's position is known only between chunks, so a side's adds a count to skip."""

    def __init__(self, source: Source, times: Timekeeper) -> None:
        self.source = HostedSource(source)
        self.has_ended = False
        self._times = times
        self._replay: Iterator[Chunk] = iter(())
        self._held: list[_Held] = []
        self._to_commit: list[Chunk] = []
        self._next_position: Json = None
        self._used = 0

    def open(self, context: Context, position: Json) -> None:
        self._next_position, self._used = position or (None, 0)
        self.source.open(replace(context, times=self._times), self._next_position)
        self._next_position = self.source.start() or self._next_position
        self._replay = iter(self.source.replay())

    def fill(self, limit: int, wait: float) -> int:
        """Reads until the next records can be ordered. Returns how many must wait for more."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        held = sum(len(each.chunk) for each in self._held) - self._used
        while not self.has_ended and held < LOOKAHEAD + min(limit, LOOKAHEAD):
            # A live source that trickles in would take too long to fill the lookahead.
            if held > 1 and time.monotonic() > deadline and self.source.progress() is None:
                return 1
            replayed = next(self._replay, None)
            chunk = self.source.read(limit, wait) if replayed is None else replayed
            if chunk is None:
                self.has_ended = True
            elif len(chunk):
                self._held.append(
                    _Held(chunk, self._times(chunk), self._next_position, replayed is not None)
                )
                self._next_position = chunk.position
                held += len(chunk)
                self.take(0)
            elif replayed is None:
                return 0 if self.source.is_idle() else LOOKAHEAD
        return 0 if self.has_ended else LOOKAHEAD

    def times(self) -> Floats:
        return np.concatenate([np.empty(0), *(held.times for held in self._held)])[self._used :]

    def take(self, count: int) -> list[Chunk]:
        parts = []
        while self._held and (count or self._used >= len(self._held[0].chunk)):
            chunk = self._held[0].chunk
            if size := min(count, max(0, len(chunk) - self._used)):
                parts.append(chunk.slice(self._used, self._used + size))
            self._used += size
            count -= size
            if self._used >= len(chunk):
                self._used -= len(chunk)
                if not self._held.pop(0).is_committed:
                    self._to_commit.append(chunk)
        return parts

    def commit(self) -> None:
        """A chunk is committed only once the last of its records has been published."""
        while self._to_commit:
            self.source.commit(self._to_commit.pop(0))

    def position(self) -> list[Json]:
        return [self._held[0].position_before if self._held else self._next_position, self._used]

    def lag(self) -> int | None:
        unread = self.source.lag()
        held = max(0, sum(len(each.chunk) for each in list(self._held)) - self._used)
        return None if unread is None else unread + held


class MergedSource(Source):
    """Each side replays as part of ordinary reading, since the two must still be merged."""

    def __init__(
        self, events: Source, labels: Source, times: Timekeeper, of_labels: Expectations
    ) -> None:
        self._events = _Side(events, times)
        self._labels = _Side(
            labels, lambda chunk: times(replace(chunk, is_label=np.ones(len(chunk), np.bool_)))
        )
        self._sides = (self._events, self._labels)
        self._of_labels = of_labels
        self.keeps_order = events.keeps_order
        self.replayable = events.replayable and labels.replayable

    def open(self, context: Context, position: Json) -> None:
        of_events, of_labels = position or (None, None)
        self._events.open(context, of_events)
        memory = context.memory.setdefault("label source", {})
        self._labels.open(replace(context, expected=self._of_labels, memory=memory), of_labels)

    def start(self) -> Json:
        position = [side.position() for side in self._sides]
        return None if all(source_position is None for source_position, _ in position) else position

    def read(self, limit: int, wait: float) -> Chunk | None:
        held_back = [side.fill(limit, wait) for side in self._sides]
        order = interleave([side.times() for side in self._sides], held_back, limit)
        if not len(order) and all(side.has_ended for side in self._sides):
            return None
        is_label = order == 1
        label_count = int(np.count_nonzero(is_label))
        parts = self._events.take(len(order) - label_count) + self._labels.take(label_count)
        position = [side.position() for side in self._sides]
        if not parts:
            return Chunk.of([], position)
        merged = Chunk.concat(parts, position).take(np.argsort(np.argsort(order, kind="stable")))
        return replace(merged, is_label=is_label)

    def commit(self, chunk: Chunk) -> None:
        for side in self._sides:
            side.commit()

    def prepare(self) -> int:
        return sum(side.source.prepare() for side in self._sides)

    def acknowledge(self, position: Json) -> None:
        for side, (source_position, _) in zip(self._sides, position or (), strict=False):
            if source_position is not None:
                side.source.acknowledge(source_position)

    def is_idle(self) -> bool:
        return all(side.has_ended or side.source.is_idle() for side in self._sides)

    def progress(self) -> float | None:
        return self._events.source.progress()

    def lag(self) -> int | None:
        known = [lag for side in self._sides if (lag := side.lag()) is not None]
        return sum(known) if known else None

    def problem(self) -> str | None:
        return self._events.source.problem() or self._labels.source.problem()

    def close(self) -> None:
        try:
            self._events.source.close()
        finally:
            self._labels.source.close()
