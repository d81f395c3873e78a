"""Judging a policy from another's log, and choosing the champion that way."""

import random

import numpy as np
import pandas
import pytest

import streamlearn
from streamlearn.pipeline.assessment import judge
from streamlearn.testing import MemorySink
from tests.bandits.streams import COLORS, FIXED, LISTED, LOG, bandit, logged, visits
from tests.support import read_jsonl, run

EVENLY = {"uniform": 1}


class Knows:
    """Estimates rewards by a rule, and learns nothing."""

    def __init__(self, estimate):
        self.estimate = estimate

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return self.estimate(x)


def a_log_with_a_known_answer(seed):
    """Its policy favours the better actions, in a third of the logs by over a thousand to one."""
    random = np.random.default_rng(seed)
    count, actions = int(random.choice([300, 1000, 3000])), int(random.choice([2, 5, 12]))
    means = random.uniform(0, random.choice([0.05, 0.3, 1]), (3, actions))
    sharpness = random.choice([0.5, 3, 9]) * random.choice([1, 1, -1])
    chances = np.exp(sharpness * means / means.max())
    chances /= chances.sum(axis=1, keepdims=True)
    kinds = random.integers(3, size=count)
    shown = (random.random(count)[:, None] > chances.cumsum(axis=1)[kinds, :-1]).sum(axis=1)
    rewards = (random.random(count) < means[kinds, shown]) * 1.0
    if seed % 3 == 0:
        rewards *= random.gamma(4, 0.25, count)
    columns = {"kind": kinds, "shown": shown, "chance": chances[kinds, shown], "y": rewards}
    return pandas.DataFrame(columns), list(range(actions)), means.mean()


def test_the_interval_holds_the_answer_in_nine_logs_of_ten():
    holds, can_tell, widths = [], [], []
    for seed in range(200):
        log, actions, answer = a_log_with_a_known_answer(seed)
        session = streamlearn.Session(bandit({"actions": actions}, LOG, EVENLY, id=None))
        session.push(log.to_dict("records"))
        figures = session.summary()["off_policy"]
        holds.append(figures["lower"] <= answer <= figures["upper"])
        can_tell.append(figures["can_tell"])
        widths.append((figures["upper"] - figures["lower"]) / answer)
    holds, can_tell = np.array(holds), np.array(can_tell)
    print(holds.mean(), holds[can_tell].mean(), holds[~can_tell].mean(), can_tell.mean())
    assert min(holds[can_tell].mean(), holds[~can_tell].mean()) >= 0.9
    assert 0.15 < np.mean(~can_tell) < 0.5
    assert np.median(np.array(widths)[can_tell]) < 0.5


def test_the_figures_are_those_of_the_textbook():
    log = [
        row | {"chance": {"red": 0.2, "green": 0.3, "blue": 0.5}[row["shown"]]}
        for row in logged(visits(500))
    ]
    estimates = {"red": 0.1, "green": 0.2, "blue": 0.6}
    model = Knows(lambda x: estimates[x["action"]])
    figures = run(log, **bandit(FIXED, LOG, EVENLY, learners=[model])).summary["off_policy"]
    rewards = np.array([row["y"] for row in log])
    weights = np.array([1 / 3 / row["chance"] for row in log])
    surprises = rewards - [estimates[row["shown"]] for row in log]
    assert figures == pytest.approx(
        figures
        | {
            "estimate": (weights * rewards).sum() / weights.sum(),
            "effective_rows": weights.sum() ** 2 / (weights**2).sum(),
            "ips": (weights * rewards).mean(),
            "doubly_robust": 0.3 + (weights * surprises).mean(),
            "logged": rewards.mean(),
        }
    )
    assert figures["lower"] < figures["estimate"] < figures["upper"]


def test_the_shops_thompson_log_tells_what_its_random_policy_earned(data):
    log = {"logged": {"action": "item_id", "probability": "propensity_score"}}
    config = bandit({"actions": list(range(34))}, log, EVENLY, id=None, label="label")
    figures = run(data / "shop_thompson.csv.gz", **config).summary["off_policy"]
    earned = pandas.read_csv(data / "shop_random.csv.gz")["label"].mean()
    print(figures, earned)
    assert figures["lower"] < earned < figures["upper"] < 0.05
    assert figures["logged"] == 0.0069 and figures["can_tell"]


