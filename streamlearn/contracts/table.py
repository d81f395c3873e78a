"""What a transform sees of one of the config's `tables`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.series import Series

DELETED = "__deleted"
"""A table's record in which this field is true deletes the row with its key."""


class TableUse(NamedTuple):
    """How a transform uses a table, so that the host can check the config.

    >>> TableUse("merchants", key=["merchant"], columns={"category": ""}, prefix="merchants").name
    'merchants'
    """

    name: str
    key: Sequence[str]
    """The event's fields that match the table's key."""
    columns: Mapping[str, str]
    """The table's columns that it needs, each with where its options name it."""
    prefix: str | None = None
    """Set if it looks rows up, and makes `<prefix>_<column>`. If not, it takes `new_rows`."""
    takes_all: bool = False
    """Whether it looks up every column."""
    needs_time: bool = False


class NewRows(NamedTuple):
    """The rows that came along with some steps, in order. Deletions are left out."""

    before: Ints
    """The step that each comes before. It is the number of steps for one that follows them all."""
    key: Sequence[Series]
    times: Floats
    """NaN if the table has no `time`."""
    column: Callable[[str], Series]


class Matches(NamedTuple):
    is_found: Flags
    column: Callable[[str], Series]
    """The values of each step's row."""
    example_key: str | None
    """One of the table's keys, for a message."""


class TableView(Protocol):
    """A table as it stands at each of some steps."""

    has_times: bool

    def new_rows(self) -> NewRows: ...

    def look_up(self, key: Sequence[Series]) -> Matches:
        """Each step's row, as it stood at the time of the step's event."""
