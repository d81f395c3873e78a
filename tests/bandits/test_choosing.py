"""How a bandit draws its actions, and what it learns from."""

import collections
import math

import numpy as np
import pandas
import pytest

import streamlearn
from streamlearn.testing import MemorySink
from tests.bandits import shop
from tests.bandits.streams import (
    COLORS,
    FIXED,
    LISTED,
    LOG,
    RIVER,
    SMALL_TREES,
    bandit,
    logged,
    visits,
)
from tests.support import comparable, run, write_csv, write_jsonl

SIMULATE = {"simulate": True}


class Recorder:
    """A plugin's regressor, which notes what it is told."""

    def __init__(self):
        self.examples = []

    def learn_one(self, x, y):
        self.examples.append((x, y))

    def predict_one(self, x):
        return {"red": 0.5, "green": 0.4}.get(x["action"], 0.0)


def share_right(predictions):
    return np.mean([each["prediction"] == each["label"] for each in predictions])


@pytest.mark.parametrize(
    ("name", "least"), [("segment", 88), ("covtype", 71), ("mushroom", 99.3), ("adult", 85.5)]
)
def test_trees_on_labelled_files(data, name, least):
    [path] = data.glob(f"{name}.csv*")
    found = run(path, task="bandit", label="label", bandit=SIMULATE, learners=["tree_boost"])
    assert 100 * share_right(found.predictions) >= least
    assert found.summary["published"]["reward"] == pytest.approx(
        np.mean([each["reward"] for each in found.predictions[1:]])
    )


@pytest.mark.parametrize("learner", ["linear", "tree_boost", "stump_boost", RIVER], ids=str)
@pytest.mark.parametrize("actions", [FIXED, LISTED], ids=["fixed", "listed"])
def test_every_regressor_learns_which_action_suits_which_event(learner, actions):
    rows = visits(1200, lists=actions is LISTED)
    if learner == "stump_boost" and actions is LISTED:
        # Stumps cannot combine two features, so one must say it all.
        suits = {"suits": "taste == lower(action.initial)"}
        for row in rows:
            row["offers"] = [offer | {"initial": offer["id"][0]} for offer in row["offers"]]
        more = {"transforms": [{"type": "derive", "columns": suits}]}
    else:
        more = {}
    found = run(rows, **bandit(actions, SIMULATE, learners=[learner], **more))
    could_win = [
        answer
        for row, answer in zip(rows, found.predictions, strict=True)
        if any(offer["id"] == row["y"] for offer in row.get("offers", [{"id": row["y"]}]))
    ]
    assert share_right(could_win[-300:]) > 0.9


def test_a_learner_is_told_only_the_reward_of_the_action_that_was_drawn():
    rows = visits(300)
    session = streamlearn.Session(bandit(FIXED, SIMULATE, learners=[Recorder()]))
    answers = session.push(rows)
    for color in COLORS:
        drawn = [row for row, a in zip(rows, answers, strict=True) if a["prediction"] == color]
        assert session.learners[f"Recorder[{color}]"].examples == [
            ({"age": row["age"], "taste": row["taste"], "action": color}, row["y"] == color)
            for row in drawn
        ]


def test_the_chances_are_those_of_inverse_gap_weighting_and_the_draws_follow_them():
    session = streamlearn.Session(bandit(FIXED, LOG, learners=[Recorder()]))
    log = logged(visits(600))
    session.push(log)
    spread = np.std([row["y"] for row in log])
    tries = collections.Counter(row["shown"] for row in log)

    def chance(color, gap):
        return 1 / (3 + 10 * math.sqrt(600) / spread * (gap - 6 * spread / tries[color]))

    answers = session.predict([{"id": n, "taste": "r", "age": 1} for n in range(20_000)])
    chances = {each["action"]: each["probability"] for each in answers[0]["actions"]}
    green, blue = chance("green", 0.1), chance("blue", 0.5)
    assert chances == pytest.approx({"red": 1 - green - blue, "green": green, "blue": blue})
    for color, count in collections.Counter(each["prediction"] for each in answers).items():
        assert abs(count - 20_000 * chances[color]) < 4 * math.sqrt(count)
    assert all(each["probability"] == chances[each["prediction"]] for each in answers)


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ({"explore": 0}, 0, 0),
        ({}, 0.0001, 0.01),
        ({"explore": 20}, 0.05, 0.34),
        ({"explore": 0, "uniform": 0.3}, 0.0999, 0.1001),
    ],
)
def test_how_much_it_explores(options, low, high):
    session = streamlearn.Session(bandit(FIXED, LOG, options))
    session.push(logged(visits(600)))
    [answer] = session.predict({"taste": "g", "age": 30})
    assert answer["prediction"] == "green" and answer["score"] > 0.8
    assert low <= answer["actions"][-1]["probability"] <= high


