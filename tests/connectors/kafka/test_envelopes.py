"""Records inside envelopes, and what a message holds beside its value."""

import json
import time

import pytest

import streamlearn
from tests.connectors.kafka.stack import CLIENTS
from tests.connectors.kafka.topics import (
    CHANGES,
    ROWS,
    TABLE,
    fields_of,
    plain,
    reasons,
    send,
    stack_of,
)


def test_an_encoding_and_a_field_to_unwrap(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path, encoding="cp1252", unwrap="body.data")
    rows = [row | {"color": row["color"] + "\xe9"} for row in ROWS]
    send(
        stack,
        [
            json.dumps({"body": {"data": row}, "n": 1}, ensure_ascii=False).encode("cp1252")
            for row in rows
        ],
    )
    stack.run_to_end()
    assert stack.published() == plain(rows)


@CLIENTS
def test_debezium_with_a_label_that_is_filled_in_later(kafka, tmp_path, client):
    stack = stack_of(kafka, tmp_path, client, unwrap="debezium")
    label = {"column": "y", "join": {}}
    stack.settings |= {"id": "_key.id", "label": label, "features": {"columns": {"id": "ignore"}}}
    keys, values = zip(*CHANGES, strict=True)
    send(stack, values, keys)
    summary = stack.run_to_end()
    unlabelled = [row | {"y": None} for row in TABLE]
    stream = (
        [own for n in range(10) for own in (unlabelled[n], TABLE[n])] + unlabelled[10:] + TABLE[10:]
    )
    assert stack.published() == plain(stream, label=label)
    counts = [summary[key] for key in ("predicted", "learned", "joined", "skipped", "rejected")]
    assert counts == [40, 40, 40, 3, 0]


def test_debezium_without_a_join_takes_only_new_rows(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path, unwrap="debezium")
    send(stack, [value for _, value in CHANGES])
    names = ["size", "share", "day", "seen"]
    assert fields_of(stack, *names) == [
        {name: row[name] for name in names} | {"seen": row["seen"] + "Z"} for row in TABLE
    ]


@CLIENTS
def test_connects_envelope(kafka, tmp_path, client):
    stack = stack_of(kafka, tmp_path, client, unwrap="connect")
    changes = [json.loads(value) for _, value in CHANGES[:10]]
    send(
        stack,
        [
            json.dumps({"schema": own["schema"]["fields"][1], "payload": own["payload"]["after"]})
            for own in changes
        ],
    )
    stack.run_to_end()
    assert stack.published() == plain(TABLE[:10])


@CLIENTS
def test_the_key_the_time_and_the_headers(kafka, tmp_path, client):
    stack = stack_of(kafka, tmp_path, client, key_format="integer", start="2025-03-01T00:00Z")
    stack.settings |= {"id": "_key"}
    stack.settings["sinks"]["predictions"]["headers"] = "keep"
    headers = [("TraceParent", b"00-abc"), ("raw", b"\xff")]
    values = [json.dumps({key: own for key, own in row.items() if key != "id"}) for row in ROWS]
    now = int(time.time())
    send(stack, values[:5], timestamp=1000)
    send(
        stack,
        values,
        [row["id"].to_bytes(8, "big") for row in ROWS],
        headers=headers,
        timestamp=1000 * now,
    )
    assert fields_of(stack, "_timestamp", "_headers.traceparent")[0] == {
        "_timestamp": now,
        "_headers.traceparent": "00-abc",
    }
    assert [{k: v for k, v in p.items() if k != "fields"} for p in stack.published()] == plain(ROWS)
    assert kafka.read(stack.output)[-1].headers() == headers


def test_debezium_on_mongodb(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path, unwrap="debezium")
    document = {"_id": {"$oid": "5f1a"}, "at": {"$date": 60_000}, "n": {"$numberLong": "7"}}
    changes = [{"op": "c", "after": own} for own in (json.dumps(document | {"y": "a"}), "{", None)]
    send(stack, list(map(json.dumps, changes)))
    stack.settings["sinks"]["predictions"]["include"] = ["_id", "at", "n"]
    stack.run_to_end()
    [published] = stack.published()
    assert published["fields"] == {"_id": "5f1a", "at": "1970-01-01T00:01:00Z", "n": 7}
    assert ["`after` holds no object" in reason for reason in reasons(stack)] == [True, True]


def test_flattened_updates_and_deletes_are_no_new_events(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path, unwrap="connect")
    marks = [{"__op": "c"}, {"__deleted": "false"}, {"__op": "u"}, {"__deleted": "true"}]
    send(stack, [json.dumps(row | mark) for row, mark in zip(ROWS, marks, strict=False)])
    assert stack.run_to_end()["skipped"] == 2
    assert stack.published() == plain(ROWS[:2])


def test_an_infinite_date_costs_no_record(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path, unwrap="connect")
    schema = {"type": "struct", "fields": [{"field": "day", "name": "io.debezium.time.Date"}]}
    send(stack, [json.dumps({"schema": schema, "payload": {"y": "a", "day": -2147472692}})])
    assert fields_of(stack, "day")[0]["day"].startswith("000")


def test_flattened_changes_with_no_unwrap_are_not_taken_for_events(kafka, tmp_path):
    stack = stack_of(kafka, tmp_path)
    stack.send([{"id": 1, "size": 2, "y": "a", "__deleted": gone} for gone in ("false", "true")])
    with pytest.raises(streamlearn.StreamlearnError, match="`unwrap: connect`"):
        stack.run_to_end()
