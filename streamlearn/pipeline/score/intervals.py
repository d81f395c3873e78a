"""Bounds around a regression's predictions, each as wide as its event needs.

A small model learns how large the error is from an event's values. Recent errors, in units of
that size, then say how far to reach in each band of predictions, as conformal prediction does.
"""

import math

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_FLOATS, Floats
from streamlearn.columnar.recent_rows import RecentRows
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.table import CATEGORY, DATE, FLAG, Table
from streamlearn.kernels.decorators import inlined, kernel

_SLOTS = 1 << 13
_WEIGHT, _VISITS = range(2)
_USUAL, _COUNT = range(2)
_USUAL_OVER = 500
_SLOWEST_RATE = 0.002
_FASTEST_IN_ALL = 0.2
# Weights are whole multiples of this, so that their sum is the same in any order.
_GRID = 2.0**-24
_LARGEST = 1e100
_REMEMBERED = 2000
_REMAKES_A_WINDOW = 10
_MOST_BANDS = 5
_MISSES_A_BAND = 10
_ROUND_CEILINGS = (0, 1, 100)
_TIED_SHARE = 0.01


class Bands(msgspec.Struct, frozen=True):
    share: float
    cuts: Floats
    """The predictions at which each band but the first begins."""
    reaches: Floats
    """Downward and upward for each band, in sizes. NaN while there are too few errors."""
    floor: float = -math.inf
    ceiling: float = math.inf


class IntervalsState(msgspec.Struct):
    slots: Floats
    memory: Floats
    recent: Floats
    """Each row has a prediction, its error in sizes, and its label."""
    until_remake: int
    bands: Bands | None


