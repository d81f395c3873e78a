"""`--from-state`: starts a new stream with what another has learned."""

import logging

from streamlearn.aliases import State
from streamlearn.config.operation import StatePlace
from streamlearn.contracts.errors import ConfigError
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state import compatibility
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import Rollback, pending_request
from streamlearn.state.shelf import Shelf

log = logging.getLogger("streamlearn")


def seed(pipeline: Pipeline, place: StatePlace) -> None:
    own = pipeline.deployment.settings.state
    checkpoints = Checkpoints(Shelf.at(place, False, own.endpoint if own else None))
    saved = checkpoints.load()
    if saved is None and pipeline.score.partition is not None:
        checkpoints = checkpoints.partition(pipeline.score.partition)
        saved = checkpoints.load()
    if saved is None:
        raise ConfigError(f"--from-state: there is no checkpoint in {place}.")
    compatibility.restore(saved, pipeline, place, models_only=True)
    if request := pending_request(checkpoints, Rollback.of(saved)):
        pipeline.take_back(request.learned)
    log.info(
        "--from-state takes the models and windows of %s. It leaves its positions, counts and "
        "scores behind.",
        place,
    )
    waiting = saved["pipeline"]["waiting"]
    # A delay keeps its events under `waiting`, and a join under `events`.
    events = _count(waiting.get("waiting") or waiting.get("events"))
    labels = _count(waiting.get("labels"))
    if events or labels:
        log.warning(
            "--from-state leaves behind %s events that wait for labels, and %s labels that wait "
            "for events: none will be learned. To keep them, resume that state, and use "
            "`rollback` to undo what it has learned.",
            f"{events:,}",
            f"{labels:,}",
        )


def _count(store: State | None) -> int:
    if store is None:
        return 0
    return len(store["labels"]) + int(store["segments"]["live"].sum() if "segments" in store else 0)
