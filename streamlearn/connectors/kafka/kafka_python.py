"""The client interface on kafka-python.

The library is held to its 3.0 series, because these workarounds are for 3.0.13:

- Offsets from a failed transaction are sent with the next, so no producer is used after an error.
- An evicted member can still commit, so fencing is by transactional id, never by membership.
- Commits have no timeout, so they run on a thread that is given up on.
- The producer's buffer has no limit, so only one batch is in flight.
- A group join that ends between two polls starts again, or is forgotten. See `_KafkaPythonMember`.
- A batch that the broker finds too large is split, and its pieces are not awaited. The run stops.
- Some TLS options are ignored, or raise, so it is given a TLS context.
- A refused login is reported as a timeout, so that is named as a likely cause.

`whole_batches.py` has those that reach into the library.
"""

import contextlib
import itertools
import selectors
import socket
import ssl
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import kafka
import numpy as np
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.future import Future
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamlearn.columnar.blobs import NULL, Blobs
from streamlearn.columnar.limits import RecordLimits
from streamlearn.connectors.kafka import whole_batches
from streamlearn.connectors.kafka.client import (
    DEFAULT_BATCH_BYTES,
    HEARTBEAT_MILLISECONDS,
    REQUEST_SECONDS,
    RETRY_MILLISECONDS,
    TRANSACTION_SECONDS,
    OffsetGone,
    Outgoing,
    Partition,
)
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.messages import Message, Messages
from streamlearn.connectors.kafka.record_codec import decode_headers, encode_headers, write_records

_REQUEST_MS = REQUEST_SECONDS * 1000
_MEMBER_POLL_MS = 500


def _offsets(
    offsets: Mapping[Partition, int], note: str
) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(*partition): OffsetAndMetadata(at, note) for partition, at in offsets.items()
    }


class _StickyAssignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """The library's own lets a member that was thrown out claim its old partitions back."""

    owned: Callable[[], set[TopicPartition]]

    def metadata(self, topics: Collection[str]) -> object:
        self.member_assignment = sorted(self.owned())
        return super().metadata(topics)


class _Selector(selectors.DefaultSelector):
    """The library asks for a key before each wait, and Python's refusal describes the socket.

    That takes four system calls, after each of which the thread waits for the interpreter.
    """

    def get_key(self, fileobj: socket.socket) -> selectors.SelectorKey:  # type: ignore[override]
        number = fileobj.fileno()
        return super().get_key(number if number >= 0 else fileobj)


class KafkaPythonClient:
    def __init__(self, connection: Connection, tls: ssl.SSLContext | None) -> None:
        self._common = {
            "bootstrap_servers": list(connection.brokers),
            "client_id": "streamlearn",
            "bootstrap_timeout_ms": _REQUEST_MS,
            "selector": _Selector,
            **(connection.security.for_kafka_python(tls) if connection.security else {}),
        }

    def _reader(self, group: str | None, **options: object) -> kafka.KafkaConsumer:
        consumer = kafka.KafkaConsumer(
            group_id=group,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            metadata_max_age_ms=10_000,
            **options,
            **self._common,
        )
        whole_batches.look_topics_up_promptly(consumer)
        return consumer

    def consumer(
        self, group: str | None, fetch_wait: float, record_bytes: int = RecordLimits.record_bytes
    ) -> "_KafkaPythonConsumer":
        exact = {"isolation_level": "read_committed", "auto_offset_reset": "none"}
        # A backlog comes in large fetches, which fill a transaction even from one partition.
        sizes = {"max_partition_fetch_bytes": 6 << 20, "fetch_max_bytes": 12 << 20}
        return _KafkaPythonConsumer(
            self._reader(group, fetch_max_wait_ms=int(fetch_wait * 1000), **exact, **sizes),
            record_bytes,
        )

    def producer(
        self, group: str | None, transactional_id: str | None, largest: int
    ) -> "_KafkaPythonProducer":
        producer = kafka.KafkaProducer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            allow_auto_create_topics=False,
            max_block_ms=2 * _REQUEST_MS,
            max_request_size=largest + 4096,
            retry_backoff_ms=RETRY_MILLISECONDS,
            metrics_enabled=False,
            linger_ms=20,
            batch_size=1 << 18,
            **self._common,
        )
        whole_batches.look_topics_up_promptly(producer)
        if transactional_id:
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(producer.close, timeout=0)
                producer.init_transactions()
                on_failure.pop_all()
        return _KafkaPythonProducer(producer, group)

    def member(
        self, group: str, topic: str, session_seconds: float, is_sticky: bool
    ) -> "_KafkaPythonMember":
        session = int(session_seconds * 1000)
        assignor = _StickyAssignor() if is_sticky else RangePartitionAssignor()
        consumer = self._reader(
            group,
            session_timeout_ms=session,
            max_poll_interval_ms=max(300_000, session),
            heartbeat_interval_ms=min(HEARTBEAT_MILLISECONDS, session // 4),
            partition_assignment_strategy=[assignor],
        )
        assignor.owned = consumer.assignment
        consumer.subscribe([topic])
        return _KafkaPythonMember(consumer)

    def admin(self) -> "_KafkaPythonAdmin":
        return _KafkaPythonAdmin(kafka.KafkaAdminClient(**self._common))


class _KafkaPythonAdmin:
    def __init__(self, admin: kafka.KafkaAdminClient) -> None:
        self._admin = admin

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        descriptions = self._admin.describe_topics(list(topics))
        return {
            t["name"]: str(t["topic_id"])
            for t in descriptions
            if t.get("topic_id") and not t["error_code"]
        }

    def largest_batch(self, topic: str) -> int | None:
        wanted = ConfigResource(ConfigResourceType.TOPIC, topic, {"max.message.bytes": None})
        try:
            configs = self._admin.describe_configs([wanted], config_filter="all")
            return int(configs["topic"][topic]["max.message.bytes"]["value"])
        except (errors.AuthorizationError, KeyError):
            return None

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        wanted = {"num_partitions": partitions, "replication_factor": -1, "configs": dict(config)}
        with contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: wanted}, _REQUEST_MS, wait_for_metadata=True)

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        wanted = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._admin.delete_records(wanted, _REQUEST_MS)

    def close(self) -> None:
        self._admin.close()


