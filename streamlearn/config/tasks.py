"""The tasks: what their labels are, and how their answers are judged.

A new task goes in `TASKS`, and in `_task_of` in `learner_fit.py`. Answers of a new kind also need:

- an adapter in `pipeline/learn/adapters.py`, and a scorecard in `pipeline/score/scorecards.py`;
- their columns in `OutputStage._answer_columns`, and their metrics in `ChampionMetric`;
- the scripts in `web/static/`.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Floats

RARE_SHARE = 0.05
"""A positive class of up to this share is rare, and is judged by average precision."""
_LARGEST_ERROR = 1e100
_OF_CLASSES = (
    *("kappa", "accuracy", "balanced_accuracy", "f1"),
    *("log_loss", "roc_auc", "average_precision"),
)


@dataclass(frozen=True)
class Task:
    name: str
    has_classes: bool
    """If not, a label is a number, and so is a prediction."""
    is_supervised: bool
    """If not, models learn from every event, and labels only score them."""
    baselines: tuple[str, ...]
    """What the guesses are called: the usual label first, and the last label last."""
    metrics: tuple[str, ...]
    """Those that can pick a champion. The first does by default."""
    headline_metric: str
    """The one figure to show, where there is room for no more."""
    suitable_learner: str
    quantile: float | None = None
    """What a regression predicts, if that is not the mean."""
    has_actions: bool = False
    """If so, models estimate each action's reward, and a prediction is the action drawn."""

    def __str__(self) -> str:
        return self.name

    @property
    def gives_probabilities(self) -> bool:
        return self.has_classes and self.is_supervised

    def of_quantile(self, quantile: float) -> "Task":
        return replace(
            self,
            baselines=("mean", "quantile", "last_value"),
            metrics=("pinball", *self.metrics),
            headline_metric="pinball",
            quantile=quantile,
        )

    def losses(self, metric: str, labels: Floats, predicted: Floats) -> Floats:
        """Of each of a regression's answers. Under `rmse`, the root is left to be taken."""
        errors = np.clip(labels - predicted, -_LARGEST_ERROR, _LARGEST_ERROR)
        if metric == "pinball" and self.quantile is not None:
            return np.maximum(self.quantile * errors, (self.quantile - 1) * errors)
        return errors * errors if metric == "rmse" else np.abs(errors)

    def has_error(self, predicted: Floats) -> Flags:
        """Which answers have one to speak of. Among classes, no answer is a mistake."""
        return ~np.isinf(predicted) if self.has_classes else np.isfinite(predicted)

    def errors(self, labels: Floats, predicted: Floats) -> Array:
        """How wrong each answer is. Where it `has_error` not, not at all."""
        if self.has_classes:
            return (labels != predicted) & self.has_error(predicted)  # type: ignore[no-any-return]
        errors = np.minimum(np.abs(labels - predicted), _LARGEST_ERROR)
        return np.where(self.has_error(predicted), errors, 0.0)


CLASSIFICATION = Task(
    "classification",
    has_classes=True,
    is_supervised=True,
    baselines=("majority", "no_change"),
    metrics=_OF_CLASSES,
    headline_metric="accuracy",
    suitable_learner="a classifier",
)
REGRESSION = Task(
    "regression",
    has_classes=False,
    is_supervised=True,
    baselines=("mean", "median", "last_value"),
    metrics=("rmse", "mae"),
    headline_metric="rmse",
    suitable_learner="a regressor, such as tree_boost or linear",
)
ANOMALY = Task(
    "anomaly",
    has_classes=True,
    is_supervised=False,
    baselines=("majority", "no_change"),
    metrics=("roc_auc", *_OF_CLASSES),
    headline_metric="roc_auc",
    suitable_learner="a detector, such as {type: river, model: anomaly.HalfSpaceTrees}",
)
BANDIT = replace(
    REGRESSION,
    name="bandit",
    baselines=("random", "best_fixed", "greedy"),
    metrics=("reward",),
    headline_metric="reward",
    has_actions=True,
)
TASKS = {task.name: task for task in (CLASSIFICATION, REGRESSION, ANOMALY, BANDIT)}
