"""Watches a learner's errors with one of river's drift detectors."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.tasks import Task

Detector = Any
"""One of `river.drift`, whose classes share no typed interface."""
# What an update replaces, and the direction of a drift is told from.
_REMEMBERED = {"ADWIN": "estimation", "KSWIN": "window"}


class DetectedDrift(NamedTuple):
    row: int
    """Among the scored rows."""
    errors_rose: bool
    resets: bool


class DriftWatch:
    def __init__(self, build: Callable[[], Detector], resets: bool, task: Task) -> None:
        self._build = build
        self._task = task
        self._resets = resets
        self.detector = build()

    def restart(self) -> None:
        self.detector = self._build()

    def scan(self, labels: Floats, predicted: Floats, start: int) -> list[DetectedDrift]:
        """The drifts among scored rows, from `start` on. Stops after one that calls for a reset."""
        errors = self._task.errors(labels, predicted)
        rows = start + np.flatnonzero(self._task.has_error(predicted[start:]))
        drifts = []
        detector = self.detector
        kind = type(detector).__name__
        # Whatever its docstring says, FHDDM fires when the share of ones falls.
        values = ~errors[rows] if kind == "FHDDM" else errors[rows]
        remembered = _REMEMBERED.get(kind)
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            before = getattr(detector, remembered) if remembered else None
            detector.update(value)
            if detector.drift_detected:
                rose = _errors_rose(kind, detector, before)
                drifts.append(DetectedDrift(row, rose, self._resets and rose))
                if drifts[-1].resets:
                    break
        return drifts


def _errors_rose(kind: str, detector: Detector, before: float | Sequence[float] | None) -> bool:
    """Several detectors also fire when a learner gets better, which is no reason to discard it."""
    if isinstance(before, Sequence):
        earlier = list(before)[: -detector.stat_size]
        return statistics.fmean(detector.window) > statistics.fmean(earlier)
    if before is not None:
        return bool(detector.estimation > before)
    if kind == "PageHinkley":
        rise = detector._sum_increase - detector._min_increase
        return bool(detector.mode != "down" and rise > detector.threshold)
    if getattr(detector, "two_sided_test", False):
        rose = getattr(detector, "_mean_incr", None) or detector._detect_mean_incr
        return bool(rose(detector.drift_confidence))
    return True
