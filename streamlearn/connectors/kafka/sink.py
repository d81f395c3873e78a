"""The Kafka sink."""

import contextlib

from streamlearn.aliases import Json, JsonObject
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
        `json`, or `csv` with no header.
    delimiter
        A CSV value's separator.
    max_bytes
        The largest message, if the topic's own limit is higher or cannot be seen. A larger
        prediction becomes a dead letter, and a larger dead letter is cut short.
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
    ) -> None:
        check_topic_name(topic)
        if not 10_000 <= max_bytes <= 60_000_000:
            raise ValueError(f"`max_bytes` must be from 10000 to 60000000, not {max_bytes}")
        self._connection = Connection.of(brokers, client, security)
        self.brokers = self._connection.brokers
        self.topic = topic
        self._max_bytes = max_bytes
        self._format_name = format
        self._options = {"delimiter": checked_delimiter(delimiter)}
        self._producer: Producer | None = None
        self._sending: BackgroundCall[None] | None = None

    def joins(self, source: Source) -> bool:
        if not isinstance(source, KafkaSource) or source.brokers != self.brokers:
            return False
        return self._connection.security in (None, source.connection.security)

    def open(self, context: Context, position: Json) -> None:
        self._format = build_format(self._format_name, self._options, context)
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
        values = _without_line_ends(lines)
        keys = list(output.keys or [None] * len(output))
        partitions = [
            number % self._partitions for number in output.partitions or [0] * len(output)
        ]
        for row in sorted(refused):
            values.insert(row, b"")
        if max(map(len, values)) + max(map(len, filter(None, keys)), default=0) > self._max_bytes:
            for row, record in enumerate(output.dicts()):
                if len(values[row]) + len(keys[row] or b"") <= self._max_bytes:
                    continue
                if short := self._shortened(record, output):
                    values[row] = short
                    keys[row] = None
                else:
                    refused[row] = (
                        f"its output is over {self._max_bytes} bytes (max_bytes, or the limit of "
                        f"{self.topic})"
                    )
        for row in sorted(refused, reverse=True):
            del values[row], keys[row], partitions[row]
        self._send(Outgoing(self.topic, values, keys, partitions, self._largest_batch))
        return refused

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
        return value if len(value) <= self._max_bytes else None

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


def _without_line_ends(lines: Strings) -> list[bytes]:
    return Strings.of_spans(lines.data, lines.offsets[:-1], lines.offsets[1:] - 1).bytes_list()
