"""A window that is added at a restart has the values that it would have had from the start."""

import logging

import pytest

from streamlearn.testing import MemorySink
from tests.support import ROLES, run, small_segments, write_csv
from tests.tables import streams
from tests.tables.streams import COLUMNS, HOUR, TRANSFORMS, assert_agrees
from tests.tables.test_from_files import in_files

KEPT = {"type": "window", "key": "card", "of": "label", "over": "3h", "name": "kept"}
ADDED = [
    {"type": "derive", "columns": {"cents": "100 * amount"}},
    {"type": "window", "key": "card", "of": "cents", "over": ["1d", 4], "stats": "mean"},
    {"type": "window", "key": "merchant", "of": "label", "over": "1d", "stats": ["count", "rate"]},
]
MADE = [
    "card_cents_mean_1d",
    "card_cents_mean_4",
    "merchant_label_count_1d",
    "merchant_label_rate_1d",
    "kept_count_3h",
]


def fields(done, first=0):
    return [prediction["fields"] for prediction in done.predictions[first:]]


@pytest.mark.parametrize("labels", ["with their events", "delayed", "joined"])
def test_windows_over_events_and_labels(tmp_path, labels, caplog):
    events = streams.dicts(streams.generated()["events"].fillna(1.0))
    chargebacks = [
        {"id": event["id"], "time": event["time"] + HOUR}
        for event in events
        if event["y"] == "fraud"
    ]
    label = {"column": "y", "positive": "fraud"}
    if labels == "delayed":
        label["delay"] = "5h"
    if labels == "joined":
        source = {"type": "file", "path": tmp_path / "chargebacks.csv"}
        label["join"] = {"source": source, "value": "fraud", "otherwise": "ok", "wait": "5h"}
        events = [{key: value for key, value in event.items() if key != "y"} for event in events]
    config = {"id": "id", "time": "time", "label": label, "extras": {"include": MADE}}
    kept = {"keep": {role: MemorySink() for role in ROLES}, "state": str(tmp_path / "state")}

    def run_up_to(count, transforms, **more):
        last = events[count - 1]["time"]
        write_csv(
            tmp_path / "chargebacks.csv", [each for each in chargebacks if each["time"] < last]
        )
        path = write_csv(tmp_path / "events.csv", events[:count])
        return run(path, transforms=transforms, **config | more)

    with small_segments(16), caplog.at_level(logging.INFO, "streamlearn"):
        whole = run_up_to(600, [KEPT, *ADDED], state=str(tmp_path / "other"))
        run_up_to(400, [KEPT], **kept)
        run_up_to(420, [KEPT, *ADDED], **kept)
        resumed = run_up_to(600, [KEPT, *ADDED], **kept)
    assert fields(resumed, 400) == fields(whole, 400)
    assert len(resumed.predictions) == 600
    assert resumed.summary["learned"] == whole.summary["learned"]
    assert caplog.text.count("filled from 400 earlier events, back to 2025-01-01 00:") == 2


def test_lookups_and_windows_over_tables(tmp_path):
    frames = streams.generated(seed=1)
    config = in_files(frames | {"events": frames["events"][:350]}, tmp_path)
    config |= {"keep": {role: MemorySink() for role in ROLES}, "state": str(tmp_path / "state")}
    other = {"type": "window", "table": "logins", "key": "card", "over": "1h", "name": "other"}
    tables = {"logins": config["tables"]["logins"]}
    run(tmp_path / "events.csv", **config | {"transforms": [other], "tables": tables})
    frames["events"].to_csv(tmp_path / "events.csv", index=False)
    done = run(
        tmp_path / "events.csv",
        **config | {"transforms": TRANSFORMS, "extras": {"include": COLUMNS}},
    )
    assert_agrees(done.predictions[350:], streams.by_pandas(frames)[350:])


def test_only_what_is_still_there_and_was_read_is_taken(tmp_path):
    events = [{"time": streams.START + HOUR * n, "y": n % 2, "a": n % 3} for n in range(30)]
    config = {"time": "time", "state": str(tmp_path / "state"), "extras": {"include": "count_2d"}}
    source = {"type": "file", "path": tmp_path / "day-*.csv"}
    for day in range(2):
        write_csv(tmp_path / f"day-{day}.csv", events[10 * day : 10 * day + 10])
    run(source, **config)
    (tmp_path / "day-0.csv").unlink()
    write_csv(tmp_path / "day-2.csv", events[20:])
    done = run(source, transforms=[{"type": "window", "over": "2d"}], **config)
    assert [each["count_2d"] for each in fields(done)] == list(range(10, 20))
    assert done.summary["transforms"][0]["full"] == 19 / 48
