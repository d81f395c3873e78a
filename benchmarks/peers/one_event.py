"""Pushes the reference job's events through a warm Session, one at a time.

It uses only the public API, so that it runs under an earlier release too.
"""

import cProfile
import csv
import json
import time
from pathlib import Path

import yaml

import streamlearn

_WARM_UP = 150_000
"""Two weeks' worth, so that the windows are full and earlier events' waits are ending."""
_MEASURED = 2000


def _records() -> list[dict[str, str]]:
    with open("payments.csv") as payments, open("chargebacks.csv") as chargebacks:
        labels = [row | {"outcome": "fraud"} for row in csv.DictReader(chargebacks)]
        return sorted([*csv.DictReader(payments), *labels], key=lambda record: record["time"])


def main() -> None:
    config = yaml.safe_load(Path("job.yaml").read_text())
    del config["source"], config["state"], config["label"]["join"]["source"]
    session = streamlearn.Session(config | {"sinks": {"predictions": {"explain": 3}}})
    records = _records()
    session.push(records[:_WARM_UP])
    began = time.perf_counter()
    for record in records[_WARM_UP : _WARM_UP + _MEASURED]:
        session.push(record)
    seconds = time.perf_counter() - began
    with cProfile.Profile() as profile:
        for record in records[_WARM_UP + _MEASURED : _WARM_UP + 2 * _MEASURED]:
            session.push(record)
    calls = sum(entry.callcount for entry in profile.getstats())
    print(json.dumps({"seconds": seconds / _MEASURED, "calls": calls / _MEASURED}))


if __name__ == "__main__":
    main()
