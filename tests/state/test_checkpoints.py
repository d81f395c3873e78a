import json
import os
import random
import resource
import shutil
import signal
import zipfile

import numpy as np
import pytest
import yaml

import streamlearn
from streamlearn import ConfigError, StreamlearnError
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.saved import Checkpoint
from streamlearn.testing import MemorySink
from tests.state.released import assert_carries_on
from tests.support import (
    LINEAR,
    ROLES,
    ROOT,
    checkpoint_files,
    cli,
    events,
    file_sinks,
    read_jsonl,
    run,
    saved_state,
    wait_for,
    write_config,
    write_csv,
)


def deployment(folder, rows, **others):
    folder.mkdir(exist_ok=True)
    write_csv(folder / "events.csv", rows)
    source = {"type": "file", "path": "events.csv"}
    config = {"source": source, "id": "id", "sinks": file_sinks(), "state": {"path": "state"}}
    return write_config(folder, **config | others)


def written(folder):
    return {role: (folder / f"out/{role}.jsonl").read_bytes() for role in ROLES}


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def test_ten_kills_leave_the_outputs_byte_for_byte_the_same(tmp_path, start):
    rows = events(120_000)
    for row in rows[::1000]:
        row["size"] = "abc" if row["id"] else 1
    options = {"learners": ["winnow", "stump_boost"], "state": {"path": "state", "every": "40ms"}}
    streamlearn.run(deployment(tmp_path / "unbroken", rows, **options))
    config = deployment(tmp_path / "killed", rows, batch={"size": 100}, **options)
    output, draw = config.parent / "out/predictions.jsonl", random.Random(0)
    whole = size_of(tmp_path / "unbroken/out/predictions.jsonl")
    for share in sorted(draw.uniform(0, 0.85) for _ in range(10)):
        goal, process = max(share * whole, size_of(output) + 1), start("run", config)
        wait_for(lambda goal=goal: size_of(output) >= goal)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert cli("run", config).returncode == 0
    assert written(config.parent) == written(tmp_path / "unbroken")
    assert saved_state(config.parent / "state") == saved_state(tmp_path / "unbroken/state")


def test_a_grown_file_is_continued_and_a_replaced_one_is_noticed(tmp_path):
    rows = events(400)
    streamlearn.run(deployment(tmp_path / "whole", rows))
    streamlearn.run(deployment(tmp_path / "grown", rows[:150]))
    shutil.move(tmp_path / "grown", tmp_path / "moved")
    assert streamlearn.run(deployment(tmp_path / "moved", rows))["read"] == 400
    assert written(tmp_path / "moved") == written(tmp_path / "whole")
    rows[200]["color"] = rows[200]["color"][::-1]
    with pytest.raises(StreamlearnError, match="was replaced or edited"):
        streamlearn.run(deployment(tmp_path / "moved", rows))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_following_a_file_until_a_signal(tmp_path, start, number):
    config = deployment(
        tmp_path, events(50), source={"type": "file", "path": "events.csv", "follow": True}
    )
    process, output = start("run", config), tmp_path / "out/predictions.jsonl"
    wait_for(lambda: size_of(output) and len(read_jsonl(output)) == 50)
    second = cli("run", config)
    assert (second.returncode, "Another run is using" in second.stderr) == (1, True)
    with (tmp_path / "events.csv").open("a") as file:
        file.write("50,red,1,spam\n51,re")
    wait_for(lambda: len(read_jsonl(output)) == 51)
    process.send_signal(number)
    assert process.wait(30) == 0
    assert Checkpoints.in_folder(tmp_path / "state").load()["pipeline"]["counts"]["read"] == 51


@pytest.mark.parametrize(
    "change",
    [
        {"batch": {"size": 3}},
        {"metrics": {"every": 7, "window": 9}},
        {"features": {"columns": {"size": "number"}}},
        {"learners": [{"type": "winnow", "margin": 0.1}]},
        {"learners": ["winnow", "stump_boost"], "champion": {"pin": "winnow"}},
    ],
    ids=str,
)
def test_a_harmless_change_keeps_the_model(tmp_path, change):
    rows = events(200)
    run(rows[:100], id="id", state=tmp_path)
    assert (
        run(rows, id="id", state=tmp_path, **change).predictions
        == run(rows, id="id").predictions[100:]
    )


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"learners": [{"type": "winnow", "variant": "classic"}]}, 'variant was "balanced"'),
        ({"features": {"columns": {"size": "category"}}}, "'size' was number, and is now category"),
        ({"label": {"column": "y", "positive": "spam"}}, "label.positive"),
        ({"label": "color"}, 'label.column was "y", and is now "color"'),
        ({"learners": ["stump_boost"]}, "learners was"),
    ],
)
def test_a_change_that_invalidates_the_model_is_refused_until_fresh(tmp_path, change, difference):
    run(events(100), id="id", state=tmp_path)
    with pytest.raises(ConfigError, match=f"(?s){difference}.*--fresh"):
        run(events(100), id="id", state=tmp_path, **change)
    assert len(run(events(100), id="id", state=tmp_path, fresh=True, **change).predictions) == 100
    assert list(tmp_path.glob("set-aside-*/checkpoint-*"))


