"""A folder of checkpoints."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from streamlearn.contracts.arrays import State
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.engine import archive

log = logging.getLogger("streamlearn")
_KEPT = 2
_ABANDONED_SECONDS = 3600


class Store:
    """Checkpoints are named by the source's commit count, then a serial number.

    So one written late by a worker that has lost its partition never hides a newer one.
    """

    def __init__(self, folder: Path, is_shared: bool = False) -> None:
        self.folder, self._is_shared = folder, is_shared

    def partition(self, number: int) -> Store:
        return Store(self.folder / f"partition-{number}", is_shared=True)

    def partitions(self) -> dict[int, Store]:
        numbers = [path.name.removeprefix("partition-") for path in self.folder.glob("partition-*")]
        return {n: self.partition(n) for n in sorted(map(int, filter(str.isdecimal, numbers)))}

    def files(self) -> list[Path]:
        """The newest first."""
        return sorted(self.folder.glob("checkpoint-*-*.zip"), reverse=True)

    def check_layout(self, per_partition: bool) -> None:
        if self.files() if per_partition else self.partitions():
            raise ConfigError(
                f"The state in {self.folder} was saved under another `scale`. Give this config a "
                "new state folder and seed it with --from-state, or run with --fresh."
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        import filelock

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.folder / "lock", timeout=1).acquire()
        except filelock.Timeout:
            message = f"Another run is using the state folder {self.folder}. Stop it first."
            raise StreamlearnError(message) from None
        except OSError as error:
            raise StreamlearnError(f"Cannot use the state folder {self.folder}: {error}") from None
        with lock:
            yield

    def load(self, repair: bool = False) -> State | None:
        """The newest checkpoint that is whole. With `repair`, damaged newer ones are renamed."""
        damaged: dict[Path, str] = {}
        for path in self.files():
            try:
                state = archive.read(path)
            except FileNotFoundError:
                if path.is_symlink():
                    raise
                return self.load(repair)
            except archive.Damaged as error:
                damaged[path] = str(error)
                continue
            for bad, reason in damaged.items():
                log.warning("%s is damaged (%s), so the previous checkpoint is used.", bad, reason)
                if repair:
                    bad.replace(bad.with_suffix(".damaged"))
            return state
        if damaged:
            raise StreamlearnError(
                f"Every checkpoint in {self.folder} is damaged ({next(iter(damaged.values()))}). "
                "Restore a backup, or start over with --fresh."
            )
        return None

    def save(self, state: State, commits: int, is_first: bool) -> None:
        serials = [int(path.stem.rpartition("-")[2]) for path in self.files()]
        serial = 0 if is_first else 1 + max(serials, default=0)
        path = self.folder / f"checkpoint-{commits:012d}-{serial:012d}.zip"
        draft = self.folder / f"{secrets.token_hex(8)}.draft"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                archive.write(file, state)
                file.flush()
                os.fsync(file.fileno())
            # Of two workers that start a partition at once, only one may set its beginning.
            if self._is_shared and is_first:
                if serials:
                    raise FileExistsError
                os.link(draft, path)
            else:
                draft.replace(path)
            self._tidy()
        except FileExistsError:
            raise Disconnected("Another worker has started this partition.") from None
        except OSError as error:
            raise StreamlearnError(f"Cannot write a checkpoint in {self.folder}: {error}") from None
        finally:
            draft.unlink(missing_ok=True)

    def _tidy(self) -> None:
        if os.name == "posix":
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        for old in self.files()[_KEPT:]:
            old.unlink(missing_ok=True)
        for draft in self.folder.glob("*.draft"):
            with contextlib.suppress(FileNotFoundError):
                if not self._is_shared or time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

    def set_aside(self) -> None:
        """Moves the checkpoints to a subfolder, which works even if the folder is a mount point."""
        if old := [*reversed(self.files()), *(s.folder for s in self.partitions().values())]:
            stamp = time.strftime("%Y%m%d-%H%M%S")
            aside = self.folder / f"set-aside-{stamp}-{secrets.token_hex(2)}"
            aside.mkdir()
            for path in old:
                path.rename(aside / path.name)
            log.info("The old state is now in %s.", aside)
