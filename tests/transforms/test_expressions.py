import re

import pytest

import streamlearn
from streamlearn import ConfigError
from tests.support import cli, run, write_config, write_csv, write_jsonl

ROW = {
    "a": 6,
    "b": "4",
    "zero": 0,
    "s": " Paid",
    "t": "2025-03-03T14:30:00Z",
    "on": "yes",
    "tags": ["vip", "new"],
    "user": {"age": 30},
    "odd name": 2,
    "gone": None,
}


def derived(expression, row=ROW):
    config = {"label": "y", "learners": ["winnow"], "sinks": {"predictions": {"include": "x"}}}
    session = streamlearn.Session(
        config | {"transforms": [{"type": "derive", "columns": {"x": expression}}]}
    )
    return session.push(row)[0]["fields"]["x"]


CASES = {
    "a / b + 2 ** 3 - a % b * -1": 11.5,
    "a // b": 1,
    "a / zero": None,
    "a % zero": None,
    "gone + 1": None,
    "gone ** 0": None,
    "gone > 1": None,
    "log(zero)": None,
    "1 < b <= a": True,
    "s == 'paid'": True,
    "s != 'paid'": False,
    "b == 4.0 and on": True,
    "a == b": False,
    "gone > 1 or a > 1": True,
    "gone > 1 and a > 1": None,
    "not on == true": False,
    "s in ['open', 'PAID']": True,
    "a not in (1, 2)": True,
    "'vip' in tags": True,
    "'vi' in tags": False,
    "'ai' in s": True,
    "gone is None": True,
    "'big' if a > 5 else s": "big",
    "a if gone else b": None,
    "coalesce(gone, b)": 4,
    "coalesce(gone, 'none')": "none",
    "max(a, b, 5) + min(a, 1) + abs(-1) + round(2.567, 1)": 10.6,
    "hour(t) + 100 * weekday(t)": 14,
    "user.age * col('odd name')": 60,
    "len(tags) + len(b)": 3,
    "startswith(s, 'pa')": True,
    "text(a > 1)": "true",
}


@pytest.mark.parametrize("expression", CASES)
def test_values(expression):
    found, expected = derived(expression), CASES[expression]
    assert found == (pytest.approx(expected) if isinstance(expected, float) else expected)
    assert isinstance(found, bool) == isinstance(expected, bool)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a +* b", "at character 4"),
        ("a = 1", "at character 3"),
        ("__import__('os').system('true')", "not allowed"),
        ("a.__class__", "not allowed"),
        ("[n for n in a]", "not allowed"),
        ("1 + (lambda: 1)()", "at character 5 .* not allowed"),
        ("lgo(a)", "Did you mean 'log'"),
        ("a + 'b'", "at character 5 .* text"),
        ("a + y", "at character 5 .* is the label"),
        ("col('Y') == 1", "is the label"),
        ("-" * 3000 + "1", "nested too deep"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(expression, message):
    with pytest.raises(ConfigError, match=f"transforms.0..*{message}"):
        derived(expression)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ({"type": "derive", "columns": {"r": "a / k_a_mena_1d"}}, "Did you mean 'k_a_mean_1d'"),
        ({"type": "window", "of": "y", "over": 5, "stats": "mean"}, "`of: label`"),
        ({"type": "window", "of": "label", "over": 5, "stats": "rate"}, "set label.positive"),
        ({"type": "window", "over": "5 moons"}, "not a duration"),
        ({"type": "window", "over": 5, "stats": ["mean"]}, "mean needs `of`"),
        (
            {"type": "window", "key": "k", "of": "a", "over": "1d", "stats": "mean"},
            "makes 'k_a_mean_1d' too",
        ),
    ],
)
def test_mistakes_in_transforms(transform, message):
    first = {"type": "window", "key": "k", "of": "a", "over": "1d", "stats": "mean"}
    with pytest.raises(ConfigError, match=re.escape(message)):
        run([], time="t", transforms=[first, transform])


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
@pytest.mark.parametrize("command", ["validate", "run"])
def test_an_unknown_field_is_a_config_error_that_points_at_it(tmp_path, write, command):
    path = write(tmp_path / f"e.{write.__name__[6:]}", [{"amount": 1, "y": "a"}] * 3)
    done = cli(
        command,
        write_config(tmp_path, source={"type": "file", "path": str(path)}, where="1 < amuont"),
    )
    assert done.returncode == 2
    assert "at character 5" in done.stderr and "Did you mean 'amount'" in done.stderr


def test_where_skips_events_unread_and_lets_labels_pass():
    rows = [
        {"id": 1, "status": "open", "amount": "junk"},
        {"id": 2, "status": "paid", "amount": 5},
        {"id": 3, "status": "paid", "amount": "junk"},
        {"id": 4, "status": "paid"},
        {"id": 2, "y": "bad"},
    ]
    found = run(
        rows, id="id", label={"column": "y", "join": {}}, where='status == "paid" and amount > 0'
    )
    counts = [
        found.summary[key]
        for key in ("read", "predicted", "joined", "skipped", "rejected", "learned")
    ]
    assert counts == [5, 1, 1, 2, 1, 1]
    assert "'junk' is not a number" in found.dead_letters[0]["reason"]


def test_a_plugins_transform_and_its_explanation():
    class Doubler:
        def transform_one(self, x):
            return {"twice": 2 * x["size"], "sign": "plus" if x["size"] > 0 else "minus"}

    class Plugin:
        @streamlearn.hookimpl
        def streamlearn_transforms(self):
            return [streamlearn.TransformSpec("doubler", Doubler)]

    rows = [{"size": n % 7 - 3, "y": n % 7 > 3} for n in range(300)]
    transforms = ["doubler", {"type": "derive", "columns": {"more": "twice + 1"}}]
    features = {"columns": dict.fromkeys(["size", "twice", "sign"], "ignore")}
    found = run(
        [{"y": True}, *rows],
        plugins=[Plugin()],
        transforms=transforms,
        features=features,
        learners=["stump_boost"],
        label={"column": "y", "positive": True},
        extras={"explain": 1},
    )
    [reason] = found.predictions[-1]["explain"]
    assert (reason["feature"], reason["value"], reason["meaning"]) == ("more", 5, "twice + 1")
    assert reason["toward_positive"] > 0 and found.summary["transforms"][0]["failures"] == 1
