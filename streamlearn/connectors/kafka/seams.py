"""The two private places where kafka-python's loops over records give way to compiled ones.

All else stays with the library: connections, leaders, retries, sequence numbers, transactions,
checksums and compression. `is_usable` tries both seams before they are relied on.
"""

import functools
import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import kafka
import numpy as np
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.future import Future
from kafka.structs import TopicPartition

from streamlearn.columnar.arrays import Array, Bytes
from streamlearn.columnar.blobs import Blobs
from streamlearn.connectors.kafka import record_codec as codec
from streamlearn.connectors.kafka.messages import Message, Messages

log = logging.getLogger("streamlearn")
_SWITCH = "STREAMLEARN_KAFKA_PER_MESSAGE"
_ACCUMULATOR = ("_tp_lock", "_batches", "_incomplete", "_closed")


class Fetched(NamedTuple):
    """Stands in the library's results for all the records of one fetch of one partition."""

    offset: int
    messages: Messages


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction can leave a marker's batch empty, which the library would fail on."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))


def fetch_each_message(consumer: kafka.KafkaConsumer) -> None:
    if getattr(consumer._fetcher, "PartitionRecords", None) is Fetcher.PartitionRecords:
        consumer._fetcher.PartitionRecords = _PartitionRecords


@functools.cache
def _partition_records() -> type:
    from kafka.record.default_records import DefaultRecordBatch
    from kafka.record.util import calc_crc32c

    class WholeBatches(_PartitionRecords):
        def _unpack_records(
            self, part: TopicPartition, records: kafka.record.MemoryRecords, *decoders: object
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
            if len(batches):
                self.leader_epoch = int(batches["leader_epoch"][-1])
                self.next_fetch_offset = max(self.fetch_offset, int(batches["next_offset"][-1]))
            self.bytes_read = len(buffer)
            self.records_read = len(messages)
            if len(messages):
                yield Fetched(self.fetch_offset, messages)
            self.drain()

        def _messages(self, buffer: bytearray, batches: Array) -> Messages:
            view = memoryview(buffer)
            spans = list(zip(batches["start"].tolist(), batches["end"].tolist(), strict=True))
            checksums = [
                calc_crc32c(view[start + codec.CHECKED_FROM : end]) for start, end in spans
            ]
            if checksums != batches["checksum"].tolist():
                raise codec.CorruptBatch("a batch fails its checksum")
            is_kept = batches["attributes"] & codec.CONTROL == 0
            for number, (start, end) in enumerate(spans if self.aborted_transactions else ()):
                is_kept[number] &= not self._is_aborted(DefaultRecordBatch(view[start:end]))
            batches = batches[is_kept]
            pieces = [buffer]
            size = len(buffer)
            for number in np.flatnonzero(batches["attributes"] & codec.CODEC_BITS).tolist():
                batch = DefaultRecordBatch(view[batches["start"][number] : batches["end"][number]])
                batch._maybe_uncompress()
                pieces.append(batch._buffer)
                batches["records_start"][number] = size
                batches["records_end"][number] = size = size + len(batch._buffer)
            data = buffer if len(pieces) == 1 else bytearray().join(pieces)
            return codec.read_records(np.frombuffer(data, np.uint8), batches)

        def _is_aborted(self, batch: DefaultRecordBatch) -> bool:
            if not batch.has_producer_id():
                return False
            self._consume_aborted_transactions_up_to(batch.last_offset)
            if self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
            return bool(self._is_batch_aborted(batch))

    return WholeBatches


def fetch_whole_batches(consumer: kafka.KafkaConsumer) -> None:
    """Its `poll` then gives `Fetched`, and single records only for formats before Kafka 0.11."""
    consumer._fetcher.PartitionRecords = _partition_records()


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


def send_whole_batch(
    producer: kafka.KafkaProducer, part: TopicPartition, count: int, records: Bytes
) -> Future:
    """`records` is from `write_records`. The future fails if the batch does."""
    batch, future = _batch_of(part, count, records)
    transactions = producer._transaction_manager
    if transactions and transactions.is_transactional():
        transactions.maybe_add_partition_to_transaction(part)
    accumulator = producer._accumulator
    with accumulator._tp_lock(part):
        if accumulator._closed:
            raise errors.IllegalStateError("the producer is closed")
        accumulator._batches[part].append(batch)
        accumulator._incomplete.add(batch)
    producer._sender.wakeup()
    return future


def is_usable(client: kafka.KafkaConsumer | kafka.KafkaProducer) -> bool:
    if os.environ.get(_SWITCH):
        return False
    try:
        round_trip()
        if isinstance(client, kafka.KafkaConsumer):
            _require(client._fetcher.PartitionRecords is Fetcher.PartitionRecords)
        else:
            _require(all(hasattr(client._accumulator, name) for name in _ACCUMULATOR))
            _require(
                client._accumulator.config["message_version"] == 2
                and callable(client._sender.wakeup)
            )
    except Exception as error:
        log.warning(
            "kafka-python %s is not as expected inside (%r), so messages are handled one at a "
            "time, which is several times slower.",
            kafka.__version__,
            error,
        )
        return False
    return True


@functools.cache
def round_trip() -> None:
    """Writes a batch through one seam, and reads it through the other and through the library."""
    from kafka.record.memory_records import MemoryRecords

    part = TopicPartition("trial", 0)
    keys, values = Blobs.of([None, b"key"]), Blobs.of([b"first", b"second"])
    count, records = codec.write_records(keys, values, Blobs.of([None, None]), np.arange(2), 1000)
    builder = _batch_of(part, count, records)[0].records  # type: ignore[attr-defined]
    builder.close()
    [fetched] = _partition_records()(1, part, MemoryRecords(builder.buffer())).take(10)
    [record] = Fetcher.PartitionRecords(1, part, MemoryRecords(builder.buffer())).take(10)
    _require(fetched.messages.tolist() == [Message(1, record.timestamp, b"key", b"second", b"\0")])
    _require((record.offset, record.key, record.value) == (1, b"key", b"second"))
    for name in (
        "_consume_aborted_transactions_up_to",
        "_contains_abort_marker",
        "_is_batch_aborted",
    ):
        _require(hasattr(Fetcher.PartitionRecords, name))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a trial gave another result")
