"""One learner in a pipeline: how it is fed, and what is made of its answers."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from streamlearn.contracts.arrays import Floats, Ints, State, row_of_cells
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.errors import LearnerError, StreamlearnError, quote
from streamlearn.engine import model_state
from streamlearn.engine.adapter import RowFailure, run_per_record
from streamlearn.engine.deployment import LearnerRecipe
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.drift import DriftWatch
from streamlearn.features.labels import Classes
from streamlearn.settings import Settings

Reasons = list[tuple[str, float]]


@dataclass(frozen=True)
class Round:
    """What every learner is told about the batch in hand."""

    labels: Floats
    classes: Classes
    unnamed: tuple[int, ...]
    explain: int
    origin: Callable[[int], str]
    judged_by: Ints
    """For each row to learn, where its prediction is: a row of the batch, or of the carried."""


@dataclass
class Outcome:
    answers: Answers
    """For the batch's rows, followed by the carried events."""
    reasons: list[Reasons] = field(default_factory=list)
    drifts: list[tuple[int, bool]] = field(default_factory=list)
    """The scored row of each drift, and whether it reset the learner."""


class Seat:
    def __init__(self, plan: LearnerRecipe, settings: Settings) -> None:
        self.name, self.input, self._plan = plan.name, plan.input, plan
        self._is_regression, self._threshold = (
            settings.task == "regression",
            settings.label.threshold,
        )
        self.learner = plan.recipe.build()
        self._is_binary = not getattr(self.learner, "_multiclass", False)
        self._watch = None
        if plan.drift and plan.build_detector:
            self._watch = DriftWatch(plan.build_detector, plan.drift.reset, self._is_regression)
        self.seconds = 0.0

    def run(self, batch: Batch, round: Round, carried: Answers | None) -> Outcome:
        began = time.perf_counter()
        outcome = self._answer(batch, round, 0)
        if carried:
            outcome.answers = outcome.answers.followed_by(carried)
        if self._watch:
            self._watch_for_drift(self._watch, batch, round, outcome)
        self.seconds += time.perf_counter() - began
        return outcome

    def _watch_for_drift(
        self, watch: DriftWatch, batch: Batch, round: Round, outcome: Outcome
    ) -> None:
        steps, done = np.flatnonzero(batch.learn), 0
        while True:
            predicted = outcome.answers.predicted[round.judged_by[done:]]
            found = watch.scan(round.labels[steps[done:]], predicted)
            outcome.drifts += [(done + row, watch.resets and worse) for row, worse in found]
            if not (found and outcome.drifts[-1][1]):
                return
            # The rows after the drift were answered by the model that was just discarded.
            done = outcome.drifts[-1][0] + 1
            start, self.learner = int(steps[done - 1]) + 1, self._plan.recipe.build()
            watch.restart()
            again = self._answer(batch.slice(start, len(batch)), round, start)
            outcome.answers.predicted[start : len(batch)] = again.answers.predicted
            outcome.answers.probabilities[start : len(batch)] = again.answers.probabilities
            outcome.reasons[start:] = again.reasons

    def class_objects(self, classes: Classes) -> list[object]:
        """What this learner calls each class."""
        if self._is_binary or (classes.is_binary and hasattr(self.learner, "predict_learn_batch")):
            return list(classes.as_booleans())
        return list(classes.values)

    def _answer(self, batch: Batch, round: Round, start: int) -> Outcome:
        width = len(round.classes)
        if not len(batch) or not (width or self._is_regression):
            nothing = Answers(np.full(len(batch), np.nan), np.full((len(batch), width), np.nan))
            return Outcome(nothing, [[]] * len(batch) if round.explain else [])
        batch, is_flipped = self._labelled(batch, round, start)
        by_row: list[dict[str, float]] = []
        try:
            if hasattr(self.learner, "predict_learn_batch"):
                result = self.learner.predict_learn_batch(batch)
            else:
                result, by_row = run_per_record(self.learner, batch)
            answers = self._checked(result, batch, is_flipped, width)
        except RowFailure as failure:
            place = round.origin(start + failure.row)
            raise self._failure(place) from failure.__cause__
        except Exception as error:
            first, last = round.origin(start), round.origin(start + len(batch) - 1)
            place = first if first == last else f"one of {first} to {last}"
            raise self._failure(place) from error
        own = answers.predicted
        answers = self._decided(answers, round)
        if not round.explain:
            return Outcome(answers)
        signs = np.where((own == answers.predicted) | self._is_regression, 1.0, -1.0)
        signs[np.isnan(answers.predicted)] = 0
        return Outcome(answers, _strongest(batch, result, by_row, signs, round.explain))

    def _failure(self, place: str) -> LearnerError:
        return LearnerError(
            f"The learner {self.name!r} failed on {place}. "
            "Nothing since the last checkpoint is saved."
        )

    def _labelled(self, batch: Batch, round: Round, start: int) -> tuple[Batch, bool]:
        labels, explain = np.where(batch.learn, round.labels[start:], 0), bool(round.explain)
        if self._is_regression:
            return replace(batch, labels=labels, explain=explain), False
        names, objects = round.classes.names, self.class_objects(round.classes)
        if len(names) > len(objects):
            raise StreamlearnError(
                f"The learner {self.name!r} takes two classes, but there are more: "
                f"{', '.join(map(quote, names[:5]))}. Choose a multi-class learner, or set "
                "label.positive or label.classes to reject the rest."
            )
        is_flipped = self._is_binary and objects[0] is True
        if is_flipped:
            labels, objects, names = 1 - labels, objects[::-1], [*names, "False"][1::-1]
        labelled = {"labels": labels.astype(np.int32), "classes": objects, "class_names": names}
        return replace(batch, explain=explain, **labelled), is_flipped  # type: ignore[arg-type]

    def _checked(self, result: BatchResult, batch: Batch, is_flipped: bool, width: int) -> Answers:
        shape = (len(batch), len(batch.classes))
        if self._is_regression:
            values = np.asarray(result.predictions, np.float64).reshape(len(batch))
            return Answers.plain(np.where(np.isfinite(values), values, np.nan))
        chances = np.full(shape, np.nan) if result.probabilities is None else result.probabilities
        if chances.shape != shape:
            raise ValueError(f"probabilities must have the shape {shape}, not {chances.shape}")
        chances = np.asarray(chances, np.float64)
        if not (is_sound := (chances >= 0) & (chances <= 1 + 1e-9)).all():
            chances = np.where(is_sound.all(axis=1, keepdims=True), chances, np.nan)
        numbers = result.predictions
        if numbers is None:
            numbers = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        if is_flipped:
            numbers, chances = np.where(numbers < 0, -1, 1 - numbers), chances[:, ::-1]
        predicted = np.where((numbers >= 0) & (numbers < width), numbers, np.nan)
        return Answers(predicted, np.minimum(chances[:, :width], 1))

    def _decided(self, answers: Answers, round: Round) -> Answers:
        predicted = answers.predicted
        if self._threshold is not None:
            score = answers.probabilities[:, 1]
            predicted = np.where(np.isnan(score), predicted, score >= self._threshold)
        for number in round.unnamed:
            predicted = np.where(predicted == number, np.nan, predicted)
        return Answers(predicted, answers.probabilities)

    def get_state(self) -> State:
        state = {"model": model_state.capture(self.learner, self.name, self._plan.recipe.code)}
        if self._watch and self._plan.drift:
            detector = model_state.capture(self._watch.detector, self.name, None)
            state["drift"] = {"settings": self._plan.drift.model_dump(), "detector": detector}
        return state

    def set_state(self, state: State, with_drift: bool = True) -> None:
        code = self._plan.recipe.code
        self.learner = model_state.restore(self.learner, state["model"], self.name, code)
        watch, wanted, saved = self._watch, self._plan.drift, state.get("drift")
        if with_drift and watch and wanted and saved and saved["settings"] == wanted.model_dump():
            watch.detector = model_state.restore(watch.detector, saved["detector"], self.name, None)


def _strongest(
    batch: Batch, result: BatchResult, by_row: list[dict[str, float]], signs: Floats, count: int
) -> list[Reasons]:
    """Each row's largest contributions. Ties go by name, which batching cannot move."""
    if result.contributions is None:
        pushes = (
            [(str(name), sign * float(push)) for name, push in found.items() if push and sign]
            for found, sign in zip(by_row or [{}] * len(batch), signs.tolist(), strict=True)
        )
        return [sorted(row, key=lambda item: (-abs(item[1]), item[0]))[:count] for row in pushes]
    names = np.array([feature.name for feature in batch.features], object)
    ranks, rows = np.argsort(np.argsort(names)), row_of_cells(batch.indptr)
    values = result.contributions * signs[rows]
    order = np.lexsort((ranks[batch.indices], -np.abs(values), rows))
    order = order[(np.arange(len(order)) - batch.indptr[rows] < count) & (values[order] != 0)]
    reasons: list[Reasons] = [[] for _ in range(len(batch))]
    chosen = rows[order].tolist(), names[batch.indices[order]].tolist(), values[order].tolist()
    for row, name, value in zip(*chosen, strict=True):
        reasons[row].append((name, value))
    return reasons
