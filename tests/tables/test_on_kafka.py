"""Tables on a real broker."""

import json
import signal

import confluent_kafka
import confluent_kafka.admin

from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.connectors.kafka.test_exactly_once import CRASHING
from tests.support import wait_for
from tests.tables.streams import COLUMNS, HOUR, START, TABLES, TRANSFORMS, assert_agrees, dicts

LOOKUP = {"type": "lookup", "table": "shops", "key": "shop"}


def produce(kafka, topic, pairs, **options):
    producer = kafka.producer()
    for key, value in pairs:
        producer.produce(topic, None if value is None else json.dumps(value), key, **options)
    assert producer.flush(30) == 0


def with_shops(kafka, folder, client="kafka-python", table=None, **source):
    topic = kafka.topic(2)
    stack = Stack(kafka, folder, client, partitions=1, transforms=[LOOKUP], learners=["linear"])
    shops = {"source": stack.common | {"topic": topic} | source, "key": "name"} | (table or {})
    stack.settings["tables"] = {"shops": shops}
    stack.settings["sinks"]["predictions"]["include"] = "shops_size"
    return stack, topic


def sizes(stack):
    return [prediction["fields"]["shops_size"] for prediction in stack.published()]


@CLIENTS
def test_a_backlog_agrees_with_pandas_across_kills(
    kafka, tmp_path, start, frames, expected, client
):
    stack = Stack(kafka, tmp_path, partitions=1, time="time", transforms=TRANSFORMS)
    stack.settings["tables"] = {}
    for name, table in TABLES.items():
        topic = kafka.topic(3)
        produce(kafka, topic, [(row[table["key"]], row) for row in dicts(frames[name])])
        stack.settings["tables"][name] = table | {
            "source": stack.common | {"topic": topic, "client": client}
        }
    stack.settings["sinks"]["predictions"]["include"] = COLUMNS
    stack.settings |= {
        "batch": {"size": 40},
        "state": {"path": str(tmp_path / "state"), "every": "1h"},
    }
    stack.send(dicts(frames["events"]))
    for point, call in (("after-commit", 6), ("during-replay", 1), ("after-commit", 4)):
        # The points of failure are in kafka-python, so only the tables use the other client.
        process = start(point, call, "run", stack.config, command=CRASHING)
        assert process.wait(60) == -signal.SIGKILL
    stack.run_to_end()
    assert_agrees(stack.published(), expected)


def test_a_replay_sees_the_rows_that_the_topic_has_lost(kafka, tmp_path, start):
    stack, topic = with_shops(kafka, tmp_path)
    stack.settings["state"]["every"] = "1h"
    stack.settings["transforms"].append(
        {"type": "window", "of": "shops_size", "over": 9, "stats": "sum"}
    )
    stack.settings["sinks"]["predictions"]["include"] = ["shops_size", "shops_size_sum_9"]
    process = start("run", stack.config)
    changes = [{"name": "a", "size": 1.5}, {"name": "a", "size": 20}, {"size": 7}, None]
    for number, change in enumerate(changes):
        produce(kafka, topic, [("a", change)])
        stack.send([{"id": number, "shop": "a", "y": number % 2}])
        stack.wait_for_output(number + 1)
    process.kill()
    process.wait()
    admin = confluent_kafka.admin.AdminClient({"bootstrap.servers": kafka.address})
    ends = [confluent_kafka.TopicPartition(topic, n, confluent_kafka.OFFSET_END) for n in range(2)]
    for deletion in admin.delete_records(ends).values():
        deletion.result(30)
    stack.send([{"id": 4, "shop": "a", "y": 0}])
    stack.run_to_end()
    assert sizes(stack) == [1.5, 20, 20, None, None]
    assert stack.published()[-1]["fields"]["shops_size_sum_9"] == 41.5
    [letter] = kafka.values(stack.rejected)
    assert "no key" in letter["reason"]


def test_a_row_may_say_that_it_is_deleted_and_a_corrected_source_is_read_again(
    kafka, tmp_path, caplog
):
    stack, topic = with_shops(kafka, tmp_path)
    wrapped = {"name": "b", "size": 2.5, "row": {"name": "b", "size": 7.5}}
    rows = [{"name": "a", "size": 1.5}, {"name": "a", "__deleted": True}, wrapped]
    produce(kafka, topic, [(row["name"], row) for row in rows])
    stack.send([{"id": number, "shop": shop, "y": number} for number, shop in enumerate("ab")])
    stack.run_to_end()
    assert not kafka.values(stack.rejected)
    stack.settings["tables"]["shops"]["source"]["unwrap"] = "row"
    stack.send([{"id": 2, "shop": "b"}])
    stack.run_to_end()
    assert sizes(stack) == [None, 2.5, 7.5] and "No record so far" not in caplog.text


