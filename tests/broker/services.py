"""Loopback stand-ins for a schema registry and an OAuth provider, from their specifications."""

import base64
import json
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from tests.broker.server import free_port

Reply = tuple[int, dict[str, Any]]


class Service:
    """Can be stopped, and started again on its port. `login` is `user:password`."""

    def __init__(self, login: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        self._port = free_port()
        self._tls = tls
        self._login = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port}"
        self.asked: list[str] = []
        self.start()

    def answer(self, path: str, body: bytes | None) -> Reply:
        raise NotImplementedError

    def start(self) -> None:
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                status, reply = 401, dict[str, Any](error_code=401, message="Unauthorized")
                service.asked.append(self.path)
                if service._login in (None, self.headers.get("Authorization")):
                    status, reply = service.answer(unquote(urlsplit(self.path).path), body)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_: object) -> None:
                pass

        self._server = HTTPServer(("127.0.0.1", self._port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class SchemaRegistry(Service):
    """Keeps each schema as it was given, and checks no compatibility."""

    def __init__(self, login: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        self.schemas: list[dict[str, Any]] = []
        self.subjects: dict[str, list[int]] = {}
        super().__init__(login, tls)

    def answer(self, path: str, body: bytes | None) -> Reply:
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self.schemas):
                return 200, self.schemas[int(found[1]) - 1]
            return 404, {"error_code": 40403, "message": "Schema not found"}
        found = re.fullmatch(r"/subjects/(.+?)(/versions(?:/(\w+))?)?", path)
        if not found:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject, is_about_versions, version = found.groups()
        ids = self.subjects.setdefault(subject, [])
        if body:
            schema = {key: own for key, own in json.loads(body).items() if own and own != "AVRO"}
            if is_about_versions and schema not in self.schemas:
                self.schemas.append(schema)
            id = self.schemas.index(schema) + 1 if schema in self.schemas else 0
            if is_about_versions and id not in ids:
                ids.append(id)
        else:
            id = 0 if not ids else ids[-1] if version == "latest" else ids[int(version) - 1]
        if id not in ids:
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 200, {
            "subject": subject,
            "id": id,
            "version": ids.index(id) + 1,
            **self.schemas[id - 1],
        }


class TokenProvider(Service):
    """Gives an unsigned token for the user that the scope names."""

    def answer(self, path: str, body: bytes | None) -> Reply:
        form = parse_qs((body or b"").decode())
        if form.get("grant_type") != ["client_credentials"]:
            return 400, {"error": "unsupported_grant_type"}
        now = int(time.time())
        parts = {"alg": "none"}, {"sub": form["scope"][0], "iat": now - 1, "exp": now + 600}
        encoded = [
            base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
            for part in parts
        ]
        return 200, {
            "access_token": ".".join([*encoded, ""]),
            "token_type": "Bearer",
            "expires_in": 600,
        }
