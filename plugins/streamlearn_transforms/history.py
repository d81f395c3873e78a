"""The events that a window holds, the room for them, and when they are let go."""

import math
import operator
from collections.abc import Sequence
from typing import Self

import numpy as np

from streamlearn import Array, State, typed_once
from streamlearn_transforms import kernels, layout
from streamlearn_transforms.layout import (
    BLOCK_SIZE,
    NONE,
    Slots,
    Trees,
    ValueCounts,
    WindowArrays,
    WindowRules,
    WindowSteps,
)
from streamlearn_transforms.slots import (
    holds_the_latest,
    no_slots,
    resized,
    roomy_slots,
    slots_of,
    with_room,
)
from streamlearn_transforms.stats import Stat, WindowSpan

UNLIMITED = 1 << 62
_NOT_MERGED = np.zeros((0, BLOCK_SIZE), layout.MERGED)
# A step reads from here in its period, which is after every merged event of that period.
_LATE_IN_A_PERIOD = 0.75
_WITH_SPREADS = {layout.MIN, layout.MAX, layout.STD, layout.LAST}
_DEEPEST_TREE = 256
_HOUR = 3600.0
# More than the longest burst of wrong times, so that none can make a window forget.
_FEWEST_BETWEEN_SWEEPS = 1024
_SWEEPS_IN_A_WINDOW = 16


