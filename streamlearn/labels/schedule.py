"""The order in which a chunk's events are predicted and learned."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.waiting import Waiting

END_OF_INPUT = -1
"""In place of the row that caused a step."""
JoinCounts = dict[str, int]


@dataclass(frozen=True)
class Schedule:
    """Each array has an item for each step."""

    event: Ints
    """The event's row in the chunk, or for `recalled[k]` the chunk's length plus k."""
    row: Ints
    """The row whose arrival caused the step."""
    predict: Flags
    learn: Flags
    labels: Floats
    recalled: list[bytes] = field(default_factory=list)
    """The packed events from earlier chunks."""
    left_waiting: list[Waiting] = field(default_factory=list)
    """The events of this chunk that outlast it, and so have to be packed."""
    join_counts: dict[int, JoinCounts] = field(default_factory=dict)
    """The join's counts at each report, by the number of events scored."""


class Scheduler:
    """Labels come with their events. Subclasses make events wait."""

    def schedule(self, rows: Rows, scored: int) -> Schedule:
        events = np.flatnonzero(rows.is_event)
        labels = rows.labels.take(events)
        return Schedule(events, events, np.ones(len(events), np.bool_), ~np.isnan(labels), labels)

    def finish(self, rows: Rows, scored: int) -> Schedule:
        """The input has ended for good. `rows` is empty."""
        return self.schedule(rows, scored)

    def warn(self, is_final: bool) -> None:
        """Logs any sign that labels are not doing what their user meant."""

    def join_counts(self) -> JoinCounts | None:
        return None

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass


class ScheduleBuilder:
    """Every event is predicted at its own row. This collects where each is learned."""

    def __init__(self, rows: Rows, scored: int) -> None:
        self._rows = rows
        self._row_count = len(rows)
        self._events: list[int] = []
        self._causes: list[int] = []
        self._labels: list[float] = []
        self._recalled: list[bytes] = []
        self._own_labels = np.full(len(rows), np.nan)
        self.scored = scored
        self.arrivals: list[Waiting] = []
        self.join_counts: dict[int, JoinCounts] = {}

    def learn_at_once(self, row: int, label: float) -> None:
        """Just after the event's own prediction."""
        self._own_labels[row] = label
        self.scored += 1

    def learn_before(self, row: int, event: Waiting, label: float) -> None:
        """Just before `row` is predicted."""
        if event.row < 0:
            self._events.append(self._row_count + len(self._recalled))
            self._recalled.append(event.packed)
        else:
            self._events.append(event.row)
            event.row = -1
        self._causes.append(row)
        self._labels.append(label)
        self.scored += 1

    def build(self) -> Schedule:
        predicted = np.flatnonzero(self._rows.is_event)
        causes = np.concatenate((np.array(self._causes, np.int64), predicted))
        order = np.argsort(causes, kind="stable")
        labels = np.concatenate((self._labels, self._own_labels[predicted]))[order]
        return Schedule(
            event=np.concatenate((np.array(self._events, np.int64), predicted))[order],
            row=causes[order],
            predict=order >= len(self._causes),
            learn=~np.isnan(labels),
            labels=labels,
            recalled=self._recalled,
            left_waiting=[event for event in self.arrivals if event.row >= 0],
            join_counts=self.join_counts,
        )
