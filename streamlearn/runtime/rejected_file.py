"""Where rejected records are kept when the config has no `dead_letters` sink."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamlearn.aliases import Json
from streamlearn.config.deployment import Deployment
from streamlearn.config.own_files import output_files
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.contracts.sharing import partition_name
from streamlearn.contracts.sink import Sink

log = logging.getLogger("streamlearn")
_OWNER_AND_GROUP = 0o660


def rejected_path(deployment: Deployment, state_folder: Path | None, partition: int | None) -> Path:
    """Outside the state its extension is unusual, so that no glob of inputs takes it in."""
    if state_folder:
        return state_folder / "rejected.jsonl"
    if predictions := output_files(deployment).get("predictions"):
        return predictions.with_name(f"{predictions.name}.rejected")
    folder = deployment.folder if os.access(deployment.folder, os.W_OK) else tempfile.gettempdir()
    return Path(
        folder,
        f"streamlearn{'' if partition is None else f'-{partition_name(partition)}'}.rejected",
    )


class RejectedFile(Sink):
    """JSON Lines. It is made only once there is a record to keep."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._size = 0

    def open(self, context: Context, position: Json) -> None:
        """What will be read again is cut off, so that each record is there once."""
        with self._explaining():
            self._size = self._path.stat().st_size if self._path.exists() else 0
        if context.keeps_order and position is not None:
            self._size = min(self._size, position)

    def write(self, output: Output) -> None:
        with self._explaining():
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0)
                self._file = os.fdopen(os.open(self._path, flags, _OWNER_AND_GROUP), "ab")
                self._file.truncate(self._size)
                log.warning("The records that are rejected are kept in %s.", self._path)
            self._size += self._file.write(msgspec.json.Encoder().encode_lines(output.dicts()))
            self._file.flush()

    def prepare(self) -> Json:
        if self._file:
            with self._explaining():
                os.fsync(self._file.fileno())
        return self._size

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamlearnError(
                f"Cannot keep rejected records in {self._path}: {error.strerror}. Give them a "
                "place with `sinks.dead_letters`."
            ) from None
