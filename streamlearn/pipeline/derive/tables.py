"""One of the config's tables: takes its rows in, and shows them as they stand at each step."""

import copy
import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import NO_FLOATS, NO_INTS, Flags, Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import Series
from streamlearn.config.deployment import TableConfig
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.table import DELETED, Matches, NewRows
from streamlearn.pipeline.derive.row_store import (
    DELETES,
    HAS_NO_TIME,
    NONE,
    PackedRows,
    RowStore,
    RowStoreState,
)
from streamlearn.pipeline.derive.table_columns import TableColumns, TableColumnsState
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote, suggest
from streamlearn.toolkit.clock import Clock
from streamlearn.values.date_formats import DateFormats
from streamlearn.values.fields import Fields
from streamlearn.values.words import Words

log = logging.getLogger("streamlearn")

_ENOUGH_ROWS = 1000
_NO_RECORDS = Chunk.of([]).records


class TableCounts(msgspec.Struct):
    """Of the records that were read. The rest gave a row, or deleted one."""

    read: int = 0
    skipped: int = 0
    rejected: int = 0
    repeated: int = 0
    """Without `time`: the rows that replaced one with the same key."""


class TableState(msgspec.Struct):
    key: list[str]
    time: str | None
    columns: TableColumnsState
    date_formats: dict[str, str | None]
    counts: TableCounts
    clock: State
    example_key: str | None
    rows: RowStoreState | None
    """None if only windows use it."""


class _Pending(NamedTuple):
    """Rows that are accepted, and wait for their places among the events."""

    records: Records
    packed: PackedRows
    positions: Ints
    """Of the stream's record that each comes before."""

    def split(self, count: int) -> tuple["_Pending", "_Pending"]:
        first, rest = (
            _Pending(
                self.records,
                PackedRows._make(array[part] for array in self.packed),
                self.positions[part],
            )
            for part in (slice(count), slice(count, None))
        )
        return first, rest


_NO_ROWS = PackedRows(NO_INTS, np.zeros((0, 2), np.int64), NO_FLOATS, NO_INTS)
_NONE_PENDING = _Pending(_NO_RECORDS, _NO_ROWS, NO_INTS)


def _key_digests(key: Sequence[Series]) -> Ints:
    """A key is missing, with 0 for its second number, if any of its parts is."""
    digests = key[0].digests()
    for part in (each.digests() for each in key[1:]):
        is_present = (digests[:, 1] != 0) & (part[:, 1] != 0)
        digests = (digests * 0x2545F4914F6CDD1D + part | 1) * is_present[:, None]
    return digests


