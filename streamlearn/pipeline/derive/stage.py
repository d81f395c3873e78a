"""Runs the derive stage: gives each transform the steps, and adds what it makes to them."""

import copy
import functools
import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import cast

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject, X, Y
from streamlearn.columnar.arrays import NO_FLAGS, NO_FLOATS, NO_INTS, Flags, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment, Factory
from streamlearn.config.repartitions import key_of, repartitions
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.transform import BatchTransform, Derived, Events
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline import saved_model
from streamlearn.pipeline.derive.cells import DerivedCells, carried_notes
from streamlearn.pipeline.derive.ids import ID_NOTE, ids_of_steps
from streamlearn.pipeline.derive.partitioned import ByPartition, partitions_of
from streamlearn.pipeline.derive.per_record import (
    PerRecord,
    RecordTransform,
    TransformState,
    as_columns,
)
from streamlearn.pipeline.derive.tables import KeyedTable, TableAtSteps, TableState
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.pipeline.saved_model import SavedModel
from streamlearn.pipeline.schedule import Notes
from streamlearn.pipeline.two_cores import FEWEST_STEPS, both
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values.fields import Field, Fields
from streamlearn.values.words import Words

log = logging.getLogger("streamlearn")
_NO_HISTORY = "%s is new or changed, so it starts with no history."
Transform = BatchTransform | PerRecord
DeriveState = dict[str, TransformState]
"""By a digest of each transform's options."""
Given = Callable[[str], Series | None]
"""A column by its name, or None if that is just a field of the input."""


class Additions(msgspec.Struct):
    """What the stage has made for some steps, besides their cells."""

    columns: dict[str, Series] = {}
    """They hold values at the steps that predict."""
    notes: list[Notes] = []
    """To be kept with the events that wait."""
    ids: Coded | None = None
    """Each step's event's id, if outcomes are wanted."""
    tables: dict[str, TableAtSteps] = {}

    def carry(self, steps: Steps, column: int, notes: Strings) -> Strings:
        self.notes += [Notes(column, notes)]
        return carried_notes(notes, steps, column)


class DeriveSnapshot(msgspec.Struct, frozen=True):
    columns: Mapping[str, Derived]
    """Those that are known before any input."""
    counts: list[JsonObject]
    """Each transform's type, and what it holds."""
    tables: dict[str, dict[str, int]]
    """What each holds, and what became of its records."""
    inputs: dict[str, list[str]]
    """For each of `columns`, the input's fields that it comes of."""


class _Turns:
    """Some transforms in order. One that need not wait for the one before is that one's partner."""

    def __init__(
        self,
        transforms: Mapping[str, Transform],
        identities: Iterable[str],
        but_for: Collection[str] = (),
    ) -> None:
        self._cells: DerivedCells | None = None
        self.pairs: list[tuple[str, str | None]] = []
        pairs = self.pairs
        for identity in (each for each in identities if each not in but_for):
            transform = transforms[identity]
            previous = transforms[pairs[-1][0]] if pairs and pairs[-1][1] is None else None
            if (
                isinstance(previous, BatchTransform)
                and isinstance(transform, BatchTransform)
                and previous.is_thread_safe
                and transform.is_thread_safe
                and set(previous.gives).isdisjoint(transform.reads)
            ):
                pairs[-1] = pairs[-1][0], identity
            else:
                pairs.append((identity, None))
        self.singles = [(each, None) for pair in pairs for each in pair if each is not None]

    def with_cells(self, steps: Steps, derived: Mapping[str, Series], columns: Columns) -> Steps:
        names = list(derived)
        cells = self._cells
        if not (cells and cells.fits(names, columns)):
            cells = DerivedCells(names, columns)
            self._cells = None if columns.is_temporary else cells
        return msgspec.structs.replace(steps, table=cells.added_to(steps, derived))


