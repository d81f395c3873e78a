"""A regression predicts the mean, is judged fairly, and has intervals that fit their events."""

import numpy as np
import pandas
import pytest

import streamlearn
from streamlearn.pipeline.assessment import judge
from tests.support import run, saved_state, untimed

BUILT_IN = ["tree_boost", "stump_boost", "linear"]
RIVER = {"type": "river", "name": "river", "model": "linear_model.LinearRegression"}
INTERVAL = {"interval": 0.9}


def records(**columns):
    return pandas.DataFrame(columns).to_dict("records")


def spend(count, seed=0):
    """Nineteen in twenty spend nothing."""
    draw = np.random.default_rng(seed)
    visits, plan = draw.poisson(3, count), draw.choice(["free", "basic", "pro"], count)
    chance = 0.0125 * (1 + visits) * np.select([plan == "pro", plan == "free"], [1.7, 0.3], 1)
    y = (draw.random(count) < chance) * draw.lognormal(3.6, 0.8, count)
    return records(visits=visits, plan=plan, y=y.round(2))


def noisier_when_higher(count, seed=0):
    draw = np.random.default_rng(seed)
    x = draw.uniform(1, 100, count)
    return records(x=x, y=10 * x * (1 + 0.25 * draw.normal(size=count)).clip(0))


def regress(rows, **config):
    return run(rows, **{"task": "regression", "learners": None} | config)


def frame_of(done):
    return pandas.DataFrame(done.predictions).dropna(subset=["prediction"])


def coverage(frame):
    frame = frame.dropna(subset=["lower"])
    return (frame.lower <= frame.label) & (frame.label <= frame.upper)


def coverage_by_fifth(frame):
    return coverage(frame).groupby(pandas.qcut(frame.prediction, 5), observed=True).mean()


@pytest.mark.parametrize("learners", [None, *([name] for name in BUILT_IN)], ids=str)
def test_predictions_of_spend_add_up(learners):
    done = regress(spend(40_000), learners=learners)
    frame = frame_of(done)
    assert 0.94 < (frame.label == 0).mean() < 0.96
    assert frame.prediction.sum() == pytest.approx(frame.label.sum(), rel=0.1)
    assert done.summary["published"]["bias"] == pytest.approx(
        (frame.prediction - frame.label).mean()
    )


def test_each_metric_is_set_against_the_guess_that_is_best_for_it():
    summary = regress(spend(10_000)).summary
    assert list(summary["baselines"]) == ["mean", "median", "last_value"]
    assert summary["baselines"]["median"]["mae"] < summary["baselines"]["mean"]["mae"]
    pairs = [(each["metric"], each["baseline"]) for each in summary["recent"]]
    assert pairs == [("rmse", "mean"), ("mae", "median")]


def test_the_champion_is_the_mean_and_not_a_learner_that_always_says_nothing_is_spent():
    median = {"type": "tree_boost", "name": "huber", "loss": "huber"}
    draw = np.random.default_rng(1)
    is_keen = draw.random(20_000) < 0.2
    rows = records(keen=is_keen, y=50.0 * (draw.random(20_000) < 0.3 * is_keen))
    done = regress(rows, learners=[median, "tree_boost"])
    cards = done.summary["learners"]
    assert cards["huber"]["mae"] < cards["tree_boost"]["mae"]
    changes = [each for each in done.metrics if each["kind"] == "champion"]
    assert (done.summary["champion"], changes[-1]["metric"]) == ("tree_boost", "rmse")


def test_the_taxi_trips(data):
    done = regress(data / "taxis.csv.gz", label="label", extras=INTERVAL)
    published, frame = done.summary["published"], frame_of(done)
    assert published["rmse"] <= 325 and published["mae"] <= 212
    assert coverage_by_fifth(frame).between(0.85, 0.95).all()
    assert frame.lower.min() >= 0


@pytest.mark.parametrize("learner", [*BUILT_IN, RIVER], ids=[*BUILT_IN, "river"])
def test_one_absurd_target_ruins_no_model(learner):
    rows = noisier_when_higher(6000)
    clean = regress(rows, learners=[learner]).summary["published"]["window"]["rmse"]
    rows[4500]["y"] = 1e12
    done = regress(rows, learners=[learner], extras=INTERVAL)
    assert done.summary["published"]["window"]["rmse"] < 1.1 * clean
    assert frame_of(done).upper.max() < 1e4


