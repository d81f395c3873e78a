import contextlib
import os
import subprocess
from pathlib import Path

import hypothesis
import pytest

from streamlearn.cli import tune_process
from tests import support
from tests.broker import object_store, server

tune_process()
pytest.register_assert_rewrite("tests.state.released")
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest test must not be the last, or all workers but one stand idle."""
    items.sort(key=lambda item: item.path.name != "test_install.py")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path_factory, monkeypatch):
    """A config that is a dict keeps its rejected records in the working folder."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("STREAMLEARN_DATA", "unset")).absolute()
    if not (folder / "votes.csv").exists():
        support.unavailable(
            "needs the public data sets in $STREAMLEARN_DATA: see docs/contributing.md"
        )
    return folder


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    if reason := server.why_unavailable():
        support.unavailable(reason)
    # A short-lived broker never earns back the time of the JVM's optimising compiler.
    with server.cluster_in(tmp_path_factory.mktemp("kafka"), "-XX:TieredStopAtLevel=1") as cluster:
        yield cluster


@pytest.fixture
def own_broker(kafka):
    if not isinstance(kafka, server.Broker):
        support.unavailable("needs a broker that the tests started themselves")
    return kafka


@pytest.fixture
def start(tmp_path):
    """Starts the command in the background. Whatever still runs is killed after the test."""
    processes = []

    def launch(*arguments, command=support.COMMAND, **options):
        log = tmp_path / f"process-{len(processes)}.log"
        with log.open("wb") as output:
            options = {"stdout": output, "stderr": output, "cwd": support.ROOT} | options
            process = subprocess.Popen([*command, *map(str, arguments)], **options)
        process.log = log.read_text
        processes.append(process)
        return process

    yield launch
    for process in processes:
        process.kill()
        process.wait()
        print(process.log())


@pytest.fixture(scope="session")
def running_object_store(tmp_path_factory):
    if not object_store.PROGRAM:
        support.unavailable("needs SeaweedFS: see docs/contributing.md")
    with contextlib.closing(object_store.ObjectStore(tmp_path_factory.mktemp("s3"))) as store:
        store.wait_until_ready()
        yield store


@pytest.fixture
def s3(running_object_store, monkeypatch):
    for name, value in object_store.CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", running_object_store.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield running_object_store
    running_object_store.thaw()
