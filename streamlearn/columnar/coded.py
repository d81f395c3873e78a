"""A column of output whose rows share their values."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Array, Codes, Ints
from streamlearn.columnar.kinds import NUMBER, STRING
from streamlearn.columnar.records import json_value
from streamlearn.columnar.strings import Strings

_IMMUTABLE = (str, int, float, bool, type(None))


class Coded(msgspec.Struct, frozen=True):
    """A column whose rows point at shared values, or hold -1 for null.

    A value of the kind STRING is plain text. Any other is already JSON.

    >>> Coded.of(["ham", "spam"], np.array([1, 1, -1, 0])).tolist()
    ['spam', 'spam', None, 'ham']
    """

    text: Strings
    kinds: Codes
    index: Codes
    values: Sequence[Json] | None = None
    """The same as Python has them, if they are at hand."""

    @classmethod
    def of(cls, values: Sequence[Json], index: Array | None = None) -> Coded:
        """From JSON values: one for each row, unless `index` picks among them."""
        plain = [isinstance(value, str) for value in values]
        text = [v.encode() if isinstance(v, str) else msgspec.json.encode(v) for v in values]
        index = np.arange(len(values)) if index is None else index
        is_null = np.array([value is None for value in values] + [True])
        return cls(
            Strings.of_bytes(text),
            np.where(plain, STRING, NUMBER).astype(np.int32),
            np.where(is_null.take(index), -1, index).astype(np.int32),
            list(values) if all(type(value) in _IMMUTABLE for value in values) else None,
        )

    def at(self, index: Codes) -> Coded:
        """The same values, for other rows."""
        return Coded(self.text, self.kinds, index, self.values)

    @classmethod
    def of_text(cls, texts: Sequence[str], index: Ints) -> Coded:
        return cls(Strings.of(texts), np.full(len(texts), STRING, np.int32), index.astype(np.int32))

    def tolist(self) -> list[Json]:
        values = self.values
        if values is None:
            values = list(map(json_value, self.kinds.tolist(), self.text.tolist()))
        return list(map([*values, None].__getitem__, self.index.tolist()))
