"""Exported models, and sessions that are saved."""

import json
import shutil
import struct
import zipfile

import pytest

import streamlearn
from streamlearn import ConfigError, StreamlearnError
from tests.support import (
    LINEAR,
    SMALL_BOOST,
    cli,
    events,
    late_labels,
    run,
    small_segments,
    write_config,
    write_jsonl,
)
from tests.web.helpers import connect, wait_until_learned

TRANSFORMS = [
    {"type": "window", "key": "color", "of": "label", "over": 50, "stats": "rate"},
    {"type": "derive", "columns": {"double": "2 * size"}},
]
QUESTIONS = [*events(40, seed=1), {}, {"id": "x", "colour": "red", "size": None, "extra": {"a": 1}}]


@pytest.mark.parametrize(
    ("learners", "has_pickle"),
    [
        ([{"type": "tree_boost", "drift": True}], False),
        (["winnow", SMALL_BOOST, "linear"], False),
        ([LINEAR], True),
    ],
)
def test_an_exported_model_answers_as_the_server_does(tmp_path, start, learners, has_pickle):
    folder = tmp_path / "deployment"
    config = write_config(
        folder,
        source={"type": "file", "path": "events.jsonl", "follow": True},
        id="id",
        label={"column": "y", "positive": "spam", "alert_rate": 0.3, "join": {}},
        transforms=TRANSFORMS,
        learners=learners,
        sinks={
            "predictions": {"type": "file", "path": "out.jsonl", "explain": 2, "include": "double"}
        },
        state="state",
        http={"port": 0, "token": "hush-hush"},
    )
    write_jsonl(folder / "events.jsonl", late_labels(events(1500), 100))
    client = connect(start("run", config))
    client.headers["authorization"] = "Bearer hush-hush"
    wait_until_learned(client, 1400)
    served = client.post("/predict", json=QUESTIONS).json()
    client.process.terminate()
    client.process.wait()
    said = cli("export", config, "--to", tmp_path / "spam.model").stdout
    assert "transforms' history" in said and ("may include records" in said) == has_pickle
    shutil.rmtree(folder)
    if has_pickle:
        with pytest.raises(streamlearn.StreamlearnError, match=r"holds a pickle.*trust=True"):
            streamlearn.load(tmp_path / "spam.model")
    model = streamlearn.load(tmp_path / "spam.model", trust=has_pickle)
    assert model.predict(QUESTIONS) == model.predict(QUESTIONS) == served
    manifest = zipfile.ZipFile(tmp_path / "spam.model").read("manifest.json")
    assert (b'"pickle"' in manifest, b"hush" in manifest) == (has_pickle, False)

    *whole, empty, misspelt = served
    assert not any(own.keys() & {"unknown_fields", "absent_fields"} for own in whole)
    assert (empty["absent_fields"], "unknown_fields" in empty) == (["color", "size"], False)
    assert (misspelt["unknown_fields"], misspelt["absent_fields"]) == (
        ["colour", "extra.a"],
        ["color"],
    )
    with pytest.raises(StreamlearnError, match="record 1: column 'size'"):
        model.predict([{}, {"size": "abc"}])


@pytest.mark.parametrize(
    "learner",
    ["tree_boost", "winnow", SMALL_BOOST, {"type": "linear", "interactions": "pairs"}],
    ids=["tree_boost", "winnow", "stump_boost", "linear"],
)
def test_an_export_holds_no_rows_and_few_names(tmp_path, learner):
    rows = [
        row | {"email": f"Person{row['id'] % 200}@example.org", "balance": 1000.123 + row["id"]}
        for row in events(900)
    ]
    config = {"label": "y", "id": "id", "sinks": {"predictions": {"explain": 4}}}
    session = streamlearn.Session(config | {"learners": [learner]})
    session.push(rows)
    session.export(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert sum(struct.pack("d", row["balance"]) in content for row in rows) < 100
    assert content.lower().count(b"@example.org") <= 40
    asked = [row | {"email": row["email"].upper()} for row in rows[:50]] + [{"email": "new"}]
    model = streamlearn.load(tmp_path / "m")
    answers = [
        {k: v for k, v in each.items() if "_fields" not in k} for each in model.predict(asked)
    ]
    assert answers == session.predict(asked)
    assert model.describe(3) == next(iter(session.describe(3).values()))


def test_a_file_that_is_no_model_is_named(tmp_path):
    run(events(9), state=tmp_path)
    (tmp_path / "text").write_text("hello")
    cases = {
        "absent": "Cannot read",
        "text": "no exported model",
        min(tmp_path.glob("*.zip")): "is a checkpoint",
    }
    for name, message in cases.items():
        with pytest.raises(StreamlearnError, match=message):
            streamlearn.load(tmp_path / name)


def test_a_session_is_saved_and_resumed(tmp_path, caplog):
    stream = late_labels(events(600), 100)
    config = {
        "id": "id",
        "label": {"column": "y", "positive": "spam", "join": {}},
        "transforms": TRANSFORMS,
    }
    config |= {"learners": ["winnow", LINEAR]}
    found = []
    with small_segments(16):
        for start in range(0, len(stream), 250):
            session = streamlearn.Session(config | {"state": tmp_path / "saved"}, resume=True)
            for part in range(start, start + 250, 50):
                found += session.push(stream[part : part + 50])
                session.save()
    assert found == streamlearn.Session(config).push(stream)
    assert not caplog.text
    seeded = run(
        [stream[0] | {"id": -1}], from_state=tmp_path / "saved", state=tmp_path / "live", **config
    )
    assert seeded.predictions[0]["learned"] == 500
    session = streamlearn.Session(config, resume=tmp_path / "live")
    assert session.summary()["join"]["pending"] == 101
    with pytest.raises(ConfigError, match="the state of a run"):
        session.save(tmp_path / "live")
    with pytest.raises(ConfigError, match="no checkpoint"):
        streamlearn.Session(config, resume=tmp_path / "absent")


def test_a_session_warns_of_what_it_does_not_use(caplog):
    sinks = {"predictions": {"explain": 1}, "metrics": {"type": "file", "path": "m.jsonl"}}
    unused = {"source": {"type": "http"}, "http": {}, "sinks": sinks, "state": "state"}
    streamlearn.Session({"label": "y", "learners": ["winnow"]} | unused)
    assert "config: source, http, sinks.metrics." in caplog.text and "resume=True" in caplog.text


def test_a_session_rolls_back_once_and_keeps_the_older_checkpoints(tmp_path):
    source = {"type": "file", "path": "unused.csv"}
    path = write_config(tmp_path, source=source, state={"path": "state", "keep": "7d"})
    session = streamlearn.Session(path)
    for answer in ("stop", "stop", "wait", "wait"):
        session.push([{"color": "red", "y": answer}, {"color": "blue", "y": "go"}] * 50)
        session.save(tmp_path / "state")
    listed = json.loads(cli("checkpoints", path, "--json").stdout)
    assert len(listed) == 4
    assert cli("rollback", path, "--to", listed[0]["id"]).returncode == 0
    session = streamlearn.Session(path, resume=True)
    assert session.predict({"color": "red"})[0]["prediction"] == "stop"
    session.push([{"color": "red", "y": "go"}] * 200)
    session.save()
    assert streamlearn.Session(path, resume=True).predict({"color": "red"})[0]["prediction"] == "go"
