"""Which feature each entry of a table stands for."""

import numpy as np

from streamlearn.columnar.arrays import Codes
from streamlearn.contracts.batch import Feature
from streamlearn.features.encode.expansion import HOUR, WEEKDAY
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import FLAG, NUMBER, Table


class Naming:
    """An entry is the feature `before[entry]`, and from row `switch[entry]` on `after[entry]`.

    It starts with all that needs no vocabulary: numbers, flags, hours and weekdays.
    """

    def __init__(self, table: Table, columns: Columns) -> None:
        self._numbers: dict[Feature, int] = {}
        self._number_columns: list[int] = []
        self.before = np.zeros(len(table.entry_type), np.int32)
        self._name_values(table, columns)
        self._name_calendar(table, columns)
        self.after = self.before.copy()
        self.switch = np.zeros(len(self.before), np.int64)

    def _name_values(self, table: Table, columns: Columns) -> None:
        is_valued = (table.entry_type == NUMBER) | (table.entry_type == FLAG)
        # By the cell's own type, since an event may have waited while its column's changed.
        valued = 2 * table.entry_column[is_valued] + table.entry_type[is_valued]
        is_used = np.zeros(2 * len(columns.names), np.bool_)
        is_used[valued] = True
        self.before[is_valued] = (np.cumsum(is_used) - 1).take(valued)
        for code in np.flatnonzero(is_used).tolist():
            column, kind = divmod(code, 2)
            is_number = kind == NUMBER
            self.number(Feature.of(columns.names[column], "number" if is_number else "flag"))
            self._number_columns.append(column if is_number else -1)

    def _name_calendar(self, table: Table, columns: Columns) -> None:
        for entry in np.flatnonzero(table.entry_type >= HOUR).tolist():
            part = "weekday" if table.entry_type[entry] == WEEKDAY else "hour"
            name = f"{columns.names[table.entry_column[entry]]}.{part}"
            self.before[entry] = self.number(Feature.of(name, "category", table.entry_text[entry]))

    def number(self, feature: Feature) -> int:
        return self._numbers.setdefault(feature, len(self._numbers))

    def numbers(self, features: list[Feature]) -> list[int]:
        known = self._numbers
        return [known.setdefault(feature, len(known)) for feature in features]

    def features(self) -> list[Feature]:
        return list(self._numbers)

    def number_columns(self) -> Codes:
        """For each feature, its column if it is a number, and otherwise -1."""
        found = np.full(len(self._numbers), -1, np.int32)
        found[: len(self._number_columns)] = self._number_columns
        return found
