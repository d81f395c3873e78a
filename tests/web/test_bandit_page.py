"""What the dashboard and the report show of a bandit."""

import pytest
from playwright.sync_api import expect

from tests.bandits.streams import FIXED, LOG, bandit, visits
from tests.web.helpers import lines, row, wait_until_learned
from tests.web.test_report import PHONE, assert_the_layout_is_whole

MARKUP = "<img src=x onerror=alert(1)>"


def test_rewards_beside_the_best_fixed_action_and_a_random_choice(report):
    rows = [each | {"y": MARKUP if each["id"] % 2 else each["y"]} for each in visits(3000)]
    page = report(rows, **bandit({"simulate": True}, learners=["linear", "tree_boost"]))
    drawn = lines(page)
    assert drawn["random"]["y"][-1] == pytest.approx(0.25)
    assert drawn["best fixed"]["y"][-1] == pytest.approx(0.5, abs=0.05)
    assert {"published", "linear", "tree_boost", "greedy"} <= drawn.keys()
    expect(page.locator("#verdict")).to_contain_text("A random choice gets 0.25")
    expect(row(page, "scores", "random").locator("td").last).to_have_text("2,999")
    expect(page.locator("#actions tbody tr")).to_have_count(4)
    expect(row(page, "actions", MARKUP)).to_contain_text("%")
    expect(page.locator("#actions-note")).to_contain_text("So exploring")
    page.set_viewport_size(PHONE)
    assert_the_layout_is_whole(page)


def test_a_log_with_too_few_effective_rows_cannot_tell(report):
    rows = [each | {"shown": "red", "chance": 0.998, "y": each["id"] % 2} for each in visits(900)]
    rows[7] |= {"shown": "blue", "chance": 0.001}
    page = report(rows, **bandit(FIXED, LOG, {"uniform": 1}))
    expect(page.locator("#verdict")).to_contain_text("The log cannot tell")
    expect(row(page, "scores", "linear")).to_contain_text("cannot tell")
    expect(row(page, "scores", "logged")).to_contain_text("900")


def test_the_form_shows_each_actions_chance(serve, page):
    rows = [each | {"offers": "red|green|blue"} for each in visits(600)]
    client = serve(rows, **bandit({"actions": {"field": "offers"}, "simulate": True}))
    wait_until_learned(client, 600)
    page.goto(str(client.base_url))
    page.locator("input[data-field=taste]").fill("g")
    page.locator("input[data-field=offers]").fill("red, green")
    page.get_by_role("button", name="Predict").click()
    chances = page.get_by_role("group", name="Chances").locator("tbody tr")
    expect(chances).to_have_count(2)
    expect(chances.first).to_contain_text("green9")
