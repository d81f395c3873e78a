"""Each learner's errors along the stream, in a bounded number of points, for charts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Floats, State

_MOST_POINTS, _MOST_EVENTS = 400, 100


class History:
    """Holds running totals at every `stride` scored rows. A full history doubles its stride."""

    def __init__(self) -> None:
        self.stride, self.scored = 5, 0
        self.totals: dict[str, float] = {}
        self.points: dict[int, dict[str, float]] = {}
        self.events: list[dict[str, Any]] = []

    def extend(self, errors: Mapping[str, Floats], count: int) -> None:
        before, self.scored = self.scored, self.scored + count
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

    def note(self, events: list[dict[str, Any]]) -> None:
        self.events = (self.events + events)[-_MOST_EVENTS:]

    def get_state(self) -> State:
        return dict(vars(self))

    def set_state(self, state: State) -> None:
        self.stride, self.scored, self.totals = state["stride"], state["scored"], state["totals"]
        self.points, self.events = state["points"], state["events"]
