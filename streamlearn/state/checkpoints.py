"""The checkpoints of one pipeline: how they are named, chosen and thinned."""

from __future__ import annotations

import contextlib
import logging
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from streamlearn.aliases import State
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.state import archive
from streamlearn.state.storage import FolderStorage, Storage

log = logging.getLogger("streamlearn")
_KEPT = 2
_CHECKPOINT = re.compile(r"checkpoint-\d+-(\d+)\.zip")
_PARTITION = re.compile(r"partition-(\d+)")


class Checkpoints:
    """They are named by the source's commit count, then a serial number.

    So one written late by a worker that has lost its partition never hides a newer one.
    """

    def __init__(self, storage: Storage, location: Path, prefix: str = "") -> None:
        self._storage = storage
        self._prefix = prefix
        self.location = location
        """For messages."""

    @classmethod
    def in_folder(cls, folder: Path, is_shared: bool = False) -> Checkpoints:
        return cls(FolderStorage(folder, is_shared), folder)

    def partition(self, number: int) -> Checkpoints:
        folder = f"partition-{number}"
        return Checkpoints(self._storage, self.location / folder, f"{self._prefix}{folder}/")

    def partitions(self) -> dict[int, Checkpoints]:
        """Those that have a checkpoint."""
        numbers = sorted(int(found[1]) for found in self._listed(_PARTITION))
        return {number: own for number in numbers if (own := self.partition(number)).names()}

    def names(self) -> list[str]:
        """The newest first."""
        return sorted((found[0] for found in self._listed(_CHECKPOINT)), reverse=True)

    def _listed(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        with self._explaining("list the checkpoints"):
            return list(filter(None, map(pattern.fullmatch, self._storage.list(self._prefix))))

    def check_layout(self, per_partition: bool) -> None:
        if self.names() if per_partition else self.partitions():
            raise ConfigError(
                f"The state in {self.location} was saved under another `scale`. Give this config a "
                "new state folder and seed it with --from-state, or run with --fresh."
            )

    def load(self, repair: bool = False) -> State | None:
        """The newest checkpoint that is whole. With `repair`, damaged newer ones are renamed."""
        damaged: dict[str, str] = {}
        for name in self.names():
            try:
                state = self._read(name)
            except archive.Damaged as error:
                damaged[name] = str(error)
                continue
            if state is None:
                return self.load(repair)
            for bad, reason in damaged.items():
                log.warning(
                    "%s is damaged (%s), so the previous checkpoint is used.",
                    self.location / bad,
                    reason,
                )
                if repair:
                    self._move(bad, self._prefix + bad.replace(".zip", ".damaged"))
            return state
        if damaged:
            raise StreamlearnError(
                f"Every checkpoint in {self.location} is damaged ({next(iter(damaged.values()))}). "
                "Restore a backup, or start over with --fresh."
            )
        return None

    def _read(self, name: str) -> State | None:
        """None if a running pipeline has just replaced it with a newer one."""
        with self._explaining(f"read {name}"):
            try:
                return archive.read(self._storage.get(self._prefix + name), self.location / name)
            except FileNotFoundError:
                if name in self.names():
                    raise
                return None

    def save(self, state: State, commits: int, is_first: bool) -> None:
        """Of two workers that start a partition at once, only one may set its beginning."""
        serials = [int(found[1]) for found in self._listed(_CHECKPOINT)]
        serial = 0 if is_first else 1 + max(serials, default=0)
        name = f"checkpoint-{commits:012d}-{serial:012d}.zip"
        with self._explaining("write a checkpoint"):
            try:
                if is_first and serials:
                    raise FileExistsError(name)
                self._storage.put_if_absent(
                    self._prefix + name, lambda file: archive.write(file, state)
                )
            except FileExistsError:
                raise Disconnected("Another worker has started this partition.") from None
            self._thin()

    def _thin(self) -> None:
        for old in self.names()[_KEPT:]:
            self._storage.delete(self._prefix + old)

    def set_aside(self) -> None:
        """Moves the checkpoints to a subfolder, which works even if the folder is a mount point."""
        aside = f"set-aside-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        old = [(own, name) for own in (self, *self.partitions().values()) for name in own.names()]
        # The newest goes last, so that an interruption leaves no older state to be resumed.
        for own, name in reversed(old):
            own._move(name, f"{aside}/{own._prefix}{name}")
        if old:
            log.info("The old state is now in %s.", self.location / aside)

    def _move(self, name: str, target: str) -> None:
        with self._explaining(f"move {name}"):
            content = self._storage.get(self._prefix + name)
            self._storage.delete(target)
            self._storage.put_if_absent(target, lambda file: file.write(content))
            self._storage.delete(self._prefix + name)

    @contextlib.contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (OSError, MemoryError) as error:
            cause = "not enough memory" if isinstance(error, MemoryError) else error
            raise StreamlearnError(f"Cannot {doing} in {self.location}: {cause}") from None
