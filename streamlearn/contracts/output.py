"""What a sink is given to publish."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from streamlearn.contracts.arrays import Codes, Floats, Ints
from streamlearn.contracts.flatten import NUMBER, STRING
from streamlearn.contracts.records import json_value
from streamlearn.contracts.strings import Strings


@dataclass(frozen=True)
class Coded:
    """A column whose rows point at shared values, or hold -1 for null.

    A value of the kind STRING is plain text. Any other is already JSON.
    """

    text: Strings
    kinds: Codes
    index: Codes

    @classmethod
    def of(cls, values: Sequence[Any], index: Any = None) -> Coded:
        """From JSON values: one for each row, unless `index` picks among them."""
        plain = [isinstance(value, str) for value in values]
        text = [v.encode() if isinstance(v, str) else msgspec.json.encode(v) for v in values]
        index = np.arange(len(values)) if index is None else index
        is_null = np.array([value is None for value in values] + [True])
        return cls(
            Strings.of_bytes(text),
            np.where(plain, STRING, NUMBER).astype(np.int32),
            np.where(is_null.take(index), -1, index).astype(np.int32),
        )

    @classmethod
    def of_text(cls, texts: Sequence[str], index: Ints) -> Coded:
        return cls(Strings.of(texts), np.full(len(texts), STRING, np.int32), index.astype(np.int32))

    def tolist(self) -> list[Any]:
        used, index = np.unique(self.index, return_inverse=True)
        entries = used[used >= 0].astype(np.int64)
        values = map(json_value, self.kinds[entries].tolist(), self.text.take(entries).tolist())
        padded = [None] * (len(used) - len(entries)) + list(values)
        return [padded[number] for number in index.tolist()]


Column = Coded | Floats | Ints
"""A NaN among floats is null."""
Columns = Mapping[str, "Column | Columns"]


class Output:
    """Records on their way to a sink. Call `dicts()` to read them."""

    def __init__(
        self,
        count: int,
        columns: Columns | None = None,
        rows: Sequence[dict[str, Any]] = (),
        header: Sequence[str] = (),
        keys: Sequence[bytes | None] | None = None,
        partitions: Sequence[int] | None = None,
        refuse: Callable[[Mapping[int, str]], Output] | None = None,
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
        self.refuse = refuse
        """For the host: makes dead letters of the events behind some rows."""

    def __len__(self) -> int:
        return self._count

    def dicts(self) -> list[dict[str, Any]]:
        return list(self._rows) if self.columns is None else _dicts(self.columns)


def _dicts(columns: Columns) -> list[dict[str, Any]]:
    lists = [
        _dicts(column)
        if isinstance(column, Mapping)
        else [None if value != value else value for value in column.tolist()]
        for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
