"""A Kafka deployment under test, and the oracle that judges it."""

import base64
import json
import random
import secrets
import threading
import time
import zlib
from collections import defaultdict, deque

import numpy as np
import pytest

import streamlearn
from streamlearn.state.checkpoints import Checkpoints
from tests.support import SMALL_BOOST, comparable, wait_for, write_config

CLIENT_NAMES = ("kafka-python", "confluent")
CLIENTS = pytest.mark.parametrize("client", CLIENT_NAMES)
WINDOW_STATS = ["count", "mean", "max"]


class Stack:
    def __init__(self, kafka, folder, client="kafka-python", partitions=3, source=None, **config):
        self.kafka, self.folder, self.partitions = kafka, folder, partitions
        self.input, self.output = kafka.topic(partitions), kafka.topic(partitions)
        self.rejected, self.group = kafka.topic(), f"g-{secrets.token_hex(4)}"
        self.common = {"type": "kafka", "brokers": kafka.address, "client": client}
        self.settings = {
            "source": self.common | {"topic": self.input, "group": self.group} | (source or {}),
            "id": "id",
            "label": "y",
            "learners": ["winnow", SMALL_BOOST],
            "sinks": {
                "predictions": self.common | {"topic": self.output},
                "dead_letters": self.common | {"topic": self.rejected},
            },
            "batch": {"size": 100},
            "state": {"path": str(folder / "state"), "every": "300ms"},
        } | config

    @classmethod
    def shared(cls, kafka, folder, partitions=3, source=None, client="kafka-python", **config):
        """For `payments`. Only its window over labels tells that a shop is bad."""
        settings = {
            "scale": "shared",
            "time": "t",
            "label": {"column": "y", "positive": "fraud", "delay": "10m"},
            "transforms": [
                {
                    "type": "window",
                    "key": "card",
                    "of": "amount",
                    "over": "1h",
                    "stats": WINDOW_STATS,
                },
                {"type": "window", "key": "shop", "of": "label", "over": "1h", "stats": "rate"},
                {"type": "derive", "columns": {"ratio": "amount / card_amount_mean_1h"}},
            ],
            "features": {"columns": {"card": "ignore", "shop": "ignore"}},
            "learners": ["linear"],
            "batch": {},
        }
        stack = cls(kafka, folder, client, partitions, source, **settings | config)
        stack.settings["sinks"]["predictions"]["include"] = ["*"]
        return stack

    @staticmethod
    def payments(count, start=1_700_000_000):
        """One a second. A card's go to one partition if they are sent by `send_payments`."""
        draw = random.Random(0)
        rows = []
        for number in range(count):
            card, shop = draw.randrange(60), draw.randrange(20)
            row = {"id": number, "t": start + number, "card": f"c{card}", "shop": f"s{shop}"}
            rows.append(row | {"amount": draw.randrange(1, 99), "y": "ok" if shop > 2 else "fraud"})
        return rows

    def send_payments(self, rows):
        producer = self.kafka.producer()
        for row in rows:
            partition = int(row["card"][1:]) % self.partitions
            producer.produce(self.input, json.dumps(row), row["card"], partition)
        assert producer.flush(60) == 0

    def trickle_payments(self, rows, batches, pause):
        def feed():
            size = -(-len(rows) // batches)
            for start in range(0, len(rows), size):
                self.send_payments(rows[start : start + size])
                time.sleep(pause)

        thread = threading.Thread(target=feed, daemon=True)
        thread.start()
        return thread

    def alone(self, rows):
        """What one process predicts for the rows, in their order."""
        own = {
            key: self.settings[key] for key in self.settings.keys() - {"source", "state", "scale"}
        }
        own |= {"sinks": {"predictions": {"include": ["*"]}}}
        return streamlearn.Session(own).push(rows)

    def assert_shared_once(self, rows, summary):
        """Each payment is published once, with one process's windows, and learned once."""
        published = sorted(self.published(), key=lambda p: p["id"])
        assert [p["id"] for p in published] == [row["id"] for row in rows]
        names = [f"card_amount_{stat}_1h" for stat in WINDOW_STATS]
        windows = [
            [[p["fields"].get(name) for name in names] for p in predictions]
            for predictions in (published, self.alone(rows))
        ]
        assert windows[0] == windows[1]
        assert summary["read"] == summary["predicted"] == len(rows)
        assert summary["learned"] == summary["scored"] == len(rows) - summary["waiting"]
        return published

    @property
    def config(self):
        return write_config(self.folder, **self.settings)

    def send(self, rows, **options):
        self.kafka.send(self.input, rows, self.partitions, **options)

    def trickle(self, batches, pause, **options):
        """Sends each list of (topic, rows) in the background. Set `.hurry` to send the rest."""

        def feed():
            for batch in batches:
                for topic, rows in batch:
                    self.kafka.send(topic, rows, self.partitions, **options)
                time.sleep(0 if thread.hurry else pause)

        thread = threading.Thread(target=feed, daemon=True)
        thread.hurry = False
        thread.start()
        return thread

    def run_to_end(self, source=None, **options):
        ending = self.settings["source"] | {"stop": "end"} | (source or {})
        return streamlearn.run(self.settings | {"source": ending}, **options)

    def published(self):
        return self.kafka.values(self.output)

    def wait_for_output(self, count):
        wait_for(lambda: len(self.kafka.read(self.output)) >= count, pause=0.5)

    def journalled(self, partition=0):
        """The input's records, in the order that the journal says they were committed."""
        lanes, ordered = defaultdict(deque), []
        journal = [
            m for m in self.kafka.read(f"{self.group}.journal") if m.partition() == partition
        ]
        entries = [entry for m in journal if "batch" in (entry := json.loads(m.value()))]
        assert [entry["batch"] for entry in entries] == list(range(1, len(entries) + 1))
        for topic in {topic for entry in entries for topic, _, _ in entry["ends"]}:
            for message in self.kafka.read(topic):
                lanes[topic, message.partition()].append(json.loads(message.value()))
        for entry in entries:
            order = np.frombuffer(zlib.decompress(base64.b64decode(entry["order"])), "<u2")
            ordered += [lanes[tuple(entry["ends"][lane][:2])].popleft() for lane in order]
        return ordered

    def unbroken(self, partition=None):
        """The predictions of an unbroken run over that order, whose state must be the saved one."""
        session = streamlearn.Session(self.settings | {"batch": {}})
        session._pipeline.score.partition = partition
        predictions = session.push(self.journalled(partition or 0))
        store = Checkpoints.in_folder(self.folder / "state")
        saved = (store if partition is None else store.partition(partition)).load()["pipeline"]
        assert comparable(saved) == comparable(session._pipeline.get_state())
        return predictions

    def assert_exactly_once(self, count, partitions=(None,)):
        published = sorted(self.published(), key=lambda p: p["id"])
        assert [p["id"] for p in published] == list(range(count))
        expected = [p for partition in partitions for p in self.unbroken(partition)]
        assert published == sorted(expected, key=lambda p: p["id"])