@pytest.mark.parametrize("learner", ["linear", SMALL_TREES, RIVER], ids=str)
def test_asking_gives_what_the_stream_would_and_changes_nothing(learner):
    rows = logged(visits(330, lists=True))
    extras = {"predictions": {"explain": 2, "top": 9}}
    session = streamlearn.Session(bandit(LISTED, LOG, learners=[learner], sinks=extras))
    session.push(rows[:300])
    for row in rows[300:]:
        before = comparable(session._pipeline.get_state())
        [asked, _] = session.predict([row, {"offers": [{"id": "odd", "never_seen": 1}]}])
        assert comparable(session._pipeline.get_state()) == before
        [given] = session.push(row)
        assert asked == given | {"label": None}
        assert len(given["explain"]) == (0 if learner is RIVER else 2)


def test_another_salt_gives_other_draws():
    first, again, other = (
        run(visits(60), **bandit(FIXED, SIMULATE, salt)).predictions
        for salt in ({}, {}, {"salt": "b"})
    )
    assert first == again != other


def test_a_new_action_gets_tried_and_wins():
    rows = [{"id": n, "offers": ["a", "b", *["c"] * (n >= 3000)]} for n in range(4000)]
    for row in rows:
        row["y"] = "c" if row["id"] >= 3000 else "ab"[row["id"] % 5 == 0]
    found = run(rows, **bandit(LISTED, SIMULATE))
    drawn = [each["prediction"] for each in found.predictions]
    assert drawn.index("c") < 3030 and drawn[-100:].count("c") > 90


def test_a_shop_with_rare_late_clicks_recovers_when_the_best_offers_change():
    stream = list(shop.visits(50_000, seed=5, upset_at=25_000))
    earned = shop.serve(streamlearn.Session(shop.CONFIG), stream)
    best = np.array([max(visit.chances.values()) for visit in stream])
    usual = np.array([np.mean(list(visit.chances.values())) for visit in stream])

    def share_of_the_gain(start, stop):
        return (earned - usual)[start:stop].sum() / (best - usual)[start:stop].sum()

    assert share_of_the_gain(20_000, 25_000) > 0.35
    assert share_of_the_gain(25_000, 26_000) < 0
    assert share_of_the_gain(45_000, 50_000) > 0.35


def test_rules_exclude_actions_by_their_features_and_by_tables(tmp_path):
    stock = write_csv(
        tmp_path / "stock.csv", [{"item": "red", "left": 0}, {"item": "blue", "left": 4}]
    )
    rules = [
        {"name": "sold_out", "when": "stock_left == 0", "then": "exclude"},
        {"name": "too_long", "when": "action.letters > 4 and age < 45", "then": "exclude"},
    ]
    config = bandit(
        LISTED,
        SIMULATE,
        tables={"stock": {"source": {"type": "file", "path": stock}, "key": "item"}},
        transforms=[{"type": "lookup", "table": "stock", "key": "action"}],
        decide={"rules": rules},
    )
    rows = visits(400, lists=True)
    found = run(rows, **config, extras={"include": ["stock_left", "action.letters"]})
    unanswered = 0
    for row, answer in zip(rows, found.predictions, strict=True):
        names = {offer["id"] for offer in row["offers"]} - {"red"}
        names -= {"green"} if row["age"] < 45 else set()
        assert answer["prediction"] in (names or {None})
        unanswered += not names
        if answer["prediction"] == "blue":
            assert answer["fields"] == {"stock_left": 4, "action.letters": 4}
    assert found.summary["learned"] == 400 - unanswered < 400
    offered = sum(offer["id"] == "red" for row in rows for offer in row["offers"])
    assert found.summary["bandit"]["excluded"]["sold_out"] == offered


