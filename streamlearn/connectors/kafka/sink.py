"""The Kafka sink."""

import contextlib
from typing import Literal

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.blobs import Blobs, pick
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.kafka.background import BackgroundCall, close_quietly
from streamlearn.connectors.kafka.client import (
    BATCH_OVERHEAD,
    DEFAULT_BATCH_BYTES,
    RECORD_OVERHEAD,
    TRANSACTION_SECONDS,
    Consumer,
    Outgoing,
    Producer,
    TopicAdmin,
)
from streamlearn.connectors.kafka.connection import ClientName, Connection, check_topic_name
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.registry import Registry, SchemaStore, check_has_registry
from streamlearn.connectors.kafka.security import Security
from streamlearn.connectors.kafka.source import KafkaSource
from streamlearn.contracts.context import Context
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import Source
from streamlearn.formats.choice import build_format, checked_delimiter
from streamlearn.formats.guarded import render_each

_SHORTENED_FIELDS = ("raw", "raw_base64")


class KafkaSink(Sink):
    """Writes one message per record, with the key of the event behind it.

    On the source's brokers it joins the source's transaction, and so uses the source's client.

    Parameters
    ----------
    brokers
        `host:port`, or several as a list or separated by commas.
    topic
        An existing topic. Input partition `p` goes to partition `p` modulo its partition count.
    client
        The client library, outside a transaction.
    security
        TLS and SASL.
    format
        `json`, `avro`, `protobuf`, or `csv` with no header.
    delimiter
        A CSV value's separator.
    max_bytes
        The largest message, if the topic's own limit is higher or cannot be seen. A larger
        prediction becomes a dead letter, and a larger dead letter is cut short.
    headers
        `keep` copies the headers of the event's message, such as those that trace it.
    registry
        The schema registry. The sink registers its schema there, as the subject `TOPIC-value`.
    """

    def __init__(
        self,
        brokers: str | list[str],
        topic: str,
        client: ClientName = "kafka-python",
        security: Security | None = None,
        format: str = "json",
        delimiter: str | None = None,
        max_bytes: int = 1_000_000,
        headers: Literal["drop", "keep"] = "drop",
        registry: Registry | None = None,
        **format_options: Json,
    ) -> None:
        check_topic_name(topic)
        check_has_registry(format, registry)
        self._registry = registry
        if not 10_000 <= max_bytes <= 60_000_000:
            raise ValueError(f"`max_bytes` must be from 10000 to 60000000, not {max_bytes}")
        self._connection = Connection.of(brokers, client, security)
        self.brokers = self._connection.brokers
        self.topic = topic
        self._max_bytes = max_bytes
        self._keeps_headers = headers == "keep"
        self._format_name = format
        self._options = {"delimiter": checked_delimiter(delimiter), **format_options}
        self._producer: Producer | None = None
        self._sending: BackgroundCall[None] | None = None

    def joins(self, source: Source) -> bool:
        if not isinstance(source, KafkaSource) or source.brokers != self.brokers:
            return False
        return self._connection.security in (None, source.connection.security)

    def open(self, context: Context, position: Json) -> None:
        self._format = build_format(self._format_name, self._options, context)
        if self._registry:
            self._format.schemas = SchemaStore(self._registry, self.topic, context.stopping)
        self._stopping = context.stopping
        self._transaction = context.transaction
        with self._connection.explaining("connect"), contextlib.ExitStack() as stack:
            if self._transaction:
                self._look_up(self._transaction.consumer, self._transaction.admin)
                return
            client = client_for(self._connection)
            stack.callback(close_quietly, consumer := client.consumer(None, 0.1))
            stack.callback(close_quietly, admin := client.admin())
            self._look_up(consumer, admin)
            self._producer = client.producer(None, None, self._max_bytes)

    def _look_up(self, consumer: Consumer, admin: TopicAdmin) -> None:
        self._partitions = self._connection.partition_count(consumer, self.topic)
        limit = admin.largest_batch(self.topic)
        self._largest_batch = limit or self._max_bytes
        if limit or self._max_bytes < DEFAULT_BATCH_BYTES:
            self._max_bytes = min(
                self._max_bytes, self._largest_batch - BATCH_OVERHEAD - RECORD_OVERHEAD
            )

    def write(self, output: Output) -> dict[int, str]:
        lines, refused = render_each(self._format, output)
        rows = np.delete(np.arange(len(output)), list(refused))
        numbers = np.array(output.partitions or [0] * len(output), np.int64) % self._partitions
        batch = Outgoing(
            self.topic,
            _without_line_ends(lines),
            pick(output.keys or [None] * len(output), rows),
            numbers[rows].tolist(),
            self._largest_batch,
            pick(output.headers, rows) if self._keeps_headers and output.headers else None,
        )
        parts = [
            Blobs.of(column) for column in (batch.values, batch.keys, batch.headers or ()) if column
        ]
        sizes = np.sum([np.maximum(part.lengths, 0) for part in parts], axis=0)
        if len(oversized := np.flatnonzero(sizes > self._max_bytes)):
            batch, left_out = self._fitted(
                batch, {at: int(rows[at]) for at in oversized.tolist()}, output
            )
            reason = (
                f"its output is over {self._max_bytes} bytes (max_bytes, or the limit of "
                f"{self.topic})"
            )
            refused |= dict.fromkeys(left_out, reason)
        self._send(batch)
        return refused

    def _fitted(
        self, batch: Outgoing, oversized: dict[int, int], output: Output
    ) -> tuple[Outgoing, list[int]]:
        """Cuts dead letters short, and leaves others out. `oversized` has their output rows."""
        records = output.dicts()
        messages = list(batch.each())
        left_out = []
        for at, row in reversed(oversized.items()):
            if short := self._shortened(records[row], output):
                messages[at] = (short, None, batch.partitions[at], None)
            else:
                del messages[at]
                left_out.append(row)
        values, keys, partitions, headers = zip(*messages, strict=True) if messages else ((),) * 4
        return batch._replace(
            values=values, keys=keys, partitions=partitions, headers=headers
        ), left_out

    def _shortened(self, record: JsonObject, output: Output) -> bytes | None:
        """A dead letter that fits."""
        cut = {
            key: record[key][: self._max_bytes // 32 * 4]
            for key in _SHORTENED_FIELDS
            if key in record
        }
        if not cut:
            return None
        short = Output(1, rows=[record | cut | {"truncated": True}], header=output.header)
        [value] = _without_line_ends(self._format.render(short))
        return value if value and len(value) <= self._max_bytes else None

    def _send(self, batch: Outgoing) -> None:
        producer = self._producer
        if producer is None:
            self._transaction.add(batch)
            return

        def deliver() -> None:
            producer.send(batch)
            producer.flush()

        # One batch in flight bounds memory: the producer's own buffer has no limit.
        self.prepare()
        self._sending = BackgroundCall(deliver)

    def prepare(self) -> None:
        if self._sending:
            with self._connection.explaining(f"write to {self.topic}"):
                self._sending.result(self._stopping, 2 * TRANSACTION_SECONDS)
            self._sending = None

    def close(self) -> None:
        close_quietly(self._producer)


def _without_line_ends(lines: Strings) -> Blobs:
    return Blobs(lines.data, lines.offsets[:-1], np.diff(lines.offsets) - 1)
