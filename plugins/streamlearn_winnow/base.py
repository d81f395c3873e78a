"""What both Winnows share: a table with a row for each feature, and the way records reach it."""

import abc
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from streamlearn import (
    Array,
    Batch,
    BatchClassifier,
    BatchResult,
    Feature,
    FeatureIndex,
    State,
    X,
    Y,
)

# The table's first row is the bias. The second is never updated, and stands for any feature that
# has not been learned. A feature's row is its slot plus FIRST_ROW.
BIAS_ROW = 0
FIRST_ROW = 2
PREDICT_ONLY = -1
_SLOT = np.dtype(np.int32)


class WinnowBase(BatchClassifier):
    """A feature is active if its value is above zero. A string value `v` activates `key=v`."""

    never_raises = is_thread_safe = True

    def __init__(self, blank: float | np.int32) -> None:
        super().__init__()
        self._blank = blank
        self._index = FeatureIndex()
        self._table: Array = np.full((FIRST_ROW, 1), blank)

    @abc.abstractmethod
    def _run_one(self, slots: Array, label: int, probabilities: Array) -> int:
        """Predicts one row into `probabilities`, learns it if labelled, and returns the class."""

    @abc.abstractmethod
    def _run_batch(self, rows: tuple[Array, ...], out: tuple[Array, Array, Array]) -> None: ...

    def _make_room(self) -> None:
        if (missing := FIRST_ROW + len(self._index) - len(self._table)) > 0:
            extra = np.full((missing + len(self._table), self._table.shape[1]), self._blank)
            self._table = np.concatenate((self._table, extra))

    def step(self, batch: Batch) -> BatchResult:
        slots = self._index.lookup(batch)
        self._make_room()
        labels = np.where(batch.learn, batch.labels, PREDICT_ONLY).astype(np.int32)
        out = (
            np.empty((len(batch), len(self.classes))),
            np.empty(len(batch), np.int32),
            np.zeros(len(batch.indices) if batch.explain else 0),
        )
        self._run_batch((batch.indptr, batch.indices, batch.values, slots, labels), out)
        return BatchResult(out[0], out[1], out[2] if batch.explain else None)

    def _active(self, x: X) -> list[Hashable]:
        try:
            return [name for name, value in x.items() if value > 0]
        except TypeError:
            texts = {name: value for name, value in x.items() if isinstance(value, str)}
            numbers = [
                name for name, value in x.items() if name not in texts and value and value > 0
            ]
            return numbers + [feature.name for feature in Batch.of_record(texts).features]

    def row(self, x: X) -> Batch:
        names: list[Any] = self._active(x)
        numbered = Batch.of_record(dict.fromkeys(range(len(names)), True))
        return replace(numbered, features=[Feature(name, str(name), "flag") for name in names])

    def _slots(self, x: X, find: Callable[[Hashable], int]) -> Array:
        """The active features' slots. `find` is only asked if a name is new, or a value is text."""
        known = self._index.slots
        try:
            slots = [known[name] for name, value in x.items() if value > 0.0]
        except (KeyError, TypeError):
            slots = list(map(find, self._active(x)))
            self._make_room()
        return np.fromiter(slots, _SLOT, len(slots))

    def learn_one(self, x: X, y: Y) -> None:  # type: ignore[override]
        if y not in self.classes:
            self.add_class(y)
        slots = self._slots(x, self._index.add)
        self._run_one(slots, self.classes.index(y), np.empty(len(self.classes)))

    def _predict(self, x: X) -> tuple[int, Array]:
        slots = self._slots(x, self._find)
        probabilities = np.empty(len(self.classes))
        return self._run_one(slots, PREDICT_ONLY, probabilities), probabilities

    def _find(self, name: Hashable) -> int:
        return self._index.slots.get(name, -1)

    def predict_one(self, x: X, **kwargs: object) -> Y:
        return self.classes[self._predict(x)[0]] if self.classes else None

    def predict_proba_one(self, x: X, **kwargs: object) -> dict[Y, float]:
        chances = self._predict(x)[1].tolist() if self.classes else []
        return dict(zip(self.classes, chances, strict=True))

    def _rows_by_name(self) -> tuple[list[Hashable], Array]:
        names, slots = self._index.in_name_order()
        return names, self._table[slots + FIRST_ROW]

    def get_state(self) -> State:
        names, rows = self._rows_by_name()
        table = np.concatenate((self._table[:FIRST_ROW], rows))
        return {"classes": list(self.classes), "features": names, "table": table}

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"features": list(map(FeatureIndex.sealed, state["features"]))}

    def set_state(self, state: State) -> None:
        self.classes = list(state["classes"])
        self._index = FeatureIndex(state["features"])
        self._table = state["table"].copy()


def strongest(strengths: Array, top: int) -> list[tuple[int, int]]:
    """The row and column of the largest magnitudes, with ties in table order."""
    order = np.argsort(-np.abs(strengths), axis=None, kind="stable")[:top]
    return [divmod(int(at), strengths.shape[1]) for at in order if strengths.flat[at]]
