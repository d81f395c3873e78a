"""Accepted records on their way between partitions, with what they have gained so far."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.columnar.blobs import NULL, Blobs
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import Series, SeriesType
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.read import Rows

AT_ONCE = -np.inf
"""The turn of a live record, which waits for no other."""
FACTS = np.dtype(
    [
        # The event time that a stage's watermark has to reach before the stage takes the record.
        ("turn", "f8"),
        ("time", "f8"),
        ("message_time", "f8"),
        # The partition that read it, and how many records that had read before.
        ("reader", "i4"),
        ("position", "i8"),
        ("input_partition", "i4"),
        ("scorer", "i4"),
        # The sample in which the trainer was shown it, or 0.
        ("sample", "i8"),
        ("is_label", "?"),
        ("is_from_labels", "?"),
        ("is_withdrawal", "?"),
    ]
)
_WHOLE_FACTS = np.dtype((np.void, FACTS.itemsize))
"""NumPy copies these in one piece, and FACTS a field at a time."""


class SentColumn(msgspec.Struct, frozen=True, array_like=True):
    """One that a transform has made, but for its numbers."""

    type: SeriesType
    kind: str
    """The type that it has as a feature."""
    is_exact: bool
    texts: Blobs | None
    """A category's, or else those of the whole numbers that a float can only round."""

    @classmethod
    def of(cls, series: Series, kind: str) -> SentColumn:
        texts = None
        if series.type == "category":
            spellings, index = series.coded()
            lengths = np.append(np.diff(spellings.offsets), NULL)[index]
            texts = Blobs(spellings.data, spellings.offsets[index], lengths)
        elif large := series.large():
            rows = range(len(series))
            texts = Blobs.of([b"%d" % large[row] if row in large else None for row in rows])
        return cls(series.type, kind, series.is_exact, texts)

    def series(self, numbers: Floats) -> Series:
        if self.texts is None:
            return Series(self.type, numbers)
        if self.type != "category":
            large = {row: int(text) for row, text in enumerate(self.texts) if text}
            return Series(self.type, numbers, large=large)
        index = np.where(self.texts.lengths == NULL, -1, np.arange(len(self.texts)))
        series = Series(self.type, numbers, self.texts.strings(), index)
        series.is_exact = self.is_exact
        return series

    def take(self, rows: Ints) -> SentColumn:
        if self.texts is None:
            return self
        return msgspec.structs.replace(self, texts=_compact(self.texts, rows))


