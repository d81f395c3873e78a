"""Compares the recent published answers with the guess that does best on the same events."""

import math

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.tasks import Task
from streamlearn.pipeline.score.periods import ALERTS, CAUGHT, POSITIVES, ROWS, ScoreTally
from streamlearn.pipeline.score.ranking import FEWEST_OF_A_CLASS, ranking

_FEWEST_EVENTS = 30
_NORMAL_95 = 1.96
_WIDEST_LEAD = 1000.0


class Comparison(msgspec.Struct, frozen=True):
    """With too few events, it has only their count."""

    metric: str
    events: int
    positives: int | None = None
    """For a rare class."""
    value: float | None = None
    margin: float | None = None
    """Half the width of the value's 95% interval."""
    baseline: str | None = None
    baseline_value: float | None = None
    lead: float | None = None
    """Over the baseline, in standard errors."""


def by_accuracy(labels: Floats, predicted: Floats, last: Floats) -> Comparison:
    """The commonest class is that of these events, which no fixed guess can beat."""
    if len(labels) < _FEWEST_EVENTS:
        return Comparison("accuracy", len(labels))
    commonest = np.bincount(labels.astype(np.int64)).argmax()
    guesses = {"majority": labels == commonest, "no_change": labels == last}
    best = max(guesses, key=lambda name: guesses[name].mean())
    hits, theirs = (labels == predicted).astype(np.float64), guesses[best]
    # Two more of each kind, so that a run with no mistake still has a margin.
    margin = _NORMAL_95 * _standard_error(np.append(hits, (0, 0, 1, 1)))
    figures = float(hits.mean()), margin, best, float(theirs.mean()), _lead(hits - theirs)
    return Comparison("accuracy", len(labels), None, *figures)


def by_errors(task: Task, labels: Floats, predicted: Floats, last: Floats) -> list[Comparison]:
    """The mean and the median are those of these events, which no fixed guess can beat."""
    is_answered = np.isfinite(predicted) & np.isfinite(last)
    labels, predicted, last = labels[is_answered], predicted[is_answered], last[is_answered]
    metrics = task.metrics[:1] if task.quantile else task.metrics
    if len(labels) < _FEWEST_EVENTS:
        return [Comparison(metric, len(labels)) for metric in metrics]
    usual = np.sum(labels / len(labels)), np.quantile(labels, task.quantile or 0.5, method="lower")
    fixed = [np.full(len(labels), guess) for guess in usual]
    guesses = dict(zip(task.baselines, (*fixed, last), strict=True))
    comparisons = []
    for metric in metrics:
        ours = task.losses(metric, labels, predicted)
        losses = {name: task.losses(metric, labels, guess) for name, guess in guesses.items()}
        best = min(losses, key=lambda name: losses[name].mean())
        value, theirs = float(ours.mean()), float(losses[best].mean())
        margin = _NORMAL_95 * _standard_error(ours)
        if metric == "rmse":
            value, theirs = math.sqrt(value), math.sqrt(theirs)
            margin = margin / (2 * value) if value else 0.0
        lead = _lead(losses[best] - ours)
        comparisons.append(Comparison(metric, len(labels), None, value, margin, best, theirs, lead))
    return comparisons


def by_ranking(tally: ScoreTally, rare: int) -> Comparison:
    """Accuracy flatters any model of a rare class. One with no scores is judged by its alerts."""
    figures = tally.figures(rare)
    events, positives = int(figures[ROWS]), int(figures[POSITIVES])
    if min(positives, events - positives) < FEWEST_OF_A_CLASS:
        return Comparison("average_precision", events, positives)
    share = positives / events
    area, value = ranking(*tally.ranked_for(rare))
    metric, count = "average_precision", positives
    lead = (area - 0.5) * math.sqrt(12 * positives * (1 - share))
    if math.isnan(area):
        metric, count = "precision", max(1, int(figures[ALERTS]))
        value = float(figures[CAUGHT] / count)
        # One lucky alert proves nothing.
        lead = (value - share) * count / math.sqrt(count * share * (1 - share) + 1)
    margin = _NORMAL_95 * math.sqrt(
        (value * count + 2) * (count - value * count + 2) / (count + 4) ** 3
    )
    lead = lead if (lead > 0) == (value > share) else 0.0
    return Comparison(metric, events, positives, value, margin, "random", share, lead)


def _standard_error(values: Floats) -> float:
    """Of their mean. They are scaled first, since their squares may overflow."""
    scale = np.abs(values).max() or 1.0
    return float(scale * np.std(values / scale) / math.sqrt(len(values)))


def _lead(gains: Floats) -> float:
    gain, error = float(gains.mean()), _standard_error(gains)
    return gain / max(error, abs(gain) / _WIDEST_LEAD) if gain else 0.0
