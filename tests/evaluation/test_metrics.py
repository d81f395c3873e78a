import random

import pytest
from sklearn import metrics as reference

from tests.support import LINEAR, events, run

SPAM = {"column": "y", "positive": "spam", "classes": ["ham", "spam"]}


def test_binary_metrics_equal_scikit_learns_overall_and_over_the_window():
    found = run(events(3000), id="id", label=SPAM, learners=[LINEAR], metrics={"window": 500})
    card = found.summary["learners"]["linear"]
    for figures, rows in ((card, found.predictions), (card["window"], found.predictions[-500:])):
        actual, predicted = (
            [row[key] == "spam" for row in rows] for key in ("label", "prediction")
        )
        scores = [row["score"] for row in rows]
        exact = {
            "accuracy": reference.accuracy_score(actual, predicted),
            "kappa": reference.cohen_kappa_score(actual, predicted),
            "precision": reference.precision_score(actual, predicted),
            "recall": reference.recall_score(actual, predicted),
            "f1": reference.f1_score(actual, predicted),
            "log_loss": reference.log_loss(actual, scores),
        }
        assert {key: figures[key] for key in exact} == pytest.approx(exact, rel=1e-9)
        assert figures["roc_auc"] == pytest.approx(
            reference.roc_auc_score(actual, scores), abs=1e-3
        )
        precision = reference.average_precision_score(actual, scores)
        assert figures["average_precision"] == pytest.approx(precision, abs=3e-3)
        matrix = [list(row.values()) for row in figures["confusion"].values()]
        assert matrix == reference.confusion_matrix(actual, predicted).tolist()


def test_multiclass_metrics_leave_out_the_event_before_the_first_label():
    found = run(events(500), id="id", label="color")
    card, names = found.summary["learners"]["winnow"], ["red", "green", "blue"]
    actual, predicted = (
        [str(p[key]) for p in found.predictions[1:]] for key in ("label", "prediction")
    )
    expected = reference.precision_recall_fscore_support(
        actual, predicted, labels=names, zero_division=0
    )
    for name, figures in zip(names, zip(*expected, strict=True), strict=True):
        assert list(card["classes"][name].values()) == pytest.approx(figures)
    assert card["kappa"] == pytest.approx(reference.cohen_kappa_score(actual, predicted))
    assert card["accuracy"] == pytest.approx(reference.accuracy_score(actual, predicted))
    assert (card["abstained"], card["roc_auc"]) == (1, None)


def test_a_report_is_the_summary_of_the_stream_so_far():
    rows = events(250)
    reports = run(rows, id="id", metrics={"every": 100}).metrics
    summary = run(rows[:200], id="id").summary
    del summary["seconds"], summary["records_per_second"], summary["learners"]["winnow"]["seconds"]
    assert [report["read"] for report in reports] == [100, 200]
    assert summary.pop("rejections") == summary.pop("leaks") == []
    assert summary.pop("recent")[0]["events"] == 199 and summary.pop("rare_class") is None
    health = summary.pop("health")
    assert reports[1] == {"kind": "report", **summary}
    detailed = run(rows, id="id", metrics={"every": 100, "detail": True}).metrics
    assert detailed[1] == reports[1] | {"health": health}


def test_threshold_top_and_all_learners():
    extras = {"top": 2, "learners": "all", "include": ["color", "absent"]}
    config = {"label": SPAM | {"threshold": 0.9}, "learners": ["winnow", LINEAR], "extras": extras}
    rows = events(300)
    for row, found in zip(rows[1:], run(rows, id="id", **config).predictions[1:], strict=True):
        for answer in (found, *found["learners"].values()):
            assert (answer["prediction"] == "spam") == (answer["score"] >= 0.9)
        assert found["learners"][found["learner"]]["score"] == found["score"]
        assert found["fields"] == {"color": row["color"], "absent": None}
        first, second = found["top"]
        assert first["probability"] == pytest.approx(1 - second["probability"])
        assert (first["class"] == "spam") == (found["score"] > 0.5)


