"""The derive stage: the same steps, with the columns that transforms make."""

from streamlearn.pipeline.derive.cells import carried_notes
from streamlearn.pipeline.derive.ids import as_they_came, draws_of, published_ids
from streamlearn.pipeline.derive.stage import (
    Additions,
    DeriveSnapshot,
    DeriveStage,
    DeriveState,
    Given,
)
from streamlearn.pipeline.derive.tables import TableState

__all__ = [
    "Additions",
    "DeriveSnapshot",
    "DeriveStage",
    "DeriveState",
    "Given",
    "TableState",
    "as_they_came",
    "carried_notes",
    "draws_of",
    "published_ids",
]
