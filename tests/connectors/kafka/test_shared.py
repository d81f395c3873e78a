"""On a real broker: one model across workers."""

import json
import signal
import time

import httpx
import pytest
from sklearn.metrics import roc_auc_score

import streamlearn
from streamlearn import ConfigError
from streamlearn.contracts.sharing import Unread
from streamlearn.pipeline.shared import messages, pace
from tests.broker.server import free_port
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import cli, run, wait_for, write_config


def area_under_curve(published, rows):
    return roc_auc_score(
        [rows[p["id"]]["y"] == "fraud" for p in published], [p["score"] or 0 for p in published]
    )


@CLIENTS
def test_a_backlog_keyed_by_id_has_one_process_s_windows_and_learns(
    kafka, tmp_path, client, monkeypatch
):
    monkeypatch.setattr(messages, "_PIECE_BYTES", 5000)
    stack, rows = Stack.shared(kafka, tmp_path, client=client), Stack.payments(3000)
    stack.send(rows)
    published = stack.assert_shared_once(rows, stack.run_to_end())
    assert area_under_curve(published[1500:], rows) > 0.99
    versions = [p["model_version"] for p in published]
    assert len(set(versions)) > 5 and versions[-1] > versions[1500] > 0
    # No model knows a label before its time.
    assert all(p["learned"] <= max(0, p["id"] - 599) for p in published)
    name = f"{stack.group}.repartition"
    assert min(message.offset() for message in kafka.read(name) if message.partition() == 0) > 0


def test_labels_from_a_topic_meet_their_events_whatever_their_partitions(kafka, tmp_path):
    stack, rows = Stack.shared(kafka, tmp_path), Stack.payments(3000)
    labels, outcomes = kafka.topic(2), kafka.topic()
    join = {"source": stack.common | {"topic": labels}, "value": "fraud", "otherwise": "ok"}
    stack.settings["label"] = {"column": "y", "positive": "fraud", "join": join | {"wait": "10m"}}
    stack.settings["sinks"]["outcomes"] = stack.common | {"topic": outcomes}
    stack.settings["decide"] = {
        "rules": [{"name": "big", "when": "ratio > 1.5", "then": "review"}],
        "otherwise": "allow",
    }
    bad = [{"t": 1_700_000_000, "card": "c1", "shop": "s1", "amount": 1}]
    stack.send([{k: v for k, v in row.items() if k != "y"} for row in rows] + bad)
    frauds = [{"id": row["id"], "t": row["t"] + 90} for row in rows if row["y"] == "fraud"]
    kafka.send(labels, frauds, 2)
    summary = stack.run_to_end()
    assert (summary["predicted"], summary["joined"]) == (3000, len(frauds))
    assert (summary["rejected"], len(kafka.values(stack.rejected))) == (1, 1)
    settled = kafka.values(outcomes)
    assert (summary["join"]["matched"], summary["join"]["unmatched_labels"]) == (len(frauds), 0)
    assert len({each["id"] for each in settled}) == len(settled) == summary["learned"] > 2300
    assert all(each["label"] == rows[each["id"]]["y"] for each in settled)
    published = stack.published()
    assert area_under_curve([p for p in published if p["id"] > 1500], rows) > 0.99
    for p in published:
        assert (p["decision"] == "review") == (p["fields"].get("ratio", 0) > 1.5)


