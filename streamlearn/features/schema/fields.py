"""Input fields by name, whatever their column's type, for expressions and transforms."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.columnar.kinds import ITEM, NUMBER
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import LIST_MARK, Series
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.features.schema import words
from streamlearn.features.schema.date_formats import DateFormats
from streamlearn.features.schema.dates import looks_like_date, parse_dates
from streamlearn.features.schema.numbers import parse_numbers
from streamlearn.text.folding import fold


class Field(Series):
    """Text as it came, which is read as numbers or times only if it is asked for as such."""

    def __init__(
        self,
        texts: Strings,
        index: Array,
        is_typed: Array,
        meanings: Array,
        style: Features,
        date_format: str | None = None,
    ) -> None:
        super().__init__("category", None, texts, index)
        self._entries = texts
        self._is_typed = is_typed
        self._meanings = meanings
        self._style = style
        self._date_format = date_format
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
            values[odd] = parse_dates(self._entries.take(np.array(odd)), self._style)[0]
        self.faults = {entry: faults[entry] for entry in odd if np.isnan(values[entry])}
        return np.append(values, np.nan).take(self.index)

    def seconds(self) -> Floats:
        seconds = (
            parse_dates(self._entries, self._style, self._date_format)[0]
            if len(self._entries)
            else np.empty(0)
        )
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
        return Field(texts, index, is_typed, meanings, self._style, self._dates.format_of(name))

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
            self._style,
        )
