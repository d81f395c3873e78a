"""Small made-up jobs that between them call every kernel, and so get each compiled."""

import csv
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.strings import Strings
from streamlearn.commands.run import run
from streamlearn.commands.session import Session
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.output import Output
from streamlearn.formats import avro_rows
from streamlearn.formats.avro_cells import CellReader
from streamlearn.formats.output_types import fields_of
from streamlearn.formats.render.lines import csv_lines, json_lines

_ROWS: list[JsonObject] = [
    {"id": n, "size": n * 7 % 11, "color": f"c{n % 3}", "note": f"a {n % 5}", "y": n % 2}
    for n in range(60)
]
# Enough for an index to grow, a window to forget, and the champion to be challenged.
_MANY_ROWS = [row | {"id": number} for number, row in enumerate(20 * _ROWS)]
_OUTPUT = Output(1, {"id": Coded.of(["a"]), "count": np.array([1]), "score": np.array([0.5])})
_EXPLAINED = {"predictions": {"explain": 1}}
_WINDOW = {"type": "window", "key": "color", "of": "size", "over": "5s", "stats": "mean"}
_CLASSIC: list[Json] = [
    {"type": "winnow", "name": "a", "variant": "classic"},
    {"type": "stump_boost", "name": "b", "variant": "classic", "refit_every": 10},
]


def _learners(learners: list[str]) -> None:
    """Outside a pipeline, so that none of this waits for the kernels that read."""
    for name in learners:
        learner = Session({"label": "y", "learners": [name]}).learners[name]
        for row in _ROWS:
            batch = Batch.of_record({"size": float(row["size"]), row["color"]: True})
            label = np.array([row["y"]], np.int32)
            learner.predict_learn_batch(
                batch.changed(learn=batch.predict, labels=label, classes=(False, True))
            )


def _lines(learners: list[str]) -> None:
    json_lines(_OUTPUT)


def _predictions(learners: list[str]) -> None:
    """It asks first, with no number to bin, which is the shortest way to the output's kernels."""
    label = {"column": "y", "classes": [0, 1], "positive": 1}
    session = Session({"label": label, "learners": learners, "sinks": _EXPLAINED})
    session.predict({"color": "c0"})
    session.push(_ROWS)
    session.summary()
    session.predict(_ROWS[0])
    session.push([row | {"day": "2025-01-05"} for row in _ROWS])


def _late_labels(learners: list[str]) -> None:
    label = {"column": "late", "positive": 1, "join": {}}
    session = Session(
        {"id": "id", "label": label, "learners": [*learners, *_twin_of(learners)]}
        | {"champion": {"metric": "roc_auc"}}
    )
    session.push([_ROWS[0] | {"id": -1}, {"id": -1, "late": 0}])
    session.push(_MANY_ROWS)
    session.push([{"id": number, "late": number % 2} for number in range(100)])


def _twin_of(learners: list[str]) -> list[Json]:
    """A champion needs a challenger."""
    return [{"type": learners[0], "name": "twin"}]


def _transforms(learners: list[str]) -> None:
    transforms = [
        _WINDOW,
        {"type": "window", "key": "color", "of": "label", "over": 5},
        {"type": "derive", "columns": {"shade": "'dark' if size > 5 else 'light'"}},
    ]
    label = {"column": "y", "positive": 1, "delay": 3}
    session = Session(
        {"id": "id", "time": "id", "label": label, "transforms": transforms, "learners": learners}
    )
    session.predict(_ROWS[0])
    session.push([row | {"day": "5 Jan 2025"} for row in _MANY_ROWS])
    session.predict(_ROWS[0])


