"""Builds the `raw`, `numeric` and `binary` batches from typed rows."""

import functools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamlearn.contracts.arrays import Codes, Flags, Floats, Ints, State, row_of_cells
from streamlearn.contracts.batch import Batch, Feature
from streamlearn.contracts.jit import kernel
from streamlearn.features import table as types
from streamlearn.features.binning import Binner
from streamlearn.features.columns import Columns
from streamlearn.features.expansion import HOUR, WEEKDAY, expand
from streamlearn.features.scaling import Scaler
from streamlearn.features.table import Table
from streamlearn.features.vocabulary import Naming, Vocabulary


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
                indices[cell], values[cell], last_cell[feature] = (
                    feature,
                    entry_values[entry],
                    count,
                )
                count += 1
        out_indptr[row + 1] = count


class Encoders:
    """The learned side of encoding. It advances only on rows that are learned."""

    def __init__(self, cap: int) -> None:
        self._vocabulary = Vocabulary(cap)
        self._stages: dict[str, Scaler | Binner] = {"numeric": Scaler(), "binary": Binner()}

    def encode(
        self, table: Table, predict: Flags, learn: Flags, columns: Columns, inputs: Collection[str]
    ) -> dict[str, Batch]:
        """A batch for each input, still without its labels and classes."""
        atoms = expand(table)
        naming, number_columns = _fixed_names(atoms, columns)
        self._vocabulary.name(atoms, learn, columns, naming)
        features = naming.features
        entry_values = np.where(atoms.entry_type <= types.FLAG, atoms.entry_number, 1.0)
        indptr, indices = np.zeros_like(atoms.indptr), np.empty_like(atoms.cells)
        values, last_cell = np.empty(len(indices)), np.full(len(features), -1, np.int64)
        names = naming.before, naming.after, naming.switch
        _gather(atoms.indptr, atoms.cells, *names, entry_values, last_cell, indptr, indices, values)
        cells = indices[: indptr[-1]], values[: indptr[-1]]
        raw = Batch(features, indptr, *cells, predict, learn, np.zeros(len(table), np.int32))
        numbers = np.full(len(features), -1, np.int32)
        numbers[: len(number_columns)] = number_columns
        batches = {name: self._stages[name].apply(raw, numbers) for name in inputs if name != "raw"}
        return batches | {
            "raw": replace(raw, texts=functools.cache(lambda: _texts(table, columns)))
        }

    def get_state(self) -> State:
        stages = {name: stage.get_state() for name, stage in self._stages.items()}
        return {"vocabulary": self._vocabulary.get_state(), **stages}

    def set_state(self, state: State, columns: Columns) -> None:
        self._vocabulary.set_state(state["vocabulary"], columns)
        for name, stage in self._stages.items():
            stage.set_state(state[name])


def _fixed_names(table: Table, columns: Columns) -> tuple[Naming, list[int]]:
    """Names all that needs no vocabulary. Also gives the column of each that is a number."""
    feature_of = np.zeros(len(table.entry_type), np.int32)
    features: list[Feature] = []
    number_columns: list[int] = []
    is_valued = (table.entry_type == types.NUMBER) | (table.entry_type == types.FLAG)
    valued = table.entry_column[is_valued]
    used = np.zeros(len(columns.names), np.bool_)
    used[valued] = True
    feature_of[is_valued] = (np.cumsum(used) - 1).take(valued)
    for column in np.flatnonzero(used).tolist():
        is_number = columns.types[column] == "number"
        features.append(Feature.of(columns.names[column], "number" if is_number else "flag"))
        number_columns.append(column if is_number else -1)
    for entry in np.flatnonzero(table.entry_type >= HOUR).tolist():
        part = "weekday" if table.entry_type[entry] == WEEKDAY else "hour"
        name = f"{columns.names[table.entry_column[entry]]}.{part}"
        feature_of[entry] = len(features)
        features.append(Feature.of(name, "category", table.entry_text[entry]))
    switch = np.zeros(len(feature_of), np.int64)
    return Naming(features, feature_of, feature_of.copy(), switch), number_columns


def _texts(table: Table, columns: Columns) -> dict[str, list[str | None]]:
    texts: dict[str, list[str | None]] = {}
    is_text = table.entry_type[table.cells] == types.TEXT
    entries = table.cells[is_text].astype(np.int64)
    rows, numbers = row_of_cells(table.indptr)[is_text], table.entry_column[entries]
    found = table.entry_text.take(entries).tolist()
    for row, column, text in zip(rows.tolist(), numbers.tolist(), found, strict=True):
        if (name := columns.names[column]) not in texts:
            texts[name] = [None] * len(table)
        earlier = texts[name][row]
        texts[name][row] = text if earlier is None else f"{earlier} {text}"
    return texts
