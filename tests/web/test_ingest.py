"""POST /events and POST /labels."""

import contextlib
import json
import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import openapi_spec_validator
import pytest

import streamlearn
from streamlearn import ConfigError
from streamlearn.config.loader import load
from streamlearn.web.server import Routes
from tests.broker.server import free_port
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import (
    LINEAR,
    SMALL_BOOST,
    cli,
    events,
    file_sinks,
    read_jsonl,
    run,
    saved_state,
    wait_for,
    write_config,
)
from tests.web.helpers import connect

WINDOW = {"type": "window", "key": "color", "of": "size", "over": 20, "stats": "mean"}
MODEL = {
    "id": "id",
    "label": {"column": "y", "positive": "spam", "join": {}},
    "transforms": [WINDOW],
    "learners": ["winnow", SMALL_BOOST],
}


def unlabelled(row):
    return {key: value for key, value in row.items() if key != "y"}


def label_of(row):
    return {"id": row["id"], "y": row["y"]}


MOODY = """
from pathlib import Path
from river import base
import streamlearn

@streamlearn.hookimpl
def streamlearn_learners():
    return [streamlearn.LearnerSpec("moody", Moody)]

class Moody(base.Classifier):
    _multiclass = True

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {Path("mood.txt").read_text(): 1.0}
"""


@pytest.fixture
def service(tmp_path, start):
    def launch(http=None, options=None, **config):
        own = {"source": {"type": "http"}, "state": "state", "sinks": file_sinks()}
        path = write_config(tmp_path, http={"port": 0} | (http or {}), **MODEL | own | config)
        return connect(start("run", path, **options or {}))

    return launch


def stop(client):
    client.process.terminate()
    assert client.process.wait(60) == 0


def test_retries_bad_records_and_their_neighbours(service, tmp_path):
    client = service(where="color != 'grey'")
    rows = events(300)
    first = client.post("/events", json=list(map(unlabelled, rows[:200]))).json()
    assert (
        client.post("/labels", json=list(map(label_of, rows[:200]))).json()
        == [{"accepted": True}] * 200
    )
    assert client.post("/labels", json=label_of(rows[0])).status_code == 200
    same = unlabelled(rows[5])
    for retry in (same, dict(reversed(same.items()))):
        assert client.post("/events", json=retry).json() == first[5]

    mixed = [
        {"id": "a", "size": "abc", "color": "red"},
        {"id": "a", "size": 1, "color": "red"},
        3,
        {"id": "a", "size": 1, "color": "red"},
        {"color": "red"},
        rows[201],
    ]
    found = client.post("/events", json=mixed)
    bad, good, number, repeat, nameless, labelled = found.json()
    assert found.status_code == 422 and "'size'" in bad["error"]
    assert good == repeat and (good["id"], good["learned"]) == ("a", 200)
    assert "not an object" in number["error"] and "no id" in nameless["error"]
    assert "'y'" in labelled["error"] and "/labels" in labelled["error"]
    assert "'y'" in client.post("/labels", json={"id": "a"}).json()["error"]
    assert client.post("/events", json={"id": "b", "color": "grey"}).json()["skipped"]
    bodies = {b"{": 400, b"\xff": 400, b"[" * 9000: 400, b"[]": 200, b'{"id":1e999,"id":"d"}': 422}
    bodies |= {
        b'[\n {\n"id": "c", "color": "red",\n"size": NaN} , {"id": "\\ud800"}]': 422,
        b"[%s1]" % (b"1," * 1000): 413,
    }
    assert {body: client.post("/events", content=body).status_code for body in bodies} == bodies

    client.process.kill()
    client = service(where="color != 'grey'")
    assert client.post("/events", json=unlabelled(rows[7])).json() == first[7]
    stop(client)
    published = read_jsonl(tmp_path / "out/predictions.jsonl")
    assert published[:201] == [*first, good] and len(published) == 202
    summary = json.loads(cli("inspect", tmp_path / "config.yaml", "--json").stdout)
    assert (summary["learned"], summary["join"]["early_labels"], summary["skipped"]) == (200, 0, 3)


