"""The join's loop over records. It works on the few waiting entries that a chunk can touch."""

from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Array, Codes, Floats, Ints
from streamlearn.kernels.decorators import lean_kernel

COUNTS = (
    *("pending", "early_labels", "matched", "expired", "dropped"),
    *("unmatched_labels", "repeated_ids", "repeated_labels"),
)
PENDING, EARLY, MATCHED, EXPIRED, DROPPED, UNMATCHED, REPEATED_IDS, REPEATED_LABELS = range(8)
# Tallied beside the counts.
HELD_MATCHES, SCORED, LESSONS, REPORTS = range(8, 12)
TALLIES = 12
NONE = -1
END_OF_WAITS = -2
"""In place of a record's key, at the end of the input."""

ENTRY = np.dtype(
    [
        ("time", "f8"),
        ("count", "i8"),
        ("label", "f8"),
        ("key", "i4"),
        # Among the chunk's rows, or NONE for one from the store.
        ("row", "i4"),
        ("is_gone", "?"),
        ("is_relabelled", "?"),
    ],
    align=True,
)
# Entries from `first` to `end` are in order of arrival. Those before were only looked up by id.
# If more of the store may be due than was fetched, `gap` is where the others would come.
CURSOR = np.dtype([("first", "i8"), ("gap", "i8"), ("end", "i8")])
LESSON = np.dtype([("entry", "i8"), ("row", "i8"), ("label", "f8")])


class Queue(NamedTuple):
    entries: Array
    by_key: Codes
    """The entry that waits under each of the chunk's ids, or NONE."""
    cursor: Array


class Arrivals(NamedTuple):
    """The events and label records of a chunk."""

    rows: Ints
    keys: Codes
    labels: Floats
    """NaN for an event."""
    counts: Ints
    times: Floats
    now: Floats
    """On the clock by which waits end."""


class Rules(NamedTuple):
    wait: float
    in_time: bool
    keeps_last: bool
    otherwise: float
    room: int
    report_every: int


class Results(NamedTuple):
    tallies: Ints
    lessons: Array
    """What is learned just before a row."""
    own_labels: Floats
    """By row: the label that an event learns just after its own prediction."""
    reports: Ints
    """The tallies whenever a report is due."""


@lean_kernel
def _date_back(queue: Queue, time: float) -> None:
    at = queue.cursor[0]["end"] - 1
    while at >= queue.cursor[0]["first"] and not queue.entries[at]["time"] <= time:
        queue.entries[at]["time"] = time
        at -= 1


@lean_kernel
def _oldest(queue: Queue) -> int:
    cursor = queue.cursor[0]
    stop = cursor["end"] if cursor["gap"] == NONE else cursor["gap"]
    while cursor["first"] < stop and queue.entries[cursor["first"]]["is_gone"]:
        cursor["first"] += 1
    return int(cursor["first"]) if cursor["first"] < stop else NONE


@lean_kernel
def _is_overdue(queue: Queue, rules: Rules, now: float, is_end: bool) -> bool:
    """The oldest entry."""
    at = _oldest(queue)
    if at == NONE:
        return False
    arrived = queue.entries[at]["time"] if rules.in_time else queue.entries[at]["count"]
    return bool(is_end or arrived + rules.wait < now)


@lean_kernel
def _has_run_dry(queue: Queue) -> bool:
    return bool(queue.cursor[0]["gap"] != NONE and _oldest(queue) == NONE)


@lean_kernel
def _leave(queue: Queue, at: int) -> None:
    entry = queue.entries[at]
    entry["is_gone"] = True
    if entry["key"] != NONE:
        queue.by_key[entry["key"]] = NONE


@lean_kernel
def _enter(queue: Queue, arrivals: Arrivals, record: int, label: float) -> None:
    at = queue.cursor[0]["end"]
    queue.cursor[0]["end"] += 1
    entry = queue.entries[at]
    entry["time"] = arrivals.times[record]
    entry["count"] = arrivals.counts[record]
    entry["label"] = label
    entry["key"] = arrivals.keys[record]
    entry["row"] = arrivals.rows[record]
    queue.by_key[arrivals.keys[record]] = at


@lean_kernel
def _note_scored(rules: Rules, results: Results) -> None:
    tallies = results.tallies
    tallies[SCORED] += 1
    if tallies[SCORED] % rules.report_every == 0:
        for kind in range(TALLIES):
            results.reports[tallies[REPORTS], kind] = tallies[kind]
        tallies[REPORTS] += 1


