"""Inflates a fetch's compressed batches within bounded memory, whatever they hold."""

import io
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from kafka.codec import snappy_decode

from streamlearn.columnar.arrays import Array, Bytes
from streamlearn.connectors.kafka.record_codec import CODEC_BITS, CorruptBatch

MOST_INFLATED = 64 << 20
"""For one fetch. What lies beyond is fetched again."""
_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}
_SNAPPY = 2
_AT_ONCE = 1 << 20
_ROOM_FOR_KEY_AND_HEADERS = 1 << 20


def inflate(
    buffer: bytearray, batches: Array, is_kept: Array, first_offset: int, record_bytes: int
) -> tuple[Bytes, int]:
    """The fetch with the inflated records after it, and how many of its batches that covers.

    Those batches then point at their records.
    """
    pieces: list[bytes | bytearray] = [buffer]
    size = len(buffer)
    count = len(batches)
    is_kept &= batches["next_offset"] > first_offset
    for number in np.flatnonzero(is_kept & (batches["attributes"] & CODEC_BITS > 0)).tolist():
        batch = batches[number]
        try:
            records = _read_up_to(_opened(buffer, batch), MOST_INFLATED)
            if is_huge := len(records) >= MOST_INFLATED:
                records = _some_records(_opened(buffer, batch), batch, first_offset, record_bytes)
        except (OSError, pa.ArrowException) as error:
            raise CorruptBatch(f"a batch cannot be inflated ({error})") from None
        pieces.append(records)
        batch["records_start"] = size
        batch["records_end"] = size = size + len(records)
        if is_huge or size - len(buffer) >= MOST_INFLATED:
            count = number + 1
            break
    return np.frombuffer(buffer if len(pieces) == 1 else bytearray().join(pieces), np.uint8), count


def _opened(buffer: bytearray, batch: np.void) -> BinaryIO:
    packed = memoryview(buffer)[batch["records_start"] : batch["records_end"]]
    codec = int(batch["attributes"]) & CODEC_BITS
    if codec == _SNAPPY:
        # It cannot inflate more than about twentyfold.
        return io.BytesIO(snappy_decode(packed.tobytes()))
    if codec not in _CODECS:
        raise CorruptBatch(f"a batch has the unknown compression {codec}")
    stream: BinaryIO = pa.CompressedInputStream(pa.BufferReader(packed), _CODECS[codec])
    return stream


def _read_up_to(stream: BinaryIO, size: int) -> bytearray:
    content = bytearray()
    while len(content) < size and (piece := stream.read(min(_AT_ONCE, size - len(content)))):
        content += piece
    return content


def _some_records(stream: BinaryIO, batch: np.void, first_offset: int, limit: int) -> bytearray:
    """From `first_offset` on, as many as fit. One over the limit is cut to just over it."""
    kept = bytearray()
    count = 0
    for _ in range(batch["count"]):
        size = _read_varint(stream)
        record = _read_up_to(stream, min(size, limit + _ROOM_FOR_KEY_AND_HEADERS))
        for start in range(len(record), size, _AT_ONCE):
            stream.read(min(_AT_ONCE, size - start))
        head = io.BytesIO(record[1:32])
        time, offset = _read_varint(head), _read_varint(head)
        if batch["base_offset"] + offset < first_offset:
            continue
        if len(record) < size:
            # Its start stands in for its value, with no key and no headers.
            fields = b"".join(map(_varint, (time, offset, -1, limit + 1)))
            record = bytearray(1) + fields + record[: limit + 1] + _varint(0)
        kept += _varint(len(record)) + record
        count += 1
        if len(kept) >= MOST_INFLATED:
            batch["next_offset"] = batch["base_offset"] + offset + 1
            break
    batch["count"] = count
    return kept


def _read_varint(stream: BinaryIO) -> int:
    bits = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        bits |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return bits >> 1 ^ -(bits & 1)
    raise CorruptBatch("a record does not fit its length")


def _varint(number: int) -> bytes:
    bits = number << 1 ^ number >> 63
    groups = [bits >> shift & 127 for shift in range(0, max(1, bits.bit_length()), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
