"""Where checkpoints are kept."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from streamlearn.contracts.errors import StreamlearnError
from streamlearn.parts import PRIVATE_FOLDER, sync_folder

_ABANDONED_SECONDS = 3600


class Storage(Protocol):
    """Named objects that never change. A name may hold `/`. Every failure is an OSError."""

    def list(self, folder: str) -> list[str]:
        """The names directly under `folder`, of objects and of other folders."""

    def get(self, name: str) -> bytes: ...

    def put_if_absent(self, name: str, content: bytes) -> None:
        """Durably, and whole or not at all. Raises FileExistsError if the name is taken."""

    def delete(self, name: str) -> None:
        """One that is gone already is no error."""


class FolderStorage:
    """On a file system. If other processes share it, it must have hard links."""

    def __init__(self, root: Path, is_shared: bool) -> None:
        self._root = root
        self._is_shared = is_shared

    def list(self, folder: str) -> list[str]:
        # Not `Path.glob`, which passes over I/O errors in silence.
        try:
            return os.listdir(self._root / folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def get(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def put_if_absent(self, name: str, content: bytes) -> None:
        path = self._root / name
        self._root.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        draft = path.with_name(f"{secrets.token_hex(8)}.draft")
        try:
            # The folder may have been made by someone else, and be open to all.
            draft.touch(0o660)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if self._is_shared:
                os.link(draft, path)
            elif path.exists():
                raise FileExistsError(path)
            else:
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)
        self._remove_drafts(path.parent)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def _remove_drafts(self, folder: Path) -> None:
        for draft in folder.glob("*.draft"):
            with contextlib.suppress(FileNotFoundError):
                if not self._is_shared or time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs on this machine out of a state folder."""
    import filelock

    try:
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock", timeout=1).acquire()
    except filelock.Timeout:
        raise StreamlearnError(
            f"Another run is using the state folder {folder}. Stop it first."
        ) from None
    except OSError as error:
        raise StreamlearnError(f"Cannot use the state folder {folder}: {error}") from None
    with lock:
        yield
