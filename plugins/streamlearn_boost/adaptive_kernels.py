"""The arithmetic of the adaptive variant.

Stumps on one feature add up to one table with an entry per bin, so a model is a single array:
entry 0 is the bias, and feature `f` has the entries `offsets[f]:offsets[f + 1]`. `edges[i]` is
the largest value in bin `i`. A category or token has one bin.
"""

import numpy as np

from streamlearn import Array, kernel, lean_kernel
from streamlearn_boost.extremes import place_of_largest, place_of_least
from streamlearn_boost.loss import Fit, find_slopes
from streamlearn_boost.window import GRID

# Between refits, a copy of the table follows the stream at each of these step sizes.
STEP_SIZES = (0.0, 0.15, 0.6, 2.0, 6.0)
_ERROR_MEMORY = 0.999
_LEAF_DAMPING = 1.0
_SURVEY_EVERY = 16
_STUMPS_A_TURN = 4
_WIDEST_LOG_ODDS = 30.0


@lean_kernel
def _bin_of(slot: int, value: float, offsets: Array, edges: Array) -> int:
    low = offsets[slot]
    size = offsets[slot + 1] - offsets[slot]
    while size > 1:
        half = size >> 1
        low += half * (value > edges[np.uint64(low + half - 1)])
        size -= half
    return low  # type: ignore[no-any-return]


@lean_kernel
def bin_columns(starts: Array, values: Array, offsets: Array, edges: Array, bins: Array) -> None:
    """One pass for each edge, which the processor runs many values at a time."""
    for slot in range(len(starts) - 1):
        slot_values = values[starts[slot] : starts[slot + 1]]
        slot_bins = bins[starts[slot] : starts[slot + 1]]
        slot_bins[:] = offsets[slot]
        for edge in edges[offsets[slot] : offsets[slot + 1] - 1]:
            for cell in range(len(slot_values)):
                slot_bins[cell] += slot_values[cell] > edge


@lean_kernel
def _find_slopes(fit: Fit, factor: float, slopes: Array) -> tuple[float, float]:
    """Multiplies all odds, and finds each row's pull and curve, and their sums."""
    odds = fit.fitted
    pulls = slopes[0]
    curves = slopes[1]
    for row in range(len(odds)):
        odds[row] *= factor
    find_slopes(fit, pulls, curves)
    all_pull = all_curve = 0.0
    for row in range(len(odds)):
        all_pull = all_pull + pulls[row]
        all_curve = all_curve + curves[row]
    return all_pull, all_curve


@lean_kernel
def _best_stump(
    sums: Array, low: int, high: int, pull: float, curve: float
) -> tuple[float, int, float, float, float]:
    """For one feature: the gain, the last left bin, and the left, right and absent leaves."""
    held_pull = held_curve = left_pull = left_curve = 0.0
    for at in range(low, high):
        held_pull = held_pull + sums[at, 0]
        held_curve = held_curve + sums[at, 1]
    absent = (pull - held_pull) / (curve - held_curve + _LEAF_DAMPING)
    best = (-1.0, low, 0.0, 0.0, absent)
    for at in range(low, high):
        left_pull = left_pull + sums[at, 0]
        left_curve = left_curve + sums[at, 1]
        left = left_pull / (left_curve + _LEAF_DAMPING)
        right = (held_pull - left_pull) / (held_curve - left_curve + _LEAF_DAMPING)
        gain = left * left_pull + right * (held_pull - left_pull) + absent * (pull - held_pull)
        if gain > best[0]:
            best = (gain, at, left, right, absent)
    return best


