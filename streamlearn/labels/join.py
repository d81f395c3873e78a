"""Holds events until their labels arrive, and labels until their events do."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from operator import attrgetter

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.keys import canonical_keys
from streamlearn.config.settings import Join, Settings
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.clock import DAY, Clock
from streamlearn.labels.join_warnings import JoinWarnings
from streamlearn.labels.schedule import (
    END_OF_INPUT,
    JoinCounts,
    Schedule,
    ScheduleBuilder,
    Scheduler,
)
from streamlearn.labels.waiting import MemoryStore, Waiting, WaitingStore


@dataclass(slots=True)
class _Outcomes:
    matched: int = 0
    expired: int = 0
    dropped: int = 0
    unmatched_labels: int = 0
    repeated_ids: int = 0
    repeated_labels: int = 0


class LabelJoin(Scheduler):
    """Arrivals are dated by a clock that never runs backwards, so the oldest expires first.

    One that comes during a doubted jump is dated as if the jump were true, until it proves false.
    """

    def __init__(self, join: Join, settings: Settings) -> None:
        self._join = join
        self._report_every = settings.metrics.every
        self._keeps_last = join.settle == "at_expiry"
        self._wait = join.wait.amount if join.wait else math.inf
        self._in_time = join.wait is not None and join.wait.in_time
        self._arrival = attrgetter("time" if self._in_time else "count")
        self._clock = Clock(self._wait if self._in_time else DAY)
        self._event_count = 0
        self._events: WaitingStore = MemoryStore()
        self._labels: WaitingStore = MemoryStore()
        self._outcomes = _Outcomes()
        self._warnings = JoinWarnings(join, settings.time)

    def schedule(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        otherwise = self._otherwise(rows)
        events = self._events
        early = self._labels
        room = self._join.max_pending
        next_deadline = -math.inf
        last_time = math.inf
        for row, key, label, count, time, now in self._arrivals(rows):
            if time < last_time:
                self._date_back(time)
                next_deadline = -math.inf
            last_time = time if time == time else math.inf
            if now > next_deadline:
                next_deadline = self._expire(builder, row, now, otherwise)
            if label == label:
                if not self._keeps_last and (event := events.pop(key, None)):
                    self._outcomes.matched += 1
                    builder.learn_before(row, event, label)
                    if not builder.scored % self._report_every:
                        self._note_counts(builder)
                else:
                    self._hold_label(key, Waiting(time, count, -1, label))
            elif key in events:
                self._outcomes.repeated_ids += 1
            else:
                event = Waiting(time, count, row, None)
                if key in early and self._meet_early_label(builder, key, event):
                    continue
                events[key] = event
                builder.arrivals.append(event)
                while len(events) > room:
                    events.pop_oldest().row = -1
                    self._outcomes.dropped += 1
        self._warnings.note_rows(rows)
        self.warn(is_final=False)
        return builder.build()

    def _arrivals(self, rows: Rows) -> Iterator[tuple[int, bytes, float, int, float, float]]:
        """Each record's row, id and label, the event count and time, and the wait's clock."""
        active = np.flatnonzero(rows.is_event | rows.is_label)
        ids = rows.chunk.records.entry_text.take(rows.ids[active].astype(np.int64))
        counts = (self._event_count + np.cumsum(rows.is_event[active])).tolist()
        self._event_count += int(np.count_nonzero(rows.is_event))
        readings = self._clock.advance(rows.times[active])
        return zip(
            active.tolist(),
            canonical_keys(ids).bytes_list(),
            rows.labels[active].tolist(),
            counts,
            readings.at_most.tolist(),
            readings.now.tolist() if self._in_time else counts,
            strict=True,
        )

    def finish(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        otherwise = self._otherwise(rows)
        while self._labels:
            self._expire_label()
        while self._events:
            self._expire_event(builder, END_OF_INPUT, otherwise)
        return builder.build()

    def _otherwise(self, rows: Rows) -> float | None:
        return None if self._join.otherwise is None else rows.classes.implied(self._join.otherwise)

    def _meet_early_label(self, builder: ScheduleBuilder, key: bytes, event: Waiting) -> bool:
        """Returns whether that settles the event."""
        early = self._labels.pop(key, None)
        assert early and early.label is not None
        if self._keeps_last:
            event.label = early.label
            self._warnings.note_held_match()
            return False
        self._outcomes.matched += 1
        builder.learn_at_once(event.row, early.label)
        self._note_counts(builder)
        return True

    def _hold_label(self, key: bytes, label: Waiting) -> None:
        if event := self._events.get(key):
            self._warnings.note_held_match()
        if waiting := event or self._labels.get(key):
            self._outcomes.repeated_labels += waiting.label is not None
            if self._keeps_last:
                waiting.label = label.label
            return
        self._labels[key] = label
        while len(self._labels) > self._join.max_pending:
            self._expire_label()

    def _date_back(self, time: float) -> None:
        """Gives this time to the newest arrivals, if theirs is later or they have none."""
        for store in (self._events, self._labels):
            for waiting in reversed(store.values()):
                if waiting.time <= time:
                    break
                waiting.time = time

    def _expire(
        self, builder: ScheduleBuilder, row: int, now: float, otherwise: float | None
    ) -> float:
        """Ends each wait whose deadline has passed. Returns the next deadline."""
        while (of_labels := self._first_deadline(self._labels)) < now:
            self._expire_label()
        while (of_events := self._first_deadline(self._events)) < now:
            self._expire_event(builder, row, otherwise)
        return min(of_labels, of_events, now + self._wait)

    def _first_deadline(self, store: WaitingStore) -> float:
        for oldest in store.values():
            return float(self._arrival(oldest) + self._wait)
        return math.inf

    def _expire_label(self) -> None:
        self._labels.pop_oldest()
        self._outcomes.unmatched_labels += 1

    def _expire_event(self, builder: ScheduleBuilder, row: int, otherwise: float | None) -> None:
        event = self._events.pop_oldest()
        label = event.label
        if label is None:
            label = otherwise
            self._outcomes.expired += 1
        else:
            self._outcomes.matched += 1
        if label is None:
            event.row = -1
        else:
            builder.learn_before(row, event, label)
            self._note_counts(builder)

    def _note_counts(self, builder: ScheduleBuilder) -> None:
        if not builder.scored % self._report_every:
            builder.join_counts[builder.scored] = self.join_counts()

    def warn(self, is_final: bool) -> None:
        self._warnings.check(self.join_counts(), is_final)

    def join_counts(self) -> JoinCounts:
        return {
            "pending": len(self._events),
            "early_labels": len(self._labels),
            **asdict(self._outcomes),
        }

    def get_state(self) -> State:
        return {
            "clock": self._clock.get_state(),
            "event_count": self._event_count,
            "counts": asdict(self._outcomes),
            "events": self._events.get_state(),
            "labels": self._labels.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        self._event_count = state["event_count"]
        self._outcomes = _Outcomes(**state["counts"])
        self._warnings.dropped = self._outcomes.dropped
        self._events.set_state(state["events"])
        self._labels.set_state(state["labels"])
        if any(event.label is not None for event in self._events.values()):
            self._warnings.note_held_match()
