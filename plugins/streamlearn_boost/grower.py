"""Grows a series of small trees, each by a Newton step on what the earlier ones left."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, inlined, kernel, lean_kernel
from streamlearn_boost.binner import MISSING_BIN, Binned
from streamlearn_boost.loss import (
    LOG_LOSS,
    QUANTILE,
    Fit,
    find_slopes,
    quantiles_by_leaf,
    take_steps,
)

NODE = np.dtype(
    [
        ("threshold", "f8"),
        # What the tree adds at a leaf, and above the leaves the mean of that.
        ("value", "f8"),
        ("input", "i4"),
        # The right child follows the left. A leaf has 0.
        ("left", "i2"),
        ("missing_goes_right", "i2"),
    ]
)
# What is known of a node while its tree grows. Its rows are `order[start:stop]`.
_BUD = np.dtype(
    [
        *[(name, "f8") for name in ("pull", "curve", "gain", "left_pull", "left_curve")],
        *[(name, "i8") for name in ("start", "stop", "input", "last_left", "missing_goes_right")],
    ]
)
_DAMPING = 1.0
_LEAST_CURVE = 0.3
_LEAST_ROWS = 10.0
_LEAST_GAIN = 6.0
"""Of a regression's split, as a multiple of what a random one gains. Noise then grows few."""
_WIDEST_STEP = 2.5
_INPUT_SHARE = 0.7
_SAMPLE_SHARE = 0.4
_FEWEST_SAMPLED = 400
_MOST_SAMPLED_CELLS = 100_000


class Growth(NamedTuple):
    learning_rate: float
    seed: int


class GrowingScratch(NamedTuple):
    pulls: Array
    curves: Array
    sampled: Array
    """The pull and curve of each sampled row, scaled up for those that it stands for."""
    order: Array
    spare: Array
    leaf_of: Array
    histograms: Array
    buds: Array
    is_offered: Array
    steps: Array


@inlined
def _random(seed: int, draw: int) -> float:
    mixed = (seed * 1_000_003 + draw + 1) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    return ((mixed >> 20) & 0xFFFFFFFF) / 2.0**32


@lean_kernel
def _sample(scratch: GrowingScratch, most: int, start: float) -> int:
    """Picks the rows that choose the splits, each in proportion to how much it has to say."""
    pulls = scratch.pulls
    curves = scratch.curves
    total = squares = 0.0
    for row in range(len(pulls)):
        size = abs(pulls[row]) + curves[row]
        total += size
        squares += size * size
    wanted = min(max(_SAMPLE_SHARE * total * total / squares, _FEWEST_SAMPLED), most)
    scale = np.inf if len(pulls) <= _FEWEST_SAMPLED else wanted / total
    count = np.int64(0)
    owed = np.int64(start * 2.0**32)
    for row in range(len(pulls)):
        chance = min((abs(pulls[row]) + curves[row] + 1e-300) * scale, 1.0)
        owed += np.int64(chance * 2.0**32)
        scratch.order[np.uint64(count)] = row
        count = owed >> 32
    for row in scratch.order[:count]:
        chance = min((abs(pulls[row]) + curves[row] + 1e-300) * scale, 1.0)
        scratch.sampled[row, 0] = pulls[row] / chance
        scratch.sampled[row, 1] = curves[row] / chance
    return int(count)


@lean_kernel
def _add_up(binned: Binned, scratch: GrowingScratch, node: int) -> None:
    bud = scratch.buds[node]
    histogram = scratch.histograms[node]
    for entry in range(len(histogram)):
        histogram[entry, 0] = histogram[entry, 1] = 0.0
    all_pull = all_curve = 0.0
    for row in scratch.order[bud["start"] : bud["stop"]]:
        pull = scratch.sampled[row, 0]
        curve = scratch.sampled[row, 1]
        all_pull += pull
        all_curve += curve
        for cell in range(np.uint64(binned.indptr[row]), np.uint64(binned.indptr[row + 1])):
            place = binned.entries[cell]
            histogram[place, 0] += pull
            histogram[place, 1] += curve
    bud["pull"] = all_pull
    bud["curve"] = all_curve


