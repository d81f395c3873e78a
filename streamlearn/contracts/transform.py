"""What a transform is given, and what one that takes whole batches must do."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.columnar.series import Series, SeriesType
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.table import TableUse, TableView


class Derived(NamedTuple):
    """A column that a transform makes."""

    type: SeriesType
    meaning: str = ""
    is_feature: bool = True
    """If not, only expressions and `include` use it, unless `features.columns` gives a type."""
    reads: Sequence[str] | None = None
    """The fields and columns that it comes of, if those are not all that its transform reads."""


def _as_they_are(notes: Strings) -> Strings:
    return notes


@dataclass(frozen=True)
class Events:
    """Steps to be taken in order: derive an event's values if `predict`, then learn if `learn`.

    An event whose label comes late has two steps. The host may cut the steps anywhere, and the
    results must not depend on where.

    >>> import numpy as np
    >>> amounts = {"amount": Series.of_numbers([4.0])}
    >>> events = Events(np.array([True]), np.array([False]), np.zeros(1), np.zeros(1), amounts.get)
    >>> len(events), events.column("amount").tolist()
    (1, [4.0])
    """

    predict: Flags
    learn: Flags
    labels: Floats
    """Where `learn` is set: a regression's target, or a class number. The positive class is 1."""
    times: Floats
    """The event's own where `predict` is set, and otherwise when its label became known. Or NaN."""
    column: Callable[[str], Series]
    """An input field, or what an earlier transform made. It holds values where `predict` is set."""
    carry: Callable[[Strings], Strings] = _as_they_are
    """Takes a note for each step that predicts, and returns each step's event's note.

    That gets a key from an event to its label. Call it once, on every batch, or never.
    """
    lateness: Floats | None = None
    """If labels come later: the seconds that each predicted event was behind the stream's clock."""
    table: TableView | None = None
    """The one in `uses_table`. When only its rows have come, there are no steps."""

    def __len__(self) -> int:
        return len(self.predict)


class BatchTransform(abc.ABC):
    """A transform that works a column at a time. Its attributes let the host check a config.

    >>> class Cents(BatchTransform):
    ...     reads = {"amount": ""}
    ...     gives = {"cents": Derived("number")}
    ...     def peek(self, events):
    ...         return {"cents": Series.of_numbers(100 * events.column("amount").numbers())}
    >>> import streamlearn
    >>> config = {"label": "y", "transforms": [Cents()], "learners": ["winnow"]}
    >>> session = streamlearn.Session(config | {"sinks": {"predictions": {"include": "cents"}}})
    >>> session.push({"amount": 2.5})[0]["fields"]
    {'cents': 250.0}
    """

    reads: Mapping[str, str]
    """The fields that it needs, each with where its options name it."""
    gives: Mapping[str, Derived]
    keys: Sequence[str] | None = None
    """If it remembers earlier events: the fields by which it groups them."""
    uses_table: TableUse | None = None
    needs_time = False
    needs_positive_class = False
    needs_numeric_label = False
    is_thread_safe = False
    """If it shares nothing with other objects, the host may run it beside another transform."""
    learns_from_labels = True
    """If not, a rollback leaves its state as it is."""

    @abc.abstractmethod
    def peek(self, events: Events) -> Mapping[str, Series]:
        """The columns for events that are only asked about. Must change nothing."""

    def run(self, events: Events) -> Mapping[str, Series]:
        """The columns, with each step taken in after its own values are made."""
        return self.peek(events)

    def on_table_columns(self, columns: Mapping[str, Derived]) -> None:  # noqa: B027
        """Told each column of its table that has come so far. It may then change `gives`."""

    def counts(self) -> Mapping[str, float]:
        """What it holds, for the summary and Prometheus."""
        return {}

    def problem(self) -> str | None:
        """A sign that it is not doing what its user meant, for the log."""
        return None

    def bytes_at(self, events_a_second: float) -> float:
        """The memory that it will come to at that rate, for the log."""
        return 0.0

    def merge(self, copies: Sequence[Self]) -> bool:
        """A new one takes over from the partitions of `scale: shared`. Returns whether it can.

        Each copy has had the events of its own keys. If one state seeded them, each also has
        the other keys as they were then.
        """
        return False

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:  # noqa: B027
        pass
