"""What one learner made of a batch: its answers, the features behind them, and its failures."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints, offsets_of
from streamlearn.contracts.batch import Batch, Feature
from streamlearn.pipeline.answers import Answers
from streamlearn.pipeline.learn.drift import DetectedDrift

BROKEN_AFTER = 100
"""Failures in a row, to predict or to learn, after which a model does not work."""


class Failure(NamedTuple):
    step: int
    in_learning: bool
    error: Exception


class FailureCount(msgspec.Struct):
    total: int = 0
    predicting_in_a_row: int = 0
    learning_in_a_row: int = 0

    def add(self, failures: Sequence[Failure], predict: Flags, learn: Flags) -> Flags:
        """Takes in a batch's failures. Returns the steps after which the model does not work."""
        self.total += len(failures)
        predicting = _in_a_row(
            self.predicting_in_a_row, predict, [f.step for f in failures if not f.in_learning]
        )
        learning = _in_a_row(
            self.learning_in_a_row, learn, [f.step for f in failures if f.in_learning]
        )
        self.predicting_in_a_row = int(predicting[-1])
        self.learning_in_a_row = int(learning[-1])
        return np.greater_equal(np.maximum(predicting, learning)[1:], BROKEN_AFTER)


def _in_a_row(before: int, is_tried: Flags, failed_steps: list[int]) -> Ints:
    """The run of failures before the first step, and then after each."""
    has_failed = np.zeros(len(is_tried), np.bool_)
    has_failed[failed_steps] = True
    so_far = before + np.cumsum(has_failed)
    at_last_success = np.maximum.accumulate(np.where(is_tried & ~has_failed, so_far, 0))
    return np.append(before, so_far - at_last_success)


class Contributions(NamedTuple):
    """Row `r` has the cells `indptr[r]:indptr[r + 1]`, each with a feature and a value."""

    indptr: Ints
    indices: Codes
    values: Floats
    """Toward what the model predicted, or for a regression upward."""
    model_predicted: Floats
    predicted: Floats
    """A threshold may have overruled the model."""


class Response(msgspec.Struct):
    batch: Batch
    answers: Answers
    model_predicted: Floats
    """Before any threshold."""
    by_cell: Floats | None = None
    """The contributions that a batch method gave."""
    by_row: Sequence[dict[str, float]] = ()
    """Otherwise each row's `explain_one`, if the batch asks and the model has it."""
    failures: list[Failure] = []
    failures_before: int = 0
    drifts: list[DetectedDrift] = []

    def failed_to_answer(self) -> Flags:
        """For each step. A model that has learned too little to answer has not failed."""
        has_failed = np.zeros(len(self.answers.predicted), np.bool_)
        has_failed[[failure.step for failure in self.failures]] = True
        return has_failed & np.isnan(self.answers.predicted)

    def contributions(self) -> tuple[Sequence[Feature], Contributions]:
        """With the features that its indices point at."""
        batch = self.batch
        predictions = self.model_predicted, self.answers.predicted
        if self.by_cell is not None:
            return batch.features, Contributions(
                batch.indptr, batch.indices, self.by_cell, *predictions
            )
        by_row = self.by_row or [{}] * len(batch)
        numbers: dict[str, int] = {}
        indices = np.array(
            [numbers.setdefault(name, len(numbers)) for row in by_row for name in row], np.int32
        )
        values = np.array([value or 0 for row in by_row for value in row.values()], np.float64)
        by_name = {feature.name: feature for feature in batch.features}
        features = [
            by_name.get(name) or Feature(str(name), str(name), "number") for name in numbers
        ]
        return features, Contributions(
            offsets_of(list(map(len, by_row))), indices, values, *predictions
        )

    def replace_from(self, start: int, again: "Response") -> None:
        """With what a new model made of the steps from `start` on."""
        self.model_predicted = np.append(self.model_predicted[:start], again.model_predicted)
        self.answers.predicted[start:] = again.answers.predicted
        self.answers.probabilities[start:] = again.answers.probabilities
        if self.by_cell is not None:
            later = np.zeros(len(again.batch.indices)) if again.by_cell is None else again.by_cell
            self.by_cell = np.append(self.by_cell[: self.batch.indptr[start]], later)
        if self.by_row:
            self.by_row = [*self.by_row[:start], *(again.by_row or [{}] * len(again.batch))]
        self.failures = [failure for failure in self.failures if failure.step < start]
        self.failures += [failure._replace(step=start + failure.step) for failure in again.failures]
