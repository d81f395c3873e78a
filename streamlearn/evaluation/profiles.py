"""Profiles each column over blocks of events, and measures how far a block is from the past."""

import math

import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Codes, Floats, Ints
from streamlearn.features.schema.table import CATEGORY, FLAG, ITEM, NUMBER, TEXT
from streamlearn.kernels.decorators import inlined, lean_kernel

# A profile is a histogram, then the events that had the column, and sums over its numbers.
_BINS = 64
PRESENT, SUM, SQUARES = range(_BINS, _BINS + 3)
OPEN, LATEST, PAST = range(3)
WATCH = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("drift", "peak", "changes", "changed_at", "last_seen"),
            *("present", "present_before", "mean", "mean_before"),
        )
    ]
)
"""The last four are from the block of the latest sudden change."""
_KEPT_OF_PAST = 0.95
_KEPT_OF_PEAK = 0.99
_SUDDEN = 0.3
_LARGEST = 1e100


@inlined
def _bin_of(kind: int, bits: int, text: Bytes) -> int:
    """A number's bin is a quarter of an octave wide. The bins wrap around, as a hash's do."""
    if kind in (NUMBER, FLAG):
        return ((bits >> 50) + (bits < 0) * 29 + (bits == 0) * 17) & (_BINS - 1)
    if kind == TEXT:
        return int(2 * math.log2(len(text) + 1)) & (_BINS - 1)
    mixed = 0
    if kind in (CATEGORY, ITEM):
        for byte in text:
            mixed = ((mixed ^ byte) * 0x01000193 + 0x9E3779B9) & 0xFFFFFFFF
    return (mixed ^ (mixed >> 13) ^ (mixed >> 24)) & (_BINS - 1)


@inlined
def _share_drift(now: float, before: float, block: int) -> float:
    """How far the share of events that have the column has moved, unless chance would do it."""
    middle = (now + before) / 2
    gap = abs(now - before)
    return gap / max(now, before) if gap > 5 * math.sqrt(middle * (1 - middle) / block) else 0.0


@inlined
def _histogram_drift(
    latest: Floats, past: Floats, count: float, past_count: float, width: int, offset: int
) -> float:
    """The share of values that would have to change to look as before, beyond what chance gives."""
    distance = chance = 0.0
    for first in range(offset, _BINS, width):
        now = before = 0.0
        for place in range(first, first + width):
            now += latest[place % _BINS]
            before += past[place % _BINS]
        share = min(1.0, (now + before) / (count + past_count))
        distance += abs(now / count - before / past_count) / 2
        chance += math.sqrt(share * (1 - share) * (1 / count + 1 / past_count) / (2 * math.pi))
    return (distance - chance) / (1 - min(chance, 0.9))


@inlined
def _value_drift(latest: Floats, past: Floats) -> float:
    if latest[PRESENT] < 30 or past[PRESENT] < 30:
        return 0.0
    count = past_count = 0.0
    for place in range(_BINS):
        count += latest[place]
        past_count += past[place]
    # Numbers that creep over the edge of a bin have not moved, so their bins are paired both ways.
    width = 2 if latest[SQUARES] or past[SQUARES] else 1
    drift = 1.0
    for offset in range(width):
        drift = min(drift, _histogram_drift(latest, past, count, past_count, width, offset))
    # Numbers that vary little share one bin, so their means are compared too.
    mean = latest[SUM] / count
    past_mean = past[SUM] / past_count
    variance = (latest[SQUARES] / count - mean**2 + past[SQUARES] / past_count - past_mean**2) / 2
    spread = math.sqrt(max(variance, (1e-6 * mean) ** 2, 1e-300))
    apart = abs(mean - past_mean) / spread - 2 * math.sqrt(1 / count + 1 / past_count)
    return max(drift, math.erf(apart / math.sqrt(8)), 0.0)


@inlined
def _close_block(profiles: Floats, watches: Array, past: Floats, events: int, block: int) -> None:
    if events > block:
        past[0] = _KEPT_OF_PAST * past[0] + block
    past_events = past[0]
    for column in range(len(watches)):
        own = profiles[column]
        for place in range(SQUARES + 1):
            own[PAST, place] = _KEPT_OF_PAST * own[PAST, place] + own[LATEST, place]
            own[LATEST, place] = own[OPEN, place]
            own[OPEN, place] = 0
        if not past_events:
            continue
        watch = watches[column]
        present = own[LATEST, PRESENT] / block
        before = min(1.0, own[PAST, PRESENT] / past_events)
        drift = max(_share_drift(present, before, block), _value_drift(own[LATEST], own[PAST]))
        # A column that always moves, as a counter does, has to outdo its own record.
        if events == 2 * block:
            watch.peak = drift
        is_sudden = drift > watch.peak + _SUDDEN * max(0.5, 1 - watch.peak)
        if is_sudden and (not watch.changes or events - watch.changed_at > 2 * block):
            watch.changes += 1
            watch.changed_at = events
            watch.present_before = before
            watch.mean_before = own[PAST, SUM] / max(own[PAST, PRESENT], 1e-9)
        # The block after the first shows the change unmixed.
        if is_sudden and events - watch.changed_at <= block:
            watch.present = present
            watch.mean = own[LATEST, SUM] / max(own[LATEST, PRESENT], 1e-9)
        # A block late, since the block in which a change begins must not raise the bar for it.
        watch.peak = max(watch.drift, _KEPT_OF_PEAK * watch.peak)
        watch.drift = drift


@lean_kernel
def profile(
    steps: Ints,
    indptr: Ints,
    cells: Codes,
    columns: Codes,
    kinds: Codes,
    numbers: Floats,
    bits: Ints,
    text: Bytes,
    ends: Ints,
    bins: Codes,
    profiles: Floats,
    watches: Array,
    past: Floats,
    events: int,
    block: int,
) -> None:
    """`bins` starts as -1 for each entry, and remembers what was worked out.

    `past[0]` is the weight of the events before the latest block.
    """
    for step in steps:
        events += 1
        for cell in cells[indptr[step] : indptr[step + 1]]:
            entry = np.uint32(cell)
            column = np.uint32(columns[entry])
            if column >= len(watches):
                continue
            if bins[entry] < 0:
                own = text[ends[entry] : ends[entry + 1]]
                bins[entry] = _bin_of(kinds[entry], bits[entry], own)
            profiles[column, OPEN, np.uint32(bins[entry])] += 1
            if watches[column].last_seen != events:
                watches[column].last_seen = events
                profiles[column, OPEN, PRESENT] += 1
            if kinds[entry] == NUMBER:
                number = min(max(numbers[entry], -_LARGEST), _LARGEST)
                profiles[column, OPEN, SUM] += number
                profiles[column, OPEN, SQUARES] += number * number
        if events % block == 0:
            _close_block(profiles, watches, past, events, block)
