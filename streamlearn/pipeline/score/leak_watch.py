"""Looks for leaks among a stream's first labelled events."""

from collections import Counter

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats, Ints, row_of_cells, take_rows
from streamlearn.columnar.series import Series
from streamlearn.columnar.table import CATEGORY, Table
from streamlearn.pipeline.read import Columns
from streamlearn.values.leaks import Input, find_leaks

_EVENTS = 1000
_LONGEST_LEAD = 200
"""Of the commonest class over the next. Beyond it they are taken in turn, so that both come
from the same days, and a column that fills as time passes does not seem to tell them apart."""
_MOST_COLUMNS = 200


class LeakWatchState(msgspec.Struct):
    labels: Floats
    values: Floats
    leaks: list[JsonObject] | None


class LeakWatch:
    """Holds the events until there are enough, and from then on only what it found."""

    def __init__(self, is_regression: bool) -> None:
        self._is_regression = is_regression
        self._labels = np.zeros(0)
        self._values = np.zeros((0, 0))
        self._leaks: list[JsonObject] | None = None
        self._held: Counter[float] = Counter()

    def observe(self, table: Table, steps: Ints, labels: Floats, columns: Columns) -> None:
        """`steps` are those that are scored."""
        if self._leaks is not None or not (wanted := self._take(labels)):
            return
        values = _by_column(table, steps[wanted])
        width = max(values.shape[1], self._values.shape[1])
        self._values = np.concatenate([_widened(part, width) for part in (self._values, values)])
        self._labels = np.append(self._labels, labels[wanted])
        if len(self._labels) == _EVENTS:
            self._leaks = self.report(columns)
            self._labels, self._values = np.zeros(0), np.zeros((0, 0))

    def _take(self, labels: Floats) -> list[int]:
        """The places of the events to hold."""
        room = _EVENTS - len(self._labels)
        if self._is_regression:
            return list(range(min(room, len(labels))))
        wanted: list[int] = []
        too_far_ahead = self._too_far_ahead()
        for place, label in enumerate(labels.tolist()):
            if label != too_far_ahead:
                wanted.append(place)
                if len(wanted) == room:
                    break
                self._held[label] += 1
                too_far_ahead = self._too_far_ahead()
        return wanted

    def _too_far_ahead(self) -> float | None:
        first, second, *_ = *sorted(self._held.values(), reverse=True), 0, 0
        if first - second < _LONGEST_LEAD:
            return None
        return max(self._held, key=self._held.__getitem__)

    def report(self, columns: Columns) -> list[JsonObject]:
        if self._leaks is not None:
            return self._leaks
        inputs = [
            Input(columns.names[column], values, columns.types[column] in ("number", "flag"))
            for column, values in enumerate(self._values.T)
            if columns.types[column] not in ("ignore", "date") and column != columns.weight_column
        ]
        leaks = find_leaks(inputs, self._labels, self._is_regression)
        return [{"columns": leak.columns, "how": leak.how} for leak in leaks]

    def get_state(self) -> LeakWatchState:
        return LeakWatchState(self._labels, self._values, self._leaks)

    def set_state(self, state: LeakWatchState) -> None:
        self._labels = state.labels.copy()
        self._values = state.values.copy()
        self._leaks = state.leaks
        self._held = Counter(state.labels.tolist())


def _by_column(table: Table, rows: Ints) -> Floats:
    """A category stands for itself by its digest."""
    indptr, cells = take_rows(table.indptr, rows)
    entries = table.cells[cells].astype(np.int64)
    numbers = table.entry_number[entries]
    if len(texts := np.flatnonzero(table.entry_type[entries] >= CATEGORY)):
        spelled = table.entry_text.take(entries[texts])
        numbers[texts] = Series("category", None, spelled, np.arange(len(texts))).digests()[:, 0]
    columns = table.entry_column[entries]
    kept = columns < _MOST_COLUMNS
    values = np.full((rows.size, columns[kept].max(initial=-1) + 1), np.nan)
    values[row_of_cells(indptr)[kept], columns[kept]] = numbers[kept]
    return values


def _widened(values: Floats, width: int) -> Floats:
    if values.shape[1] == width:
        return values
    return np.hstack((values, np.full((len(values), width - values.shape[1]), np.nan)))
