"""What a join and a delay share: the clock, the waiting events, and the turns that come of them."""

import abc
import math
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import NO_FLOATS, NO_INTS, Array, Flags, Floats, Ints
from streamlearn.columnar.steps import END_OF_INPUT
from streamlearn.columnar.strings import NO_STRINGS, Strings
from streamlearn.config.values import Span
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.parts import PartFolder
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.recent_digests import RecentDigestsState
from streamlearn.pipeline.schedule import join_kernel as kernel
from streamlearn.pipeline.schedule.disk_store import DiskStore, StoreState
from streamlearn.pipeline.schedule.id_index import BYTES_AN_ID, Ids
from streamlearn.pipeline.schedule.join_kernel import (
    ARRIVAL,
    COUNTS,
    NONE,
    JoinCounts,
    JoinRules,
    Schedule,
    named_counts,
)
from streamlearn.pipeline.schedule.segments import NONE_STORED, Waiting
from streamlearn.toolkit.clock import DAY, Clock

MOST_DUE = 1 << 17
"""More waits than this that end at once are taken in turns, so that memory stays bounded."""
UNLIMITED = 1 << 62
_BYTES_UNINDEXED = 5


class FeedProgressState(msgspec.Struct):
    in_time: bool
    labels: Floats
    events: Floats


class WaitsState(msgspec.Struct):
    clock: State
    event_count: int
    counts: JoinCounts
    events: StoreState
    labels: StoreState
    feeds: FeedProgressState | None
    """A delay has none, nor `recent_ids`."""
    recent_ids: RecentDigestsState | None


class Turn(msgspec.Struct, frozen=True):
    """Usually a whole chunk's. There are several where very many waits end at once."""

    schedule: Schedule
    is_last: bool = True
    recalled: Strings = NO_STRINGS
    """The packed events from earlier turns."""
    waiting_rows: Ints = msgspec.field(default_factory=lambda: NO_INTS)
    """The events that outlast the turn. `hold` takes them, once they are packed."""
    join_counts: Ints | None = None
    is_implied: Flags | None = None


@lean_kernel
def _fill_in(
    arrivals: Array,
    accepted: Ints,
    labels: Floats,
    is_event: Flags,
    record_times: Floats,
    now: Floats,
    times: Floats,
    event_count: int,
) -> None:
    """`labels` and `is_event` are by row, and the times by accepted row."""
    for place, row in enumerate(accepted):
        event_count += is_event[row]
        arrival = arrivals[place]
        arrival["row"], arrival["key"], arrival["count"] = row, NONE, event_count
        arrival["label"], arrival["record_time"] = labels[row], record_times[place]
        arrival["now"], arrival["time"] = now[place], times[place]


@lean_kernel
def _until_the_clock_goes_back(arrivals: Array, start: int) -> int:
    for place in range(start + 1, len(arrivals)):
        if arrivals[place]["now"] < arrivals[place - 1]["now"]:
            return place
    return len(arrivals)


