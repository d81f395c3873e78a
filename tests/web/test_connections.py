"""Odd, idle and slow clients get a fair answer, and the stream never notices them."""

import contextlib
import gzip
import json
import resource
import select
import socket
import sys
from http.client import HTTPConnection

import pytest

from tests.support import events, write_config
from tests.web.helpers import connect

IMPATIENT = """
from streamlearn import cli
from streamlearn.web import connections
connections.REQUEST_SECONDS = 1
cli.main()
"""


@pytest.fixture
def config(tmp_path):
    state = {"path": "state", "every": "0s"}
    return write_config(tmp_path, source={"type": "http"}, http={"port": 0}, id="id", state=state)


def dial(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), 20)


def test_upgrades_encodings_wrappers_and_slow_requests(start, config):
    client = connect(start("run", config, command=(sys.executable, "-c", IMPATIENT)))
    client.post("/events", json=events(20))
    with dial(client) as java:
        for number, pieces in enumerate((1, 2)):
            body = json.dumps({"id": f"java-{number}", "size": 3}).encode()
            head = b"POST /events HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\n"
            head += b"Connection: Upgrade, HTTP2-Settings\r\nContent-Length: %d\r\n\r\n" % len(body)
            for piece in [head + body] if pieces == 1 else [head, body]:
                java.sendall(piece)
            answer = b""
            while not answer.endswith(b"}"):
                answer += java.recv(4096) or pytest.fail(repr(answer))
            assert answer.startswith(b"HTTP/1.1 200") and b"java-%d" % number in answer

    packed = gzip.compress(b'{"size": 1}')
    refused = client.post("/predict", content=packed, headers={"content-encoding": "gzip"})
    assert refused.status_code == 415 and "gzip" in refused.text
    wrapped = client.post("/predict", json={"instances": [{"size": 1}]})
    assert wrapped.status_code == 422 and "inside 'instances'" in wrapped.text
    assert client.post("/predict", json={"size": 1, "other": {"a": 1}}).status_code == 200

    with dial(client) as slow, contextlib.suppress(ConnectionResetError):
        slow.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert slow.recv(100) == b""
    assert "Traceback" not in client.process.log()


@pytest.mark.parametrize(("http", "is_kept"), [({}, True), ({"keep_alive": "1s"}, False)])
def test_an_idle_connection_outlasts_uvicorns_five_seconds(start, tmp_path, http, is_kept):
    posting = {"source": {"type": "http"}, "id": "id", "state": "state"}
    config = write_config(tmp_path, http={"port": 0, **http}, **posting)
    client = connect(start("run", config))
    with contextlib.closing(HTTPConnection("127.0.0.1", client.base_url.port, 20)) as balancer:
        balancer.request("POST", "/events", json.dumps(events(1)))
        balancer.getresponse().read()
        closed, _, _ = select.select([balancer.sock], [], [], 7 if is_kept else 30)
    assert bool(closed) != is_kept


def test_idle_connections_leave_files_for_the_checkpoints(start, config):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    client, rows = connect(start("run", config, preexec_fn=limit_files)), events(30)
    with contextlib.ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(dial(client))
        fresh = connect(client.process)
        assert [fresh.post("/events", json=row).status_code for row in rows] == [200] * 30
    client.process.terminate()
    assert client.process.wait(60) == 0 and "Too many open files" not in client.process.log()
