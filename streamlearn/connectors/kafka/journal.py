"""The journal topic: one record per committed batch, which fixes the order of its messages."""

import base64
import json
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.connectors.kafka.client import TRANSACTION_SECONDS, Consumer, Outgoing, Partition
from streamlearn.contracts.errors import StreamlearnError

_TAIL = 16
# In base64 and with the order, that fits into a message. Any more are made again by a replay.
_MOST_ANSWER_BYTES = 600_000


@dataclass(frozen=True)
class JournalEntry:
    """`order` gives, for each message of the batch, its partition's index in `ends`."""

    run: str
    batch: int
    ends: dict[Partition, int]
    order: Ints
    offset: int = -1
    unknown_schemas: Mapping[str, list[int]] = field(default_factory=dict)
    """By topic, the ids that the registry did not have."""
    answers: Mapping[str, bytes] = field(default_factory=dict)
    """Those that were given to posted records."""
    table_rows: bytes | None = None
    one_in: int = 1
    """How thinly a trainer sampled the batch."""


class Journal:
    """Every record names its `owner`. One without a batch is a claim, written on taking over."""

    def __init__(self, partition: Partition, consumer: Consumer, owner: str) -> None:
        self.partition = partition
        self._consumer = consumer
        self._owner = owner

    def _outgoing(self, record: JsonObject) -> Outgoing:
        value = json.dumps({"owner": self._owner, **record}).encode()
        return Outgoing(self.partition[0], [value], [None], [self.partition[1]])

    def claim(self, token: str) -> Outgoing:
        return self._outgoing({"claim": token})

    def record(self, entry: JournalEntry) -> Outgoing:
        order = base64.b64encode(zlib.compress(entry.order.astype("<u2").tobytes(), 1)).decode()
        ends = [[*partition, offset] for partition, offset in entry.ends.items()]
        record = {"run": entry.run, "batch": entry.batch, "ends": ends, "order": order}
        if entry.unknown_schemas:
            record["unknown_schemas"] = entry.unknown_schemas
        if entry.answers:
            packed = zlib.compress(msgspec.msgpack.encode(entry.answers), 1)
            if len(packed) <= _MOST_ANSWER_BYTES:
                record["answers"] = base64.b64encode(packed).decode()
        if entry.table_rows is not None:
            record["table_rows"] = base64.b64encode(entry.table_rows).decode()
        if entry.one_in > 1:
            record["one_in"] = entry.one_in
        return self._outgoing(record)

    def bounds(self) -> tuple[int, int]:
        return self._consumer.bounds([self.partition])[self.partition]

    def has_new_owner(self) -> bool:
        first, end = self.bounds()
        records = [record for _, record in self._records(max(first, end - _TAIL), end)]
        return bool(records) and records[-1]["owner"] != self._owner

    def entries_before(self, token: str, start: int) -> tuple[list[JournalEntry], int]:
        """The entries from `start` up to a claim, and that claim's offset.

        A transaction's markers are written after its commit returns. Seeing a later claim is
        what proves that no earlier batch is still hidden.
        """
        entries: list[JournalEntry] = []
        for offset, record in self._records(start, None):
            if record.get("claim") == token:
                return entries, offset
            if "batch" in record:
                entries.append(_entry_in(record, offset))
        raise AssertionError("reading without an end stops only at the claim")

    def follow_from(self, offset: int | None) -> None:
        first, end = self.bounds()
        self._consumer.assign({self.partition: min(max(first, offset or 0), end)})

    def new_entries(self, seconds: float) -> list[JournalEntry]:
        """After `follow_from`: those that have come since the last call."""
        return [_entry_in(record, at) for at, record in self._poll(seconds) if "batch" in record]

    def _records(self, start: int, end: int | None) -> Iterator[tuple[int, JsonObject]]:
        self._consumer.assign({self.partition: start})
        last_progress = time.monotonic()
        while end is None or self._consumer.position(self.partition) < end:
            for offset_and_record in self._poll(0.1):
                last_progress = time.monotonic()
                yield offset_and_record
            if time.monotonic() - last_progress > 2 * TRANSACTION_SECONDS:
                raise TimeoutError("the journal cannot be read to its end")

    def _poll(self, seconds: float) -> Iterator[tuple[int, JsonObject]]:
        polled = self._consumer.poll(5000, seconds).get(self.partition)
        for message in polled.tolist() if polled else ():
            try:
                record = json.loads(message.value or b"")
                record["owner"]
            except (ValueError, KeyError, TypeError):
                raise StreamlearnError(
                    f"{self.partition[0]} holds records that are not a streamlearn journal. "
                    "Set state.journal to a topic of its own."
                ) from None
            yield message.offset, record


def _entry_in(record: JsonObject, offset: int) -> JournalEntry:
    order = np.frombuffer(zlib.decompress(base64.b64decode(record["order"])), "<u2")
    return JournalEntry(
        record["run"],
        record["batch"],
        {(topic, number): end for topic, number, end in record["ends"]},
        order.astype(np.int64),
        offset,
        record.get("unknown_schemas", {}),
        _answers_in(record),
        base64.b64decode(record["table_rows"]) if "table_rows" in record else None,
        record.get("one_in", 1),
    )


def _answers_in(record: JsonObject) -> dict[str, bytes]:
    if "answers" not in record:
        return {}
    packed = zlib.decompress(base64.b64decode(record["answers"]))
    return msgspec.msgpack.decode(packed, type=dict[str, bytes])
