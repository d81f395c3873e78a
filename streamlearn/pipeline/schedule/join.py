"""Holds events until their labels arrive, and labels until their events do."""

import math

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_FLOATS, NO_INTS, Array, Codes, Flags, Floats, Ints
from streamlearn.config.settings import Join
from streamlearn.config.values import Span
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.parts import PartFolder
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.recent_digests import RecentDigests, digests_of
from streamlearn.pipeline.schedule.id_index import Ids
from streamlearn.pipeline.schedule.join_kernel import LABEL, MATCHED, JoinRules
from streamlearn.pipeline.schedule.join_warnings import JoinWarnings
from streamlearn.pipeline.schedule.waits import UNLIMITED, FeedProgressState, Waits, WaitsState

_WITHOUT_A_WAIT = Span(1_000_000, in_time=False)
_IDS_REMEMBERED = 100_000
_LATEST, _COMPLETE, _CAUGHT_UP, _LAST_TIME = range(4)


@kernel
def _advance(is_in_feed: Flags, times: Floats, now: Floats, wait: float, memory: Floats) -> Floats:
    out = np.empty(len(times))
    for row in range(len(times)):
        # At the start, and where the clock has gone back.
        if not np.isnan(now[row]) and not memory[_LATEST] <= now[row]:
            memory[_LATEST] = memory[_CAUGHT_UP] = now[row]
            memory[_COMPLETE] = min(memory[_COMPLETE], now[row])
        if is_in_feed[row]:
            memory[_LAST_TIME] = times[row]
            time = times[row] if times[row] < now[row] else now[row]
            if time > memory[_LATEST]:
                if time >= memory[_CAUGHT_UP]:
                    memory[_COMPLETE] = memory[_LATEST]
                allowance = min((time - memory[_LATEST]) / 2, wait)
                memory[_CAUGHT_UP] = max(memory[_CAUGHT_UP], time + allowance)
                memory[_LATEST] = time
        out[row] = memory[_COMPLETE]
    return out


@lean_kernel
def _fill_in(
    arrivals: Array,
    is_label: Flags,
    keys: Codes,
    is_reused: Flags,
    labels_reach: Floats,
    events_reach: Floats,
    wait: float,
) -> None:
    """`is_reused` has a flag for each event."""
    events = 0
    for place in range(len(arrivals)):
        arrival = arrivals[place]
        arrival["key"] = keys[place]
        arrival["event_cutoff"] = labels_reach[place] - wait
        arrival["label_cutoff"] = events_reach[place] - wait
        if is_label[place]:
            arrival["kind"] = LABEL
        else:
            arrival["is_reused"] = is_reused[events]
            events += 1


class FeedProgress:
    """How far one side of a join has been seen to get. Silence is not evidence.

    A feed that comes back after a silence may date its whole backlog by when it sends it.
    So a record does not show that the feed is complete up to its time. That takes a later one,
    once the feed has had half as long as it was silent, and at most one wait, to catch up.
    """

    def __init__(self, wait: float) -> None:
        self._wait = wait
        self.memory = np.array([np.nan, -np.inf, np.nan, np.nan])

    @property
    def latest(self) -> float:
        """The time of its latest record, as far as the stream's clock bears that out."""
        return float(self.memory[_LATEST])

    @property
    def final(self) -> float:
        """How far it is complete, if it has ended and so has no backlog."""
        return float(np.nanmax(self.memory[[_COMPLETE, _LATEST, _LAST_TIME]]))

    def advance(self, is_in_feed: Flags, times: Floats, now: Floats) -> Floats:
        """How far it is complete after each record of the stream. `is_in_feed` marks the feed's."""
        return _advance(is_in_feed, times, now, self._wait, self.memory)


