"""Gives a model its labels in the form that it expects, and checks what it answers."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from streamlearn.aliases import Y
from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import Estimator, TakesBatches
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.recent_values import RecentValues
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.rows import Rows
from streamlearn.learners.alerts import Alerts, scores_to_remember


class Adapter(Protocol):
    @property
    def recent(self) -> RecentValues | None:
        """The scores that its decisions depend on."""

    def can_answer(self, classes: Classes) -> bool: ...

    def class_objects(self, classes: Classes) -> list[Y]:
        """What the model calls each class."""

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        """A row of a class that the model cannot take is not to be learned."""

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        """The model's own answers. Raises ValueError for a result of the wrong shape."""

    def decided(self, own: Answers, rows: Rows, is_event: Flags) -> Answers:
        """The answers to publish and score. A question is no event, and leaves no trace."""


class RegressorAdapter:
    recent = None

    def can_answer(self, classes: Classes) -> bool:
        return True

    def class_objects(self, classes: Classes) -> list[Y]:
        return []

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        return replace(batch, labels=labels)

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        values = np.asarray(result.predictions, np.float64).reshape(len(batch))
        return Answers.plain(np.where(np.isfinite(values), values, np.nan))

    def decided(self, own: Answers, rows: Rows, is_event: Flags) -> Answers:
        return own


@dataclass(frozen=True)
class ClassifierAdapter:
    is_binary: bool
    takes_batches: bool
    alerts: Alerts

    @property
    def recent(self) -> RecentValues | None:
        return self.alerts.recent

    def can_answer(self, classes: Classes) -> bool:
        return len(classes) > 0

    def class_objects(self, classes: Classes) -> list[Y]:
        if self.is_binary or (classes.is_binary and self.takes_batches):
            return list(classes.as_booleans())
        return list(classes.values)

    def _is_flipped(self, classes: Classes) -> bool:
        """A binary model always gets False first, even if the first class seen means true."""
        return self.is_binary and classes.as_booleans()[0]

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        objects = self.class_objects(classes)
        names = classes.names[: len(objects)]
        learn = batch.learn & (labels < len(objects))
        labels = np.where(learn, labels, 0)
        if self._is_flipped(classes):
            labels = 1 - labels
            objects = objects[::-1]
            names = [*names, "False"][1::-1]
        return replace(
            batch, learn=learn, labels=labels.astype(np.int32), classes=objects, class_names=names
        )

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        shape = (len(batch), len(batch.classes))
        chances = np.full(shape, np.nan) if result.probabilities is None else result.probabilities
        if chances.shape != shape:
            raise ValueError(f"probabilities must have the shape {shape}, not {chances.shape}")
        chances = np.asarray(chances, np.float64)
        if not (is_sound := (chances >= 0) & (chances <= 1 + 1e-9)).all():
            chances = np.where(is_sound.all(axis=1, keepdims=True), chances, np.nan)
        numbers = result.predictions
        if numbers is None:
            numbers = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        if self._is_flipped(classes):
            numbers = np.where(numbers < 0, -1, 1 - numbers)
            chances = chances[:, ::-1]
        predicted = np.where((numbers >= 0) & (numbers < len(classes)), numbers, np.nan)
        if len(classes) > shape[1]:
            chances = np.hstack(
                (chances, np.outer(chances[:, 0], np.zeros(len(classes) - shape[1])))
            )
        return Answers(predicted, np.minimum(chances[:, : len(classes)], 1))

    def decided(self, own: Answers, rows: Rows, is_event: Flags) -> Answers:
        predicted = self.alerts.decide(own.predicted, own.probabilities, is_event)
        for number in rows.unnamed:
            predicted = np.where(predicted == number, np.nan, predicted)
        return Answers(predicted, own.probabilities)


@dataclass(frozen=True)
class DetectorAdapter:
    """Detectors score on any scale, so what is published is a score's rank among recent ones."""

    alerts: Alerts
    recent: RecentValues

    def can_answer(self, classes: Classes) -> bool:
        return True

    def class_objects(self, classes: Classes) -> list[Y]:
        return [False, True]

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        return batch

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        """Until they are ranked, the scores stand in the place of the probabilities."""
        scores = np.asarray(result.predictions, np.float64).reshape(len(batch), 1)
        return Answers(np.ones(len(batch)), scores)

    def decided(self, own: Answers, rows: Rows, is_event: Flags) -> Answers:
        scores = own.probabilities[:, 0]
        ranks = np.empty(len(scores))
        for steps in self.recent.take_in(np.where(is_event, scores, np.nan)):
            ranks[steps] = self.recent.ranks(scores[steps])
        chances = np.column_stack((1 - ranks, ranks))
        predicted = self.alerts.decide(np.full(len(ranks), np.nan), chances, is_event)
        return Answers(np.where(np.isin(predicted, rows.unnamed), np.nan, predicted), chances)


def adapter_for(model: Estimator, settings: Settings) -> Adapter:
    if settings.task == "regression":
        return RegressorAdapter()
    if settings.task == "anomaly":
        recent = RecentValues(scores_to_remember(settings.label.alert_rate))
        return DetectorAdapter(Alerts(settings), recent)
    return ClassifierAdapter(
        is_binary=not getattr(model, "_multiclass", False),
        takes_batches=isinstance(model, TakesBatches),
        alerts=Alerts(settings),
    )