def test_a_policy_that_never_explores_is_told_why_it_cannot_be_compared():
    rewarded = [
        record
        for row in visits(1500)
        for record in (row | {"y": None}, {"id": row["id"], "y": row["id"] % 2})
    ]
    label = {"column": "y", "join": {"wait": 9}}
    model = Knows(lambda x: x["action"] == x["taste"] + "x")
    config = bandit(
        {"actions": ["rx", "gx", "bx", *"1234567"], "explore": 0}, label=label, learners=[model]
    )
    assert "set `bandit.uniform`" in judge(run(rewarded, **config).summary).sentence


def test_a_log_that_never_shows_what_the_policy_would_do_cannot_tell():
    log = [row | {"shown": "red", "chance": 0.999, "y": row["id"] % 2} for row in visits(2000)]
    log[7] |= {"shown": "blue", "chance": 0.001}
    model = Knows(lambda x: x["action"] == "blue")
    summary = run(log, **bandit(FIXED, LOG, {"explore": 0}, learners=[model])).summary
    assert summary["off_policy"]["effective_rows"] < 5 and not summary["off_policy"]["can_tell"]
    assert judge(summary).sentence.startswith("The log cannot tell")


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_the_outcomes_sink_writes_a_log_that_can_be_read(tmp_path, extension):
    rows = [row | {"email": "a@b.c"} for row in visits(1500, lists=True)]
    path = tmp_path / f"log.{extension}"
    sinks = {"predictions": MemorySink(), "outcomes": {"type": "file", "path": path}}
    ignored = {"columns": {"email": "ignore"}}
    live = streamlearn.run(
        bandit(LISTED, {"simulate": True, "uniform": 0.8}, features=ignored, sinks=sinks)
        | {"source": streamlearn.testing.MemorySource(rows)}
    )
    assert "a@b.c" not in path.read_text()
    if extension == "jsonl":
        assert read_jsonl(path)[0]["fields"].keys() >= {"taste", "age", "offers.0.letters"}
    log = {"logged": {"action": "prediction", "probability": "probability"}}
    section = {"actions": {"field": "offers"}}
    found = run(path, **bandit(section, log, label="label"))
    figures = found.summary["off_policy"]
    assert found.summary["learned"] == 1500
    assert figures["logged"] == pytest.approx(live["published"]["reward"])
    could_win = np.mean([row["y"] in [offer["id"] for offer in row["offers"]] for row in rows])
    assert figures["logged"] + 0.2 < figures["lower"] < could_win
    watched = {feature["name"] for feature in found.summary["health"]["features"]}
    assert watched == {"taste", "age"}


def champions(first, second, count=6000):
    draw = random.Random(0)
    rows = [
        row | {"y": row["y"] if draw.random() < 0.6 else draw.choice(COLORS)}
        for row in visits(count)
    ]
    learners = [{"type": Knows(first), "name": "first"}, {"type": Knows(second), "name": "second"}]
    found = run(rows, **bandit(FIXED, {"simulate": True, "uniform": 0.3}, learners=learners))
    changes = [record for record in found.metrics if record["kind"] == "champion"]
    return changes, found.predictions


def suits(x):
    return x["action"][0] == x["taste"]


def test_a_challenger_that_would_earn_more_takes_over():
    [change], answers = champions(
        lambda x: 0.3 + 0.1 * (x["action"] == "red"), lambda x: 9 * suits(x)
    )
    assert change["value"] > change["previous_value"] + 0.2
    acting = [each["learner"] for each in answers]
    assert acting == ["first"] * change["read"] + ["second"] * (6000 - change["read"])


def test_closer_estimates_are_not_enough_for_a_challenger_that_would_earn_less():
    changes, _ = champions(lambda x: 9 * suits(x), lambda x: 0.5 + 0.1 * (x["action"] == "red"))
    assert not changes


def test_the_baselines_of_a_back_test_are_exact():
    rows = [row | {"y": "red" if row["id"] % 2 else row["y"]} for row in visits(3000)]
    summary = run(rows, **bandit(FIXED, {"simulate": True})).summary
    baselines = {name: card["reward"] for name, card in summary["baselines"].items()}
    assert baselines["random"] == pytest.approx(1 / 3)
    assert baselines["best_fixed"] == pytest.approx(2 / 3, abs=0.03)
    assert sum(each["share"] for each in summary["bandit"]["actions"]) == pytest.approx(1)
