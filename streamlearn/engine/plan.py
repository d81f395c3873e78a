"""The order in which a chunk's events are predicted and learned."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Flags, Floats, Ints, State
from streamlearn.contracts.strings import Strings
from streamlearn.features.reading import Rows

Waiting = list[Any]
"""An event awaiting its label: its deadline, its content and any label so far.

The content is its row while its chunk is in hand, packed bytes after, and None once it has left.
"""
DEADLINE, CONTENT, LABEL = range(3)


@dataclass(frozen=True)
class Plan:
    """One step for each row of the learners' batch."""

    source: Ints
    """The chunk's row, or for `carried[k]` the chunk's length plus k."""
    trigger: Ints
    """The chunk's row that caused the step."""
    predict: Flags
    learn: Flags
    labels: Floats
    carried: list[bytes] = field(default_factory=list)
    """Events from earlier chunks."""
    waiting: list[Waiting] = field(default_factory=list)
    """Events of this chunk that must be packed."""
    counters: dict[int, dict[str, int]] = field(default_factory=dict)
    """The join's counters at each report, by the number of rows scored."""


class Planner:
    """Labels come with their events."""

    def plan(self, rows: Rows, scored: int) -> Plan:
        events = np.flatnonzero(rows.is_event)
        labels = rows.labels.take(events)
        return Plan(events, events, np.ones(len(events), np.bool_), ~np.isnan(labels), labels)

    def finish(self, rows: Rows, scored: int) -> Plan:
        """The input has ended for good. `rows` is empty."""
        return self.plan(rows, scored)

    def counters(self) -> dict[str, int] | None:
        return None

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass


class Lessons:
    """Collects the waiting events that are learned during one chunk."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._steps: list[float] = []
        self._carried: list[bytes] = []
        self.arrivals: list[Waiting] = []
        self.known_labels = np.full(len(rows), np.nan)
        """Of the events that are learned just after their prediction."""

    def add(self, trigger: int, event: Waiting, label: float) -> None:
        content, event[CONTENT] = event[CONTENT], None
        if type(content) is bytes:
            self._carried.append(content)
            content = -len(self._carried)
        self._steps += (trigger, content, label)

    def plan(self, counters: dict[int, dict[str, int]]) -> Plan:
        events = np.flatnonzero(self._rows.is_event)
        triggers, sources, labels = np.array(self._steps, np.float64).reshape(-1, 3).T
        sources = np.where(sources < 0, len(self._rows) - 1 - sources, sources)
        # What a row's arrival teaches is learned before that row is predicted.
        trigger = np.concatenate((triggers.astype(np.int64), events))
        order = np.argsort(trigger, kind="stable")
        labels = np.concatenate((labels, self.known_labels[events]))[order]
        return Plan(
            np.concatenate((sources.astype(np.int64), events))[order],
            trigger[order],
            order >= len(triggers),
            ~np.isnan(labels),
            labels,
            self._carried,
            [event for event in self.arrivals if event[CONTENT] is not None],
            counters,
        )


def strings_state(items: list[bytes]) -> State:
    strings = Strings.of_bytes(items)
    return {"data": strings.data, "offsets": strings.offsets}


def waiting_state(events: list[Waiting]) -> State:
    return {
        "deadlines": np.array([event[DEADLINE] for event in events], np.float64),
        "contents": strings_state([event[CONTENT] for event in events]),
        "labels": np.array([event[LABEL] for event in events], np.float64),
    }


def waiting_from(state: State) -> list[Waiting]:
    contents = Strings(**state["contents"]).bytes_list()
    parts = zip(state["deadlines"].tolist(), contents, state["labels"].tolist(), strict=True)
    return [[due, content, label if label == label else None] for due, content, label in parts]
