"""Rules, the outcomes that they hide, and labels that are withdrawn."""

import numpy as np
import pytest
import yaml
from sklearn.metrics import average_precision_score

import streamlearn
from streamlearn import Session
from streamlearn.testing import MemorySink, MemorySource
from tests.support import ROLES, comparable, run, small_segments, untimed
from tests.transforms import handbook

BLOCKING = {
    "rules": [
        {"name": "huge", "when": "amount > 400", "then": "block", "let_through": 0},
        {"name": "likely", "when": "score > 0.5", "then": "block"},
        {"name": "costly", "when": "score * amount > 10", "then": "review"},
    ],
    "otherwise": "allow",
    "hides_outcome": ["block"],
    "let_through": 0.3,
}
JOIN = {"column": "y", "positive": "fraud", "join": {"wait": 40, "otherwise": "ok"}}
RATE = {"type": "window", "of": "label", "over": 100_000, "stats": "count", "name": "known"}


def payments(count, seed=0):
    draw = np.random.default_rng(seed)
    amounts = draw.lognormal(4, 1, count).round(2)
    are_frauds = draw.random(count) < np.where(amounts > 120, 0.8, 0.03)
    return [
        {"id": number, "amount": amount, "y": "fraud" if is_fraud else "ok"}
        for number, (amount, is_fraud) in enumerate(zip(amounts.tolist(), are_frauds, strict=True))
    ]


def played(config, events):
    """The stream of a caller who blocks as told, so that only the other frauds are reported."""
    session, stream, reports = Session(config), [], []
    for start in range(0, len(events), 10):
        part = events[start : start + 10]
        records = [*reports, *({"id": each["id"], "amount": each["amount"]} for each in part)]
        pairs = zip(part, session.push(records), strict=True)
        reports = [
            {"id": event["id"], "y": "fraud"}
            for event, prediction in pairs
            if event["y"] == "fraud" and prediction["decision"] != "block"
        ]
        stream += records
    return stream, session


def with_outcomes(source, **config):
    sinks = config.pop("keep", None) or {role: MemorySink() for role in (*ROLES, "outcomes")}
    return run(source, keep=sinks, **config)


def test_the_first_rule_that_holds_decides_everywhere(tmp_path):
    config = {
        "id": "id",
        "label": {"column": "y", "positive": "fraud", "delay": 5},
        "decide": BLOCKING,
    }
    session, events = Session(config), payments(3000)
    predictions = session.push(events)
    for event, each in zip(events, predictions, strict=True):
        score = each["score"] or 0
        holding = {
            "huge": event["amount"] > 400,
            "likely": score > 0.5,
            "costly": score * event["amount"] > 10,
        }
        assert each["rule"] == next((name for name, holds in holding.items() if holds), None)
        plain = {"costly": "review", None: "allow"}.get(each["rule"], "block")
        assert each["decision"] == ("allow" if each["let_through"] else plain)
    let_through = [each for each in predictions if each["let_through"]]
    assert {each["rule"] for each in let_through} == {"likely"}
    figures = session.summary()["decide"]
    assert len(let_through) == figures["rules"]["likely"]["let_through"]
    assert len(let_through) / figures["rules"]["likely"]["events"] == pytest.approx(0.3, abs=0.06)
    blocked = [
        event
        for event, each in zip(events[:-4], predictions, strict=False)
        if each["decision"] == "block"
    ]
    assert figures["decisions"]["block"]["precision"] == np.mean(
        [event["y"] == "fraud" for event in blocked]
    )
    before = comparable(session._pipeline.get_state())
    asked = [{"id": number, "amount": 300} for number in range(50)]
    answers = session.predict(asked)
    assert comparable(session._pipeline.get_state()) == before
    assert {each["decision"] for each in answers} == {"allow", "block"}
    assert {each["decision"] for each in session.predict([{"amount": 300}] * 50)} == {"block"}
    session.export(tmp_path / "model")
    exported = streamlearn.load(tmp_path / "model").predict(asked)
    assert [each["decision"] for each in exported] == [each["decision"] for each in answers]
    assert session.push(asked)[0]["decision"] == answers[0]["decision"]


