"""Turns parsed records into typed rows, exactly as if it took them one at a time."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from streamlearn.columnar.arrays import NEVER, Codes, Flags, Ints, first_rows
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.read.classes import Classes, ClassesState
from streamlearn.pipeline.read.columns import Columns, ColumnsState
from streamlearn.pipeline.read.entries import NEW_CLASS, NEW_FIELD, knows
from streamlearn.pipeline.read.first_values import FirstValues, FirstValuesState, Retyping
from streamlearn.pipeline.read.rows import Rows, Scan, scan
from streamlearn.text.folding import fold
from streamlearn.values.words import Words


class ReaderState(msgspec.Struct):
    columns: ColumnsState
    classes: ClassesState
    first_values: FirstValuesState


class Reader:
    """Holds the column types and the classes, which only records that are accepted add to."""

    def __init__(self, settings: Settings) -> None:
        self.adopts_in_bulk = True
        self._settings = settings
        self._words = Words(settings.features.missing)
        self.columns = Columns(settings)
        self.classes = Classes(settings)
        self.first_values = FirstValues(settings)

    def copy(self) -> Reader:
        twin = copy.copy(self)
        twin.columns = self.columns.copy()
        twin.classes = self.classes.copy()
        return twin

    def for_predicting(self) -> Reader:
        """A copy to which every record is an event, and its label is not read."""
        twin = self.copy()
        plain = self._settings.label.model_copy(update={"join": None, "delay": None})
        twin._settings = self._settings.model_copy(update={"label": plain})
        twin.adopts_in_bulk = True
        twin.columns.drop_label()
        twin.columns.dates = self.columns.dates.read_only()
        twin.first_values = FirstValues(twin._settings, is_silent=True)
        return twin

    def read(self, chunk: Chunk) -> Iterator[Rows]:
        """Consecutive parts of the chunk. Use each before asking for the next."""
        changes = self.first_values.take_in(chunk, self.columns)
        return self._read_with(changes, chunk) if changes else self.read_as_typed(chunk)

    def knows(self, fields: list[str]) -> bool:
        return knows(fields, self.columns, self._settings)

    def _read_with(self, changes: list[Retyping], chunk: Chunk) -> Iterator[Rows]:
        start = 0
        first_seen = _first_row_of_each_field(chunk.records)
        for change in changes:
            # A type can change ahead of rows that do not have the column.
            if change.row > max(start, first_seen.get(fold(change.name), NEVER)):
                yield from self.read_as_typed(chunk.slice(start, change.row))
                start = change.row
            self.columns.retype(change.name, change.type, change.first_value, change.is_exact)
        yield from self.read_as_typed(chunk.slice(start, len(chunk)))

    def read_as_typed(self, chunk: Chunk) -> Iterator[Rows]:
        """Like `read`, but the records have no say in the types.

        New columns are taken in for a whole chunk at once. Where that would differ from taking
        the records in turn, as at a new class, that record is a part of its own.
        """
        scanned = self.scan(chunk)
        if not scanned.brings_anything:
            yield scanned.rows
            return
        if len(chunk) == 1:
            yield self._read_alone(scanned)
            return
        goes_alone = (
            scanned.brings_class
            if self.adopts_in_bulk
            else scanned.brings_class | scanned.brings_column
        )
        if not goes_alone.any():
            trial = self.copy()
            scanned, goes_alone = trial._adopt_columns(scanned)
            if not goes_alone.any():
                self.columns = trial.columns
                yield scanned.rows
                return
        # Halving what follows keeps a run of such records from costing a full pass each.
        first = int(goes_alone.argmax())
        cuts = [0, first, first + 1, (first + 1 + len(chunk)) // 2, len(chunk)]
        for start, stop in itertools.pairwise(cuts):
            if start < stop:
                yield from self.read_as_typed(chunk.slice(start, stop))

    def scan(self, chunk: Chunk) -> Scan:
        """Changes nothing."""
        return scan(chunk, self.columns, self.classes, self._words, self._settings)

    def _read_alone(self, scanned: Scan) -> Rows:
        chunk = scanned.rows.chunk
        records = chunk.records
        trial = self.copy()
        scanned, _ = trial._adopt_columns(scanned)
        if scanned.brings_class[0] and not scanned.rows.faults:
            entry = records.cells[scanned.roles[records.cells] == NEW_CLASS][0]
            trial.classes.adopt(int(records.entry_kind[entry]), records.entry_text[entry])
            # A label that loses the vote for the negative class is rejected, but its vote counts.
            counted = trial.classes
            trial.classes = counted.without_counting()
            scanned = trial.scan(chunk)
            trial.classes = counted
            if scanned.rows.faults:
                self.classes = counted
        if scanned.rows.faults:
            return replace(scanned.rows, columns=self.columns, classes=self.classes)
        unnamed = (*self.classes.unnamed, *range(len(self.classes), len(trial.classes)))
        self.columns = trial.columns
        self.classes = trial.classes
        return replace(scanned.rows, classes=self.classes, unnamed=unnamed)

    def _adopt_columns(self, scanned: Scan) -> tuple[Scan, Flags]:
        """Takes in every new field. Returns a new scan, and the rows that go alone."""
        chunk = scanned.rows.chunk
        decides = np.zeros(len(chunk), np.bool_)
        if len(rows := self._adopt_fields(scanned)):
            decides[rows] = True
            scanned = self.scan(chunk)
        is_rejected = ~(scanned.rows.is_event | scanned.rows.is_label)
        return scanned, scanned.brings_class | (decides & is_rejected)

    def _adopt_fields(self, scanned: Scan) -> Ints:
        """Returns the rows that brought them."""
        records = scanned.rows.chunk.records
        first = first_rows(
            records.indptr, records.cells, scanned.is_parsed, len(records.entry_field)
        )
        rows = np.unique(first[_earliest(scanned.roles == NEW_FIELD, records.entry_field, first)])
        has_text = np.diff(records.entry_text.offsets) > 0
        for row in rows.tolist():
            entries = records.cells[records.indptr[row] : records.indptr[row + 1]]
            fields = records.entry_field[entries[has_text[entries]]].tolist()
            self.columns.adopt({records.fields[field] for field in fields})
        return rows

    def get_state(self) -> ReaderState:
        return ReaderState(
            self.columns.get_state(), self.classes.get_state(), self.first_values.get_state()
        )

    def set_state(self, state: ReaderState) -> None:
        self.columns.set_state(state.columns)
        self.classes.set_state(state.classes)
        self.first_values.set_state(state.first_values)


def _earliest(is_marked: Flags, groups: Codes, first_row: Ints) -> Ints:
    """Of the marked entries, the one in each group that some row holds first."""
    entries = np.flatnonzero(is_marked & (first_row != NEVER))
    entries = entries[np.argsort(first_row[entries], kind="stable")]
    return entries[np.unique(groups[entries], return_index=True)[1]]


def _first_row_of_each_field(records: Records) -> dict[str, int]:
    """By its folded name."""
    everyone = np.ones(len(records), np.bool_)
    cells = records.entry_field[records.cells]
    rows = first_rows(records.indptr, cells, everyone, len(records.fields)).tolist()
    pairs = sorted(zip(rows, map(fold, records.fields), strict=True), reverse=True)
    return {name: row for row, name in pairs}
