"""Alert rates, weights, champions chosen on evidence, and the tables in a summary."""

import random

import numpy as np
import pytest
from sklearn import metrics

import streamlearn
from streamlearn.testing import MemorySink, MemorySource
from tests.support import ROLES, events, run

RARE = {"column": "y", "positive": 1}


class Echo:
    """Its score is a field of the record."""

    def __init__(self, field):
        self.field = field

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.field] > 0.5

    def predict_proba_one(self, x):
        return {False: 1 - x[self.field], True: x[self.field]}


def echo(field):
    return {"type": Echo(field), "name": field}


def scored(count):
    """`true` is calibrated, `twin` is as good but for a little noise, and `poor` is much worse."""
    draw = np.random.default_rng(0)
    log_odds = draw.normal(-6, 2, count)
    noises = {"true": 0, "twin": 0.2, "poor": 3}
    columns = {
        name: 1 / (1 + np.exp(-log_odds - draw.normal(0, noise, count)))
        for name, noise in noises.items()
    }
    columns["y"] = (draw.random(count) < columns["true"]).astype(int)
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


@pytest.mark.parametrize(
    "champion",
    [
        {"metric": "average_precision"},
        {"metric": "roc_auc"},
        {"metric": "log_loss", "evidence": 2, "window": 5000},
    ],
    ids=str,
)
def test_the_champion_changes_on_evidence_and_not_on_noise(champion):
    learners = [echo("poor"), echo("twin"), echo("true")]
    found = run(scored(20_000), label=RARE, learners=learners, champion=champion)
    changes = [record for record in found.metrics if record["kind"] == "champion"]
    assert 1 <= len(changes) <= 2 and changes[0]["previous"] == "poor" != found.summary["champion"]
    assert changes[0]["metric"] == champion["metric"] and changes[0]["scored"] < 10_000


def test_an_alert_rate_flags_that_share_and_follows_a_shift_in_the_scores():
    rows = scored(30_000)
    for row in rows[10_000:]:
        row["true"] **= 0.5
    found = run(rows, label=RARE | {"alert_rate": 0.02}, learners=[echo("true")])
    flags = [p["prediction"] == 1 for p in found.predictions]
    assert np.mean(flags[2000:10_000]) == pytest.approx(0.02, abs=0.005)
    assert np.mean(flags[16_000:]) == pytest.approx(0.02, abs=0.005)


def test_equal_scores_raise_no_alerts():
    rows = [{"same": 0.01, "y": int(n % 50 == 1)} for n in range(500)]
    found = run(rows, label=RARE | {"alert_rate": 0.05}, learners=[echo("same")])
    assert all(p["prediction"] != 1 for p in found.predictions)


def test_the_tables_agree_with_the_predictions():
    rows = scored(20_000)
    found = run(
        rows, label=RARE, learners=[echo("true")], metrics={"every": 20_000, "detail": True}
    )
    card = found.summary["published"]
    after_warm_up = sum(row["events"] for row in card["calibration"])
    assert 10_000 <= after_warm_up <= 15_000
    rows = rows[-after_warm_up:]
    scores, labels = (np.array([row[key] for row in rows]) for key in ("true", "y"))
    assert sorted(row["is_in_force"] for row in card["thresholds"]) == [False] * 10 + [True]
    for row in card["thresholds"]:
        flagged = scores >= row["threshold"]
        assert row["alerts"] == flagged.sum()
        assert row["precision"] == pytest.approx(metrics.precision_score(labels, flagged))
        assert row["recall"] == pytest.approx(metrics.recall_score(labels, flagged))
    for row in card["calibration"]:
        inside = (scores >= row["from"]) & (scores < row["to"])
        assert row["mean_score"] == pytest.approx(scores[inside].mean(), rel=0.03)
        assert row["positive_share"] == pytest.approx(labels[inside].mean(), abs=0.02)
    to_choose_from = [row for row in card["thresholds"] if not row["is_in_force"]]
    assert found.metrics[-1]["published"]["thresholds"] == to_choose_from


@pytest.mark.parametrize(
    "learner",
    [
        "tree_boost",
        "stump_boost",
        "linear",
        {"type": "river", "model": "tree.HoeffdingTreeClassifier"},
    ],
    ids=str,
)
def test_weights_tip_the_balance_and_are_no_feature(learner):
    draw = random.Random(0)
    rows = [
        {"kind": "a", "y": (y := int(draw.random() < 0.3)), "w": 9 if y else 1} for _ in range(3000)
    ]
    found = run(
        rows, label=RARE | {"delay": 20}, weight="w", learners=[learner], batch={"size": 16}
    )
    for label in (0, 1):
        scores = [
            p["score"]
            for p, row in zip(found.predictions[2000:], rows[2000:], strict=True)
            if row["y"] == label
        ]
        assert np.mean(scores) == pytest.approx(2.7 / 3.4, abs=0.08)


