"""Holds events until their labels arrive, and labels until their events do."""

import math
from collections.abc import Iterator

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Join, Settings
from streamlearn.config.values import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.feed import FeedProgress
from streamlearn.labels.join_kernel import EVENT, LABEL, Arrivals, Rules
from streamlearn.labels.join_warnings import JoinWarnings
from streamlearn.labels.recent_digests import RecentDigests, digests_of
from streamlearn.labels.schedule import Schedule
from streamlearn.labels.waiting_scheduler import UNLIMITED, WaitingScheduler, ids_of
from streamlearn.parts import PartFolder

_WITHOUT_A_WAIT = Span(1_000_000, in_time=False)
_IDS_REMEMBERED = 100_000


class LabelJoin(WaitingScheduler):
    """An event's wait ends once labels are seen to get past it, and a label's once events do."""

    def __init__(self, join: Join, settings: Settings, folder: PartFolder) -> None:
        super().__init__(join.wait or _WITHOUT_A_WAIT, folder, matches_ids=True)
        self._join = join
        self._label_feed = FeedProgress(float(self.wait.amount))
        self._event_feed = FeedProgress(float(self.wait.amount))
        self._recent_ids = RecentDigests(_IDS_REMEMBERED)
        self.warnings = JoinWarnings(join)

    def _rules(self, rows: Rows) -> Rules:
        join = self._join
        return Rules(
            keeps_last=join.settles_at_expiry,
            otherwise=math.nan if join.otherwise is None else rows.classes.implied(join.otherwise),
            room=min(join.max_pending or UNLIMITED, UNLIMITED),
        )

    def _arrivals(self, rows: Rows, active: Ints) -> tuple[Arrivals, Strings]:
        (now, times), counts = self._advance(rows, active)
        own_times = rows.times[active]
        is_label = rows.is_label[active]
        if self.wait.in_time:
            labels_reach = self._label_feed.advance(is_label, own_times, now)
            events_reach = self._event_feed.advance(~is_label, own_times, now)
        else:
            events_reach = counts.astype(np.float64)
            labels_reach = self._label_feed.advance(is_label, events_reach, events_reach)
        # With no `wait`, the count is only a bound on the disk, so it holds even with no labels.
        event_cutoffs = (labels_reach if self._join.wait else events_reach) - self.wait.amount

        ids = ids_of(rows, active)
        bounds = ids.offsets.astype(np.int32)
        keys, _, distinct = intern(
            padded(ids.data), bounds[:-1], bounds[1:], np.zeros(len(ids), np.int32)
        )
        is_reused = np.zeros(len(active), np.bool_)
        is_reused[~is_label] = self._recent_ids.add(digests_of(distinct)[keys[~is_label]])
        arrivals = Arrivals(
            rows=active,
            kinds=np.where(is_label, LABEL, EVENT).astype(np.int32),
            keys=keys,
            labels=rows.labels[active],
            is_reused=is_reused,
            own_times=own_times,
            now=now,
            times=times,
            counts=counts,
            event_cutoffs=event_cutoffs,
            label_cutoffs=events_reach - self.wait.amount,
        )
        return arrivals, distinct

    def _final_cutoff(self) -> float:
        if self._join.otherwise is None:
            return np.inf
        return self._label_feed.final - self.wait.amount

    def schedule(self, rows: Rows) -> Iterator[Schedule]:
        self.warnings.note_rows(rows)
        yield from super().schedule(rows)
        self.warn(is_final=False)

    def labels_behind(self) -> Span:
        """How far the stream has got since its latest label."""
        now = self._clock.now if self.wait.in_time else self._event_count
        return Span(float(np.fmax(now - self._label_feed.latest, 0)), self.wait.in_time)

    def warn(self, is_final: bool) -> None:
        """Logs any sign that labels are not doing what their user meant."""
        self.warnings.check(self.counts(), self.labels_behind(), is_final)

    def get_state(self) -> State:
        feeds = {
            "in_time": self.wait.in_time,
            "labels": self._label_feed.get_state(),
            "events": self._event_feed.get_state(),
        }
        return super().get_state() | {"feeds": feeds, "recent_ids": self._recent_ids.get_state()}

    def set_state(self, state: State) -> None:
        """A delay's state has no feeds, and those of another kind of wait mean nothing here."""
        super().set_state(state)
        if (feeds := state.get("feeds")) and feeds["in_time"] == self.wait.in_time:
            self._label_feed.set_state(feeds["labels"])
            self._event_feed.set_state(feeds["events"])
        if "recent_ids" in state:
            self._recent_ids.set_state(state["recent_ids"])
        self.warnings.dropped = state["counts"]["dropped"]
