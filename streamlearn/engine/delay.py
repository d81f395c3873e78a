"""Back-tests labelled records as if each label came later."""

import heapq
import math

import numpy as np

from streamlearn.contracts.arrays import State
from streamlearn.engine.clock import times_of
from streamlearn.engine.plan import (
    LABEL,
    Lessons,
    Plan,
    Planner,
    Waiting,
    waiting_from,
    waiting_state,
)
from streamlearn.features.reading import Rows
from streamlearn.settings import Settings, Span


class LabelDelay(Planner):
    """As in river, a label due at or before an event's moment is learned before that event."""

    def __init__(self, delay: Span, settings: Settings) -> None:
        self._delay, self._settings = delay, settings
        self._due: list[tuple[float, int, Waiting]] = []
        self._events, self._moment = 0, -math.inf

    def plan(self, rows: Rows, scored: int) -> Plan:
        lessons, events, due = Lessons(rows), np.flatnonzero(rows.is_event), self._due
        numbers = range(self._events, self._events + len(events))
        moments = (
            times_of(rows, self._settings)[events].tolist() if self._delay.in_time else numbers
        )
        labels = rows.labels[events].tolist()
        for row, number, moment, label in zip(
            events.tolist(), numbers, moments, labels, strict=True
        ):
            if moment == moment:
                self._moment = moment
            while due and due[0][0] <= self._moment:
                event = heapq.heappop(due)[2]
                lessons.add(row, event, event[LABEL])
            if label == label:
                deadline = self._moment + self._delay.amount
                lessons.arrivals.append(event := [deadline, row, label])
                heapq.heappush(due, (deadline, number, event))
        self._events += len(events)
        return lessons.plan({})

    def finish(self, rows: Rows, scored: int) -> Plan:
        lessons = Lessons(rows)
        for _, _, event in sorted(self._due):
            lessons.add(-1, event, event[LABEL])
        self._due = []
        return lessons.plan({})

    def get_state(self) -> State:
        waiting = waiting_state([event for _, _, event in sorted(self._due)])
        return {"waiting": waiting, "events": self._events, "moment": self._moment}

    def set_state(self, state: State) -> None:
        self._events, self._moment = state["events"], state["moment"]
        events = waiting_from(state["waiting"])
        self._due = [(event[0], rank - len(events), event) for rank, event in enumerate(events)]
