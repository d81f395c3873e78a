"""What a learner's batch method takes and returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamlearn.aliases import X
from streamlearn.columnar.arrays import Array, Codes, Flags, Floats, Ints, offsets_of
from streamlearn.columnar.strings import Strings
from streamlearn.columnar.tokens import token_spans
from streamlearn.text.folding import fold

Input = Literal["raw", "numeric", "binary"]
FeatureType = Literal["number", "flag", "category", "item", "token", "bin"]
_ESCAPES = str.maketrans({mark: "\\" + mark for mark in "\\=:<>"})


class Text(str):
    """Marks a string in a `raw` record as free text, where a plain string is a category.

    >>> tokenize(Text("Win $5 NOW"))
    ['win', '$', '5', 'now']
    """


def tokenize(text: str) -> list[str]:
    """Case-folded runs of letters and digits. Any other visible character is a token alone."""
    strings = Strings.of([text])
    _, starts, ends = token_spans(strings)
    tokens = Strings.of_spans(strings.data, starts.astype(np.int64), ends.astype(np.int64))
    return [fold(token) for token in tokens.tolist()]


class Feature(NamedTuple):
    """One thing that a row can hold. Its `name` is unique, readable and stable across runs.

    >>> Feature.of("color", "category", "red").name
    'color=red'
    """

    name: str
    column: str
    type: FeatureType
    value: str = ""

    @classmethod
    def of(cls, column: str, type: FeatureType, value: str = "") -> Feature:
        # Escaping keeps column "a=b" with value "c" apart from column "a" with value "b=c".
        mark = {"category": "=", "item": "=", "token": ":"}.get(type, "")
        return cls(f"{column.translate(_ESCAPES)}{mark}{value}", column, type, value)


@dataclass(frozen=True)
class Batch:
    """Rows to be taken in order: predict a row if `predict`, then learn it if `learn`.

    Row `r` holds the cells `indptr[r]:indptr[r + 1]`. Cell `c` says that the feature
    `features[indices[c]]` has the value `values[c]`. `features` may list some that no row holds.
    If it is a tuple, later batches may share it, so what is worked out from it is worth keeping.
    The host may cut a stream into batches anywhere, and the results must not depend on where. Do
    not change or keep the arrays.

    >>> batch = Batch.of_record({"color": "red", "size": 2.5})
    >>> [feature.name for feature in batch.features], batch.values.tolist()
    (['color=red', 'size'], [1.0, 2.5])
    """

    features: Sequence[Feature]
    indptr: Ints
    indices: Codes
    values: Floats
    predict: Flags
    learn: Flags
    labels: Array
    """Where `learn` is set: an index into `classes`, or the target of a regression."""
    classes: Sequence[Hashable] = ()
    """`(False, True)` for a binary task. May list classes that have not been learned yet."""
    class_names: Sequence[str] = ()
    """The user's spelling of each class."""
    input: Input = "raw"
    explain: bool = False
    texts: Callable[[], Mapping[str, Sequence[str | None]]] = dict
    """Returns each text column's original text, by row."""
    weights: Floats | None = None
    """How much each example counts, above 0. Only a learner with `takes_weights` gets any."""

    def __len__(self) -> int:
        return self.indptr.size - 1

    def changed(self, **fields: object) -> Batch:
        """Like `dataclasses.replace`, at a tenth of the cost."""
        batch = object.__new__(Batch)
        batch.__dict__.update(self.__dict__, **fields)
        return batch

    @property
    def types(self) -> dict[str, str]:
        """The type of each column in this batch."""
        column_types = {"item": "category", "token": "text", "bin": "number"}
        return {f.column: column_types.get(f.type, f.type) for f in self.features}

    def slice(self, start: int, stop: int) -> Batch:
        if start == 0 and stop >= self.predict.size:
            return self
        indptr = self.indptr[start : stop + 1]
        return self.changed(
            indptr=indptr - indptr[0],
            indices=self.indices[indptr[0] : indptr[-1]],
            values=self.values[indptr[0] : indptr[-1]],
            predict=self.predict[start:stop],
            learn=self.learn[start:stop],
            labels=self.labels[start:stop],
            weights=None if self.weights is None else self.weights[start:stop],
            texts=lambda: {name: rows[start:stop] for name, rows in self.texts().items()},
        )

    def dicts(self) -> Iterator[X]:
        """Each row as the `x` that `predict_one` and `learn_one` are given."""
        indptr = self.indptr
        indices = self.indices
        values = self.values.astype(object)
        keys = [feature.name for feature in self.features]
        texts: Mapping[str, Sequence[str | None]] = {}
        if self.input == "binary":
            values[:] = 1
        elif self.input == "raw":
            keys = [f.name if f.type == "item" else f.column for f in self.features]
            types = np.array([feature.type for feature in self.features], "U8")
            categories = np.array([feature.value for feature in self.features], object)
            is_flag = np.isin(types, ("flag", "item"))[indices]
            values[is_flag] = (self.values[is_flag] != 0).tolist()
            is_category = (types == "category")[indices]
            values[is_category] = categories[indices[is_category]]
            kept = (types != "token")[indices]
            indptr = offsets_of(kept)[indptr]
            indices = indices[kept]
            values = values[kept]
            texts = self.texts()
        cells = zip(np.array(keys, object)[indices].tolist(), values.tolist(), strict=True)
        for row, length in enumerate(np.diff(indptr).tolist()):
            x = dict(itertools.islice(cells, length))
            for column, by_row in texts.items():
                if (text := by_row[row]) is not None:
                    x[column] = Text(text)
            yield x

    @classmethod
    def of_record(cls, x: Mapping[Hashable, object] | X) -> Batch:
        """One `raw` record, as a row to predict."""
        cells: dict[Feature, float] = {}
        for key, value in x.items():
            column = str(key)
            if isinstance(value, Text):
                cells.update({Feature.of(column, "token", token): 1.0 for token in tokenize(value)})
            elif isinstance(value, bool | np.bool_):
                cells[Feature.of(column, "flag")] = float(value)
            elif isinstance(value, int | float | np.number):
                if np.isfinite(float(value)):
                    cells[Feature.of(column, "number")] = float(value)
            elif value is not None:
                cells[Feature.of(column, "category", str(value))] = 1.0
        return cls(
            list(cells),
            np.array([0, len(cells)], np.int64),
            np.arange(len(cells), dtype=np.int32),
            np.array(list(cells.values()), np.float64),
            predict=np.ones(1, np.bool_),
            learn=np.zeros(1, np.bool_),
            labels=np.zeros(1, np.int32),
        )


@dataclass(frozen=True)
class BatchResult:
    """Answers for every row of a batch. Those for rows without `predict` are not read."""

    probabilities: Floats | None = None
    """One column for each of the batch's classes. A row of NaN means no answer yet."""
    predictions: Array | None = None
    """A class index or -1, or a regression's value. By default the most probable class."""
    contributions: Floats | None = None
    """With `batch.explain`: for each cell, how far it pushed towards the predicted class, or up."""


def as_example(row: Batch, labels: Array, weight: float) -> Batch:
    """Turns a row to predict into a row to learn."""
    weights = None if weight == 1 else np.array([weight], np.float64)
    return row.changed(predict=row.learn, learn=row.predict, labels=labels, weights=weights)