class Waits(abc.ABC):
    """A wait counts from the record's own time, or from the clock if the record is late.

    So a late event gets its whole wait, and one from the future waits without holding up others.
    """

    settles_at_first_label = False

    def __init__(self, wait: Span, folder: PartFolder, matches_ids: bool) -> None:
        self.wait = wait
        self._clock = Clock(wait.amount if wait.in_time else DAY)
        self._event_count = 0
        self._events = DiskStore(folder, wait.in_time, matches_ids)
        self._early = DiskStore(folder, wait.in_time, matches_ids)
        self._matches_ids = matches_ids
        self._counts = np.zeros(kernel.WITHDRAWALS, np.int64)
        self.goes_by_decisions = False
        """If so, no event gets its label in the turn that predicts it, unless that came first."""
        self._is_open = True
        self._has_time = False
        self._entering = NO_STRINGS, NO_FLOATS, NO_INTS, NO_FLOATS
        """The ids, times, counts and labels of the latest turn's `waiting_rows`."""

    @abc.abstractmethod
    def _rules(self, rows: Rows) -> JoinRules: ...

    @abc.abstractmethod
    def _complete(self, rows: Rows, arrivals: Array) -> Ids | None:
        """Fills in the arrivals' kinds and cutoffs. Returns their ids, if those are matched."""

    @abc.abstractmethod
    def _final_cutoff(self) -> float:
        """At the end of the input, the wait is over for the events that arrived before it."""

    def open(self) -> None:
        """Reads what a restored state left on disk. Otherwise the first use does."""
        self._events.open()
        self._early.open()
        self._is_open = True

    def _arrivals(self, rows: Rows) -> Array:
        accepted = rows.accepted
        record_times = rows.times[accepted]
        now, times = self._clock.advance(record_times)
        if not self._has_time and not math.isnan(now[-1]):
            self._has_time = True
            first = float(now[~np.isnan(now)][0])
            times = np.where(np.isnan(times), first, times)
            self._events.date_undated(first)
            self._early.date_undated(first)
        arrivals = np.zeros(accepted.size, ARRIVAL)
        facts = rows.labels, rows.is_event, record_times, now, times
        _fill_in(arrivals, accepted, *facts, self._event_count)
        self._event_count += rows.event_count
        return arrivals

    def turns(self, rows: Rows) -> Iterator[Turn]:
        """Some rows must be accepted. Hold each one's events before asking for the next."""
        if not self._is_open:
            self.open()
        arrivals = self._arrivals(rows)
        ids = self._complete(rows, arrivals)
        # Cutoffs must not fall within a turn, as they do where the clock goes back.
        start = 0
        while start < arrivals.size:
            stop = _until_the_clock_goes_back(arrivals, start)
            yield from self._turns(rows, ids, arrivals[start:stop], stop == arrivals.size)
            start = stop

    def last_turns(self, rows: Rows) -> Iterator[Turn]:
        """The input has ended for good. `rows` is empty."""
        self.open()
        end = np.zeros(1, ARRIVAL)
        end[["row", "kind", "key"]] = END_OF_INPUT, kernel.NOTHING, NONE
        end[["now", "count"]] = self._clock.now, self._event_count
        end[["event_cutoff", "label_cutoff"]] = self._final_cutoff(), np.inf
        return self._turns(rows, None, end, True)

    def _turns(self, rows: Rows, ids: Ids | None, arrivals: Array, is_last: bool) -> Iterator[Turn]:
        while arrivals.size:
            most = self._until_a_new_event_settles(arrivals) if self.goes_by_decisions else None
            due_events, due_labels, count = self._due(arrivals[:most])
            if not count:
                due_events, due_labels, count = self._due(arrivals[:1])
            if count:
                taken, arrivals = arrivals[:count], arrivals[count:]
                yield self._turn(
                    rows, ids, taken, due_events, due_labels, is_last and not arrivals.size
                )
            else:
                # More waits end before the first record than one turn can take.
                pause = arrivals[:1].copy()
                pause["kind"] = kernel.NOTHING
                yield self._turn(rows, None, pause, due_events, due_labels, is_last=False)

    def _until_a_new_event_settles(self, arrivals: Array) -> int:
        """How many come before one that may end the wait of an event among them."""
        is_event = arrivals["kind"] == kernel.EVENT
        began = arrivals["time"] if self.wait.in_time else arrivals["count"]
        earliest = np.fmin.accumulate(np.where(is_event, began, np.inf))
        settles = np.append(False, earliest[:-1] < arrivals["event_cutoff"][1:])
        if self.settles_at_first_label:
            places = np.arange(arrivals.size)
            first_event = np.full(arrivals["key"].max() + 2, arrivals.size)
            np.minimum.at(first_event, arrivals["key"][is_event], places[is_event])
            settles |= (arrivals["kind"] == kernel.LABEL) & (first_event[arrivals["key"]] < places)
        return int(settles.argmax()) or arrivals.size

    def _due(self, arrivals: Array) -> tuple[Array, Array, int]:
        """The stored events and labels whose waits end, and for how many records that is all."""
        event_cutoffs, label_cutoffs = arrivals["event_cutoff"], arrivals["label_cutoff"]
        event_cutoff, label_cutoff = float(event_cutoffs[-1]), float(label_cutoffs[-1])
        events, events_complete_to = self._events.due(event_cutoff, MOST_DUE)
        labels, labels_complete_to = self._early.due(label_cutoff, MOST_DUE)
        count = arrivals.size
        if events_complete_to < event_cutoff or labels_complete_to < label_cutoff:
            count = min(
                int(event_cutoffs.searchsorted(events_complete_to, "right")),
                int(label_cutoffs.searchsorted(labels_complete_to, "right")),
            )
        return events, labels, count

    def _turn(
        self,
        rows: Rows,
        ids: Ids | None,
        arrivals: Array,
        due_events: Array,
        due_labels: Array,
        is_last: bool,
    ) -> Turn:
        rules = self._rules(rows)
        stored_events = _within_reach(self._events, due_events, ids, arrivals.size - rules.room)
        stored_labels = _within_reach(self._early, due_labels, ids, arrivals.size - rules.room)
        expired = self._counts[kernel.EXPIRED]
        schedule, recalled, join_counts, events, labels = kernel.take_turn(
            stored_events,
            stored_labels,
            arrivals,
            rows.accepted.size,
            rows.ids.size,
            rules,
            self._counts,
        )
        contents = self._events.contents(stored_events["place"][recalled])
        if labels.size:
            early = _write_back(self._early, stored_labels, labels, arrivals)
            no_contents = Strings(NO_STRINGS.data, np.zeros(early.size + 1, np.int64))
            self._early.add(Waiting.of(*_as_waiting(rows, ids, early), no_contents))
        waiting = _write_back(self._events, stored_events, events, arrivals)
        self._entering = _as_waiting(rows, ids, waiting)
        is_implied = None
        if self.goes_by_decisions and not math.isnan(rules.otherwise):
            is_implied = np.diff(join_counts[:, kernel.EXPIRED], prepend=expired) > 0
        return Turn(schedule, is_last, contents, waiting["row"], join_counts, is_implied)

    def hold(self, packed: Strings) -> None:
        self._events.add(Waiting.of(*self._entering, packed))

    def waiting_events(self) -> Iterator[Waiting]:
        """A segment at a time. Their counts go back from that of the latest event, which is 0."""
        self.open()
        for waiting in self._events.remaining():
            yield waiting._replace(counts=waiting.counts - self._event_count)

    def repack(self, contents_of: Callable[[Waiting], Strings]) -> None:
        """Stores every waiting event anew. It is shown as in `waiting_events`."""
        store = self._events.empty_like()
        for waiting in self.waiting_events():
            counts = waiting.counts + self._event_count
            store.add(
                Waiting.of(waiting.ids, waiting.times, counts, waiting.labels, contents_of(waiting))
            )
        self._events = store

    def keep_only(self, chooser: Callable[[Waiting], Flags]) -> None:
        """Of the events and of the early labels, just after `seed`."""
        self.open()
        self._events, self._early = (_only(each, chooser) for each in (self._events, self._early))
        for name, store in (("pending", self._events), ("early_labels", self._early)):
            self._counts[COUNTS.index(name)] = store.size

    def counts(self) -> JoinCounts:
        return named_counts(self._counts)

    def bytes_at(self, events_a_second: float) -> tuple[float, float]:
        """Of memory and of disk, if every event waits to the end."""
        waiting = self.wait.amount * (events_a_second if self.wait.in_time else 1)
        memory = BYTES_AN_ID if self._matches_ids else _BYTES_UNINDEXED
        return waiting * memory, waiting * self._events.bytes_an_entry

    def get_state(self) -> WaitsState:
        return WaitsState(
            clock=self._clock.get_state(),
            event_count=self._event_count,
            counts=dict(list(self.counts().items())[kernel.MATCHED :]),
            events=self._events.get_state(),
            labels=self._early.get_state(),
            feeds=None,
            recent_ids=None,
        )

    def set_state(self, state: WaitsState) -> None:
        self._clock.set_state(state.clock)
        self._has_time = not math.isnan(self._clock.now)
        self._event_count = state.event_count
        self._events.set_state(state.events)
        self._early.set_state(state.labels)
        self._is_open = False
        counts = state.counts | {"pending": self._events.size, "early_labels": self._early.size}
        self._counts[:] = [counts.get(name, 0) for name in COUNTS[: self._counts.size]]

    def seed(self, state: WaitsState) -> None:
        """Takes over what waits in another deployment's state, of a join or of a delay."""
        self.set_state(msgspec.structs.replace(state, counts=dict.fromkeys(COUNTS, 0)))
        self._events.copy_parts()
        self._early.copy_parts()


