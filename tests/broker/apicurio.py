"""A real schema registry on loopback: Apicurio's, through its Confluent-compatible API."""

import contextlib
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

import httpx

from tests.broker.server import free_port
from tests.support import wait_for

_ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


@contextlib.contextmanager
def running_in(folder: Path) -> Iterator[str]:
    """Gives its address."""
    fetch = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={_ARTIFACT}", "-DoutputDirectory=."]
    subprocess.run(fetch, cwd=folder, check=True, capture_output=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    port = free_port()
    options = ["-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"]
    command = ["java", *options, f"-Dquarkus.http.port={port}", "-jar", *folder.glob("*runner.jar")]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def is_up() -> bool:
        with contextlib.suppress(httpx.HTTPError):
            return httpx.get(f"{url}/subjects", trust_env=False).is_success
        return False

    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(is_up, pause=0.3)
        yield url
    finally:
        process.kill()
        process.wait()
