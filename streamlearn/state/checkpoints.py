"""The checkpoints of one pipeline: how they are named, chosen and thinned.

A run resumes from one of the last two. A worker that has been fenced can still write two. Their
names sort by the source's commit count, so they hide none of its successor's. A part is deleted
only when it is older than the third newest checkpoint, and none of those three names it.
"""

from __future__ import annotations

import io
import logging
import math
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from streamlearn import archive, parts
from streamlearn.aliases import State
from streamlearn.config.operation import StateSettings
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.parts import FROZEN_KIND, Part, PartFolder
from streamlearn.state.checkpoint_store import CheckpointStore, explaining
from streamlearn.state.saved import Checkpoint

log = logging.getLogger("streamlearn")
ROLLBACK = re.compile(r"rollback-(\d+)\.zip")
_RESUMABLE = 2
_DEFAULT_KEEP = 7 * 86400.0
_CHECKPOINT = re.compile(r"checkpoint-\d+-(\d+)\.zip")
_PARTITION = re.compile(r"partition-(\d+)|trainer")
# A worker that has lost its partition may yet write this many: one under way, and one more.
_LATE_AT_MOST = 2
_ALL_OF_THE_NEWEST = 16
_WIDTHS_IN_AN_AGE = 4


class Draft(NamedTuple):
    """A checkpoint that is yet to be stored."""

    content: bytes
    parts: list[Part]
    time: float
    revision: int


class Loaded(NamedTuple):
    name: str
    state: State
    """As it was stored. `saved.opened` brings it up to date."""


def serial_of(name: str) -> int:
    return int(name.removesuffix(".zip").rpartition("-")[2])


def _folder_of(partition: int) -> str:
    return "trainer" if partition == TRAINER else f"partition-{partition}"


