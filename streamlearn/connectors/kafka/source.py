"""The Kafka source: its options, and how it answers the engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from streamlearn.connectors.formats.choosing import checked_delimiter
from streamlearn.connectors.kafka.connection import (
    ClientName,
    Connection,
    Security,
    check_topic_name,
    close_quietly,
)
from streamlearn.contracts.delivery import Chunk, Context, Source
from streamlearn.contracts.durations import parse_duration
from streamlearn.contracts.errors import Disconnected, StreamlearnError

if TYPE_CHECKING:
    from streamlearn.connectors.kafka.feed import Feed


class KafkaSource(Source):
    """Reads every partition of a Kafka topic.

    Parameters
    ----------
    brokers
        `host:port`, or several as a list or separated by commas.
    topic
        The topic to read.
    group
        Required, except for a label topic. Names the offsets, the transactional id and the journal.
    client
        The client library. `confluent` is an optional extra that takes far less CPU.
    security
        TLS and SASL.
    format
        How message values are written: `json`, or `csv` with `columns`.
    columns
        The names of a CSV value's cells.
    delimiter
        A CSV value's separator.
    start
        Where a new group starts.
    stop
        `end` finishes the run at the offsets found at its start.
    on_gap
        What to do when records after the saved offset have been removed.
    session_timeout
        With `scale: per_partition`: how long a silent worker keeps its partitions.
    """

    needs_state = has_times = True

    def __init__(
        self,
        brokers: str | list[str],
        topic: str,
        group: str | None = None,
        client: ClientName = "kafka-python",
        security: Security | None = None,
        format: str = "json",
        columns: list[str] | None = None,
        delimiter: str | None = None,
        start: Literal["earliest", "latest"] = "earliest",
        stop: Literal["never", "end"] = "never",
        on_gap: Literal["stop", "skip"] = "stop",
        session_timeout: str = "10s",
    ) -> None:
        check_topic_name(topic)
        if format == "csv" and not columns:
            raise ValueError("`format`: a CSV message has no header, so `columns` is required")
        self.connection = Connection.of(brokers, client, security)
        self.brokers, self.topic, self.group = self.connection.brokers, topic, group or ""
        self.format = format
        self.format_options = {"columns": columns, "delimiter": checked_delimiter(delimiter)}
        self.starts_at_end, self.stops_at_end = start == "latest", stop == "end"
        self.skips_gaps, self._session_seconds = on_gap == "skip", parse_duration(session_timeout)
        self.labels: KafkaSource | None = None
        self._feed: Feed

    def identity(self) -> dict[str, Any]:
        return {"topic": self.topic, "group": self.group, "columns": self.format_options["columns"]}

    def cannot_lead(self) -> str | None:
        return None if self.group else "`group` is required: it names this deployment in Kafka."

    def cannot_merge(self, other: Source) -> str | None:
        if not isinstance(other, KafkaSource) or other.brokers != self.brokers:
            return "events and labels must both be files, or both be topics on the same brokers."
        if other.topic == self.topic:
            return "is the events' own topic. For labels among the events, leave `source` out."
        return None

    def with_labels(self, labels: Source) -> Source:
        assert isinstance(labels, KafkaSource)
        self.labels = labels
        return self

    def open(self, context: Context, position: Any) -> None:
        from streamlearn.connectors.kafka.feed import Feed

        self._feed = Feed(self, context)
        self._feed.open(position)

    def start(self) -> Any:
        return self._feed.place.to_json()

    def replay(self) -> Iterator[Chunk]:
        return self._feed.replay()

    def read(self, limit: int, wait: float) -> Chunk | None:
        return self._feed.read(limit, wait)

    def commit(self, chunk: Chunk) -> None:
        self._feed.commit()

    def prepare(self) -> int:
        return self._feed.settle()

    def acknowledge(self, position: Any) -> None:
        self._feed.acknowledge()

    def lag(self) -> int:
        return self._feed.lag()

    def problem(self) -> str | None:
        return self._feed.problem()

    def close(self) -> None:
        if hasattr(self, "_feed"):
            self._feed.close()

    def assignments(self, context: Context) -> Iterator[set[int]]:
        client, consumer, member = self.connection.client(), None, None
        try:
            with self.connection.explaining("connect"):
                consumer = client.consumer(None, 0.1)
                count = self.connection.partition_count(consumer, self.topic)
                if (
                    self.labels
                    and self.connection.partition_count(consumer, self.labels.topic) != count
                ):
                    raise StreamlearnError(
                        f"With `scale: per_partition`, {self.labels.topic} needs {count} "
                        f"partitions like {self.topic}, and the same keys, so that each label "
                        "meets its event."
                    )
                # A group of its own, since offsets are committed from outside any generation.
                member = client.member(f"{self.group}.workers", self.topic, self._session_seconds)
            close_quietly(consumer)
            consumer, assigned = None, set[int]()
            while True:
                with (
                    contextlib.suppress(Disconnected),
                    self.connection.explaining("stay in the group"),
                ):
                    assigned = member.assignment()
                yield assigned
        finally:
            close_quietly(consumer, member)
