"""The records inside Kafka's batches, read and written in compiled passes.

Checksums, compression and all that surrounds a batch stay with the client library. No length that
is read here is trusted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Ints
from streamlearn.columnar.blobs import NULL, Blobs
from streamlearn.connectors.kafka.messages import HEADERS, KEY, OFFSET, TIMESTAMP, WIDTH, Messages
from streamlearn.kernels.decorators import inlined, lean_kernel

BATCH_HEADER = 61
CHECKED_FROM = 21
"""Where in a batch the bytes under its checksum start."""
CODEC_BITS = 0x07
LOG_APPEND_TIME = 0x08
CONTROL = 0x20
BATCH = np.dtype(
    [
        (name, "i8")
        for name in (
            *("start", "end", "magic", "checksum", "attributes", "leader_epoch", "base_offset"),
            *("next_offset", "first_time", "last_time", "count"),
            # Where its records lie, once they are not compressed.
            *("records_start", "records_end"),
        )
    ]
)
_SMALLEST_RECORD = 7
_LARGEST_OVERHEAD = 28
Header = tuple[str, bytes | None]


class CorruptBatch(ValueError):
    pass


@lean_kernel
def _big_endian(data: Bytes, at: int, size: int) -> int:
    number = np.int64(np.int8(data[at]))
    for place in range(at + 1, at + size):
        number = number << 8 | data[place]
    return int(number)


@lean_kernel
def _list_batches(data: Bytes, batches: Array) -> int:
    count = at = 0
    while at + 17 <= len(data):
        end = at + 12 + _big_endian(data, at + 8, 4)
        if end > len(data):
            break
        batch = batches[count]
        count += 1
        batch["magic"] = data[at + 16]
        if batch["magic"] != 2:
            break
        if end < at + BATCH_HEADER:
            return -1
        batch["start"] = at
        batch["end"] = batch["records_end"] = end
        batch["records_start"] = at + BATCH_HEADER
        batch["base_offset"] = _big_endian(data, at, 8)
        batch["leader_epoch"] = _big_endian(data, at + 12, 4)
        batch["checksum"] = _big_endian(data, at + 17, 4) & 0xFFFFFFFF
        batch["attributes"] = _big_endian(data, at + 21, 2)
        batch["next_offset"] = batch["base_offset"] + _big_endian(data, at + 23, 4) + 1
        batch["first_time"] = _big_endian(data, at + 27, 8)
        batch["last_time"] = _big_endian(data, at + 35, 8)
        batch["count"] = _big_endian(data, at + 57, 4)
        at = end
    return count


def list_batches(data: Bytes) -> Array:
    """The whole batches, as BATCH. A fetch may end inside one. An older format ends the list."""
    batches = np.zeros(len(data) // BATCH_HEADER + 1, BATCH)
    count = _list_batches(data, batches)
    if count < 0:
        raise CorruptBatch("a batch is shorter than its header")
    return batches[:count]


@lean_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The place after it, which is past `end` if it is cut short, and its value."""
    bits = np.uint64(0)
    shift = np.uint64(0)
    while at < end and shift < 64:
        byte = np.uint64(data[np.uint64(at)])
        bits |= (byte & np.uint64(127)) << shift
        at += 1
        if byte < 128:
            return at, int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)))
        shift += np.uint64(7)
    return end + 1, 0


