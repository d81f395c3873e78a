"""Frames, features, importances and curves from a `Session`."""

import numpy as np
import pandas
import polars
import pyarrow
import pytest

import streamlearn
from tests.support import events, read_jsonl, run, write_csv, write_jsonl

CONFIG = {
    "label": {"column": "y", "positive": "fraud"},
    "time": "at",
    "features": {"columns": {"card": "ignore"}},
    "transforms": [
        {"type": "window", "key": "card", "of": "amount", "over": 20, "stats": "mean"},
        {
            "type": "derive",
            "columns": {"ratio": "amount / card_amount_mean_20", "twice": "2 * noise"},
        },
    ],
}


def payments(count):
    """Fraud is a payment far above its card's usual amount."""
    draw = np.random.default_rng(0)
    card, is_fraud = draw.integers(0, 30, count), draw.random(count) < 0.05
    return pandas.DataFrame(
        {
            "at": pandas.date_range("2025-03-01", periods=count, freq="10min"),
            "card": card,
            "amount": 1.3**card * draw.uniform(1, 2, count) * np.where(is_fraud, 6, 1),
            "noise": draw.normal(size=count),
            "y": np.where(is_fraud, "fraud", "ok"),
        }
    )


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist])
def test_a_frame_gets_a_frame_of_its_kind(make):
    config = {"label": "y", "id": "id", "sinks": {"predictions": {"include": "size", "explain": 2}}}
    rows, session, plain = events(300), streamlearn.Session(config), streamlearn.Session(config)
    for method in ("push", "predict"):
        frame, dicts = getattr(session, method)(make(rows)), getattr(plain, method)(rows)
        assert type(frame) is type(session.features()) is type(make(rows))
        table = pyarrow.table(
            frame[["prediction", "fields.size"]] if make is pandas.DataFrame else frame
        ).to_pydict()
        assert table["prediction"] == [each["prediction"] for each in dicts]
        assert table["fields.size"] == [row["size"] for row in rows]
    assert len(session.push(make(rows)[:0])) == 0


def test_predictions_keep_the_index_of_their_rows_around_a_rejected_one():
    session = streamlearn.Session({"label": "y", "features": {"columns": {"size": "number"}}})
    session.push(events(50))
    frame = pandas.DataFrame({"size": [1, "large", 3], "y": "ham"}, index=["a", "b", "c"])
    for method in (session.push, session.predict):
        assert list(method(frame).index) == ["a", "c"] and len(session.rejected) == 1
        assert session.features()["size"].to_dict() == {"a": 1, "c": 3}


def test_the_features_are_those_of_each_event_when_it_came():
    frame, session = payments(500), streamlearn.Session(CONFIG | {"batch": {"size": 64}})
    session.push(frame)
    features = session.features()
    means = frame.groupby("card").amount.transform(lambda x: x.shift().rolling(20, 1).mean())
    assert set(features) == {"amount", "noise", "card_amount_mean_20", "ratio", "twice"}
    assert np.allclose(features.card_amount_mean_20, means, equal_nan=True)


def test_importances_by_column_and_by_input():
    session = streamlearn.Session(CONFIG)
    with pytest.raises(streamlearn.StreamlearnError, match="Push some first"):
        session.importances()
    session.push(payments(6000))
    before = session.summary()
    by_column, by_input = session.importances(), session.importances(by="input")
    assert next(iter(by_column)) == "ratio" and by_column["ratio"] > 0.5
    assert set(list(by_input)[:2]) == {"amount", "card"} and by_input.get("noise", 0) < 0.15
    assert sum(by_column.values()) == pytest.approx(1) == sum(by_input.values())
    assert session.summary() == before


def test_the_curves_are_data():
    frame, session = payments(6000), streamlearn.Session(CONFIG)
    scores = session.push(frame)
    curves = pandas.DataFrame(session.curves())
    assert set(curves.metric) == {"average_precision", "precision", "recall", "alert_rate"}
    recall = curves.query("metric == 'recall' and name == 'published'")
    start, end = recall.events.iloc[-4], recall.events.iloc[-1]
    frauds = scores[start:end].query("label == 'fraud'")
    assert recall.value.iloc[-1] == pytest.approx((frauds.prediction == "fraud").mean())
    gap = recall.time.iloc[-1].tz_localize(None) - frame["at"][end - 1]
    assert abs(gap) < pandas.Timedelta("2h")


def test_a_star_includes_every_field_and_derived_column(tmp_path):
    rows = events(40)
    config = {
        "transforms": [{"type": "derive", "columns": {"half": "size / 2"}}],
        "features": {"columns": {"color": "ignore"}},
    }
    source = {"type": "file", "path": str(write_csv(tmp_path / "in.csv", rows))}
    sink = {"type": "file", "path": str(tmp_path / "out.csv"), "include": ["*"]}
    streamlearn.run(config | {"source": source, "label": "y", "sinks": {"predictions": sink}})
    written = pandas.read_csv(tmp_path / "out.csv").filter(like="fields.")
    expected = [{f"fields.{k}": v for k, v in (r | {"half": r["size"] / 2}).items()} for r in rows]
    assert written.to_dict("records") == expected

    rows[25] |= {"extra": {"tags": ["a", "b"]}}
    path = write_jsonl(tmp_path / "in.jsonl", rows)
    for size in (1, 100):
        done = run(path, extras={"include": "*"}, batch={"size": size}, **config)
        fields = [each["fields"] for each in done.predictions]
        assert fields[24] == read_jsonl(path)[24] | {"half": rows[24]["size"] / 2}
        assert fields[25]["extra.tags"] == ["a", "b"]
