"""Writes records that were posted over HTTP to the input topics."""

import contextlib
import logging
import queue
import threading
from collections.abc import Sequence
from typing import NamedTuple

from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.client import (
    BATCH_OVERHEAD,
    DEFAULT_BATCH_BYTES,
    RECORD_OVERHEAD,
    Outgoing,
    Producer,
)
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.record_codec import decode_headers, encode_headers
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.source import Post, Refuse

log = logging.getLogger("streamlearn")
_HEADER = "streamlearn-ticket"


class _Queued(NamedTuple):
    post: Post
    refuse: Refuse


def ticket_in(headers: bytes | None) -> bytes | None:
    if not headers or _HEADER.encode() not in headers:
        return None
    return dict(decode_headers(headers)).get(_HEADER)


class Poster:
    """Sends on a thread. A record's id is its key, so a label follows its event's partition."""

    def __init__(self, subscription: Subscription) -> None:
        self._connection = subscription.connection
        self._topics = {
            False: subscription.events.name,
            True: (subscription.labels or subscription.events).name,
        }
        client = client_for(self._connection)
        with self._connection.explaining("connect"), contextlib.closing(client.admin()) as admin:
            self._largest = {
                topic: min(admin.largest_batch(topic) or DEFAULT_BATCH_BYTES, DEFAULT_BATCH_BYTES)
                for topic in self._topics.values()
            }
        self._queue: queue.SimpleQueue[_Queued | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="poster", daemon=True).start()

    def post(self, posts: Sequence[Post], refuse: Refuse) -> None:
        for post in posts:
            size = len(post.content) + len(post.key or b"") + len(post.ticket) + len(_HEADER)
            largest = self._largest[self._topics[post.is_label]]
            if size + BATCH_OVERHEAD + 2 * RECORD_OVERHEAD > largest:
                refuse(post, f"The record is over its topic's limit of {largest} bytes.", False)
            else:
                self._queue.put(_Queued(post, refuse))

    def _run(self) -> None:
        producer = None
        while None not in (taken := self._take()):
            queued = [entry for entry in taken if entry]
            try:
                with self._connection.explaining("write a posted record"):
                    client = client_for(self._connection)
                    producer = producer or client.producer(None, None, DEFAULT_BATCH_BYTES)
                    self._send(producer, [entry.post for entry in queued])
            except StreamlearnError as error:
                log.warning("%s", error)
                close_quietly(producer)
                producer = None
                for post, refuse in queued:
                    refuse(post, str(error), True)
        close_quietly(producer)

    def _take(self) -> list[_Queued | None]:
        taken = [self._queue.get()]
        return taken + [self._queue.get() for _ in range(self._queue.qsize())]

    def _send(self, producer: Producer, posts: list[Post]) -> None:
        for topic, largest in self._largest.items():
            if topic_posts := [post for post in posts if self._topics[post.is_label] == topic]:
                batch = Outgoing(
                    topic,
                    [post.content for post in topic_posts],
                    [post.key for post in topic_posts],
                    [None if post.key else 0 for post in topic_posts],
                    largest,
                    [encode_headers([(_HEADER, post.ticket)]) for post in topic_posts],
                )
                producer.send(batch)
        producer.flush()

    def close(self) -> None:
        self._queue.put(None)
