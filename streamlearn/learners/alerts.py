"""Decides which scores are high enough to predict the positive class."""

import numpy as np

from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.config.settings import Settings
from streamlearn.evaluation.recent_values import RecentValues

_FOR_ANOMALIES = 0.01
_ALERTS_REMEMBERED = 100
_FEWEST_SCORES = 2000
_MOST_SCORES = 1_000_000


class Alerts:
    """By a fixed threshold, or by a share of the recent scores."""

    def __init__(self, settings: Settings) -> None:
        self._threshold = settings.label.threshold
        self._rate = settings.label.alert_rate
        if settings.task == "anomaly" and self._threshold is None:
            # An anomaly's score is already its rank among the recent ones.
            self._threshold = 1 - (self._rate or _FOR_ANOMALIES)
            self._rate = None
        self.recent: RecentValues | None = None
        if self._rate:
            self.recent = RecentValues(scores_to_remember(self._rate))

    def decide(self, predicted: Floats, probabilities: Floats, is_event: Flags) -> Floats:
        """Scores are remembered where `is_event`."""
        if self._threshold is None and self._rate is None:
            return predicted
        scores = probabilities[:, 1]
        thresholds = np.full(len(scores), self._threshold, np.float64)
        if self.recent and self._rate:
            for steps in self.recent.take_in(np.where(is_event, scores, np.nan)):
                thresholds[steps] = self.recent.lowest_of_top(self._rate)
        return np.where(np.isnan(scores), predicted, scores >= thresholds)


def scores_to_remember(rate: float | None) -> int:
    return int(np.clip(_ALERTS_REMEMBERED / (rate or _FOR_ANOMALIES), _FEWEST_SCORES, _MOST_SCORES))
