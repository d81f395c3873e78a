"""The dashboard in a browser, on a real broker."""

import re

from playwright.sync_api import expect

from tests.connectors.kafka.stack import Stack
from tests.support import events
from tests.web.helpers import connect, tile

GATED_LEARNER = """
import os
import time

import streamlearn


class Slow:
    def predict_one(self, x):
        if os.path.exists({gate!r}):
            time.sleep(0.01)

    def learn_one(self, x, y):
        pass


@streamlearn.hookimpl
def streamlearn_learners():
    return [streamlearn.LearnerSpec("slow", Slow)]
"""


def test_lag_is_shown_and_falls(kafka, page, tmp_path, start):
    gate = tmp_path / "slowly"
    gate.touch()
    (tmp_path / "slow.py").write_text(GATED_LEARNER.format(gate=str(gate)))
    settings = {"plugins": ["slow.py"], "learners": ["winnow", "slow"], "batch": {"size": 20}}
    stack = Stack(kafka, tmp_path, http={"port": 0}, **settings)
    stack.send(events(5000))
    page.goto(str(connect(start("run", stack.config)).base_url))
    expect(tile(page, "Lag")).to_have_text(re.compile(r"^[1-5],\d{3}$"))
    expect(page.locator("#throughput")).to_contain_text("lag")
    expect(page.locator("#subject")).to_contain_text(f"the topic {stack.input}")
    gate.unlink()
    expect(tile(page, "Records")).to_have_text("5,000", timeout=90_000)
    expect(tile(page, "Lag")).to_have_text("0")


def test_a_lost_broker_is_shown_until_it_is_back(own_broker, page, tmp_path, start):
    rows = events(600)
    stack = Stack(own_broker, tmp_path, http={"port": 0})
    stack.send(rows[:300])
    page.goto(str(connect(start("run", stack.config)).base_url))
    expect(tile(page, "Records")).to_have_text("300")
    with own_broker.frozen():
        expect(page.locator("#status")).to_contain_text("Disconnected", timeout=90_000)
        expect(tile(page, "Lag")).to_have_text("unknown")
    stack.send(rows[300:])
    expect(tile(page, "Records")).to_have_text("600", timeout=90_000)
    expect(page.locator("#status")).to_have_text("Running")


def test_each_partition_has_its_own_view_live_and_in_the_report(kafka, page, tmp_path, start):
    rows = events(700)
    stack = Stack(kafka, tmp_path, partitions=2, scale="per_partition", http={"port": 0})
    stack.send(rows[:400])
    kafka.send(stack.input, rows[400:], 1)
    process = start("run", stack.config, "--report", tmp_path / "report.html")
    page.goto(str(connect(process).base_url))

    def look_at_each_partition():
        expect(page.locator("#partition option")).to_have_count(2, timeout=90_000)
        for partition, count in (("1", "200"), ("0", "500")):
            page.get_by_label("Partition", exact=True).select_option(partition)
            expect(tile(page, "Records")).to_have_text(count)

    look_at_each_partition()
    expect(tile(page, "Lag, all partitions")).to_have_text("0")
    page.goto("data:,")
    process.terminate()
    assert process.wait() == 0
    page.goto((tmp_path / "report.html").as_uri())
    look_at_each_partition()
