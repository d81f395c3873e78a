"""Littlestone's Winnow2."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamlearn import Array, Batch, BatchResult, Description, Finding, State, Y, kernel
from streamlearn_winnow.base import FIRST_ROW, PREDICT_ONLY, WinnowBase, strongest

_THRESHOLD, _PROMOTION, _DEMOTION, _TIE_IS_POSITIVE = range(4)
# A weight at zero or infinity could never move again.
_SMALLEST = 2.0**-1000
_LARGEST = 2.0**900
_WINNOWED_BELOW = 0.01
# Up to here, sorting by insertion without branches beats a general sort.
_SHORT_ROW = 48


@kernel
def _total(slots: Array, weights: Array, column: int) -> float:
    """Adds from the smallest weight up, so that the order of the features cannot tip a tie."""
    active = np.empty(len(slots))
    is_short = len(slots) <= _SHORT_ROW
    for at in range(len(slots)):
        weight = weights[slots[at] + FIRST_ROW, column]
        for before in range(at if is_short else 0):
            active[before], weight = min(active[before], weight), max(active[before], weight)
        active[at] = weight
    if not is_short:
        active.sort()
    total = 0.0
    for weight in active:
        total += weight
    return total


@kernel
def _one(
    slots: Array, label: int | np.int64, weights: Array, rules: Array, probabilities: Array
) -> int:
    """One column of weights serves a yes-or-no label. Otherwise each class has its own."""
    is_single = weights.shape[1] < len(probabilities)
    threshold = rules[_THRESHOLD]
    predicted = 0
    best = -1.0
    for column in range(weights.shape[1]):
        total = _total(slots, weights, column)
        fires = total > threshold or (total == threshold and rules[_TIE_IS_POSITIVE] > 0)
        probabilities[column + is_single] = max(total / (total + threshold), 1e-300)
        if is_single:
            predicted = int(fires)
            probabilities[0] = 1 - probabilities[1]
        elif total > best:
            predicted = column
            best = total
        if label != PREDICT_ONLY and fires != (label == column + is_single):
            for slot in slots:
                weight = weights[slot + FIRST_ROW, column]
                weight = weight / rules[_DEMOTION] if fires else weight * rules[_PROMOTION]
                weights[slot + FIRST_ROW, column] = min(max(weight, _SMALLEST), _LARGEST)
    total = probabilities.sum()
    for column in range(0 if is_single else len(probabilities)):
        probabilities[column] /= total
    return predicted


@kernel
def _many(rows: tuple[Array, ...], weights: Array, rules: Array, out: tuple[Array, ...]) -> None:
    indptr, indices, values, slots, labels = rows
    probabilities, predictions, contributions = out
    active = np.empty(len(slots), np.int32)
    is_single = weights.shape[1] < probabilities.shape[1]
    for row in range(len(labels)):
        count = 0
        for cell in range(indptr[row], indptr[row + 1]):
            if values[cell] > 0:
                active[count] = slots[indices[cell]]
                count += 1
        if len(contributions):
            predicted = _one(
                active[:count], np.int64(PREDICT_ONLY), weights, rules, probabilities[row]
            )
            column, sign = (0, 2 * predicted - 1) if is_single else (predicted, 1)
            for cell in range(indptr[row], indptr[row + 1]):
                weight = weights[slots[indices[cell]] + FIRST_ROW, column]
                contributions[cell] = sign * weight * (values[cell] > 0)
        predictions[row] = _one(
            active[:count], np.int64(labels[row]), weights, rules, probabilities[row]
        )


class Winnow(WinnowBase):
    """Littlestone's Winnow2: positive when the active weights sum to more than a threshold.

    It changes only after a mistake. With labels that are not yes or no, each class has weights
    of its own, and the largest sum wins. Its probabilities rank rows, but are not calibrated.

    Parameters
    ----------
    n_features
        The number of features, n. It only sets the next two defaults.
    threshold
        What the active weights must exceed. By default n, or 1 without it.
    initial_weight
        By default half of n, or of the threshold without it.
    promotion
        Multiplies the active weights after a false negative.
    demotion
        Divides the active weights after a false positive.
    tie_is_positive
        Whether a sum equal to the threshold is positive.

    Examples
    --------
    >>> model = Winnow(n_features=5)
    >>> model.learn_one({"a": 1, "b": 0, "c": 1, "d": 1, "e": 0}, False)
    >>> model.weights
    {'a': 1.25, 'c': 1.25, 'd': 1.25}
    """

    adjustable = ("promotion", "demotion", "tie_is_positive")

    def __init__(
        self,
        n_features: int | None = None,
        threshold: float | None = None,
        initial_weight: float | None = None,
        promotion: float = 2.0,
        demotion: float = 2.0,
        tie_is_positive: bool = False,
    ) -> None:
        self.n_features = n_features
        self.threshold = threshold
        self.initial_weight = initial_weight
        self.promotion = promotion
        self.demotion = demotion
        self.tie_is_positive = tie_is_positive
        lowest = {
            "n_features": 0,
            "threshold": 0,
            "initial_weight": 0,
            "promotion": 1,
            "demotion": 1,
        }
        for name, bound in lowest.items():
            if (value := getattr(self, name)) is not None and not bound < value < 1e30:
                raise ValueError(f"`{name}` must be above {bound} and below 1e30, not {value}")
        bar = threshold or n_features or 1
        super().__init__(blank=float(initial_weight or (n_features or bar) / 2))
        self._rules = np.array([bar, promotion, demotion, tie_is_positive], np.float64)
        # It can answer before any label. The first label that is not yes or no replaces these.
        self.classes = [False, True]
        self._has_learned = False

    def add_class(self, label: Y) -> None:
        self.classes = [*self.classes, label] if self._has_learned else [label]
        blank = np.full((len(self._table), 1), self._blank)
        if len(self.classes) == 3 and self._table.shape[1] == 1:
            self._table = np.hstack((blank, self._table))
        if len(self.classes) > self._table.shape[1]:
            self._table = np.hstack((self._table, blank))

    def _run_one(self, slots: Array, label: int, probabilities: Array) -> int:
        self._has_learned |= label != PREDICT_ONLY
        return _one(slots, label, self._table, self._rules, probabilities)

    def _run_batch(self, rows: tuple[Array, ...], out: tuple[Array, Array, Array]) -> None:
        _many(rows, self._table, self._rules, out)

    def step(self, batch: Batch) -> BatchResult:
        self._has_learned |= bool(batch.learn.any())
        return super().step(batch)

    @property
    def weights(self) -> dict[Hashable, Any]:
        """The weight of each feature that was ever active; by class, if each has its own."""
        names, rows = self._rows_by_name()
        if rows.shape[1] < len(self.classes):
            return dict(zip(names, rows[:, 0].tolist(), strict=True))
        by_class = (dict(zip(self.classes, row, strict=True)) for row in rows.tolist())
        return dict(zip(names, by_class, strict=True))

    def describe(self, top: int = 10) -> Description:
        names, rows = self._rows_by_name()
        labels = self.classes[-rows.shape[1] :]
        faded = int((rows.max(axis=1) < _WINNOWED_BELOW * self._rules[_THRESHOLD]).sum())
        return Description(
            f"{len(names)} features, {faded} winnowed away; threshold {self._rules[_THRESHOLD]:g}",
            [Finding(str(names[r]), labels[c], float(rows[r, c])) for r, c in strongest(rows, top)],
        )

    def get_state(self) -> State:
        return super().get_state() | {"has_learned": self._has_learned}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._has_learned = state["has_learned"]
