"""Has plain regressors estimate a bandit's rewards, one step after another."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import NO_INTS, Flags, Floats, Ints
from streamlearn.contracts.actions import Actions, choose
from streamlearn.contracts.batch import Batch
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.pipeline.learn.action_rows import joined
from streamlearn.pipeline.learn.response import Failure, Response

_MOST_ROWS = 8192


class Regressor(NamedTuple):
    respond: Callable[[Batch], Response]
    steps_ahead: int
    """For how many steps it may be asked at once, though some answers may be thrown away."""


@lean_kernel
def _choose_each(actions: Actions, estimates: Floats, labels: Floats) -> None:
    for step in range(len(actions.draws)):
        choose(actions, step, estimates, labels)


class Estimating:
    """One pass over a batch. `regressor_of` gives the regressor for each row, or -1."""

    def __init__(
        self,
        batch: Batch,
        actions: Actions,
        step_of: Ints,
        regressors: Sequence[Regressor],
        regressor_of: Ints,
        has_pairs: bool,
    ) -> None:
        # A tuple lets the models keep what they work out from it, from one call to the next.
        self._batch = batch.changed(features=tuple(batch.features))
        self._actions = actions
        self._step_of = step_of
        self._regressors = regressors
        self._regressor_of = regressor_of
        self._has_pairs = has_pairs
        self._offered = np.flatnonzero(batch.predict & (regressor_of >= 0))
        self.estimates = np.full(len(batch), np.nan)
        self._failures: dict[tuple[int, bool], Exception] = {}
        self._responses: list[Response] = []
        self._answered_in = np.full((len(batch) * batch.explain, 2), -1)
        """To explain: for each row, its latest response and its place there."""

    def run(self) -> None:
        actions = self._actions
        if (actions.is_rewarded & (actions.rewarded < 0)).any():
            self._step_by_step()
            return
        rows = np.append(self._offered, actions.rewarded[actions.is_rewarded])
        learn = np.arange(rows.size) >= self._offered.size
        order = np.lexsort((learn, self._step_of[rows], self._regressor_of[rows]))
        for of_one in self._by_regressor(order, rows[order]):
            for start in range(0, of_one.size, _MOST_ROWS):
                part = of_one[start : start + _MOST_ROWS]
                self._ask(self._regressor_of[rows[part[0]]], rows[part], learn[part])
        _choose_each(actions, self.estimates, self._batch.labels)

    def _by_regressor(self, items: Ints, rows: Ints) -> list[Ints]:
        counts = np.bincount(self._regressor_of[rows], minlength=len(self._regressors))
        return np.split(items, np.cumsum(counts)[:-1])

    def _step_by_step(self) -> None:
        """Where a draw decides what is learned. A model's estimates stand until it next learns."""
        actions = self._actions
        in_order = self._offered[np.argsort(self._regressor_of[self._offered], kind="stable")]
        offered = self._by_regressor(in_order, in_order)
        unlearned = [NO_INTS] * len(self._regressors)
        # The first step for which each has rows on offer, and no estimates that stand.
        due = np.zeros(len(self._regressors), np.int64)
        for step in range(actions.draws.size):
            for number in (due <= step).nonzero()[0].tolist():
                due[number] = stop = min(
                    step + self._regressors[number].steps_ahead, actions.draws.size
                )
                start, end = offered[number].searchsorted(actions.starts[[step, stop]])
                rows = np.concatenate((unlearned[number], offered[number][start:end]))
                self._ask(number, rows, np.arange(rows.size) < unlearned[number].size)
                unlearned[number] = NO_INTS
            if (row := choose(actions, step, self.estimates, self._batch.labels)) >= 0:
                number = self._regressor_of[row]
                unlearned[number], due[number] = np.array([row]), step + 1
        for number, rows in enumerate(unlearned):
            self._ask(number, rows, np.ones(rows.size, np.bool_))

    def _ask(self, number: int, rows: Ints, learn: Flags) -> None:
        if not rows.size:
            return
        steps = self._step_of[rows]
        part = joined(self._batch, self._actions.starts[steps], rows, learn, self._has_pairs)
        response = self._regressors[number].respond(part)
        predicted = part.predict.nonzero()[0]
        self.estimates[rows[predicted]] = response.answers.predicted[predicted]
        for failure in response.failures:
            self._failures.setdefault(
                (int(steps[failure.step]), failure.in_learning), failure.error
            )
        if self._batch.explain:
            self._answered_in[rows[predicted], 0] = len(self._responses)
            self._answered_in[rows[predicted], 1] = predicted
            self._responses.append(response)

    def failures(self) -> list[Failure]:
        """By step, however many of its rows failed."""
        return [Failure(*key, self._failures[key]) for key in sorted(self._failures)]

    def reasons(self, rows: Ints) -> list[dict[str, float]]:
        """Each feature's contribution to the estimate of each row. A row of -1 has none."""
        given = [response.contributions() for response in self._responses]
        reasons: list[dict[str, float]] = []
        for number, place in self._answered_in[rows].tolist():
            reasons.append({})
            if rows[len(reasons) - 1] >= 0:
                features, (indptr, indices, values, *_) = given[number]
                cells = slice(indptr[place], indptr[place + 1])
                names = (features[index].name for index in indices[cells].tolist())
                reasons[-1].update(zip(names, values[cells].tolist(), strict=True))
        return reasons
