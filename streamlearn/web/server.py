"""The HTTP server, on a thread beside the pipeline."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Iterator

import msgspec
import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.config.operation import Http
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.runtime.status import Statuses
from streamlearn.web import connections, pages
from streamlearn.web.bodies import BadBody, receive_body
from streamlearn.web.guard import Guard, refusal
from streamlearn.web.ingest import Ingest
from streamlearn.web.pages import description
from streamlearn.web.predict import answer, answers_at_once
from streamlearn.web.prometheus import StatusCollector
from streamlearn.web.table_rows import TableRows
from streamlearn.web.throughput import Throughput, problem_of
from streamlearn.web.view import view_of

log = logging.getLogger("streamlearn")
_PAGE_POLICY = (
    "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)
_VIEW_SECONDS = 0.5
_SMALL_BODY = 4096


class Routes:
    def __init__(
        self, http: Http, deployment: Deployment, statuses: Statuses, stopping: threading.Event
    ) -> None:
        self._http = http
        self._deployment = deployment
        self._statuses = statuses
        self._stopping = stopping
        self._has_partitions = deployment.settings.scale != "single"
        self.throughput = Throughput(statuses)
        self.ingest = Ingest(http, deployment, statuses) if http.ingest else None
        self._registry = CollectorRegistry()
        self._registry.register(
            StatusCollector(statuses, self._has_partitions, self._why_not_ready)
        )
        ProcessCollector(registry=self._registry)
        self._view: tuple[float, str, bytes] = (0.0, "", b"")

    def app(self) -> ASGIApp:
        routes = [
            Route(f"/{name}", getattr(self, name)) for name in ("ping", "ready", "metrics", "view")
        ]
        routes += [Route("/", self.page), Route("/static/{name}", self.script)]
        routes += [Route("/openapi.json", self.openapi)]
        rows = TableRows(self._http, self._deployment, self._statuses)
        routes += [Route("/tables/{name}", rows.post, methods=["POST"])]
        ingest = self.ingest or self.closed
        busiest = [Route(path, ingest, methods=["POST"]) for path in ("/events", "/labels")]
        busiest += [Route("/predict", self.predict, methods=["POST"])]
        return Router([*busiest, *routes])

    async def closed(self, request: Request) -> Response:
        return refusal(404, "This needs `source: {type: http}`, or with Kafka `http.ingest: true`.")

    async def openapi(self, request: Request) -> Response:
        return JSONResponse(description(self._http))

    async def ping(self, request: Request) -> Response:
        return JSONResponse({"status": "alive"})

    async def ready(self, request: Request) -> Response:
        reason = self._why_not_ready()
        return JSONResponse({"ready": reason is None, "reason": reason}, 503 if reason else 200)

    def _why_not_ready(self) -> str | None:
        if not self._statuses and not self._has_partitions:
            return "starting"
        return "stopping" if self._stopping.is_set() else problem_of(self._statuses)

    def metrics(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type="text/plain; version=0.0.4")

    def page(self, request: Request) -> Response:
        return HTMLResponse(pages.live_page(), headers={"Content-Security-Policy": _PAGE_POLICY})

    def script(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in pages.SCRIPTS:
            return refusal(404, "There is no such file.")
        return Response(pages.asset(name), media_type="text/javascript")

    def view(self, request: Request) -> Response:
        """Shared for a moment, so that many open dashboards cost no more than one."""
        chosen = request.query_params.get("partition", "")[:6]
        if time.monotonic() - self._view[0] > _VIEW_SECONDS or self._view[1] != chosen:
            view = view_of(
                self._deployment, self._statuses, int(chosen) if chosen.isdecimal() else None
            )
            body = msgspec.json.encode(view | {"throughput": list(self.throughput.samples)})
            self._view = time.monotonic(), chosen, body
        return Response(self._view[2], media_type="application/json")

    async def predict(self, request: Request) -> Response:
        try:
            body = await receive_body(request.receive, self._http.max_body)
        except BadBody as refused:
            return refusal(refused.status, str(refused))
        arguments = self._deployment, self._statuses, body, request.query_params
        if len(body) <= _SMALL_BODY and all(map(answers_at_once, list(self._statuses.values()))):
            return answer(*arguments)
        return await run_in_threadpool(answer, *arguments)


@contextlib.contextmanager
def serving(
    http: Http, deployment: Deployment, statuses: Statuses, stopping: threading.Event
) -> Iterator[None]:
    is_v6 = ":" in http.host
    try:
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        listener = socket.create_server((http.host, http.port), family=family)
    except OSError as error:
        message = f"Cannot listen on {http.host}:{http.port}: {error.strerror}. Change `http.port`."
        raise StreamlearnError(message) from None
    # Otherwise a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    routes = Routes(http, deployment, statuses, stopping)
    closed = threading.Event()
    options: JsonObject = {
        "lifespan": "off",
        "ws": "none",
        "proxy_headers": False,
        "timeout_graceful_shutdown": 1,
        "timeout_keep_alive": http.keep_alive,
        "http": connections.connection_class(),
        "backlog": connections.accepted_at_once(),
    }
    config = uvicorn.Config(Guard(routes.app(), http), log_config=None, access_log=False, **options)
    server = connections.Server(config)

    def sample_throughput() -> None:
        while not closed.wait(1):
            routes.throughput.sample()

    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    threading.Thread(target=sample_throughput, name="throughput", daemon=True).start()
    log.info(
        "Dashboard at http://%s:%d/",
        f"[{http.host}]" if is_v6 else http.host,
        listener.getsockname()[1],
    )
    try:
        yield
    finally:
        closed.set()
        if routes.ingest:
            routes.ingest.close()
        server.should_exit = True
        thread.join(3)
        listener.close()
