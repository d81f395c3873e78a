"""Merges ordered inputs of records by time."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints

# The last is just past the longest burst of wrong times.
_DISTANCES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1000)
_IN_A_ROW = 3
LOOKAHEAD = _DISTANCES[-1] + _IN_A_ROW
"""How many records have to follow one, to tell whether its time is wrong."""


def interleave(times: Sequence[Floats], held_back: Sequence[int], limit: int) -> Ints:
    """The input of each next record, for as long as no unread record could come first.

    An input keeps its own order, and a tie goes to the earlier input. `held_back` is how many of
    its last records wait for those after them. It is 0 for an input that has ended or caught up,
    which then holds no other back.
    """
    keys = []
    horizon = (np.inf, len(times))
    for input_index, (input_times, count) in enumerate(zip(times, held_back, strict=True)):
        key = sort_keys(input_times[: limit + LOOKAHEAD])
        key = key[: max(0, len(input_times) - count)][:limit]
        if count:
            horizon = min(horizon, (key[-1] if len(key) else -np.inf, input_index))
        keys.append(key)
    inputs = np.repeat(np.arange(len(keys)), [len(key) for key in keys])
    merged = np.concatenate(keys)
    order = np.argsort(merged, kind="stable")[:limit]
    merged = merged[order]
    inputs = inputs[order]
    is_safe = (merged < horizon[0]) | ((merged == horizon[0]) & (inputs <= horizon[1]))
    return inputs.compress(is_safe)


def sort_keys(times: Floats) -> Floats:
    """A record goes at once if it has no time, or if several that follow it are all earlier.

    Otherwise a wrong time far in the future would stall its input until every other had ended.
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[:1]).any():
        return times
    padded = np.append(times, np.full(_IN_A_ROW, np.nan))
    latest = np.fmax.reduce([padded[n : n + len(times)] for n in range(_IN_A_ROW)])
    goes_at_once = np.isnan(times)
    goes_at_once[:-1] |= times[:-1] > latest[1:]
    # Past the end, the last few stand in. One late record there must not speak for them all.
    last_few = max(0, len(times) - _IN_A_ROW)
    latest = np.append(latest[:last_few], np.full(LOOKAHEAD + _IN_A_ROW, latest[last_few]))
    for distance in _DISTANCES:
        goes_at_once |= times > latest[distance : distance + len(times)]
    return np.maximum.accumulate(np.where(goes_at_once, -np.inf, times))
