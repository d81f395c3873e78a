"""A stream with a little of everything, and a config that uses all of it."""

import random

from tests.support import SMALL_BOOST

LEARNERS = [
    {
        "type": "winnow",
        "drift": {"detector": "DummyDriftDetector", "params": {"t_0": 70}, "reset": True},
    },
    {"type": "winnow", "name": "old", "variant": "classic", "n_features": 10},
    SMALL_BOOST,
    SMALL_BOOST | {"name": "ada", "variant": "classic", "bins": 4},
    {"type": "winnow", "name": "scaled", "input": "numeric", "class_weight": "balanced"},
]


LABELS = [
    "y",
    {"column": "y", "delay": 9},
    {"column": "y", "delay": "12s"},
    {
        "column": "y",
        "join": {"wait": "20s", "otherwise": "b", "settle": "first", "max_pending": 15},
    },
    {"column": "y", "join": {"wait": 8, "settle": "at_expiry"}},
]


def messy(seed, count=260, joined=False):
    draw, rows = random.Random(seed), []
    for number in range(count):
        y = draw.choice(["a", "A ", "b"] + ["c"] * (number > 120))
        row = {
            "id": number,
            "t": number + draw.randint(-3, 3),
            "size": draw.choice(
                [draw.gauss(ord(y.lower()[0]), 1)] * 20 + ["NA", None] + ["abc"] * (number > 9)
            ),
            "color": draw.choice([y, "Red", "red", f"rare{draw.randrange(60)}"]),
            "note": " ".join(draw.choices(["Hi", "hi", "you", y, "!", f"w{number}"], k=3)),
            "tags": draw.sample(["x", "y", "z"], draw.randrange(3)),
            "when": f"2025-01-{1 + number % 9:02d}T{number % 24:02d}:00",
            f"late{number // 100}": draw.random() < 0.5,
        }
        labelled = {"y": y} if draw.random() < 0.85 else {}
        if joined:
            rows.append(row)
            rows.insert(
                max(0, len(rows) - draw.randrange(3)),
                {"id": number - draw.randrange(4), "t": number, **labelled},
            )
        else:
            rows.append(row | labelled)
    return rows


def config_for(label, **others):
    return {
        "id": "id",
        "time": "t",
        "label": label,
        "features": {"columns": {"note": "text"}},
        "learners": LEARNERS,
        "extras": {"learners": "all", "explain": 3, "top": 2, "include": ["color", "tags"]},
        "metrics": {"every": 17, "window": 30},
        "champion": {"window": 40, "evidence": 0.01},
        "limits": {"features": 150},
    } | others
