"""Makes a chunk of Kafka messages."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Bytes, Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.kafka.client import Partition
from streamlearn.connectors.kafka.decoder import Decoder
from streamlearn.connectors.kafka.messages import HEADERS, KEY, VALUE, Messages
from streamlearn.connectors.kafka.poster import ticket_in
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Timekeeper
from streamlearn.kernels.decorators import lean_kernel

_MOST_DIGITS = 19


def chunk_of(
    messages: Messages,
    partitions: Sequence[Partition],
    order: Ints,
    decoders: Mapping[str, Decoder],
    label_topic: str | None,
    position: Json,
) -> Chunk:
    """`messages` come grouped by partition. `order` gives each record's index in `partitions`."""
    if (np.diff(order) < 0).any():
        messages = messages[np.argsort(np.argsort(order, kind="stable"))]
    is_label = np.array([topic == label_topic for topic, _ in partitions]).take(order)
    sides = [rows for rows in (np.flatnonzero(~is_label), np.flatnonzero(is_label)) if len(rows)]
    parts = [decoders[partitions[order[rows[0]]][0]].decode(messages[rows]) for rows in sides]
    records = parts[0].records
    if len(parts) > 1 or len(records) > len(order):
        owners = np.concatenate(
            [rows[part.messages] for rows, part in zip(sides, parts, strict=True)]
        )
        rows = np.argsort(owners, kind="stable")
        records = Records.concat([part.records for part in parts]).take(rows)
        messages = messages[owners[rows]]
        order = order[owners[rows]]
        is_label = is_label[owners[rows]]
    prefixes = [f"{topic}:{number}:" for topic, number in partitions]
    values = messages.blobs(VALUE)
    return Chunk(
        records,
        position,
        origin=lambda row: f"{prefixes[order[row]]}{messages.offsets[row]}",
        raw=lambda row: values[row] or b"",
        ids=lambda: cast(
            Sequence[str], default_ids(Strings.of(prefixes), order, messages.offsets.copy())
        ),
        keys=messages.blobs(KEY),
        partitions=np.array([number for _, number in partitions]).take(order).tolist(),
        times=messages.seconds,
        is_label=is_label,
        headers=messages.blobs(HEADERS),
        tickets=lambda: list(map(ticket_in, messages.blobs(HEADERS))),
    )


def message_times(
    messages: Messages,
    partition: Partition,
    decoders: Mapping[str, Decoder],
    label_topic: str | None,
    timekeeper: Timekeeper,
) -> Floats:
    order = np.zeros(len(messages), np.int64)
    chunk = chunk_of(messages, [partition], order, decoders, label_topic, None)
    times = timekeeper(chunk)
    if len(chunk) == len(messages):
        return times
    # A message that gives two records has the time of the first.
    places = [chunk.origin(row) for row in range(len(chunk))]
    return times[np.sort(np.unique(places, return_index=True)[1])]


@lean_kernel
def _spell_ids(
    prefixes: Bytes, bounds: Ints, order: Ints, offsets: Ints, out: Bytes, ends: Ints
) -> None:
    at = 0
    for row in range(len(order)):
        for byte in prefixes[bounds[order[row]] : bounds[order[row] + 1]]:
            out[np.uint64(at)] = byte
            at += 1
        rest = offsets[row] // 10
        at += 1
        while rest > 0:
            rest //= 10
            at += 1
        ends[row + 1] = at
        rest = offsets[row]
        for place in range(at - 1, ends[row] + bounds[order[row] + 1] - bounds[order[row]] - 1, -1):
            out[np.uint64(place)] = ord("0") + rest % 10
            rest //= 10


def default_ids(prefixes: Strings, order: Ints, offsets: Ints) -> Strings:
    order = order.astype(np.int64, copy=False)
    out = np.empty(len(order) * (np.diff(prefixes.offsets).max() + _MOST_DIGITS), np.uint8)
    ends = np.zeros(len(order) + 1, np.int64)
    _spell_ids(prefixes.data, prefixes.offsets, order, offsets, out, ends)
    return Strings(out[: ends[-1]], ends)