def _only(store: DiskStore, chooser: Callable[[Waiting], Flags]) -> DiskStore:
    kept = store.empty_like()
    for waiting in store.remaining():
        kept.add(waiting.take(np.flatnonzero(chooser(waiting))))
    return kept


def _within_reach(store: DiskStore, due: Array, ids: Ids | None, most_beyond_room: int) -> Array:
    """In order: the entries that are due, have one of the ids, or may be pushed out."""
    matching = store.find(ids) if ids and store.size else NONE_STORED
    excess = store.size + most_beyond_room
    if not matching.size and excess <= 0:
        return due
    listed = np.concatenate((matching, due, store.oldest(excess) if excess > 0 else NONE_STORED))
    return listed.take(np.unique(listed["order"], return_index=True)[1])


def _write_back(store: DiskStore, stored: Array, entries: Array, arrivals: Array) -> Array:
    """Tells the store what became of its entries. Returns the arrivals that are left to wait."""
    if stored.size:
        places, earlier = stored["place"], entries[: stored.size]
        stays = earlier["is_waiting"]
        is_relabelled = earlier["is_relabelled"] & stays
        if (relabelled := places[is_relabelled]).size:
            store.relabel(relabelled, earlier["label"][is_relabelled])
        if (gone := places[~stays]).size:
            store.remove(gone)
        entries = entries[stored.size :]
    entered = entries["is_waiting"]
    waiting: Array = arrivals.take(entries["record"][entered])
    waiting["label"] = entries["label"][entered]
    return waiting


