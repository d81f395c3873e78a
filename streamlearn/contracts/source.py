"""Where records come from, and what a source must do for a restart to be invisible.

`Source` is all that is required. Each protocol here is a further ability, which a source has by
having its methods. The host does without any that it leaves out.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from streamlearn.aliases import Json
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.sharing import Sharing

_TAKES_NO_POSTS = "it needs a source that can be written to, such as Kafka, or `type: http`."


class Post(NamedTuple):
    """A source adds it to its input, and later reads it as it would any other record."""

    content: bytes
    """A JSON object."""
    is_label: bool
    key: bytes | None
    """Its id, if it has one."""
    ticket: bytes
    """To be stored with it, and given back in `Chunk.tickets`."""


Refuse = Callable[[Post, str, bool], None]
"""Takes a post that could not be added, the reason, and whether a retry may succeed."""


class Committing(Protocol):
    """For a source whose own system records how far it has been read."""

    def start(self) -> Json:
        """A position to be saved before anything is read, if `open` had to settle one."""

    def replay(self) -> Iterator[Chunk]:
        """The chunks that were committed after the position given to `open`."""

    def commit(self, chunk: Chunk) -> None:
        """Every sink has been given this chunk's output. May finish in the background."""

    def prepare(self) -> int:
        """A checkpoint is next: finish all commits, and return how many there have ever been."""

    def acknowledge(self, position: Json) -> None:
        """A checkpoint now holds `position`."""


class Joinable(Protocol):
    """For a source with rules of its own about being one side of a label join."""

    def cannot_lead(self) -> str | None:
        """Why this source can supply only labels and not events, if that is so."""

    def cannot_merge(self, other: Source) -> str | None:
        """Why this source and the other cannot be the two sides of a label join, if they cannot."""

    def with_labels(self, labels: Source) -> Source | None:
        """One source for these events and those labels, if this type merges them itself."""

    def is_idle(self) -> bool:
        """After an empty chunk: whether it has caught up, so that the other side need not wait."""


@runtime_checkable
class Partitioned(Protocol):
    """For a source whose partitions several processes can share."""

    def assignments(self, context: Context) -> Iterator[set[int]]:
        """For `scale: per_partition`: this process's partitions, every second or sooner."""


@runtime_checkable
class Shareable(Partitioned, Protocol):
    """For `scale: shared`: a source that also carries messages between partitions.

    With `context.sharing`, its `assignments` include the trainer, and each chunk has an `exchange`.
    """

    def share(self, context: Context) -> Sharing:
        """Makes what the workers need, unless it is there."""


@runtime_checkable
class Followed(Protocol):
    """For `standby`: a source that replays, and whose commits other processes can see."""

    def elections(self, context: Context) -> Generator[bool, None, None]:
        """Whether this process is the one to run, every second or sooner."""

    def follower(self) -> Source:
        """A source of the chunks that another process commits, which changes nothing."""


@runtime_checkable
class Sampled(Protocol):
    def sample(self) -> Source:
        """A source of its first records, in every partition, which ends and changes nothing."""


@runtime_checkable
class HasHistory(Protocol):
    """For a source that commits. Any other that is `replayable` is simply opened again."""

    def history(self, position: Json) -> Source:
        """A source of what it still has from before `position`, which ends and changes nothing."""


class Tabular(Protocol):
    """For a source that has a way of its own to feed a table. Any other feeds one as it is."""

    is_snapshot: bool
    """Whether its `files` are the whole table, which is read afresh when they change."""

    def files(self, folder: Path) -> list[Path]: ...

    def as_table(self) -> Source:
        """What to read in its place."""

    def refresh(self) -> None:
        """From now on, it is idle only once it has given all that its input holds now."""


class Journalling(Protocol):
    """For a source that replays, and so spares the host a checkpoint for each change to a table."""

    def stores_table_rows(self) -> bool:
        """Once open: whether `commit` stores a chunk's `table_rows`, even if it has no records."""


