"""What a policy would have earned, from rewards that are weighed by its chance over the log's."""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats

SUMS = ("rows", "w", "wr", "ww", "wwr", "wwrr")
"""Of weights and rewards. They are all that an estimate needs, with the range of the rewards."""
FEWEST_EFFECTIVE_ROWS = 100
MOST_UNSEEN = 0.5
"""The share of a policy's choices that a log may lack, and still say something of it."""
NORMAL_95 = 1.96
LARGEST = 1e50
"""Of a weight or a reward, so that no sum overflows."""
_ADDED_ROWS = 2


class RewardEstimate(NamedTuple):
    reward: float | None
    lower: float | None
    upper: float | None
    """Those two bound a 95% interval."""
    effective_rows: float
    can_tell: bool
    """Whether the log shows enough of what the policy would choose."""


def terms_of(weights: Floats, rewards: Floats) -> list[Floats]:
    """What each row adds to each of SUMS. One whose weight is NaN adds nothing."""
    is_judged = ~np.isnan(weights)
    weights = np.where(is_judged, weights, 0.0)
    weighted = weights * rewards
    return [is_judged * 1.0, weights, weighted, weights * weights, weights * weighted, weighted**2]


def estimate_from(sums: Floats, lowest: float, highest: float) -> RewardEstimate:
    """Self-normalised (Swaminathan and Joachims, 2015).

    The normal approximation alone is too narrow where a few heavy rows decide the answer, or have
    yet to be seen. So two rows of a typical heavy weight are added at each end of the rewards'
    range, as Agresti and Coull do for a share. And the weights should average 1: what they clearly
    lack belongs to actions that the log never shows, which may earn anything in that range.
    """
    rows, w, wr, ww, wwr, wwrr = sums.tolist()
    if not (w > 0 and ww > 0):
        return RewardEstimate(None, None, None, 0.0, False)
    reward, heavy = wr / w, ww / w
    total = w + 2 * _ADDED_ROWS * heavy
    centre = (wr + _ADDED_ROWS * heavy * (lowest + highest)) / total
    squares = max(0.0, wwrr - 2 * centre * wwr + centre**2 * ww)
    squares += _ADDED_ROWS * heavy**2 * ((lowest - centre) ** 2 + (highest - centre) ** 2)
    margin = NORMAL_95 * math.sqrt(squares) / total
    doubt = NORMAL_95 * math.sqrt(max(0.0, ww - w * w / rows))
    unseen = max(0.0, 1 - (w + doubt) / rows)
    lower = max(lowest, (1 - unseen) * (centre - margin) + unseen * lowest)
    upper = min(highest, (1 - unseen) * (centre + margin) + unseen * highest)
    effective = w / heavy
    can_tell = effective >= FEWEST_EFFECTIVE_ROWS and unseen <= MOST_UNSEEN
    return RewardEstimate(reward, min(lower, reward), max(upper, reward), effective, can_tell)
