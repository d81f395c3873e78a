"""Helpers that many tests share."""

import contextlib
import csv
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import yaml

import streamlearn
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.testing import MemorySink, MemorySource
from tests import forked

ROOT = Path(__file__).parent.parent
COMMAND = (sys.executable, "-m", "streamlearn")
LINEAR = {"type": "river", "name": "linear", "model": "linear_model.LogisticRegression"}
SMALL_BOOST = {"type": "stump_boost", "window": 120, "refit_every": 40, "rounds": 10}
ROLES = ("predictions", "metrics", "dead_letters")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def events(count, seed=0):
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        color, size = draw.choice(["red", "green", "blue"]), round(draw.gauss(10, 4), 2)
        is_spam = (color == "red" or size > 15) != (draw.random() < 0.03)
        rows.append({"id": number, "color": color, "size": size, "y": "spam" if is_spam else "ham"})
    return rows


def run(source, **config):
    """Runs records, a file or a source section. Returns the summary and each sink's records."""
    if isinstance(source, Path):
        source = {"type": "file", "path": source}
    elif isinstance(source, list):
        source = MemorySource(source)
    sinks = config.pop("keep", None) or {role: MemorySink() for role in ROLES}
    sections = sinks | {"predictions": {"type": sinks["predictions"], **config.pop("extras", {})}}
    options = {key: config.pop(key) for key in ("fresh", "from_state") if key in config}
    defaults = {"label": "y", "learners": ["winnow"], "sinks": sections}
    summary = streamlearn.run(defaults | config | {"source": source}, **options)
    return SimpleNamespace(summary=summary, **{role: sink.records for role, sink in sinks.items()})


def cli(*arguments, **options):
    """An option other than `cwd` needs an interpreter of its own."""
    if options.keys() <= {"cwd"}:
        return forked.run(list(map(str, arguments)), 180, **options)
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **options)


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **{"lineterminator": "\n", **dialect})
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_config(folder, **config):
    folder.mkdir(exist_ok=True)
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"label": "y", "learners": ["winnow"]} | config))
    return path


def file_sinks():
    return {role: {"type": "file", "path": f"out/{role}.jsonl"} for role in ROLES}


def comparable(state):
    """A state in a form that `==` can compare."""
    if isinstance(state, streamlearn.Frozen):
        return comparable(state.get())
    if isinstance(state, msgspec.Struct):
        return comparable(msgspec.structs.asdict(state))
    if isinstance(state, dict):
        return {key: comparable(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [comparable(value) for value in state]
    if isinstance(state, np.ndarray):
        return state.shape, repr(state.tolist())
    return repr(state)


def saved_state(folder):
    return comparable(Checkpoints.in_folder(folder).load()["pipeline"])


def checkpoint_files(folder):
    """The newest first."""
    return [folder / name for name in Checkpoints.in_folder(folder).names()]


def untimed(summary):
    text = json.dumps(summary)
    timings = ("seconds", "records_per_second")
    return json.loads(text, object_hook=lambda d: {k: v for k, v in d.items() if k not in timings})


def wait_for(condition, seconds=90, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return found


@contextlib.contextmanager
def small_segments(rows):
    """So that a few records are enough to put waiting events on disk, and to end waits in turns."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "segments.ROWS",
            "disk_store.ROWS",
            "changes._IN_A_PART",
            "waits.MOST_DUE",
        ):
            patch.setattr(f"streamlearn.pipeline.schedule.{name}", rows)
        yield


def late_labels(rows, lag):
    """Each label as a record of its own, that many events later."""
    stream = []
    for number, row in enumerate(rows):
        stream.append({key: value for key, value in row.items() if key != "y"})
        if number >= lag:
            stream.append({"id": rows[number - lag]["id"], "y": rows[number - lag]["y"]})
    return stream
