"""Runs small pipelines that between them use every kernel, which leaves them all cached."""

import csv
import json
import logging
import tempfile
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.strings import Strings
from streamlearn.commands.run import run
from streamlearn.commands.session import Session
from streamlearn.connectors.kafka import chunks, whole_batches
from streamlearn.contracts.output import Output
from streamlearn.formats import avro_rows
from streamlearn.formats.avro_cells import CellReader
from streamlearn.formats.output_types import fields_of

log = logging.getLogger("streamlearn")


def _warm_up_kafka() -> None:
    whole_batches.warm_up()
    first = np.zeros(1, np.int64)
    chunks.default_ids(Strings.of(["topic:0:"]), first, first)


def _warm_up_avro() -> None:
    schema = {"type": "record", "fields": [{"name": "size", "type": "long"}]}
    body = Strings.of_bytes([b"\2"])
    CellReader(schema, {}, RecordLimits()).read(body.data, body.offsets[:-1], body.offsets[1:])
    output = Output(1, {"id": Coded.of(["a"]), "count": np.array([1]), "score": np.array([0.5])})
    avro_rows.messages(output, fields_of(output), b"")


def _warm_up_late_labels(rows: list[JsonObject]) -> None:
    transforms = [
        {"type": "window", "key": "color", "of": "label", "over": 5},
        {"type": "derive", "columns": {"shade": "'dark' if size > 5 else 'light'"}},
    ]
    label = {"column": "late", "positive": 1, "join": {}}
    session = Session(
        {"id": "id", "label": label, "transforms": transforms, "learners": ["winnow", "linear"]}
        | {"champion": {"metric": "roc_auc"}}
    )
    # Enough for the index of ids to grow, and for the champion to be challenged.
    session.push([rows[0] | {"id": -1}, {"id": -1, "late": 0}])
    session.push([row | {"id": number} for number, row in enumerate(20 * rows)])
    session.push([{"id": number, "late": number % 2} for number in range(100)])


def _warm_up_tables(rows: list[JsonObject]) -> None:
    window = {"type": "window", "key": "color", "of": "size", "over": "5s"}
    transforms = [
        {"type": "lookup", "table": "colors", "key": "color"},
        window | {"stats": ["median", "decayed_mean"]},
    ]
    tables = {"colors": {"key": "color", "time": "id", "keep": "1s"}}
    session = Session({"time": "id", "label": "y", "tables": tables, "transforms": transforms})
    # Enough for old rows to be let go.
    for start in (0, 10_000):
        session.push_rows(
            "colors", [{"id": start + n, "color": f"c{n % 30}", "n": n % 7} for n in range(9000)]
        )
        session.push(rows)


def _warm_up_bandits(rows: list[JsonObject]) -> None:
    session = Session({"task": "bandit", "label": "y", "bandit": {"simulate": True}})
    session.push(rows)
    session.predict(rows[0])
    session.summary()
    session.describe()
    label = {"column": "reward", "join": {"wait": 5, "otherwise": 0}}
    listed = {"task": "bandit", "id": "id", "bandit": {"actions": {"field": "offers"}}}
    offers = [{"id": "a", "price": 1}, {"id": "b", "price": 2}]
    session = Session(listed | {"label": label, "sinks": {"predictions": {"explain": 1}}})
    for row in rows:
        session.push([row | {"offers": offers}, {"id": row["id"], "reward": row["y"]}])


def warm_up() -> None:
    rows: list[JsonObject] = [
        {"id": n, "size": n * 7 % 11, "color": f"c{n % 3}", "note": f"a {n % 5}", "y": n % 2}
        for n in range(60)
    ]
    learners: list[Json] = [
        "winnow",
        "stump_boost",
        "tree_boost",
        "linear",
        {"type": "winnow", "name": "a", "variant": "classic"},
        {"type": "stump_boost", "name": "b", "variant": "classic", "refit_every": 10},
    ]
    common = {"id": "id", "features": {"columns": {"note": "text"}}, "batch": {"size": 20}}
    classify = common | {"label": {"column": "y", "delay": 3}, "learners": learners}
    wait = {"column": "y", "join": {"wait": "1s"}}
    regress: JsonObject = common | {"label": wait, "task": "regression", "time": "size"}
    regress["learners"] = ["tree_boost", "linear"]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "rows.csv")
        array = Path(folder, "rows.json")
        lines = Path(folder, "rows.jsonl")
        array.write_text(json.dumps(rows))
        lines.write_text("\n".join(map(json.dumps, rows)))
        with table.open("w", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([rows[0], *map(dict.values, rows)])
        sinks = {
            "predictions": {
                "type": "file",
                "path": Path(folder, "out"),
                "include": ["note"],
                "explain": 1,
            }
        }
        for path in (table, array, lines):
            run(classify | {"source": {"type": "file", "path": path}, "sinks": sinks})
        bounded = {"predictions": {"type": "file", "path": Path(folder, "out"), "interval": 0.9}}
        run(regress | {"source": {"type": "file", "path": array}, "sinks": bounded})
    labelled = Session(regress)
    for record in ({"id": 1, "size": 1}, {"id": 1, "y": 1}):
        labelled.push(record)
    window: JsonObject = {
        "type": "window",
        "key": "color",
        "of": "size",
        "over": "5s",
        "stats": "mean",
    }
    session = Session(classify | {"time": "id", "transforms": [window]})
    # Enough for the window to forget some.
    session.push(
        [row | {"id": number, "day": "5 Jan 2025"} for number, row in enumerate(20 * rows)]
    )
    session.predict(rows[0])
    for learner in Session(classify).learners.values():
        learner.learn_one({"size": 1.0}, True)
        learner.predict_one({"size": 1.0})
    _warm_up_late_labels(rows)
    _warm_up_tables(rows)
    _warm_up_bandits(rows)
    _warm_up_kafka()
    _warm_up_avro()
    log.info("The fast paths are compiled.")
