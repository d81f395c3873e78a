"""Times whole processes, and prints tables."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

PEERS = Path(__file__).parent / "peers"
STREAMLEARN = [sys.executable, "-m", "streamlearn"]
# Installed packages have bytecode, and so must this checkout.
_ENV = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
Command = Sequence[object]
# A child starts with its parent's peak memory, so a small process stands between them.
_STOPWATCH = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def timed(command: Command, folder: Path | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        watched = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
        done = subprocess.run(watched, stdout=subprocess.PIPE, stderr=log, cwd=folder, env=_ENV)
        log.seek(0)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:]}")
    return Cost(*map(float, done.stdout.split()))


def medians(commands: Mapping[str, Command], folder: Path, rounds: int = 3) -> dict[str, Cost]:
    """Takes turns, so that a slow spell of the machine falls on every contender."""
    runs = []
    for _ in range(rounds):
        for output in folder.glob("*.out"):
            output.unlink()
        # Nobody should pay for writing another's files to disk.
        os.sync()
        runs.append({name: timed(command) for name, command in commands.items()})
    return {name: sorted(run[name] for run in runs)[rounds // 2] for name in commands}


def pipeline(folder: Path, name: str, source: Path | dict[str, Any], **config: Any) -> list[str]:
    """The command for a Winnow pipeline that writes `name`.out and `name`.summary."""
    defaults = {
        "source": {"type": "file", "path": str(source)} if isinstance(source, Path) else source,
        "label": "label",
        "learners": ["winnow"],
        "sinks": {"predictions": {"type": "file", "path": f"{name}.out"}},
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(defaults | config))
    return [*STREAMLEARN, "run", str(path), "--summary", str(folder / f"{name}.summary")]


def run_by(program: Command, command: Command) -> list[str]:
    """A command from `pipeline`, for another installation of streamlearn."""
    return list(map(str, [*program, *command[len(STREAMLEARN) :]]))


def summary(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.summary").read_text())


def warm_up() -> None:
    timed([*STREAMLEARN, "compile"])


def show(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings)):
        print("| " + " | ".join(row) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
