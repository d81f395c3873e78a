import math
from dataclasses import replace

import pytest
from river import linear_model

from streamlearn.testing import check_learner
from streamlearn_boost import StumpBoost
from streamlearn_winnow import BalancedWinnow, Winnow

CHECKS = {
    *("prediction_changes_nothing", "restored_model_predicts_the_same", "memory_levels_off"),
    *("batch_equals_per_record", "probabilities_stay_finite", "beats_the_baseline", "river_checks"),
}


@pytest.mark.parametrize(
    ("learner", "input"),
    [
        (BalancedWinnow(), "binary"),
        (Winnow(n_features=8), "binary"),
        (StumpBoost(window=40, refit_every=20, rounds=20), "raw"),
        (StumpBoost("classic", window=50, refit_every=50, rounds=10, bins=4), "raw"),
        (linear_model.LinearRegression(), "numeric"),
    ],
    ids=["balanced", "winnow2", "adaptive", "ada", "regressor"],
)
def test_sound_learners_pass_these_checks_and_rivers(learner, input):
    check_learner(learner, input, rows=4000)


class LearnsFromQuestions(BalancedWinnow):
    def predict_one(self, x, **options):
        self.learn_one(x, True)
        return super().predict_one(x)


class ForgetsOnRestore(BalancedWinnow):
    def set_state(self, state):
        super().set_state(state | {"table": state["table"] * 0})


class Hoards(BalancedWinnow):
    def step(self, batch):
        self.kept = [*getattr(self, "kept", []), batch.values.copy()]
        return super().step(batch)


class LearnsAfterTheBatch(BalancedWinnow):
    def step(self, batch):
        result = super().step(replace(batch, learn=batch.learn & False))
        super().step(batch)
        return result


class Overflows(BalancedWinnow):
    streak = 1.0

    def learn_one(self, x, y):
        self.streak = self.streak * 4 if x == getattr(self, "last", None) else 1.0
        self.last = dict(x)
        super().learn_one(x, y)

    def predict_proba_one(self, x, **options):
        return {y: p * self.streak / self.streak for y, p in super().predict_proba_one(x).items()}


class IgnoresFeatures(BalancedWinnow):
    def step(self, batch):
        return super().step(replace(batch, values=batch.values * 0))


class AddsABias(BalancedWinnow):
    def learn_one(self, x, y):
        x["bias"] = math.e
        super().learn_one(x, y)


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (LearnsFromQuestions, "prediction_changes_nothing"),
        (ForgetsOnRestore, "restored_model_predicts_the_same"),
        (Hoards, "memory_levels_off"),
        (LearnsAfterTheBatch, "batch_equals_per_record"),
        (Overflows, "probabilities_stay_finite"),
        (IgnoresFeatures, "beats_the_baseline"),
        (AddsABias, "river_checks"),
    ],
)
def test_each_check_fails_on_a_learner_broken_in_that_way(broken, check):
    with pytest.raises(AssertionError, match=check) as caught:
        check_learner(broken(), "binary", rows=4000, skip=CHECKS - {check})
    assert isinstance(caught.value.__cause__, AssertionError)
