"""Turns parsed records into typed rows, exactly as if it took them one at a time."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Bytes, Codes, Flags, Floats, Ints, State
from streamlearn.contracts.delivery import Chunk
from streamlearn.contracts.jit import kernel
from streamlearn.contracts.text import fold
from streamlearn.features import columns as roles
from streamlearn.features import entries as role
from streamlearn.features.columns import Columns, infer_type
from streamlearn.features.dates import parse_dates
from streamlearn.features.entries import FEATURE, Entries
from streamlearn.features.labels import Classes
from streamlearn.features.table import Table
from streamlearn.features.words import Words
from streamlearn.settings import Settings


@dataclass(frozen=True)
class Rows:
    """A chunk's records once typed. Each is an event, a label record, rejected or skipped."""

    chunk: Chunk
    table: Table
    is_event: Flags
    is_label: Flags
    faults: dict[int, str]
    labels: Floats
    """A class number or a regression target, or NaN."""
    ids: Codes
    """The entry in `chunk.records` that holds the id, or -1."""
    times: Floats
    unnamed: tuple[int, ...]
    """Classes that nobody could name before these rows, so that they cannot be predicted."""

    def __len__(self) -> int:
        return len(self.chunk)


@kernel
def _sort_cells(
    indptr: Ints, cells: Codes, roles: Bytes, found: Codes, out_indptr: Ints, out_cells: Codes
) -> None:
    """Keeps the feature cells, and notes for each row its last entry in every other role."""
    count = 0
    for row in range(len(indptr) - 1):
        for entry in cells[indptr[row] : indptr[row + 1]]:
            kind = roles[np.uint32(entry)]
            if kind == FEATURE:
                out_cells[np.uint64(count)] = entry
                count += 1
            elif kind < FEATURE:
                found[kind, row] = entry
        out_indptr[row + 1] = count