def _tables(learners: list[str]) -> None:
    transforms = [
        {"type": "lookup", "table": "colors", "key": "color"},
        _WINDOW | {"stats": ["median", "decayed_mean"]},
    ]
    tables = {"colors": {"key": "color", "time": "id", "keep": "1s"}}
    config = {"time": "id", "label": "y", "tables": tables, "transforms": transforms}
    session = Session(config | {"learners": learners})
    # Enough for old rows to be let go.
    for start in (0, 10_000):
        session.push_rows(
            "colors", [{"id": start + n, "color": f"c{n % 30}", "n": n % 7} for n in range(9000)]
        )
        session.push(_ROWS)


def _bandits(learners: list[str]) -> None:
    bandit = {"task": "bandit", "learners": [each for each in learners if each != "winnow"]}
    session = Session(bandit | {"label": "y", "bandit": {"simulate": True}})
    session.push(_ROWS)
    session.predict(_ROWS[0])
    session.summary()
    session.describe()
    label = {"column": "reward", "join": {"wait": 5, "otherwise": 0}}
    listed = bandit | {"id": "id", "bandit": {"actions": {"field": "offers"}}}
    offers = [{"id": "a", "price": 1}, {"id": "b", "price": 2}]
    session = Session(listed | {"label": label, "sinks": _EXPLAINED})
    for row in _ROWS:
        session.push([row | {"offers": offers}, {"id": row["id"], "reward": row["y"]}])


def _kafka(learners: list[str]) -> None:
    # Here, so that other jobs do not wait for the client to be imported.
    from streamlearn.connectors.kafka import chunks, whole_batches

    whole_batches.warm_up()
    first = np.zeros(1, np.int64)
    chunks.default_ids(Strings.of(["topic:0:"]), first, first)


def _avro(learners: list[str]) -> None:
    schema = {"type": "record", "fields": [{"name": "size", "type": "long"}]}
    body = Strings.of_bytes([b"\2"])
    CellReader(schema, {}, RecordLimits()).read(body.data, body.offsets[:-1], body.offsets[1:])
    avro_rows.messages(_OUTPUT, fields_of(_OUTPUT), b"")


def _the_rest(learners: list[str]) -> None:
    """Each kind of file, free text, the classic variants, and a regression with intervals."""
    common = {"id": "id", "features": {"columns": {"note": "text"}}, "batch": {"size": 20}}
    classify = common | {"label": {"column": "y", "delay": 3}, "learners": [*learners, *_CLASSIC]}
    wait = {"column": "y", "join": {"wait": "1s"}}
    regress: JsonObject = common | {"label": wait, "task": "regression", "time": "size"}
    with tempfile.TemporaryDirectory() as folder:
        table, array, lines = (Path(folder, f"rows.{end}") for end in ("csv", "json", "jsonl"))
        array.write_text(json.dumps(_ROWS))
        lines.write_text("\n".join(map(json.dumps, _ROWS)))
        with table.open("w", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([_ROWS[0], *map(dict.values, _ROWS)])
        sink = {"type": "file", "path": Path(folder, "out")}
        explained = {"predictions": sink | {"include": ["note"], "explain": 1}}
        for path in (table, array, lines):
            run(classify | {"source": {"type": "file", "path": path}, "sinks": explained})
        bounded = {"predictions": sink | {"interval": 0.9}}
        run(regress | {"source": {"type": "file", "path": array}, "sinks": bounded})
    csv_lines(_OUTPUT, ",")
    labelled = Session(regress)
    for record in ({"id": 1, "size": 1}, {"id": 1, "y": 1}):
        labelled.push(record)
    for learner in Session(classify).learners.values():
        learner.learn_one({"size": 1.0}, True)
        learner.predict_one({"size": 1.0})


JOBS: dict[str, Callable[[list[str]], None]] = {
    "learners": _learners,
    "lines": _lines,
    "kafka": _kafka,
    "avro": _avro,
    "transforms": _transforms,
    "predictions": _predictions,
    "late labels": _late_labels,
    "tables": _tables,
    "bandits": _bandits,
    "the rest": _the_rest,
}
"""Each takes the types of some built-in learners."""
