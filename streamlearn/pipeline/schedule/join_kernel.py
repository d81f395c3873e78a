"""The join's loop over records. It works on the few waiting entries that a chunk can touch."""

import sys
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Array, Codes, Flags, Floats, Ints
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.pipeline.read import WITHDRAWN
from streamlearn.pipeline.schedule.segments import wait_began

COUNTS = (
    *("pending", "early_labels", "matched", "expired", "dropped"),
    *("unmatched_labels", "repeated_ids", "repeated_labels", "withdrawn"),
)
PENDING, EARLY, MATCHED, EXPIRED, DROPPED, UNMATCHED, REPEATED_IDS, REPEATED_LABELS = range(8)
WITHDRAWALS = 8
"""Only a join with `withdraw` has this count."""
JoinCounts = dict[str, int]
"""By the names in COUNTS."""

_LARGEST = sys.float_info.max
NONE = -1
EVENT, LABEL, PASSING_EVENT, NOTHING = range(4)
"""What arrives. A PASSING_EVENT is predicted and does not wait, and NOTHING only lets time pass."""

ARRIVAL = np.dtype(
    [
        ("row", "i8"),
        ("kind", "i8"),
        # That of its id in the chunk, or NONE if nothing is matched by id.
        ("key", "i8"),
        # A label record's, or under a delay an event's own. Otherwise NaN.
        ("label", "f8"),
        # Whether a recent event had this event's id.
        ("is_reused", "i8"),
        ("record_time", "f8"),
        # On the stream's clock.
        ("now", "f8"),
        # From which its wait counts: the later of those two.
        ("time", "f8"),
        # Of the events so far.
        ("count", "i8"),
        # The wait is over for an event, or a label, that arrived before this time or count.
        ("event_cutoff", "f8"),
        ("label_cutoff", "f8"),
    ]
)
"""An event or a label record of the chunk."""
_ENTRY = np.dtype(
    [
        ("time", "f8"),
        ("label", "f8"),
        # Its number among the arrivals, or NONE for one from the store.
        ("record", "i4"),
        # The entry that came before it under the same id, or NONE.
        ("same_id", "i4"),
        ("is_waiting", "?"),
        ("is_relabelled", "?"),
    ],
    align=True,
)
# The next place in a queue's `due`, and its first entry that may still wait.
_CURSOR = np.dtype([("due", "i8"), ("oldest", "i8")])
_SETTLED = np.dtype([("entry", "i8"), ("record", "i8"), ("label", "f8")])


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


class JoinRules(NamedTuple):
    in_time: bool
    keeps_last: bool
    otherwise: float
    room: int
    known_after: float
    """How long after its wait began a label counts as known. NaN to go by the clock."""
    adds_up: bool = False


class Results(NamedTuple):
    counts: Ints
    settled: Array
    """The events that get their labels, in order. One that has no entry is the record's own."""
    counts_when_settled: Ints


class Schedule(NamedTuple):
    """The order in which events are predicted and get their labels. There is an item a step."""

    event: Ints
    """The event's row in the chunk. Those that are recalled are numbered on from its last."""
    row: Ints
    is_predicted: Flags
    labels: Floats
    times: Floats
    lateness: Floats


def named_counts(counts: Ints) -> JoinCounts:
    return dict(zip(COUNTS, counts.tolist(), strict=False))


