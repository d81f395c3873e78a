"""Generated payments, merchants, limits and logins, and what pandas makes of them."""

import numpy as np
import pandas as pd

START = 1_735_689_600
HOUR = 3600
TABLES = {
    "merchants": {"key": "merchant_id"},
    "limits": {"key": "card", "time": "changed_at"},
    "logins": {"key": "user", "time": "at"},
}
AMOUNTS = {"type": "window", "key": "card", "of": "amount", "over": "6h"}
STATS = ["median", "p95", "lag1", "lag3", "decayed_count", "decayed_mean"]
TRANSFORMS = [
    {"type": "lookup", "table": "merchants", "key": "merchant"},
    {"type": "lookup", "table": "limits", "key": "card", "columns": ["limit"]},
    {"type": "window", "table": "logins", "key": "card", "over": "2h"}
    | {"where": "not success", "name": "failed"},
    AMOUNTS | {"stats": STATS},
    AMOUNTS | {"stats": "sum", "where": "merchants_category == 'food'", "name": "food"},
    AMOUNTS | {"stats": ["count", "std", "max"], "resolution": "1h", "name": "hourly"},
]
COLUMNS = [
    *("merchants_category", "merchants_lat", "merchants_found", "limits_limit", "limits_found"),
    *("failed_count_2h", "food_sum_6h", "hourly_count_6h", "hourly_std_6h", "hourly_max_6h"),
    *(f"card_amount_{stat}_6h" for stat in STATS),
]


def _times(draw, count, hours):
    return START + np.sort(draw.integers(0, hours * HOUR, count))


def _names(draw, letter, kinds, count):
    return [f"{letter}{number}" for number in draw.integers(0, kinds, count)]


def generated(count=600, hours=48, seed=0):
    draw = np.random.default_rng(seed)
    amounts = draw.lognormal(3, 1, count).round(2)
    events = {
        "id": np.arange(count),
        "time": _times(draw, count, hours),
        "card": _names(draw, "c", 8, count),
        "merchant": _names(draw, "m", 36, count),
        "amount": np.where(draw.random(count) < 0.05, np.nan, amounts),
        "y": np.where(amounts > 40, "fraud", "ok"),
    }
    merchants = {
        "merchant_id": [f"m{number}" for number in range(30)],
        "category": draw.choice(["food", "fuel", "toys"], 30),
        "lat": draw.uniform(40, 50, 30).round(4),
    }
    limits = {
        "card": _names(draw, "c", 7, count // 4),
        "changed_at": _times(draw, count // 4, hours),
        "limit": draw.uniform(10, 900, count // 4).round(1),
    }
    logins = {
        "user": _names(draw, "c", 9, 3 * count),
        "at": _times(draw, 3 * count, hours),
        "success": draw.random(3 * count) < 0.6,
    }
    frames = {"events": events, "merchants": merchants, "limits": limits, "logins": logins}
    return {name: pd.DataFrame(columns) for name, columns in frames.items()}


def dicts(frame):
    return [
        {name: value for name, value in row.items() if value == value}
        for row in frame.to_dict("records")
    ]


def by_pandas(frames):
    events, logins = frames["events"], frames["logins"]
    merchants = events.merge(
        frames["merchants"], "left", left_on="merchant", right_on="merchant_id"
    )
    limits = pd.merge_asof(
        events, frames["limits"], left_on="time", right_on="changed_at", by="card"
    )
    rows = []
    for number, event in enumerate(events.itertuples()):
        earlier = merchants[:number].query("card == @event.card").dropna(subset="amount")
        ages = event.time - earlier["time"]
        amounts = earlier["amount"][ages < 6 * HOUR]
        by_hour = earlier["amount"][earlier["time"] // HOUR >= event.time // HOUR - 6]
        weights = 0.5 ** (ages / (6 * HOUR))
        login_ages = event.time - logins["at"][(logins["user"] == event.card) & ~logins["success"]]
        values = [
            ((login_ages >= 0) & (login_ages < 2 * HOUR)).sum(),
            amounts[earlier["category"] == "food"].sum(),
            *(by_hour.count(), by_hour.std(), by_hour.max()),
            *(amounts.median(), amounts.quantile(0.95)),
            *(amounts.iloc[-back] if len(amounts) >= back else np.nan for back in (1, 3)),
            weights.sum(),
            np.average(earlier["amount"], weights=weights) if len(earlier) else np.nan,
        ]
        rows.append(dict(zip(COLUMNS[5:], values, strict=True)))
    return pd.DataFrame(rows).assign(
        merchants_category=merchants["category"],
        merchants_lat=merchants["lat"],
        merchants_found=merchants["merchant_id"].notna(),
        limits_limit=limits["limit"],
        limits_found=limits["limit"].notna(),
    )


def assert_agrees(predictions, expected):
    made = pd.DataFrame(
        [each["fields"] for each in sorted(predictions, key=lambda p: int(p["id"]))]
    )
    assert len(made) == len(expected)
    for name in COLUMNS:
        if name == "merchants_category":
            assert made[name].fillna("").tolist() == expected[name].fillna("").tolist()
        else:
            pair = (frame[name].astype(float) for frame in (made, expected))
            np.testing.assert_allclose(*pair, rtol=1e-9, err_msg=name)
