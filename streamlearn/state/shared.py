"""Puts the checkpoints of a shared deployment together, as those of one process would be."""

from streamlearn.config.deployment import Deployment
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.shared import Trainer
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import pending_request
from streamlearn.state.saved import Checkpoint, opened


def is_shared(root: Checkpoints) -> bool:
    return bool(root.partition(TRAINER).names())


def newest_of(root: Checkpoints, partition: int, deployment: Deployment) -> Checkpoint:
    """After any rollback that is yet to be carried out."""
    checkpoints = root.partition(partition)
    if (stored := checkpoints.load()) is None:
        raise ConfigError(f"There is no checkpoint in {checkpoints.location} yet.")
    saved = opened(stored, Checkpoint, deployment)
    if request := pending_request(checkpoints, saved.rollback):
        saved.pipeline.take_back(request.learned)
    return saved


def with_partitions(trainer: Checkpoint, root: Checkpoints, deployment: Deployment) -> Checkpoint:
    """The trainer's model, with every partition's windows. The waiting events are left out."""
    numbers = range(Trainer.partitions_in(trainer.pipeline))
    partitions = [newest_of(root, number, deployment).pipeline for number in numbers]
    trainer.pipeline.take_from_partitions(partitions)
    return trainer
