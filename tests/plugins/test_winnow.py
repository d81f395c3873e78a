import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamlearn.commands.evaluate import Protocol, evaluate
from streamlearn.commands.saved_models import saved_pipelines
from streamlearn.config.loader import load
from streamlearn_winnow import BalancedWinnow, Winnow
from tests.support import ROOT, cli, run


def test_five_feature_example():
    model = Winnow(n_features=5)
    lessons = [
        ((1, 0, 1, 1, 0), 0, [1.25, 2.5, 1.25, 1.25, 2.5]),
        ((1, 1, 1, 0, 1), 1, [1.25, 2.5, 1.25, 1.25, 2.5]),
        ((0, 0, 0, 1, 0), 1, [1.25, 2.5, 1.25, 2.5, 2.5]),
    ]
    for x, y, weights in lessons:
        model.learn_one(dict(enumerate(x)), y)
        assert [model.weights.get(feature, 2.5) for feature in range(5)] == weights


def test_a_tie_is_negative_unless_told_otherwise():
    x = {"a": 1, "b": 1}
    assert Winnow(n_features=4).predict_one(x) is False
    assert Winnow(n_features=4, tie_is_positive=True).predict_one(x) is True


@pytest.fixture
def votes(data, monkeypatch):
    monkeypatch.setenv("VOTES_DATA", str(data / "house-votes-84.data"))
    return ROOT / "configs/votes.yaml"


def test_votes_make_41_mistakes_and_the_published_weights(votes, tmp_path):
    state = f"state={tmp_path}"
    assert cli("run", votes, "--set", state).returncode == 0
    deployment = load(votes, [state])
    pipeline = saved_pipelines(deployment)[None]
    summary, weights = pipeline.summary(), pipeline.learn.learners["winnow"].model.weights
    exponents = [math.log2(weights[name]) for name in deployment.source.options["columns"][1:]]
    assert exponents == [-3, -5, -12, 4, 2, -4, 0, -3, -3, 1, -11, 2, -1, 1, -2, 0]
    assert (summary["read"], summary["learners"]["winnow"]["mistakes"]) == (435, 41)
    baselines = [round(card["accuracy"], 4) for card in summary["baselines"].values()]
    assert baselines == [0.6106, 0.576]


def test_holdout_medians_on_the_first_100_votes(votes):
    found = evaluate(load(votes), Protocol(limit=100, repeats=300))["learners"]["winnow"]
    assert found["train"]["median"] == pytest.approx(0.9625, abs=1 / 80)
    assert found["test"]["median"] == pytest.approx(0.95, abs=1 / 20)
    assert found["test"]["min"] < found["test"]["max"]


@given(st.integers(4, 200), st.integers(1, 4), st.floats(0.01, 0.6), st.integers(0, 2**32))
def test_mistake_bound(n, k, density, seed):
    draw, model, mistakes = random.Random(seed), Winnow(threshold=n, initial_weight=1), 0
    for _ in range(600):
        x = {feature: 1 for feature in range(n) if draw.random() < density}
        y = any(feature < k for feature in x)
        mistakes += model.predict_one(x) != y
        model.learn_one(x, y)
    assert mistakes <= 3 * k * (1 + math.log2(n)) + 2


@pytest.mark.parametrize("model", [Winnow(n_features=8), BalancedWinnow()])
def test_a_class_can_appear_late(model):
    draw, right = random.Random(0), []
    for number in range(900):
        y = draw.choice("ab" if number < 300 else "abc")
        x = {"hint": y, "noise": draw.choice("xyz")}
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    assert sum(right[-200:]) >= 198


def test_balanced_weights_recover_after_a_long_run():
    model = BalancedWinnow()
    for _ in range(20_000):
        model.learn_one({"a": 1}, True)
        model.learn_one({"b": 1}, False)
    for _ in range(100):
        model.learn_one({"a": 1}, False)
        model.learn_one({"b": 1}, True)
    assert (model.predict_one({"a": 1}), model.predict_one({"b": 1})) == (False, True)


@pytest.mark.parametrize(
    ("name", "floor"), {"votes": 93.0, "mushroom": 99.3, "sms": 97.2, "phishing": 89.0}.items()
)
def test_accuracy_with_the_defaults(data, name, floor):
    features = {"columns": {"text": "text"} if name == "sms" else {}}
    summary = run(data / f"{name}.csv", label="label", features=features).summary
    assert 100 * summary["learners"]["winnow"]["accuracy"] >= floor
