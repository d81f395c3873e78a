"""Running metrics, overall and over a window."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import NO_INTS, Floats, Ints
from streamlearn.columnar.recent_rows import RecentRows
from streamlearn.config.settings import Settings
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import BEFORE_LABELS, Answers
from streamlearn.pipeline.score.off_policy import SUMS, estimate_from
from streamlearn.pipeline.score.periods import ScoreTally
from streamlearn.pipeline.score.ranking import (
    BINS,
    FEWEST_OF_A_CLASS,
    bins_of,
    ranking,
    with_first,
)

_MOST_CLASSES_IN_FULL = 32
_MOST_CONFUSIONS = 100
_SUMS = 10
_REWARD_SUMS = (*SUMS, "lowest", "highest", "values", "errors", "squared_errors")
Figures = JsonObject


class ScorecardState(msgspec.Struct):
    window: Floats
    before_labels: int
    sums: Floats
    """Of the log loss, or of a regression's errors."""
    confusion: Ints
    histogram: Ints
    """A regression leaves these two empty."""


@kernel
def _tally(
    labels: Floats,
    predicted: Floats,
    losses: Floats,
    bins: Floats,
    confusion: Ints,
    histogram: Ints,
    loss: Floats,
) -> None:
    """The confusion matrix's first column counts abstentions."""
    total = loss[0]
    count = loss[1]
    for row in range(len(labels)):
        label = int(labels[row])
        confusion[label, 0 if np.isnan(predicted[row]) else int(predicted[row]) + 1] += 1
        if not np.isnan(losses[row]):
            total = total + losses[row]
            count = count + 1
        if label < 2 and not np.isnan(bins[row]):
            histogram[label, int(bins[row])] += 1
    loss[0] = total
    loss[1] = count


@kernel
def _sum_errors(labels: Floats, predicted: Floats, sums: Floats) -> None:
    """Sums: rows, abstentions, absolute and squared error, the labels' mean and their variation.

    Then four that may begin later, in a state from before they were kept: rows, signed error, the
    labels that were no higher than their predictions, and absolute error.
    """
    for row in range(len(labels)):
        sums[0] += 1
        if np.isnan(predicted[row]):
            sums[1] += 1
            continue
        error = labels[row] - predicted[row]
        gap = labels[row] - sums[4]
        sums[2] += abs(error)
        sums[3] += error * error
        sums[4] += gap / (sums[0] - sums[1])
        sums[5] += gap * (labels[row] - sums[4])
        sums[6] += 1
        sums[7] -= error
        sums[8] += error <= 0
        sums[9] += abs(error)


def _ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom and math.isfinite(top / bottom) else None


def _commonest_cells(confusion: Ints, names: Sequence[str]) -> dict[str, dict[str, int]]:
    """The right answers, and only the commonest wrong ones. A full matrix outgrows a message."""
    size = len(confusion)
    mistakes = (confusion * ~np.eye(size, dtype=np.bool_)).ravel()
    wrong = np.flatnonzero(mistakes)
    commonest = wrong[np.argsort(-mistakes[wrong], kind="stable")[:_MOST_CONFUSIONS]]
    matrix: dict[str, dict[str, int]] = {}
    for cell in np.union1d(commonest, np.flatnonzero(confusion.diagonal()) * (size + 1)).tolist():
        actual, predicted = divmod(cell, size)
        matrix.setdefault(names[actual], {})[names[predicted]] = int(confusion[actual, predicted])
    return matrix


