"""What release 13d1be7 stored resumes to what that release went on to publish."""

import gzip
import json
import re
import shutil

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

import streamlearn
from tests.support import ROLES, ROOT, read_jsonl

CASES = ROOT / "tests/fixtures/format-1-cases"
ALREADY_READ = 150


def names_in(folder):
    return sorted(path.name for path in (CASES / folder).iterdir())


def close_to(value):
    """The last digit of a float may differ between processors."""
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list):
        return [close_to(item) for item in value]
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value


def released_part(found, expected):
    """Later releases may add fields, and nothing else."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: released_part(found[key], item) for key, item in expected.items()}
    if isinstance(found, list) and isinstance(expected, list):
        return [released_part(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("case", names_in("files"))
def test_a_file_deployment_resumes(case, tmp_path):
    folder = shutil.copytree(CASES / "files" / case, tmp_path / case)
    streamlearn.run(folder / "config.yaml")
    for role in ROLES:
        lines = gzip.decompress((folder / f"expected/{role}.jsonl.gz").read_bytes()).splitlines()
        expected = [json.loads(line) for line in lines]
        found = read_jsonl(folder / f"out/{role}.jsonl")
        assert released_part(found, expected) == close_to(expected)
    assert read_jsonl(folder / "out/predictions.jsonl")[0]["learned"] > 50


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
    assert published == close_to(read_jsonl(folder / "expected.jsonl"))
    assert min(record["id"] for record in published) >= ALREADY_READ