class _KafkaPythonConsumer:
    def __init__(self, consumer: kafka.KafkaConsumer, record_bytes: int) -> None:
        self._consumer = consumer
        self._paused: set[Partition] = set()
        whole_batches.fetch_whole_batches(consumer, record_bytes)
        whole_batches.poll_without_the_group(consumer)

    def partition_count(self, topic: str) -> int:
        return len(self._consumer.partitions_for_topic(topic) or ())

    def topics(self) -> Collection[str]:
        return set(self._consumer.topics())

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        parts = [TopicPartition(*partition) for partition in partitions]
        firsts = self._consumer.beginning_offsets(parts, _REQUEST_MS)
        ends = self._consumer.end_offsets(parts, _REQUEST_MS)
        return {partition: (firsts[partition], ends[partition]) for partition in partitions}

    def offset_at(self, partition: Partition, milliseconds: int) -> int | None:
        [match] = self._consumer.offsets_for_times(
            {TopicPartition(*partition): milliseconds}
        ).values()
        return match.offset if match and match.offset >= 0 else None

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, str]]:
        committed = {
            partition: self._consumer.committed(TopicPartition(*partition), True, 3 * _REQUEST_MS)
            for partition in partitions
        }
        return {
            partition: (at.offset, at.metadata or "") for partition, at in committed.items() if at
        }

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        self._consumer.commit(_offsets(offsets, note), _REQUEST_MS)

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self.pause_only(set())
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def pause_only(self, partitions: set[Partition]) -> None:
        if partitions != self._paused:
            self._consumer.resume(
                *(TopicPartition(*partition) for partition in self._paused - partitions)
            )
            self._consumer.pause(*(TopicPartition(*partition) for partition in partitions))
            self._paused = partitions

    def poll(self, limit: int, seconds: float) -> dict[Partition, Messages]:
        try:
            polled = self._consumer.poll(seconds * 1000, limit)
        except errors.OffsetOutOfRangeError as error:
            raise OffsetGone from error
        return {
            (part.topic, part.partition): _messages(records) for part, records in polled.items()
        }

    def position(self, partition: Partition) -> int:
        # `assign` has set it, so the checks in the library's own `position` would find nothing.
        position = self._consumer._subscription.assignment[TopicPartition(*partition)].position
        return int(position.offset) if position else 0

    def high_water(self, partition: Partition) -> int | None:
        return self._consumer.highwater(TopicPartition(*partition))  # type: ignore[no-any-return]

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


