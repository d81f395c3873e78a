"""What differs between the tasks, when they are scored."""

from typing import Protocol

import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Floats
from streamlearn.config.settings import Settings
from streamlearn.evaluation.scorecards import ClassificationCard, RegressionCard, Scorecard

_LARGEST_ERROR = 1e100


class Task(Protocol):
    baselines: tuple[str, str]
    """What the usual label and the last label are called, as guesses."""
    default_metric: str
    headline_metric: str
    """The one figure to show, where there is room for no more."""

    def scorecard(self, window: int) -> Scorecard: ...

    def errors(self, labels: Floats, predicted: Floats) -> Array:
        """How wrong each answer is. Where `counts` is false, not at all."""

    def counts(self, predicted: Floats) -> Flags:
        """Which answers have an error to speak of."""


class Classification:
    baselines = ("majority", "no_change")
    default_metric = "kappa"
    headline_metric = "accuracy"

    def __init__(self, has_positive: bool) -> None:
        self._has_positive = has_positive

    def scorecard(self, window: int) -> Scorecard:
        return ClassificationCard(window, self._has_positive)

    def errors(self, labels: Floats, predicted: Floats) -> Array:
        is_wrong: Flags = labels != predicted
        return is_wrong & self.counts(predicted)

    def counts(self, predicted: Floats) -> Flags:
        return ~np.isinf(predicted)


class Anomaly(Classification):
    default_metric = "roc_auc"
    headline_metric = "roc_auc"


class Regression:
    baselines = ("mean", "last_value")
    default_metric = "mae"
    headline_metric = "mae"

    def scorecard(self, window: int) -> Scorecard:
        return RegressionCard(window)

    def errors(self, labels: Floats, predicted: Floats) -> Array:
        errors = np.minimum(np.abs(labels - predicted), _LARGEST_ERROR)
        return np.where(self.counts(predicted), errors, 0.0)

    def counts(self, predicted: Floats) -> Flags:
        return np.isfinite(predicted)


def task_of(settings: Settings) -> Task:
    if settings.task == "regression":
        return Regression()
    if settings.task == "anomaly":
        return Anomaly(has_positive=True)
    return Classification(has_positive=settings.label.positive is not None)
