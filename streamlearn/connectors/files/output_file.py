"""A file that records are appended to, which survives restarts and log rotation."""

import io
import logging
import os
import shutil
from pathlib import Path

from streamlearn.aliases import JsonObject
from streamlearn.connectors.files.listing import leads_to
from streamlearn.connectors.files.tally import Tally, TallyNote

log = logging.getLogger("streamlearn")
_REMEMBERED_CHECKPOINTS = 3
# The writer's thread syncs as it goes, so that a checkpoint does not hold the stream up for all.
_MOST_UNSYNCED = 16 << 20


class OutputFile:
    """A spool is never rotated: if it is removed, it is made again with all that it held."""

    def __init__(self, path: Path, is_durable: bool, is_spool: bool) -> None:
        self.path = path
        self._is_durable = is_durable
        self._is_spool = is_spool
        self._is_regular = path.is_file() or not path.exists()
        self._file = self._open()
        self._note = TallyNote(path) if is_durable and self._is_regular and not is_spool else None
        self._tally = Tally()
        self._last_count = 0
        self._unsynced = 0

    def _open(self) -> io.FileIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return io.FileIO(self.path, "a+" if self._is_spool else "a")

    @property
    def size(self) -> int:
        return self._tally.size

    @property
    def already_out(self) -> int:
        """How many of the next records a rotated file already holds, from before a kill."""
        return max(0, self._tally.rotated - self._tally.written)

    def start_afresh(self) -> None:
        self._cut_to(0)

    def continue_at_the_end(self) -> None:
        self._cut_to(os.fstat(self._file.fileno()).st_size)

    def resume(self, position: JsonObject, keeps_order: bool) -> None:
        """Cuts the file back to a checkpoint."""
        actual_size = os.fstat(self._file.fileno()).st_size
        written = position.get("records", 0)
        self._tally = Tally(written, position.get("rotated", 0), checkpoints=[written])
        size = position["size"]
        later = self._note.read() if self._note else None
        if later and written in later.checkpoints:
            was_emptied = actual_size == 0 < later.size and later.is_from_this_boot
            rotated = later.written if was_emptied else later.rotated
            if rotated > self._tally.rotated:
                size = size if rotated < written else 0
                self._tally.rotated = rotated if keeps_order else min(rotated, written)
        if actual_size < size:
            self._tally.rotated = max(self._tally.rotated, written if actual_size == 0 else 0)
            log.warning(
                "%s is shorter than at the last checkpoint. What was removed is not written again.",
                self.path,
            )
        self._cut_to(min(actual_size, size))

    def _cut_to(self, size: int) -> None:
        if not self._is_regular:
            return
        # ext4 flushes a file on closing if it was ever cut to nothing.
        if size < os.fstat(self._file.fileno()).st_size:
            self._file.truncate(size)
        self._tally.size = size
        self._save_tally()

    def follow_the_path(self) -> None:
        """Call before writing. Notices that the file was emptied, renamed or removed."""
        if not self._is_regular:
            return
        opened = os.fstat(self._file.fileno())
        tally = self._tally
        if not leads_to(self.path, opened):
            with self._file as old:
                self._file = self._open()
                if self._is_spool:
                    old.seek(0)
                    shutil.copyfileobj(old, self._file)
                    return
            log.info("%s was moved or removed, so it is started again.", self.path)
            tally.rotated = max(tally.rotated, tally.written)
        elif opened.st_size < tally.size:
            # If anything is left, it is the last write, which came just after the emptying.
            tally.rotated = max(
                tally.rotated, tally.written - self._last_count * bool(opened.st_size)
            )
        else:
            return
        tally.size = os.fstat(self._file.fileno()).st_size
        self._save_tally()

    def append(self, content: bytes | memoryview, count: int) -> None:
        rest = memoryview(content)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._tally.size += len(content)
        self._tally.written += count
        self._last_count = count
        self._save_tally()
        self._unsynced += len(content)
        if self._unsynced > _MOST_UNSYNCED:
            self._sync()

    def _sync(self) -> None:
        if self._is_durable and self._is_regular:
            os.fsync(self._file.fileno())
        self._unsynced = 0

    def checkpoint(self) -> JsonObject:
        self.follow_the_path()
        tally = self._tally
        self._sync()
        if tally.written not in tally.checkpoints:
            tally.checkpoints = [*tally.checkpoints, tally.written][-_REMEMBERED_CHECKPOINTS:]
            self._save_tally()
        return {"size": tally.size, "records": tally.written, "rotated": tally.rotated}

    def _save_tally(self) -> None:
        if self._note:
            self._note.write(self._tally)

    def close(self, has_failed: bool) -> None:
        if self._is_spool and not has_failed:
            self.follow_the_path()
        self._file.close()
        if self._note:
            self._note.close(keep=has_failed)
