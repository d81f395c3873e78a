"""Makes a chunk of Kafka messages."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.kafka.client import Lane, Message
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.format import Format
from streamlearn.formats.guarded import parse_each


def chunk_of(
    taken: Mapping[Lane, list[Message]],
    order: Ints,
    formats: Mapping[str, Format],
    label_topic: str | None,
    position: Json,
) -> Chunk:
    """`taken` is sorted by lane, and `order` gives each record's lane as a place in it."""
    lanes = list(taken)
    rows = np.argsort(np.argsort(order, kind="stable"))
    parts = [
        _parsed([message[2] for lane in own for message in taken[lane]], formats[topic])
        for topic, own in itertools.groupby(filter(taken.get, lanes), key=lambda lane: lane[0])
    ]
    records = parts[0] if len(parts) == 1 else Records.concat(parts)
    messages = list(itertools.chain.from_iterable(taken.values()))
    if (np.diff(order) < 0).any():
        records = records.take(rows)
        messages = [messages[row] for row in rows.tolist()]
    prefixes = [f"{topic}:{partition}:" for topic, partition in lanes]
    places = order.tolist()
    return Chunk(
        records,
        position,
        origin=lambda row: f"{prefixes[places[row]]}{messages[row][0]}",
        raw=lambda row: messages[row][2] or b"",
        ids=lambda: [f"{prefixes[at]}{m[0]}" for at, m in zip(places, messages, strict=True)],
        keys=[message[1] for message in messages],
        partitions=np.array([partition for _, partition in lanes]).take(order).tolist(),
        times=lambda: _seconds(messages),
        is_label=np.array([topic == label_topic for topic, _ in lanes]).take(order),
    )


def _seconds(messages: list[Message]) -> Floats:
    stamps = np.array([message[3] for message in messages], np.float64)
    return np.where(stamps < 0, np.nan, stamps / 1000)


def _parsed(values: list[bytes | None], format: Format) -> Records:
    tombstones = frozenset(row for row, value in enumerate(values) if value is None)
    strings = Strings.of_bytes([value or b"" for value in values])
    starts = strings.offsets[:-1]
    ends = strings.offsets[1:]
    # A producer that sends lines often leaves their ends on.
    for line_end in b"\n\r" if format.is_text and len(strings.data) else b"":
        ends = ends - ((ends > starts) & (strings.data.take(ends - 1) == line_end))
    records = parse_each(format, strings.data, starts, ends)
    return replace(records, skipped=records.skipped | tombstones)
