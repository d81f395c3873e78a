"""tree_boost, linear and the built-in regressors."""

import random

import numpy as np
import pytest

import streamlearn
from streamlearn.testing import check_learner
from streamlearn_boost import StumpBoostRegressor, TreeBoost, TreeBoostRegressor
from streamlearn_linear import Linear, LinearRegressor
from tests.support import comparable, events, run

SMALL = {"window": 300, "refit_every": 150, "rounds": 15}
PROTOTYPE = {
    "votes": 94.5, "phishing": 90.9, "mushroom": 99.6, "adult": 86.0, "weather": 80.7, "elec": 92.3,
    "segment": 95.8, "bananas": 88.4, "chessboard": 93.1, "sea": 89.3, "covtype": 78.1,
}  # fmt: skip


@pytest.mark.parametrize(
    "learner",
    [
        TreeBoost(**SMALL),
        TreeBoostRegressor(**SMALL),
        StumpBoostRegressor(**SMALL),
        Linear(),
        Linear("pairs", bits=10),
        LinearRegressor(),
        LinearRegressor([["color", "size"]], bits=10),
    ],
    ids=str,
)
def test_the_checks_pass(learner):
    check_learner(learner, rows=8000)


def messy(count, task):
    """Rare and late classes, missing values, text, and a field that comes late."""
    draw = random.Random(1)
    rows = events(count)
    for number, row in enumerate(rows):
        row["note"] = " ".join(f"w{draw.randrange(400)}" for _ in range(4))
        row["w"] = draw.choice([0, 0.5, 1, 3, None])
        if task == "regression":
            row["y"] = row["size"] * (3 if row["color"] == "red" else 1) + draw.gauss(0, 1)
        elif task == "rare":
            row["y"] = "spam" if row["size"] > 17 else "ham"
        elif number > 200 and row["color"] == "blue":
            row["y"] = "eggs"
        row |= {"late": draw.random()} if number > 300 else {}
        row |= {"size": None} if number % 11 == 0 else {}
    return rows


@pytest.mark.parametrize("task", ["classes", "rare", "regression"])
def test_results_and_state_are_the_same_for_every_batch_size(task):
    small = {"window": 60, "refit_every": 45, "rounds": 6}
    config = {
        "id": "id",
        "label": {"column": "y", "delay": 5},
        "weight": "w",
        "task": "regression" if task == "regression" else "classification",
        "features": {"columns": {"note": "text"}},
        "learners": [
            {"type": "tree_boost", **small},
            {"type": "stump_boost", **small},
            {"type": "linear", "interactions": "pairs", "bits": 10},
        ],
        "champion": {"evidence": 1, "window": 100},
        "sinks": {"predictions": {"learners": "all", "explain": 2}},
    }
    found = []
    for size in (1, 7, 1000):
        session = streamlearn.Session(config | {"batch": {"size": size}})
        predictions = session.push(messy(500, task))
        states = {name: comparable(own.get_state()) for name, own in session.learners.items()}
        found.append((predictions, states, session.summary()))
    assert found[0] == found[1] == found[2]
    assert all(model.findings or model.rules for model in session.describe().values())


def test_tree_boost_matches_the_prototype_on_every_file(data):
    gaps = {}
    for name, expected in PROTOTYPE.items():
        source = next(data.glob(f"{name}.csv*"), {"type": "dataset", "name": name})
        found = run(source, label="label", learners=["tree_boost"])
        gaps[name] = round(100 * found.summary["published"]["accuracy"] - expected, 2)
    print(gaps)
    assert min(gaps.values()) >= -0.5 and sum(gaps.values()) > 0


def test_linear_beats_vowpal_wabbit_on_clicks(data):
    cards = run(
        data / "clicks.csv.gz",
        label={"column": "label", "positive": 1},
        features={"default": "category", "columns": {"time": "ignore"}},
        learners=["linear", {"type": "linear", "name": "pairs", "interactions": "pairs"}],
    ).summary["learners"]
    print({name: card["log_loss"] for name, card in cards.items()})
    assert cards["linear"]["log_loss"] < 0.0096 and cards["pairs"]["log_loss"] < 0.0087


def test_taxi_durations_with_an_interval_and_explanations(data):
    extras = {"interval": 0.9, "explain": 1}
    found = run(
        data / "taxis.csv.gz",
        label="label",
        task="regression",
        learners=[{"type": "tree_boost", "loss": "huber"}],
        extras=extras,
    )
    print(found.summary["published"]["mae"])
    assert found.summary["published"]["mae"] <= 210
    later = found.predictions[1000:]
    assert np.mean([p["lower"] <= p["label"] <= p["upper"] for p in later]) == pytest.approx(
        0.9, abs=0.02
    )
    longest = max(later, key=lambda p: p["prediction"])["explain"][0]
    assert (
        longest["feature"] == "distance"
        and longest["contribution"] > 1000
        and longest["value"] > 10
    )


