"""Going back from bad labels, pausing, and changing a live config."""

import itertools
import json
import re
import shlex
import signal
import sys

import pytest

import streamlearn
from streamlearn import ConfigError
from streamlearn.state.checkpoints import worth_keeping
from streamlearn.testing import MemorySink
from tests.support import (
    LINEAR,
    ROOT,
    SMALL_BOOST,
    cli,
    events,
    file_sinks,
    late_labels,
    read_jsonl,
    run,
    wait_for,
    write_config,
    write_jsonl,
)

ROWS = events(6000)
TRUTH = {row["id"]: row["y"] for row in ROWS}
LAG = 200


def with_flipped(stream, start, stop):
    other = {"ham": "spam", "spam": "ham"}
    return [
        own | {"y": other[own["y"]]} if "y" in own and start <= place < stop else own
        for place, own in enumerate(stream)
    ]


GOOD, BAD = 4000, 8000
STREAM = with_flipped(late_labels(ROWS, LAG), GOOD, BAD)


class Deployment:
    def __init__(self, folder, **others):
        self.folder = folder
        window = {"type": "window", "key": "color", "of": "label", "over": 500, "stats": "rate"}
        settings = {
            "source": {"type": "file", "path": "events.jsonl"},
            "id": "id",
            "label": {"column": "y", "positive": "spam", "join": {}},
            "transforms": [window],
            "learners": ["winnow", SMALL_BOOST, LINEAR],
            "sinks": file_sinks(),
            "state": {"path": "state", "keep": "7d"},
        }
        self.config = write_config(folder, **settings | others)

    def feed(self, stop):
        write_jsonl(self.folder / "events.jsonl", STREAM[:stop])

    def run(self, stop):
        self.feed(stop)
        return streamlearn.run(self.config)

    def checkpoints(self):
        return json.loads(cli("checkpoints", self.config, "--json").stdout)

    def roll_back(self, to):
        done = cli("rollback", self.config, "--to", to)
        assert done.returncode == 0, done.stderr

    def output(self, role="predictions"):
        return read_jsonl(self.folder / f"out/{role}.jsonl")

    def scores(self):
        """What the saved model says, without a run."""
        questions = write_jsonl(self.folder / "questions.jsonl", ROWS[:50])
        return [
            json.loads(line)["score"]
            for line in cli("predict", self.config, questions).stdout.splitlines()
        ]

    def assert_recovered(self, first):
        published = self.output()
        assert [own["id"] for own in published] == list(range(len(ROWS)))
        assert accuracy(published[first - 100 : first]) < 0.3
        assert accuracy(published[first : first + 100]) > 0.9
        assert [own["kind"] for own in self.output("metrics")].count("rollback") == 1


def accuracy(predictions):
    return sum(own["prediction"] == TRUTH[own["id"]] for own in predictions) / len(predictions)


def test_the_runbook(tmp_path):
    """Runs the commands of the operations page, in their order."""
    page = (ROOT / "docs/recovery.md").read_text().partition("## After bad labels")[2]
    commands = re.findall(
        r"^streamlearn (.*?)(?: +#.*)?$", page.partition("\n## ")[0], re.MULTILINE
    )
    pause, listing, rollback, resume = (shlex.split(own) for own in commands)
    deployment = Deployment(tmp_path)
    deployment.config.rename(tmp_path / "live.yaml")
    deployment.config = tmp_path / "live.yaml"
    deployment.run(GOOD)
    noticed = deployment.run(BAD - 1000)
    deployment.feed(BAD)
    assert cli(*pause, cwd=tmp_path).returncode == 0
    assert "recent accuracy" in cli(*listing, cwd=tmp_path).stdout
    listed = deployment.checkpoints()
    assert listed[-1]["learned"] == noticed["learned"]
    assert [own["time"] for own in listed] == sorted(own["time"] for own in listed)
    [good] = [own for own in listed if own["read"] == GOOD]
    assert good["score"] > 0.9
    assert cli(*rollback[:-1], good["time"], cwd=tmp_path).returncode == 0
    first = len(deployment.output())
    deployment.feed(len(STREAM))
    assert cli(*resume, "--summary", "summary.json", cwd=tmp_path).returncode == 0
    deployment.assert_recovered(first)
    join = json.loads((tmp_path / "summary.json").read_text())["join"]
    assert (join["matched"], join["early_labels"]) == (len(ROWS) - LAG, 0)


