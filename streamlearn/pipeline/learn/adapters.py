"""Gives a model its labels in the form that it expects, and checks what it answers."""

import logging
from typing import Protocol

import numpy as np

from streamlearn.aliases import Y
from streamlearn.columnar.arrays import NO_FLOATS, Codes, Flags, Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import Estimator, TakesBatches
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import Answers
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.recent_values import Alerts, RecentValues, scores_to_remember

log = logging.getLogger("streamlearn")
_TARGETS_REMEMBERED = 1000
_FEWEST_TARGETS = 20
_ABSURD_RANGES = 1000


class Adapter(Protocol):
    needs_classes: bool
    """Whether the model has nothing to answer until a class is known."""

    @property
    def recent(self) -> RecentValues | None:
        """The scores that its decisions depend on, or a regression's targets."""

    def class_objects(self, classes: Classes) -> list[Y]:
        """What the model calls each class."""

    def labelled(self, batch: Batch, labels: Floats, classes: Classes, explain: bool) -> Batch:
        """A row of a class that the model cannot take is not to be learned."""

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        """The model's own answers. Raises ValueError for a result of the wrong shape."""

    def decided(self, answers: Answers, rows: Rows, is_event: Flags) -> Answers:
        """The answers to publish and score. Only events leave a trace."""


class RegressorAdapter:
    """A model that takes one record at a time is spared absurd targets, as river's need to be."""

    needs_classes = False

    def __init__(self, takes_batches: bool) -> None:
        self.recent = None if takes_batches else RecentValues(_TARGETS_REMEMBERED)

    def class_objects(self, classes: Classes) -> list[Y]:
        return []

    def labelled(self, batch: Batch, labels: Floats, classes: Classes, explain: bool) -> Batch:
        learn = batch.learn
        if self.recent:
            learn = learn & ~_are_absurd(np.where(learn, labels, np.nan), self.recent)
        return batch.changed(learn=learn, labels=np.where(learn, labels, 0), explain=explain)

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        values = np.asarray(result.predictions, np.float64).reshape(batch.predict.size)
        return Answers(np.where(np.isfinite(values), values, np.nan), np.empty((values.size, 0)))

    def decided(self, answers: Answers, rows: Rows, is_event: Flags) -> Answers:
        return answers


def _are_absurd(targets: Floats, recent: RecentValues) -> Flags:
    """They too are remembered, so if the targets have really moved, learning soon goes on."""
    are_absurd = np.zeros(len(targets), np.bool_)
    for steps in recent.take_in(targets):
        if len(recent.ordered) >= _FEWEST_TARGETS:
            lowest, highest = recent.ordered[0], recent.ordered[-1]
            reach = _ABSURD_RANGES * (highest - lowest) or np.inf
            are_absurd[steps] = np.abs(targets[steps] - lowest) > reach
    if are_absurd.any():
        log.warning(
            "The label %.3g is so far from all recent ones that it is not learned.",
            targets[are_absurd][0],
        )
    return are_absurd


@kernel
def _class_numbers(
    labels: Floats, learn: Flags, class_count: int, is_flipped: bool
) -> tuple[Codes, Flags]:
    numbers = np.empty(len(labels), np.int32)
    can_learn = np.empty(len(labels), np.bool_)
    for row in range(len(labels)):
        can_learn[row] = learn[row] and labels[row] < class_count
        number = int(labels[row]) if can_learn[row] else 0
        numbers[row] = 1 - number if is_flipped else number
    return numbers, can_learn


@kernel
def _sound_answers(
    chances: Floats, predictions: Floats, class_count: int, is_flipped: bool
) -> tuple[Floats, Floats]:
    """In the host's order of classes. With no `predictions`, the most probable is predicted."""
    size, width = chances.shape
    predicted = np.empty(size)
    probabilities = np.empty((class_count, size))
    for row in range(size):
        is_sound = True
        best = 0
        for column in range(width):
            is_sound &= 0 <= chances[row, column] <= 1 + 1e-9
            best = column if chances[row, column] > chances[row, best] else best
        number = predictions[row] if len(predictions) else float(best) if is_sound else -1.0
        number = 1 - number if is_flipped and number >= 0 else number
        predicted[row] = number if 0 <= number < class_count else np.nan
        for column in range(class_count):
            chance = (
                chances[row, width - 1 - column if is_flipped else column]
                if column < width
                else 0.0
            )
            probabilities[column, row] = min(chance, 1.0) if is_sound else np.nan
    return predicted, probabilities


