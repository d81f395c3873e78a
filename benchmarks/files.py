"""Winnow from file to file, beside Vowpal Wabbit and river."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generating
from benchmarks.generating import write
from benchmarks.measuring import (
    PEERS,
    STREAMLEARN,
    Command,
    medians,
    pipeline,
    show,
    summary,
    timed,
    warm_up,
)


def _malformed() -> Iterator[str]:
    """Every hundredth row is short, long, or holds an unclosed quote."""
    for number, line in enumerate(generating.as_csv()):
        faults = line[:20], line + ",extra", line.replace(",", ',"', 1)
        yield faults[number // 100 % 3] if number % 100 == 99 else line


def _accuracy(predictions: Iterator[bool]) -> float:
    pairs = zip(predictions, generating.rows(), strict=True)
    return sum(predicted == (row[-1] == "1") for predicted, row in pairs) / generating.ROWS


def compare(folder: Path) -> None:
    warm_up()
    table = write(folder / "rows.csv", generating.as_csv())
    wabbit = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]
    wabbit += ["-b", "22", "-d", str(write(folder / "rows.vw", generating.as_vowpal_wabbit()))]
    sinks = {
        role: {"type": "file", "path": f"{role}.out"} for role in ("predictions", "dead_letters")
    }
    ours = {
        "CSV": pipeline(folder, "CSV", table),
        "CSV, linear": pipeline(folder, "CSV, linear", table, learners=["linear"]),
        "JSON Lines": pipeline(
            folder, "JSON Lines", write(folder / "rows.jsonl", generating.as_json())
        ),
        "CSV, 1% malformed": pipeline(
            folder, "CSV, 1% malformed", write(folder / "bad.csv", _malformed()), sinks=sinks
        ),
    }
    peers: dict[str, Command] = {
        "Vowpal Wabbit": [*wabbit, "-p", folder / "wabbit.out"],
        "Vowpal Wabbit, writing nothing": wabbit,
        "pyarrow, only parsing the CSV": [
            sys.executable,
            "-c",
            f"from pyarrow import csv\nfor _ in csv.open_csv({str(table)!r}): pass",
        ],
    }
    costs = medians({**ours, **peers}, folder, rounds=5)
    loop = "river logistic regression loop"
    costs[loop] = timed(
        [sys.executable, PEERS / "river_loop.py", "categories", table, folder / "river.out"]
    )
    accuracies = {name: summary(folder, name)["published"]["accuracy"] for name in ours}
    with (folder / "wabbit.out").open() as scores, (folder / "river.out").open() as lines:
        accuracies["Vowpal Wabbit"] = _accuracy(float(score) > 0 for score in scores)
        accuracies[loop] = _accuracy(json.loads(line)["prediction"] for line in lines)
    show(
        ("Contender", "Seconds", "Speed, Vowpal Wabbit = 1", "MiB", "Accuracy"),
        (
            (
                f"streamlearn, {name}" if name in ours else name,
                f"{cost.seconds:.2f}",
                f"{costs['Vowpal Wabbit'].seconds / cost.seconds:.2f}",
                f"{cost.mebibytes:.0f}",
                f"{accuracies[name]:.2%}" if name in accuracies else "",
            )
            for name, cost in costs.items()
        ),
    )


def start_up(folder: Path) -> None:
    warm_up()
    commands: dict[str, Command] = {
        "`python -c pass`": [sys.executable, "-c", "pass"],
        "`streamlearn --help`": [*STREAMLEARN, "--help"],
        "a run of 100 rows": pipeline(
            folder, "tiny", write(folder / "tiny.csv", generating.as_csv(100))
        ),
    }
    costs = medians(commands, folder, rounds=21)
    bare = costs["`python -c pass`"].seconds
    rows = [
        (name, f"{cost.seconds:.3f}", f"{cost.seconds / bare:.1f}") for name, cost in costs.items()
    ]
    show(("Command", "Seconds", "Times bare Python"), rows)
