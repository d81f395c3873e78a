"""What was stored in format 2 resumes to what was then published."""

import shutil

import streamlearn
from tests.state.test_format_1 import close_to, released_part
from tests.support import ROLES, ROOT, read_jsonl
from tests.web.helpers import connect

CASES = ROOT / "tests/fixtures/format-2"


def assert_as_stored(found, expected):
    assert expected and released_part(found, expected) == close_to(expected)


def test_waiting_events_windows_and_a_pending_rollback(tmp_path):
    shutil.unpack_archive(CASES / "files.tar.xz", tmp_path, filter="data")
    assert any((tmp_path / "saved/parts").iterdir())
    streamlearn.run(tmp_path / "config.yaml")
    for role in ROLES:
        assert_as_stored(
            *(read_jsonl(tmp_path / f"{own}/{role}.jsonl") for own in ("out", "expected"))
        )
    assert read_jsonl(tmp_path / "out/metrics.jsonl")[0]["kind"] == "rollback"


def test_an_exported_model():
    questions, answers = zip(*read_jsonl(CASES / "exported.jsonl"), strict=True)
    assert_as_stored(streamlearn.load(CASES / "exported.model").predict(questions), list(answers))


def test_a_log_of_posts_gives_each_id_its_first_answer(tmp_path, start):
    shutil.unpack_archive(CASES / "posts.tar.xz", tmp_path, filter="data")
    answers = read_jsonl(tmp_path / "answers.jsonl")
    client = connect(start("run", tmp_path / "config.yaml"))
    retried = client.post("/events", json=[{"id": own["id"], "size": 0} for own in answers])
    assert_as_stored(retried.json(), answers)
