"""POST /events and POST /labels: adds records to the stream, and waits for its answers."""

import asyncio
import hashlib
import itertools
import json
import secrets
from dataclasses import dataclass

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from streamlearn.aliases import Json
from streamlearn.columnar.flatten import flatten
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment
from streamlearn.config.operation import Http
from streamlearn.contracts.source import HostedSource, Post
from streamlearn.runtime.given_answers import Outcome, PostInfo, Reply, read_post_info
from streamlearn.runtime.posted_records import PostedRecords, Replies
from streamlearn.runtime.status import Status, Statuses
from streamlearn.text.folding import fold, fold_name
from streamlearn.web.bodies import BadBody, Item, receive_body, split_body
from streamlearn.web.guard import refusal

_IN_ONE_SPELLING = json.JSONEncoder(sort_keys=True, default=str, check_circular=False)
_RETRY = {"Retry-After": "1"}
_LONGEST_LAG = 10
"""In multiples of `max_waiting`."""
_STATUS_CODES = {
    Outcome.ANSWERED: 200,
    Outcome.TOO_LARGE: 413,
    Outcome.REJECTED: 422,
    Outcome.UNAVAILABLE: 503,
}
_TIMED_OUT = Reply.refusal(
    Outcome.UNAVAILABLE,
    "No answer came in time (http.timeout). It may yet be taken: send it again.",
)
_STOPPED = Reply.refusal(
    Outcome.UNAVAILABLE,
    "The service stopped before it could answer. It may yet be taken: send it again.",
)


@dataclass
class _Request:
    replies: list[Reply | None]
    missing: int
    answered: asyncio.Future[None]


class Ingest:
    """An ASGI app. All but `close`, `_deliver` and `_refuse` runs on the server's thread."""

    def __init__(self, http: Http, deployment: Deployment, statuses: Statuses) -> None:
        self._http = http
        self._settings = deployment.settings
        self._statuses = statuses
        self._marks_labels = (
            bool(deployment.label_source)
            or HostedSource(deployment.sources()["source"][1]).only_takes_posts
        )
        """Whether the source knows a label record by where it is, even if it holds no label."""
        self._process = secrets.token_hex(6)
        self._serials = itertools.count()
        self._waiting: dict[str, tuple[_Request, int]] = {}
        self._loop: asyncio.AbstractEventLoop

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            body = split_body(await receive_body(receive, self._http.max_body))
            replies = await self._replies(body.items, is_label=scope["path"].endswith("labels"))
        except BadBody as refused:
            response: Response = refusal(refused.status, str(refused))
        else:
            content = b",".join(reply.body for reply in replies)
            status = max((_STATUS_CODES[reply.outcome] for reply in replies), default=200)
            response = Response(
                b"[%s]" % content if body.is_list else content,
                status,
                media_type="application/json",
            )
        if response.status_code in (429, 503):
            response.headers.update(_RETRY)
        await response(scope, receive, send)

    async def _replies(self, items: list[Item], is_label: bool) -> list[Reply]:
        if is_label and not self._settings.label.join:
            raise BadBody(409, "Labels come with their events here. To post them, set label.join.")
        status, posted_records = self._ready_for(len(items))
        request = _Request([None] * len(items), 0, self._loop.create_future())
        posts = {}
        for place, item in enumerate(items):
            if problem := self._problem_with(item.value, is_label):
                request.replies[place] = Reply.refusal(Outcome.REJECTED, problem)
                continue
            info = self._post_info(item, is_label)
            request.replies[place] = posted_records.recall(info)
            if request.replies[place] is None:
                key = info.id.encode() if info.id else None
                posts[info.token] = Post(item.content, is_label, key, info.encode())
                self._waiting[info.token] = request, place
        if posts:
            assert status.source
            request.missing = len(posts)
            status.deliver = self._deliver
            status.source.post(list(posts.values()), self._refuse)
            timer = self._loop.call_later(self._http.timeout, _finish, request)
            try:
                await request.answered
            finally:
                timer.cancel()
                for token in posts:
                    self._waiting.pop(token, None)
        return [reply or _TIMED_OUT for reply in request.replies]

    def _ready_for(self, count: int) -> tuple[Status, PostedRecords]:
        status = self._statuses.get(None)
        problem = status.outage() if status else "starting"
        if problem or not (status and status.posted_records and status.source):
            raise BadBody(503, f"The stream takes no records just now: {problem}.")
        most = self._http.max_waiting
        if count > most:
            raise BadBody(413, f"A request may hold {most} records (http.max_waiting).")
        if len(self._waiting) + count > most:
            raise BadBody(429, f"{len(self._waiting)} records await answers (http.max_waiting).")
        if (lag := status.source.lag() or 0) > _LONGEST_LAG * most:
            raise BadBody(503, f"The stream is {lag:,} records behind.")
        return status, status.posted_records

    def _problem_with(self, record: Json, is_label: bool) -> str | None:
        """The pipeline tells the two kinds apart by their label, and checks all else itself."""
        if not isinstance(record, dict):
            return "the record is not an object of named fields"
        label = self._settings.label
        if label.join is None:
            return None
        has_label = self._field(record, label.column) is not None
        if has_label and not is_label:
            return f"the field {label.column!r} is the label, which is posted to /labels"
        needs_no_label = (label.join.value or label.join.withdraw) and self._marks_labels
        if is_label and not has_label and not needs_no_label:
            return f"the record has no label, in the field {label.column!r}"
        return None

    def _post_info(self, item: Item, is_label: bool) -> PostInfo:
        join = self._settings.label.join
        names = (join.id if join and is_label else None, self._settings.id)
        id = next(filter(None, (name and self._field(item.value, name) for name in names)), None)
        if id and id[0] in "-0123456789" and not id.isdecimal():
            id = canonical_keys(Strings.of([id]))[0]
        content = _IN_ONE_SPELLING.encode(item.value).encode()
        digest = int.from_bytes(hashlib.blake2b(content, digest_size=7).digest()) | 1
        return PostInfo(f"{self._process}-{next(self._serials)}", is_label, id, digest)

    def _field(self, record: dict[str, Json], name: str) -> str | None:
        """Its text, as the pipeline would find it: in any letter case, and in nested objects."""
        value = record.get(name)
        if isinstance(value, str) and value.isascii():
            return str(value) or None
        wanted = fold_name(name)
        near = {key: record[key] for key in record if wanted.startswith(fold(key))}
        try:
            cells = flatten(near, self._settings.limits.for_records()) if near else []
        except ValueError:
            return None
        return next((text for field, _, text in cells if fold(field) == wanted and text), None)

    def close(self) -> None:
        """From another thread, once the stream has ended: nobody else will answer them."""
        self._deliver([(token, _STOPPED) for token in list(self._waiting)])

    def _deliver(self, replies: Replies) -> None:
        if replies and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._hand_over, replies)

    def _refuse(self, post: Post, reason: str, may_pass: bool) -> None:
        if info := read_post_info(post.ticket):
            self._deliver(
                [
                    (
                        info.token,
                        Reply.refusal(
                            Outcome.UNAVAILABLE if may_pass else Outcome.TOO_LARGE, reason
                        ),
                    )
                ]
            )

    def _hand_over(self, replies: Replies) -> None:
        for token, reply in replies:
            if waiting := self._waiting.pop(token, None):
                request, place = waiting
                request.replies[place] = reply
                request.missing -= 1
                if not request.missing:
                    _finish(request)


def _finish(request: _Request) -> None:
    if not request.answered.done():
        request.answered.set_result(None)
