"""What a sink is given to publish."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.coded import Coded

Column = Coded | Floats | Ints
"""A NaN among floats is null."""
Columns = Mapping[str, "Column | Columns"]


class Output:
    """Records on their way to a sink. Call `dicts()` to read them.

    >>> Output(2, {"id": np.array([7, 8]), "score": np.array([0.5, np.nan])}).dicts()
    [{'id': 7, 'score': 0.5}, {'id': 8, 'score': None}]
    """

    def __init__(
        self,
        count: int,
        columns: Columns | None = None,
        rows: Sequence[JsonObject] = (),
        header: Sequence[str] = (),
        keys: Sequence[bytes | None] | None = None,
        partitions: Sequence[int] | None = None,
        refuse: Callable[[Mapping[int, str]], Output] | None = None,
        headers: Sequence[bytes | None] | None = None,
    ) -> None:
        self._count = count
        self._rows = rows
        self.columns = columns
        """The records by column, when they were made that way."""
        self.header = header
        """Otherwise, every field that a record of this stream may have."""
        self.keys = keys
        """The key of the message behind each record, if the source has keys."""
        self.partitions = partitions
        self.headers = headers
        """Those of the message behind each record, in Kafka's own encoding."""
        self.refuse = refuse
        """For the host: makes dead letters of the events behind some rows."""

    def __len__(self) -> int:
        return self._count

    def dicts(self) -> list[JsonObject]:
        return list(self._rows) if self.columns is None else _dicts(self.columns)


def _dicts(columns: Columns) -> list[JsonObject]:
    rows = zip(*map(_values_of, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _values_of(column: Column | Columns) -> list[Json]:
    match column:
        case Coded():
            return column.tolist()
        case np.ndarray():
            return [None if value != value else value for value in column.tolist()]
    return _dicts(column)