class KeyedTable:
    def __init__(self, config: TableConfig, settings: Settings) -> None:
        self.config = config
        self._settings = settings
        self._key = config.settings.key
        self._time = config.settings.time
        self._words = Words(settings.features.missing)
        self.columns = TableColumns(config, settings)
        self._dates = DateFormats(
            settings.features, [self._time] if self._time else [], may_stop=not config.is_posted
        )
        self.counts = TableCounts()
        self._clock = Clock(config.settings.keep)
        self.clear()

    def clear(self) -> None:
        is_stored = bool(self.config.prefixes or self.config.is_posted)
        self.store = RowStore(self._time is not None) if is_stored else None
        self.example_key: str | None = None
        self._pending = _NONE_PENDING

    def start_over(self) -> None:
        """For a run over the stream's history. Only the columns' types stay."""
        self.clear()
        self.counts = TableCounts()
        self._clock = Clock(self.config.settings.keep)

    def fields(self, records: Records, rows: Ints) -> Fields:
        return Fields(records, rows, self._dates, self._words)

    def look_ahead(self, records: Records) -> None:
        """Raises ConfigError if the first rows of its file lack a column that the config names."""
        present = set(map(fold, records.fields))
        for column, setting in self.config.required.items() if present else ():
            if fold(column) not in present:
                raise ConfigError(
                    f"{setting}: the table {self.config.name} has no column {column!r}. "
                    + suggest(column, [quote(field)[1:-1] for field in records.fields])
                )
        self.columns.look_ahead(records)
        self._dates.style = self.columns.style

    def take_in(self, chunk: Chunk, positions: Ints) -> dict[int, str]:
        """The rows wait for `at`. Returns why each that is rejected is."""
        records = chunk.records
        self._dates.note(records)
        is_read = np.ones(len(chunk), np.bool_)
        is_read[[*records.faults, *records.skipped]] = False
        fields = self.fields(records, np.where(is_read, np.arange(len(chunk)), -1))
        deletes = fields(DELETED).numbers() > 0
        self.columns.take_in(records, np.flatnonzero(is_read & ~deletes))
        key = list(map(fields, self._key))
        digests = _key_digests(key)
        faults = self._faults_in_values(fields, is_read & ~deletes)
        times, has_no_time = self._times(chunk, fields, is_read, deletes, faults)
        for row in np.flatnonzero(is_read & (digests[:, 1] == 0)).tolist():
            faults[row] = f"the row has no key, in {' and '.join(map(quote, self._key))}"
        faults |= records.faults
        faults = {row: faults[row] for row in sorted(faults.keys() - records.skipped)}
        is_read[list(faults)] = False
        rows = np.flatnonzero(is_read)
        marks = DELETES * deletes + HAS_NO_TIME * has_no_time
        packed = PackedRows(rows, digests[rows], times[rows], marks[rows])
        self._pending = _Pending(records, packed, positions[rows])
        if rows.size and self.example_key is None:
            self.example_key = ", ".join(part.text_at(rows[0])[:60] for part in key)
        self._count(chunk, faults)
        return faults

    def _faults_in_values(self, fields: Fields, is_a_row: Flags) -> dict[int, str]:
        faults: dict[int, str] = {}
        for name, derived in self.columns.derived().items():
            if derived.is_feature and derived.type != "category":
                (field := fields(name)).numbers()
                fix = f"give `{self.config.prefixes[0]}_{name}` a type in features.columns"
                faults |= {
                    row: f"column {quote(name)}: {quote(field.text_at(row))} {fault}. If it means "
                    f"none, list it in features.missing, or else {fix}"
                    for row, fault in field.faults.items()
                    if is_a_row[row]
                }
        return faults

    def _times(
        self, chunk: Chunk, fields: Fields, is_read: Flags, deletes: Flags, faults: dict[int, str]
    ) -> tuple[Floats, Flags]:
        """A deletion with no time of its own goes by its message's, if it has one."""
        if self._time is None:
            return np.full(len(chunk), np.nan), np.zeros(len(chunk), np.bool_)
        field = fields(self._time)
        texts, index = field.coded()
        dates = self._dates.parse(self._time, texts)
        times = np.append(dates.seconds, np.nan).take(index)
        has_no_time = deletes & (index < 0)
        for row in np.flatnonzero(is_read & np.isnan(times) & ~has_no_time).tolist():
            faults[row] = f"the row has no time, in {quote(self._time)}"
            if index[row] >= 0:
                fault = dates.faults.get(index[row], "is not a date")
                faults[row] = f"column {quote(self._time)}: {quote(texts[index[row]])} {fault}"
        return np.where(has_no_time, chunk.times(), times) if chunk.times else times, has_no_time

    def _count(self, chunk: Chunk, faults: dict[int, str]) -> None:
        counts = self.counts
        counts.read += len(chunk)
        counts.skipped += len(chunk.records.skipped)
        counts.rejected += len(faults)
        if not faults:
            return
        row, reason = next(iter(faults.items()))
        example = f"{chunk.origin(row)}: {reason}"
        if self.config.is_posted:
            return
        if self._settings.on_error == "stop":
            raise StreamlearnError(f"{example} (on_error: stop)")
        if _ENOUGH_ROWS <= counts.rejected == counts.read - counts.skipped:
            setting = self.config.required[self._key[0]]
            raise ConfigError(f"{setting}: every row so far was rejected, as at {example}")
        log.warning("Rejected a row of the table %s, at %s", self.config.name, example)

    def has_rows_before(self, position: int) -> bool:
        return bool(self._pending.positions.size and self._pending.positions[0] <= position)

    def at(self, positions: Ints, times: Floats, last_position: int) -> "TableAtSteps":
        """Stores the rows that come before that last position, and moves the clock.

        Each step has its record's position, and its event's time if it predicts one.
        """
        count = int(self._pending.positions.searchsorted(last_position, "right"))
        new, rest = self._pending.split(count)
        self._pending = rest if rest.positions.size else _NONE_PENDING
        before = positions.searchsorted(new.positions)
        now = np.append(self._clock.now, self._clock.advance(times).now)
        if self.store is None:
            return TableAtSteps(self, new, before, NO_FLOATS, NO_INTS, NO_FLOATS)
        horizons = np.fmax(now - self.config.settings.keep, -np.inf)
        if self.store.is_worth_copying:
            self.store.keep_needed(horizons[0], np.ones(len(self.columns.names), np.bool_))
        sizes = np.array([self.store.size])
        if count:
            dated = np.where(np.isnan(new.packed.times), now[before], new.packed.times)
            columns = self.columns.numbers_of(new.records.fields)
            sizes, repeated = self.store.add(new.records, columns, new.packed._replace(times=dated))
            self.counts.repeated += repeated
        if self._time is None:
            return TableAtSteps(self, new, before, NO_FLOATS, NO_INTS, NO_FLOATS)
        sizes = sizes[before.searchsorted(np.arange(times.size), "right")]
        times = np.where(np.isnan(times), np.fmin(now[1:], np.inf), times)
        return TableAtSteps(self, new, before, times, sizes, horizons[1:])

    def peek(self, times: Floats) -> "TableAtSteps":
        """A record with no time sees the newest rows."""
        if self._time is None or self.store is None:
            return TableAtSteps(self, _NONE_PENDING, NO_INTS, NO_FLOATS, NO_INTS, NO_FLOATS)
        sizes = np.full(times.size, self.store.size)
        horizons = np.full(times.size, self._horizon())
        return TableAtSteps(self, _NONE_PENDING, NO_INTS, np.fmin(times, np.inf), sizes, horizons)

    def _horizon(self) -> float:
        return float(np.fmax(self._clock.now - self.config.settings.keep, -np.inf))

    def figures(self) -> dict[str, int]:
        rows = {"rows": self.store.live_rows} if self.store else {}
        return rows | msgspec.structs.asdict(self.counts)

    def get_state(self) -> TableState:
        return TableState(
            list(map(fold, self._key)),
            self._time and fold(self._time),
            copy.deepcopy(self.columns.state),
            self._dates.get_state(),
            copy.copy(self.counts),
            self._clock.get_state(),
            self.example_key,
            self.store.get_state() if self.store else None,
        )

    def state_for_export(self) -> TableState:
        """With only what lookups need. The table is not used again."""
        self.example_key = None
        self.columns.for_export()
        if self.store:
            is_used = self.columns.are_looked_up() & bool(self.config.prefixes)
            self.store.keep_needed(self._horizon(), is_used)
        return self.get_state()

    def set_state(self, state: TableState) -> bool:
        """Returns False, and stays empty, if the config now needs what that state lacks."""
        is_alike = (state.key, state.time) == (
            list(map(fold, self._key)),
            self._time and fold(self._time),
        )
        if not (is_alike and self.columns.can_use(state.columns)) or (
            self.store and not state.rows
        ):
            return False
        self.columns.state = copy.deepcopy(state.columns)
        self._dates.style = self.columns.style
        self._dates.set_state(state.date_formats)
        self.counts = copy.copy(state.counts)
        self._clock.set_state(state.clock)
        self.example_key = state.example_key
        if self.store and state.rows:
            self.store.set_state(state.rows)
        return True


