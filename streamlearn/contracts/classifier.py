"""A base for river classifiers whose one implementation is a batch method."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from river import base

from streamlearn.aliases import X, Y
from streamlearn.columnar.arrays import Codes, Floats
from streamlearn.contracts.batch import Batch, BatchResult, as_example
from streamlearn.text.folding import fold

ClassWeight = Literal["balanced"] | Mapping[Y, float] | None


class BatchClassifier(base.Classifier):
    """Keeps track of classes, and derives river's methods from `step`.

    `classes` lists what has been learned, in order of arrival; a boolean label brings both
    booleans. Subclasses write `step`, and `on_new_class` if they hold state per class.

    >>> class Undecided(BatchClassifier):
    ...     def step(self, batch):
    ...         width = len(self.classes)
    ...         return BatchResult(np.full((len(batch), width), 1 / width))
    >>> model = Undecided()
    >>> model.learn_one({"size": 1.0}, True)
    >>> model.predict_proba_one({"size": 2.0})
    {False: 0.5, True: 0.5}
    """

    never_raises = False
    """Spares the host from keeping a copy to go back to. If it does raise, the run stops."""
    is_thread_safe = False
    """If it shares nothing with other objects, the host may run it beside another learner."""
    takes_weights = False
    """Whether `step` heeds `batch.weights`."""

    def __init__(self) -> None:
        self.classes: list[Y] = []
        self._class_names: dict[Y, str] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    @abc.abstractmethod
    def step(self, batch: Batch) -> BatchResult:
        """Like `predict_learn_batch`, but the batch's classes are `self.classes`, never empty."""

    def on_new_class(self) -> None:
        """Called after `classes` has grown, before the row that brought the class is learned."""

    def add_class(self, label: Y) -> None:
        is_first_boolean = not self.classes and isinstance(label, bool | np.bool_)
        self.classes.extend([False, True] if is_first_boolean else [label])
        self.on_new_class()

    @staticmethod
    def check_class_weight(weights: ClassWeight) -> None:
        is_table = isinstance(weights, Mapping) and all(0 < w < 1e12 for w in weights.values())
        if not is_table and weights not in (None, "balanced"):
            raise ValueError("`class_weight` must be `balanced`, or a positive weight by class")

    def class_weights(self, weights: Mapping[Y, float]) -> Floats:
        """The weight of each of `classes`, whether `weights` names it by value or by spelling."""
        by_name = {fold(str(label)): weight for label, weight in weights.items()}
        names = [fold(self._class_names.get(label, str(label))) for label in self.classes]
        pairs = zip(self.classes, names, strict=True)
        return np.array([weights.get(c, by_name.get(name, 1.0)) for c, name in pairs], np.float64)

    def predict_learn_batch(self, batch: Batch) -> BatchResult:
        """Predict, then learn, each row in turn."""
        self._class_names = dict(zip(batch.classes, batch.class_names, strict=False))
        if self.classes and self.classes == batch.classes:
            return self.step(batch)
        probabilities = np.full((len(batch), len(batch.classes)), np.nan)
        predictions = np.full(len(batch), -1, np.int32)
        contributions = np.zeros(len(batch.indices)) if batch.explain else None
        start = 0
        predict = batch.predict.copy()
        while start < len(batch):
            positions = _positions(batch.classes, self.classes)
            labels = positions.take(batch.labels[start:], mode="clip")
            unknown = np.flatnonzero(batch.learn[start:] & (labels < 0))
            # The row that brings a class is predicted without it, then learned with it.
            stop = start + int(unknown[0]) + 1 if len(unknown) else len(batch)
            if self.classes:
                part = batch.slice(start, stop)
                labels = labels[: stop - start]
                learn = part.learn & (labels >= 0)
                result = self.step(
                    part.changed(
                        classes=self.classes,
                        predict=predict[start:stop],
                        learn=learn,
                        labels=labels,
                    )
                )
                skip = 0 if predict[start] else 1
                _translate(
                    result, positions, skip, probabilities[start:stop], predictions[start:stop]
                )
                if contributions is not None and result.contributions is not None:
                    first = batch.indptr[start + skip]
                    last = batch.indptr[stop]
                    contributions[first:last] = result.contributions[part.indptr[skip] :]
            if not len(unknown):
                break
            start = stop - 1
            predict[start] = False
            self.add_class(batch.classes[batch.labels[start]])
        return BatchResult(probabilities, predictions, contributions)

    def row(self, x: X) -> Batch:
        """One record as a batch."""
        return Batch.of_record(x)

    def learn_one(self, x: X, y: Y, w: float = 1.0) -> None:
        if w <= 0:
            return
        if y not in self.classes:
            self.add_class(y)
        labels = np.array([self.classes.index(y)], np.int32)
        self.step(as_example(self.row(x), labels, w).changed(classes=self.classes))

    def predict_proba_one(self, x: X, **kwargs: object) -> dict[Y, float]:
        if not self.classes:
            return {}
        probabilities = self.step(self.row(x).changed(classes=self.classes)).probabilities
        if probabilities is None or np.isnan(probabilities[0, 0]):
            return {}
        return dict(zip(self.classes, probabilities[0].tolist(), strict=True))

    def explain_one(self, x: X) -> dict[str, float]:
        """How far each feature pushes towards the predicted class."""
        row = self.row(x).changed(classes=self.classes, explain=True)
        pushes = self.step(row).contributions if self.classes else None
        if pushes is None:
            return {}
        return dict(zip([feature.name for feature in row.features], pushes.tolist(), strict=True))

    def debug_one(self, x: X) -> str:
        """The prediction for one record, and the features behind it, strongest first."""
        label = self.predict_one(x)
        if label is None:
            return "Nothing has been learned yet."
        lines = [f"Predicts {label} with probability {self.predict_proba_one(x)[label]:.3f}"]
        pushes = sorted(self.explain_one(x).items(), key=lambda item: (-abs(item[1]), item[0]))
        return "\n".join(lines + [f"{push:+10.4f}  {name}" for name, push in pushes if push])


def _positions(labels: Sequence[Y], among: list[Y]) -> Codes:
    """Where each label stands among the others, or -1. One more -1 closes the array."""
    return np.array([among.index(c) if c in among else -1 for c in labels] + [-1], np.int32)


def _translate(
    result: BatchResult, positions: Codes, skip: int, probabilities: Floats, predictions: Codes
) -> None:
    """Writes a result, from row `skip` on, in the batch's order of classes."""
    assert result.probabilities is not None
    learner_probabilities = result.probabilities[skip:]
    width = result.probabilities.shape[1]
    theirs = np.full(width + 1, -1, np.int32)
    for column, source in enumerate(positions[:-1].tolist()):
        probabilities[skip:, column] = (
            learner_probabilities[:, source] if source >= 0 else learner_probabilities[:, 0] * 0
        )
        theirs[source] = column if source >= 0 else -1
    if result.predictions is None:
        predictions[skip:] = theirs[
            np.where(
                np.isnan(learner_probabilities[:, 0]), -1, learner_probabilities.argmax(axis=1)
            )
        ]
    else:
        predictions[skip:] = theirs.take(result.predictions[skip:])
    if (theirs[:-1] < 0).any():
        probabilities[skip:][predictions[skip:] < 0] = np.nan
