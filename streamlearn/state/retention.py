"""Which of the older checkpoints `state.keep` keeps."""

import math
from collections.abc import Mapping

_ALL_OF_THE_NEWEST = 16
_WIDTHS_IN_AN_AGE = 4


def worth_keeping(times: Mapping[str, float], now: float, keep: float) -> set[str]:
    """`times` has the newest first. The gap between two is at most about half of their age.

    Time is cut into stretches that double in width with age, and each keeps its last. They nest,
    so a checkpoint that is dropped would not have been wanted later.
    """
    kept = set()
    stretches = set()
    for rank, (name, time) in enumerate(times.items()):
        age = max(now - time, 1e-3)
        width = 2.0 ** math.floor(math.log2(age / _WIDTHS_IN_AN_AGE))
        stretch = width, time // width
        if age <= keep and (rank < _ALL_OF_THE_NEWEST or stretch not in stretches):
            kept.add(name)
        stretches.add(stretch)
    return kept
