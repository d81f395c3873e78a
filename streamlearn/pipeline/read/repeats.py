"""Skips a record that repeats a recent one in every field, as when a producer sends it again."""

import functools
from dataclasses import replace

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.read.rows import Rows
from streamlearn.pipeline.recent_digests import (
    DETAIL_BITS,
    NOTHING,
    RecentDigests,
    RecentDigestsState,
    digest_of,
    digests_of,
    mixed,
)

_RECORDS_REMEMBERED = 100_000
_DETAIL = (1 << DETAIL_BITS) - 1
# A message that is sent again gets a new one.
_SENT_AT = "_timestamp"


@kernel
def _record_digests(
    indptr: Ints,
    cells: Codes,
    entry_field: Codes,
    data: Bytes,
    offsets: Ints,
    names: Ints,
    accepted: Ints,
    ids: Codes,
) -> Ints:
    """A sum, so that the order of the fields does not matter. NOTHING for a row with no id."""
    by_entry = np.zeros(len(entry_field), np.int64)
    for entry in range(len(entry_field)):
        name = names[entry_field[entry]]
        if name != NOTHING and offsets[entry] < offsets[entry + 1]:
            text = digest_of(data, offsets[entry], offsets[entry + 1])
            by_entry[entry] = mixed(np.uint64(text + 3 * name))
    digests = np.zeros(len(ids), np.int64)
    for row in accepted:
        total = 0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += by_entry[np.uint32(cells[cell])]
        digests[row] = total if ids[row] >= 0 else NOTHING
    return digests


@functools.lru_cache(256)
def _name_digests(fields: tuple[str, ...]) -> Ints:
    digests = digests_of(Strings.of(fields))
    digests[[number for number, name in enumerate(fields) if name == _SENT_AT]] = NOTHING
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
        join = settings.label.join
        self._adds_labels_up = join is not None and join.settle == "sum"

    def skip(self, rows: Rows) -> Rows:
        if not self.is_on:
            return rows
        records = rows.chunk.records
        text = records.entry_text
        names = _name_digests(tuple(records.fields))
        digests = _record_digests(
            records.indptr,
            records.cells,
            records.entry_field,
            text.data,
            text.offsets,
            names,
            rows.accepted,
            rows.ids,
        )
        if rows.label_count and not self._adds_labels_up:
            # Only an id's latest label counts, since a label may be changed and changed back.
            labels = np.flatnonzero(rows.is_label)
            ids = digests_of(rows.keys_of(labels))
            digests[labels] = ids & ~_DETAIL | digests[labels] & _DETAIL
        is_repeat = self._recent.add(digests)
        if not (repeats := is_repeat.nonzero()[0].tolist()):
            return rows
        chunk = with_repeats(rows.chunk, frozenset(repeats))
        return msgspec.structs.replace(rows.leaving_out(is_repeat), chunk=chunk)

    def get_state(self) -> RecentDigestsState:
        return self._recent.get_state()

    def set_state(self, state: RecentDigestsState) -> None:
        self._recent.set_state(state)
