"""Odd values, through each source that can carry them and each kind of learner."""

import json
import math
import pickle

import pytest

import streamlearn
from streamlearn import Encoder, StreamlearnError
from tests.support import LINEAR, events, run, write_csv, write_jsonl

LEARNERS = ["winnow", "stump_boost", LINEAR]


@pytest.fixture(params=["csv", "jsonl", "dicts", "kafka"])
def through(request, tmp_path):
    def deliver(rows, **config):
        config = {"id": "id", "learners": LEARNERS, "extras": {"learners": "all"}} | config
        if request.param == "kafka":
            kafka = request.getfixturevalue("kafka")
            kafka.send(topic := kafka.topic(), rows)
            source = {"type": "kafka", "brokers": kafka.address, "topic": topic, "group": topic}
            return run(source | {"stop": "end"}, state=tmp_path / topic, **config)
        if request.param == "csv":
            blank = {name: None for row in rows for name in row}
            return run(write_csv(tmp_path / "e.csv", [blank | row for row in rows]), **config)
        return run(
            rows if request.param == "dicts" else write_jsonl(tmp_path / "e.jsonl", rows), **config
        )

    return deliver


def answers(found):
    return [p["learners"] for p in found.predictions]


def test_missing_numbers_are_the_same_as_absent_ones(through):
    rows = events(200)
    absent = [{k: v for k, v in row.items() if k != "size" or row["id"] % 4} for row in rows]
    spellings = [math.nan, "", None, "NA", "n/a", "null", "?", "-999"]
    odd = [{"size": spellings[row["id"] // 4 % 8], "void": None} | row for row in absent]
    assert answers(through(odd, features={"missing": [-999]})) == answers(through(absent))


@pytest.mark.parametrize(
    ("value", "words"),
    [(math.inf, "is infinite"), ("1e999", "is infinite"), ("abc", "{columns: {size: category}}")],
)
def test_a_bad_number_costs_its_own_record_alone(through, value, words):
    rows = events(200)
    found = through([*rows[:150], {"id": 999, "size": value, "new": "x", "y": "eggs"}, *rows[150:]])
    [letter] = found.dead_letters
    assert "'size'" in letter["reason"] and words in letter["reason"]
    assert answers(found) == answers(through(rows))


@pytest.mark.parametrize(("place", "value"), [(0, 1e200), (3, 5e19), (500, -1e308)])
def test_a_huge_value_beside_timestamps_leaves_the_models_sound(through, place, value):
    rows = [row | {"stamp": 1.7e9 + 60 * row["id"], "bit": row["id"] % 2} for row in events(2000)]
    rows[place]["size"] = value
    found = through(rows)
    assert all(0 <= own["probability"] <= 1 for each in answers(found)[1:] for own in each.values())
    assert all(card["window"]["accuracy"] > 0.87 for card in found.summary["learners"].values())


def test_one_number_column_whatever_its_json_type(through):
    rows = [row | {"size": round(row["size"] * 2) / 2} for row in events(100)]
    forms = [lambda v: int(v) if v % 1 == 0 else v, float, str]
    assert answers(through([r | {"size": forms[r["id"] % 3](r["size"])} for r in rows])) == answers(
        through(rows)
    )


def test_a_field_that_comes_late_or_disappears(through):
    rows = [{"id": n, f"part{n // 300}": "ab"[n % 2], "y": "ab"[n % 2]} for n in range(900)]
    cards = through(rows, metrics={"window": 150}).summary["learners"]
    assert [card["window"]["accuracy"] for card in cards.values()] == [1, 1, 1]


@pytest.mark.parametrize(
    ("spam", "ham"),
    [
        ([1, "1", 1.0], [0, "0.0"]),
        ([1], [-1]),
        ([True], [False]),
        (["Spam", "spam "], ["HAM", " ham"]),
    ],
)
def test_every_spelling_of_the_labels_scores_alike(through, spam, ham):
    rows = events(200)
    spelled = [r | {"y": (s := spam if r["y"] == "spam" else ham)[r["id"] % len(s)]} for r in rows]
    found = through(spelled, label={"column": "y", "positive": spam[0]})
    clean = through(rows, label={"column": "y", "positive": "spam"})
    for name, card in clean.summary["learners"].items():
        own = found.summary["learners"][name]
        assert (own["accuracy"], own["f1"]) == (card["accuracy"], card["f1"])
    assert len({p["label"] for p in found.predictions}) == 2


def test_a_positive_that_the_first_two_classes_lack_stops_the_run(through):
    with pytest.raises(StreamlearnError, match=r"'fraud'.*'(sp|h)am' and '(sp|h)am'"):
        through(events(50), label={"column": "y", "positive": "fraud"})


@pytest.mark.parametrize("label", [{"positive": "spam"}, {"classes": ["ham", "spam"]}])
def test_another_class_is_rejected_and_an_unlabelled_row_only_predicted(through, label):
    found = through(
        [*events(50), {"id": 50, "y": "eggs"}, {"id": 51, "size": 1}],
        label={"column": "y", **label},
    )
    assert "'eggs'" in found.dead_letters[0]["reason"]
    assert [found.summary[key] for key in ("predicted", "learned", "scored")] == [51, 50, 50]


def test_every_early_record_rejected_stops_with_the_commonest_reason(through):
    rows = [row | {"size": f"{row['id']},5"} for row in events(1500)]
    with pytest.raises(StreamlearnError, match=r"rejected \(1000\).*decimal"):
        through(rows, features={"decimal": "."})


def test_on_error_stop(through):
    with pytest.raises(StreamlearnError, match=r"'abc' is not a number.*on_error"):
        through([*events(9), {"id": 9, "size": "abc"}], on_error="stop")


def test_ids_and_labels_keep_their_spelling_and_type(tmp_path):
    path = tmp_path / "e.jsonl"
    path.write_text('{"id": "007", "y": 1}\n{"id": 9007199254740993, "y": "1"}\n{"y": false}\n')
    found = [(p["id"], p["label"]) for p in run(path, id="id").predictions]
    assert json.dumps(found) == '[["007", 1], [9007199254740993, 1], [null, false]]'
    table = write_csv(tmp_path / "e.csv", [{"id": "007", "y": 1}])
    assert [(p["id"], p["label"]) for p in run(table, id="id").predictions] == [("007", "1")]


def test_feature_names():
    record = {"user": {"age": 3, "home": {"city": "Oslo"}}, "tags": ["a", "b", "A"], "ok": True}
    record |= {
        "a_b": "c",
        "a": "b_c",
        "a=b": "c",
        "at": "2025-03-03T14:30:00+01:00",
        "note": "Hi, hi",
    }
    assert Encoder("numeric", columns={"note": "text"}).encode(record) == {
        "user.age": 0,
        "user.home.city=Oslo": 1,
        "tags=A": 2,
        "tags=b": 1,
        "ok": 1,
        "a_b=c": 1,
        "a=b_c": 1,
        "a\\=b=c": 1,
        "at.hour=13": 1,
        "at.weekday=Mon": 1,
        "note:hi": 2,
        "note:,": 1,
    }
    raw = Encoder("raw", columns={"note": "text", "user": "ignore"}).encode(record)
    assert (raw["note"], raw["ok"], raw["a"], "user.age" in raw) == ("Hi, hi", True, "b_c", False)
    assert streamlearn.tokenize("Größe: 5€ 你好") == ["grösse", ":", "5", "€", "你", "好"]


def test_letter_case_matters_only_where_it_is_asked_to():
    encoder = Encoder("binary", case_sensitive=["code"])
    encoder.encode({"Color": "Red", "code": "a", "e": "x", "E": "z"})
    found = encoder.encode({"color": " RED", "code": "A", "e": "x", "E": "z"})
    assert set(found) == {"Color=Red", "code=A", "e=x", "E=z"}


@pytest.mark.parametrize(
    ("kind", "warning"), [("auto", "looks like an id"), ("category", "limits.features")]
)
def test_a_unique_column_gets_a_warning_and_flat_memory(caplog, kind, warning):
    config = {"label": "y", "learners": ["winnow"], "limits": {"features": 500}}
    session, sizes = streamlearn.Session(config | {"features": {"columns": {"id": kind}}}), []
    for part in range(4):
        session.push([row | {"id": f"u{part}-{row['id']}"} for row in events(40_000, part)])
        sizes.append(len(pickle.dumps(session._pipeline.get_state())))
    assert sizes[3] < 1.02 * sizes[1]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "style", "expected"),
    [
        ("1.5e3", {}, 1500),
        ("0.12345678901234567", {}, 0.12345678901234567),
        ("$12.50", {}, 12.5),
        ("(3)", {}, -3),
        ("12 %", {}, 0.12),
        ("1,234.5", {"thousands": ","}, 1234.5),
        ("1.234,5 €", {"decimal": ",", "thousands": "."}, 1234.5),
        ("1\u00a0234,5", {"decimal": ",", "thousands": " "}, 1234.5),
        ("1,234", {}, "thousands"),
        ("1,5", {"thousands": ","}, "decimal"),
        ("1.234", {"decimal": ","}, "thousands"),
        ("1_000", {}, "not a number"),
    ],
)
def test_numbers_as_people_write_them(text, style, expected):
    encoder = Encoder(default="number", **style)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            encoder.encode({"n": text})
    else:
        assert encoder.encode({"n": text}) == {"n": expected}


@pytest.mark.parametrize(
    ("text", "style"),
    [
        ("2025-03-04 15:30", {}),
        ("2025-03-04T15:30:00.123456789Z", {}),
        ("2025/3/4 3:30 PM", {}),
        ("4 March 2025 15:30", {}),
        ("Tue, 04 Mar 2025 16:30:00 +0100", {}),
        ("Mar 4, 2025 3:30pm", {}),
        ("04.03.2025 15:30", {}),
        ("04/03/2025 15:30", {"date_order": "dmy"}),
        ("3/4/25 15:30", {"date_order": "mdy"}),
        (1741102200000, {"default": "date"}),
    ],
)
def test_dates_as_people_write_them(text, style):
    assert Encoder(**style).encode({"at": text}) == {"at.hour": "15", "at.weekday": "Tue"}


@pytest.mark.parametrize(
    ("text", "words"), [("04/03/2025", "date_order"), ("4 Mar 2025 9:00 CST", "zone")]
)
def test_an_ambiguous_date_is_never_guessed(text, words):
    with pytest.raises(ValueError, match=words):
        Encoder().encode({"at": text})


def test_too_many_classes():
    found = run([{"a": 1, "y": n} for n in range(8)], limits={"classes": 5})
    assert len(found.dead_letters) == 3 and "limits.classes" in found.dead_letters[0]["reason"]


def test_an_accent_matches_however_it_is_encoded():
    whole, split = "caf\u00e9", "cafe\u0301"
    clean = [{"place": place, "y": place} for place in [whole, "bar"] * 20]
    mixed = clean[:20] + [{"place": place, "y": place} for place in [split, "bar"] * 10]
    assert run(mixed).predictions == run(clean).predictions


@pytest.mark.parametrize(
    ("labels", "classes", "rejected"),
    [
        (["ok", "no", "ok."] * 30, ["ok", "no"], 30),
        (["ok.", *["ok", "no"] * 30, "ok."], ["ok", "no"], 1),
        (["ok.", "no."] * 30 + ["ok"], ["ok.", "no."], 1),
        (["ok", "\uff4f\uff4b", "no"] * 30, ["ok", "no"], 0),
        (["A+", "A-", "-1", "1"] * 30, ["A+", "A-", "-1", "1"], 0),
    ],
)
@pytest.mark.parametrize("size", [1, 100])
def test_labels_that_look_alike_are_not_two_classes(labels, classes, rejected, size):
    found = run([{"x": 1, "y": label} for label in labels], batch={"size": size})
    assert {p["label"] for p in found.predictions[3:]} == set(classes)
    assert sum("label.classes" in letter["reason"] for letter in found.dead_letters) == rejected
    assert len(found.dead_letters) == rejected


def test_labels_that_look_alike_are_two_classes_if_listed():
    rows = [{"x": 1, "y": label} for label in ["ok", "ok."] * 20]
    found = run(rows, label={"column": "y", "classes": ["ok", "ok."]})
    assert [p["label"] for p in found.predictions] == [row["y"] for row in rows]
