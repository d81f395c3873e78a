"""Events' ids, as they are published."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Floats, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.kinds import JSON_KINDS, NUMBER, spelled
from streamlearn.columnar.records import Records
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.derive.cells import carried_notes
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.recent_digests import digests_of
from streamlearn.pipeline.schedule import Notes
from streamlearn.values.words import MISSING, NULLS, WordTable, meaning_of_entry

ID_NOTE = "\0id"
"""The column in which an id waits with its event."""


@kernel
def _present_values(
    data: Bytes, offsets: Ints, kinds: Codes, entries: Codes, nulls: WordTable
) -> tuple[Bytes, Ints, Codes, Codes]:
    size = 0
    for entry in entries:
        size += offsets[entry + 1] - offsets[entry] if entry >= 0 else 0
    out = np.empty(size, np.uint8)
    out_offsets = np.zeros(len(entries) + 1, np.int64)
    out_kinds = np.empty(len(entries), np.int32)
    index = np.full(len(entries), -1, np.int32)
    count = 0
    for row, entry in enumerate(entries):
        if entry < 0:
            continue
        start, end = offsets[entry], offsets[entry + 1]
        is_empty_text = start == end and kinds[entry] != NUMBER
        if is_empty_text or meaning_of_entry(data, start, end, kinds[entry], nulls) != MISSING:
            out_offsets[count + 1] = copy_bytes(data, start, end, out, out_offsets[count])
            out_kinds[count] = kinds[entry]
            index[row] = count
            count += 1
    return out[: out_offsets[count]], out_offsets[: count + 1], out_kinds[:count], index


def as_they_came(records: Records, entries: Codes) -> Coded:
    """The values of some entries. Only those that are used are copied, since all get escaped."""
    text = records.entry_text
    data, offsets, kinds, index = _present_values(
        text.data, text.offsets, records.entry_kind, entries, NULLS
    )
    if records.has_binary:
        return Coded(spelled(Strings(data, offsets), kinds), JSON_KINDS[kinds], index)
    return Coded(Strings(data, offsets), kinds, index)


def published_ids(rows: Rows, steps: Steps, has_id_field: bool) -> Coded | Ints:
    """For each step that predicts. Without an id field, they are positions."""
    chunk = rows.chunk
    events = steps.row[steps.predicted_steps]
    if has_id_field:
        return as_they_came(chunk.records, rows.ids[events])
    if chunk.ids:
        return Coded.of_text(chunk.ids(), events)
    return steps.before.read + events + (0 if chunk.moved is None else chunk.moved[events])


def draws_of(
    rows: Rows, steps: Steps, has_id_field: bool, goes_by_position: bool, salt: str | None = None
) -> Floats:
    """For each step that predicts, a number from 0 to 1 that looks random, from its event's id.

    An event with no id goes by its position. One that is only asked about has none, and gets NaN.
    """
    positions = steps.before.read + steps.row[steps.predicted_steps]
    ids = published_ids(rows, steps, has_id_field)
    texts = canonical_keys(ids.text, ids.index) if isinstance(ids, Coded) else None
    has_id = np.zeros(positions.size, np.bool_) if texts is None else np.diff(texts.offsets) > 0
    digests = np.zeros(positions.size, np.int64) if texts is None else digests_of(texts)
    if not has_id.all():
        digests = np.where(has_id, digests, _digests_of_numbers(positions))
    if salt is not None:
        digests = _digests_of_numbers(digests ^ digests_of(Strings.of([salt])))
    draws = (digests.view(np.uint64) >> 11) / 2.0**53
    return np.where(has_id | goes_by_position, draws, np.nan)


def _digests_of_numbers(numbers: Ints) -> Ints:
    return digests_of(Strings(numbers.view(np.uint8), 8 * np.arange(numbers.size + 1)))


def ids_of_steps(rows: Rows, steps: Steps, has_id_field: bool) -> tuple[Coded, Notes]:
    """The id of each step's event, and notes that keep it: its kind as a digit, then its text."""
    ids = published_ids(rows, steps, has_id_field)
    if isinstance(ids, Coded):
        texts = [
            b"%d%s" % pair for pair in zip(ids.kinds.tolist(), ids.text.bytes_list(), strict=True)
        ]
        by_event = [b"" if index < 0 else texts[index] for index in ids.index.tolist()]
    else:
        by_event = [b"%d%d" % (NUMBER, position) for position in ids.tolist()]
    by_step = np.where(steps.is_predicted, np.cumsum(steps.is_predicted), 0)
    notes = Notes(rows.columns.derived[ID_NOTE], Strings.of_bytes([b"", *by_event]).take(by_step))
    carried = carried_notes(notes.texts, steps, notes.column)
    starts = carried.offsets[:-1]
    ends = carried.offsets[1:]
    coded = Coded(
        Strings.of_spans(carried.data, np.minimum(starts + 1, ends), ends),
        np.append(carried.data, 0).take(starts).astype(np.int32) - ord("0"),
        np.where(ends > starts, np.arange(steps.size), -1).astype(np.int32),
    )
    return coded, notes
