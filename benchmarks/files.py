"""Winnow from file to file, beside Vowpal Wabbit and river."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import generating, reference
from benchmarks.generating import write
from benchmarks.measuring import (
    PEERS,
    STREAMLEARN,
    Command,
    medians,
    pipeline,
    run_by,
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
        ("Contender", "Seconds", "Vowpal Wabbit = 1", "Writing nothing = 1", "MiB", "Accuracy"),
        (
            (
                f"streamlearn, {name}" if name in ours else name,
                f"{cost.seconds:.2f}",
                f"{costs['Vowpal Wabbit'].seconds / cost.seconds:.2f}",
                f"{costs['Vowpal Wabbit, writing nothing'].seconds / cost.seconds:.2f}",
                f"{cost.mebibytes:.0f}",
                f"{accuracies[name]:.2%}" if name in accuracies else "",
            )
            for name, cost in costs.items()
        ),
    )


def _seconds_to_a_line(command: Command) -> float:
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        seconds = time.perf_counter() - began
        process.stdout.read()
    return seconds


def start_up(folder: Path) -> None:
    warm_up()
    sinks = {"predictions": {"type": "file", "path": "-"}}
    rows = write(folder / "tiny.csv", generating.as_csv(20))
    ours = [*pipeline(folder, "tiny", rows, sinks=sinks), "--quiet"]
    release = f"release {reference.RELEASE}"
    libraries = "import gc; gc.disable(); import numba, pyarrow, pydantic, river.base; print()"
    commands: dict[str, Command] = {
        release: run_by(reference.release_command(), ours),
        "streamlearn": ours,
        "Python, only importing the libraries": [sys.executable, "-uc", libraries],
    }
    rounds = [list(map(_seconds_to_a_line, commands.values())) for _ in range(11)]
    seconds = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    show(
        ("To the first prediction", "Seconds", "Release = 1"),
        ((name, f"{each:.2f}", f"{each / seconds[release]:.2f}") for name, each in seconds.items()),
    )


def first_run(folder: Path) -> None:
    """`make demo` with nothing compiled, as medians of five."""
    root = Path(__file__).resolve().parent.parent
    (folder / "configs").mkdir()
    config = shutil.copy(root / "configs/quickstart.yaml", folder / "configs")
    arguments = ["run", config, "--report", folder / "report.html"]
    kernels, bytecode = folder / "kernels", folder / "bytecode"
    settings = [f"NUMBA_CACHE_DIR={kernels}", f"PYTHONPYCACHEPREFIX={bytecode}"]
    programs = {
        f"release {reference.RELEASE}": reference.release_command(),
        "streamlearn": STREAMLEARN,
    }

    def seconds_of(program: Sequence[object]) -> float:
        """As in a fresh clone, only the standard library has bytecode."""
        for made in (kernels, bytecode / root.relative_to(root.anchor)):
            shutil.rmtree(made, ignore_errors=True)
        command = ["env", "-u", "PYTHONDONTWRITEBYTECODE", *settings, *program, *arguments]
        return timed(command).seconds

    # The first round writes the standard library's bytecode, and is not counted.
    _, *rounds = ([seconds_of(program) for program in programs.values()] for _ in range(6))
    seconds = [statistics.median(each) for each in zip(*rounds, strict=True)]
    show(
        ("The first run", "Seconds", "Release = 1"),
        (
            (name, f"{each:.1f}", f"{each / seconds[0]:.2f}")
            for name, each in zip(programs, seconds, strict=True)
        ),
    )