class Reader:
    """Holds the column types and the classes, which only records that are accepted can change."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._words = Words(settings.features.missing)
        self.columns = Columns(settings)
        self.classes = Classes(settings)

    def copy(self) -> Reader:
        twin = copy.copy(self)
        twin.columns, twin.classes = self.columns.copy(), self.classes.copy()
        return twin

    def for_questions(self) -> Reader:
        """A copy to which every record is an event, and its label is not read."""
        twin = self.copy()
        plain = self._settings.label.model_copy(update={"join": None, "delay": None})
        twin._settings = self._settings.model_copy(update={"label": plain})
        twin.columns.drop_label()
        return twin

    def read(self, chunk: Chunk) -> Iterator[Rows]:
        """Consecutive parts of the chunk. Use each before asking for the next.

        A record that brings a new field, type or class is a part of its own.
        """
        rows, novel, _ = self._attempt(chunk)
        if not novel.any():
            yield rows
        elif len(chunk) == 1:
            yield self._adopt(chunk)
        else:
            # Halving what follows keeps a run of novel records from costing a full pass each.
            first = int(novel.argmax())
            cuts = [0, first, first + 1, (first + 1 + len(chunk)) // 2, len(chunk)]
            for start, stop in itertools.pairwise(cuts):
                if start < stop:
                    yield from self.read(chunk.slice(start, stop))

    def _adopt(self, chunk: Chunk) -> Rows:
        records, trial = chunk.records, self.copy()
        present = np.diff(records.entry_text.offsets)[records.cells] > 0
        fields = records.entry_field[records.cells[present]].tolist()
        trial.columns.adopt({records.fields[field] for field in fields})
        rows, _, entries = trial._attempt(chunk)
        undecided = records.cells[entries.role[records.cells] == role.NOVEL_FEATURE].tolist()
        for entry in undecided if not rows.is_label[0] else ():
            kind, text = int(records.entry_kind[entry]), records.entry_text[entry]
            trial.columns.types[entries.column[entry]] = infer_type(kind, text)
        rows, _, entries = trial._attempt(chunk)
        for entry in records.cells[entries.role[records.cells] == role.NOVEL].tolist():
            if not rows.faults and entries.column[entry] == roles.LABEL:
                trial.classes.adopt(int(records.entry_kind[entry]), records.entry_text[entry])
                rows = trial._attempt(chunk)[0]
                break
        if rows.faults:
            return rows
        unnamed = (*self._unnamed(), *range(len(self.classes), len(trial.classes)))
        self.columns, self.classes = trial.columns, trial.classes
        return replace(rows, unnamed=unnamed)

    def _unnamed(self) -> tuple[int, ...]:
        return tuple(number for number, value in enumerate(self.classes.values) if value is None)

    def _attempt(self, chunk: Chunk) -> tuple[Rows, Flags, Entries]:
        """The rows as far as present knowledge goes, and which of them hold something new."""
        records, join = chunk.records, self._settings.label.join
        entries = Entries(records, self.columns, self.classes, self._settings, self._words)
        found = np.full((FEATURE, len(chunk)), -1, np.int32)
        indptr, cells = np.zeros(len(chunk) + 1, np.int64), np.empty_like(records.cells)
        _sort_cells(records.indptr, records.cells, entries.role, found, indptr, cells)
        has = found >= 0
        numbers = np.append(entries.number, np.nan)
        labels, ids = numbers.take(found[role.LABEL]), found[role.ID]
        is_label = np.zeros(len(chunk), np.bool_)
        lacking: list[tuple[Flags, str]] = []
        if join:
            names_a_class = np.append(entries.column == roles.LABEL, False).take(found[role.NOVEL])
            is_label = has[role.LABEL] | names_a_class
            if chunk.is_label is not None:
                is_label |= chunk.is_label
            ids = np.where(is_label & has[role.LABEL_ID], found[role.LABEL_ID], ids)
            if join.value is None:
                lacking.append((is_label & ~has[role.LABEL] & ~names_a_class, "has no label"))
            else:
                labels = np.where(is_label, self.implied(join.value), np.nan)
            lacking.append((ids < 0, "has no id, so no label can be joined with it"))

        faults: dict[int, str] = {}
        for missing, what in lacking:
            faults |= dict.fromkeys(np.flatnonzero(missing).tolist(), f"the record {what}")
        for kind, bad in ((role.BAD_FEATURE, ~is_label), (role.BAD, True)):
            for row in np.flatnonzero(has[kind] & bad).tolist():
                faults[row] = entries.faults[int(found[kind, row])]
        faults |= records.faults
        is_good = np.ones(len(chunk), np.bool_)
        is_good[[*records.faults, *records.skipped]] = False
        novel = is_good & (has[role.NOVEL] | (has[role.NOVEL_FEATURE] & ~is_label))
        is_good[list(faults)] = False
        table = Table(
            entries.column,
            entries.type,
            entries.number,
            records.entry_text,
            indptr,
            cells[: indptr[-1]],
        )
        rows = Rows(
            chunk,
            table,
            is_good & ~is_label,
            is_good & is_label,
            {row: faults[row] for row in sorted(faults.keys() - records.skipped)},
            labels,
            ids,
            numbers.take(found[role.TIME]),
            self._unnamed(),
        )
        return rows, novel, entries

    def implied(self, text: str) -> float:
        """The label that `join.value` or `join.otherwise` stands for."""
        return float(text if self._settings.task == "regression" else self.classes.find(text))

    def get_state(self) -> State:
        return {"columns": self.columns.get_state(), "classes": self.classes.get_state()}

    def set_state(self, state: State) -> None:
        self.columns.set_state(state["columns"])
        self.classes.set_state(state["classes"])


def event_times(settings: Settings, chunk: Chunk) -> Floats:
    """Each record's time, or NaN, for ordering records before they are read."""
    records = chunk.records
    if settings.time is None:
        return chunk.times() if chunk.times else np.full(len(chunk), np.nan)
    is_time: Any = np.array([fold(name) == fold(settings.time) for name in records.fields], bool)
    found = records.find(is_time[records.entry_field])
    times, timed = np.full(len(chunk), np.nan), np.flatnonzero(found >= 0)
    if len(timed):
        texts = records.entry_text.take(found[timed].astype(np.int64))
        times[timed] = parse_dates(texts, settings.features)[0]
    return times
