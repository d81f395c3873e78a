import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import cli, unavailable, write_config, write_csv
from tests.web.helpers import connect


@pytest.fixture
def serve(tmp_path, start):
    def launch(rows, http=None, **config):
        source = {"type": "file", "path": str(write_csv(tmp_path / "e.csv", rows)), "follow": True}
        config = {"source": source, "id": "id", "learners": ["winnow", "stump_boost"]} | config
        return connect(
            start("run", write_config(tmp_path, http={"port": 0, **(http or {})}, **config))
        )

    return launch


@pytest.fixture(scope="module")
def browser():
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        unavailable("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.expected_failures = False
        page.on(
            "console",
            lambda message: (
                message.type == "error"
                and not (page.expected_failures and "Failed to load resource" in message.text)
                and problems.append(message.text)
            ),
        )
        page.on(
            "request",
            lambda r: urlsplit(r.url).hostname in ("127.0.0.1", None) or problems.append(r.url),
        )
        expect.set_options(timeout=30_000)
        yield page
    assert problems == []


@pytest.fixture
def report(page, tmp_path):
    """Runs records with --report, and opens what that wrote."""

    def write_and_open(rows, **config):
        source = {"type": "file", "path": str(tmp_path / "events.csv")}
        if rows:
            write_csv(tmp_path / "events.csv", rows)
        path = write_config(tmp_path, source=source, **config)
        done = cli("run", path, "--report", tmp_path / "report.html")
        assert done.returncode == 0, done.stderr
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return write_and_open
