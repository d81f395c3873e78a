"""Gives a model its labels in the form that it expects, and checks what it answers."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from streamlearn.aliases import Y
from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import Estimator, TakesBatches
from streamlearn.evaluation.answers import Answers
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.rows import Rows


class Adapter(Protocol):
    def can_answer(self, classes: Classes) -> bool: ...

    def class_objects(self, classes: Classes) -> list[Y]:
        """What the model calls each class."""

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        """A row of a class that the model cannot take is not to be learned."""

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        """The model's own answers. Raises ValueError for a result of the wrong shape."""

    def decided(self, own: Answers, rows: Rows) -> Answers:
        """The answers to publish and score."""


class RegressorAdapter:
    def can_answer(self, classes: Classes) -> bool:
        return True

    def class_objects(self, classes: Classes) -> list[Y]:
        return []

    def labelled(self, batch: Batch, labels: Floats, classes: Classes) -> Batch:
        return replace(batch, labels=labels)

    def checked(self, result: BatchResult, batch: Batch, classes: Classes) -> Answers:
        values = np.asarray(result.predictions, np.float64).reshape(len(batch))
        return Answers.plain(np.where(np.isfinite(values), values, np.nan))

    def decided(self, own: Answers, rows: Rows) -> Answers:
        return own


@dataclass(frozen=True)
class ClassifierAdapter:
    is_binary: bool
    takes_batches: bool
    threshold: float | None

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

    def decided(self, own: Answers, rows: Rows) -> Answers:
        predicted = own.predicted
        if self.threshold is not None:
            score = own.probabilities[:, 1]
            predicted = np.where(np.isnan(score), predicted, score >= self.threshold)
        for number in rows.unnamed:
            predicted = np.where(predicted == number, np.nan, predicted)
        return Answers(predicted, own.probabilities)


def adapter_for(model: Estimator, settings: Settings) -> Adapter:
    if settings.task == "regression":
        return RegressorAdapter()
    return ClassifierAdapter(
        is_binary=not getattr(model, "_multiclass", False),
        takes_batches=isinstance(model, TakesBatches),
        threshold=settings.label.threshold,
    )
