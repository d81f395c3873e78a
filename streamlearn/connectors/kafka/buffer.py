"""Holds polled messages by partition, and decides the order in which they are taken."""

import time
from collections.abc import Callable

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.interleaving import LOOKAHEAD, interleave
from streamlearn.connectors.kafka.client import TRANSACTION_SECONDS, Consumer, Lane
from streamlearn.connectors.kafka.messages import MessageQueue, Messages

_IDLE_SECONDS = 0.1
_HELD_PER_LANE = 30_000


class MessageBuffer:
    """`offsets` is where each lane resumes, after what has been taken.

    With `times`, lanes are merged by event time, so that none runs ahead of a slower one.
    """

    def __init__(
        self,
        consumer: Consumer,
        offsets: dict[Lane, int],
        ends: dict[Lane, int],
        stops: dict[Lane, int] | None,
        times: Callable[[Lane, Messages], Floats] | None,
    ) -> None:
        self._consumer = consumer
        self._stops = stops
        self._times_of = times
        self.offsets = dict(offsets)
        self.ends = ends
        self.lanes = sorted(offsets)
        self._held = {lane: MessageQueue() for lane in offsets}
        self._times = {lane: np.empty(0) for lane in offsets}
        self._positions = dict(offsets)
        self._behind_since: dict[Lane, float] = {}
        consumer.assign(offsets)

    def _poll(self, limit: int, seconds: float, needed: frozenset[Lane] = frozenset()) -> int:
        full = {lane for lane, held in self._held.items() if len(held) > _HELD_PER_LANE}
        paused = (full | set(filter(self._has_stopped, self.lanes))) - needed
        self._consumer.pause_only(paused)
        polled = self._consumer.poll(limit, seconds)
        for lane, messages in polled.items():
            self._held[lane].extend(
                messages[: messages.before(self._stops[lane])] if self._stops else messages
            )
        for lane in self.lanes:
            position = self._consumer.position(lane)
            if position != self._positions[lane] or position >= self.ends[lane] or lane in paused:
                self._behind_since.pop(lane, None)
            else:
                self._behind_since.setdefault(lane, time.monotonic())
            self._positions[lane] = min(position, self._stops[lane]) if self._stops else position
            self.ends[lane] = max(self.ends[lane], self._consumer.high_water(lane) or 0)
        return sum(map(len, polled.values()))

    def _has_stopped(self, lane: Lane) -> bool:
        return self._stops is not None and self._positions[lane] >= self._stops[lane]

    def is_finished(self) -> bool:
        return all(self._has_stopped(lane) and not self._held[lane] for lane in self.lanes)

    def stalled_lane(self, seconds: float) -> Lane | None:
        """One that has had unread records for this long, and given none of them."""
        waits = list(self._behind_since.items())
        return next((lane for lane, since in waits if time.monotonic() - since > seconds), None)

    def lag(self) -> int:
        unread = sum(max(0, self.ends[lane] - self._positions[lane]) for lane in self.lanes)
        return unread + sum(map(len, self._held.values()))

    def next_order(self, limit: int, wait: float) -> Ints:
        """Polls, and returns the lane of each message to take next, as a place in `lanes`."""
        if len(order := self._order(limit)) == limit:
            return order
        count = self._poll(limit, 0 if len(order) else _IDLE_SECONDS)
        count += len(order) * bool(count)
        deadline = time.monotonic() + wait
        while 0 < count < limit and (left := deadline - time.monotonic()) > 0:
            count += self._poll(limit - count, min(left, _IDLE_SECONDS))
            if all(map(self._has_stopped, self.lanes)):
                break
        return self._order(limit)

    def _order(self, limit: int) -> Ints:
        if self._times_of is None:
            counts = [len(self._held[lane]) for lane in self.lanes]
            return np.repeat(np.arange(len(counts)), counts)[:limit]
        for lane, known in self._times.items():
            if len(self._held[lane]) > len(known):
                new = self._held[lane].after(len(known))
                self._times[lane] = np.append(known, self._times_of(lane, new))
        held_back = [
            LOOKAHEAD * (self._positions[lane] < self.ends[lane] and not self._has_stopped(lane))
            for lane in self.lanes
        ]
        return interleave([self._times[lane] for lane in self.lanes], held_back, limit)

    def count_before(self, ends: dict[Lane, int]) -> dict[Lane, int]:
        """Polls until every lane is read up to its end, and counts the messages held below it."""
        last_progress = time.monotonic()
        while needed := frozenset(
            lane for lane, end in ends.items() if self._positions[lane] < end
        ):
            if self._poll(_HELD_PER_LANE, _IDLE_SECONDS, needed):
                last_progress = time.monotonic()
            if time.monotonic() - last_progress > 2 * TRANSACTION_SECONDS:
                raise TimeoutError("the journalled messages do not arrive")
        return {lane: self._held[lane].before(end) for lane, end in ends.items()}

    def take(self, order: Ints, ends: dict[Lane, int] | None = None) -> Messages:
        """The messages, lane after lane."""
        taken = []
        counts = np.bincount(order, minlength=len(self.lanes)).tolist()
        for lane, count in zip(self.lanes, counts, strict=True):
            held = self._held[lane]
            taken += held.take(count)
            self._times[lane] = self._times[lane][count:]
            # Going past markers keeps an idle lane's offset from falling out of retention.
            first = held.first_offset()
            reached = self._positions[lane] if first is None else first
            self.offsets[lane] = (
                reached if ends is None else max(self.offsets[lane], ends.get(lane, 0))
            )
        return Messages.concat(taken)
