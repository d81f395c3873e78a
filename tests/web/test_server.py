import re
import shutil
import threading

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from tests.broker.server import free_port
from tests.support import cli, events, file_sinks, unavailable, wait_for, write_config, write_csv

HTML = "<img src=x onerror=document.title='run'></script>"


def append(path, rows):
    with path.open("a") as file:
        file.writelines(",".join(map(str, row.values())) + "\n" for row in rows)


@pytest.fixture
def serve(tmp_path, start):
    def launch(rows, http=None, **config):
        source = {"type": "file", "path": str(write_csv(tmp_path / "e.csv", rows)), "follow": True}
        config = {"source": source, "id": "id", "learners": ["winnow", "stump_boost"]} | config
        process = start("run", write_config(tmp_path, http={"port": 0, **(http or {})}, **config))
        address = wait_for(lambda: re.search(r"http://\S+", process.log()))[0]
        client = httpx.Client(base_url=address, trust_env=False, timeout=60)
        wait_for(lambda: client.get("/ready").status_code == 200)
        client.process = process
        return client

    return launch


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def wait_until_learned(client, count):
    wait_for(lambda: samples(client)["streamlearn_learned_total",] == count)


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


@pytest.fixture
def page():
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        unavailable("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path, args=quiet).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on(
            "request",
            lambda r: (
                r.url.startswith(("http://127.0.0.1", "file:", "data:")) or problems.append(r.url)
            ),
        )
        expect.set_options(timeout=30_000)
        yield page
    assert problems == []


def hostile(count):
    names = {"red": HTML, "spam": "<b>spam</b>"}
    return [{key: names.get(value, value) for key, value in row.items()} for row in events(count)]


def assert_shown_as_text(page):
    expect(page.locator("#models")).to_contain_text(f"color={HTML}")
    expect(page.locator("#confusion")).to_contain_text("<b>spam</b>")
    assert page.title() == "streamlearn" and page.locator("main img").count() == 0


def test_the_dashboard_during_a_live_run(serve, page, tmp_path):
    rows = hostile(3000)
    page.goto(str(serve(rows[:500]).base_url))
    expect(page.locator("#tiles")).to_contain_text("500")
    line = page.locator("#curves .scatterlayer .js-line").last
    before = line.get_attribute("d")
    append(tmp_path / "e.csv", [*rows[500:], {"id": 1, "color": "x", "size": HTML, "y": "ham"}])
    expect(page.locator("#tiles")).to_contain_text("3,001")
    assert line.get_attribute("d") != before
    expect(page.locator("#pulse .scatterlayer .js-line")).to_have_count(1)
    expect(page.locator("#letters")).to_contain_text(HTML)
    page.get_by_label("color").fill(HTML)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("<b>spam</b> with probability")
    assert_shown_as_text(page)


def test_the_report_is_one_self_contained_page(page, tmp_path):
    report = tmp_path / "report.html"
    cli("run", write_csv(tmp_path / "e.csv", hostile(500)), "--label", "y", "--report", report)
    page.goto(report.as_uri())
    expect(page.locator("#curves .scatterlayer .js-line")).to_have_count(6)
    assert_shown_as_text(page)
