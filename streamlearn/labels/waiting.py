"""Events that wait for their labels, and labels that wait for their events."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterator, Reversible
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.strings import Strings


@dataclass(slots=True, eq=False)
class Waiting:
    """Its arrival is kept both ways, so that it expires on time under whichever wait is set."""

    time: float
    """On the stream's clock."""
    count: int
    """Of the events so far."""
    row: int
    """The event's row while its chunk is in hand. Otherwise -1."""
    label: float | None
    packed: bytes = b""
    """From then on: the event's values, and what was predicted for it."""


class WaitingStore(Protocol):
    """Holds what waits by id, in order of arrival. What it returns may be changed in place."""

    def __len__(self) -> int: ...
    def __setitem__(self, key: bytes, waiting: Waiting, /) -> None: ...
    def __contains__(self, key: object, /) -> bool: ...
    def get(self, key: bytes, /) -> Waiting | None: ...
    def pop(self, key: bytes, default: None, /) -> Waiting | None: ...
    def __iter__(self) -> Iterator[bytes]: ...
    def values(self) -> Reversible[Waiting]:
        """The oldest first."""

    def pop_oldest(self) -> Waiting: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...


class MemoryStore(OrderedDict[bytes, Waiting]):
    def pop_oldest(self) -> Waiting:
        return self.popitem(last=False)[1]

    def get_state(self) -> State:
        return {"ids": _strings_state(list(self)), **waiting_state(self.values())}

    def set_state(self, state: State) -> None:
        self.clear()
        self.update(zip(Strings(**state["ids"]).bytes_list(), waiting_from(state), strict=True))


def waiting_state(held: Collection[Waiting]) -> State:
    return {
        "times": np.array([waiting.time for waiting in held], np.float64),
        "counts": np.array([waiting.count for waiting in held], np.int64),
        "contents": _strings_state([waiting.packed for waiting in held]),
        "labels": np.array([waiting.label for waiting in held], np.float64),
    }


def waiting_from(state: State) -> list[Waiting]:
    parts = zip(
        state["times"].tolist(),
        state["counts"].tolist(),
        state["labels"].tolist(),
        Strings(**state["contents"]).bytes_list(),
        strict=True,
    )
    return [
        Waiting(time, count, -1, label if label == label else None, packed)
        for time, count, label, packed in parts
    ]


def _strings_state(items: list[bytes]) -> State:
    strings = Strings.of_bytes(items)
    return {"data": strings.data, "offsets": strings.offsets}
