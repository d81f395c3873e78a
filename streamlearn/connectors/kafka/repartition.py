"""The repartition topic of `scale: shared`, and the reader of one partition's share.

Partition `p` reads partition `p` of that topic, and the input partitions that are `p` modulo their
number. The topic's last partition is the trainer's.
"""

import collections
import logging
from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import NO_INTS, Floats, Ints
from streamlearn.columnar.interleaving import LOOKAHEAD, interleave, sort_keys
from streamlearn.connectors.kafka import takeover
from streamlearn.connectors.kafka.background import BackgroundCall
from streamlearn.connectors.kafka.buffer import MessageBuffer
from streamlearn.connectors.kafka.client import (
    DEFAULT_BATCH_BYTES,
    LARGEST_CHUNK,
    REQUEST_SECONDS,
    Consumer,
    Outgoing,
    Partition,
    TopicAdmin,
)
from streamlearn.connectors.kafka.journal import JournalEntry
from streamlearn.connectors.kafka.messages import KEY, VALUE, Messages
from streamlearn.connectors.kafka.recovery import Progress
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.connectors.kafka.topic_reader import TopicReader
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.sharing import Exchange, Sharing, Unread

log = logging.getLogger("streamlearn")
# Nothing expires, since a stopped deployment may wait any time. Its readers trim it.
_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "max.message.bytes": str(2 * DEFAULT_BATCH_BYTES),
}
_NEVER = 1 << 62
# A successor may resume from either of two, and a worker that has been fenced may save two more.
_CHECKPOINTS_SERVED = 4
_IDLE_SECONDS = 0.5
_GATHERING_SECONDS = 0.05


def repartition_topic(group: str) -> str:
    return f"{group}.repartition"


def set_up(
    subscription: Subscription, context: Context, consumer: Consumer, admin: TopicAdmin
) -> Sharing:
    """Makes the topic, with a partition for each that the events have now, and one more."""
    connection = subscription.connection
    names = [topic.name for topic in (subscription.events, subscription.labels) if topic]
    counts = {name: connection.partition_count(consumer, name) for name in names}
    topic = repartition_topic(subscription.group)
    count = takeover.create(topic, counts[names[0]] + 1, _CONFIG, connection, consumer, admin) - 1
    if not count:
        raise StreamlearnError(f"{topic} needs a partition for the trainer, and at least one more.")
    if context.fresh:
        bounds = consumer.bounds([(topic, number) for number in range(count + 1)])
        with connection.explaining(f"empty {topic}"):
            admin.delete_before(dict.fromkeys(bounds, -1))
    if not subscription.stops_at_end:
        return Sharing(count)
    ends = [0] * count
    inputs = [(name, number) for name in names for number in range(counts[name])]
    for (_, number), (_, end) in consumer.bounds(inputs).items():
        ends[number % count] += end
    return Sharing(count, ends)


class _SharedBuffer(MessageBuffer):
    """Only the input is merged by time. What other partitions have sent is taken as it came."""

    inbox: Partition

    @property
    def inputs(self) -> list[Partition]:
        return [partition for partition in self.partitions if partition != self.inbox]

    def look(self, seconds: float, first_ends: dict[Partition, int]) -> Unread:
        self._poll(LARGEST_CHUNK, seconds)
        self._input_order = NO_INTS
        messages = self._held[self.inbox].parts()
        return Unread(
            keys=[key or b"" for part in messages for key in part.blobs(KEY)],
            message_bytes=sum(int(part.table[:, VALUE + 1].sum()) for part in messages),
            unfetched_messages=self._unfetched(self.inbox),
            lag=sum(self._unfetched(each) + len(self._held[each]) for each in self.inputs),
            times=self._next_times,
            is_catching_up=any(self.offsets[each] < first_ends[each] for each in self.inputs),
            input_offsets=sum(self._positions[each] for each in self.inputs),
        )

    def _unfetched(self, partition: Partition) -> int:
        end = min(self.ends[partition], self._stops[partition] if self._stops else _NEVER)
        return max(0, end - self._positions[partition])

    def _next_times(self, limit: int) -> Floats:
        inputs = self.inputs
        self._note_times(inputs)
        times = [self._times[partition] for partition in self.partitions]
        held_back = [
            LOOKAHEAD * (len(inputs) > 1 and each in inputs and self._is_behind(each))
            for each in self.partitions
        ]
        order = self._input_order = interleave(times, held_back, limit)
        merged = np.empty(order.size)
        for number, count in enumerate(np.bincount(order).tolist()):
            merged[order == number] = sort_keys(times[number][: limit + LOOKAHEAD])[:count]
        return merged

    def order_for(self, records: int) -> Ints:
        """Every message from other partitions, and so many of the records whose times it gave."""
        messages = np.full(len(self._held[self.inbox]), self.partitions.index(self.inbox))
        return np.append(messages, self._input_order[:records])