def test_learners_come_and_go_while_events_wait(tmp_path):
    rows, config = (
        events(600),
        {"id": "id", "label": {"column": "y", "delay": 50}, "state": tmp_path},
    )
    run(rows[:200], learners=["winnow", LINEAR], **config)
    cards = run(rows, learners=["stump_boost", "winnow"], **config).summary["learners"]
    alone = run(rows, **config | {"state": tmp_path / "alone"}).summary["learners"]
    assert cards["winnow"]["mistakes"] == alone["winnow"]["mistakes"]
    assert (cards["winnow"]["scored"], cards["stump_boost"]["scored"]) == (550, 350)


def test_from_state_seeds_a_new_deployment_and_warns_of_lacking_columns(tmp_path, caplog):
    run(events(500), id="id", state=tmp_path / "history")
    live = [{"id": n, "color": "red"} for n in range(3)]
    found = run(live, id="id", state=tmp_path / "live", from_state=tmp_path / "history")
    assert [(p["prediction"], p["learned"]) for p in found.predictions] == [("spam", 500)] * 3
    assert found.summary["read"] == 3
    assert "lack: 'size'" in caplog.text


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + b"?" + b[100:]])
def test_a_damaged_checkpoint_gives_the_previous_one_or_an_error(tmp_path, damage, caplog):
    rows, sinks = events(300), {role: MemorySink() for role in ROLES}
    run(rows, id="id", state=tmp_path, keep=sinks, batch={"size": 100})
    newest = checkpoint_files(tmp_path)[0]
    newest.write_bytes(damage(newest.read_bytes()))
    assert (
        run(rows, id="id", state=tmp_path, keep=sinks).predictions == run(rows, id="id").predictions
    )
    assert "previous checkpoint" in caplog.text
    for path in checkpoint_files(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        with pytest.raises(StreamlearnError, match=r"Every checkpoint .* is damaged"):
            run(rows, id="id", state=tmp_path)


def test_a_checkpoint_from_a_later_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "checkpoint-0-0.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 99, "streamlearn": "9.0"}))
    with pytest.raises(StreamlearnError, match="format 99"):
        run(events(3), state=tmp_path)


def test_a_checkpoint_of_format_1_opens_and_continues(tmp_path):
    """The fixture is never regenerated: it stands for what users have stored."""
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "old")
    with (folder / "events.jsonl").open("ab") as file:
        file.write((folder / "later.jsonl").read_bytes())
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["label"]["join"]["settle"] = "first"
    streamlearn.run(write_config(folder, **config))
    found, expected = (
        read_jsonl(folder / name) for name in ("out/predictions.jsonl", "expected.jsonl")
    )
    assert assert_carries_on(found, expected) > 5 and found[0]["learned"] > 100


@pytest.mark.parametrize(
    ("limit", "cause"), [(1_000_000, "predictions.jsonl"), (20_000, "checkpoint")]
)
def test_a_full_disk_exits_1_and_the_next_run_completes_the_output(tmp_path, limit, cause):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    rows, options = (
        events(9000),
        {"state": {"path": "state", "every": "0s"}, "batch": {"size": 100}},
    )
    streamlearn.run(deployment(tmp_path / "roomy", rows))
    config = deployment(tmp_path / "full", rows, **options)
    failed = cli("run", config, preexec_fn=limit_file_size)
    assert failed.returncode == 1
    assert cause in failed.stderr and "File too large" in failed.stderr
    assert "Traceback" not in failed.stderr
    streamlearn.run(config)
    assert written(tmp_path / "full") == written(tmp_path / "roomy")


def test_nothing_is_committed_past_a_sink_that_fails(tmp_path):
    class Failing(MemorySink):
        failures = 1

        def write(self, output):
            if len(self.records) > 150 and self.failures:
                self.failures -= 1
                raise StreamlearnError("refused")
            super().write(output)

    rows, sinks = events(300), {"predictions": Failing()}
    config = {"id": "id", "state": {"path": tmp_path, "every": "0s"}, "batch": {"size": 50}}
    with pytest.raises(StreamlearnError, match="refused"):
        run(rows, keep=sinks, **config)
    assert run(rows, keep=sinks, **config).predictions == run(rows, id="id").predictions


def test_a_passing_fault_of_the_interpreter_is_not_taken_for_damage(tmp_path, monkeypatch):
    session = streamlearn.Session({"label": "y", "learners": ["winnow"]})
    session.push(events(50))
    session.save(tmp_path)
    faults = [SystemError("AST constructor recursion depth mismatch")]
    read_array = np.lib.format.read_array

    def read_or_fail(*arguments, **options):
        if faults:
            raise faults.pop()
        return read_array(*arguments, **options)

    monkeypatch.setattr(np.lib.format, "read_array", read_or_fail)
    resumed = streamlearn.Session({"label": "y", "learners": ["winnow"]}, resume=tmp_path)
    assert not faults and resumed.summary()["read"] == 50


def test_a_part_reaches_the_disk_before_the_checkpoint_that_names_it(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    checkpoints = Checkpoints.in_folder(tmp_path)
    named, passing = (checkpoints.parts.add("waiting", b"content") for _ in range(2))
    name = checkpoints.next_name([], 0)
    checkpoints.save(checkpoints.draft(Checkpoint(0, None, {"parts": [named]})), name)
    assert synced.index(named.path.stat().st_ino) < synced.index((tmp_path / name).stat().st_ino)
    assert passing.path.stat().st_ino not in synced
