"""The report, in a browser. It is the dashboard's page, so these cover both."""

import random
import re
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.support import cli, events, read_jsonl, wait_for, write_config, write_csv
from tests.web.helpers import connect, lines, row, tile, wait_until_learned

PHONE = {"width": 375, "height": 700}
FAMILY = "👨\u200d👩\u200d👧\u200d👦"
OUTSIDE_THEIR_CARDS = """() => [...document.querySelectorAll("section *, header *, .tile *")]
    .filter((own) => !own.closest(".scroll *, .chart *") && own.checkVisibility())
    .filter((own) => own.getBoundingClientRect().right >
        own.closest("section, header, .tile").getBoundingClientRect().right + 1)
    .map((own) => own.outerHTML.slice(0, 80))"""


def assert_the_layout_is_whole(page):
    width = page.viewport_size["width"]
    wait_for(lambda: page.evaluate("document.documentElement.scrollWidth") <= width, 10)
    assert page.evaluate(OUTSIDE_THEIR_CARDS) == []


def test_shares_are_of_the_whole_row_when_classes_are_left_out(report, tmp_path):
    draw = random.Random(0)
    labels = [draw.choice([0, 0, 0, *range(30)]) for _ in range(4000)]
    rows = [
        {"x": f"v{n if draw.random() < 0.5 else draw.randrange(30)}", "y": f"c{n}"} for n in labels
    ]
    page = report(rows, sinks={"predictions": {"type": "file", "path": "out.jsonl"}})
    answers = [p["prediction"] for p in read_jsonl(tmp_path / "out.jsonl") if p["label"] == "c0"]
    answers = list(filter(None, answers))
    cells = row(page, "confusion", "c0").last.locator("td")
    expect(cells.first).to_contain_text(f"{answers.count('c0') / len(answers):.1%}")
    counts = cells.evaluate_all("cells => cells.map((cell) => Number(cell.firstChild.data))")
    assert sum(counts) == len(answers) and counts[-1] > 0
    expect(page.locator("#confusion thead")).to_contain_text("the other 18")
    expect(page.locator("#classes tbody tr")).to_have_count(30)


def test_a_report_says_what_it_is_of_and_whether_it_was_stopped(report, page, tmp_path, start):
    report(events(500), id="id")
    expect(page.locator("#status")).to_have_text(re.compile(f"^Finished .*{datetime.now().year}"))
    expect(page.locator("#subject")).to_have_text("predicting y in events.csv")
    expect(page.locator("#classes thead th")).to_contain_text(["precision", "recall", "F1"])
    expect(row(page, "classes", "spam").locator("td").first).to_have_text(re.compile(r"\d\d\.\d%"))

    follow = ("--set", "source.follow=true", "--set", "http.port=0")
    process = start("run", tmp_path / "config.yaml", *follow, "--report", tmp_path / "report.html")
    wait_until_learned(connect(process), 500)
    process.terminate()
    assert process.wait() == 0
    page.reload()
    expect(page.locator("#status")).to_contain_text("Stopped")


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        (events(5), "Only 5 events have had a label"),
        ([own | {"y": ""} for own in events(300)], "No event has had a label"),
        ([], "No records have been read"),
    ],
    ids=["five rows", "no labels", "a header alone"],
)
def test_too_little_gets_a_sentence_and_no_chart(report, tmp_path, rows, sentence):
    (tmp_path / "events.csv").write_text("id,color,size,y\n")
    page = report(rows, id="id")
    expect(page.locator("#verdict")).to_contain_text(sentence)
    for card in ("curves", "scores", "confusion", "classes"):
        expect(page.locator(f"#{card}")).to_be_hidden()
    assert not re.search("NaN|undefined|null|accuracy", page.locator("body").inner_text())


def test_a_label_column_that_is_all_empty_is_called_so(tmp_path):
    path = write_csv(tmp_path / "e.csv", [own | {"y": ""} for own in events(50)])
    done = cli("run", path, "--label", "y")
    assert done.returncode and "'y', for `--label`, is empty in every record" in done.stderr


def test_long_names_and_emoji_are_told_apart_at_both_sizes(report):
    classes = {"spam": "k" * 100 + "ONE" + "k" * 97, "ham": "k" * 100 + "TWO" + "k" * 97}
    columns = {"color": "a:b=c\\d" + FAMILY * 40, "size": "n" * 199 + "1", "id": "n" * 199 + "2"}
    rows = [
        {columns.get(key, key): classes.get(value, value) for key, value in event.items()}
        for event in (event | {"id": event["id"] % 7 / 2} for event in events(800))
    ]
    page = report(rows, learners=["winnow", "stump_boost", "linear"])
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert_the_layout_is_whole(page)
        for table in ("classes", "confusion"):
            names = page.locator(f"#{table} tbody th").all_inner_texts()
            assert sorted("ONE" in name for name in names) == [False, True]
            assert all(("ONE" in name) != ("TWO" in name) for name in names)
        features = page.locator("#features tbody th").all_inner_texts()
        assert len(set(features)) == 3
        assert not re.search("[👨👩👧👦\u200d]", "".join(features).replace(FAMILY, ""))
    models = page.locator("#models").inner_text()
    assert "a:b=c\\d" in models and not re.search(r"\\[:=\\]", models)


