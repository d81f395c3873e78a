"""Events that wait for their labels, and labels that wait for their events."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.strings import Strings


@dataclass(frozen=True)
class Waiting:
    """In order of arrival, with both a time and a count so that the kind of wait can change."""

    ids: Strings
    times: Floats
    """Its own, or the stream's clock at its arrival if that is later. NaN before there is one."""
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


class Stored(NamedTuple):
    """Some entries of a store."""

    places: Ints
    """Each holds until the store's next `add`."""
    order: Ints
    """Higher for a later arrival."""
    times: Floats
    counts: Ints
    labels: Floats

    @classmethod
    def concat(cls, parts: Sequence[Stored]) -> Stored:
        parts = [part for part in parts if len(part.places)] or [_NONE_STORED]
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints) -> Stored:
        return Stored._make(column[rows] for column in self)


_NO_INTS = np.zeros(0, np.int64)
_NONE_STORED = Stored(_NO_INTS, _NO_INTS, np.zeros(0), _NO_INTS, np.zeros(0))


def arrival_of(times: Floats, counts: Ints, in_time: bool) -> Floats:
    """When each wait began. One that has no time yet ends only when every wait does."""
    return np.fmin(times, sys.float_info.max) if in_time else counts.astype(np.float64)
