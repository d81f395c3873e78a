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
from benchmarks.measuring import pipeline, show, summary, warm_up
from tests.broker.server import free_port

_ROWS, _COPIES = 2_000_000, 8


@contextlib.contextmanager
def _running(folder: Path, source: dict[str, Any]) -> Iterator[tuple[Any, httpx.Client]]:
    port = free_port()
    command = pipeline(folder, "served", {"type": "file", **source}, http={"port": port})
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    with subprocess.Popen([*command, "--quiet"]) as process, client:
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
    with _running(folder, {"path": "part-*.csv"}) as (process, client):
        if watcher == "Chromium on the same cores":
            with contextlib.closing(browser.new_page()) as page:
                page.goto(str(client.base_url))
                process.wait()
        while process.poll() is None:
            if watcher == "the dashboard's requests, as from another machine":
                with contextlib.suppress(httpx.TransportError):
                    client.get("/view")
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
    return float(summary(folder, "served")["records_per_second"])


def _latency(folder: Path, source: dict[str, Any]) -> list[str]:
    record, delays = dict(zip(generating.header(), next(generating.rows(1)), strict=True)), []
    with _running(folder, source) as (process, client):
        time.sleep(1.5)
        for _ in range(300):
            began = time.perf_counter()
            client.post("/predict", json=record).raise_for_status()
            delays.append(1000 * (time.perf_counter() - began))
        assert process.poll() is None
    return [f"{delay:.1f}" for delay in np.percentile(delays, [50, 99])]


def compare(folder: Path) -> None:
    warm_up()
    table = generating.write(folder / "rows.csv", generating.as_csv(_ROWS))
    generating.write(folder / "few.csv", generating.as_csv(10_000))
    for number in range(_COPIES):
        (folder / f"part-{number}.csv").hardlink_to(table)
    watchers = (
        "nobody",
        "the dashboard's requests, as from another machine",
        "Chromium on the same cores",
    )
    with sync_playwright() as playwright:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
        ]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        rounds = [[_rate(folder, watcher, browser) for watcher in watchers] for _ in range(3)]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    show(
        ("Watched by", "Records a second", "Cost"),
        ((w, f"{r:,.0f}", f"{1 - r / rates[0]:.0%}") for w, r in zip(watchers, rates, strict=True)),
    )
    sources: dict[str, dict[str, Any]] = {
        "idle": {"path": "few.csv", "follow": True},
        "under a full stream": {"path": "part-*.csv"},
    }
    show(
        ("`/predict`, milliseconds", "Median", "p99"),
        ((n, *_latency(folder, s)) for n, s in sources.items()),
    )
