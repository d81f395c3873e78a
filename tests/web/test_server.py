import threading

from tests.broker.server import free_port
from tests.support import cli, events, file_sinks, wait_for
from tests.web.helpers import append, samples, wait_until_learned


def test_metrics_predictions_and_refusals(serve):
    name = 'odd "name"\n\\'
    client = serve(
        events(300), {"max_body": 5000}, learners=[{"type": "winnow", "name": name}], state="s"
    )
    wait_until_learned(client, 300)
    found = samples(client)
    assert found["streamlearn_records_total", "predicted"] == 300
    assert 0.8 < found["streamlearn_score", name, "accuracy", "window"] < 1
    assert (
        found["streamlearn_batch_seconds_count",] >= 1 and found["streamlearn_pending_labels",] == 0
    )
    wait_for(lambda: ("streamlearn_checkpoint_age_seconds",) in samples(client))

    one = client.post("/predict?explain=1", json={"color": "red", "size": 3, "y": "eggs"}).json()
    assert (one["prediction"], one["explain"][0]["feature"], one["learned"]) == (
        "spam",
        "color=red",
        300,
    )
    many = client.post(
        "/predict", json=[{"id": "a", "color": "red"}, {"color": "blue", "size": 1}]
    ).json()
    assert [(p["id"], p["prediction"]) for p in many] == [("a", "spam"), (None, "ham")]
    refused = client.post("/predict", json=[{}, {"size": "abc"}])
    assert refused.status_code == 422 and "record 1: column 'size'" in refused.json()["error"]
    bodies = {b"{": 400, b"\xff": 400, b"3": 422, b"[" * 4000: 400, b" " * 5001: 413}
    assert {body: client.post("/predict", content=body).status_code for body in bodies} == bodies
    assert client.post("/predict?top=x", json={}).status_code == 400


def test_counters_start_from_zero_after_a_restart(serve):
    client = serve(events(300), state="s")
    wait_until_learned(client, 300)
    client.process.terminate()
    assert client.process.wait(30) == 0
    client = serve(events(320), state="s")
    wait_for(lambda: samples(client)["streamlearn_learned_total",] >= 20)
    found = samples(client)
    assert (
        found["streamlearn_learned_total",] == found["streamlearn_records_total", "predicted"] == 20
    )


def test_other_sites_cannot_read_or_post(serve):
    client = serve(events(9))
    for headers in (
        {"origin": "http://evil.test"},
        {"host": "evil.test"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert client.post("/predict", json={}, headers=headers).status_code == 403
        assert client.get("/view", headers=headers).status_code == 403
    assert client.post(
        "/predict", json={}, headers={"origin": str(client.base_url).rstrip("/")}
    ).is_success


def test_a_token_guards_all_but_the_health_checks(serve):
    client = serve(events(9), {"token": "open sesame"})
    assert client.get("/ping").status_code == 200
    for path in ("/", "/metrics", "/view", "/static/charts.js"):
        assert (
            client.get(path).status_code == client.get(path, auth=("me", "no")).status_code == 401
        )
        assert client.get(path, headers={"authorization": "Bearer open sesame"}).status_code == 200
        assert client.get(path, auth=("me", "open sesame")).status_code == 200
    assert client.post("/predict", json={}).status_code == 401


def test_ready_gives_the_reason_while_the_broker_is_away(own_broker, serve):
    topic = own_broker.topic()
    own_broker.send(topic, events(20))
    source = {"type": "kafka", "brokers": own_broker.address, "topic": topic, "group": topic}
    client = serve(events(1), source=source, state="state")
    wait_until_learned(client, 20)
    assert samples(client)["streamlearn_consumer_lag",] == 0
    own_broker.kill()
    try:
        wait_for(lambda: client.get("/ready").status_code == 503)
        assert "disconnected" in client.get("/ready").json()["reason"]
        assert (
            client.get("/ping").status_code == client.post("/predict", json={}).status_code == 200
        )
    finally:
        own_broker.start()
    wait_for(lambda: client.get("/ready").status_code == 200)


def test_constant_predict_load_changes_nothing_that_is_published(serve, tmp_path):
    rows, config = events(12_000), {"sinks": file_sinks(), "batch": {"size": 50}}
    client, answers, done = serve(rows[:1], **config), [], threading.Event()

    def ask():
        while not done.is_set():
            record = {"color": f"c{len(answers)}", "size": 1e9, f"f{len(answers)}": 1, "y": "eggs"}
            answers.append(client.post("/predict?explain=2", json=record).json()["learned"])

    (thread := threading.Thread(target=ask)).start()
    append(tmp_path / "e.csv", rows[1:])
    wait_until_learned(client, len(rows))
    done.set()
    thread.join()
    client.process.terminate()
    assert client.process.wait(30) == 0 and len(set(answers)) > 10
    loaded = [path.read_bytes() for path in sorted((tmp_path / "out").iterdir())]
    assert (
        cli(
            "run", tmp_path / "config.yaml", "--set", "http=", "--set", "source.follow=no"
        ).returncode
        == 0
    )
    assert loaded == [path.read_bytes() for path in sorted((tmp_path / "out").iterdir())]


def test_a_port_in_use_is_a_clear_error(serve, tmp_path):
    serve(events(9), {"port": (port := free_port())})
    assert f"Cannot listen on 127.0.0.1:{port}" in cli("run", tmp_path / "config.yaml").stderr
