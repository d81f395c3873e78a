"""Runs a learner that has only river's per-record methods over a batch."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from river import base

from streamlearn.aliases import X, Y
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import Estimator


class ModelFailure(Exception):
    """The model raised on one of these rows of the batch. Its exception is the `__cause__`."""

    def __init__(self, first: int, last: int) -> None:
        self.first = first
        self.last = last


def _decides_by_probability(learner: object) -> bool:
    """Whether `predict_one` is river's default, so that calling it would repeat the work."""
    while hasattr(learner, "steps") and hasattr(learner, "_last_step"):
        learner = learner._last_step
    return getattr(type(learner), "predict_one", None) in (None, base.Classifier.predict_one)


def run_per_record(learner: Estimator, batch: Batch) -> tuple[BatchResult, list[dict[str, float]]]:
    """The result and, if the batch asks and the learner has `explain_one`, each row's reasons."""
    is_regression = not batch.classes
    targets = batch.labels.tolist()
    if not is_regression:
        targets = [batch.classes[number] for number in targets]
    estimate: Callable[[X], Mapping[Y, float]] | None = None
    if not is_regression:
        estimate = getattr(learner, "predict_proba_one", None)
    explain = getattr(learner, "explain_one", None) if batch.explain else None
    is_default = _decides_by_probability(learner)
    learn_one = learner.learn_one
    answers: list[Y] = [None] * len(batch)
    chances: list[dict[Y, float] | None] = [None] * len(batch)
    reasons: list[dict[str, float]] = [{}] * len(batch) if explain else []
    steps = zip(batch.dicts(), batch.predict.tolist(), batch.learn.tolist(), strict=True)
    row = 0
    try:
        for row, (x, predict, learn) in enumerate(steps):
            if predict:
                if estimate:
                    try:
                        found = chances[row] = dict(estimate(x) or ())
                    except NotImplementedError:
                        estimate = None
                if not (estimate and is_default):
                    answers[row] = learner.predict_one(x)
                elif found:
                    answers[row] = max(found, key=found.__getitem__)
                if explain:
                    reasons[row] = explain(x)
            if learn:
                learn_one(x, targets[row])
    except Exception as error:
        raise ModelFailure(row, row) from error
    if is_regression:
        return BatchResult(predictions=np.array(answers, np.float64)), reasons
    numbers = {label: number for number, label in enumerate(batch.classes)}
    columns = [[row.get(label, 0.0) if row else math.nan for row in chances] for label in numbers]
    probabilities = np.full((len(batch), len(batch.classes)), np.nan)
    probabilities[:, list(numbers.values())] = np.array(columns, np.float64).T
    predictions = np.array([numbers.get(answer, -1) for answer in answers], np.int32)
    return BatchResult(probabilities, predictions), reasons
