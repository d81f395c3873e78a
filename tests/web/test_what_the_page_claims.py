"""No sentence, colour or figure on the page says more than the data supports."""

import contextlib
import re
import shutil
import socket
import subprocess

import httpx
import numpy as np
import pandas
import pytest
from playwright.sync_api import expect

from tests.support import events, read_jsonl, unavailable, wait_for
from tests.web.helpers import append, lines, row, tile

FRAUD = {"column": "y", "positive": "fraud"}
PREDICTIONS = {"predictions": {"type": "file", "path": "out.jsonl"}}
WINDOWS = [
    {
        "type": "window",
        "key": "card",
        "of": "amount",
        "over": ["1h", "1d"],
        "stats": ["mean", "max"],
    },
    {"type": "derive", "columns": {"ratio": "amount / card_amount_mean_1d", "far": "miles * 2"}},
]


def payments(count, share=0.02, seed=0):
    """A thousand a day. Fraud is far from home."""
    draw = np.random.default_rng(seed)
    is_fraud = draw.random(count) < share
    columns = {
        "id": np.arange(count),
        "at": pandas.date_range("2025-03-01", periods=count, freq="86400ms").astype(str),
        "card": [f"c{number}" for number in draw.integers(0, 20, count)],
        "amount": draw.lognormal(3, 0.5, count).round(2),
        "miles": (draw.normal(10, 2, count) + 6 * is_fraud).round(2),
        "y": np.where(is_fraud, "fraud", "ok"),
    }
    return pandas.DataFrame(columns).to_dict("records")


def verdict(page):
    return page.locator("#verdict span")


def cells(page, table):
    rows = page.locator(f"#{table} tbody tr").all()
    return [each.locator("th, td").all_inner_texts() for each in rows]


def test_a_model_that_was_good_and_is_now_bad_is_red(report):
    rows = events(3000)
    rows += [each | {"y": "ham" if each["y"] == "spam" else "spam"} for each in events(900, 1)]
    page = report(rows, id="id", label={"column": "y", "delay": 900})
    assert float(row(page, "scores", "winnow").locator("td").first.inner_text()[:-1]) > 60
    expect(verdict(page)).to_have_class("bad")
    expect(verdict(page)).to_contain_text(
        re.compile(r"worse than guessing on the last 1,000 .* ± ")
    )


def test_noise_is_not_green_and_too_few_are_called_so(report):
    draw = np.random.default_rng(1)
    noise = [each | {"y": draw.lognormal()} for each in events(5000)]
    page = report(noise, id="id", task="regression", learners=None)
    expect(verdict(page)).not_to_have_class("good")
    expect(verdict(page)).to_contain_text(re.compile("RMSE is .* the mean .* mean error .* median"))
    expect(page.locator("#curve-title")).to_have_text("RMSE")
    report(events(500), id="id", metrics={"window": 10})
    expect(verdict(page)).to_contain_text("too few")


@pytest.mark.parametrize("label", [FRAUD, "y"], ids=["positive", "unasked"])
@pytest.mark.parametrize("first", ["ok", "fraud"])
def test_a_rare_class_is_charted_by_its_own_metrics_over_dates(report, label, first):
    rows = payments(20_000)
    rows[0]["y"] = first
    page = report(rows, id="id", time="at", label=label, learners=["linear"])
    expect(verdict(page)).to_contain_text(re.compile(r"\d+ are 'fraud': its average precision"))
    expect(page.locator("#metrics button")).to_have_text(
        ["average precision", "precision", "recall", "alert rate"]
    )
    drawn = lines(page)["linear"]
    assert "2025-03-02" < drawn["x"][0] < drawn["x"][-1] < "2025-03-22"
    assert 0.6 < drawn["y"][-1] < 0.95
    page.get_by_role("radio", name="recall").click()
    expect(page.locator("#curve-title")).to_have_text("Recall")
    assert lines(page)["linear"]["y"] != drawn["y"]
    expect(page.locator("#thresholds")).to_be_visible()


