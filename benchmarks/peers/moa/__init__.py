"""MOA's adaptive random forest with ten trees, on its own Java virtual machine."""

import csv
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamlearn.aliases import JsonObject

_HERE = Path(__file__).parent


class Outcome(NamedTuple):
    accuracy: float
    microseconds_a_row: float
    """Of its learning thread's CPU, so neither start-up nor garbage collection is counted."""


def forest(records: Sequence[JsonObject], folder: Path) -> Outcome:
    """Predicts and then learns each record. The label is the field `label`."""
    data = folder / "moa.arff"
    data.write_text(_as_arff(records))
    task = (
        "EvaluateInterleavedTestThenTrain -l (meta.AdaptiveRandomForest -s 10) "
        f"-s (ArffFileStream -f {data}) -f {len(records)} -q {2 * len(records)}"
    )
    command = ["java", "-cp", f"{_jars()}/*", "moa.DoTask", task]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    *_, last = csv.DictReader(line for line in printed.splitlines() if line)
    seconds = float(last["evaluation time (cpu seconds)"])
    return Outcome(
        float(last["classifications correct (percent)"]) / 100, 1e6 * seconds / len(records)
    )


def _jars() -> Path:
    libs = _HERE / "libs"
    if not libs.exists():
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={libs}"]
        subprocess.run(["mvn", "-q", "-B", "-f", str(_HERE / "pom.xml"), *goal], check=True)
    return libs


def _as_arff(records: Sequence[JsonObject]) -> str:
    names = [*dict.fromkeys(name for own in records for name in own if name != "label"), "label"]
    lines = ["@relation stream"]
    columns = []
    for number, name in enumerate(names):
        values = [own.get(name) for own in records]
        if name == "label" or any(isinstance(value, str) for value in values):
            codes = {value: f"v{code}" for code, value in enumerate(dict.fromkeys(values))}
            lines.append(f"@attribute a{number} {{{','.join(codes.values())}}}")
            columns.append([codes[value] for value in values])
        else:
            lines.append(f"@attribute a{number} numeric")
            columns.append(["?" if value is None else repr(float(value)) for value in values])
    return "\n".join([*lines, "@data", *map(",".join, zip(*columns, strict=True))]) + "\n"
