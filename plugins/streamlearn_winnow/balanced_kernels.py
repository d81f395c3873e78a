"""The arithmetic of balanced Winnow.

A feature has an integer exponent e for each class, and so a weight a^e for it and a^-e against.
`powers[e + bound]` holds their difference and their sum, rounded to a grid on which sums are
exact, so that the order of a record's features cannot change a result.
"""

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_winnow.base import BIAS_ROW, FIRST_ROW, PREDICT_ONLY

# `fit` maps a score s to log odds SLOPE * s + SHIFT, and holds the curvature for Newton steps.
MARGIN, IS_BALANCED, SLOPE, SHIFT, _CURVE_SS, _CURVE_S1, _CURVE_11 = range(7)
FIT_SIZE = 7
# Rows of `per_class`.
COUNT, WEIGHT = range(2)
_LONGEST_STRIDE = 16.0
_MEMORY = 0.999
_SLOPE_DAMPING = 0.05
_SHIFT_DAMPING = 10.0
_FLATTEST = 1.0
_STEEPEST = 200.0


@lean_kernel
def _calibrate(fit: Array, pull: float, error: float, ss: float, s1: float, ones: float) -> None:
    """One Newton step of logistic regression on the score, over a fading memory."""
    ss = fit[_CURVE_SS] = _MEMORY * fit[_CURVE_SS] + ss
    s1 = fit[_CURVE_S1] = _MEMORY * fit[_CURVE_S1] + s1
    ones = fit[_CURVE_11] = _MEMORY * fit[_CURVE_11] + ones
    # Far smaller values would be subnormal, and many times slower to multiply.
    if ss + ones < 1e-100:
        fit[_CURVE_SS] = fit[_CURVE_S1] = fit[_CURVE_11] = 0.0
    ss = ss + _SLOPE_DAMPING
    ones = ones + _SHIFT_DAMPING
    scale = 1 / (ss * ones - s1 * s1)
    slope = fit[SLOPE] + (ones * pull - s1 * error) * scale
    fit[SLOPE] = min(max(slope, _FLATTEST), _STEEPEST)
    fit[SHIFT] += (ss * error - s1 * pull) * scale


@lean_kernel
def _weight(label: int | np.int64, fit: Array, per_class: Array) -> float:
    return 1 / (per_class[COUNT, label] + 1) if fit[IS_BALANCED] else per_class[WEIGHT, label]  # type: ignore[no-any-return]


@lean_kernel
def _stride(label: int | np.int64, fit: Array, per_class: Array) -> int:
    """How many steps an update takes. A weighty class's few rows must outlast the many others."""
    lightest = label_weight = _weight(label, fit, per_class)
    for other in range(per_class.shape[1]):
        lightest = min(lightest, _weight(other, fit, per_class))
    return int(min(np.sqrt(label_weight / lightest), _LONGEST_STRIDE))


@lean_kernel
def one(
    slots: Array,
    label: int | np.int64,
    exponents: Array,
    powers: Array,
    fit: Array,
    per_class: Array,
    probabilities: Array,
) -> int:
    """With two classes, one column of exponents serves both: for class 1, and against class 0."""
    bound = len(powers) // 2
    classes = len(probabilities)
    width = exponents.shape[1]
    scores = probabilities[classes - width :]
    for column in range(width):
        at = np.uint64(exponents[BIAS_ROW, column] + bound)
        net = powers[at, 0]
        gross = powers[at, 1]
        for slot in slots:
            at = np.uint64(exponents[np.uint64(slot + FIRST_ROW), column] + bound)
            net = net + powers[at, 0]
            gross = gross + powers[at, 1]
        scores[column] = net / gross
        if label != PREDICT_ONLY:
            sign = 1 if label == (1 if width == 1 else column) else -1
            if sign * scores[column] <= fit[MARGIN]:
                step = sign * _stride(label, fit, per_class)
                moved = exponents[BIAS_ROW, column] + step
                exponents[BIAS_ROW, column] = min(max(moved, -bound), bound)
                for slot in slots:
                    moved = exponents[slot + FIRST_ROW, column] + step
                    exponents[slot + FIRST_ROW, column] = min(max(moved, -bound), bound)

    if classes == 2:
        score = scores[0]
        chance = 1 / (1 + np.exp(-fit[SLOPE] * score - fit[SHIFT]))
        probabilities[0] = 1 - chance
        probabilities[1] = chance
        if label != PREDICT_ONLY:
            error = label - chance
            curve = chance * (1 - chance)
            _calibrate(fit, error * score, error, curve * score * score, curve * score, curve)
    else:
        label_score = scores[max(label, 0)]
        total = 0.0
        mean = 0.0
        square = 0.0
        for column in range(classes):
            score = scores[column]
            probabilities[column] = odds = np.exp(fit[SLOPE] * score)
            total = total + odds
            mean = mean + odds * score
            square = square + odds * score * score
        if label != PREDICT_ONLY:
            mean /= total
            _calibrate(
                fit, label_score - mean, 0.0, max(square / total - mean * mean, 0.0), 0.0, 0.0
            )

    total = 0.0
    predicted = 0
    for column in range(classes):
        probabilities[column] *= _weight(column, fit, per_class)
        total += probabilities[column]
    for column in range(classes):
        probabilities[column] /= total
        predicted = column if probabilities[column] > probabilities[predicted] else predicted
    if label != PREDICT_ONLY:
        per_class[COUNT, label] += 1
    return predicted


@lean_kernel
def many(
    rows: tuple[Array, ...],
    exponents: Array,
    powers: Array,
    fit: Array,
    per_class: Array,
    active: Array,
    out: tuple[Array, ...],
) -> None:
    """`active` is working room, one longer than the batch has features."""
    indptr, indices, values, slots, labels = rows
    probabilities, predictions, contributions = out
    bound = len(powers) // 2
    for row in range(len(labels)):
        count = 0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            active[np.uint64(count)] = slots[np.uint32(indices[cell])]
            count += values[cell] > 0
        active_slots = active[:count]
        chances = probabilities[row]
        if len(contributions):
            predicted = one(
                active_slots, np.int64(PREDICT_ONLY), exponents, powers, fit, per_class, chances
            )
            column, sign = (0, 2 * predicted - 1) if exponents.shape[1] == 1 else (predicted, 1)
            gross = powers[exponents[BIAS_ROW, column] + bound, 1]
            for slot in active_slots:
                gross += powers[exponents[slot + FIRST_ROW, column] + bound, 1]
            for at in range(indptr[row], indptr[row + 1]):
                net = powers[exponents[slots[indices[at]] + FIRST_ROW, column] + bound, 0]
                contributions[at] = sign * fit[SLOPE] * net / gross * (values[at] > 0)
        predictions[row] = one(
            active_slots, np.int64(labels[row]), exponents, powers, fit, per_class, chances
        )