class Postable(Protocol):
    """For a source that `POST /events` and `POST /labels` can add records to.

    It stores the `answers` of a chunk that it commits, and gives them back with a replay.
    """

    only_takes_posts: bool
    """If not, `http.ingest` turns the routes on."""

    def cannot_take_posts(self) -> str | None: ...

    def post(self, posts: Sequence[Post], refuse: Refuse) -> None:
        """Called from the server's thread once `open` is done, and must not block."""


class Observable(Protocol):
    """For a source that can tell how it is doing. Any thread may call these."""

    def progress(self) -> float | None:
        """The share of the input that has been read, if that is known."""

    def lag(self) -> int | None:
        """How many records are waiting, if that is known."""

    def problem(self) -> str | None:
        """Why records cannot arrive just now, if they cannot."""


class Source(abc.ABC):
    """Where records come from. Only `open` and `read` are required.

    Calls come from one thread. Raise `Disconnected` for a failure that may pass: the run then
    builds a new source and opens it at the last checkpoint.

    >>> class Counting(Source):
    ...     def open(self, context, position):
    ...         self.next = position or 0
    ...     def read(self, limit, wait):
    ...         numbers = range(self.next, self.next + limit)
    ...         self.next = numbers.stop
    ...         return Chunk.of([{"n": n} for n in numbers], position=self.next)
    >>> source = Counting()
    >>> source.open(Context(), 5)
    >>> source.read(2, 0).records.dicts()
    [{'n': 5}, {'n': 6}]
    """

    replayable = True
    """Whether `open` can return to a position."""
    keeps_order = True
    """Whether it then gives the same records in the same order."""
    needs_state = False
    has_times = False
    """Whether its chunks carry `times`."""

    @abc.abstractmethod
    def open(self, context: Context, position: Json) -> None:
        """Get ready to read from just after `position`, or from the start if it is None."""

    @abc.abstractmethod
    def read(self, limit: int, wait: float) -> Chunk | None:
        """Up to `limit` records, or None at the end of input.

        Hold a record for at most `wait` seconds. When idle, return an empty chunk about as soon.
        """

    def identity(self) -> Mapping[str, Json]:
        """The options without which a saved position means nothing. Never secrets."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Always called, even if `open` failed."""


class HostedSource:
    """Has each method of the protocols in `source.py`: the source's, or one that does nothing."""

    def __init__(self, source: Source) -> None:
        def method(name: str, result: Json = None) -> Json:
            return getattr(source, name, lambda *_: result)

        self.source = source
        self.open = source.open
        self.read = source.read
        self.close = source.close
        self.replays = hasattr(source, "replay")
        self.only_takes_posts: bool = getattr(source, "only_takes_posts", False)
        self.start: Callable[[], Json] = method("start")
        self.replay: Callable[[], Iterable[Chunk]] = method("replay", ())
        self.commit: Callable[[Chunk], None] = method("commit")
        self.prepare: Callable[[], int] = method("prepare", 0)
        self.acknowledge: Callable[[Json], None] = method("acknowledge")
        self.cannot_lead: Callable[[], str | None] = method("cannot_lead")
        self.cannot_merge: Callable[[Source], str | None] = method("cannot_merge")
        self.with_labels: Callable[[Source], Source | None] = method("with_labels")
        self.cannot_take_posts: Callable[[], str | None] = method(
            "cannot_take_posts", None if hasattr(source, "post") else _TAKES_NO_POSTS
        )
        self.post: Callable[[Sequence[Post], Refuse], None] = method("post")
        self.is_snapshot: bool = getattr(source, "is_snapshot", False)
        self.files: Callable[[Path], list[Path]] = method("files", [])
        self.as_table: Callable[[], Source] = getattr(source, "as_table", lambda: source)
        self.refresh: Callable[[], None] = method("refresh")
        self.stores_table_rows: Callable[[], bool] = method("stores_table_rows", False)
        self.progress: Callable[[], float | None] = method("progress")
        self.lag: Callable[[], int | None] = method("lag")
        self.problem: Callable[[], str | None] = method("problem")
        self.is_idle: Callable[[], bool] = getattr(source, "is_idle", lambda: not self.lag())