class Checkpoints:
    """They are named by the source's commit count, then a serial number.

    So one written late by a worker that has lost its partition never hides a newer one.
    """

    def __init__(
        self, store: CheckpointStore, keep: float | None = None, copies_parts: bool = False
    ) -> None:
        """With `copies_parts` it works on parts of its own, as it must where they are remote."""
        self.store = store
        self.location = store.location
        self._keep = keep
        self._part_store = store.inside("parts")
        folder = None if copies_parts else self._part_store.folder
        fetch = None if folder else self._part_store.get
        self.parts = PartFolder(folder, fetch, self._part_store.location)
        self._outlines: dict[str, archive.Outline] = {}

    @classmethod
    def of(
        cls, state: StateSettings, is_shared: bool = False, copies_parts: bool = False
    ) -> Checkpoints:
        store = CheckpointStore.at(state.path, is_shared, state.endpoint)
        return cls(store, state.keep, copies_parts)

    @classmethod
    def in_folder(cls, folder: Path) -> Checkpoints:
        return cls(CheckpointStore.at(folder, False, None))

    def partition(self, number: int) -> Checkpoints:
        return Checkpoints(self.store.inside(_folder_of(number)), self._keep)

    def partitions(self) -> dict[int, Checkpoints]:
        """Those that have a checkpoint."""
        numbers = sorted(int(match[1] or TRAINER) for match in self.store.matching(_PARTITION))
        return {
            number: checkpoints
            for number in numbers
            if (checkpoints := self.partition(number)).names()
        }

    def names(self) -> list[str]:
        """The newest first."""
        return sorted((match[0] for match in self.store.matching(_CHECKPOINT)), reverse=True)

    def check_layout(self, has_partitions: bool) -> None:
        if self.names() if has_partitions else self.partitions():
            raise ConfigError(
                f"The state in {self.location} was saved under another `scale`. Give this config a "
                "new state folder and seed it with --from-state, or run with --fresh."
            )

    def load(self) -> State | None:
        return checkpoint.state if (checkpoint := self.newest(repair=False)) else None

    def newest(self, repair: bool) -> Loaded | None:
        """The newest that is whole. With `repair`, a damaged newer one is renamed."""
        damaged: dict[str, str] = {}
        # The source has let go of what an older one would need.
        names = self.names()
        for name in names[:_RESUMABLE]:
            try:
                state = self.read(name)
            except archive.Damaged as error:
                damaged[name] = str(error)
                continue
            if state is None and name in self.names():
                raise StreamlearnError(f"Cannot read {name} in {self.location}: it is not there.")
            if state is None:
                return self.newest(repair)
            if self._keep is None:
                self._keep = state.get("keep")
            for bad, reason in damaged.items():
                log.warning(
                    "%s is damaged (%s), so the previous checkpoint is used.",
                    f"{self.location}/{bad}",
                    reason,
                )
                if repair:
                    self.store.move(bad, self.store, bad.replace(".zip", ".damaged"))
            return Loaded(name, state)
        if damaged:
            raise StreamlearnError(
                f"Every checkpoint in {self.location} that a run can resume is damaged "
                f"({next(iter(damaged.values()))}). Restore a backup, or start over with --fresh."
            )
        return None

    def read(self, name: str) -> State | None:
        """None if a running pipeline has just let it go. Raises `archive.Damaged`."""
        content = self.store.get(name)
        if content is None:
            return None
        with explaining(f"read {name}", self.location):
            return archive.read(content, f"{self.location}/{name}", self.parts)

    def draft(self, checkpoint: Checkpoint) -> Draft:
        checkpoint.keep = self._keep
        file = io.BytesIO()
        with explaining("write a checkpoint", self.location):
            named = archive.write(file, checkpoint, self.parts)
        return Draft(file.getvalue(), named, checkpoint.time, checkpoint.revision)

    def next_name(self, names: Collection[str], commits: int) -> str:
        serial = 1 + max(map(serial_of, names), default=-1)
        return f"checkpoint-{commits:012d}-{serial:012d}.zip"

    def save(self, draft: Draft, name: str) -> None:
        if draft.parts and not self.parts.is_scratch:
            for part in draft.parts:
                part.sync()
            parts.sync_folder(self.parts.path)
        elif draft.parts:
            stored = {match[0] for match in self._part_store.matching(parts.NAME)}
            for part in draft.parts:
                if part.name not in stored:
                    self._part_store.put(part.name, part.read(), "a part of the state")
        if not self.store.put(name, draft.content, "a checkpoint"):
            raise Disconnected("Another worker has written this checkpoint.")
        self.parts.serial = serial_of(name)
        named = frozenset(part.name for part in draft.parts)
        self._outlines[name] = archive.Outline(draft.time, named, draft.revision)

    def thin(self, spared: Collection[str]) -> None:
        """Deletes the checkpoints that are no longer wanted, and the parts that none needs."""
        names = self.names()
        outlines = {name: outline for name in names if (outline := self.outline(name))}
        self._outlines = outlines
        kept = {*names[:_RESUMABLE], *spared}
        times = {name: outline.time for name, outline in outlines.items()}
        kept |= worth_keeping(
            times, time.time(), _DEFAULT_KEEP if self._keep is None else self._keep
        )
        for name in names:
            if name not in kept:
                self.store.delete(name)
        # A successor may have just resumed from one that is going, so its parts last one more turn.
        recent = names[: _RESUMABLE + 1]
        needed = {
            part
            for name, outline in outlines.items()
            for part in outline.parts
            if name in recent or (name in kept and part.startswith(FROZEN_KIND))
        }
        # One that no checkpoint names may be a successor's newest, unless it is older than this.
        settled = min(map(serial_of, names[: _LATE_AT_MOST + 1]), default=0)
        if all(name in outlines for name in recent):
            for match in self._part_store.matching(parts.NAME):
                if match[0] not in needed and int(match[2]) < settled:
                    self._part_store.delete(match[0])

    def outline(self, name: str) -> archive.Outline | None:
        """None if it is gone or damaged."""
        if name in self._outlines:
            return self._outlines[name]
        content = self.store.get(name)
        try:
            return None if content is None else archive.outline(content, name)
        except archive.Damaged:
            return None

    def set_aside(self, name: str) -> None:
        """Moves the state to a subfolder, which works even if the folder is a mount point."""
        aside = self.store.inside(name)
        pairs = [(self, aside)]
        pairs += [
            (checkpoints, aside.inside(_folder_of(n)))
            for n, checkpoints in self.partitions().items()
        ]
        moved = [checkpoints._move_to(target) for checkpoints, target in pairs]
        if any(moved):
            log.info("The old state is now in %s.", aside.location)

    def _move_to(self, target: CheckpointStore) -> bool:
        # The newest goes last, so that an interruption leaves no older state to be resumed.
        names = self.names()[::-1]
        for name in [match[0] for match in self.store.matching(ROLLBACK)] + names:
            self.store.move(name, target, name)
        for match in self._part_store.matching(parts.NAME):
            self._part_store.move(match[0], target.inside("parts"), match[0])
        return bool(names)


def worth_keeping(times: Mapping[str, float], now: float, keep: float) -> set[str]:
    """`times` has the newest first. The gap between two is at most about half of their age.

    Time is cut into stretches that double in width with age, and each keeps its last. They nest,
    so a checkpoint that is dropped would not have been wanted later.
    """
    kept = set()
    stretches = set()
    for rank, (name, saved_at) in enumerate(times.items()):
        age = max(now - saved_at, 1e-3)
        width = 2.0 ** math.floor(math.log2(age / _WIDTHS_IN_AN_AGE))
        stretch = width, saved_at // width
        if age <= keep and (rank < _ALL_OF_THE_NEWEST or stretch not in stretches):
            kept.add(name)
        stretches.add(stretch)
    return kept
