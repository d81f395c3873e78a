"""The classifier and the regressor."""

from collections.abc import Hashable, Sequence

import numpy as np

from streamlearn import (
    Actions,
    Array,
    Batch,
    BatchClassifier,
    BatchRegressor,
    BatchResult,
    Description,
    FeatureIndex,
    Finding,
    Loss,
    State,
)
from streamlearn_linear.kernels import CERTAINTY, MEAN
from streamlearn_linear.weights import Interactions, Priors, Weights

_FOR_CLASSES = Priors(bias=16.0, number=1.0, category=2.0, token=1.0, pair=0.2, drift=1e-5)
_FOR_NUMBERS = Priors(bias=10.0, number=4.0, category=0.2, token=0.1, pair=0.03, drift=1e-5)
_FOR_REWARDS = Priors(bias=10.0, number=0.02, category=0.02, token=0.02, pair=0.05, drift=1e-6)
_MOST_PAIRED = 200
"""In a description, the features whose pairs are looked at."""


class Linear(BatchClassifier):
    """Logistic regression, for many sparse categories and for probabilities that must be right.

    It takes numbers on any scale, flags, categories and text, and tolerates missing values.

    Parameters
    ----------
    interactions
        `pairs` learns a weight for each pair of values from two columns that are not text. A list
        such as `[[app, os]]` names the pairs of columns.
    bits
        The pairs are hashed into two to this power of weights.

    Examples
    --------
    >>> model = Linear(interactions="pairs")
    >>> for n in range(400):
    ...     model.learn_one({"a": "xy"[n % 2], "b": "xy"[n // 2 % 2]}, n % 2 != n // 2 % 2)
    >>> model.predict_one({"a": "x", "b": "y"}), model.predict_one({"a": "y", "b": "y"})
    (True, False)
    """

    never_raises = is_thread_safe = True
    takes_weights = True

    def __init__(self, interactions: Interactions = None, bits: int = 20) -> None:
        super().__init__()
        self.interactions = interactions
        self.bits = bits
        self._weights = Weights(_FOR_CLASSES, interactions, bits, is_regression=False)

    def step(self, batch: Batch) -> BatchResult:
        answers = self._weights.run(batch)
        return BatchResult(answers.outputs, None, answers.contributions if batch.explain else None)

    def describe(self, top: int = 10) -> Description:
        return _describe(self._weights, self.classes, top)

    def get_state(self) -> State:
        return {"classes": list(self.classes), **self._weights.get_state()}

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"features": list(map(FeatureIndex.sealed, state["features"]))}

    def set_state(self, state: State) -> None:
        self.classes = list(state["classes"])
        self._weights.set_state(state, self.bits)


class LinearRegressor(BatchRegressor):
    """Least squares, which needs neither its features nor its target to be scaled.

    Parameters
    ----------
    interactions
        `pairs` learns a weight for each pair of values from two columns that are not text. A list
        such as `[[app, os]]` names the pairs of columns.
    bits
        The pairs are hashed into two to this power of weights.
    loss
        `squared` predicts the mean, `huber` leans to the median, and `{quantile: 0.9}` predicts
        what nine in ten labels stay below.

    Examples
    --------
    >>> model = LinearRegressor()
    >>> for n in range(2000):
    ...     model.learn_one({"metres": 1000 * (n % 7)}, 60 + 120 * (n % 7))
    >>> round(model.predict_one({"metres": 10_000}), -1)
    1260.0
    """

    never_raises = is_thread_safe = True
    takes_weights = True
    adjustable = ("loss",)
    # For the pickles of models that had no such option.
    loss: Loss = "squared"

    def __init__(
        self, interactions: Interactions = None, bits: int = 20, loss: Loss = "squared"
    ) -> None:
        self.interactions = interactions
        self.bits = bits
        self.loss = loss
        self.use_loss(loss)
        self._weights = Weights(_FOR_NUMBERS, interactions, bits, is_regression=True)

    def predict_learn_batch(self, batch: Batch) -> BatchResult:
        answers = self._weights.run(batch, self.loss == "squared", self.quantile or 0.0)
        pushes = answers.contributions if batch.explain else None
        return BatchResult(None, answers.outputs[:, 0], pushes)

    def predict_learn_actions(self, batch: Batch, actions: Actions) -> BatchResult:
        self._weights.pair_with_actions(_FOR_REWARDS, self.bits)
        answers = self._weights.run(batch, self.loss == "squared", self.quantile or 0.0, actions)
        pushes = answers.contributions if batch.explain else None
        return BatchResult(None, answers.outputs[:, 0], pushes)

    def describe(self, top: int = 10) -> Description:
        return _describe(self._weights, (), top)

    def get_state(self) -> State:
        return self._weights.get_state()

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"features": list(map(FeatureIndex.sealed, state["features"]))}

    def set_state(self, state: State) -> None:
        self._weights.set_state(state, self.bits)


def _describe(weights: Weights, classes: Sequence[Hashable], top: int) -> Description:
    """The largest of the weights that are well known. A number's is for a standard deviation."""
    names, table = weights.by_name()
    means = _centred(names, table)
    count = len(names)
    if weights.pair_count and not classes:
        best_known = np.sort(np.argsort(-table[0, :, CERTAINTY], kind="stable")[:_MOST_PAIRED])
        pair_names, pairs_table = weights.pairs_among([names[number] for number in best_known])
        names = [*names, *pair_names]
        table = np.concatenate((table, pairs_table[None]), axis=1)
        means = np.concatenate((means, pairs_table[None, :, MEAN]), axis=1)
    merits = (means if len(classes) > 2 else np.abs(means)) * table[..., CERTAINTY]
    findings = []
    for at in np.argsort(-merits, axis=None, kind="stable")[
        : min(top, np.count_nonzero(merits > 0))
    ]:
        column, row = divmod(int(at), len(names))
        mean = float(means[column, row])
        sides = classes or ("lower", "higher")
        findings.append(
            Finding(names[row], sides[column if len(sides) > 2 else mean > 0], abs(mean))
        )
    pairs = f" and {weights.pair_count:,} pairs" if weights.pair_count else ""
    return Description(f"{count:,} feature{'s' * (count != 1)}{pairs}", findings)


def _centred(names: Sequence[str], table: Array) -> Array:
    """What all the categories of a column share is only a part of the bias."""
    means = table[..., MEAN].copy()
    columns = [name.partition("=")[0] for name in names]
    _, groups, sizes = np.unique(columns, return_inverse=True, return_counts=True)
    for class_means, certainty in zip(means, table[..., CERTAINTY], strict=True):
        shared = np.bincount(groups, class_means * certainty) / (
            np.bincount(groups, certainty) + 1e-9
        )
        class_means -= np.where(sizes > 1, shared, 0)[groups]
    return means
