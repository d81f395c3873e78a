"""Merges ordered lanes of records by time."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints

# The last is just past the longest burst of wrong times.
_DISTANCES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1000)
_IN_A_ROW = 3
LOOKAHEAD = _DISTANCES[-1] + _IN_A_ROW
"""How many records have to follow one, to tell whether its time is wrong."""


def interleave(times: Sequence[Floats], held_back: Sequence[int], limit: int) -> Ints:
    """The lane of each next record, for as long as no unread record could come first.

    A lane keeps its own order, and a tie goes to the earlier lane. `held_back` is how many of its
    last records wait for those after them. It is 0 for a lane that has ended or caught up, which
    then holds no other back.
    """
    keys = []
    horizon = (np.inf, len(times))
    for lane, (own, count) in enumerate(zip(times, held_back, strict=True)):
        key = _sort_keys(own[: limit + LOOKAHEAD])[: max(0, len(own) - count)][:limit]
        if count:
            horizon = min(horizon, (key[-1] if len(key) else -np.inf, lane))
        keys.append(key)
    lanes = np.repeat(np.arange(len(keys)), [len(key) for key in keys])
    merged = np.concatenate(keys)
    order = np.argsort(merged, kind="stable")[:limit]
    merged = merged[order]
    lanes = lanes[order]
    is_safe = (merged < horizon[0]) | ((merged == horizon[0]) & (lanes <= horizon[1]))
    return lanes.compress(is_safe)


def _sort_keys(times: Floats) -> Floats:
    """A record goes at once if it has no time, or if several that follow it are all earlier.

    Otherwise a wrong time far in the future would stall its lane until every other had ended.
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[:1]).any():
        return times
    padded = np.append(times, np.full(_IN_A_ROW, np.nan))
    latest = np.fmax.reduce([padded[n : n + len(times)] for n in range(_IN_A_ROW)])
    latest = np.append(latest, np.full(LOOKAHEAD, latest[-1]))
    goes_at_once = np.isnan(times)
    for distance in _DISTANCES:
        goes_at_once |= times > latest[distance : distance + len(times)]
    return np.maximum.accumulate(np.where(goes_at_once, -np.inf, times))