class SharedReader(TopicReader):
    """The host plans each batch, and the journal keeps what it came to."""

    _buffer: _SharedBuffer
    _fetch_wait = _IDLE_SECONDS

    def __init__(self, subscription: Subscription, context: Context) -> None:
        super().__init__(subscription, context)
        assert context.sharing and context.partition is not None
        self._count = context.sharing.partitions
        self._inbox = repartition_topic(subscription.group), context.partition % (self._count + 1)
        self._watched_topics.append(self._inbox[0])
        self._saved_offsets: collections.deque[int] = collections.deque(maxlen=_CHECKPOINTS_SERVED)
        self._was_busy = True
        self._one_in = 1
        self._is_replaying = False

    def _own_partitions(self) -> list[Partition]:
        inputs = [(topic, n) for topic, count in self._counts.items() for n in range(count)]
        return [each for each in inputs if each[1] % self._count == self._inbox[1]] + [self._inbox]

    def _start_of(self, partition: Partition, first: int, end: int) -> int:
        return first if partition == self._inbox else super()._start_of(partition, first, end)

    def _new_buffer(
        self, ends: dict[Partition, int], stops: dict[Partition, int] | None
    ) -> _SharedBuffer:
        stops = stops and stops | {self._inbox: _NEVER}
        buffer = _SharedBuffer(self._consumer, self.progress.offsets, ends, stops, self._times)
        buffer.inbox = self._inbox
        self._first_ends = dict(ends)
        self._saved_offsets.append(self.progress.offsets[self._inbox])
        return buffer

    def _begin_batch(self, replayed: JournalEntry | None) -> None:
        super()._begin_batch(replayed)
        self._is_replaying = replayed is not None
        self._one_in = replayed.one_in if replayed else self._one_in

    def _as_chunk(self, taken: Messages, order: Ints) -> Chunk:
        partitions = self._buffer.partitions
        inbox = partitions.index(self._inbox)
        is_sent = np.sort(order) == inbox
        sent = taken[np.flatnonzero(is_sent)]
        keys = [key or b"" for key in sent.blobs(KEY)]
        # One by one, since they are few and large.
        values = [value or b"" for value in map(sent.blobs(VALUE).__getitem__, range(len(keys)))]
        exchange = Exchange(keys, values, self._one_in, self._is_replaying)
        records = super()._as_chunk(taken[np.flatnonzero(~is_sent)], order[order != inbox])
        return replace(records, exchange=exchange)

    def read(self, limit: int, wait: float) -> Chunk | None:
        assert self._transaction and self._context.plan
        self._transaction.check()
        with self._explaining("read"):
            unread = self._buffer.look(0 if self._was_busy else _IDLE_SECONDS, self._first_ends)
            with self._context.turn():
                plan = self._context.plan(unread)
            self._check_the_topics(bool(plan and plan.records), hears_from_others=bool(unread.keys))
        self._was_busy = plan is not None
        if plan is None:
            if unread.lag and unread.keys:
                # The rest of a backlog's round is on its way, and one fetch can bring it all.
                self._context.stopping.wait(_GATHERING_SECONDS)
            return Chunk.of([], self.progress.to_json())
        self._one_in = plan.one_in
        with self._context.turn():
            return None if plan.is_end else self._next_batch(self._buffer.order_for(plan.records))

    def commit(self, chunk: Chunk) -> None:
        assert self._transaction
        if chunk.exchange and chunk.exchange.outgoing:
            receivers, keys, values = zip(*chunk.exchange.outgoing, strict=True)
            partitions = [receiver % (self._count + 1) for receiver in receivers]
            self._transaction.add(Outgoing(self._inbox[0], values, keys, partitions))
        super().commit(chunk)

    def acknowledge(self, saved: Progress) -> None:
        """Deletes the messages that no checkpoint which a run can resume has yet to read."""
        offsets = self._saved_offsets
        offsets.append(saved.offsets[self._inbox])
        if len(offsets) < _CHECKPOINTS_SERVED or not offsets[0]:
            return
        trim = BackgroundCall(lambda: self._admin.delete_before({self._inbox: offsets[0]}))
        try:
            with self._connection.explaining(f"trim {self._inbox[0]}"):
                trim.result(self._context.stopping, 3 * REQUEST_SECONDS)
        except StreamlearnError as error:
            log.warning("%s Until that works, the topic grows.", error)