@lean_kernel
def _first_record_past(arrivals: Array, kind: int, began: float) -> int:
    low, high = 0, len(arrivals)
    while low < high:
        middle = (low + high) >> 1
        arrival = arrivals[middle]
        if began < (arrival["event_cutoff"] if kind == EVENT else arrival["label_cutoff"]):
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _queue_of(stored: Array, arrivals: Array, kind: int, key_count: int, in_time: bool) -> Queue:
    size = len(stored)
    entry_of_record = np.empty(len(arrivals), np.int64)
    for record in range(len(arrivals)):
        entry_of_record[record] = size
        size += arrivals[record]["kind"] == kind
    entries = np.zeros(size, _ENTRY)
    by_key = np.full(key_count, NONE, np.int32)
    ends_at = np.empty(size, np.int64)
    for at in range(len(stored)):
        entry, old = entries[at], stored[at]
        entry["time"] = old["time"]
        entry["label"] = old["label"]
        entry["record"] = entry["same_id"] = NONE
        entry["is_waiting"] = True
        if old["key"] != NONE:
            entry["same_id"] = by_key[old["key"]]
            by_key[old["key"]] = at
        began = wait_began(old["time"], old["count"], in_time)
        ends_at[at] = _first_record_past(arrivals, kind, began)
    for record in range(len(arrivals)):
        arrival, at = arrivals[record], entry_of_record[record]
        if arrival["kind"] == kind:
            entries[at]["time"] = arrival["time"]
            entries[at]["record"] = record
            entries[at]["same_id"] = NONE
            began = wait_began(arrival["time"], arrival["count"], in_time)
            ends_at[at] = max(record + 1, _first_record_past(arrivals, kind, began))

    # A counting sort, which keeps the order of arrival among those that end together.
    starts = np.zeros(len(arrivals) + 2, np.int64)
    for end in ends_at:
        starts[end + 1] += 1
    for record in range(len(arrivals)):
        starts[record + 1] += starts[record]
    due = np.empty(starts[len(arrivals)], np.int64)
    due_at = np.empty(len(due), np.int64)
    for number, end in enumerate(ends_at):
        if end < len(arrivals):
            due[starts[end]] = number
            due_at[starts[end]] = end
            starts[end] += 1
    return Queue(entries, entry_of_record, by_key, due, due_at, np.zeros(1, _CURSOR))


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
    events: Queue, early: Queue, arrivals: Array, record: int, rules: JoinRules, counts: Ints
) -> int:
    """Returns the event that it settles, or NONE."""
    key = arrivals[record]["key"]
    event = _event_for(events, key, arrivals[record]["record_time"])
    earlier = _find(early, key)
    if arrivals[record]["label"] == WITHDRAWN:
        entries, at = (events.entries, event) if event != NONE else (early.entries, earlier)
        has_a_label = at != NONE and np.isfinite(entries[at]["label"])
        counts[WITHDRAWALS if has_a_label else UNMATCHED] += 1
        if has_a_label:
            entries[at]["label"] = WITHDRAWN
            entries[at]["is_relabelled"] = True
        return NONE
    if event != NONE and not rules.keeps_last:
        events.entries[event]["is_waiting"] = False
        counts[MATCHED] += 1
        counts[PENDING] -= 1
        return event
    if event != NONE or earlier != NONE:
        entry = events.entries[event] if event != NONE else early.entries[earlier]
        counts[MATCHED if np.isnan(entry["label"]) else REPEATED_LABELS] += 1
        if rules.keeps_last:
            so_far = entry["label"] if rules.adds_up and np.isfinite(entry["label"]) else 0.0
            entry["label"] = min(max(so_far + arrivals[record]["label"], -_LARGEST), _LARGEST)
            entry["is_relabelled"] = True
        return NONE
    _enter(early, key, record, arrivals[record]["label"])
    counts[EARLY] += 1
    while counts[EARLY] > rules.room:
        _push_out_oldest(early)
        counts[EARLY] -= 1
        counts[UNMATCHED] += 1
    return NONE


@lean_kernel
def _take_event(
    events: Queue, early: Queue, arrivals: Array, record: int, rules: JoinRules, counts: Ints
) -> float:
    """Returns the label that it learns just after its prediction, or NaN."""
    key = arrivals[record]["key"]
    label = float(arrivals[record]["label"])
    counts[REPEATED_IDS] += _find(events, key) != NONE
    at = _find(early, key)
    # A label from before this event's time was for the last one that had the id.
    if at != NONE and (
        not arrivals[record]["is_reused"]
        or early.entries[at]["time"] >= arrivals[record]["record_time"]
    ):
        label = float(early.entries[at]["label"])
        early.entries[at]["is_waiting"] = False
        counts[EARLY] -= 1
        counts[MATCHED] += 1
        if not rules.keeps_last and label != WITHDRAWN:
            return label
    _enter(events, key, record, label)
    counts[PENDING] += 1
    while counts[PENDING] > rules.room:
        _push_out_oldest(events)
        counts[PENDING] -= 1
        counts[DROPPED] += 1
    return np.nan


