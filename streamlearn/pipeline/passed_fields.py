"""The `fields` of a prediction: input fields as they came, and derived columns."""

from collections.abc import Mapping

import numpy as np

from streamlearn.columnar.arrays import Codes, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import BOOL, ITEM, NUMBER, STRING
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import Series
from streamlearn.contracts.output import Column, Columns
from streamlearn.features.schema.words import are_null
from streamlearn.text.folding import fold


def as_they_came(records: Records, entries: Codes) -> Coded:
    """Values as they came. Only those that are used are copied, since all get escaped."""
    found = np.flatnonzero(entries >= 0)
    used = entries[found].astype(np.int64)
    text = records.entry_text.take(used)
    kinds = records.entry_kind[used]
    index = np.full(len(entries), -1, np.int32)
    is_null = are_null(text) & ((kinds == NUMBER) | (np.diff(text.offsets) > 0))
    index[found] = np.where(is_null, -1, np.arange(len(used)))
    return Coded(text, kinds, index)


def included_fields(records: Records, wanted: list[str], events: Ints) -> Columns:
    columns = {}
    flat = None
    for name in wanted:
        same = [field for field in records.fields if fold(field) == fold(name)]
        inner = [field for field in records.fields if fold(field).startswith(fold(name) + ".")]
        marked = np.array([field in same for field in records.fields], bool)[records.entry_field]
        if len(same) < 2 and not inner and not (records.entry_kind[marked] == ITEM).any():
            columns[name] = as_they_came(records, records.find(marked)[events])
            continue
        flat = flat or records.take(events).dicts()
        spellings = [name, *same]
        columns[name] = Coded.of(
            [
                next((row[field] for field in spellings if field in row), None)
                if any(field in row for field in same)
                else {f[len(name) + 1 :]: row[f] for f in sorted(inner) if f in row} or None
                for row in flat
            ]
        )
    return columns


def derived_fields(derived: Mapping[str, Series], wanted: list[str], steps: Ints) -> Columns:
    columns: dict[str, Column] = {}
    for name in filter(derived.__contains__, wanted):
        series = derived[name]
        if series.type == "number" and series.large():
            columns[name] = Coded.of(series.tolist(), steps)
        elif series.type == "number":
            columns[name] = series.numbers()[steps]
        else:
            texts, index = series.coded()
            kinds = np.full(len(texts), BOOL if series.type == "flag" else STRING, np.int32)
            columns[name] = Coded(texts, kinds, index[steps].astype(np.int32))
    return columns
