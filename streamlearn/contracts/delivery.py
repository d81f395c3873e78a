"""Sources and sinks, and what each must do for a restart to be invisible."""

from __future__ import annotations

import abc
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Flags, Floats, Ints
from streamlearn.contracts.formats import Expectations
from streamlearn.contracts.hooks import FormatSpec
from streamlearn.contracts.limits import RecordLimits
from streamlearn.contracts.output import Output
from streamlearn.contracts.records import Records

_SHOWN_OF_OVERSIZED = 4096


@dataclass
class Context:
    """What the host tells a source or a sink when it opens it."""

    folder: Path = field(default_factory=Path.cwd)
    """The config's folder."""
    durable: bool = False
    """Whether positions are saved in checkpoints."""
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the run should end. A long wait must watch it."""
    expected: Expectations = field(default_factory=Expectations)
    formats: Mapping[str, FormatSpec] = field(default_factory=dict)
    fresh: bool = False
    partition: int | None = None
    """With `scale: per_partition`, the only partition to read."""
    transactional: bool = False
    """Whether a sink will join the source's transaction."""
    journal: str | None = None
    transaction: Any = None
    """Set by a source that has one. Only the sinks that join it are given it."""
    times: Timekeeper | None = None
    """Set if records should be merged by event time."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The source's own notes, which outlive a `Disconnected`."""


@dataclass(frozen=True)
class Chunk:
    """Records from a source, in order, with where each came from."""

    records: Records
    position: Any
    """JSON from which `Source.open` resumes just after these records."""
    origin: Callable[[int], str]
    raw: Callable[[int], bytes]
    ids: Callable[[], Sequence[str]] | None = None
    """Ids for a config without an `id` column. By default records are numbered."""
    keys: Sequence[bytes | None] | None = None
    partitions: Sequence[int] | None = None
    times: Callable[[], Floats] | None = None
    """Seconds since 1970, for a config without a `time` column."""
    is_label: Flags | None = None
    """Which records came from `label.join.source`."""

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def of(
        cls,
        records: Sequence[Mapping[str, Any]],
        position: Any = None,
        origins: Sequence[str] | None = None,
        limits: RecordLimits | None = None,
    ) -> Chunk:
        """From dicts. `origins` name them in dead letters; `context.expected` has the `limits`."""
        return cls(
            Records.decode(records, limits or RecordLimits()),
            position,
            origin=lambda row: origins[row] if origins else f"record {row}",
            raw=lambda row: _as_json(records[row]),
        )

    def take(self, rows: Ints) -> Chunk:
        ids, times, chosen = self.ids, self.times, rows.tolist()
        return Chunk(
            self.records.take(rows),
            self.position,
            lambda row: self.origin(chosen[row]),
            lambda row: self.raw(chosen[row]),
            ids and (lambda: _pick(ids(), chosen)),
            self.keys and _pick(self.keys, chosen),
            self.partitions and _pick(self.partitions, chosen),
            times and (lambda: times()[rows]),
            None if self.is_label is None else self.is_label[rows],
        )

    def slice(self, start: int, stop: int) -> Chunk:
        return self if stop - start == len(self) else self.take(np.arange(start, stop))


def _pick(items: Sequence[Any], rows: list[int]) -> list[Any]:
    return [items[row] for row in rows]


def _as_json(record: object) -> bytes:
    try:
        return json.dumps(record, default=str, skipkeys=True).encode()
    except (RecursionError, ValueError):
        return b""


def kept_bytes(raw: bytes, limits: RecordLimits) -> bytes:
    """What a dead letter holds of a record: all of it, unless it is over the size limit."""
    return raw if len(raw) <= limits.record_bytes else raw[:_SHOWN_OF_OVERSIZED]


Timekeeper = Callable[[Chunk], Floats]
"""Gives each record's event time, or NaN."""


class Source(abc.ABC):
    """Where records come from. Only `open` and `read` are required.

    Calls come from one thread. Raise `Disconnected` for a failure that may pass: the run then
    builds a new source and opens it at the last checkpoint.
    """

    replayable = True
    """Whether `open` can return to a position."""
    needs_state = False
    has_times = False
    """Whether its chunks carry `times`."""

    @abc.abstractmethod
    def open(self, context: Context, position: Any) -> None:
        """Get ready to read from just after `position`, or from the start if it is None."""

    @abc.abstractmethod
    def read(self, limit: int, wait: float) -> Chunk | None:
        """Up to `limit` records, or None at the end of input.

        Hold a record for at most `wait` seconds. When idle, return an empty chunk about as soon.
        """

    def identity(self) -> Mapping[str, Any]:
        """The options without which a saved position means nothing. Never secrets."""
        return {}

    def start(self) -> Any:
        """A position to be saved before anything is read, if `open` had to settle one."""
        return None

    def replay(self) -> Iterator[Chunk]:
        """The chunks that were committed after the position given to `open`."""
        return iter(())

    def commit(self, chunk: Chunk) -> None:  # noqa: B027
        """Every sink has been given this chunk's output. May finish in the background."""

    def prepare(self) -> int:
        """A checkpoint is next: finish all commits, and return how many there have ever been."""
        return 0

    def acknowledge(self, position: Any) -> None:  # noqa: B027
        """A checkpoint now holds `position`."""

    def cannot_lead(self) -> str | None:
        """Why this source can supply only labels and not events, if that is so."""
        return None

    def cannot_merge(self, other: Source) -> str | None:
        """Why this source and the other cannot be the two sides of a label join, if they cannot."""
        return None

    def with_labels(self, labels: Source) -> Source | None:
        """One source for these events and those labels, if this type merges them itself."""
        return None

    def assignments(self, context: Context) -> Iterator[set[int]]:
        """For `scale: per_partition`: this process's partitions, every second or sooner."""
        raise NotImplementedError

    def progress(self) -> float | None:
        """The share of the input that has been read, if that is known."""
        return None

    def lag(self) -> int | None:
        """How many records are waiting, if that is known."""
        return None

    def problem(self) -> str | None:
        """Why records cannot arrive just now, if they cannot."""
        return None

    def close(self) -> None:  # noqa: B027
        """Always called, even if `open` failed."""


class Sink(abc.ABC):
    """Where records go. Only `write` is required.

    At each checkpoint the host calls `prepare`, saves what it returns, then calls `commit`.
    After a failure it calls `abort`. A sink that raises stops the run with nothing committed.
    """

    rewinds = False
    """Whether `open` discards all that was written after `position`, which gives exactly-once."""

    def joins(self, source: Source) -> bool:
        """Whether this sink can write inside that source's transaction."""
        return False

    def open(self, context: Context, position: Any) -> None:  # noqa: B027
        """`position` is what `prepare` returned for the checkpoint being resumed, or None."""

    @abc.abstractmethod
    def write(self, output: Output) -> Mapping[int, str] | None:
        """Publish these records, in order and without waiting for more.

        May return, by row, why it left some out. Such predictions become dead letters.
        """

    def prepare(self) -> Any:
        """Make all that was written durable, and return a position in JSON."""
        return None

    def commit(self) -> None:  # noqa: B027
        """The checkpoint is saved."""

    def abort(self) -> None:  # noqa: B027
        """What was written since `commit` will be written again."""

    def close(self) -> None:  # noqa: B027
        """Always called, even if `open` failed."""