@inlined
def _slot_of(table: Table, entry: int) -> int:
    """For a column and its category, its half of an octave, or its hour."""
    kind, number = table.entry_type[entry], table.entry_number[entry]
    key = 0
    if kind >= CATEGORY:
        end = table.text_offsets[entry + 1] if kind == CATEGORY else 0
        for at in range(table.text_offsets[entry], end):
            key = (key * 31 + table.text_data[at]) & 0xFFFFFF
    elif kind >= DATE:
        key = int(number // 3600 % 24)
    elif number:
        key = 1 if kind == FLAG else 2 * (int(2 * math.log2(abs(number)) + 4400)) + (number < 0)
    mixed = int(key * 8191 + table.entry_column[entry] + 1) * 0x9E3779B1
    return (mixed >> 19) & (_SLOTS - 1)


@kernel
def _sizes(table: Table, errors: Floats, slots: Floats, memory: Floats) -> Floats:
    """How large each step's error was expected to be. It learns from those that are not NaN."""
    slot_of = np.full(len(table.entry_type), -1, np.int64)
    sizes = np.empty(len(errors))
    for step in range(len(errors)):
        cells = table.cells[table.indptr[step] : table.indptr[step + 1]]
        total = 0.0
        for entry in cells:
            if slot_of[entry] < 0:
                slot_of[entry] = _slot_of(table, entry)
            total += slots[slot_of[entry], _WEIGHT]
        sizes[step] = size = memory[_USUAL] * math.exp(min(max(total, -10.0), 10.0))
        if np.isnan(errors[step]):
            continue
        error = min(abs(errors[step]), _LARGEST)
        memory[_COUNT] += 1
        # One absurd label must not widen every interval.
        tamed = min(error, 100 * memory[_USUAL]) if size else error
        memory[_USUAL] += (tamed - memory[_USUAL]) / min(memory[_COUNT], _USUAL_OVER)
        if not size:
            continue
        pull = min(error / size, 5.0) - 1
        fastest = _FASTEST_IN_ALL / max(1, len(cells))
        for entry in cells:
            slot = slots[slot_of[entry]]
            rate = min(fastest, max(1 / (slot[_VISITS] + 30), _SLOWEST_RATE))
            slot[_WEIGHT] += np.rint(rate * pull / _GRID) * _GRID
        for entry in cells:
            slots[slot_of[entry], _VISITS] += 1
    return sizes


class Intervals:
    def __init__(self, share: float) -> None:
        self._share = share
        self._slots = np.zeros((_SLOTS, 2))
        self._memory = np.zeros(2)
        self._recent = RecentRows(_REMEMBERED, 3)
        self._until_remake = 1
        self._bands = _bands_of(self._recent.rows, share)

    def run(self, steps: Steps, predicted: Floats, judged: Floats) -> Floats:
        """Each step's lower and upper bound. `judged` is what each scored step's event was told."""
        is_answered = np.isfinite(judged)
        scored, judged = steps.scored_steps[is_answered], judged[is_answered]
        labels = steps.labels[scored]
        errors = np.full(steps.size, np.nan)
        errors[scored] = np.clip(labels - judged, -_LARGEST, _LARGEST)
        sizes = _sizes(steps.table, errors, self._slots, self._memory)
        in_sizes = errors[scored] / np.where(sizes[scored] > 0, sizes[scored], np.inf)
        bounds = np.empty((steps.size, 2))
        start = done = 0
        while start < steps.size:
            taken = slice(done, done := min(len(scored), done + self._until_remake))
            self._until_remake -= taken.stop - taken.start
            stop = steps.size if self._until_remake else int(scored[done - 1]) + 1
            bounds[start:stop] = self._bounds(predicted[start:stop], sizes[start:stop])
            start = stop
            self._recent.extend(judged[taken], in_sizes[taken], labels[taken])
            if not self._until_remake:
                self._bands = _bands_of(self._recent.rows, self._share)
                self._until_remake = 1 + len(self._recent.rows) // _REMAKES_A_WINDOW
        return bounds

    def peek(self, steps: Steps, predicted: Floats) -> Floats:
        no_errors = np.full(steps.size, np.nan)
        return self._bounds(predicted, _sizes(steps.table, no_errors, self._slots, self._memory))

    def _bounds(self, predicted: Floats, sizes: Floats) -> Floats:
        bands = self._bands
        reaches = bands.reaches[np.searchsorted(bands.cuts, predicted, "right")]
        bounds: Floats = predicted[:, None] + sizes[:, None] * reaches
        # Its prediction is inside, unless that is itself out of range.
        bounds[:, 0] = np.minimum(bounds[:, 0], predicted)
        bounds[:, 1] = np.maximum(bounds[:, 1], predicted)
        return bounds.clip(bands.floor, bands.ceiling)

    def get_state(self) -> IntervalsState:
        return IntervalsState(
            self._slots.copy(),
            self._memory.copy(),
            self._recent.rows.copy(),
            self._until_remake,
            self._bands,
        )

    def set_state(self, state: IntervalsState) -> None:
        self._slots[:] = state.slots if state.slots.size else 0
        self._memory = state.memory.copy()
        self._recent = RecentRows(_REMEMBERED, 3)
        self._recent.extend(*state.recent.T)
        self._until_remake = state.until_remake
        if state.bands and state.bands.share == self._share:
            self._bands = state.bands
        else:
            self._bands = _bands_of(state.recent, self._share)


def _bands_of(recent: Floats, share: float) -> Bands:
    predicted, errors, labels = recent.T
    count = min(_MOST_BANDS, int(len(recent) * (1 - share) / _MISSES_A_BAND))
    ordered = np.sort(predicted)
    cuts = NO_FLOATS
    if count > 1:
        cuts = np.unique(ordered[np.arange(1, count) * len(ordered) // count])
    band_of = np.searchsorted(cuts, predicted, "right")
    # Tied predictions can leave a band nearly empty.
    least = len(recent) // (2 * _MOST_BANDS)
    by_band = (errors[band_of == band] for band in range(len(cuts) + 1))
    reaches = [_middle(each if len(each) >= least else errors, share) for each in by_band]
    return Bands(share, cuts, np.array(reaches), *_range_of(labels[~np.isnan(labels)]))


def _middle(values: Floats, share: float) -> tuple[float, float]:
    """The bounds that a new value falls within with that chance."""
    outside = int((len(values) + 1) * (1 - share) / 2 + 1e-9)
    if not outside:
        return math.nan, math.nan
    ordered = np.sort(values)
    return float(ordered[outside - 1]), float(ordered[-outside])


def _range_of(labels: Floats) -> tuple[float, float]:
    """That labels can have: up to an end that many of them sit at, or else a round one."""
    if not len(labels) or (lowest := labels.min()) == (highest := labels.max()):
        return -math.inf, math.inf
    floor = 0 if lowest >= 0 else -math.inf
    ceilings = _ROUND_CEILINGS if lowest >= 0 else _ROUND_CEILINGS[:1]
    ceiling = next((each for each in ceilings if highest <= each), math.inf)
    many = max(10, _TIED_SHARE * len(labels))
    return (
        float(lowest if np.count_nonzero(labels == lowest) >= many else floor),
        float(highest if np.count_nonzero(labels == highest) >= many else ceiling),
    )
