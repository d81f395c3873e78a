"""How good each learner has lately been, higher being better, and how sure that is."""

import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.score.ranking import BINS, FEWEST_OF_A_CLASS, ranking

METRICS = (
    "kappa",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "log_loss",
    "mae",
    "rmse",
    "pinball",
    "roc_auc",
    "average_precision",
)
KAPPA, ACCURACY, BALANCED, F1, LOG_LOSS, MAE, RMSE, PINBALL, ROC_AUC = range(len(METRICS) - 1)
_GROUPS = 20


@kernel
def merit(tally: Floats, metric: int, has_positive: bool) -> float:
    total = right = chance = recall = f1 = present = 0.0
    for label in range(tally.shape[1]):
        actual = tally[0, label]
        predicted = tally[1, label]
        hits = tally[2, label]
        total = total + actual
        right = right + hits
        chance = chance + actual * predicted
        if actual:
            present = present + 1
            recall = recall + hits / actual
            f1 += 2 * hits / (actual + predicted) * (2 * label if has_positive else 1)
    if metric == KAPPA:
        return (total * right - chance) / (total * total - chance) if present > 1 else 0.0
    if metric == F1:
        return f1 / (2 if has_positive else present)
    return right / total if metric == ACCURACY else recall / present


@kernel
def _jackknifed_ranking(labels: Floats, bins: Floats, is_area: bool) -> Floats:
    merits = np.full(1 + _GROUPS, np.nan)
    counts = np.zeros((2, BINS), np.int64)
    positives = 0
    for row in range(len(labels)):
        counts[int(labels[row]), int(bins[row])] += 1
        positives += int(labels[row])
    if min(positives, len(labels) - positives) < FEWEST_OF_A_CLASS:
        return merits
    for group in range(-1, _GROUPS):
        left_out = range(group, len(labels) if group >= 0 else group, _GROUPS)
        for row in left_out:
            counts[int(labels[row]), int(bins[row])] -= 1
        area, precision = ranking(counts[0], counts[1])
        merits[1 + group] = area if is_area else precision
        for row in left_out:
            counts[int(labels[row]), int(bins[row])] += 1
    return merits


def jackknifed(labels: Floats, line: Floats, metric: int, has_positive: bool) -> Floats:
    """The merit over all rows, and then without each of 20 groups of them. NaN if they are too few.

    `line` holds a learner's predictions, its losses or the bins of its scores.
    """
    if len(labels) < _GROUPS:
        return np.full(1 + _GROUPS, np.nan)
    if metric >= ROC_AUC:
        return _jackknifed_ranking(labels, line, metric == ROC_AUC)
    groups = np.arange(len(labels)) % _GROUPS
    if metric >= LOG_LOSS:
        losses = _leaving_out(np.bincount(groups, line)) / _leaving_out(np.bincount(groups))
        return np.negative(np.sqrt(np.maximum(losses, 0)) if metric == RMSE else losses)
    classes = labels.astype(np.int64)
    answers = line.astype(np.int64)
    width = 1 + max(classes.max(), answers.max())
    kinds = (classes, answers, np.where(answers == classes, classes, -1))
    tallies = np.stack(
        [_counts(groups[codes >= 0], codes[codes >= 0], width) for codes in kinds], axis=1
    )
    return np.array(
        [merit(tally, metric, has_positive) for tally in _leaving_out(tallies.astype(np.float64))]
    )


def standard_error(gaps: Floats) -> float:
    """Of the difference between two learners' `jackknifed` merits."""
    return float(np.sqrt((_GROUPS - 1) * np.var(gaps[1:])))


def _counts(groups: Ints, values: Ints, width: int) -> Ints:
    return np.bincount(groups * width + values, minlength=_GROUPS * width).reshape(_GROUPS, width)


def _leaving_out(by_group: Array) -> Array:
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate((total, total - by_group))
