"""An open Kafka source: commit first, checkpoint later, and replay the difference in silence."""

from __future__ import annotations

import contextlib
import logging
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.connectors.kafka import recovery
from streamlearn.connectors.kafka.background import BackgroundCall, close_quietly
from streamlearn.connectors.kafka.buffer import MessageBuffer
from streamlearn.connectors.kafka.chunks import chunk_of
from streamlearn.connectors.kafka.client import (
    REQUEST_SECONDS,
    Client,
    Consumer,
    Lane,
    Message,
    OffsetGone,
)
from streamlearn.connectors.kafka.journal import Entry, Journal
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.connectors.kafka.transaction import Transaction
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Disconnected, StreamlearnError, Superseded
from streamlearn.formats.choice import build_format

log = logging.getLogger("streamlearn")
_FETCH_WAIT = 0.05
_PROBE_SECONDS = 3.0
_OPEN_SECONDS = 90
_LARGEST_RECORD = 1 << 26
# Even on kafka-python, this many are sent well within a transaction's timeout.
_LARGEST_BATCH = 16384
# An entry and its transaction marker. Counting, unlike asking, cannot pass a new owner's entries.
_OFFSETS_PER_ENTRY = 2


class TopicReader:
    def __init__(self, subscription: Subscription, context: Context) -> None:
        self._subscription = subscription
        self._context = context
        self._connection = subscription.connection
        self._topics = {own.name: own for own in (subscription.events, subscription.labels) if own}
        self._label_topic = subscription.labels.name if subscription.labels else None
        self._formats = {
            topic: build_format(own.format, own.format_options, context)
            for topic, own in self._topics.items()
        }
        for format in self._formats.values():
            format.expected = replace(format.expected, required={})
            format.begin(b"", True, "the source")
        self._consumer: Consumer
        self._transaction: Transaction | None = None
        self._to_replay: list[Entry] = []
        self._probed = time.monotonic()
        self._probing = False

    def open(self, saved: Json) -> None:
        with self._explaining("connect"):
            BackgroundCall(lambda: self._open(saved)).result(self._context.stopping, _OPEN_SECONDS)

    def _open(self, saved: Json) -> None:
        subscription = self._subscription
        context = self._context
        client = client_for(self._connection)
        self._consumer = consumer = client.consumer(subscription.group, _FETCH_WAIT)
        self._counts = {t: self._connection.partition_count(consumer, t) for t in self._topics}
        lanes = [(t, p) for t, count in self._counts.items() for p in range(count)]
        lanes = [lane for lane in lanes if context.partition in (None, lane[1])]
        if context.transactional:
            self._take_over(client)
        bounds = consumer.bounds(lanes)
        committed = consumer.committed(lanes)
        if saved is None:
            defaults = {lane: bounds[lane][self._topics[lane[0]].starts_at_end] for lane in lanes}
            self.progress = recovery.first_progress(
                defaults, committed, subscription.group, context.fresh
            )
        else:
            self.progress = recovery.Progress.from_json(saved)
        recovery.check_offsets(self.progress, bounds, subscription.skips_gaps)
        if context.transactional:
            self._read_journal(committed)
        else:
            self.progress.journal = None
        ends = {lane: end for lane, (_, end) in bounds.items()}
        # A reconnection keeps the end that the run began with.
        stops = (
            ends | context.memory.setdefault("stops", dict(ends))
            if subscription.stops_at_end
            else None
        )
        times = self._times if context.times else None
        self._buffer = MessageBuffer(consumer, self.progress.offsets, ends, stops, times)

    def _take_over(self, client: Client) -> None:
        """Fences any earlier owner of this input, which also settles its last transaction."""
        context = self._context
        consumer = self._consumer
        group = self._subscription.group
        topic = context.journal or f"{group}.journal"
        events = self._subscription.events.name
        needed = 1 if context.partition is None else self._counts[events]
        if not consumer.partition_count(topic):
            with self._explaining(f"create the journal topic {topic}, with {needed} partitions"):
                client.create_topic(topic, needed)
            deadline = time.monotonic() + REQUEST_SECONDS
            while not consumer.partition_count(topic) and time.monotonic() < deadline:
                time.sleep(0.05)
        if self._connection.partition_count(consumer, topic) < needed:
            raise StreamlearnError(
                f"{events} now has {needed} partitions, more than its journal {topic}. "
                "Adding partitions moves keys between models; to accept that, add as many there."
            )
        owner = context.memory.setdefault("owner", secrets.token_hex(6))
        self._journal = Journal((topic, context.partition or 0), consumer, owner)
        # Fencing back would start a duel. The pause lets a newcomer finish its claim.
        if (
            context.memory.get("has_claimed")
            and not context.stopping.wait(1)
            and self._journal.has_new_owner()
        ):
            raise Superseded(f"Another copy has taken over the group {group!r}, so this one stops.")
        identity = group if context.partition is None else f"{group}.{context.partition}"
        with self._explaining(f"take the transactional id {identity}"):
            producer = client.producer(group, identity, _LARGEST_RECORD)
        self._transaction = context.transaction = Transaction(
            producer, self._connection, context.stopping, self._partition_count
        )
        self._token = secrets.token_hex(6)
        self._journal_end = self._journal.bounds()[1]
        self._transaction.add(self._journal.claim(self._token))
        self._transaction.commit({}, "")
        self._transaction.wait()
        context.memory["has_claimed"] = True

    def _read_journal(self, committed: recovery.Committed) -> None:
        first = self._journal.bounds()[0]
        saved = self.progress.journal
        is_whole = saved is None or first <= saved <= self._journal_end
        start = self._journal_end if saved is None else saved if is_whole else first
        entries, claim = self._journal.entries_before(self._token, start)
        if saved is not None:
            self._to_replay = recovery.check_journal(
                self.progress, entries, committed, is_whole, self._subscription.skips_gaps
            )
        self.progress.journal = self._to_replay[0].offset if self._to_replay else claim
        self._claim = claim

    def _partition_count(self, topic: str) -> int:
        with self._explaining("connect"):
            return self._connection.partition_count(self._consumer, topic)

    @contextlib.contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            with self._connection.explaining(doing):
                yield
        except OffsetGone:
            # Opening again measures the gap, and reports or skips it.
            raise Disconnected("An offset has gone from its partition.") from None

    def _times(self, lane: Lane, messages: list[Message]) -> Floats:
        assert self._context.times
        order = np.zeros(len(messages), np.int64)
        return self._context.times(chunk_of({lane: messages}, order, self._formats, None, None))

    def _chunk(self, order: Ints, ends: dict[Lane, int] | None = None) -> Chunk:
        taken = self._buffer.take(order, ends)
        self.progress.offsets = dict(self._buffer.offsets)
        self._order = order
        self.progress.batch += 1
        if not len(order):
            return Chunk.of([], self.progress.to_json())
        return chunk_of(taken, order, self._formats, self._label_topic, self.progress.to_json())

    def replay(self) -> Iterator[Chunk]:
        lanes = self._buffer.lanes
        if self._to_replay:
            log.info("Replaying %d batches committed since the checkpoint.", len(self._to_replay))
        for entry in self._to_replay:
            ends = {lane: end for lane, end in entry.ends.items() if lane in lanes}
            with self._explaining("replay the journal"):
                found = self._buffer.count_before(ends)
            counts = np.bincount(entry.order, minlength=len(entry.ends)).tolist()
            if found == dict(zip(entry.ends, counts, strict=True)):
                order = np.array([lanes.index(lane) for lane in entry.ends]).take(entry.order)
            elif self._subscription.skips_gaps:
                order = np.repeat(np.arange(len(lanes)), [found.get(lane, 0) for lane in lanes])
            else:
                raise StreamlearnError(
                    f"The messages of batch {entry.batch} are not those that were committed. Is "
                    "the topic compacted or recreated? To go on anyway, set `on_gap: skip`."
                )
            self.progress.journal = entry.offset + 1
            yield self._chunk(order, ends)
            assert self._transaction
            self._transaction.discard()
        if self._transaction:
            self.progress.journal = self._claim

    def read(self, limit: int, wait: float) -> Chunk | None:
        if self._transaction:
            self._transaction.check()
        if self._buffer.is_finished():
            return None
        with self._explaining("read"):
            order = self._buffer.next_order(min(limit, _LARGEST_BATCH), wait)
            if time.monotonic() - self._probed > _PROBE_SECONDS * (10 if len(order) else 1):
                self._probe()
        if not len(order):
            return Chunk.of([], self.progress.to_json())
        if self.progress.journal is not None:
            self.progress.journal += _OFFSETS_PER_ENTRY
        return self._chunk(order)

    def _probe(self) -> None:
        """A poll looks the same whether the topic is quiet or the broker is gone."""

        def ask() -> dict[str, int]:
            self._consumer.bounds(self._buffer.lanes[:1])
            return {topic: self._consumer.partition_count(topic) for topic in self._topics}

        self._probed = time.monotonic()
        self._probing = True
        counts = BackgroundCall(ask).result(self._context.stopping, 3 * REQUEST_SECONDS)
        self._probed = time.monotonic()
        self._probing = False
        if counts != self._counts:
            raise Disconnected(f"The number of partitions has changed, to {counts}.")

    def commit(self) -> None:
        if self._transaction:
            progress = self.progress
            ends = {lane: progress.offsets[lane] for lane in self._buffer.lanes}
            self._transaction.add(
                self._journal.record(Entry(progress.run, progress.batch, ends, self._order))
            )
            self._transaction.commit(ends, progress.note)

    def settle(self) -> int:
        if self._transaction:
            self._transaction.wait()
        return self.progress.batch

    def acknowledge(self) -> None:
        """Without transactions the checkpoint is the truth. The group's offsets only show lag."""
        if not self._transaction and self.progress.batch:
            commit = BackgroundCall(
                lambda: self._consumer.commit(self.progress.offsets, self.progress.note)
            )
            with self._explaining("commit offsets"):
                commit.result(self._context.stopping, 3 * REQUEST_SECONDS)

    def lag(self) -> int:
        return self._buffer.lag()

    def problem(self) -> str | None:
        is_silent = self._probing and time.monotonic() - self._probed > 1
        return f"disconnected: Kafka at {self._connection} does not answer" if is_silent else None

    def close(self) -> None:
        close_quietly(self._transaction, getattr(self, "_consumer", None))
