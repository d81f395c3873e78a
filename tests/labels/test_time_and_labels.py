"""With default settings, the model learns only what is true, and sees only what was known."""

import logging
import random

import pytest

import streamlearn
from streamlearn import ConfigError
from streamlearn.testing import MemorySink
from tests.support import events, run, small_segments, write_csv, write_jsonl

START, HOUR, DAY = 1_700_000_000, 3600, 86400
WINDOW = {"type": "window", "key": "card", "over": "1h"}


def payments(count, every=10, start=START, first_id=0):
    """A fifth are fraud, which is reported ten to fifty minutes later."""
    draw, paid, reported = random.Random(first_id), [], []
    for number in range(count):
        is_fraud = draw.random() < 0.2
        time = start + number * every
        paid.append({"id": first_id + number, "t": time, "card": number % 7, "big": is_fraud})
        if is_fraud:
            reported.append(
                {"id": paid[-1]["id"], "t": time + draw.randrange(600, 3000), "y": "fraud"}
            )
    return paid, by_time(reported)


def by_time(*streams):
    return sorted((record for stream in streams for record in stream), key=lambda r: r["t"])


def labelled(paid):
    return [row | {"y": "fraud" if row["big"] else "ok"} for row in paid]


def go(source, timing=None, **config):
    timing = timing or {"join": {"wait": "1h", "otherwise": "ok"}}
    config.setdefault("keep", {"predictions": MemorySink(), "outcomes": MemorySink()})
    label = {"column": "y", "positive": "fraud", **timing}
    return run(source, id="id", time="t", label=label, **config)


def false_labels(found, paid):
    truth = {row["id"]: row["y"] for row in labelled(paid)}
    return [own for own in found.outcomes if truth.get(own["id"], own["label"]) != own["label"]]


def test_nothing_limits_what_waits_or_what_a_window_holds_by_default():
    session = streamlearn.Session({"id": "id", "label": {"column": "y", "join": {}}})
    join = session._pipeline.schedule.join
    assert join._join.max_pending is None and join.wait == (1_000_000, False)
    with pytest.raises(ConfigError, match="need a `wait`"):
        go([], {"join": {"otherwise": "ok"}})


def test_the_events_of_a_delay_wait_on_disk(tmp_path):
    rows = labelled(payments(400)[0])
    with small_segments(32):
        go(
            rows[:300],
            {"delay": "1h"},
            state=tmp_path,
            keep=(sinks := {"predictions": MemorySink()}),
        )
        assert len(list(tmp_path.glob("parts/waiting-*"))) == 9
        found = go(rows, {"delay": "1h"}, state=tmp_path, keep=sinks)
    assert found.predictions == go(rows, {"delay": "1h"}).predictions


def test_the_log_says_early_what_the_spans_will_come_to(caplog):
    caplog.set_level(logging.INFO, "streamlearn")
    paid, _ = payments(1500, every=0.1)
    go(paid, {"join": {"wait": "7d"}}, transforms=[WINDOW | {"over": "30d"}])
    [said] = [message for message in caplog.messages if "will come to" in message]
    assert said.startswith("At 10 events a second, the windows will come to 6")
    assert "wait 7 days for labels" in said and "of disk and 140 MiB of memory" in said


def test_with_otherwise_both_classes_are_learned_in_the_order_of_their_events():
    found = go(by_time(*payments(1000)))
    assert [own["id"] for own in found.outcomes] == list(range(len(found.outcomes)))
    assert len(found.outcomes) > 600


@pytest.mark.parametrize("has_state", [False, True])
def test_silence_is_not_evidence_even_at_the_end(tmp_path, has_state, caplog):
    paid, reported = payments(2000)
    found = go(by_time(paid, reported[:150]), **{"state": tmp_path} if has_state else {})
    assert not false_labels(found, paid) and 400 < len(found.outcomes) < 700
    behind = paid[-1]["t"] - reported[149]["t"]
    assert found.summary["labels_behind"] == {"seconds": behind}
    assert "behind the stream" in caplog.text


@pytest.mark.parametrize("dated_when_sent", [False, True])
def test_a_feed_that_catches_up_loses_no_label(dated_when_sent):
    paid, reported = payments(8000)
    down, up = START + 2 * HOUR, START + 17 * HOUR
    backlog = [label for label in reported if down <= label["t"] < up]
    assert len(backlog) > 1000
    sent = {label["id"]: up + number for number, label in enumerate(backlog)}
    stream = sorted(
        paid + reported, key=lambda r: sent.get(r["id"], r["t"]) if "y" in r else r["t"]
    )
    if dated_when_sent:
        stream = [r | {"t": sent.get(r["id"], r["t"])} if "y" in r else r for r in stream]
    found = go(stream)
    assert not false_labels(found, paid) and len(found.outcomes) > 7500
    assert found.summary["join"]["unmatched_labels"] == 0


