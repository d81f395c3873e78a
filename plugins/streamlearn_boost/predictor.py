"""Predicts with the trees, and nudges their leaves with every row between refits."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, kernel, lean_kernel
from streamlearn_boost.extremes import place_of_largest, place_of_least
from streamlearn_boost.inputs import Inputs, standard_score
from streamlearn_boost.loss import LOG_LOSS, QUANTILE, SQUARED, number_slopes
from streamlearn_boost.window import GRID

# A copy of the leaves follows the stream at each of these step sizes.
STEP_SIZES = (0.0, 0.05, 0.3, 1.5, 6.0)
COPIES = len(STEP_SIZES)
_WIDEST_LOG_ODDS = 30.0
# Log loss curves at most a quarter as much as squared loss, so a regression takes smaller steps.
_REGRESSION_STEP = 0.2
_FARTHEST = 100.0
BLOCK = 128
"""So many rows go down a tree together, in loops with no branch, which the compiler vectorises."""


class Forest(NamedTuple):
    """A column is a class. Two classes share one, and a regression has one."""

    trees: Array
    """By column, tree and node."""
    leaves: Array
    """By column, tree, node and copy."""
    terms: Array
    """By entry, column and copy: the bias, then what each category or token adds on its own."""
    errors: Array
    """Each copy's recent squared error."""
    tuning: Array
    """One TUNING."""


TUNING = np.dtype(
    [
        ("loss", "i8"),
        # The share of the errors that outlasts a row.
        ("memory", "f8"),
        # A regression's targets are fitted as standard scores.
        ("centre", "f8"),
        ("scale", "f8"),
        ("reach", "f8"),
        # A regression starts from this much of its slant.
        ("slope", "f8"),
    ]
)


class TreeRows(NamedTuple):
    indptr: Array
    indices: Array
    inputs: Array
    """For each feature, its input or -1."""
    entries: Array
    """For each feature, its entry in `terms`: -1 for a number, and -2 for an unknown category."""
    has_terms: bool
    """Whether any feature has an entry."""
    values: Array
    predict: Array
    learn: Array
    targets: Array
    weights: Array
    quantile: float


class TreeAnswers(NamedTuple):
    outputs: Array
    """By row and column: a chance, or a regression's value."""
    errors: Array
    """How wrong each row that is learned was."""
    nudges: Array
    """To explain, and otherwise empty: by row and input, what its splits have gained since the
    fit. They are of the most probable column, as the next are."""
    terms: Array
    """By cell."""


class TreeScratch(NamedTuple):
    rows: Array
    """Those of the block. The next four have a last axis for them."""
    inputs: Array
    scores: Array
    by_node: Array
    """For working, with two rows for each node of a tree."""
    reached: Array
    """By column and tree, each one's leaf, as a place among the column's flattened `leaves`."""
    outputs: Array
    """Of one row, by column and copy."""
    steps: Array
    moved: Array
    """By node of one tree."""


class TreeModel(NamedTuple):
    inputs: Inputs
    forest: Forest
    leaves: Array
    """A view of the forest's, with one row for each column."""
    scratch: TreeScratch


def scratch_for(inputs: Inputs, forest: Forest) -> TreeScratch:
    return TreeScratch(
        np.empty(BLOCK, np.int64),
        np.empty((len(inputs.slots) + len(inputs.slants), BLOCK)),
        np.empty((len(inputs.slanted), BLOCK)),
        np.empty((2 * forest.trees.shape[2], BLOCK)),
        # An odd width, or the trees' rows would compete for a few lines of the processor's cache.
        np.empty((*forest.trees.shape[:2], BLOCK + 17), np.uint32),
        np.zeros((len(forest.trees), COPIES)),
        np.zeros(COPIES),
        np.zeros(forest.trees.shape[2]),
    )


@lean_kernel
def load_block(rows: TreeRows, count: int, inputs: Inputs, scratch: TreeScratch) -> None:
    """Works out the inputs of the first `count` of `scratch.rows`."""
    values = scratch.inputs
    for number in range(len(values)):
        for place in range(count):
            values[number, place] = np.nan if number < len(inputs.slots) else 0.0
    for place in range(count):
        row = scratch.rows[place]
        for cell in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            feature = np.uint32(rows.indices[cell])
            if rows.inputs[feature] >= 0:
                value = rows.values[cell] if rows.entries[feature] == -1 else 1.0
                values[np.uint32(rows.inputs[feature]), place] = value
    for number in range(len(inputs.slanted)):
        given, scores = values[inputs.slanted[number]], scratch.scores[number]
        centre, scale = inputs.centres[number], inputs.scales[number]
        for place in range(count):
            scores[place] = standard_score(given[place], centre, scale)
        for slant in range(len(inputs.slants)):
            totals, weight = values[len(inputs.slots) + slant], inputs.slants[slant, number]
            for place in range(count):
                totals[place] += weight * scores[place]


