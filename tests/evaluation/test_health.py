"""What is reported without labels."""

import random

import pytest

from tests.pipeline.streams import LABELS, config_for, messy
from tests.support import run

CHANGE_AT = 5230


def payments(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "amount": round(draw.lognormvariate(3, 1.5), 2),
            "kelvin": round(draw.gauss(290, 3), 1),
            "counter": number * 1.0,
            "shop": f"s{draw.randrange(5000)}",
            "country": draw.choice(["de", "de", "fr", "it"]),
            "coupon": draw.random() if draw.random() < 0.2 else None,
            "is_new": draw.random() < 0.4,
            "tags": draw.sample("abcd", draw.randrange(3)),
            "y": draw.choice("ab"),
        }
        for number in range(count)
    ]


def features(found):
    return {own["name"]: own for own in found.summary["health"]["features"]}


@pytest.mark.parametrize("window", [10, 1000, 8000])
def test_a_steady_stream_raises_no_alarm(window):
    found = features(run(payments(60_000), metrics={"window": window}))
    assert [name for name, own in found.items() if own["changes"]] == []
    assert found["coupon"]["missing_before"] == pytest.approx(0.8, abs=0.03)
    assert found["amount"]["missing"] == 0


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("amount", lambda value: 100 * value),
        ("amount", lambda value: -value),
        ("amount", lambda value: 0),
        ("amount", lambda value: None),
        ("kelvin", lambda value: value + 6),
        ("country", {"de": "Germany", "fr": "France", "it": "Italy"}.get),
        ("shop", lambda value: "unknown"),
        ("coupon", lambda value: None),
        ("is_new", lambda value: False),
    ],
)
def test_a_change_is_found_within_a_window_and_remembered(name, change):
    rows = payments(40_000)
    rows[CHANGE_AT:] = [own | {name: change(own[name]), "y": None} for own in rows[CHANGE_AT:]]
    soon = features(run(rows[: CHANGE_AT + 1000]))
    assert next(own for own in soon if own != "counter") == name
    later = features(run(rows))
    assert [own for own in later if later[own]["changes"]] == [name]
    assert CHANGE_AT < later[name]["last_change"]["predicted"] <= CHANGE_AT + 1000
    assert later[name]["drift"] < 0.2


def test_the_spread_and_the_alert_rate_are_those_of_what_was_published():
    found = run(payments(3000), label={"column": "y", "positive": "a"}, learners=["linear"])
    health = found.summary["health"]
    recent = found.predictions[-health["events"] :]
    assert health["alert_rate"] == sum(p["prediction"] == "a" for p in recent) / 500
    for band in health["scores"]:
        assert band["share"] == sum(band["from"] <= p["score"] < band["to"] for p in recent) / 500


@pytest.mark.parametrize("label", [LABELS[0], LABELS[1], LABELS[3]], ids=str)
def test_health_in_reports_is_the_same_in_any_batch(label):
    rows = messy(1, 700, joined="join" in label)
    metrics = {"every": 37, "window": 30, "detail": True}
    small, large = (
        run(rows, **config_for(label, batch={"size": size}, metrics=metrics, learners=["winnow"]))
        for size in (3, 10_000)
    )
    assert small.metrics == large.metrics
    assert small.metrics[-1]["health"]["features"][0]["drift"] > 0.3


def test_a_second_change_is_found_too():
    rows = payments(14_000)
    rows[4000:5000] = [own | {"amount": 100 * own["amount"]} for own in rows[4000:5000]]
    rows[10_000:] = [own | {"amount": None} for own in rows[10_000:]]
    found = features(run(rows))["amount"]
    assert (found["changes"], found["last_change"]["missing"]) == (2, 1)


def test_reasons_that_differ_only_in_a_value_are_one():
    rows = [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]
    rows += [{"x": 1, "y": f"it's {n}"} for n in range(150)]
    rows += [{"x": f"'n{n}\"", "y": "a"} for n in range(200)]
    label = {"column": "y", "classes": ["b", "a"]}
    found = run(rows, label=label, features={"default": "number"}).summary["rejections"]
    assert [own["count"] for own in found] == [200, 150] and "column 'x'" in found[0]["reason"]


def test_cents_in_a_column_that_is_mostly_zero():
    rows = [own | {"amount": own["amount"] * (n % 12 == 0)} for n, own in enumerate(payments(9000))]
    rows[CHANGE_AT:] = [own | {"amount": 100 * own["amount"]} for own in rows[CHANGE_AT:]]
    assert CHANGE_AT < features(run(rows))["amount"]["last_change"]["predicted"] <= CHANGE_AT + 1000


def test_a_derived_column_raises_an_alarm_only_by_going_missing():
    rows = payments(9000)
    rows[7000:] = [own | {"country": None} for own in rows[7000:]]
    transforms = [
        {"type": "derive", "columns": {"day": "text(counter // 3000)"}},
        {"type": "window", "key": "country", "over": 2000, "stats": "count"},
    ]
    found = features(run(rows, transforms=transforms, features={"columns": {"country": "ignore"}}))
    changed = {
        name: own["last_change"]["predicted"] for name, own in found.items() if own["changes"]
    }
    assert changed == {"country_count_2000": 7500}
