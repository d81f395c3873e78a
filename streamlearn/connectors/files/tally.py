"""A note beside an output file, from which a restart learns what a log rotation has carried off."""

import contextlib
import json
import os
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

_NOTE_BYTES = 256


def _boot_time() -> float:
    return round(time.time() - time.monotonic())


@dataclass
class Tally:
    """Counts records from the start of the stream."""

    written: int = 0
    rotated: int = 0
    """Those that are in files which have been moved, copied off or removed."""
    size: int = 0
    """Of the present file."""
    checkpoints: list[int] = field(default_factory=list)
    """The count at each of the last checkpoints. The note says nothing about older ones."""
    boot: float = field(default_factory=_boot_time)

    @property
    def is_from_this_boot(self) -> bool:
        """Otherwise the machine may have lost writes that the note counts."""
        return abs(self.boot - _boot_time()) <= 2


class TallyNote:
    """It exists only while a run does, or after a kill. Losing it costs at most some repeats."""

    def __init__(self, output: Path) -> None:
        self._path = output.with_name(f".{output.name}.tally")
        self._descriptor: int | None = None

    def read(self) -> Tally | None:
        try:
            return Tally(**json.loads(self._path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write(self, tally: Tally) -> None:
        # The folder may let only the output itself be written.
        with contextlib.suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            os.pwrite(self._descriptor, json.dumps(asdict(tally)).encode().ljust(_NOTE_BYTES), 0)

    def close(self, keep: bool) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            if not keep:
                self._path.unlink(missing_ok=True)
