"""Profiles each column over blocks of events, and measures how far a block is from the past.

Drift is the largest of three distances, each beyond what chance would give:

- between histograms: of a number's size unless it is zero, a category's hash or a text's length;
- between a number's means, as the share of two normal curves that does not overlap;
- between the shares of events that have the column, or in which it is not zero.
"""

import math

import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Codes, Floats, Ints
from streamlearn.columnar.table import CATEGORY, FLAG, ITEM, NUMBER, TEXT, UNUSED
from streamlearn.kernels.decorators import inlined, lean_kernel

# A profile is a histogram, its zeros, the events that had the column, and sums over its numbers.
_BINS = 64
ZEROS, PRESENT, SUM, SQUARES, WIDTH = range(_BINS, _BINS + 5)
_FEWEST = 20
OPEN, LATEST, PAST, BEFORE_CHANGE, PROFILES = range(5)
"""While a block is open, its PRESENT holds only what to add to the histogram's total."""
WATCH = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("drift", "peak", "changes", "changed_at", "last_listed", "is_derived"),
            *("is_ongoing", "ends_below"),
            *("present", "present_before", "mean", "mean_before"),
        )
    ]
)
"""The last four are from the block of the latest sudden change."""
_KEPT_OF_PAST = 0.95
_KEPT_OF_PEAK = 0.99
# The peak of a one-off change soon fades. That of a column that keeps changing does not.
_KEPT_OF_ONE_OFF = 0.7
_HABITUAL = 4
_SUDDEN = 0.3
# A change is over once this share of its drift is left.
_LEFT_OF_A_CHANGE = 0.25
_LARGEST = 1e100


@inlined
def _bin_of(kind: int, bits: int, text: Bytes) -> int:
    """A number's bin is a quarter of an octave wide. The bins wrap around, as a hash's do."""
    if kind in (NUMBER, FLAG):
        return ((bits >> 50) + (bits < 0) * 29) & (_BINS - 1) if bits else ZEROS
    if kind == TEXT:
        return int(2 * math.log2(len(text) + 1)) & (_BINS - 1)
    mixed = 0
    if kind in (CATEGORY, ITEM):
        for byte in text:
            mixed = ((mixed ^ byte) * 0x01000193 + 0x9E3779B9) & 0xFFFFFFFF
    return (mixed ^ (mixed >> 13) ^ (mixed >> 24)) & (_BINS - 1)


@lean_kernel
def _share_drift(now: float, before: float, count: float) -> float:
    """How far a share of so many events has moved, unless chance would do it."""
    middle = (now + before) / 2
    gap = abs(now - before)
    return gap / max(now, before) if gap > 5 * math.sqrt(middle * (1 - middle) / count) else 0.0


@lean_kernel
def _histogram_drift(
    latest: Floats, past: Floats, count: float, past_count: float, width: int, offset: int
) -> float:
    """The share of values that would have to change to look as before, beyond what chance gives."""
    distance = chance = 0.0
    for first in range(offset, _BINS, width):
        now = before = 0.0
        for place in range(first, first + width):
            now += latest[place & (_BINS - 1)]
            before += past[place & (_BINS - 1)]
        distance += abs(now * past_count - before * count)
        chance += math.sqrt((now + before) * max(0.0, count + past_count - now - before))
    distance /= 2 * count * past_count
    chance /= math.sqrt(2 * math.pi * count * past_count * (count + past_count))
    return (distance - chance) / (1 - min(chance, 0.9))


@lean_kernel
def _value_drift(latest: Floats, past: Floats) -> float:
    if min(latest[PRESENT], past[PRESENT]) < _FEWEST:
        return 0.0
    binned = past_binned = 0.0
    for place in range(_BINS):
        binned += latest[place]
        past_binned += past[place]
    # Zeros are judged apart, or they would hide what happens to a column that is mostly zero.
    count = binned + latest[ZEROS]
    past_count = past_binned + past[ZEROS]
    drift = _share_drift(binned / count, past_binned / past_count, count)
    if min(binned, past_binned) >= _FEWEST:
        # Numbers that creep over a bin's edge have not moved, so their bins are paired both ways.
        width = 2 if latest[SQUARES] or past[SQUARES] else 1
        least = 1.0
        for offset in range(width):
            least = min(least, _histogram_drift(latest, past, binned, past_binned, width, offset))
        drift = max(drift, least)
    # Numbers that vary little share one bin, so their means are compared too.
    mean = latest[SUM] / count
    past_mean = past[SUM] / past_count
    variance = (latest[SQUARES] / count - mean**2 + past[SQUARES] / past_count - past_mean**2) / 2
    spread = math.sqrt(max(variance, (1e-6 * mean) ** 2, 1e-300))
    apart = abs(mean - past_mean) / spread - 2 * math.sqrt(1 / count + 1 / past_count)
    return max(drift, math.erf(apart / math.sqrt(8)), 0.0)