def test_classes_columns_tables_and_river_s_transforms_are_agreed_on(kafka, tmp_path):
    rows = [row | {"y": f"kind {int(row['shop'][1:]) % 3}"} for row in Stack.payments(1500)]
    rows[700:] = [row | {"late": row["y"]} for row in rows[700:]]
    rows[900]["y"] = "rare"
    table = tmp_path / "shops.csv"
    table.write_text("shop,region\n" + "".join(f"s{n},r{n % 3}\n" for n in range(20)))
    stack = Stack.shared(kafka, tmp_path, label="y")
    stack.settings["tables"] = {
        "shops": {"source": {"type": "file", "path": str(table)}, "key": "shop"}
    }
    stack.settings["transforms"] = [
        {"type": "lookup", "table": "shops", "key": "shop"},
        {"type": "window", "key": "shops_region", "over": "1h"},
        {"type": "river", "model": "feature_extraction.Agg", "params": AGGREGATE},
    ]
    stack.send(rows)
    summary = stack.run_to_end()
    assert (summary["learned"], summary["rejected"]) == (1500, 0)
    published, alone = sorted(stack.published(), key=lambda p: p["id"]), stack.alone(rows)
    assert [p["fields"] for p in published] == [p["fields"] for p in alone]
    assert [p["label"] for p in published] == [row["y"] for row in rows]
    assert sum(p["prediction"] == p["label"] for p in published[500:]) > 990
    assert "late" in cli("inspect", stack.config).stdout


AGGREGATE = {"on": "amount", "by": "card", "how": {"model": "stats.Mean"}}


def test_workers_die_and_freeze_on_live_traffic(kafka, tmp_path, start, caplog):
    stack = Stack.shared(kafka, tmp_path, 3, {"session_timeout": "3s"})
    rows, ports = Stack.payments(4000, int(time.time()) - 4000), [free_port(), free_port()]

    def worker(port):
        process = start("run", stack.config, "--set", f"http.port={port}")
        wait_for(lambda: "Taking" in process.log())
        return process

    def answers(port):
        asked = [{"card": f"c{n}", "shop": "s1", "amount": 5} for n in range(10)]
        reply = httpx.post(f"http://127.0.0.1:{port}/predict", json=asked)
        return reply.json() if reply.status_code == 200 else []

    first = worker(ports[0])
    stack.send_payments(rows[:1000])
    stack.wait_for_output(1000)
    whole = answers(ports[0])
    assert all(p["fields"]["card_amount_count_1h"] > 3 for p in whole)
    assert len(whole) == 10 and not any("unseen_transforms" in p for p in whole)
    view = httpx.get(f"http://127.0.0.1:{ports[0]}/view").json()
    assert "whole deployment's" in view["scope"]
    own = httpx.get(f"http://127.0.0.1:{ports[0]}/view?partition=0").json()
    assert view["models"] and not own["models"]
    assert 'partition="trainer"' in httpx.get(f"http://127.0.0.1:{ports[0]}/metrics").text

    feeder = stack.trickle_payments(rows[1000:], batches=60, pause=0.25)
    second = worker(ports[1])
    wait_for(lambda: any(p for port in ports for p in answers(port) if "unseen_transforms" in p))
    taken = second.log().count("Taking")
    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: second.log().count("Taking") > taken)
    time.sleep(2)
    first.send_signal(signal.SIGCONT)
    time.sleep(1)
    second.kill()
    feeder.join()
    stack.wait_for_output(4000)
    first.terminate()
    assert first.wait(60) == 0
    own = {key: stack.settings[key] for key in ("id", "time", "label", "transforms", "learners")}
    own |= {"features": stack.settings["features"], "from_state": tmp_path / "state"}
    run(rows[-1:], **own)
    assert caplog.text.count("not run to the end") == 1
    stack.assert_shared_once(rows, stack.run_to_end())
    assert run(rows[-1:], **own).summary["repeated"] == caplog.text.count("not run to the end") == 1


