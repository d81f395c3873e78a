"""The card data's windows, and the Fraud Detection Handbook's way of scoring it."""

import json

import numpy as np
import pandas
from sklearn.metrics import average_precision_score, roc_auc_score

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


def last_week(data):
    """The rows that are scored."""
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


def figures(rows):
    """ROC AUC, average precision and card precision."""
    pair = rows["label"], rows["score"]
    return roc_auc_score(*pair), average_precision_score(*pair), card_precision(rows)
