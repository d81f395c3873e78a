import random
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support import cli, events, wait_for, write_config, write_csv
from tests.web.helpers import append, connect, lines, row, samples, tile, wait_until_learned

HTML = "<img src=x onerror=document.title='run'></script>"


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
    expect(page.locator("#throughput .scatterlayer .js-line")).to_have_count(1)
    expect(page.locator("#letters")).to_contain_text(HTML)
    page.get_by_label("color").fill(HTML)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("<b>spam</b> with probability")
    assert_shown_as_text(page)


def test_the_report_is_one_self_contained_page(page, tmp_path):
    report = tmp_path / "report.html"
    cli("run", write_csv(tmp_path / "e.csv", hostile(500)), "--label", "y", "--report", report)
    page.goto(report.as_uri())
    expect(page.locator("#curves .scatterlayer .js-line")).to_have_count(7)
    assert_shown_as_text(page)


def noisy(count):
    """No model can be right on more than 70% of these."""
    draw = random.Random(1)
    flipped = {"spam": "ham", "ham": "spam"}
    return [own | {"y": flipped[own["y"]]} if draw.random() < 0.3 else own for own in events(count)]


@pytest.mark.parametrize("label", ["y", {"column": "y", "delay": 700}], ids=["at once", "late"])
def test_an_added_learner_is_charted_on_its_own_answers(report, label):
    rows = noisy(6000)
    report(rows[:4000], label=label, state="state", id="id")
    page = report(rows, label=label, state="state", id="id", learners=["winnow", "linear"])
    added = lines(page)["linear"]
    drawn = {x: y for x, y in zip(added["x"], added["y"], strict=True) if y is not None}
    assert min(drawn) > 4000
    assert all(0.4 < y < 0.8 for x, y in drawn.items() if x > 4100)
    expect(row(page, "scores", "linear")).to_contain_text("1,300" if label != "y" else "2,000")


def test_a_frozen_process_is_out_of_touch_and_old_messages_go(serve, page):
    client = serve(events(500))
    page.goto(str(client.base_url))
    expect(page.locator("#status")).to_have_text("Running")
    client.process.send_signal(signal.SIGSTOP)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#status")).to_contain_text(re.compile("Out of touch.*figures are from"))
    expect(page.locator("#answer")).to_contain_text("Out of touch")
    client.process.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("Running")
    expect(page.locator("#answer")).to_be_empty()
    page.expected_failures = True
    client.process.kill()
    expect(page.locator("#status")).to_contain_text("cannot be reached")


def test_a_refused_token_is_told_from_a_lost_server(serve, page):
    client = serve(events(500), http={"token": "right"})
    page.goto(str(client.base_url.copy_with(username="any", password="right")))
    expect(page.locator("#status")).to_have_text("Running")
    page.expected_failures = True
    client.process.terminate()
    client.process.wait()
    serve(events(500), http={"token": "changed", "port": client.base_url.port})
    expect(page.locator("#status")).to_contain_text("Not logged in")


def test_hidden_lines_zoom_and_selected_text_outlast_a_refresh(serve, page, tmp_path):
    rows = events(4000)
    page.goto(str(serve(rows[:2000]).base_url))
    expect(tile(page, "Records")).to_have_text("2,000")
    page.get_by_role("button", name="majority").click()
    page.get_by_role("button", name="Zoom in").click()
    page.locator("#models li").first.select_text()
    selected = page.evaluate("String(getSelection())")
    append(tmp_path / "e.csv", rows[2000:])
    expect(tile(page, "Records")).to_have_text("4,000")
    assert page.evaluate("String(getSelection())") == selected != ""
    assert "majority" not in lines(page) and "no change" in lines(page)
    assert page.locator("#curves").evaluate("chart => chart.layout.xaxis.range") == [500, 1500]


