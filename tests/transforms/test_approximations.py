"""Quantiles, lags and decayed statistics, and how far `resolution` and decay may be off."""

import numpy as np
import pandas as pd
import pytest

from streamlearn import ConfigError, Events, Series, Session
from streamlearn_transforms import Window
from tests.support import comparable

HOUR = 3600


def through(window, times, values, keys=None, size=997):
    """The window's columns, from steps that are cut into batches."""
    keys = np.zeros(len(times)) if keys is None else keys
    parts = []
    for start in range(0, len(times), size):
        cut = slice(start, start + size)
        columns = {"x": Series.of_numbers(values[cut]), "k": Series.of_numbers(keys[cut])}
        every = np.ones(len(times[cut]), np.bool_)
        made = window.run(Events(every, ~every, times[cut] * 0.0, times[cut] * 1.0, columns.get))
        parts.append(pd.DataFrame({name: series.numbers() for name, series in made.items()}))
    return pd.concat(parts, ignore_index=True)


def stream(count=4000, hours=30, jitter=0):
    draw = np.random.default_rng(0)
    times = np.sort(draw.uniform(0, hours * HOUR, count)) - draw.uniform(0, jitter, count)
    values = draw.lognormal(0, 2, count) * draw.choice([-1, 0, 1, 1], count)
    return times + 1e9 // HOUR * HOUR, np.where(draw.random(count) < 0.1, np.nan, values)


@pytest.mark.parametrize("size", [1, 997])
def test_quantiles_and_lags_are_exact_for_late_events_too(size):
    times, values = stream(2500, jitter=HOUR / 2)
    made = through(
        Window(["3h", 50], ["p0", "median", "p99.5", "lag2"], of="x"), times, values, size=size
    )
    for row in range(0, len(times), 7):
        order = np.argsort(times[:row], kind="stable")
        order = order[times[order] <= times[row]]
        for span, rows in (
            ("3h", order[times[order] > times[row] - 3 * HOUR]),
            ("50", order[-50:]),
        ):
            held = pd.Series(values[rows]).dropna()
            wanted = [*held.quantile([0, 0.5, 0.995]), held.iloc[-2] if len(held) > 1 else np.nan]
            names = [f"x_{stat}_{span}" for stat in ("p0", "median", "p99.5", "lag2")]
            np.testing.assert_allclose(made.loc[row, names].astype(float), wanted, rtol=1e-9)


def test_decayed_means_are_those_of_pandas():
    times, values = stream()
    made = through(Window(["2h", 20], "decayed_mean", of="x"), times, values)
    series, moments = pd.Series(values), pd.to_datetime(times, unit="s")
    by_time = series.ewm(halflife="2h", times=moments).mean().shift()
    by_count = series.ewm(halflife=20, ignore_na=True).mean().shift()
    np.testing.assert_allclose(made["x_decayed_mean_2h"], by_time, rtol=1e-6)
    np.testing.assert_allclose(made["x_decayed_mean_20"], by_count, rtol=1e-9)


def test_decay_is_exact_for_an_event_behind_fewer_than_sixteen_and_outlasts_a_wrong_time():
    times, values = stream(1000, jitter=400)
    times[300:340] += 1e8
    made = through(Window("2h", "decayed_count"), times, values)["decayed_count_2h"]
    exact = [
        (0.5 ** ((time - times[:row][times[:row] <= time]) / 7200)).sum()
        for row, time in enumerate(times[:300])
    ]
    np.testing.assert_allclose(made[:300], exact, rtol=1e-9)
    assert made.iloc[-1] == pytest.approx(exact[-1], rel=0.3)


