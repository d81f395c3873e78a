"""Parsed records, before any column has a type."""

from __future__ import annotations

import collections
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec
import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import (
    NO_INTS,
    Bytes,
    Codes,
    Flags,
    Ints,
    join_offsets,
    offsets_of,
    row_of_cells,
)
from streamlearn.columnar.flatten import Cell, flatten
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.kinds import (
    BOOL,
    INTEGER,
    ITEM,
    JSON_KINDS,
    KIND_BITS,
    NUMBER,
    STRING,
    spelled,
)
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel

Item = TypeVar("Item")
NOT_UTF8 = "the record is not UTF-8: set the source's `encoding`, such as cp1252 or utf-16"


@kernel
def _last_marked(indptr: Ints, cells: Codes, marked: Flags, out: Codes) -> None:
    for row in range(len(out)):
        for entry in cells[indptr[row] : indptr[row + 1]]:
            if marked[entry]:
                out[row] = entry


@kernel
def _number_the_used(numbers: Codes) -> Ints:
    """Turns marks of 1 into numbers from 0 up. Returns the places that were marked."""
    used = np.empty(len(numbers) + 1, np.int64)
    count = 0
    for place in range(len(numbers)):
        used[np.uint64(count)] = place
        is_used = numbers[place]
        numbers[place] = count
        count += is_used
    return used[:count]


@kernel
def _take(
    indptr: Ints, cells: Codes, entry_field: Codes, field_count: int, rows: Ints
) -> tuple[Ints, Codes, Ints, Codes, Ints]:
    """The rows' `indptr` and cells; their entries, with new fields; and those fields."""
    new_indptr = np.zeros(len(rows) + 1, np.int64)
    for number, row in enumerate(rows):
        new_indptr[number + 1] = new_indptr[number] + indptr[row + 1] - indptr[row]
    new_cells = np.empty(new_indptr[-1], np.int32)
    entry_numbers = np.zeros(len(entry_field), np.int32)
    count = 0
    for row in rows:
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            new_cells[np.uint64(count)] = cells[cell]
            entry_numbers[np.uint32(cells[cell])] = 1
            count += 1
    entries = _number_the_used(entry_numbers)
    for cell in range(count):
        new_cells[cell] = entry_numbers[np.uint32(new_cells[cell])]
    field_numbers = np.zeros(field_count, np.int32)
    for entry in entries:
        field_numbers[entry_field[entry]] = 1
    fields = _number_the_used(field_numbers)
    new_fields = np.empty(len(entries), np.int32)
    for number in range(len(entries)):
        new_fields[number] = field_numbers[entry_field[entries[number]]]
    return new_indptr, new_cells, entries, new_fields, fields


