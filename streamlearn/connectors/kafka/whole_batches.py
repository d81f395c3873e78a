"""The private places where kafka-python's loops over records and bytes give way to quicker ones.

All else stays with the library: connections, leaders, retries, sequence numbers, transactions and
checksums. `pyproject.toml` holds it to the series that this is tested with.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import kafka
import numpy as np
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.future import Future
from kafka.net.transport import KafkaTCPTransport
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c
from kafka.structs import TopicPartition

from streamlearn.columnar.arrays import Array, Bytes
from streamlearn.columnar.blobs import Blobs
from streamlearn.columnar.limits import RecordLimits
from streamlearn.connectors.kafka import compression
from streamlearn.connectors.kafka import record_codec as codec
from streamlearn.connectors.kafka.messages import Messages

_RECEIVED_AT_ONCE = 1 << 20
_METADATA_BACKOFF_MS = 20


class Fetched(NamedTuple):
    """Stands in the library's results for all the records of one fetch of one partition."""

    offset: int
    messages: Messages


class WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    record_bytes = RecordLimits.record_bytes

    def _unpack_records(
        self, part: TopicPartition, records: MemoryRecords, *decoders: object
    ) -> Iterator[object]:
        buffer = bytearray(records._buffer)
        try:
            batches = codec.list_batches(np.frombuffer(buffer, np.uint8))
            if (batches["magic"] != 2).any():
                yield from super()._unpack_records(part, records, *decoders)
                return
            messages = self._messages(buffer, batches)
        except codec.CorruptBatch as error:
            raise errors.CorruptRecordError(f"{part} at {self.fetch_offset}: {error}") from None
        messages = messages[messages.before(self.fetch_offset) :]
        self.bytes_read = len(buffer)
        self.records_read = len(messages)
        if len(messages):
            yield Fetched(self.fetch_offset, messages)
        self.drain()

    def _messages(self, buffer: bytearray, batches: Array) -> Messages:
        """It also moves the offset of the next fetch to just after them."""
        view = memoryview(buffer)
        spans = list(zip(batches["start"].tolist(), batches["end"].tolist(), strict=True))
        checksums = [calc_crc32c(view[start + codec.CHECKED_FROM : end]) for start, end in spans]
        if checksums != batches["checksum"].tolist():
            raise codec.CorruptBatch("a batch fails its checksum")
        is_kept = batches["attributes"] & codec.CONTROL == 0
        for number, (start, end) in enumerate(spans if self.aborted_transactions else ()):
            is_kept[number] &= not self._is_aborted(DefaultRecordBatch(view[start:end]))
        data, count = compression.inflate(
            buffer, batches, is_kept, self.fetch_offset, self.record_bytes
        )
        if count:
            self.leader_epoch = int(batches["leader_epoch"][count - 1])
            self.next_fetch_offset = max(self.fetch_offset, int(batches["next_offset"][count - 1]))
        return codec.read_records(data, batches[:count][is_kept[:count]])

    def _is_aborted(self, batch: DefaultRecordBatch) -> bool:
        if not batch.has_producer_id():
            return False
        self._consume_aborted_transactions_up_to(batch.last_offset)
        # Compaction can leave a marker's batch empty, which the library would fail on.
        if batch.records_count and self._contains_abort_marker(batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        return bool(self._is_batch_aborted(batch))


@functools.cache
def _whole_batches_for(record_bytes: int) -> type:
    return type("WholeBatches", (WholeBatches,), {"record_bytes": record_bytes})


def fetch_whole_batches(consumer: kafka.KafkaConsumer, record_bytes: int) -> None:
    """Its `poll` then gives `Fetched`, and single records only for formats before Kafka 0.11."""
    consumer._fetcher.PartitionRecords = _whole_batches_for(record_bytes)


def poll_without_the_group(consumer: kafka.KafkaConsumer) -> None:
    """One that joins no group would still have another thread look for its coordinator, each time.

    Reading and committing offsets look for that themselves.
    """
    consumer._coordinator.poll = lambda timeout_ms=None: True


def look_topics_up_promptly(client: kafka.KafkaConsumer | kafka.KafkaProducer) -> None:
    """The library waits 100 ms before each new topic, whatever its `retry_backoff_ms`."""
    cluster = client._cluster if isinstance(client, kafka.KafkaConsumer) else client._metadata
    cluster.config["retry_backoff_ms"] = _METADATA_BACKOFF_MS


def _receive_in_bulk(transport: KafkaTCPTransport) -> tuple[bytes, Exception | None]:
    """The library reads 4 KiB at a time, and waits for the interpreter after each."""
    received = []
    # Whatever stops this, the library meets it next.
    with contextlib.suppress(OSError):
        while part := transport._sock.recv(_RECEIVED_AT_ONCE):
            received.append(part)
    rest, error = _receive(transport)
    return b"".join([*received, rest]), error


_receive = KafkaTCPTransport._sock_recv
KafkaTCPTransport._sock_recv = _receive_in_bulk


class Written(NamedTuple):
    """One batch, from `write_records`."""

    part: TopicPartition
    record_count: int
    records: Bytes


def _batch_of(part: TopicPartition, count: int, records: Bytes) -> tuple[object, Future]:
    from kafka.producer.producer_batch import ProducerBatch
    from kafka.record.memory_records import MemoryRecordsBuilder

    # A size of 1 makes it full. One record, appended as usual, sets its time and gives a future.
    builder = MemoryRecordsBuilder(2, 0, 1)
    batch = ProducerBatch(part, builder)
    future = batch.try_append(None, None, b"", [])
    builder._builder._buffer[codec.BATCH_HEADER :] = records.data
    builder._builder._num_records = builder._next_offset = count
    builder._builder._last_offset = count - 1
    return batch, future


def send_whole_batches(producer: kafka.KafkaProducer, batches: Sequence[Written]) -> list[Future]:
    """A future fails if its batch does.

    The partitions join the transaction before the sender is woken, so that they take one request.
    """
    made = [_batch_of(*batch) for batch in batches]
    transactions = producer._transaction_manager
    if transactions and transactions.is_transactional():
        for written in batches:
            transactions.maybe_add_partition_to_transaction(written.part)
    accumulator = producer._accumulator
    for written, (batch, _) in zip(batches, made, strict=True):
        with accumulator._tp_lock(written.part):
            if accumulator._closed:
                raise errors.IllegalStateError("the producer is closed")
            accumulator._batches[written.part].append(batch)
            accumulator._incomplete.add(batch)
    producer._sender.wakeup()
    return [future for _, future in made]


def warm_up() -> None:
    """Writes a batch and reads it back, with no broker, which compiles the kernels for both."""
    part = TopicPartition("trial", 0)
    keys, values = Blobs.of([None, b"key"]), Blobs.of([b"first", b"second"])
    count, records = codec.write_records(keys, values, Blobs.of([None, None]), np.arange(2), 1000)
    builder = _batch_of(part, count, records)[0].records  # type: ignore[attr-defined]
    builder.close()
    WholeBatches(1, part, MemoryRecords(builder.buffer())).take(10)
    codec.decode_headers(codec.encode_headers([("name", b"value")]))
