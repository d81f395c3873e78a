"""Watches a learner's errors with one of river's drift detectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamlearn.contracts.arrays import Floats
from streamlearn.evaluation.answers import NOT_ASKED


class Drift(NamedTuple):
    row: int
    is_worse: bool


class DriftWatch:
    def __init__(self, build: Callable[[], Any], resets: bool, is_regression: bool) -> None:
        self._build, self.resets, self._is_regression = build, resets, is_regression
        self.detector = build()

    def restart(self) -> None:
        self.detector = self._build()

    def scan(self, labels: Floats, predicted: Floats) -> list[Drift]:
        """The drifts among scored rows. Stops after one that calls for a reset."""
        if self._is_regression:
            errors = np.abs(labels - predicted)
            rows = np.flatnonzero(np.isfinite(errors))
        else:
            errors, rows = labels != predicted, np.flatnonzero(predicted != NOT_ASKED)
        found, detector = [], self.detector
        # ADWIN also fires when a learner gets better, which is no reason to discard it.
        is_two_sided = hasattr(detector, "estimation")
        for row, error in zip(rows.tolist(), errors[rows].tolist(), strict=True):
            before = detector.estimation if is_two_sided else None
            detector.update(error)
            if detector.drift_detected:
                found.append(Drift(row, not is_two_sided or detector.estimation > before))
                if self.resets and found[-1].is_worse:
                    break
        return found