def test_no_figure_rests_on_a_few_positives(report):
    page = report(payments(3000, share=0.002), id="id", time="at", label=FRAUD, learners=["linear"])
    expect(verdict(page)).to_contain_text(re.compile(r"has come \d times, which is too few"))
    expect(tile(page, "precision")).to_have_count(0)
    expect(page.locator("#thresholds")).to_be_hidden()
    expect(page.locator("#curve-title")).to_have_text("Alert rate")


def test_a_threshold_can_be_chosen_from_its_table(report, tmp_path):
    rows = payments(30_000)
    label = FRAUD | {"threshold": 0.25}
    page = report(rows, id="id", time="at", label=label, learners=["linear"], sinks=PREDICTIONS)
    note = page.locator("#thresholds-note").inner_text()
    count = int(re.search(r"last ([\d,]+) .* leaves out the warm-up", note)[1].replace(",", ""))
    assert 10_000 < count < 25_000
    scored = pandas.DataFrame(read_jsonl(tmp_path / "out.jsonl"))[-count:]
    expect(page.locator("#thresholds thead")).to_contain_text("alerts a day")
    table = cells(page, "thresholds")
    assert [each[0] for each in table if "force" in each[0]] == ["0.25 (in force)"]
    assert len({each[0] for each in table}) == len(table) and table[0][0] != "1"
    for threshold, a_day, _, precision, _ in table:
        flagged = scored[scored.score >= float(threshold.split()[0])]
        assert float(a_day) == pytest.approx(1000 * len(flagged) / count, rel=0.02, abs=0.1)
        assert float(precision[:-1]) == pytest.approx(
            100 * (flagged.label == "fraud").mean(), abs=1
        )


def test_the_waiting_events_are_counted_and_the_form_has_every_field(serve, page):
    config = {"time": "at", "transforms": WINDOWS, "features": {"columns": {"card": "ignore"}}}
    rows = [each | {"y": "fraud" if each["card"] < "c15" else "ok"} for each in payments(1500)]
    rows = [each | {"amount": each["amount"] + 50 * (each["y"] == "fraud")} for each in rows]
    client = serve(rows, label=FRAUD | {"delay": 200}, learners=["linear"], **config)
    page.goto(str(client.base_url))
    expect(tile(page, "Awaiting labels")).to_have_text("200")
    expect(page.locator("#fields label")).to_have_text(["amount", "miles", "card", "at"])
    answers = set()
    for card in ("c1", "c9"):
        page.locator("input[data-field=card]").fill(card)
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#answer")).to_contain_text("card_amount")
        answers.add(page.locator("#answer b").inner_text())
    assert answers == {"fraud", "ok"}


@pytest.mark.parametrize("ending", ["goes back", "becomes the norm"])
def test_a_changed_input_is_named_above_what_depends_on_it_until_it_ends(
    serve, page, tmp_path, ending
):
    rows = payments(30_000)
    in_cents = [each | {"amount": 100 * each["amount"]} for each in rows]
    config = {"time": "at", "transforms": WINDOWS, "features": {"columns": {"card": "ignore"}}}
    client = serve(rows[:5000] + in_cents[5000:11_000], label=FRAUD, learners=["linear"], **config)
    page.goto(str(client.base_url))
    expect(tile(page, "Records")).to_have_text("11,000")
    notice = r"^amount: its mean went.*Derived from it: card_amount_.* and 1 more"
    expect(page.locator("#changes li")).to_have_text([re.compile(notice)])
    names = [each[0] for each in cells(page, "features")]
    assert names[0] == "amount" and "ratio" in names[1:6] and names[6:] == ["miles", "far"]
    expect(page.locator("#features td.bad")).to_have_count(1)

    later = rows[11_000:12_000] if ending == "goes back" else in_cents[11_000:]
    append(tmp_path / "e.csv", later)
    expect(tile(page, "Records")).to_have_text(f"{11_000 + len(later):,}")
    expect(page.locator("#changes")).to_be_hidden()
    expect(page.locator("#features td.bad")).to_have_count(0)


