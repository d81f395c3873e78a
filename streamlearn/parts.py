"""Files that never change, which a checkpoint names in place of holding their content.

A part is written once, is named with its checksum, and is synced to disk only when a checkpoint
first names it. There are two kinds:

- Waiting events fill Arrow segments. A checkpoint holds the segment that is still filling, and a
  log of what has left the others.
- A `Frozen` piece of a plugin's state. A long window is one, with the steps since. It takes a new
  snapshot when those outweigh it twice, and that one checkpoint is slower.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from streamlearn.contracts.errors import StreamlearnError

_SCRATCH = "streamlearn-parts-"
FROZEN_KIND = "frozen"
PRIVATE_FOLDER = 0o770
"""State holds users' records, so it is for its owner and group."""
_WITHOUT_IT = " To go on without the events that wait, seed a new `state` with --from-state."
NAME = re.compile(r"([a-z]+)-(\d+)-[0-9a-f]+")
"""Its kind, the serial number of the checkpoint that it followed, and a random token."""


class LostPartError(StreamlearnError):
    """A part is missing or damaged."""


class Part:
    """Unless a checkpoint needs its file, the file goes when this object does."""

    def __init__(self, folder: PartFolder, name: str, checksum: int) -> None:
        if not (match := NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is not the name of a part")
        self.kind = match[1]
        self.folder = folder
        self.name = name
        self.checksum = checksum
        self.path = folder.path / name
        self._removal = weakref.finalize(self, self.path.unlink, missing_ok=True)
        self.is_durable = False

    def sync(self) -> None:
        """Only once a checkpoint names it. On a backlog, most parts are gone before that."""
        if not self.is_durable:
            with self.folder.writing(self.path), self.path.open("rb+") as file:
                os.fsync(file.fileno())
            self.is_durable = True

    def keep(self) -> None:
        if not self.folder.is_scratch:
            self._removal.detach()

    def read(self) -> bytes:
        """The whole content, checked. From then on, it is at `path`."""
        folder = self.folder
        try:
            if folder.fetch and not self.path.exists() and (content := folder.fetch(self.name)):
                folder.store(self.path, content)
            content = self.path.read_bytes()
        except OSError as error:
            raise self.unusable(error) from None
        if zlib.crc32(content) != self.checksum:
            raise self.unusable(ValueError("its checksum is wrong"))
        return content

    def unusable(self, error: Exception) -> LostPartError:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else error
        return LostPartError(
            f"Cannot read {self.folder.location or self.folder.path}/{self.name}, a part of the "
            f"state: {cause}. Put it back, and run again."
            + (_WITHOUT_IT if self.kind != FROZEN_KIND else "")
        )


class PartFolder:
    """Without a `path`, a temporary folder, into which `fetch` brings parts from elsewhere."""

    def __init__(
        self,
        path: Path | None = None,
        fetch: Callable[[str], bytes | None] | None = None,
        location: str | None = None,
    ) -> None:
        self._path = path
        self.is_scratch = path is None
        self.fetch = fetch
        self.location = location
        self.serial = 0
        """Of the newest checkpoint."""
        self._known: weakref.WeakValueDictionary[str, Part] = weakref.WeakValueDictionary()

    @property
    def path(self) -> Path:
        if self._path is None:
            try:
                self._path = _scratch_folder(self)
            except OSError as error:
                raise StreamlearnError(f"Cannot make a temporary folder: {error}") from None
        return self._path

    def add(self, kind: str, content: bytes | memoryview) -> Part:
        name = f"{kind}-{self.serial:012d}-{secrets.token_hex(8)}"
        part = self._known[name] = Part(self, name, zlib.crc32(content))
        self.store(part.path, content)
        return part

    def saved(self, name: str, checksum: int) -> Part:
        """One that a checkpoint names."""
        part = self._known[name] = self._known.get(name) or Part(self, name, checksum)
        part.is_durable = True
        part.keep()
        return part

    def store(self, path: Path, content: bytes | memoryview) -> None:
        with self.writing(path):
            self.path.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            path.write_bytes(content)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path.unlink(missing_ok=True)
            raise StreamlearnError(
                f"Cannot write a part of the state in {self.path}: {error.strerror}. Make room, "
                "and run again."
            ) from None


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _scratch_folder(owner: object) -> Path:
    """Lasts as long as its owner. One that a killed process left is known by its free lock."""
    import filelock

    for mark in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*/ready"):
        with contextlib.suppress(OSError):
            if not mark.parent.is_symlink():
                with filelock.FileLock(mark.with_name("lock"), timeout=0):
                    shutil.rmtree(mark.parent)
    path = Path(tempfile.mkdtemp(prefix=_SCRATCH))
    lock = filelock.FileLock(path / "lock", thread_local=False)
    lock.acquire()
    (path / "ready").touch()

    def remove() -> None:
        lock.release()
        shutil.rmtree(path, ignore_errors=True)

    weakref.finalize(owner, remove)
    return path