class SentRecords(msgspec.Struct, frozen=True, array_like=True):
    records: Records
    facts: Array
    origins: Strings
    keys: Blobs
    headers: Blobs | None
    """None if no message has any."""
    numbers: Floats
    """A row for each of `derived`."""
    derived: dict[str, SentColumn] = {}
    notes: dict[str, Blobs] = {}
    """By their columns' names: what is to wait with an event for its label."""

    def __len__(self) -> int:
        return self.facts.size

    @classmethod
    def of(cls, rows: Rows) -> SentRecords:
        """All of them. The facts that the rows do not give are left at 0."""
        chunk = rows.chunk
        assert chunk.ids and chunk.times
        facts = np.zeros(len(chunk), FACTS)
        facts["time"], facts["is_label"] = rows.times, rows.is_label
        facts["message_time"] = chunk.times()
        facts["input_partition"] = chunk.partitions
        facts["is_from_labels"] = False if chunk.is_label is None else chunk.is_label
        facts["is_withdrawal"] = False if chunk.is_withdrawal is None else chunk.is_withdrawal
        keys, headers = Blobs.of(chunk.keys or ()), Blobs.of(chunk.headers or ())
        return cls(
            chunk.records,
            facts,
            Strings.of(chunk.ids()),
            keys,
            headers if (headers.lengths > 0).any() else None,
            np.empty((0, facts.size)),
        )

    @classmethod
    def concat(cls, parts: Sequence[SentRecords]) -> SentRecords:
        """Where only some have a column, the others' values are missing."""
        if len(parts) == 1:
            return parts[0]
        columns = {name: column for part in parts for name, column in part.derived.items()}
        notes = dict.fromkeys(name for part in parts for name in part.notes)
        return cls(
            Records.concat([part.records for part in parts]),
            np.concatenate([part.facts.view(_WHOLE_FACTS) for part in parts]).view(FACTS),
            Strings.concat([part.origins for part in parts]),
            Blobs.concat([part.keys for part in parts]),
            Blobs.concat([part.headers or _nulls(len(part)) for part in parts])
            if any(part.headers for part in parts)
            else None,
            np.concatenate([part._numbers_of(list(columns)) for part in parts], axis=1),
            {name: _joined(parts, name, like) for name, like in columns.items()},
            {
                name: Blobs.concat([part.notes.get(name) or _nulls(len(part)) for part in parts])
                for name in notes
            },
        )

    def _numbers_of(self, names: list[str]) -> Floats:
        if names == list(self.derived):
            return self.numbers
        numbers = np.full((len(names), len(self)), np.nan)
        numbers[list(map(names.index, self.derived))] = self.numbers
        return numbers

    def take(self, rows: Ints) -> SentRecords:
        return SentRecords(
            self.records.take(rows),
            self.facts.take(rows),
            self.origins.take(rows),
            _compact(self.keys, rows),
            self.headers and _compact(self.headers, rows),
            self.numbers.take(rows, axis=1),
            {name: column.take(rows) for name, column in self.derived.items()},
            {name: _compact(texts, rows) for name, texts in self.notes.items()},
        )

    def by_partition(self, partitions: Ints) -> Iterator[tuple[int, SentRecords]]:
        for partition in np.unique(partitions).tolist():
            yield partition, self.take(np.flatnonzero(partitions == partition))

    def with_more(
        self, made: Mapping[str, Series], kinds: Mapping[str, str], notes: Mapping[str, Blobs]
    ) -> SentRecords:
        """`kinds` are the types that the new columns have as features."""
        derived = self.derived | {name: SentColumn.of(made[name], kinds[name]) for name in made}
        by_name = dict(zip(self.derived, self.numbers, strict=True))
        by_name |= {name: series.numbers() for name, series in made.items()}
        numbers = np.array(list(by_name.values()), np.float64).reshape(len(by_name), len(self))
        return msgspec.structs.replace(
            self, numbers=numbers, derived=derived, notes={**self.notes, **notes}
        )

    def series(self) -> dict[str, Series]:
        columns = zip(self.derived.items(), self.numbers, strict=True)
        return {name: column.series(numbers) for (name, column), numbers in columns}

    def chunk(self) -> Chunk:
        """A dead letter from here has the record as JSON, since its own bytes stayed behind."""
        facts = self.facts
        return Chunk(
            self.records,
            None,
            origin=self.origins.__getitem__,
            raw=lambda row: json.dumps(self.records.take(np.array([row])).dicts()[0]).encode(),
            ids=lambda: cast(Sequence[str], self.origins),
            keys=self.keys,
            partitions=facts["input_partition"].tolist(),
            times=facts["message_time"].copy,
            is_label=facts["is_from_labels"].copy(),
            headers=self.headers,
            is_withdrawal=facts["is_withdrawal"].copy(),
        )


def due_and_held(
    parts: Sequence[SentRecords], watermark: float
) -> tuple[SentRecords | None, list[SentRecords]]:
    """Those whose turn has come, in the order of one process that merged the same partitions."""
    if not any(part.facts["turn"].min() <= watermark for part in parts):
        return None, list(parts)
    whole = SentRecords.concat(parts)
    facts = whole.facts
    order = np.argsort(facts["reader"].astype(np.int64) << 48 | facts["position"])
    readers, turns, times = (facts[name][order] for name in ("reader", "turn", "time"))
    # No record overtakes one that its reader read before it, as a live one otherwise would.
    for own in np.split(np.arange(order.size), 1 + np.flatnonzero(np.diff(readers))):
        turns[own], times[own] = np.maximum.accumulate(turns[own]), np.fmax.accumulate(times[own])
    facts["turn"][order] = turns
    if (is_live := turns == AT_ONCE).any():
        order = order[np.lexsort((np.where(is_live, np.fmax(times, -np.inf), 0), turns))]
    else:
        order = order[np.argsort(turns, kind="stable")]
    due, held = np.split(order, [np.count_nonzero(facts["turn"] <= watermark)])
    return whole.take(due), [whole.take(held)] if held.size else []


def _compact(blobs: Blobs, rows: Ints) -> Blobs:
    """Those rows, with only the bytes that they use."""
    return Blobs.concat([blobs.take(rows)])


def _nulls(count: int) -> Blobs:
    return Blobs(np.zeros(0, np.uint8), np.zeros(count, np.int64), np.full(count, NULL))


def _joined(parts: Sequence[SentRecords], name: str, like: SentColumn) -> SentColumn:
    texts = [part.derived[name].texts if name in part.derived else None for part in parts]
    if not any(texts):
        return like
    filled = [each or _nulls(len(part)) for each, part in zip(texts, parts, strict=True)]
    return msgspec.structs.replace(like, texts=Blobs.concat(filled))
