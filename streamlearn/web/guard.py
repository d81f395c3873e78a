"""Decides who may use the server."""

import base64
import contextlib
import ipaddress
import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamlearn.config.operation import Http
from streamlearn.text.wording import quote

_OPEN_PATHS = ("/ping", "/ready")


def refusal(status: int, message: str, **details: object) -> JSONResponse:
    return JSONResponse({"error": message, **details}, status)


class Guard:
    def __init__(self, app: ASGIApp, http: Http) -> None:
        self._app = app
        self._token = http.token.get_secret_value().encode() if http.token else None
        self._hosts = {"localhost", http.host.lower(), *map(str.lower, http.allowed_hosts)}
        self._last_allowed_host: str | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None
        if scope["type"] == "http" and scope["path"] not in _OPEN_PATHS:
            refused = self._check(_headers_of(scope), scope["method"])
        await (refused or self._app)(scope, receive, send)

    def _check(self, headers: Mapping[str, str], method: str) -> Response | None:
        host = headers.get("host", "")
        origin = headers.get("origin")
        site = headers.get("sec-fetch-site")
        # Following a link to the dashboard is harmless: the other site sees nothing of it.
        is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_foreign = (
            site != "same-origin" and origin is not None and origin.partition("://")[2] != host
        )
        if is_foreign or (site in ("cross-site", "same-site") and not is_link):
            return refusal(403, "Requests from other sites are refused.")
        if self._token is None:
            # Another site can point a name of its own at this address, and so look like its origin.
            if host != self._last_allowed_host and not self._is_allowed_host(host):
                return refusal(
                    403, "Unknown host name. Add it to http.allowed_hosts, or set a token."
                )
            self._last_allowed_host = host
        elif not secrets.compare_digest(_offered(headers), self._token):
            response = refusal(401, "Send the token as `Authorization: Bearer`, or as a password.")
            # A browser would hold the dashboard's own request behind a prompt for the password.
            scheme = "Bearer" if "x-requested-with" in headers else "Basic"
            response.headers["WWW-Authenticate"] = f'{scheme} realm="streamlearn", charset="UTF-8"'
            return response
        if (encoding := headers.get("content-encoding", "identity")).lower() != "identity":
            return refusal(415, f"The body has the encoding {quote(encoding)}. Send it plain.")
        return None

    def _is_allowed_host(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _headers_of(scope: Scope) -> dict[str, str]:
    """By their names, which are in lower case. Of a repeated one, the first counts."""
    pairs = reversed(scope["headers"])
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in pairs}


def _offered(headers: Mapping[str, str]) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode("latin-1") if scheme.lower() == "bearer" else b""
