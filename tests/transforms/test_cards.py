"""From the raw card data, the config that `init` prints finds fraud."""

import pandas
import yaml
from sklearn.metrics import average_precision_score

import streamlearn
from tests.support import cli


def test_init_alone_reaches_the_target(data, tmp_path):
    printed = cli("init", data / "cards.csv.gz", "--label", "label", "--delay", "7d").stdout
    (tmp_path / "cards.yaml").write_text(printed)
    columns = yaml.safe_load(printed)["features"]["columns"]
    assert columns == {"customer": "ignore", "terminal": "ignore", "amount": "number"}
    streamlearn.run(tmp_path / "cards.yaml")

    cards = pandas.read_csv(data / "cards.csv.gz", parse_dates=["time"])
    cards["score"] = pandas.read_json(tmp_path / "out/predictions.jsonl", lines=True)["score"]
    day = cards["time"].dt.normalize()
    frauds = cards[(cards["label"] == 1) & (day >= "2018-07-25")]
    first_fraud = cards["customer"].map(frauds.groupby("customer")["time"].min().dt.normalize())
    is_blocked = first_fraud <= day - pandas.Timedelta(days=8)
    scored = cards[(day >= "2018-08-08") & ~is_blocked]
    assert (len(scored), scored["label"].sum()) == (58_264, 385)
    precision = average_precision_score(scored["label"], scored["score"])
    print(f"average precision {precision:.3f}")
    assert precision >= 0.55
