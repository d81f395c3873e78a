"""Runs a learner that has only river's per-record methods over a batch."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import msgspec
import numpy as np
from river import base

from streamlearn.aliases import X, Y
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import Detector, Estimator, last_step
from streamlearn.pipeline.learn.response import Failure


class Attempt(msgspec.Struct, frozen=True):
    result: BatchResult
    failures: Sequence[Failure] = ()
    pushes: Sequence[dict[str, float]] = ()
    """Each row's `explain_one`, if the batch asks and the model has it."""


def _decides_by_probability(learner: object) -> bool:
    """Whether `predict_one` is river's default, so that calling it would repeat the work."""
    predict_one = getattr(type(last_step(learner)), "predict_one", None)
    return predict_one in (None, base.Classifier.predict_one)


class _AsRegressor:
    """Lets a detector be run like a regressor that ignores its target."""

    def __init__(self, detector: Detector) -> None:
        self._learn_one: Callable[..., object] = detector.learn_one
        self.predict_one: Callable[..., float] = detector.score_one
        self.explain_one = getattr(detector, "explain_one", None)

    def learn_one(self, x: X, y: Y, **weight: float) -> None:
        self._learn_one(x, **weight)


def run_detector(detector: Estimator, batch: Batch) -> Attempt:
    return run_per_record(_AsRegressor(cast(Detector, detector)), batch)


def run_per_record(learner: Estimator, batch: Batch) -> Attempt:
    """A row on which the model raises has no answer, or goes unlearned."""
    is_regression = not batch.classes
    targets = batch.labels.tolist()
    estimate: Callable[[X], Mapping[Y, float]] | None = None
    if not is_regression:
        targets = [batch.classes[number] for number in targets]
        estimate = getattr(learner, "predict_proba_one", None)
    explain = getattr(learner, "explain_one", None) if batch.explain else None
    is_default = _decides_by_probability(learner)
    learn_one: Callable[..., object] = learner.learn_one
    weights = None if batch.weights is None else batch.weights.tolist()
    answers: list[Y] = [None] * len(batch)
    chances: list[dict[Y, float] | None] = [None] * len(batch)
    pushes: list[dict[str, float]] = [{}] * len(batch) if explain else []
    failures: list[Failure] = []
    steps = zip(batch.dicts(), batch.predict.tolist(), batch.learn.tolist(), strict=True)
    for row, (x, predict, learn) in enumerate(steps):
        try:
            if predict:
                if estimate:
                    try:
                        by_class = chances[row] = dict(estimate(x) or ())
                    except NotImplementedError:
                        estimate = None
                if not (estimate and is_default):
                    answers[row] = learner.predict_one(x)
                elif by_class:
                    answers[row] = max(by_class, key=by_class.__getitem__)
                if explain:
                    pushes[row] = explain(x)
        except MemoryError:
            raise
        except Exception as error:
            answers[row] = chances[row] = None
            failures.append(Failure(row, False, error))
        try:
            if learn and weights:
                learn_one(x, targets[row], w=weights[row])
            elif learn:
                learn_one(x, targets[row])
        except MemoryError:
            raise
        except Exception as error:
            failures.append(Failure(row, True, error))
    if is_regression:
        return Attempt(BatchResult(predictions=np.array(answers, np.float64)), failures, pushes)
    numbers = {label: number for number, label in enumerate(batch.classes)}
    columns = [[row.get(label, 0.0) if row else math.nan for row in chances] for label in numbers]
    probabilities = np.full((len(batch), len(batch.classes)), np.nan)
    probabilities[:, list(numbers.values())] = np.array(columns, np.float64).T
    predictions = np.array([numbers.get(answer, -1) for answer in answers], np.int32)
    return Attempt(BatchResult(probabilities, predictions), failures, pushes)
