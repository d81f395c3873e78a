"""`--from-state`: starts a new stream where another has stopped."""

import logging

from streamlearn.config.operation import StatePlace
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.pipeline.recent_digests import merged_digests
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
    is_split = settings.scale == "per_partition"
    if shared.is_shared(checkpoints):
        saved = _of_a_shared_deployment(checkpoints, pipeline)
        compatibility.restore(saved, pipeline, place, models_only=True)
    else:
        stored = checkpoints.load()
        if stored is None and is_split:
            is_split = False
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
    whose = "its share of the" if isinstance(pipeline, SharedPartition) else "the"
    what = f", and {whose} {waiting:,} events that wait for labels"
    log.info(
        "--from-state takes the models and windows of %s%s. It leaves its positions, counts and "
        "scores behind.",
        place,
        what if waiting and not obstacle else "",
    )


def _of_a_shared_deployment(root: Checkpoints, pipeline: Pipeline) -> Checkpoint:
    """With a multiple of the partitions, each finds all of its keys in one of the old ones."""
    deployment = pipeline.deployment
    saved = shared.newest_of(root, TRAINER, deployment)
    progress = Trainer.progress_in(saved.pipeline)
    # It cannot refuse, since seeding is also the way on when the old workers cannot run.
    if not (progress.has_ended or isinstance(pipeline, SharedPartition)):
        log.warning(
            "--from-state: the workers of %s were not run to the end of their input. What was on "
            "its way between them, at least %s records, is not in their state. To lose none, run "
            "them with `--set source.stop=end`, and then seed again with --fresh.",
            root.location,
            f"{max(0, progress.unscored):,}",
        )
    if isinstance(pipeline, Trainer) and pipeline.schedule.waits:
        return saved
    count = Trainer.partitions_in(saved.pipeline)
    numbers = range(count)
    if isinstance(pipeline, SharedPartition) and not pipeline.sharing.partitions % count:
        assert pipeline.partition is not None
        numbers = numbers[pipeline.partition % count :][:1]
    states = [shared.newest_of(root, number, deployment).pipeline for number in numbers]
    saved.pipeline.take_from_partitions(states)
    saved.pipeline.take_waiting_from(states)
    # A record that was read and never scored must not pass for a repeat.
    if not progress.unscored:
        repeats = [SharedPartition.input_in(each).repeats for each in states]
        saved.pipeline.read.repeats = merged_digests(repeats)
    return saved
