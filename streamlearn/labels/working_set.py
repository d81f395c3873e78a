"""What the join's loop needs of a store for one chunk, and the way back for what it changed."""

import math

import numpy as np

from streamlearn.columnar.arrays import Array, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.labels.join_kernel import CURSOR, END_OF_WAITS, ENTRY, NONE, Arrivals, Queue, Rules
from streamlearn.labels.waiting import Oldest, Waiting, WaitingStore

MOST_DUE = 1 << 17
"""More waits than this that end at once are taken in turns, so that memory stays bounded."""


class WorkingSet:
    """The entries under the chunk's ids, and the oldest ones, as far as any of them may leave."""

    def __init__(
        self, store: WaitingStore, ids: Strings, arrivals: Arrivals, entering: int, rules: Rules
    ) -> None:
        self._store = store
        self._ids = ids
        found = store.find(ids)
        oldest, may_need_more = _leaving(store, arrivals, len(store) + entering - rules.room, rules)
        # One that is both found and among the oldest gets only the second entry.
        entry_of_found = np.arange(len(found.places))
        if len(oldest.places) and len(found.places):
            order = np.argsort(oldest.places, kind="stable")
            nearest = order.take(
                oldest.places.searchsorted(found.places, sorter=order), mode="clip"
            )
            is_old = oldest.places[nearest] == found.places
            entry_of_found[is_old] = len(found.places) + nearest[is_old]
        self._places = np.concatenate((found.places, oldest.places))
        stored = len(self._places)
        entries = np.zeros(stored + entering, ENTRY)
        entries["label"][:stored] = np.concatenate((found.labels, oldest.labels))
        entries["time"][len(found.places) : stored] = oldest.times
        entries["count"][len(found.places) : stored] = oldest.counts
        entries["row"][:stored] = NONE
        entries["key"][:stored] = NONE
        entries["key"][entry_of_found] = found.numbers
        by_key = np.full(len(ids), NONE, np.int32)
        by_key[found.numbers] = entry_of_found
        cursor = np.array([(len(found.places), stored if may_need_more else NONE, stored)], CURSOR)
        self.queue = Queue(entries, by_key, cursor)

    def contents(self, entries: Ints) -> Strings:
        """Of entries from the store. Call it before `write_back`."""
        return self._store.contents(self._places[entries])

    def write_back(self, earliest: float) -> None:
        stored = self.queue.entries[: len(self._places)]
        relabelled = np.flatnonzero(stored["is_relabelled"] & ~stored["is_gone"])
        self._store.relabel(self._places[relabelled], stored["label"][relabelled])
        self._store.remove(self._places[stored["is_gone"]])
        if not np.isnan(earliest):
            self._store.date_back(earliest)

    def newcomers(self) -> Array:
        """The chunk's own entries that still wait."""
        entered = self.queue.entries[len(self._places) : self.queue.cursor[0]["end"]]
        return entered[np.flatnonzero(~entered["is_gone"])]

    def add(self, newcomers: Array, contents: Strings | None = None) -> None:
        if not len(newcomers):
            return
        nothing = Strings(np.zeros(0, np.uint8), np.zeros(len(newcomers) + 1, np.int64))
        self._store.add(
            Waiting(
                self._ids.take(newcomers["key"].astype(np.int64)),
                newcomers["time"].copy(),
                newcomers["count"].copy(),
                newcomers["label"].copy(),
                contents or nothing,
            )
        )


def _leaving(
    store: WaitingStore, arrivals: Arrivals, excess: int, rules: Rules
) -> tuple[Oldest, bool]:
    """All that may expire or be pushed out, and one more; and whether some had to be left."""
    is_end = arrivals.keys[-1] == END_OF_WAITS
    if not len(store) or (excess <= 0 and math.isinf(rules.wait) and not is_end):
        return store.oldest(0), False
    earliest = np.fmin.reduce(arrivals.times)
    last = np.fmax.reduce(arrivals.now)
    count = max(excess, 0) + 1
    while True:
        oldest = store.oldest(count)
        if len(oldest.places) == len(store):
            return oldest, False
        arrived = np.fmin(oldest.times[-1], earliest) if rules.in_time else oldest.counts[-1]
        if not (is_end or arrived + rules.wait < last):
            return oldest, False
        if count >= max(excess, 0) + MOST_DUE:
            return oldest, True
        count = min(max(4 * count, len(arrivals.rows)), max(excess, 0) + MOST_DUE)
