"""Input fields that are published as they came."""

import numpy as np

from streamlearn.columnar.arrays import Codes, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import ITEM, NUMBER
from streamlearn.columnar.records import Records
from streamlearn.contracts.output import Columns
from streamlearn.text.folding import fold


def as_they_came(records: Records, entries: Codes) -> Coded:
    """Values as they came. Only those that are used are copied, since all get escaped."""
    found = np.flatnonzero(entries >= 0)
    used = entries[found].astype(np.int64)
    text = records.entry_text.take(used)
    kinds = records.entry_kind[used]
    index = np.full(len(entries), -1, np.int32)
    index[found] = np.where((kinds == NUMBER) & (np.diff(text.offsets) == 0), -1, range(len(used)))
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
