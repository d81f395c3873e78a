"""Errors and events along the whole stream, in a bounded number of points, for charts."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Array, Flags, Floats, Ints
from streamlearn.kernels.decorators import kernel

_MOST_POINTS = 1000
_MOST_EVENTS = 2000
_KEPT_OF_EVENT = ("kind", "scored", "learner", "previous", "reset", "errors", "checkpoint_time")


def _unanswered(key: str) -> str:
    return f"unanswered/{key}"


@kernel
def _running(total: float, line: Floats, ends: Ints) -> Floats:
    """The total at each of `ends`. It is added up row by row, so that batching moves no digit."""
    totals = np.empty(len(ends))
    start = 0
    for number, end in enumerate(ends):
        for value in line[start:end]:
            total += value
        totals[number], start = total, end
    return totals


class ErrorHistory(msgspec.Struct):
    """Holds running totals at every `stride` scored rows. A full history doubles its stride."""

    stride: int = 5
    scored: int = 0
    totals: dict[str, float] = {}
    points: dict[int, dict[str, float]] = {}
    events: list[JsonObject] = []
    events_left_out: int = 0

    def extend(self, errors: Mapping[str, Array], counted: Mapping[str, Flags], count: int) -> None:
        """`counted` says which rows have an error to speak of."""
        before = self.scored
        self.scored = self.scored + count
        while self.scored > _MOST_POINTS * self.stride:
            self.stride *= 2
            self.points = {at: point for at, point in self.points.items() if not at % self.stride}
        marks = range((before // self.stride + 1) * self.stride, self.scored + 1, self.stride)
        for key, line in errors.items():
            self._add(key, line, before, marks)
            if _unanswered(key) in self.totals or not counted[key].all():
                self._add(_unanswered(key), ~counted[key], before, marks)

    def _add(self, name: str, line: Array, before: int, marks: range) -> None:
        ends = np.array([*marks, before + len(line)]) - before
        earlier = float(self.totals.get(name, 0))
        *at_marks, self.totals[name] = _running(earlier, line.astype(np.float64), ends).tolist()
        for at, total in zip(marks, at_marks, strict=True):
            # A count of none is left out, wherever in its batch the first one comes.
            if total or not name.startswith(_unanswered("")):
                self.points.setdefault(at, {})[name] = total

    def curve(self, key: str, strides: int) -> list[float | None]:
        """The mean error over so many strides before each of `marks`, of the rows it answered."""
        rows = [0, *self.marks()]
        points = [{key: 0.0}, *(self.points.get(at, self.totals) for at in rows[1:])]
        means: list[float | None] = []
        # A learner that was added is judged only from its first point.
        first = 0
        for end in range(1, len(points)):
            if key not in points[end]:
                first = end + 1
            start = max(first, end - strides)
            if start >= end:
                means.append(None)
                continue
            missed = points[end].get(_unanswered(key), 0) - points[start].get(_unanswered(key), 0)
            answered = rows[end] - rows[start] - missed
            means.append((points[end][key] - points[start][key]) / answered if answered else None)
        return means

    def marks(self) -> list[int]:
        return sorted({*self.points, self.scored} - {0})

    def keep_only(self, keys: Sequence[str]) -> None:
        """Forgets the learners that were taken out. A new one has answered nothing so far."""
        kept = {*keys, *map(_unanswered, keys)}
        for totals in (self.totals, *self.points.values()):
            for name in totals.keys() - kept:
                del totals[name]
        for key in keys:
            if self.scored and key not in self.totals:
                self.totals |= {key: 0.0, _unanswered(key): float(self.scored)}

    def note(self, events: Sequence[JsonObject]) -> None:
        for event in events:
            self.events.append({key: event[key] for key in _KEPT_OF_EVENT if key in event})
            if len(self.events) > _MOST_EVENTS:
                self._thin_events()

    def _thin_events(self) -> None:
        """Drops older events that are close to the one before, so every stretch keeps some."""
        older = self.events[: _MOST_EVENTS * 3 // 4]
        gaps = np.diff([event["scored"] for event in older], prepend=-np.inf)
        gaps[[event["kind"] == "rollback" for event in older]] = np.inf
        # Only every other one is at risk, or a crowded stretch would be emptied.
        dropped = set((1 + 2 * np.argsort(gaps[1::2], kind="stable")[: _MOST_EVENTS // 8]).tolist())
        self.events = [event for place, event in enumerate(self.events) if place not in dropped]
        self.events_left_out += len(dropped)
