"""`--from-state`: starts a new stream where another has stopped."""

import logging

from streamlearn.config.operation import StatePlace
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.pipeline.shared import SharedPartition, Trainer
from streamlearn.state import compatibility, shared
from streamlearn.state.checkpoint_store import CheckpointStore
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import pending_request
from streamlearn.state.saved import Checkpoint, opened

log = logging.getLogger("streamlearn")


def seed(pipeline: Pipeline, place: StatePlace) -> None:
    settings = pipeline.deployment.settings
    endpoint = settings.state.endpoint if settings.state else None
    checkpoints = Checkpoints(CheckpointStore.at(place, False, endpoint))
    is_split = False
    if shared.is_shared(checkpoints):
        saved = _of_a_shared_deployment(checkpoints, pipeline)
        compatibility.restore(saved, pipeline, place, models_only=True)
    else:
        stored = checkpoints.load()
        is_split = stored is not None and settings.scale == "per_partition"
        if stored is None and settings.scale == "per_partition":
            assert pipeline.partition is not None
            checkpoints = checkpoints.partition(pipeline.partition)
            stored = checkpoints.load()
        if stored is None:
            raise ConfigError(f"--from-state: there is no checkpoint in {place}.")
        saved = opened(stored, Checkpoint, pipeline.deployment, models_only=True)
        compatibility.restore(saved, pipeline, place, models_only=True)
        if request := pending_request(checkpoints, saved.rollback):
            pipeline.take_back(request.learned)

    waiting = saved.pipeline.schedule.waiting_events
    join = settings.label.join
    is_of_a_join = bool(waiting and saved.config.stream["label.join"])
    if is_of_a_join and is_split and join and join.otherwise is not None:
        raise ConfigError(
            f"--from-state: {waiting:,} events in {place} wait for their labels, and it is not "
            "known which partition each belongs to. Seed from a run with label.delay, or from "
            "one with `scale: per_partition`."
        )
    obstacle = None
    if is_of_a_join and not join:
        obstacle = "only label.join could label them"
    # Seeding is the way on for a state that has lost some of what waits.
    elif saved.pipeline.schedule.has_lost_a_part():
        obstacle = "a part of them is missing or damaged"
    if obstacle:
        log.warning("--from-state leaves behind %s events that wait: %s.", f"{waiting:,}", obstacle)
        saved.pipeline.schedule.waits = None
    pipeline.take_over_waiting(saved.pipeline)
    log.info(
        "--from-state takes the models and windows of %s%s. It leaves its positions, counts and "
        "scores behind.",
        place,
        f", and the {waiting:,} events that wait for labels" if waiting and not obstacle else "",
    )


def _of_a_shared_deployment(root: Checkpoints, pipeline: Pipeline) -> Checkpoint:
    """With a multiple of the partitions, each finds all of its keys in one of the old ones."""
    deployment = pipeline.deployment
    saved = shared.newest_of(root, TRAINER, deployment)
    count = Trainer.partitions_in(saved.pipeline)
    if not isinstance(pipeline, SharedPartition | Trainer):
        log.warning(
            "--from-state leaves behind the windows by key and the events that wait for labels, "
            "which are spread over %d partitions. Only `scale: shared` can take them.",
            count,
        )
        return shared.with_partitions(saved, root, deployment)
    if pipeline.sharing.partitions % count:
        raise ConfigError(
            f"--from-state: the windows and the waiting events in {root.location} are spread over "
            f"{count} partitions, and cannot be shared out among {pipeline.sharing.partitions}. "
            f"Use a new group, and create its repartition topic with a multiple of {count} "
            "partitions, and one more for the trainer."
        )
    if isinstance(pipeline, SharedPartition):
        assert pipeline.partition is not None
        own = shared.newest_of(root, pipeline.partition % count, deployment).pipeline
        saved.pipeline.take_from_partitions([own])
        saved.pipeline.derive, saved.pipeline.schedule = own.derive, own.schedule
    return saved