def test_an_anomaly_report_counts_lists_and_dates_its_alerts(report, tmp_path):
    rows = payments(3000)
    page = report(
        rows,
        id="id",
        time="at",
        task="anomaly",
        label=None,
        features={"columns": {"y": "ignore"}},
        learners=[{"type": "river", "model": "anomaly.OneClassSVM"}],
        sinks=PREDICTIONS,
    )
    alerts = [int(each["id"]) for each in read_jsonl(tmp_path / "out.jsonl") if each["prediction"]]
    assert len(alerts) > 10
    expect(tile(page, "Alerts")).to_have_text(str(len(alerts)))
    listed = [each[:2] for each in cells(page, "alerts")]
    assert listed == [[str(number), rows[number]["at"][:19]] for number in alerts[::-1][:200]]
    assert lines(page)["published"]["x"][-1].startswith("2025-03-03")


@pytest.mark.parametrize("time", [None, "at"])
def test_a_double_click_shows_the_whole_stream_again(report, time):
    page = report(payments(20_000, share=0.3), id="id", time=time, learners=["linear"])
    lines(page)
    shown = "c => c._fullLayout.xaxis.range"
    whole, words = page.locator("#curves").evaluate(shown), page.locator("#range").inner_text()
    box = page.locator("#curves .nsewdrag").bounding_box()
    for _ in range(2):
        page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=4)
        page.mouse.up()
        expect(page.locator("#range")).to_have_text(re.compile(r"^(8,0|7,9|2025-03-0[89])"))
        # Or the drag's own click would count as the first of two.
        page.wait_for_timeout(400)
        page.mouse.dblclick(box["x"] + 100, box["y"] + 50, delay=30)
        expect(page.locator("#range")).to_have_text(words)
        page.wait_for_timeout(400)
        assert page.locator("#curves").evaluate(shown) == whole


def test_on_a_phone_a_scrolled_table_keeps_its_row_names(report, page):
    page.set_viewport_size({"width": 375, "height": 700})
    report(events(1000), id="id", learners=["winnow", "linear"])
    name, scroller = page.locator("#scores tbody th").first, page.locator("#scores .scroll")
    before = name.bounding_box()["x"]
    assert scroller.evaluate("s => { s.scrollLeft = 1000; return s.scrollLeft }") > 50
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)


@contextlib.contextmanager
def firefox():
    """A client of one WebDriver session, since Playwright drives only its own build."""
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        unavailable("needs firefox and geckodriver on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["geckodriver", "--host", "127.0.0.1", "--port", str(port), "--websocket-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            assert "Listening" in driver.stdout.readline()
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
            # Firefox then asks no name server, and so reaches no other host.
            offline = {"network.dns.disabled": True, "network.proxy.type": 0}
            options = {"moz:firefoxOptions": {"args": ["-headless"], "prefs": offline}}
            started = client.post("/session", json={"capabilities": {"alwaysMatch": options}})
            assert started.is_success, started.text
            session = f"/session/{started.json()['value']['sessionId']}"
            try:
                yield lambda route, **body: client.post(session + route, json=body).json()["value"]
            finally:
                client.delete(session)
        finally:
            driver.terminate()


def test_firefox_shows_the_same_report_from_a_file(report, tmp_path):
    page = report(payments(10_000), id="id", time="at", label=FRAUD, transforms=WINDOWS)
    lines(page)
    facts = """[document.querySelectorAll("#curves .js-line").length,
        ...["verdict", "tiles", "range", "thresholds", "features", "models"]
            .map((id) => document.getElementById(id).textContent)]"""
    expected = page.evaluate(facts)
    assert all(expected[:-1])
    with firefox() as ask:
        ask("/url", url=(tmp_path / "report.html").as_uri())
        wait_for(lambda: ask("/execute/sync", script=f"return {facts}", args=[])[0], 30)
        assert ask("/execute/sync", script=f"return {facts}", args=[]) == expected
