"""Holds events until their labels arrive, and labels until their events do."""

import logging
import math
from collections import OrderedDict

import numpy as np

from streamlearn.contracts.arrays import State
from streamlearn.contracts.strings import Strings
from streamlearn.engine.clock import Clock
from streamlearn.engine.plan import (
    CONTENT,
    DEADLINE,
    LABEL,
    Lessons,
    Plan,
    Planner,
    Waiting,
    strings_state,
    waiting_from,
    waiting_state,
)
from streamlearn.features.reading import Reader, Rows
from streamlearn.settings import Join, Settings

log = logging.getLogger("streamlearn")
_COUNTERS = ("matched", "expired", "dropped", "unmatched_labels", "repeated_ids", "repeated_labels")


class LabelJoin(Planner):
    """Deadlines come from a clock that never runs backwards, so the oldest always expires first."""

    def __init__(self, join: Join, settings: Settings, reader: Reader) -> None:
        self._join, self._reader, self._every = join, reader, settings.metrics.every
        self._wait = join.wait.amount if join.wait else math.inf
        self._keeps_last = join.settle == "at_expiry"
        self._clock = Clock(join.wait, settings)
        self._events: OrderedDict[bytes, Waiting] = OrderedDict()
        self._labels: OrderedDict[bytes, Waiting] = OrderedDict()
        self._counts = dict.fromkeys(_COUNTERS, 0)
        self._next_deadline = -math.inf

    def plan(self, rows: Rows, scored: int) -> Plan:
        self._begin(rows, scored)
        active = np.flatnonzero(rows.is_event | rows.is_label)
        ids = rows.chunk.records.entry_text.take(rows.ids[active].astype(np.int64)).bytes_list()
        was_unset = np.isnan(self._clock.memory[0])
        clock = self._clock.read(rows)[active]
        columns = (rows.is_label[active], rows.labels[active], clock)
        events, early, arrivals = self._events, self._labels, self._lessons.arrivals
        wait, room, counts = self._wait, self._join.max_pending, self._counts
        for row, key, is_label, label, now in zip(
            active.tolist(), ids, *(column.tolist() for column in columns), strict=True
        ):
            if now > self._next_deadline:
                if was_unset:
                    was_unset = False
                    for waiting in (*events.values(), *early.values()):
                        waiting[DEADLINE] = now + wait
                self._expire(now, row)
            if is_label:
                if not self._keeps_last and (event := events.pop(key, None)):
                    counts["matched"] += 1
                    self._learn(row, event, label)
                else:
                    self._hold_label(key, label, now)
            elif key in events:
                counts["repeated_ids"] += 1
            elif key in early and not self._keeps_last:
                counts["matched"] += 1
                self._lessons.known_labels[row] = early.pop(key)[LABEL]
                self._count_lesson()
            else:
                label = early.pop(key)[LABEL] if key in early else None
                events[key] = event = [now + wait, row, label]
                arrivals.append(event)
                if len(events) > room:
                    events.popitem(last=False)[1][CONTENT] = None
                    counts["dropped"] += 1
        return self._end()

    def finish(self, rows: Rows, scored: int) -> Plan:
        self._begin(rows, scored)
        self._expire(math.inf, -1, everything=True)
        return self._end()

    def _begin(self, rows: Rows, scored: int) -> None:
        self._lessons, self._scored, self._dropped = Lessons(rows), scored, self._counts["dropped"]
        self._snapshots: dict[int, dict[str, int]] = {}
        otherwise = self._join.otherwise
        self._otherwise = None if otherwise is None else self._reader.implied(otherwise)

    def _end(self) -> Plan:
        counts = self._counts
        if counts["dropped"] > self._dropped:
            log.warning(
                "More than %d events await labels, so the oldest are dropped unlearned. "
                "Raise label.join.max_pending, or shorten the wait.",
                self._join.max_pending,
            )
        if self._otherwise is None and counts["expired"] > max(counts["matched"], 20):
            log.warning(
                "Most events expire with no label, and are not learned. If only one class is ever "
                "reported, set label.join.otherwise to the other."
            )
        return self._lessons.plan(self._snapshots)

    def _hold_label(self, key: bytes, label: float, now: float) -> None:
        waiting = self._events.get(key) or self._labels.get(key)
        if waiting is None:
            self._labels[key] = [now + self._wait, b"", label]
            if len(self._labels) > self._join.max_pending:
                self._labels.popitem(last=False)
                self._counts["unmatched_labels"] += 1
            return
        self._counts["repeated_labels"] += waiting[LABEL] is not None
        if self._keeps_last:
            waiting[LABEL] = label

    def _expire(self, now: float, row: int, everything: bool = False) -> None:
        self._next_deadline = now + self._wait
        for held in (self._labels, self._events):
            while held:
                if not everything and (deadline := next(iter(held.values()))[DEADLINE]) >= now:
                    self._next_deadline = min(self._next_deadline, deadline)
                    break
                waiting = held.popitem(last=False)[1]
                if held is self._labels:
                    self._counts["unmatched_labels"] += 1
                    continue
                label = self._otherwise if waiting[LABEL] is None else waiting[LABEL]
                self._counts["expired" if waiting[LABEL] is None else "matched"] += 1
                if label is None:
                    waiting[CONTENT] = None
                else:
                    self._learn(row, waiting, label)

    def _learn(self, row: int, event: Waiting, label: float) -> None:
        self._lessons.add(row, event, label)
        self._count_lesson()

    def _count_lesson(self) -> None:
        self._scored += 1
        if not self._scored % self._every:
            self._snapshots[self._scored] = self.counters()

    def counters(self) -> dict[str, int]:
        return {"pending": len(self._events), "early_labels": len(self._labels), **self._counts}

    def get_state(self) -> State:
        held = {"events": _held_state(self._events), "labels": _held_state(self._labels)}
        return {"clock": self._clock.memory, "counts": self._counts, **held}

    def set_state(self, state: State) -> None:
        self._clock.memory, self._counts = state["clock"].copy(), dict(state["counts"])
        self._events, self._labels = _held(state["events"]), _held(state["labels"])


def _held_state(held: OrderedDict[bytes, Waiting]) -> State:
    return {"ids": strings_state(list(held)), **waiting_state(list(held.values()))}


def _held(state: State) -> OrderedDict[bytes, Waiting]:
    return OrderedDict(zip(Strings(**state["ids"]).bytes_list(), waiting_from(state), strict=True))
