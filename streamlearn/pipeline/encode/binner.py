"""Turns numbers into nested ranges, for learners that take only active features."""

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints, grown
from streamlearn.contracts.batch import Batch, Feature
from streamlearn.kernels.decorators import lean_kernel

# Each column has a binary tree, stored as a heap from node 1. A node splits at the median of its
# first values and then never moves, so a range's name and weight stay true for good.
_DEPTH = 5
_INNER = 1 << _DEPTH
_NODES = 2 * _INNER
_MOST_SAMPLES = 32
# What a feature has in place of a tree: it is kept, kept if true, or a number never learned from.
_KEEP = -1
_FLAG = -2
_UNSEEN = -3


@lean_kernel
def _median_split(samples: Floats) -> float:
    """The value that divides the samples most evenly, or NaN if they are all equal."""
    best = np.nan
    best_gap = len(samples)
    for candidate in samples:
        below = 0
        for sample in samples:
            below += sample <= candidate
        gap = abs(2 * below - len(samples))
        if gap < best_gap:
            best = candidate
            best_gap = gap
    return best


@lean_kernel
def _bin(
    indptr: Ints,
    indices: Codes,
    values: Floats,
    learn: Flags,
    tree_of: Codes,
    first_bin: Codes,
    edges: Floats,
    counts: Codes,
    samples: Floats,
    out_indptr: Ints,
    out: Codes,
) -> None:
    count = 0
    for row in range(len(learn)):
        for cell in range(indptr[row], indptr[row + 1]):
            feature = indices[cell]
            value = values[cell]
            tree = tree_of[feature]
            if tree < 0:
                out[count] = feature
                count += tree == _KEEP or (tree == _FLAG and value != 0)
                continue
            node = 1
            while node < _INNER and not np.isnan(edges[tree, node]):
                node = 2 * node + (value > edges[tree, node])
                out[count] = first_bin[feature] + node
                count += 1
            if node < _INNER and learn[row]:
                samples[tree, node, counts[tree, node]] = value
                counts[tree, node] += 1
                if counts[tree, node] == (8 if node == 1 else 16 if node < 8 else _MOST_SAMPLES):
                    held = samples[tree, node, : counts[tree, node]]
                    # A run of equal values is common, and cheap to rule out.
                    for sample in held:
                        if sample != value:
                            edges[tree, node] = _median_split(held)
                            break
                    counts[tree, node] = 0
        out_indptr[row + 1] = count


class BinnerState(msgspec.Struct):
    columns: list[str]
    edges: Floats
    counts: Codes
    samples: Floats
    """The values that wait to split a range."""


class Binner:
    def __init__(self) -> None:
        self._trees: dict[str, int] = {}
        self._edges = np.full((0, _INNER), np.nan)
        self._counts = np.zeros((0, _INNER), np.int32)
        self._samples = np.zeros((0, _INNER, _MOST_SAMPLES))
        self._ranges: dict[tuple[str, int], Feature] = {}

    def apply(self, raw: Batch, number_columns: Codes) -> Batch:
        """Bins each row, and then learns from it if it is to be learned."""
        for number in np.flatnonzero(number_columns >= 0).tolist():
            self._trees.setdefault(raw.features[number].column, len(self._trees))
        self._edges = grown(self._edges, len(self._trees), np.nan)
        self._counts = grown(self._counts, len(self._trees))
        self._samples = grown(self._samples, len(self._trees))
        return self._binned(raw, number_columns, raw.learn)

    def peek(self, raw: Batch, number_columns: Codes) -> Batch:
        return self._binned(raw, number_columns, np.zeros(len(raw), np.bool_))

    def _binned(self, raw: Batch, number_columns: Codes, learn: Flags) -> Batch:
        count = len(raw.features)
        kinds = [_FLAG if feature.type == "flag" else _KEEP for feature in raw.features]
        numbers = np.flatnonzero(number_columns >= 0).tolist()
        if not numbers and _FLAG not in kinds:
            has_counts = raw.values.max(initial=0) > 1
            return raw.changed(
                values=np.minimum(raw.values, 1) if has_counts else raw.values,
                input="binary",
                texts=dict,
            )
        columns = [raw.features[number].column for number in numbers]
        tree_of = np.array(kinds, np.int32)
        tree_of[numbers] = [self._trees.get(column, _UNSEEN) for column in columns]
        first_bin = np.zeros(count, np.int32)
        first_bin[numbers] = count + _NODES * np.arange(len(numbers))
        indptr = np.zeros_like(raw.indptr)
        codes = np.empty(_DEPTH * len(raw.indices) + 1, np.int32)
        _bin(
            raw.indptr,
            raw.indices,
            raw.values,
            learn,
            tree_of,
            first_bin,
            self._edges,
            self._counts,
            self._samples,
            indptr,
            codes,
        )
        codes = codes[: indptr[-1]]
        is_used = np.zeros(count + _NODES * len(numbers), np.bool_)
        is_used[codes] = True
        features = [
            raw.features[code]
            if code < count
            else self._range(columns[(code - count) // _NODES], (code - count) % _NODES)
            for code in np.flatnonzero(is_used).tolist()
        ]
        indices = (np.cumsum(is_used, dtype=np.int32) - np.int32(1)).take(codes)
        return raw.changed(
            texts=dict,
            features=features,
            indptr=indptr,
            indices=indices,
            values=np.ones(len(codes)),
            input="binary",
        )

    def _range(self, column: str, node: int) -> Feature:
        if (column, node) not in self._ranges:
            edges = self._edges[self._trees[column]]
            child = node
            bounds: dict[int, str] = {}
            while child > 1:
                edge = repr(float(edges[child // 2])).removesuffix(".0")
                bounds.setdefault(child % 2, edge)
                child //= 2
            name = Feature.of(column, "bin").name
            if len(bounds) == 2:
                name = f"{bounds[1]}<{name}<={bounds[0]}"
                value = f"({bounds[1]}, {bounds[0]}]"
            else:
                value = f">{bounds[1]}" if 1 in bounds else f"<={bounds[0]}"
                name += value
            self._ranges[column, node] = Feature(name, column, "bin", value)
        return self._ranges[column, node]

    def get_state(self) -> BinnerState:
        started = self._counts.any(axis=1) | ~np.isnan(self._edges[:, 1])
        columns = sorted(column for column, tree in self._trees.items() if started[tree])
        trees = [self._trees[column] for column in columns]
        counts = self._counts[trees]
        samples = self._samples[trees][np.arange(_MOST_SAMPLES) < counts[:, :, None]]
        return BinnerState(columns, self._edges[trees], counts, samples)

    def state_for_export(self) -> BinnerState:
        state = self.get_state()
        return BinnerState(
            state.columns, state.edges, np.zeros_like(state.counts), state.samples[:0]
        )

    def set_state(self, state: BinnerState) -> None:
        self._trees = {column: tree for tree, column in enumerate(state.columns)}
        self._edges = state.edges.copy()
        self._counts = state.counts.copy()
        self._samples = np.zeros((len(self._trees), _INNER, _MOST_SAMPLES))
        self._samples[np.arange(_MOST_SAMPLES) < self._counts[:, :, None]] = state.samples
        self._ranges.clear()
