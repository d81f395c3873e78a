import datetime

import pytest
from river import datasets, evaluate, linear_model, metrics

from streamlearn import ConfigError
from streamlearn.testing import MemorySink
from tests.support import LINEAR, ROLES, events, run, write_csv


def joined(rows, config=None, **join):
    config = {"keep": {role: MemorySink() for role in (*ROLES, "outcomes")}} | (config or {})
    return run(rows, id="id", time="t", label={"column": "y", "join": join}, **config)


def event(name, time, **fields):
    return {"id": name, "t": time, "color": "red", **fields}


def label(name, time, value="spam"):
    return {"id": name, "t": time, "y": value}


def passing(time):
    """Labels for no event, which show that the feed is complete up to this time."""
    return [label("other", time), label("another", time + 30)]


def learned_labels(found):
    return [outcome["label"] for outcome in found.outcomes]


def test_labels_just_after_their_events_give_the_plain_result():
    rows = events(300)
    split = []
    for row in rows:
        split += [{k: v for k, v in row.items() if k != "y"}, label(row["id"], None, row["y"])]
    found, plain = joined(split), run(rows, id="id")
    assert [p | {"label": None} for p in plain.predictions] == found.predictions
    assert (
        found.summary["learners"]["winnow"]["mistakes"]
        == plain.summary["learners"]["winnow"]["mistakes"]
    )
    assert (found.summary["joined"], found.summary["learned"]) == (300, 300)


def test_the_prediction_made_then_is_the_one_scored():
    rows = [event("early", 0)]
    for number in range(20):
        rows += [event(number, 1), label(number, 1)]
    found = joined([*rows, label("early", 2)])
    assert found.summary["learners"]["winnow"]["abstained"] == 2


def test_a_label_before_its_event_is_learned_just_after_the_prediction():
    found = joined([label("a", 0), event("a", 1), event("b", 2)], wait="1m")
    assert [(p["label"], p["learned"]) for p in found.predictions] == [("spam", 0), (None, 1)]


def test_only_the_id_time_and_label_of_a_label_record_are_read():
    found = joined([event("a", 0, size=1), label("a", 1) | {"size": "abc"}])
    assert (found.summary["learned"], found.dead_letters) == (1, [])


def test_value_and_otherwise():
    rows = [event("a", 0), event("b", 1), label("a", 5, "anything"), event("c", 15), *passing(20)]
    found = joined([*rows, event("d", 51)], wait="10s", value="fraud", otherwise="ok")
    assert learned_labels(found) == ["fraud", "ok", "ok"]
    assert [p["learned"] for p in found.predictions] == [0, 0, 0, 2]


@pytest.mark.parametrize(
    ("settle", "kept", "learned"), [("first", "spam", 1), ("at_expiry", "ham", 0)]
)
def test_settling(settle, kept, learned):
    rows = [event("a", 0), label("a", 1), label("a", 2, "ham"), event("b", 3), event("c", 13)]
    found = joined(rows, wait="10s", settle=settle)
    assert learned_labels(found) == [kept]
    assert found.predictions[1]["learned"] == learned
    counted = "unmatched_labels" if settle == "first" else "repeated_labels"
    assert found.summary["join"][counted] == 1


def test_one_label_settles_one_of_two_events_with_its_id():
    found = joined([event("a", 0), event("a", 1), label("a", 2)])
    assert (len(found.predictions), found.summary["learned"]) == (2, 1)
    assert found.summary["join"]["repeated_ids"] == 1


def test_an_event_pushed_out_is_dropped_and_never_given_the_otherwise_class(caplog):
    rows = [*(event(n, n) for n in range(10)), *passing(4000)]
    found = joined(rows, wait="1h", otherwise="ok", max_pending=4)
    assert (found.summary["join"]["dropped"], found.summary["learned"]) == (6, 4)
    assert "max_pending" in caplog.text


def test_with_no_otherwise_an_event_with_no_label_is_not_learned():
    summary = joined([event(n, n) for n in range(99)], wait="5s").summary
    assert (summary["join"]["expired"], summary["learned"]) == (99, 0)


def test_with_state_the_end_of_input_leaves_events_waiting(tmp_path):
    rows, join = [event("a", 0), label("a", 1)], {"wait": "1m"}
    assert joined(rows[:1], {"state": tmp_path}, **join).summary["join"]["pending"] == 1
    assert learned_labels(joined(rows, {"state": tmp_path}, **join)) == ["spam"]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_two_files_are_merged_by_time_and_resume(size, tmp_path):
    rows = events(200)
    left = [{"id": r["id"], "t": r["id"], "color": r["color"]} for r in rows]
    right = [{"ref": r["id"], "t": r["id"] + 4.5, "y": r["y"]} for r in rows]
    right[50]["t"] = 4e9
    source = {"type": "file", "path": write_csv(tmp_path / "labels.csv", right)}
    config = {"batch": {"size": size}, "state": tmp_path / "state"}
    config["keep"] = {role: MemorySink() for role in ROLES}
    events_file, join = write_csv(tmp_path / "events.csv", left), {"id": "ref", "wait": "10s"}
    found = joined(events_file, config, source=source, **join)
    expected = [max(0, n - 4) for n in range(200)]
    expected[54] += 1
    assert [p["learned"] for p in found.predictions] == expected
    write_csv(events_file, [*left, {"id": 200, "t": 210, "color": "red"}])
    again = joined(events_file, config, source=source, **join)
    assert (again.summary["read"], again.predictions[-1]["learned"]) == (401, 200)


def test_a_wait_in_event_time_needs_a_time_column():
    with pytest.raises(ConfigError, match="`time`"):
        run([], id="id", label={"column": "y", "join": {"wait": "1d"}})


class SilentUntilTaught(linear_model.LogisticRegression):
    """So that river too scores no event from before the first label."""

    def predict_proba_one(self, x):
        return super().predict_proba_one(x) if self.weights else {}


@pytest.mark.parametrize("delay", [0, 1, 2, 100, "90s"])
def test_delay_agrees_with_river(delay):
    start = datetime.datetime(2025, 1, 1)
    moments = [start + datetime.timedelta(seconds=n * 7 + n % 5) for n in range(1250)]
    stream, ticks = list(datasets.Phishing()), iter(moments)
    timing = {"delay": delay}
    if delay == "90s":
        timing = {"delay": datetime.timedelta(seconds=90), "moment": lambda _: next(ticks)}
    theirs = metrics.Accuracy() + metrics.LogLoss()
    evaluate.progressive_val_score(stream, SilentUntilTaught(), theirs, **timing)
    rows = [{**x, "t": moment, "y": y} for (x, y), moment in zip(stream, moments, strict=True)]
    section = {"column": "y", "positive": True, "classes": [False, True], "delay": delay}
    found = run(rows, time="t", label=section, learners=[LINEAR | {"input": "raw"}])
    card = found.summary["published"]
    assert [card["accuracy"], card["log_loss"]] == pytest.approx(theirs.get(), rel=1e-12)
