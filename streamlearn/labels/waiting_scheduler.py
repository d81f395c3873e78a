"""What a join and a delay share: the clock, the waiting events, and the steps that come of them."""

import abc
import itertools
import math
from collections.abc import Iterator

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.strings import Strings
from streamlearn.config.values import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.labels import join_kernel as kernel
from streamlearn.labels.clock import DAY, Clock, Readings
from streamlearn.labels.disk_store import DiskStore
from streamlearn.labels.id_index import BYTES_AN_ID
from streamlearn.labels.join_kernel import COUNTS, NONE, Arrivals, Results, Rules
from streamlearn.labels.schedule import END_OF_INPUT, JoinCounts, Leftovers, Schedule, Scheduler
from streamlearn.labels.waiting import Stored
from streamlearn.labels.working_set import WorkingSet
from streamlearn.parts import PartFolder

MOST_DUE = 1 << 17
"""More waits than this that end at once are taken in turns, so that memory stays bounded."""
UNLIMITED = 1 << 62
_BYTES_UNINDEXED = 5


class WaitingScheduler(Scheduler, abc.ABC):
    """A wait counts from the record's own time, or from the clock if the record is late.

    So a late event gets its whole wait, and one from the future waits without holding up others.
    """

    def __init__(self, wait: Span, folder: PartFolder, matches_ids: bool) -> None:
        self.wait = wait
        self._clock = Clock(wait.amount if wait.in_time else DAY)
        self._event_count = 0
        self._events = DiskStore(folder, wait.in_time, matches_ids)
        self._early = DiskStore(folder, wait.in_time, matches_ids)
        self._matches_ids = matches_ids
        self._counts = np.zeros(len(COUNTS), np.int64)

    @abc.abstractmethod
    def _rules(self, rows: Rows) -> Rules: ...

    @abc.abstractmethod
    def _arrivals(self, rows: Rows, active: Ints) -> tuple[Arrivals, Strings]:
        """With the distinct ids that their keys stand for."""

    @abc.abstractmethod
    def _final_cutoff(self) -> float:
        """At the end of the input, the wait is over for the events that arrived before it."""

    def _known_at(self, began: Floats, now: Floats) -> Floats:
        """When labels count as known, given when their events began to wait, and the clock."""
        return np.fmax(now, began)

    def open(self) -> None:
        self._events.open()
        self._early.open()

    def _advance(self, rows: Rows, active: Ints) -> tuple[Readings, Ints]:
        """The clock, and the count of events, at each of these rows."""
        had_no_time = math.isnan(self._clock.now)
        now, times = self._clock.advance(rows.times[active])
        if had_no_time and not math.isnan(self._clock.now):
            first = float(now[~np.isnan(now)][0])
            times = np.where(np.isnan(times), first, times)
            self._events.date_undated(first)
            self._early.date_undated(first)
        counts = self._event_count + np.cumsum(rows.is_event[active])
        self._event_count = int(counts[-1])
        return Readings(now, times), counts

    def schedule(self, rows: Rows) -> Iterator[Schedule]:
        active = np.flatnonzero(rows.is_event | rows.is_label)
        if not len(active):
            yield from super().schedule(rows)
            return
        self.open()
        arrivals, ids = self._arrivals(rows, active)
        # Cutoffs must not fall within a turn, as they do where the clock goes back.
        starts = 1 + np.flatnonzero(np.diff(arrivals.now) < 0)
        for start, stop in itertools.pairwise([0, *starts.tolist(), len(active)]):
            yield from self._turns(rows, ids, arrivals.slice(start, stop), stop == len(active))

    def finish(self, rows: Rows) -> Iterator[Schedule]:
        self.open()
        missing = np.array([np.nan])
        end = Arrivals(
            rows=np.array([END_OF_INPUT]),
            kinds=np.array([kernel.NOTHING], np.int32),
            keys=np.array([NONE], np.int32),
            labels=missing,
            is_reused=np.array([False]),
            own_times=missing,
            now=np.array([self._clock.now]),
            times=missing,
            counts=np.array([self._event_count]),
            event_cutoffs=np.array([self._final_cutoff()]),
            label_cutoffs=np.array([np.inf]),
        )
        return self._turns(rows, Strings.of_bytes([]), end, True)

    def _turns(
        self, rows: Rows, ids: Strings, arrivals: Arrivals, is_last: bool
    ) -> Iterator[Schedule]:
        while len(arrivals.rows):
            due, count = self._due(arrivals)
            if not count:
                due, count = self._due(arrivals.slice(0, 1))
            if count:
                taken, arrivals = arrivals.slice(0, count), arrivals.slice(count, None)
                yield self._turn(rows, ids, taken, due, is_last and not len(arrivals.rows))
            else:
                # More waits end before the first record than one turn can take.
                pause = arrivals.slice(0, 1)._replace(kinds=np.array([kernel.NOTHING], np.int32))
                yield self._turn(rows, _empty_strings(0), pause, due, is_last=False)

    def _due(self, arrivals: Arrivals) -> tuple[tuple[Stored, Stored], int]:
        """The stored events and labels whose waits end, and for how many records that is all."""
        events, events_complete_to = self._events.due(arrivals.event_cutoffs[-1], MOST_DUE)
        labels, labels_complete_to = self._early.due(arrivals.label_cutoffs[-1], MOST_DUE)
        count = min(
            arrivals.event_cutoffs.searchsorted(events_complete_to, "right"),
            arrivals.label_cutoffs.searchsorted(labels_complete_to, "right"),
        )
        return (events, labels), int(count)

    def _turn(
        self,
        rows: Rows,
        ids: Strings,
        arrivals: Arrivals,
        due: tuple[Stored, Stored],
        is_last: bool,
    ) -> Schedule:
        rules = self._rules(rows)
        is_event = arrivals.kinds == kernel.EVENT
        is_label = arrivals.kinds == kernel.LABEL
        events = WorkingSet(
            self._events, due[0], ids, arrivals, is_event, arrivals.event_cutoffs, rules.room
        )
        early = WorkingSet(
            self._early, due[1], ids, arrivals, is_label, arrivals.label_cutoffs, rules.room
        )
        most = len(events.queue.entries)
        results = Results(
            self._counts, np.empty(most, kernel.SETTLED), np.empty((most, len(COUNTS)), np.int64)
        )
        count = kernel.join(events.queue, early.queue, arrivals, rules, results)
        settled = results.settled[:count]
        is_own = settled["entry"] == NONE
        own_labels = np.full(len(arrivals.rows), np.nan)
        own_labels[settled["record"][is_own]] = settled["label"][is_own]
        settled = settled[~is_own]
        learned = events.rows_of(settled["entry"])
        is_recalled = learned == NONE
        recalled = events.contents(settled["entry"][is_recalled])
        learned[is_recalled] = len(rows) + np.arange(len(recalled))
        known_at = self._known_at(
            events.times_of(settled["entry"]), arrivals.now[settled["record"]]
        )

        events.write_back()
        early.write_back()
        if len(labels := early.newcomers()):
            early.add(labels, ids_of(rows, arrivals.rows[labels]), _empty_strings(len(labels)))
        waiting = events.newcomers()
        waiting_rows = arrivals.rows[waiting]

        predicted = np.flatnonzero(is_event | (arrivals.kinds == kernel.PASSING_EVENT))
        lateness = np.fmax(arrivals.now - arrivals.own_times, 0)[predicted]
        records = np.concatenate((settled["record"], predicted))
        order = np.argsort(records, kind="stable")
        step_labels = np.concatenate((settled["label"], own_labels[predicted]))[order]
        return Schedule(
            event=np.concatenate((learned, arrivals.rows[predicted]))[order],
            row=arrivals.rows[records[order]],
            predict=order >= len(learned),
            learn=~np.isnan(step_labels),
            labels=step_labels,
            times=np.concatenate((known_at, arrivals.own_times[predicted]))[order],
            lateness=np.concatenate((np.zeros(len(learned)), lateness))[order],
            recalled=recalled,
            leftovers=Leftovers(
                waiting_rows, lambda packed: events.add(waiting, ids_of(rows, waiting_rows), packed)
            ),
            waiting_counts=results.counts_when_settled[:count],
            is_last=is_last,
        )

    def counts(self) -> JoinCounts:
        return named_counts(self._counts)

    def bytes_at(self, events_a_second: float) -> tuple[float, float]:
        """Of memory and of disk, if every event waits to the end."""
        waiting = self.wait.amount * (events_a_second if self.wait.in_time else 1)
        memory = BYTES_AN_ID if self._matches_ids else _BYTES_UNINDEXED
        return waiting * memory, waiting * self._events.bytes_an_entry

    def get_state(self) -> State:
        return {
            "clock": self._clock.get_state(),
            "event_count": self._event_count,
            "counts": dict(list(self.counts().items())[kernel.MATCHED :]),
            "events": self._events.get_state(),
            "labels": self._early.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        self._event_count = state["event_count"]
        self._events.set_state(state["events"])
        self._early.set_state(state["labels"])
        counts = state["counts"] | {"pending": len(self._events), "early_labels": len(self._early)}
        self._counts[:] = [counts[name] for name in COUNTS]

    def seed(self, state: State) -> None:
        """Takes over what waits in another deployment's state, of a join or of a delay."""
        self.set_state(state | {"counts": dict.fromkeys(COUNTS, 0)})
        self._events.copy_parts()
        self._early.copy_parts()


def named_counts(counts: Ints) -> JoinCounts:
    return dict(zip(COUNTS, counts.tolist(), strict=True))


def ids_of(rows: Rows, chosen: Ints) -> Strings:
    """In the form in which they are compared. A record without one has an empty id."""
    entries = rows.ids[chosen].astype(np.int64)
    texts = rows.chunk.records.entry_text
    starts = np.where(entries < 0, 0, texts.offsets[entries])
    ends = np.where(entries < 0, 0, texts.offsets[entries + 1])
    return canonical_keys(Strings.of_spans(texts.data, starts, ends))


def _empty_strings(count: int) -> Strings:
    return Strings(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64))
