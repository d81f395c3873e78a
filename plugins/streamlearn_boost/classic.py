"""The classic variant: AdaBoost over rules that abstain on the rows they do not match."""

import math
from collections.abc import Hashable

import numpy as np

from streamlearn import Array, Batch, BatchResult, Description, Finding, State, lean_kernel
from streamlearn_boost.binner import edges_of
from streamlearn_boost.window import GRID, FeatureColumns, TrainingWindow, wording

# A rule matches a row that holds the feature SLOT with a value from LOW to HIGH. It votes SIGN
# for the class of its COLUMN: class 1 when there are two classes.
SLOT, LOW, HIGH, COLUMN, SIGN, ALPHA, ERROR = range(7)
_ERROR_FLOOR = 0.000001
_TIE = 1e-12


@lean_kernel
def _vote(
    indptr: Array, slots: Array, values: Array, rules: Array, cell_votes: Array, votes: Array
) -> None:
    for row in range(len(votes)):
        for cell in range(indptr[row], indptr[row + 1]):
            for rule in rules:
                if rule[SLOT] == slots[cell] and rule[LOW] <= values[cell] <= rule[HIGH]:
                    votes[row, int(rule[COLUMN])] += rule[SIGN] * rule[ALPHA]
                    cell_votes[cell, int(rule[COLUMN])] += rule[SIGN] * rule[ALPHA]


class _Candidates:
    """Every possible rule, as a run of bins from `first` up to but not including `stop`."""

    def __init__(self, columns: FeatureColumns, bins: int) -> None:
        self.cell_bins = np.empty(len(columns.rows), np.int64)
        rules: list[tuple[float, ...]] = []
        self.bin_count = 0
        for slot, feature in enumerate(columns.features):
            values = columns.of(slot)[1]
            base = self.bin_count
            if feature.type not in ("number", "flag"):
                values = np.ones(len(values))
            highs = np.append(edges_of(values, bins), values.max())
            value_bins = np.searchsorted(highs, values)
            lows = [values[value_bins == number].min() for number in range(len(highs))]
            self.cell_bins[columns.starts[slot] : columns.starts[slot + 1]] = base + value_bins
            self.bin_count += len(highs)
            for first in range(len(highs)):
                if feature.type == "number":
                    low = lows[first] if first else -math.inf
                    lasts = range(first, len(highs))
                    rules += [(slot, low, highs[n], base + first, base + n + 1) for n in lasts]
                else:
                    low, high = (highs[first],) * 2 if feature.type == "flag" else (0, math.inf)
                    rules.append((slot, low, high, base + first, base + first + 1))
        self.rules = np.array(rules, np.float64).reshape(-1, 5)
        self.first, self.stop = self.rules[:, 3:].T.astype(np.int64)

    def totals(self, cell_weights: Array) -> Array:
        """For each rule, the sum of the weights of the cells that it matches."""
        by_bin = np.bincount(self.cell_bins, cell_weights, self.bin_count)
        # Summed run by run, since differences of a running total would lose the tiny weights.
        bounds = np.column_stack((self.first, self.stop)).ravel()
        return np.add.reduceat(np.append(by_bin, 0.0), bounds)[::2]


class ClassicRules:
    def __init__(self, window: TrainingWindow, rounds: int, max_error: float, bins: int) -> None:
        self._window = window
        self._rounds = rounds
        self._max_error = max_error
        self._bins = bins
        self._rules = np.zeros((0, 7))

    def refit(self, class_count: int) -> None:
        columns = self._window.columns()
        candidates = _Candidates(columns, self._bins)
        rules = []
        for column, label in enumerate([1] if class_count <= 2 else range(class_count)):
            actual = np.where(columns.labels == label, 1.0, -1.0)
            if len(candidates.rules):
                rules += self._boost(columns, candidates, actual, column)
        self._rules = np.array(rules, np.float64).reshape(-1, 7)

    def _boost(
        self, columns: FeatureColumns, candidates: _Candidates, actual: Array, column: int
    ) -> list[list[float]]:
        is_positive = actual[columns.rows] > 0
        chosen: list[list[float]] = []
        signs = np.sign(candidates.totals(actual[columns.rows]))
        unused = signs != 0
        weights = np.full(len(actual), 1 / len(actual))
        while unused.any() and len(chosen) < self._rounds:
            of_cells = weights[columns.rows]
            wrong = [candidates.totals(of_cells * side) for side in (~is_positive, is_positive)]
            epsilons = np.where(unused, np.where(signs > 0, *wrong), np.inf)
            epsilons[epsilons == 0] = _ERROR_FLOOR
            best = int(np.argmax(epsilons <= epsilons.min() * (1 + _TIE)))
            if epsilons[best] >= self._max_error:
                break
            alpha = math.log((1 - epsilons[best]) / max(epsilons[best], 1e-300)) / 2
            slot, low, high = candidates.rules[best, :3]
            rows, values = columns.of(int(slot))
            rows = rows[(low <= values) & (values <= high)]
            weights[rows] *= np.exp(-alpha * actual[rows] * signs[best])
            weights /= weights.sum()
            unused[best] = False
            error = float(np.mean(actual[rows] != signs[best]))
            chosen.append([slot, low, high, column, signs[best], round(alpha * GRID) / GRID, error])
        return chosen

    def votes(self, batch: Batch, slots: Array) -> tuple[Array, Array]:
        """The weighted vote for each class: by row, and by cell."""
        count = len(batch.classes)
        by_row, by_cell = (np.zeros((n, max(count, 2))) for n in (len(batch), len(slots)))
        _vote(batch.indptr, slots, batch.values, self._rules, by_cell, by_row)
        if count <= 2:
            by_row, by_cell = (np.outer(v[:, 0], [-1, 1])[:, :count] for v in (by_row, by_cell))
        return by_row, by_cell

    def run(self, batch: Batch, slots: Array, weights: Array | None) -> BatchResult:
        by_row, by_cell = self.votes(batch, slots)
        odds = np.exp(by_row - by_row.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        contributions = None
        if batch.explain:
            predicted = np.repeat(probabilities.argmax(axis=1), np.diff(batch.indptr))
            contributions = by_cell[np.arange(len(slots)), predicted]
        return BatchResult(probabilities, None, contributions)

    def describe(self, classes: list[Hashable], top: int) -> Description:
        """The first rules to be chosen."""
        findings = []
        for slot, low, high, column, sign, alpha, error in self._rules.tolist():
            feature = self._window.features[int(slot)]
            if feature.type == "number":
                bounds = "AT MOST" if low == -math.inf else f"BETWEEN {low:.6g} AND"
                condition = f"{feature.column} IS {bounds} {high:.6g}"
            elif feature.type == "flag":
                condition = f"{feature.column} IS {'true' if low else 'false'}"
            else:
                condition = wording(feature)
            if len(classes) <= 2 or sign > 0:
                label = classes[int(sign > 0) if len(classes) <= 2 else int(column)]
                findings.append(Finding(condition, label, alpha, error))
        rows = len(self._window.columns().labels)
        return Description(
            f"{len(self._rules)} rules, fitted on the last {rows:,} rows", findings[:top]
        )

    def get_state(self) -> State:
        return {"rules": self._rules.copy()}

    def set_state(self, state: State) -> None:
        self._rules = state["rules"].copy()
