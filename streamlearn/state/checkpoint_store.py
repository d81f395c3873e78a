"""One pipeline's objects in a storage, with failures worded for the user."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from streamlearn.config.operation import StatePlace
from streamlearn.contracts.errors import Disconnected, StreamlearnError
from streamlearn.state.storage import FolderStorage, Storage


class CheckpointStore:
    """`folder` is None if the objects are not on a file system."""

    def __init__(
        self, storage: Storage, location: str, folder: Path | None, prefix: str = ""
    ) -> None:
        self._storage = storage
        self._prefix = prefix
        self.location = location
        self.folder = folder

    @classmethod
    def at(cls, place: StatePlace, is_shared: bool, endpoint: str | None) -> CheckpointStore:
        if isinstance(place, Path):
            return cls(FolderStorage(place, is_shared), str(place), place)
        from streamlearn.state.bucket import BucketStorage

        with explaining("use the bucket", str(place)):
            return cls(BucketStorage(place, endpoint), str(place), None)

    def inside(self, name: str) -> CheckpointStore:
        folder = self.folder and self.folder / name
        return CheckpointStore(
            self._storage, f"{self.location}/{name}", folder, f"{self._prefix}{name}/"
        )

    def matching(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        with explaining("list the checkpoints", self.location):
            return list(filter(None, map(pattern.fullmatch, self._storage.list(self._prefix))))

    def get(self, name: str) -> bytes | None:
        """None if it is not there."""
        with explaining(f"read {name}", self.location), contextlib.suppress(FileNotFoundError):
            return self._storage.get(self._prefix + name)
        return None

    def put(self, name: str, content: bytes, what: str) -> bool:
        """False if the name is taken."""
        with explaining(f"write {what}", self.location), contextlib.suppress(FileExistsError):
            self._storage.put_if_absent(self._prefix + name, content)
            return True
        return False

    def delete(self, name: str) -> None:
        with explaining(f"delete {name}", self.location):
            self._storage.delete(self._prefix + name)

    def move(self, name: str, target: CheckpointStore, new_name: str) -> None:
        if (content := self.get(name)) is not None:
            target.delete(new_name)
            target.put(new_name, content, f"a copy of {name}")
            self.delete(name)


class Unreachable(Disconnected):
    """The store is slow or down."""


@contextlib.contextmanager
def explaining(doing: str, location: str) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError) as error:
        cause = "not enough memory" if isinstance(error, MemoryError) else error
        kind = Unreachable if isinstance(error, ConnectionError) else StreamlearnError
        raise kind(f"Cannot {doing} in {location}: {cause}.") from None
