"""The adaptive variant: confidence-rated stumps, nudged by every row between refits."""

import itertools
from collections.abc import Hashable, Iterator

import numpy as np

from streamlearn import Array, Batch, BatchResult, Description, State
from streamlearn_boost import adaptive_kernels as kernels
from streamlearn_boost.binner import edges_of
from streamlearn_boost.loss import LOG_LOSS, Fit, odds_of, spread
from streamlearn_boost.rules import CandidateRule, Range, spoken_rules
from streamlearn_boost.window import GRID, TrainingWindow

_COPIES = len(kernels.STEP_SIZES)
_MOST_FEATURES_READ = 100


class AdaptiveRules:
    def __init__(
        self, window: TrainingWindow, rounds: int, learning_rate: float, bins: int
    ) -> None:
        self._window = window
        self._rounds = rounds
        self._rate = learning_rate
        self._bins = bins
        self._offsets = np.ones(1, np.int64)
        self._edges = np.full(1, np.inf)
        self._tables = np.zeros((1, 1, _COPIES))
        self._errors = np.zeros(_COPIES)
        self._counts = np.zeros(0)

    def refit(self, class_count: int) -> None:
        columns = self._window.columns()
        sizes = np.ones(len(columns.features), np.int64)
        cuts = {}
        for slot, feature in enumerate(columns.features):
            if feature.type in ("number", "flag"):
                cuts[slot] = edges_of(columns.of(slot)[1], self._bins)
                sizes[slot] += len(cuts[slot])
        offsets = self._offsets = np.cumsum(np.append(1, sizes))
        self._edges = np.full(offsets[-1], np.inf)
        for slot, edges in cuts.items():
            self._edges[offsets[slot] : offsets[slot + 1] - 1] = edges
        bins = np.empty(len(columns.rows), np.int32)
        count = len(columns.labels)
        kernels.bin_columns(columns.starts, columns.values, offsets, self._edges, bins)
        cells = columns.starts, columns.rows, bins

        tables = []
        recent = self._window.recent
        unordered = np.where(sizes == 1, offsets[:-1], -1)
        for label in [1] if class_count <= 2 else range(class_count):
            is_class = columns.labels == label
            table = np.zeros(offsets[-1])
            odds = np.full(count, odds_of(is_class, columns.weights))
            # A rare class's reserve overstates it, which shifts only the bias.
            table[0] = np.log(odds_of(is_class[recent], columns.weights[recent]))
            if is_class.any() and not is_class.all():
                fit = Fit(LOG_LOSS, is_class.astype(np.float64), columns.weights, odds, np.ones(1))
                kernels.boost(cells, offsets, fit, self._rounds, self._rate, table)
                spread(fit, columns.starts, columns.rows, unordered, table)
            tables.append(np.rint(table * GRID) / GRID)
        self._tables = np.repeat(np.column_stack(tables)[:, :, None], _COPIES, axis=2)
        self._counts = np.pad(self._counts, (0, class_count - len(self._counts)))

    def run(self, batch: Batch, slots: Array, weights: Array | None) -> BatchResult:
        """`weights` is None to balance the classes."""
        if (new := len(self._window.features) + 1 - len(self._offsets)) > 0:
            self._offsets = np.append(self._offsets, self._offsets[-1] + 1 + np.arange(new))
            self._edges = np.append(self._edges, np.full(new, np.inf))
            self._tables = np.concatenate((self._tables, np.zeros((new, *self._tables.shape[1:]))))
        labels = np.where(batch.learn, batch.labels, -1).astype(np.int32)
        per_class = np.array([self._counts, self._counts if weights is None else weights])
        out = np.empty((len(batch), len(self._counts))), np.zeros(len(slots) * batch.explain)
        model = self._offsets, self._edges, self._tables, self._errors, per_class
        scratch = np.zeros(len(slots) + 1, np.int64), np.empty(self._tables.shape[1:])
        rows = batch.indptr, slots, batch.values, labels, self._window.relative_weights(batch)
        kernels.follow(rows, *model, weights is None, scratch, out)
        self._counts = per_class[0]
        return BatchResult(out[0], None, out[1] if batch.explain else None)

    def describe(self, classes: list[Hashable], top: int) -> Description:
        starts = self._offsets[: len(self._window.columns().features) + 1]
        used = sum(
            self._tables[start:stop, :, 0].any() for start, stop in itertools.pairwise(starts)
        )
        summary = f"stumps on {used} features"
        rows = self._window.latest_rows()
        if not (used and len(rows.labels)):
            return Description(summary)
        batch = rows.to_predict(classes)
        slots = self._window.slots(batch).take(batch.indices)
        predicted = self.run(batch, slots, np.ones(len(classes))).probabilities
        assert predicted is not None
        return Description(
            f"{summary}, with rules counted on the last {len(batch):,} rows",
            rules=spoken_rules(self._claims(len(classes)), rows, predicted, classes, top),
        )

    def _claims(self, class_count: int) -> Iterator[CandidateRule]:
        """Neighbouring bins that lean the same way are one range."""
        columns = self._window.columns()
        starts = self._offsets[: len(columns.features) + 1]
        fitted = self._tables[: starts[-1], :, 0]
        sway = np.abs(fitted).max(axis=1)
        merits = (
            np.maximum.reduceat(sway, starts[:-1]) * np.sqrt(np.diff(columns.starts))
            if len(starts) > 1
            else sway[:0]
        )
        for slot in np.argsort(-merits, kind="stable")[:_MOST_FEATURES_READ].tolist():
            cuts = [-np.inf, *self._edges[starts[slot] : starts[slot + 1]].tolist()]
            for column, bin_scores in enumerate(fitted[starts[slot] : starts[slot + 1]].T):
                middle = (bin_scores.min() + bin_scores.max()) / 2 if len(bin_scores) > 1 else 0.0
                for rises, run in itertools.groupby(
                    range(len(bin_scores)), (bin_scores > middle).__getitem__
                ):
                    bins = list(run)
                    if bin_scores.any() and (class_count <= 2 or rises):
                        merged = Range(columns.features[slot], cuts[bins[0]], cuts[bins[-1] + 1])
                        yield CandidateRule((merged,), int(rises) if class_count <= 2 else column)

    def get_state(self) -> State:
        newcomers = self._offsets[self._window.newcomers()]
        order = np.append(np.arange(len(self._tables) - len(newcomers)), newcomers)
        arrays = {"offsets": self._offsets, "edges": self._edges, "tables": self._tables[order]}
        arrays |= {"errors": self._errors, "counts": self._counts}
        return {name: array.copy() for name, array in arrays.items()}

    def set_state(self, state: State) -> None:
        self._offsets = state["offsets"].copy()
        self._edges = state["edges"].copy()
        self._tables = state["tables"].copy()
        self._errors = state["errors"].copy()
        self._counts = state["counts"].copy()
