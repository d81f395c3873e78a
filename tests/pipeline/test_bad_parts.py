"""One bad format, sink, learner or detector neither stops nor spoils the rest."""

import json
import random

import numpy as np
import pytest
from river import base

import streamlearn
from streamlearn import BatchClassifier, BatchResult, ConfigError, Format, StreamlearnError
from streamlearn.testing import MemorySink, MemorySource
from tests.support import LINEAR, ROLES, events, run, untimed, write_jsonl


class Touchy(Format):
    def decode(self, raw):
        record = json.loads(raw)
        return record | {"color": record["color"]}

    def encode(self, record):
        return b"%d" % (100 // (record["id"] - 7))


class TouchyInBulk(Touchy):
    def parse(self, data, starts, ends):
        assert all(b"color" in bytes(data[a:b]) for a, b in zip(starts, ends, strict=True))
        return super().parse(data, starts, ends)


def plugin_with(format):
    class Plugin:
        @streamlearn.hookimpl
        def streamlearn_formats(self):
            return [streamlearn.FormatSpec("touchy", format, [".touchy"])]

    return Plugin()


@pytest.mark.parametrize("format", [Touchy, TouchyInBulk])
def test_a_format_that_raises_anything_rejects_one_record(tmp_path, format):
    rows = events(20)
    del rows[11]["color"]
    found = run(write_jsonl(tmp_path / "e.touchy", rows), id="id", plugins=[plugin_with(format)])
    [letter] = found.dead_letters
    assert letter["position"].endswith(":12") and "Error" in letter["reason"]
    assert len(found.predictions) == 19


def test_a_format_that_cannot_write_one_prediction_writes_the_rest(tmp_path):
    letters, path = MemorySink(), tmp_path / "out.touchy"
    config = {"source": MemorySource(events(20)), "id": "id", "label": "y", "learners": ["winnow"]}
    sinks = {"predictions": {"type": "file", "path": path}, "dead_letters": letters}
    streamlearn.run(config | {"sinks": sinks, "plugins": [plugin_with(Touchy)]})
    assert len(path.read_bytes().splitlines()) == 19
    assert [letter["position"] for letter in letters.records] == ["record 7"]


class Refusing(MemorySink):
    def write(self, output):
        self.records += output.dicts()[1:]
        return {0: "it is too large"}


@pytest.mark.parametrize("roles", [["predictions"], ROLES])
def test_a_refusal_with_nowhere_to_go_is_a_warning(roles, caplog):
    sinks, config = {role: Refusing() for role in roles}, {"metrics": {"every": 10}}
    assert len(run(events(50), id="id", keep=sinks, **config).predictions) > 40
    assert "as for record 0: it is too large" in caplog.text
    with pytest.raises(StreamlearnError, match="record 0: it is too large"):
        run(events(50), id="id", keep=sinks, on_error="stop")


class Allergic(base.Classifier):
    """Half learns a blue record before it raises."""

    def __init__(self):
        self.seen = 0

    def learn_one(self, x, y):
        self.seen += 1
        if x["color"] == "blue":
            raise KeyError("blue")

    def predict_proba_one(self, x):
        return {True: 1 / (2 + self.seen), False: 1 - 1 / (2 + self.seen) / (x["size"] < 16)}


class AllergicInBulk(BatchClassifier):
    seen = 0

    def step(self, batch):
        seen = self.seen + np.cumsum(batch.learn) - batch.learn
        self.seen += batch.learn.sum()
        if any(x["color"] == "blue" for x in batch.dicts()):
            raise KeyError("blue")
        return BatchResult(np.column_stack([1 / (2 + seen)] * len(self.classes)))


@pytest.mark.parametrize("learner", [Allergic(), AllergicInBulk()], ids=["per record", "in bulk"])
def test_a_learner_that_raises_is_counted_and_the_others_go_on(learner, tmp_path, caplog):
    rows, results = events(200), []
    config = {"id": "id", "learners": ["winnow", {"type": learner, "name": "odd"}]}
    config |= {"extras": {"learners": "all"}, "metrics": {"every": 30}}
    for size in (1, 7, 1000):
        sinks = {role: MemorySink() for role in ROLES}
        for count in (120, 200) if size == 7 else (200,):
            found = run(
                rows[:count], batch={"size": size}, state=tmp_path / str(size), keep=sinks, **config
            )
        results.append((found.predictions, found.metrics, untimed(found.summary)))
    assert results[0] == results[1] == results[2]
    cards = found.summary["learners"]
    assert cards["odd"]["failures"] >= sum(row["color"] == "blue" for row in rows[5:]) > 30
    assert cards["winnow"]["mistakes"] == run(rows, id="id").summary["published"]["mistakes"]
    assert "'odd' failed on record" in caplog.text


@pytest.mark.parametrize("count", [40, 2000])
def test_a_river_model_that_cannot_work_stops_the_run_only_if_alone(count):
    rows = [row | {"y": row["size"] * 2} for row in events(count)]
    broken = {"type": "river", "name": "raw", "model": "linear_model.PARegressor", "input": "raw"}
    line = {"type": "river", "model": "linear_model.LinearRegression"}
    found = run(rows, id="id", task="regression", learners=[broken, line])
    assert found.summary["learners"]["raw"]["failures"] and len(found.predictions) == count
    with pytest.raises(StreamlearnError, match=r"No learner works.*'raw' failed on record"):
        run(rows, id="id", task="regression", learners=[broken])


def test_a_third_class_costs_a_binary_learner_only_its_own_rows():
    rows = events(300)
    rows[100]["y"] = "eggs"
    cards = run(rows, id="id", learners=[LINEAR, "winnow"]).summary["learners"]
    assert cards["linear"]["failures"] == 1 and cards["linear"]["accuracy"] > 0.6


@pytest.mark.parametrize("place", [0, 150, None])
def test_a_wild_number_on_its_way_to_a_tree_gets_a_warning(place, caplog):
    rows = events(300)
    if place is not None:
        rows[place]["size"] = 5e19
    run(rows, id="id", learners=[{"type": "river", "model": "tree.HoeffdingTreeClassifier"}])
    assert ("'size' has held 5e+19" in caplog.text) == (place is not None)


def test_nearest_neighbours_are_seeded():
    learners = [{"type": "river", "model": "neighbors.KNNClassifier"}]
    models = [
        streamlearn.Session({"label": "y", "learners": learners}).learners["river"] for _ in "ab"
    ]
    assert models[0]._nn._rng.random() == models[1]._nn._rng.random()


class Scripted(base.Classifier):
    """Is as wrong as each record tells it to be."""

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {True: float(not x["err"]), False: float(x["err"])}


@pytest.mark.parametrize(
    ("detector", "params"),
    [
        ("ADWIN", {}),
        ("PageHinkley", {}),
        ("KSWIN", {"alpha": 0.0001}),
        ("binary.DDM", {}),
        ("binary.FHDDM", {}),
        ("binary.HDDMA", {"two_sided_test": True}),
        ("binary.HDDMW", {"two_sided_test": True}),
    ],
)
def test_only_rising_errors_reset_a_learner(detector, params):
    def resets(first, second):
        rates = [first] * 600 + [second] * 400
        rows = [{"err": n % 20 < 20 * rate, "y": True} for n, rate in enumerate(rates)]
        drift = {"detector": detector, "params": params, "reset": True}
        label = {"column": "y", "positive": True, "classes": [False, True]}
        found = run(rows, label=label, learners=[{"type": Scripted(), "drift": drift}])
        return [
            r["scored"]
            for r in found.metrics
            if r["kind"] == "drift" and r["reset"] and r["scored"] > 600
        ]

    assert resets(0.95, 0.05) == []
    assert resets(0.05, 0.95)[0] < 800


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"champion": {"metric": "log_loss"}},
            "log_loss needs probabilities, and 'odd' gives none",
        ),
        ({"label": {"column": "y", "positive": "spam", "threshold": 0.2}}, "no learner gives any"),
    ],
)
def test_what_needs_probabilities_is_refused_without_them(config, message):
    class Blunt(base.Classifier):
        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return True

    with pytest.raises(ConfigError, match=message):
        run([], learners=[{"type": Blunt(), "name": "odd"}], **config)


def test_a_binary_detector_is_refused_for_a_regression():
    line = {"type": "river", "model": "linear_model.LinearRegression", "drift": "binary.DDM"}
    with pytest.raises(ConfigError, match="only right or wrong"):
        run([], task="regression", learners=[line])


@pytest.mark.parametrize("count", [700, 20_000])
def test_an_id_used_as_the_label_is_an_error(count):
    with pytest.raises(StreamlearnError, match="If it is an id"):
        run(events(count), label="id")


def test_reports_on_many_classes_stay_small():
    draw = random.Random(0)
    rows = [{"color": "red", "y": f"class-{draw.randrange(150)}"} for _ in range(3000)]
    found = run(rows)
    assert max(len(json.dumps(record)) for record in found.metrics) < 200_000
    assert len(found.summary["published"]["confusion"]["class-0"]) == 150


def test_a_wide_file_gets_no_false_warning(caplog):
    rows = [{**{f"c{n}": 1 for n in range(1200)}, "y": "a"}] * 3
    run(rows, features={"columns": {"c1100": "number"}})
    assert "No record so far" not in caplog.text