@pytest.mark.parametrize("mode", ["simulate", "delay", "logged"])
def test_a_window_over_the_label_is_keyed_by_the_action_that_was_taken(mode):
    rows = logged(visits(200)) if mode == "logged" else visits(200)
    lag = 5 if mode == "delay" else 1
    window = {"type": "window", "key": "action", "of": "label", "over": 999, "stats": "sum"}
    config = bandit(
        FIXED,
        LOG if mode == "logged" else SIMULATE,
        label={"column": "y", "delay": lag},
        transforms=[window | {"name": "earned"}],
    )
    answers = run(rows, **config, extras={"include": "earned_sum_999"}).predictions
    taken = [
        (row["shown"], row["y"]) if mode == "logged" else (answer["prediction"], answer["reward"])
        for row, answer in zip(rows, answers, strict=True)
    ]
    for number, answer in enumerate(answers):
        known = taken[: max(0, number + 1 - lag)]
        earned = sum(reward for action, reward in known if action == answer["prediction"])
        assert (answer["fields"]["earned_sum_999"] or 0) == earned
    assert earned > 10


def test_a_window_over_a_table_is_keyed_by_the_action(tmp_path):
    sales = write_csv(tmp_path / "sales.csv", [{"item": "red", "at": n} for n in range(0, 60, 2)])
    config = bandit(
        FIXED,
        SIMULATE,
        time="at",
        tables={"sales": {"source": {"type": "file", "path": sales}, "key": "item", "time": "at"}},
        transforms=[
            {"type": "window", "table": "sales", "key": "action", "over": "1h", "name": "sold"}
        ],
    )
    rows = [row | {"at": row["id"] + 0.5} for row in visits(60)]
    for answer in run(rows, **config, extras={"include": "sold_count_1h"}).predictions:
        sold = answer["id"] // 2 + 1 if answer["prediction"] == "red" else 0
        assert answer["fields"]["sold_count_1h"] == sold


@pytest.mark.parametrize("task", ["bandit", "regression"])
def test_settle_sum_adds_an_events_rewards_up(task):
    label = {"column": "y", "join": {"wait": 3, "otherwise": 0, "settle": "sum"}}
    first, second = {"id": 0, "y": 2, "order": "a"}, {"id": 0, "y": 0.5, "order": "b"}
    records = [{"id": 0}, first, {"id": 1}, second, first, *({"id": n} for n in range(2, 9))]
    config = bandit(FIXED, label=label) | {"task": task}
    config |= {"bandit": None} if task == "regression" else {}
    outcomes = MemorySink()
    run(
        [*records, {"id": 8, "y": 1}],
        **config,
        keep={"predictions": MemorySink(), "outcomes": outcomes},
    )
    assert [(each["id"], each["label"]) for each in outcomes.records[:2]] == [(0, 2.5), (1, 0)]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "json in csv", "python in csv", "a|b"])
def test_actions_as_users_save_them(tmp_path, form):
    rows = visits(80, lists=True)
    if form == "a|b":
        rows = [row | {"offers": [offer["id"] for offer in row["offers"]]} for row in rows]
    config = bandit(LISTED, SIMULATE)
    frame, path = pandas.DataFrame(rows), tmp_path / "visits.csv"
    if form == "jsonl":
        path = write_jsonl(
            tmp_path / "visits.jsonl", [{k.upper(): v for k, v in r.items()} for r in rows]
        )
    elif form == "parquet":
        frame.to_parquet(path := tmp_path / "visits.parquet")
    else:
        spell = {"json in csv": lambda offers: str(offers).replace("'", '"'), "a|b": "|".join}
        frame.assign(offers=frame["offers"].map(spell.get(form, str))).to_csv(path, index=False)
    plain, saved = (run(source, **config).predictions for source in (rows, path))
    assert [each["prediction"] for each in saved] == [each["prediction"] for each in plain]


def test_names_are_published_as_they_were_written(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "{task: bandit, label: y, bandit: {simulate: true, uniform: 1, actions: [1, '2', 007, no]}}"
    )
    answers = streamlearn.Session(tmp_path / "c.yaml").push([{"y": " NO"}, {"y": 1.0}] * 30)
    assert {each["prediction"] for each in answers} == {1, "2", "007", "no"}
    assert {each["prediction"] for each in answers if each["reward"]} == {1, "no"}


def test_notebooks_see_the_features_of_the_action_that_was_drawn():
    session = streamlearn.Session(bandit(LISTED, SIMULATE))
    answers = session.push(visits(400, lists=True))
    assert [row["action"] for row in session.features()] == [a["prediction"] for a in answers]
    assert set(list(session.importances())[:2]) == {"taste", "action"}
