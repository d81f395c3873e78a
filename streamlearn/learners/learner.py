"""One learner of a pipeline: its model, and how that is called, asked and saved."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats
from streamlearn.config.deployment import LearnerRecipe
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.description import Description
from streamlearn.contracts.estimator import Describable, Estimator, HasState, TakesBatches
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.drift import Drift, DriftWatch
from streamlearn.evaluation.tasks import task_of
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.rows import Rows
from streamlearn.learners import saved_model
from streamlearn.learners.adapters import adapter_for
from streamlearn.learners.per_record import ModelFailure, run_per_record
from streamlearn.learners.reasons import Reasons, strongest

# A copy may keep a little of each new name that it is asked about, so it is replaced in time.
_CELLS_FOR_A_COPY = 100_000


@dataclass
class Response:
    """What one learner made of a batch."""

    answers: Answers
    reasons: list[Reasons] = field(default_factory=list)
    """For each row, if explanations were asked for."""
    drifts: list[Drift] = field(default_factory=list)


class Learner:
    def __init__(self, recipe: LearnerRecipe, settings: Settings) -> None:
        self._recipe = recipe
        self.name = recipe.name
        self.input = recipe.input
        self.model: Estimator = recipe.recipe.build()
        self._adapter = adapter_for(self.model, self.name, settings)
        self._copy: Estimator | None = None
        self._cells_asked = 0
        self.seconds = 0.0
        self.watch: DriftWatch | None = None
        if recipe.drift and recipe.build_detector:
            self.watch = DriftWatch(recipe.build_detector, recipe.drift.reset, task_of(settings))

    def run(self, batch: Batch, labels: Floats, rows: Rows, explain: int) -> Response:
        """Predicts and learns. Raises ModelFailure."""
        self.forget_copy()
        return self._respond(self.model, batch, labels, rows, explain)

    def peek(self, batch: Batch, rows: Rows, explain: int) -> Response:
        """Only predicts. Many of river's models note each new name even then, so a copy answers.

        A model with a batch method and `get_state` vouches for itself, and spares the copying.
        """
        model = self.model
        if not (isinstance(model, TakesBatches) and isinstance(model, HasState)):
            model = self._copy = saved_model.copy_of(model) if self._copy is None else self._copy
            self._cells_asked += len(batch.indices)
            if self._cells_asked > _CELLS_FOR_A_COPY:
                self.forget_copy()
        return self._respond(model, batch, np.zeros(len(batch)), rows, explain)

    def forget_copy(self) -> None:
        self._copy = None
        self._cells_asked = 0

    def reset(self) -> None:
        self.model = self._recipe.recipe.build()
        if self.watch:
            self.watch.restart()

    def _respond(
        self, model: Estimator, batch: Batch, labels: Floats, rows: Rows, explain: int
    ) -> Response:
        classes = rows.classes
        if not len(batch) or not self._adapter.can_answer(classes):
            nothing = Answers(
                np.full(len(batch), np.nan), np.full((len(batch), len(classes)), np.nan)
            )
            return Response(nothing, [[]] * len(batch) if explain else [])
        batch = self._adapter.labelled(batch, np.where(batch.learn, labels, 0), classes)
        batch = replace(batch, explain=bool(explain))
        pushes: list[dict[str, float]] = []
        try:
            if isinstance(model, TakesBatches):
                result = model.predict_learn_batch(batch)
            else:
                result, pushes = run_per_record(model, batch)
            own = self._adapter.checked(result, batch, classes)
        except ModelFailure:
            raise
        except Exception as error:
            raise ModelFailure(0, len(batch) - 1) from error
        answers = self._adapter.decided(own, rows)
        if not explain:
            return Response(answers)
        # Where the threshold overrules the model, its reasons speak against what is published.
        signs = np.where(own.predicted == answers.predicted, 1.0, -1.0)
        signs[np.isnan(answers.predicted)] = 0
        return Response(answers, strongest(batch, result, pushes, signs, explain))

    def describe(self, classes: Classes, top: int) -> Description | None:
        """In the user's own labels, if the model can describe itself."""
        if not isinstance(self.model, Describable):
            return None
        found = self.model.describe(top)
        names = dict(zip(self._adapter.class_objects(classes), classes.names, strict=False))
        findings = [replace(f, label=names.get(f.label, f.label)) for f in found.findings]
        return replace(found, findings=findings)

    def get_state(self) -> State:
        state = {"model": saved_model.capture(self.model, self.name, self._recipe.recipe.code)}
        if self.watch and self._recipe.drift:
            detector = saved_model.capture(self.watch.detector, self.name, None)
            state["drift"] = {"settings": self._recipe.drift.model_dump(), "detector": detector}
        return state

    def set_state(self, state: State, with_drift: bool) -> None:
        self.forget_copy()
        self.model = saved_model.restore(
            self.model, state["model"], self.name, self._recipe.recipe.code
        )
        wanted = self._recipe.drift
        saved = state.get("drift") if with_drift else None
        if self.watch and wanted and saved and saved["settings"] == wanted.model_dump():
            self.watch.detector = saved_model.restore(
                self.watch.detector, saved["detector"], self.name, None
            )
