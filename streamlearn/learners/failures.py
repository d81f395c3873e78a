"""Keeps count of the steps on which a model has raised."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Ints

BROKEN_AFTER = 100
"""Failures in a row, to predict or to learn, after which a model does not work."""


class Failure(NamedTuple):
    step: int
    in_learning: bool
    error: Exception


@dataclass
class FailureCount:
    total: int = 0
    predicting_in_a_row: int = 0
    learning_in_a_row: int = 0

    def add(self, failures: Sequence[Failure], predict: Flags, learn: Flags) -> Flags:
        """Takes in a batch's failures. Returns the steps after which the model does not work."""
        if not (failures or self.predicting_in_a_row or self.learning_in_a_row):
            return np.zeros(len(predict), np.bool_)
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

    def get_state(self) -> State:
        return asdict(self)


def _in_a_row(before: int, is_tried: Flags, failed_steps: list[int]) -> Ints:
    """The run of failures before the first step, and then after each."""
    has_failed = np.zeros(len(is_tried), np.bool_)
    has_failed[failed_steps] = True
    so_far = before + np.cumsum(has_failed)
    at_last_success = np.maximum.accumulate(np.where(is_tried & ~has_failed, so_far, 0))
    return np.append(before, so_far - at_last_success)
