"""What keeps the stages apart, besides import-linter."""

import collections
import re

import msgspec
import numpy as np
import pytest

import streamlearn
from streamlearn.columnar.as_bytes import from_bytes, to_bytes
from streamlearn.columnar.steps import Steps
from tests.support import ROOT, comparable, events, late_labels

SOURCES = [*(ROOT / "streamlearn").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]


def test_nothing_outside_the_pipeline_reaches_into_a_stage():
    reach = re.compile(r"pipeline\.(read|schedule|derive|encode|learn|score|output)\.\w+[.(]")
    outside = [path for path in SOURCES if "pipeline" not in path.parts[len(ROOT.parts) :]]
    lines = [line for path in outside for line in path.read_text().splitlines()]
    # A saved state is plain data, which `state/` may read.
    assert [
        line for line in lines if reach.search(re.sub(r"(saved|export)\.pipeline", "", line))
    ] == []


def test_no_two_classes_share_a_name():
    names = [
        name for path in SOURCES for name in re.findall(r"(?m)^class _?(\w+)", path.read_text())
    ]
    assert len(names) > 300
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_steps_cross_between_stages_as_bytes(monkeypatch):
    config = {
        "id": "id",
        "label": {"column": "y", "join": {}},
        "transforms": [{"type": "window", "key": "color", "of": "label", "over": 9}],
        "sinks": {"predictions": {"explain": 2}},
    }
    records = late_labels(events(300), 20)
    direct, by_bytes = streamlearn.Session(config), streamlearn.Session(config)
    schedule = by_bytes._pipeline.schedule.run
    sent = []

    def through_bytes(*arguments):
        for steps in schedule(*arguments):
            sent.append(from_bytes(to_bytes(steps), Steps))
            yield sent[-1]

    monkeypatch.setattr(by_bytes._pipeline.schedule, "run", through_bytes)
    for start in range(0, len(records), 50):
        assert by_bytes.push(records[start : start + 50]) == direct.push(
            records[start : start + 50]
        )
    assert any(steps.recalled_notes.cells.size for steps in sent)
    assert comparable(by_bytes._pipeline.get_state()) == comparable(direct._pipeline.get_state())


def test_each_count_is_kept_for_itself():
    """So a row that is lost, or counted twice, shows in the totals."""
    pipeline = streamlearn.Session({"label": "y"})._pipeline
    *_, rows = pipeline.read.run(streamlearn.Chunk.of([{"size": 1}, "junk"]), pipeline.counts)
    counts = msgspec.structs.replace(rows, faults={}).counts_after(pipeline.counts)
    assert counts.read > counts.predicted + counts.joined + counts.skipped + counts.rejected


@pytest.mark.parametrize("last", [0, 255, 256, 2**16, 2**32 - 1, 2**32, 2**62, -1, -(2**40)])
def test_whole_numbers_come_back_from_however_few_bytes(last):
    numbers = np.append(np.arange(599) % 7, last).reshape(2, 300)
    content = to_bytes(numbers)
    back = from_bytes(content, np.ndarray)
    assert (back.dtype, back.tolist()) == (numbers.dtype, numbers.tolist())
    assert (len(content) < numbers.nbytes) == (0 <= last < 2**32)
