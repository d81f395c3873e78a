"""What can be said of a model before its labels come: how its inputs and its scores have moved."""

import itertools

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.recent_rows import RecentRows
from streamlearn.columnar.table import Table
from streamlearn.config.settings import Settings
from streamlearn.pipeline.answers import Answers
from streamlearn.pipeline.read import Columns
from streamlearn.pipeline.score.feature_drift import MOST_COLUMNS, FeatureDrift, FeatureDriftState
from streamlearn.pipeline.score.ranking import SCORE_CUTS

_FEWEST_EVENTS = 100
_MOST_EVENTS = 10_000
_BLOCKS_OF_SCORES = 11
_RANGES = 10


class HealthState(msgspec.Struct):
    block: int
    unwatched: int
    features: FeatureDriftState
    answers: Floats


class Health:
    def __init__(self, settings: Settings) -> None:
        # Half a window, so that a whole block follows any change within one window.
        self._block = int(np.clip(settings.metrics.window // 2, _FEWEST_EVENTS, _MOST_EVENTS))
        self._has_alerts = settings.has_score
        self._is_regression = not settings.task.has_classes
        self._start_afresh(0)

    def _start_afresh(self, predicted: int) -> None:
        self._unwatched = predicted
        self._features = FeatureDrift(self._block)
        self._answers = RecentRows(_BLOCKS_OF_SCORES * self._block, 2)

    def observe(self, table: Table, steps: Ints, columns: Columns, published: Answers) -> None:
        """`steps` are those that predict."""
        if not steps.size:
            return
        self._features.observe(table, steps, columns)
        latest = steps[-_BLOCKS_OF_SCORES * self._block :]
        self._answers.extend(self._scores(published, latest), published.predicted[latest])

    def _scores(self, answers: Answers, steps: Ints) -> Floats:
        if self._is_regression:
            return answers.predicted[steps]
        if self._has_alerts:
            return answers.probabilities[:, 1][steps]
        highest: Floats = np.fmax.reduce(answers.probabilities.T[:, steps], initial=np.nan)
        return highest

    def report(self, columns: Columns) -> JsonObject:
        recent = self._answers.rows[-self._block :]
        earlier = self._answers.rows[: -self._block]
        features = self._features.report(columns)
        watched = self._features.events
        for change in filter(None, (feature["last_change"] for feature in features)):
            change["predicted"] += self._unwatched
        return {
            "events": len(recent),
            "alert_rate": self._alert_rate(recent[:, 1]),
            "alert_rate_before": self._alert_rate(earlier[:, 1]),
            "scores": self._distribution(recent[:, 0], earlier[:, 0]),
            "features": features,
            "features_up_to": self._unwatched + (watched - watched % self._block or watched),
        }

    @staticmethod
    def unwatched_columns(columns: Columns) -> int:
        return sum(kind != "ignore" for kind in columns.types[MOST_COLUMNS:])

    def _alert_rate(self, predicted: Floats) -> float | None:
        return float(np.mean(predicted == 1)) if self._has_alerts and len(predicted) else None

    def _distribution(self, recent: Floats, earlier: Floats) -> list[JsonObject]:
        recent = recent[np.isfinite(recent)]
        earlier = earlier[np.isfinite(earlier)]
        if not len(recent):
            return []
        cuts = self._cuts(np.append(recent, earlier))
        shares = _shares(recent, cuts)
        before = _shares(earlier, cuts)
        return [
            {"from": low, "to": high, "share": shares[number], "share_before": before[number]}
            for number, (low, high) in enumerate(itertools.pairwise(cuts))
        ]

    def _cuts(self, scores: Floats) -> list[float]:
        if self._has_alerts:
            return list(SCORE_CUTS)
        if not self._is_regression:
            return [number / _RANGES for number in range(_RANGES + 1)]
        cuts = np.unique(np.quantile(scores, np.linspace(0, 1, _RANGES + 1), method="nearest"))
        return [float(cut) for cut in (cuts if len(cuts) > 1 else [*cuts, *cuts])]

    def get_state(self) -> HealthState:
        return HealthState(
            self._block, self._unwatched, self._features.get_state(), self._answers.rows
        )

    def set_state(self, state: HealthState, predicted: int) -> None:
        """One from another `metrics.window` cannot be continued."""
        if state.block != self._block:
            self._start_afresh(predicted)
            return
        self._unwatched = state.unwatched
        self._features.set_state(state.features)
        self._answers.extend(*state.answers.T)


def _shares(scores: Floats, cuts: list[float]) -> list[float | None]:
    if not len(scores):
        return [None] * (len(cuts) - 1)
    counts = np.bincount(np.searchsorted(cuts[1:-1], scores, "right"), minlength=len(cuts) - 1)
    return list((counts / len(scores)).tolist())
