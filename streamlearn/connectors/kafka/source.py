"""The Kafka source: its options, and how it answers the host."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from streamlearn.aliases import Json, JsonObject
from streamlearn.connectors.kafka import takeover
from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.client import Consumer, TopicAdmin
from streamlearn.connectors.kafka.connection import ClientName, Connection, check_topic_name
from streamlearn.connectors.kafka.follower import KafkaFollower
from streamlearn.connectors.kafka.groupless import GrouplessSource
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.connectors.kafka.poster import Poster
from streamlearn.connectors.kafka.recovery import Progress
from streamlearn.connectors.kafka.registry import Registry, check_has_registry
from streamlearn.connectors.kafka.repartition import SharedReader, repartition_topic, set_up
from streamlearn.connectors.kafka.sampling import TopicSample
from streamlearn.connectors.kafka.security import Security
from streamlearn.connectors.kafka.subscription import Subscription, Topic
from streamlearn.connectors.kafka.topic_reader import TopicReader
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Disconnected, StreamlearnError
from streamlearn.contracts.sharing import TRAINER, Sharing
from streamlearn.contracts.source import Post, Refuse, Source
from streamlearn.formats.choice import (
    checked_delimiter,
    checked_encoding,
    checked_quoting,
)
from streamlearn.text.durations import parse_duration

log = logging.getLogger("streamlearn")

_ENVELOPES = {name: name for name in ("debezium", "connect")}


class KafkaSource(Source):
    """Reads every partition of a Kafka topic.

    Parameters
    ----------
    brokers
        `host:port`, or several as a list or separated by commas.
    topic
        The topic to read.
    group
        Required, but not for labels or a table. Names the offsets, transactional id and journal.
    client
        The client library. `confluent` is an optional extra.
    security
        TLS and SASL.
    format
        How values are written: `json`, `avro`, `protobuf`, or `csv` with `columns`.
    columns
        The names of a CSV value's cells.
    delimiter
        A CSV value's separator.
    start
        Where a new group starts: `earliest`, `latest`, or a time such as `2025-03-01T12:00Z`.
    stop
        `end` finishes the run at the offsets found at its start.
    on_gap
        What to do when records after the saved offset have been removed.
    session_timeout
        With several workers or a standby: how long a silent one keeps its work.
    encoding
        The text encoding of the values, such as `cp1252`. It is never guessed.
    quote
        What a CSV value's cells may be enclosed in: a double quote, a single quote, or `none`.
    escape
        The mark, usually a backslash, that stands before a quote or a separator in a CSV cell.
    registry
        The schema registry, for `avro` and `protobuf`.
    unwrap
        The envelope around each event: `debezium`, `connect`, or the field that holds it.
    key_format
        How `_key` is written: `string`, `integer`, or a format. By default `string`, or the values'
        format if the config names `_key.FIELD`.
    """

    needs_state = has_times = True
    keeps_order = False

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
        start: str = "earliest",
        stop: Literal["never", "end"] = "never",
        on_gap: Literal["stop", "skip"] = "stop",
        session_timeout: str = "10s",
        encoding: str = "utf-8",
        quote: str | None = None,
        escape: str | None = None,
        registry: Registry | None = None,
        unwrap: str | None = None,
        key_format: str | None = None,
        **format_options: Json,
    ) -> None:
        check_topic_name(topic)
        for choice in (format, key_format):
            check_has_registry(choice, registry)
        if unwrap and format.lower() in ("csv", "tsv"):
            raise ValueError("`unwrap`: CSV has no envelope")
        if format == "csv" and not columns:
            raise ValueError("`format`: a CSV message has no header, so `columns` is required")
        self.connection = Connection.of(brokers, client, security)
        self.brokers = self.connection.brokers
        self.topic = topic
        self.group = group or ""
        self.registry = registry
        self._columns = columns
        self._session_seconds = parse_duration(session_timeout)
        format_options |= {
            "columns": columns,
            "delimiter": checked_delimiter(delimiter),
            **checked_quoting(quote, escape),
        }
        self._subscription = Subscription(
            self.connection,
            self.group,
            Topic(
                topic,
                format,
                format_options,
                checked_encoding(encoding),
                _checked_start(start),
                registry,
                unwrap and _ENVELOPES.get(unwrap.lower(), unwrap),
                key_format,
            ),
            stops_at_end=stop == "end",
            skips_gaps=on_gap == "skip",
        )
        self._reader: TopicReader
        self._poster: Poster | None = None

    def identity(self) -> JsonObject:
        return {"topic": self.topic, "group": self.group, "columns": self._columns}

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
        self._subscription = replace(self._subscription, labels=labels._subscription.events)
        return self

    def open(self, context: Context, position: Json) -> None:
        reader = SharedReader if context.sharing else TopicReader
        self._reader = reader(self._subscription, context)
        self._reader.open(position)
        if context.takes_posts:
            self._poster = Poster(self._subscription)

    def cannot_take_posts(self) -> str | None:
        topic = self._subscription.events
        if (
            topic.format.lower() not in ("json", "jsonl")
            or topic.unwrap
            or topic.encoding != "utf-8"
        ):
            return "it writes plain JSON in UTF-8, which is not what this source reads."
        return None

    def post(self, posts: Sequence[Post], refuse: Refuse) -> None:
        assert self._poster
        self._poster.post(posts, refuse)

    def start(self) -> Json:
        return self._reader.progress.to_json()

    def replay(self) -> Iterator[Chunk]:
        return self._reader.replay()

    def read(self, limit: int, wait: float) -> Chunk | None:
        return self._reader.read(limit, wait)

    def commit(self, chunk: Chunk) -> None:
        self._reader.commit(chunk)

    def stores_table_rows(self) -> bool:
        return self._reader.has_journal

    def prepare(self) -> int:
        return self._reader.settle()

    def acknowledge(self, position: Json) -> None:
        self._reader.acknowledge(Progress.from_json(position))

    def lag(self) -> int:
        return self._reader.lag()

    def problem(self) -> str | None:
        return self._reader.problem()

    def close(self) -> None:
        close_quietly(self._poster)
        if hasattr(self, "_reader"):
            self._reader.close()

    def sample(self) -> TopicSample:
        """The topic's first messages, read with no group, so that nothing is changed."""
        return TopicSample(self.connection, self._subscription.events)

    def history(self, position: Json) -> Source:
        return GrouplessSource(self._subscription, Progress.from_json(position).offsets)

    def as_table(self) -> Source:
        return GrouplessSource(self._subscription, None)

    def follower(self) -> Source:
        return KafkaFollower(self._subscription)

    def share(self, context: Context) -> Sharing:
        with self._clients() as (consumer, admin):
            return set_up(self._subscription, context, consumer, admin)

    def assignments(self, context: Context) -> Iterator[set[int]]:
        if sharing := context.sharing:
            with contextlib.closing(self._membership(repartition_topic(self.group), True)) as turns:
                for numbers in turns:
                    yield {TRAINER if each == sharing.partitions else each for each in numbers}
        with self._clients() as (consumer, _):
            count = self.connection.partition_count(consumer, self.topic)
            labels = self._subscription.labels
            if labels and self.connection.partition_count(consumer, labels.name) != count:
                raise StreamlearnError(
                    f"With `scale: per_partition`, {labels.name} needs {count} partitions like "
                    f"{self.topic}, and the same keys, so that each label meets its event."
                )
        yield from self._membership(self.topic, is_sticky=False)

    def elections(self, context: Context) -> Generator[bool, None, None]:
        """The one to run is whichever the group gives the journal's partition."""
        topic = takeover.journal_topic(self._subscription, context)
        with self._clients() as (consumer, admin):
            takeover.create_journal(topic, self._subscription, context, consumer, admin)
        with contextlib.closing(self._membership(topic, is_sticky=True)) as turns:
            yield from (0 in numbers for numbers in turns)

    @contextlib.contextmanager
    def _clients(self) -> Iterator[tuple[Consumer, TopicAdmin]]:
        client = client_for(self.connection)
        with self.connection.explaining("connect"), contextlib.ExitStack() as stack:
            stack.callback(close_quietly, consumer := client.consumer(None, 0.1))
            stack.callback(close_quietly, admin := client.admin())
            yield consumer, admin

    def _membership(self, topic: str, is_sticky: bool) -> Generator[set[int], None, None]:
        # A group of its own, since offsets are committed from outside any generation.
        group = f"{self.group}.workers"
        with self.connection.explaining("connect"):
            member = client_for(self.connection).member(
                group, topic, self._session_seconds, is_sticky
            )
        assigned = set[int]()
        try:
            while True:
                try:
                    with self.connection.explaining("stay in the group"):
                        assigned = member.assignment()
                except Disconnected as error:
                    log.warning("%s", error)
                yield assigned
        finally:
            close_quietly(member)


def _checked_start(start: str) -> Literal["earliest", "latest"] | datetime:
    if start.lower() in ("earliest", "latest"):
        return "latest" if start.lower() == "latest" else "earliest"
    try:
        moment = datetime.fromisoformat(start)
    except ValueError:
        raise ValueError(
            f"`start` must be earliest, latest or a time such as 2025-03-01T12:00Z, not {start!r}"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