def test_a_weight_of_zero_teaches_nothing_and_a_bad_one_is_rejected():
    rows = [row | {"w": 1} for row in events(300)]
    lies = [row | {"w": 0, "y": "spam", "size": 500} for row in events(200, seed=1)]
    config = {
        "id": "id",
        "weight": "w",
        "learners": ["linear", "tree_boost"],
        "champion": {"pin": "linear"},
    }
    bad = [rows[0] | {"w": -1}, rows[0] | {"w": "heavy"}]
    plain = run(rows, **config).predictions[-1]
    mixed = run(rows[:100] + lies + bad + rows[100:], **config)
    assert mixed.predictions[-1]["probability"] == plain["probability"]
    assert ["cannot be a weight" in letter["reason"] for letter in mixed.dead_letters] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"weight": "w"}, "'winnow' cannot weigh"),
        ({"weight": "y", "learners": ["linear"]}, "cannot be the label"),
        ({"label": {"column": "y", "alert_rate": 0.1}}, "needs label.positive"),
        ({"label": RARE | {"alert_rate": 0.1, "threshold": 0.2}}, "Remove one"),
        ({"champion": {"metric": "roc_auc"}}, "needs label.positive"),
        ({"extras": {"interval": 0.9}}, "needs `task: regression`"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, message):
    with pytest.raises(streamlearn.ConfigError, match=message):
        run([], **config)


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("id", ["id", None])
def test_a_back_test_gives_each_prediction_beside_its_label_and_scores_without_the_warm_up(
    size, id
):
    rows = [row | {"id": f"e{row['id']}"} for row in events(300)]
    sinks = {role: MemorySink() for role in (*ROLES, "outcomes")}
    label = {"column": "y", "positive": "spam", "delay": 50}
    found = run(MemorySource(rows), id=id, label=label, keep=sinks, batch={"size": size})
    assert (
        found.outcomes
        == [
            {key: p[key] for key in ("id", "prediction", "probability", "score")}
            | {"label": row["y"]}
            for p, row in zip(found.predictions, rows, strict=True)
        ][: found.summary["scored"]]
    )
    warm = [o for o, p in zip(found.outcomes, found.predictions, strict=False) if p["learned"]]
    card = found.summary["published"]
    assert card["abstained"] == card["before_labels"] == card["scored"] - len(warm) == 50
    assert card["accuracy"] == np.mean([o["prediction"] == o["label"] for o in warm])


def test_two_learners_that_rank_better_together_are_published_as_a_pair():
    draw = np.random.default_rng(0)
    rows = scored(30_000)
    for row, noises in zip(rows, draw.normal(0, 2, (len(rows), 2)), strict=True):
        odds = row["true"] / (1 - row["true"]) * np.exp(noises)
        row["one"], row["other"] = (odds / (1 + odds)).tolist()
    found = run(rows, label=RARE, learners=[echo("one"), echo("other")])
    best = max(card["average_precision"] for card in found.summary["learners"].values())
    assert found.summary["published"]["average_precision"] > best
    last, row = found.predictions[-1], rows[-1]
    odds = np.sqrt(np.prod([row[name] / (1 - row[name]) for name in ("one", "other")]))
    assert (last["learner"], last["score"]) == ("one+other", pytest.approx(odds / (1 + odds)))


def test_a_pair_answers_alike_in_the_stream_when_asked_and_when_exported(tmp_path):
    rows = events(601)
    label = {"column": "y", "positive": "spam"}
    config = {"label": label, "sinks": {"predictions": {"explain": 2}}}
    session = streamlearn.Session(config | {"learners": ["winnow", "tree_boost", "linear"]})
    session.push(rows[:600])
    session._pipeline.score.champion.current = (1, 2)
    session.export(tmp_path / "pair.model")
    [asked] = session.predict(rows[600])
    [exported] = streamlearn.load(tmp_path / "pair.model").predict(rows[600])
    [pushed] = session.push(rows[600])
    assert asked["learner"] == "tree_boost+linear" and len(asked["explain"]) == 2
    for key in ("learner", "score", "explain"):
        assert asked[key] == exported[key] == pushed[key]
