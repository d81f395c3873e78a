"""A chunk's records once typed."""

from dataclasses import dataclass

from streamlearn.columnar.arrays import Codes, Flags, Floats
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import Table


@dataclass(frozen=True)
class Rows:
    """Each row is an event, a label record, rejected or skipped."""

    chunk: Chunk
    table: Table
    is_event: Flags
    is_label: Flags
    faults: dict[int, str]
    """Why each rejected row is rejected, in order."""
    labels: Floats
    """A class number or a regression target, or NaN."""
    ids: Codes
    """The entry in `chunk.records` that holds the id, or -1."""
    times: Floats
    """Seconds since 1970, or NaN. They are read only if a later stage needs them."""
    columns: Columns
    classes: Classes
    unnamed: tuple[int, ...]
    """Classes that nobody could name before these rows, so that they cannot be predicted."""

    def __len__(self) -> int:
        return len(self.chunk)