class EventHistory:
    """Holds events past their spans, so that a late one still finds those of its time."""

    def __init__(
        self,
        spans: Sequence[WindowSpan],
        stats: Sequence[Stat],
        holds_labels: bool,
        max_events: int,
        resolution: float | None = None,
        most_of_a_key: int = UNLIMITED,
    ) -> None:
        codes = [stat.code for stat in stats]
        self._resolution = resolution
        self._most_of_a_key = most_of_a_key
        lengths = [
            math.ceil(span.length / resolution) + 1 if resolution else span.length for span in spans
        ]
        self._rules = WindowRules(
            np.array(lengths, np.float64),
            np.array([span.in_time for span in spans]),
            np.array(codes, np.int64),
            np.array([stat.argument for stat in stats], np.float64),
            holds_labels,
            max_events,
        )
        longest = max((span.length for span in spans if span.in_time), default=0)
        self._time_kept = longest + min(longest, max(longest / 8, _HOUR))
        if resolution:
            self._time_kept = self._time_kept / resolution + 2
        self._events_kept = int(max((span.length for span in spans if not span.in_time), default=0))
        self._has_spreads = bool(_WITH_SPREADS.intersection(codes))
        self._counts_distinct = any(stat.is_of_values for stat in stats)
        self._has_quantiles = layout.QUANTILE in codes
        self._has_identities = self._counts_distinct or bool(self._has_quantiles and resolution)
        self._stack = np.zeros((_DEEPEST_TREE, 2), np.int64)
        self._total = np.zeros(1, layout.SUMMARY)
        empty = Trees(
            head=np.array([(0, NONE, 0, 0, 0, 0, -np.inf, _FEWEST_BETWEEN_SWEEPS)], layout.HEAD),
            keys=np.zeros(0, layout.KEY),
            blocks=np.zeros(0, layout.BLOCK),
            spreads=np.zeros(0, layout.SPREAD),
            identities=np.zeros((0, BLOCK_SIZE), np.int64),
            merged=_NOT_MERGED,
        )
        self._start_from(empty, no_slots())

    def _start_from(self, trees: Trees, keys: Slots) -> None:
        self._trees = trees
        self._keys = keys
        counts_values = self._counts_distinct or self._has_quantiles
        self._counts = ValueCounts(
            np.zeros((0, len(self._rules.lengths) * counts_values), layout.COUNTED),
            no_slots(),
            np.zeros(0, np.int32),
            self._counts_distinct,
            np.zeros(int(self._has_quantiles), layout.NODE),
        )
        self._make_room()

    def run(self, steps: WindowSteps) -> Array:
        """The statistics, with a row for each span and statistic, and a column for each step."""
        rules = self._rules
        out = np.empty((rules.lengths.size * rules.stats.size, steps.now.size))
        out.fill(np.nan)
        if self._resolution:
            steps = steps._replace(
                times=steps.times // self._resolution + _LATE_IN_A_PERIOD,
                now=steps.now // self._resolution + _LATE_IN_A_PERIOD,
            )
        done = 0
        while True:
            done = kernels.run(self._arrays, steps, done, out)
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
        horizon = min(head["last_sweep"], head["now"]) - self._time_kept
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
        kernels.forget(
            self._trees, self._keys, self._counts, cutoffs, spared, self._most_of_a_key, self._total
        )

    def _make_room(self) -> None:
        if self._keys.head[0]["live"] == len(self._keys.digests):
            self._keys = roomy_slots(self._keys.head, self._keys.digests)
        counted, slots, counts, counts_distinct, nodes = self._counts
        if len(nodes) and (needed := nodes[0]["bit"] + 2 * len(self._rules.lengths)) >= len(nodes):
            nodes = resized(nodes, with_room(needed))
        while slots.head[0]["live"] + len(self._rules.lengths) >= len(slots.digests):
            slots = roomy_slots(slots.head, slots.digests)
        key_room = len(self._keys.digests)
        self._counts = ValueCounts(
            resized(counted, key_room),
            slots,
            resized(counts, len(slots.digests)),
            counts_distinct,
            nodes,
        )
        head, keys, blocks, spreads, identities, merged = self._trees
        used = int(head[0]["blocks_used"])
        room = with_room(used) if used == len(blocks) else len(blocks)
        self._trees = Trees(
            head,
            resized(keys, key_room),
            resized(blocks, room),
            resized(spreads, room * self._has_spreads),
            resized(identities, room * self._has_identities),
            resized(merged, room * bool(self._resolution)),
        )
        self._arrays = typed_once(
            WindowArrays(
                self._trees, self._keys, self._counts, self._rules, self._stack, self._total
            )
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
        if self._resolution or self._most_of_a_key < UNLIMITED:
            return 0.0
        trees = self._trees
        block = sum(array[:1].nbytes for array in (trees.blocks, trees.spreads, trees.identities))
        between_sweeps = 1 + 2 / _SWEEPS_IN_A_WINDOW
        return events_a_second * self._time_kept * between_sweeps * block / BLOCK_SIZE

    def merge(self, copies: Sequence[Self]) -> None:
        """It then holds the keys of them all, and nothing else. They are used up."""
        kept = holds_the_latest([each._keys for each in copies], [each._ranks() for each in copies])
        parts: list[Trees] = []
        digests = []
        for each, is_kept in zip(copies, kept, strict=True):
            each._forget(np.where(is_kept, -np.inf, np.inf), 0)
            slots = np.flatnonzero(is_kept)
            parts.append(_renumbered(each._trees, slots, sum(len(part.blocks) for part in parts)))
            digests.append(each._keys.digests[slots])
        heads, *arrays = map(np.concatenate, zip(*parts, strict=True))
        trees = Trees(heads[:1], *arrays)
        for name in ("held", "added", "dropped"):
            trees.head[name] = heads[name].sum()
        trees.head["now"] = heads["now"].max()
        trees.head["last_sweep"] = heads["last_sweep"].min()
        trees.head["next_sweep"] = trees.head["added"] + _FEWEST_BETWEEN_SWEEPS
        trees.head["blocks_used"], trees.head["free_block"] = len(trees.blocks), NONE
        self._start_from(trees, slots_of(np.concatenate(digests)))

    def _ranks(self) -> Array:
        keys = self._trees.keys[: self._keys.head[0]["used"]]
        blocks = self._trees.blocks
        return np.column_stack(
            [keys["newest"], blocks["events"][keys["root"]], blocks["present"][keys["root"]]]
        )

    def get_state(self) -> State:
        head, keys, blocks, spreads, identities, merged = self._trees
        key_count = int(self._keys.head[0]["used"])
        used = int(head[0]["blocks_used"])
        by_block = (array[:used] for array in (blocks, spreads, identities, merged))
        arrays = Trees(head, keys[:key_count], *by_block)._asdict()
        if not self._resolution:
            del arrays["merged"]
        return {
            "trees": {name: array.copy() for name, array in arrays.items()},
            "keys": [self._keys.head.copy(), self._keys.digests[:key_count].copy()],
        }

    def set_state(self, state: State) -> None:
        trees = Trees(**{"merged": _NOT_MERGED} | state["trees"])
        self._start_from(
            trees._replace(head=trees.head.copy(), keys=trees.keys.copy()),
            roomy_slots(*state["keys"]),
        )


def _renumbered(trees: Trees, slots: Array, first_block: int) -> Trees:
    """With only those keys and the blocks in use, which are numbered from `first_block`."""
    used = np.flatnonzero(trees.blocks["size"][: trees.head[0]["blocks_used"]])
    # The last is for NONE.
    numbers = np.full(len(trees.blocks) + 1, NONE)
    numbers[used] = first_block + np.arange(used.size)
    head, keys, *by_block = trees
    moved = Trees(head, keys[slots], *(each[used] if len(each) else each for each in by_block))
    moved.keys["root"] = numbers[moved.keys["root"]]
    for link in ("left", "right", "parent"):
        moved.blocks[link] = numbers[moved.blocks[link]]
    return moved
