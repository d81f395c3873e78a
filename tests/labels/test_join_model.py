"""The join agrees with a plain model of it, whatever the times, batches, restarts and waits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlearn.testing import MemorySink
from tests.support import run, small_segments

DAY = 86400


class Model:
    """Scans every waiting record at every step, and dates none until its time is beyond doubt."""

    def __init__(self, settle, room):
        self.settle, self.room = settle, room
        self.latest, self.doubted, self.count = None, [], 0
        self.events, self.labels = {}, {}
        self.learned, self.learned_before = [], []
        kinds = (
            "matched",
            "expired",
            "dropped",
            "unmatched_labels",
            "repeated_ids",
            "repeated_labels",
        )
        self.outcomes = dict.fromkeys(kinds, 0)

    def tick(self, time, tolerance):
        if time is None:
            return
        if self.latest is None or time - self.latest <= tolerance:
            self.latest, self.doubted = max(time, time if self.latest is None else self.latest), []
            return
        self.doubted.append(time)
        if len(self.doubted) == 3:
            self.latest = min(self.doubted)
            later, self.doubted = self.doubted[self.doubted.index(self.latest) + 1 :], []
            for time in later:
                self.tick(time, tolerance)

    def take(self, record, wait):
        in_time = isinstance(wait, str)
        length = int(wait[:-1]) if in_time else wait
        self.tick(record["t"], length if in_time else DAY)
        self.count += "y" not in record
        stamp = None if self.latest is None else max([self.latest, *self.doubted])
        for waiting in (*self.events.values(), *self.labels.values()):
            if waiting["time"] is None or waiting["time"] > stamp:
                waiting["time"] = stamp
        now, clock = (self.latest, "time") if in_time else (self.count, "count")
        if length is not None and now is not None:
            for key in [k for k, own in self.labels.items() if own[clock] + length < now]:
                del self.labels[key]
                self.outcomes["unmatched_labels"] += 1
            for key in [k for k, own in self.events.items() if own[clock] + length < now]:
                label = self.events.pop(key)["label"]
                self.outcomes["matched" if label else "expired"] += 1
                self.learned.append(label or "none")
        arrival = {"time": stamp, "count": self.count, "label": record.get("y")}
        (self.take_label if "y" in record else self.take_event)(int(float(record["id"])), arrival)

    def take_label(self, key, arrival):
        waiting = self.events.get(key) or self.labels.get(key)
        if key in self.events and self.settle == "first":
            del self.events[key]
            self.outcomes["matched"] += 1
            self.learned.append(arrival["label"])
        elif waiting:
            self.outcomes["repeated_labels"] += bool(waiting["label"])
            if self.settle == "at_expiry":
                waiting["label"] = arrival["label"]
        else:
            self.hold(self.labels, key, arrival, "unmatched_labels")

    def take_event(self, key, arrival):
        self.learned_before.append(len(self.learned))
        if key in self.events:
            self.outcomes["repeated_ids"] += 1
            return
        arrival["label"] = self.labels.pop(key, arrival)["label"]
        if arrival["label"] and self.settle == "first":
            self.outcomes["matched"] += 1
            self.learned.append(arrival["label"])
        else:
            self.hold(self.events, key, arrival, "dropped")

    def hold(self, held, key, arrival, outcome):
        held[key] = arrival
        if len(held) > self.room:
            del held[next(iter(held))]
            self.outcomes[outcome] += 1


STEPS = st.tuples(
    st.integers(0, 7),
    st.sampled_from([None, None, "a", "b"]),
    st.sampled_from([0, 1, 1, 2, 4, 30]),
    st.sampled_from([0] * 6 + [-3, -50, 25, 500, 10 * DAY, None]),
)
WAITS = st.sampled_from(["3s", "10s", "60s", 2, 6, None])
RUNS = st.tuples(st.lists(STEPS, min_size=1, max_size=25), WAITS, st.sampled_from([1, 4, 100]))


@pytest.mark.parametrize("segment_rows", [2, 16384])
@settings(max_examples=100)
@given(
    runs=st.lists(RUNS, min_size=1, max_size=3),
    settle=st.sampled_from(["first", "at_expiry"]),
    room=st.sampled_from([3, 100]),
)
def test_the_join_agrees_with_a_plain_model(tmp_path_factory, segment_rows, runs, settle, room):
    with small_segments(segment_rows):
        compare_with_the_model(tmp_path_factory, runs, settle, room)


def compare_with_the_model(tmp_path_factory, runs, settle, room):
    model, rows, time = Model(settle, room), [], 1_700_000_000
    state, sinks = tmp_path_factory.mktemp("state"), {"predictions": MemorySink()}
    for steps, wait, size in runs:
        wait = wait or (None if settle == "first" else 4)
        for key, label, gap, error in steps:
            time += gap
            stamp = None if error is None else time + error
            record = {"id": float(key), "y": label} if label else {"id": key, "color": "red"}
            rows.append(record | {"t": stamp})
            model.take(rows[-1], wait)
        join = {"wait": wait, "otherwise": wait and "none", "settle": settle, "max_pending": room}
        label = {"column": "y", "classes": ["a", "b", "none"], "join": join}
        found = run(
            rows, id="id", time="t", label=label, state=state, batch={"size": size}, keep=sinks
        )
    held = {"pending": len(model.events), "early_labels": len(model.labels)}
    assert found.summary["join"] == held | model.outcomes
    assert [p["learned"] for p in found.predictions] == model.learned_before
    supports = {name: own["support"] for name, own in found.summary["published"]["classes"].items()}
    assert {k: n for k, n in supports.items() if n} == {
        k: model.learned.count(k) for k in model.learned
    }
