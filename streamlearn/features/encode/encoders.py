"""Builds the `raw`, `numeric` and `binary` batches from typed rows."""

import functools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints, row_of_cells
from streamlearn.contracts.batch import Batch
from streamlearn.features.encode.binner import Binner
from streamlearn.features.encode.expansion import expand
from streamlearn.features.encode.naming import Naming
from streamlearn.features.encode.scaler import Scaler
from streamlearn.features.encode.vocabulary import Buckets, Vocabulary
from streamlearn.features.schema import table as types
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import Table
from streamlearn.kernels.decorators import kernel

Batches = dict[str, Batch]
"""They still lack their labels and classes."""


@kernel
def _gather(
    indptr: Ints,
    cells: Codes,
    before: Codes,
    after: Codes,
    switch: Ints,
    entry_values: Floats,
    last_cell: Ints,
    out_indptr: Ints,
    indices: Codes,
    values: Floats,
) -> None:
    """Gives each cell its feature. A feature that a row repeats becomes one cell with a count."""
    count = 0
    for row in range(len(indptr) - 1):
        first = count
        for signed in cells[indptr[row] : indptr[row + 1]]:
            entry = np.uint32(signed)
            feature = np.uint32(after[entry] if row >= switch[entry] else before[entry])
            if last_cell[feature] >= first:
                values[last_cell[feature]] += entry_values[entry]
            else:
                cell = np.uint64(count)
                indices[cell] = feature
                values[cell] = entry_values[entry]
                last_cell[feature] = count
                count += 1
        out_indptr[row + 1] = count


class Encoders:
    """The learned side of encoding. Only rows that are learned move it. Batches are by input."""

    def __init__(self, cap: int) -> None:
        self._vocabulary = Vocabulary(cap)
        self._buckets: Buckets = {}
        self._converters: dict[str, Scaler | Binner] = {"numeric": Scaler(), "binary": Binner()}

    def encode(
        self, table: Table, predict: Flags, learn: Flags, columns: Columns, inputs: Collection[str]
    ) -> Batches:
        atoms = expand(table)
        naming = Naming(atoms, columns)
        new_terms = self._vocabulary.look_up(atoms, columns, naming, self._buckets)
        self._vocabulary.admit(new_terms, atoms, learn, columns, naming, self._buckets)
        raw = _raw_batch(atoms, naming, predict, learn)
        batches = {
            name: converter.apply(raw, naming.number_columns())
            for name, converter in self._converters.items()
            if name in inputs
        }
        return batches | {"raw": _with_texts(raw, table, columns)}

    def peek(self, table: Table, columns: Columns, inputs: Collection[str]) -> Batches:
        """Rows to predict, encoded by what has been learned. Nothing of them is kept."""
        atoms = expand(table)
        naming = Naming(atoms, columns)
        self._vocabulary.look_up(atoms, columns, naming, buckets={})
        predict = np.ones(len(table), np.bool_)
        raw = _raw_batch(atoms, naming, predict, ~predict)
        batches = {
            name: converter.peek(raw, naming.number_columns())
            for name, converter in self._converters.items()
            if name in inputs
        }
        return batches | {"raw": _with_texts(raw, table, columns)}

    def get_state(self) -> State:
        converters = {name: each.get_state() for name, each in self._converters.items()}
        return {"vocabulary": self._vocabulary.get_state(), **converters}

    def state_for_export(self) -> State:
        state = self.get_state()
        # The values that wait to split a range.
        counts, samples = state["binary"]["counts"], state["binary"]["samples"]
        binary = state["binary"] | {"counts": np.zeros_like(counts), "samples": samples[:0]}
        return state | {"vocabulary": self._vocabulary.state_for_export(), "binary": binary}

    def set_state(self, state: State, columns: Columns) -> None:
        self._vocabulary.set_state(state["vocabulary"], columns)
        for name, converter in self._converters.items():
            converter.set_state(state[name])


def _raw_batch(atoms: Table, naming: Naming, predict: Flags, learn: Flags) -> Batch:
    features = naming.features()
    entry_values = np.where(atoms.entry_type <= types.FLAG, atoms.entry_number, 1.0)
    last_cell = np.full(len(features), -1, np.int64)
    indptr = np.zeros_like(atoms.indptr)
    indices = np.empty_like(atoms.cells)
    values = np.empty(len(indices))
    _gather(
        atoms.indptr,
        atoms.cells,
        naming.before,
        naming.after,
        naming.switch,
        entry_values,
        last_cell,
        indptr,
        indices,
        values,
    )
    labels = np.zeros(len(atoms), np.int32)
    return Batch(
        features, indptr, indices[: indptr[-1]], values[: indptr[-1]], predict, learn, labels
    )


def _with_texts(raw: Batch, table: Table, columns: Columns) -> Batch:
    return replace(raw, texts=functools.cache(lambda: _texts(table, columns)))


def _texts(table: Table, columns: Columns) -> dict[str, list[str | None]]:
    texts: dict[str, list[str | None]] = {}
    is_text = table.entry_type[table.cells] == types.TEXT
    entries = table.cells[is_text].astype(np.int64)
    rows = row_of_cells(table.indptr)[is_text]
    numbers = table.entry_column[entries]
    found = table.entry_text.take(entries).tolist()
    for row, column, text in zip(rows.tolist(), numbers.tolist(), found, strict=True):
        if (name := columns.names[column]) not in texts:
            texts[name] = [None] * len(table)
        earlier = texts[name][row]
        texts[name][row] = text if earlier is None else f"{earlier} {text}"
    return texts