def test_an_id_is_remembered_as_long_as_is_stated(service):
    client = service({"remember": 2500}, label="y", state={"path": "state", "every": "0s"})
    rows = events(2600)
    answers = [
        own
        for at in (0, 1000, 2000)
        for own in client.post("/events", json=rows[at : at + 1000]).json()
    ]
    stop(client)
    client = service({"remember": 2500}, label="y")
    assert client.post("/events", json=rows[100]).json() == answers[100]
    assert client.post("/events", json=rows[99]).json()["learned"] == 2600
    assert client.post("/labels", json=label_of(rows[0])).status_code == 409


def hammer(url, rows, answers):
    """Retries until each event has an answer, and then sends its label."""
    with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:

        def post(route, record):
            deadline = time.monotonic() + 150
            while time.monotonic() < deadline:
                with contextlib.suppress(httpx.TransportError):
                    if (response := client.post(route, json=record)).status_code != 503:
                        return response.raise_for_status().json()
                time.sleep(0.1)
            raise TimeoutError(record)

        for row in rows:
            answers[row["id"]] = post("/events", unlabelled(row))
            post("/labels", label_of(row))


def under_kills(launch, port, rows, kills):
    """Sixteen clients. Returns what each event was answered."""
    answers, draw = {}, random.Random(0)
    with ThreadPoolExecutor(16) as pool:
        url = f"http://127.0.0.1:{port}"
        clients = [pool.submit(hammer, url, rows[number::16], answers) for number in range(16)]
        for goal in sorted(draw.sample(range(int(0.9 * len(rows))), kills)):
            process, goal = launch(), max(goal, min(len(answers) + 1, len(rows)))
            wait_for(lambda goal=goal: len(answers) >= goal, pause=0.005)
            process.kill()
            process.wait()
        process = launch()
        for client in clients:
            client.result()
    wait_for(lambda: "Dashboard" in process.log())
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    return answers


def test_sixteen_clients_and_ten_kills(tmp_path, start):
    rows, port = events(1600), free_port()
    sinks = file_sinks() | {"outcomes": {"type": "file", "path": "out/outcomes.jsonl"}}
    own = {"source": {"type": "http"}, "state": {"path": "state", "every": "200ms"}, "sinks": sinks}
    config = write_config(tmp_path, http={"port": port}, **MODEL | own)
    answers = under_kills(lambda: start("run", config), port, rows, kills=10)
    published = read_jsonl(tmp_path / "out/predictions.jsonl")
    assert sorted(published, key=lambda own: own["id"]) == [answers[row["id"]] for row in rows]

    # The order of the stream follows from how much had been learned at each prediction.
    labels = [label_of(rows[own["id"]]) for own in read_jsonl(tmp_path / "out/outcomes.jsonl")]
    stream, learned = [], 0
    for prediction in published:
        stream += [
            *labels[learned : (learned := prediction["learned"])],
            unlabelled(rows[prediction["id"]]),
        ]
    as_a_file = run(stream + labels[learned:], state=tmp_path / "file", **MODEL)
    assert as_a_file.predictions == published and as_a_file.summary["learned"] == len(rows)
    from_the_file, posted = saved_state(tmp_path / "file"), saved_state(tmp_path / "state")
    assert from_the_file["learn"] == posted["learn"]
    assert from_the_file["score"]["learned"] == posted["score"]["learned"]
    assert len(list((tmp_path / "state/log").iterdir())) <= 4


