"""The arithmetic of the adaptive variant.

Stumps on one feature add up to one table with an entry per bin, so a model is a single array:
entry 0 is the bias, and feature `f` has the entries `offsets[f]:offsets[f + 1]`. `edges[i]` is
the largest value in bin `i`. A category or token has one bin.
"""

import numpy as np

from streamlearn import kernel
from streamlearn_boost.window import GRID, Array

# Between refits, a copy of the table follows the stream at each of these step sizes.
STEP_SIZES = (0.0, 0.15, 0.6, 2.0, 6.0)
_ERROR_MEMORY = 0.999
_LEAF_DAMPING = 1.0
_RIDGE, _RIDGE_SWEEPS = 2.0, 3
_WIDEST_LOG_ODDS = 30.0


@kernel
def _bin_of(slot: int, value: float, offsets: Array, edges: Array) -> int:
    low, size = offsets[slot], offsets[slot + 1] - offsets[slot]
    while size > 1:
        half = size >> 1
        low += half * (value > edges[np.uint64(low + half - 1)])
        size -= half
    return low  # type: ignore[no-any-return]


@kernel
def bin_columns(starts: Array, values: Array, offsets: Array, edges: Array, bins: Array) -> None:
    for slot in range(len(starts) - 1):
        for cell in range(starts[slot], starts[slot + 1]):
            bins[cell] = _bin_of(slot, values[cell], offsets, edges)


@kernel
def _best_stump(
    sums: Array, offsets: Array, pull: float, curve: float, leaves: Array
) -> tuple[int, int]:
    """The feature and last left bin that cut the loss most. `leaves`: left, right and absent."""
    best_gain, best_slot, best_bin = pull * pull / (curve + _LEAF_DAMPING), -1, -1
    leaves[:] = pull / (curve + _LEAF_DAMPING)
    for slot in range(len(offsets) - 1):
        held_pull = held_curve = left_pull = left_curve = 0.0
        for at in range(offsets[slot], offsets[slot + 1]):
            held_pull, held_curve = held_pull + sums[at, 0], held_curve + sums[at, 1]
        absent = (pull - held_pull) / (curve - held_curve + _LEAF_DAMPING)
        for at in range(offsets[slot], offsets[slot + 1]):
            left_pull, left_curve = left_pull + sums[at, 0], left_curve + sums[at, 1]
            left = left_pull / (left_curve + _LEAF_DAMPING)
            right = (held_pull - left_pull) / (held_curve - left_curve + _LEAF_DAMPING)
            gain = left * left_pull + right * (held_pull - left_pull) + absent * (pull - held_pull)
            if gain > best_gain:
                best_gain, best_slot, best_bin = gain, slot, at
                leaves[0], leaves[1], leaves[2] = left, right, absent
    return best_slot, best_bin


@kernel
def boost(
    columns: tuple[Array, ...],
    row_bins: tuple[Array, ...],
    offsets: Array,
    targets: Array,
    rounds: int,
    learning_rate: float,
    table: Array,
    odds: Array,
) -> None:
    """Adds stumps by Newton steps on log loss. Keeping each row's odds spares an exp per row."""
    starts, rows, bins = columns
    indptr, bins_by_row = row_bins
    sums, leaves = np.empty((len(table), 2)), np.empty(3)
    for _ in range(rounds):
        sums[:] = 0
        all_pull = all_curve = 0.0
        for row in range(len(targets)):
            chance = odds[row] / (1 + odds[row])
            pull, curve = targets[row] - chance, chance * (1 - chance)
            all_pull, all_curve = all_pull + pull, all_curve + curve
            for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                entry = np.uint32(bins_by_row[cell])
                sums[entry, 0] += pull
                sums[entry, 1] += curve
        slot, last_left = _best_stump(sums, offsets, all_pull, all_curve, leaves)
        for side in range(3):
            leaves[side] = learning_rate * min(max(leaves[side], -4.0), 4.0)
        left, right, absent = leaves[0] - leaves[2], leaves[1] - leaves[2], leaves[2]
        table[0] += absent
        factor = np.exp(absent)
        for row in range(len(odds)):
            odds[row] = min(max(odds[row] * factor, 1e-100), 1e100)
        if slot >= 0:
            for at in range(offsets[slot], offsets[slot + 1]):
                table[at] += left if at <= last_left else right
            leaves[0], leaves[1] = np.exp(left), np.exp(right)
            for cell in range(np.uint64(starts[slot]), np.uint64(starts[slot + 1])):
                odds[np.uint32(rows[cell])] *= leaves[np.uint32(bins[cell] > last_left)]


