"""Watches a learner's errors with one of river's drift detectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.evaluation.tasks import Task

Detector = Any
"""One of `river.drift`, whose classes share no typed interface."""


class Drift(NamedTuple):
    row: int
    """Among the scored rows."""
    resets: bool


class DriftWatch:
    def __init__(self, build: Callable[[], Detector], resets: bool, task: Task) -> None:
        self._build = build
        self._task = task
        self._resets = resets
        self.detector = build()

    def restart(self) -> None:
        self.detector = self._build()

    def scan(self, labels: Floats, predicted: Floats, start: int) -> list[Drift]:
        """The drifts among scored rows, from `start` on. Stops after one that calls for a reset."""
        errors = self._task.errors(labels, predicted)
        rows = start + np.flatnonzero(self._task.counts(predicted[start:]))
        found = []
        detector = self.detector
        # ADWIN also fires when a learner gets better, which is no reason to discard it.
        is_two_sided = hasattr(detector, "estimation")
        for row, error in zip(rows.tolist(), errors[rows].tolist(), strict=True):
            before = detector.estimation if is_two_sided else None
            detector.update(error)
            if detector.drift_detected:
                is_worse = not is_two_sided or detector.estimation > before
                found.append(Drift(row, self._resets and is_worse))
                if found[-1].resets:
                    break
        return found
