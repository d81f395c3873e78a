"""The join's loop over records. It works on the few waiting entries that a chunk can touch."""

from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Array, Codes, Flags, Floats, Ints
from streamlearn.kernels.decorators import lean_kernel

COUNTS = (
    *("pending", "early_labels", "matched", "expired", "dropped"),
    *("unmatched_labels", "repeated_ids", "repeated_labels"),
)
PENDING, EARLY, MATCHED, EXPIRED, DROPPED, UNMATCHED, REPEATED_IDS, REPEATED_LABELS = range(8)

NONE = -1
EVENT, LABEL, PASSING_EVENT, NOTHING = range(4)
"""What arrives. A PASSING_EVENT is predicted and does not wait, and NOTHING only lets time pass."""

ENTRY = np.dtype(
    [
        ("time", "f8"),
        ("label", "f8"),
        # The entry that came before it under the same id, or NONE.
        ("same_id", "i4"),
        ("is_waiting", "?"),
        ("is_relabelled", "?"),
    ],
    align=True,
)
# The next place in a queue's `due`, and its first entry that may still wait.
CURSOR = np.dtype([("due", "i8"), ("oldest", "i8")])
SETTLED = np.dtype([("entry", "i8"), ("record", "i8"), ("label", "f8")])


class Queue(NamedTuple):
    """Events that wait for labels, or labels that wait for events."""

    entries: Array
    """In order of arrival: those from the store, then one for each record that may enter."""
    entry_of_record: Ints
    by_key: Codes
    """The newest entry under each of the chunk's ids, or NONE."""
    due: Ints
    """The entries whose waits end, in that order."""
    due_at: Ints
    """The record before which each of those ends."""
    cursor: Array


class Arrivals(NamedTuple):
    """The events and label records of a chunk."""

    rows: Ints
    kinds: Codes
    keys: Codes
    """The number of its id among the chunk's, or NONE if nothing is matched by id."""
    labels: Floats
    """A label record's, or under a delay an event's own. Otherwise NaN."""
    is_reused: Flags
    """Whether a recent event had this event's id."""
    own_times: Floats
    now: Floats
    """On the stream's clock."""
    times: Floats
    """From which its wait counts: the later of those two."""
    counts: Ints
    """Of the events so far."""
    event_cutoffs: Floats
    """The wait is over for an event that arrived before this time, or count."""
    label_cutoffs: Floats

    def slice(self, start: int, stop: int | None) -> "Arrivals":
        return Arrivals._make(column[start:stop] for column in self)


class Rules(NamedTuple):
    keeps_last: bool
    otherwise: float
    room: int


class Results(NamedTuple):
    counts: Ints
    settled: Array
    """The events to learn, in order. One that has no entry is the record's own."""
    counts_when_settled: Ints


@lean_kernel
def _newest_waiting(queue: Queue, at: int) -> int:
    while at != NONE and not queue.entries[at]["is_waiting"]:
        at = int(queue.entries[at]["same_id"])
    return at


@lean_kernel
def _find(queue: Queue, key: int) -> int:
    if key == NONE:
        return NONE
    queue.by_key[key] = at = _newest_waiting(queue, queue.by_key[key])
    return at


@lean_kernel
def _enter(queue: Queue, key: int, record: int, label: float) -> None:
    at = queue.entry_of_record[record]
    queue.entries[at]["label"] = label
    queue.entries[at]["is_waiting"] = True
    if key != NONE:
        queue.entries[at]["same_id"] = queue.by_key[key]
        queue.by_key[key] = at


@lean_kernel
def _push_out_oldest(queue: Queue) -> None:
    cursor = queue.cursor[0]
    while not queue.entries[cursor["oldest"]]["is_waiting"]:
        cursor["oldest"] += 1
    queue.entries[cursor["oldest"]]["is_waiting"] = False


@lean_kernel
def _take_next_due(queue: Queue, record: int) -> int:
    """An entry whose wait is over when this record comes, which then leaves. Or NONE."""
    cursor = queue.cursor[0]
    while cursor["due"] < len(queue.due) and queue.due_at[cursor["due"]] <= record:
        at = int(queue.due[cursor["due"]])
        cursor["due"] += 1
        if queue.entries[at]["is_waiting"]:
            queue.entries[at]["is_waiting"] = False
            return at
    return NONE


