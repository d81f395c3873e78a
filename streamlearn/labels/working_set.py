"""What the join's loop needs of a store for one chunk, and the way back for what it changed."""

import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.labels.disk_store import DiskStore
from streamlearn.labels.join_kernel import CURSOR, ENTRY, NONE, Arrivals, Queue
from streamlearn.labels.waiting import Stored, Waiting, arrival_of


class WorkingSet:
    """The stored entries that the records can touch, then the records that may enter.

    `due` are those of the store whose waits may end. `cutoffs` has one for each record.
    """

    def __init__(
        self,
        store: DiskStore,
        due: Stored,
        ids: Strings,
        arrivals: Arrivals,
        may_enter: Flags,
        cutoffs: Floats,
        room: int,
    ) -> None:
        self._store = store
        self._arrivals = arrivals
        self._records = records = np.flatnonzero(may_enter)
        found_keys, found = store.find(ids)
        listed = Stored.concat([found, due, store.oldest(len(store) + len(records) - room)])
        _, firsts, entry_of_listed = np.unique(listed.order, return_index=True, return_inverse=True)
        self._stored = stored = listed.take(firsts)

        entries = np.zeros(len(firsts) + len(records), ENTRY)
        entries["time"] = self._times = np.concatenate((stored.times, arrivals.times[records]))
        entries["label"][: len(firsts)] = stored.labels
        entries["is_waiting"][: len(firsts)] = True
        entries["same_id"] = NONE
        by_key = np.full(len(ids), NONE, np.int32)
        order = np.lexsort((found.order, found_keys))
        keys = found_keys[order]
        found_entries = entry_of_listed[order]
        has_same_id = np.flatnonzero(keys[1:] == keys[:-1])
        entries["same_id"][found_entries[has_same_id + 1]] = found_entries[has_same_id]
        np.maximum.at(by_key, keys, found_entries.astype(np.int32))

        counts = np.concatenate((stored.counts, arrivals.counts[records]))
        due_at = cutoffs.searchsorted(arrival_of(self._times, counts, store.in_time), "right")
        due_at[len(firsts) :] = np.maximum(due_at[len(firsts) :], records + 1)
        leaving = np.flatnonzero(due_at < len(cutoffs))
        leaving = leaving[np.argsort(due_at[leaving], kind="stable")]
        entry_of_record = len(firsts) - 1 + np.cumsum(may_enter)
        self.queue = Queue(
            entries, entry_of_record, by_key, leaving, due_at[leaving], np.zeros(1, CURSOR)
        )

    def times_of(self, entries: Ints) -> Floats:
        return self._times[entries]

    def rows_of(self, entries: Ints) -> Ints:
        """Each entry's row in the chunk, or NONE for one from the store."""
        stored = np.full(len(self._stored.places), NONE)
        rows: Ints = np.concatenate((stored, self._arrivals.rows[self._records]))[entries]
        return rows

    def contents(self, entries: Ints) -> Strings:
        """Of entries from the store. Call it before `write_back`."""
        return self._store.contents(self._stored.places[entries])

    def write_back(self) -> None:
        places = self._stored.places
        entries = self.queue.entries[: len(places)]
        relabelled = np.flatnonzero(entries["is_relabelled"] & entries["is_waiting"])
        self._store.relabel(places[relabelled], entries["label"][relabelled])
        self._store.remove(places[~entries["is_waiting"]])

    def newcomers(self) -> Ints:
        """The records that entered, and still wait."""
        entered = self.queue.entries[len(self._stored.places) :]
        return self._records.compress(entered["is_waiting"])

    def add(self, newcomers: Ints, ids: Strings, contents: Strings) -> None:
        arrivals = self._arrivals
        labels = self.queue.entries["label"][self.queue.entry_of_record[newcomers]]
        self._store.add(
            Waiting(ids, arrivals.times[newcomers], arrivals.counts[newcomers], labels, contents)
        )
