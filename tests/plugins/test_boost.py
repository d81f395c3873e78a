import csv
import itertools
import pickle
import random

import pytest
from river import datasets

import streamlearn
from streamlearn_boost import StumpBoost
from tests.support import LINEAR, ROOT, events, run

BOOST = ["stump_boost"]


def seattle(**options):
    model = StumpBoost("classic", window=10, refit_every=10, **options)
    with (ROOT / "configs/seattle.csv").open() as file:
        for row in itertools.islice(csv.DictReader(file), 10):
            model.learn_one(row, row.pop("Result"))
    return model


def test_ten_row_example():
    model = seattle()
    rules = model.describe(20).findings
    assert [(r.condition.split()[-1], r.label, round(r.weight, 4)) for r in rules] == [
        ("Buffalo", "Win", 6.9078),
        ("Small", "Lose", 4.4937),
        ("Home", "Win", 3.1511),
        ("Chicago", "Lose", 2.3071),
        ("Detroit", "Win", 0.6269),
        ("Medium", "Win", 0.6792),
        ("Away", "Lose", 0.5876),
        ("Large", "Win", 0.6283),
    ]
    assert rules[3].error == pytest.approx(1 / 3)
    assert str(rules[0]).startswith("IF Opponent IS Buffalo THEN Win")
    game = {"Opponent": "Detroit", "Field": "Home", "Spread": "Small"}
    assert (round(model.votes_one(game)["Win"], 4), model.predict_one(game)) == (-0.7156, "Lose")
    assert "+4.4937  Spread=Small" in model.debug_one(game)


def test_classic_stops_at_the_round_limit_and_at_the_error_limit():
    assert len(seattle(rounds=3).describe(20).findings) == 3
    assert len(seattle(max_error=0.1).describe(20).findings) == 4


def test_classic_makes_at_most_and_between_rules():
    model = StumpBoost("classic", window=9, refit_every=9)
    for size in range(9):
        model.learn_one({"size": size}, 3 <= size <= 5)
    rules = {(rule.condition, rule.label) for rule in model.describe(80).findings}
    assert {("size IS AT MOST 2", False), ("size IS BETWEEN 3 AND 5", True)} <= rules
    assert [model.predict_one({"size": size}) for size in (1, 4, 7)] == [False, True, False]


FLOORS = {"votes": 93.0, "phishing": 90.0, "mushroom": 99.4, "adult": 84.7, "weather": 78.0}
FLOORS |= {"elec": 89.5, "segment": 92.0, "sms": 97.2}


@pytest.mark.parametrize(("name", "floor"), FLOORS.items())
def test_accuracy_with_the_defaults_and_of_what_is_published(data, name, floor):
    features = {"columns": {"text": "text"} if name == "sms" else {}}
    learners = ["winnow", *BOOST]
    summary = run(data / f"{name}.csv", label="label", features=features, learners=learners).summary
    cards = summary["learners"]
    assert 100 * cards["stump_boost"]["accuracy"] >= floor
    assert summary["published"]["accuracy"] >= max(c["accuracy"] for c in cards.values()) - 0.01
    if name in ("votes", "phishing"):
        assert cards["stump_boost"]["log_loss"] < 0.45


@pytest.mark.parametrize("name", ["adult", "weather"])
def test_log_loss_is_no_worse_than_logistic_regression(data, name):
    cards = run(data / f"{name}.csv", label="label", learners=[*BOOST, LINEAR]).summary["learners"]
    assert cards["stump_boost"]["log_loss"] <= cards["linear"]["log_loss"]


@pytest.mark.parametrize(
    "stream",
    [
        datasets.synth.SEA(seed=1, noise=0.1),
        datasets.synth.Agrawal(classification_function=6, seed=1),
        datasets.synth.Hyperplane(seed=1, mag_change=0.001),
        datasets.synth.Waveform(seed=1),
    ],
    ids=lambda stream: type(stream).__name__,
)
def test_the_defaults_keep_up_with_a_hoeffding_tree_on_generated_streams(stream):
    rows = [{**x, "y": y} for x, y in stream.take(6000)]
    tree = {"type": "river", "model": "tree.HoeffdingTreeClassifier"}
    cards = run(rows, learners=[*BOOST, tree]).summary["learners"]
    assert cards["stump_boost"]["accuracy"] > cards["river"]["accuracy"] - 0.01


def test_it_is_useful_within_a_few_dozen_rows():
    published = [run(events(60, seed), id="id", learners=BOOST).predictions for seed in range(5)]
    late = [p["prediction"] == p["label"] for predictions in published for p in predictions[30:]]
    assert sum(late) / len(late) > 0.8


def test_it_recovers_when_every_label_is_inverted():
    drops = []
    for seed in range(5):
        rows = events(16_000, seed)
        for row in rows[10_000:]:
            row["y"] = "ham" if row["y"] == "spam" else "spam"
        right = [
            p["prediction"] == p["label"] for p in run(rows, id="id", learners=BOOST).predictions
        ]
        drops.append((sum(right[9000:10_000]) - sum(right[15_000:])) / 1000)
    assert abs(sum(drops) / 5) <= 0.02


def test_memory_is_flat_even_with_a_new_category_on_every_row():
    session, sizes = streamlearn.Session({"label": "y", "learners": BOOST}), []
    # Each stretch outlasts the early refits, which keep the window smaller for 8,000 rows.
    for part in range(10):
        session.push([row | {"id": f"u{part}-{row['id']}"} for row in events(12_000, part)])
        sizes.append(len(pickle.dumps(session.learners["stump_boost"])))
    assert max(sizes) < 1.05 * sizes[0]


def rare(count, chance_if_flagged):
    draw = random.Random(0)
    for _ in range(count):
        kind = draw.randrange(100)
        is_bad = kind == 7 and draw.random() < chance_if_flagged
        yield {"kind": f"k{kind}", "noise": draw.random(), "y": "bad" if is_bad else "ok"}


@pytest.mark.parametrize("kind", ["winnow", "stump_boost"])
@pytest.mark.parametrize("weight", ["balanced", {"bad": 50}])
def test_class_weight_finds_a_class_of_three_in_a_thousand(kind, weight):
    learners = [{"type": kind, "name": "plain"}, {"type": kind, "class_weight": weight}]
    label = {"column": "y", "positive": "bad"}
    cards = run(list(rare(40_000, 0.3)), label=label, learners=learners).summary["learners"]
    assert cards["plain"]["recall"] < 0.4 < 0.8 < cards[kind]["recall"]
    assert cards[kind]["accuracy"] > 0.9


def test_the_window_keeps_enough_of_a_rare_class():
    session = streamlearn.Session({"label": {"column": "y", "positive": "bad"}, "learners": BOOST})
    session.push(rare(40_000, 0.3))
    assert session.learners["stump_boost"].get_state()["window"]["labels"].sum() > 100


@pytest.mark.parametrize("variant", ["adaptive", "classic"])
def test_one_class_or_a_perfect_stump_gives_finite_probabilities(variant, tmp_path):
    rows = [{"a": n % 2, "y": "no" if n < 100 or n % 2 else "yes"} for n in range(400)]
    learners = [{"type": "stump_boost", "variant": variant, "window": 40, "refit_every": 20}]
    first = run(rows[:90], learners=learners, state=tmp_path).predictions
    later = run(rows, learners=learners, state=tmp_path).predictions
    assert all(0.5 <= p["probability"] <= 1 for p in first[1:] + later)
    assert all(p["prediction"] == p["label"] for p in later[-100:])