@lean_kernel
def _settle(events: Queue, at: int, row: int, label: float, rules: Rules, results: Results) -> None:
    """The event leaves, and is learned if there is a label."""
    _leave(events, at)
    results.tallies[PENDING] -= 1
    if not np.isnan(label):
        lesson = results.lessons[results.tallies[LESSONS]]
        lesson["entry"] = at
        lesson["row"] = row
        lesson["label"] = label
        results.tallies[LESSONS] += 1
        _note_scored(rules, results)


@lean_kernel
def _take_label(
    events: Queue, early: Queue, arrivals: Arrivals, record: int, rules: Rules, results: Results
) -> None:
    tallies = results.tallies
    label = arrivals.labels[record]
    event = events.by_key[arrivals.keys[record]]
    earlier = early.by_key[arrivals.keys[record]]
    if event != NONE and not rules.keeps_last:
        tallies[MATCHED] += 1
        _settle(events, event, arrivals.rows[record], label, rules, results)
    elif event != NONE or earlier != NONE:
        entry = events.entries[event] if event != NONE else early.entries[earlier]
        tallies[HELD_MATCHES] += event != NONE
        tallies[REPEATED_LABELS] += not np.isnan(entry["label"])
        if rules.keeps_last:
            entry["label"] = label
            entry["is_relabelled"] = True
    else:
        _enter(early, arrivals, record, label)
        tallies[EARLY] += 1
        while tallies[EARLY] > rules.room:
            _leave(early, _oldest(early))
            tallies[EARLY] -= 1
            tallies[UNMATCHED] += 1


@lean_kernel
def _take_event(
    events: Queue, early: Queue, arrivals: Arrivals, record: int, rules: Rules, results: Results
) -> None:
    tallies = results.tallies
    if events.by_key[arrivals.keys[record]] != NONE:
        tallies[REPEATED_IDS] += 1
        return
    label = np.nan
    at = early.by_key[arrivals.keys[record]]
    if at != NONE:
        label = early.entries[at]["label"]
        _leave(early, at)
        tallies[EARLY] -= 1
        if not rules.keeps_last:
            tallies[MATCHED] += 1
            results.own_labels[arrivals.rows[record]] = label
            _note_scored(rules, results)
            return
        tallies[HELD_MATCHES] += 1
    _enter(events, arrivals, record, label)
    tallies[PENDING] += 1
    while tallies[PENDING] > rules.room:
        _leave(events, _oldest(events))
        tallies[PENDING] -= 1
        tallies[DROPPED] += 1


@lean_kernel
def _expire(
    events: Queue, early: Queue, arrivals: Arrivals, record: int, rules: Rules, results: Results
) -> bool:
    """Ends each wait that is over when the record comes. False if some may not be in hand."""
    tallies = results.tallies
    now = arrivals.now[record]
    is_end = arrivals.keys[record] == END_OF_WAITS
    while _is_overdue(early, rules, now, is_end):
        _leave(early, _oldest(early))
        tallies[EARLY] -= 1
        tallies[UNMATCHED] += 1
    if _has_run_dry(early):
        return False
    while _is_overdue(events, rules, now, is_end):
        at = _oldest(events)
        label = events.entries[at]["label"]
        tallies[EXPIRED if np.isnan(label) else MATCHED] += 1
        label = rules.otherwise if np.isnan(label) else label
        _settle(events, at, arrivals.rows[record], label, rules, results)
    return not _has_run_dry(events)


@lean_kernel
def join(events: Queue, early: Queue, arrivals: Arrivals, rules: Rules, results: Results) -> int:
    """Returns how many records it took: not all, if it needs more of what waits."""
    for record in range(len(arrivals.rows)):
        if not np.isnan(arrivals.times[record]):
            _date_back(events, arrivals.times[record])
            _date_back(early, arrivals.times[record])
        if not _expire(events, early, arrivals, record, rules, results):
            return record
        if not np.isnan(arrivals.labels[record]):
            _take_label(events, early, arrivals, record, rules, results)
        elif arrivals.keys[record] != END_OF_WAITS:
            _take_event(events, early, arrivals, record, rules, results)
    return len(arrivals.rows)
