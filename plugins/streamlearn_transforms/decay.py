"""Decayed statistics, in a fixed amount of memory for each key.

A key's newest events are kept as they are, so that a late one finds only those before it. Older
ones are folded into a sum of weights and a weighted sum, for each half-life.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamlearn import Array, State, lean_kernel
from streamlearn_transforms.layout import DECAYED_COUNT, NONE, Slots, WindowRules, WindowSteps
from streamlearn_transforms.slots import (
    claim,
    holds_the_latest,
    is_full,
    no_slots,
    place_of,
    release,
    resized,
    roomy_slots,
    slots_of,
)
from streamlearn_transforms.stats import Stat, WindowSpan

_NEWEST = 16
# By then the weight of a key's last event is a billionth.
_HALF_LIVES_KEPT = 30
_FEWEST_BETWEEN_SWEEPS = 1024
_LARGEST = 1e150
_KEY = np.dtype(
    [("size", "i8"), ("folded_at", "f8"), ("times", "f8", _NEWEST), ("values", "f8", _NEWEST)]
)
_HEAD = np.dtype([("until_sweep", "i8"), ("last_sweep", "f8")])
_WEIGHT, _SUM = range(2)


class _Decays(NamedTuple):
    head: Array
    keys: Array
    folded: Array
    """By key and span: the weight and the sum, as of the key's `folded_at`."""


@lean_kernel
def _fading(rules: WindowRules, span: int, seconds: float) -> float:
    """What is left of a weight after that time, or after one more event."""
    age = max(seconds, 0.0) if rules.in_time[span] else 1.0
    return float(np.exp2(-age / rules.lengths[span]))


@lean_kernel
def _read(decays: _Decays, rules: WindowRules, slot: int, time: float, out: Array) -> None:
    for span in range(len(rules.lengths)):
        weight = total = 0.0
        latest = -np.inf
        if slot != NONE:
            key = decays.keys[slot]
            weight, total = decays.folded[slot, span, _WEIGHT], decays.folded[slot, span, _SUM]
            latest = key["folded_at"]
            for place in range(key["size"]):
                at = key["times"][place]
                if at > time or (at == time and rules.holds_labels):
                    break
                fading = _fading(rules, span, at - latest)
                weight, total = weight * fading + 1, total * fading + key["values"][place]
                latest = max(latest, at)
        is_fading = weight > 0 and rules.in_time[span] and time < np.inf
        count = weight * _fading(rules, span, time - latest) if is_fading else weight
        for column, stat in enumerate(rules.stats):
            mean = total / weight if weight else np.nan
            out[span * len(rules.stats) + column] = count if stat == DECAYED_COUNT else mean


@lean_kernel
def _fold(decays: _Decays, rules: WindowRules, slot: int, time: float, value: float) -> None:
    key = decays.keys[slot]
    for span in range(len(rules.lengths)):
        folded = decays.folded[slot, span]
        fading = _fading(rules, span, time - key["folded_at"])
        weight = _fading(rules, span, key["folded_at"] - time) if rules.in_time[span] else 1.0
        folded[_WEIGHT] = folded[_WEIGHT] * fading + weight
        folded[_SUM] = folded[_SUM] * fading + weight * value
    key["folded_at"] = max(key["folded_at"], time)


@lean_kernel
def _add(
    decays: _Decays, rules: WindowRules, slot: int, time: float, value: float, now: float
) -> None:
    key = decays.keys[slot]
    times, values = key["times"], key["values"]
    if key["size"] == _NEWEST:
        # A time from the future must not fade all that comes after it.
        if time < times[0]:
            _fold(decays, rules, slot, np.fmin(time, now), value)
            return
        _fold(decays, rules, slot, np.fmin(times[0], now), values[0])
        key["size"] -= 1
        for place in range(key["size"]):
            times[place], values[place] = times[place + 1], values[place + 1]
    at = key["size"]
    while at and times[at - 1] > time:
        times[at], values[at] = times[at - 1], values[at - 1]
        at -= 1
    times[at], values[at] = time, value
    key["size"] += 1


@lean_kernel
def _sweep(decays: _Decays, slots: Slots, now: float, seconds_kept: float) -> None:
    head = decays.head[0]
    horizon = min(head["last_sweep"], now) - seconds_kept
    for slot in range(slots.head[0]["used"]):
        key = decays.keys[slot]
        if slots.digests[slot, 1] and key["times"][key["size"] - 1] < horizon:
            release(slots, slot)
    head["last_sweep"] = now
    head["until_sweep"] = max(_FEWEST_BETWEEN_SWEEPS, slots.head[0]["live"])


