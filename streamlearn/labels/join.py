"""Holds events until their labels arrive, and labels until their events do."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Codes, Ints
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Join, Settings
from streamlearn.features.schema.rows import Rows
from streamlearn.labels import join_kernel as kernel
from streamlearn.labels.clock import DAY, Clock
from streamlearn.labels.disk_store import DiskStore
from streamlearn.labels.join_kernel import COUNTS, Arrivals, Results, Rules
from streamlearn.labels.join_warnings import JoinWarnings
from streamlearn.labels.schedule import (
    END_OF_INPUT,
    DueLabels,
    JoinCounts,
    Leftovers,
    Schedule,
    Scheduler,
    merged,
)
from streamlearn.labels.waiting import WaitingStore
from streamlearn.labels.working_set import WorkingSet
from streamlearn.parts import PartFolder


class LabelJoin(Scheduler):
    """Arrivals are dated by a clock that never runs backwards, so the oldest expires first.

    One that comes during a doubted jump is dated as if the jump were true, until it proves false.
    """

    def __init__(self, join: Join, settings: Settings, folder: PartFolder) -> None:
        self._join = join
        self._rules = Rules(
            wait=float(join.wait.amount) if join.wait else math.inf,
            in_time=join.wait is not None and join.wait.in_time,
            keeps_last=join.settle == "at_expiry",
            otherwise=math.nan,
            room=min(join.max_pending, 1 << 62),
            report_every=min(settings.metrics.every, 1 << 62),
        )
        self._clock = Clock(self._rules.wait if self._rules.in_time else DAY)
        self._event_count = 0
        self._events: WaitingStore = DiskStore(folder)
        self._early: WaitingStore = DiskStore(folder)
        self._tallies = np.zeros(kernel.TALLIES, np.int64)
        self._warnings = JoinWarnings(join, settings.time)

    def open(self) -> None:
        self._events.open()
        self._early.open()

    def schedule(self, rows: Rows, scored: int) -> Iterator[Schedule]:
        active = np.flatnonzero(rows.is_event | rows.is_label)
        if not len(active):
            yield from super().schedule(rows, scored)
            return
        keys, ids = _keys(rows, active)
        counts = self._event_count + np.cumsum(rows.is_event[active])
        self._event_count = int(counts[-1])
        readings = self._clock.advance(rows.times[active])
        now = readings.now if self._rules.in_time else counts.astype(np.float64)
        arrivals = Arrivals(active, keys, rows.labels[active], counts, readings.at_most, now)
        yield from self._schedules(rows, ids, arrivals, scored)
        self._warnings.note_rows(rows)
        self.warn(is_final=False)

    def finish(self, rows: Rows, scored: int) -> Iterator[Schedule]:
        row = np.array([END_OF_INPUT])
        key = np.array([kernel.END_OF_WAITS], np.int32)
        missing = np.array([np.nan])
        end = Arrivals(row, key, missing, np.zeros(1, np.int64), missing, missing)
        return self._schedules(rows, Strings.of_bytes([]), end, scored)

    def _schedules(
        self, rows: Rows, ids: Strings, arrivals: Arrivals, scored: int
    ) -> Iterator[Schedule]:
        self.open()
        rules = self._rules
        if self._join.otherwise is not None:
            rules = rules._replace(otherwise=float(rows.classes.implied(self._join.otherwise)))
        self._tallies[kernel.SCORED] = scored
        while len(arrivals.rows):
            event_count = int(np.isnan(arrivals.labels).sum())
            events = WorkingSet(self._events, ids, arrivals, event_count, rules)
            early = WorkingSet(self._early, ids, arrivals, len(arrivals.rows) - event_count, rules)
            results = self._blank_results(len(rows), len(events.queue.entries))
            done = kernel.join(events.queue, early.queue, arrivals, rules, results)
            earliest = float(np.fmin.reduce(arrivals.times[: done + 1]))
            lessons = _lessons(events, results)
            events.write_back(earliest)
            early.write_back(earliest)
            early.add(early.newcomers())
            newcomers = events.newcomers()
            predicted = arrivals.rows[:done][np.isnan(arrivals.labels[:done])]
            arrivals = Arrivals._make(own[done:] for own in arrivals)
            leftovers = Leftovers(
                newcomers["row"].astype(np.int64), functools.partial(events.add, newcomers)
            )
            yield replace(
                merged(predicted[predicted != END_OF_INPUT], results.own_labels, lessons),
                leftovers=leftovers,
                join_counts={
                    int(report[kernel.SCORED]): _named(report)
                    for report in results.reports[: self._tallies[kernel.REPORTS]]
                },
                is_last=not len(arrivals.rows),
            )

    def _blank_results(self, row_count: int, most_lessons: int) -> Results:
        self._tallies[[kernel.LESSONS, kernel.REPORTS]] = 0
        most_reports = most_lessons // self._rules.report_every + 1
        return Results(
            self._tallies,
            np.empty(most_lessons, kernel.LESSON),
            np.full(row_count, np.nan),
            np.empty((most_reports, kernel.TALLIES), np.int64),
        )

    def warn(self, is_final: bool) -> None:
        self._warnings.check(self.join_counts(), bool(self._tallies[kernel.HELD_MATCHES]), is_final)

    def join_counts(self) -> JoinCounts:
        return _named(self._tallies)

    def get_state(self) -> State:
        return {
            "clock": self._clock.get_state(),
            "event_count": self._event_count,
            "counts": dict(list(self.join_counts().items())[kernel.MATCHED :]),
            "has_held_match": bool(self._tallies[kernel.HELD_MATCHES]),
            "events": self._events.get_state(),
            "labels": self._early.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        self._event_count = state["event_count"]
        self._events.set_state(state["events"])
        self._early.set_state(state["labels"])
        counts = state["counts"] | {"pending": len(self._events), "early_labels": len(self._early)}
        self._tallies[: len(COUNTS)] = [counts[name] for name in COUNTS]
        self._tallies[kernel.HELD_MATCHES] = state["has_held_match"]
        self._warnings.dropped = counts["dropped"]


def _keys(rows: Rows, active: Ints) -> tuple[Codes, Strings]:
    """The number of each record's id, and the distinct ids."""
    ids = canonical_keys(rows.chunk.records.entry_text.take(rows.ids[active].astype(np.int64)))
    bounds = ids.offsets.astype(np.int32)
    keys, _, distinct = intern(
        padded(ids.data), bounds[:-1], bounds[1:], np.zeros(len(ids), np.int32)
    )
    return keys, distinct


def _lessons(events: WorkingSet, results: Results) -> DueLabels:
    lessons = results.lessons[: results.tallies[kernel.LESSONS]]
    own_rows = events.queue.entries["row"][lessons["entry"]].astype(np.int64)
    recalled = events.contents(lessons["entry"][own_rows == kernel.NONE])
    return DueLabels(own_rows, lessons["row"], lessons["label"], recalled)


def _named(tallies: Ints) -> JoinCounts:
    return dict(zip(COUNTS, tallies.tolist(), strict=False))