@lean_kernel
def _settle(results: Results, count: int, entry: int, record: int, label: float) -> None:
    results.settled[count]["entry"] = entry
    results.settled[count]["record"] = record
    results.settled[count]["label"] = label
    for kind in range(len(results.counts)):
        results.counts_when_settled[count, kind] = results.counts[kind]


@lean_kernel
def _event_for(events: Queue, key: int, time: float) -> int:
    """Of several that wait under one id, a label is for the last that had happened by its time."""
    at = _find(events, key)
    while at != NONE and events.entries[at]["time"] > time:
        before = _newest_waiting(events, events.entries[at]["same_id"])
        if before == NONE:
            break
        at = before
    return at


@lean_kernel
def _take_label(
    events: Queue, early: Queue, arrivals: Arrivals, record: int, rules: Rules, counts: Ints
) -> int:
    """Returns the event that it settles, or NONE."""
    key = arrivals.keys[record]
    event = _event_for(events, key, arrivals.own_times[record])
    earlier = _find(early, key)
    if event != NONE and not rules.keeps_last:
        events.entries[event]["is_waiting"] = False
        counts[MATCHED] += 1
        counts[PENDING] -= 1
        return event
    if event != NONE or earlier != NONE:
        entry = events.entries[event] if event != NONE else early.entries[earlier]
        counts[MATCHED if np.isnan(entry["label"]) else REPEATED_LABELS] += 1
        if rules.keeps_last:
            entry["label"] = arrivals.labels[record]
            entry["is_relabelled"] = True
        return NONE
    _enter(early, key, record, arrivals.labels[record])
    counts[EARLY] += 1
    while counts[EARLY] > rules.room:
        _push_out_oldest(early)
        counts[EARLY] -= 1
        counts[UNMATCHED] += 1
    return NONE


@lean_kernel
def _take_event(
    events: Queue, early: Queue, arrivals: Arrivals, record: int, rules: Rules, counts: Ints
) -> float:
    """Returns the label that it learns just after its prediction, or NaN."""
    key = arrivals.keys[record]
    label = float(arrivals.labels[record])
    counts[REPEATED_IDS] += _find(events, key) != NONE
    at = _find(early, key)
    # A label from before this event's time was for the last one that had the id.
    if at != NONE and (
        not arrivals.is_reused[record] or early.entries[at]["time"] >= arrivals.own_times[record]
    ):
        label = float(early.entries[at]["label"])
        early.entries[at]["is_waiting"] = False
        counts[EARLY] -= 1
        counts[MATCHED] += 1
        if not rules.keeps_last:
            return label
    _enter(events, key, record, label)
    counts[PENDING] += 1
    while counts[PENDING] > rules.room:
        _push_out_oldest(events)
        counts[PENDING] -= 1
        counts[DROPPED] += 1
    return np.nan


@lean_kernel
def _end_waits(events: Queue, record: int, rules: Rules, results: Results, settled: int) -> int:
    while True:
        at = _take_next_due(events, record)
        if at == NONE:
            return settled
        label = events.entries[at]["label"]
        results.counts[PENDING] -= 1
        if np.isnan(label):
            results.counts[EXPIRED] += 1
            label = rules.otherwise
        if not np.isnan(label):
            _settle(results, settled, at, record, label)
            settled += 1


@lean_kernel
def join(events: Queue, early: Queue, arrivals: Arrivals, rules: Rules, results: Results) -> int:
    """Returns how many events are settled."""
    counts = results.counts
    settled = 0
    for record in range(len(arrivals.rows)):
        while _take_next_due(early, record) != NONE:
            counts[EARLY] -= 1
            counts[UNMATCHED] += 1
        settled = _end_waits(events, record, rules, results, settled)
        if arrivals.kinds[record] == LABEL:
            at = _take_label(events, early, arrivals, record, rules, counts)
            if at != NONE:
                _settle(results, settled, at, record, arrivals.labels[record])
                settled += 1
        elif arrivals.kinds[record] == EVENT:
            label = _take_event(events, early, arrivals, record, rules, counts)
            if not np.isnan(label):
                _settle(results, settled, NONE, record, label)
                settled += 1
    return settled