class LabelJoin(Waits):
    """An event's wait ends once labels are seen to get past it, and a label's once events do."""

    def __init__(self, join: Join, folder: PartFolder) -> None:
        super().__init__(join.wait or _WITHOUT_A_WAIT, folder, matches_ids=True)
        self._join = join
        if join.withdraw:
            self._counts = np.append(self._counts, 0)
        self._keeps_last = join.settles_at_expiry
        self.settles_at_first_label = not self._keeps_last
        self._room = min(join.max_pending or UNLIMITED, UNLIMITED)
        self._label_feed = FeedProgress(float(self.wait.amount))
        self._event_feed = FeedProgress(float(self.wait.amount))
        self._recent_ids = RecentDigests(_IDS_REMEMBERED)
        self.warnings = JoinWarnings(join)
        self._elsewhere = NO_INTS, NO_FLOATS

    def note_labels_elsewhere(self, places: Ints, times: Floats) -> None:
        """They went to other partitions, and show how far the labels have got.

        `places` are in order, and say which of the next chunk's records each comes before.
        """
        self._elsewhere = places, times

    def _labels_reach(self, is_label: Flags, times: Floats, now: Floats) -> Floats:
        """How far the labels are complete after each record."""
        (places, elsewhere), self._elsewhere = self._elsewhere, (NO_INTS, NO_FLOATS)
        places = np.minimum(places, now.size - 1)
        reach = self._label_feed.advance(
            np.insert(is_label, places, True),
            np.insert(times, places, elsewhere),
            np.insert(now, places, now[places]),
        )
        return np.delete(reach, places + np.arange(places.size))

    def _rules(self, rows: Rows) -> JoinRules:
        otherwise = self._join.otherwise
        label = math.nan if otherwise is None else rows.classes.implied(otherwise)
        adds_up = self._join.settle == "sum"
        return JoinRules(self.wait.in_time, self._keeps_last, label, self._room, math.nan, adds_up)

    def _complete(self, rows: Rows, arrivals: Array) -> Ids:
        if not self._counts[MATCHED]:
            self.warnings.note_rows(rows)
        is_label = rows.is_label[rows.accepted]
        is_event = ~is_label
        if self.wait.in_time:
            times, now = rows.times[rows.accepted], arrivals["now"].copy()
            advance = self._labels_reach if self._elsewhere[0].size else self._label_feed.advance
            labels_reach = advance(is_label, times, now)
            events_reach = self._event_feed.advance(is_event, times, now)
        else:
            events_reach = arrivals["count"].astype(np.float64)
            labels_reach = self._label_feed.advance(is_label, events_reach, events_reach)
        # With no `wait`, the count is only a bound on the disk, so it holds even with no labels.
        ends_waits = labels_reach if self._join.wait else events_reach
        ids = Ids.of(rows.keys_of(rows.accepted))
        is_reused = self._recent_ids.add(digests_of(ids.texts)[is_event])
        wait = float(self.wait.amount)
        _fill_in(arrivals, is_label, ids.keys, is_reused, ends_waits, events_reach, wait)
        return ids

    def _final_cutoff(self) -> float:
        if self._join.otherwise is None:
            return np.inf
        return self._label_feed.final - self.wait.amount

    def labels_behind(self) -> Span:
        """How far the stream has got since its latest label."""
        now = self._clock.now if self.wait.in_time else self._event_count
        behind = now - self._label_feed.latest
        return Span(behind if behind > 0 else 0.0, self.wait.in_time)

    def warn(self, is_final: bool) -> None:
        """Logs any sign that labels are not doing what their user meant."""
        self.warnings.check(self._counts, self.labels_behind(), is_final)

    def get_state(self) -> WaitsState:
        feeds = FeedProgressState(
            self.wait.in_time, self._label_feed.memory.copy(), self._event_feed.memory.copy()
        )
        return msgspec.structs.replace(
            super().get_state(), feeds=feeds, recent_ids=self._recent_ids.get_state()
        )

    def set_state(self, state: WaitsState) -> None:
        """The feeds of another kind of wait mean nothing here."""
        super().set_state(state)
        if state.feeds and state.feeds.in_time == self.wait.in_time:
            self._label_feed.memory = state.feeds.labels.copy()
            self._event_feed.memory = state.feeds.events.copy()
        if state.recent_ids:
            self._recent_ids.set_state(state.recent_ids)
        self.warnings.dropped = state.counts["dropped"]
