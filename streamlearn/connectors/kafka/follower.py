"""A standby's source: the batches that another copy commits, as they come into the journal."""

import collections
from dataclasses import replace

from streamlearn.aliases import Json
from streamlearn.connectors.kafka import takeover
from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.client import Client
from streamlearn.connectors.kafka.journal import Journal, JournalEntry
from streamlearn.connectors.kafka.recovery import Progress, check_offsets
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.connectors.kafka.topic_reader import TopicReader
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Disconnected
from streamlearn.contracts.source import Source

_POLL_SECONDS = 0.05


class _JournalReader(TopicReader):
    """It fences nobody, and writes nothing."""

    def _resume(self, client: Client, saved: Json) -> None:
        self.progress = Progress.from_json(saved)
        bounds = self._consumer.bounds(self._own_partitions())
        topic_ids = self._admin.topic_ids(self._watched_topics)
        check_offsets(self.progress, bounds, topic_ids, self._subscription.skips_gaps)
        self._buffer = self._new_buffer({each: end for each, (_, end) in bounds.items()}, None)
        self._tail = client.consumer(None, _POLL_SECONDS)
        topic = takeover.journal_topic(self._subscription, self._context)
        self._journal = Journal((topic, 0), self._tail, owner="")
        self._journal.follow_from(self.progress.journal)
        self._entries: collections.deque[JournalEntry] = collections.deque()

    def read(self, limit: int, wait: float) -> Chunk:
        if not self._entries:
            with self._explaining("follow the journal"):
                entries = self._journal.new_entries(_POLL_SECONDS)
            self._entries += (entry for entry in entries if not self._is_taken(entry))
        if not self._entries:
            return Chunk.of([])
        entry = self._entries.popleft()
        is_next = (entry.run, entry.batch) == (self.progress.run, self.progress.batch + 1)
        if not (is_next and entry.ends.keys() == set(self._buffer.partitions)):
            raise Disconnected("The journal does not go on from the checkpoint that it followed.")
        return self._replayed(entry)

    def _is_taken(self, entry: JournalEntry) -> bool:
        return entry.run == self.progress.run and entry.batch <= self.progress.batch

    def close(self) -> None:
        close_quietly(getattr(self, "_tail", None))
        super().close()


class KafkaFollower(Source):
    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self._reader: _JournalReader | None = None

    def open(self, context: Context, position: Json) -> None:
        self._reader = _JournalReader(self._subscription, replace(context, times=None))
        self._reader.open(position)

    def read(self, limit: int, wait: float) -> Chunk:
        assert self._reader
        return self._reader.read(limit, wait)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
