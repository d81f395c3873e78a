"""What checkpoints, exports and rollbacks hold in the present format, and how each is opened.

Opening brings what an earlier release stored up to date. Nothing else knows of earlier formats.

A `Pipeline` holds all state. To checkpoint, the loop has the source finish its commits and each
sink make its output durable. It saves their positions with the pipeline's state, and then tells
them that it has. The file is an `archive`, stored whole or not at all. It records every learner
option, defaults included, and the sections of the config that a replay needs.
"""

from typing import TypeVar

import msgspec

from streamlearn.aliases import Json, JsonObject, State
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.pipeline import LearnedState, PipelineState
from streamlearn.state import format_1, format_2

Saved = TypeVar("Saved", bound=msgspec.Struct)


class Fingerprint(msgspec.Struct):
    """The settings that give a state its meaning."""

    stream: JsonObject
    """Those that only the positions and the waiting events depend on."""
    models: JsonObject
    learners: dict[str, JsonObject]


class Rollback(msgspec.Struct, frozen=True):
    """The latest that a pipeline has carried out."""

    number: int = 0
    undo: str | None = None
    """The checkpoint from just before it, which is kept until the next."""
    target: str | None = None
    """The id of the checkpoint that it went back to."""


class Checkpoint(msgspec.Struct):
    time: float
    config: Fingerprint
    pipeline: PipelineState
    source: Json = None
    """Its position."""
    sinks: JsonObject = {}
    sections: State | None = None
    """Of the config, to replay under."""
    rollback: Rollback = Rollback()
    answers: State | None = None
    """Those that posted records were given."""
    keep: float | None = None
    """`state.keep`, for a command whose config does not say."""
    tables: State | None = None
    """How far their sources have been read."""
    revision: int = 0
    """Counts the changes that no replay would make, such as a rollback. A standby watches it."""


class Export(msgspec.Struct):
    export: int
    """The version of what an export holds besides the state."""
    tree: JsonObject
    """Its config."""
    config: Fingerprint
    pipeline: PipelineState
    description: State | None
    """None if it has to be worked out from the model."""


class RollbackRequest(msgspec.Struct):
    number: int
    checkpoint: str
    """Its id."""
    time: float
    learned: LearnedState


def opened(
    stored: State, kind: type[Saved], deployment: Deployment, models_only: bool = False
) -> Saved:
    """From what `archive.read` gave. The config supplies what an old format did not record.

    With `models_only` the waiting events are not read, since an older checkpoint has let them go.
    """
    if stored["format"] == 1:
        format_1.upgrade(stored, deployment)
    if stored["format"] <= 2:
        format_2.upgrade(stored, reads_waiting=not models_only)
    return _typed(stored, kind)


def opened_rollback(stored: State) -> RollbackRequest:
    if stored["format"] == 2:
        stored["learned"] = format_2.learned_state(stored["learned"])
    return _typed(stored, RollbackRequest)


def _typed(stored: State, kind: type[Saved]) -> Saved:
    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        raise StreamlearnError(f"The saved state is not as its format says: {error}.") from None
