"""What boosting makes small: log loss for a class, and Huber's or squared loss for a number."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, kernel, lean_kernel

LOG_LOSS, HUBER, SQUARED = range(3)
_HUBER_REACH = 1.5
_RIDGE = 2.0
_RIDGE_SWEEPS = 3


class Fit(NamedTuple):
    """How far a model has come on each row of the window."""

    loss: int
    targets: Array
    weights: Array
    fitted: Array
    """The prediction, or under log loss the odds, which spares an exp for each row."""
    reach: Array
    """One number: the error past which a row pulls no harder."""


def start_fit(loss: int, targets: Array, weights: Array, scores: Array) -> Fit:
    fitted = np.exp(scores) if loss == LOG_LOSS else scores.copy()
    return Fit(loss, targets, weights, fitted, np.array([1.0 if loss == HUBER else np.inf]))


def odds_of(is_class: Array, weights: Array) -> float:
    return float((weights[is_class].sum() + 0.5) / (weights[~is_class].sum() + 0.5))


@lean_kernel
def find_slopes(fit: Fit, pulls: Array, curves: Array) -> None:
    """Each row's pull and curve: the first and second derivatives of its loss."""
    _, targets, weights, fitted, _ = fit
    if fit.loss == LOG_LOSS:
        for row in range(len(fitted)):
            odds = fitted[row] = min(max(fitted[row], 1e-100), 1e100)
            chance = odds / (1 + odds)
            pulls[row] = weights[row] * (targets[row] - chance)
            curves[row] = weights[row] * chance * (1 - chance)
        return
    if fit.loss == HUBER:
        total = 0.0
        for row in range(len(fitted)):
            total += min(abs(targets[row] - fitted[row]), 3 * fit.reach[0])
        fit.reach[0] = max(_HUBER_REACH * total / len(fitted), 1e-6)
    reach = fit.reach[0]
    for row in range(len(fitted)):
        error = targets[row] - fitted[row]
        curves[row] = weights[row] * min(1.0, reach / abs(error))
        pulls[row] = curves[row] * error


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
    _, targets, weights, fitted, reach = fit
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
                    robust_weight = weights[row] * min(1.0, reach[0] / abs(error))
                    pull = pull + robust_weight * error
                    curve = curve + robust_weight
            if fit.loss != LOG_LOSS:
                # A number's errors are in its own units, so its ridge is worth more rows.
                pull -= 4 * _RIDGE * extra[slot]
                curve += 4 * _RIDGE
            step = min(max(pull / curve, -1.0), 1.0)
            extra[slot] += step
            table[entries[slot]] += step
            factor = np.exp(step)
            for row in rows[starts[slot] : starts[slot + 1]]:
                if fit.loss == LOG_LOSS:
                    fitted[row] = min(max(fitted[row] * factor, 1e-100), 1e100)
                else:
                    fitted[row] += step
