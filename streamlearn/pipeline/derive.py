"""The derive stage: the same steps, with more columns."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from streamlearn.aliases import JsonObject, State, X, Y
from streamlearn.columnar.series import Series
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment, Recipe
from streamlearn.contracts.transform import BatchTransform, Derived, Events
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.fields import Field, Fields
from streamlearn.features.schema.table import NOTE
from streamlearn.features.schema.words import Words
from streamlearn.pipeline.ids import ID_NOTE, with_ids
from streamlearn.pipeline.steps import Steps
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.transforms.cells import carried_notes, note_cells, with_derived
from streamlearn.transforms.per_record import PerRecord, RecordTransform, as_columns

log = logging.getLogger("streamlearn")
Transform = BatchTransform | PerRecord


class DeriveStage:
    """Owns the windows and other transforms.

    It comes after scheduling, so that a transform sees each label at the step where it became
    known. An event that waits keeps the values that it was predicted with.
    """

    def __init__(self, deployment: Deployment, keeps_ids: bool) -> None:
        self._keeps_ids = keeps_ids
        self._settings = deployment.settings
        self._words = Words(self._settings.features.missing)
        self._recipes: dict[str, Recipe[object]] = {}
        self.transforms: dict[str, Transform] = {}
        for recipe in deployment.transforms:
            identity = _identity(recipe)
            while identity in self._recipes:
                identity += "+"
            self._recipes[identity] = recipe
            self.transforms[identity] = _built(recipe)
        self.gives: dict[str, Derived] = {}
        for transform in self.transforms.values():
            self.gives |= getattr(transform, "gives", {})

    @property
    def knows_its_columns(self) -> bool:
        return not any(isinstance(own, PerRecord) for own in self.transforms.values())

    def declare(self, columns: Columns) -> None:
        """Before any input, so that where a chunk is cut cannot change a column's number."""
        for name, derived in self.gives.items():
            columns.derive(name, derived.type)
        for identity in self.transforms:
            columns.derive(_note_name(identity), "ignore")
        if self._keeps_ids:
            columns.derive(ID_NOTE, "ignore")

    def run(self, steps: Steps) -> Steps:
        if self._keeps_ids:
            steps = with_ids(steps, has_id_field=self._settings.id is not None)
        return self._derive(steps, is_question=False)

    def peek(self, steps: Steps) -> Steps:
        return self._derive(steps, is_question=True)

    def _derive(self, steps: Steps, is_question: bool) -> Steps:
        table = (
            steps.table.without(steps.table.entry_type == NOTE) if steps.recalled else steps.table
        )
        if not self.transforms or not len(steps):
            return steps if table is steps.table else replace(steps, table=table)
        columns = steps.rows.columns
        source = np.where(steps.predicted_at < len(steps), steps.predicted_at, -1)
        rows = np.where(steps.predict, steps.row, -1)
        fields = Fields(steps.rows.chunk.records, rows, columns.dates, self._words)
        derived: dict[str, Series] = {}
        notes = list(steps.notes)
        plain = Events(
            steps.predict,
            steps.learn & self._settings.learn,
            steps.labels,
            steps.times,
            lambda name: derived[name] if name in derived else fields(name),
            lateness=steps.lateness,
        )
        for identity, transform in self.transforms.items():

            def carry(own: Strings, column: int = columns.derived[_note_name(identity)]) -> Strings:
                if steps.left_waiting:
                    notes.append(note_cells(own, column))
                return carried_notes(own, source, steps.table, column)

            events = replace(plain, carry=carry)
            if isinstance(transform, BatchTransform):
                derived |= transform.peek(events) if is_question else transform.run(events)
                continue
            records = self._records(steps, fields, derived)
            made = (
                transform.peek(records)
                if is_question
                else transform.run(events, records, _targets(steps))
            )
            found = as_columns(
                made, {name: columns.types[n] for name, n in columns.derived.items()}
            )
            derived |= self._admitted(found, columns)
        _warn_of_text(fields)
        return replace(
            steps, table=with_derived(table, derived, source, columns), derived=derived, notes=notes
        )

    def _admitted(self, found: Mapping[str, Series], columns: Columns) -> dict[str, Series]:
        admitted = {}
        for name, series in found.items():
            if name in columns.derived or len(columns.derived) < self._settings.limits.fields:
                columns.derive(name, series.type)
                admitted[name] = series
            else:
                log.warning("New derived columns are ignored: there are too many (limits.fields).")
        return admitted

    def _records(self, steps: Steps, fields: Fields, derived: Mapping[str, Series]) -> list[X]:
        """Every field but the label: a number if it is one, unless its column says otherwise."""
        columns = steps.rows.columns
        label = fold(self._settings.label.column)
        values: dict[str, list[object]] = {}
        for name in sorted(steps.rows.chunk.records.fields):
            if f"{fold(name)}.".startswith(f"{label}."):
                continue
            column = columns.find(name)
            field = fields(name)
            kind = columns.types[column] if column >= 0 else "ignore"
            values[columns.names[column] if column >= 0 else name] = _as_plugins_see(field, kind)
        values |= {name: list(series.tolist()) for name, series in derived.items()}
        return [
            {name: own[step] for name, own in values.items() if own[step] is not None}
            for step in range(len(steps))
        ]

    def counts(self) -> list[JsonObject]:
        return [
            {"type": self._recipes[key].type, **own.counts()}
            for key, own in self.transforms.items()
        ]

    def get_state(self) -> State:
        return {identity: transform.get_state() for identity, transform in self.transforms.items()}

    def set_state(self, state: State) -> None:
        for number, (identity, transform) in enumerate(self.transforms.items()):
            if identity in state:
                transform.set_state(state[identity])
            elif transform.counts():
                log.warning(
                    "transforms[%d] is new or changed, so it starts with no history.", number
                )

    def _taught_by_labels(self) -> list[str]:
        """The transforms whose state depends on labels, if only through an earlier one's column."""
        found: list[str] = []
        tainted: set[str] = set()
        for identity, own in self.transforms.items():
            if isinstance(own, PerRecord):
                is_taught = own.learns_from_labels or bool(found)
            else:
                is_taught = own.learns_from_labels or not tainted.isdisjoint(own.reads)
            if is_taught:
                found.append(identity)
                tainted.update(getattr(own, "gives", ()))
        return found

    def learned_state(self) -> State:
        return {key: self.transforms[key].get_state() for key in self._taught_by_labels()}

    def take_back(self, state: State) -> None:
        for identity in self._taught_by_labels():
            self.transforms[identity] = _built(self._recipes[identity])
            if identity in state:
                self.transforms[identity].set_state(state[identity])


