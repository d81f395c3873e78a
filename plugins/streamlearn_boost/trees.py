"""The learners that are built on the booster: a classifier, and two regressors."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from streamlearn import (
    Array,
    Batch,
    BatchClassifier,
    BatchRegressor,
    BatchResult,
    Description,
    Feature,
    Loss,
    State,
)
from streamlearn_boost.booster import Booster, Shape
from streamlearn_boost.loss import HUBER, LOG_LOSS, QUANTILE, SQUARED
from streamlearn_boost.refitting import check_ranges
from streamlearn_boost.rules import CandidateRule, Range, spoken_rules
from streamlearn_boost.window import without_rows

_RANGES = {
    "window": (2, 10**6),
    "refit_every": (1, 10**7),
    "rounds": (1, 10**4),
    "leaves": (2, 128),
    "bins": (2, 254),
    "learning_rate": (1e-6, 1),
}
_MOST_TREES_READ = 12
_LONGEST_RULE = 3


class TreeBoost(BatchClassifier):
    """Boosts small trees over a window of recent rows, which reaches further back for a rare class.

    It takes numbers, flags, categories and text as they are, and tolerates missing values.

    Parameters
    ----------
    window
        How many recent rows each refit learns from.
    refit_every
        Rows between refits. They come more often at the start.
    rounds
        The trees that a refit grows, for each class.
    leaves
        The most leaves on a tree.
    bins
        The most ranges that a number is cut into.
    learning_rate
        The share of each tree's best step that is taken.

    Examples
    --------
    >>> model = TreeBoost()
    >>> for n in range(500):
    ...     model.learn_one({"x": n % 7, "y": n % 10}, (n % 7 > 3) != (n % 10 > 4))
    >>> model.predict_one({"x": 6, "y": 1}), model.predict_one({"x": 6, "y": 8})
    (True, False)
    """

    never_raises = is_thread_safe = True
    takes_weights = True
    adjustable = tuple(_RANGES)

    def __init__(
        self,
        window: int = 4000,
        refit_every: int = 1000,
        rounds: int = 40,
        leaves: int = 8,
        bins: int = 48,
        learning_rate: float = 0.15,
    ) -> None:
        super().__init__()
        self.window = window
        self.refit_every = refit_every
        self.rounds = rounds
        self.leaves = leaves
        self.bins = bins
        self.learning_rate = learning_rate
        check_ranges(self, _RANGES)
        shape = Shape(LOG_LOSS, rounds, leaves, bins, float(learning_rate))
        self._booster = Booster(shape, window, refit_every)

    def on_new_class(self) -> None:
        self._booster.set_class_count(len(self.classes))

    def step(self, batch: Batch) -> BatchResult:
        return self._booster.run(batch)

    def describe(self, top: int = 10) -> Description:
        return _describe(self._booster, self.classes, top)

    def get_state(self) -> State:
        return {"classes": list(self.classes), **self._booster.get_state()}

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"window": without_rows(state["window"])}

    def set_state(self, state: State) -> None:
        self.classes = list(state["classes"])
        self._booster.set_state(state)


class TreeBoostRegressor(BatchRegressor):
    """Boosts small trees over a window of recent rows, to predict a number.

    Parameters
    ----------
    window
        How many recent rows each refit learns from.
    refit_every
        Rows between refits. They come more often at the start.
    rounds
        The trees that a refit grows.
    leaves
        The most leaves on a tree.
    bins
        The most ranges that a number is cut into.
    learning_rate
        The share of each tree's best step that is taken.
    loss
        `squared` predicts the mean, `huber` leans to the median, and `{quantile: 0.9}` predicts
        what nine in ten labels stay below.

    Examples
    --------
    >>> model = TreeBoostRegressor()
    >>> for n in range(500):
    ...     model.learn_one({"x": n % 7, "y": n % 10}, (n % 7) * (n % 10))
    >>> round(model.predict_one({"x": 5, "y": 8}), -1)
    40.0
    """

    never_raises = is_thread_safe = True
    takes_weights = True
    adjustable = (*_RANGES, "loss")

    def __init__(
        self,
        window: int = 4000,
        refit_every: int = 1000,
        rounds: int = 60,
        leaves: int = 16,
        bins: int = 48,
        learning_rate: float = 0.1,
        loss: Loss = "squared",
    ) -> None:
        self.window = window
        self.refit_every = refit_every
        self.rounds = rounds
        self.leaves = leaves
        self.bins = bins
        self.learning_rate = learning_rate
        self.loss = loss
        check_ranges(self, _RANGES)
        self.use_loss(loss)
        kind = QUANTILE if self.quantile else HUBER if loss == "huber" else SQUARED
        shape = Shape(kind, rounds, leaves, bins, float(learning_rate), self.quantile or 0.5)
        self._booster = Booster(shape, window, refit_every)

    def predict_learn_batch(self, batch: Batch) -> BatchResult:
        return self._booster.run(batch)

    def describe(self, top: int = 10) -> Description:
        return _describe(self._booster, (), top)

    def get_state(self) -> State:
        return self._booster.get_state()

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"window": without_rows(state["window"])}

    def set_state(self, state: State) -> None:
        self._booster.set_state(state)


class StumpBoostRegressor(TreeBoostRegressor):
    """Boosts one-feature rules over a sliding window of recent rows, to predict a number.

    Parameters
    ----------
    window
        How many recent rows each refit learns from.
    refit_every
        Rows between refits. They come more often at the start.
    rounds
        The stumps that a refit adds.
    bins
        The most ranges that a number is cut into.
    learning_rate
        The share of each stump's best step that is taken.
    loss
        `squared` predicts the mean, `huber` leans to the median, and `{quantile: 0.9}` predicts
        what nine in ten labels stay below.

    Examples
    --------
    >>> model = StumpBoostRegressor()
    >>> for n in range(200):
    ...     model.learn_one({"rooms": n % 5}, 100 + 20 * (n % 5))
    >>> round(model.predict_one({"rooms": 3}), -1)
    160.0
    """

    def __init__(
        self,
        window: int = 4000,
        refit_every: int = 2000,
        rounds: int = 120,
        bins: int = 48,
        learning_rate: float = 0.3,
        loss: Loss = "squared",
    ) -> None:
        super().__init__(window, refit_every, rounds, 2, bins, learning_rate, loss)


def _describe(booster: Booster, classes: Sequence[Hashable], top: int) -> Description:
    trees = booster.forest.trees
    first = trees[:, : max(1, _MOST_TREES_READ // len(trees))]
    inputs = [booster.window.features[slot] for slot in booster.inputs.slots]
    claims = []
    for column, column_trees in enumerate(first):
        for ranges, rises in (path for tree in column_trees for path in _paths(tree, inputs)):
            if len(classes) <= 2 or rises:
                label = None if not classes else column if len(classes) > 2 else int(rises)
                # A path may hold a step that hardly matters, so it competes with shorter ones.
                shorter = itertools.combinations(ranges, len(ranges) - 1)
                claims += [CandidateRule(each, label) for each in (*shorter, ranges) if each]
    count = np.count_nonzero(trees["left"][:, :, 0])
    summary = f"{count} {'trees' if trees.shape[2] > 3 else 'stumps'}"
    rows = booster.window.latest_rows()
    if not (claims and len(rows.labels)):
        return Description(summary)
    answers = booster.run(rows.to_predict(classes))
    predicted = answers.probabilities if classes else answers.predictions
    assert predicted is not None
    return Description(
        f"{summary}, with rules counted on the last {len(rows.labels):,} rows",
        rules=spoken_rules(claims, rows, predicted, classes, top),
    )


def _paths(tree: Array, inputs: Sequence[Feature]) -> Iterator[tuple[tuple[Range, ...], bool]]:
    """The ranges that lead to each node, and whether it raises the score. Slants are left out."""
    ranges_at: dict[int, dict[Feature, Range]] = {0: {}}
    for number in np.flatnonzero(tree["left"]).tolist():
        node = tree[number]
        cut = float(node["threshold"])
        for side, bounds in enumerate(((-math.inf, cut), (cut, math.inf))):
            ranges = ranges_at[node["left"] + side] = dict(ranges_at[number])
            if node["input"] >= len(inputs):
                continue
            feature = inputs[node["input"]]
            interval = Range(feature, *bounds, or_missing=bool(node["missing_goes_right"] == side))
            ranges[feature] = interval.within(ranges.get(feature, interval))
            if len(ranges) <= _LONGEST_RULE:
                yield (
                    tuple(sorted(ranges.values())),
                    bool(tree[node["left"] + side]["value"] > tree[0]["value"]),
                )
