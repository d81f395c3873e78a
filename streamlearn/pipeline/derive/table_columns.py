"""The columns of a table, typed from their first values as the events' columns are."""

import logging

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Codes, Flags, Ints
from streamlearn.columnar.records import Records
from streamlearn.config.deployment import TableConfig
from streamlearn.config.settings import Features, Settings
from streamlearn.contracts.table import DELETED
from streamlearn.contracts.transform import Derived
from streamlearn.pipeline.derive.row_store import NONE
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import column_types
from streamlearn.values.column_types import ENOUGH_VALUES, STRETCH, Form, Values
from streamlearn.values.words import Words

log = logging.getLogger("streamlearn")


class TableColumn(msgspec.Struct):
    name: str
    type: str = "auto"
    holds_numbers: bool = False
    is_settled: bool = False
    texts: list[str] = []
    """Its first values, until it is settled."""
    forms: list[str] = []


class TableColumnsState(msgspec.Struct):
    columns: dict[str, TableColumn]
    """By their folded names, in the order of their numbers."""
    kept: list[str] | None
    style: dict[str, str]


class TableColumns:
    """A file can be read again, so only the columns that are looked up are kept of it."""

    def __init__(self, config: TableConfig, settings: Settings) -> None:
        self._config = config
        self._features = settings.features
        self._limit = settings.limits.fields
        self._words = Words(settings.features.missing)
        self._declared = {fold(name): kind for name, kind in settings.features.columns.items()}
        table = config.settings
        self._not_by_default = {*map(fold, [*table.key, table.time or DELETED]), DELETED}
        is_partial = config.is_snapshot or not (config.prefixes or config.is_posted)
        self.state = TableColumnsState({}, config.looked_up if is_partial else None, {})

    def can_use(self, state: TableColumnsState) -> bool:
        """Whether it holds all that the config now looks up."""
        wanted = self._config.looked_up
        if state.kept is None:
            return (
                self._not_by_default.intersection(wanted or ()) <= state.columns.keys()
                or self._config.is_posted
            )
        return wanted is not None and set(wanted) <= set(state.kept)

    @property
    def style(self) -> Features:
        """How its numbers and dates are written."""
        return self._features.model_copy(update=self.state.style)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.state.columns.values()]

    def numbers_of(self, fields: list[str]) -> Codes:
        """NONE for a field that is not kept."""
        numbers = {name: number for number, name in enumerate(self.state.columns)}
        return np.array([numbers.get(fold(field), NONE) for field in fields], np.int32)

    def are_looked_up(self) -> Flags:
        wanted = self._config.looked_up
        return np.array([wanted is None or name in wanted for name in self.state.columns], np.bool_)

    def _is_kept(self, name: str) -> bool:
        if name in self.state.columns:
            return True
        if self.state.kept is not None:
            return name in self.state.kept
        is_named = any(name in map(fold, use.columns) for use in self._config.uses if use.prefix)
        has_room = len(self.state.columns) < self._limit
        return is_named or (has_room and name not in self._not_by_default)

    def look_ahead(self, records: Records) -> None:
        """With the first rows of its file, before any is taken in."""
        rows = np.setdiff1d(np.arange(len(records)), [*records.faults, *records.skipped])
        everything = np.ones(len(records.fields), np.bool_)
        by_name = self._values_in(records, rows[:STRETCH], everything)
        parsed = [
            values
            for name, values in by_name.items()
            if column_types.type_of(name, values, True).type in ("number", "date")
        ]
        chosen = self._features.model_fields_set
        chosen = chosen | {"decimal", "thousands"} if chosen & {"decimal", "thousands"} else chosen
        style = column_types.style_of(parsed)
        self.state.style = {key: mark for key, mark in style.items() if key not in chosen}
        for name, values in by_name.items():
            if self._is_kept(fold(name)) and (
                self._config.is_snapshot or len(values) >= ENOUGH_VALUES
            ):
                column = self.state.columns.setdefault(fold(name), TableColumn(name))
                if not column.is_settled:
                    self._judge(column, values, is_final=True)

    def take_in(self, records: Records, rows: Ints) -> None:
        columns = self.state.columns
        is_open = np.zeros(len(records.fields), np.bool_)
        for number, field in enumerate(records.fields):
            if self._is_kept(fold(field)):
                is_open[number] = not columns.setdefault(fold(field), TableColumn(field)).is_settled
        if not is_open.any():
            return
        for name, more in self._values_in(records, rows, is_open).items():
            column = columns[fold(name)]
            column.texts = (column.texts + more.texts)[:STRETCH]
            column.forms = (column.forms + [form.name for form in more.forms])[:STRETCH]
            values = Values(column.texts, [Form[form] for form in column.forms])
            self._judge(column, values, is_final=len(values) == STRETCH)

    def _values_in(self, records: Records, rows: Ints, is_wanted: Flags) -> dict[str, Values]:
        by_name: dict[str, Values] = {}
        for cell in column_types.values_in(records, rows, is_wanted, self._words):
            values = by_name.setdefault(cell.name, Values())
            values.texts.append(cell.text)
            values.forms.append(cell.form)
        return by_name

    def _judge(self, column: TableColumn, values: Values, is_final: bool) -> None:
        # A column of a table with few rows has few values, which are no ids for being different.
        column.type, reason = column_types.type_of(column.name, values, len(values) >= STRETCH)
        column.holds_numbers = column_types.type_of(column.name, values, False).type == "number"
        if is_final:
            column.is_settled, column.texts, column.forms = True, [], []
        if is_final and column.type == "ignore" and not self._declared_type(column):
            log.info(
                "The column %s of the table %s %s. So it is not learned from.",
                quote(column.name),
                self._config.name,
                reason,
            )

    def _declared_type(self, column: TableColumn) -> str | None:
        names = (fold(f"{prefix}_{column.name}") for prefix in self._config.prefixes)
        kinds = [self._declared.get(name, "auto") for name in names]
        return next((kind for kind in kinds if kind != "auto"), None)

    def derived(self) -> dict[str, Derived]:
        """The columns that are looked up, by their names as the config spells them."""
        described = {}
        pairs = zip(self.state.columns.items(), self.are_looked_up(), strict=True)
        for (name, column), is_looked_up in pairs:
            kind = self._declared_type(column) or column.type
            is_unused = kind in ("ignore", "date", "auto")
            is_number = kind == "number" or (is_unused and column.holds_numbers)
            if kind == "flag" or (is_unused and column.type == "flag"):
                derived = Derived("flag")
            else:
                derived = Derived("number" if is_number else "category")
            if is_looked_up:
                spelling = self._config.spellings.get(name, column.name)
                described[spelling] = derived._replace(is_feature=not is_unused)
        return described

    def for_export(self) -> None:
        """Forgets the values that it has yet to settle on."""
        for column in self.state.columns.values():
            column.texts, column.forms = [], []
