"""What was stored in format 2 resumes to what was then published."""

import csv
import json
import shutil

import pytest

import streamlearn
from tests.state.released import assert_as_released, assert_carries_on
from tests.support import ROOT, read_jsonl, write_jsonl
from tests.web.helpers import connect

EARLY = ROOT / "tests/fixtures/format-2"
RELEASED = ROOT / "tests/fixtures/format-2-8f8b3c2"


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder, filter="data")
    return folder / "config.yaml"


def outputs(folder, role):
    return [read_jsonl(folder / f"{own}/{role}.jsonl") for own in ("out", "expected")]


def assert_exported(folder):
    questions, answers = zip(*read_jsonl(folder / "exported.jsonl"), strict=True)
    found = streamlearn.load(folder / "exported.model").predict(questions)
    assert_as_released(found, list(answers))


def assert_scores(found, released):
    """Its second set of figures is now the only one."""
    warm = released["after_warm_up"]
    before_labels = released["scored"] - warm["scored"]
    counts = {"scored": released["scored"], "abstained": warm["abstained"] + before_labels}
    assert_as_released(found, warm | counts)


def test_waiting_events_windows_and_a_pending_rollback(tmp_path):
    config = unpack(EARLY / "files.tar.xz", tmp_path)
    assert any((tmp_path / "saved/parts").iterdir())
    streamlearn.run(config)
    assert_as_released(*outputs(tmp_path, "predictions"))
    assert_as_released(*outputs(tmp_path, "dead_letters"))
    found, expected = outputs(tmp_path, "metrics")
    assert [own["kind"] for own in found] == [own["kind"] for own in expected]
    assert found[0]["kind"] == "rollback"
    assert_scores(found[-1]["published"], expected[-1]["published"])
    assert_exported(EARLY)


@pytest.mark.parametrize("case", ["join", "join-first", "delay"])
def test_windows_models_and_scores_carry_on(tmp_path, case):
    streamlearn.run(unpack(RELEASED / f"{case}.tar.xz", tmp_path))
    assert_carries_on(*outputs(tmp_path, "predictions"))
    assert_exported(tmp_path)
    with (tmp_path / "out/metrics.csv").open() as file:
        assert len({len(row) for row in csv.reader(file)}) == 1


@pytest.mark.parametrize("case", ["join", "join-first"])
def test_every_event_that_waited_is_learned_with_its_label(tmp_path, case):
    config = unpack(RELEASED / f"{case}.tar.xz", tmp_path)
    stored = json.loads((tmp_path / "summary.json").read_text())
    rows = read_jsonl(tmp_path / "events.jsonl")[: stored["read"]]
    write_jsonl(tmp_path / "events.jsonl", rows)
    opened = streamlearn.run(config)
    assert_scores(opened["published"], stored["published"])
    assert opened["join"]["pending"] == stored["join"]["pending"] > 500

    questions, answers = zip(*read_jsonl(tmp_path / "exported.jsonl"), strict=True)
    found = streamlearn.Session(config, resume=True).predict(questions)
    assert_as_released(found, list(answers))

    later = [{"id": f"x{n}", "t": rows[-1]["t"] + 200 * n, "y": "fraud"} for n in range(1, 1000)]
    write_jsonl(tmp_path / "events.jsonl", rows + later)
    ended = streamlearn.run(config)
    assert (ended["learned"], ended["join"]["pending"]) == (stored["predicted"], 0)
    assert ended["join"]["matched"] == sum("y" in row for row in rows)


@pytest.mark.parametrize("folder", [EARLY, RELEASED], ids=["early", "released"])
def test_a_log_of_posts_gives_each_id_its_first_answer(tmp_path, start, folder):
    config = unpack(folder / "posts.tar.xz", tmp_path)
    answers = read_jsonl(tmp_path / "answers.jsonl")
    client = connect(start("run", config))
    retried = client.post("/events", json=[{"id": own["id"], "size": 0} for own in answers])
    assert answers
    assert_as_released(retried.json(), answers)