@lean_kernel
def _close_block(profiles: Floats, watches: Array, past: Floats, events: int, block: int) -> None:
    if events > block:
        past[0] = _KEPT_OF_PAST * past[0] + block
    past_events = past[0]
    for column in range(len(watches)):
        blocks = profiles[column]
        for place in range(ZEROS + 1):
            blocks[OPEN, PRESENT] += blocks[OPEN, place]
        for place in range(WIDTH):
            blocks[PAST, place] = _KEPT_OF_PAST * blocks[PAST, place] + blocks[LATEST, place]
            blocks[LATEST, place] = blocks[OPEN, place]
            blocks[OPEN, place] = 0
        if not past_events:
            continue
        watch = watches[column]
        present = blocks[LATEST, PRESENT] / block
        before = min(1.0, blocks[PAST, PRESENT] / past_events)
        presence_drift = _share_drift(present, before, block)
        drift = max(presence_drift, _value_drift(blocks[LATEST], blocks[PAST]))
        # A column that always moves, as a counter does, has to outdo its own record.
        if events == 2 * block:
            watch.peak = drift
        is_sudden = drift > watch.peak + _SUDDEN * max(0.5, 1 - watch.peak)
        # Windows fill and weekdays turn. Only a value that goes missing tells of its source.
        if watch.is_derived:
            is_sudden &= present < before and presence_drift > _SUDDEN
        if watch.is_ongoing:
            left = presence_drift if watch.is_derived else drift
            unlike_before = _share_drift(present, watch.present_before, block)
            if not watch.is_derived:
                values_drift = _value_drift(blocks[LATEST], blocks[BEFORE_CHANGE])
                unlike_before = max(unlike_before, values_drift)
            # It has become the norm, or the column is back to what it was, which is no new change.
            if min(left, unlike_before) <= watch.ends_below:
                watch.is_ongoing = 0
                watch.drift = drift
                is_sudden = False
        if is_sudden and (not watch.changes or events - watch.changed_at > 2 * block):
            watch.changes += 1
            watch.changed_at = events
            if not watch.is_ongoing:
                watch.is_ongoing = 1
                watch.ends_below = watch.peak
                watch.present_before = before
                watch.mean_before = blocks[PAST, SUM] / max(blocks[PAST, PRESENT], 1e-9)
                for place in range(WIDTH):
                    blocks[BEFORE_CHANGE, place] = blocks[PAST, place]
        # The block after the first shows the change unmixed.
        if is_sudden and events - watch.changed_at <= block:
            watch.present = present
            watch.mean = blocks[LATEST, SUM] / max(blocks[LATEST, PRESENT], 1e-9)
            watch.ends_below = max(watch.ends_below, _LEFT_OF_A_CHANGE * drift)
        # A block late, since the block in which a change begins must not raise the bar for it.
        kept = _KEPT_OF_ONE_OFF if 0 < watch.changes < _HABITUAL else _KEPT_OF_PEAK
        watch.peak = max(watch.drift, kept * watch.peak)
        watch.drift = drift


@inlined
def _add_up(
    profiles: Floats, watches: Array, column: np.uint32, kind: int, number: float, event: int
) -> None:
    if kind == NUMBER:
        number = min(max(number, -_LARGEST), _LARGEST)
        profiles[column, OPEN, SUM] += number
        profiles[column, OPEN, SQUARES] += number * number
    elif kind == ITEM:
        # A list is present once, however many items it has.
        profiles[column, OPEN, PRESENT] -= watches[column].last_listed == event
        watches[column].last_listed = event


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
    slots: Codes,
    profiles: Floats,
    flat: Floats,
    watches: Array,
    past: Floats,
    events: int,
    block: int,
) -> None:
    """`flat` is a view of `profiles`, and `slots` is filled with each entry's place in it.

    `past[0]` is the weight of the events before the latest block.
    """
    is_plain = True
    for entry in range(len(kinds)):
        slots[entry] = -1
        if kinds[entry] != UNUSED and 0 <= columns[entry] < len(watches):
            entry_text = text[ends[entry] : ends[entry + 1]]
            slots[entry] = PROFILES * WIDTH * columns[entry] + _bin_of(
                kinds[entry], bits[entry], entry_text
            )
        is_plain &= kinds[entry] == UNUSED or (
            slots[entry] >= 0 and kinds[entry] not in (NUMBER, ITEM)
        )
    left = block - events % block
    for step in steps:
        events += 1
        row = cells[indptr[step] : indptr[step + 1]]
        if is_plain:
            for cell in row:
                flat[np.uint32(slots[np.uint32(cell)])] += 1
        else:
            for cell in row:
                at = np.uint32(cell)
                if slots[at] >= 0:
                    flat[np.uint32(slots[at])] += 1
                    _add_up(
                        profiles, watches, np.uint32(columns[at]), kinds[at], numbers[at], events
                    )
        left -= 1
        if not left:
            _close_block(profiles, watches, past, events, block)
            left = block
