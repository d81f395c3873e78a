"""A real S3 server on loopback: SeaweedFS."""

import json
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path

import httpx

from tests.broker.server import free_port

_INSTALLED_BY_CI = Path(__file__).parents[2] / ".venv/tools/bin"
PROGRAM = shutil.which("weed") or shutil.which("weed", path=_INSTALLED_BY_CI)
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}


class ObjectStore:
    def __init__(self, folder):
        keys = dict(zip(("accessKey", "secretKey"), CREDENTIALS.values(), strict=True))
        identity = {
            "name": "tester",
            "credentials": [keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        services = ("master", "volume", "filer", "s3")
        ports = {f"{name}.port{kind}": free_port() for name in services for kind in ("", ".grpc")}
        options = ports | {
            "ip": "127.0.0.1",
            "dir": folder,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 200,
        }
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self._filer = f"http://127.0.0.1:{ports['filer.port']}"
        with (folder / "log").open("wb") as log:
            arguments = [f"-{name}={value}" for name, value in options.items()]
            self._process = subprocess.Popen(
                [PROGRAM, "server", *arguments], stdout=log, stderr=log, cwd=folder
            )

    def wait_until_ready(self):
        deadline = time.monotonic() + 90
        while True:
            try:
                httpx.put(
                    f"{self._filer}/buckets/state/ready", content=b"x" * 9999, trust_env=False
                ).raise_for_status()
                httpx.get(self.url, trust_env=False)
                return
            except httpx.HTTPError:
                assert time.monotonic() < deadline and self._process.poll() is None
                time.sleep(0.2)

    def new_path(self):
        return f"s3://state/{secrets.token_hex(4)}/live"

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        self._process.kill()
        self._process.wait()
