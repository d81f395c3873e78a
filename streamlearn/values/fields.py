"""Input fields by name, whatever their column's type, for expressions and transforms."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Codes, Flags, Floats, Ints
from streamlearn.columnar.keys import key_digests
from streamlearn.columnar.kinds import ITEM, JSON_KINDS, NUMBER
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import LARGEST_EXACT, LIST_MARK, Series
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel
from streamlearn.text.folding import fold, fold_name
from streamlearn.values import words
from streamlearn.values.date_formats import DateFormats
from streamlearn.values.dates import looks_like_date, parse_dates
from streamlearn.values.numbers import entry_number, parse_numbers
from streamlearn.values.words import FALSE, MISSING, ORDINARY, TRUE, WordTable, meaning_of_entry

_WHOLE = re.compile(r"\s*([-+]?\d{16,40})(\.0*)?\s*")


@functools.lru_cache(1024)
def fields_named(fields: tuple[str, ...], name: str) -> Flags:
    """Which of the fields have this name, in any letter case."""
    return np.array([fold(field) == fold(name) for field in fields], np.bool_)


@kernel
def _find(
    indptr: Ints,
    cells: Codes,
    entry_field: Codes,
    kinds: Codes,
    data: Bytes,
    offsets: Ints,
    is_named: Flags,
    rows: Ints,
    table: WordTable,
) -> tuple[Codes, Codes, bool]:
    """Each row's entry, or -1 if it is missing; what that means; and whether any is in a list."""
    entries = np.full(len(rows), -1, np.int32)
    meanings = np.full(len(rows), MISSING, np.int32)
    has_list = False
    for place, row in enumerate(rows):
        entry = -1
        for cell in range(indptr[row], indptr[row + 1] if row >= 0 else 0):
            entry = cells[cell] if is_named[entry_field[cells[cell]]] else entry
        if entry >= 0:
            has_list |= kinds[entry] == ITEM
            start, end = offsets[entry], offsets[entry + 1]
            meanings[place] = meaning_of_entry(data, start, end, kinds[entry], table)
            entries[place] = -1 if meanings[place] == MISSING else entry
    return entries, meanings, has_list


@kernel
def _plain_numbers(
    data: Bytes, offsets: Ints, kinds: Codes, entries: Codes, meanings: Codes, mark: int
) -> tuple[Floats, bool]:
    """With whether that is all: none is in another spelling, or past what a float holds."""
    numbers = np.full(len(entries), np.nan)
    is_done = True
    for row, entry in enumerate(entries):
        if meanings[row] == TRUE or meanings[row] == FALSE:
            numbers[row] = meanings[row] == TRUE
        elif meanings[row] == ORDINARY:
            numbers[row] = entry_number(
                data, offsets[entry], offsets[entry + 1], kinds[entry], mark
            )
            is_done &= abs(numbers[row]) < LARGEST_EXACT
    return numbers, is_done


