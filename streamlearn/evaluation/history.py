"""Each learner's errors along the stream, in a bounded number of points, for charts."""

from collections.abc import Mapping

import numpy as np

from streamlearn.aliases import JsonObject, State
from streamlearn.columnar.arrays import Array

_MOST_POINTS = 400
_MOST_EVENTS = 100


class History:
    """Holds running totals at every `stride` scored rows. A full history doubles its stride."""

    def __init__(self) -> None:
        self.stride = 5
        self.scored = 0
        self.totals: dict[str, float] = {}
        self.points: dict[int, dict[str, float]] = {}
        self.events: list[JsonObject] = []

    def extend(self, errors: Mapping[str, Array], count: int) -> None:
        before = self.scored
        self.scored = self.scored + count
        while self.scored > _MOST_POINTS * self.stride:
            self.stride *= 2
            self.points = {at: point for at, point in self.points.items() if not at % self.stride}
        marks = range((before // self.stride + 1) * self.stride, self.scored + 1, self.stride)
        for name, line in errors.items():
            total = self.totals.get(name, 0.0)
            if line.dtype == np.bool_ and not marks:
                self.totals[name] = total + int(np.count_nonzero(line))
                continue
            running = np.cumsum(np.append(total, line))
            self.totals[name] = float(running[-1])
            for at in marks:
                self.points.setdefault(at, {})[name] = float(running[at - before])

    def note(self, events: list[JsonObject]) -> None:
        self.events = (self.events + events)[-_MOST_EVENTS:]

    def get_state(self) -> State:
        return dict(vars(self))

    def set_state(self, state: State) -> None:
        self.stride = state["stride"]
        self.scored = state["scored"]
        self.totals = state["totals"]
        self.points = state["points"]
        self.events = state["events"]
