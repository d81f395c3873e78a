"""What the trees may split on: the likeliest features, and a slant through the numbers."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, inlined, lean_kernel
from streamlearn_boost.window import FeatureColumns

MOST_INPUTS = 256
MOST_SLANTS = 16
_WIDEST_SCORE = 5.0
_LARGEST = 1e150
_MOST_SLANTED = 64
_RIDGE = 10.0


class Inputs(NamedTuple):
    """The inputs are the features in `slots`, and then a slant for each row of `slants`.

    Trees cut along axes. A slant is the direction of a ridge regression, and lets them cut across.
    """

    slots: Array
    slanted: Array
    """The inputs that the slants are made of."""
    centres: Array
    scales: Array
    slants: Array
    """By slant, a weight for the standard score of each of `slanted`."""


def no_inputs() -> Inputs:
    return Inputs(
        np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros((0, 0))
    )


def is_number(columns: FeatureColumns) -> Array:
    """For each feature. The others are categories and tokens, which a row holds or does not."""
    return np.array([feature.type in ("number", "flag") for feature in columns.features], np.bool_)


def choose_inputs(
    columns: FeatureColumns, targets: Array, weights: Array, has_slants: bool
) -> tuple[Inputs, Array]:
    """The inputs, and their values by input and row, with NaN for missing.

    `targets` has a row for each class that may get a slant, or the one row of a regression.
    """
    pulls = (targets - np.average(targets, axis=1, weights=weights)[:, None]) * weights
    slots = _likeliest(columns, pulls)
    numbers = is_number(columns)[slots]
    slanted = np.flatnonzero(numbers)[: _MOST_SLANTED * has_slants]
    values = np.full((len(slots) + len(targets) * bool(len(slanted)), len(weights)), np.nan)
    _scatter(columns.starts, columns.rows, columns.values, slots, numbers, values)
    centres = np.empty(len(slanted))
    scales = np.empty(len(slanted))
    if not len(slanted):
        return no_inputs()._replace(slots=slots), values
    scores = values[slanted]
    _standardise(np.sort(scores), scores, centres, scales)
    means = scores @ weights / weights.sum()
    rooted = scores * np.sqrt(weights)
    gram = rooted @ rooted.T - weights.sum() * np.outer(means, means)
    slants = np.linalg.solve(gram + _RIDGE * np.eye(len(slanted)), scores @ pulls.T).T.copy()
    values[len(slots) :] = slants @ scores
    return Inputs(slots, slanted, centres, scales, slants), values


def _likeliest(columns: FeatureColumns, pulls: Array) -> Array:
    """The features that say the most on their own, with numbers first while those are few."""
    counts = np.diff(columns.starts)
    numbers = is_number(columns)
    slots = np.flatnonzero(counts > 0)
    if len(slots) <= MOST_INPUTS and numbers.sum() <= _MOST_SLANTED:
        return slots
    starts = columns.starts[:-1]
    values = np.clip(columns.values, -_LARGEST, _LARGEST)
    is_high = values >= np.repeat(np.add.reduceat(values, starts) / counts, counts)
    is_high |= np.repeat(~numbers, counts)
    sums = [np.add.reduceat(pull[columns.rows] * is_high, starts) for pull in pulls]
    merits = np.max(np.square(sums), axis=0) / (np.add.reduceat(is_high, starts, dtype=int) + 2)
    is_first = numbers & (numbers.sum() <= MOST_INPUTS // 2)
    return np.lexsort((-merits, ~is_first))[:MOST_INPUTS]


@lean_kernel
def _scatter(
    starts: Array, rows: Array, given: Array, slots: Array, numbers: Array, values: Array
) -> None:
    for number, slot in enumerate(slots):
        for cell in range(np.uint64(starts[slot]), np.uint64(starts[slot + 1])):
            values[number, np.uint32(rows[cell])] = given[cell] if numbers[number] else 1.0


@inlined
def standard_score(value: float, centre: float, scale: float) -> float:
    score = (value - centre) / scale
    return 0.0 if np.isnan(score) else min(max(score, -_WIDEST_SCORE), _WIDEST_SCORE)


@lean_kernel
def _standardise(ordered: Array, values: Array, centres: Array, scales: Array) -> None:
    """By the mean and spread that are left once the wildest hundredth at each end is reined in."""
    for number in range(len(values)):
        sorted_values = ordered[number]
        count = len(sorted_values)
        while np.isnan(sorted_values[count - 1]):
            count -= 1
        trimmed = 1 + count // 100 if count > 10 else 0
        low = min(max(sorted_values[trimmed], -_LARGEST), _LARGEST)
        high = min(max(sorted_values[count - 1 - trimmed], -_LARGEST), _LARGEST)
        total = squares = 0.0
        for at in range(count if high > low else 0):
            offset = min(max(sorted_values[at], low), high) - low
            total += offset
            squares += offset * offset
        centre = centres[number] = low + total / count
        spread = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        whole = min(sorted_values[count - 1] - sorted_values[0], _LARGEST)
        scale = scales[number] = (spread if high > low else whole / _WIDEST_SCORE) + 1 / _LARGEST
        for row in range(len(sorted_values)):
            values[number, row] = standard_score(values[number, row], centre, scale)
