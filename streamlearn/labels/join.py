"""Holds events until their labels arrive, and labels until their events do."""

import logging
import math

import numpy as np

from streamlearn.aliases import State
from streamlearn.config.settings import Join
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.clock import Clock
from streamlearn.labels.schedule import (
    END_OF_INPUT,
    JoinCounts,
    Schedule,
    ScheduleBuilder,
    Scheduler,
)
from streamlearn.labels.waiting import MemoryStore, Waiting, WaitingStore

log = logging.getLogger("streamlearn")
_COUNTS = ("matched", "expired", "dropped", "unmatched_labels", "repeated_ids", "repeated_labels")


class LabelJoin(Scheduler):
    """Deadlines come from a clock that never runs backwards, so the oldest always expires first."""

    def __init__(self, join: Join, report_every: int) -> None:
        self._join = join
        self._report_every = report_every
        self._wait = join.wait.amount if join.wait else math.inf
        self._keeps_last = join.settle == "at_expiry"
        self._clock = Clock(join.wait)
        self._events: WaitingStore = MemoryStore()
        self._labels: WaitingStore = MemoryStore()
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._next_deadline = -math.inf

    def schedule(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        otherwise = self._otherwise(rows)
        dropped = self._counts["dropped"]
        active = np.flatnonzero(rows.is_event | rows.is_label)
        was_unset = np.isnan(self._clock.memory[0])
        for row, key, is_label, label, now in zip(
            active.tolist(),
            rows.chunk.records.entry_text.take(rows.ids[active].astype(np.int64)).bytes_list(),
            rows.is_label[active].tolist(),
            rows.labels[active].tolist(),
            self._clock.read(rows)[active].tolist(),
            strict=True,
        ):
            if now > self._next_deadline:
                if was_unset:
                    was_unset = False
                    for waiting in (*self._events.values(), *self._labels.values()):
                        waiting.deadline = now + self._wait
                self._expire(builder, row, now, otherwise)
            if is_label:
                self._take_label(builder, row, key, label, now)
            else:
                self._take_event(builder, row, key, now)
        self._warn(dropped)
        return builder.build()

    def finish(self, rows: Rows, scored: int) -> Schedule:
        builder = ScheduleBuilder(rows, scored)
        self._expire(builder, END_OF_INPUT, math.nan, self._otherwise(rows))
        self._warn(self._counts["dropped"])
        return builder.build()

    def _otherwise(self, rows: Rows) -> float | None:
        return None if self._join.otherwise is None else rows.classes.implied(self._join.otherwise)

    def _take_event(self, builder: ScheduleBuilder, row: int, key: bytes, now: float) -> None:
        if self._events.get(key):
            self._counts["repeated_ids"] += 1
            return
        early = self._labels.pop(key, None)
        label = early.label if early else None
        if label is not None and not self._keeps_last:
            self._counts["matched"] += 1
            builder.learn_at_once(row, label)
            self._note_counts(builder)
            return
        self._events[key] = event = Waiting(now + self._wait, row, label)
        builder.arrivals.append(event)
        if len(self._events) > self._join.max_pending:
            self._events.pop_oldest().row = -1
            self._counts["dropped"] += 1

    def _take_label(
        self, builder: ScheduleBuilder, row: int, key: bytes, label: float, now: float
    ) -> None:
        if not self._keeps_last and (event := self._events.pop(key, None)):
            self._counts["matched"] += 1
            builder.learn_before(row, event, label)
            self._note_counts(builder)
        elif waiting := self._events.get(key) or self._labels.get(key):
            self._counts["repeated_labels"] += waiting.label is not None
            if self._keeps_last:
                waiting.label = label
        else:
            self._labels[key] = Waiting(now + self._wait, -1, label)
            if len(self._labels) > self._join.max_pending:
                self._labels.pop_oldest()
                self._counts["unmatched_labels"] += 1

    def _expire(
        self, builder: ScheduleBuilder, row: int, now: float, otherwise: float | None
    ) -> None:
        """Ends each wait whose deadline has passed, or all of them if `now` is NaN."""
        self._next_deadline = now + self._wait
        while self._is_due(self._labels, now):
            self._labels.pop_oldest()
            self._counts["unmatched_labels"] += 1
        while self._is_due(self._events, now):
            event = self._events.pop_oldest()
            label = otherwise if event.label is None else event.label
            self._counts["expired" if event.label is None else "matched"] += 1
            if label is None:
                event.row = -1
            else:
                builder.learn_before(row, event, label)
                self._note_counts(builder)

    def _is_due(self, store: WaitingStore, now: float) -> bool:
        for oldest in store.values():
            if not oldest.deadline >= now:
                return True
            self._next_deadline = min(self._next_deadline, oldest.deadline)
            break
        return False

    def _note_counts(self, builder: ScheduleBuilder) -> None:
        if not builder.scored % self._report_every:
            builder.join_counts[builder.scored] = self.join_counts()

    def _warn(self, dropped_before: int) -> None:
        counts = self._counts
        if counts["dropped"] > dropped_before:
            log.warning(
                "More than %d events await labels, so the oldest are dropped unlearned. "
                "Raise label.join.max_pending, or shorten the wait.",
                self._join.max_pending,
            )
        if self._join.otherwise is None and counts["expired"] > max(counts["matched"], 20):
            log.warning(
                "Most events expire with no label, and are not learned. If only one class is ever "
                "reported, set label.join.otherwise to the other."
            )

    def join_counts(self) -> JoinCounts:
        return {"pending": len(self._events), "early_labels": len(self._labels), **self._counts}

    def get_state(self) -> State:
        return {
            "clock": self._clock.memory,
            "counts": self._counts,
            "events": self._events.get_state(),
            "labels": self._labels.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._clock.memory = state["clock"].copy()
        self._counts = dict(state["counts"])
        self._events.set_state(state["events"])
        self._labels.set_state(state["labels"])
