"""Batch size and restarts change nothing, and every record is accounted for."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import streamlearn
from streamlearn.testing import MemorySink, MemorySource
from streamlearn_boost import StumpBoost
from streamlearn_winnow import BalancedWinnow, Winnow
from tests.support import ROLES, SMALL_BOOST, comparable, run, saved_state, untimed

LEARNERS = [
    {
        "type": "winnow",
        "drift": {"detector": "DummyDriftDetector", "params": {"t_0": 70}, "reset": True},
    },
    {"type": "winnow", "name": "old", "variant": "classic", "n_features": 10},
    SMALL_BOOST,
    SMALL_BOOST | {"name": "ada", "variant": "classic", "bins": 4},
    {"type": "winnow", "name": "scaled", "input": "numeric", "class_weight": "balanced"},
]
LABELS = [
    "y",
    {"column": "y", "delay": 9},
    {"column": "y", "delay": "12s"},
    {"column": "y", "join": {"wait": "20s", "otherwise": "b", "max_pending": 15}},
    {"column": "y", "join": {"wait": 8, "settle": "at_expiry"}},
]


def messy(seed, count=260, joined=False):
    draw, rows = random.Random(seed), []
    for number in range(count):
        y = draw.choice(["a", "A ", "b"] + ["c"] * (number > 120))
        row = {
            "id": number,
            "t": number + draw.randint(-3, 3),
            "size": draw.choice(
                [draw.gauss(ord(y.lower()[0]), 1)] * 20 + ["NA", None] + ["abc"] * (number > 9)
            ),
            "color": draw.choice([y, "Red", "red", f"rare{draw.randrange(60)}"]),
            "note": " ".join(draw.choices(["Hi", "hi", "you", y, "!", f"w{number}"], k=3)),
            "tags": draw.sample(["x", "y", "z"], draw.randrange(3)),
            "when": f"2025-01-{1 + number % 9:02d}T{number % 24:02d}:00",
            f"late{number // 100}": draw.random() < 0.5,
        }
        labelled = {"y": y} if draw.random() < 0.85 else {}
        if joined:
            rows.append(row)
            rows.insert(
                max(0, len(rows) - draw.randrange(3)),
                {"id": number - draw.randrange(4), "t": number, **labelled},
            )
        else:
            rows.append(row | labelled)
    return rows


def config_for(label, **others):
    return {
        "id": "id",
        "time": "t",
        "label": label,
        "features": {"columns": {"note": "text"}},
        "learners": LEARNERS,
        "extras": {"learners": "all", "explain": 3, "top": 2, "include": ["color", "tags"]},
        "metrics": {"every": 17, "window": 30},
        "champion": {"window": 40},
        "limits": {"features": 150},
    } | others


def outputs(found):
    return found.predictions, found.metrics, found.dead_letters, untimed(found.summary)


@pytest.mark.parametrize("label", LABELS, ids=str)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(1, 10**6))
def test_every_batch_size_gives_the_same_outputs_and_state(label, seed, tmp_path_factory):
    rows, results = messy(seed, joined="join" in label), []
    for size in (1, 7, 10_000):
        state = tmp_path_factory.mktemp("state")
        found = run(rows, **config_for(label, batch={"size": size}, state=state))
        results.append((outputs(found), saved_state(state)))
    assert results[0] == results[1] == results[2]
    counts = found.summary
    assert (
        counts["read"]
        == len(rows)
        == sum(counts[k] for k in ("predicted", "joined", "skipped", "rejected"))
    )
    assert counts["rejected"] == len(found.dead_letters) > 0
    assert {record["kind"] for record in found.metrics} == {"report", "drift", "champion"}


@pytest.mark.parametrize("label", LABELS, ids=str)
def test_restarts_are_invisible(label, tmp_path):
    rows = messy(5, joined="join" in label)
    unbroken = run(rows, **config_for(label, state=tmp_path / "unbroken"))
    broken, sinks = list(rows), {role: MemorySink() for role in ROLES}
    for place in random.Random(0).sample(range(len(rows)), 12):
        broken.insert(place, OSError("the plug was pulled"))
    state = {"path": tmp_path / "broken", "every": "0s"}
    config, source = config_for(label, state=state, batch={"size": 23}), MemorySource(broken)
    for _ in range(12):
        with pytest.raises(OSError, match="plug"):
            run(source, keep=sinks, **config)
    assert outputs(run(source, keep=sinks, **config)) == outputs(unbroken)
    assert saved_state(tmp_path / "broken") == saved_state(tmp_path / "unbroken")


MODELS = [
    (BalancedWinnow(), "binary"),
    (Winnow(n_features=10), "binary"),
    (StumpBoost(window=120, refit_every=40), "raw"),
    (StumpBoost("classic", window=120, refit_every=40, bins=4), "raw"),
]


@pytest.mark.parametrize(("model", "input"), MODELS, ids=["balanced", "winnow2", "adaptive", "ada"])
@settings(max_examples=4, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6), explain=st.sampled_from([0, 3]))
def test_a_plain_loop_gives_the_same_predictions_and_model(model, input, seed, explain):
    rows = [
        {k: v for k, v in row.items() if k not in ("id", "t", "tags")}
        | {"y": row["y"].strip().lower()}
        for row in messy(seed)
        if "y" in row and row["size"] != "abc"
    ]
    features = {"columns": {"note": "text"}}
    session = streamlearn.Session(
        {
            "label": "y",
            "features": features,
            "learners": [{"type": model, "input": input}],
            "sinks": {"predictions": {"explain": explain}},
        }
    )
    published, twin, encoder = (
        session.push(rows),
        model.clone(),
        streamlearn.Encoder(input, **features),
    )
    for number, (row, found) in enumerate(zip(rows, published, strict=True)):
        x = encoder.encode({key: value for key, value in row.items() if key != "y"})
        if number:
            label = twin.predict_one(x)
            assert (found["prediction"], found["probability"]) == (
                label,
                twin.predict_proba_one(x)[label],
            )
            pushes = twin.explain_one(x)
            assert all(pushes[r["feature"]] == r["contribution"] for r in found.get("explain", ()))
        twin.learn_one(x, row["y"])
    [learned] = session.learners.values()
    assert learned.describe(50) == twin.describe(50)


def test_predicting_changes_no_learned_state():
    rows, config = messy(1), config_for("y")
    del config["extras"]
    plain, asked = streamlearn.Session(config), streamlearn.Session(config)
    for start in range(0, len(rows), 20):
        asked.predict(messy(start, 30))
        assert asked.push(rows[start : start + 20]) == plain.push(rows[start : start + 20])
    assert comparable(asked._pipeline.get_state()) == comparable(plain._pipeline.get_state())


def test_unlabelled_rows_and_the_order_of_keys_change_no_other_prediction():
    rows = [row for row in messy(2) if "y" in row]
    mixed = []
    for row, stranger in zip(rows, messy(3), strict=False):
        unlabelled = {
            "id": -1,
            "size": 1e6,
            "color": stranger["color"].upper(),
            "note": stranger["note"],
        }
        mixed += [dict(reversed(row.items())), unlabelled]
    found = [p for p in run(mixed, **config_for("y")).predictions if p["id"] != -1]
    assert found == run(rows, **config_for("y")).predictions
