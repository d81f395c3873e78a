"""Reads topics with no group and no commits: for a table, and for a stream's history."""

import logging
import time
from dataclasses import replace

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Floats
from streamlearn.connectors.kafka import recovery
from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.buffer import MessageBuffer
from streamlearn.connectors.kafka.chunks import chunk_of, message_times
from streamlearn.connectors.kafka.client import TRANSACTION_SECONDS, OffsetGone, Partition
from streamlearn.connectors.kafka.decoder import Decoder
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.messages import Messages
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Disconnected
from streamlearn.contracts.source import Source

log = logging.getLogger("streamlearn")

_FETCH_WAIT = 0.05
_PROBE_SECONDS = 10.0


class GrouplessSource(Source):
    """From the first message that is still there. With `stops`, it ends at those offsets."""

    has_times = True
    keeps_order = False

    def __init__(self, subscription: Subscription, stops: dict[Partition, int] | None) -> None:
        self._subscription = subscription
        self._connection = subscription.connection
        self._stops = stops
        self._topics = [topic for topic in (subscription.events, subscription.labels) if topic]
        self._label_topic = subscription.labels.name if subscription.labels else None
        self._clients: list[object] = []

    def identity(self) -> JsonObject:
        return {"topic": self._subscription.events.name}

    def history(self, position: Json) -> Source:
        return GrouplessSource(self._subscription, recovery.Progress.from_json(position).offsets)

    def open(self, context: Context, position: Json) -> None:
        self._context = context
        self._decoders = {topic.name: Decoder(topic, context) for topic in self._topics}
        with self._connection.explaining("connect"):
            client = client_for(self._connection)
            self._consumer = client.consumer(
                None, _FETCH_WAIT, context.expected.limits.record_bytes
            )
            self._clients.append(self._consumer)
            self._admin = client.admin()
            self._clients.append(self._admin)
            partitions = self._partitions()
            bounds = self._consumer.bounds(
                [each for each in partitions if self._stops is None or each in self._stops]
            )
            self._progress = (
                recovery.Progress.from_json(position) if position else recovery.Progress({})
            )
            topic_ids = self._admin.topic_ids(self._decoders)
            recovery.check_offsets(self._progress, bounds, topic_ids, self._subscription.skips_gaps)
            self._goal = {partition: end for partition, (_, end) in bounds.items()}
            stops = self._stops and {
                each: min(end, self._stops[each]) for each, end in self._goal.items()
            }
            times = self._times if context.times and len(bounds) > 1 else None
            self._buffer = MessageBuffer(
                self._consumer, self._progress.offsets, dict(self._goal), stops, times
            )
        self._probed = time.monotonic()

    def _partitions(self) -> list[Partition]:
        return [
            (topic, number)
            for topic in sorted(self._decoders)
            for number in range(self._connection.partition_count(self._consumer, topic))
        ]

    def _times(self, partition: Partition, messages: Messages) -> Floats:
        assert self._context.times
        return message_times(
            messages, partition, self._decoders, self._label_topic, self._context.times
        )

    def refresh(self) -> None:
        with self._connection.explaining("read"):
            bounds = self._consumer.bounds(self._buffer.partitions)
        self._goal = {partition: end for partition, (_, end) in bounds.items()}
        self._buffer.ends |= self._goal

    def is_idle(self) -> bool:
        if partition := self._buffer.stalled_partition(TRANSACTION_SECONDS):
            log.warning("%s:%d is held up by a producer's open transaction.", *partition)
            return True
        return self._buffer.has_given_all_before(self._goal)

    def read(self, limit: int, wait: float) -> Chunk | None:
        if self._buffer.is_finished():
            return None
        try:
            with self._connection.explaining("read"):
                self._probe_if_due()
                order = self._buffer.next_order(limit, 0, 0 if self.is_idle() else _FETCH_WAIT)
        except OffsetGone:
            # Opening again measures the gap, and reports or skips it.
            raise Disconnected("An offset has gone from its partition.") from None
        if not len(order):
            return Chunk.of([])
        messages = self._buffer.take(order)
        position = replace(self._progress, offsets=dict(self._buffer.offsets)).to_json()
        partitions = self._buffer.partitions
        return chunk_of(messages, partitions, order, self._decoders, self._label_topic, position)

    def _probe_if_due(self) -> None:
        if self._stops is None and time.monotonic() - self._probed > _PROBE_SECONDS:
            self._probed = time.monotonic()
            is_same = self._admin.topic_ids(self._decoders) == self._progress.topic_ids
            if not is_same or self._partitions() != self._buffer.partitions:
                raise Disconnected("A table's topic has new partitions, or has been deleted.")

    def close(self) -> None:
        close_quietly(*self._clients)
