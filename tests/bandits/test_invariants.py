"""Batch size, restarts, rollbacks and exports, for each way of running a bandit."""

import random

import pytest

import streamlearn
from streamlearn.testing import MemorySink, MemorySource
from tests.bandits.streams import (
    FIXED,
    JOIN,
    LISTED,
    LOG,
    RIVER,
    SMALL_TREES,
    bandit,
    logged,
    visits,
    with_late_rewards,
)
from tests.support import ROLES, cli, run, saved_state, untimed, write_config, write_jsonl

SIMULATE = {"simulate": True}
WINDOW = {"type": "window", "key": "action", "of": "label", "over": 20, "stats": "mean"}
RULES = {"rules": [{"name": "old", "when": 'age > 70 and action != "new1"', "then": "exclude"}]}
FIRST = {"column": "y", "join": {"wait": 9}}
CASES = {
    "simulate": (visits(330), bandit(SIMULATE)),
    "simulate, listed": (visits(330, lists=True), bandit(LISTED, SIMULATE, decide=RULES)),
    "delay": (visits(330), bandit(FIXED, SIMULATE, label={"column": "y", "delay": 4})),
    "logged": (logged(visits(330)), bandit(LOG, transforms=[WINDOW])),
    "logged, listed": (logged(visits(330, lists=True)), bandit(LISTED, LOG)),
    "join": (with_late_rewards(visits(250)), bandit(FIXED, label=FIRST, decide=RULES)),
    "join, listed": (
        with_late_rewards(visits(250, lists=True)),
        bandit(LISTED, label=JOIN, transforms=[WINDOW], decide=RULES),
    ),
}


def case(name):
    rows, config = CASES[name]
    rows = [dict(row) for row in rows]
    for number, row in enumerate(rows):
        if "age" in row and number % 41 == 40:
            row["age"] = "1e999"
        if "age" in row and number > 100:
            row[f"extra{number // 90}"] = number % 7
        if "offers" in row and number > 120:
            row["offers"] = [o | {f"tag{number // 70}": o["id"][1]} for o in row["offers"]]
    rows.insert(60, rows[50])
    more = {
        "learners": [SMALL_TREES | {"drift": True}, RIVER, "linear"],
        "champion": {"evidence": 0.1, "margin": 0},
        "metrics": {"every": 50, "window": 80},
        "extras": {"explain": 2, "top": 2, "learners": "all"},
    }
    return rows, config | more


def sinks():
    return {role: MemorySink() for role in (*ROLES, "outcomes")}


def outputs(found):
    published = found.predictions, found.outcomes, found.metrics, found.dead_letters
    return *published, untimed(found.summary)


@pytest.mark.parametrize("name", CASES)
def test_every_batch_size_gives_the_same_outputs_and_state(name, tmp_path_factory):
    rows, config = case(name)
    results = []
    for size in (1, 7, 10_000):
        state = tmp_path_factory.mktemp("state")
        found = run(rows, **config, batch={"size": size}, state=state, keep=sinks())
        results.append((outputs(found), saved_state(state)))
    for result in results[1:]:
        for part, first in zip(result[0], results[0][0], strict=True):
            assert part == first
        assert result[1] == results[0][1]
    counts = found.summary
    fates = sum(counts[fate] for fate in ("predicted", "joined", "skipped", "rejected"))
    assert counts["read"] == len(rows) == fates
    assert (
        counts["rejected"] and counts["repeated"] and len(found.outcomes) == counts["scored"] > 50
    )


@pytest.mark.parametrize("name", CASES)
def test_restarts_are_invisible(name, tmp_path):
    rows, config = case(name)
    unbroken = run(rows, **config, state=tmp_path / "unbroken", keep=sinks())
    for place in random.Random(0).sample(range(len(rows)), 5):
        rows.insert(place, OSError("the plug was pulled"))
    config |= {"state": {"path": tmp_path / "broken", "every": "0s"}, "batch": {"size": 23}}
    source, kept = MemorySource(rows), sinks()
    for _ in range(5):
        with pytest.raises(OSError, match="plug"):
            run(source, **config, keep=kept)
    assert outputs(run(source, **config, keep=kept)) == outputs(unbroken)
    assert saved_state(tmp_path / "broken") == saved_state(tmp_path / "unbroken")


@pytest.mark.parametrize("learner", ["linear", SMALL_TREES], ids=str)
@pytest.mark.parametrize("name", ["simulate", "join, listed"])
def test_an_export_draws_as_its_session_does(name, learner, tmp_path):
    rows, config = CASES[name]
    session = streamlearn.Session(config | {"learners": [learner]})
    session.push(rows)
    session.export(tmp_path / "model")
    asked = [{k: v for k, v in row.items() if k != "y"} for row in visits(30, 1, "listed" in name)]
    model = streamlearn.load(tmp_path / "model")
    assert model.predict(asked) == session.predict(asked)
    assert [model.describe(20)] == list(session.describe(20).values())


@pytest.mark.parametrize("learner", ["linear", SMALL_TREES], ids=str)
def test_a_rollback_forgets_poisoned_rewards(learner, tmp_path):
    good = visits(400)
    poisoned = [row | {"id": 400 + row["id"], "y": "blue"} for row in visits(1500, 1)]
    source = {"type": "file", "path": "visits-*.jsonl"}
    config = bandit(FIXED, SIMULATE, learners=[learner], source=source, state="state")
    path = write_config(tmp_path, **config)

    def answers():
        asked = streamlearn.Session(path, resume=True).predict({"taste": "r", "age": 3})
        return asked[0]["actions"]

    write_jsonl(tmp_path / "visits-1.jsonl", good)
    streamlearn.run(path)
    before = answers()
    checkpoint = cli("checkpoints", path).stdout.splitlines()[-1].split()[0]
    write_jsonl(tmp_path / "visits-2.jsonl", poisoned)
    streamlearn.run(path)
    assert (before[0]["action"], answers()[0]["action"]) == ("red", "blue")
    assert cli("rollback", path, "--to", checkpoint).returncode == 0
    assert answers() == before


def test_the_actions_and_the_learners_may_change_at_a_restart(tmp_path):
    rows = with_late_rewards(visits(300))
    config = bandit(FIXED, label=JOIN, learners=[SMALL_TREES], state=tmp_path)
    source = MemorySource([*rows[:200], OSError("the plug was pulled"), *rows[200:]])
    with pytest.raises(OSError, match="plug"):
        run(source, **config | {"state": {"path": tmp_path, "every": "0s"}, "batch": {"size": 20}})
    changed = {"bandit": {"actions": ["pink", "red"]}, "learners": ["linear", SMALL_TREES]}
    found = run(source, **config | changed | {"transforms": [WINDOW]})
    assert {each["prediction"] for each in found.predictions} == {"pink", "red"}
    cards = found.summary["learners"]
    assert 0 < cards["linear"]["scored"] < cards["tree_boost"]["scored"] == found.summary["scored"]
    with pytest.raises(streamlearn.ConfigError, match=r"bandit\.actions was \"fixed\""):
        run(source, **config | {"bandit": LISTED})
