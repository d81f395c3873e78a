"""The derive stage: the same steps, with the columns that transforms make."""

from streamlearn.pipeline.derive.cells import carried_notes, no_notes, notes_table
from streamlearn.pipeline.derive.ids import ID_NOTE, as_they_came, draws_of, published_ids
from streamlearn.pipeline.derive.partitioned import NO_KEY, ByPartition
from streamlearn.pipeline.derive.per_record import TransformState
from streamlearn.pipeline.derive.stage import (
    Additions,
    DeriveSnapshot,
    DeriveStage,
    DeriveState,
    Given,
)
from streamlearn.pipeline.derive.tables import TableState

__all__ = [
    "ID_NOTE",
    "NO_KEY",
    "Additions",
    "ByPartition",
    "DeriveSnapshot",
    "DeriveStage",
    "DeriveState",
    "Given",
    "TableState",
    "TransformState",
    "as_they_came",
    "carried_notes",
    "draws_of",
    "no_notes",
    "notes_table",
    "published_ids",
]
