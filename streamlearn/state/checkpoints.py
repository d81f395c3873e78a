"""The checkpoints of one pipeline: how they are named, chosen and thinned."""

from __future__ import annotations

import io
import logging
import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from streamlearn import parts
from streamlearn.aliases import State
from streamlearn.config.operation import StateSettings
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.parts import FROZEN_KIND, Part, PartFolder
from streamlearn.state import archive
from streamlearn.state.retention import worth_keeping
from streamlearn.state.shelf import Shelf, explaining

log = logging.getLogger("streamlearn")
ROLLBACK = re.compile(r"rollback-(\d+)\.zip")
_RESUMABLE = 2
_DEFAULT_KEEP = 7 * 86400.0
_CHECKPOINT = re.compile(r"checkpoint-\d+-(\d+)\.zip")
_PARTITION = re.compile(r"partition-(\d+)")
# A worker that has lost its partition may yet write this many: one under way, and one more.
_LATE_AT_MOST = 2


class Draft(NamedTuple):
    """A checkpoint that is yet to be stored."""

    content: bytes
    parts: list[Part]
    time: float


class Loaded(NamedTuple):
    name: str
    state: State


def serial_of(name: str) -> int:
    return int(name.removesuffix(".zip").rpartition("-")[2])


class Checkpoints:
    """They are named by the source's commit count, then a serial number.

    So one written late by a worker that has lost its partition never hides a newer one.
    """

    def __init__(self, shelf: Shelf, keep: float | None = None) -> None:
        self.shelf = shelf
        self.location = shelf.location
        self._keep = keep
        self._part_shelf = shelf.inside("parts")
        self.parts = PartFolder(
            self._part_shelf.folder,
            None if shelf.folder else self._part_shelf.get,
            self._part_shelf.location,
        )
        self._outlines: dict[str, archive.Outline] = {}

    @classmethod
    def of(cls, state: StateSettings, is_shared: bool = False) -> Checkpoints:
        return cls(Shelf.at(state.path, is_shared, state.endpoint), state.keep)

    @classmethod
    def in_folder(cls, folder: Path) -> Checkpoints:
        return cls(Shelf.at(folder, False, None))

    def partition(self, number: int) -> Checkpoints:
        return Checkpoints(self.shelf.inside(f"partition-{number}"), self._keep)

    def partitions(self) -> dict[int, Checkpoints]:
        """Those that have a checkpoint."""
        numbers = sorted(int(found[1]) for found in self.shelf.matching(_PARTITION))
        return {number: own for number in numbers if (own := self.partition(number)).names()}

    def names(self) -> list[str]:
        """The newest first."""
        return sorted((found[0] for found in self.shelf.matching(_CHECKPOINT)), reverse=True)

    def check_layout(self, per_partition: bool) -> None:
        if self.names() if per_partition else self.partitions():
            raise ConfigError(
                f"The state in {self.location} was saved under another `scale`. Give this config a "
                "new state folder and seed it with --from-state, or run with --fresh."
            )

    def load(self) -> State | None:
        return found.state if (found := self.newest(repair=False)) else None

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
                    self.shelf.move(bad, self.shelf, bad.replace(".zip", ".damaged"))
            return Loaded(name, state)
        if damaged:
            raise StreamlearnError(
                f"Every checkpoint in {self.location} that a run can resume is damaged "
                f"({next(iter(damaged.values()))}). Restore a backup, or start over with --fresh."
            )
        return None

    def read(self, name: str) -> State | None:
        """None if a running pipeline has just let it go. Raises `archive.Damaged`."""
        content = self.shelf.get(name)
        if content is None:
            return None
        with explaining(f"read {name}", self.location):
            return archive.read(content, f"{self.location}/{name}", self.parts)

    def draft(self, state: State) -> Draft:
        file = io.BytesIO()
        with explaining("write a checkpoint", self.location):
            named = archive.write(file, state | {"keep": self._keep}, self.parts)
        return Draft(file.getvalue(), named, state["time"])

    def next_name(self, names: Collection[str], commits: int) -> str:
        serial = 1 + max(map(serial_of, names), default=-1)
        return f"checkpoint-{commits:012d}-{serial:012d}.zip"

    def save(self, draft: Draft, name: str) -> None:
        if draft.parts and self._part_shelf.folder:
            parts.sync_folder(self._part_shelf.folder)
        elif draft.parts:
            stored = {found[0] for found in self._part_shelf.matching(parts.NAME)}
            for part in draft.parts:
                if part.name not in stored:
                    self._part_shelf.put(part.name, part.read(), "a part of the state")
        if not self.shelf.put(name, draft.content, "a checkpoint"):
            raise Disconnected("Another worker has written this checkpoint.")
        self.parts.serial = serial_of(name)
        self._outlines[name] = archive.Outline(draft.time, frozenset(p.name for p in draft.parts))

    def thin(self, spared: Collection[str]) -> None:
        """Deletes the checkpoints that are no longer wanted, and the parts that none needs."""
        names = self.names()
        outlines = {name: own for name in names if (own := self._outline(name))}
        self._outlines = outlines
        kept = {*names[:_RESUMABLE], *spared}
        times = {name: own.time for name, own in outlines.items()}
        kept |= worth_keeping(
            times, time.time(), _DEFAULT_KEEP if self._keep is None else self._keep
        )
        for name in names:
            if name not in kept:
                self.shelf.delete(name)
        # A successor may have just resumed from one that is going, so its parts last one more turn.
        recent = names[: _RESUMABLE + 1]
        needed = {
            part
            for name, own in outlines.items()
            for part in own.parts
            if name in recent or (name in kept and part.startswith(FROZEN_KIND))
        }
        # One that no checkpoint names may be a successor's newest, unless it is older than this.
        settled = min(map(serial_of, names[: _LATE_AT_MOST + 1]), default=0)
        if all(name in outlines for name in recent):
            for found in self._part_shelf.matching(parts.NAME):
                if found[0] not in needed and int(found[2]) < settled:
                    self._part_shelf.delete(found[0])

    def _outline(self, name: str) -> archive.Outline | None:
        if name in self._outlines:
            return self._outlines[name]
        content = self.shelf.get(name)
        try:
            return None if content is None else archive.outline(content, name)
        except archive.Damaged:
            return None

    def set_aside(self, name: str) -> None:
        """Moves the state to a subfolder, which works even if the folder is a mount point."""
        aside = self.shelf.inside(name)
        pairs = [(self, aside)]
        pairs += [(own, aside.inside(f"partition-{n}")) for n, own in self.partitions().items()]
        moved = [own._move_to(target) for own, target in pairs]
        if any(moved):
            log.info("The old state is now in %s.", aside.location)

    def _move_to(self, target: Shelf) -> bool:
        # The newest goes last, so that an interruption leaves no older state to be resumed.
        names = self.names()[::-1]
        for name in [found[0] for found in self.shelf.matching(ROLLBACK)] + names:
            self.shelf.move(name, target, name)
        for found in self._part_shelf.matching(parts.NAME):
            self._part_shelf.move(found[0], target.inside("parts"), found[0])
        return bool(names)
