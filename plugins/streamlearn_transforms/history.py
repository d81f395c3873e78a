"""The events that a window holds, the room for them, and when they are let go."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlearn import Array, State
from streamlearn_transforms import kernels, layout
from streamlearn_transforms.layout import (
    BLOCK_SIZE,
    NONE,
    Slots,
    Trees,
    ValueCounts,
    WindowRules,
    WindowSteps,
)
from streamlearn_transforms.slots import fill_table

_FEWEST = 1024
_WITH_SPREADS = {layout.MIN, layout.MAX, layout.STD, layout.LAST}
_WITH_IDENTITIES = {layout.DISTINCT, layout.IS_NEW}
_DEEPEST_TREE = 256
_HOUR = 3600.0
# More than the longest burst of wrong times, so that none can make a window forget.
_FEWEST_BETWEEN_SWEEPS = 1024
_SWEEPS_IN_A_WINDOW = 16
_ROOM_TO_GROW = 1.25


class WindowSpan(NamedTuple):
    name: str
    length: float
    in_time: bool


def _resized(array: Array, size: int) -> Array:
    if size == len(array):
        return array
    resized = np.zeros((size, *array.shape[1:]), array.dtype)
    # Bytes are copied many times faster than records are.
    resized[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return resized


def _with_room(used: int) -> int:
    return max(_FEWEST, int(used * _ROOM_TO_GROW))


def _slots(head: Array, digests: Array) -> Slots:
    """With room to spare."""
    size = _with_room(max(len(digests), int(head[0]["used"])))
    table = np.zeros(1 << (3 * size // 2).bit_length(), np.int32)
    slots = Slots(head.copy(), _resized(digests, size), table)
    fill_table(slots)
    return slots


def _no_slots() -> Slots:
    return _slots(np.array([(0, 0, NONE)], layout.SLOTS_HEAD), np.zeros((0, 2), np.int64))


class EventHistory:
    """Holds events past their spans, so that a late one still finds those of its time."""

    def __init__(
        self, spans: Sequence[WindowSpan], stats: Sequence[int], holds_labels: bool, max_events: int
    ) -> None:
        self._rules = WindowRules(
            np.array([span.length for span in spans], np.float64),
            np.array([span.in_time for span in spans]),
            np.array(stats, np.int64),
            holds_labels,
            max_events,
        )
        longest = max((span.length for span in spans if span.in_time), default=0)
        self._seconds_kept = longest + min(longest, max(longest / 8, _HOUR))
        self._events_kept = int(max((span.length for span in spans if not span.in_time), default=0))
        self._has_spreads = bool(_WITH_SPREADS.intersection(stats))
        self._has_identities = bool(_WITH_IDENTITIES.intersection(stats))
        self._stack = np.zeros((_DEEPEST_TREE, 2), np.int64)
        self._total = np.zeros(1, layout.SUMMARY)
        empty = Trees(
            head=np.array([(0, NONE, 0, 0, 0, 0, -np.inf, _FEWEST_BETWEEN_SWEEPS)], layout.HEAD),
            keys=np.zeros(0, layout.KEY),
            blocks=np.zeros(0, layout.BLOCK),
            spreads=np.zeros(0, layout.SPREAD),
            identities=np.zeros((0, BLOCK_SIZE), np.int64),
        )
        self._start_from(empty, _no_slots())

    def _start_from(self, trees: Trees, keys: Slots) -> None:
        self._trees = trees
        self._keys = keys
        counted = np.zeros((0, len(self._rules.lengths) * self._has_identities), layout.COUNTED)
        self._counts = ValueCounts(counted, _no_slots(), np.zeros(0, np.int32))
        self._make_room()

    def run(self, steps: WindowSteps) -> Array:
        """The statistics, with a row for each span and statistic, and a column for each step."""
        rules = self._rules
        out = np.zeros((rules.lengths.size * rules.stats.size, steps.now.size)) + np.nan
        done = 0
        while True:
            done = kernels.run(
                self._trees,
                self._keys,
                self._counts,
                rules,
                steps,
                done,
                self._stack,
                self._total,
                out,
            )
            if done == kernels.ALL_DONE:
                return out
            head = self._trees.head[0]
            if head["added"] == head["next_sweep"]:
                self._sweep()
            if head["held"] > rules.max_events:
                self._drop_excess()
            if done == steps.now.size:
                return out
            self._make_room()

    def _sweep(self) -> None:
        """Goes by the clock at the last sweep, less each key's lateness."""
        head = self._trees.head[0]
        horizon = min(head["last_sweep"], head["now"]) - self._seconds_kept
        lateness = self._trees.keys["lateness"][: self._keys.head[0]["used"]]
        self._forget(np.nextafter(horizon - lateness, -np.inf), self._events_kept)
        head["last_sweep"] = head["now"]
        head["next_sweep"] += max(_FEWEST_BETWEEN_SWEEPS, head["held"] // _SWEEPS_IN_A_WINDOW)

    def _drop_excess(self) -> None:
        """And a little more, since finding the oldest events takes a pass over all."""
        head = self._trees.head[0]
        blocks = self._trees.blocks[: head["blocks_used"]]
        times = blocks["times"][np.arange(BLOCK_SIZE) < blocks["size"][:, None]]
        last = self._rules.max_events // 64
        before = head["held"]
        self._forget(np.full(self._keys.head[0]["used"], np.partition(times, last)[last]), 0)
        head["dropped"] += before - head["held"]

    def _forget(self, cutoffs: Array, spared: int) -> None:
        kernels.forget(self._trees, self._keys, self._counts, cutoffs, spared, self._total)

    def _make_room(self) -> None:
        if self._keys.head[0]["live"] == len(self._keys.digests):
            self._keys = _slots(self._keys.head, self._keys.digests)
        counted, slots, counts = self._counts
        while slots.head[0]["live"] + len(self._rules.lengths) >= len(slots.digests):
            slots = _slots(slots.head, slots.digests)
        key_room = len(self._keys.digests)
        self._counts = ValueCounts(
            _resized(counted, key_room), slots, _resized(counts, len(slots.digests))
        )
        head, keys, blocks, spreads, identities = self._trees
        used = int(head[0]["blocks_used"])
        room = _with_room(used) if used == len(blocks) else len(blocks)
        self._trees = Trees(
            head,
            _resized(keys, key_room),
            _resized(blocks, room),
            _resized(spreads, room * self._has_spreads),
            _resized(identities, room * self._has_identities),
        )

    @property
    def dropped(self) -> int:
        return int(self._trees.head["dropped"][0])

    def counts(self) -> dict[str, int]:
        head = self._trees.head[0]
        return {
            "events": int(head["held"]),
            "keys": int(self._keys.head[0]["live"]),
            "dropped": self.dropped,
        }

    def bytes_held(self) -> int:
        return sum(map(operator.attrgetter("nbytes"), (*self._trees, *self._keys)))

    def bytes_at(self, events_a_second: float) -> float:
        """For the events in its spans of time. Each key takes up to a block more."""
        trees = self._trees
        block = sum(array[:1].nbytes for array in (trees.blocks, trees.spreads, trees.identities))
        between_sweeps = 1 + 2 / _SWEEPS_IN_A_WINDOW
        return events_a_second * self._seconds_kept * between_sweeps * block / BLOCK_SIZE

    def get_state(self) -> State:
        head, keys, blocks, spreads, identities = self._trees
        key_count = int(self._keys.head[0]["used"])
        used = int(head[0]["blocks_used"])
        trees = Trees(head, keys[:key_count], blocks[:used], spreads[:used], identities[:used])
        return {
            "trees": {name: array.copy() for name, array in trees._asdict().items()},
            "keys": [self._keys.head.copy(), self._keys.digests[:key_count].copy()],
        }

    def set_state(self, state: State) -> None:
        trees = Trees(**state["trees"])
        self._start_from(
            trees._replace(head=trees.head.copy(), keys=trees.keys.copy()), _slots(*state["keys"])
        )
