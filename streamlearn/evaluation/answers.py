"""What a learner or a baseline said about each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints

NOT_ASKED = -np.inf
BEFORE_LABELS = np.inf


@dataclass(frozen=True)
class Answers:
    predicted: Floats
    """A class number or a regression's value. NaN is an abstention.

    NOT_ASKED marks an event that was predicted before this learner was added, and
    BEFORE_LABELS one that is not judged, since no label was known when it was predicted.
    """
    probabilities: Floats
    """A column for each class, NaN in a row without probabilities. Baselines have no columns."""

    @classmethod
    def plain(cls, predicted: Floats) -> Answers:
        return cls(predicted, np.empty((len(predicted), 0)))

    def take(self, rows: Ints) -> Answers:
        return Answers(self.predicted.take(rows), self.probabilities.take(rows, axis=0))

    def followed_by(self, other: Answers) -> Answers:
        return Answers(
            np.concatenate((self.predicted, other.predicted)),
            np.concatenate((self.probabilities, other.probabilities)),
        )

    def losses(self, labels: Floats) -> Floats:
        """The log loss of each row, or NaN where there are no probabilities."""
        count, width = self.probabilities.shape
        if not width:
            return np.full(count, np.nan)
        given = self.probabilities.ravel().take(np.arange(count) * width + labels.astype(np.int64))
        return -np.log(np.clip(given, 1e-15, 1))  # type: ignore[no-any-return]


def averaged(one: Answers, other: Answers) -> Answers:
    """Of two classes, by the mean of their log odds. Where one has no score, the other's stands."""
    scores = np.clip([one.probabilities[:, 1], other.probabilities[:, 1]], 1e-15, 1 - 1e-15)
    first, second = np.log(scores / (1 - scores))
    log_odds = (
        np.where(np.isnan(first), second, first) + np.where(np.isnan(second), first, second)
    ) / 2
    score = 1 / (1 + np.exp(-log_odds))
    return Answers(
        np.where(np.isnan(score), np.nan, score > 0.5), np.column_stack((1 - score, score))
    )
