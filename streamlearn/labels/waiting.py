"""Events that wait for their labels, and labels that wait for their events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.strings import Strings


@dataclass(frozen=True)
class Waiting:
    """In order of arrival, which is kept both ways so that the kind of wait can be changed."""

    ids: Strings
    times: Floats
    """On the stream's clock."""
    counts: Ints
    """Of the events so far."""
    labels: Floats
    """NaN where none has come."""
    contents: Strings
    """Each event's values, and what was predicted for it."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Ints) -> Waiting:
        return Waiting(
            self.ids.take(rows),
            self.times[rows],
            self.counts[rows],
            self.labels[rows],
            self.contents.take(rows),
        )

    def slice(self, start: int, stop: int) -> Waiting:
        return Waiting(
            self.ids.slice(start, stop),
            self.times[start:stop],
            self.counts[start:stop],
            self.labels[start:stop],
            self.contents.slice(start, stop),
        )

    @classmethod
    def concat(cls, parts: Sequence[Waiting]) -> Waiting:
        return cls(
            Strings.concat([part.ids for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.labels for part in parts]),
            Strings.concat([part.contents for part in parts]),
        )

    def get_state(self) -> State:
        return {
            name: strings_state(own) if isinstance(own, Strings) else own
            for name, own in vars(self).items()
        }

    @classmethod
    def of_state(cls, state: State) -> Waiting:
        ids = Strings(**state["ids"])
        contents = Strings(**state["contents"])
        return cls(ids, state["times"], state["counts"], state["labels"], contents)


def strings_state(strings: Strings) -> State:
    return {"data": strings.data, "offsets": strings.offsets}


class Found(NamedTuple):
    """The ids that are in a store."""

    numbers: Ints
    """Among those that were asked for."""
    places: Ints
    labels: Floats


class Oldest(NamedTuple):
    places: Ints
    times: Floats
    counts: Ints
    labels: Floats


class WaitingStore(Protocol):
    """Holds what waits by id, in order of arrival. A place holds until the next `add`."""

    def __len__(self) -> int: ...
    def find(self, ids: Strings) -> Found: ...

    def oldest(self, count: int) -> Oldest:
        """That many, if there are."""

    def contents(self, places: Ints) -> Strings: ...
    def remove(self, places: Ints) -> None: ...
    def relabel(self, places: Ints, labels: Floats) -> None: ...

    def date_back(self, time: float) -> None:
        """Gives this time to those that have a later one, or none."""

    def add(self, arrivals: Waiting) -> None: ...

    def open(self) -> None:
        """Gets ready for use after `set_state`, which reads nothing."""

    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...
