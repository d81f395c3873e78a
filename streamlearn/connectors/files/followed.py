"""Notices when a file that is being followed is changed other than at its end."""

import os
import stat
import time
import zlib
from pathlib import Path

from streamlearn.connectors.files.listing import leads_to
from streamlearn.contracts.errors import Replaced

_TAIL = 4096
_READ_AT_ONCE = 1 << 22
# Reading the whole file again may take one part in this many of the time.
_PATIENCE = 20


class FollowedFile:
    """Compares the last bytes after every change, and all of them as often as is cheap."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._size = 0
        self._checksum = 0
        self._tail = b""
        self._verified: tuple[int, int] | None = None
        self._next_full_check = 0.0

    def accept(self, block: bytes) -> None:
        """Takes the next block, which may be empty. Raises if what came before it has changed."""
        opened = os.fstat(self._descriptor)
        if not block and not leads_to(self._path, opened):
            raise replaced(str(self._path))
        version = opened.st_mtime_ns, opened.st_size
        if stat.S_ISREG(opened.st_mode) and version != self._verified:
            self._verify(version)
        self._size += len(block)
        self._checksum = zlib.crc32(block, self._checksum)
        self._tail = (self._tail + block[-_TAIL:])[-_TAIL:]

    def _verify(self, version: tuple[int, int]) -> None:
        if os.pread(self._descriptor, len(self._tail), self._size - len(self._tail)) != self._tail:
            raise replaced(str(self._path))
        began = time.monotonic()
        if began < self._next_full_check:
            return
        checksum = 0
        for start in range(0, self._size, _READ_AT_ONCE):
            size = min(_READ_AT_ONCE, self._size - start)
            checksum = zlib.crc32(os.pread(self._descriptor, size, start), checksum)
        if checksum != self._checksum:
            raise replaced(str(self._path))
        self._verified = version
        self._next_full_check = began + _PATIENCE * (time.monotonic() - began)


def replaced(name: str) -> Replaced:
    return Replaced(
        f"{name} was replaced or edited: the part already read is not the same. Put the old "
        "content back, give new data a new file name under a glob, or start over with --fresh."
    )