@lean_kernel
def _choose(node: Array, values: Array, left: Array, right: Array, count: int, out: Array) -> None:
    """For each row, what is in `left` or `right`. A missing value fails either comparison."""
    threshold = node["threshold"]
    if node["missing_goes_right"]:
        for place in range(count):
            one, other = left[place], right[place]
            out[place] = one if values[place] <= threshold else other
    else:
        for place in range(count):
            one, other = left[place], right[place]
            out[place] = other if values[place] > threshold else one


@lean_kernel
def _row_of(tree: Array, node: int | np.int64) -> int:
    """In `by_node`. A leaf's is in the second half, which holds the same for every tree."""
    return int(node + len(tree) * (tree[node]["left"] == 0))


@lean_kernel
def _route_block(forest: Forest, count: int, scratch: TreeScratch) -> None:
    """From the leaves up: each node takes, for each row, the leaf that one of its children has."""
    size = forest.trees.shape[2]
    by_node = scratch.by_node
    for node in range(size):
        for place in range(count):
            by_node[size + node, place] = node * COPIES
    for column in range(len(forest.trees)):
        for number in range(forest.trees.shape[1]):
            tree = forest.trees[column, number]
            for node in range(size - 1, -1, -1):
                left = np.int64(tree[node]["left"])
                if left:
                    one, other = by_node[_row_of(tree, left)], by_node[_row_of(tree, left + 1)]
                    values = scratch.inputs[tree[node]["input"]]
                    _choose(tree[node], values, one, other, count, by_node[node])
            leaves, reached = by_node[_row_of(tree, np.int64(0))], scratch.reached[column, number]
            for place in range(count):
                reached[place] = np.int32(leaves[place]) + np.int32(number * size * COPIES)


@lean_kernel
def _cells_with_terms(rows: TreeRows, row: int) -> tuple[int, int]:
    """The range of those that may have an entry."""
    return rows.indptr[row], rows.indptr[row + rows.has_terms]


@lean_kernel
def _predict(
    rows: TreeRows, place: int, copy: int, forest: Forest, leaves: Array, scratch: TreeScratch
) -> None:
    tuning = forest.tuning[0]
    first, stop = _cells_with_terms(rows, scratch.rows[place])
    for column in range(len(forest.trees)):
        total = forest.terms[0, column, copy]
        for feature in rows.indices[first:stop]:
            if rows.entries[feature] > 0:
                total += forest.terms[rows.entries[feature], column, copy]
        for number in range(forest.trees.shape[1]):
            total += leaves[column, scratch.reached[column, number, place] + np.uint32(copy)]
        if tuning["loss"] == LOG_LOSS:
            total = 1 / (1 + np.exp(-min(max(total, -_WIDEST_LOG_ODDS), _WIDEST_LOG_ODDS)))
        elif tuning["slope"]:
            total += tuning["slope"] * scratch.inputs[-1, place]
        scratch.outputs[column, copy] = total


@lean_kernel
def _learn(
    rows: TreeRows, place: int, chosen: int, forest: Forest, leaves: Array, scratch: TreeScratch
) -> float:
    row = scratch.rows[place]
    tuning = forest.tuning[0]
    width = len(forest.trees)
    first, stop = _cells_with_terms(rows, row)
    count = 1 + forest.trees.shape[1]
    for feature in rows.indices[first:stop]:
        count += rows.entries[feature] > 0
    share = rows.weights[row] / count
    for copy in range(COPIES):
        forest.errors[copy] *= tuning["memory"]
    if tuning["loss"] != LOG_LOSS:
        share = min(rows.weights[row], 1.5) * _REGRESSION_STEP / count
    wrong = 0.0
    for column in range(width):
        if tuning["loss"] == LOG_LOSS:
            target = 1.0 if rows.targets[row] == (1 if width == 1 else column) else 0.0
        else:
            target = min(max((rows.targets[row] - tuning["centre"]) / tuning["scale"], -1e9), 1e9)
        wrong = max(wrong, abs(target - scratch.outputs[column, chosen]))
        for copy in range(COPIES):
            error = target - scratch.outputs[column, copy]
            pull = min(max(error, -tuning["reach"]), tuning["reach"])
            loss = pull * (2 * error - pull)
            if tuning["loss"] == QUANTILE:
                capped = min(max(error, -_FARTHEST * tuning["reach"]), _FARTHEST * tuning["reach"])
                pull = number_slopes(QUANTILE, error, tuning["reach"], rows.quantile)[0]
                loss = pull * capped
            elif tuning["loss"] == SQUARED:
                loss = pull * pull
            forest.errors[copy] += rows.weights[row] * loss
            scratch.steps[copy] = np.rint(STEP_SIZES[copy] * pull * share * GRID) / GRID
            forest.terms[0, column, copy] += scratch.steps[copy]
        for feature in rows.indices[first:stop]:
            entry = rows.entries[feature]
            for copy in range(COPIES if entry > 0 else 0):
                forest.terms[entry, column, copy] += scratch.steps[copy]
        # The first copy stands still. A tuple stays in registers, where an array would not.
        steps = scratch.steps[1], scratch.steps[2], scratch.steps[3], scratch.steps[4]
        for number in range(forest.trees.shape[1]):
            leaf = scratch.reached[column, number, place]
            for copy in range(1, COPIES):
                leaves[column, leaf + np.uint32(copy)] += steps[copy - 1]
    return wrong


