"""Every statistic agrees with brute force, and no label leaks."""

import math
import random
import statistics

import pytest

import streamlearn
from streamlearn.testing import MemorySink, MemorySource
from streamlearn_transforms import Window
from tests.labels.plain_model import DAY, Clock
from tests.pipeline.test_asking import state_bytes
from tests.support import run, saved_state

START = 1_700_000_000
NUMERIC = ["count", "sum", "mean", "min", "max", "std", "last", "since_last"]
SPANS = {"20s": 20, "90s": 90, "1": 1, "4": 4}
WINDOWS = [
    {"type": "window", "key": "card", "of": "amount", "over": list(SPANS), "stats": NUMERIC},
    {
        "type": "window",
        "key": ["card", "land"],
        "of": "shop",
        "over": list(SPANS),
        "stats": ["count", "distinct", "is_new"],
    },
    {"type": "window", "over": "20s"},
    {
        "type": "window",
        "key": "shop",
        "of": "label",
        "over": list(SPANS),
        "stats": ["count", "rate"],
    },
]
NAMES = [
    name
    for own in WINDOWS
    for name in Window(**{k: v for k, v in own.items() if k != "type"}).gives
]
LABEL = {"column": "y", "positive": "bad", "classes": ["ok", "bad"]}


def stream(seed, count=300):
    draw, time, rows = random.Random(seed), START, []
    for number in range(count):
        time += draw.choice([0, 1, 1, 2, 3] * 20 + [45, 200])
        amount = draw.choice(
            [round(draw.uniform(-5, 100), 2)] * 12 + [0, 7, None, 1e17, 1e9 + number]
        )
        row = {"id": number, "t": time, "card": draw.choice([1, 1, 1, 2, 3, number, None])}
        row |= {"land": draw.choice("NNS"), "shop": draw.choice(["a", "b", "c", "d", None])}
        rows.append(row | {"amount": amount, "y": draw.choice(["ok", "ok", "bad", None])})
    return rows


def held(earlier, span, now):
    return (
        earlier[-SPANS[span] :]
        if span.isdigit()
        else [e for e in earlier if e["t"] > now - SPANS[span]]
    )


def reference(rows, delay):
    clock, stream_times = Clock(), []
    for row in rows:
        clock.tick(row["t"], DAY)
        stream_times.append(clock.now)
    for number, row in enumerate(rows):
        now, earlier = row["t"], rows[:number]
        found = dict.fromkeys(NAMES) | {"count_20s": len(held(earlier, "20s", now))}
        known = [
            own | {"t": max(own["t"], stream_times[n + delay])}
            for n, own in enumerate(earlier)
            if own["y"] and n + max(delay, 1) <= number
        ]
        known = sorted((own for own in known if own["t"] < now), key=lambda own: own["t"])
        for span in SPANS:
            if row["card"] is not None:
                same = [own for own in earlier if own["card"] == row["card"]]
                events = held(same, span, now)
                values = [own["amount"] for own in events if own["amount"] is not None]
                stats = {
                    "count": len(values),
                    "sum": math.fsum(values),
                    "since_last": now - events[-1]["t"] if events else None,
                }
                if values:
                    stats |= {
                        "mean": statistics.fmean(values),
                        "min": min(values),
                        "max": max(values),
                        "last": values[-1],
                    }
                    stats["std"] = statistics.stdev(values) if len(values) > 1 else None
                found |= {f"card_amount_{stat}_{span}": value for stat, value in stats.items()}
                events = held([own for own in same if own["land"] == row["land"]], span, now)
                shops = [own["shop"] for own in events if own["shop"]]
                is_new = row["shop"] not in shops if row["shop"] or not events else None
                stats = {"count": len(shops), "distinct": len(set(shops)), "is_new": is_new}
                found |= {f"card_land_shop_{stat}_{span}": value for stat, value in stats.items()}
            if row["shop"]:
                labels = [
                    own["y"] == "bad"
                    for own in held([k for k in known if k["shop"] == row["shop"]], span, now)
                ]
                found[f"shop_label_count_{span}"] = len(labels)
                found[f"shop_label_rate_{span}"] = statistics.fmean(labels) if labels else None
        yield found


