"""The client interface on confluent-kafka."""

import contextlib
import logging
import struct
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition, admin

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.client import (
    HEARTBEAT_MILLISECONDS,
    REQUEST_SECONDS,
    RETRY_MILLISECONDS,
    TRANSACTION_SECONDS,
    OffsetGone,
    Outgoing,
    Partition,
)
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.messages import MessageFields, Messages
from streamlearn.connectors.kafka.record_codec import decode_headers, encode_headers
from streamlearn.connectors.kafka.security import Security

_ELECTING = (
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
)
Asked = TypeVar("Asked")
Answer = TypeVar("Answer")


def _security_options(security: Security) -> JsonObject:
    options = {
        "security.protocol": security.scheme,
        "ssl.ca.location": security.ca_file,
        "ssl.certificate.location": security.cert_file,
        "ssl.key.location": security.key_file or security.cert_file,
        "ssl.key.password": security.key_password and security.key_password.get_secret_value(),
        "ssl.endpoint.identification.algorithm": "https" if security.check_hostname else "none",
        "sasl.mechanism": security.username and security.mechanism,
        "sasl.username": security.username,
        "sasl.password": security.password and security.password.get_secret_value(),
    }
    if oauth := security.oauth:
        client_id, secret = oauth.encoded_login()
        options |= {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": oauth.token_url,
            "sasl.oauthbearer.client.id": client_id,
            "sasl.oauthbearer.client.secret": secret,
            "sasl.oauthbearer.scope": oauth.scope,
            "sasl.oauthbearer.extensions": ",".join(map("=".join, oauth.extensions.items())),
            "https.ca.location": oauth.ca_file,
        }
    return {key: str(value) for key, value in options.items() if value}


def _parts(offsets: Mapping[Partition, int], note: str = "") -> list[TopicPartition]:
    return [TopicPartition(*partition, offset, note) for partition, offset in offsets.items()]


class ConfluentClient:
    def __init__(self, connection: Connection) -> None:
        self._errors: list[KafkaError] = []
        self._common = {
            "bootstrap.servers": str(connection),
            "client.id": "streamlearn",
            "allow.auto.create.topics": False,
            "logger": logging.getLogger("kafka.confluent"),
            "error_cb": self._note,
            **(_security_options(connection.security) if connection.security else {}),
        }

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._errors[:] = [error]

    def _reader(self, group: str | None, options: JsonObject) -> kafka.Consumer:
        # The library insists on a group, which a consumer that is only assigned never joins.
        fixed = {"group.id": group or "streamlearn", "enable.auto.commit": False}
        return kafka.Consumer(self._common | fixed | options)

    def consumer(
        self, group: str | None, fetch_wait: float, record_bytes: int = 0
    ) -> "_ConfluentConsumer":
        options = {
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": int(fetch_wait * 1000),
            "fetch.queue.backoff.ms": 10,
        }
        return _ConfluentConsumer(self._reader(group, options), self._errors)

    def producer(
        self, group: str | None, transactional_id: str | None, largest: int
    ) -> "_ConfluentProducer":
        options: JsonObject = {
            "enable.idempotence": True,
            "retry.backoff.ms": RETRY_MILLISECONDS,
            "message.max.bytes": largest + 4096,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            # Keys then land where the Java client puts them.
            "partitioner": "murmur2_random",
        }
        identity = None
        if transactional_id:
            options["transactional.id"] = transactional_id
            options["transaction.timeout.ms"] = TRANSACTION_SECONDS * 1000
            # Connecting on demand races with finding the coordinator, and then waits half a second.
            options["enable.sparse.connections"] = False
            # The identity of a consumer that never joined its group: fencing is by the id alone.
            reader = self._reader(group, {})
            identity = reader.consumer_group_metadata()
            reader.close()
        return _ConfluentProducer(self._common | options, identity)

    def member(
        self, group: str, topic: str, session_seconds: float, is_sticky: bool
    ) -> "_ConfluentMember":
        session = int(session_seconds * 1000)
        options = {
            "session.timeout.ms": session,
            "max.poll.interval.ms": max(300_000, session),
            "heartbeat.interval.ms": min(HEARTBEAT_MILLISECONDS, session // 4),
            "partition.assignment.strategy": "cooperative-sticky" if is_sticky else "range",
            "topic.metadata.refresh.interval.ms": 10_000,
        }
        consumer = self._reader(group, options)
        consumer.subscribe([topic])
        return _ConfluentMember(consumer)

    def admin(self) -> "_ConfluentAdmin":
        return _ConfluentAdmin(admin.AdminClient(self._common))


class _ConfluentAdmin:
    def __init__(self, client: admin.AdminClient) -> None:
        self._client = client

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        asked = self._client.describe_topics(
            kafka.TopicCollection(list(topics)), request_timeout=REQUEST_SECONDS
        )
        ids = {}
        for topic, answer in asked.items():
            with _passing_over(KafkaError.UNKNOWN_TOPIC_OR_PART):
                topic_id = answer.result().topic_id
                halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
                if any(halves):
                    ids[topic] = str(uuid.UUID(bytes=struct.pack(">qq", *halves)))
        return ids

    def largest_batch(self, topic: str) -> int | None:
        wanted = admin.ConfigResource("topic", topic)  # type: ignore[attr-defined]
        with _passing_over(KafkaError.TOPIC_AUTHORIZATION_FAILED):
            asked = self._client.describe_configs([wanted], request_timeout=REQUEST_SECONDS)
            if entry := asked[wanted].result().get("max.message.bytes"):
                return int(entry.value)
        return None

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions, config=dict(config))  # type: ignore[attr-defined]
        with _passing_over(KafkaError.TOPIC_ALREADY_EXISTS):
            self._client.create_topics([wanted], request_timeout=REQUEST_SECONDS)[topic].result()

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        asked = self._client.delete_records(_parts(offsets), request_timeout=REQUEST_SECONDS)
        for answer in asked.values():
            answer.result()

    def close(self) -> None:
        del self._client