@pytest.mark.parametrize("kind", ["tree_boost", "stump_boost", "linear"])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_regression_needs_no_scaling_and_shrugs_off_a_wild_target(kind, unit):
    rows = [{"x": row["size"] * unit, "y": (50 + 2 * row["size"]) * unit} for row in events(3000)]

    def recent_error(learner):
        card = run(rows, task="regression", learners=[learner]).summary["published"]
        return card["window"]["mae"] / unit

    undisturbed = recent_error(kind)
    rows[1500]["y"] = rows[1700]["x"] = 5e19 * unit
    assert recent_error({"type": kind, "loss": "huber"}) < 0.6
    assert recent_error(kind) < min(undisturbed + 0.1, 0.7)


def test_a_linear_regression_follows_a_number_whose_unit_has_changed():
    rows = [{"x": row["size"], "y": 50 + 2 * row["size"]} for row in events(4000)]
    for row in rows[1500:]:
        row["x"] *= 1e6
    card = run(rows, task="regression", learners=["linear"]).summary["published"]
    assert card["window"]["mae"] < 0.6


def test_squared_loss_predicts_the_mean_of_a_skewed_target():
    rows = [{"shop": "ab"[n % 2], "y": 100 * (n % 20 == 0)} for n in range(3000)]
    found = run(rows, task="regression", learners=[{"type": "tree_boost", "loss": "squared"}])
    assert np.mean([p["prediction"] for p in found.predictions[2000::2]]) == pytest.approx(
        10, abs=1
    )


def test_a_rare_class_stays_in_the_window_and_is_weighed_back():
    draw = random.Random(0)
    rows = [
        {"x": (x := draw.random()), "y": x > 0.98 and draw.random() < 0.5} for _ in range(30_000)
    ]
    session = streamlearn.Session(
        {
            "label": {"column": "y", "positive": True},
            "learners": [{"type": "tree_boost", "window": 800}],
        }
    )
    session.push(rows)
    low, high = (p["score"] for p in session.predict([{"x": 0.5}, {"x": 0.99}]))
    assert low < 0.002 and high == pytest.approx(0.5, abs=0.15)
    window = session.learners["tree_boost"].get_state()["window"]
    labels, unfitted = np.split(window["labels"], [window["fitted_rows"]])
    assert labels.sum() >= 200 and len(labels) < 2500
    # A refit is overdue after four windows, and is made when the next one is due.
    assert len(unfitted) < 4 * 800 + session.learners["tree_boost"].refit_every


@pytest.mark.parametrize("kind", ["tree_boost", "stump_boost"])
def test_rules_read_as_a_person_would_say_them(kind):
    draw = random.Random(0)
    rows = [{"age": draw.randrange(0, 90, 3), "noise": draw.random()} for _ in range(4000)]
    session = streamlearn.Session({"label": "y", "learners": [kind]})
    session.push([row | {"y": "works" if 18 < row["age"] <= 63 else "rests"} for row in rows])
    rules = session.describe(3)[kind].rules
    [rule] = [own for own in rules if own.label == "works"]
    assert rule.condition == "age is above 18 but at most 63"
    assert (
        str(rule)
        == f"When {rule.condition}: 100% of {rule.rows:,} rows are works ({rule.usual:.0%} overall)"
    )


def test_explanations_name_the_deciding_feature_and_its_push_toward_the_positive_class():
    for kind in ("tree_boost", "linear"):
        session = streamlearn.Session(
            {
                "id": "id",
                "label": {"column": "y", "positive": "spam"},
                "learners": [kind],
                "sinks": {"predictions": {"explain": 1}},
            }
        )
        session.push(events(2000))
        asked = [
            {"color": "red", "size": 10},
            {"color": "blue", "size": 10},
            {"color": "blue", "size": 24},
        ]
        red, blue, large = (p["explain"][0] for p in session.predict(asked))
        assert (red["value"], blue["value"], large["value"]) == ("red", "blue", 24)
        assert red["toward_positive"] > 0 > blue["toward_positive"] and large["toward_positive"] > 0


@pytest.mark.parametrize("interactions", ["all", [["a"]], [["a", "b", "c"]]])
def test_bad_interactions_are_refused(interactions):
    with pytest.raises(streamlearn.ConfigError, match="interactions"):
        run([], learners=[{"type": "linear", "interactions": interactions}])