@lean_kernel
def _sized(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Bytes that follow their length: the place after them, their start, and their length."""
    start, length = _varint(data, at, end)
    if length > end - start:
        return end + 1, 0, 0
    return start + max(length, 0), start, max(length, NULL)


@lean_kernel
def _read_records(data: Bytes, batches: Array, table: Ints) -> bool:
    row = 0
    for batch in batches:
        at = batch["records_start"]
        stop = batch["records_end"]
        for _ in range(batch["count"]):
            end, at, size = _sized(data, at, stop)
            if end > stop or size < 1:
                return False
            at, time = _varint(data, at + 1, end)
            at, offset = _varint(data, at, end)
            table[row, OFFSET] = batch["base_offset"] + offset
            is_brokers = batch["attributes"] & LOG_APPEND_TIME
            table[row, TIMESTAMP] = batch["last_time"] if is_brokers else batch["first_time"] + time
            for column in range(KEY, HEADERS, 2):
                at, table[row, column], table[row, column + 1] = _sized(data, at, end)
            table[row, HEADERS] = at
            table[row, HEADERS + 1] = end - at
            at, count = _varint(data, at, end)
            if not 0 <= count <= size:
                return False
            for _part in range(2 * count):
                at = _sized(data, at, end)[0]
            if at != end:
                return False
            row += 1
        if at != stop:
            return False
    return True


def read_records(data: Bytes, batches: Array) -> Messages:
    sizes = batches["records_end"] - batches["records_start"]
    is_inside = (batches["records_start"] >= 0) & (batches["records_end"] <= len(data))
    if not (
        is_inside & (batches["count"] >= 0) & (batches["count"] <= sizes // _SMALLEST_RECORD)
    ).all():
        raise CorruptBatch("a batch claims more records than it can hold")
    table = np.empty((batches["count"].sum(), WIDTH), np.int64)
    if not _read_records(data, batches, table):
        raise CorruptBatch("a record does not fit its length")
    return Messages(data, table)


class _Parts(NamedTuple):
    data: Bytes
    starts: Ints
    lengths: Ints


@inlined
def _varint_size(number: int) -> int:
    size = 1
    number = (number << 1 ^ number >> 63) >> 7
    while number:
        size += 1
        number >>= 7
    return size


@lean_kernel
def _put_varint(out: Bytes, at: int, number: int) -> int:
    bits = number << 1 ^ number >> 63
    while bits >= 128:
        out[np.uint64(at)] = bits & 127 | 128
        bits >>= 7
        at += 1
    out[np.uint64(at)] = bits
    return at + 1


@lean_kernel
def _put_bytes(out: Bytes, at: int, parts: _Parts, row: int) -> int:
    source = parts.data[parts.starts[row] :]
    target = out[at : at + max(parts.lengths[row], 0)]
    for place in range(len(target)):
        target[place] = source[place]
    return at + len(target)


@lean_kernel
def _write_records(
    keys: _Parts, values: _Parts, headers: _Parts, rows: Ints, room: int, out: Bytes
) -> tuple[int, int]:
    at = 0
    for number in range(len(rows)):
        row = rows[number]
        size = 2 + _varint_size(number) + max(headers.lengths[row], 1)
        size += _varint_size(keys.lengths[row]) + max(keys.lengths[row], 0)
        size += _varint_size(values.lengths[row]) + max(values.lengths[row], 0)
        if number and at + _varint_size(size) + size > room:
            return number, at
        at = _put_varint(out, at, size)
        # No attributes, and the batch's own time.
        out[at] = out[at + 1] = 0
        at = _put_varint(out, at + 2, number)
        at = _put_bytes(out, _put_varint(out, at, keys.lengths[row]), keys, row)
        at = _put_bytes(out, _put_varint(out, at, values.lengths[row]), values, row)
        at = (
            _put_bytes(out, at, headers, row)
            if headers.lengths[row] > 0
            else _put_varint(out, at, 0)
        )
    return len(rows), at


def write_records(
    keys: Blobs, values: Blobs, headers: Blobs, rows: Ints, largest_batch: int
) -> tuple[int, Bytes]:
    """As many of the rows as fit one batch, and at least one: their number, and their bytes."""
    room = largest_batch - BATCH_HEADER
    parts = [_Parts(blobs.data, blobs.starts, blobs.lengths) for blobs in (keys, values, headers)]
    first = _LARGEST_OVERHEAD + sum(max(int(part.lengths[rows[0]]), 0) for part in parts)
    out = np.empty(max(room, first), np.uint8)
    count, size = _write_records(parts[0], parts[1], parts[2], rows, room, out)
    return count, out[:size]


def encode_headers(headers: Sequence[Header] | None) -> bytes | None:
    if not headers:
        return None
    parts = [part for name, value in headers for part in (name.encode(errors="replace"), value)]
    out = np.empty(10 + sum(10 + len(part or b"") for part in parts), np.uint8)
    at = _put_varint(out, 0, len(headers))
    for part in parts:
        at = _put_varint(out, at, NULL if part is None else len(part))
        out.data[at : at + len(part or b"")] = part or b""
        at += len(part or b"")
    return out[:at].tobytes()


def decode_headers(encoded: bytes | None) -> list[Header]:
    """Of bytes that `read_records` has checked."""
    if not encoded or len(encoded) == 1:
        return []
    data = np.frombuffer(bytearray(encoded), np.uint8)
    at, count = _varint(data, 0, len(data))
    parts = []
    for _ in range(2 * count):
        at, start, length = _sized(data, at, len(data))
        parts.append(None if length == NULL else encoded[start:at])
    return [
        ((name or b"").decode(errors="replace"), value)
        for name, value in zip(parts[::2], parts[1::2], strict=True)
    ]
