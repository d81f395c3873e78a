"""What boosting makes small: log loss for a class, and for a number one of three others."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, inlined, kernel, lean_kernel

LOG_LOSS, HUBER, SQUARED, QUANTILE = range(4)
_HUBER_REACH = 1.5
_RIDGE = 2.0
_RIDGE_SWEEPS = 3
_HALVINGS = 20


class Fit(NamedTuple):
    """How far a model has come on each row of the window."""

    loss: int
    targets: Array
    weights: Array
    fitted: Array
    """The prediction, or under log loss the odds, which spares an exp for each row."""
    reach: Array
    """One number: the error past which a row pulls no harder."""
    quantile: float = 0.5


def start_fit(loss: int, targets: Array, weights: Array, scores: Array, quantile: float) -> Fit:
    fitted = np.exp(scores) if loss == LOG_LOSS else scores.copy()
    return Fit(
        loss, targets, weights, fitted, np.array([np.inf if loss == SQUARED else 1.0]), quantile
    )


def odds_of(is_class: Array, weights: Array) -> float:
    return float((weights[is_class].sum() + 0.5) / (weights[~is_class].sum() + 0.5))


@inlined
def number_slopes(loss: int, error: float, reach: float, quantile: float) -> tuple[float, float]:
    """The pull and the curve of one row. A quantile's loss has no curve, so all count alike."""
    if loss == QUANTILE:
        return reach * (quantile * (error > 0) - (1 - quantile) * (error < 0)), 1.0
    curve = min(1.0, reach / abs(error))
    return curve * error, curve


@lean_kernel
def find_slopes(fit: Fit, pulls: Array, curves: Array) -> None:
    """Each row's pull and curve: the first and second derivatives of its loss."""
    targets, weights, fitted = fit.targets, fit.weights, fit.fitted
    if fit.loss == LOG_LOSS:
        for row in range(len(fitted)):
            odds = fitted[row] = min(max(fitted[row], 1e-100), 1e100)
            chance = odds / (1 + odds)
            pulls[row] = weights[row] * (targets[row] - chance)
            curves[row] = weights[row] * chance * (1 - chance)
        return
    if fit.loss != SQUARED:
        total = 0.0
        for row in range(len(fitted)):
            total += min(abs(targets[row] - fitted[row]), 3 * fit.reach[0])
        fit.reach[0] = max(_HUBER_REACH * total / len(fitted), 1e-6)
    reach = fit.reach[0]
    for row in range(len(fitted)):
        error = targets[row] - fitted[row]
        pull, curve = number_slopes(fit.loss, error, reach, fit.quantile)
        pulls[row], curves[row] = weights[row] * pull, weights[row] * curve


@kernel
def quantiles_by_leaf(fit: Fit, leaf_of: Array, count: int) -> Array:
    """Of the errors in each of so many leaves, by halving the range that holds it."""
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for row, leaf in enumerate(leaf_of):
        error = fit.targets[row] - fit.fitted[row]
        low[leaf], high[leaf] = min(low[leaf], error), max(high[leaf], error)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        surplus = np.zeros(count)
        for row, leaf in enumerate(leaf_of):
            is_below = fit.targets[row] - fit.fitted[row] <= middle[leaf]
            surplus[leaf] += fit.weights[row] * (is_below - fit.quantile)
        low, high = np.where(surplus < 0, middle, low), np.where(surplus < 0, high, middle)
    quantiles: Array = (low + high) / 2
    return quantiles


@lean_kernel
def take_steps(fit: Fit, leaf_of: Array, steps: Array) -> None:
    """Adds each leaf's step to the score of its rows. Spoils `steps`."""
    fitted = fit.fitted
    if fit.loss == LOG_LOSS:
        for leaf in range(len(steps)):
            steps[leaf] = np.exp(steps[leaf])
        for row in range(len(fitted)):
            fitted[row] *= steps[leaf_of[row]]
    else:
        for row in range(len(fitted)):
            fitted[row] += steps[leaf_of[row]]


@kernel
def spread(fit: Fit, starts: Array, rows: Array, entries: Array, table: Array) -> None:
    """Adds a small ridge-penalised weight at each feature's entry in `table`, unless that is -1.

    Text holds thousands of weak clues, far more than there are rounds.
    """
    targets, weights, fitted, reach = fit.targets, fit.weights, fit.fitted, fit.reach[0]
    extra = np.zeros(len(entries))
    for _sweep in range(_RIDGE_SWEEPS):
        for slot in range(len(entries)):
            if entries[slot] < 0:
                continue
            pull = -_RIDGE * extra[slot]
            curve = _RIDGE
            for row in rows[starts[slot] : starts[slot + 1]]:
                if fit.loss == LOG_LOSS:
                    chance = fitted[row] / (1 + fitted[row])
                    pull = pull + weights[row] * targets[row] - weights[row] * chance
                    curve = curve + weights[row] * chance * (1 - chance)
                else:
                    error = targets[row] - fitted[row]
                    row_pull, row_curve = number_slopes(fit.loss, error, reach, fit.quantile)
                    pull = pull + weights[row] * row_pull
                    curve = curve + weights[row] * row_curve
            if fit.loss != LOG_LOSS:
                # A number's errors are in its own units, so its ridge is worth more rows.
                pull -= 9 * _RIDGE * extra[slot]
                curve += 9 * _RIDGE
            step = min(max(pull / curve, -1.0), 1.0)
            extra[slot] += step
            table[entries[slot]] += step
            factor = np.exp(step)
            for row in rows[starts[slot] : starts[slot + 1]]:
                if fit.loss == LOG_LOSS:
                    fitted[row] = min(max(fitted[row] * factor, 1e-100), 1e100)
                else:
                    fitted[row] += step