@kernel
def boost(
    columns: tuple[Array, ...],
    offsets: Array,
    fit: Fit,
    rounds: int,
    learning_rate: float,
    table: Array,
) -> None:
    """Adds stumps by Newton steps on log loss.

    Most turns measure only the feature that promised the most when it was last measured.
    """
    starts, rows, bins = columns
    odds = fit.fitted
    sums = np.empty((len(table), 2))
    slopes = np.empty((2, len(odds)))
    gains = np.zeros(len(offsets) - 1)
    steps = np.empty(len(table))
    shift = 0.0
    added = 0
    survey_at = 0
    while added < rounds and len(gains):
        pull, curve = _find_slopes(fit, np.exp(shift), slopes)
        first = place_of_largest(gains)
        stop = first + 1
        if added >= survey_at:
            first = 0
            stop = len(gains)
            survey_at = added + min(added + 2, _SURVEY_EVERY)
        sums[offsets[first] : offsets[stop]] = 0
        for cell in range(np.uint64(starts[first]), np.uint64(starts[stop])):
            entry = np.uint32(bins[cell])
            row = np.uint32(rows[cell])
            sums[entry, 0] += slopes[0, row]
            sums[entry, 1] += slopes[1, row]
        for slot in range(first, stop):
            gains[slot] = _best_stump(sums, offsets[slot], offsets[slot + 1], pull, curve)[0]
        slot = first + place_of_largest(gains[first:stop])
        low = offsets[slot]
        high = offsets[slot + 1]
        steps[low:high] = shift = 0.0
        for _ in range(min(_STUMPS_A_TURN, rounds - added)):
            _, last_left, left, right, absent = _best_stump(sums, low, high, pull, curve)
            absent = learning_rate * min(max(absent, -4.0), 4.0)
            shift = shift + absent
            pull = pull - absent * curve
            added = added + 1
            for at in range(low, high):
                step = learning_rate * min(max(left if at <= last_left else right, -4.0), 4.0)
                steps[at] += step - absent
                # What the sums would be after this stump, if the loss were a parabola.
                sums[at, 0] -= step * sums[at, 1]
                pull -= (step - absent) * sums[at, 1]
            gains[slot] = _best_stump(sums, low, high, pull, curve)[0]
            if place_of_largest(gains) != slot:
                break
        table[0] += shift
        for at in range(low, high):
            table[at] = table[at] + steps[at]
            steps[at] = np.exp(steps[at])
        for cell in range(np.uint64(starts[slot]), np.uint64(starts[slot + 1])):
            odds[np.uint32(rows[cell])] *= steps[np.uint32(bins[cell])]
    _find_slopes(fit, np.exp(shift), slopes)


@lean_kernel
def follow(
    rows: tuple[Array, ...],
    offsets: Array,
    edges: Array,
    tables: Array,
    errors: Array,
    per_class: Array,
    is_balanced: bool,
    scratch: tuple[Array, Array],
    out: tuple[Array, ...],
) -> None:
    """Predicts each row with the copy that has erred least of late, then steps every copy.

    `tables[entry, column, copy]` has one column for two classes, and otherwise one per class.
    `per_class` holds the counts, then the weights. `room` is for one row's entries, and its
    chances by column and copy.
    """
    indptr, slots, values, labels, weights = rows
    probabilities, contributions = out
    width = tables.shape[1]
    classes = probabilities.shape[1]
    copies = len(STEP_SIZES)
    entries, chances = scratch
    for row in range(len(labels)):
        first = indptr[row]
        count = indptr[row + 1] - indptr[row]
        for at in range(count):
            slot = slots[first + at]
            entries[at] = -1 if slot < 0 else _bin_of(slot, values[first + at], offsets, edges)
        entries[count] = 0
        chosen = place_of_least(errors)
        for column in range(width):
            for copy in range(copies):
                total = 0.0
                for entry in entries[: count + 1]:
                    total += tables[entry, column, copy] if entry >= 0 else 0.0
                total = min(max(total, -_WIDEST_LOG_ODDS), _WIDEST_LOG_ODDS)
                chances[column, copy] = 1 / (1 + np.exp(-total))

        row_probabilities = probabilities[row]
        total = 0.0
        for label in range(classes):
            chance = chances[0 if width == 1 else label, chosen]
            chance = 1 - chance if width == 1 and label == 0 else chance
            row_probabilities[label] = (
                chance / (per_class[0, label] + 1) if is_balanced else chance * per_class[1, label]
            )
            total += row_probabilities[label]
        for label in range(classes):
            row_probabilities[label] /= total
        if len(contributions):
            predicted = place_of_largest(row_probabilities)
            column, sign = (0, 2 * predicted - 1) if width == 1 else (predicted, 1)
            for at in range(count):
                if entries[at] >= 0:
                    contributions[first + at] = sign * tables[entries[at], column, chosen]

        if labels[row] < 0:
            continue
        per_class[0, labels[row]] += 1
        for copy in range(copies):
            errors[copy] *= _ERROR_MEMORY
            for column in range(width):
                error = (labels[row] == (1 if width == 1 else column)) - chances[column, copy]
                errors[copy] += weights[row] * error * error
                step = np.rint(STEP_SIZES[copy] * weights[row] * error / (count + 1) * GRID) / GRID
                for entry in entries[: count + 1]:
                    tables[entry, column, copy] += step