@lean_kernel
def _find_split(binned: Binned, scratch: GrowingScratch, node: int, least: float) -> None:
    bud = scratch.buds[node]
    histogram = scratch.histograms[node]
    pull = bud["pull"]
    curve = bud["curve"]
    unsplit = pull * pull / (curve + _DAMPING)
    best = unsplit
    for number in range(len(binned.commonest) if curve > 2 * least else 0):
        if not scratch.is_offered[number]:
            continue
        low = np.uint64(binned.offsets[number])
        high = np.uint64(binned.offsets[number + 1])
        commonest = binned.commonest[number]
        rest_pull = pull + histogram[commonest, 0]
        rest_curve = curve + histogram[commonest, 1]
        for entry in range(low, high):
            rest_pull -= histogram[entry, 0]
            rest_curve -= histogram[entry, 1]
        histogram[commonest, 0] = rest_pull
        histogram[commonest, 1] = rest_curve
        has_missing = histogram[low, 1] > 1e-9 * curve
        for goes_right in range(2 if has_missing else 1):
            left_pull = left_curve = 0.0
            for entry in range(low + np.uint64(goes_right), high - np.uint64(1)):
                left_pull += histogram[entry, 0]
                left_curve += histogram[entry, 1]
                right_curve = curve - left_curve
                left = left_curve + _DAMPING
                right = right_curve + _DAMPING
                # Both sides are multiplied out, to spare two divisions.
                merit = left_pull * left_pull * right + (pull - left_pull) ** 2 * left
                if merit > best * left * right and min(left_curve, right_curve) >= least:
                    best = merit / (left * right)
                    bud["input"] = number
                    bud["last_left"] = entry - low
                    bud["missing_goes_right"] = goes_right if has_missing else right > left
                    bud["left_pull"] = left_pull
                    bud["left_curve"] = left_curve
    bud["gain"] = best - unsplit


@lean_kernel
def _split(binned: Binned, scratch: GrowingScratch, tree: Array, node: int, left: int) -> None:
    bud = scratch.buds[node]
    bins = binned.bins[bud["input"]]
    last_left = np.uint8(bud["last_left"])
    also_right = np.uint8(MISSING_BIN if bud["missing_goes_right"] else 255)
    tree[node]["input"] = bud["input"]
    tree[node]["threshold"] = binned.thresholds[binned.offsets[bud["input"]] + bud["last_left"]]
    tree[node]["missing_goes_right"] = bud["missing_goes_right"]
    tree[node]["left"] = left
    bud["gain"] = 0.0

    leaf_of = scratch.leaf_of
    parent = np.uint8(node)
    for row in range(len(leaf_of)):
        child = np.uint8(left + ((bins[row] > last_left) | (bins[row] == also_right)))
        leaf_of[row] = child if leaf_of[row] == parent else leaf_of[row]

    middle = bud["start"]
    moved = 0
    for row in scratch.order[bud["start"] : bud["stop"]]:
        scratch.order[np.uint64(middle)] = scratch.spare[np.uint64(moved)] = row
        stays = leaf_of[row] == left
        middle += stays
        moved += not stays
    for at in range(moved):
        scratch.order[middle + at] = scratch.spare[at]
    scratch.buds[left]["start"] = bud["start"]
    scratch.buds[left]["stop"] = scratch.buds[left + 1]["start"] = middle
    scratch.buds[left + 1]["stop"] = bud["stop"]


@lean_kernel
def _add_up_children(binned: Binned, scratch: GrowingScratch, node: int, left: int) -> None:
    """The larger child is what the smaller leaves of their parent."""
    buds = scratch.buds
    is_right_smaller = 2 * buds[left]["stop"] > buds[node]["start"] + buds[node]["stop"]
    small = left + is_right_smaller
    large = left + 1 - is_right_smaller
    _add_up(binned, scratch, small)
    buds[large]["pull"] = buds[node]["pull"] - buds[small]["pull"]
    buds[large]["curve"] = buds[node]["curve"] - buds[small]["curve"]
    whole = scratch.histograms[node]
    part = scratch.histograms[small]
    rest = scratch.histograms[large]
    for entry in range(len(whole)):
        rest[entry, 0] = whole[entry, 0] - part[entry, 0]
        rest[entry, 1] = whole[entry, 1] - part[entry, 1]


