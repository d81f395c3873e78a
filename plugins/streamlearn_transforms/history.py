"""The events that a window holds, and the room for them."""

from collections.abc import Sequence

import numpy as np

from streamlearn import Array, State
from streamlearn_transforms import kernels, layout, statistics
from streamlearn_transforms.layout import NONE, Arrays, Rules, Slots, Steps
from streamlearn_transforms.slots import SPREAD, fill_table

__all__ = ["History", "Steps"]

_FEWEST = 1024
_WITH_EXTRAS = {layout.MIN, layout.MAX, layout.STD, layout.DISTINCT, layout.IS_NEW}


def _resized(array: Array, size: int) -> Array:
    resized = np.zeros((size, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array[:size]
    return resized


def _slots(head: Array, digests: Array) -> Slots:
    """With room to spare."""
    used = int(head[0]["used"])
    size = max(_FEWEST, used + used // 4)
    slots = Slots(
        head.copy(), _resized(digests, size), np.zeros(1 << (3 * size // 2).bit_length(), np.int32)
    )
    fill_table(slots)
    return slots


def _no_slots() -> Slots:
    return _slots(np.array([(0, 0, NONE)], layout.SLOTS_HEAD), np.zeros((0, 2), np.int64))


class History:
    """For spans that are all of time, or all of a number of events."""

    def __init__(
        self, lengths: Sequence[float], in_time: bool, stats: Sequence[int], max_events: int
    ) -> None:
        has_extras = bool(_WITH_EXTRAS.intersection(stats))
        self._rules = Rules(
            np.array(lengths, np.float64),
            int(np.argmax(lengths)),
            np.array(stats, np.int64),
            in_time,
            has_extras,
            max_events,
        )
        self._clear()

    def _clear(self) -> None:
        spans = len(self._rules.lengths)
        self._keys = _no_slots()
        self._pairs = _no_slots()
        self._arrays = Arrays(
            head=np.zeros(1, layout.HEAD),
            events=np.zeros(0, layout.EVENT),
            event_extras=np.zeros(0, layout.EVENT_EXTRA),
            keys=np.zeros(0, layout.KEY),
            tallies=np.zeros((0, spans), layout.TALLY),
            tally_extras=np.zeros((0, spans), layout.TALLY_EXTRA),
            pair_newest=np.zeros(0, np.int64),
        )
        self._make_room()

    def run(self, steps: Steps) -> Array:
        """The statistics, by span, statistic and step."""
        out = self._blank(steps)
        done = 0
        while True:
            done = kernels.run(
                self._arrays, self._rules, self._keys, self._pairs, steps, done, *_spares(), out
            )
            if done == len(steps.now):
                return out
            head = self._arrays.head[0]
            if head["end"] - head["first"] > 3 * head["held"] + 1000:
                self._close_gaps()
            self._make_room()

    def peek(self, steps: Steps) -> Array:
        out = self._blank(steps)
        statistics.peek(self._arrays, self._rules, self._keys, self._pairs, steps, *_spares(), out)
        return out

    def _blank(self, steps: Steps) -> Array:
        return np.full((len(self._rules.lengths), len(self._rules.stats), len(steps.now)), np.nan)

    def _make_room(self) -> None:
        if self._keys.head[0]["live"] == len(self._keys.digests):
            self._keys = _slots(self._keys.head, self._keys.digests)
        if self._pairs.head[0]["live"] == len(self._pairs.digests):
            self._pairs = _slots(self._pairs.head, self._pairs.digests)
        arrays = self._arrays
        has_extras = self._rules.has_extras
        key_room = len(self._keys.digests)
        sizes = {
            "keys": key_room,
            "tallies": key_room,
            "tally_extras": key_room if has_extras else 1,
            "pair_newest": len(self._pairs.digests),
        }
        changes = {
            name: _resized(old, size)
            for name, size in sizes.items()
            if len(old := getattr(arrays, name)) != size
        }
        head = arrays.head[0]
        if head["end"] - head["base"] == len(arrays.events):
            kept = self._held()
            count = kept.stop - kept.start
            size = count + max(count // 16, 4 * _FEWEST)
            # Bytes are copied many times faster than records are.
            for name in ("events", "event_extras") if has_extras else ("events",):
                old = getattr(arrays, name)
                changes[name] = np.empty(size, old.dtype)
                changes[name][:count].view(np.uint8)[:] = old[kept].view(np.uint8)
            head["base"] = head["first"]
        self._arrays = arrays._replace(**changes)

    def _held(self) -> slice:
        base, first, end, _, _ = self._arrays.head[0].tolist()
        return slice(first - base, end - base)

    def _close_gaps(self) -> None:
        """A quiet key's last events stay behind while others come and go. Takes them in anew."""
        arrays = self._arrays
        is_live = arrays.events[self._held()]["key"] != NONE
        events = arrays.events[self._held()][is_live]
        keys = self._keys.digests[events["key"]]
        identities = np.zeros_like(keys)
        if self._rules.has_extras:
            pairs = arrays.event_extras[self._held()]["pair"][is_live]
            identities = np.where(
                pairs[:, None] == NONE, 0, self._pairs.digests[pairs] - keys * SPREAD
            )
            identities[:, 1] |= pairs != NONE
        times = events["time"].copy()
        adds = np.ones(len(events), np.bool_)
        dropped = arrays.head[0]["dropped"]
        self._clear()
        self._arrays.head[0]["dropped"] = dropped
        self.run(Steps(keys, events["value"].copy(), identities, ~adds, adds, times, times))

    def counts(self) -> dict[str, int]:
        head = self._arrays.head[0]
        return {
            "events": int(head["held"]),
            "keys": int(self._keys.head[0]["live"]),
            "dropped": int(head["dropped"]),
        }

    def bytes_held(self) -> int:
        return sum(array.nbytes for array in (*self._arrays, *self._keys, *self._pairs))

    def get_state(self) -> State:
        arrays = self._arrays
        head = arrays.head.copy()
        head["base"] = head["first"]
        keys = int(self._keys.head[0]["used"])
        pairs = int(self._pairs.head[0]["used"])
        has_extras = self._rules.has_extras
        used = Arrays(
            head,
            arrays.events[self._held()],
            arrays.event_extras[self._held()],
            arrays.keys[:keys],
            arrays.tallies[:keys],
            arrays.tally_extras[: keys * has_extras],
            arrays.pair_newest[:pairs],
        )
        return {
            "arrays": {name: array.copy() for name, array in used._asdict().items()},
            "keys": [self._keys.head.copy(), self._keys.digests[:keys].copy()],
            "pairs": [self._pairs.head.copy(), self._pairs.digests[:pairs].copy()],
        }

    def set_state(self, state: State) -> None:
        self._keys = _slots(*state["keys"])
        self._pairs = _slots(*state["pairs"])
        self._arrays = Arrays(**{name: array.copy() for name, array in state["arrays"].items()})
        self._make_room()


def _spares() -> tuple[Array, Array]:
    return np.zeros(1, layout.TALLY), np.zeros(1, layout.TALLY_EXTRA)
