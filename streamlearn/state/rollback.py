"""A rollback is a request beside the checkpoints, which a run carries out once it has caught up.

What was published after the newest checkpoint has to be replayed with the model that published it.
So the checkpoint itself is never rewritten.
"""

import io
from datetime import UTC, datetime

import msgspec

from streamlearn import archive
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state.checkpoints import ROLLBACK, Checkpoints, serial_of
from streamlearn.state.saved import Rollback, RollbackRequest, opened_rollback


def carry_out(request: RollbackRequest, pipeline: Pipeline, undo: str | None) -> None:
    pipeline.take_back(request.learned)
    pipeline.announce(
        {
            "kind": "rollback",
            "checkpoint": request.checkpoint,
            "checkpoint_time": spelled_time(request.time),
            "undo": undo and checkpoint_id(undo, pipeline.partition),
        }
    )


def checkpoint_id(name: str, partition: int | None) -> str:
    whose = {None: "", TRAINER: "trainer-"}.get(partition, f"p{partition}-")
    return f"{whose}{serial_of(name)}"


def spelled_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def file_request(checkpoints: Checkpoints, request: RollbackRequest) -> None:
    """It replaces any earlier one. Its number is the least that it may take."""
    earlier = _numbered(checkpoints)
    number = max([request.number, *(taken + 1 for taken in earlier)])
    file = io.BytesIO()
    archive.write(file, request)
    if not checkpoints.store.put(f"rollback-{number:06d}.zip", file.getvalue(), "the rollback"):
        raise StreamlearnError("Another rollback was asked for at the same moment. Try again.")
    for name in earlier.values():
        checkpoints.store.delete(name)


def pending_request(checkpoints: Checkpoints, done: Rollback) -> RollbackRequest | None:
    names = _numbered(checkpoints)
    number = max(names, default=0)
    if number <= done.number or (content := checkpoints.store.get(names[number])) is None:
        return None
    place = f"{checkpoints.location}/{names[number]}"
    try:
        saved = archive.read(content, place)
    except archive.Damaged as error:
        raise StreamlearnError(f"{place} is damaged ({error}). Run `rollback` again.") from None
    return msgspec.structs.replace(opened_rollback(saved), number=number)


def _numbered(checkpoints: Checkpoints) -> dict[int, str]:
    return {int(match[1]): match[0] for match in checkpoints.store.matching(ROLLBACK)}
