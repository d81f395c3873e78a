"""`--from-state`: starts a new stream where another has stopped."""

import logging

from streamlearn.aliases import State
from streamlearn.config.operation import StatePlace
from streamlearn.contracts.errors import ConfigError
from streamlearn.labels.disk_store import DiskStore
from streamlearn.parts import LostPartError, PartFolder
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state import compatibility
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import Rollback, pending_request
from streamlearn.state.shelf import Shelf

log = logging.getLogger("streamlearn")


def seed(pipeline: Pipeline, place: StatePlace) -> None:
    settings = pipeline.deployment.settings
    endpoint = settings.state.endpoint if settings.state else None
    checkpoints = Checkpoints(Shelf.at(place, False, endpoint))
    saved = checkpoints.load()
    is_split = saved is not None and pipeline.score.partition is not None
    if saved is None and pipeline.score.partition is not None:
        checkpoints = checkpoints.partition(pipeline.score.partition)
        saved = checkpoints.load()
    if saved is None:
        raise ConfigError(f"--from-state: there is no checkpoint in {place}.")
    compatibility.restore(saved, pipeline, place, models_only=True)
    if request := pending_request(checkpoints, Rollback.of(saved)):
        pipeline.take_back(request.learned)

    waiting = _waiting_events(saved["pipeline"]["waiting"])
    join = settings.label.join
    is_of_a_join = bool(waiting and saved["config"]["stream"]["label.join"])
    if is_of_a_join and is_split and join and join.otherwise is not None:
        raise ConfigError(
            f"--from-state: {waiting:,} events in {place} wait for their labels, and it is not "
            "known which partition each belongs to. Seed from a run with label.delay, or from "
            "one with `scale: per_partition`."
        )
    obstacle = "only label.join could label them" if is_of_a_join and not join else _loss(saved)
    if obstacle:
        log.warning("--from-state leaves behind %s events that wait: %s.", f"{waiting:,}", obstacle)
        saved["pipeline"]["waiting"] = {}
    pipeline.take_over_waiting(saved["pipeline"])
    log.info(
        "--from-state takes the models and windows of %s%s. It leaves its positions, counts and "
        "scores behind.",
        place,
        f", and the {waiting:,} events that wait for labels" if waiting and not obstacle else "",
    )


def _loss(saved: State) -> str | None:
    """Seeding is the way on for a state that has lost some of what waits."""
    waiting = saved["pipeline"]["waiting"]
    for side in ("events", "labels") if waiting else ():
        store = DiskStore(PartFolder(), in_time=False, is_indexed=False)
        store.set_state(waiting[side])
        try:
            store.open()
        except LostPartError:
            return "a part of them is missing or damaged"
    return None


def _waiting_events(state: State) -> int:
    if not state:
        return 0
    return len(state["events"]["labels"]) + int(state["events"]["segments"]["live"].sum())
