import math
import random

import pytest
from river import datasets, ensemble, evaluate, linear_model, metrics, preprocessing, tree

from streamlearn import ConfigError, StreamlearnError
from streamlearn_boost import StumpBoost
from streamlearn_winnow import BalancedWinnow
from tests.support import LINEAR, events, run

PHISHING = {"type": "dataset", "name": "phishing"}
SCALED = ["preprocessing.StandardScaler", "linear_model.LogisticRegression"]


@pytest.mark.parametrize(
    ("model", "twin"),
    [
        ("linear_model.LogisticRegression", linear_model.LogisticRegression()),
        ("tree.HoeffdingTreeClassifier", tree.HoeffdingTreeClassifier()),
        (SCALED, preprocessing.StandardScaler() | linear_model.LogisticRegression()),
    ],
)
def test_a_model_predicts_exactly_what_it_does_in_a_plain_loop(model, twin):
    learners = [{"type": "river", "model": model, "input": "raw"}]
    published, seen = run(PHISHING, label="label", learners=learners).predictions, set()
    for (x, y), found in zip(datasets.Phishing(), published, strict=True):
        if len(seen) == 2:
            label = twin.predict_one(x)
            assert (found["prediction"], found["probability"]) == (
                label,
                twin.predict_proba_one(x)[label],
            )
        twin.learn_one(x, y)
        seen.add(y)


OPTIMIZED = {"optimizer": {"model": "optim.Adam", "params": {"lr": 0.05}}}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "linear_model.LogisticRegression", "params": OPTIMIZED},
        {
            "model": "ensemble.BaggingClassifier",
            "params": {"model": {"model": LINEAR["model"]}, "n_models": 3},
        },
        {"model": "forest.ARFClassifier", "params": {"n_models": 3}},
        {"model": "tree.HoeffdingTreeClassifier"},
        {
            "model": "ensemble.AdaBoostClassifier",
            "params": {"model": {"model": "tree.HoeffdingTreeClassifier"}},
        },
        {"model": "naive_bayes.MultinomialNB"},
        {"model": "linear_model.PAClassifier"},
    ],
)
def test_mixed_columns_and_text_labels_need_no_preprocessing(options):
    summary = run(events(1500), id="id", learners=[{"type": "river", **options}]).summary
    assert summary["learners"]["river"]["accuracy"] > 0.8


def test_a_pipeline_can_take_the_original_text():
    rows = [{"note": f"{['Hello dear', 'WIN cash'][n % 2]} now", "y": n % 2} for n in range(60)]
    steps = [
        {"model": "feature_extraction.BagOfWords", "params": {"on": "note"}},
        "naive_bayes.MultinomialNB",
    ]
    config = {
        "features": {"columns": {"note": "text"}},
        "learners": [{"type": "river", "model": steps}],
    }
    assert run(rows, **config).summary["learners"]["river"]["mistakes"] <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "os.system"}, "not in one of river's model packages"),
        ({"model": "datasets.Elec2"}, "not in one of river's model packages"),
        ({"model": "tree.base.typing.Any"}, "river"),
        ({"model": "tree.HoefdingTreeClassifier"}, "Did you mean 'HoeffdingTreeClassifier'"),
        ({"model": "preprocessing.StandardScaler"}, "not a classifier, a regressor or"),
        ({"model": "tree.HoeffdingTreeClassifier", "params": {"grace": 1}}, "no parameter 'grace'"),
        ({"model": "linear_model.LinearRegression"}, "task: regression"),
    ],
)
def test_only_rivers_own_models_can_be_named(options, message):
    with pytest.raises(ConfigError, match=message):
        run([], learners=[{"type": "river", **options}])


def test_a_binary_model_refuses_a_third_class():
    with pytest.raises(StreamlearnError, match="takes two classes"):
        run([{"a": 1, "y": label} for label in "abc"], learners=[LINEAR])


def test_regression_metrics_equal_rivers():
    learners = [{"type": "river", "model": "linear_model.LinearRegression"}]
    source = {"type": "dataset", "name": "trump_approval"}
    found = run(source, label="label", task="regression", learners=learners)
    theirs = {"mae": metrics.MAE(), "rmse": metrics.RMSE(), "r2": metrics.R2()}
    for published in found.predictions:
        for metric in theirs.values():
            metric.update(published["label"], published["prediction"])
    card = found.summary["learners"]["river"]
    assert all(math.isclose(card[name], metric.get()) for name, metric in theirs.items())
    labels = [published["label"] for published in found.predictions]
    steps = [abs(a - b) for a, b in zip(labels, labels[1:], strict=False)]  # noqa: RUF007
    assert found.summary["baselines"]["last_value"]["mae"] == pytest.approx(sum(steps) / len(steps))
    gaps = [abs(label - sum(labels[:n]) / n) for n, label in enumerate(labels) if n]
    assert found.summary["baselines"]["mean"]["mae"] == pytest.approx(sum(gaps) / len(gaps))


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.OneHotEncoder() | BalancedWinnow(),
        preprocessing.StandardScaler() | StumpBoost(),
        ensemble.BaggingClassifier(StumpBoost(), n_models=2, seed=0),
        ensemble.VotingClassifier([StumpBoost(), StumpBoost(rounds=20), BalancedWinnow()]),
    ],
)
def test_the_built_ins_work_inside_river(model):
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.87
    )


@pytest.mark.parametrize("scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler"])
def test_a_scaler_erases_no_category(scaler):
    rows = [{"color": row["color"], "y": row["color"] == "red"} for row in events(2000)]
    model = [f"preprocessing.{scaler}", "linear_model.LogisticRegression"]
    card = run(rows, learners=[{"type": "river", "model": model}]).summary["published"]
    assert card["window"]["accuracy"] == 1


@pytest.mark.parametrize(
    "model",
    ["ensemble.SRPClassifier", ["compose.Discard", "tree.HoeffdingTreeClassifier"]],
    ids=str,
)
def test_an_inner_tree_takes_categories(model):
    rows = [row | {"y": row["color"] == "red"} for row in events(600)]
    learner = {"type": "river", "name": "it", "model": model, "input": "raw"}
    card = run(rows, id="id", learners=[learner], metrics={"window": 100}).summary["learners"]["it"]
    assert "failures" not in card and card["window"]["accuracy"] > 0.95


@pytest.mark.parametrize("absent_until", [1, 700])
def test_half_space_trees_use_a_column_that_the_first_records_lack(absent_until):
    draw, rows = random.Random(0), []
    for number in range(2500):
        is_odd = number % 50 == 0
        telling = None if number < absent_until else draw.gauss(12 * is_odd, 1)
        rows.append({"noise": draw.random(), "telling": telling, "y": is_odd})
    learner = {"type": "river", "model": "anomaly.HalfSpaceTrees"}
    found = run(rows, task="anomaly", label={"column": "y", "positive": True}, learners=[learner])
    assert found.summary["published"]["window"]["roc_auc"] > 0.9