@lean_kernel
def _set_values(
    fit: Fit, scratch: GrowingScratch, tree: Array, size: int, learning_rate: float
) -> None:
    """From all rows, and not only from those that chose the splits."""
    buds = scratch.buds
    for node in range(size):
        buds[node]["pull"] = buds[node]["curve"] = 0.0
    for row in range(len(scratch.leaf_of)):
        bud = buds[scratch.leaf_of[row]]
        bud["pull"] += scratch.pulls[row]
        bud["curve"] += scratch.curves[row]
    for node in range(size - 1, -1, -1):
        left = np.int64(tree[node]["left"])
        bud = buds[node]
        if left:
            bud["curve"] = buds[left]["curve"] + buds[left + 1]["curve"]
            share = (buds[left]["curve"] + 1e-9) / (bud["curve"] + 2e-9)
            scratch.steps[node] = (
                share * scratch.steps[left] + (1 - share) * scratch.steps[left + 1]
            )
        else:
            step = bud["pull"] / (bud["curve"] + _DAMPING)
            if fit.loss == QUANTILE:
                step = scratch.steps[node]
            widest = _WIDEST_STEP if fit.loss == LOG_LOSS else np.inf
            scratch.steps[node] = learning_rate * min(max(step, -widest), widest)
        tree[node]["value"] = scratch.steps[node]
    take_steps(fit, scratch.leaf_of, scratch.steps[:size])


@lean_kernel
def _gain_by_chance(scratch: GrowingScratch) -> float:
    """What a split of the sampled rows at random would gain, on average."""
    squares = 0.0
    for row in scratch.order[: scratch.buds[0]["stop"]]:
        squares += scratch.sampled[row, 0] ** 2
    return float(squares / scratch.buds[0]["curve"])


@kernel
def _grow(binned: Binned, fit: Fit, growth: Growth, scratch: GrowingScratch, trees: Array) -> None:
    buds = scratch.buds
    inputs = len(binned.commonest)
    # A quantile needs rows on both of its sides.
    least_rows = max(_LEAST_ROWS, 2 / min(fit.quantile, 1 - fit.quantile))
    least = _LEAST_CURVE if fit.loss == LOG_LOSS else least_rows
    cells_a_row = 1 + binned.indptr[-1] // len(fit.targets)
    for number in range(len(trees)):
        tree = trees[number]
        seed = growth.seed * len(trees) + number
        for each in range(inputs):
            scratch.is_offered[each] = inputs <= 3 or _random(seed, each) < _INPUT_SHARE
        find_slopes(fit, scratch.pulls, scratch.curves)
        scratch.leaf_of[:] = 0
        buds[0]["start"] = 0
        buds[0]["stop"] = _sample(
            scratch, _MOST_SAMPLED_CELLS // cells_a_row + 100, _random(seed, -1)
        )
        _add_up(binned, scratch, 0)
        _find_split(binned, scratch, 0, least)
        by_chance = 0.0 if fit.loss == LOG_LOSS else _LEAST_GAIN * _gain_by_chance(scratch)
        size = 1
        while size < len(tree):
            node = 0
            for other in range(size):
                node = other if buds[other]["gain"] > buds[node]["gain"] else node
            if not buds[node]["gain"] > 1e-9 + by_chance:
                break
            _split(binned, scratch, tree, node, size)
            if size + 2 < len(tree):
                _add_up_children(binned, scratch, node, size)
                _find_split(binned, scratch, size, least)
                _find_split(binned, scratch, size + 1, least)
            size += 2
        if fit.loss == QUANTILE:
            for node, step in enumerate(quantiles_by_leaf(fit, scratch.leaf_of, size)):
                scratch.steps[node] = step
        _set_values(fit, scratch, tree, size, growth.learning_rate)


def grow(binned: Binned, fit: Fit, growth: Growth, trees: Array) -> None:
    """Fills `trees`, an empty array of NODE by tree and node, and advances `fit`."""
    rows = len(fit.targets)
    nodes = trees.shape[1]
    scratch = GrowingScratch(
        pulls=np.empty(rows),
        curves=np.empty(rows),
        sampled=np.empty((rows, 2)),
        order=np.zeros(rows + 1, np.uint32),
        spare=np.empty(rows + 1, np.uint32),
        leaf_of=np.empty(rows, np.uint8),
        histograms=np.empty((nodes, len(binned.thresholds), 2)),
        buds=np.zeros(nodes, _BUD),
        is_offered=np.empty(len(binned.commonest), np.bool_),
        steps=np.empty(nodes),
    )
    _grow(binned, fit, growth, scratch, trees)
