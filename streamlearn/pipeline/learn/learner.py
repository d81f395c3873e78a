"""One learner of a pipeline: its model, and how that is called, asked and saved."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import msgspec
import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Array, Flags, Floats, Ints
from streamlearn.config.deployment import LearnerConfig
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch, Feature
from streamlearn.contracts.description import Description
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.estimator import (
    Describable,
    Estimator,
    Exportable,
    HasState,
    TakesBatches,
)
from streamlearn.pipeline import saved_model
from streamlearn.pipeline.answers import Answers
from streamlearn.pipeline.learn.adapters import RegressorAdapter, adapter_for
from streamlearn.pipeline.learn.drift import DriftWatch
from streamlearn.pipeline.learn.per_batch import BatchRunner, row_by_row
from streamlearn.pipeline.learn.per_record import Attempt, run_detector, run_per_record
from streamlearn.pipeline.learn.response import Failure, FailureCount, Response
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.recent_values import Alerts, RecentValuesState
from streamlearn.pipeline.saved_model import SavedModel

# A copy may keep a little of each new name that it is asked about, so it is replaced in time.
_CELLS_FOR_A_COPY = 100_000


class DriftState(msgspec.Struct):
    settings: JsonObject
    detector: SavedModel


class ExplorationState(msgspec.Struct):
    rewards: Array
    places: Ints
    tries: Array
    """What is at those places in the table of them."""


class LearnerState(msgspec.Struct):
    model: SavedModel
    failures: FailureCount
    scores: RecentValuesState | None
    drift: DriftState | None
    exploration: ExplorationState | None = None
    by_action: dict[str, "LearnerState"] = {}
    """If a bandit has a copy of the model for each action."""


class Learner:
    def __init__(self, config: LearnerConfig, settings: Settings) -> None:
        self._config = config
        self.name = config.name
        self.input = config.input
        self.learns = config.learns and settings.learn
        self.model: Estimator = config.factory.build()
        self.takes_batches = isinstance(self.model, TakesBatches)
        self.predicts_in_place = self.takes_batches and isinstance(self.model, HasState)
        self.alerts = Alerts(settings)
        self._adapter = adapter_for(self.model, settings, self.alerts)
        self._per_record = run_detector if not settings.task.is_supervised else run_per_record
        self._copy: Estimator | None = None
        self._cells_asked = 0
        self._runner = BatchRunner()
        self.failures = FailureCount()
        self.seconds = 0.0
        self.watch: DriftWatch | None = None
        if config.drift and config.build_detector:
            resets = config.drift.reset and self.learns
            self.watch = DriftWatch(config.build_detector, resets, settings.task)

    def run(self, batch: Batch, labels: Floats, rows: Rows, explain: int) -> Response:
        """Predicts and learns."""
        self._copy = None
        return self._respond(self._run_model, batch, labels, rows, explain, batch.predict)

    def _run_model(self, batch: Batch) -> Attempt:
        if not self.takes_batches:
            return self._per_record(self.model, batch)
        self.model, attempt = self._runner.run(self.model, batch)  # type: ignore[arg-type,assignment]
        return attempt

    def takes_all(self, classes: Classes) -> bool:
        return len(self._adapter.class_objects(classes)) >= len(classes)

    def peek(self, batch: Batch, rows: Rows, explain: int) -> Response:
        """Only predicts. Many of river's models note each new name even then, so a copy answers.

        A model with a batch method and `get_state` vouches for itself, and spares the copying.
        """
        model = self.model
        if not self.predicts_in_place:
            if self._copy is None:
                self._copy = saved_model.copy_of(model)
                self._cells_asked = 0
            model = self._copy
            self._cells_asked += len(batch.indices)
            if self._cells_asked > _CELLS_FOR_A_COPY:
                self._copy = None
        ask = functools.partial(self._ask, model)
        return self._respond(
            ask, batch, np.zeros(batch.predict.size), rows, explain, ~batch.predict
        )

    def _ask(self, model: Estimator, batch: Batch) -> Attempt:
        if not self.takes_batches:
            return self._per_record(model, batch)
        try:
            return Attempt(cast(TakesBatches, model).predict_learn_batch(batch))
        except Exception:
            return row_by_row(cast(TakesBatches, model), batch)

    def models(self) -> dict[str, Estimator]:
        return {self.name: self.model}

    def forget_copies(self) -> None:
        """The model has been changed, or replaced, other than by `run`."""
        self._copy = None
        self._runner.forget()

    def reset(self) -> None:
        self.forget_copies()
        self.model = self._config.factory.build()
        if self._adapter.recent:
            self._adapter.recent.clear()
        if self.watch:
            self.watch.restart()

    def _respond(
        self,
        call: Callable[[Batch], Attempt],
        batch: Batch,
        labels: Floats,
        rows: Rows,
        explain: int,
        is_event: Flags,
    ) -> Response:
        classes = rows.classes
        size = batch.predict.size
        if not size or (self._adapter.needs_classes and not classes.values):
            nothing = Answers(np.full(size, np.nan), np.full((size, len(classes)), np.nan))
            return Response(batch, nothing, nothing.predicted)
        wanted = batch.learn
        batch = self._adapter.labelled(batch, labels, classes, explain > 0)
        attempt = call(batch)
        failures = list(attempt.failures)
        if classes.values[2:] and not self.takes_all(classes):
            error = ValueError("it takes only two classes")
            failures += [
                Failure(step, True, error)
                for step in np.flatnonzero(wanted & ~batch.learn).tolist()
            ]
            failures.sort(key=lambda failure: failure.step)
        unthresholded = self._adapter.checked(attempt.result, batch, classes)
        answers = self._adapter.decided(unthresholded, rows, is_event)
        by_cell = attempt.result.contributions if explain else None
        if by_cell is not None:
            by_cell = np.ascontiguousarray(by_cell, np.float64).reshape(batch.indices.size)
        return Response(batch, answers, unthresholded.predicted, by_cell, attempt.pushes, failures)

    def describe(self, classes: Classes, columns: Sequence[str], top: int) -> Description | None:
        """In the user's own labels and columns, if the model can describe itself."""
        if not isinstance(self.model, Describable):
            return None
        description = self.model.describe(top)
        names = dict(zip(self._adapter.class_objects(classes), classes.names, strict=False))
        findings = [replace(f, label=names.get(f.label, f.label)) for f in description.findings]
        rules = [
            replace(rule, label=names.get(rule.label, rule.label)) for rule in description.rules
        ]
        return _as_spelled(replace(description, findings=findings, rules=rules), columns)

    def adjust(self, previous: Mapping[str, Json]) -> None:
        """The model was saved when these options had these values."""
        if not isinstance(self.model, HasState):
            fresh = self._config.factory.build()
            for name in (option.removeprefix("params.") for option in previous):
                setattr(self.model, name, getattr(fresh, name))
        if on_adjusted := getattr(self.model, "on_adjusted", None):
            on_adjusted(previous)

    def get_state(self) -> LearnerState:
        drift = None
        if self.watch and self._config.drift:
            detector = saved_model.capture(self.watch.detector, self.name, None)
            drift = DriftState(self._config.drift.model_dump(), detector)
        recent = self._adapter.recent
        return LearnerState(
            saved_model.capture(self.model, self.name, self._config.factory.code),
            msgspec.structs.replace(self.failures),
            recent.get_state() if recent else None,
            drift,
        )

    def state_for_export(self) -> LearnerState:
        state = self.get_state()
        if isinstance(self._adapter, RegressorAdapter):
            state.scores = None
        state.model = self.model_for_export()
        return state

    def model_for_export(self) -> SavedModel:
        """Only what predicting needs, if the model can tell."""
        code = self._config.factory.code
        if isinstance(self.model, Exportable) and isinstance(self.model, HasState):
            version = saved_model.version_of(self.model)
            return SavedModel(code, self.model.state_for_export(), version=version)
        return saved_model.capture(self.model, self.name, code)

    def take_model(self, saved: SavedModel) -> None:
        """From another process, which has the same learner. So a pickle is expected or refused."""
        factory = self._config.factory
        fresh = factory.build()
        if saved.pickled and isinstance(fresh, HasState):
            raise StreamlearnError(f"The learner {self.name!r} was sent a pickle, and needs none.")
        self.forget_copies()
        self.model = saved_model.restore(fresh, saved, self.name, saved.code)

    def set_state(self, state: LearnerState, is_same_stream: bool) -> None:
        self.forget_copies()
        self.failures = (
            msgspec.structs.replace(state.failures) if is_same_stream else FailureCount()
        )
        self.model = saved_model.restore(
            self.model, state.model, self.name, self._config.factory.code
        )
        if self._adapter.recent and state.scores:
            self._adapter.recent.set_state(state.scores)
        wanted = self._config.drift
        saved = state.drift if is_same_stream else None
        if self.watch and wanted and saved and saved.settings == wanted.model_dump():
            self.watch.detector = saved_model.restore(
                self.watch.detector, saved.detector, self.name, None
            )


def _as_spelled(description: Description, columns: Sequence[str]) -> Description:
    """A feature's name escapes some marks in its column's, which a reader has no use for."""
    names = {Feature.of(name, "number").name: name for name in columns}
    escaped = sorted((key for key, name in names.items() if key != name), key=len, reverse=True)
    if not escaped:
        return description
    pattern = re.compile("|".join(map(re.escape, escaped)))
    findings = [
        replace(finding, condition=pattern.sub(lambda match: names[match[0]], finding.condition))
        for finding in description.findings
    ]
    return replace(description, findings=findings)
