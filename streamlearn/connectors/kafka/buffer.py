"""Holds polled messages by partition, and decides the order in which they are taken."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.interleaving import LOOKAHEAD, interleave
from streamlearn.connectors.kafka.client import TRANSACTION_SECONDS, Consumer, Partition
from streamlearn.connectors.kafka.messages import MessageQueue, Messages

_IDLE_SECONDS = 0.1
_HELD_PER_PARTITION = 30_000


class MessageBuffer:
    """`offsets` is where each partition resumes, after what has been taken.

    With `times`, partitions are merged by event time, so that none runs ahead of a slower one.
    """

    def __init__(
        self,
        consumer: Consumer,
        offsets: dict[Partition, int],
        ends: dict[Partition, int],
        stops: dict[Partition, int] | None,
        times: Callable[[Partition, Messages], Floats] | None,
    ) -> None:
        self._consumer = consumer
        self._stops = stops
        self._times_of = times
        self.offsets = dict(offsets)
        self.ends = ends
        self.partitions = sorted(offsets)
        self._held = {partition: MessageQueue() for partition in offsets}
        self._times = {partition: np.empty(0) for partition in offsets}
        self._positions = dict(offsets)
        self._behind_since: dict[Partition, float] = {}
        consumer.assign(offsets)

    def _poll(self, limit: int, seconds: float, needed: frozenset[Partition] = frozenset()) -> int:
        full = {
            partition for partition, held in self._held.items() if len(held) > _HELD_PER_PARTITION
        }
        paused = (full | set(filter(self._has_stopped, self.partitions))) - needed
        self._consumer.pause_only(paused)
        polled = self._consumer.poll(limit, seconds)
        for partition, messages in polled.items():
            self._held[partition].extend(
                messages[: messages.before(self._stops[partition])] if self._stops else messages
            )
        for partition in self.partitions:
            position = self._consumer.position(partition)
            if (
                position != self._positions[partition]
                or position >= self.ends[partition]
                or partition in paused
            ):
                self._behind_since.pop(partition, None)
            else:
                self._behind_since.setdefault(partition, time.monotonic())
            self._positions[partition] = (
                min(position, self._stops[partition]) if self._stops else position
            )
            self.ends[partition] = max(
                self.ends[partition], self._consumer.high_water(partition) or 0
            )
        return sum(map(len, polled.values()))

    def _has_stopped(self, partition: Partition) -> bool:
        return self._stops is not None and self._positions[partition] >= self._stops[partition]

    def _is_behind(self, partition: Partition) -> bool:
        return self._positions[partition] < self.ends[partition] and not self._has_stopped(
            partition
        )

    def is_finished(self) -> bool:
        return all(
            self._has_stopped(partition) and not self._held[partition]
            for partition in self.partitions
        )

    def has_given_all_before(self, ends: dict[Partition, int]) -> bool:
        return all(
            self._positions[partition] >= end and not self._held[partition].before(end)
            for partition, end in ends.items()
        )

    def stalled_partition(self, seconds: float) -> Partition | None:
        """One that has had unread records for this long, and given none of them."""
        waits = list(self._behind_since.items())
        return next(
            (partition for partition, since in waits if time.monotonic() - since > seconds), None
        )

    def lag(self) -> int:
        unread = sum(
            max(0, self.ends[partition] - self._positions[partition])
            for partition in self.partitions
        )
        return unread + sum(map(len, self._held.values()))

    def next_order(self, limit: int, wait: float, idle_wait: float = _IDLE_SECONDS) -> Ints:
        """Polls, and returns the index in `partitions` of each message to take next."""
        if len(order := self._order(limit)) == limit:
            return order
        count = self._poll(limit, 0 if len(order) else idle_wait)
        count += len(order) * bool(count)
        deadline = time.monotonic() + wait
        while 0 < count < limit and (left := deadline - time.monotonic()) > 0:
            count += self._poll(limit - count, min(left, _IDLE_SECONDS))
            if all(map(self._has_stopped, self.partitions)):
                break
        return self._order(limit)

    def _order(self, limit: int) -> Ints:
        if self._times_of is None:
            counts = [len(self._held[partition]) for partition in self.partitions]
            return np.repeat(np.arange(len(counts)), counts)[:limit]
        self._note_times(self.partitions)
        held_back = [LOOKAHEAD * self._is_behind(partition) for partition in self.partitions]
        return interleave(
            [self._times[partition] for partition in self.partitions], held_back, limit
        )

    def _note_times(self, partitions: Sequence[Partition]) -> None:
        assert self._times_of
        for partition in partitions:
            if len(self._held[partition]) > len(known := self._times[partition]):
                new = self._held[partition].after(len(known))
                self._times[partition] = np.append(known, self._times_of(partition, new))

    def count_before(self, ends: dict[Partition, int]) -> dict[Partition, int]:
        """Polls until each partition is read to its end, and counts the messages held below it."""
        last_progress = time.monotonic()
        while needed := frozenset(
            partition for partition, end in ends.items() if self._positions[partition] < end
        ):
            if self._poll(_HELD_PER_PARTITION, _IDLE_SECONDS, needed):
                last_progress = time.monotonic()
            if time.monotonic() - last_progress > 2 * TRANSACTION_SECONDS:
                raise TimeoutError("the journalled messages do not arrive")
        return {partition: self._held[partition].before(end) for partition, end in ends.items()}

    def take(self, order: Ints, ends: dict[Partition, int] | None = None) -> Messages:
        """The messages, grouped by partition."""
        taken = []
        counts = np.bincount(order, minlength=len(self.partitions)).tolist()
        for partition, count in zip(self.partitions, counts, strict=True):
            held = self._held[partition]
            taken += held.take(count)
            self._times[partition] = self._times[partition][count:]
            # Going past markers keeps an idle partition's offset from falling out of retention.
            first = held.first_offset()
            reached = self._positions[partition] if first is None else first
            self.offsets[partition] = (
                reached if ends is None else max(self.offsets[partition], ends.get(partition, 0))
            )
        return Messages.concat(taken)
