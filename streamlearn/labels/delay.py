"""Back-tests labelled records as if each label came later."""

import functools
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.strings import Strings
from streamlearn.config.values import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.schedule import (
    END_OF_INPUT,
    DueLabels,
    Leftovers,
    Schedule,
    Scheduler,
    merged,
)
from streamlearn.labels.waiting import strings_state


@dataclass(slots=True, eq=False)
class _Event:
    label: float
    row: int
    """While its chunk is in hand. Otherwise -1."""
    packed: bytes = b""


class LabelDelay(Scheduler):
    """As in river, a label due at or before an event's moment is learned before that event.

    Moments may be out of order, so events wait in a heap, by deadline and then by arrival.
    """

    def __init__(self, delay: Span) -> None:
        self._delay = delay
        self._heap: list[tuple[float, int, _Event]] = []
        self._events = 0
        self._moment = -math.inf

    def schedule(self, rows: Rows, scored: int) -> Iterator[Schedule]:
        heap = self._heap
        due: list[_Event] = []
        causes: list[int] = []
        arrivals: list[_Event] = []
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
                due.append(heapq.heappop(heap)[2])
                causes.append(row)
            if not math.isnan(label):
                arrivals.append(_Event(label, row))
                heapq.heappush(heap, (self._moment + self._delay.amount, number, arrivals[-1]))
        self._events += len(events)
        schedule = merged(events, np.full(len(rows), np.nan), _lessons(due, causes))
        learned = set(due)
        left = [event for event in arrivals if event not in learned]
        left_rows = np.array([event.row for event in left], np.int64)
        yield replace(schedule, leftovers=Leftovers(left_rows, functools.partial(_hold, left)))

    def finish(self, rows: Rows, scored: int) -> Iterator[Schedule]:
        due = [event for _, _, event in sorted(self._heap)]
        self._heap = []
        yield merged(np.zeros(0, np.int64), np.zeros(0), _lessons(due, [END_OF_INPUT] * len(due)))

    def get_state(self) -> State:
        in_order = sorted(self._heap)
        waiting = {
            "deadlines": np.array([deadline for deadline, _, _ in in_order], np.float64),
            "labels": np.array([event.label for _, _, event in in_order], np.float64),
            "contents": strings_state(Strings.of_bytes([event.packed for _, _, event in in_order])),
        }
        return {"waiting": waiting, "events": self._events, "moment": self._moment}

    def set_state(self, state: State) -> None:
        self._events = state["events"]
        self._moment = state["moment"]
        waiting = state["waiting"]
        pairs = zip(
            waiting["labels"].tolist(), Strings(**waiting["contents"]).bytes_list(), strict=True
        )
        events = [_Event(label, -1, packed) for label, packed in pairs]
        deadlines = waiting["deadlines"].tolist()
        self._heap = list(zip(deadlines, range(-len(events), 0), events, strict=True))


def _lessons(due: list[_Event], causes: list[int]) -> DueLabels:
    return DueLabels(
        np.array([event.row for event in due], np.int64),
        np.array(causes, np.int64),
        np.array([event.label for event in due], np.float64),
        Strings.of_bytes([event.packed for event in due if event.row < 0]),
    )


def _hold(events: list[_Event], contents: Strings) -> None:
    for event, packed in zip(events, contents.bytes_list(), strict=True):
        event.packed = packed
        event.row = -1
