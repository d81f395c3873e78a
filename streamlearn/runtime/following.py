"""What a standby does until it is elected: it replays, in silence, what another copy commits."""

import collections
import contextlib
import threading
import time

from streamlearn.aliases import State
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.source import Followed
from streamlearn.runtime.checkpointer import Checkpointer
from streamlearn.runtime.posted_records import PostedRecords
from streamlearn.runtime.table_feed import TableFeed

_IDLE_SECONDS = 0.05
_SECONDS_BETWEEN_LOOKS = 1.0


class Following:
    """Raises `Outdated` if a checkpoint appears that the replay does not lead to."""

    def __init__(self, saver: Checkpointer, context: Context, elected: threading.Event) -> None:
        self._saver = saver
        self._context = context
        self._elected = elected
        self._looked = 0.0

    def wait(self) -> None:
        """Where there is nothing to replay from yet."""
        while self._goes_on():
            self._context.stopping.wait(_IDLE_SECONDS)
            self._look_at_the_checkpoints()

    def replay(
        self, source: Followed, tables: TableFeed | None, posted: PostedRecords | None
    ) -> State | None:
        """Returns the state that the tables have come to."""
        self._saver.pipeline.open()
        with contextlib.ExitStack() as stack:
            if tables:
                stack.callback(tables.close)
            follower = stack.enter_context(contextlib.closing(source.follower()))
            follower.open(self._context, self._saver.position)
            while self._goes_on():
                chunk = follower.read(0, 0)
                assert chunk is not None
                # Table rows may follow from a checkpoint.
                self._look_at_the_checkpoints(at_once=chunk.table_rows is not None)
                if chunk.position is not None:
                    self._process(chunk, tables, posted)
            return tables.get_state() if tables else None

    def _goes_on(self) -> bool:
        return not (self._elected.is_set() or self._context.stopping.is_set())

    def _look_at_the_checkpoints(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._looked > _SECONDS_BETWEEN_LOOKS:
            self._saver.follow()
            self._looked = time.monotonic()

    def _process(
        self, chunk: Chunk, tables: TableFeed | None, posted: PostedRecords | None
    ) -> None:
        if tables:
            tables.replay(chunk)
            tables.take_dead_letters()
        if chunk:
            collections.deque((posted or self._saver.pipeline).process(chunk), maxlen=0)
        if posted:
            posted.release(lambda: None, lambda replies: None)
        self._saver.position = chunk.position
