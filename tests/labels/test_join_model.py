"""Joins, delays and windows agree with a plain model, whatever the times, batches and restarts."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlearn.testing import MemorySink
from tests.labels.plain_model import DAY, Model, Windows
from tests.support import run, small_segments

START = 1_700_000_000
STEPS = st.tuples(
    st.integers(0, 7),
    st.sampled_from([None, None, "a", "b"]),
    st.sampled_from([0, 1, 1, 2, 4, 30]),
    st.sampled_from([0] * 6 + [-3, -50, 25, 500, 100 * DAY, -100 * DAY, None]),
)
WAITS = st.sampled_from(["3s", "10s", "60s", 2, 6, None])
RUNS = st.tuples(st.lists(STEPS, min_size=1, max_size=25), WAITS, st.sampled_from([1, 4, 100]))


def outcomes(found):
    return [(outcome["id"], outcome["label"]) for outcome in found.outcomes]


@pytest.mark.parametrize("segment_rows", [2, 16384])
@settings(max_examples=60)
@given(
    runs=st.lists(RUNS, min_size=1, max_size=3),
    settle=st.sampled_from(["first", "at_expiry"]),
    room=st.sampled_from([3, 100]),
)
def test_a_join_of_a_few_ids_under_changing_waits(
    tmp_path_factory, segment_rows, runs, settle, room
):
    model, rows, time = Model(at_expiry=settle == "at_expiry", room=room), [], START
    state = tmp_path_factory.mktemp("state")
    sinks = {"predictions": MemorySink(), "outcomes": MemorySink()}
    for steps, wait, size in runs:
        wait = wait or (None if settle == "first" else 4)
        model.otherwise = wait and "none"
        for key, label, gap, error in steps:
            time += gap
            record = {"id": float(key), "y": label} if label else {"id": key, "color": "red"}
            rows.append(record | {"t": None if error is None else time + error})
            model.take(rows[-1], wait)
        join = {"wait": wait, "otherwise": model.otherwise, "settle": settle, "max_pending": room}
        label = {"column": "y", "classes": ["a", "b", "none"], "join": join}
        with small_segments(segment_rows):
            found = run(
                rows, id="id", time="t", label=label, state=state, batch={"size": size}, keep=sinks
            )
    assert found.summary["join"] == model.join_counts()
    assert found.summary["repeated"] == model.counts["repeated"]
    assert [p["learned"] for p in found.predictions] == model.learned_before
    assert outcomes(found) == model.outcomes


def rough_payments(draw, count):
    """With jitter, a card that lags, real gaps, a slow stretch and a burst of wrong times."""
    time, rows = START, []
    burst_at, slow_from = draw.randrange(100, count), draw.randrange(count)
    for number in range(count):
        time += draw.choice([0, 1, 2, 5]) * (200 if 0 < number - slow_from < 60 else 1)
        time += draw.choice([0] * 1500 + [900, 2 * DAY])
        card = draw.randrange(12)
        lateness = 150 if card == 0 else draw.choice([0] * 5 + [3, 40])
        row = {"id": number, "t": time - lateness, "card": card, "shop": draw.randrange(3)}
        rows.append(row | {"amount": draw.randrange(9), "y": draw.choice(["ok", "ok", "fraud"])})
        if number == burst_at:
            ahead = time + draw.choice([3 * DAY, 365 * DAY])
            size = draw.choice([1, 3, 300])
            rows += [rows[-1] | {"id": -n, "t": ahead + n} for n in range(1, size + 1)]
    return rows


def with_chargebacks(draw, rows):
    """A feed that stalls for a while, and then dates its backlog by when it sends it."""
    placed = [(n, {k: v for k, v in row.items() if k != "y"}) for n, row in enumerate(rows)]
    down = draw.randrange(len(rows))
    for number, row in enumerate(rows):
        if row["y"] == "fraud":
            at = number + draw.randrange(-5, 60)
            at = min(len(rows) - 1, max(0, down + 400 if down <= at < down + 400 else at))
            placed.append((at + 0.5, {"id": row["id"], "t": rows[at]["t"], "y": "fraud"}))
    return [record for _, record in sorted(placed, key=lambda pair: pair[0])]


TIMINGS = [
    {"delay": "300s"},
    {"delay": 70},
    {"join": {"wait": "300s", "otherwise": "ok"}},
    {"join": {"wait": 100, "otherwise": "ok"}},
    {"join": {"wait": "300s", "otherwise": "ok", "settle": "first"}},
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_a_rough_stream_across_restarts(tmp_path, timing, seed):
    draw = random.Random(f"{seed}{timing}")
    rows = rough_payments(draw, 3000)
    join = timing.get("join", {})
    rows = with_chargebacks(draw, rows) if join else rows
    again = draw.randrange(200, len(rows))
    rows[again:again] = rows[again - 150 : again]

    model = Model(not join, join.get("settle") is None, join.get("otherwise"))
    windows, expected = Windows(model, 600, 5), []
    for row in rows:
        if model.take(row, join.get("wait") or timing["delay"]):
            expected.append(windows.values_for(row))
    stats = ["count", "max", "last", "distinct", "is_new"]
    common = {"type": "window", "over": ["600s", 5]}
    config = {
        "id": "id",
        "time": "t",
        "label": {"column": "y", "positive": "fraud", "classes": ["ok", "fraud"], **timing},
        "transforms": [
            common | {"key": "card", "of": "amount", "stats": stats},
            common | {"key": "shop", "of": "label", "stats": ["count", "rate"]},
        ],
        "state": tmp_path,
        "keep": {"predictions": MemorySink(), "outcomes": MemorySink()},
    }
    cuts = sorted(draw.sample(range(40, len(rows)), 3))
    stops = [(cuts[0], 65536), (cuts[0] + 30, 1), (cuts[1] + 30, 37), (cuts[2] + 30, 500)]
    with small_segments(64):
        for stop, size in (*stops, (len(rows), 65536)):
            extras = {"include": list(expected[0])}
            found = run(rows[:stop], batch={"size": size}, extras=extras, **config)

    assert [p["learned"] for p in found.predictions] == model.learned_before
    assert outcomes(found) == model.outcomes and len(model.outcomes) > 1000
    assert found.summary["repeated"] == model.counts["repeated"] >= 140
    assert not join or found.summary["join"] == model.join_counts()
    for prediction, values in zip(found.predictions, expected, strict=True):
        assert prediction["fields"] == pytest.approx(values), prediction["id"]