class ClassificationCard:
    def __init__(self, window: int, has_positive: bool) -> None:
        self._has_positive = has_positive
        self._window = RecentRows(window, 4)
        self._confusion = np.zeros((0, 1), np.int64)
        self._histogram = np.zeros((2, BINS), np.int64)
        self._loss = np.zeros(2)
        self._before_labels = 0

    def make_room(self, class_count: int) -> None:
        if (extra := class_count - len(self._confusion)) > 0:
            self._confusion = np.pad(self._confusion, (0, extra))

    def prepare(self, labels: Floats, answers: Answers) -> list[Floats]:
        """The columns that `update` takes, a slice at a time."""
        width = answers.probabilities.shape[1]
        bins = np.full(len(labels), np.nan)
        if width in (1, 2):
            score = answers.probabilities[:, 1] if width == 2 else 1 - answers.probabilities[:, 0]
            bins = bins_of(score)
        return [labels, answers.predicted, answers.losses(labels), bins]

    def update(self, columns: list[Floats]) -> None:
        self._before_labels += int(np.count_nonzero(columns[1] == BEFORE_LABELS))
        labels, predicted, losses, bins = _judged(columns)
        _tally(labels, predicted, losses, bins, self._confusion, self._histogram, self._loss)
        self._window.extend(labels, predicted, losses, bins)

    def report(self, names: Sequence[str], is_brief: bool) -> Figures:
        confusion = np.zeros_like(self._confusion)
        histogram = np.zeros_like(self._histogram)
        loss = np.zeros(2)
        labels, predicted, losses, bins = np.ascontiguousarray(self._window.rows.T)
        _tally(labels, predicted, losses, bins, confusion, histogram, loss)
        overall = self._figures(self._confusion, self._histogram, self._loss, names, is_brief)
        overall = _with_early_events(overall, self._before_labels)
        recent = self._figures(confusion, histogram, loss, names, is_brief)
        if histogram.sum(axis=1).min() < FEWEST_OF_A_CLASS:
            recent |= {"roc_auc": None, "average_precision": None}
        return overall | {"window": recent}

    def _figures(
        self, confusion: Ints, histogram: Ints, loss: Floats, names: Sequence[str], is_brief: bool
    ) -> Figures:
        actual = confusion.sum(axis=1).tolist()
        predicted = confusion.sum(axis=0).tolist()
        abstained = predicted.pop(0)
        rows = confusion[:, 1:].tolist()
        shown = [number for number in range(len(rows)) if actual[number] or predicted[number]]
        total = sum(actual)
        right = sum(rows[number][number] for number in shown)
        chance = sum(actual[number] * predicted[number] for number in shown)
        classes = {
            names[number]: {
                "precision": _ratio(rows[number][number], predicted[number]) or 0.0,
                "recall": _ratio(rows[number][number], actual[number]) or 0.0,
                "f1": 2 * rows[number][number] / (actual[number] + predicted[number]),
                "support": actual[number],
            }
            for number in shown
        }
        headline = list(classes.values())
        if self._has_positive and total:
            headline = [classes[names[1]]] if 1 in shown else []
        figures = {
            "scored": total,
            "mistakes": total - right,
            "abstained": abstained,
            "accuracy": _ratio(right, total),
            "kappa": _ratio(total * right - chance, total * total - chance),
            **{
                key: _ratio(sum(entry[key] for entry in headline), len(headline))
                for key in ("precision", "recall", "f1")
            },
            "log_loss": _ratio(float(loss[0]), float(loss[1])),
            "roc_auc": None,
            "average_precision": None,
        }
        if shown == [0, 1] and loss[1]:
            # Without a positive class, average precision is for the rarer one.
            if not self._has_positive and actual[0] < actual[1]:
                histogram = with_first(histogram)
            area, precision = ranking(histogram[0], histogram[1])
            figures |= {"roc_auc": _ratio(area, 1), "average_precision": _ratio(precision, 1)}
        if is_brief and len(shown) > _MOST_CLASSES_IN_FULL:
            matrix = _commonest_cells(confusion[:, 1:], names)
        else:
            matrix = {names[row]: {names[col]: rows[row][col] for col in shown} for row in shown}
        return figures | {"classes": classes, "confusion": matrix}

    @property
    def recent(self) -> Floats:
        """Each row of the window starts with its label and its prediction."""
        return self._window.rows

    def tally(self) -> ScoreTally | None:
        """None once a label has been of a third class."""
        if self._confusion[2:].any():
            return None
        tally = ScoreTally(np.zeros((2, 3), np.int64), self._histogram.copy())
        known = self._confusion[:2, :3]
        tally.confusion[: len(known), : known.shape[1]] = known
        return tally

    def never_predicted(self, at_least: int) -> list[tuple[int, int]]:
        """Each class that was answered this often and never predicted, with its count."""
        actual = self._confusion[:, 1:].sum(axis=1)
        predicted = self._confusion.sum(axis=0)[1:]
        classes = np.flatnonzero((actual >= at_least) & (predicted == 0))
        return list(zip(classes.tolist(), actual[classes].tolist(), strict=True))

    def get_state(self) -> ScorecardState:
        return ScorecardState(
            self._window.rows, self._before_labels, self._loss, self._confusion, self._histogram
        )

    def set_state(self, state: ScorecardState) -> None:
        self._confusion = state.confusion.copy()
        self._histogram = state.histogram.copy()
        self._loss = state.sums.copy()
        self._window.extend(*state.window.T)
        self._before_labels = state.before_labels