def test_reasons_for_rejections_outlast_a_restart(serve, page, tmp_path):
    rows = events(300) + [
        {"id": n, "color": "red", "size": f"big{n}", "y": "ham"} for n in range(7)
    ]
    settings = {"state": "state", "label": {"column": "y", "classes": ["spam", "ham"]}}
    first = serve([*rows, rows[0] | {"y": "eggs"}], **settings)
    wait_for(lambda: samples(first)["streamlearn_records_total", "rejected"] == 8)
    first.process.terminate()
    first.process.wait()
    page.goto(str(serve([*rows, rows[0] | {"y": "eggs"}], **settings).base_url))
    reasons = page.locator("#reasons tbody tr")
    expect(reasons.locator("td")).to_have_text(["7", "1"])
    expect(reasons.first).to_contain_text(re.compile("size.*big0"))


@pytest.mark.parametrize(
    ("changed", "words"),
    [(lambda amount: round(100 * amount), "its mean went from"), (lambda _: "", "missing values")],
    ids=["cents", "null"],
)
def test_a_changed_column_is_named_within_a_window_with_no_labels(
    serve, page, tmp_path, changed, words
):
    draw = random.Random(2)
    rows = [own | {"amount": round(draw.lognormvariate(3, 1), 2)} for own in events(4230)]
    label = {"column": "y", "positive": "spam"}
    client = serve(rows[:3230], label=label)
    page.goto(str(client.base_url))
    expect(tile(page, "Records")).to_have_text("3,230")
    expect(page.locator("#changes")).to_be_hidden()
    later = [own | {"y": "", "amount": changed(own["amount"])} for own in rows[3230:]]
    append(tmp_path / "e.csv", later)
    expect(tile(page, "Records")).to_have_text("4,230")
    expect(page.locator("#changes li")).to_have_text([re.compile(f"^amount: .*{words}")])
    expect(page.locator("#features tbody th").first).to_have_text("amount")
    expect(tile(page, "alert rate")).to_contain_text("%")
    expect(page.locator("#spread")).to_contain_text("0.99 to 1")
    found = samples(client)
    assert found["streamlearn_feature_changes_total", "amount"] == 1
    assert found["streamlearn_feature_drift", "amount"] > 0.6
    assert found["streamlearn_feature_drift", "size"] < 0.2
    assert found["streamlearn_feature_missing", "amount"] == (words == "missing values")
    assert 0.2 < found["streamlearn_alert_rate",] < 0.7
    assert sum(v for k, v in found.items() if k[0] == "streamlearn_score_share") == pytest.approx(1)


def test_a_rollback_is_marked_and_listed(page, tmp_path, start):
    rows = events(1500)
    source = {"type": "file", "path": str(write_csv(tmp_path / "e.csv", rows[:500]))}
    config = write_config(tmp_path, source=source, id="id", state={"path": "state", "keep": "1d"})
    cli("run", config)
    good = cli("checkpoints", config).stdout.splitlines()[-1].split()[0]
    append(tmp_path / "e.csv", rows[500:1000])
    cli("run", config)
    assert cli("rollback", config, "--to", good).returncode == 0
    client = connect(start("run", config, "--set", "http.port=0", "--set", "source.follow=true"))
    append(tmp_path / "e.csv", rows[1000:])
    wait_until_learned(client, 500)
    page.goto(str(client.base_url))
    expect(page.locator("#events")).to_contain_text("Rolled back to the checkpoint of")
    assert lines(page)["rollback"]["x"] == [1000]


def test_it_says_how_far_behind_the_labels_are(serve, page):
    rows = [{"id": n, "t": 1_700_000_000 + 60 * n, "size": n, "y": None} for n in range(182)]
    rows[1] |= {"id": 0, "y": "fraud"}
    label = {"column": "y", "positive": "fraud", "join": {"wait": "1h", "otherwise": "ok"}}
    client = serve(rows, time="t", label=label)
    page.goto(str(client.base_url))
    expect(tile(page, "Labels behind by")).to_have_text("3 hours")
    assert samples(client)["streamlearn_labels_behind", "seconds"] == 3 * 3600
