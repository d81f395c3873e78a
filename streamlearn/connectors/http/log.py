"""The posted records, on disk until checkpoints have no more need of them.

Each file is named for the number of its first record, and is a series of frames. A frame is its
body's length and CRC-32, the CRC-32 of those two, and the body: in MessagePack, a list of entries,
or a map of the answers to the entries before it.
"""

import contextlib
import itertools
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import msgspec

from streamlearn.contracts.errors import StreamlearnError
from streamlearn.parts import PRIVATE_FOLDER, sync_folder

_SUFFIX = ".log1"
"""The digit is the format's version."""
_DESCRIPTION = struct.Struct("<II")
_CHECK = struct.Struct("<I")
_HEAD = _DESCRIPTION.size + _CHECK.size


class LoggedPost(msgspec.Struct, array_like=True, gc=False):
    content: bytes
    is_label: bool
    key: bytes | None
    ticket: bytes
    time: float


Frame = list[LoggedPost] | dict[str, bytes]
_DECODER = msgspec.msgpack.Decoder(Frame)


class PostLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._file_start = 0
        self.end = 0
        """The number of the next record."""

    def _starts(self) -> list[int]:
        with self._explaining("list"):
            self._folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            names = os.listdir(self._folder)
        return sorted(int(name.removesuffix(_SUFFIX)) for name in names if _is_log(name))

    def _path(self, start: int) -> Path:
        return self._folder / f"{start:015d}{_SUFFIX}"

    def set_aside(self, name: str) -> None:
        for start in self._starts():
            with self._explaining("move"):
                (self._folder / name).mkdir(exist_ok=True)
                self._path(start).rename(self._folder / name / self._path(start).name)

    def read_from(self, position: int) -> Iterator[Frame]:
        """Once this is exhausted, the log can be added to."""
        starts = self._starts()
        first = max((start for start in starts if start <= position), default=None)
        self.end = first or 0
        for start in (start for start in starts if first is None or start >= first):
            if start != self.end:
                raise self._lacking()
            for entries in self._frames(self._path(start), is_newest=start == starts[-1]):
                if isinstance(entries, dict):
                    yield entries
                    continue
                skipped = max(0, position - self.end)
                self.end += len(entries)
                if skipped < len(entries):
                    yield entries[skipped:]
        if self.end < position:
            raise self._lacking()
        self.start_a_file()

    def _lacking(self) -> StreamlearnError:
        return StreamlearnError(
            f"The log in {self._folder} lacks the posted records from number {self.end} on, which "
            "the checkpoint needs. Restore them from a backup, or start over with --fresh."
        )

    def _frames(self, path: Path, is_newest: bool) -> Iterator[Frame]:
        with self._explaining("read"):
            content = memoryview(path.read_bytes())
        at = 0
        while at < len(content):
            body = _body(content[at:])
            if body is None and is_newest and _is_torn(content[at:]):
                # Nobody was answered for it: that waits until a frame is whole on the disk.
                with self._explaining("mend"):
                    os.truncate(path, at)
                return
            if body is None:
                raise StreamlearnError(
                    f"{path} is damaged at byte {at}. Restore it from a backup, or cut it to that "
                    "length to go on without the records that follow."
                )
            yield _DECODER.decode(body)
            at += _HEAD + len(body)

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def start_a_file(self) -> None:
        if self._file and self._file_start == self.end:
            return
        with self._explaining("write"):
            if self._file:
                os.fsync(self._file.fileno())
            self.close()
            self._file = self._path(self.end).open("ab")
            sync_folder(self._folder)
        self._file_start = self.end

    def append(self, entries: list[LoggedPost]) -> None:
        """They are durable once their answers are."""
        self._write(entries)
        self.end += len(entries)

    def append_answers(self, answers: Mapping[str, bytes]) -> None:
        assert self._file
        self._write(dict(answers))
        with self._explaining("write"):
            os.fsync(self._file.fileno())

    def _write(self, frame: Frame) -> None:
        assert self._file
        body = msgspec.msgpack.encode(frame)
        description = _DESCRIPTION.pack(len(body), zlib.crc32(body))
        with self._explaining("write"):
            self._file.write(description + _CHECK.pack(zlib.crc32(description)) + body)
            self._file.flush()

    def trim(self, position: int) -> None:
        """Lets go of the files that end at or before it."""
        for start, end in itertools.pairwise(self._starts()):
            if end <= position:
                with self._explaining("trim"):
                    self._path(start).unlink()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
        self._file = None

    @contextlib.contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamlearnError(
                f"Cannot {doing} the log of posted records in {self._folder}: {error.strerror}."
            ) from None


def _is_log(name: str) -> bool:
    return name.endswith(_SUFFIX) and name.removesuffix(_SUFFIX).isdecimal()


def _described(frame: memoryview) -> tuple[int, int] | None:
    """The body's length and checksum, if the head is sound."""
    description = frame[: _DESCRIPTION.size]
    if frame[_DESCRIPTION.size : _HEAD] != _CHECK.pack(zlib.crc32(description)):
        return None
    return _DESCRIPTION.unpack(description)


def _body(frame: memoryview) -> memoryview | None:
    if (described := _described(frame)) is None:
        return None
    length, checksum = described
    body = frame[_HEAD : _HEAD + length]
    return body if len(body) == length and zlib.crc32(body) == checksum else None


def _is_torn(rest: memoryview) -> bool:
    """Whether it looks like a write that was cut short, or whose end never reached the disk."""
    written = len(bytes(rest).rstrip(b"\0"))
    described = _described(rest)
    return written < _HEAD + (described[0] if described else 0)