class Field(Series):
    """Values as they came, which are read as numbers or times only when asked for as such."""

    def __init__(
        self, name: str, records: Records, entries: Codes, meanings: Codes, dates: DateFormats
    ) -> None:
        super().__init__("category", None, None, entries)
        self._name = name
        self.records = records
        self._meanings = meanings
        self._dates = dates
        self.entries = entries
        """Each row's, in the records. -1 is missing."""
        self.faults: dict[int, str] = {}
        """Once it has been read as numbers: by row, why a value is none."""

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return fold_name(self._name) in map(fold_name, self._dates.style.case_sensitive)

    def numbers(self) -> Floats:
        if self._numbers is None:
            records = self.records
            values = records.entry_text
            mark = ord(self._dates.style.decimal)
            self._numbers, is_done = _plain_numbers(
                values.data, values.offsets, records.entry_kind, self.entries, self._meanings, mark
            )
            if not is_done:
                self._read_other_spellings(self._numbers)
        return self._numbers

    def _read_other_spellings(self, numbers: Floats) -> None:
        rows = np.flatnonzero((self._meanings == ORDINARY) & ~(np.abs(numbers) < LARGEST_EXACT))
        entries, places = np.unique(self.entries[rows].astype(np.int64), return_inverse=True)
        texts = self.records.texts(entries)
        is_typed = JSON_KINDS[self.records.entry_kind[entries]] == NUMBER
        values, faults = parse_numbers(texts, is_typed, self._dates.style)
        unread = np.array(list(faults), np.int64)
        if any(map(looks_like_date, texts.take(unread[:20]).tolist())):
            values[unread] = parse_dates(texts.take(unread), self._dates.style).seconds
        numbers[rows] = values[places]
        for row, place in zip(rows.tolist(), places.tolist(), strict=True):
            if values[place] != values[place]:
                self.faults[row] = faults[place]
            elif abs(values[place]) >= LARGEST_EXACT and (whole := _WHOLE.fullmatch(texts[place])):
                self._large = self._large or {}
                self._large[row] = int(whole[1])

    def large(self) -> Mapping[int, int]:
        self.numbers()
        return self._large

    def seconds(self) -> Floats:
        texts, index = self.coded()
        seconds = self._dates.parse(self._name, texts, stops_in_doubt=True).seconds
        return np.append(seconds, np.nan).take(index)

    def coded(self) -> tuple[Strings, Array]:
        if self._texts is None:
            entries, self._index = np.unique(self.entries, return_inverse=True)
            has_missing = len(entries) > 0 and entries[0] < 0
            self._texts = self.records.texts(entries[int(has_missing) :].astype(np.int64))
            self._index -= has_missing
        assert self._index is not None
        return self._texts, self._index

    def digests(self) -> Ints:
        if self.records.has_binary:
            return super().digests()
        return key_digests(self.records.entry_text, self.entries)

    def take(self, rows: Ints) -> Field:
        entries = np.append(self.entries, np.int32(-1))[rows]
        meanings = np.append(self._meanings, np.int32(MISSING))[rows]
        field = Field(self._name, self.records, entries, meanings, self._dates)
        field.type = self.type
        return field

    def text_at(self, row: int) -> str:
        return self.records.texts(self.entries[row : row + 1].astype(np.int64))[0]


class Fields:
    """For some rows of a chunk. A row of -1 has no values."""

    def __init__(
        self, records: Records, rows: Ints, dates: DateFormats, meanings: words.Words
    ) -> None:
        self._records = records
        self._names = tuple(records.fields)
        self._rows = rows
        self._dates = dates
        self._words = meanings.table
        self.used: dict[str, Field] = {}

    def __call__(self, name: str) -> Field:
        if name not in self.used:
            self.used[name] = self._field(name, self._records, fields_named(self._names, name))
        return self.used[name]

    def _field(self, name: str, records: Records, is_named: Flags) -> Field:
        values = records.entry_text
        entries, meanings, has_list = _find(
            records.indptr,
            records.cells,
            records.entry_field,
            records.entry_kind,
            values.data,
            values.offsets,
            is_named,
            self._rows,
            self._words,
        )
        if has_list:
            return self._field(name, _with_lists_joined(records, is_named), np.ones(1, np.bool_))
        return Field(name, records, entries, meanings, self._dates)


def _with_lists_joined(records: Records, is_named: Flags) -> Records:
    """Only that field, with each list as one text."""
    names = [name for name, is_it in zip(records.fields, is_named, strict=True) if is_it]
    texts = []
    for record in records.dicts():
        value = next((record[name] for name in names if record.get(name) is not None), "")
        texts.append(LIST_MARK.join(["", *value, ""]) if isinstance(value, list) else str(value))
    zeros = np.zeros(len(texts), np.int32)
    each = np.arange(len(texts) + 1)
    return Records(names[:1], zeros, zeros, Strings.of(texts), each, each[:-1].astype(np.int32))