def test_a_rollback_takes_back_all_that_labels_taught_and_can_be_undone(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.run(GOOD)
    good, before = deployment.checkpoints()[-1], deployment.scores()
    counts = deployment.run(BAD)
    spoiled = deployment.scores()
    deployment.roll_back(good["id"])
    assert deployment.scores() == before != spoiled
    after = deployment.run(BAD)
    assert deployment.scores() == before
    assert (after["read"], after["join"]) == (counts["read"], counts["join"])
    # Even with nothing kept, the way back is.
    deployment = Deployment(tmp_path, state={"path": "state", "keep": "0s"})
    for stop in range(BAD + 10, BAD + 50, 10):
        deployment.run(stop)
    [event] = [own for own in deployment.output("metrics") if own["kind"] == "rollback"]
    assert (event["checkpoint"], event["read"]) == (good["id"], BAD)
    deployment.roll_back(event["undo"])
    assert deployment.scores() == spoiled


@pytest.mark.parametrize("saves", [1, 2])
def test_a_crash_in_the_middle_of_a_rollback(tmp_path, start, saves):
    deployment = Deployment(tmp_path)
    deployment.run(GOOD)
    good = deployment.checkpoints()[-1]
    first = deployment.run(BAD)["predicted"]
    deployment.roll_back(good["id"])
    crashing = (sys.executable, "-m", "tests.connectors.kafka.crashing")
    assert (
        start("before-first-snapshot", saves, "run", deployment.config, command=crashing).wait(90)
        == -9
    )
    deployment.run(len(STREAM))
    deployment.assert_recovered(first)


def test_a_running_pipeline_takes_a_rollback_up(tmp_path, start):
    deployment = Deployment(tmp_path, state={"path": "state", "keep": "1h", "every": "200ms"})
    deployment.run(GOOD)
    good = deployment.checkpoints()[-1]
    first = deployment.run(BAD)["predicted"]
    process = start("run", deployment.config, "--set", "source.follow=true")
    wait_for(lambda: "Resuming" in process.log())
    deployment.roll_back(good["id"])
    wait_for(lambda: "Rolled back" in process.log())
    with (tmp_path / "events.jsonl").open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in STREAM[BAD:])
    wait_for(lambda: (tmp_path / "out/predictions.jsonl").read_bytes().count(b"\n") == len(ROWS))
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0
    deployment.assert_recovered(first)


@pytest.mark.parametrize(("to", "message"), [("99", "neither"), ("2020-01-01", "the oldest")])
def test_a_rollback_to_nowhere_is_refused(tmp_path, to, message):
    deployment = Deployment(tmp_path)
    deployment.run(100)
    refused = cli("rollback", deployment.config, "--to", to)
    assert (refused.returncode, message in refused.stderr) == (2, True)


def test_kept_checkpoints_thin_out_with_age():
    times, week = {}, 7 * 86400
    for now in range(0, week + 86400, 60):
        times = {str(now): now, **times}
        kept = worth_keeping(times, now, week)
        times = {name: time for name, time in times.items() if name in kept}
    ages = [now - time for time in times.values()]
    assert len(ages) < 90 and 0.75 * week < ages[-1] <= week
    assert all(older - age <= max(60, age / 2) for age, older in itertools.pairwise(ages))


def test_from_state_says_what_a_config_with_no_join_leaves(tmp_path, caplog):
    run(STREAM[:1000], state=tmp_path / "old", id="id", label={"column": "y", "join": {}})
    run(ROWS[1000:1010], state=tmp_path / "new", from_state=tmp_path / "old", id="id")
    assert f"leaves behind {LAG} events" in caplog.text


def answers(predictions, name):
    return [own["learners"][name]["score"] for own in predictions]


@pytest.mark.parametrize("is_top_level", [True, False])
def test_a_paused_learner_is_scored_and_stays_as_it_is(tmp_path, is_top_level):
    rows = with_flipped(ROWS[:3000], 1000, 3000)
    # Sizes move on, which would move bins and scalers that went on learning.
    rows[1000:2900] = [row | {"size": 5 * row["size"]} for row in rows[1000:2900]]
    learners = [{"type": "winnow"}, LINEAR, {"type": "winnow", "name": "other"}]
    config = {
        "id": "id",
        "label": {"column": "y", "positive": "spam"},
        "extras": {"learners": "all"},
    }
    run(rows[:1000], state=tmp_path, learners=learners, **config)
    paused = {"learners": [own | {"learn": own.get("name") == "other"} for own in learners]}
    paused = {"learners": learners, "learn": False} if is_top_level else paused
    run(rows[:2000], state=tmp_path, **paused, **config)
    found = run(rows, state=tmp_path, **paused, **config)
    session = streamlearn.Session(
        {
            "id": "id",
            "label": config["label"],
            "learners": learners,
            "sinks": {"predictions": {"learners": "all"}},
        }
    )
    session.push(rows[:1000])
    expected = session.predict(rows[2000:])
    for name in ("winnow", "linear"):
        assert answers(found.predictions, name) == answers(expected, name)
    assert (answers(found.predictions, "other") == answers(expected, "other")) == is_top_level
    assert (found.summary["scored"], found.summary["learned"]) == (
        3000,
        1000 if is_top_level else 3000,
    )


