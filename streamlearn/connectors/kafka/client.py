"""The little that streamlearn needs of a Kafka client library."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from streamlearn.connectors.kafka.messages import Messages

Partition = tuple[str, int]
"""A topic and a partition number."""

REQUEST_SECONDS = 5
# Only sending happens inside a transaction, never learning, so this is ample.
TRANSACTION_SECONDS = 15
# Back-to-back transactions are often told to retry, and each retry waits this long.
RETRY_MILLISECONDS = 2
DEFAULT_BATCH_BYTES = 1_000_000
# It is how soon a worker hears that another has gone.
HEARTBEAT_MILLISECONDS = 250
LARGEST_CHUNK = 65536
# The most that the format adds to a batch, and to a record without headers.
BATCH_OVERHEAD = 61
RECORD_OVERHEAD = 28


class Outgoing(NamedTuple):
    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    partitions: Sequence[int | None]
    largest_batch: int = DEFAULT_BATCH_BYTES
    headers: Sequence[bytes | None] | None = None
    """In Kafka's own encoding."""

    def each(self) -> Iterator[tuple[bytes | None, bytes | None, int | None, bytes | None]]:
        """Each message's value, key, partition and headers."""
        headers = self.headers or [None] * len(self.values)
        return zip(self.values, self.keys, self.partitions, headers, strict=True)

    def pieces(self) -> Iterator["Outgoing"]:
        """Flushing after each keeps a partition's batch within a limit below the clients' own."""
        if self.largest_batch >= DEFAULT_BATCH_BYTES:
            yield self
            return
        start = 0
        sizes: Counter[int | None] = Counter()
        for row, (value, key, partition, headers) in enumerate(self.each()):
            size = len(value or b"") + len(key or b"") + len(headers or b"") + RECORD_OVERHEAD
            if row > start and sizes[partition] + size > self.largest_batch - BATCH_OVERHEAD:
                yield self.slice(start, row)
                start = row
                sizes.clear()
            sizes[partition] += size
        yield self.slice(start, len(self.values))

    def slice(self, start: int, stop: int) -> "Outgoing":
        return self._replace(
            values=self.values[start:stop],
            keys=self.keys[start:stop],
            partitions=self.partitions[start:stop],
            headers=self.headers and self.headers[start:stop],
        )


class TopicAdmin(Protocol):
    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        """Of those that exist, if the broker is recent enough to have ids."""

    def largest_batch(self, topic: str) -> int | None:
        """The topic's `max.message.bytes`, if this user may see it."""

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None: ...
    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        """An offset of -1 is the partition's end."""

    def close(self) -> None: ...


class OffsetGone(Exception):
    """A consumer's position is outside its partition."""


class Consumer(Protocol):
    """Reads committed records only, and never commits or resets an offset by itself."""

    def partition_count(self, topic: str) -> int:
        """0 if there is no such topic."""

    def topics(self) -> Collection[str]: ...
    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]: ...
    def offset_at(self, partition: Partition, milliseconds: int) -> int | None:
        """Of the first message from that time on, if there is one."""

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, str]]: ...
    def commit(self, offsets: Mapping[Partition, int], note: str) -> None: ...
    def assign(self, offsets: Mapping[Partition, int]) -> None: ...
    def pause_only(self, partitions: set[Partition]) -> None: ...
    def poll(self, limit: int, seconds: float) -> dict[Partition, Messages]:
        """About `limit` messages, or all that have been fetched."""

    def position(self, partition: Partition) -> int:
        """The next offset to be polled, past any markers and aborted records."""

    def high_water(self, partition: Partition) -> int | None:
        """The end of the partition as of the last fetch."""

    def close(self) -> None: ...


class Producer(Protocol):
    """One with a transactional id fences its predecessors as it is made."""

    def send(self, batch: Outgoing) -> None: ...

    def flush(self) -> None:
        """Raises if anything sent so far has failed."""

    def transact(
        self, batches: Sequence[Outgoing], offsets: Mapping[Partition, int], note: str
    ) -> None:
        """Sends the batches and commits the group's offsets, all or nothing."""

    def close(self) -> None: ...


class Member(Protocol):
    """Takes part in a consumer group only to be told which partitions are its own."""

    def assignment(self) -> set[int]:
        """Blocks for up to a second, or longer while the group is forming."""

    def close(self) -> None: ...


class Client(Protocol):
    def consumer(
        self, group: str | None, fetch_wait: float, record_bytes: int = ...
    ) -> Consumer: ...
    def producer(
        self, group: str | None, transactional_id: str | None, largest: int
    ) -> Producer: ...
    def member(self, group: str, topic: str, session_seconds: float, is_sticky: bool) -> Member:
        """A sticky one keeps its partitions through a rebalance, where it can."""

    def admin(self) -> TopicAdmin: ...