@contextlib.contextmanager
def _passing_over(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if error.args[0].code() != code:
            raise


def _note_of(part: TopicPartition) -> str:
    """The library reads on past the end of a note that another client wrote, into any bytes."""
    try:
        return part.metadata or ""
    except UnicodeDecodeError as error:
        return error.object[: error.start].decode()


class _ConfluentConsumer:
    def __init__(self, consumer: kafka.Consumer, errors: list[KafkaError]) -> None:
        self._consumer = consumer
        self._errors = errors
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()

    def _metadata(self, topic: str | None) -> Mapping[str, Any]:
        try:
            return dict(self._consumer.list_topics(topic, REQUEST_SECONDS).topics)
        except KafkaException as error:
            # The real cause, such as a refused login, arrives only through the callback.
            self._consumer.poll(0)
            raise KafkaException(self._errors[0]) if self._errors else error from None

    def partition_count(self, topic: str) -> int:
        return len(self._metadata(topic)[topic].partitions)

    def topics(self) -> Collection[str]:
        return set(self._metadata(None))

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        query = self._consumer.get_watermark_offsets
        return {
            partition: _once_elected(query, TopicPartition(*partition), REQUEST_SECONDS)
            for partition in partitions
        }

    def offset_at(self, partition: Partition, milliseconds: int) -> int | None:
        [match] = self._consumer.offsets_for_times(
            _parts({partition: milliseconds}), REQUEST_SECONDS
        )
        return match.offset if match.offset >= 0 else None

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, str]]:
        parts = [TopicPartition(*partition) for partition in partitions]
        committed = _once_elected(self._consumer.committed, parts, 3 * REQUEST_SECONDS)
        return {(p.topic, p.partition): (p.offset, _note_of(p)) for p in committed if p.offset >= 0}

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        self._consumer.commit(offsets=_parts(offsets, note), asynchronous=False)

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self.pause_only(set())
        self._positions = dict(offsets)
        self._consumer.assign(_parts(offsets))

    def pause_only(self, partitions: set[Partition]) -> None:
        if partitions != self._paused:
            self._consumer.resume(
                [TopicPartition(*partition) for partition in self._paused - partitions]
            )
            self._consumer.pause(
                [TopicPartition(*partition) for partition in partitions - self._paused]
            )
            self._paused = partitions

    def poll(self, limit: int, seconds: float) -> dict[Partition, Messages]:
        # `consume` waits for all it is asked for, so the wait is for the first message alone.
        polled: list[Any] = self._consumer.consume(limit, 0) or self._consumer.consume(1, seconds)
        fetched: dict[Partition, list[MessageFields]] = {
            partition: [] for partition in self._positions
        }
        ends: dict[Partition, int] = {}
        for m in polled:
            if (error := m.error()) is None:
                fetched[m.topic(), m.partition()].append(
                    (m.offset(), m.timestamp()[1], m.key(), m.value(), encode_headers(m.headers()))
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[m.topic(), m.partition()] = m.offset()
            elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
                raise OffsetGone
            else:
                raise KafkaException(error)
        for partition, messages in fetched.items():
            # Resuming a paused partition can deliver a message again.
            if messages and messages[0][0] < self._positions[partition]:
                messages[:] = [m for m in messages if m[0] >= self._positions[partition]]
            after = messages[-1][0] + 1 if messages else 0
            self._positions[partition] = max(
                self._positions[partition], after, ends.get(partition, 0)
            )
        return {
            partition: Messages.of(messages) for partition, messages in fetched.items() if messages
        }

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def high_water(self, partition: Partition) -> int | None:
        high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]
        return high if high >= 0 else None

    def close(self) -> None:
        self._consumer.close()


