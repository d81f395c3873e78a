"""Predicts with the trees, and nudges their leaves with every row between refits."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, inlined, lean_kernel
from streamlearn_boost.extremes import place_of_least
from streamlearn_boost.inputs import Inputs, standard_score
from streamlearn_boost.loss import LOG_LOSS
from streamlearn_boost.window import GRID

# A copy of the leaves follows the stream at each of these step sizes.
STEP_SIZES = (0.0, 0.05, 0.3, 1.5, 6.0)
COPIES = len(STEP_SIZES)
_WIDEST_LOG_ODDS = 30.0
# Log loss curves at most a quarter as much as squared loss, so a regression takes smaller steps.
_REGRESSION_STEP = 0.2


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
    inputs: Array
    """For each cell, its input or -1."""
    entries: Array
    """For each cell, its entry in `terms`: -1 for a number, and -2 for an unknown category."""
    values: Array
    learn: Array
    targets: Array
    weights: Array


class TreeAnswers(NamedTuple):
    outputs: Array
    """By row and column: a chance, or a regression's value."""
    errors: Array
    """How wrong each row that is learned was."""


class TreeScratch(NamedTuple):
    inputs: Array
    scores: Array
    reached: Array
    """By column and tree, the row's leaf."""
    outputs: Array
    """By column and copy."""
    steps: Array


def scratch_for(inputs: Inputs, forest: Forest) -> TreeScratch:
    return TreeScratch(
        np.full(len(inputs.slots) + len(inputs.slants), np.nan),
        np.zeros(len(inputs.slanted)),
        np.zeros(forest.trees.shape[:2], np.uint8),
        np.zeros((len(forest.trees), COPIES)),
        np.zeros(COPIES),
    )


@lean_kernel
def load_row(rows: TreeRows, row: int, inputs: Inputs, scratch: TreeScratch) -> None:
    values = scratch.inputs
    for number in range(len(inputs.slots)):
        values[number] = np.nan
    for cell in range(rows.indptr[row], rows.indptr[row + 1]):
        if rows.inputs[cell] >= 0:
            values[rows.inputs[cell]] = rows.values[cell] if rows.entries[cell] == -1 else 1.0
    for number in range(len(inputs.slanted)):
        value = values[inputs.slanted[number]]
        scratch.scores[number] = standard_score(
            value, inputs.centres[number], inputs.scales[number]
        )
    for slant in range(len(inputs.slants)):
        total = 0.0
        for number in range(len(inputs.slanted)):
            total += inputs.slants[slant, number] * scratch.scores[number]
        values[len(inputs.slots) + slant] = total


@inlined
def child_of(node: Array, values: Array) -> int:
    value = values[np.uint32(node["input"])]
    return int(
        node["left"]
        + ((value > node["threshold"]) | (np.isnan(value) & node["missing_goes_right"]))
    )


@lean_kernel
def _predict(rows: TreeRows, row: int, forest: Forest, scratch: TreeScratch) -> None:
    tuning = forest.tuning[0]
    for column in range(len(forest.trees)):
        totals = scratch.outputs[column]
        for copy in range(COPIES):
            totals[copy] = forest.terms[0, column, copy]
        for entry in rows.entries[rows.indptr[row] : rows.indptr[row + 1]]:
            for copy in range(COPIES if entry > 0 else 0):
                totals[copy] += forest.terms[entry, column, copy]
        for number in range(forest.trees.shape[1]):
            tree = forest.trees[column, number]
            node = np.uint32(0)
            while tree[node]["left"]:
                node = np.uint32(child_of(tree[node], scratch.inputs))
            scratch.reached[column, number] = node
            for copy in range(COPIES):
                totals[copy] += forest.leaves[column, number, node, copy]
        for copy in range(COPIES):
            if tuning["loss"] == LOG_LOSS:
                log_odds = min(max(totals[copy], -_WIDEST_LOG_ODDS), _WIDEST_LOG_ODDS)
                totals[copy] = 1 / (1 + np.exp(-log_odds))
            elif tuning["slope"]:
                totals[copy] += tuning["slope"] * scratch.inputs[-1]


@lean_kernel
def _learn(rows: TreeRows, row: int, forest: Forest, scratch: TreeScratch, chosen: int) -> float:
    tuning = forest.tuning[0]
    width = len(forest.trees)
    entries = rows.entries[rows.indptr[row] : rows.indptr[row + 1]]
    count = 1 + forest.trees.shape[1]
    for entry in entries:
        count += entry > 0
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
            forest.errors[copy] += rows.weights[row] * pull * (2 * error - pull)
            scratch.steps[copy] = np.rint(STEP_SIZES[copy] * pull * share * GRID) / GRID
            forest.terms[0, column, copy] += scratch.steps[copy]
        for entry in entries:
            for copy in range(COPIES if entry > 0 else 0):
                forest.terms[entry, column, copy] += scratch.steps[copy]
        for number in range(forest.trees.shape[1]):
            for copy in range(COPIES):
                forest.leaves[column, number, scratch.reached[column, number], copy] += (
                    scratch.steps[copy]
                )
    return wrong


@lean_kernel
def follow(
    rows: TreeRows, inputs: Inputs, forest: Forest, scratch: TreeScratch, answers: TreeAnswers
) -> None:
    """Predicts each row with the copy that has erred least of late, then steps every copy."""
    for row in range(len(rows.learn)):
        load_row(rows, row, inputs, scratch)
        _predict(rows, row, forest, scratch)
        chosen = place_of_least(forest.errors)
        for column in range(len(forest.trees)):
            answers.outputs[row, column] = scratch.outputs[column, chosen]
        if rows.learn[row]:
            answers.errors[row] = _learn(rows, row, forest, scratch, chosen)