@CLIENTS
def test_posting_to_kafka_under_kills(kafka, tmp_path, start, client):
    rows, port = events(240), free_port()
    stack = Stack(kafka, tmp_path, client, http={"port": port, "ingest": True}, **MODEL)
    labels = kafka.topic(3)
    join = {"source": stack.common | {"topic": labels}}
    stack.settings["label"] = MODEL["label"] | {"join": join}
    answers = under_kills(lambda: start("run", stack.config), port, rows, kills=3)
    assert sorted(stack.published(), key=lambda own: own["id"]) == [
        answers[row["id"]] for row in rows
    ]
    assert {own["id"] for own in kafka.values(labels)} == answers.keys()
    summary = json.loads(cli("inspect", stack.config, "--json").stdout)
    assert (summary["learned"], summary["join"]["early_labels"]) == (len(rows), 0)


SLOW = """
import pathlib, time, streamlearn

class Slow:
    def transform_one(self, x):
        while pathlib.Path(__file__).with_name("hold").exists():
            time.sleep(0.01)
        return {}

@streamlearn.hookimpl
def streamlearn_transforms():
    return [streamlearn.TransformSpec("slow", Slow)]
"""


def test_overload_is_refused_at_once(service, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    client = service({"max_waiting": 3, "timeout": "2s"}, plugins=["slow.py"], transforms=["slow"])
    (tmp_path / "hold").touch()
    held, records = [], [{"id": n, "size": 1} for n in range(3)]
    thread = threading.Thread(target=lambda: held.append(client.post("/events", json=records)))
    thread.start()
    wait_for(lambda: any(path.stat().st_size for path in (tmp_path / "state/log").iterdir()))
    refused = client.post("/events", json={"id": 9})
    assert (refused.status_code, refused.headers["retry-after"], held) == (429, "1", [])
    thread.join()
    assert (held[0].status_code, held[0].headers["retry-after"]) == (503, "1")
    (tmp_path / "hold").unlink()
    assert [own["id"] for own in client.post("/events", json=records).json()] == [0, 1, 2]
    stop(client)
    assert len(read_jsonl(tmp_path / "out/predictions.jsonl")) == 3


def test_a_torn_log_is_mended_and_a_damaged_or_lost_one_is_refused(service, tmp_path):
    client = service(state={"path": "state", "every": "1h"})
    answers = [client.post("/events", json={"id": n, "size": n}).json() for n in range(9)]
    client.process.kill()
    client.process.wait()
    log = max((tmp_path / "state/log").iterdir())
    content = log.read_bytes()
    for harmed, cause in (
        (b"?" + content[1:], "damaged at byte 0"),
        (content[:-9] + b"?" + content[-8:], "damaged"),
    ):
        log.write_bytes(harmed)
        refused = cli("run", tmp_path / "config.yaml")
        assert (refused.returncode, cause in refused.stderr) == (1, True)
    log.parent.rename(tmp_path / "elsewhere")
    assert "lacks the posted records" in cli("run", tmp_path / "config.yaml").stderr
    log.parent.rmdir()
    (tmp_path / "elsewhere").rename(log.parent)
    log.write_bytes(content + content[:30] + bytes(100))
    stop(service())
    assert read_jsonl(tmp_path / "out/predictions.jsonl") == answers


def test_no_answer_is_sent_for_an_event_that_the_disk_refused(service, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    client = service(options={"preexec_fn": limit_file_size})
    first = client.post("/events", json={"id": 1, "size": 1}).json()
    with contextlib.suppress(httpx.TransportError):
        assert client.post("/events", json={"id": 2, "note": "x" * 500_000}).status_code >= 500
    assert client.process.wait(30) == 1 and "File too large" in client.process.log()
    stop(service())
    assert read_jsonl(tmp_path / "out/predictions.jsonl") == [first]


def test_the_routes_are_guarded_and_described(service, tmp_path):
    client = service({"token": "secret"})
    for route in ("/events", "/labels"):
        assert client.post(route, json={}).status_code == 401
    client.headers["authorization"] = "Bearer secret"
    for route in ("/events", "/labels"):
        assert (
            client.post(route, json={}, headers={"origin": "http://other.test"}).status_code == 403
        )
    description = client.get("/openapi.json").json()
    openapi_spec_validator.validate(description)
    deployment = load(tmp_path / "config.yaml")
    served = Routes(deployment.settings.http, deployment, {}, threading.Event()).app().routes
    assert description["paths"].keys() == {route.path for route in served}
    schema = description["components"]["schemas"]["Prediction"] | {"additionalProperties": False}
    for route in ("/events", "/predict?explain=1&top=2"):
        jsonschema.validate(client.post(route, json={"id": 1, "other": 2}).json(), schema)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"source": {"type": "http"}, "state": None}, "needs checkpoints"),
        ({"source": {"type": "http"}, "on_error": "stop"}, "one bad request"),
        (
            {"source": {"type": "file", "path": "e.csv"}, "http": {"ingest": True}},
            "can be written to",
        ),
    ],
)
def test_a_config_that_cannot_take_posts(config, message):
    with pytest.raises(ConfigError, match=message):
        streamlearn.run(MODEL | {"state": "state"} | config)


