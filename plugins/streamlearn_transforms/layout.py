"""How a history lies in memory.

A key's events stand in order of time, in blocks of a few. The blocks form a balanced tree, in which
each also sums up all that is beneath it. So any stretch of time is summed up quickly, and a late
event is filed as quickly as one that is on time.

With a `resolution`, time is counted in periods, and a key's events of one period are merged into
one. Only those whose values have to be told apart, for `distinct` or a quantile, stay apart.
"""

from typing import NamedTuple

import numpy as np

from streamlearn import Array

COUNT, SUM, MEAN, MIN, MAX, STD, LAST, DISTINCT, IS_NEW, SINCE_LAST = range(10)
LAG, QUANTILE, DECAYED_COUNT, DECAYED_MEAN = range(10, 14)

NONE = -1
BLOCK_SIZE = 8

BLOCK = np.dtype(
    [
        ("left", "i4"),
        ("right", "i4"),
        # Of a free block, the next free one.
        ("parent", "i4"),
        ("size", "i4"),
        # These three cover the block and all beneath it. `present` counts those that have a value.
        ("events", "i4"),
        ("present", "i4"),
        ("sum", "f8"),
        ("times", "f8", BLOCK_SIZE),
        ("values", "f8", BLOCK_SIZE),
    ]
)
# Held beside each block only for min, max, std and last. `squares` are about the mean.
SPREAD = np.dtype([("low", "f8"), ("high", "f8"), ("squares", "f8"), ("last", "f8")])
# Held beside each merged event, whose value is then the sum.
MERGED = np.dtype([("present", "i8"), ("low", "f8"), ("high", "f8"), ("squares", "f8")])
# `last_rank` is the place, among the key's events, from which `last` came.
SUMMARY = np.dtype([("present", "i8"), ("sum", "f8"), *SPREAD.descr, ("last_rank", "i8")])
# `lateness` is how far its newest event was behind the clock, when it last had one.
KEY = np.dtype([("root", "i8"), ("newest", "f8"), ("lateness", "f8")])
HEAD = np.dtype(
    [
        ("blocks_used", "i8"),
        ("free_block", "i8"),
        ("held", "i8"),
        ("added", "i8"),
        ("dropped", "i8"),
        ("now", "f8"),
        # The clock when old events were last let go, and the count at which they next will be.
        ("last_sweep", "f8"),
        ("next_sweep", "i8"),
    ]
)
SLOTS_HEAD = np.dtype([("used", "i8"), ("live", "i8"), ("free", "i8")])
# The ranks of the key's events that are counted, how many different values they have, and the
# root of those values in order.
COUNTED = np.dtype([("start", "i4"), ("stop", "i4"), ("distinct", "i4"), ("ordered", "i4")])
# Of a tree of values in order. A leaf has a `bit` of NONE. The first is no node: its `count` is of
# those that were ever used, its `bit` of those in use, and its first child is the first free one.
NODE = np.dtype([("children", "i4", 2), ("count", "i8"), ("bit", "i8"), ("value", "f8")])


class Slots(NamedTuple):
    """Gives each digest a small number, and takes it back for another once it is released."""

    head: Array
    digests: Array
    """A free slot holds the next free one, and 0."""
    table: Array
    """Open addressing: a slot plus one, or 0."""


class Trees(NamedTuple):
    head: Array
    keys: Array
    blocks: Array
    spreads: Array
    """Empty unless a statistic needs them, as the next is."""
    identities: Array
    """For each block, a digest of each event's value, or 0."""
    merged: Array
    """Empty without a `resolution`."""


class ValueCounts(NamedTuple):
    """For `distinct`, `is_new` and quantiles. It only spares work, so it is not saved."""

    counted: Array
    """By key and span."""
    slots: Slots
    counts: Array
    """For each slot: how often its value stands among the counted events of its key and span."""
    counts_distinct: bool
    nodes: Array
    """Empty unless there are quantiles."""


class WindowRules(NamedTuple):
    lengths: Array
    in_time: Array
    stats: Array
    arguments: Array
    """For each statistic: a lag's number, or a quantile's share."""
    holds_labels: bool
    """If so, an event sees none from its own moment."""
    max_events: int


class WindowArrays(NamedTuple):
    """All that a window's steps read and change."""

    trees: Trees
    keys: Slots
    counts: ValueCounts
    rules: WindowRules
    stack: Array
    """Room to work in, as the next is."""
    totals: Array


class WindowSteps(NamedTuple):
    keys: Array
    values: Array
    identities: Array
    times: Array
    """NaN where the step has none of its own."""
    now: Array
    reads: Array
    adds: Array