def test_one_process_seeds_it_and_the_commands_work_on_it(kafka, tmp_path):
    stack, rows = Stack.shared(kafka, tmp_path, 2), Stack.payments(4000)
    stack.settings["state"] |= {"keep": "1d"}
    own = {key: stack.settings[key] for key in ("id", "time", "label", "transforms", "features")}
    run(rows[:2000], **own, learners=["linear"], state=tmp_path / "history")
    stack.send(rows[2000:3000])
    summary = stack.run_to_end(from_state=tmp_path / "history")
    assert summary["learned"] + summary["waiting"] == 3000
    published, alone = sorted(stack.published(), key=lambda p: p["id"]), stack.alone(rows)
    assert area_under_curve(published, rows) > 0.99
    name = "card_amount_mean_1h"
    assert [p["fields"][name] for p in published] == [p["fields"][name] for p in alone[2000:3000]]

    assert cli("export", stack.config, "--to", tmp_path / "m.model").returncode == 0
    [exported] = streamlearn.load(tmp_path / "m.model").predict(rows[3000])
    assert exported["fields"][name] == alone[3000]["fields"][name]
    assert (exported["score"] > 0.5) == (rows[3000]["y"] == "fraud")

    good = json.loads(cli("checkpoints", stack.config, "--json").stdout)[-1]
    stack.send([row | {"y": "fraud"} for row in rows[3000:]])
    assert stack.run_to_end()["published"]["accuracy"] < 0.9
    assert "trainer-" in cli("rollback", stack.config, "--to", good["id"]).stdout
    learned = stack.run_to_end()["learned"]
    assert cli("export", stack.config, "--to", tmp_path / "back.model").returncode == 0
    asked = [row | {"t": rows[3000]["t"]} for row in rows[3000:3050]]
    back = streamlearn.load(tmp_path / "back.model").predict(asked)
    assert [p["prediction"] for p in back] == [row["y"] for row in asked]

    later = Stack.shared(kafka, tmp_path / "later", 4)
    more = Stack.payments(4100)[4000:]
    later.send(more)
    seeded = later.run_to_end(from_state=tmp_path / "state")
    assert seeded["waiting"] > 590 and seeded["learned"] + seeded["waiting"] == 4100
    published = sorted(later.published(), key=lambda p: p["id"])
    unbroken = stack.alone(rows + more)[4000:]
    assert [p["fields"][name] for p in published] == [p["fields"][name] for p in unbroken]
    single = run(
        [row | {"y": "fraud"} for row in rows[-50:]] + more,
        **own,
        learners=["linear"],
        extras={"include": [name]},
        from_state=tmp_path / "state",
    )
    assert single.predictions[0]["learned"] >= learned > 2000
    assert (single.summary["repeated"], single.summary["learned"]) == (50, 4100)
    assert [p["fields"][name] for p in single.predictions] == [p["fields"][name] for p in unbroken]

    stack.settings["transforms"].pop()
    with pytest.raises(ConfigError, match="transforms was"):
        stack.run_to_end()
    assert stack.run_to_end(fresh=True)["predicted"] == 2000


@pytest.mark.parametrize("partitions", [4, 3])
def test_waiting_events_get_their_labels_among_more_partitions(kafka, tmp_path, partitions):
    rows = [row | {"y": "ok"} for row in Stack.payments(700)]
    events = [{key: value for key, value in row.items() if key != "y"} for row in rows]
    label = {"column": "y", "positive": "fraud", "classes": ["ok", "fraud"], "join": {"wait": "1h"}}
    window = {"type": "window", "key": "shop", "of": "label", "over": "2h", "stats": "count"}
    settings = {"label": label, "transforms": [window], "features": {}}
    before = Stack.shared(kafka, tmp_path / "before", 2, **settings)
    before.send(events[:600])
    assert before.run_to_end()["waiting"] == 600
    after = Stack.shared(kafka, tmp_path / "after", partitions, **settings)
    after.send([{"id": row["id"], "t": rows[600]["t"], "y": "ok"} for row in rows[:600]])
    summary = after.run_to_end(from_state=tmp_path / "before/state")
    assert (summary["join"]["matched"], summary["waiting"]) == (600, 0)
    after.send(events[601:])
    after.run_to_end()
    shops = [row["shop"] for row in rows[:600]]
    counts = {p["id"]: p["fields"]["shop_label_count_2h"] for p in after.published()}
    assert counts == {row["id"]: shops.count(row["shop"]) for row in rows[601:]}
    # And back to one process, which is sent the labels of those that still wait.
    labels = [{"id": row["id"], "t": rows[-1]["t"] + 1, "y": "ok"} for row in rows[601:]]
    last = events[0] | {"id": 700, "t": rows[-1]["t"] + 2}
    single = run(
        [*labels, last],
        **settings | {"id": "id", "time": "t", "learners": ["linear"]},
        extras={"include": ["shop_label_count_2h"]},
        from_state=tmp_path / "after/state",
    )
    assert single.summary["join"]["matched"] == 99
    shops += [row["shop"] for row in rows[601:]]
    assert single.predictions[0]["fields"] == {"shop_label_count_2h": shops.count(last["shop"])}


