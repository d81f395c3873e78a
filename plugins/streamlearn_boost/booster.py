"""Boosted trees over a window: what the classifier and the regressors share."""

import math
from dataclasses import dataclass

import numpy as np

from streamlearn import Array, Batch, BatchResult, State
from streamlearn_boost import explainer, predictor
from streamlearn_boost.binner import bin_inputs
from streamlearn_boost.grower import NODE, Growth, grow
from streamlearn_boost.inputs import (
    MOST_SLANTS,
    Inputs,
    choose_inputs,
    is_number,
    no_inputs,
)
from streamlearn_boost.loss import LOG_LOSS, odds_of, spread, start_fit
from streamlearn_boost.predictor import COPIES, TUNING, Forest
from streamlearn_boost.refitting import Refitting
from streamlearn_boost.sampled_window import SampledWindow
from streamlearn_boost.window import GRID, Columns

# Past this many classes each gets fewer rounds and longer steps, so that a refit stays short.
_CLASSES_IN_FULL = 4
_ERROR_MEMORY = 1000


@dataclass(frozen=True)
class Shape:
    loss: int
    rounds: int
    leaves: int
    bins: int
    learning_rate: float


class Booster(Refitting):
    def __init__(self, shape: Shape, window: int, refit_every: int) -> None:
        self._shape = shape
        self._size = window
        self.refit_every = refit_every
        self._seen = 0
        self._refit_at = 2 if shape.loss == LOG_LOSS else 1
        self._class_count = 0
        self.window = SampledWindow(window)
        self.inputs = no_inputs()
        self.forest = self._bare_forest(width=1, rounds=0, errors=np.zeros(COPIES))

    def _bare_forest(self, width: int, rounds: int, errors: Array) -> Forest:
        trees = np.zeros((width, rounds, 2 * self._shape.leaves - 1), NODE)
        centre = 0.0 if self._shape.loss == LOG_LOSS else np.nan
        tuning = np.array([(self._shape.loss, 1 - 1 / _ERROR_MEMORY, centre, 1, 1, 0)], TUNING)
        terms = np.zeros((1 + len(self.window.features), width, COPIES))
        return Forest(trees, np.zeros((*trees.shape, COPIES)), terms, errors, tuning)

    def set_class_count(self, count: int) -> None:
        self._class_count = count
        self._refit_for_new_class()

    def run(self, batch: Batch) -> BatchResult:
        return self._follow_and_refit(batch)

    def _refit(self) -> None:
        self.window.slide()
        columns = self.window.columns()
        width = self._class_count if self._class_count > 2 else 1
        rounds = math.ceil(self._shape.rounds * min(1, math.sqrt(_CLASSES_IN_FULL / width)))
        self.forest = self._bare_forest(
            width, rounds * bool(len(columns.labels)), self.forest.errors
        )
        if len(columns.labels):
            reach = self.window.stands_for.sum() / self._size
            self.forest.tuning["memory"] = 1 - 1 / (_ERROR_MEMORY * max(1, reach))
            self._fit(columns, columns.weights * self.window.stands_for)

    def _fit(self, columns: Columns, weights: Array) -> None:
        shape = self._shape
        trees, leaves, terms, _, tuning = self.forest
        targets = self._targets(columns)
        commonest = np.sort(np.argsort(-targets.sum(axis=1), kind="stable")[:MOST_SLANTS])
        self.inputs, values = choose_inputs(
            columns, np.clip(targets[commonest], -8, 8), weights, has_slants=shape.leaves > 2
        )
        binned = bin_inputs(values, shape.bins)
        entries = np.where(is_number(columns), -1, 1 + np.arange(len(columns.features)))
        rate = max(
            shape.learning_rate, min(0.6, shape.learning_rate * shape.rounds / trees.shape[1])
        )
        for column, own in enumerate(targets):
            table = np.zeros(len(terms))
            table[0] = np.log(odds_of(own > 0, weights)) if shape.loss == LOG_LOSS else 0.0
            scores = np.full(len(own), table[0])
            if shape.loss != LOG_LOSS and len(self.inputs.slants):
                tuning["slope"] = 1
                scores += values[-1]
            if own.max() > own.min():
                fit = start_fit(shape.loss, own, weights, scores)
                grow(binned, fit, Growth(rate, self._seen + column), trees[column])
                spread(fit, columns.starts, columns.rows, entries, table)
                if shape.loss != LOG_LOSS:
                    tuning["reach"] = fit.reach[0]
            terms[:, column] = (np.rint(table * GRID) / GRID)[:, None]
        leaves[:] = trees["value"][..., None]

    def _targets(self, columns: Columns) -> Array:
        """By column and row. For a regression, this also sets the centre and the scale."""
        if self._shape.loss == LOG_LOSS:
            classes = np.arange(self._class_count) if self._class_count > 2 else np.ones(1)
            return np.equal(columns.labels, classes[:, None]).astype(np.float64)
        targets = np.clip(columns.labels, -1e150, 1e150)
        centre = float(np.median(targets))
        gaps = np.abs(targets - centre)
        scale = float(np.median(gaps[gaps > 0])) if gaps.any() else abs(centre) or 1.0
        self.forest.tuning["centre"] = centre
        self.forest.tuning["scale"] = scale
        found: Array = np.clip(targets - centre, -1e9 * scale, 1e9 * scale)[None] / scale
        return found

    def _follow(self, part: Batch) -> BatchResult:
        slots = self.window.slots(part)
        if (new := 1 + len(self.window.features) - len(self.forest.terms)) > 0:
            terms = np.pad(self.forest.terms, ((0, new), (0, 0), (0, 0)))
            self.forest = self.forest._replace(terms=terms)
        rows = self._rows(part, slots)
        answers = predictor.Answers(
            np.empty((len(part), len(self.forest.trees))), np.zeros(len(part))
        )
        tuning = self.forest.tuning[0]
        room = predictor.room_for(self.inputs, self.forest)
        # Before its first fit, a regression has no scale to learn on.
        following = rows._replace(learn=rows.learn & ~np.isnan(tuning["centre"]))
        predictor.follow(following, self.inputs, self.forest, room, answers)
        self.window.add(part, slots, answers.errors)
        if self._shape.loss != LOG_LOSS:
            values = tuning["centre"] + tuning["scale"] * answers.outputs[:, 0]
            return BatchResult(
                None,
                values,
                self._pushes(part, rows, np.zeros(len(part), np.int64), tuning["scale"]),
            )
        chances = answers.outputs
        if chances.shape[1] == 1:
            chances = np.hstack((1 - chances, chances))[:, : self._class_count]
        chances = chances / chances.sum(axis=1, keepdims=True)
        predicted = chances.argmax(axis=1)
        if self._class_count > 2:
            return BatchResult(chances, None, self._pushes(part, rows, predicted, 1.0))
        signs = np.repeat(2.0 * predicted - 1, np.diff(part.indptr)) if part.explain else 1.0
        return BatchResult(chances, None, self._pushes(part, rows, 0 * predicted, signs))

    def _rows(self, part: Batch, slots: Array) -> predictor.Rows:
        input_of = np.full(len(self.window.features) + 1, -1, np.int32)
        input_of[self.inputs.slots] = np.arange(len(self.inputs.slots))
        numbers = np.array([own.type in ("number", "flag") for own in part.features], np.bool_)
        entries = np.where(numbers.take(part.indices), -1, np.where(slots < 0, -2, slots + 1))
        return predictor.Rows(
            part.indptr,
            input_of.take(slots),
            entries.astype(np.int32),
            part.values,
            part.learn,
            part.labels.astype(np.float64),
            self.window.relative_weights(part),
        )

    def _pushes(
        self, part: Batch, rows: predictor.Rows, columns: Array, factor: Array | float
    ) -> Array | None:
        if not part.explain:
            return None
        groups: dict[str, int] = {}
        of_inputs, of_features = (
            np.array(
                [
                    groups.setdefault(f.column, len(groups)) if f.type == "category" else -1
                    for f in features
                ],
                np.int64,
            )
            for features in (
                [self.window.features[slot] for slot in self.inputs.slots],
                part.features,
            )
        )
        room = predictor.room_for(self.inputs, self.forest)
        credits = explainer.Credits(
            columns,
            of_features.take(part.indices),
            of_inputs,
            room.inputs.copy(),
            np.zeros(len(part.indices)),
        )
        explainer.explain(rows, self.inputs, self.forest, room, credits)
        return np.nan_to_num(credits.by_cell * factor)

    def get_state(self) -> State:
        newcomers = self.window.newcomers()
        order = np.append(np.arange(len(self.forest.terms) - len(newcomers)), 1 + newcomers)
        forest = self.forest._replace(terms=self.forest.terms[order])
        return {
            "seen": self._seen,
            "refit_at": self._refit_at,
            "class_count": self._class_count,
            "window": self.window.get_state(),
            "inputs": _copies(self.inputs._asdict()),
            "forest": _copies(forest._asdict()),
        }

    def set_state(self, state: State) -> None:
        self._resume(state["seen"], state["refit_at"])
        self._class_count = state["class_count"]
        self.window.set_state(state["window"])
        self.inputs = Inputs(**_copies(state["inputs"]))
        self.forest = Forest(**_copies(state["forest"]))


def _copies(arrays: State) -> State:
    return {name: array.copy() for name, array in arrays.items()}
