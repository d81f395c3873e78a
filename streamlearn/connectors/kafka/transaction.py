"""Commits a batch's outputs, its journal entry and its offsets together."""

import threading
from collections.abc import Mapping

from streamlearn.connectors.kafka.background import BackgroundCall
from streamlearn.connectors.kafka.client import (
    TRANSACTION_SECONDS,
    Consumer,
    Outgoing,
    Partition,
    Producer,
    TopicAdmin,
)
from streamlearn.connectors.kafka.connection import Connection


class Transaction:
    """One commit runs in the background while the next batch is read and learned.

    After any error its outcome is unknown and the producer may hold stale offsets, so the run
    discards this object along with the rest of its memory.
    """

    def __init__(
        self,
        producer: Producer,
        connection: Connection,
        stopping: threading.Event,
        consumer: Consumer,
        admin: TopicAdmin,
    ) -> None:
        self._producer = producer
        self._connection = connection
        self._stopping = stopping
        self.consumer = consumer
        self.admin = admin
        """With `consumer`, for the sinks that join, to look their topics up."""
        self._batches: list[Outgoing] = []
        self._running: BackgroundCall[None] | None = None

    def add(self, batch: Outgoing) -> None:
        self._batches.append(batch)

    def discard(self) -> None:
        self._batches = []

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        self.wait()
        batches = self._batches
        self._batches = []
        self._running = BackgroundCall(lambda: self._producer.transact(batches, offsets, note))

    def wait(self) -> None:
        if self._running:
            with self._connection.explaining("commit a transaction"):
                self._running.result(self._stopping, TRANSACTION_SECONDS + 5)
            self._running = None

    def check(self) -> None:
        """Raises if the commit has failed, without waiting for one that has not."""
        if self._running and not self._running.is_alive():
            self.wait()

    def close(self) -> None:
        self._producer.close()