def _once_elected(
    request: Callable[[Asked, float], Answer], asked: Asked, seconds: float
) -> Answer:
    """A new group may have no coordinator yet, and a new topic no leader."""
    deadline = time.monotonic() + REQUEST_SECONDS
    while True:
        try:
            return request(asked, seconds)
        except KafkaException as error:
            if error.args[0].code() not in _ELECTING or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class _ConfluentProducer:
    def __init__(self, options: JsonObject, identity: object) -> None:
        failures: list[KafkaError] = []
        options["on_delivery"] = lambda error, _: failures.append(error)
        self._failures = failures
        self._identity = identity
        self._producer = kafka.Producer(options)
        if identity:
            self._producer.init_transactions(2 * REQUEST_SECONDS)

    def send(self, batch: Outgoing) -> None:
        produce = self._producer.produce
        topic = batch.topic
        for piece in batch.pieces():
            if piece is not batch:
                self.flush()
            for value, key, partition, encoded in piece.each():
                partition = -1 if partition is None else partition
                if encoded:
                    produce(topic, value, key, partition, headers=[*decode_headers(encoded)])
                else:
                    produce(topic, value, key, partition)

    def flush(self) -> None:
        undelivered = self._producer.flush(2 * TRANSACTION_SECONDS)
        if self._failures:
            raise KafkaException(self._failures[0])
        if undelivered:
            raise TimeoutError(f"{undelivered} records are undelivered")

    def transact(
        self, batches: Sequence[Outgoing], offsets: Mapping[Partition, int], note: str
    ) -> None:
        self._producer.begin_transaction()
        for batch in batches:
            self.send(batch)
        if offsets:
            parts = _parts(offsets, note)
            self._producer.send_offsets_to_transaction(parts, self._identity, TRANSACTION_SECONDS)
        self.flush()
        self._producer.commit_transaction(TRANSACTION_SECONDS)

    def close(self) -> None:
        self._producer.purge(blocking=False)


class _ConfluentMember:
    def __init__(self, consumer: kafka.Consumer) -> None:
        self._consumer = consumer

    def assignment(self) -> set[int]:
        message = self._consumer.poll(0.1)
        self._consumer.pause(parts := self._consumer.assignment())
        if message is not None and message.error():
            raise KafkaException(message.error())
        return {part.partition for part in parts}

    def close(self) -> None:
        self._consumer.close()