class DeriveStage:
    """Owns the tables, the windows and other transforms.

    It comes after scheduling, so that a transform sees each label at the step where it became
    known. An event that waits keeps the values that it was predicted with.
    """

    def __init__(self, deployment: Deployment, keeps_ids: bool) -> None:
        self._keeps_ids = keeps_ids
        self._settings = deployment.settings
        self._words = Words(self._settings.features.missing)
        self._factories: dict[str, Factory[object]] = {}
        self.transforms: dict[str, Transform] = {}
        for factory in deployment.transforms:
            identity = _identity(factory)
            while identity in self._factories:
                identity += "+"
            self._factories[identity] = factory
            self.transforms[identity] = _built(factory)
        identities = list(self.transforms)
        self._of_actions = [identities[number] for number in deployment.action_transforms]
        """Those that read a bandit's action, and so run for each that is on offer."""
        self._event_turns = _Turns(self.transforms, identities, but_for=self._of_actions)
        self._action_turns = _Turns(self.transforms, self._of_actions)
        self.stops = repartitions(list(self.transforms.values()))
        """Under `scale: shared`, where each runs."""
        self._stop_turns = [
            _Turns(self.transforms, [identities[number] for number in stop.transforms])
            for stop in self.stops
        ]
        self.stops_that_learn = [at for at in range(1, len(self.stops)) if self.note_names(at)]
        self.tables = {
            name: KeyedTable(config, self._settings) for name, config in deployment.tables.items()
        }
        self._table_of = {
            identity: transform.uses_table if isinstance(transform, BatchTransform) else None
            for identity, transform in self.transforms.items()
        }
        self.unfilled: list[str] = []
        """The transforms that a restored state lacked, until they are filled or first run."""
        self.gives: dict[str, Derived] = {}
        self._note_what_is_given()

    def _note_what_is_given(self) -> None:
        for identity, transform in self.transforms.items():
            if isinstance(transform, BatchTransform):
                if use := self._table_of[identity]:
                    transform.on_table_columns(self.tables[use.name].columns.derived())
                self.gives |= transform.gives

    @property
    def knows_its_columns(self) -> bool:
        return not any(isinstance(transform, PerRecord) for transform in self.transforms.values())

    def declare(self, columns: Columns) -> None:
        """Before any input, so that where a chunk is cut cannot change a column's number."""
        self._note_what_is_given()
        for name, derived in self.gives.items():
            columns.derive(name, derived.type if derived.is_feature else "ignore")
        for identity in self.transforms:
            columns.derive(f"\0{identity}", "ignore")
        if self._keeps_ids:
            columns.derive(ID_NOTE, "ignore")

    def run(self, rows: Rows, steps: Steps) -> tuple[Steps, Additions]:
        additions = Additions()
        if self.unfilled:
            self.leave_unfilled()
        if self._keeps_ids:
            additions.ids, notes = ids_of_steps(rows, steps, self._settings.id is not None)
            additions.notes.append(notes)
        return self._derive(rows, steps, additions, only_predicts=False), additions

    def peek(self, rows: Rows, steps: Steps) -> tuple[Steps, Additions]:
        additions = Additions()
        return self._derive(rows, steps, additions, only_predicts=True), additions

    def _derive(self, rows: Rows, steps: Steps, additions: Additions, only_predicts: bool) -> Steps:
        if not self.transforms or not steps.row.size:
            return steps
        if self.tables:
            additions.tables = self._tables_at(rows, steps, only_predicts)
        self._take_turns(self._event_turns, rows, steps, additions, only_predicts, None)
        return self._event_turns.with_cells(steps, additions.columns, rows.columns)

    def run_stop(
        self, stop: int, rows: Rows, steps: Steps, earlier: Mapping[str, Series]
    ) -> Additions:
        """Runs only the transforms of one of `stops`. Returns what they add to `earlier`."""
        additions = Additions(dict(earlier))
        if self.tables and not stop:
            additions.tables = self._tables_at(rows, steps, only_predicts=False)
        self._take_turns(self._stop_turns[stop], rows, steps, additions, False, None)
        made = additions.columns.items()
        additions.columns = {name: each for name, each in made if each is not earlier.get(name)}
        return additions

    def partitions_at(
        self, stop: int, rows: Rows, derived: Mapping[str, Series], count: int
    ) -> Ints:
        """For each row, the partition that has its key for that stop."""
        size = len(rows.chunk)
        fields = Fields(rows.chunk.records, np.arange(size), rows.columns.dates, self._words)
        key = [derived[name] if name in derived else fields(name) for name in self.stops[stop].key]
        return partitions_of(key, size, count)

    def note_names(self, stop: int) -> list[str]:
        """The columns in which events keep notes for that stop's transforms over labels."""
        there = [list(self.transforms.items())[number] for number in self.stops[stop].transforms]
        return [
            f"\0{identity}"
            for identity, transform in there
            if transform.learns_from_labels and key_of(transform) is not None
        ]

    def with_given(self, rows: Rows, steps: Steps, additions: Additions) -> tuple[Steps, Additions]:
        """In place of `run`, where every stop has been passed and has made its part of those."""
        if self._keeps_ids:
            additions.ids, notes = ids_of_steps(rows, steps, self._settings.id is not None)
            additions.notes = [*additions.notes, notes]
        return self._event_turns.with_cells(steps, additions.columns, rows.columns), additions

    def across(
        self, partitions: Sequence["DeriveStage | None"]
    ) -> tuple["DeriveStage", dict[str, ByPartition]]:
        """A stage that only peeks, at those partitions' windows. With them, by their places."""
        stage, windows = copy.copy(self), {}
        stage.transforms = dict(self.transforms)
        for identity, transform in self.transforms.items():
            copies = [each and each.transforms[identity] for each in partitions]
            if isinstance(transform, PerRecord):
                stage.transforms[identity] = copies[0] or ByPartition(None, [None])
            elif key_of(transform) is not None:
                batched = cast(list[BatchTransform | None], copies)
                stage.transforms[identity] = ByPartition(transform, batched)
            if isinstance(window := stage.transforms[identity], ByPartition):
                windows[self.place_of(identity)] = window
        return stage, windows

    @property
    def table_columns(self) -> set[str]:
        """Those whose types come of a table's rows, and may not be known yet."""
        users = (self.transforms[identity] for identity, use in self._table_of.items() if use)
        return {name for user in users for name in getattr(user, "gives", ())}

    def for_actions(
        self,
        rows: Rows,
        steps: Steps,
        step_of: Ints,
        of_events: Additions,
        given: Given,
        only_predicts: bool,
    ) -> tuple[Steps, Additions]:
        """Runs the transforms that read the action, once the others have run.

        Each of `steps` is one action of an event's step. `given` has what belongs to either.
        """
        additions = Additions()
        if self._of_actions and (steps.row.size or of_events.tables):
            additions.tables = {
                name: table.for_actions(step_of) for name, table in of_events.tables.items()
            }
            self._take_turns(self._action_turns, rows, steps, additions, only_predicts, given)
            steps = self._action_turns.with_cells(steps, additions.columns, rows.columns)
        return steps, additions

    @property
    def reads_actions(self) -> bool:
        return bool(self._of_actions)

    @property
    def action_columns(self) -> list[str]:
        """Those that such transforms make."""
        makers = (self.transforms[identity] for identity in self._of_actions)
        return [name for maker in makers for name in getattr(maker, "gives", ())]

    @property
    def learns_from_labels(self) -> bool:
        return bool(self._learning_from_labels())

    def _take_turns(
        self,
        turns: _Turns,
        rows: Rows,
        steps: Steps,
        additions: Additions,
        only_predicts: bool,
        given: Given | None,
    ) -> None:
        columns = rows.columns
        derived = additions.columns
        event_rows = _predicted_rows(steps.is_predicted, steps.row)
        fields = Fields(rows.chunk.records, event_rows, columns.dates, self._words)
        apply = functools.partial(
            self._apply, rows, steps, additions.tables, derived, given, only_predicts
        )
        for identity, partner in turns.pairs if steps.row.size >= FEWEST_STEPS else turns.singles:
            if partner is None:
                apply(identity, fields, additions)
                continue
            # Each has fields of its own, since those parse their values when they are first used.
            partner_fields = Fields(rows.chunk.records, event_rows, columns.dates, self._words)
            made, partner_made = Additions(), Additions()
            both(
                functools.partial(apply, identity, fields, made),
                functools.partial(apply, partner, partner_fields, partner_made),
                steps.row.size,
            )
            fields.used = partner_fields.used | fields.used
            derived |= made.columns | partner_made.columns
            additions.notes += made.notes + partner_made.notes
        _warn_of_text(fields)

    def _tables_at(self, rows: Rows, steps: Steps, only_predicts: bool) -> dict[str, TableAtSteps]:
        times = np.where(steps.is_predicted, steps.times, np.nan)
        if only_predicts:
            return {name: table.peek(times) for name, table in self.tables.items()}
        positions = steps.before.read + steps.row
        return {
            name: table.at(positions, times, positions[-1]) for name, table in self.tables.items()
        }

    def take_rows_before(self, position: int) -> None:
        """Those of the tables' rows that no step has followed."""
        for name, table in self.tables.items():
            if table.has_rows_before(position):
                view = table.at(NO_INTS, NO_FLOATS, position)
                events = Events(
                    NO_FLAGS,
                    NO_FLAGS,
                    NO_FLOATS,
                    NO_FLOATS,
                    lambda _: Series.of_numbers(NO_FLOATS),
                    table=view,
                )
                for identity in self.windows_over(name):
                    cast(BatchTransform, self.transforms[identity]).run(events)

    def windows_over(self, table: str) -> list[str]:
        uses = self._table_of.items()
        return [identity for identity, use in uses if use and use.name == table and not use.prefix]

    def clear_table(self, name: str) -> None:
        """It is about to be read again from its start, and the windows over it with it."""
        self.tables[name].clear()
        for identity in self.windows_over(name):
            self.transforms[identity] = _built(self._factories[identity])
            self.unfilled = [other for other in self.unfilled if other != identity]

    def _apply(
        self,
        rows: Rows,
        steps: Steps,
        tables: Mapping[str, TableAtSteps],
        earlier: Mapping[str, Series],
        given: Given | None,
        only_predicts: bool,
        identity: str,
        fields: Fields,
        made: Additions,
    ) -> None:
        columns = rows.columns
        transform = self.transforms[identity]
        use = self._table_of[identity]
        is_known = steps.is_scored if self._settings.learn else np.zeros(steps.size, np.bool_)

        def column(name: str) -> Series:
            if name in earlier:
                return earlier[name]
            series = given(name) if given else None
            return fields(name) if series is None else series

        events = Events(
            steps.is_predicted,
            is_known if steps.is_withheld is None else is_known & ~steps.is_withheld,
            steps.labels,
            steps.times,
            column,
            functools.partial(made.carry, steps, columns.derived[f"\0{identity}"]),
            steps.lateness,
            tables[use.name] if use else None,
        )
        if not isinstance(transform, PerRecord):
            made.columns |= transform.peek(events) if only_predicts else transform.run(events)
            return
        records = self._records(rows, steps, fields, earlier)
        values = (
            transform.peek(records)
            if only_predicts
            else transform.run(events, records, _targets(rows, steps))
        )
        types = {name: columns.types[number] for name, number in columns.derived.items()}
        made.columns |= self._admitted(as_columns(values, types), columns)

    def _admitted(self, derived: Mapping[str, Series], columns: Columns) -> dict[str, Series]:
        admitted = {}
        for name, series in derived.items():
            if name in columns.derived or len(columns.derived) < self._settings.limits.fields:
                columns.derive(name, series.type)
                admitted[name] = series
            else:
                log.warning("New derived columns are ignored: there are too many (limits.fields).")
        return admitted

    def _records(
        self, rows: Rows, steps: Steps, fields: Fields, derived: Mapping[str, Series]
    ) -> list[X]:
        """Every field but the label: a number if it is one, unless its column says otherwise."""
        columns = rows.columns
        label = fold(self._settings.label.column)
        values: dict[str, list[object]] = {}
        for name in sorted(rows.chunk.records.fields):
            if f"{fold(name)}.".startswith(f"{label}."):
                continue
            column = columns.find(name)
            field = fields(name)
            kind = columns.types[column] if column >= 0 else "ignore"
            values[columns.names[column] if column >= 0 else name] = _as_plugins_see(field, kind)
        values |= {name: list(series.tolist()) for name, series in derived.items()}
        return [
            {name: by_step[step] for name, by_step in values.items() if by_step[step] is not None}
            for step in range(steps.size)
        ]

    def reads(self) -> set[str]:
        """The fields that transforms say they need."""
        return {
            name
            for transform in self.transforms.values()
            for name in getattr(transform, "reads", ())
        }

    def bytes_at(self, events_a_second: float) -> float:
        transforms = self.transforms.values()
        return sum(
            each.bytes_at(events_a_second)
            for each in transforms
            if isinstance(each, BatchTransform)
        )

    def snapshot(self) -> DeriveSnapshot:
        counts = [
            {"type": self._factories[identity].type, **transform.counts()}
            for identity, transform in self.transforms.items()
        ]
        tables = {name: table.figures() for name, table in self.tables.items()}
        return DeriveSnapshot(self.gives, counts, tables, self._inputs())

    def _inputs(self) -> dict[str, list[str]]:
        inputs: dict[str, list[str]] = {}
        for transform in self.transforms.values():
            if isinstance(transform, BatchTransform):
                for name, derived in transform.gives.items():
                    reads = transform.reads if derived.reads is None else derived.reads
                    fields = (field for read in reads for field in inputs.get(read, [read]))
                    inputs[name] = list(dict.fromkeys(fields))
        return inputs

    def problems(self) -> list[str]:
        return list(filter(None, (transform.problem() for transform in self.transforms.values())))

    def get_state(self) -> DeriveState:
        """Less the unfilled, so that a run which stops now fills them at its next start."""
        return {
            identity: _state_of(transform)
            for identity, transform in self.transforms.items()
            if identity not in self.unfilled
        }

    def set_state(self, state: DeriveState, tables: Mapping[str, TableState]) -> None:
        for name, table in self.tables.items():
            if name in tables and not table.set_state(tables[name]) and table.config.is_posted:
                raise ConfigError(
                    f"tables.{name}: its posted rows were saved under another `key` or `time`. "
                    "Undo the change, or give the table a new name and post them again."
                )
        for identity, transform in self.transforms.items():
            if identity in state and state[identity].partitions:
                self._restore_partitions(identity, state[identity].partitions)
            elif identity in state:
                _restore(transform, state[identity])
            elif _remembers(transform) and self._needs_the_draws(identity):
                log.warning(_NO_HISTORY, self.place_of(identity))
            elif _remembers(transform):
                self.unfilled.append(identity)

    def _restore_partitions(self, identity: str, states: Sequence[TransformState]) -> None:
        """Without a key, the first partition has all of it."""
        transform = self.transforms[identity]
        if not (isinstance(transform, BatchTransform) and key_of(transform)):
            _restore(transform, states[0])
            return
        copies = [cast(BatchTransform, _built(self._factories[identity])) for _ in states]
        for each, state in zip(copies, states, strict=True):
            _restore(each, state)
        self.transforms[identity] = ByPartition(transform, copies)

    def merge_partitions(self) -> None:
        """Makes one of each window that a shared deployment has spread out, so that it can run."""
        for identity, transform in self.transforms.items():
            if isinstance(transform, ByPartition):
                merged = cast(BatchTransform, _built(self._factories[identity]))
                self.transforms[identity] = merged
                if not merged.merge([each for each in transform.copies if each]):
                    self.unfilled.append(identity)

    def _needs_the_draws(self, identity: str) -> bool:
        """A bandit's source does not say which actions were drawn, so it cannot fill these."""
        bandit = self._settings.bandit
        if self.transforms[identity].learns_from_labels and bandit and bandit.simulate:
            return True
        return identity in self._of_actions and not self._table_of[identity]

    def place_of(self, identity: str) -> str:
        return f"transforms[{list(self.transforms).index(identity)}]"

    def leave_unfilled(self) -> None:
        for identity in self.unfilled:
            log.warning(_NO_HISTORY, self.place_of(identity))
        self.unfilled = []

    def needed_for_unfilled(self) -> list[Factory[object]]:
        """In order: the unfilled transforms, and those whose columns they read."""
        needed: list[Factory[object]] = []
        wanted: set[str] = set()
        wants_all = False
        for identity, transform in reversed(self.transforms.items()):
            is_per_record = isinstance(transform, PerRecord)
            gives = wanted if is_per_record else getattr(transform, "gives", ())
            if identity in self.unfilled or wants_all or not wanted.isdisjoint(gives):
                needed.insert(0, self._factories[identity])
                wanted.update(getattr(transform, "reads", ()))
                wants_all |= is_per_record
        return needed

    def _learning_from_labels(self) -> list[str]:
        """The transforms whose state depends on labels, if only through an earlier one's column."""
        identities: list[str] = []
        tainted: set[str] = set()
        for identity, transform in self.transforms.items():
            if isinstance(transform, PerRecord):
                depends_on_labels = transform.learns_from_labels or bool(identities)
            else:
                depends_on_labels = transform.learns_from_labels or not tainted.isdisjoint(
                    transform.reads
                )
            if depends_on_labels:
                identities.append(identity)
                tainted.update(getattr(transform, "gives", ()))
        return identities

    def learned_state(self) -> DeriveState:
        return {
            identity: _state_of(self.transforms[identity])
            for identity in self._learning_from_labels()
        }

    def take_back(self, state: DeriveState) -> None:
        for identity in self._learning_from_labels():
            self.transforms[identity] = _built(self._factories[identity])
            if identity in state:
                _restore(self.transforms[identity], state[identity])
        self._note_what_is_given()


