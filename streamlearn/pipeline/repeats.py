"""Skips a record that repeats a recent one in every field, as when a producer sends it again."""

from dataclasses import replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Codes, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.rows import Rows
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.labels.recent_digests import (
    DETAIL_BITS,
    NOTHING,
    RecentDigests,
    digests_of,
    mixed,
)
from streamlearn.labels.waiting_scheduler import ids_of

_RECORDS_REMEMBERED = 100_000
_DETAIL = (1 << DETAIL_BITS) - 1
# A message that is sent again gets a new one.
_SENT_AT = "_timestamp"


@lean_kernel
def _add_up_cells(
    indptr: Ints, cells: Codes, entry_field: Codes, names: Ints, texts: Ints, out: Ints
) -> None:
    """A sum, so that the order of the fields does not matter. `texts` is overwritten."""
    for entry in range(len(texts)):
        name = names[entry_field[entry]]
        is_counted = name != NOTHING and texts[entry] != NOTHING
        texts[entry] = mixed(np.uint64(texts[entry] + 3 * name)) if is_counted else np.uint64(0)
    for row in range(len(out)):
        total = 0
        for entry in cells[indptr[row] : indptr[row + 1]]:
            total += texts[np.uint32(entry)]
        out[row] = total


def record_digests(records: Records) -> Ints:
    names = digests_of(Strings.of(records.fields))
    names[[number for number, name in enumerate(records.fields) if name == _SENT_AT]] = NOTHING
    texts = digests_of(records.entry_text)
    texts[np.diff(records.entry_text.offsets) == 0] = NOTHING
    digests = np.empty(len(records), np.int64)
    _add_up_cells(records.indptr, records.cells, records.entry_field, names, texts, digests)
    return digests


def with_repeats(chunk: Chunk, repeats: frozenset[int]) -> Chunk:
    records = chunk.records
    marked = replace(
        records,
        faults={row: fault for row, fault in records.faults.items() if row not in repeats},
        skipped=records.skipped | repeats,
        repeated=records.repeated | repeats,
    )
    return replace(chunk, records=marked)


class Repeats:
    """Only a record with an id can be a repeat. Without one, two alike are two events."""

    def __init__(self, settings: Settings) -> None:
        http = settings.http
        remembered = http.remember if http and http.ingest else _RECORDS_REMEMBERED
        self.is_on = settings.id is not None
        self._recent = RecentDigests(remembered * self.is_on)

    def skip(self, rows: Rows) -> Rows:
        if not self.is_on:
            return rows
        digests = record_digests(rows.chunk.records)
        if len(labels := np.flatnonzero(rows.is_label)):
            # Only an id's latest label counts, since a label may be changed and changed back.
            ids = digests_of(ids_of(rows, labels))
            digests[labels] = ids & ~_DETAIL | digests[labels] & _DETAIL
        digests[~(rows.is_event | rows.is_label) | (rows.ids < 0)] = NOTHING
        is_repeat = self._recent.add(digests)
        if not is_repeat.any():
            return rows
        return replace(
            rows,
            chunk=with_repeats(rows.chunk, frozenset(np.flatnonzero(is_repeat).tolist())),
            is_event=rows.is_event & ~is_repeat,
            is_label=rows.is_label & ~is_repeat,
        )

    def get_state(self) -> State:
        return self._recent.get_state()

    def set_state(self, state: State) -> None:
        self._recent.set_state(state)
