"""The figures along the stream that the dashboard draws and notebooks plot."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.pipeline.answers import PUBLISHED
from streamlearn.pipeline.score.history import History
from streamlearn.pipeline.score.off_policy import MOST_UNSEEN, SUMS
from streamlearn.pipeline.score.periods import (
    ALERTS,
    CAUGHT,
    POSITIVES,
    PRECISION_SUM,
    ROWS,
    Periods,
)
from streamlearn.pipeline.score.ranking import FEWEST_OF_A_CLASS

ANSWERED = "answered"
"""The line that counts the rows behind a metric's."""
_FEWEST_ROWS = 50


class Curve(msgspec.Struct, frozen=True):
    """One metric. Each point is over a trailing span of events."""

    metric: str
    events: list[int]
    """How many had been scored at each point, or for a curve that needs no labels, predicted."""
    times: list[float] | None
    """Of the events at each point, in Unix seconds."""
    lines: dict[str, list[float | None]]
    """By `learners/NAME`, `baselines/NAME` or `published`."""
    span: int
    needs_labels: bool = True


def line_name(metric: str, key: str) -> str:
    return f"{metric}/{key}"


def of_history(history: History, metric: str, keys: Sequence[str], window: int) -> Curve:
    strides = _strides_in(history, window)
    lines = {}
    for key in keys:
        sums, counts = (_trailing(history, name, key, strides) for name in (metric, ANSWERED))
        means = _shares(sums, counts, fewest=min(history.stride, FEWEST_OF_A_CLASS))
        lines[key] = _listed(np.sqrt(means) if metric == "rmse" else means)
    ends = history.ends()
    return Curve(metric, ends.tolist(), _dates_at(history, ends), lines, strides * history.stride)


def of_rewards(history: History, keys: Sequence[str], window: int) -> Curve:
    """Where a line's effective rows are too few it reaches further back, and failing that ends."""
    strides = _strides_in(history, window)
    lines = {}
    for key in keys:
        line = np.full(len(history.ends()), np.nan)
        for reach in (1, 2, 4, 8, 16):
            rows, w, wr, ww = (_trailing(history, name, key, reach * strides) for name in SUMS[:4])
            is_known = (w > (1 - MOST_UNSEEN) * rows) & (
                w * w >= min(history.rows / 8, _FEWEST_ROWS) * ww
            )
            line = np.where(np.isnan(line) & is_known, wr / np.where(is_known, w, 1), line)
        lines[key] = _listed(line)
    ends = history.ends()
    return Curve("reward", ends.tolist(), _dates_at(history, ends), lines, strides * history.stride)


def _strides_in(history: History, window: int) -> int:
    return max(2, round(min(window, max(_FEWEST_ROWS, history.rows // 8)) / history.stride))


def _trailing(history: History, metric: str, key: str, strides: int) -> Floats:
    return np.convolve(history.sums(line_name(metric, key)), np.ones(strides))[: 1 - strides]


def of_periods(periods: Periods, history: History, keys: Sequence[str], rare: int) -> list[Curve]:
    """Average precision, precision, recall and the alert rate, once there are two points."""
    if len(periods.ends) < 2:
        return []
    figures = {key: periods.trailing(key, rare).T for key in keys}
    times = _dates_at(history, np.array(periods.ends))
    span = int(np.nanmedian(figures[PUBLISHED][ROWS]))
    ratios = {
        "average_precision": (PRECISION_SUM, ROWS),
        "precision": (CAUGHT, ALERTS),
        "recall": (CAUGHT, POSITIVES),
        "alert_rate": (ALERTS, ROWS),
    }
    curves = []
    for metric, (top, bottom) in ratios.items():
        lines = {
            key: _listed(_shares(sums[top], sums[bottom], FEWEST_OF_A_CLASS))
            for key, sums in figures.items()
        }
        if any(value is not None for line in lines.values() for value in line):
            curves.append(Curve(metric, list(periods.ends), times, lines, span))
    return curves


def _dates_at(history: History, rows: Ints) -> list[float] | None:
    dates = history.dates()
    return None if dates is None else np.interp(rows, history.ends(), dates).tolist()


def _shares(tops: Floats, bottoms: Floats, fewest: int) -> Floats:
    shares: Floats = np.where(bottoms >= fewest, tops, np.nan) / np.maximum(bottoms, 1)
    return shares


def _listed(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