@kernel
def _predicted_rows(is_predicted: Flags, rows: Ints) -> Ints:
    """-1 for a step that only takes in a label."""
    predicted = np.empty(len(rows), np.int64)
    for step, row in enumerate(rows):
        predicted[step] = row if is_predicted[step] else -1
    return predicted


def _remembers(transform: Transform) -> bool:
    if isinstance(transform, PerRecord):
        return True
    use = transform.uses_table
    return transform.keys is not None or (bool(transform.counts()) and not (use and use.prefix))


def _state_of(transform: Transform) -> TransformState:
    if isinstance(transform, PerRecord):
        return transform.get_state()
    if isinstance(transform, ByPartition):
        states = [_state_of(each) for each in transform.copies if each]
        return TransformState(SavedModel(None), partitions=states)
    version = saved_model.version_of(transform)
    return TransformState(SavedModel(None, transform.get_state(), version=version))


def _restore(transform: Transform, state: TransformState) -> None:
    if isinstance(transform, PerRecord):
        transform.set_state(state)
    else:
        transform.set_state(saved_model.migrated(transform, state.model.state, state.model.version))


def _identity(factory: Factory[object]) -> str:
    """A transform keeps its state wherever it moves in the list, as long as its options stay."""
    options = {key: value for key, value in factory.options.items() if key != "max_events"}
    gives = sorted(getattr(factory.build(), "gives", ()))
    return hashlib.sha256(
        json.dumps([factory.type, options, gives], sort_keys=True).encode()
    ).hexdigest()[:12]


