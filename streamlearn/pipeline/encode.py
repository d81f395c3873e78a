"""The encode stage: from steps to one sparse batch for each kind of input."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats, row_of_cells
from streamlearn.config.deployment import Deployment
from streamlearn.features.encode.encoders import Batches, Encoders
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import Table
from streamlearn.pipeline.steps import Steps


class EncodeStage:
    """Owns the vocabulary, the bins and the scalers. Gives a batch for each learner, by name.

    A learner with `learn: false` has encoders of its own, which stand still as it does.
    """

    def __init__(self, deployment: Deployment) -> None:
        cap = deployment.settings.limits.features
        self._inputs = {learner.name: learner.input for learner in deployment.learners}
        self._has_weights = deployment.settings.weight is not None
        self.encoders = Encoders(cap)
        self._held = {own.name: Encoders(cap) for own in deployment.learners if not own.learns}
        self._shared = {name: own for name, own in self._inputs.items() if name not in self._held}

    def run(self, steps: Steps) -> Batches:
        table, weights = self._without_weights(steps)
        columns = steps.rows.columns
        learn = steps.teach if weights is None else steps.teach & (weights > 0)
        by_input = self.encoders.encode(table, steps.predict, learn, columns, self._shared.values())
        weighed = {input: replace(batch, weights=weights) for input, batch in by_input.items()}
        batches = {name: weighed[input] for name, input in self._shared.items()}
        for name, encoders in self._held.items():
            input = self._inputs[name]
            batches[name] = replace(
                encoders.peek(table, columns, [input])[input], predict=steps.predict
            )
        return batches

    def peek(self, steps: Steps, learners: Collection[str]) -> Batches:
        table, _ = self._without_weights(steps)
        columns = steps.rows.columns
        shared = {name: input for name, input in self._shared.items() if name in learners}
        by_input = self.encoders.peek(table, columns, set(shared.values()))
        batches = {name: by_input[input] for name, input in shared.items()}
        for name in self._held.keys() & set(learners):
            input = self._inputs[name]
            batches[name] = self._held[name].peek(table, columns, [input])[input]
        return batches

    def get_state(self) -> State:
        held = {name: encoders.get_state() for name, encoders in self._held.items()}
        return self.encoders.get_state() | {"held": held}

    def state_for_export(self) -> State:
        held = {name: encoders.state_for_export() for name, encoders in self._held.items()}
        return self.encoders.state_for_export() | {"held": held}

    def set_state(self, state: State, columns: Columns) -> None:
        self.encoders.set_state(state, columns)
        for name, encoders in self._held.items():
            encoders.set_state(state.get("held", {}).get(name, state), columns)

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