class RegressionCard:
    """Errors are averaged over the rows that were answered."""

    def __init__(self, window: int, quantile: float | None) -> None:
        self._quantile = quantile
        self._window = RecentRows(window, 2)
        self._sums = np.zeros(_SUMS)
        self._before_labels = 0

    def make_room(self, class_count: int) -> None:
        pass

    def prepare(self, labels: Floats, answers: Answers) -> list[Floats]:
        return [labels, answers.predicted]

    def update(self, columns: list[Floats]) -> None:
        self._before_labels += int(np.count_nonzero(columns[1] == BEFORE_LABELS))
        labels, predicted = _judged(columns)
        _sum_errors(labels, predicted, self._sums)
        self._window.extend(labels, predicted)

    def report(self, names: Sequence[str], is_brief: bool) -> Figures:
        recent = np.zeros(_SUMS)
        (labels, predicted) = np.ascontiguousarray(self._window.rows.T)
        _sum_errors(labels, predicted, recent)
        overall = _with_early_events(self._figures(self._sums), self._before_labels)
        return overall | {"window": self._figures(recent)}

    def _figures(self, sums: Floats) -> Figures:
        scored, abstained, absolute, squared, _, variation = sums[:6].tolist()
        rows, signed, below, unsigned = sums[6:].tolist()
        mean_squared = _ratio(squared, scored - abstained)
        unexplained = _ratio(squared, variation)
        figures = {
            "scored": int(scored),
            "abstained": int(abstained),
            "mae": _ratio(absolute, scored - abstained),
            "rmse": None if mean_squared is None else math.sqrt(mean_squared),
            "r2": None if unexplained is None else 1 - unexplained,
            "bias": _ratio(signed, rows),
        }
        if self._quantile is not None:
            pinball = unsigned / 2 - (self._quantile - 0.5) * signed
            figures |= {"pinball": _ratio(pinball, rows), "below": _ratio(below, rows)}
        return figures

    @property
    def recent(self) -> Floats:
        """Each row of the window starts with its label and its prediction."""
        return self._window.rows

    def never_predicted(self, at_least: int) -> list[tuple[int, int]]:
        return []

    def get_state(self) -> ScorecardState:
        return ScorecardState(self._window.rows, self._before_labels, self._sums, NO_INTS, NO_INTS)

    def set_state(self, state: ScorecardState) -> None:
        self._sums = state.sums.copy()
        self._window.extend(*state.window.T)
        self._before_labels = state.before_labels


@kernel
def _sum_rewards(rows: Floats, sums: Floats) -> None:
    """Each row has a weight, a reward, an error and a doubly robust value. See `_REWARD_SUMS`."""
    for weight, reward, error, value in zip(rows[0], rows[1], rows[2], rows[3]):  # noqa: B905
        if np.isnan(weight):
            continue
        weighted = weight * reward
        sums[6] = min(sums[6], reward) if sums[0] else reward
        sums[7] = max(sums[7], reward) if sums[0] else reward
        sums[0] += 1
        sums[1] += weight
        sums[2] += weighted
        sums[3] += weight * weight
        sums[4] += weight * weighted
        sums[5] += weighted * weighted
        sums[8] += value
        if not np.isnan(error):
            sums[9] += 1
            sums[10] += error * error


class RewardCard:
    """What one policy of a bandit has earned, or would have."""

    def __init__(self, window: int) -> None:
        self._window = RecentRows(window, 4)
        self._sums = np.zeros(len(_REWARD_SUMS))

    def make_room(self, class_count: int) -> None:
        pass

    def update(self, columns: list[Floats]) -> None:
        _sum_rewards(np.array(columns), self._sums)
        self._window.extend(*columns)

    def sum_of(self, name: str) -> float:
        return float(self._sums[_REWARD_SUMS.index(name)])

    def report(self, names: Sequence[str], is_brief: bool) -> Figures:
        recent = np.zeros(len(_REWARD_SUMS))
        _sum_rewards(np.ascontiguousarray(self._window.rows.T), recent)
        overall = _with_early_events(self._figures(self._sums), 0)
        return overall | {"window": self._figures(recent)}

    def _figures(self, sums: Floats) -> Figures:
        lowest, highest, _, errors, squares = sums[len(SUMS) :].tolist()
        estimate = estimate_from(sums[: len(SUMS)], lowest, highest)
        rmse = math.sqrt(squares / errors) if errors else None
        return {"scored": int(sums[0]), "abstained": 0, **estimate._asdict(), "rmse": rmse}

    def never_predicted(self, at_least: int) -> list[tuple[int, int]]:
        return []

    def get_state(self) -> ScorecardState:
        return ScorecardState(self._window.rows, 0, self._sums, NO_INTS, NO_INTS)

    def set_state(self, state: ScorecardState) -> None:
        self._sums = state.sums.copy()
        self._window.extend(*state.window.T)


AnswerCard = ClassificationCard | RegressionCard
Scorecard = AnswerCard | RewardCard


def scorecard_for(settings: Settings) -> Scorecard:
    window = settings.metrics.window
    if settings.task.has_actions:
        return RewardCard(window)
    return (
        ClassificationCard(window, settings.has_score)
        if settings.task.has_classes
        else RegressionCard(window, settings.task.quantile)
    )


def _judged(columns: list[Floats]) -> list[Floats]:
    is_judged = ~np.isinf(columns[1])
    return columns if is_judged.all() else [column[is_judged] for column in columns]


def _with_early_events(figures: Figures, count: int) -> Figures:
    """Those that were predicted before any label was known are in no score."""
    totals = {key: figures[key] + count for key in ("scored", "abstained")}
    return figures | totals | {"before_labels": count}
