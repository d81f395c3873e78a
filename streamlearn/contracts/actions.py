"""What a bandit's learner is handed, and how an action is drawn from its estimates."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Floats, Ints
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.kernels.decorators import lean_kernel

NO_ROW = -1
_GREED = 10.0
# Past so many rewards it grows no greedier, so that it still notices drift.
_REWARDS_REMEMBERED = 10_000.0
# An action's estimate may be too low by so many deviations of the rewards, over its own rewards.
_DOUBT = 6.0
_LARGEST_REWARD = 1e100
_ACTIONS_REMEMBERED = 1 << 14
_IN_A_BUCKET = 8
_REWARDS = np.dtype([("count", "f8"), ("mean", "f8"), ("variance", "f8")])
_TRIES = np.dtype([("key", "i8"), ("count", "f8"), ("last", "f8")])


class Exploration(NamedTuple):
    """The settings `explore` and `uniform`, and what has been seen of the rewards."""

    scale: float
    uniform: float
    rewards: Array
    tries: Array
    """A hash table of how many rewards each action has had. The longest unused makes room."""

    @classmethod
    def of(cls, scale: float = 1.0, uniform: float = 0.0) -> "Exploration":
        return cls(
            float(scale),
            float(uniform),
            np.zeros(1, _REWARDS),
            np.zeros(_ACTIONS_REMEMBERED, _TRIES),
        )


class Actions(NamedTuple):
    """Groups a batch's rows into steps. Step `s` has the rows `starts[s]:starts[s + 1]`.

    The first holds the event's features. Each of the others holds one action's, and its label is
    that action's reward. Those with `predict` are on offer.

    >>> import streamlearn
    >>> class LastReward(streamlearn.BatchRegressor):
    ...     def __init__(self):
    ...         self.rewards = {}
    ...     def predict_learn_batch(self, batch):
    ...         raise NotImplementedError("it is only for bandits")
    ...     def predict_learn_actions(self, batch, actions):
    ...         estimates = np.zeros(len(batch))
    ...         for step, start in enumerate(actions.starts[:-1]):
    ...             for row in range(start + 1, actions.starts[step + 1]):
    ...                 estimates[row] = self.rewards.get(actions.keys[row], np.nan)
    ...             if (row := choose(actions, step, estimates, batch.labels)) >= 0:
    ...                 self.rewards[actions.keys[row]] = batch.labels[row]
    ...         return BatchResult(predictions=estimates)
    >>> bandit = {"actions": ["tea", "coffee"], "simulate": True}
    >>> config = {"task": "bandit", "bandit": bandit, "label": "y", "learners": [LastReward()]}
    >>> streamlearn.Session(config).push([{"y": "coffee"}] * 50)[-1]["prediction"]
    'coffee'
    """

    starts: Ints
    is_allowed: Flags
    """By row: whether it is on offer, and no rule has excluded it."""
    keys: Ints
    """By row, a digest of its action's name."""
    is_rewarded: Flags
    """By step: whether a reward is to be learned."""
    draws: Floats
    """By step, from 0 to 1. With NaN, the best action is taken."""
    exploration: Exploration
    chances: Floats
    """By row. `choose` fills in this and the rest."""
    best: Ints
    drawn: Ints
    """By step, a row or -1, as the one before and the one after are."""
    rewarded: Ints
    """The row to learn. Where the host has left it at -1, it becomes the one that is drawn."""


@runtime_checkable
class TakesActions(Protocol):
    def predict_learn_actions(self, batch: Batch, actions: Actions) -> BatchResult:
        """At each step: estimate the rows on offer, `choose`, and learn the row that it returns."""


@lean_kernel
def _place_of(tries: Array, key: int) -> int:
    """The action's own, or else the one that it would take."""
    first = key & (len(tries) - _IN_A_BUCKET)
    oldest = first
    for place in range(first, first + _IN_A_BUCKET):
        if tries[place]["key"] == key:
            return place
        oldest = place if tries[place]["last"] < tries[oldest]["last"] else oldest
    return oldest


@lean_kernel
def _weigh(actions: Actions, first: int, stop: int, estimates: Floats) -> int:
    """Inverse-gap weighting (Foster and Rakhlin, 2020). Returns the best row.

    A gap counts for less while its action has had few rewards, and for nothing with no estimate.
    """
    best = NO_ROW
    highest = -np.inf
    count = ties = 0
    for row in range(first, stop):
        if actions.is_allowed[row]:
            count += 1
            if estimates[row] > highest:
                best, highest, ties = row, estimates[row], 0
            ties += estimates[row] == highest
            best = row if best == NO_ROW else best
    scale, uniform, rewards, tries = actions.exploration
    spread = scale * np.sqrt(rewards[0]["variance"])
    greed = _GREED * np.sqrt(min(rewards[0]["count"], _REWARDS_REMEMBERED)) / spread
    rest = 1.0
    for row in range(first, stop):
        actions.chances[row] = 0.0
        if actions.is_allowed[row] and estimates[row] != highest:
            tried = tries[_place_of(tries, actions.keys[row])]
            gap = 0.0
            if tried["key"] == actions.keys[row] and (spread > 0 or scale == 0):
                gap = highest - estimates[row] - _DOUBT * spread / tried["count"]
            actions.chances[row] = 1 / (count + (greed * gap if gap > 0 else 0.0))
            rest -= actions.chances[row]
    for row in range(first, stop):
        if actions.is_allowed[row]:
            chance = rest / ties if estimates[row] == highest else actions.chances[row]
            actions.chances[row] = chance + uniform * (1 / count - chance)
    return best


@lean_kernel
def _note_reward(exploration: Exploration, key: int, reward: float) -> None:
    rewards = exploration.rewards[0]
    rewards["count"] += 1
    share = 1 / min(rewards["count"], _REWARDS_REMEMBERED)
    gap = min(max(reward, -_LARGEST_REWARD), _LARGEST_REWARD) - rewards["mean"]
    rewards["mean"] += share * gap
    rewards["variance"] = (1 - share) * (rewards["variance"] + share * gap * gap)
    tried = exploration.tries[_place_of(exploration.tries, key)]
    tried["count"] = 1 + tried["count"] * (tried["key"] == key)
    tried["key"], tried["last"] = key, rewards["count"]


@lean_kernel
def choose(actions: Actions, step: int, estimates: Floats, labels: Floats) -> int:
    """Draws a step's action. Call it once for each step, in order. Returns the row to learn, or -1.

    `estimates` and `labels` are by row, and an estimate of NaN is none. A kernel can call it.
    """
    first, stop = actions.starts[step] + 1, actions.starts[step + 1]
    drawn = actions.best[step] = _weigh(actions, first, stop, estimates)
    left = actions.draws[step]
    for row in range(first, stop):
        if actions.chances[row] > 0 and left >= 0:
            drawn = row
            left -= actions.chances[row]
    actions.drawn[step] = drawn
    if actions.is_rewarded[step] and actions.rewarded[step] == NO_ROW:
        actions.rewarded[step] = drawn
    row = actions.rewarded[step]
    if not actions.is_rewarded[step] or row == NO_ROW:
        return NO_ROW
    _note_reward(actions.exploration, actions.keys[row], labels[row])
    return int(row)