def test_targets_that_have_really_moved_are_soon_learned_by_a_river_model():
    rows = noisier_when_higher(6000)
    rows[3000:] = [row | {"y": 1e9 + row["y"]} for row in rows[3000:]]
    mean = {"type": "river", "model": "neighbors.KNNRegressor"}
    assert regress(rows[:4500], learners=[mean]).predictions[-1]["prediction"] > 0.9e9


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_quantile_is_learned_and_judged_as_one(name):
    done = regress(
        noisier_when_higher(12_000), learners=[{"type": name, "loss": {"quantile": 0.9}}]
    )
    frame = frame_of(done)
    errors = frame.label - frame.prediction
    assert 0.86 < (errors[4000:] <= 0).mean() < 0.94
    published = done.summary["published"]
    assert published["pinball"] == pytest.approx(np.maximum(0.9 * errors, -0.1 * errors).mean())
    assert published["below"] == pytest.approx((errors <= 0).mean())
    [recent] = done.summary["recent"]
    assert (recent["metric"], recent["baseline"]) == ("pinball", "quantile")
    assert judge(done.summary).tone == "good"


@pytest.mark.parametrize("loss", ["absolute", {"quantile": 90}, {"quantil": 0.9}], ids=str)
def test_a_wrong_loss_is_refused(loss):
    with pytest.raises(streamlearn.ConfigError, match="loss"):
        regress(spend(10), learners=[{"type": "tree_boost", "loss": loss}])


@pytest.mark.parametrize("delay", [None, 500])
def test_an_interval_grows_with_the_noise(delay):
    label = {"column": "y", "delay": delay}
    rows = noisier_when_higher(15_000)
    frame = frame_of(regress(rows, label=label, extras=INTERVAL))
    frame["label"] = pandas.DataFrame(rows).y
    assert coverage_by_fifth(frame).between(0.85, 0.95).all()
    assert frame.lower.min() >= 0


def test_an_interval_fits_noise_that_the_prediction_does_not_show():
    draw = np.random.default_rng(2)
    is_wild = draw.random(12_000) < 0.3
    rows = records(wild=is_wild, y=draw.normal(size=12_000) * np.where(is_wild, 10, 1))
    frame = frame_of(regress(rows, extras=INTERVAL))[2000:]
    assert coverage(frame).groupby(is_wild[frame.index]).mean().between(0.85, 0.95).all()


def test_an_interval_stays_among_the_ratings_but_follows_a_count_that_keeps_rising():
    draw = np.random.default_rng(3)
    x = draw.uniform(0, 6, 5000)
    ratings = (x + draw.normal(size=5000)).round().clip(1, 5)
    frame = frame_of(regress(records(x=x, y=ratings), extras=INTERVAL))[500:]
    assert (frame.lower.min(), frame.upper.max()) == (1, 5)
    rising = records(x=np.arange(5000.0), y=np.arange(5000) + 200 + 20 * draw.normal(size=5000))
    assert coverage(frame_of(regress(rising, extras=INTERVAL))[1000:]).mean() > 0.8


def test_batches_and_restarts_move_no_bound(tmp_path):
    rows = noisier_when_higher(2500)
    config = {"extras": INTERVAL, "label": {"column": "y", "delay": 20}}
    whole = regress(rows, state=tmp_path / "whole", **config)
    cut = regress(rows, state=tmp_path / "cut", batch={"size": 7}, **config)
    assert cut.predictions == whole.predictions and untimed(cut.summary) == untimed(whole.summary)
    assert saved_state(tmp_path / "cut") == saved_state(tmp_path / "whole")

    config = {"label": "y", "task": "regression", "sinks": {"predictions": INTERVAL}}
    session = streamlearn.Session(config)
    session.push(rows[:1234])
    session.save(tmp_path / "saved")
    session.export(tmp_path / "model")
    [asked] = session.predict({"x": 50})
    [exported] = streamlearn.load(tmp_path / "model").predict({"x": 50})
    assert asked["lower"] == exported["lower"] < asked["upper"] == exported["upper"]
    resumed = streamlearn.Session(config, resume=tmp_path / "saved")
    assert resumed.push(rows[1234:]) == session.push(rows[1234:])


@pytest.mark.parametrize("seed", range(8))
def test_noise_never_beats_guessing(seed):
    draw = np.random.default_rng(seed)
    level = np.repeat([0, 50], 2000) if seed % 2 else 0
    rows = records(x=draw.normal(size=4000), y=level + draw.lognormal(size=4000))
    assert judge(regress(rows).summary).tone != "good"
