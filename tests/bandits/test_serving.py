"""The example deployment over HTTP and through kills, its page, and a bandit on Kafka."""

import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

import streamlearn
from tests.bandits.streams import FIXED, JOIN, LISTED, bandit, visits, with_late_rewards
from tests.support import ROOT, cli, read_jsonl, run, write_config
from tests.web.helpers import connect, samples

_spec = importlib.util.spec_from_file_location("visitors", ROOT / "configs/offers/visitors.py")
visitors = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(visitors)


@pytest.fixture
def serve(tmp_path, start, monkeypatch):
    monkeypatch.setenv("HTTP_PORT", "0")

    def launch(name):
        if not (tmp_path / name).exists():
            made_by_runs = shutil.ignore_patterns("state", "out")
            shutil.copytree(ROOT / "configs/offers", tmp_path / name, ignore=made_by_runs)
        return connect(start("run", tmp_path / name / "offers.yaml", "--set", "state.every=1s"))

    return launch


def test_the_example_learns_from_clicks_and_its_log_can_be_replayed(serve, tmp_path):
    client = serve("shop")
    command = [sys.executable, tmp_path / "shop/visitors.py", "8000", str(client.base_url)]
    printed = subprocess.check_output(command, text=True, env={"no_proxy": "*"})
    assert float(printed.splitlines()[-1].split()[2].rstrip("%")) > 17
    asked = {"segment": "student", "offers": [visitors.OFFERS[n] for n in (0, 1, 11)]}
    answer = client.post("/predict", json=asked).json()
    chances = {each["action"]: each["probability"] for each in answer["actions"]}
    assert chances["shoes-0"] > 0.9 > chances["bags-1"] > chances["hats-11"] == 0
    figures = samples(client)
    assert 0.1 < figures["streamlearn_published_score", "reward", "all"] < 0.25
    assert figures["streamlearn_action_share", "shoes-0"] > 0.05
    client.process.terminate()
    assert client.process.wait(30) == 0
    replayed = cli("run", tmp_path / "shop/replay.yaml")
    assert "the policy would earn" in replayed.stdout and "effective rows" in replayed.stdout
    assert "warning" not in replayed.stderr


def test_the_example_gives_the_same_answers_across_kills(serve, tmp_path):
    def answers_of(name, kills):
        client, answers = serve(name), []
        for start in range(0, 3000, 100):
            sent = [visitors.visit(number) for number in range(start, start + 100)]
            given = client.post("/events", json=sent).json()
            if start in kills:
                client.process.kill()
                client.process.wait()
                client = serve(name)
                assert client.post("/events", json=sent).json() == given
            pairs = zip(sent, given, strict=True)
            clicks = [
                {"visit": visit["visit"], "reward": 1}
                for visit, answer in pairs
                if visitors.is_clicked(visit, answer["prediction"])
            ]
            assert client.post("/labels", json=clicks).status_code == 200
            answers += given
        client.process.terminate()
        client.process.wait()
        return answers, read_jsonl(tmp_path / name / "out/outcomes.jsonl")

    answers, log = answers_of("unbroken", ())
    assert (answers, log) == answers_of("killed", (300, 1100, 2200)) and len(log) > 2000


@pytest.mark.parametrize("scale", ["single", "per_partition"])
def test_from_topic_to_topic(kafka, tmp_path, scale):
    records = with_late_rewards(visits(600, lists=True))
    source, target = kafka.topic(1), kafka.topic(1)
    kafka.send(source, records)
    topic = {"type": "kafka", "brokers": kafka.address}
    config = bandit(LISTED, label=JOIN)
    path = write_config(
        tmp_path,
        **config,
        source=topic | {"topic": source, "group": target, "stop": "end"},
        sinks={"predictions": topic | {"topic": target, "top": 2}},
        state="state",
        scale=scale,
    )
    done = cli("run", path)
    assert done.returncode == 0 and "effective rows" in done.stdout, done.stderr
    assert kafka.values(target) == run(records, **config, extras={"top": 2}).predictions


def test_predictions_as_csv_and_parquet(tmp_path):
    import pandas

    for name, read in (("out.csv", pandas.read_csv), ("out.parquet", pandas.read_parquet)):
        sinks = {"predictions": {"type": "file", "path": tmp_path / name, "top": 2}}
        source = streamlearn.testing.MemorySource(visits(50))
        streamlearn.run(bandit(FIXED, {"simulate": True}, source=source, sinks=sinks))
        frame = read(tmp_path / name)
        assert (frame["reward"] == (frame["prediction"] == frame["label"])).all()
        actions = frame["actions"][49]
        assert len(json.loads(actions) if isinstance(actions, str) else actions) == 2
