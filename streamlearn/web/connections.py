"""Keeps idle and slow clients from using up the process's files, which the stream needs."""

import asyncio
import resource
import socket

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 30.0
"""From a request's first byte, or a connection's start, until the request is whole."""


def _file_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(limit, 1 << 16) if limit > 0 else 1 << 16


def accepted_at_once() -> int:
    """A few rounds of so many are open before the first of them can be counted."""
    return max(1, _file_limit() // 32)


class Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has one setting for how many it accepts at once and for how many may queue.
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)


def connection_class() -> type[HttpToolsProtocol]:
    """For one server. When it is full, the connection that has been idle the longest gives way."""
    most = _file_limit() // 2
    idle: dict[HttpConnection, None] = {}

    class Counted(HttpConnection):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            idle[self] = None
            if len(self.connections) > most:
                oldest = next(iter(idle))
                del idle[oldest]
                self.connections.discard(oldest)
                oldest.transport.abort()

        def on_message_complete(self) -> None:
            idle.pop(self, None)
            super().on_message_complete()

        def on_response_complete(self) -> None:
            if not self.transport.is_closing():
                idle[self] = None
            super().on_response_complete()

        def connection_lost(self, error: Exception | None) -> None:
            idle.pop(self, None)
            super().connection_lost(error)

    return Counted


class HttpConnection(HttpToolsProtocol):
    """Has a time limit on reading, and ignores an offer to upgrade, as Java's client makes."""

    _timer: asyncio.TimerHandle | None = None
    _head_without_upgrade = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, error: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(error)

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(REQUEST_SECONDS, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._start_timer()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                # The parser stops before the body, so a new one is given the request again.
                data = self._head_without_upgrade + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            return
        method = self.parser.get_method()
        if method == b"CONNECT":
            raise ValueError("this server is no proxy")
        lines = [b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self._head_without_upgrade = b"\r\n".join([*lines, b"", b""])

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._stop_timer()
            super().on_message_complete()
