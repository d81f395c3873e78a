"""What release 13d1be7 stored resumes to what that release went on to publish."""

import gzip
import json
import re
import shutil

import pytest
import yaml
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

import streamlearn
from tests.state.released import assert_as_released, assert_carries_on, without
from tests.support import ROLES, ROOT, read_jsonl, write_config

CASES = ROOT / "tests/fixtures/format-1-cases"
ALREADY_READ = 150
ENDS_WAITS_LATER = ("delay-in-time", "join", "join-at-expiry", "join-two-files")


def names_in(folder):
    return sorted(path.name for path in (CASES / folder).iterdir())


def reports(metrics):
    return [without(own, "champion", "published") for own in metrics if own["kind"] == "report"]


@pytest.mark.parametrize("case", names_in("files"))
def test_a_file_deployment_resumes(case, tmp_path):
    folder = shutil.copytree(CASES / "files" / case, tmp_path / case)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    if case == "join":
        config["label"]["join"]["settle"] = "first"
    summary = streamlearn.run(write_config(folder, **config))
    found, expected = {}, {}
    for role in ROLES:
        lines = gzip.decompress((folder / f"expected/{role}.jsonl.gz").read_bytes()).splitlines()
        expected[role] = [json.loads(line) for line in lines]
        found[role] = read_jsonl(folder / f"out/{role}.jsonl")
    assert_as_released(found["dead_letters"], expected["dead_letters"])
    agreed = assert_carries_on(found["predictions"], expected["predictions"])
    assert agreed and found["predictions"][0]["learned"] > 50
    if case not in ENDS_WAITS_LATER:
        assert agreed == len(expected["predictions"])
        assert_as_released(reports(found["metrics"]), reports(expected["metrics"]))
    if join := summary.get("join"):
        never_learned = 0 if case == "join" else join["expired"]
        waited = summary["learned"] + join["pending"] + never_learned
        assert waited == summary["predicted"] - join["repeated_ids"]


def restore_broker(kafka, name, saved, rows):
    """Gives the broker the topics, journal and offset notes that the release left in its own."""
    events = kafka.topic(2, f"{name}-events")
    kafka.topic(2, f"{name}-predictions")
    journal = kafka.topic(1 + saved["journal"][-1][0], f"{name}.journal")
    kafka.send(events, rows, 2)
    producer = kafka.producer(transactional_id=f"{name}-restorer")
    producer.init_transactions(30)
    for partition, _, value in saved["journal"]:
        producer.begin_transaction()
        producer.produce(journal, value, partition=partition)
        producer.commit_transaction(30)
    committer = KafkaConsumer(bootstrap_servers=kafka.address, group_id=name)
    committer.commit(
        {
            TopicPartition(events, partition): OffsetAndMetadata(offset, note)
            for partition, (offset, note) in enumerate(saved["offsets"])
        }
    )
    committer.close(autocommit=False)


@pytest.mark.parametrize("case", names_in("kafka"))
def test_a_kafka_deployment_replays_its_journal_and_resumes(case, kafka, tmp_path, monkeypatch):
    folder = shutil.copytree(CASES / "kafka" / case, tmp_path / case)
    name = f"format-1-{case}"
    saved = json.loads((folder / "broker.json").read_text())
    restore_broker(kafka, name, saved, read_jsonl(folder / "events.jsonl"))
    monkeypatch.setenv("BROKERS", kafka.address)
    # Each case is resumed by the client that did not write its notes.
    text = (folder / "config.yaml").read_text()
    other = "kafka-python" if "client: confluent" in text else "confluent"
    (folder / "config.yaml").write_text(re.sub(r"client: .*", f"client: {other}", text))
    streamlearn.run(folder / "config.yaml")
    published = kafka.values(f"{name}-predictions")
    expected = read_jsonl(folder / "expected.jsonl")
    assert assert_carries_on(published, expected) == len(expected)
    assert min(record["id"] for record in published) >= ALREADY_READ