WINDOW = {"type": "window", "key": "color", "over": 5}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"promotion": 1.3, "margin": 0.3, "max_weight": 20, "class_weight": "balanced"}),
        ({"variant": "classic"}, {"promotion": 1.5, "demotion": 1.5}),
        (
            {"type": "stump_boost"},
            {"window": 300, "refit_every": 20, "learning_rate": 0.2, "class_weight": {"spam": 2}},
        ),
        (
            {"type": "tree_boost"},
            {"window": 300, "refit_every": 20, "learning_rate": 0.3, "leaves": 4, "rounds": 9},
        ),
        (
            LINEAR,
            {"params": {"l2": 0.01, "optimizer": {"model": "optim.SGD", "params": {"lr": 0.3}}}},
        ),
    ],
    ids=str,
)
def test_an_adjustable_option_changes_and_the_model_is_kept(tmp_path, before, after):
    before = {"type": "winnow"} | before
    config = {"id": "id", "label": {"column": "y", "positive": "spam"}}
    run(ROWS[:1500], state=tmp_path, learners=[before], **config)
    found = run(ROWS[:2000], state=tmp_path, learners=[before | after], **config).predictions
    unchanged = run(ROWS[:2000], learners=[before], **config).predictions[1500:]
    assert accuracy(found[:30]) >= accuracy(unchanged[:30]) - 0.07
    assert [own["score"] for own in found] != [own["score"] for own in unchanged]


def test_a_plugin_declares_its_adjustable_options(tmp_path):
    plugin = tmp_path / "tuned.py"
    plugin.write_text(PLUGIN)
    config = {"plugins": [str(plugin)], "state": tmp_path / "state", "task": "regression"}
    rows = [{"x": 1, "y": 1}] * 6
    run(rows[:3], learners=["tuned"], **config)
    found = run(rows[:4], learners=[{"type": "tuned", "factor": 10}], **config)
    assert found.predictions[0]["prediction"] == 30
    with pytest.raises(ConfigError, match="start was 0, and is now 5"):
        run(rows, learners=[{"type": "tuned", "start": 5}], **config)


PLUGIN = """
import streamlearn
from river import base

class Tuned(base.Regressor):
    adjustable = ("factor",)

    def __init__(self, factor: int = 1, start: int = 0):
        self.factor, self.start, self.seen = factor, start, start

    def learn_one(self, x, y):
        self.seen += 1

    def predict_one(self, x):
        return self.factor * self.seen

@streamlearn.hookimpl
def streamlearn_learners():
    return [streamlearn.LearnerSpec("tuned", Tuned)]
"""


def test_columns_and_transforms_come_and_go(tmp_path):
    def features_used(stop, **config):
        sinks = {"predictions": MemorySink()}
        found = run(
            ROWS[:stop], id="id", state=tmp_path, keep=sinks, extras={"explain": 9}, **config
        )
        return {
            re.search("size|color_count_|color", own["feature"])[0]
            for own in found.predictions[-1]["explain"]
        }

    ignoring = {"features": {"columns": {"size": "ignore"}}}
    assert features_used(300) == {"color", "size"}
    assert features_used(600, transforms=[WINDOW], **ignoring) == {"color", "color_count_"}
    with pytest.raises(ConfigError, match="'size' was number, and is now category"):
        features_used(700, features={"columns": {"size": "category"}})
    assert features_used(601) == {"color", "size"}


def test_a_rollback_needs_no_setting_beforehand_and_is_listed(tmp_path):
    deployment = Deployment(tmp_path, state="state")
    for stop in range(GOOD, GOOD + 60, 10):
        deployment.run(stop)
    kept = deployment.checkpoints()
    assert len(kept) >= 6
    deployment.roll_back(kept[1]["id"])
    assert deployment.checkpoints()[-1]["will_roll_back_to"] == kept[1]["id"]
    deployment.run(BAD)
    assert f"rolled back to {kept[1]['id']}" in cli("checkpoints", deployment.config).stdout
    Deployment(tmp_path, state={"path": "state", "keep": "0s"}).run(BAD + 10)
    assert kept[1]["id"] not in [own["id"] for own in deployment.checkpoints()]
