"""Input fields by name, whatever their column's type, for expressions and transforms."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.columnar.kinds import ITEM, NUMBER
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import LARGEST_EXACT, LIST_MARK, Series
from streamlearn.columnar.strings import Strings
from streamlearn.features.schema import words
from streamlearn.features.schema.date_formats import DateFormats
from streamlearn.features.schema.dates import looks_like_date, parse_dates
from streamlearn.features.schema.numbers import parse_numbers
from streamlearn.text.folding import fold

_WHOLE = re.compile(r"\s*([-+]?\d{16,40})(\.0*)?\s*")


class Field(Series):
    """Text as it came, which is read as numbers or times only if it is asked for as such."""

    def __init__(
        self,
        texts: Strings,
        index: Array,
        is_typed: Array,
        meanings: Array,
        name: str,
        dates: DateFormats,
    ) -> None:
        super().__init__("category", None, texts, index)
        self._entries = texts
        self._is_typed = is_typed
        self._meanings = meanings
        self._name = name
        self._dates = dates
        self._style = dates.style
        self.index = index
        self.faults: dict[int, str] = {}
        """Once it has been read as numbers: why each of its texts that is none is not."""

    def numbers(self) -> Floats:
        return self._read

    @cached_property
    def _read(self) -> Floats:
        values, faults = parse_numbers(self._entries, self._is_typed, self._style)
        values[self._meanings == words.TRUE] = 1
        values[self._meanings == words.FALSE] = 0
        odd = [entry for entry in faults if self._meanings[entry] == words.ORDINARY]
        if odd and any(looks_like_date(self._entries[entry]) for entry in odd[:20]):
            values[odd] = parse_dates(self._entries.take(np.array(odd)), self._style).seconds
        self.faults = {entry: faults[entry] for entry in odd if np.isnan(values[entry])}
        return np.append(values, np.nan).take(self.index)

    def large(self) -> Mapping[int, int]:
        rows = np.flatnonzero(np.abs(self._read) >= LARGEST_EXACT)
        texts = self._entries.take(self.index[rows]).tolist() if len(rows) else ()
        matches = zip(rows.tolist(), map(_WHOLE.fullmatch, texts), strict=True)
        return {row: int(whole[1]) for row, whole in matches if whole}

    def seconds(self) -> Floats:
        seconds = self._dates.parse(self._name, self._entries, stops_in_doubt=True).seconds
        return np.append(seconds, np.nan).take(self.index)


class Fields:
    """For some rows of a chunk. A row of -1 has no values."""

    def __init__(
        self, records: Records, rows: Ints, dates: DateFormats, meanings: words.Words
    ) -> None:
        self._records = records
        self._rows = rows
        self._style = dates.style
        self._dates = dates
        self._words = meanings
        self.used: dict[str, Field] = {}

    def __call__(self, name: str) -> Field:
        if name not in self.used:
            self.used[name] = self._field(name)
            self.used[name].is_exact = fold(name) in map(fold, self._style.case_sensitive)
        return self.used[name]

    def _field(self, name: str) -> Field:
        records = self._records
        is_own = np.array([fold(field) == fold(name) for field in records.fields], np.bool_)
        is_marked = is_own.take(records.entry_field)
        entries = np.flatnonzero(is_marked)
        if (records.entry_kind[entries] == ITEM).any():
            return self._lists(
                [field for field, own in zip(records.fields, is_own, strict=True) if own]
            )
        texts = records.entry_text.take(entries)
        meanings = self._words.meanings(texts)
        place = np.full(len(is_marked) + 1, -1, np.int64)
        place[entries] = np.where(meanings == words.MISSING, -1, np.arange(len(entries)))
        index = place.take(np.append(records.find(is_marked), -1).take(self._rows))
        is_typed = records.entry_kind[entries] == NUMBER
        return Field(texts, index, is_typed, meanings, name, self._dates)

    def _lists(self, spellings: list[str]) -> Field:
        values = [
            next((row[s] for s in spellings if s in row), None) for row in self._records.dicts()
        ]
        texts = Strings.of(
            [
                LIST_MARK.join(["", *v, ""]) if isinstance(v, list) else "" if v is None else str(v)
                for v in values
            ]
        )
        meanings = self._words.meanings(texts)
        is_missing = np.append(meanings == words.MISSING, True).take(self._rows)
        return Field(
            texts,
            np.where(is_missing, -1, self._rows),
            np.zeros(len(texts), np.bool_),
            meanings,
            spellings[0],
            self._dates,
        )
