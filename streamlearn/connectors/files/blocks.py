"""A file's content as blocks of UTF-8."""

import codecs
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from streamlearn.connectors.files.followed import FollowedFile
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.formats.choice import codec_of

# Larger blocks cost memory, and smaller ones time: some work is done once for each chunk.
BLOCK = 5 << 18
_POLL_SECONDS = 0.005


class Blocks:
    """Reads a file, or standard input for None. An empty block means that nothing is there yet."""

    def __init__(
        self, path: Path | None, encoding: str, keep_waiting: Callable[[], bool] | None = None
    ) -> None:
        self._path = path
        self._encoding = encoding
        self._keep_waiting = keep_waiting
        self.bytes_read = 0

    def __iter__(self) -> Iterator[bytes]:
        try:
            if codecs.lookup(self._encoding).name == "utf-8":
                yield from self._raw()
                return
            # Undecodable bytes pass through, so that they cost only the record that holds them.
            decoder = codecs.getincrementaldecoder(self._encoding)("surrogateescape")
            for block in self._raw():
                text = decoder.decode(block).encode(errors="surrogateescape")
                if text or not block:
                    yield text
            yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
        except UnicodeError as error:
            message = f"{self._path} is not {self._encoding} text ({error}). Check `encoding`."
            raise StreamlearnError(message) from None
        except (OSError, pa.ArrowException) as error:
            raise StreamlearnError(f"Cannot read {self._path or 'stdin'}: {error}") from None

    def _raw(self) -> Iterator[bytes]:
        # Unbuffered, so that a read from a pipe returns whatever has arrived.
        target = self._path or sys.stdin.fileno()
        with open(target, "rb", buffering=0, closefd=self._path is not None) as file:
            codec = codec_of(self._path) if self._path else None
            stream: IO[bytes] = pa.CompressedInputStream(file, codec) if codec else file
            followed = None
            if self._path and self._keep_waiting and not codec:
                followed = FollowedFile(self._path, file.fileno())
            while True:
                if block := stream.read(BLOCK):
                    self.bytes_read = file.tell() if file.seekable() else 0
                    if followed:
                        followed.accept(block)
                    yield block
                elif followed and self._keep_waiting and self._keep_waiting():
                    followed.accept(b"")
                    yield b""
                    time.sleep(_POLL_SECONDS)
                else:
                    return
