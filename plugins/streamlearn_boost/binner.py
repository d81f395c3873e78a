"""Cuts numbers into a few ranges, so that a split is found by adding up a histogram."""

from typing import NamedTuple

import numpy as np

from streamlearn import Array, kernel, lean_kernel
from streamlearn_boost.extremes import place_of_largest

MISSING_BIN = 0


class Binned(NamedTuple):
    """Input `i` has the histogram entries `offsets[i]:offsets[i + 1]`, one for each of its bins."""

    offsets: Array
    thresholds: Array
    """For each entry, the largest value in its bin."""
    bins: Array
    """By input and row."""
    commonest: Array
    """Each input's fullest entry. It is left out of `entries`, and found by subtraction."""
    indptr: Array
    entries: Array
    """Row `r` falls in `entries[indptr[r]:indptr[r + 1]]`."""


@kernel
def _mark_edges(ordered: Array, bins: int, is_edge: Array) -> None:
    """Marks the last place of each chosen value."""
    ends = np.empty(len(ordered), np.int64)
    count = 0
    for at in range(len(ordered) - 1):
        ends[count] = at
        count += ordered[at] != ordered[at + 1]
    if count < bins:
        for at in ends[:count]:
            is_edge[at] = True
        return
    spare = bins - 1
    rank = 0
    for quantile in range(1, bins):
        while rank < count - 1 and ends[rank] < quantile * len(ordered) // bins:
            rank += 1
        spare -= not is_edge[ends[rank]]
        is_edge[ends[rank]] = True
    # A very common value uses up many quantiles. The spare bins go to the other values.
    for quantile in range(1, spare + 1):
        is_edge[ends[quantile * count // (spare + 1)]] = True


def edges_of(values: Array, bins: int) -> Array:
    """Up to `bins - 1` values that close a bin from above."""
    ordered = np.sort(values)
    is_edge = np.zeros(len(values), np.bool_)
    _mark_edges(ordered, bins, is_edge)
    return ordered[is_edge]


@kernel
def _find_thresholds(ordered: Array, bins: int, offsets: Array, thresholds: Array) -> None:
    """A threshold lies halfway to the next value."""
    count = 0
    for number in range(len(ordered)):
        present = ordered.shape[1]
        while present and np.isnan(ordered[number, present - 1]):
            present -= 1
        sorted_values = ordered[number, :present]
        is_edge = np.zeros(present, np.bool_)
        _mark_edges(sorted_values, bins, is_edge)
        thresholds[count] = -np.inf
        count += 1
        for at in range(present - 1):
            if is_edge[at]:
                halfway = sorted_values[at] / 2 + sorted_values[at + 1] / 2
                thresholds[count] = (
                    halfway
                    if sorted_values[at] <= halfway < sorted_values[at + 1]
                    else sorted_values[at]
                )
                count += 1
        thresholds[count] = np.inf
        count += 1
        offsets[number + 1] = count


@lean_kernel
def _fill(values: Array, binned: Binned, counts: Array) -> None:
    offsets, thresholds, bins, commonest, indptr, entries = binned
    for number in range(len(values)):
        input_values = values[number]
        input_bins = bins[number]
        for threshold in thresholds[offsets[number] : offsets[number + 1] - 1]:
            for row in range(len(input_values)):
                input_bins[row] += input_values[row] > threshold
        counts[:] = 0
        for row in range(len(input_values)):
            counts[input_bins[row]] += 1
        commonest[number] = offsets[number] + place_of_largest(counts)
    count = 0
    for row in range(values.shape[1]):
        for number in range(len(values)):
            entry = entries[np.uint64(count)] = offsets[number] + bins[number, row]
            count += entry != commonest[number]
        indptr[row + 1] = count


def bin_inputs(values: Array, bins: int) -> Binned:
    """`values` is by input and row, with NaN for missing."""
    inputs, rows = values.shape
    offsets = np.zeros(inputs + 1, np.int64)
    thresholds = np.empty(inputs * (bins + 1))
    _find_thresholds(np.sort(values), bins, offsets, thresholds)
    binned = Binned(
        offsets,
        thresholds[: offsets[-1]],
        np.zeros(values.shape, np.uint8),
        np.zeros(inputs, np.int64),
        np.zeros(rows + 1, np.int64),
        np.empty(values.size + 1, np.uint32),
    )
    _fill(values, binned, np.zeros(256, np.int64))
    return binned
