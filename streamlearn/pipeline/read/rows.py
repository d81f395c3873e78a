"""A chunk's records once typed, and the pass that makes them."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.actions import RowActions
from streamlearn.columnar.arrays import NO_FLAGS, NO_FLOATS, Bytes, Codes, Flags, Floats, Ints
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.steps import END_OF_INPUT, Counts, Steps
from streamlearn.columnar.strings import Strings
from streamlearn.columnar.table import Table
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.read import entries as roles
from streamlearn.pipeline.read.classes import Classes
from streamlearn.pipeline.read.columns import Columns
from streamlearn.pipeline.read.entries import Entries, plan_for
from streamlearn.values.words import Words

WITHDRAWN = -np.inf
"""The label of a record that takes an earlier label back."""
# What a row has in place of an entry that is at fault.
_NO_FAULT, _NO_LABEL, _NO_ID = -1, -2, -3
_REASONS = {
    _NO_LABEL: "the record has no label",
    _NO_ID: "the record has no id, so no label can be joined with it",
}


class Rows(msgspec.Struct, frozen=True):
    """Each row is an event, a label record, rejected or skipped."""

    chunk: Chunk
    table: Table
    is_event: Flags
    is_label: Flags
    accepted: Ints
    """The numbers of the rows that are one or the other."""
    event_count: int
    label_count: int
    faults: dict[int, str]
    """Why each rejected row is rejected, in order."""
    labels: Floats
    """A class number or a regression target, or NaN."""
    ids: Codes
    """The entry in `chunk.records` that holds the id, or -1."""
    times: Floats
    """Seconds since 1970, or NaN. They are read only if a later stage needs them."""
    columns: Columns
    classes: Classes
    unnamed: tuple[int, ...]
    """Classes that nobody could name before these rows, so that they cannot be predicted."""
    actions: RowActions | None = None
    """Only a bandit has them."""

    def leaving_out(self, is_left_out: Flags) -> "Rows":
        is_event = self.is_event & ~is_left_out
        is_label = self.is_label & ~is_left_out
        return msgspec.structs.replace(
            self,
            is_event=is_event,
            is_label=is_label,
            accepted=np.flatnonzero(is_event | is_label),
            event_count=int(np.count_nonzero(is_event)),
            label_count=int(np.count_nonzero(is_label)),
        )

    def rejecting(self, faults: dict[int, str]) -> "Rows":
        """With more of its events at fault."""
        is_at_fault = np.zeros(self.is_event.size, np.bool_)
        is_at_fault[list(faults)] = True
        in_order = dict(sorted((self.faults | faults).items()))
        return msgspec.structs.replace(self.leaving_out(is_at_fault), faults=in_order)

    def keys_of(self, rows: Ints) -> Strings:
        """Their ids, in the form in which they are compared. Without one, that is empty."""
        return canonical_keys(self.chunk.records.entry_text, self.ids[rows])

    def counts_after(self, before: Counts, learned: int = 0, scored: int = 0) -> Counts:
        """Once these rows are in, and so many more events are learned and scored."""
        records = self.chunk.records
        return Counts(
            read=before.read + self.ids.size,
            predicted=before.predicted + self.event_count,
            learned=before.learned + learned,
            joined=before.joined + self.label_count,
            skipped=before.skipped + len(records.skipped),
            rejected=before.rejected + len(self.faults),
            scored=before.scored + scored,
            repeated=before.repeated + len(records.repeated),
        )

    def counts_at(self, steps: Steps, example: int) -> Counts:
        """Once the step `scored_steps[example]` is done."""
        step = steps.scored_steps[example]
        stop = int(steps.row[step]) + 1
        before = steps.before
        records = self.chunk.records
        return Counts(
            read=before.read + stop,
            predicted=before.predicted + int(np.count_nonzero(self.is_event[:stop])),
            learned=before.learned + int(np.count_nonzero(steps.is_learned[: step + 1])),
            joined=before.joined + int(np.count_nonzero(self.is_label[:stop])),
            skipped=before.skipped + sum(row < stop for row in records.skipped),
            rejected=before.rejected + sum(row < stop for row in self.faults),
            scored=before.scored + example + 1,
            repeated=before.repeated + sum(row < stop for row in records.repeated),
        )

    def origin(self, row: int) -> str:
        return "the end of the input" if row == END_OF_INPUT else self.chunk.origin(int(row))


class Scan(msgspec.Struct, frozen=True):
    """The rows as far as present knowledge goes, and which of them bring something new."""

    rows: Rows
    roles: Bytes
    """Of each entry."""
    is_parsed: Flags
    brings_column: Flags
    brings_class: Flags
    brings_anything: bool


class _Labels(NamedTuple):
    are_joined: bool
    are_implied: bool
    """Whether every label record means `implied`."""
    implied: float
    from_their_source: Flags
    """Which rows came from `label.join.source`. Empty if none did."""
    withdrawals: Flags


class _ByRow(NamedTuple):
    indptr: Ints
    cells: Codes
    is_event: Flags
    is_label: Flags
    accepted: Ints
    labels: Floats
    ids: Codes
    times: Floats
    faults: Codes
    brings_column: Flags
    brings_class: Flags


@kernel
def _sort_cells(
    indptr: Ints,
    cells: Codes,
    entry_role: Bytes,
    numbers: Floats,
    is_parsed: Flags,
    source_times: Floats,
    labels: _Labels,
) -> tuple[_ByRow, int, int, bool]:
    """Keeps the feature cells, and takes each row's label, id and time from the others.

    Also returns the counts of events and of label records, and whether anything is new.
    """
    size = len(is_parsed)
    out = _ByRow(
        np.zeros(size + 1, np.int64),
        np.empty(len(cells), np.int32),
        np.zeros(size, np.bool_),
        np.zeros(size, np.bool_),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size),
        np.empty(size, np.int32),
        np.zeros(size, np.bool_),
        np.zeros(size, np.bool_),
    )
    last = np.empty(roles.FEATURE, np.int32)
    count = event_count = label_count = 0
    brings_anything = False
    for row in range(size):
        for role in range(roles.FEATURE):
            last[role] = -1
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            entry = cells[cell]
            role = entry_role[np.uint32(entry)]
            if role == roles.FEATURE:
                out.cells[np.uint64(count)] = entry
                count += 1
            elif role < roles.FEATURE:
                last[role] = entry
        out.indptr[row + 1] = count

        has_label = last[roles.LABEL] >= 0 or last[roles.NEW_CLASS] >= 0
        is_from_labels = len(labels.from_their_source) > 0 and labels.from_their_source[row]
        is_label = labels.are_joined and (has_label or is_from_labels)
        out.labels[row] = numbers[last[roles.LABEL]] if last[roles.LABEL] >= 0 else np.nan
        if labels.are_implied:
            out.labels[row] = labels.implied if is_label else np.nan
        if len(labels.withdrawals) and labels.withdrawals[row]:
            has_label = True
            out.labels[row] = WITHDRAWN
        has_label_id = is_label and last[roles.LABEL_ID] >= 0
        out.ids[row] = last[roles.LABEL_ID] if has_label_id else last[roles.ID]
        if is_label and last[roles.LABEL_TIME] >= 0:
            out.times[row] = numbers[last[roles.LABEL_TIME]]
        elif len(source_times):
            out.times[row] = source_times[row]
        else:
            out.times[row] = numbers[last[roles.TIME]] if last[roles.TIME] >= 0 else np.nan

        fault = last[roles.BAD]
        if fault < 0:
            fault = last[roles.BAD_LABEL_TIME] if is_label else last[roles.BAD_FEATURE]
        if fault < 0 and labels.are_joined and out.ids[row] < 0:
            fault = _NO_ID
        elif fault < 0 and is_label and not (has_label or labels.are_implied):
            fault = _NO_LABEL
        out.faults[row] = fault if is_parsed[row] else _NO_FAULT
        if is_parsed[row]:
            out.brings_column[row] = last[roles.NEW_FIELD] >= 0
            out.brings_class[row] = last[roles.NEW_CLASS] >= 0
            brings_anything |= out.brings_column[row] or out.brings_class[row]
            if fault == _NO_FAULT:
                out.accepted[event_count + label_count] = row
                out.is_label[row] = is_label
                out.is_event[row] = not is_label
                label_count += is_label
                event_count += not is_label
    return out, event_count, label_count, brings_anything


def scan(
    chunk: Chunk, columns: Columns, classes: Classes, words: Words, settings: Settings
) -> Scan:
    """One pass over a chunk, under the columns and classes that are known so far."""
    records = chunk.records
    plan = plan_for(records.fields, columns, settings)
    if records.has_binary:
        records = records.with_texts(plan.needs_text)
        chunk = replace(chunk, records=records)
    entries = Entries(records, plan, columns, classes, words)
    is_parsed = ~np.zeros(records.indptr.size - 1, np.bool_)
    if records.faults or records.skipped:
        is_parsed[[*records.faults, *records.skipped]] = False
    source_times = NO_FLOATS
    if plan.takes_source_times and chunk.times:
        source_times = np.require(chunk.times(), np.float64, ["C", "W"])
    join = settings.label.join
    implied = join.value if join else None
    labels = _Labels(
        join is not None,
        implied is not None,
        np.nan if implied is None else classes.implied(implied),
        NO_FLAGS if chunk.is_label is None else chunk.is_label,
        NO_FLAGS if chunk.is_withdrawal is None else chunk.is_withdrawal,
    )
    by_row, event_count, label_count, brings_anything = _sort_cells(
        records.indptr, records.cells, entries.role, entries.number, is_parsed, source_times, labels
    )
    faults = {}
    if event_count + label_count < is_parsed.size:
        for row in np.flatnonzero(by_row.faults != _NO_FAULT).tolist():
            entry = int(by_row.faults[row])
            faults[row] = _REASONS.get(entry) or entries.faults[entry]
        faults |= records.faults
        faults = {row: faults[row] for row in sorted(faults.keys() - records.skipped)}
    text = records.entry_text
    cells = by_row.cells[: by_row.indptr[-1]]
    rows = Rows(
        chunk=chunk,
        table=Table(
            entries.column,
            entries.type,
            entries.number,
            text.data,
            text.offsets,
            by_row.indptr,
            cells,
        ),
        is_event=by_row.is_event,
        is_label=by_row.is_label,
        accepted=by_row.accepted[: event_count + label_count],
        event_count=event_count,
        label_count=label_count,
        faults=faults,
        labels=by_row.labels,
        ids=by_row.ids,
        times=by_row.times,
        columns=columns,
        classes=classes,
        unnamed=classes.unnamed,
    )
    return Scan(
        rows, entries.role, is_parsed, by_row.brings_column, by_row.brings_class, brings_anything
    )
