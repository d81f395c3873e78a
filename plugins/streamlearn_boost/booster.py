"""Boosted trees over a window: what the classifier and the regressors share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamlearn import Array, Batch, BatchResult, Feature, State, typed_once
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
from streamlearn_boost.loss import LOG_LOSS, SQUARED, odds_of, spread, start_fit
from streamlearn_boost.predictor import COPIES, TUNING, Forest
from streamlearn_boost.refitting import Refitting
from streamlearn_boost.sampled_window import SampledTrainingWindow, are_zeros_and_ones
from streamlearn_boost.window import GRID, FeatureColumns

# Past this many classes each gets fewer rounds and longer steps, so that a refit stays short.
_CLASSES_IN_FULL = 4
_ERROR_MEMORY = 1000
_ABSURD = 50
# A refit is left out if it would bring less than this share of the errors that one usually does.
_NEWS_SHARE = 1 / 6


@dataclass(frozen=True)
class Shape:
    loss: int
    rounds: int
    leaves: int
    bins: int
    learning_rate: float
    quantile: float = 0.5


class _BoundInputs(NamedTuple):
    """What has been worked out for one list of features. It holds until the next refit."""

    named: Sequence[Feature]
    slots: Array
    lacks_slots: bool
    """Some features have never been learned, so any batch may give them a slot."""
    inputs: Array
    entries: Array
    has_terms: bool
    feature_accounts: Array
    input_accounts: Array
    reach: float
    centre: float
    scale: float
    model: predictor.TreeModel

    def holds_for(self, batch: Batch, window: SampledTrainingWindow) -> bool:
        return self.named is batch.features and (
            not self.lacks_slots or self.slots.tobytes() == window.slots(batch).tobytes()
        )


class Booster(Refitting):
    _bound: _BoundInputs | None = None
    _has_negative_target = True
    """In the window. If not, a regression predicts nothing below 0."""

    def __init__(self, shape: Shape, window: int, refit_every: int) -> None:
        self._shape = shape
        self._size = window
        self.refit_every = refit_every
        self._seen = 0
        self._refit_at = 2 if shape.loss == LOG_LOSS else 1
        self._class_count = 0
        self.window = SampledTrainingWindow(window)
        self.inputs = no_inputs()
        self.forest = self._bare_forest(shape.loss, width=1, rounds=0, errors=np.zeros(COPIES))

    def _bare_forest(self, loss: int, width: int, rounds: int, errors: Array) -> Forest:
        trees = np.zeros((width, rounds, 2 * self._shape.leaves - 1), NODE)
        centre = 0.0 if loss == LOG_LOSS else np.nan
        tuning = np.array([(loss, 1 - 1 / _ERROR_MEMORY, centre, 1, 1, 0)], TUNING)
        terms = np.zeros((1 + len(self.window.features), width, COPIES))
        return Forest(trees, np.zeros((*trees.shape, COPIES)), terms, errors, tuning)

    def set_class_count(self, count: int) -> None:
        self._class_count = count
        self._refit_for_new_class()

    def run(self, batch: Batch) -> BatchResult:
        return self._follow_and_refit(batch)

    def _is_worth_refitting(self) -> bool:
        return self.window.has_news(_NEWS_SHARE * min(1, self.refit_every / self._size))

    def _refit(self) -> None:
        self._bound = None
        self.window.slide()
        columns = self.window.columns()
        self._has_negative_target = self.window.has_negative_target()
        width = self._class_count if self._class_count > 2 else 1
        rounds = math.ceil(self._shape.rounds * min(1, math.sqrt(_CLASSES_IN_FULL / width)))
        # The mean of zeros and ones, such as clicks, is a chance, which log loss fits better.
        is_a_chance = self._shape.loss == SQUARED and are_zeros_and_ones(columns.labels)
        loss = LOG_LOSS if is_a_chance else self._shape.loss
        self.forest = self._bare_forest(
            loss, width, rounds * bool(len(columns.labels)), self.forest.errors
        )
        if len(columns.labels):
            self.forest.tuning["memory"] = 1 - 1 / (_ERROR_MEMORY * self.window.reach)
            shape = replace(self._shape, loss=loss)
            self._fit(shape, columns, columns.weights * self.window.stands_for)

    def _fit(self, shape: Shape, columns: FeatureColumns, weights: Array) -> None:
        trees, leaves, terms, _, tuning = self.forest
        targets = self._targets(shape, columns)
        commonest = np.sort(np.argsort(-targets.sum(axis=1), kind="stable")[:MOST_SLANTS])
        slanted = targets[commonest] if shape.loss == SQUARED else targets[commonest].clip(-8, 8)
        self.inputs, values = choose_inputs(columns, slanted, weights, has_slants=shape.leaves > 2)
        binned = bin_inputs(values, shape.bins)
        entries = np.where(is_number(columns), -1, 1 + np.arange(len(columns.features)))
        rate = max(
            shape.learning_rate, min(0.6, shape.learning_rate * shape.rounds / trees.shape[1])
        )
        for column, column_targets in enumerate(targets):
            table = np.zeros(len(terms))
            scores = np.zeros(len(column_targets))
            if shape.loss != LOG_LOSS and len(self.inputs.slants):
                tuning["slope"] = 1
                scores += values[-1]
            table[0] = _bias(shape, column_targets - scores, weights)
            scores += table[0]
            if column_targets.max() > column_targets.min():
                fit = start_fit(shape.loss, column_targets, weights, scores, shape.quantile)
                grow(binned, fit, Growth(rate, self._seen + column), trees[column])
                spread(fit, columns.starts, columns.rows, entries, table)
                if shape.loss != LOG_LOSS:
                    tuning["reach"] = min(fit.reach[0], 2 * np.ptp(column_targets))
            terms[:, column] = (np.rint(table * GRID) / GRID)[:, None]
        leaves[:] = trees["value"][..., None]

    def _targets(self, shape: Shape, columns: FeatureColumns) -> Array:
        """By column and row. For a regression, this also sets the centre and the scale."""
        if shape.loss == LOG_LOSS:
            classes = np.arange(self._class_count) if self._class_count > 2 else np.ones(1)
            return np.equal(columns.labels, classes[:, None]).astype(np.float64)
        targets = np.clip(columns.labels, -1e150, 1e150)
        centre = float(np.median(targets))
        gaps = np.abs(targets - centre)
        scale = float(np.median(gaps[gaps > 0])) if gaps.any() else abs(centre) or 1.0
        self.forest.tuning["centre"] = centre
        self.forest.tuning["scale"] = scale
        farthest = _farthest_sane(gaps)
        scaled: Array = np.clip(targets - centre, -farthest, farthest)[None] / scale
        return scaled

    def _follow(self, part: Batch) -> BatchResult:
        bound = self._bound
        if not (bound and bound.holds_for(part, self.window)):
            bound = self._bind(part.features, self.window.slots(part))
            self._bound = bound if isinstance(part.features, tuple) else None
        rows = predictor.TreeRows(
            part.indptr,
            part.indices,
            bound.inputs,
            bound.entries,
            bound.has_terms,
            part.values,
            part.predict,
            # Before its first fit, a regression has no scale to learn on.
            part.learn if bound.centre == bound.centre else part.learn & False,
            part.labels.astype(np.float64),
            # The further back the trees were fitted, the less one row may move their leaves.
            self.window.relative_weights(part) / bound.reach,
            self._shape.quantile,
        )
        size = part.learn.size
        answers = predictor.TreeAnswers(
            np.empty((size, self.forest.trees.shape[0])),
            np.zeros(size),
            np.zeros((size * part.explain, bound.input_accounts.size)),
            np.zeros(part.indices.size * part.explain),
        )
        predictor.follow(rows, bound.model, answers)
        self.window.add(part, bound.slots.take(part.indices), answers.errors)
        contributions = self._contributions(rows, bound, answers) if part.explain else None
        if self._shape.loss != LOG_LOSS:
            values = bound.centre + bound.scale * answers.outputs[:, 0]
            return BatchResult(None, self._at_least_zero(values, part), contributions)
        chances = predictor.class_chances(answers.outputs, self._class_count)
        return BatchResult(chances, None, contributions)

    def _at_least_zero(self, values: Array, part: Batch) -> Array:
        """Up to the first target that is not."""
        if not self._has_negative_target:
            negatives = np.flatnonzero(part.learn & (part.labels < 0))
            self._has_negative_target = bool(negatives.size)
            earlier = values[: negatives[0] + 1] if negatives.size else values
            earlier[earlier < 0] = 0
        return values

    def _bind(self, features: Sequence[Feature], slots: Array) -> _BoundInputs:
        if (new := 1 + len(self.window.features) - len(self.forest.terms)) > 0:
            terms = np.pad(self.forest.terms, ((0, new), (0, 0), (0, 0)))
            self.forest = self.forest._replace(terms=terms)
        input_of = np.full(len(self.window.features) + 1, -1, np.int32)
        input_of[self.inputs.slots] = np.arange(len(self.inputs.slots))
        numbers = np.array([feature.type in ("number", "flag") for feature in features], np.bool_)
        inputs = input_of.take(slots)
        input_accounts = np.arange(len(self.inputs.slots) + len(self.inputs.slants))
        by_category: dict[str, int] = {}
        for number, slot in enumerate(self.inputs.slots.tolist()):
            if (feature := self.window.features[slot]).type == "category":
                input_accounts[number] = by_category.setdefault(feature.column, number)
        feature_accounts = [
            by_category.get(feature.column, -1) if feature.type == "category" else number
            for feature, number in zip(features, inputs.tolist(), strict=True)
        ]
        leaves = self.forest.leaves.reshape(len(self.forest.leaves), -1)
        scratch = predictor.scratch_for(self.inputs, self.forest)
        return _BoundInputs(
            named=features,
            slots=slots,
            lacks_slots=bool((slots < 0).any()),
            inputs=inputs,
            entries=np.where(numbers, -1, np.where(slots < 0, -2, slots + 1)).astype(np.int32),
            has_terms=not numbers.all(),
            feature_accounts=np.array(feature_accounts, np.int32),
            input_accounts=input_accounts,
            reach=self.window.reach,
            centre=float(self.forest.tuning["centre"][0]),
            scale=float(self.forest.tuning["scale"][0]),
            model=typed_once(predictor.TreeModel(self.inputs, self.forest, leaves, scratch)),
        )

    def _contributions(
        self, rows: predictor.TreeRows, bound: _BoundInputs, answers: predictor.TreeAnswers
    ) -> Array:
        """Toward the most probable class, or for a regression upward."""
        is_binary = self._shape.loss == LOG_LOSS and self._class_count <= 2
        columns, factors = explainer.directions(
            answers.outputs, rows.predict, bound.scale, is_binary
        )
        if self._shape.loss == SQUARED and self.forest.tuning["loss"][0] == LOG_LOSS:
            # From log odds to the label's unit, by the slope at the prediction.
            factors *= answers.outputs[:, 0] * (1 - answers.outputs[:, 0])
        credits = explainer.Credits(
            columns,
            factors,
            bound.feature_accounts,
            bound.input_accounts,
            np.empty((bound.input_accounts.size + 1, predictor.BLOCK)),
            answers.nudges,
            answers.terms,
        )
        explainer.explain(rows, bound.model, credits)
        return credits.by_cell

    def __getstate__(self) -> State:
        return vars(self) | {"_bound": None}

    def get_state(self) -> State:
        newcomers = self.window.newcomers()
        order = np.append(np.arange(len(self.forest.terms) - len(newcomers)), 1 + newcomers)
        forest = self.forest._replace(terms=self.forest.terms[order])
        return {
            "seen": self._seen,
            "refit_at": self._refit_at,
            "class_count": self._class_count,
            "has_negative_target": self._has_negative_target,
            "window": self.window.get_state(),
            "inputs": _copies(self.inputs._asdict()),
            "forest": _copies(forest._asdict()),
        }

    def set_state(self, state: State) -> None:
        self._bound = None
        self._resume(state["seen"], state["refit_at"])
        self._class_count = state["class_count"]
        self.window.set_state(state["window"])
        self._has_negative_target = state.get("has_negative_target", True)
        self.inputs = Inputs(**_copies(state["inputs"]))
        self.forest = Forest(**_copies(state["forest"]))


def _bias(shape: Shape, targets: Array, weights: Array) -> float:
    """The best single answer."""
    if shape.loss == LOG_LOSS:
        return math.log(odds_of(targets > 0, weights))
    if shape.loss == SQUARED:
        return float(np.average(targets, weights=weights))
    return float(np.quantile(targets, shape.quantile, weights=weights, method="inverted_cdf"))


def _farthest_sane(gaps: Array) -> float:
    """The largest of the targets' distances from their median, but for a few that are absurd."""
    ordered = np.sort(gaps[gaps > 0])
    if len(ordered) < 2:
        return math.inf
    doubted = max(1, min(3, len(ordered) // 4), len(ordered) // 100)
    return float(ordered[ordered <= _ABSURD * ordered[-1 - doubted]][-1])


def _copies(arrays: State) -> State:
    return {name: array.copy() for name, array in arrays.items()}