class ClassifierAdapter:
    needs_classes = True

    def __init__(self, is_binary: bool, takes_batches: bool, alerts: Alerts) -> None:
        self._is_binary = is_binary
        self._takes_batches = takes_batches
        self._alerts = alerts
        self.recent = alerts.recent
        self._bound_to: tuple[Classes, list[Y]] | None = None
        self._objects: list[Y] = []
        self._names: list[str] = []
        self._is_flipped = False
        """A binary model always gets False first, even if the first class seen means true."""

    def class_objects(self, classes: Classes) -> list[Y]:
        if self._is_binary or (classes.is_binary and self._takes_batches):
            return list(classes.as_booleans())
        return classes.as_first_spelled()

    def _bind(self, classes: Classes) -> None:
        self._bound_to = classes, list(classes.values)
        self._objects = self.class_objects(classes)
        self._names = classes.names[: len(self._objects)]
        self._is_flipped = bool(self._is_binary and classes.as_booleans()[0])
        if self._is_flipped:
            self._objects.reverse()
            self._names = [*self._names, "False"][1::-1]

    def labelled(self, batch: Batch, labels: Floats, classes: Classes, explain: bool) -> Batch:
        if self._bound_to != (classes, classes.values):
            self._bind(classes)
        numbers, learn = _class_numbers(labels, batch.learn, len(self._objects), self._is_flipped)
        return batch.changed(
            learn=learn,
            labels=numbers,
            classes=self._objects[:],
            class_names=self._names,
            explain=explain,
        )

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        shape = (batch.predict.size, len(batch.classes))
        chances = np.full(shape, np.nan) if result.probabilities is None else result.probabilities
        if chances.shape != shape:
            raise ValueError(f"probabilities must have the shape {shape}, not {chances.shape}")
        predictions = NO_FLOATS
        if result.predictions is not None:
            predictions = np.array(result.predictions, np.float64).reshape(shape[0])
        chances = np.ascontiguousarray(chances, np.float64)
        predicted, probabilities = _sound_answers(
            chances, predictions, len(classes.values), self._is_flipped
        )
        return Answers(predicted, probabilities.T)

    def decided(self, answers: Answers, rows: Rows, is_event: Flags) -> Answers:
        predicted = self._alerts.decide(answers.predicted, answers.probabilities, is_event)
        for number in rows.unnamed:
            predicted = np.where(predicted == number, np.nan, predicted)
        return Answers(predicted, answers.probabilities)


class DetectorAdapter:
    """Detectors score on any scale, so what is published is a score's rank among recent ones."""

    needs_classes = False

    def __init__(self, alerts: Alerts, recent: RecentValues) -> None:
        self._alerts = alerts
        self.recent = recent

    def class_objects(self, classes: Classes) -> list[Y]:
        return [False, True]

    def labelled(self, batch: Batch, labels: Floats, classes: Classes, explain: bool) -> Batch:
        return batch.changed(explain=explain)

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        """Until they are ranked, the scores stand in the place of the probabilities."""
        scores = np.asarray(result.predictions, np.float64).reshape(len(batch), 1)
        return Answers(np.ones(len(batch)), scores)

    def decided(self, answers: Answers, rows: Rows, is_event: Flags) -> Answers:
        scores = answers.probabilities[:, 0]
        ranks = np.empty(len(scores))
        for steps in self.recent.take_in(np.where(is_event, scores, np.nan)):
            ranks[steps] = self.recent.ranks(scores[steps])
        chances = np.column_stack((1 - ranks, ranks))
        predicted = self._alerts.decide(np.full(len(ranks), np.nan), chances, is_event)
        return Answers(np.where(np.isin(predicted, rows.unnamed), np.nan, predicted), chances)


def adapter_for(model: Estimator, settings: Settings, alerts: Alerts) -> Adapter:
    if not settings.task.has_classes:
        return RegressorAdapter(isinstance(model, TakesBatches))
    if not settings.task.is_supervised:
        recent = RecentValues(scores_to_remember(settings.label.alert_rate))
        return DetectorAdapter(alerts, recent)
    return ClassifierAdapter(
        is_binary=not getattr(model, "_multiclass", False),
        takes_batches=isinstance(model, TakesBatches),
        alerts=alerts,
    )