class TableAtSteps:
    """A `TableView`. Without `time`, it has no `times`, `sizes` or `horizons`."""

    def __init__(
        self,
        table: KeyedTable,
        new: _Pending,
        before: Ints,
        times: Floats,
        sizes: Ints,
        horizons: Floats,
    ) -> None:
        self._table = table
        self._new = new
        self._before = before
        self._as_of = times, sizes, horizons
        self.has_times = table.config.settings.time is not None

    def for_actions(self, step_of: Ints) -> "TableAtSteps":
        """For steps that are each one action of one of these steps."""
        times, sizes, horizons = self._as_of
        as_of = (times[step_of], sizes[step_of], horizons[step_of]) if times.size else self._as_of
        return TableAtSteps(self._table, self._new, step_of.searchsorted(self._before), *as_of)

    def new_rows(self) -> NewRows:
        packed = self._new.packed
        is_a_row = packed.marks & DELETES == 0
        fields = self._table.fields(self._new.records, packed.rows[is_a_row])
        key = list(map(fields, self._table.config.settings.key))
        return NewRows(self._before[is_a_row], key, packed.times[is_a_row], fields)

    def look_up(self, key: Sequence[Series]) -> Matches:
        table = self._table
        assert table.store
        places = table.store.find(_key_digests(key), *self._as_of)
        distinct, rows = np.unique(places, return_inverse=True)
        misses = int(distinct.size > 0 and distinct[0] == NONE)
        records = table.store.records(distinct[misses:], table.columns.names)
        fields = table.fields(records, rows - misses)
        types = {fold(name): derived.type for name, derived in table.columns.derived().items()}

        def column(name: str) -> Series:
            field = fields(name)
            field.type = types.get(fold(name), "category")
            return Series.of_flags(field.numbers() * 1.0) if field.type == "flag" else field

        return Matches(places != NONE, column, table.example_key)
