"""`check_transform`, the packages that `new-plugin` writes, and a plugin's own migrations."""

import os
import subprocess
import sys

import pytest
from river import base

import streamlearn
from streamlearn.testing import check_transform
from streamlearn_transforms import Derive, Window
from tests.support import cli, events

CONFIG = {"label": {"column": "y", "positive": "spam"}}


class Total(streamlearn.BatchTransform):
    """Sound. Each subclass breaks one promise."""

    def __init__(self):
        self.reads, self.gives = {"size": ""}, {"total": streamlearn.Derived("number")}
        self.total = 0.0

    def peek(self, events):
        return {"total": streamlearn.Series.of_numbers([self.total] * len(events))}

    def run(self, events):
        totals = []
        for label in events.labels.tolist():
            totals.append(self.total)
            self.total += label == 1
        return {"total": streamlearn.Series.of_numbers(totals)}

    def get_state(self):
        return {"total": self.total}

    def set_state(self, state):
        self.total = state["total"]


class ByBatch(Total):
    def run(self, events):
        made = self.peek(events)
        self.total += (events.labels == 1).sum()
        return made


class LearnsWhenAsked(Total):
    def peek(self, events):
        self.total += 1
        return super().peek(events)


class Forgets(Total):
    def set_state(self, state):
        pass


class Leaks(Total):
    def run(self, events):
        return {
            "total": streamlearn.Series.of_numbers(
                1.0 * (events.labels == 1) - (events.labels == 0)
            )
        }


class NeedsItsField:
    def transform_one(self, x):
        return {"half": x["size"] / 2}


class Idle:
    def transform_one(self, x):
        return {}


@pytest.mark.parametrize(
    "transform",
    [
        Total(),
        Window([3, 10], ["count", "rate"], key="color", of="label"),
        Derive({"h": "size / 2"}),
    ],
    ids=["own", "window", "derive"],
)
def test_a_sound_transform_passes(transform):
    check_transform(transform, events(60), CONFIG)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (Idle, "makes_a_column"),
        (ByBatch, "cuts_change_nothing"),
        (LearnsWhenAsked, "prediction_changes_nothing"),
        (Forgets, "restored_transform_gives_the_same"),
        (Leaks, "does_not_see_its_own_label"),
        (NeedsItsField, "survives_missing_fields"),
    ],
)
def test_each_check_catches_its_fault(kind, check):
    with pytest.raises(AssertionError, match=check):
        check_transform(kind(), events(60), CONFIG)


@pytest.mark.parametrize("kind", ["transform", "source", "sink"])
def test_a_new_plugin_passes_its_own_tests(tmp_path, kind):
    """Its entry point is declared as pip would, which `test_install` does for real."""
    assert cli("new-plugin", "mine", "--kind", kind, cwd=tmp_path).returncode == 0
    package = tmp_path / "mine"
    (metadata := package / "src/streamlearn_mine-0.1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: streamlearn-mine\nVersion: 0.1.0\n")
    (metadata / "entry_points.txt").write_text("[streamlearn]\nmine = streamlearn_mine\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=package,
        env=os.environ | {"PYTHONPATH": str(package / "src")},
        capture_output=True,
        text=True,
    )
    assert "2 passed" in done.stdout, done.stdout


class Mean(base.Regressor):
    def __init__(self):
        self.total, self.count = 0.0, 0

    def learn_one(self, x, y):
        self.total, self.count = self.total + y, self.count + 1

    def predict_one(self, x):
        return self.total / max(1, self.count)


class MeanWithState(Mean):
    def get_state(self):
        return dict(vars(self))

    def set_state(self, state):
        vars(self).update(state)


def migrate_state(self, state, version):
    if version == 1:
        return {"average": state["total"] / state["count"], "count": state["count"]}
    return {"mean": state["average"], "count": state["count"]}


@pytest.mark.parametrize("kind", [Mean, MeanWithState])
def test_a_plugin_migrates_its_state_a_version_at_a_time(tmp_path, monkeypatch, kind):
    def session(**options):
        return streamlearn.Session(
            {"label": "y", "task": "regression", "learners": [kind()]}, **options
        )

    first = session()
    first.push([{"x": 1, "y": 2}, {"x": 1, "y": 4}])
    first.save(tmp_path)
    monkeypatch.setattr(kind, "state_version", 3, raising=False)
    monkeypatch.setattr(kind, "predict_one", lambda self, x: self.mean)
    with pytest.raises(streamlearn.StreamlearnError, match=r"version 1.*no `migrate_state`"):
        session(resume=tmp_path)

    monkeypatch.setattr(kind, "migrate_state", migrate_state, raising=False)
    for _ in range(2):
        later = session(resume=tmp_path)
        assert later.predict({"x": 1})[0]["prediction"] == 3
        later.save(tmp_path)

    monkeypatch.setattr(kind, "state_version", 2)
    with pytest.raises(streamlearn.StreamlearnError, match=r"version 3.*`state_version` 2"):
        session(resume=tmp_path)


def test_a_batch_transform_migrates_too(tmp_path, monkeypatch):
    config = CONFIG | {"transforms": [Total()], "sinks": {"predictions": {"include": "total"}}}
    first = streamlearn.Session(config)
    first.push([{"size": 1, "y": "spam"}] * 3)
    first.save(tmp_path)
    monkeypatch.setattr(Total, "state_version", 2, raising=False)
    in_cents = lambda self, state, version: {"total": 100 * state["total"]}  # noqa: E731
    monkeypatch.setattr(Total, "migrate_state", in_cents, raising=False)
    [answer] = streamlearn.Session(config, resume=tmp_path).predict({"size": 1})
    assert answer["fields"] == {"total": 300}
