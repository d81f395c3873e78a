"""Work that is shared between two threads gives what one thread would."""

import threading

import numpy as np
import pytest

import streamlearn
from streamlearn.pipeline.two_cores import both
from streamlearn_boost import booster
from tests.support import saved_state

CONFIG = {
    "id": "id",
    "time": "time",
    "label": {"column": "y", "positive": 1, "delay": "100s"},
    "transforms": [
        {"type": "window", "key": "card", "of": "amount", "over": "1h", "stats": "mean"},
        {"type": "window", "key": "shop", "of": "label", "over": "1h", "stats": "rate"},
        {"type": "derive", "columns": {"ratio": "amount / card_amount_mean_1h"}},
    ],
    "features": {"columns": {"card": "ignore", "shop": "ignore"}},
    "learners": [{"type": "tree_boost", "window": 400, "refit_every": 100}, "linear"],
    "sinks": {"predictions": {"explain": 2, "learners": "all"}},
}


def payments(count):
    draw = np.random.default_rng(0)
    amounts = draw.exponential(50, count).round(2).tolist()
    return [
        {"id": n, "time": 1_700_000_000 + n, "card": f"c{n % 41}", "shop": f"s{n % 13}"}
        | {"amount": amount, "y": int(amount > 200 or draw.random() < 0.003)}
        for n, amount in enumerate(amounts)
    ]


def test_large_batches_on_two_threads_give_what_small_ones_do_on_one(tmp_path):
    rows = payments(12_000)
    results = []
    for size in (300, 6000):
        session = streamlearn.Session(CONFIG | {"batch": {"size": size}})
        predictions = session.push(rows)
        session.save(tmp_path / str(size))
        state = saved_state(tmp_path / str(size))
        results.append((predictions, session.summary(), state["learn"], state["derive"]))
    assert results[0] == results[1]


def test_a_rare_class_is_refitted_when_there_is_news(monkeypatch):
    refits = []
    refit = booster.Booster._refit
    monkeypatch.setattr(booster.Booster, "_refit", lambda self: refits.append(refit(self)))
    rows = payments(16_000)
    session = streamlearn.Session(CONFIG)
    session.push(rows[:10_000])
    refits.clear()
    session.push(rows[10_000:14_000])
    assert 0 < len(refits) < 20
    refits.clear()
    session.push([row | {"y": int(row["amount"] < 10)} for row in rows[14_000:14_600]])
    assert len(refits) >= 4


def test_a_failure_is_raised_only_once_the_other_thread_has_stopped():
    has_begun, finished = threading.Event(), []

    def fail():
        assert has_begun.wait(10)
        raise ValueError("first")

    def slow():
        has_begun.set()
        finished.append(threading.Event().wait(0.05))

    with pytest.raises(ValueError, match="first"):
        both(fail, slow, step_count=10_000)
    assert finished
    with pytest.raises(ZeroDivisionError):
        both(list, lambda: 1 / 0, step_count=10_000)