def test_no_record_can_stop_the_service(service):
    client = service(where="state == 'paid'", label={"column": "y", "positive": "spam"})
    assert client.post("/events", json=[{"id": n} for n in range(1000)]).status_code == 200
    paid = {"state": "paid", "color": "red", "size": 1}
    hams = [paid | {"id": -n, "y": "ham"} for n in range(1, 201)]
    assert client.post("/events", json=hams).json()[0]["id"] == -1
    assert (
        "third class" in client.post("/events", json=paid | {"id": 2, "y": "hma"}).json()["error"]
    )
    assert client.post("/events", json=paid | {"id": 2, "y": "spam"}).json()["learned"] == 200
    stop(client)


def test_a_binary_learner_needs_its_classes_named_before_clients_can_post():
    config = {"source": {"type": "http"}, "state": "s", "label": "y", "learners": [LINEAR]}
    with pytest.raises(ConfigError, match="a client could post a third"):
        load(config)
    load(config | {"label": {"column": "y", "classes": ["a", "b"]}})


def test_a_label_that_is_corrected_back_is_the_last_one(service, tmp_path):
    label = {"column": "y", "positive": "spam", "join": {"wait": 2, "settle": "at_expiry"}}
    client = service(label=label, sinks={"outcomes": {"type": "file", "path": "outcomes.jsonl"}})
    client.post("/events", json={"id": 0, "color": "red", "size": 1})
    client.post("/labels", json={"id": 0, "y": "spam"})
    client.post("/labels", json=[{"id": 0, "y": "ham"}, {"id": 0, "y": "spam"}])
    for row in events(9)[1:]:
        client.post("/events", json=unlabelled(row))
        client.post("/labels", json=label_of(row))
    stop(client)
    assert read_jsonl(tmp_path / "outcomes.jsonl")[0]["label"] == "spam"


def test_what_was_answered_stays_and_a_new_config_applies_after_the_replay(service, tmp_path):
    settings = {"label": "y", "state": {"path": "state", "every": "1h"}}
    client, rows = service(**settings), events(202)
    first = client.post("/events", json=rows[:200]).json()
    client.process.kill()
    client.process.wait()
    client = service(learn=False, **settings)
    again = client.post("/events", json=rows).json()
    stop(client)
    assert again[:200] == first == read_jsonl(tmp_path / "out/predictions.jsonl")[:200]
    assert [own["learned"] for own in again[199:]] == [199, 200, 200]


def test_answers_are_stored_and_not_made_again(service, tmp_path):
    (tmp_path / "moody.py").write_text(MOODY)
    settings = {"label": "y", "learners": ["moody"], "state": {"path": "state", "every": "1h"}}
    settings["plugins"] = ["moody.py"]
    answers = []
    for mood in ("spam", "ham"):
        (tmp_path / "mood.txt").write_text(mood)
        client = service(options={"cwd": tmp_path}, **settings)
        answers.append(client.post("/events", json=events(50 + len(answers))).json())
        client.process.kill()
        client.process.wait()
    assert answers[1][:50] == answers[0]
    assert [own["prediction"] for own in answers[1][49:]] == ["spam", "ham"]
