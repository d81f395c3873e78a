"""Records on their way from a source."""

from __future__ import annotations

import bisect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Flags, Floats, Ints, offsets_of
from streamlearn.columnar.blobs import pick
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.contracts.sharing import Exchange

_SHOWN_OF_OVERSIZED = 4096


@dataclass(frozen=True)
class Chunk:
    """Records from a source, in order, with where each came from.

    >>> chunk = Chunk.of([{"size": 1}, {"size": 2}], position=2)
    >>> len(chunk), chunk.origin(1), chunk.raw(1)
    (2, 'record 1', b'{"size": 2}')
    """

    records: Records
    position: Json
    """JSON from which `Source.open` resumes just after these records."""
    origin: Callable[[int], str]
    raw: Callable[[int], bytes]
    ids: Callable[[], Sequence[str]] | None = None
    """Ids for a config without an `id` column. By default records are numbered."""
    keys: Sequence[bytes | None] | None = None
    partitions: Sequence[int] | None = None
    times: Callable[[], Floats] | None = None
    """Seconds since 1970, for a config without a `time` column."""
    is_label: Flags | None = None
    """Which records came from `label.join.source`."""
    headers: Sequence[bytes | None] | None = None
    """Each message's headers, in Kafka's own encoding."""
    tickets: Callable[[], Sequence[bytes | None]] | None = None
    """That of each record that was posted. Only the chunk that a source returns has them."""
    answers: Mapping[str, bytes] | None = None
    """To its posted records. `commit` is given them, and `replay` gives them back."""
    moved: Ints | None = None
    """If the source sorts: how far each record's place in the input is past its place here."""
    table_rows: bytes | None = None
    """The tables' rows that came with it. `commit` is given them, and `replay` gives them back."""
    is_withdrawal: Flags | None = None
    """Set by the host: which label records take an earlier label back."""
    exchange: Exchange | None = None
    """With `scale: shared`. Such a chunk is a batch to commit, even if it has no records."""

    def __len__(self) -> int:
        return self.records.indptr.size - 1

    def __bool__(self) -> bool:
        return self.records.indptr.size > 1 or self.exchange is not None

    @classmethod
    def of(
        cls,
        records: Sequence[Mapping[str, Json]],
        position: Json = None,
        origins: Sequence[str] | None = None,
        limits: RecordLimits | None = None,
        first: int = 0,
    ) -> Chunk:
        """From dicts. `context.expected` has the `limits`.

        In dead letters they are named by `origins`, or else numbered from `first`.
        """
        return cls(
            Records.decode(records, limits or RecordLimits()),
            position,
            origin=lambda row: origins[row] if origins else f"record {first + row}",
            raw=lambda row: _as_json(records[row]),
        )

    @classmethod
    def concat(cls, parts: Sequence[Chunk], position: Json) -> Chunk:
        """The parts end to end. Where only some have keys or times, the others' are missing."""
        starts = offsets_of([len(part) for part in parts]).tolist()

        def origin(row: int) -> str:
            number = bisect.bisect_right(starts, row) - 1
            return parts[number].origin(row - starts[number])

        def raw(row: int) -> bytes:
            number = bisect.bisect_right(starts, row) - 1
            return parts[number].raw(row - starts[number])

        def ids() -> list[str]:
            return [name for part in parts if part.ids for name in part.ids()]

        def times() -> Floats:
            return np.concatenate(
                [p.times() if p.times else np.full(len(p), np.nan) for p in parts]
            )

        keys = (
            [key for part in parts for key in part.keys or [None] * len(part)]
            if any(part.keys for part in parts)
            else None
        )
        partitions = (
            [n for part in parts for n in part.partitions or [0] * len(part)]
            if any(part.partitions for part in parts)
            else None
        )
        return cls(
            Records.concat([part.records for part in parts]),
            position,
            origin,
            raw,
            ids if all(part.ids for part in parts) else None,
            keys,
            partitions,
            times if any(part.times for part in parts) else None,
            np.concatenate(
                [np.zeros(len(p), np.bool_) if p.is_label is None else p.is_label for p in parts]
            ),
        )

    def take(self, rows: Ints) -> Chunk:
        ids = self.ids
        times = self.times
        return Chunk(
            self.records.take(rows),
            self.position,
            lambda row: self.origin(int(rows[row])),
            lambda row: self.raw(int(rows[row])),
            ids and (lambda: pick(ids(), rows)),
            self.keys and pick(self.keys, rows),
            self.partitions and pick(self.partitions, rows),
            times and (lambda: times()[rows]),
            None if self.is_label is None else self.is_label[rows],
            self.headers and pick(self.headers, rows),
            moved=None if self.moved is None else self.moved[rows],
            is_withdrawal=None if self.is_withdrawal is None else self.is_withdrawal[rows],
        )

    def slice(self, start: int, stop: int) -> Chunk:
        return self if stop - start == len(self) else self.take(np.arange(start, stop))


def _as_json(record: object) -> bytes:
    try:
        return json.dumps(record, default=str, skipkeys=True).encode()
    except (RecursionError, ValueError):
        return b""


def kept_bytes(raw: bytes, limits: RecordLimits) -> bytes:
    """What a dead letter holds of a record: all of it, unless it is over the size limit."""
    return raw if len(raw) <= limits.record_bytes else raw[:_SHOWN_OF_OVERSIZED]
