"""What the host tells a source or a sink."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.hooks import FormatSpec
from streamlearn.contracts.sharing import Plan, Sharing, Unread

Timekeeper = Callable[[Chunk], Floats]
"""Gives each record's event time, or NaN."""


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
    """Set if the order of records in time matters."""
    memory: State = field(default_factory=dict)
    """The source's own notes, which outlive a `Disconnected`."""
    keeps_order: bool = True
    """Whether what followed a checkpoint comes again in the same order."""
    state_folder: Path | None = None
    """If the state is in one."""
    takes_posts: bool = False
    """Whether `Source.post` will be called."""
    is_sample: bool = False
    """Whether the records are only looked at, ahead of a run that reads them again."""
    table_key: Sequence[str] = ()
    """Set if the source feeds a table. Then `read` must return at once when it is idle."""
    set_aside_as: str = "set-aside"
    """With `fresh`: the name of the folders that the old state and outputs have gone to."""
    sharing: Sharing | None = None
    """With `scale: shared`, as the next is. `partition` is then the one to work for."""
    plan: Callable[[Unread], Plan | None] | None = None
    """Says what the next batch takes, or None if it is not yet time for one."""
    turn: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    """Held around work on a batch, so that a worker's partitions do theirs one after another."""
