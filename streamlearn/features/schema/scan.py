"""One pass over a chunk, under the columns and classes that are known so far."""

from dataclasses import dataclass

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Flags, Ints
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema import entries as role
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.entries import FEATURE, Entries
from streamlearn.features.schema.rows import Rows
from streamlearn.features.schema.table import Table
from streamlearn.features.schema.words import Words
from streamlearn.kernels.decorators import kernel


@dataclass(frozen=True)
class Scan:
    """The rows as far as present knowledge goes, and which of them bring something new."""

    rows: Rows
    entries: Entries
    is_parsed: Flags
    is_label: Flags
    """Unlike `rows.is_label`, this marks rejected label records too."""
    brings_column: Flags
    brings_class: Flags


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


def scan(
    chunk: Chunk, columns: Columns, classes: Classes, words: Words, settings: Settings
) -> Scan:
    records = chunk.records
    entries = Entries(records, columns, classes, settings, words)
    found = np.full((FEATURE, len(chunk)), -1, np.int32)
    indptr = np.zeros(len(chunk) + 1, np.int64)
    cells = np.empty_like(records.cells)
    _sort_cells(records.indptr, records.cells, entries.role, found, indptr, cells)
    has = found >= 0
    numbers = np.append(entries.number, np.nan)
    labels = numbers.take(found[role.LABEL])
    ids = found[role.ID]
    times = numbers.take(found[role.TIME])
    if settings.reads_times and settings.time is None and chunk.times:
        times = chunk.times()
    is_label = np.zeros(len(chunk), np.bool_)
    faults: dict[int, str] = {}

    if join := settings.label.join:
        has_label = has[role.LABEL] | has[role.NEW_CLASS]
        is_label = has_label if chunk.is_label is None else has_label | chunk.is_label
        ids = np.where(is_label & has[role.LABEL_ID], found[role.LABEL_ID], ids)
        times = np.where(
            is_label & has[role.LABEL_TIME], numbers.take(found[role.LABEL_TIME]), times
        )
        if join.value is None:
            faults |= _each(is_label & ~has_label, "the record has no label")
        else:
            labels = np.where(is_label, classes.implied(join.value), np.nan)
        faults |= _each(ids < 0, "the record has no id, so no label can be joined with it")

    for kind, applies in (
        (role.BAD_FEATURE, ~is_label),
        (role.BAD_LABEL_TIME, is_label),
        (role.BAD, True),
    ):
        for row in np.flatnonzero(has[kind] & applies).tolist():
            faults[row] = entries.faults[int(found[kind, row])]
    faults |= records.faults
    is_parsed = np.ones(len(chunk), np.bool_)
    is_parsed[[*records.faults, *records.skipped]] = False
    is_accepted = is_parsed.copy()
    is_accepted[list(faults)] = False

    rows = Rows(
        chunk,
        Table(
            entries.column,
            entries.type,
            entries.number,
            records.entry_text,
            indptr,
            cells[: indptr[-1]],
        ),
        is_event=is_accepted & ~is_label,
        is_label=is_accepted & is_label,
        faults={row: faults[row] for row in sorted(faults.keys() - records.skipped)},
        labels=labels,
        ids=ids,
        times=times,
        columns=columns,
        classes=classes,
        unnamed=classes.unnamed,
    )
    brings_column = has[role.NEW_FIELD]
    return Scan(
        rows,
        entries,
        is_parsed,
        is_label,
        is_parsed & brings_column,
        is_parsed & has[role.NEW_CLASS],
    )


def _each(is_faulty: Flags, reason: str) -> dict[int, str]:
    return dict.fromkeys(np.flatnonzero(is_faulty).tolist(), reason)