@kernel
def spread(
    columns: tuple[Array, ...], offsets: Array, targets: Array, table: Array, odds: Array
) -> None:
    """Gives every category and token a small ridge-penalised weight.

    Text holds thousands of weak clues, far more than there are rounds.
    """
    starts, rows, _ = columns
    extra = np.zeros(len(offsets) - 1)
    for _sweep in range(_RIDGE_SWEEPS):
        for slot in range(len(extra)):
            if offsets[slot + 1] - offsets[slot] > 1:
                continue
            pull, curve = -_RIDGE * extra[slot], _RIDGE
            for row in rows[starts[slot] : starts[slot + 1]]:
                chance = odds[row] / (1 + odds[row])
                pull, curve = pull + targets[row] - chance, curve + chance * (1 - chance)
            step = min(max(pull / curve, -1.0), 1.0)
            extra[slot] += step
            table[offsets[slot]] += step
            factor = np.exp(step)
            for row in rows[starts[slot] : starts[slot + 1]]:
                odds[row] = min(max(odds[row] * factor, 1e-100), 1e100)


@kernel
def follow(
    rows: tuple[Array, ...],
    offsets: Array,
    edges: Array,
    tables: Array,
    errors: Array,
    per_class: Array,
    is_balanced: bool,
    out: tuple[Array, ...],
) -> None:
    """Predicts each row with the copy that has erred least of late, then steps every copy.

    `tables[entry, column, copy]` has one column for two classes, and otherwise one per class.
    `per_class` holds the counts, then the weights.
    """
    indptr, slots, values, labels = rows
    probabilities, contributions = out
    width, classes, copies = tables.shape[1], probabilities.shape[1], len(STEP_SIZES)
    entries, chances = np.zeros(len(slots) + 1, np.int64), np.empty((width, copies))
    for row in range(len(labels)):
        first, count = indptr[row], indptr[row + 1] - indptr[row]
        for at in range(count):
            slot = slots[first + at]
            entries[at] = -1 if slot < 0 else _bin_of(slot, values[first + at], offsets, edges)
        entries[count] = 0
        chosen = errors.argmin()
        for column in range(width):
            for copy in range(copies):
                total = 0.0
                for entry in entries[: count + 1]:
                    total += tables[entry, column, copy] if entry >= 0 else 0.0
                total = min(max(total, -_WIDEST_LOG_ODDS), _WIDEST_LOG_ODDS)
                chances[column, copy] = 1 / (1 + np.exp(-total))

        own, total = probabilities[row], 0.0
        for label in range(classes):
            chance = chances[0 if width == 1 else label, chosen]
            chance = 1 - chance if width == 1 and label == 0 else chance
            own[label] = (
                chance / (per_class[0, label] + 1) if is_balanced else chance * per_class[1, label]
            )
            total += own[label]
        for label in range(classes):
            own[label] /= total
        if len(contributions):
            predicted = own.argmax()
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
                errors[copy] += error * error
                step = np.rint(STEP_SIZES[copy] * error / (count + 1) * GRID) / GRID
                for entry in entries[: count + 1]:
                    tables[entry, column, copy] += step


@kernel
def by_row(columns: tuple[Array, ...], cursor: Array, out: Array) -> None:
    _, rows, bins = columns
    for cell in range(len(rows)):
        out[cursor[rows[cell]]] = bins[cell]
        cursor[rows[cell]] += 1