@dataclass(frozen=True)
class Records:
    """Rows of cells. A cell points at an entry: a field, a kind and a text, shared by many rows.

    Row `r` holds `cells[indptr[r]:indptr[r + 1]]`. A null has no cell, or is a number with no
    text. A typed format gives numbers and times in binary: `texts` spells them. The cells of a
    row that is in `faults` or `skipped` mean nothing.

    >>> records = Records.decode([{"size": 3, "user": {"city": "Oslo"}}, "junk"], RecordLimits())
    >>> records.dicts()[0], list(records.faults)
    ({'size': 3, 'user.city': 'Oslo'}, [1])
    """

    fields: list[str]
    entry_field: Codes
    entry_kind: Codes
    entry_text: Strings
    indptr: Ints
    cells: Codes
    faults: dict[int, str] = field(default_factory=dict)
    skipped: frozenset[int] = frozenset()
    repeated: frozenset[int] = frozenset()
    """Those of the skipped that the host found to repeat a recent record."""
    has_binary: bool = False
    """Must be set if any entry is of the kind INTEGER, FLOAT or TIME."""

    def __len__(self) -> int:
        return self.indptr.size - 1

    @classmethod
    def decode(
        cls,
        items: Iterable[Item],
        limits: RecordLimits,
        to_dict: Callable[[Item], object] | None = None,
    ) -> Records:
        """From Python records. An item for which `to_dict` raises ValueError is rejected."""
        entries: dict[Cell, int] = collections.defaultdict(itertools.count().__next__)
        cells: list[int] = []
        ends = [0]
        faults: dict[int, str] = {}
        for row, item in enumerate(items):
            try:
                flat = flatten(to_dict(item) if to_dict else item, limits)
            except (ValueError, ArithmeticError, TypeError) as error:
                flat = []
                faults[row] = NOT_UTF8 if isinstance(error, UnicodeDecodeError) else str(error)
            cells += map(entries.__getitem__, flat)
            ends.append(len(cells))
        names, kinds, texts = zip(*entries, strict=True) if entries else ((), (), ())
        fields = dict(zip(dict.fromkeys(names), itertools.count()))
        return cls(
            list(fields),
            np.array([*map(fields.__getitem__, names)], np.int32),
            np.array(kinds, np.int32),
            Strings.of_bytes(list(map(str.encode, texts))),
            np.array(ends, np.int64),
            np.array(cells, np.int32),
            faults,
        )

    @classmethod
    def of_spans(
        cls,
        fields: list[str],
        data: Bytes,
        indptr: Ints,
        starts: Codes,
        ends: Codes,
        cell_fields: Codes,
        kinds: Codes | int = 0,
    ) -> Records:
        """From a parser's kernel. Cell `c` is `data[starts[c]:ends[c]]`, in `cell_fields[c]`.

        `kinds` is each cell's `Kind`, or that of them all. Rows that are not UTF-8 are rejected.
        """
        starts, ends, tags = (
            np.ascontiguousarray(array, np.int32)
            for array in (starts, ends, np.asarray(cell_fields) << KIND_BITS | kinds)
        )
        indptr = np.ascontiguousarray(indptr, np.int64)
        is_inside = (starts >= 0) & (starts <= ends) & (ends <= len(data))
        if not (is_inside & (tags >= 0) & (tags >> KIND_BITS < len(fields))).all():
            raise IndexError("a cell lies outside the data, or in a field that is not listed")
        cells, tags, text = intern(padded(data), starts, ends, tags)
        entry_kind = tags & (1 << KIND_BITS) - 1
        has_binary = bool((entry_kind >= INTEGER).any())
        records = cls(
            fields, tags >> KIND_BITS, entry_kind, text, indptr, cells, has_binary=has_binary
        )
        return records.without_bad_text()

    @classmethod
    def concat(cls, parts: Sequence[Records]) -> Records:
        fields: dict[str, int] = {}
        entry_field = []
        cells = []
        faults: dict[int, str] = {}
        skipped: set[int] = set()
        rows = entries = 0
        for part in parts:
            numbers = [fields.setdefault(name, len(fields)) for name in part.fields]
            entry_field.append(np.array(numbers, np.int32)[part.entry_field])
            cells.append(part.cells + np.int32(entries))
            faults.update({row + rows: reason for row, reason in part.faults.items()})
            skipped.update(row + rows for row in part.skipped)
            rows = rows + len(part)
            entries = entries + len(part.entry_field)
        return cls(
            list(fields),
            np.concatenate(entry_field),
            np.concatenate([part.entry_kind for part in parts]),
            Strings.concat([part.entry_text for part in parts]),
            join_offsets([part.indptr for part in parts]),
            np.concatenate(cells),
            faults,
            frozenset(skipped),
            has_binary=any(part.has_binary for part in parts),
        )

    def take(self, rows: Ints) -> Records:
        """The chosen rows, with only the entries and fields that they use."""
        rows = np.ascontiguousarray(rows, np.int64)
        indptr, cells, entries, entry_field, fields = _take(
            self.indptr, self.cells, self.entry_field, len(self.fields), rows
        )
        marked = NO_INTS
        if self.faults or self.skipped:
            marked = np.flatnonzero(np.isin(rows, [*self.faults, *self.skipped]))
        moved = list(zip(marked.tolist(), rows[marked].tolist(), strict=True))
        return Records(
            [self.fields[number] for number in fields.tolist()],
            entry_field,
            self.entry_kind[entries],
            self.entry_text.take(entries),
            indptr,
            cells,
            {new: self.faults[old] for new, old in moved if old in self.faults},
            frozenset(new for new, old in moved if old in self.skipped),
            frozenset(new for new, old in moved if old in self.repeated),
            self.has_binary,
        )

    def with_constants(self, values: Mapping[str, str]) -> Records:
        """With more fields, the same in every row. One that the records already have is left."""
        new = {name: text for name, text in values.items() if name not in self.fields}
        if not new:
            return self
        kinds = [NUMBER if re.fullmatch(r"0|-?[1-9]\d*", text) else STRING for text in new.values()]
        entries = len(self.entry_field) + np.arange(len(new), dtype=np.int32)
        return replace(
            self,
            fields=[*self.fields, *new],
            entry_field=np.append(
                self.entry_field, len(self.fields) + np.arange(len(new), dtype=np.int32)
            ),
            entry_kind=np.append(self.entry_kind, np.array(kinds, np.int32)),
            entry_text=Strings.concat([self.entry_text, Strings.of(list(new.values()))]),
            indptr=self.indptr + len(new) * np.arange(len(self.indptr)),
            cells=np.insert(
                self.cells, np.repeat(self.indptr[1:], len(new)), np.tile(entries, len(self))
            ),
        )

    def beside(self, other: Records) -> Records:
        """Each row, with the other's cells too, but for fields that it has itself."""
        both = Records.concat([self, other])
        rows = row_of_cells(both.indptr) % max(1, len(self))
        pairs = rows.astype(np.int64) * len(both.fields) + both.entry_field[both.cells]
        split = len(self.cells)
        kept = np.flatnonzero(
            np.append(np.ones(split, np.bool_), ~np.isin(pairs[split:], pairs[:split]))
        )
        kept = kept[np.argsort(rows[kept], kind="stable")]
        indptr = offsets_of(np.bincount(rows[kept], minlength=len(self)))
        return replace(
            both,
            indptr=indptr,
            cells=both.cells[kept],
            faults=other.faults | self.faults,
            skipped=self.skipped,
        )

    def texts(self, entries: Ints | None = None) -> Strings:
        """Of those entries, or of all."""
        if entries is None:
            values, kinds = self.entry_text, self.entry_kind
        else:
            values, kinds = self.entry_text.take(entries), self.entry_kind[entries]
        return spelled(values, kinds) if self.has_binary else values

    def with_texts(self, of_field: Flags) -> Records:
        """With the binary values of some fields spelled."""
        is_spelled = of_field[self.entry_field] & (self.entry_kind >= INTEGER)
        if not is_spelled.any():
            return self
        return replace(
            self,
            entry_kind=np.where(is_spelled, JSON_KINDS[self.entry_kind], self.entry_kind),
            entry_text=spelled(self.entry_text, np.where(is_spelled, self.entry_kind, STRING)),
        )

    def find(self, marked: Flags) -> Codes:
        """For each row, one of its entries that is `marked`, or -1."""
        entries = np.full(len(self), -1, np.int32)
        _last_marked(self.indptr, self.cells, marked, entries)
        return entries

    def without_bad_text(self) -> Records:
        """Rejects the rows that hold text which is not UTF-8, and drops that text."""
        if self.has_binary:
            texts = np.flatnonzero(self.entry_kind < INTEGER)
            bad = texts[self.entry_text.take(texts).not_utf8()].tolist()
        else:
            bad = self.entry_text.not_utf8()
        if not bad:
            return self
        marked = np.zeros(len(self.entry_field), np.bool_)
        marked[bad] = True
        faults = dict.fromkeys(np.flatnonzero(self.find(marked) >= 0).tolist(), NOT_UTF8)
        starts = self.entry_text.offsets[:-1]
        ends = self.entry_text.offsets[1:]
        text = Strings.of_spans(self.entry_text.data, starts, np.where(marked, starts, ends))
        return replace(self, entry_text=text, faults=faults | self.faults)

    def dicts(self) -> list[JsonObject]:
        """Each row as a flat dict of JSON values."""
        kinds = JSON_KINDS[self.entry_kind].tolist()
        cells = self.cells.tolist()
        names = [self.fields[number] for number in self.entry_field.tolist()]
        values = list(map(json_value, kinds, self.texts().tolist()))
        rows: list[JsonObject] = []
        for start, end in zip(self.indptr[:-1].tolist(), self.indptr[1:].tolist(), strict=True):
            row: JsonObject = {}
            rows.append(row)
            for entry in cells[start:end]:
                if kinds[entry] == ITEM:
                    row.setdefault(names[entry], []).append(values[entry])
                else:
                    row[names[entry]] = values[entry]
        return rows


def json_value(kind: int, text: str) -> Json:
    """The Python value of an entry. A number that Python cannot hold stays text."""
    if kind not in (NUMBER, BOOL):
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        pass
    try:
        value = json.loads(text or "null")
    except ValueError:
        return text
    return text if value in (float("inf"), float("-inf")) else value
