"""Credits each step down a tree to the feature that decided it."""

import sys
from typing import NamedTuple

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_boost.inputs import Inputs
from streamlearn_boost.predictor import Forest, TreeRows, TreeScratch, child_of, load_row

_LARGEST = sys.float_info.max


class Credits(NamedTuple):
    columns: Array
    """For each row, the column to explain."""
    factors: Array
    """For each row, what to multiply its credits by. 0 leaves it out."""
    cell_groups: Array
    input_groups: Array
    """A cell and an input of the same field share a number, so `not red` is credited to `blue`."""
    by_input: Array
    by_cell: Array


@lean_kernel
def _share_out_slants(inputs: Inputs, scratch: TreeScratch, by_input: Array) -> None:
    """Among the numbers that pull the slant to its side."""
    for slant in range(len(inputs.slants)):
        side = 1.0 if scratch.inputs[len(inputs.slots) + slant] > 0 else -1.0
        total = 1e-300
        for number in range(len(inputs.slanted)):
            total += max(side * inputs.slants[slant, number] * scratch.scores[number], 0.0)
        for number in range(len(inputs.slanted)):
            share = max(side * inputs.slants[slant, number] * scratch.scores[number], 0.0) / total
            by_input[inputs.slanted[number]] += share * by_input[len(inputs.slots) + slant]


@lean_kernel
def explain(
    rows: TreeRows, inputs: Inputs, forest: Forest, scratch: TreeScratch, credits: Credits
) -> None:
    """By the model as it was fitted, without the nudges since."""
    by_input = credits.by_input
    for row in range(len(rows.learn)):
        if not abs(credits.factors[row]) > 0:
            continue
        load_row(rows, row, inputs, scratch)
        column = credits.columns[row]
        by_input[:] = 0.0
        for number in range(forest.trees.shape[1]):
            tree = forest.trees[column, number]
            node = 0
            while tree[node]["left"]:
                child = child_of(tree[node], scratch.inputs)
                by_input[tree[node]["input"]] += tree[child]["value"] - tree[node]["value"]
                node = child
        _share_out_slants(inputs, scratch, by_input)
        for number in range(len(inputs.slanted) if forest.tuning[0]["slope"] else 0):
            push = forest.tuning[0]["slope"] * inputs.slants[0, number] * scratch.scores[number]
            by_input[inputs.slanted[number]] += push
        for cell in range(rows.indptr[row], rows.indptr[row + 1]):
            push = forest.terms[rows.entries[cell], column, 0] if rows.entries[cell] > 0 else 0.0
            if credits.cell_groups[cell] >= 0:
                for number in range(len(inputs.slots)):
                    push += by_input[number] * (
                        credits.input_groups[number] == credits.cell_groups[cell]
                    )
            elif rows.inputs[cell] >= 0:
                push += by_input[rows.inputs[cell]]
            push *= credits.factors[row]
            credits.by_cell[cell] = 0.0 if np.isnan(push) else min(max(push, -_LARGEST), _LARGEST)
