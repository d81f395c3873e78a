"""`task: anomaly`."""

import random

import numpy as np
import pytest

import streamlearn
from tests.support import cli, run, write_config, write_csv

TREES = {"type": "river", "model": "anomaly.HalfSpaceTrees", "params": {"window_size": 100}}
LABEL = {"column": "y", "positive": 1}


def readings(count):
    draw = random.Random(0)
    rows = []
    for _ in range(count):
        is_odd = draw.random() < 0.02
        heat = draw.gauss(700, 10) + is_odd * draw.choice([-80, 80])
        rows.append({"heat": heat, "load": draw.gauss(5, 1) + 6 * is_odd, "y": int(is_odd)})
    return rows


def unlabelled(rows):
    return [{key: row[key] for key in ("heat", "load")} for row in rows]


def test_labels_only_score_it():
    rows = readings(2000)
    scored = run(rows, task="anomaly", label=LABEL, learners=[TREES])
    late = run(
        rows, task="anomaly", label=LABEL | {"delay": 100}, learners=[TREES], batch={"size": 7}
    )
    blind = run(unlabelled(rows), task="anomaly", label=None, learners=[TREES], batch={"size": 1})
    scores = [[p["score"] for p in own.predictions] for own in (scored, late, blind)]
    assert scores[0] == scores[1] == scores[2] and all(0 < score < 1 for score in scores[0])
    assert scored.summary["published"]["window"]["roc_auc"] > 0.95
    assert (blind.summary["learned"], blind.summary["scored"]) == (2000, 0)
    assert {p["prediction"] for p in blind.predictions} == {False, True}


def test_a_detector_on_any_scale_scores_from_0_to_1_and_keeps_to_its_alert_rate():
    svm = {"type": "river", "model": "anomaly.OneClassSVM"}
    found = run(
        unlabelled(readings(4000)), task="anomaly", label={"alert_rate": 0.05}, learners=[svm]
    )
    assert all(0 < p["score"] < 1 for p in found.predictions)
    assert np.mean([p["prediction"] for p in found.predictions[2000:]]) == pytest.approx(
        0.05, abs=0.025
    )


def test_it_runs_from_yaml_alone_and_resumes(tmp_path):
    rows = unlabelled(readings(600))
    source = {"type": "file", "path": "in.csv"}
    sinks = {"predictions": {"type": "file", "path": "out.jsonl"}}
    outputs = []
    for name, stops in (("whole", [600]), ("resumed", [250, 600])):
        config = write_config(
            tmp_path / name,
            task="anomaly",
            label=None,
            learners=[TREES],
            source=source,
            sinks=sinks,
            state="state",
        )
        for stop in stops:
            write_csv(tmp_path / name / "in.csv", rows[:stop])
            streamlearn.run(config)
        outputs.append((tmp_path / name / "out.jsonl").read_text())
    assert outputs[0] == outputs[1]
    done = cli("run", config, "--fresh", "--report", tmp_path / "report.html")
    assert done.returncode == 0 and "600 learned" in done.stdout and "\0" not in done.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"task": "anomaly", "label": None}, "choose a detector"),
        ({"learners": [TREES]}, "set `task: anomaly`"),
        ({"task": "anomaly", "learners": [TREES]}, "the class that marks an anomaly"),
        (
            {"task": "anomaly", "label": None, "learners": [TREES | {"drift": True}]},
            "nothing from labels",
        ),
        (
            {"task": "anomaly", "learners": [{"type": "river", "model": "anomaly.GaussianScorer"}]},
            "scores a target",
        ),
    ],
)
def test_a_wrong_pairing_is_refused(config, message):
    with pytest.raises(streamlearn.ConfigError, match=message):
        run([], **config)


def test_the_task_alone_chooses_a_detector():
    rows = unlabelled(readings(600))
    chosen = run(rows, task="Anomaly", label=None, learners=None)
    named = run(rows, task="anomaly", label=None, learners=[TREES | {"params": {}}])
    assert chosen.predictions == named.predictions and chosen.predictions[-1]["score"] > 0
