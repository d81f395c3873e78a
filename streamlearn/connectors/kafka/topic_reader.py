"""An open Kafka source: commit first, checkpoint later, and replay the difference in silence."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import NO_INTS, Floats, Ints
from streamlearn.connectors.kafka import recovery, takeover
from streamlearn.connectors.kafka.background import BackgroundCall, close_quietly
from streamlearn.connectors.kafka.buffer import MessageBuffer
from streamlearn.connectors.kafka.chunks import chunk_of, message_times
from streamlearn.connectors.kafka.client import (
    LARGEST_CHUNK,
    REQUEST_SECONDS,
    Client,
    Consumer,
    OffsetGone,
    Partition,
)
from streamlearn.connectors.kafka.decoder import Decoder
from streamlearn.connectors.kafka.journal import JournalEntry
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.messages import Messages
from streamlearn.connectors.kafka.recovery import Progress
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.connectors.kafka.transaction import Transaction
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Disconnected, StreamlearnError

log = logging.getLogger("streamlearn")
_PROBE_SECONDS = 3.0
_OPEN_SECONDS = 90
# So that their answers fit into one entry of the journal.
_MOST_WITH_POSTS = 2048
# Less than it takes to delete a topic, make it again and refill it.
_ID_CHECK_SECONDS = 0.25
# An entry and its transaction marker. Counting, unlike asking, cannot pass a new owner's entries.
_OFFSETS_PER_ENTRY = 2


class TopicReader:
    _fetch_wait = 0.05

    def __init__(self, subscription: Subscription, context: Context) -> None:
        self._subscription = subscription
        self._context = context
        self._connection = subscription.connection
        self._topics = {
            topic.name: topic for topic in (subscription.events, subscription.labels) if topic
        }
        self._watched_topics = list(self._topics)
        self._label_topic = subscription.labels.name if subscription.labels else None
        self._decoders = {name: Decoder(topic, context) for name, topic in self._topics.items()}
        self._stores = {
            name: decoder.schemas for name, decoder in self._decoders.items() if decoder.schemas
        }
        self._consumer: Consumer
        self._transaction: Transaction | None = None
        self._to_replay: list[JournalEntry] = []
        self._probed = time.monotonic()
        self._probing = False
        self._ids_checked = 0.0

    def open(self, saved: Json) -> None:
        stopping = self._context.stopping
        if self._context.transactional:
            takeover.journal_topic(self._subscription, self._context)
        try:
            with self._explaining("connect"):
                client = BackgroundCall(self._connect).result(stopping, _OPEN_SECONDS)
        except Disconnected:
            self._context.memory.pop("stuck since", None)
            raise
        with (
            takeover.giving_up_on_an_open_transaction(self._context),
            self._explaining("find where to resume"),
        ):
            BackgroundCall(lambda: self._resume(client, saved)).result(stopping, _OPEN_SECONDS)

    def _connect(self) -> Client:
        client = client_for(self._connection)
        self._consumer = client.consumer(
            self._subscription.group, self._fetch_wait, self._context.expected.limits.record_bytes
        )
        self._counts = {
            topic: self._connection.partition_count(self._consumer, topic) for topic in self._topics
        }
        self._admin = client.admin()
        return client

    def _resume(self, client: Client, saved: Json) -> None:
        subscription = self._subscription
        context = self._context
        consumer = self._consumer
        partitions = self._own_partitions()
        claim = None
        if context.transactional:
            claim = takeover.take_over(subscription, context, client, consumer, self._admin)
            self._journal = claim.journal
            self._transaction = context.transaction = claim.transaction
        topic_ids = self._admin.topic_ids(self._watched_topics)
        bounds = consumer.bounds(partitions)
        committed = consumer.committed(partitions)
        if saved is None:
            defaults = {
                partition: self._start_of(partition, *bounds[partition]) for partition in partitions
            }
            self.progress = recovery.first_progress(
                defaults, committed, subscription.group, context.fresh
            )
        else:
            self.progress = recovery.Progress.from_json(saved)
        recreated = recovery.check_offsets(
            self.progress, bounds, topic_ids, subscription.skips_gaps
        )
        if claim:
            self._read_journal(claim, committed)
        else:
            self.progress.journal = None
        self.progress.gone |= dict.fromkeys(recreated, self.progress.batch + len(self._to_replay))
        ends = {partition: end for partition, (_, end) in bounds.items()}
        stops = None
        if subscription.stops_at_end:
            # A reconnection keeps the end that the run began with.
            first_ends = context.memory.setdefault("stops", dict(ends))
            first_ends |= {
                partition: end for partition, end in ends.items() if partition[0] in recreated
            }
            stops = ends | first_ends
        self._buffer = self._new_buffer(ends, stops)

    def _own_partitions(self) -> list[Partition]:
        partitions = [(topic, n) for topic, count in self._counts.items() for n in range(count)]
        return [each for each in partitions if self._context.partition in (None, each[1])]

    def _new_buffer(
        self, ends: dict[Partition, int], stops: dict[Partition, int] | None
    ) -> MessageBuffer:
        times = self._times if self._context.times and len(ends) > 1 else None
        return MessageBuffer(self._consumer, self.progress.offsets, ends, stops, times)

    def _start_of(self, partition: Partition, first: int, end: int) -> int:
        start = self._topics[partition[0]].start
        if not isinstance(start, datetime):
            return end if start == "latest" else first
        offset = self._consumer.offset_at(partition, max(0, round(1000 * start.timestamp())))
        return end if offset is None else offset

    def _read_journal(self, claim: takeover.Claim, committed: recovery.Committed) -> None:
        first = self._journal.bounds()[0]
        saved = self.progress.journal
        # What is at the saved offset is not needed, so a journal may have expired up to just after.
        is_whole = saved is None or first - _OFFSETS_PER_ENTRY <= saved <= claim.journal_end
        start = claim.journal_end if saved is None else max(first, saved) if is_whole else first
        entries, self._claim = self._journal.entries_before(claim.token, start)
        if saved is not None:
            self._to_replay = recovery.check_journal(
                self.progress, entries, committed, is_whole, self._subscription.skips_gaps
            )
        self.progress.journal = (
            self._to_replay[0].offset - _OFFSETS_PER_ENTRY if self._to_replay else self._claim
        )

    @contextlib.contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            with self._connection.explaining(doing):
                yield
        except OffsetGone:
            # Opening again measures the gap, and reports or skips it.
            raise Disconnected("An offset has gone from its partition.") from None

    def _times(self, partition: Partition, messages: Messages) -> Floats:
        assert self._context.times
        return message_times(
            messages, partition, self._decoders, self._label_topic, self._context.times
        )

    def _chunk(self, order: Ints, ends: dict[Partition, int] | None = None) -> Chunk:
        taken = self._buffer.take(order, ends)
        self.progress.offsets = dict(self._buffer.offsets)
        self._order = order
        self.progress.batch += 1
        return self._as_chunk(taken, order)

    def _as_chunk(self, taken: Messages, order: Ints) -> Chunk:
        if not len(order):
            return Chunk.of([], self.progress.to_json())
        return chunk_of(
            taken,
            self._buffer.partitions,
            order,
            self._decoders,
            self._label_topic,
            self.progress.to_json(),
        )

    def replay(self) -> Iterator[Chunk]:
        if self._to_replay:
            log.info("Replaying %d batches committed since the checkpoint.", len(self._to_replay))
        for entry in self._to_replay:
            yield self._replayed(entry)
            assert self._transaction
            self._transaction.discard()
        if self._transaction:
            self.progress.journal = self._claim
        self._begin_batch(None)

    def _replayed(self, entry: JournalEntry) -> Chunk:
        partitions = self._buffer.partitions
        gone = {topic for topic, last in self.progress.gone.items() if entry.batch <= last}
        ends = {
            partition: end
            for partition, end in entry.ends.items()
            if partition in partitions and partition[0] not in gone
        }
        with self._explaining("replay the journal"):
            available = self._buffer.count_before(ends)
        counts = np.bincount(entry.order, minlength=len(entry.ends)).tolist()
        if available == dict(zip(entry.ends, counts, strict=True)):
            order = np.array([partitions.index(partition) for partition in entry.ends]).take(
                entry.order
            )
        elif self._subscription.skips_gaps:
            order = np.repeat(
                np.arange(len(partitions)),
                [available.get(partition, 0) for partition in partitions],
            )
        else:
            raise StreamlearnError(
                f"The messages of batch {entry.batch} are not those that were committed. Is "
                "the topic compacted or recreated? To go on anyway, set `on_gap: skip`."
            )
        self.progress.journal = entry.offset
        self._begin_batch(entry)
        return replace(self._chunk(order, ends), answers=entry.answers, table_rows=entry.table_rows)

    def _begin_batch(self, replayed: JournalEntry | None) -> None:
        for topic, store in self._stores.items():
            store.begin_batch(replayed.unknown_schemas.get(topic, ()) if replayed else None)

    def read(self, limit: int, wait: float) -> Chunk | None:
        if self._transaction:
            self._transaction.check()
        if self._buffer.is_finished():
            return None
        with self._explaining("read"):
            most = _MOST_WITH_POSTS if self._context.takes_posts else LARGEST_CHUNK
            order = self._buffer.next_order(min(limit, most), wait)
            self._check_the_topics(is_reading=len(order) > 0)
        if not len(order):
            return Chunk.of([], self.progress.to_json())
        return self._next_batch(order)

    def _check_the_topics(self, is_reading: bool, hears_from_others: bool = False) -> None:
        """It asks after the broker less often while messages show that it is there."""
        is_busy = is_reading or hears_from_others
        if time.monotonic() - self._probed > _PROBE_SECONDS * (10 if is_busy else 1):
            self._probe()
        if is_reading and time.monotonic() - self._ids_checked > _ID_CHECK_SECONDS:
            self._check_topic_ids()

    def _next_batch(self, order: Ints) -> Chunk:
        if self.progress.journal is not None:
            self.progress.journal += _OFFSETS_PER_ENTRY
        self._begin_batch(None)
        return self._chunk(order)

    def _probe(self) -> None:
        """A poll looks the same whether the topic is quiet or the broker is gone."""

        def ask() -> dict[str, int]:
            self._consumer.bounds(self._buffer.partitions[:1])
            return {topic: self._consumer.partition_count(topic) for topic in self._topics}

        self._probed = time.monotonic()
        self._probing = True
        counts = BackgroundCall(ask).result(self._context.stopping, 3 * REQUEST_SECONDS)
        self._probed = time.monotonic()
        self._probing = False
        if counts != self._counts:
            raise Disconnected(f"The number of partitions has changed, to {counts}.")
        self._check_topic_ids()
        if problem := self.problem():
            log.warning("Reading is %s.", problem)

    def _check_topic_ids(self) -> None:
        """A topic that is made again and refilled looks to a consumer like the old one."""
        self._ids_checked = time.monotonic()
        asked = BackgroundCall(lambda: self._admin.topic_ids(self._watched_topics))
        if asked.result(self._context.stopping, 3 * REQUEST_SECONDS) != self.progress.topic_ids:
            raise Disconnected("An input topic has been deleted.")

    @property
    def has_journal(self) -> bool:
        return self._transaction is not None

    def commit(self, chunk: Chunk) -> None:
        if self._transaction:
            if not chunk:
                self._next_batch(NO_INTS)
            progress = self.progress
            ends = {partition: progress.offsets[partition] for partition in self._buffer.partitions}
            unknown = {
                topic: sorted(store.unknown)
                for topic, store in self._stores.items()
                if store.unknown
            }
            entry = JournalEntry(
                progress.run,
                progress.batch,
                ends,
                self._order,
                unknown_schemas=unknown,
                answers=chunk.answers or {},
                table_rows=chunk.table_rows,
                one_in=chunk.exchange.one_in if chunk.exchange else 1,
            )
            self._transaction.add(self._journal.record(entry))
            self._transaction.commit(ends, progress.note)

    def settle(self) -> int:
        if self._transaction:
            self._transaction.wait()
        return self.progress.batch

    def acknowledge(self, saved: Progress) -> None:
        """Without transactions the checkpoint is the truth. The group's offsets only show lag."""
        if not self._transaction and saved.batch:
            commit = BackgroundCall(lambda: self._consumer.commit(saved.offsets, saved.note))
            with self._explaining("commit offsets"):
                commit.result(self._context.stopping, 3 * REQUEST_SECONDS)

    def lag(self) -> int:
        return self._buffer.lag()

    def problem(self) -> str | None:
        if self._probing and time.monotonic() - self._probed > 1:
            return f"disconnected: Kafka at {self._connection} does not answer"
        if partition := self._buffer.stalled_partition(takeover.STUCK_SECONDS):
            topic, number = partition
            return f"stalled: {topic}:{number} is held up by a producer's open transaction"
        return next(filter(None, (store.problem for store in self._stores.values())), None)

    def close(self) -> None:
        close_quietly(
            self._transaction, getattr(self, "_consumer", None), getattr(self, "_admin", None)
        )