def test_a_phone_and_the_keyboard_alone(report):
    learners = ["winnow", {"type": "stump_boost", "variant": "classic"}, "tree_boost"]
    page = report(
        events(3000), id="id", learners=learners, label={"column": "y", "positive": "spam"}
    )
    page.set_viewport_size(PHONE)
    assert_the_layout_is_whole(page)
    widths = "cells => cells.map((cell) => cell.getBoundingClientRect().width)"
    assert min(page.locator("#models tbody th, #models li").evaluate_all(widths)) > 90

    def tab_to(name):
        focused = "() => document.activeElement.ariaLabel ?? document.activeElement.textContent"
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate(focused).strip().startswith(name):
                return
        pytest.fail(f"{name} is out of the keyboard's reach")

    for control in ("winnow", "Zoom in", "As a table"):
        tab_to(control)
        page.keyboard.press("Enter")
    assert "winnow" not in lines(page)
    expect(page.locator("#range")).to_have_text("750 to 2,250")
    expect(page.locator("#points tbody th").last).to_have_text("2,250")
    tab_to("Scores")
    page.keyboard.press("ArrowRight")
    wait_for(lambda: page.evaluate("document.activeElement.scrollLeft"), 10)


def test_a_million_rows_keep_their_whole_history(report, tmp_path):
    draw = random.Random(3)
    cells = [f"{x},{x if draw.random() < 0.6 else 1 - x}\n" for x in draw.choices([0, 1], k=50_000)]
    (tmp_path / "events.csv").write_text("x,y\n" + "".join(cells) * 20)
    learners = ["winnow", "linear", {"type": "winnow", "name": "old", "variant": "classic"}]
    sinks = {"metrics": {"type": "file", "path": "metrics.jsonl"}}
    settings = {
        "champion": {"window": 200, "evidence": 0.01, "margin": 0},
        "metrics": {"every": 10**6},
    }
    page = report(None, learners=learners, sinks=sinks, **settings)
    changes = [
        m["scored"] for m in read_jsonl(tmp_path / "metrics.jsonl") if m["kind"] == "champion"
    ]
    drawn = lines(page)
    marks = drawn["new champion"]["x"]
    assert len(changes) > 500 and len(marks) >= min(len(changes), 1750)
    assert marks[0] == changes[0] and set(marks) <= set(changes)
    assert {mark // 50_000 for mark in marks} == {mark // 50_000 for mark in changes}
    assert drawn["winnow"]["x"][0] < 2000 and drawn["winnow"]["x"][-1] == 10**6

    box = page.locator("#curves .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.15 * box["width"], box["y"] + 50, steps=4)
    page.mouse.up()
    expect(page.locator("#range")).to_have_text(re.compile(r"^(9\d|10\d),\d+ to 1[45]\d,\d+$"))
    listed = [int(n.replace(",", "")) for n in page.locator("#events tbody th").all_inner_texts()]
    assert listed and all(90_000 < scored < 160_000 for scored in listed)


def test_is_it_any_good(report):
    page = report(events(2000), id="id", features={"columns": {"colour": "category"}})
    expect(page.locator("#verdict")).to_contain_text(re.compile("beats guessing.*commonest label"))
    expect(page.locator("#scores-note")).to_contain_text("repeats the last label")
    expect(page.locator("#warnings")).to_contain_text("No record so far has the field 'colour'")
    expect(page.locator("#events-note")).to_contain_text("Drift detection is off")

    draw = random.Random(4)
    report([own | {"y": draw.choice("ab")} for own in events(2000)], id="id")
    expect(page.locator("#verdict")).to_contain_text("not clearly better than guessing")


def test_rising_and_falling_errors_have_their_own_marks(report):
    draw = random.Random(5)
    rows = events(6000)
    rows[2000:4000] = [own | {"y": draw.choice(["spam", "ham"])} for own in rows[2000:4000]]
    page = report(rows, id="id", learners=[{"type": "winnow", "drift": True}])
    drawn = lines(page)
    assert 2000 < drawn["errors rose"]["x"][0] < 2300 and drawn["errors fell"]["x"][-1] > 4000
    expect(page.locator("#events")).to_contain_text("▼ winnow: errors fell")
    expect(page.locator("#events-note")).to_be_empty()


def test_a_regression_has_plain_numbers(report):
    draw = random.Random(6)
    rows = [own | {"y": 90_000 * own["size"] + draw.gauss(0, 40_000)} for own in events(2000)]
    page = report(rows, id="id", task="regression", learners=["linear", "tree_boost"])
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"beats.*RMSE is \d+,\d{3} ±"))
    assert not re.search(r"\de[+-]\d|\d[kM]\b", page.locator("body").inner_text())


def test_a_rare_class_is_judged_by_its_ranking(report):
    rows = [own | {"y": "fraud" if own["size"] > 18 else "ok"} for own in events(4000)]
    page = report(rows, id="id", label={"column": "y", "positive": "fraud"}, learners=["linear"])
    expect(page.locator("#verdict")).to_contain_text("its average precision is")
    expect(tile(page, "average precision")).to_be_visible()
    expect(page.locator("#thresholds thead")).to_contain_text("alerts")


def test_anomalies_with_no_label(page, tmp_path):
    source = {"type": "file", "path": str(write_csv(tmp_path / "e.csv", events(600)))}
    detector = {"type": "river", "model": "anomaly.OneClassSVM"}
    config = write_config(tmp_path, source=source, task="anomaly", label=None, learners=[detector])
    assert cli("run", config, "--report", tmp_path / "report.html").returncode == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#subject")).to_have_text("finding anomalies in e.csv")
    expect(tile(page, "alert rate")).to_contain_text("%")
    expect(page.locator("#spread tbody tr").first).to_be_visible()


def test_events_from_before_the_first_label_count_nowhere(report):
    page = report(events(4000), id="id", label={"column": "y", "delay": 1000})
    drawn = lines(page)["winnow"]
    assert all(y is None for x, y in zip(drawn["x"], drawn["y"], strict=True) if x < 1000)
    recalls = page.locator("#classes tbody td:nth-child(3)").all_inner_texts()
    assert min(float(recall.strip("%")) for recall in recalls) > 80