@pytest.mark.parametrize(
    ("labels", "task", "when"),
    [
        (["no", "Yes"], {}, "prediction == 'yes'"),
        ([0, 1], {}, "prediction == 1"),
        ([False, True], {}, "prediction"),
        ([0, 9], {"task": "regression"}, "prediction > 5"),
    ],
)
def test_a_rule_reads_the_prediction(labels, task, when):
    decide = {"rules": [{"name": "high", "when": when, "then": "stop"}], "otherwise": "go"}
    session = Session({"label": "y", "decide": decide, "learners": ["linear"]} | task)
    session.push([{"side": "ab"[n % 2], "y": labels[n % 2]} for n in range(300)])
    assert [each["decision"] for each in session.predict([{"side": "a"}, {"side": "b"}])] == [
        "go",
        "stop",
    ]


@pytest.mark.parametrize("settle", ["first", "at_expiry"])
def test_a_blocked_event_is_never_taken_for_good_at_any_batch_size(settle, tmp_path):
    label = JOIN | {"join": JOIN["join"] | {"settle": settle}}
    config = {
        "id": "id",
        "label": label,
        "decide": BLOCKING,
        "transforms": [RATE],
        "learners": ["linear"],
    }
    stream, session = played(config, payments(2500))
    config |= {"extras": {"include": "known_count_100000"}, "metrics": {"every": 100}}
    runs = [
        with_outcomes(stream, batch={"size": size}, state=str(tmp_path / str(size)), **config)
        for size in (7, 65536)
    ]
    interrupted = MemorySource([*stream[:1500], KeyboardInterrupt(), *stream[1500:]])
    config |= {
        "keep": {role: MemorySink() for role in (*ROLES, "outcomes")},
        "batch": {"size": 300},
    }
    with small_segments(16):
        with pytest.raises(KeyboardInterrupt):
            with_outcomes(interrupted, state={"path": tmp_path / "state", "every": "0"}, **config)
        runs.append(with_outcomes(interrupted, state=str(tmp_path / "state"), **config))
    for other in runs[1:]:
        assert (other.predictions, other.outcomes, other.metrics) == (
            runs[0].predictions,
            runs[0].outcomes,
            runs[0].metrics,
        )
        assert untimed(other.summary) == untimed(runs[0].summary)
    done = runs[0]
    assert done.summary["decide"] == session.summary()["decide"]
    assert done.summary["decide"]["hidden"] > 200
    assert {outcome["decision"] for outcome in done.outcomes} == {"allow", "review"}
    assert done.summary["learned"] == len(done.outcomes)
    assert 0 <= len(done.outcomes) - done.predictions[-1]["fields"]["known_count_100000"] < 15


def test_those_let_through_stand_for_the_blocked():
    config = {
        "id": "id",
        "label": JOIN,
        "decide": BLOCKING | {"rules": BLOCKING["rules"][1:]},
        "learners": ["linear"],
    }
    events = payments(8000)
    stream, _ = played(config, events)
    done = with_outcomes(stream, **config)
    pairs = list(zip(events, done.predictions, strict=True))
    stopped = sum(event["y"] == "fraud" for event, each in pairs if each["decision"] == "block")
    estimate = done.summary["decide"]["stopped"]
    assert 0.85 * stopped < estimate["lower"] < stopped < estimate["upper"] < 1.15 * stopped
    caught = np.mean(
        [each["prediction"] == "fraud" for event, each in pairs if event["y"] == "fraud"]
    )
    unweighted = np.mean(
        [each["prediction"] == "fraud" for each in done.outcomes if each["label"] == "fraud"]
    )
    assert done.summary["published"]["recall"] == pytest.approx(caught, abs=0.04)
    assert unweighted < caught - 0.15


def test_a_blocked_event_whose_label_comes_is_not_counted_twice():
    config = {
        "id": "id",
        "label": JOIN,
        "decide": BLOCKING | {"rules": BLOCKING["rules"][1:]},
        "learners": ["linear"],
    }
    events, history = payments(8000), []
    for event in events:
        history.append({"id": event["id"], "amount": event["amount"]})
        history += [{"id": event["id"], "y": "fraud"}] * (event["y"] == "fraud")
    cards = [run(history, batch={"size": size}, **config).summary["published"] for size in (7, 999)]
    assert cards[0] == cards[1]
    frauds = sum(event["y"] == "fraud" for event in events)
    assert cards[0]["classes"]["fraud"]["support"] == pytest.approx(frauds, rel=0.05)


