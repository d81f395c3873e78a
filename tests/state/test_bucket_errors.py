"""A store's rarer answers, from a stand-in, since a real one gives them only by chance."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamlearn import ConfigError
from streamlearn.config.operation import state_place
from streamlearn.state import bucket
from tests.broker.object_store import CREDENTIALS


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)


@contextlib.contextmanager
def store_that_answers(status, code="", pause=0):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(pause)
            self.send_response(status)
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield bucket.BucketStorage(
            state_place("s3://b/p"), f"http://127.0.0.1:{server.server_port}"
        )
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (412, "PreconditionFailed", FileExistsError),
        (409, "ConditionalRequestConflict", ConnectionError),
        (400, "RequestTimeout", ConnectionError),
        (400, "InvalidArgument", OSError),
    ],
)
def test_only_a_412_says_that_a_name_is_taken(status, code, error):
    with store_that_answers(status, code) as store, pytest.raises(OSError, match=r".") as raised:
        store.put_if_absent("name", b"content")
    assert raised.type is error


def test_an_upload_s_time_grows_with_its_size(monkeypatch):
    monkeypatch.setattr(bucket, "_PATIENCE_SECONDS", 1)
    with store_that_answers(200, pause=1.5) as store:
        store.put_if_absent("large", bytes(3_000_000))
        with pytest.raises(ConnectionError):
            store.put_if_absent("small", b"content")


def test_a_profile_is_not_passed_over_in_silence(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_PROFILE", "work")
    with pytest.raises(ConfigError, match="AWS_PROFILE"):
        bucket.BucketStorage(state_place("s3://b/p"), "http://127.0.0.1:1")
