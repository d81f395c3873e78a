"""What ten times the keys or columns costs."""

import json
import logging
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import streamlearn
from benchmarks import generating
from benchmarks.generating import write
from benchmarks.measuring import show
from streamlearn.cli import tune_process

_ROWS, _ROUNDS = 1000, 3


def _new_keys(count: int) -> Iterator[str]:
    return (json.dumps({f"key{n}": n % 7 if n % 2 else "on", "label": n % 3}) for n in range(count))


def _categories(count: int) -> Iterator[str]:
    return (re.sub(r"v\d?(\d)", r"v\1", line) for line in generating.as_csv(_ROWS, count))


def _numbers(count: int) -> Iterator[str]:
    yield ",".join(generating.header(count))
    for row in np.random.default_rng(0).integers(100, size=(_ROWS, count)).tolist():
        yield ",".join(map(str, [*row, row[0] % 2]))


_CASES: dict[str, tuple[str, Callable[[int], Iterator[str]]]] = {
    "JSON records that each bring a new key": ("jsonl", _new_keys),
    "Category columns of 10 values, 1,000 rows": ("csv", _categories),
    "Number columns, 1,000 rows": ("csv", _numbers),
}


def _seconds(path: Path) -> float:
    sinks = {"predictions": {"type": "file", "path": path.with_suffix(".out")}}
    config = {"source": {"type": "file", "path": path}, "label": "label", "learners": ["winnow"]}
    return float(streamlearn.run(config | {"sinks": sinks})["seconds"])


def compare(folder: Path) -> None:
    """In one process, after a first run that is not counted, so start-up plays no part."""
    logging.getLogger("streamlearn").setLevel(logging.ERROR)
    tune_process()
    rows = []
    for name, (extension, lines) in _CASES.items():
        paths = [write(folder / f"{count}.{extension}", lines(count)) for count in (999, 9990)]
        _seconds(paths[0])
        rounds = [list(map(_seconds, paths)) for _ in range(_ROUNDS)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        rows.append((name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"))
    show(("Seconds for", "999", "9,990", "Ratio"), rows)
