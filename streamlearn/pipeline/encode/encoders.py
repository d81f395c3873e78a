"""Builds the `raw`, `numeric` and `binary` batches from typed rows."""

import functools
from collections.abc import Collection

import msgspec
import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar import table as types
from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints, row_of_cells
from streamlearn.columnar.table import Table
from streamlearn.contracts.batch import Batch
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.encode.binner import Binner, BinnerState
from streamlearn.pipeline.encode.expansion import expand
from streamlearn.pipeline.encode.naming import Naming, ValueFeatures
from streamlearn.pipeline.encode.vocabulary import Buckets, Vocabulary, VocabularyState
from streamlearn.pipeline.read import Columns
from streamlearn.toolkit.scaler import Scaler

_DATES = 1 << types.DATE | 1 << types.CLOCK
_EXPANDED = _DATES | 1 << types.TEXT
_TERMS = 1 << types.CATEGORY | 1 << types.ITEM | 1 << types.TEXT
Batches = dict[str, Batch]
"""They still lack their labels and classes."""


class EncodersState(msgspec.Struct):
    vocabulary: VocabularyState
    scaler: State
    binner: BinnerState


@kernel
def _gather(
    table: Table, before: Codes, after: Codes, switch: Ints, feature_count: int
) -> tuple[Ints, Codes, Floats]:
    """Gives each cell its feature. A feature that a row repeats becomes one cell with a count."""
    indptr = np.zeros(len(table.indptr), np.int64)
    indices = np.empty(len(table.cells), np.int32)
    values = np.empty(len(table.cells))
    last_cell = np.full(feature_count, -1, np.int64)
    count = 0
    for row in range(len(indptr) - 1):
        first = count
        for place in range(np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])):
            entry = np.uint32(table.cells[place])
            feature = np.uint32(after[entry] if row >= switch[entry] else before[entry])
            value = table.entry_number[entry] if table.entry_type[entry] <= types.FLAG else 1.0
            if last_cell[feature] >= first:
                values[last_cell[feature]] += value
            else:
                cell = np.uint64(count)
                indices[cell] = feature
                values[cell] = value
                last_cell[feature] = count
                count += 1
        indptr[row + 1] = count
    return indptr, indices[:count], values[:count]


class Encoders:
    """The learned side of encoding. Only rows that are learned move it. Batches are by input."""

    def __init__(self, cap: int) -> None:
        self._values = ValueFeatures()
        self._vocabulary = Vocabulary(cap)
        self._buckets: Buckets = {}
        self._scaler = Scaler()
        self._binner = Binner()

    def encode(
        self,
        table: Table,
        predict: Flags,
        learn: Flags,
        columns: Columns,
        inputs: Collection[str],
        weights: Floats | None = None,
    ) -> Batches:
        raw, naming = self._raw_batch(table, predict, learn, columns, weights, self._buckets)
        batches = {"raw": raw}
        if "numeric" in inputs:
            batches["numeric"] = self._scaler.apply(raw, naming.number_columns())
        if "binary" in inputs:
            batches["binary"] = self._binner.apply(raw, naming.number_columns())
        return batches

    def peek(
        self, table: Table, predict: Flags, columns: Columns, inputs: Collection[str]
    ) -> Batches:
        """Rows to predict, encoded by what has been learned. Nothing of them is kept."""
        raw, naming = self._raw_batch(table, predict, predict & False, columns, None, buckets=None)
        batches = {"raw": raw}
        if "numeric" in inputs:
            batches["numeric"] = self._scaler.peek(raw, naming.number_columns())
        if "binary" in inputs:
            batches["binary"] = self._binner.peek(raw, naming.number_columns())
        return batches

    def _raw_batch(
        self,
        table: Table,
        predict: Flags,
        learn: Flags,
        columns: Columns,
        weights: Floats | None,
        buckets: Buckets | None,
    ) -> tuple[Batch, Naming]:
        """Without `buckets`, no new term is admitted."""
        expanded = table
        values = ValueFeatures() if columns.is_temporary else self._values
        by_entry, present = values.look_up(table, columns)
        if present & _EXPANDED:
            expanded = expand(table)
            by_entry, _ = values.look_up(expanded, columns)
        naming = Naming(values, by_entry)
        if present & _DATES:
            naming.name_hours_and_weekdays(expanded, columns)
        if present & _TERMS:
            new_terms = self._vocabulary.look_up(
                expanded, columns, naming, {} if buckets is None else buckets
            )
            if new_terms and buckets is not None:
                self._vocabulary.admit(new_terms, expanded, learn, columns, naming, buckets)
        features = list(naming.features()) if columns.is_temporary else naming.features()
        cells = _gather(expanded, naming.before, naming.after, naming.switch, len(features))
        labels = np.zeros(predict.size, np.int32)
        texts = (
            functools.cache(lambda: _texts(table, columns)) if present & 1 << types.TEXT else dict
        )
        return Batch(features, *cells, predict, learn, labels, texts=texts, weights=weights), naming

    def get_state(self) -> EncodersState:
        return EncodersState(
            self._vocabulary.get_state(), self._scaler.get_state(), self._binner.get_state()
        )

    def state_for_export(self) -> EncodersState:
        return EncodersState(
            self._vocabulary.state_for_export(),
            self._scaler.get_state(),
            self._binner.state_for_export(),
        )

    def set_state(self, state: EncodersState, columns: Columns) -> None:
        self._vocabulary.set_state(state.vocabulary, columns)
        self._scaler.set_state(state.scaler)
        self._binner.set_state(state.binner)


def _texts(table: Table, columns: Columns) -> dict[str, list[str | None]]:
    texts: dict[str, list[str | None]] = {}
    is_text = table.entry_type[table.cells] == types.TEXT
    entries = table.cells[is_text].astype(np.int64)
    rows = row_of_cells(table.indptr)[is_text]
    numbers = table.entry_column[entries]
    spellings = table.entry_text.take(entries).tolist()
    for row, column, text in zip(rows.tolist(), numbers.tolist(), spellings, strict=True):
        if (name := columns.names[column]) not in texts:
            texts[name] = [None] * table.row_count
        earlier = texts[name][row]
        texts[name][row] = text if earlier is None else f"{earlier} {text}"
    return texts
