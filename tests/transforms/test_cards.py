"""From the raw card data, YAML alone finds fraud."""

import json

import numpy as np
import pandas
import pytest
import yaml
from sklearn.metrics import average_precision_score, roc_auc_score

import streamlearn
from tests.support import cli

BY_HAND = """
time: time
label: {column: label, positive: 1, delay: 7d}
transforms:
  - {type: window, key: customer, of: amount, over: [1d, 7d, 30d], stats: [count, mean]}
  - {type: window, key: terminal, of: label, over: [1d, 7d, 30d], stats: [count, rate]}
  - {type: derive, columns: {ratio: amount / customer_amount_mean_30d}}
features: {columns: {customer: ignore, terminal: ignore}}
learners: [linear, tree_boost]
champion: {metric: average_precision}
"""


@pytest.fixture(scope="module")
def last_week(data):
    """The rows that the Fraud Detection Handbook scores."""
    cards = pandas.read_csv(data / "cards.csv.gz", parse_dates=["time"])
    day = cards["day"] = cards["time"].dt.normalize()
    frauds = cards[(cards["label"] == 1) & (day >= "2018-07-25")]
    first_fraud = cards["customer"].map(frauds.groupby("customer")["day"].min())
    scored = cards[(day >= "2018-08-08") & ~(first_fraud <= day - pandas.Timedelta(days=8))]
    assert (len(scored), scored["label"].sum()) == (58_264, 385)
    return scored


def predictions_for(rows, path):
    lines = path.read_bytes().splitlines()
    return [json.loads(lines[number]) for number in rows.index]


def card_precision(rows):
    caught = set()
    shares = []
    for _, day in rows.groupby("day"):
        cards = day[~day["customer"].isin(caught)].groupby("customer")[["score", "label"]].max()
        top = cards.nlargest(100, "score")
        shares.append(top["label"].mean())
        caught |= set(top.index[top["label"] == 1])
    return np.mean(shares)


def test_init_alone_reaches_the_target(data, last_week, tmp_path):
    printed = cli("init", data / "cards.csv.gz", "--label", "label", "--delay", "7d").stdout
    (tmp_path / "cards.yaml").write_text(printed)
    columns = yaml.safe_load(printed)["features"]["columns"]
    assert columns == {"customer": "ignore", "terminal": "ignore", "amount": "number"}
    streamlearn.run(tmp_path / "cards.yaml")
    scores = [p["score"] for p in predictions_for(last_week, tmp_path / "out/predictions.jsonl")]
    precision = average_precision_score(last_week["label"], scores)
    print(f"average precision {precision:.3f}")
    assert precision >= 0.55


def test_tree_boost_matches_a_batch_model_and_is_what_is_published(data, last_week, tmp_path):
    source = {"type": "file", "path": data / "cards.csv.gz"}
    sinks = {"predictions": {"type": "file", "path": tmp_path / "out.jsonl", "learners": "all"}}
    streamlearn.run(yaml.safe_load(BY_HAND) | {"source": source, "sinks": sinks})
    found = predictions_for(last_week, tmp_path / "out.jsonl")
    rows = last_week.assign(score=[p["learners"]["tree_boost"]["score"] for p in found])
    area = roc_auc_score(rows["label"], rows["score"])
    precision = average_precision_score(rows["label"], rows["score"])
    published = average_precision_score(rows["label"], [p["score"] for p in found])
    print({"area": area, "precision": precision, "cards": card_precision(rows), "out": published})
    assert area >= 0.86 and precision >= 0.61 and card_precision(rows) >= 0.29
    assert published >= precision - 0.01
