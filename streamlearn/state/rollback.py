"""A rollback is a request beside the checkpoints, which a run carries out once it has caught up.

What was published after the newest checkpoint has to be replayed with the model that published it.
So the checkpoint itself is never rewritten.
"""

import io
from datetime import UTC, datetime
from typing import NamedTuple

from streamlearn.aliases import State
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state import archive
from streamlearn.state.checkpoints import ROLLBACK, Checkpoints, serial_of
from streamlearn.state.migrations import migrate_rollback


class Rollback(NamedTuple):
    """The latest that a pipeline has carried out."""

    number: int = 0
    undo: str | None = None
    """The checkpoint from just before it, which is kept until the next."""
    target: str | None = None
    """The id of the checkpoint that it went back to."""

    @classmethod
    def of(cls, saved: State) -> "Rollback":
        return cls(*saved.get("rollback", ()))


class Request(NamedTuple):
    number: int
    checkpoint: str
    """Its id."""
    time: float
    learned: State

    def carry_out(self, pipeline: Pipeline, undo: str | None) -> None:
        notice = {
            "kind": "rollback",
            "checkpoint": self.checkpoint,
            "checkpoint_time": spelled_time(self.time),
            "undo": undo and checkpoint_id(undo, pipeline.score.partition),
        }
        pipeline.take_back(self.learned)
        pipeline.score.announce(notice, pipeline.counts)


def checkpoint_id(name: str, partition: int | None) -> str:
    return f"{'' if partition is None else f'p{partition}-'}{serial_of(name)}"


def spelled_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def file_request(checkpoints: Checkpoints, request: Request) -> None:
    """It replaces any earlier one. Its number is the least that it may take."""
    earlier = _numbered(checkpoints)
    number = max([request.number, *(own + 1 for own in earlier)])
    file = io.BytesIO()
    archive.write(file, request._asdict())
    if not checkpoints.shelf.put(f"rollback-{number:06d}.zip", file.getvalue(), "the rollback"):
        raise StreamlearnError("Another rollback was asked for at the same moment. Try again.")
    for name in earlier.values():
        checkpoints.shelf.delete(name)


def pending_request(checkpoints: Checkpoints, done: Rollback) -> Request | None:
    names = _numbered(checkpoints)
    number = max(names, default=0)
    if number <= done.number or (content := checkpoints.shelf.get(names[number])) is None:
        return None
    place = f"{checkpoints.location}/{names[number]}"
    try:
        saved = archive.read(content, place)
    except archive.Damaged as error:
        raise StreamlearnError(f"{place} is damaged ({error}). Run `rollback` again.") from None
    migrate_rollback(saved)
    return Request(number, saved["checkpoint"], saved["time"], saved["learned"])


def _numbered(checkpoints: Checkpoints) -> dict[int, str]:
    return {int(found[1]): found[0] for found in checkpoints.shelf.matching(ROLLBACK)}
