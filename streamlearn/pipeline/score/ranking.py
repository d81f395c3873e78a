"""What a histogram of scores, for each of two classes, says of a model."""

import itertools

import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.kernels.decorators import kernel

# Scores are binned by their log odds, so that those of a rare class still spread out.
BINS = 2048
FEWEST_OF_A_CLASS = 10
"""With fewer, a ranking is not judged."""
_WIDEST_LOG_ODDS = 16.0
_ALERT_RATES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
SCORE_CUTS = (0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.99, 1)


def bins_of(scores: Floats) -> Floats:
    """NaN stays NaN."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(scores / (1 - scores))
    bins: Floats = np.floor(np.clip((log_odds / _WIDEST_LOG_ODDS + 1) * (BINS / 2), 0, BINS - 1))
    return bins


def _scores_at(bins: Floats) -> Floats:
    scores: Floats = np.reciprocal(1 + np.exp(_WIDEST_LOG_ODDS * (1 - bins / (BINS / 2))))
    return scores


@kernel
def ranking(negatives: Ints, positives: Ints) -> tuple[float, float]:
    """ROC AUC and average precision from counts by rising score. NaN without both classes."""
    area = precision = above_positive = above_negative = 0.0
    for score in range(len(positives) - 1, -1, -1):
        area += negatives[score] * (above_positive + positives[score] / 2)
        above_positive += positives[score]
        above_negative += negatives[score]
        if positives[score]:
            precision += positives[score] * above_positive / (above_positive + above_negative)
    if not above_positive or not above_negative:
        return np.nan, np.nan
    return area / (above_positive * above_negative), precision / above_positive


def with_first(histogram: Ints) -> Ints:
    """As if the first class were the positive one."""
    return np.ascontiguousarray(histogram[::-1, ::-1])


def thresholds(histogram: Ints, in_force: float | None) -> list[JsonObject]:
    """What each of several thresholds would have flagged, from the strictest down."""
    alerts = np.cumsum(histogram.sum(axis=0)[::-1])
    caught = np.cumsum(histogram[1, ::-1])
    if not caught[-1]:
        return []
    places = np.unique(np.searchsorted(alerts, np.multiply(_ALERT_RATES, alerts[-1])))
    cuts = np.where(places < BINS - 1, _scores_at(BINS - 1.0 - places), 0)
    by_place = dict(zip(places.tolist(), cuts.tolist(), strict=True))
    if in_force is not None:
        by_place[BINS - 1 - int(bins_of(np.array([min(in_force, 1)]))[0])] = in_force
    return [
        {
            "threshold": cut,
            "is_in_force": cut == in_force,
            "alerts": int(alerts[at]),
            "alert_rate": float(alerts[at] / alerts[-1]),
            "precision": float(caught[at] / alerts[at]) if alerts[at] else None,
            "recall": float(caught[at] / caught[-1]),
        }
        for at, cut in sorted(by_place.items())
    ]


def calibration(histogram: Ints) -> list[JsonObject]:
    """For each range of scores: their mean, beside the share that proved positive."""
    middles = _scores_at(np.arange(0.5, BINS, dtype=np.float64))
    counts = histogram.sum(axis=0)
    table = []
    for low, high in itertools.pairwise(SCORE_CUTS):
        inside = (middles >= low) & (middles < high)
        if events := int(counts[inside].sum()):
            table.append(
                {
                    "from": low,
                    "to": high,
                    "events": events,
                    "mean_score": float((middles * counts)[inside].sum() / events),
                    "positive_share": float(histogram[1, inside].sum() / events),
                }
            )
    return table
