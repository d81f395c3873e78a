"""Runs the encode stage: gives each learner the batch for its kind of input."""

from collections.abc import Collection

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats, row_of_cells
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.table import UNUSED, Table, without
from streamlearn.config.deployment import Deployment
from streamlearn.pipeline.encode.encoders import Batches, Encoders, EncodersState
from streamlearn.pipeline.read import Columns


class EncodeState(msgspec.Struct):
    shared: EncodersState
    paused: dict[str, EncodersState]


class EncodeStage:
    """Owns the vocabulary, the bins and the scalers. Gives a batch for each learner, by name.

    A learner with `learn: false` has encoders of its own, which stand still as it does.
    """

    def __init__(self, deployment: Deployment) -> None:
        cap = deployment.settings.limits.features
        self._inputs = {learner.name: learner.input for learner in deployment.learners}
        self._has_weights = deployment.settings.weight is not None
        self.encoders = Encoders(cap)
        self._paused = {
            learner.name: Encoders(cap) for learner in deployment.learners if not learner.learns
        }
        self._sharing = [name for name in self._inputs if name not in self._paused]
        self._shared_inputs = {self._inputs[name] for name in self._sharing}

    def run(self, steps: Steps, columns: Columns) -> Batches:
        table, weights = self._without_weights(steps.table, columns)
        if steps.weights is not None:
            weights = steps.weights if weights is None else weights * steps.weights
        learn = steps.is_learned if weights is None else steps.is_learned & (weights > 0)
        by_input = self.encoders.encode(
            table, steps.is_predicted, learn, columns, self._shared_inputs, weights
        )
        batches = {name: by_input[self._inputs[name]] for name in self._sharing}
        return (
            batches | self._for_paused(table, steps, columns, self._inputs)
            if self._paused
            else batches
        )

    def peek(self, steps: Steps, columns: Columns, learners: Collection[str]) -> Batches:
        table, _ = self._without_weights(steps.table, columns)
        inputs = {name: self._inputs[name] for name in self._sharing if name in learners}
        by_input = self.encoders.peek(table, steps.is_predicted, columns, inputs.values())
        batches = {name: by_input[input] for name, input in inputs.items()}
        return batches | self._for_paused(table, steps, columns, learners)

    def _for_paused(
        self, table: Table, steps: Steps, columns: Columns, learners: Collection[str]
    ) -> Batches:
        batches = {}
        for name, encoders in self._paused.items():
            if name in learners:
                input = self._inputs[name]
                batches[name] = encoders.peek(table, steps.is_predicted, columns, [input])[input]
        return batches

    def _without_weights(self, table: Table, columns: Columns) -> tuple[Table, Floats | None]:
        """The weight has come this far as a cell, so that it waits with its event."""
        if not self._has_weights:
            return table, None
        is_weight = (table.entry_column == columns.weight_column) & (table.entry_type != UNUSED)
        cells = np.flatnonzero(is_weight.take(table.cells))
        weights = np.ones(table.row_count)
        weights[row_of_cells(table.indptr)[cells]] = table.entry_number[table.cells[cells]]
        return without(table, is_weight), np.where(weights > 0, np.clip(weights, 1e-100, 1e100), 0)

    def get_state(self) -> EncodeState:
        paused = {name: encoders.get_state() for name, encoders in self._paused.items()}
        return EncodeState(self.encoders.get_state(), paused)

    def state_for_export(self) -> EncodeState:
        paused = {name: encoders.state_for_export() for name, encoders in self._paused.items()}
        return EncodeState(self.encoders.state_for_export(), paused)

    def set_state(self, state: EncodeState, columns: Columns) -> None:
        """A learner that has just been paused keeps the encoders as they stand."""
        self.encoders.set_state(state.shared, columns)
        for name, encoders in self._paused.items():
            encoders.set_state(state.paused.get(name, state.shared), columns)
