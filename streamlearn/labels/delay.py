"""Back-tests labelled records as if each label came later."""

import heapq
import math

import numpy as np

from streamlearn.aliases import State
from streamlearn.config.settings import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.schedule import END_OF_INPUT, Schedule, ScheduleBuilder, Scheduler
from streamlearn.labels.waiting import Waiting, waiting_from, waiting_state


class LabelDelay(Scheduler):
    """As in river, a label due at or before an event's moment is learned before that event.

    Moments may be out of order, so events wait in a heap, by deadline and then by arrival.
    """

    def __init__(self, delay: Span) -> None:
        self._delay = delay
        self._heap: list[tuple[float, int, Waiting]] = []
        self._events = 0
        self._moment = -math.inf

    def schedule(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        heap = self._heap
        events = np.flatnonzero(rows.is_event)
        numbers = range(self._events, self._events + len(events))
        moments = rows.times[events].tolist() if self._delay.in_time else numbers
        labels = rows.labels[events].tolist()
        for row, number, moment, label in zip(
            events.tolist(), numbers, moments, labels, strict=True
        ):
            if not math.isnan(moment):
                self._moment = moment
            while heap and heap[0][0] <= self._moment:
                _learn_next(heap, builder, row)
            if not math.isnan(label):
                event = Waiting(self._moment, number, row, label)
                builder.arrivals.append(event)
                heapq.heappush(heap, (self._moment + self._delay.amount, number, event))
        self._events += len(events)
        return builder.build()

    def finish(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        while self._heap:
            _learn_next(self._heap, builder, END_OF_INPUT)
        return builder.build()

    def get_state(self) -> State:
        in_order = sorted(self._heap)
        waiting = waiting_state([event for _, _, event in in_order])
        waiting["deadlines"] = np.array([deadline for deadline, _, _ in in_order], np.float64)
        return {"waiting": waiting, "events": self._events, "moment": self._moment}

    def set_state(self, state: State) -> None:
        self._events = state["events"]
        self._moment = state["moment"]
        events = waiting_from(state["waiting"])
        deadlines = state["waiting"]["deadlines"].tolist()
        self._heap = list(zip(deadlines, range(-len(events), 0), events, strict=True))


def _learn_next(heap: list[tuple[float, int, Waiting]], builder: ScheduleBuilder, row: int) -> None:
    _, _, event = heapq.heappop(heap)
    assert event.label is not None
    builder.learn_before(row, event, event.label)