def _built(factory: Factory[object]) -> Transform:
    built = factory.build()
    return (
        built
        if isinstance(built, BatchTransform)
        else PerRecord(cast(RecordTransform, built), factory.type, factory.code)
    )


def _as_plugins_see(field: Field, column_type: str) -> list[object]:
    texts = list[object](field.tolist())
    if column_type in ("category", "text"):
        return texts
    is_feature = column_type not in ("ignore", "auto")
    large = field.large()
    values: list[object] = []
    for row, (number, text) in enumerate(zip(field.numbers().tolist(), texts, strict=True)):
        if number != number:
            values.append(None if is_feature else text)
        elif not is_feature and isinstance(text, str) and text.isdecimal():
            # An id stays exact, with its leading zeros.
            values.append(
                text if text.startswith("0") and len(text) > 1 else large.get(row, int(number))
            )
        else:
            values.append(large.get(row, number))
    field.faults = {}
    return values


def _targets(rows: Rows, steps: Steps) -> list[Y]:
    classes = rows.classes
    if not len(classes):
        return list(steps.labels.tolist())
    objects = classes.as_booleans() if classes.is_binary else classes.as_first_spelled()
    return [objects[number] for number in np.nan_to_num(steps.labels).astype(np.int64).tolist()]


def _warn_of_text(fields: Fields) -> None:
    for name, field in fields.used.items():
        if field.faults:
            row, fault = next(iter(field.faults.items()))
            log.warning(
                "The field %s holds %s, which %s. A transform takes it as missing.",
                quote(name),
                quote(field.text_at(row)),
                fault,
            )
