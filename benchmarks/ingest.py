"""Requests a second to /events, beside a plain FastAPI app."""

import asyncio
import contextlib
import itertools
import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generating
from benchmarks.measuring import PEERS, Command, pipeline, show, warm_up
from benchmarks.serving import running
from tests.broker.server import free_port

_CLIENTS = 16
_EVENTS = 16_000
_ROUNDS = 3


def _request(route: str, record: dict[str, str]) -> bytes:
    body = json.dumps(record).encode()
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def _requests(client: int, with_labels: bool) -> Iterator[bytes]:
    for number, row in enumerate(
        itertools.islice(generating.rows(_EVENTS), client, None, _CLIENTS)
    ):
        record = dict(
            zip(generating.header(), row, strict=True), id=f"c{client}-{with_labels}-{number}"
        )
        label = {"id": record["id"], "label": record.pop("label")}
        yield _request("/events", record)
        if with_labels:
            yield _request("/labels", label)


async def _client(port: int, requests: list[bytes], delays: list[float]) -> None:
    """On bare sockets, since an HTTP library would use more of the cores than either server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        for request in requests:
            began = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: (\d+)", head)
            assert head.startswith(b"HTTP/1.1 200") and length, head
            await reader.readexactly(int(length[1]))
            delays.append(time.perf_counter() - began)


async def _load(port: int, with_labels: bool) -> tuple[float, float]:
    """Requests a second, and their median time."""
    requests = [list(_requests(client, with_labels)) for client in range(_CLIENTS)]
    delays: list[float] = []
    began = time.perf_counter()
    await asyncio.gather(*(_client(port, own, delays) for own in requests))
    return len(delays) / (time.perf_counter() - began), statistics.median(delays)


def compare(folder: Path) -> None:
    warm_up()
    port = free_port()
    label = {"column": "label", "positive": "1", "join": {}}
    config = {"id": "id", "label": label, "state": "state", "http": {"port": port}}
    commands: dict[str, Command] = {
        "FastAPI and river, saving nothing": [sys.executable, PEERS / "fastapi_app.py", port],
        "streamlearn, `linear`": [
            *pipeline(folder, "ingest", {"type": "http"}, learners=["linear"], **config),
            "--fresh",
            "-q",
        ],
    }
    results: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in commands}
    for _ in range(_ROUNDS):
        for name, command in commands.items():
            with running(command, port):
                results[name].append([asyncio.run(_load(port, own)) for own in (True, False)])
    medians = {
        name: [sorted(load)[_ROUNDS // 2] for load in zip(*rounds, strict=True)]
        for name, rounds in results.items()
    }
    peer = next(iter(medians.values()))
    show(
        (
            "16 clients",
            "`/events` a second",
            "FastAPI = 1",
            "Median, ms",
            "With `/labels`",
            "FastAPI = 1",
        ),
        (
            (
                name,
                f"{events[0]:,.0f}",
                f"{events[0] / peer[1][0]:.2f}",
                f"{1000 * events[1]:.1f}",
                f"{both[0]:,.0f}",
                f"{both[0] / peer[0][0]:.2f}",
            )
            for name, (both, events) in medians.items()
        ),
    )