def test_labels_wait_for_events_that_are_held_up():
    paid, reported = payments(2000)
    found = go([*paid[:100], *reported, *paid[100:]])
    assert found.summary["join"]["matched"] == len(reported) and not false_labels(found, paid)


AHEAD = {
    "a year": lambda n: 365 * DAY + n,
    "half an hour": lambda n: 1800,
    "anywhere": lambda n: random.Random(n).randrange(40, 30_000) * DAY,
}


@pytest.mark.parametrize("ahead", AHEAD.values(), ids=AHEAD)
@pytest.mark.parametrize("timing", [None, {"delay": "1h"}], ids=["join", "delay"])
def test_a_burst_of_wrong_times_changes_nothing_for_the_others(ahead, timing):
    paid, reported = payments(2500)
    stream = labelled(paid) if timing else by_time(paid, reported)
    now = stream[1200]["t"]
    burst = [{"id": f"odd{n}", "t": now + ahead(n), "card": "odd"} for n in range(1000)]
    labels = {"type": "window", "key": "card", "of": "label", "over": "1h", "stats": "rate"}
    config = {"transforms": [WINDOW, labels], "extras": {"include": ["card_count_1h"]}}
    plain = go(stream, timing, **config)
    found = go(stream[:1200] + burst + stream[1200:], timing, **config)
    others = [own for own in found.predictions if isinstance(own["id"], int)]
    assert [own["fields"] for own in others] == [own["fields"] for own in plain.predictions]
    assert [own["learned"] for own in others[:1200]] == [
        p["learned"] for p in plain.predictions[:1200]
    ]
    settled = [(own["id"], own["label"]) for own in found.outcomes if isinstance(own["id"], int)]
    assert settled == [(own["id"], own["label"]) for own in plain.outcomes]


def test_a_stream_may_start_with_wrong_times():
    paid, reported = payments(2000)
    burst = [{"id": f"odd{n}", "t": START + 365 * DAY + n} for n in range(200)]
    found = go(burst + by_time(paid, reported))
    assert not false_labels(found, paid) and len(found.outcomes) > 1600


@pytest.mark.parametrize("side", ["events", "labels"])
def test_a_burst_holds_neither_of_two_files_back(tmp_path, side):
    paid, reported = payments(6000)
    files = {"events": paid, "labels": reported}

    def learned():
        labels = {"type": "file", "path": write_jsonl(tmp_path / "l.jsonl", files["labels"])}
        join = {"source": labels, "wait": "1h", "otherwise": "ok", "settle": "first"}
        found = go(write_jsonl(tmp_path / "e.jsonl", files["events"]), {"join": join})
        return [own["learned"] for own in found.predictions if isinstance(own["id"], int)]

    plain = learned()
    burst = [files[side][0] | {"id": f"odd{n}", "t": START + 365 * DAY + n} for n in range(200)]
    files[side] = files[side][:600] + burst + files[side][600:]
    assert learned() == plain


def test_a_closed_weekend_is_believed():
    friday, monday = payments(1500), payments(2500, start=START + 3 * DAY, first_id=1500)
    found = go(by_time(*friday, *monday), transforms=[WINDOW], extras={"include": "card_count_1h"})
    assert found.predictions[1500]["fields"] == {"card_count_1h": 0}
    assert found.predictions[-1]["learned"] > 3500
    assert not false_labels(found, friday[0] + monday[0])


@pytest.mark.parametrize("dense", [0, 1500])
def test_sparse_data_is_learned_as_it_comes(dense):
    rows = payments(dense)[0] + payments(60, every=DAY, start=START + DAY, first_id=dense)[0]
    found = go(labelled(rows), {"delay": "1h"})
    assert [own["learned"] for own in found.predictions[-30:]] == list(
        range(dense + 30, dense + 60)
    )


@pytest.mark.parametrize("timing", [{"delay": 0}, {"delay": "20m"}], ids=str)
def test_a_key_that_lags_as_a_whole_gets_the_values_that_it_would_have_on_time(timing):
    rows = labelled(payments(6000)[0])
    labels = {"type": "window", "key": "card", "of": "label", "over": ["1h", 3], "stats": "rate"}
    names = ["card_count_1h", "card_label_rate_1h", "card_label_rate_3"]

    def values(stream):
        found = go(stream, timing, transforms=[WINDOW, labels], extras={"include": names})
        return {own["id"]: own["fields"] for own in found.predictions if own["id"] < 4000}

    assert values(sorted(rows, key=lambda r: r["t"] + 5 * HOUR * (r["card"] == 3))) == values(rows)


