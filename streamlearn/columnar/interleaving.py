"""Merges ordered lanes of records by time."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints

LOOKAHEAD = 2


def interleave(times: Sequence[Floats], has_more: Sequence[bool], limit: int) -> Ints:
    """The lane of each next record, for as long as no unread record could come first.

    A lane keeps its own order, and a tie goes to the earlier lane. `has_more` is false for a
    lane that has ended or caught up, which then holds no other back.
    """
    keys = []
    horizon = (np.inf, len(times))
    for lane, (own, is_open) in enumerate(zip(times, has_more, strict=True)):
        # A record sorts by the earliest time among it and the next few. Otherwise one wrong
        # time far in the future would stall its lane until every other had ended.
        padded = np.append(own, np.full(LOOKAHEAD, np.nan))
        key = np.fmin.reduce([padded[n : n + len(own)] for n in range(LOOKAHEAD + 1)])
        key = np.maximum.accumulate(np.where(np.isnan(own), -np.inf, key))
        if is_open:
            key = key[:-LOOKAHEAD]
            horizon = min(horizon, (key[-1] if len(key) else -np.inf, lane))
        keys.append(key)
    lanes = np.repeat(np.arange(len(keys)), [len(key) for key in keys])
    merged = np.concatenate(keys)
    order = np.argsort(merged, kind="stable")[:limit]
    merged = merged[order]
    lanes = lanes[order]
    is_safe = (merged < horizon[0]) | ((merged == horizon[0]) & (lanes <= horizon[1]))
    return lanes.compress(is_safe)
