"""One column of values, as expressions and transforms take and give it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.columnar.keys import key_digests
from streamlearn.columnar.strings import Strings

SeriesType = Literal["number", "flag", "category"]
LARGEST_EXACT = 2**53
"""Of the whole numbers, in a float."""
LIST_MARK = "\x1f"
"""Stands before and after each item, in the text of a list."""
_NONE: dict[int, int] = {}


class Series:
    """Numbers or flags, in which NaN is missing; or texts, in which an index of -1 is.

    >>> Series.of_texts(["red", None, "red"]).tolist(), Series.of_flags([1, np.nan]).tolist()
    (['red', None, 'red'], [True, None])
    """

    is_exact = False
    """Whether letter case matters when its texts are compared."""

    def __init__(
        self,
        type: SeriesType,
        numbers: Floats | None = None,
        texts: Strings | None = None,
        index: Array | None = None,
        large: Mapping[int, int] | None = None,
    ) -> None:
        self._large: dict[int, int] = dict(large) if large else _NONE
        self.type = type
        self._numbers = numbers
        self._texts = texts
        self._index = index

    @classmethod
    def of_numbers(cls, numbers: Array | Sequence[float]) -> Series:
        """What is not finite is missing."""
        numbers = np.asarray(numbers, np.float64)
        return cls("number", np.where(np.isinf(numbers), np.nan, numbers))

    @classmethod
    def of_flags(cls, flags: Array | Sequence[float]) -> Series:
        return cls("flag", np.asarray(flags, np.float64))

    @classmethod
    def of_texts(cls, texts: Sequence[str | None] | pa.Array) -> Series:
        coded = pa.array(texts, pa.large_string()).dictionary_encode()
        index = coded.indices.fill_null(-1).to_numpy()
        return cls("category", None, Strings.of_arrow(coded.dictionary), index)

    def __len__(self) -> int:
        return len(self.numbers() if self._index is None else self._index)

    def numbers(self) -> Floats:
        return np.full(len(self), np.nan) if self._numbers is None else self._numbers

    def large(self) -> Mapping[int, int]:
        """By row, the whole numbers that `numbers` can only round."""
        return self._large

    def seconds(self) -> Floats:
        """The values as times, in seconds since 1970."""
        return self.numbers()

    def coded(self) -> tuple[Strings, Array]:
        """Texts, and which of them each value is."""
        if self._texts is not None and self._index is not None:
            return self._texts, self._index
        numbers = self.numbers()
        distinct, index = np.unique(numbers + 0.0, return_inverse=True)
        texts = pa.array(distinct != 0 if self.type == "flag" else distinct).cast(pa.large_string())
        spelled = Strings.of_arrow(texts)
        if large := self.large():
            index[list(large)] = len(spelled) + np.arange(len(large))
            spelled = Strings.concat([spelled, Strings.of(list(map(str, large.values())))])
        return spelled, np.where(np.isnan(numbers), -1, index)

    def take(self, rows: Ints) -> Series:
        """A row of -1 is missing."""
        numbers = np.append(self.numbers(), np.nan)[rows]
        large = {
            int(row): number
            for old, number in self.large().items()
            for row in np.flatnonzero(rows == old)
        }
        if self.type != "category":
            return Series(self.type, numbers, large=large)
        texts, index = self.coded()
        return Series(self.type, numbers, texts, np.append(index, -1)[rows], large)

    def arrow(self) -> pa.Array:
        """The values as text."""
        texts, index = self.coded()
        return texts.arrow(pa.large_string()).take(pa.array(index, mask=index < 0))

    def digests(self) -> Ints:
        """Two numbers for each value, which stand for it as a key. Both are 0 if it is missing."""
        texts, index = self.coded()
        return key_digests(texts, index.astype(np.int32))

    def tolist(self) -> list[float | bool | str | None]:
        if self.type == "category":
            return list(self.arrow().to_pylist())
        kind = bool if self.type == "flag" else float
        values = [kind(number) if number == number else None for number in self.numbers().tolist()]
        for row, number in self.large().items():
            values[row] = number
        return list(values)