def test_a_window_holds_no_label_from_the_event_s_own_moment():
    rows = [{"id": n, "t": START + n // 3, "card": 1, "y": "fraud"} for n in range(9)]
    window = {"type": "window", "key": "card", "of": "label", "over": ["1h", 100]}
    names = ["card_label_count_1h", "card_label_count_100"]
    found = go(rows, {"delay": 0}, transforms=[window], extras={"include": names})
    assert [list(p["fields"].values()) for p in found.predictions] == [
        [n - n % 3] * 2 for n in range(9)
    ]


@pytest.mark.parametrize("size", [7, 65536])
def test_a_record_that_is_sent_again_is_skipped_even_after_a_restart(tmp_path, size):
    rows = labelled(payments(300)[0])
    config = {"transforms": [WINDOW], "batch": {"size": size}}
    again = [dict(reversed(row.items())) for row in rows[100:200]]
    sinks = {"predictions": MemorySink()}
    go(rows[:200], {"delay": 5}, state=tmp_path, keep=sinks, **config)
    found = go(rows[:200] + again + rows[200:], {"delay": 5}, state=tmp_path, keep=sinks, **config)
    assert found.predictions == go(rows, {"delay": 5}, **config).predictions
    assert (found.summary["skipped"], found.summary["repeated"]) == (100, 100)


def test_a_repeat_is_known_for_a_hundred_thousand_records(tmp_path):
    rows = [{"id": n, "y": "a"} for n in [*range(100_001), 1, 0]]
    summary = run(write_csv(tmp_path / "rows.csv", rows), id="id", sinks={}).summary
    assert (summary["predicted"], summary["repeated"]) == (100_002, 1)


def test_records_without_ids_are_never_repeats():
    assert run([{"color": "red", "y": "a"}] * 5).summary["learned"] == 5


def test_an_id_that_is_used_again_takes_nothing_from_the_old_event():
    def event(time):
        return {"id": "a", "t": START + time, "color": "red"}

    def label(time, value):
        return {"id": "a", "t": START + time, "y": value}

    timing = {"join": {"wait": "1h"}}
    stream = [event(0), label(1, "fraud"), label(2, "fraud"), event(9), label(10, "ok")]
    assert [own["label"] for own in go(stream, timing).outcomes] == ["fraud", "ok"]
    timing["join"]["otherwise"] = "ok"
    stream = [event(0), label(1, "fraud"), event(9), label(DAY, "fraud") | {"id": "b"}]
    assert [own["label"] for own in go(stream, timing).outcomes] == ["fraud", "ok"]


@pytest.mark.parametrize("timing", [None, {"delay": "1h"}], ids=["join", "delay"])
def test_history_followed_by_live_equals_one_run(tmp_path, timing):
    paid, reported = payments(1500)
    stream = labelled(paid) if timing else by_time(paid, reported)
    config = {"transforms": [WINDOW | {"of": "label", "stats": "rate"}]}
    with small_segments(32):
        whole = go(stream, timing, state=tmp_path / "whole", **config)
        old = go(stream[:900], timing, state=tmp_path / "old", **config)
        # The live stream starts with some of what the history ended with.
        config |= {"state": tmp_path / "live", "from_state": tmp_path / "old"}
        sinks = {"predictions": MemorySink()}
        go(stream[850:1000], timing, keep=sinks, **config)
        (tmp_path / "old").rename(tmp_path / "gone")
        live = go(stream[850:], timing, keep=sinks, **config)
    assert old.predictions + live.predictions == whole.predictions


def test_a_live_join_takes_over_the_events_of_a_delay(tmp_path):
    paid, reported = payments(1500)
    go(labelled(paid[:900]), {"delay": "1h"}, state=tmp_path / "old")
    later = [record for record in by_time(paid, reported) if record["t"] >= paid[900]["t"]]
    live = go(later, state=tmp_path / "live", from_state=tmp_path / "old")
    assert [own["id"] for own in live.outcomes[:600]] == list(range(540, 1140))
    assert not false_labels(live, paid) and live.summary["join"]["unmatched_labels"] == 0
    plain = go(labelled(paid[900:]), {"delay": 0}, from_state=tmp_path / "old")
    assert plain.predictions[0]["learned"] == 900


@pytest.mark.parametrize("place", [0, 1, 5, 50])
def test_one_stray_label_costs_one_record(place):
    rows = [{"id": n, "big": n % 2 == 1, "y": ["ok", "fraud"][n % 2]} for n in range(100)]
    rows.insert(place, {"id": -1, "big": True, "y": "fruad"})
    runs = [
        run(rows, label={"column": "y", "positive": "fraud"}, batch={"size": n}) for n in (1, 999)
    ]
    assert runs[0].predictions == runs[1].predictions and len(runs[0].dead_letters) <= 1
    assert [own["prediction"] for own in runs[0].predictions[-2:]] == ["ok", "fraud"]


@pytest.mark.parametrize("learner", ["winnow", "linear", "tree_boost"])
def test_a_full_stop_on_the_first_label_changes_no_score(learner, tmp_path):
    rows = [{"id": n, "size": n % 7, "y": "spam" if n % 7 > 4 else "ham"} for n in range(60)]
    clean = run(rows, id="id", learners=[learner]).predictions
    rows[0]["y"] = "ham."
    config = {"id": "id", "learners": [learner], "state": tmp_path / "state"}
    marked = run(rows[:30], **config).predictions + run(rows, **config).predictions
    assert marked[2:] == clean[2:]


def test_classes_can_be_added_and_extended_at_a_restart(tmp_path):
    rows = [{"id": n, "y": "fruad"} for n in range(20)] + [{"id": 20, "y": "fraud"}]
    label = {"column": "y", "positive": "fraud"}
    run(rows, label=label, state=tmp_path / "binary")
    label["classes"] = ["ok", "fraud"]
    found = run([*rows, {"y": "ok"}, {"y": "fruad"}], label=label, state=tmp_path / "binary")
    assert [own["label"] for own in found.predictions] == ["ok"] and len(found.dead_letters) == 1
    rows = [{"y": name} for name in "abcabc"]
    run(rows[:3], label={"column": "y", "classes": ["a", "b"]}, state=tmp_path / "many")
    found = run(rows, label={"column": "y", "classes": list("cab")}, state=tmp_path / "many")
    assert [own["label"] for own in found.predictions] == list("abc")


@pytest.mark.parametrize("size", [100, 65536])
@pytest.mark.parametrize(
    "join", [{}, {"wait": "1h"}, {"wait": "1h", "settle": "at_expiry"}], ids=str
)
def test_labels_of_one_class_beside_events_with_none_stop_the_run(join, size):
    with pytest.raises(ConfigError, match=r"All 2\d\d labels so far are 'fraud'.*join\.otherwise"):
        go(by_time(*payments(3000)), {"join": join}, batch={"size": size})


def test_so_do_empty_cells_for_the_other_class_and_a_value_alone():
    rows = [row | {"y": "fraud" if row["big"] else None} for row in payments(3000)[0]]
    with pytest.raises(ConfigError, match="write that class into the data"):
        run(rows)
    with pytest.raises(ConfigError, match=r"join\.value.*`otherwise`"):
        go([], {"join": {"value": "fraud"}})


def test_a_rare_class_that_has_yet_to_come_stops_nothing():
    rows = [row | {"y": None if row["id"] % 3 else "ok"} for row in payments(4500)[0]]
    assert go(rows, {"delay": 100}).summary["learned"] == 1500


def test_labels_that_match_no_event_do_not_make_every_event_otherwise():
    paid, reported = payments(3000)
    with pytest.raises(ConfigError, match=r"learned as `otherwise`.*like 'p-"):
        go(by_time(paid, [label | {"id": f"p-{label['id']}"} for label in reported]))


def test_events_before_the_first_label_are_in_no_score():
    card = run(events(600), label={"column": "y", "delay": 300}).summary["published"]
    assert (card["scored"], card["abstained"], card["before_labels"]) == (600, 300, 300)
    assert card["accuracy"] == 1 - card["mistakes"] / 300 > 0.7
    assert sum(own["support"] for own in card["classes"].values()) == 300


@pytest.mark.parametrize("size", [1, 600, 65536])
@pytest.mark.parametrize("first", [999, 1000])
def test_whether_a_rare_field_is_fatal_does_not_depend_on_the_batch_size(size, first):
    rows = [{"y": "a", "rare": 1 if n == first else None} for n in range(1002)]
    config = {"where": "is_missing(rare)", "batch": {"size": size}}
    if first < 1000:
        assert run(rows, **config).summary["skipped"] == 1
    else:
        with pytest.raises(ConfigError, match="no record so far has the field 'rare'"):
            run(rows, **config)