@pytest.mark.parametrize("stats", [["p5", "median", "p95"], ["median", "distinct"]])
def test_resolution_moves_the_edge_by_a_period_and_a_quantile_by_under_a_hundredth(stats):
    times, values = stream()
    values = np.abs(values).round(2)
    exact = ["count", "sum", "mean", "min", "max", "std"]
    others = ["last", "lag3", "since_last", "decayed_mean"]
    window = Window("5h", [*exact, *stats, *others], of="x", resolution="1h")
    made = through(window, times, values)
    plain = through(Window("5h", others, of="x"), times, values)
    pd.testing.assert_frame_equal(made[plain.columns], plain)
    for row in range(20, len(times), 13):
        held = pd.Series(values[:row][times[:row] // HOUR >= times[row] // HOUR - 5])
        np.testing.assert_allclose(
            [made[f"x_{stat}_5h"][row] for stat in exact], held.agg(exact), rtol=1e-9
        )
        for stat in stats:
            share = {"p5": 0.05, "median": 0.5, "p95": 0.95}.get(stat)
            wanted = held.quantile(share) if share else held.nunique()
            assert made[f"x_{stat}_5h"][row] == pytest.approx(wanted, rel=0.008 if share else 0)


def test_with_resolution_memory_goes_by_keys_and_periods():
    held = []
    for count in (100_000, 1_000_000):
        draw = np.random.default_rng(0)
        times = np.sort(draw.uniform(0, 48 * HOUR, count))
        window = Window("1d", ["mean", "median", "lag2", "decayed_mean"], "k", "x", resolution="1h")
        through(
            window, times, draw.integers(0, 20, count) * 1.0, draw.integers(0, 10, count), 50_000
        )
        held.append(window.bytes_held())
    assert held[1] < 1.3 * held[0]


def test_every_kind_of_state_resumes_and_is_the_same_at_any_batch_size():
    times, values = stream(6000)
    keys = np.arange(len(times)) * 7 % 1500

    def new():
        return Window(
            "2h", ["p90", "std", "lag2", "since_last", "decayed_mean"], "k", "x", resolution="10m"
        )

    whole, first, second = new(), new(), new()
    made = through(whole, times, values, keys)
    through(first, times[:4000], values[:4000], keys[:4000], size=33)
    second.set_state(first.get_state())
    rest = through(second, times[4000:], values[4000:], keys[4000:], size=5)
    pd.testing.assert_frame_equal(rest, made[4000:].reset_index(drop=True))
    assert comparable(second.counts()) == comparable(whole.counts())


def test_where_chooses_the_labels_that_go_in():
    window = {
        "type": "window",
        "of": "label",
        "over": 9,
        "stats": ["count", "rate"],
        "where": "a > 0",
    }
    for delay, wanted in ((None, [0, 1, 1, 2, 2]), (2, [0, 0, 1, 1, 2])):
        label = {"column": "y", "positive": 1, "delay": delay}
        sinks = {"predictions": {"include": "label_count_9"}}
        session = Session({"label": label, "transforms": [window], "sinks": sinks})
        predictions = session.push([{"a": 1 - n % 2, "y": n % 2} for n in range(5)])
        assert [each["fields"]["label_count_9"] for each in predictions] == wanted


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stats": "meadian"}, "Did you mean 'median'"),
        ({"stats": "p100"}, "p0 to p99.9"),
        ({"stats": "lag0"}, "lag1 to lag1000"),
        ({"resolution": "2d"}, "up to each `over`"),
        ({"resolution": "1h", "over": 5}, "must be a time"),
        ({"where": "y == 1"}, "is the label"),
        ({"where": "a >"}, "invalid syntax"),
    ],
)
def test_wrong_options(options, words):
    window = {"type": "window", "of": "a", "over": "1d"} | options
    with pytest.raises(ConfigError, match=words):
        Session({"label": "y", "time": "t", "transforms": [window]})


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("round(distance(lat, 2.3522, 52.52, 13.405))", 877),
        ("distance(lat + 90, 0, 0, 0)", None),
        ("round(sin(lat) ** 2 + cos(lat) ** 2, 9)", 1),
        ("lower(mail)", "ann@mail.example"),
        ('split(mail, "@")[1]', "Mail.example"),
        ('split(mail, ".", -1)', "example"),
        ('split(mail, "@")[2]', None),
        ('"ann" in split(mail, "@")', True),
        ('len(split(mail, "@"))', 2),
        ('hour(t, "Europe/Paris")', 1),
        ('weekday(t, "europe/paris")', 6),
        ('hour(seconds(t) - 180 * 86400, "Europe/Paris")', 0),
        ("weekday(t)", 5),
    ],
)
def test_functions(expression, wanted):
    derive = {"type": "derive", "columns": {"made": expression}}
    session = Session(
        {"label": "y", "transforms": [derive], "sinks": {"predictions": {"include": "made"}}}
    )
    record = {"lat": 48.8566, "mail": "Ann@Mail.example", "t": "2025-07-05T23:30:00Z"}
    assert [each["fields"]["made"] for each in session.push([record, {"a": 1}])] == [wanted, None]
