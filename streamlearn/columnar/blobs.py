"""Byte strings that may be null, left where they lie in a buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast, overload

import numpy as np

from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.strings import Strings

Item = TypeVar("Item")
NULL = -1


@dataclass(frozen=True, eq=False)
class Blobs(Sequence[bytes | None]):
    data: Bytes
    starts: Ints
    lengths: Ints
    """NULL for a null."""

    @classmethod
    def of(cls, items: Sequence[bytes | None] | Strings) -> Blobs:
        if isinstance(items, Blobs):
            return items
        if isinstance(items, Strings):
            return cls(items.data, items.offsets[:-1], np.diff(items.offsets))
        strings = Strings.of_bytes([item or b"" for item in items])
        is_null = np.array([item is None for item in items], np.bool_)
        return cls(
            strings.data, strings.offsets[:-1], np.where(is_null, NULL, np.diff(strings.offsets))
        )

    @classmethod
    def concat(cls, parts: Sequence[Blobs]) -> Blobs:
        """With only the bytes that they use."""
        if len(parts) == 1:
            strings, lengths = parts[0].strings(), parts[0].lengths
        else:
            strings = Strings.concat([part.strings() for part in parts])
            lengths = np.concatenate([part.lengths for part in parts])
        return cls(strings.data, strings.offsets[:-1], lengths)

    def strings(self) -> Strings:
        """A null is empty."""
        return Strings.of_spans(self.data, self.starts, self.ends)

    @property
    def ends(self) -> Ints:
        return self.starts + np.maximum(self.lengths, 0)

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, index: int) -> bytes | None: ...
    @overload
    def __getitem__(self, index: slice) -> Blobs: ...
    def __getitem__(self, index: int | slice) -> Blobs | bytes | None:
        if isinstance(index, slice):
            return Blobs(self.data, self.starts[index], self.lengths[index])
        length = self.lengths[index]
        return None if length == NULL else self.data[self.starts[index] :][:length].tobytes()

    def __iter__(self) -> Iterator[bytes | None]:
        items: list[bytes | None] = [*self.strings().bytes_list()]
        for row in np.flatnonzero(self.lengths == NULL).tolist():
            items[row] = None
        return iter(items)

    def take(self, rows: Ints) -> Blobs:
        return Blobs(self.data, self.starts[rows], self.lengths[rows])


def pick(items: Sequence[Item], rows: Ints) -> Sequence[Item]:
    """The chosen items, with no Python for each where that can be spared."""
    if len(rows) == len(items) and (np.diff(rows) == 1).all():
        return items
    if isinstance(items, Blobs | Strings):
        return cast(Sequence[Item], items.take(rows))
    return [items[row] for row in rows.tolist()]
