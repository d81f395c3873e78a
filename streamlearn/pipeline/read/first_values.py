"""Types the columns that the config leaves open, from a stream's first events.

A file is looked at before it is run. A live stream cannot be, so there a column has the type that
its values so far suggest, until the first stretch is over. One that starts later has 20 values.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Ints
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import ConfigError
from streamlearn.pipeline.read.columns import Columns
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import column_types, words
from streamlearn.values.column_types import (
    ENOUGH_VALUES,
    ColumnType,
    Form,
    SampledValue,
    Values,
    stretch_for,
    values_in,
)

log = logging.getLogger("streamlearn")


class Retyping(NamedTuple):
    row: int
    """The first row that is read by it."""
    name: str
    type: str
    first_value: str
    is_exact: bool
    """Whether a record has held another field whose name differs only in letter case."""


class OpenColumnState(msgspec.Struct):
    texts: list[str]
    forms: list[str]


class FirstValuesState(msgspec.Struct):
    left: int | None
    seen_ahead: int
    has_looked_ahead: bool
    names: dict[str, str]
    types: dict[str, str]
    open: dict[str, OpenColumnState]


class FirstValues:
    """By key: a column's folded name, or `=` and its exact one if it has a twin."""

    def __init__(self, settings: Settings, is_silent: bool = False) -> None:
        self._is_silent = is_silent
        self._settings = settings
        self._words = words.Words(settings.features.missing)
        self._open: dict[str, Values] = {}
        self._names: dict[str, str] = {}
        self._types: dict[str, str] = {}
        self._closed_fields: set[str] = set()
        self._left: int | None = None
        """The events that remain of the first stretch."""
        self._seen_ahead = 0
        self._has_looked_ahead = False

    def look_ahead(self, chunk: Chunk, columns: Columns) -> None:
        """Before the stream starts, with its first records."""
        rows = self._events(chunk)
        if not len(rows):
            return
        rows = rows[: stretch_for(chunk.records, rows[0])]
        self._has_looked_ahead = True
        self._left = stretch_for(chunk.records, rows[0]) - len(rows)
        self._seen_ahead = len(rows)
        declared: dict[str, Values] = {}
        is_read = np.array([columns.is_parsed(name) for name in chunk.records.fields], np.bool_)
        for cell in self._keyed(values_in(chunk.records, rows, is_read, self._words)):
            is_open = self._is_open(cell.name, columns)
            values = self._values(cell) if is_open else declared.setdefault(cell.key, Values())
            values.texts.append(cell.text)
            values.forms.append(cell.form)
        sampled = dict(self._open)
        changes = []
        for key in sampled:
            is_last = not self._left and len(sampled[key]) >= ENOUGH_VALUES
            changes.append(self._judge(0, key, is_last))
        parsed = [sampled[key] for key in sampled if self._types[key] in ("number", "date")]
        columns.use_style(column_types.style_of([*parsed, *declared.values()]))
        for change in filter(None, changes):
            columns.retype(change.name, change.type, change.first_value, change.is_exact)

    def take_in(self, chunk: Chunk, columns: Columns) -> list[Retyping]:
        """The changes of type that these records bring, in order."""
        fields = chunk.records.fields
        if self._left == 0 and not self._seen_ahead and self._closed_fields.issuperset(fields):
            return []
        rows = self._events(chunk)
        passed = min(self._seen_ahead, len(rows))
        self._seen_ahead -= passed
        if not len(rows := rows[passed:]):
            return []
        if self._left is None:
            self._left = stretch_for(chunk.records, rows[0])
        early, late = rows[: self._left], rows[self._left :]
        changes = self._take_rows(chunk.records, early, columns)
        self._left -= len(early)
        if len(early) and not self._left:
            full = [key for key, values in self._open.items() if len(values) >= ENOUGH_VALUES]
            changes += filter(None, (self._judge(early[-1], key, is_last=True) for key in full))
        return changes + self._take_rows(chunk.records, late, columns)

    def wanted_rows(self, chunk: Chunk, columns: Columns) -> Flags:
        """Those that it has yet to see enough of."""
        is_wanted = np.zeros(len(chunk), np.bool_)
        records = chunk.records
        is_open = np.array([self._is_open(name, columns) for name in records.fields], np.bool_)
        if self._left != 0 or is_open.any():
            has_a_value = is_open[records.entry_field] & (np.diff(records.entry_text.offsets) > 0)
            is_wanted[self._events(chunk)] = True
            is_wanted &= (self._left != 0) | (records.find(has_a_value) >= 0)
        return is_wanted

    def _take_rows(self, records: Records, rows: Ints, columns: Columns) -> list[Retyping]:
        is_open = np.array([self._is_open(name, columns) for name in records.fields], np.bool_)
        if not (len(rows) and is_open.any()):
            return []
        changes = []
        for cell in self._keyed(values_in(records, rows, is_open, self._words)):
            if cell.key not in self._open and not self._has_room_for(cell.key):
                continue
            values = self._values(cell)
            values.texts.append(cell.text)
            values.forms.append(cell.form)
            is_last = not self._left and len(values) >= ENOUGH_VALUES
            has_doubled = len(values).bit_count() == 1
            is_due = (
                is_last or has_doubled or not column_types.fits(cell.form, self._types[cell.key])
            )
            if is_due and (change := self._judge(cell.row, cell.key, is_last)):
                changes.append(change)
        return changes

    def _events(self, chunk: Chunk) -> Ints:
        records = chunk.records
        is_event = np.ones(len(chunk), np.bool_) if chunk.is_label is None else ~chunk.is_label
        is_event[[*records.faults, *records.skipped]] = False
        label = self._settings.label
        if label.join:
            is_label = np.array([fold(name) == fold(label.column) for name in records.fields], bool)
            is_label = is_label[records.entry_field]
            entries = np.flatnonzero(is_label)
            meanings = self._words.meanings(records.texts(entries))
            is_label[entries] = ~np.isin(meanings, (words.MISSING, words.MAYBE_MISSING))
            is_event &= records.find(is_label) < 0
        return np.flatnonzero(is_event)

    def _keyed(self, cells: Iterator[SampledValue]) -> Iterator[SampledValue]:
        row = -1
        spellings: dict[str, str] = {}
        for cell in cells:
            if cell.row != row:
                row, spellings = cell.row, {}
            has_twin = spellings.setdefault(cell.key, cell.name) != cell.name
            if has_twin or (cell.name != cell.key and f"={cell.name}" in self._names):
                cell = cell._replace(key=f"={cell.name}")
            yield cell

    def _is_open(self, name: str, columns: Columns) -> bool:
        if name in self._closed_fields:
            return False
        if fold(name) in self._open or f"={name}" in self._open or columns.lacks_a_type(name):
            return True
        if len(self._closed_fields) < 2 * self._settings.limits.fields:
            self._closed_fields.add(name)
        return False

    def _has_room_for(self, key: str) -> bool:
        return key not in self._types and len(self._types) < 2 * self._settings.limits.fields

    def _values(self, cell: SampledValue) -> Values:
        if cell.key not in self._open:
            self._open[cell.key] = Values()
            self._names[cell.key] = cell.name
        return self._open[cell.key]

    def _judge(self, row: int, key: str, is_last: bool) -> Retyping | None:
        values = self._open.pop(key) if is_last else self._open[key]
        is_final = is_last or self._has_looked_ahead
        name = self._names[key]
        inferred = column_types.type_of(name, values, is_final)
        is_new = inferred.type != self._types.get(key)
        if inferred.type == "ignore" and (
            is_last or (is_new and is_final) or _is_a_fault(inferred)
        ):
            self._say_that_it_is_left_out(name, inferred)
        self._types[key] = inferred.type
        change = Retyping(int(row), name, inferred.type, values.texts[0], key != fold(name))
        return change if is_new else None

    def _say_that_it_is_left_out(self, name: str, inferred: ColumnType) -> None:
        if self._is_silent:
            return
        if _is_a_fault(inferred) and not self._settings.takes_posts:
            raise ConfigError(
                f"The column {quote(name)} {inferred.reason}. To go on without it, or if it holds "
                "something else, give it a type in features.columns."
            )
        log.warning(
            "The column %s %s. So it is not learned from. To choose for yourself, give it a type "
            "in features.columns, or name it under `id`.",
            quote(name),
            inferred.reason,
        )

    def close(self) -> None:
        """The types stay as they are, and the values are forgotten."""
        self._open = {}
        self._left = self._seen_ahead = 0

    def get_state(self) -> FirstValuesState:
        return FirstValuesState(
            self._left,
            self._seen_ahead,
            self._has_looked_ahead,
            names=dict(sorted(self._names.items())),
            types=dict(sorted(self._types.items())),
            open={
                key: OpenColumnState(list(values.texts), [form.name for form in values.forms])
                for key, values in sorted(self._open.items())
            },
        )

    def set_state(self, state: FirstValuesState) -> None:
        self._closed_fields = set()
        self._left = state.left
        self._seen_ahead = state.seen_ahead
        self._has_looked_ahead = state.has_looked_ahead
        self._names = dict(state.names)
        self._types = dict(state.types)
        self._open = {
            key: Values(list(column.texts), [Form[name] for name in column.forms])
            for key, column in state.open.items()
        }


def _is_a_fault(inferred: ColumnType) -> bool:
    return inferred is column_types.IN_BASE64
