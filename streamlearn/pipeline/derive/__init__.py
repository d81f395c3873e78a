"""The derive stage: the same steps, with the columns that transforms make."""

from streamlearn.pipeline.derive.ids import as_they_came, published_ids
from streamlearn.pipeline.derive.stage import Additions, DeriveSnapshot, DeriveStage, DeriveState

__all__ = [
    "Additions",
    "DeriveSnapshot",
    "DeriveStage",
    "DeriveState",
    "as_they_came",
    "published_ids",
]