@lean_kernel
def _note_reasons(
    rows: TreeRows,
    place: int,
    copy: int,
    forest: Forest,
    scratch: TreeScratch,
    answers: TreeAnswers,
) -> None:
    """The parts of an explanation that the next row to be learned will change."""
    row = scratch.rows[place]
    column = place_of_largest(answers.outputs[row])
    first, stop = _cells_with_terms(rows, row)
    for cell in range(first, stop):
        entry = rows.entries[rows.indices[cell]]
        if entry > 0:
            answers.terms[cell] = forest.terms[entry, column, copy]
    size = forest.trees.shape[2]
    for number in range(forest.trees.shape[1] if copy else 0):
        leaf = scratch.reached[column, number, place] // COPIES - number * size
        tree, leaves = forest.trees[column, number], forest.leaves[column, number]
        _credit_nudges(tree, leaves[:, copy], leaf, scratch.moved, answers.nudges[row])


@lean_kernel
def _credit_nudges(tree: Array, leaves: Array, leaf: int, moved: Array, by_input: Array) -> None:
    """From the leaves up. A node has moved by the mean of its children, weighed as at the fit."""
    on_the_path = leaf
    for number in range(len(tree) - 1, -1, -1):
        node = tree[number]
        left = np.int64(node["left"])
        if not left:
            moved[number] = leaves[number] - node["value"]
            continue
        apart = tree[left]["value"] - tree[left + 1]["value"]
        share = (node["value"] - tree[left + 1]["value"]) / apart if abs(apart) > 1e-9 else 0.5
        moved[number] = share * moved[left] + (1 - share) * moved[left + 1]
        if left <= on_the_path <= left + 1:
            by_input[node["input"]] += moved[on_the_path] - moved[number]
            on_the_path = number


@lean_kernel
def follow(rows: TreeRows, model: TreeModel, answers: TreeAnswers) -> None:
    """Predicts each row with the copy that has erred least of late, then steps every copy."""
    inputs, forest, leaves, scratch = model
    for first in range(0, len(rows.learn), BLOCK):
        count = min(BLOCK, len(rows.learn) - first)
        for place in range(count):
            scratch.rows[place] = first + place
        load_block(rows, count, inputs, scratch)
        _route_block(forest, count, scratch)
        for place in range(count):
            row = first + place
            chosen = place_of_least(forest.errors)
            for copy in range(COPIES):
                if rows.learn[row] or copy == chosen:
                    _predict(rows, place, copy, forest, leaves, scratch)
            for column in range(len(forest.trees)):
                answers.outputs[row, column] = scratch.outputs[column, chosen]
            if len(answers.nudges) and rows.predict[row]:
                _note_reasons(rows, place, chosen, forest, scratch, answers)
            if rows.learn[row]:
                answers.errors[row] = _learn(rows, place, chosen, forest, leaves, scratch)


@kernel
def class_chances(outputs: Array, class_count: int) -> Array:
    """They add up to 1. Two classes have shared one column of `outputs`."""
    chances = np.empty((len(outputs), class_count))
    for row in range(len(outputs)):
        total = 0.0
        for column in range(class_count):
            if outputs.shape[1] > 1:
                chances[row, column] = outputs[row, column]
            else:
                chances[row, column] = outputs[row, 0] if column else 1 - outputs[row, 0]
            total += chances[row, column]
        for column in range(class_count):
            chances[row, column] /= total
    return chances
