"""Which feature each entry of a table stands for."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import NO_CODES, NO_INTS, Codes, Ints
from streamlearn.columnar.table import FLAG, NUMBER, UNUSED, Table
from streamlearn.contracts.batch import Feature
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.encode.expansion import HOUR, WEEKDAY
from streamlearn.pipeline.read import Columns

# Past this many, features that a batch does not hold would cost its learners more than they spare.
_MOST_KEPT = 256


@kernel
def _look_up(entry_column: Codes, entry_type: Codes, feature_of: Codes) -> tuple[Codes, bool, int]:
    """Each entry's feature; whether all numbers and flags have one; and a bit for each type seen.

    A cell goes by its own type, since an event may have waited while its column's changed.
    """
    features = np.zeros(len(entry_type), np.int32)
    is_complete = True
    types = 0
    for entry, type in enumerate(entry_type):
        if type != UNUSED:
            types |= 1 << type
        if type in (NUMBER, FLAG):
            code = 2 * entry_column[entry] + type
            features[entry] = feature_of[code] if code < len(feature_of) else -1
            is_complete &= features[entry] >= 0
    return features, is_complete, types


class ValueFeatures:
    """The features of the numbers and flags, which need no vocabulary.

    Batches share one tuple of them for as long as no other comes, so that learners can keep what
    they have worked out for it.
    """

    def __init__(self) -> None:
        self.features: tuple[Feature, ...] = ()
        self.number_columns = NO_CODES
        """For each feature, its column if it is a number, and otherwise -1."""
        self._names: list[str] = []
        self._feature_of = NO_CODES
        """By twice the column plus the type, or -1."""

    def look_up(self, table: Table, columns: Columns) -> tuple[Codes, int]:
        """Each entry's feature, if it is a number or a flag. And a bit for each type seen."""
        if self._names != columns.names:
            self._bind(NO_INTS, columns)
        features, is_complete, types = _look_up(
            table.entry_column, table.entry_type, self._feature_of
        )
        if is_complete:
            return features, types
        is_value = (table.entry_type == NUMBER) | (table.entry_type == FLAG)
        is_used = np.zeros(len(self._feature_of), np.bool_)
        is_used[2 * table.entry_column[is_value] + table.entry_type[is_value]] = True
        with_earlier = np.flatnonzero(is_used | (self._feature_of >= 0))
        self._bind(
            with_earlier if len(with_earlier) <= _MOST_KEPT else np.flatnonzero(is_used), columns
        )
        return self.look_up(table, columns)

    def _bind(self, codes: Ints, columns: Columns) -> None:
        self._names = list(columns.names)
        self._feature_of = np.full(2 * len(columns.names), -1, np.int32)
        self._feature_of[codes] = np.arange(len(codes))
        self.number_columns = np.where(codes % 2 == NUMBER, codes // 2, -1).astype(np.int32)
        self.features = tuple(
            Feature.of(columns.names[code // 2], "number" if code % 2 == NUMBER else "flag")
            for code in codes.tolist()
        )


class Naming:
    """An entry is the feature `before[entry]`, and from row `switch[entry]` on `after[entry]`."""

    def __init__(self, values: ValueFeatures, by_entry: Codes) -> None:
        self._values = values
        self._others: dict[Feature, int] = {}
        self.before = self.after = by_entry
        self.switch = np.zeros(by_entry.size, np.int64)

    def name_hours_and_weekdays(self, table: Table, columns: Columns) -> None:
        for entry in np.flatnonzero(table.entry_type >= HOUR).tolist():
            part = "weekday" if table.entry_type[entry] == WEEKDAY else "hour"
            name = f"{columns.names[table.entry_column[entry]]}.{part}"
            self.before[entry] = self.number(Feature.of(name, "category", table.entry_text[entry]))

    def number(self, feature: Feature) -> int:
        return len(self._values.features) + self._others.setdefault(feature, len(self._others))

    def numbers(self, features: list[Feature]) -> list[int]:
        others = self._others
        first = len(self._values.features)
        return [first + others.setdefault(feature, len(others)) for feature in features]

    def features(self) -> Sequence[Feature]:
        return [*self._values.features, *self._others] if self._others else self._values.features

    def number_columns(self) -> Codes:
        """For each feature, its column if it is a number, and otherwise -1."""
        return np.append(self._values.number_columns, np.full(len(self._others), -1, np.int32))
