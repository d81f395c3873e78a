"""One learner of a pipeline: its model, and how that is called, asked and saved."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from streamlearn.aliases import Json, State
from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.config.deployment import LearnerRecipe
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.description import Description
from streamlearn.contracts.estimator import (
    Describable,
    Estimator,
    Exportable,
    HasState,
    TakesBatches,
)
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.drift import Drift, DriftWatch
from streamlearn.evaluation.tasks import task_of
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.rows import Rows
from streamlearn.learners import saved_model
from streamlearn.learners.adapters import adapter_for
from streamlearn.learners.failures import Failure, FailureCount
from streamlearn.learners.per_batch import BatchRunner, row_by_row
from streamlearn.learners.per_record import Attempt, run_detector, run_per_record
from streamlearn.learners.reasons import Reasons, strongest

# A copy may keep a little of each new name that it is asked about, so it is replaced in time.
_CELLS_FOR_A_COPY = 100_000


@dataclass
class Response:
    """What one learner made of a batch."""

    answers: Answers
    reasons: Callable[[int], list[Reasons]]
    """So many for each row. Only the champion's are worth working out."""
    failures: list[Failure] = field(default_factory=list)
    failures_before: int = 0
    drifts: list[Drift] = field(default_factory=list)

    def failed_to_answer(self) -> Flags:
        """For each step. A model that has learned too little to answer has not failed."""
        has_failed = np.zeros(len(self.answers.predicted), np.bool_)
        has_failed[[failure.step for failure in self.failures]] = True
        return has_failed & np.isnan(self.answers.predicted)


