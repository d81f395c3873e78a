"""Runs a batch method so that a failure costs only its own row, wherever the batch was cut."""

import numpy as np

from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.estimator import TakesBatches
from streamlearn.pipeline.learn.per_record import Attempt
from streamlearn.pipeline.learn.response import Failure
from streamlearn.pipeline.saved_model import copy_of

_CELLS_BETWEEN_COPIES = 500_000
_BATCHES_BETWEEN_COPIES = 200


class BatchRunner:
    """A model that raises in mid-batch is in an unknown state.

    So this keeps an earlier copy and the batches since, rebuilds the model from those, and gives
    it the failed batch a row at a time.
    """

    def __init__(self) -> None:
        self._copy: TakesBatches | None = None
        self._since: list[Batch] = []
        self._cells = 0

    def forget(self) -> None:
        """The model has been changed from outside."""
        self._copy = None
        self._since = []
        self._cells = 0

    def run(self, model: TakesBatches, batch: Batch) -> tuple[TakesBatches, Attempt]:
        """Returns the model to go on with, and how it did."""
        if getattr(model, "never_raises", False):
            return model, Attempt(model.predict_learn_batch(batch))
        if self._cells > _CELLS_BETWEEN_COPIES or len(self._since) > _BATCHES_BETWEEN_COPIES:
            self.forget()
        if self._copy is None:
            self._copy = copy_of(model)
        try:
            result = model.predict_learn_batch(batch)
        except MemoryError:
            raise
        except Exception:
            model = self._copy
            for earlier in self._since:
                model.predict_learn_batch(earlier)
            self.forget()
            return model, row_by_row(model, batch)
        self._since.append(batch)
        self._cells += len(batch.indices)
        return model, Attempt(result)


def row_by_row(model: TakesBatches, batch: Batch) -> Attempt:
    probabilities = np.full((len(batch), len(batch.classes)), np.nan)
    predictions = np.full(len(batch), -1 if batch.classes else np.nan)
    contributions = np.zeros(len(batch.indices))
    failures = []
    for row in range(len(batch)):
        try:
            result = model.predict_learn_batch(batch.slice(row, row + 1))
        except MemoryError:
            raise
        except Exception as error:
            failures.append(Failure(row, bool(batch.learn[row]), error))
            continue
        if result.probabilities is not None:
            probabilities[row] = result.probabilities[0]
        if result.predictions is not None:
            predictions[row] = result.predictions[0]
        elif not np.isnan(probabilities[row]).any():
            predictions[row] = probabilities[row].argmax()
        if result.contributions is not None:
            contributions[batch.indptr[row] : batch.indptr[row + 1]] = result.contributions
    return Attempt(BatchResult(probabilities, predictions, contributions), failures)
