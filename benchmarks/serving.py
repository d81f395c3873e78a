"""What the dashboard costs a stream, and how quickly /predict answers beside one."""

import contextlib
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import generating
from benchmarks.measuring import Command, pipeline, show, summary, warm_up
from tests.broker.server import free_port

_ROWS, _COPIES, _ROUNDS = 2_000_000, 8, 3
_STREAM: dict[str, Any] = {"path": "part-*.csv"}
_IDLE: dict[str, Any] = {"path": "few.csv", "follow": True}
_WATCHERS = _NOBODY, _REMOTE, _OPEN, _OPENING = (
    "nobody",
    "the dashboard's requests, as from another machine",
    "Chromium on the same cores, already open",
    "Chromium on the same cores, opened during the run",
)


def _running(
    folder: Path, source: dict[str, Any], port: int
) -> contextlib.AbstractContextManager[tuple[Any, httpx.Client]]:
    command = pipeline(folder, "served", {"type": "file", **source}, http={"port": port})
    return running([*command, "--quiet"], port)


@contextlib.contextmanager
def running(command: Command, port: int) -> Iterator[tuple[Any, httpx.Client]]:
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    with subprocess.Popen(list(map(str, command))) as process, client:
        try:
            while not _is_ready(client):
                time.sleep(0.05)
            yield process, client
        finally:
            process.terminate()


def _is_ready(client: httpx.Client) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return client.get("/ready").is_success
    return False


def _rate(folder: Path, watcher: str, browser: Any) -> float:
    port = free_port()
    with contextlib.ExitStack() as stack:
        if watcher == _OPEN:
            page = stack.enter_context(contextlib.closing(browser.new_page()))
            # The page keeps asking, and so picks up the next run on the same port.
            with _running(folder, _IDLE, port) as (_, client):
                page.goto(str(client.base_url))
                page.wait_for_selector("#curves .main-svg")
            tiles = page.inner_text("#tiles")
        process, client = stack.enter_context(_running(folder, _STREAM, port))
        if watcher == _OPENING:
            stack.enter_context(contextlib.closing(browser.new_page())).goto(str(client.base_url))
        while process.poll() is None:
            if watcher == _REMOTE:
                with contextlib.suppress(httpx.TransportError):
                    client.get("/view")
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
        assert watcher != _OPEN or page.inner_text("#tiles") != tiles
    return float(summary(folder, "served")["records_per_second"])


def _latency(folder: Path, source: dict[str, Any]) -> list[float]:
    record, delays = dict(zip(generating.header(), next(generating.rows(1)), strict=True)), []
    with _running(folder, source, free_port()) as (process, client):
        time.sleep(1.5)
        before = client.get("/view").json()["summary"]["read"], time.perf_counter()
        for _ in range(1000):
            began = time.perf_counter()
            client.post("/predict", json=record).raise_for_status()
            delays.append(1000 * (time.perf_counter() - began))
            time.sleep(0.005)
        rate = (client.get("/view").json()["summary"]["read"] - before[0]) / (
            time.perf_counter() - before[1]
        )
        assert process.poll() is None
    return [*np.percentile(delays, [50, 99]), rate]


def _write_streams(folder: Path) -> None:
    warm_up()
    table = generating.write(folder / "rows.csv", generating.as_csv(_ROWS))
    generating.write(folder / "few.csv", generating.as_csv(10_000))
    for number in range(_COPIES):
        (folder / f"part-{number}.csv").hardlink_to(table)


def questions(folder: Path) -> None:
    _write_streams(folder)
    rounds = [[_latency(folder, source) for source in (_IDLE, _STREAM)] for _ in range(3)]
    medians = np.median(rounds, axis=0)
    show(
        ("`/predict`", "Median, ms", "p99, ms", "p99, idle median = 1", "Records a second"),
        (
            (name, f"{median:.1f}", f"{p99:.1f}", f"{p99 / medians[0, 0]:.1f}", f"{rate:,.0f}")
            for name, (median, p99, rate) in zip(
                ("Idle", "Under a full stream"), medians, strict=True
            )
        ),
    )


def compare(folder: Path) -> None:
    _write_streams(folder)
    with sync_playwright() as playwright:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
        ]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        rounds = [
            [_rate(folder, watcher, browser) for watcher in _WATCHERS] for _ in range(_ROUNDS)
        ]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    show(
        ("Watched by", "Records a second", "Cost"),
        (
            (w, f"{r:,.0f}", f"{1 - r / rates[0]:.0%}")
            for w, r in zip(_WATCHERS, rates, strict=True)
        ),
    )
