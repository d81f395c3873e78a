"""The spread of a stream's recent values, and the alerts that go by it."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.columnar.recent_rows import RecentRows
from streamlearn.config.settings import Settings

_SORTS_A_WINDOW = 10
_FOR_ANOMALIES = 0.01
_ALERTS_REMEMBERED = 100
_FEWEST_SCORES = 2000
_MOST_SCORES = 1_000_000


class RecentValuesState(msgspec.Struct):
    recent: Floats
    ordered: Floats
    until_sort: int


class RecentValues:
    """`ordered` holds the last `size` values. It is remade at counts that batching cannot move."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.clear()

    def clear(self) -> None:
        self._recent = RecentRows(self._size, 1)
        self._until_sort = 1
        self.ordered = np.zeros(0)

    def take_in(self, values: Floats) -> Iterator[slice]:
        """Yields each run of steps while `ordered` is as they must see it. NaN is left out."""
        given = np.flatnonzero(~np.isnan(values))
        start = 0
        while start < len(values):
            taken = given[: self._until_sort]
            given = given[len(taken) :]
            self._until_sort -= len(taken)
            stop = len(values) if self._until_sort else int(taken[-1]) + 1
            yield slice(start, stop)
            start = stop
            self._recent.extend(values[taken])
            if not self._until_sort:
                self.ordered = np.sort(self._recent.rows[:, 0])
                self._until_sort = 1 + len(self.ordered) // _SORTS_A_WINDOW

    def ranks(self, values: Floats) -> Floats:
        """The share that lies below each, with ties halved. It is never quite 0 or 1."""
        below = np.searchsorted(self.ordered, values) + np.searchsorted(
            self.ordered, values, "right"
        )
        return np.where(np.isnan(values), np.nan, (below + 1) / (2 * len(self.ordered) + 2))

    def lowest_of_top(self, share: float) -> float:
        """The value from which the top `share` starts, as nearly as ties allow."""
        count = len(self.ordered)
        if not count:
            return np.inf
        cut = self.ordered[min(count - 1, int(count * (1 - share)))]
        tied = np.searchsorted(self.ordered, cut) + np.searchsorted(self.ordered, cut, "right")
        return float(cut if tied / 2 >= count * (1 - share) else np.nextafter(cut, np.inf))

    def quantile(self, share: float) -> float:
        count = len(self.ordered)
        return float(self.ordered[int(count * share)]) if count else np.nan

    def get_state(self) -> RecentValuesState:
        return RecentValuesState(self._recent.rows[:, 0], self.ordered, self._until_sort)

    def set_state(self, state: RecentValuesState) -> None:
        self.clear()
        self._recent.extend(state.recent)
        self.ordered = state.ordered.copy()
        self._until_sort = state.until_sort


class Alerts:
    """Decides which scores predict the positive class: by a threshold, or by a share of them."""

    def __init__(self, settings: Settings) -> None:
        self._threshold = settings.label.threshold
        self._rate = settings.label.alert_rate
        if not settings.task.is_supervised and self._threshold is None:
            # An anomaly's score is already its rank among the recent ones.
            self._threshold = 1 - (self._rate or _FOR_ANOMALIES)
            self._rate = None
        self.are_on = self._threshold is not None or self._rate is not None
        self.recent: RecentValues | None = None
        if self._rate:
            self.recent = RecentValues(scores_to_remember(self._rate))

    @property
    def threshold(self) -> float:
        """The score from which an event is now predicted positive."""
        if self.recent and self._rate:
            return min(1.0, self.recent.lowest_of_top(self._rate))
        return 0.5 if self._threshold is None else self._threshold

    def decide(self, predicted: Floats, probabilities: Floats, is_event: Flags) -> Floats:
        """Scores are remembered where `is_event`."""
        if not self.are_on:
            return predicted
        scores = probabilities[:, 1]
        thresholds = np.full(len(scores), self._threshold, np.float64)
        if self.recent and self._rate:
            for steps in self.recent.take_in(np.where(is_event, scores, np.nan)):
                thresholds[steps] = self.recent.lowest_of_top(self._rate)
        return np.where(np.isnan(scores), predicted, scores >= thresholds)


def scores_to_remember(rate: float | None) -> int:
    return int(np.clip(_ALERTS_REMEMBERED / (rate or _FOR_ANOMALIES), _FEWEST_SCORES, _MOST_SCORES))
