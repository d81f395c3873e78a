"""Runs a transform of river's kind, which takes one record at a time."""

import inspect
import json
import logging
import numbers
from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec
import numpy as np

from streamlearn.aliases import X, Y
from streamlearn.columnar.series import LARGEST_EXACT, Series
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.transform import Events
from streamlearn.pipeline import saved_model

log = logging.getLogger("streamlearn")
_ASKED_OF_A_COPY = 10_000


class TransformState(msgspec.Struct):
    model: saved_model.SavedModel
    failures: int = 0
    partitions: list["TransformState"] = []
    """If it is put together from a shared deployment: each partition's, in place of the rest."""


class RecordTransform(Protocol):
    def transform_one(self, x: X) -> X: ...


class PerRecord:
    """A record on which the transform raises goes without its values."""

    def __init__(self, transform: RecordTransform, name: str, code: str | None) -> None:
        self._transform = transform
        self._name = name
        self._code = code
        self.learns_from_labels = _takes_labels(transform)
        self._copy: RecordTransform | None = None
        self._asked = 0
        self._failures = 0

    def run(self, events: Events, records: list[X], targets: Sequence[Y]) -> list[X]:
        self._copy = None
        learn_one = getattr(self._transform, "learn_one", None)
        notes: list[str] = []
        if self.learns_from_labels:
            notes = events.carry(Strings.of(list(map(json.dumps, records)))).tolist()
        made: list[X] = [{}] * len(events)
        for step, (predict, learn) in enumerate(
            zip(events.predict.tolist(), events.learn.tolist(), strict=True)
        ):
            try:
                if predict:
                    made[step] = dict(self._transform.transform_one(dict(records[step])))
                if learn_one and predict and not self.learns_from_labels:
                    learn_one(records[step])
                elif learn_one and learn and self.learns_from_labels and notes[step]:
                    learn_one(json.loads(notes[step]), targets[step])
            except MemoryError:
                raise
            except Exception as error:
                self._failures += 1
                log.warning(
                    "The transform %r failed on a record, and goes on: %r", self._name, error
                )
        return made

    def peek(self, records: list[X]) -> list[X]:
        """From a copy, since river's aggregates note each key that they are asked about."""
        if self._copy is None or self._asked > _ASKED_OF_A_COPY:
            self._copy = saved_model.copy_of(self._transform)
            self._asked = 0
        self._asked += len(records)
        made: list[X] = [{}] * len(records)
        for row, x in enumerate(records):
            try:
                made[row] = dict(self._copy.transform_one(x))
            except Exception as error:
                log.warning("The transform %r failed on a record to predict: %r", self._name, error)
        return made

    def counts(self) -> Mapping[str, int]:
        return {"failures": self._failures}

    def problem(self) -> str | None:
        return None

    def get_state(self) -> TransformState:
        return TransformState(
            saved_model.capture(self._transform, self._name, self._code), self._failures
        )

    def set_state(self, state: TransformState) -> None:
        self._transform = saved_model.restore(self._transform, state.model, self._name, self._code)
        self._failures = state.failures


def _takes_labels(transform: RecordTransform) -> bool:
    if isinstance(supervised := getattr(transform, "_supervised", None), bool):
        return supervised
    learn_one = getattr(transform, "learn_one", None)
    parameters = list(inspect.signature(learn_one).parameters.values()) if learn_one else []
    return len(parameters) > 1 and (
        parameters[1].name == "y" or parameters[1].default is inspect.Parameter.empty
    )


def as_columns(made: list[X], known: Mapping[str, str]) -> dict[str, Series]:
    """In order of first value. `known` gives the types of columns that have had one before."""
    types: dict[object, str] = {}
    for row in made:
        for key, value in row.items():
            if key not in types and value is not None and value == value:
                kind = (
                    "flag"
                    if isinstance(value, bool | np.bool_)
                    else "number"
                    if isinstance(value, numbers.Real)
                    else "category"
                )
                types[key] = known.get(str(key), kind)
    columns = {}
    for key, kind in types.items():
        values = [row.get(key) for row in made]
        if kind in ("number", "flag") or (
            kind == "ignore" and not any(isinstance(v, str) for v in values)
        ):
            floats = [
                float(v) if isinstance(v, numbers.Real | np.bool_) else np.nan for v in values
            ]
            large = {
                row: int(value)
                for row, value in enumerate(values)
                if isinstance(value, int | np.integer) and abs(int(value)) >= LARGEST_EXACT
            }
            columns[str(key)] = (
                Series.of_flags(floats)
                if kind == "flag"
                else Series("number", Series.of_numbers(floats).numbers(), large=large)
            )
        else:
            columns[str(key)] = Series.of_texts(
                [None if v is None or v != v else str(v) for v in values]
            )
    return columns