def _as_waiting(
    rows: Rows, ids: Ids | None, arrivals: Array
) -> tuple[Strings, Floats, Ints, Floats]:
    are_all = arrivals.size == rows.accepted.size
    texts = ids.texts if ids and are_all else rows.keys_of(arrivals["row"])
    return texts, arrivals["time"].copy(), arrivals["count"].copy(), arrivals["label"].copy()


class LabelDelay(Waits):
    """Back-tests labelled records as if each label came later.

    It is a join whose events come with their labels, and hold them until their waits end. As in
    river, a label that is due at an event's very moment is learned before that event.
    """

    def __init__(self, delay: Span, folder: PartFolder) -> None:
        super().__init__(delay, folder, matches_ids=False)

    def _rules(self, rows: Rows) -> JoinRules:
        known_after = float(self.wait.amount) if self.wait.in_time else np.nan
        return JoinRules(self.wait.in_time, True, np.nan, UNLIMITED, known_after)

    def _complete(self, rows: Rows, arrivals: Array) -> None:
        moments = np.fmax(arrivals["now"], -np.inf) if self.wait.in_time else arrivals["count"]
        cutoffs = np.nextafter(moments - float(self.wait.amount), np.inf)
        arrivals["event_cutoff"] = arrivals["label_cutoff"] = cutoffs
        arrivals["kind"] = np.where(np.isnan(arrivals["label"]), kernel.PASSING_EVENT, kernel.EVENT)

    def _final_cutoff(self) -> float:
        return np.inf
