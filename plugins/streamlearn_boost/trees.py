"""The learners that are built on the booster: a classifier, and two regressors."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from streamlearn import (
    Array,
    Batch,
    BatchClassifier,
    BatchRegressor,
    BatchResult,
    Description,
    State,
)
from streamlearn_boost.booster import Booster, Shape
from streamlearn_boost.loss import HUBER, LOG_LOSS, SQUARED
from streamlearn_boost.refitting import check_ranges
from streamlearn_boost.rules import CandidateRule, Range, spoken_rules
from streamlearn_boost.window import without_rows

Loss = Literal["huber", "squared"]
_LOSSES = {"huber": HUBER, "squared": SQUARED}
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
        `huber` shrugs off wild targets. `squared` predicts the mean, however skewed they are.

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
    adjustable = tuple(_RANGES)

    def __init__(
        self,
        window: int = 4000,
        refit_every: int = 1000,
        rounds: int = 60,
        leaves: int = 8,
        bins: int = 48,
        learning_rate: float = 0.1,
        loss: Loss = "huber",
    ) -> None:
        self.window = window
        self.refit_every = refit_every
        self.rounds = rounds
        self.leaves = leaves
        self.bins = bins
        self.learning_rate = learning_rate
        self.loss = loss
        check_ranges(self, _RANGES)
        if loss not in _LOSSES:
            raise ValueError(f"`loss` must be huber or squared, not {loss!r}")
        shape = Shape(_LOSSES[loss], rounds, leaves, bins, float(learning_rate))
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
        `huber` shrugs off wild targets. `squared` predicts the mean, however skewed they are.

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
        loss: Loss = "huber",
    ) -> None:
        super().__init__(window, refit_every, rounds, 2, bins, learning_rate, loss)


def _describe(booster: Booster, classes: Sequence[Hashable], top: int) -> Description:
    trees = booster.forest.trees
    first = trees[:, : max(1, _MOST_TREES_READ // len(trees))]
    claims = []
    for column, column_trees in enumerate(first):
        for ranges, rises in (
            path for tree in column_trees for path in _paths(tree, booster.inputs.slots)
        ):
            if len(classes) <= 2 or rises:
                label = None if not classes else column if len(classes) > 2 else int(rises)
                # A path may hold a step that hardly matters, so it competes with shorter ones.
                shorter = itertools.combinations(ranges, len(ranges) - 1)
                claims += [CandidateRule(each, label) for each in (*shorter, ranges) if each]
    stands_for = booster.window.stands_for
    rules = spoken_rules(claims, booster.window.columns(), stands_for, classes, top)
    count = np.count_nonzero(trees["left"][:, :, 0])
    kind = "trees" if trees.shape[2] > 3 else "stumps"
    return Description(
        f"{count} {kind}, fitted on the last {stands_for.sum():,.0f} rows", rules=rules
    )


def _paths(tree: Array, slots: Array) -> Iterator[tuple[tuple[Range, ...], bool]]:
    """The ranges that lead to each node, and whether it raises the score. Slants are left out."""
    ranges_at: dict[int, dict[int, Range]] = {0: {}}
    for number in np.flatnonzero(tree["left"]).tolist():
        node = tree[number]
        cut = float(node["threshold"])
        for side, bounds in enumerate(((-math.inf, cut), (cut, math.inf))):
            ranges = ranges_at[node["left"] + side] = dict(ranges_at[number])
            if node["input"] >= len(slots):
                continue
            slot = int(slots[node["input"]])
            interval = Range(slot, *bounds, or_missing=bool(node["missing_goes_right"] == side))
            ranges[slot] = interval.within(ranges.get(slot, interval))
            if len(ranges) <= _LONGEST_RULE:
                yield (
                    tuple(sorted(ranges.values())),
                    bool(tree[node["left"] + side]["value"] > tree[0]["value"]),
                )
