"""How a history lies in memory.

Events stand in one array in order of arrival, and are known by a serial number that outlives
their place in it. Each links to its key's next event. A key has a tally for each span, which
covers the events from its `oldest` on.
"""

from typing import NamedTuple

import numpy as np

from streamlearn import Array

STATS = ("count", "sum", "mean", "min", "max", "std", "last", "distinct", "is_new", "since_last")
COUNT, SUM, MEAN, MIN, MAX, STD, LAST, DISTINCT, IS_NEW, SINCE_LAST = range(len(STATS))
NONE = -1

EVENT = np.dtype([("time", "f8"), ("value", "f8"), ("key", "i4"), ("to_next", "i4")])
KEY = np.dtype([("newest", "i8"), ("newest_with_value", "i8")])
TALLY = np.dtype(
    [
        ("oldest", "i8"),
        ("events", "i4"),
        ("values", "i4"),
        ("sum", "f8"),
        # What rounding has taken from `sum`.
        ("rounding", "f8"),
        # The sum of absolute values, and its peak, tell when too few digits are left.
        ("magnitude", "f8"),
        ("peak", "f8"),
    ]
)

# The rest are held only for min, max, std, distinct and is_new. An event that no later one of its
# key undercuts, or tops, is in a chain of candidates: one chain for each side.
EVENT_EXTRA = np.dtype([("earlier", "i8", 2), ("later", "i8", 2), ("pair", "i8")])
TALLY_EXTRA = np.dtype(
    [
        ("extreme", "i8", 2),
        ("distinct", "i8"),
        ("origin", "f8"),
        ("offsets", "f8"),
        ("squares", "f8"),
        ("peak", "f8"),
    ]
)
HEAD = np.dtype(
    [
        # The serial numbers at the start of the array, of the oldest event held, and of the next.
        ("base", "i8"),
        ("first", "i8"),
        ("end", "i8"),
        ("held", "i8"),
        ("dropped", "i8"),
    ]
)
SLOTS_HEAD = np.dtype([("used", "i8"), ("live", "i8"), ("free", "i8")])


class Slots(NamedTuple):
    """Gives each digest a small number, and takes it back for another once it is released."""

    head: Array
    digests: Array
    """A free slot holds the next free one, and 0."""
    table: Array
    """Open addressing: a slot plus one, or 0."""


class Arrays(NamedTuple):
    head: Array
    events: Array
    event_extras: Array
    keys: Array
    tallies: Array
    tally_extras: Array
    pair_newest: Array
    """For each pair of a key and a value: the last event that had it."""


class Rules(NamedTuple):
    lengths: Array
    longest: int
    """Its place in `lengths`."""
    stats: Array
    in_time: bool
    has_extras: bool
    max_events: int


class Steps(NamedTuple):
    keys: Array
    values: Array
    identities: Array
    reads: Array
    adds: Array
    now: Array
    at_most: Array
