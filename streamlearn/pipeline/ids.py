"""Events' ids, as they are published."""

from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import NUMBER
from streamlearn.columnar.strings import Strings
from streamlearn.pipeline.passed_fields import as_they_came
from streamlearn.pipeline.steps import Steps
from streamlearn.transforms.cells import carried_notes, note_cells

ID_NOTE = "\0id"
"""The column in which an id waits with its event."""


def published_ids(steps: Steps, has_id_field: bool) -> Coded | Ints:
    """For each step that predicts. Without an id field, they are positions."""
    chunk = steps.rows.chunk
    events = steps.row[steps.predicting]
    if has_id_field:
        return as_they_came(chunk.records, steps.rows.ids[events])
    if chunk.ids:
        return Coded.of_text(chunk.ids(), events)
    return steps.before.read + events + (0 if chunk.moved is None else chunk.moved[events])


def with_ids(steps: Steps, has_id_field: bool) -> Steps:
    """Gives every step its event's id. A note holds the id's kind, as a digit, and its text."""
    ids = published_ids(steps, has_id_field)
    if isinstance(ids, Coded):
        texts = [
            b"%d%s" % pair for pair in zip(ids.kinds.tolist(), ids.text.bytes_list(), strict=True)
        ]
        own = [b"" if index < 0 else texts[index] for index in ids.index.tolist()]
    else:
        own = [b"%d%d" % (NUMBER, position) for position in ids.tolist()]
    by_step = np.where(steps.predict, np.cumsum(steps.predict), 0)
    notes = Strings.of_bytes([b"", *own]).take(by_step)
    column = steps.rows.columns.derived[ID_NOTE]
    source = np.where(steps.predicted_at < len(steps), steps.predicted_at, -1)
    carried = carried_notes(notes, source, steps.table, column)
    starts = carried.offsets[:-1]
    ends = carried.offsets[1:]
    coded = Coded(
        Strings.of_spans(carried.data, np.minimum(starts + 1, ends), ends),
        np.append(carried.data, 0).take(starts).astype(np.int32) - ord("0"),
        np.where(ends > starts, np.arange(len(steps)), -1).astype(np.int32),
    )
    return replace(
        steps, ids=coded, notes=[note_cells(notes, column)] if steps.left_waiting else ()
    )