def _identity(recipe: Recipe[object]) -> str:
    """A transform keeps its state wherever it moves in the list, as long as its options stay."""
    options = {key: value for key, value in recipe.options.items() if key != "max_events"}
    gives = sorted(getattr(recipe.build(), "gives", ()))
    return hashlib.sha256(
        json.dumps([recipe.type, options, gives], sort_keys=True).encode()
    ).hexdigest()[:12]


def _note_name(identity: str) -> str:
    return f"\0{identity}"


def _built(recipe: Recipe[object]) -> Transform:
    built = recipe.build()
    return (
        built
        if isinstance(built, BatchTransform)
        else PerRecord(cast(RecordTransform, built), recipe.type, recipe.code)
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


def _targets(steps: Steps) -> list[Y]:
    classes = steps.rows.classes
    if not len(classes):
        return list(steps.labels.tolist())
    objects = classes.as_booleans() if classes.is_binary else classes.values
    return [objects[number] for number in np.nan_to_num(steps.labels).astype(np.int64).tolist()]


def _warn_of_text(fields: Fields) -> None:
    for name, field in fields.used.items():
        if field.faults and len(shown := field.index[np.isin(field.index, list(field.faults))]):
            text = field.coded()[0][shown[0]]
            log.warning(
                "The field %s holds %s, which %s. A transform takes it as missing.",
                quote(name),
                quote(text),
                field.faults[shown[0]],
            )
