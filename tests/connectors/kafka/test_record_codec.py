"""The compiled codec, against kafka-python's own encoder and decoder."""

import contextlib
import os
import random
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder
from kafka.record.util import calc_crc32c
from kafka.structs import TopicPartition

from streamlearn.columnar.blobs import Blobs
from streamlearn.connectors.kafka import compression, whole_batches
from streamlearn.connectors.kafka import record_codec as codec
from streamlearn.connectors.kafka.kafka_python import _messages
from tests.support import ROOT

PART = TopicPartition("t", 0)
BYTES = st.none() | st.binary(max_size=200)
HEADERS = st.lists(st.tuples(st.text(max_size=5), BYTES), max_size=3)
RECORDS = st.lists(
    st.tuples(st.integers(0, 300), st.integers(0, 2**42), BYTES, BYTES, HEADERS),
    min_size=1,
    max_size=6,
)
# Its records, its compression, whether the broker sets its time, and what becomes of it.
BATCHES = st.lists(
    st.tuples(
        RECORDS, st.integers(0, 4), st.booleans(), st.sampled_from(["plain", "commit", "abort"])
    ),
    max_size=5,
)


def sealed(builder, base_offset, attributes=0):
    builder.close()
    batch = bytearray(builder.buffer())
    batch[:8] = base_offset.to_bytes(8, "big")
    batch[22] |= attributes
    batch[17:21] = calc_crc32c(batch[21:]).to_bytes(4, "big")
    return batch


def log_of(batches):
    """A partition's bytes, its aborted transactions, and its end offset."""
    log, aborted, offset = bytearray(), [], 0
    for records, codec_number, is_append_time, fate in batches:
        producer = (
            {}
            if fate == "plain"
            else {"transactional": True, "producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
        )
        builder = MemoryRecordsBuilder(2, codec_number, 1 << 20, **producer)
        for compacted_away, *fields in records:
            builder.skip(compacted_away)
            builder.append(*fields)
        log += sealed(builder, offset, codec.LOG_APPEND_TIME * is_append_time)
        if fate == "abort":
            aborted.append(SimpleNamespace(producer_id=7, first_offset=offset))
        offset += builder.next_offset()
        if producer:
            marker = MemoryRecordsBuilder(2, 0, 100, **producer)
            marker.append(0, bytes([0, 0, 0, fate == "commit"]), bytes(6))
            log += sealed(marker, offset, codec.CONTROL)
            offset += 1
    return log, aborted, offset


def fetch(kind, log, start=0, aborted=()):
    part = kind(
        start, PART, MemoryRecords(bytes(log)), isolation_level=1, aborted_transactions=aborted
    )
    found = _messages(part.take(10_000)).tolist()
    return [m._replace(headers=codec.decode_headers(m.headers)) for m in found], max(
        start, part.next_fetch_offset
    )


@given(BATCHES, st.floats(0, 1), st.integers(0, 70))
def test_a_fetch_reads_as_the_library_reads_it(batches, where, cut):
    log, aborted, end = log_of(batches)
    arguments = log[: max(0, len(log) - cut)], int(where * end), aborted
    assert fetch(whole_batches.WholeBatches, *arguments) == fetch(
        Fetcher.PartitionRecords, *arguments
    )


def test_a_format_from_before_kafka_0_11_is_left_to_the_library():
    builder = MemoryRecordsBuilder(1, 0, 1000)
    builder.append(5, b"k", b"v")
    builder.close()
    assert fetch(whole_batches.WholeBatches, builder.buffer()) == ([(0, 5, b"k", b"v", [])], 1)


@given(st.lists(st.tuples(BYTES, BYTES, HEADERS), min_size=1, max_size=150), st.integers(62, 5000))
def test_written_batches_read_back_and_respect_the_limit(records, limit):
    keys, values, headers = zip(*records, strict=True)
    parts = Blobs.of(keys), Blobs.of(values), Blobs.of(list(map(codec.encode_headers, headers)))
    found = []
    while len(found) < len(records):
        count, encoded = codec.write_records(*parts, np.arange(len(found), len(records)), limit)
        batch = sealed(whole_batches._batch_of(PART, count, encoded)[0].records, len(found))
        assert len(batch) <= limit or count == 1
        found += Fetcher.PartitionRecords(0, PART, MemoryRecords(bytes(batch))).take(1000)
    assert [(r.offset, r.key, r.value, r.headers) for r in found] == [
        (n, *own) for n, own in enumerate(records)
    ]


def test_a_wrong_checksum_is_an_error():
    log = log_of([([(0, 5, None, b"value", [])], 0, False, "plain")])[0]
    log[-3] ^= 1
    with pytest.raises(errors.CorruptRecordError, match="checksum"):
        fetch(whole_batches.WholeBatches, log)


@pytest.mark.parametrize("codec_number", [1, 2, 3, 4], ids=["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_inflates_too_far_comes_in_bounded_parts(codec_number, monkeypatch):
    monkeypatch.setattr(compression, "MOST_INFLATED", 50_000)
    monkeypatch.setattr(compression, "_ROOM_FOR_KEY_AND_HEADERS", 100)
    values = [b"%d" % n + bytes(400_000 if n == 7 else 9000) for n in range(40)]
    records = [(0, 5, b"key", value, []) for value in values]
    log, _, end = log_of([(part, codec_number, False, "plain") for part in (records, records[:3])])
    found, offset = [], 0
    while offset < end:
        part, offset = fetch(whole_batches._whole_batches_for(10_000), log, offset)
        assert 0 < sum(len(message.value) for message in part) < 100_000
        found += part
    assert [message.offset for message in found] == list(range(43))
    assert len(found.pop(7).value) == 10_001
    assert [message.value for message in found] == values[:7] + values[8:] + values[:3]


def fuzz():
    """Goes round the checksum, so that the parser itself meets the damage."""
    records = [(0, 5, b"key", b"value" * 9, [("h", b"1"), ("i", None)]), (3, 2**40, None, None, [])]
    log = log_of([(records, 0, False, "plain")] * 2)[0]
    draw, read = random.Random(0), 0
    for _ in range(20_000):
        data = np.frombuffer(
            log[: draw.choice([len(log), draw.randrange(len(log))])], np.uint8
        ).copy()
        for _ in range(draw.randrange(4) if len(data) else 0):
            at = draw.randrange(len(data))
            data[at : at + draw.choice([1, 1, 10])] = draw.choice(
                [0, 1, 127, 128, 255, draw.randrange(256)]
            )
        with contextlib.suppress(codec.CorruptBatch):
            messages = codec.read_records(data, codec.list_batches(data))
            starts, lengths = messages.table[:, 2::2], messages.table[:, 3::2]
            assert (
                (starts >= 0).all()
                and (lengths >= -1).all()
                and (starts + lengths <= len(data)).all()
            )
            read += len([codec.decode_headers(message.headers) for message in messages.tolist()])
    assert read > 10_000


def test_cut_and_corrupted_bytes_are_never_read_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = "from tests.connectors.kafka.test_record_codec import fuzz; fuzz()"
    done = subprocess.run(
        [sys.executable, "-c", script], env=checked, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
