"""The order in which a chunk's events are predicted and learned."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.features.schema.rows import Rows

END_OF_INPUT = -1
"""In place of the row that caused a step."""
JoinCounts = dict[str, int]


class Leftovers(NamedTuple):
    """The events that outlast their schedule, and so have to be packed."""

    rows: Ints
    hold: Callable[[Strings], None]
    """Takes them, once they are."""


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
    recalled: Strings | None = None
    """The packed events from earlier schedules."""
    leftovers: Leftovers | None = None
    join_counts: Mapping[int, JoinCounts] = field(default_factory=dict)
    """The join's counts at each report, by the number of events scored."""
    is_last: bool = True
    """Of its chunk's. There are several where very many waits end at once."""


class Scheduler:
    """Labels come with their events. Subclasses make events wait."""

    def open(self) -> None:
        """Reads what a restored state left on disk. Otherwise the first use does."""

    def schedule(self, rows: Rows, scored: int) -> Iterator[Schedule]:
        """Hold each one's leftovers before asking for the next."""
        events = np.flatnonzero(rows.is_event)
        labels = rows.labels.take(events)
        yield Schedule(events, events, np.ones(len(events), np.bool_), ~np.isnan(labels), labels)

    def finish(self, rows: Rows, scored: int) -> Iterator[Schedule]:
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


class DueLabels(NamedTuple):
    """Events that are learned later than they were predicted, each just before a row."""

    own_rows: Ints
    """The event's row, or -1 for the next of `recalled`."""
    rows: Ints
    labels: Floats
    recalled: Strings


def merged(predicted: Ints, own_labels: Floats, lessons: DueLabels) -> Schedule:
    """`own_labels` has, by row, what an event learns just after its own prediction."""
    is_recalled = lessons.own_rows < 0
    learned = np.where(is_recalled, len(own_labels) - 1 + np.cumsum(is_recalled), lessons.own_rows)
    causes = np.concatenate((lessons.rows, predicted))
    order = np.argsort(causes, kind="stable")
    labels = np.concatenate((lessons.labels, own_labels[predicted]))[order]
    return Schedule(
        event=np.concatenate((learned, predicted))[order],
        row=causes[order],
        predict=order >= len(learned),
        learn=~np.isnan(labels),
        labels=labels,
        recalled=lessons.recalled,
    )
