"""The order in which a chunk's events are predicted and learned."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
    times: Floats
    """The event's own where a step predicts, and otherwise when its label became known."""
    lateness: Floats | None = None
    """If events wait: how far behind the clock each was, where a step predicts it."""
    recalled: Strings | None = None
    """The packed events from earlier schedules."""
    leftovers: Leftovers | None = None
    waiting_counts: Ints | None = None
    """If events wait: a row of `join_kernel.COUNTS` for each step that learns."""
    is_last: bool = True
    """Of its chunk's. There are several where very many waits end at once."""


class Scheduler:
    """Labels come with their events. Subclasses make events wait."""

    def open(self) -> None:
        """Reads what a restored state left on disk. Otherwise the first use does."""

    def schedule(self, rows: Rows) -> Iterator[Schedule]:
        """Hold each one's leftovers before asking for the next."""
        events = np.flatnonzero(rows.is_event)
        labels = rows.labels.take(events)
        everyone = np.ones(len(events), np.bool_)
        yield Schedule(events, events, everyone, ~np.isnan(labels), labels, rows.times.take(events))

    def finish(self, rows: Rows) -> Iterator[Schedule]:
        """The input has ended for good. `rows` is empty."""
        return self.schedule(rows)

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass
