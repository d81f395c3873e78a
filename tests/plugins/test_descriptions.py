"""Rules count real rows, and they and the explanations describe the model as it predicts now."""

import math
import re

import numpy as np
import pandas
import pytest

import streamlearn
from streamlearn_boost import StumpBoost, StumpBoostRegressor, TreeBoost, TreeBoostRegressor
from streamlearn_linear import Linear, LinearRegressor


def counted_rows(description):
    return int(
        re.search(r"counted on the last ([\d,]+) rows", description.summary)[1].replace(",", "")
    )


@pytest.mark.parametrize("learner", ["tree_boost", "stump_boost"])
def test_the_rules_of_a_rare_class_count_the_rows_that_really_came(learner):
    draw = np.random.default_rng(0)
    shop = draw.choice(list("abcdefghij"), 100_000)
    is_fraud = draw.random(100_000) < np.where(shop == "a", 0.08, 0.002)
    frame = pandas.DataFrame({"shop": shop, "y": np.where(is_fraud, "fraud", "ok")})
    session = streamlearn.Session(
        {"label": {"column": "y", "positive": "fraud"}, "learners": [learner]}
    )
    session.push(frame)
    description = session.describe()[learner]
    last = frame[-counted_rows(description) :]
    [rule] = [rule for rule in description.rules if rule.condition == "shop is a"]
    assert counted_rows(description) <= len(frame)
    assert rule.rows == (last.shop == "a").sum()
    assert rule.outcome == pytest.approx((last.y[last.shop == "a"] == "fraud").mean())
    assert rule.usual == pytest.approx((last.y == "fraud").mean())


@pytest.mark.parametrize("learner", ["tree_boost", "stump_boost"])
@pytest.mark.parametrize("since", [100, 400, 6000])
def test_after_drift_no_rule_or_explanation_contradicts_the_model(learner, since):
    colors = np.random.default_rng(1).choice(["red", "green"], 5000 + since)
    stops = (colors == "red") == (np.arange(len(colors)) < 5000)
    frame = pandas.DataFrame({"color": colors, "y": np.where(stops, "stop", "go")})
    config = {"label": {"column": "y", "positive": "stop"}, "learners": [learner]}
    session = streamlearn.Session(config | {"sinks": {"predictions": {"explain": 3}}})
    session.push(frame)
    answers = {color: session.predict({"color": color})[0] for color in ("red", "green")}
    rules = session.describe()[learner].rules
    for rule in rules:
        meeting = [
            color for color in answers if (color in rule.condition) != ("not" in rule.condition)
        ]
        assert [answers[color]["prediction"] for color in meeting] == [rule.label]
    assert rules or since < 6000
    red, green = (
        sum(item["toward_positive"] for item in answers[color]["explain"]) for color in answers
    )
    assert (red > green) == (answers["red"]["score"] > answers["green"]["score"])


@pytest.mark.parametrize(
    "kind",
    [TreeBoost, StumpBoost, Linear, TreeBoostRegressor, StumpBoostRegressor, LinearRegressor],
)
def test_contributions_add_up_to_the_score_less_one_constant(kind):
    """The stream drifts just before its end, so the model has moved since its last refit."""
    model, is_regressor = kind(), "Regressor" in kind.__name__
    draw = np.random.default_rng(2)
    rows = pandas.DataFrame(draw.normal(size=(1290, 3)), columns=list("abc")).to_dict("records")
    for number, x in enumerate(rows[:-40]):
        y = (x["a"] + x["b"] * (x["c"] > 0)) * (1 if number < 1150 else -1) + draw.normal()
        model.learn_one(x, y if is_regressor else bool(y > 0))
    rests, scores = [], []
    for x in rows[-40:]:
        total = sum(model.explain_one(x).values())
        if is_regressor:
            scores.append(model.predict_one(x))
        else:
            chances = model.predict_proba_one(x)
            scores.append(math.log(chances[True] / chances[False]))
            total *= 1 if model.predict_one(x) else -1
        rests.append(scores[-1] - total)
    # `Linear` tempers its constant too, by how unsure it is of each record.
    assert np.std(scores) > 0.05 and np.ptp(rests) < (1e-3 if kind is Linear else 1e-4)


def test_a_rule_keeps_the_digits_that_say_something():
    rule = streamlearn.Rule("shift is night", None, rows=90, outcome=20.0041, usual=20.0012)
    assert "20.0041 on average over 90 rows (20.0012 overall)" in str(rule)