def _messages(polled: list[whole_batches.Fetched | ConsumerRecord]) -> Messages:
    parts = []
    for is_whole, run in itertools.groupby(
        polled, lambda record: isinstance(record, whole_batches.Fetched)
    ):
        if is_whole:
            parts += [fetched.messages for fetched in run]
        else:
            parts.append(Messages.of(list(map(_message, run))))
    return parts[0] if len(parts) == 1 else Messages.concat(parts)


def _message(record: ConsumerRecord) -> Message:
    timestamp = -1 if record.timestamp is None else record.timestamp
    return Message(
        record.offset, timestamp, record.key, record.value, encode_headers(record.headers)
    )


class _KafkaPythonProducer:
    def __init__(self, producer: kafka.KafkaProducer, group: str | None) -> None:
        self._producer = producer
        self._group = group
        self._unconfirmed: list[Future] = []

    def send(self, batch: Outgoing) -> None:
        self._send_all([batch])

    def _send_all(self, batches: Sequence[Outgoing]) -> None:
        written: list[whole_batches.Written] = []
        for batch in batches:
            if None in batch.partitions:
                self._send_singly(batch)
            else:
                written += self._written(batch)
        self._unconfirmed += whole_batches.send_whole_batches(self._producer, written)

    def _send_singly(self, batch: Outgoing) -> None:
        for piece in batch.pieces():
            if piece is not batch:
                self.flush()
            for value, key, partition, encoded in piece.each():
                # `send` takes no header without a value.
                headers = [
                    (name, header_value or b"") for name, header_value in decode_headers(encoded)
                ]
                self._unconfirmed.append(
                    self._producer.send(batch.topic, value, key, headers, partition)
                )

    def _written(self, batch: Outgoing) -> Iterator[whole_batches.Written]:
        self._producer.partitions_for(batch.topic)
        partitions = np.array(batch.partitions, np.int64)
        keys = Blobs.of(batch.keys)
        values = Blobs.of(batch.values)
        headers = (
            Blobs.of(batch.headers)
            if batch.headers
            else Blobs(keys.data, keys.starts, np.full(len(keys), NULL))
        )
        largest = min(batch.largest_batch, DEFAULT_BATCH_BYTES)
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            part = TopicPartition(batch.topic, partition)
            rows = np.flatnonzero(partitions == partition)
            while len(rows):
                count, records = write_records(keys, values, headers, rows, largest)
                yield whole_batches.Written(part, count, records)
                rows = rows[count:]

    def flush(self) -> None:
        try:
            self._producer.flush(timeout=2 * TRANSACTION_SECONDS)
        except errors.UnknownError as error:
            # The library splits a batch that is too large, and then loses track of the pieces.
            if "Future not done" in str(error):
                raise errors.MessageSizeTooLargeError("a batch is over the topic's limit") from None
            raise
        futures = self._unconfirmed
        self._unconfirmed = []
        for future in futures:
            if future.exception:
                raise future.exception

    def transact(
        self, batches: Sequence[Outgoing], offsets: Mapping[Partition, int], note: str
    ) -> None:
        try:
            self._transact(batches, offsets, note)
        except errors.KafkaError as error:
            # After a fatal error, each call raises a plain one that gives the cause only as text.
            cause = self._producer._transaction_manager.last_error
            raise cause if type(error) is errors.KafkaError and cause else error from None

    def _transact(
        self, batches: Sequence[Outgoing], offsets: Mapping[Partition, int], note: str
    ) -> None:
        self._producer.begin_transaction()
        self._send_all(batches)
        # Committing with unsent batches would switch batching off for good.
        self.flush()
        if offsets:
            self._producer.send_offsets_to_transaction(_offsets(offsets, note), self._group)
        self._producer.commit_transaction()

    def close(self) -> None:
        self._producer.close(timeout=0.5)


class _KafkaPythonMember:
    def __init__(self, consumer: kafka.KafkaConsumer) -> None:
        self._consumer = consumer

    def assignment(self) -> set[int]:
        # A join that ends between two polls starts again, so this thread does little but poll.
        self._consumer.pause(*self._consumer.assignment())
        self._consumer.poll(_MEMBER_POLL_MS, 1)
        # kafka-python forgets a join that new metadata began, if the poll ends in the middle of it.
        if (coordinator := self._consumer._coordinator).rejoining:
            coordinator.request_rejoin()
        return {part.partition for part in self._consumer.assignment()}

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)
