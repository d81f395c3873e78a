"""A look at a topic's first messages, for the commands that write and check a config."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Ints
from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.buffer import MessageBuffer
from streamlearn.connectors.kafka.chunks import chunk_of
from streamlearn.connectors.kafka.client import REQUEST_SECONDS
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.decoder import Decoder
from streamlearn.connectors.kafka.envelopes import envelope_in
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.messages import VALUE, Messages
from streamlearn.connectors.kafka.subscription import Topic
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.source import Source
from streamlearn.formats import wire

_ENOUGH = 200


class TopicSample(Source):
    """Up to the end that it finds at its start, in the order of the messages' times."""

    def __init__(self, connection: Connection, topic: Topic) -> None:
        self._connection = connection
        self._topic = topic
        self._parts: list[object] = []

    def open(self, context: Context, position: Json) -> None:
        # Nobody should be kept waiting for a registry here.
        self._context = replace(context, stopping=threading.Event())
        self._context.stopping.set()
        self._decoder = Decoder(self._topic, self._context)
        with self._connection.explaining("connect"):
            consumer = client_for(self._connection).consumer(None, 0.05)
            self._parts.append(consumer)
            count = self._connection.partition_count(consumer, self._topic.name)
            bounds = consumer.bounds([(self._topic.name, number) for number in range(count)])
            firsts = {partition: first for partition, (first, _) in bounds.items()}
            ends = {partition: end for partition, (_, end) in bounds.items()}
            self._buffer = MessageBuffer(
                consumer, firsts, dict(ends), ends, lambda _, messages: messages.seconds()
            )

    def _next(self, limit: int) -> tuple[Messages, Ints] | None:
        with self._connection.explaining("read"):
            while not self._buffer.is_finished() and not self._buffer.stalled_partition(
                REQUEST_SECONDS
            ):
                if len(order := self._buffer.next_order(limit, 0.1)):
                    return self._buffer.take(order), order
        return None

    def read(self, limit: int, wait: float) -> Chunk | None:
        if (taken := self._next(limit)) is None:
            return None
        return chunk_of(
            taken[0],
            self._buffer.partitions,
            taken[1],
            {self._topic.name: self._decoder},
            None,
            None,
        )

    def reading(self) -> dict[str, str]:
        """The `format` and the `unwrap` that the next messages need."""
        taken = self._next(_ENOUGH)
        if taken is None:
            raise ConfigError(f"The topic {self._topic.name} has no messages to sample.")
        ids = Counter(
            wire.schema_id(value) for value in taken[0].blobs(VALUE) if value and value[5:6] != b"{"
        )
        [(id, count)] = ids.most_common(1) or [(None, 0)]
        format = "json"
        if id is not None and 2 * count > np.count_nonzero(taken[0].blobs(VALUE).lengths > 0):
            if self._decoder.schemas is None:
                raise ConfigError(
                    f"The messages of {self._topic.name} need a schema registry: give its address, "
                    "as --registry or the source's `registry`."
                )
            try:
                format = self._decoder.schemas.get(id).type.lower()
            except ValueError as error:
                raise ConfigError(
                    f"{self._topic.name}: {error}. Is it the right registry?"
                ) from None
        plain = Decoder(
            replace(self._topic, format=format, format_options={}, unwrap=None), self._context
        )
        unwrap = envelope_in(plain.decode(taken[0]).records.fields)
        return {"format": format} | ({"unwrap": unwrap} if unwrap else {})

    def close(self) -> None:
        close_quietly(*self._parts)
