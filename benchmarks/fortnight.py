"""The README's config, unedited, over two weeks of payments on a real broker, with mishaps.

It needs ports 9092 and 8080, which that config names.
"""

import collections
import contextlib
import heapq
import json
import math
import random
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import confluent_kafka
import httpx
import msgspec
import numpy as np

from benchmarks.measuring import STREAMLEARN, show, warm_up
from tests.broker.server import Broker

_DAY = 86400
_START = 1_700_000_000
_RATE = 10
_PAYMENTS = 14 * _DAY * _RATE
_WAIT = 7 * _DAY
_CARDS = 500_000
_TERMINALS = 20_000
_PARTITIONS = 3
_STALL = range(_START + 7 * _DAY + _DAY // 2, _START + 10 * _DAY)
_BURST_AT = 11 * _DAY * _RATE
_BURST = 1000
_REDELIVERY_AT = 12 * _DAY * _RATE
_REDELIVERED = 50_000
_KILLS_AT = (0.9, 0.55, 0.4, 0.25, 0.1)
"""Shares of the messages that are still unread."""
# A chargeback comes every few seconds, and it takes two to show that a week is over.
_SLACK_SECONDS = 600


class Message(NamedTuple):
    key: str
    value: bytes


@dataclass
class Sent:
    messages: int = 0
    chargebacks: int = 0
    is_fraud: list[bool] = field(default_factory=list)


class Memory(NamedTuple):
    resident: float
    anonymous: float
    """Without the mapped files, which the system can take back."""


def _message(**record: object) -> Message:
    return Message(str(record["payment_id"]), msgspec.json.encode(record))


def _messages(sent: Sent) -> Iterator[Message]:
    """While the label feed is stalled its chargebacks pile up, and it dates them when it sends."""
    draw = random.Random(0)
    due: list[tuple[int, int]] = []
    for number in range(_PAYMENTS):
        now = _START + number // _RATE
        terminal = draw.randrange(_TERMINALS)
        amount = round(draw.lognormvariate(3.5, 0.7), 2)
        is_fraud = draw.random() < (0.5 if terminal % 200 == 0 or amount > 250 else 0.001)
        sent.is_fraud.append(is_fraud)
        fields = {
            "card": f"c{draw.randrange(_CARDS)}",
            "terminal": f"t{terminal}",
            "amount": amount,
        }
        yield _message(payment_id=number, time=now, **fields)
        if is_fraud:
            heapq.heappush(due, (now + draw.randrange(3600, 6 * _DAY), number))
        while due and due[0][0] <= now and now not in _STALL:
            sent.chargebacks += 1
            yield _message(payment_id=heapq.heappop(due)[1], time=now, outcome="fraud")
        for wrong in range(_BURST) if number == _BURST_AT else ():
            yield _message(payment_id=_PAYMENTS + wrong, time=now + 365 * _DAY, **fields)


def _send(broker: Broker) -> Sent:
    sent = Sent()
    producer = broker.producer(compression_type="lz4", linger_ms=50)
    recent: collections.deque[Message] = collections.deque(maxlen=_REDELIVERED)
    for number, message in enumerate(_messages(sent)):
        recent.append(message)
        for key, value in recent if number == _REDELIVERY_AT else [message]:
            producer.produce("payments", value, key)
            sent.messages += 1
        if number % 200_000 == 0:
            producer.flush()
    assert producer.flush(60) == 0
    return sent


def _unread() -> float:
    with contextlib.suppress(httpx.HTTPError):
        text = httpx.get("http://127.0.0.1:8080/metrics", trust_env=False, timeout=30).text
        found = re.search(r"^streamlearn_consumer_lag (\S+)", text, re.MULTILINE)
        # The lag is 0 until the first fetch.
        if found and re.search(r'outcome="predicted"} [1-9]', text):
            return float(found[1])
    return math.inf


def _memory_of(process: subprocess.Popen[bytes]) -> Memory:
    status = Path(f"/proc/{process.pid}/status").read_text()
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", status))
    return Memory(int(sizes["VmHWM"]) / 1024, int(sizes["RssAnon"]) / 1024)


def _run_until(folder: Path, unread: float) -> Memory:
    """Kills it, unless it has read everything. Returns the most that it held."""
    samples = []
    with subprocess.Popen([*STREAMLEARN, "run", "fraud.yaml"], cwd=folder) as process:
        try:
            while _unread() > unread:
                assert process.poll() is None, "the run stopped"
                samples.append(_memory_of(process))
                time.sleep(1)
            if not unread:
                process.terminate()
                assert process.wait(300) == 0
        finally:
            process.kill()
    return Memory(*np.max(samples, axis=0))


def _times_published(broker: Broker) -> list[int]:
    """For each payment."""
    counts = [0] * (_PAYMENTS + _BURST)
    with contextlib.closing(broker.consumer()) as consumer:
        unread = set(range(_PARTITIONS))
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition("scores", own, start) for own in unread])
        while unread:
            for message in consumer.consume(10_000, 1):
                if message.error():
                    unread.discard(message.partition())
                else:
                    counts[msgspec.json.decode(message.value())["id"]] += 1
    return counts


def soak(folder: Path) -> None:
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    (folder / "fraud.yaml").write_text(readme.split("```yaml\n")[1].split("```")[0])
    warm_up()
    (folder / "broker").mkdir()
    broker = Broker(folder / "broker", (), plain_port=9092)
    try:
        broker.start()
        for topic in ("payments", "scores"):
            broker.topic(_PARTITIONS, topic)
        sent = _send(broker)
        began = time.perf_counter()
        lives = [_run_until(folder, share * sent.messages) for share in (*_KILLS_AT, 0)]
        seconds = time.perf_counter() - began
        assert set(_times_published(broker)) == {1}
    finally:
        broker.kill()

    inspect = [*STREAMLEARN, "inspect", "fraud.yaml", "--json"]
    summary = json.loads(subprocess.check_output(inspect, cwd=folder))
    learned, join = summary["learned"], summary["join"]
    week_is_over = _PAYMENTS - _WAIT * _RATE
    disk = sum(path.stat().st_size for path in (folder / "state").rglob("*"))
    figures = {
        "Payments, each published once": summary["predicted"],
        "Whose week is over": week_is_over,
        "Learned": learned,
        "Waiting": join["pending"],
        "Dropped": join["dropped"],
        "Chargebacks sent": sent.chargebacks,
        "Chargebacks matched": join["matched"],
        "Repeats skipped": summary["repeated"],
        "Kills": len(_KILLS_AT),
        "Seconds": seconds,
        "Peak MiB": max(life.resident for life in lives),
        "Peak MiB without mapped files": max(life.anonymous for life in lives),
        "MiB of state on disk": disk / 2**20,
    }
    show(("What", "Count"), ((name, f"{value:,.0f}") for name, value in figures.items()))
    assert week_is_over - _SLACK_SECONDS * _RATE <= learned <= week_is_over
    assert learned + join["pending"] == summary["predicted"] == _PAYMENTS + _BURST
    assert (join["matched"], join["dropped"]) == (sent.chargebacks, 0)
    # Partitions are merged by time, so only payments of the last second learned can change places.
    assert abs(learned - join["expired"] - sum(sent.is_fraud[:learned])) <= 1
    assert summary["repeated"] == _REDELIVERED - 1