def config(label=LABEL, transforms=WINDOWS, include=NAMES, **others):
    ignored = {"columns": {"card": "ignore", "shop": "ignore"}}
    return {
        "id": "id",
        "time": "t",
        "label": label,
        "transforms": transforms,
        "features": ignored,
        "extras": {"include": include},
    } | others


def features(found):
    return [prediction["fields"] for prediction in found.predictions]


def session_of(**options):
    settings = config(**options)
    extras = settings.pop("extras")
    return streamlearn.Session(
        settings | {"learners": ["winnow"], "sinks": {"predictions": extras}}
    )


@pytest.mark.parametrize(("seed", "delay"), [(0, 0), (1, 9), (2, 2)])
def test_every_statistic_agrees_with_brute_force_at_any_batch_size_and_across_kills(
    seed, delay, tmp_path
):
    rows, label = stream(seed), LABEL | {"delay": delay}
    expected = [
        {
            name: pytest.approx(value, rel=1e-7, abs=1e-9) if type(value) is float else value
            for name, value in row.items()
        }
        for row in reference(rows, delay)
    ]
    runs = [
        run(rows, **config(label, batch={"size": size}, state=tmp_path / str(size)))
        for size in (1, 7, 65536)
    ]
    for found, wanted in zip(features(runs[0]), expected, strict=True):
        assert found == wanted
    broken, sinks = list(rows), {"predictions": MemorySink()}
    for place in range(290, 0, -37):
        broken.insert(place, OSError("killed"))
    source, state = MemorySource(broken), {"path": tmp_path / "killed", "every": "0s"}
    for _ in range(8):
        with pytest.raises(OSError, match="killed"):
            run(source, keep=sinks, **config(label, batch={"size": 11}, state=state))
    runs.append(run(source, keep=sinks, **config(label, state=state)))
    assert all(other.predictions == runs[0].predictions for other in runs)
    assert all(
        saved_state(tmp_path / name) == saved_state(tmp_path / "1")
        for name in ("7", "65536", "killed")
    )


def test_a_long_stream_outgrows_every_array_and_stays_right():
    draw = random.Random(0)
    rows = [
        {
            "t": START + n,
            "card": draw.choice([0, 0, 0, 0, 0, 0, 1, n]),
            "amount": draw.randrange(50),
        }
        for n in range(30_000)
    ]
    stats = ["sum", "max", "distinct", "is_new"]
    window = {
        "type": "window",
        "key": "card",
        "of": "amount",
        "over": [3, "9000s"],
        "stats": stats,
        "name": "w",
    }
    found = run(
        rows,
        **config(
            transforms=[window],
            include=[f"w_{s}_{o}" for s in stats for o in (3, "9000s")],
            id=None,
        ),
    )
    for number in range(0, len(rows), 331):
        row = rows[number]
        same = [own for own in rows[:number] if own["card"] == row["card"]]
        for span, events in (
            ("3", same[-3:]),
            ("9000s", [e for e in same if e["t"] > row["t"] - 9000]),
        ):
            values = [own["amount"] for own in events]
            expected = [
                sum(values),
                max(values, default=None),
                len(set(values)),
                row["amount"] not in values,
            ]
            assert [found.predictions[number]["fields"][f"w_{s}_{span}"] for s in stats] == expected


def with_label_records(rows):
    timed = [(row["id"], {k: v for k, v in row.items() if k != "y"}) for row in rows]
    for row in rows:
        if row["y"]:
            at = min(len(rows) - 1, max(0, row["id"] + [-2, 1, 6][row["id"] % 3]))
            timed.append((at + 0.5, {"id": row["id"], "t": rows[at]["t"], "y": row["y"]}))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


TARGET = {
    "type": "river",
    "model": "feature_extraction.TargetAgg",
    "params": {"by": "land", "how": {"model": "stats.Mean"}},
}