def test_debeziums_updates_and_deletes(kafka, tmp_path):
    stack, topic = with_shops(kafka, tmp_path, unwrap="debezium")
    rows = {
        name: {"name": name, "size": size} for name, size in zip("abc", (1.5, 2, 3), strict=True)
    }
    changes = [(name, {"op": "r", "after": row}) for name, row in rows.items()]
    changes += [("a", {"op": "u", "before": rows["a"], "after": {"name": "a", "size": 9}})]
    changes += [("b", {"op": "d", "before": {"name": "b", "size": 0}, "after": None}), ("b", None)]
    changes += [("c", None)]
    produce(kafka, topic, [(json.dumps({"name": name}), change) for name, change in changes])
    stack.send([{"id": number, "shop": shop, "y": number % 2} for number, shop in enumerate("abc")])
    stack.run_to_end()
    assert sizes(stack) == [9, None, None] and not kafka.values(stack.rejected)


def test_a_table_may_be_keyed_by_its_messages_and_an_idle_one_holds_nothing_back(
    kafka, tmp_path, start
):
    stack, topic = with_shops(kafka, tmp_path, table={"key": "_key", "time": "at"})
    stack.settings["time"] = "time"
    produce(kafka, topic, [("a", {"at": START + n * HOUR, "size": n + 0.5}) for n in range(2)])
    start("run", stack.config)
    stack.send([{"id": n, "shop": "a", "time": START + n * HOUR - 1, "y": n % 2} for n in range(4)])
    wait_for(lambda: sizes(stack) == [None, 0.5, 1.5, 1.5], pause=0.5)


def test_a_deletion_with_no_time_takes_effect_at_its_messages(kafka, tmp_path):
    stack, topic = with_shops(kafka, tmp_path, table={"time": "at"})
    stack.settings["time"] = "time"
    produce(kafka, topic, [(name, {"name": name, "at": START, "size": 1.5}) for name in "ab"])
    deletions = [("a", None), ("b", {"name": "b", "__deleted": True})]
    produce(kafka, topic, deletions, timestamp=1000 * (START + HOUR))
    visits = [(shop, START + HOUR + seconds) for seconds in (-1, 1) for shop in "ab"]
    stack.send(
        [{"id": n, "shop": shop, "time": time, "y": n % 2} for n, (shop, time) in enumerate(visits)]
    )
    stack.run_to_end()
    assert sizes(stack) == [1.5, 1.5, None, None]


def test_a_file_beside_a_topic_and_a_window_that_is_filled_from_the_topics(
    kafka, tmp_path, frames, expected
):
    stack = Stack(kafka, tmp_path, time="time", transforms=TRANSFORMS[:1])
    frames["merchants"].to_csv(tmp_path / "merchants.csv", index=False)
    sources = {"merchants": {"type": "file", "path": str(tmp_path / "merchants.csv")}}
    for name in ("limits", "logins"):
        sources[name] = stack.common | {"topic": kafka.topic(2)}
        produce(
            kafka,
            sources[name]["topic"],
            [(row[TABLES[name]["key"]], row) for row in dicts(frames[name])],
        )
    tables = {name: table | {"source": sources[name]} for name, table in TABLES.items()}
    other = {"type": "window", "table": "logins", "key": "card", "over": "1h", "name": "other"}
    stack.settings |= {"tables": {name: tables[name] for name in ("merchants", "logins")}}
    stack.settings["transforms"] = [TRANSFORMS[0], other]
    events = dicts(frames["events"])
    produce(kafka, stack.input, [(event["card"], event) for event in events[:400]])
    stack.run_to_end()
    stack.settings |= {"tables": tables, "transforms": TRANSFORMS}
    stack.settings["sinks"]["predictions"]["include"] = COLUMNS
    produce(kafka, stack.input, [(event["card"], event) for event in events[400:]])
    assert stack.run_to_end()["learned"] == 600
    published = stack.published()
    assert len(published) == 600
    assert_agrees([each for each in published if each["id"] >= 400], expected[400:])