def test_in_a_back_test_a_hidden_label_is_scored_and_not_learned():
    label = {"column": "y", "positive": "fraud", "delay": 10}
    decide = {"hides_outcome": "amount > 120"}
    events = payments(1500)
    config = {"id": "id", "label": label, "transforms": [RATE], "learners": ["linear"]}
    done = run(events, decide=decide, **config)
    hidden = [event | {"y": None} if event["amount"] > 120 else event for event in events]
    unlabelled = run(hidden, **config)
    assert [each["score"] for each in done.predictions] == [
        each["score"] for each in unlabelled.predictions
    ]
    assert "decision" not in done.predictions[0]
    assert (done.summary["scored"], done.summary["learned"]) == (
        1500,
        unlabelled.summary["learned"],
    )


def test_a_label_that_comes_for_a_hidden_event_counts_and_rules_can_change(tmp_path):
    def deciding(*rules):
        return BLOCKING | {"rules": list(rules), "let_through": 0}

    label = JOIN | {"join": {"wait": 3, "otherwise": "ok"}}
    config = {"id": "id", "label": label, "state": str(tmp_path / "state")}
    config["keep"] = {role: MemorySink() for role in (*ROLES, "outcomes")}
    stream = [
        {"id": 0, "amount": 500},
        {"id": 1, "amount": 600},
        {"id": 1, "y": "fraud"},
        {"id": 2, "amount": 5},
    ]
    with_outcomes(stream, decide=deciding(BLOCKING["rules"][0]), **config)
    for number in range(3, 12):
        stream += [{"id": number, "amount": 5}, {"id": number, "y": "ok"}]
    small = {"name": "small", "when": "amount < 0", "then": "block"}
    done = with_outcomes(stream, decide=deciding(small), **config)
    assert [(each["id"], each["rule"], each["label"]) for each in done.outcomes[:2]] == [
        (1, "huge", "fraud"),
        (2, None, "ok"),
    ]
    assert {name: each["events"] for name, each in done.summary["decide"]["rules"].items()} == {
        "huge": 2,
        "small": 0,
    }


@pytest.mark.parametrize("size", [1, 100])
def test_a_withdrawn_label_is_taken_back_while_its_event_waits(size, tmp_path):
    label = JOIN | {"join": {"wait": 8, "otherwise": "ok", "withdraw": "y == 'won'"}}
    stream = [
        {"id": 3, "y": "fraud"},
        {"id": 3, "y": "won"},
        *({"id": n, "a": n} for n in range(6)),
    ]
    stream += [{"id": number, "y": y} for number, y in ((0, "fraud"), (1, "fraud"), (2, "fraud"))]
    stream += [
        {"id": number, "y": y} for number, y in ((0, "won"), (2, "won"), (2, "fraud"), (4, "won"))
    ]
    config = {"id": "id", "label": label, "batch": {"size": size}, "state": str(tmp_path / "state")}
    config["keep"] = {role: MemorySink() for role in (*ROLES, "outcomes")}
    with small_segments(2):
        with_outcomes(stream, **config)
        for number in range(6, 20):
            stream += [{"id": number, "a": 1}, {"id": number, "y": "ok"}]
        done = with_outcomes(stream, **config)
    assert [each["label"] for each in done.outcomes[:6]] == [
        "ok",
        "fraud",
        "fraud",
        "ok",
        "ok",
        "ok",
    ]
    assert (done.summary["join"]["withdrawn"], done.summary["rejected"]) == (3, 0)


def test_on_the_cards_blocking_costs_the_model_little(data, tmp_path):
    rows = handbook.last_week(data)
    rule = {"name": "likely", "when": "score > 0.5", "then": "block"}
    precisions = []
    for decide in (None, BLOCKING | {"rules": [rule], "let_through": 0.1}):
        config = yaml.safe_load(handbook.BY_HAND) | {"id": "id", "decide": decide}
        config["source"] = {"type": "file", "path": data / "cards.csv.gz"}
        streamlearn.run(
            config | {"sinks": {"predictions": {"type": "file", "path": tmp_path / "out"}}}
        )
        scores = [each["score"] for each in handbook.predictions_for(rows, tmp_path / "out")]
        precisions.append(average_precision_score(rows["label"], scores))
    print(precisions)
    assert precisions[1] >= precisions[0] - 0.05