@lean_kernel
def _end_waits(events: Queue, record: int, rules: JoinRules, results: Results, settled: int) -> int:
    while True:
        at = _take_next_due(events, record)
        if at == NONE:
            return settled
        label = events.entries[at]["label"]
        results.counts[PENDING] -= 1
        if not np.isfinite(label):
            results.counts[EXPIRED] += 1
            label = rules.otherwise
        if not np.isnan(label):
            _settle(results, settled, at, record, label)
            settled += 1


@lean_kernel
def _join(events: Queue, early: Queue, arrivals: Array, rules: JoinRules, results: Results) -> int:
    """Returns how many events are settled."""
    counts = results.counts
    settled = 0
    for record in range(len(arrivals)):
        while _take_next_due(early, record) != NONE:
            counts[EARLY] -= 1
            counts[UNMATCHED] += 1
        settled = _end_waits(events, record, rules, results, settled)
        if arrivals[record]["kind"] == LABEL:
            at = _take_label(events, early, arrivals, record, rules, counts)
            if at != NONE:
                _settle(results, settled, at, record, arrivals[record]["label"])
                settled += 1
        elif arrivals[record]["kind"] == EVENT:
            label = _take_event(events, early, arrivals, record, rules, counts)
            if not np.isnan(label):
                _settle(results, settled, NONE, record, label)
                settled += 1
    return settled


@kernel
def _schedule_of(
    settled: Array, entries: Array, arrivals: Array, row_count: int, known_after: float
) -> tuple[Schedule, Ints]:
    """With the stored entries that it recalls. Labels that a record settles come before it."""
    most = len(settled) + len(arrivals)
    events = np.empty(most, np.int64)
    rows = np.empty(most, np.int64)
    is_predicted = np.zeros(most, np.bool_)
    labels = np.empty(most)
    times = np.empty(most)
    lateness = np.zeros(most)
    recalled = np.empty(len(settled), np.int64)
    step = done = recalled_count = 0
    for record in range(len(arrivals)):
        arrival = arrivals[record]
        early_label = np.nan
        while done < len(settled) and settled[done]["record"] == record:
            at, label = settled[done]["entry"], settled[done]["label"]
            done += 1
            if at == NONE:
                early_label = label
                continue
            if entries[at]["record"] == NONE:
                events[step] = row_count + recalled_count
                recalled[recalled_count] = at
                recalled_count += 1
            else:
                events[step] = arrivals[entries[at]["record"]]["row"]
            rows[step] = arrival["row"]
            labels[step] = label
            began = entries[at]["time"]
            by_the_clock = np.fmax(arrival["now"], began)
            times[step] = by_the_clock if np.isnan(known_after) else began + known_after
            step += 1
        if arrival["kind"] in (EVENT, PASSING_EVENT):
            events[step] = rows[step] = arrival["row"]
            is_predicted[step] = True
            labels[step] = early_label
            times[step] = arrival["record_time"]
            lateness[step] = np.fmax(arrival["now"] - arrival["record_time"], 0.0)
            step += 1
    schedule = Schedule(
        events[:step],
        rows[:step],
        is_predicted[:step],
        labels[:step],
        times[:step],
        lateness[:step],
    )
    return schedule, recalled[:recalled_count]


@kernel
def take_turn(
    stored_events: Array,
    stored_labels: Array,
    arrivals: Array,
    key_count: int,
    row_count: int,
    rules: JoinRules,
    counts: Ints,
) -> tuple[Schedule, Ints, Ints, Array, Array]:
    """Takes in the arrivals. The stored entries are those that they can touch, in order.

    Returns the schedule, the stored events that it recalls, the counts at each label, and what
    has become of each event and of each label: first the stored ones, then those that arrived.
    """
    events = _queue_of(stored_events, arrivals, EVENT, key_count, rules.in_time)
    early = _queue_of(stored_labels, arrivals, LABEL, key_count, rules.in_time)
    most = len(events.entries)
    results = Results(counts, np.empty(most, _SETTLED), np.empty((most, len(counts)), np.int64))
    count = _join(events, early, arrivals, rules, results)
    schedule, recalled = _schedule_of(
        results.settled[:count], events.entries, arrivals, row_count, rules.known_after
    )
    return schedule, recalled, results.counts_when_settled[:count], events.entries, early.entries
