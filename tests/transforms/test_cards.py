"""From the raw card data, YAML alone finds fraud."""

import pytest
import yaml
from sklearn.metrics import average_precision_score, roc_auc_score

import streamlearn
from tests.support import cli
from tests.transforms import handbook
from tests.transforms.handbook import BY_HAND, card_precision, predictions_for


@pytest.fixture(scope="module")
def last_week(data):
    return handbook.last_week(data)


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
