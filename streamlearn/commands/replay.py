"""Feeds a file to a Kafka topic."""

import contextlib
import logging
import time
from pathlib import Path

import msgspec

from streamlearn.aliases import Json
from streamlearn.columnar.limits import RecordLimits
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.config.loader import load
from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.client import DEFAULT_BATCH_BYTES, Outgoing, Producer
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations

log = logging.getLogger("streamlearn")
_PACING_SECONDS = 0.01


def connection_for(brokers: str | None, config: Path | None) -> Connection:
    configured = (
        getattr(load(config).sources()["source"][1], "connection", None) if config else None
    )
    if brokers is None and not isinstance(configured, Connection):
        raise ConfigError("Give --brokers, or --config with a config whose source is Kafka.")
    try:
        if configured:
            return Connection.of(
                brokers or str(configured), configured.library, configured.security
            )
        return Connection.of(brokers or "", "kafka-python", None)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None


def replay_file(
    data: Path,
    topic: str,
    connection: Connection,
    rate: float | None,
    key: str | None,
    create: int | None,
    **options: Json,
) -> None:
    """Without a key, everything goes to partition 0, which keeps the file's order."""
    context = plain_context(Expectations(required={key: "--key"} if key else {}))
    client = client_for(connection)
    consumer = None
    producer = None
    try:
        with connection.explaining("connect"):
            consumer = client.consumer(None, 0.1)
            with contextlib.closing(client.admin()) as admin:
                if create and not consumer.partition_count(topic):
                    admin.create_topic(topic, create, {})
                else:
                    connection.partition_count(consumer, topic)
                largest_batch = admin.largest_batch(topic) or DEFAULT_BATCH_BYTES
            producer = client.producer(None, None, RecordLimits.record_bytes)
        began = time.monotonic()
        sent = 0
        for chunk in chunks_of(file_source(data, **options), context):
            with connection.explaining(f"write to {topic}"):
                messages = _messages(chunk, topic, key)._replace(largest_batch=largest_batch)
                sent = _send(producer, messages, rate, began, sent)
        log.info("Sent %s records to %s.", f"{sent:,}", topic)
    finally:
        close_quietly(consumer, producer)


def _messages(chunk: Chunk, topic: str, key: str | None) -> Outgoing:
    """JSON goes as it is. A malformed record is left out, since no message could stand for it."""
    records = chunk.records
    values = []
    keys = []
    for row, record in enumerate(records.dicts()):
        if row in records.faults:
            log.warning("Left out %s: %s", chunk.origin(row), records.faults[row])
        elif row not in records.skipped:
            raw = chunk.raw(row).strip()
            is_json = (
                raw.startswith(b"{") and raw.endswith(b"}") and b'":' in raw.replace(b" ", b"")
            )
            values.append(raw if is_json else msgspec.json.encode(record))
            keys.append(None if record.get(key or "") is None else str(record[key or ""]).encode())
    return Outgoing(topic, values, keys, [None if key else 0] * len(values))


def _send(producer: Producer, batch: Outgoing, rate: float | None, began: float, sent: int) -> int:
    step = max(1, int(rate * _PACING_SECONDS) if rate else len(batch.values))
    for start in range(0, len(batch.values), step):
        if rate:
            time.sleep(max(0.0, began + (sent + start) / rate - time.monotonic()))
        producer.send(batch.slice(start, start + step))
        producer.flush()
    return sent + len(batch.values)
