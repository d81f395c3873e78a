"""A run that is up but of no use says so, and what it rejects is kept."""

import json
import stat
import time

import pytest

import streamlearn
from streamlearn.commands.data_files import plain_context
from streamlearn.connectors.files import reader
from streamlearn.connectors.files.source import FileSource
from streamlearn.contracts.format import Expectations
from tests.support import events, read_jsonl, wait_for, write_config, write_csv
from tests.web.helpers import connect

PLUGIN = """
import pathlib, streamlearn
from river import base

class Fragile(base.Classifier):
    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        if pathlib.Path(__file__).with_name("broken").exists():
            raise KeyError("upgraded")
        return {True: 0.75, False: 0.25}

@streamlearn.hookimpl
def streamlearn_learners():
    return [streamlearn.LearnerSpec("fragile", Fragile)]
"""


def serve(start, folder, **config):
    (folder / "fragile.py").write_text(PLUGIN)
    config |= {"source": {"type": "http"}, "state": "state", "http": {"port": 0}, "id": "id"}
    return connect(start("run", write_config(folder, plugins=["fragile.py"], **config)))


def test_a_failing_champion_gives_way(tmp_path, start):
    client = serve(start, tmp_path, learners=["fragile", "winnow"], champion={"margin": 9})
    rows = events(60)
    assert client.post("/events", json=rows[:50]).json()[-1]["learner"] == "fragile"
    (tmp_path / "broken").touch()
    for path in ("/predict", "/events"):
        answers = client.post(path, json=rows[50:]).json()
        assert {(each["learner"], each["prediction"] is None) for each in answers} == {
            ("winnow", False)
        }
    assert client.get("/ready").status_code == 200


def test_with_no_learner_that_works_answers_are_503_until_one_does(tmp_path, start):
    client = serve(start, tmp_path, learners=["fragile"], label={"column": "y", "positive": "spam"})
    rows = events(60)
    client.post("/events", json=rows[:50])
    (tmp_path / "broken").touch()
    for row in (*rows[50:56], rows[55]):
        assert client.post("/events", json=row).status_code == 503
    assert client.post("/predict", json=rows[0]).status_code == 503
    assert "no learner works" in client.get("/ready").json()["reason"]
    (tmp_path / "broken").unlink()
    assert client.post("/events", json=rows[59]).json()["prediction"]
    assert client.get("/ready").status_code == 200


def test_a_live_run_is_not_ready_while_it_rejects_most_records(tmp_path, start):
    client = serve(start, tmp_path, features={"columns": {"size": "number"}})
    rows = events(400)
    client.post("/events", json=rows[:200])
    client.post("/events", json=[row | {"size": "big"} for row in rows[200:280]])
    assert client.get("/ready").json()["reason"] == "80 of the last 100 records were rejected"
    assert client.post("/events", json=rows[280:]).status_code == 200
    assert client.get("/ready").status_code == 200
    assert len(read_jsonl(tmp_path / "state/rejected.jsonl")) == 80


def test_fresh_sets_the_state_the_posts_and_the_rejected_aside_under_one_name(tmp_path, start):
    client = serve(start, tmp_path, features={"columns": {"size": "number"}})
    client.post("/events", json=[*events(5), {"id": 9, "size": "big"}])
    client.process.terminate()
    client.process.wait()
    connect(start("run", tmp_path / "config.yaml", "--fresh"))
    [aside] = (tmp_path / "state").glob("set-aside-*")
    assert any(aside.glob("checkpoint-*")) and (aside / "rejected.jsonl").exists()
    assert any((tmp_path / "state/log" / aside.name).iterdir())


@pytest.mark.parametrize("has_state", [False, True])
def test_rejected_records_are_kept_once_each(tmp_path, has_state, caplog):
    rows = [row | {"size": "big"} if row["id"] % 40 == 30 else row for row in events(120)]
    config = {"source": {"type": "file", "path": "e.csv"}, "id": "id"}
    config |= {"sinks": {"predictions": {"type": "file", "path": "out.jsonl"}}}
    path = write_config(tmp_path, **config, **{"state": "state"} if has_state else {})
    kept = tmp_path / ("state/rejected.jsonl" if has_state else "out.jsonl.rejected")
    for count in (25, 50, 120):
        write_csv(tmp_path / "e.csv", rows[:count])
        streamlearn.run(path)
        assert kept.exists() == (count > 30)
        if count == 50:
            # As a run that is killed after its last checkpoint leaves it.
            kept.write_text(kept.read_text() + json.dumps({"raw": "70,"}))
    assert [letter["raw"].split(",")[0] for letter in read_jsonl(kept)] == ["30", "70", "110"]
    assert str(kept) in caplog.text and not kept.stat().st_mode & stat.S_IRWXO


def test_an_unclosed_quote_in_a_followed_file_costs_one_row(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_SECONDS_HELD_UP", 0.2)
    path = tmp_path / "e.csv"
    path.write_text('note,y\na,yes\n"open,no\nb,yes\nc,no\n')
    source = FileSource(path, follow=True)
    source.open(plain_context(Expectations(required={"y": "label"})), None)
    found = []

    def has_read(count):
        records = source.read(100, 0).records
        found.extend(records.faults.get(n, row) for n, row in enumerate(records.dicts()))
        return len(found) >= count

    try:
        wait_for(lambda: has_read(4))
        # A writer that pauses inside a cell with line breaks is waited for.
        with path.open("a", buffering=1) as file:
            file.write('"two\nli')
            file.flush()
            time.sleep(0.6)
            file.write('nes",no\n')
        wait_for(lambda: has_read(5))
    finally:
        source.close()
    assert "never closed" in found.pop(1)
    assert [row["note"] for row in found] == ["a", "b", "c", "two\nlines"]
