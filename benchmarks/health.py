"""What watching a model's health costs a run."""

import statistics
import sys
from pathlib import Path

from benchmarks import generating
from benchmarks.learners import repeated
from benchmarks.measuring import STREAMLEARN, pipeline, show, timed, warm_up

_ROUNDS = 21
# No setting turns it off, so the contender replaces the method.
_PROGRAM = """
from streamlearn.cli import main, tune_process
tune_process()
from streamlearn.pipeline.score.health import Health
if not {is_watched}:
    Health.observe = lambda *arguments: None
main()
"""


def compare(folder: Path) -> None:
    warm_up()
    generated = generating.write(folder / "rows.csv", generating.as_csv())
    runs = {
        "Winnow, generated categories": pipeline(folder, "categories", generated),
        "`stump_boost`, elec's numbers": pipeline(
            folder, "numbers", repeated(folder, "elec"), learners=["stump_boost"]
        ),
    }
    rows = []
    for name, command in runs.items():
        ratios = []
        for number in range(_ROUNDS):
            seconds = {}
            for is_watched in (number % 2 == 0, number % 2 == 1):
                for output in folder.glob("*.out"):
                    output.unlink()
                program = [sys.executable, "-c", _PROGRAM.format(is_watched=is_watched)]
                seconds[is_watched] = timed([*program, *command[len(STREAMLEARN) :]]).seconds
            ratios.append(seconds[True] / seconds[False])
        rows.append((name, f"{statistics.median(ratios) - 1:.1%}"))
    show(("Run", "Time added"), rows)
