"""Reads an event source and a label source as one stream, in order of time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Floats
from streamlearn.contracts.delivery import Chunk, Context, Source, Timekeeper
from streamlearn.contracts.formats import Expectations
from streamlearn.contracts.interleaving import LOOKAHEAD, interleave
from streamlearn.contracts.records import Records


@dataclass
class _Held:
    """A chunk from one source, and that source's position before it."""

    chunk: Chunk
    times: Floats
    position: Any


class _Lane:
    """A source's position is known only between chunks, so a lane's adds a count to skip."""

    def __init__(self, source: Source, times: Timekeeper) -> None:
        self.source, self._times = source, times
        self._held: list[_Held] = []
        self._next_position: Any = None
        self._used, self.ended = 0, False

    def open(self, context: Context, position: Any) -> None:
        self._next_position, self._used = position or (None, 0)
        self.source.open(context, self._next_position)

    def fill(self, limit: int, wait: float) -> bool:
        """Reads until the next records can be ordered. False if the source is idle."""
        while not self.ended and sum(len(h.chunk) for h in self._held) - self._used <= LOOKAHEAD:
            chunk = self.source.read(limit, wait)
            if chunk is None:
                self.ended = True
            elif not len(chunk):
                return self.source.lag() != 0
            else:
                self._held.append(_Held(chunk, self._times(chunk), self._next_position))
                self._next_position = chunk.position
                self.take(0)
        return not self.ended

    def times(self) -> Floats:
        return np.concatenate([np.empty(0), *(held.times for held in self._held)])[self._used :]

    def take(self, count: int) -> list[Chunk]:
        parts = []
        while self._held and (count or self._used >= len(self._held[0].chunk)):
            chunk = self._held[0].chunk
            if size := min(count, max(0, len(chunk) - self._used)):
                parts.append(chunk.slice(self._used, self._used + size))
            self._used, count = self._used + size, count - size
            if self._used >= len(chunk):
                self._used -= len(self._held.pop(0).chunk)
        return parts

    def position(self) -> list[Any]:
        return [self._held[0].position if self._held else self._next_position, self._used]


class MergedSource(Source):
    def __init__(
        self, events: Source, labels: Source, times: Timekeeper, of_labels: Expectations
    ) -> None:
        self._lanes, self._of_labels = [_Lane(events, times), _Lane(labels, times)], of_labels
        self.replayable = events.replayable and labels.replayable

    def open(self, context: Context, position: Any) -> None:
        contexts = context, replace(context, expected=self._of_labels)
        for lane, own, saved in zip(self._lanes, contexts, position or (None, None), strict=True):
            lane.open(own, saved)

    def read(self, limit: int, wait: float) -> Chunk | None:
        has_more = [lane.fill(limit, wait) for lane in self._lanes]
        order = interleave([lane.times() for lane in self._lanes], has_more, limit)
        if not len(order) and all(lane.ended for lane in self._lanes):
            return None
        parts = [
            part
            for n, lane in enumerate(self._lanes)
            for part in lane.take(int((order == n).sum()))
        ]
        position = [lane.position() for lane in self._lanes]
        if not parts:
            return Chunk.of([], position)
        rows = np.argsort(np.argsort(order, kind="stable"))
        starts = np.cumsum([0, *map(len, parts)])

        def locate(row: int) -> tuple[Chunk, int]:
            part = int(np.searchsorted(starts, rows[row], side="right")) - 1
            return parts[part], int(rows[row] - starts[part])

        def origin(row: int) -> str:
            part, inner = locate(row)
            return part.origin(inner)

        def raw(row: int) -> bytes:
            part, inner = locate(row)
            return part.raw(inner)

        records = Records.concat([part.records for part in parts]).take(rows)
        return Chunk(records, position, origin, raw, is_label=order == 1)

    def progress(self) -> float | None:
        return self._lanes[0].source.progress()

    def close(self) -> None:
        for lane in self._lanes:
            lane.source.close()
