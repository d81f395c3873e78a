"""What the dashboard costs a stream, and how quickly /predict answers beside one."""

import contextlib
import http.client
import itertools
import json
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import yaml
from playwright.sync_api import sync_playwright

from benchmarks import generating, reference
from benchmarks.measuring import STREAMLEARN, Command, pipeline, run_by, show, summary, warm_up
from tests.broker.server import free_port

_ROWS, _COPIES, _ROUNDS = 2_000_000, 8, 3
_WARM_AFTER, _REQUESTS = 100_000, 300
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


def _write_streams(folder: Path) -> None:
    warm_up()
    table = generating.write(folder / "rows.csv", generating.as_csv(_ROWS))
    generating.write(folder / "few.csv", generating.as_csv(10_000))
    for number in range(_COPIES):
        (folder / f"part-{number}.csv").hardlink_to(table)


def _delays(command: Command, port: int, is_idle: bool) -> list[float]:
    """The median and p99 in milliseconds, and the stream's records a second meanwhile."""
    record = {"time": "2018-08-15 00:00:00", "customer": "4353", "terminal": "4862", "amount": 18}
    delays = []
    with running(command, port) as (process, client):

        def read() -> int:
            return int(client.get("/view").json()["summary"]["read"])

        while read() < _WARM_AFTER:
            time.sleep(0.5)
        earlier = None
        while is_idle and (latest := read()) != earlier:
            earlier = latest
            time.sleep(3)
        before, started = read(), time.perf_counter()
        # httpx would take longer than the server does.
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for _ in range(_REQUESTS):
            began = time.perf_counter()
            connection.request("POST", "/predict", json.dumps(record).encode())
            answer = json.load(connection.getresponse())
            delays.append(1000 * (time.perf_counter() - began))
            assert answer["score"] is not None and answer["explain"]
            time.sleep(0.002)
        rate = (read() - before) / (time.perf_counter() - started)
        assert process.poll() is None and (rate == 0) == is_idle
    return [*np.percentile(delays, [50, 99]), rate]


def predicting(folder: Path) -> None:
    """On the reference job."""
    warm_up()
    reference.write_job(folder, copies=3)
    config = yaml.safe_load((folder / "job.yaml").read_text())
    with (folder / "payments.csv").open() as payments:
        (folder / "few.csv").write_text("".join(itertools.islice(payments, _WARM_AFTER + 5000)))
    release = f"release {reference.RELEASE}"
    programs = {release: reference.release_command(), "streamlearn": STREAMLEARN}
    runs = defaultdict(list)
    for _, is_idle, name in itertools.product(range(_ROUNDS), (True, False), programs):
        port = free_port()
        source = {"type": "file", **_IDLE} if is_idle else config["source"]
        command = pipeline(folder, "served", **config | {"source": source, "http": {"port": port}})
        shutil.rmtree(folder / "state", ignore_errors=True)
        (folder / "scores.jsonl").unlink(missing_ok=True)
        delays = _delays([*run_by(programs[name], command), "--quiet"], port, is_idle)
        runs["Idle" if is_idle else "Under a full stream", name].append(delays)
    medians = {key: np.median(each, axis=0) for key, each in runs.items()}
    show(
        ("`/predict`", "", "Median, ms", "p99, ms", "Median, release = 1", "Records a second"),
        (
            (
                load,
                name,
                f"{median:.1f}",
                f"{p99:.1f}",
                f"{median / medians[load, release][0]:.2f}",
                f"{rate:,.0f}",
            )
            for (load, name), (median, p99, rate) in medians.items()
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
