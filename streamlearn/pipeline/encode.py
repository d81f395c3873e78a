"""The encode stage: from steps to one sparse batch for each kind of input."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Floats, row_of_cells
from streamlearn.config.deployment import Deployment
from streamlearn.features.encode.encoders import Batches, Encoders
from streamlearn.features.schema.table import Table
from streamlearn.pipeline.steps import Steps


class EncodeStage:
    """Owns the vocabulary, the bins and the scalers."""

    def __init__(self, deployment: Deployment) -> None:
        self._inputs = {learner.name: learner.input for learner in deployment.learners}
        self._has_weights = deployment.settings.weight is not None
        self.encoders = Encoders(deployment.settings.limits.features)

    def run(self, steps: Steps) -> Batches:
        table, weights = self._without_weights(steps)
        learn = steps.teach if weights is None else steps.teach & (weights > 0)
        batches = self.encoders.encode(
            table, steps.predict, learn, steps.rows.columns, self._inputs.values()
        )
        return {input: replace(batch, weights=weights) for input, batch in batches.items()}

    def peek(self, steps: Steps, learners: Collection[str]) -> Batches:
        inputs = {self._inputs[name] for name in learners}
        return self.encoders.peek(self._without_weights(steps)[0], steps.rows.columns, inputs)

    def _without_weights(self, steps: Steps) -> tuple[Table, Floats | None]:
        """The weight has come this far as a cell, so that it waits with its event."""
        table = steps.table
        if not self._has_weights:
            return table, None
        is_weight = (table.entry_column == steps.rows.columns.weight_column) & (
            table.entry_type >= 0
        )
        cells = np.flatnonzero(is_weight.take(table.cells))
        weights = np.ones(len(table))
        weights[row_of_cells(table.indptr)[cells]] = table.entry_number[table.cells[cells]]
        return table.without(is_weight), np.where(weights > 0, np.clip(weights, 1e-100, 1e100), 0)
