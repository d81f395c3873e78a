from playwright.sync_api import expect

from tests.support import cli, events, write_csv
from tests.web.helpers import append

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