@lean_kernel
def _run(
    decays: _Decays,
    slots: Slots,
    rules: WindowRules,
    steps: WindowSteps,
    start: int,
    seconds_kept: float,
    out: Array,
) -> int:
    """Returns the first step that it has not taken, for lack of room."""
    for step in range(start, len(steps.now)):
        one, other = steps.keys[step, 0], steps.keys[step, 1]
        if not other:
            continue
        now = steps.now[step]
        time = now if np.isnan(steps.times[step]) else steps.times[step]
        place = place_of(slots, one, other)
        slot = slots.table[place] - 1
        if steps.reads[step]:
            _read(decays, rules, slot, np.inf if np.isnan(time) else time, out[step])
        if not steps.adds[step] or np.isnan(steps.values[step]):
            continue
        if slot == NONE:
            if is_full(slots):
                return step
            slot = claim(slots, place, one, other)
            decays.keys[slot]["size"] = 0
            decays.keys[slot]["folded_at"] = -np.inf
            for span in range(len(rules.lengths)):
                decays.folded[slot, span, _WEIGHT] = decays.folded[slot, span, _SUM] = 0.0
        value = min(max(steps.values[step], -_LARGEST), _LARGEST)
        _add(decays, rules, slot, 0.0 if np.isnan(time) else time, value, now)
        decays.head[0]["until_sweep"] -= 1
        if decays.head[0]["until_sweep"] <= 0 and not np.isnan(now):
            _sweep(decays, slots, now, seconds_kept)
    return len(steps.now)


class DecayedHistory:
    """Has the methods of an `EventHistory`. A span is a half-life."""

    dropped = 0

    def __init__(
        self, spans: Sequence[WindowSpan], stats: Sequence[Stat], holds_labels: bool
    ) -> None:
        self._rules = WindowRules(
            np.array([span.length for span in spans], np.float64),
            np.array([span.in_time for span in spans]),
            np.array([stat.code for stat in stats], np.int64),
            np.zeros(len(stats)),
            holds_labels,
            0,
        )
        lengths = (span.length if span.in_time else np.inf for span in spans)
        self._seconds_kept = float(_HALF_LIVES_KEPT * max(lengths))
        head = np.array([(_FEWEST_BETWEEN_SWEEPS, -np.inf)], _HEAD)
        self._use(_Decays(head, np.zeros(0, _KEY), np.zeros((0, len(spans), 2))), no_slots())

    def _use(self, decays: _Decays, slots: Slots) -> None:
        room = len(slots.digests)
        self._slots = slots
        self._decays = _Decays(
            decays.head.copy(), resized(decays.keys, room), resized(decays.folded, room)
        )

    def run(self, steps: WindowSteps) -> Array:
        rules = self._rules
        out = np.full((steps.now.size, rules.lengths.size * rules.stats.size), np.nan)
        done = 0
        while True:
            done = _run(self._decays, self._slots, rules, steps, done, self._seconds_kept, out)
            if done == steps.now.size:
                return np.ascontiguousarray(out.T)
            self._use(self._decays, roomy_slots(self._slots.head, self._slots.digests))

    def counts(self) -> dict[str, int]:
        return {"events": 0, "keys": int(self._slots.head[0]["live"]), "dropped": 0}

    def bytes_held(self) -> int:
        return sum(array.nbytes for array in (*self._decays, *self._slots))

    def bytes_at(self, events_a_second: float) -> float:
        return 0.0

    def merge(self, copies: Sequence[Self]) -> None:
        by_copy = holds_the_latest([each._slots for each in copies], [e._ranks() for e in copies])
        kept = list(zip(copies, map(np.flatnonzero, by_copy), strict=True))
        keys = np.concatenate([each._decays.keys[slots] for each, slots in kept])
        folded = np.concatenate([each._decays.folded[slots] for each, slots in kept])
        digests = np.concatenate([each._slots.digests[slots] for each, slots in kept])
        self._use(_Decays(copies[0]._decays.head, keys, folded), slots_of(digests))

    def _ranks(self) -> Array:
        used = self._slots.head[0]["used"]
        keys = self._decays.keys[:used]
        times = np.where(np.arange(_NEWEST) < keys["size"][:, None], keys["times"], -np.inf)
        weights = self._decays.folded[:used, 0, _WEIGHT]
        return np.column_stack([times.max(axis=1), keys["size"], keys["folded_at"], weights])

    def get_state(self) -> State:
        used = int(self._slots.head[0]["used"])
        head, keys, folded = self._decays
        return {
            "decays": [head.copy(), keys[:used].copy(), folded[:used].copy()],
            "keys": [self._slots.head.copy(), self._slots.digests[:used].copy()],
        }

    def set_state(self, state: State) -> None:
        self._use(_Decays(*state["decays"]), roomy_slots(*state["keys"]))