@pytest.mark.parametrize(
    "timing",
    [
        {},
        {"delay": 12},
        {"delay": "30s"},
        {"join": {"wait": "40s"}},
        {"join": {"wait": "40s", "settle": "at_expiry"}},
    ],
    ids=str,
)
def test_no_label_that_is_not_yet_known_changes_a_feature(timing):
    rows = [row | {"t": START + 3 * row["id"] // 2} for row in stream(3, 150)]
    names = [*NAMES, "y_mean_by_land"]
    options = {"label": LABEL | timing, "transforms": [*WINDOWS, TARGET], "include": names}
    records = with_label_records(rows) if "join" in timing else rows
    original = features(run(records, **config(**options)))
    for step in range(20, 150, 18):
        place, now = (
            next(n for n, r in enumerate(records) if r["id"] == step and "land" in r),
            rows[step]["t"],
        )

        def is_known(n, record, place=place, step=step, now=now):
            if timing.get("delay") == 12:
                return n + 12 <= step
            if timing.get("delay"):
                return record["t"] + 30 <= now
            if timing.get("join", {}).get("settle"):
                return n < place and rows[record["id"]]["t"] + 40 < now
            return n < place and record["id"] < step

        flip = {"ok": "bad", "bad": "ok"}
        flipped = [
            r | {"y": flip[r["y"]]} if r.get("y") and not is_known(n, r) else r
            for n, r in enumerate(records)
        ]
        found = features(run(flipped, **config(**options)))
        assert found[: step + 1] == original[: step + 1]
        assert found != original or step > 100


def test_asking_reads_the_windows_as_the_stream_would_and_adds_nothing():
    session = session_of(transforms=[*WINDOWS, TARGET], include=[*NAMES, "y_mean_by_land"])
    for row in stream(4, 120):
        before = state_bytes(session)
        session.predict([row | {"t": row["t"] + 9999, "card": "x", "land": "W"}, row])
        [asked] = session.predict(row)
        assert state_bytes(session) == before
        [pushed] = session.push(row)
        assert asked == pushed | {"label": None}


def test_a_wild_time_empties_no_window_and_a_late_event_goes_by_its_own():
    times = [0, 1, 86400 * 300, 2, 10, -500, 25]
    found = run(
        [{"id": t, "t": START + t} for t in times],
        **config(transforms=WINDOWS[2:3], include=["count_20s"]),
    )
    assert [own["count_20s"] for own in features(found)] == [0, 1, 0, 2, 3, 0, 1]


def test_from_state_carries_the_windows(tmp_path):
    rows = stream(5)
    run(rows[:200], **config(state=tmp_path / "history"))
    live = run(rows[200:], **config(state=tmp_path / "live", from_state=tmp_path / "history"))
    assert features(live) == features(run(rows, **config()))[200:]


def test_quiet_keys_are_forgotten_and_the_limit_is_a_warning(caplog):
    rows = [{"id": n, "t": START + n, "card": n} for n in range(10_000)]
    window = {"type": "window", "key": "card", "over": "60s"}
    [held] = run(rows, **config(transforms=[window], include=[])).summary["transforms"]
    assert held["keys"] < 2500 and held["dropped"] == 0 and "max_events" not in caplog.text
    [held] = run(
        rows[:500], **config(transforms=[window | {"max_events": 20}], include=[])
    ).summary["transforms"]
    assert (held["events"], held["dropped"]) == (20, 480) and "max_events" in caplog.text


@pytest.mark.parametrize("delay", [0, 30])
def test_derived_columns_are_learned_as_if_they_were_in_the_input(delay):
    rows, label = stream(6), LABEL | {"delay": delay}
    options = {"learners": ["stump_boost", "winnow"]}
    derived = run(rows, **config(label, **options))
    given = [row | own for row, own in zip(rows, features(derived), strict=True)]
    plain = run(given, **config(label, [], [], **options))
    assert [p["score"] for p in derived.predictions] == [p["score"] for p in plain.predictions]


def test_a_river_aggregate_gives_what_a_window_does():
    how = {"on": "amount", "by": "card", "how": {"model": "stats.Sum"}}
    window = {"type": "window", "key": "card", "of": "amount", "over": 1000, "stats": "sum"}
    transforms = [window, {"type": "river", "model": "feature_extraction.Agg", "params": how}]
    rows = [{"id": n, "t": n, "card": n % 3, "amount": n} for n in range(50)]
    found = features(
        run(
            rows,
            **config(transforms=transforms, include=["card_amount_sum_1000", "amount_sum_by_card"]),
        )
    )
    assert (
        all(len(set(own.values())) == 1 for own in found) and found[-1]["amount_sum_by_card"] > 300
    )