def test_a_trainer_that_is_behind_samples_the_common_class(kafka, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(pace.TrainerPace, "one_in", lambda *_: 4)
    stack, rows = Stack.shared(kafka, tmp_path, 2), Stack.payments(4000)
    stack.settings["transforms"] = []
    stack.settings["features"] = {"columns": {"card": "ignore", "shop": "ignore"}}
    rows = [row | {"y": "fraud" if row["id"] % 20 == 0 else "ok"} for row in rows]
    stack.send(rows)
    summary = stack.run_to_end()
    assert "one in 4 of the common class" in caplog.text
    assert summary["learned"] + summary["trainer"]["left_out"] + summary["waiting"] == 4000
    assert summary["learned"] < 1300
    printed = cli("run", stack.config, "--set", "source.stop=end").stdout
    assert f"left {summary['trainer']['left_out']:,} examples out" in printed
    assert "label.positive" not in printed
    # Not weighed back, a sixth of what it learned would be fraud.
    scores = [p["score"] for p in stack.published() if p["id"] > 3500]
    assert 0.03 < sum(scores) / len(scores) < 0.09


def test_the_trainer_samples_by_what_learning_costs_and_never_on_old_records():
    trainer, now = pace.TrainerPace(), messages.Watermark(time.time() - 60)
    unread = Unread([b""], 0, 0, 0, None, False, 0)
    # The first batch waited for the compiler.
    for seconds in (30, 0.006, 0.006):
        assert trainer.one_in(unread, 50_000, messages.LIVE) == 1
        trainer.note_batch(100, seconds)
    trainer.note_progress(7500, 10)
    assert [trainer.one_in(unread, 50_000, each) for each in (messages.LIVE, now)] == [1, 1]
    for _ in range(4):
        trainer.note_batch(100, 0.405)
    assert trainer.one_in(unread, 1000, messages.LIVE) == 1
    assert 10 <= trainer.one_in(unread, 50_000, messages.LIVE) <= 11
    assert trainer.one_in(unread, 2500, messages.LIVE) == 3
    assert 30 <= trainer.one_in(unread, 1000, now) <= 31
    assert trainer.one_in(unread, 50_000, messages.Watermark(1_700_000_000)) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": {"column": "y", "delay": 100}}, "must be a time"),
        ({"standby": True}, "is for `scale: single`"),
        ({"sinks": {"predictions": {"type": "file", "path": "out.jsonl"}}}, "must be a topic"),
        ({"source": {"type": "file", "path": "in.csv"}}, "needs a source with partitions"),
    ],
)
def test_what_cannot_be_shared_is_refused(tmp_path, change, cause):
    assert cause in cli("validate", write_config(tmp_path, **PLAIN | change)).stderr


PLAIN = {
    "source": {"type": "kafka", "brokers": "127.0.0.1:1", "topic": "payments", "group": "g"},
    "label": "y",
    "scale": "shared",
    "state": "state",
}


def test_validate_prints_the_repartitions_the_topics_and_their_permissions(tmp_path):
    windows = [{"type": "window", "key": key, "over": n} for n, key in enumerate("aba", 1)]
    printed = cli("validate", write_config(tmp_path, **PLAIN, transforms=windows)).stdout
    assert "by a for transforms[0], transforms[2]." in printed
    assert "by b for transforms[1]." in printed
    [line] = [line for line in printed.splitlines() if "g.repartition" in line]
    assert "one partition more than payments" in line and "Delete" in line
