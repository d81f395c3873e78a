"""Credits each step down a tree to the feature that decided it."""

import sys
from typing import NamedTuple

import numpy as np

from streamlearn import Array, inlined, kernel, lean_kernel
from streamlearn_boost.extremes import place_of_largest
from streamlearn_boost.inputs import Inputs
from streamlearn_boost.predictor import BLOCK, Forest, TreeModel, TreeRows, TreeScratch, load_block

_LARGEST = sys.float_info.max


class Credits(NamedTuple):
    columns: Array
    """For each row, the column to explain."""
    factors: Array
    """For each row, what to multiply its credits by. 0 leaves it out."""
    feature_accounts: Array
    input_accounts: Array
    """The input under which each is credited, or -1. A category's values share one account, so
    `not red` is credited to `blue`."""
    by_account: Array
    """By account and row of the block. One more row, the last, is for working."""
    nudges: Array
    """By row and input."""
    by_cell: Array
    """It holds the terms to begin with."""


@kernel
def directions(
    outputs: Array, predict: Array, scale: float, is_binary: bool
) -> tuple[Array, Array]:
    """The `columns` and `factors` of Credits that point to the most probable class."""
    columns = np.empty(len(outputs), np.int64)
    factors = np.empty(len(outputs))
    for row in range(len(outputs)):
        columns[row] = place_of_largest(outputs[row])
        is_negative = is_binary and not outputs[row, 0] > 0.5
        factors[row] = predict[row] * (-scale if is_negative else scale)
    return columns, factors


@lean_kernel
def _credit_steps(tree: Array, count: int, scratch: TreeScratch, credits: Credits) -> None:
    """From the root down. `is_at` holds 1 for the rows that come to a node, and 0 for others."""
    is_at = scratch.by_node
    for place in range(count):
        is_at[0, place] = 1.0
    for number in range(len(tree)):
        node = tree[number]
        left = np.int64(node["left"])
        if not left:
            continue
        values, threshold = scratch.inputs[node["input"]], node["threshold"]
        here, at_left, at_right = is_at[number], is_at[left], is_at[left + 1]
        if node["missing_goes_right"]:
            for place in range(count):
                at_right[place] = here[place] * (0.0 if values[place] <= threshold else 1.0)
        else:
            for place in range(count):
                at_right[place] = here[place] * (1.0 if values[place] > threshold else 0.0)
        account = credits.by_account[credits.input_accounts[node["input"]]]
        left_step = tree[left]["value"] - node["value"]
        right_step = tree[left + 1]["value"] - node["value"]
        for place in range(count):
            goes_right = at_right[place]
            at_left[place] = goes_left = here[place] - goes_right
            account[place] += goes_left * left_step + goes_right * right_step


@lean_kernel
def _share_out_slants(
    inputs: Inputs, slope: float, count: int, scratch: TreeScratch, by_account: Array
) -> None:
    """Among the numbers that pull a slant to its side. A regression also starts from its slant."""
    totals = by_account[-1]
    for slant in range(len(inputs.slants)):
        values = scratch.inputs[len(inputs.slots) + slant]
        shared = by_account[len(inputs.slots) + slant]
        for place in range(count):
            totals[place] = 1e-300
        for number in range(len(inputs.slanted)):
            weight, scores = inputs.slants[slant, number], scratch.scores[number]
            for place in range(count):
                totals[place] += max(_toward(values[place], weight * scores[place]), 0.0)
        for number in range(len(inputs.slanted)):
            weight, scores = inputs.slants[slant, number], scratch.scores[number]
            account = by_account[inputs.slanted[number]]
            for place in range(count):
                push = weight * scores[place]
                share = max(_toward(values[place], push), 0.0) / totals[place]
                account[place] += share * shared[place] + slope * push


@inlined
def _toward(side: float, push: float) -> float:
    return push if side > 0 else -push


@lean_kernel
def _explain_block(
    rows: TreeRows,
    count: int,
    inputs: Inputs,
    forest: Forest,
    scratch: TreeScratch,
    credits: Credits,
) -> None:
    column = credits.columns[scratch.rows[0]]
    by_account = credits.by_account
    load_block(rows, count, inputs, scratch)
    for account in range(len(by_account)):
        for place in range(count):
            by_account[account, place] = 0.0
    for place in range(count):
        nudges = credits.nudges[scratch.rows[place]]
        for number in range(len(nudges)):
            by_account[credits.input_accounts[number], place] += nudges[number]
    for number in range(forest.trees.shape[1]):
        _credit_steps(forest.trees[column, number], count, scratch, credits)
    _share_out_slants(inputs, forest.tuning[0]["slope"], count, scratch, by_account)
    for place in range(count):
        row = scratch.rows[place]
        for cell in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            feature = np.uint32(rows.indices[cell])
            account = credits.feature_accounts[feature]
            push = credits.by_cell[cell]
            if account >= 0:
                push += by_account[np.uint32(account), place]
            push *= credits.factors[row]
            credits.by_cell[cell] = 0.0 if np.isnan(push) else min(max(push, -_LARGEST), _LARGEST)


@lean_kernel
def explain(rows: TreeRows, model: TreeModel, credits: Credits) -> None:
    inputs, forest, _, scratch = model
    for column in range(len(forest.trees)):
        count = np.int64(0)
        for row in range(len(rows.learn)):
            scratch.rows[count] = row
            count += credits.columns[row] == column and abs(credits.factors[row]) > 0
            if count == BLOCK or (count and row == len(rows.learn) - 1):
                _explain_block(rows, int(count), inputs, forest, scratch, credits)
                count = np.int64(0)