class Always:
    _multiclass = True

    def __init__(self, answer):
        self.answer = answer

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return self.answer


class AlwaysSure(Always):
    def predict_proba_one(self, x):
        return {self.answer: 1.0}


def test_a_learner_without_probabilities_and_a_class_that_is_never_predicted(caplog):
    found = run(events(200), id="id", learners=[Always("ham")])
    assert {p["probability"] for p in found.predictions} == {None}
    assert found.summary["learners"]["Always"]["log_loss"] is None
    assert "never predicted the class 'spam'" in caplog.text


def test_the_champion_follows_the_best_learner():
    """Boosting learns a staircase better, and nearest neighbours an interaction."""
    draw, rows = random.Random(0), []
    for number in range(12_000):
        a, b, c = draw.random(), draw.choice("pq"), draw.choice("rs")
        y = int(a * 8) % 2 == 0 if number < 6000 else (b == "p") == (c == "r")
        rows.append({"a": a, "b": b, "c": c, "y": y})
    neighbours = {"type": "river", "name": "near", "model": "neighbors.KNNClassifier"}
    neighbours["params"] = {
        "engine": {"model": "neighbors.LazySearch", "params": {"window_size": 40}}
    }
    found = run(rows, learners=[neighbours, "stump_boost"])
    accuracies = [card["accuracy"] for card in found.summary["learners"].values()]
    assert found.summary["published"]["accuracy"] > max(accuracies) + 0.05
    changes = [record for record in found.metrics if record["kind"] == "champion"]
    assert len(changes) < 8 and changes[-1]["learner"] == "near"
    assert [p["learner"] for p in found.predictions[changes[-1]["read"] - 1 :][:2]] == [
        "stump_boost",
        "near",
    ]


def test_the_default_metric_does_not_crown_a_learner_that_ignores_the_rare_class():
    draw = random.Random(0)
    kinds = [draw.randrange(40) for _ in range(8000)]
    rows = [{"k": f"k{k}", "y": "bad" if k == 0 and draw.random() < 0.4 else "ok"} for k in kinds]
    learners = [Always("ok"), {"type": "stump_boost", "class_weight": "balanced"}]
    assert run(rows, learners=learners).summary["champion"] == "stump_boost"
    assert (
        run(rows, learners=learners, champion={"metric": "accuracy"}).summary["champion"]
        == "Always"
    )


@pytest.mark.parametrize("metric", ["kappa", "accuracy", "balanced_accuracy", "f1", "log_loss"])
def test_every_metric_picks_the_better_learner_unless_one_is_pinned(metric):
    config = {"id": "id", "label": SPAM, "learners": [AlwaysSure("ham"), "winnow"]}
    assert run(events(400), champion={"metric": metric}, **config).summary["champion"] == "winnow"
    pinned = run(events(400), champion={"metric": metric, "pin": "AlwaysSure"}, **config)
    assert {p["learner"] for p in pinned.predictions} == {"AlwaysSure"}


def test_a_drift_is_published_and_can_reset_the_learner():
    rows = events(6000)
    for row in rows[4000:]:
        row["y"] = "ham" if row["y"] == "spam" else "spam"
    bayes = {"type": "river", "model": "naive_bayes.MultinomialNB"}
    learners = [
        bayes | {"name": "kept", "drift": True},
        bayes | {"name": "reset", "drift": {"reset": True}},
    ]
    found = run(rows, id="id", learners=learners)
    resets = [m for m in found.metrics if m["kind"] == "drift" and m["reset"]]
    assert {m["learner"] for m in resets} == {"reset"} and 4000 < resets[0]["read"] < 4200
    assert any(m["kind"] == "drift" and m["learner"] == "kept" for m in found.metrics)
    recent = {name: card["window"]["accuracy"] for name, card in found.summary["learners"].items()}
    assert recent["reset"] > 0.85 > 0.5 > recent["kept"]