class Learner:
    def __init__(self, recipe: LearnerRecipe, settings: Settings) -> None:
        self._recipe = recipe
        self.name = recipe.name
        self.input = recipe.input
        self.learns = recipe.learns and settings.learn
        self.model: Estimator = recipe.recipe.build()
        self._adapter = adapter_for(self.model, settings)
        self._per_record = run_detector if settings.task == "anomaly" else run_per_record
        self._copy: Estimator | None = None
        self._cells_asked = 0
        self._runner = BatchRunner()
        self.failures = FailureCount()
        self.seconds = 0.0
        self.watch: DriftWatch | None = None
        if recipe.drift and recipe.build_detector:
            resets = recipe.drift.reset and self.learns
            self.watch = DriftWatch(recipe.build_detector, resets, task_of(settings))

    def run(self, batch: Batch, labels: Floats, rows: Rows, explain: int) -> Response:
        """Predicts and learns."""
        self._copy = None
        return self._respond(self._run_model, batch, labels, rows, explain, batch.predict)

    def _run_model(self, batch: Batch) -> Attempt:
        if not isinstance(self.model, TakesBatches):
            return self._per_record(self.model, batch)
        model, attempt = self._runner.run(self.model, batch)
        self.model = cast(Estimator, model)
        return attempt

    def takes_all(self, classes: Classes) -> bool:
        return len(self._adapter.class_objects(classes)) >= len(classes)

    def peek(self, batch: Batch, rows: Rows, explain: int) -> Response:
        """Only predicts. Many of river's models note each new name even then, so a copy answers.

        A model with a batch method and `get_state` vouches for itself, and spares the copying.
        """
        model = self.model
        if not (isinstance(model, TakesBatches) and isinstance(model, HasState)):
            if self._copy is None:
                self._copy = saved_model.copy_of(model)
                self._cells_asked = 0
            model = self._copy
            self._cells_asked += len(batch.indices)
            if self._cells_asked > _CELLS_FOR_A_COPY:
                self._copy = None
        ask = functools.partial(self._ask, model)
        return self._respond(ask, batch, np.zeros(len(batch)), rows, explain, ~batch.predict)

    def _ask(self, model: Estimator, batch: Batch) -> Attempt:
        if not isinstance(model, TakesBatches):
            return self._per_record(model, batch)
        try:
            return Attempt(model.predict_learn_batch(batch))
        except Exception:
            return row_by_row(model, batch)

    def forget_copies(self) -> None:
        """The model has been changed, or replaced, other than by `run`."""
        self._copy = None
        self._runner.forget()

    def reset(self) -> None:
        self.forget_copies()
        self.model = self._recipe.recipe.build()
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
        if not len(batch) or not self._adapter.can_answer(classes):
            nothing = Answers(
                np.full(len(batch), np.nan), np.full((len(batch), len(classes)), np.nan)
            )
            return Response(nothing, lambda _: [[]] * len(batch))
        wanted = batch.learn
        batch = self._adapter.labelled(batch, np.where(wanted, labels, 0), classes)
        batch = replace(batch, explain=bool(explain))
        attempt = call(batch)
        failures = list(attempt.failures)
        if not self.takes_all(classes):
            error = ValueError("it takes only two classes")
            failures += [
                Failure(step, True, error)
                for step in np.flatnonzero(wanted & ~batch.learn).tolist()
            ]
            failures.sort(key=lambda failure: failure.step)
        own = self._adapter.checked(attempt.result, batch, classes)
        answers = self._adapter.decided(own, rows, is_event)
        if not explain:
            return Response(answers, lambda _: [[]] * len(batch), failures)
        # Where the threshold overrules the model, its reasons speak against what is published.
        signs = np.where(own.predicted == answers.predicted, 1.0, -1.0)
        signs[np.isnan(answers.predicted)] = 0
        reasons = functools.partial(strongest, batch, attempt.result, attempt.pushes, signs)
        return Response(answers, reasons, failures)

    def describe(self, classes: Classes, top: int) -> Description | None:
        """In the user's own labels, if the model can describe itself."""
        if not isinstance(self.model, Describable):
            return None
        found = self.model.describe(top)
        names = dict(zip(self._adapter.class_objects(classes), classes.names, strict=False))
        findings = [replace(f, label=names.get(f.label, f.label)) for f in found.findings]
        rules = [replace(rule, label=names.get(rule.label, rule.label)) for rule in found.rules]
        return replace(found, findings=findings, rules=rules)

    def adjust(self, previous: Mapping[str, Json]) -> None:
        """The model was saved when these options had these values."""
        if not isinstance(self.model, HasState):
            fresh = self._recipe.recipe.build()
            for name in (option.removeprefix("params.") for option in previous):
                setattr(self.model, name, getattr(fresh, name))
        if on_adjusted := getattr(self.model, "on_adjusted", None):
            on_adjusted(previous)

    def get_state(self) -> State:
        state = {"model": saved_model.capture(self.model, self.name, self._recipe.recipe.code)}
        if self._adapter.recent:
            state["scores"] = self._adapter.recent.get_state()
        if self.failures.total:
            state["failures"] = self.failures.get_state()
        if self.watch and self._recipe.drift:
            detector = saved_model.capture(self.watch.detector, self.name, None)
            state["drift"] = {"settings": self._recipe.drift.model_dump(), "detector": detector}
        return state

    def state_for_export(self) -> State:
        state = self.get_state()
        if isinstance(self.model, Exportable) and "state" in state["model"]:
            state["model"]["state"] = self.model.state_for_export()
        return state

    def set_state(self, state: State, is_same_stream: bool) -> None:
        self.forget_copies()
        self.failures = FailureCount(**state.get("failures", {}) if is_same_stream else {})
        self.model = saved_model.restore(
            self.model, state["model"], self.name, self._recipe.recipe.code
        )
        if self._adapter.recent and "scores" in state:
            self._adapter.recent.set_state(state["scores"])
        wanted = self._recipe.drift
        saved = state.get("drift") if is_same_stream else None
        if self.watch and wanted and saved and saved["settings"] == wanted.model_dump():
            self.watch.detector = saved_model.restore(
                self.watch.detector, saved["detector"], self.name, None
            )
