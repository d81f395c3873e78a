"""Lists the checkpoints, and asks for a return to one of them."""

import itertools
import logging
from dataclasses import dataclass, field

from streamlearn import archive
from streamlearn.aliases import JsonObject
from streamlearn.columnar.strings import Strings
from streamlearn.commands.saved_models import saved_checkpoints
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import Settings
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state import compatibility
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import (
    checkpoint_id,
    file_request,
    pending_request,
    spelled_time,
)
from streamlearn.state.saved import Checkpoint, Rollback, RollbackRequest, opened
from streamlearn.text.wording import quote
from streamlearn.values.dates import looks_like_date, parse_dates

log = logging.getLogger("streamlearn")
_ROUNDING = 1e-6
"""Times are printed to the microsecond."""


@dataclass(frozen=True)
class Listed:
    checkpoints: Checkpoints
    partition: int | None
    name: str
    time: float
    rollback: Rollback
    figures: JsonObject
    notes: JsonObject = field(default_factory=dict)
    """`rolled_back_to` on the first after a rollback, and `will_roll_back_to` on the newest."""

    @property
    def id(self) -> str:
        return checkpoint_id(self.name, self.partition)

    def as_json(self) -> JsonObject:
        where: JsonObject = {} if self.partition is None else {"partition": self.partition}
        where = {"partition": "trainer"} if self.partition == TRAINER else where
        return {
            "id": self.id,
            **where,
            "time": spelled_time(self.time),
            **self.figures,
            **self.notes,
        }


def list_checkpoints(deployment: Deployment) -> list[Listed]:
    """The oldest first."""
    all_listed = []
    for partition, checkpoints in saved_checkpoints(deployment).items():
        listed: list[Listed] = []
        for name in reversed(checkpoints.names()):
            try:
                stored = checkpoints.read(name)
            except archive.Damaged as error:
                log.warning("%s/%s is damaged (%s).", checkpoints.location, name, error)
                continue
            if stored:
                saved = opened(stored, Checkpoint, deployment, models_only=True)
                figures = _figures(saved, deployment.settings)
                listed.append(
                    Listed(checkpoints, partition, name, saved.time, saved.rollback, figures)
                )
        for before, after in itertools.pairwise(listed):
            if after.rollback.number != before.rollback.number:
                after.notes["rolled_back_to"] = after.rollback.target or "an earlier one"
        if listed and (request := pending_request(checkpoints, listed[-1].rollback)):
            listed[-1].notes["will_roll_back_to"] = request.checkpoint
        all_listed += listed
    return sorted(all_listed, key=lambda checkpoint: checkpoint.time)


def _figures(saved: Checkpoint, settings: Settings) -> JsonObject:
    metric = settings.champion.metric or settings.task.headline_metric
    score = None
    if saved.config.models["task"] == settings.task.name:
        recent = saved.pipeline.recent_figures(settings)
        metric = metric if metric in recent else settings.task.headline_metric
        score = recent[metric]
    counts = saved.pipeline.counts
    return {"read": counts.read, "learned": counts.learned, "metric": metric, "score": score}


def roll_back(
    deployment: Deployment, to: str, partition: int | None
) -> list[tuple[Listed, Listed]]:
    """Returns, for each pipeline, the checkpoint that it returns to and its newest one."""
    by_partition: dict[int | None, list[Listed]] = {}
    for listed in list_checkpoints(deployment):
        by_partition.setdefault(listed.partition, []).append(listed)
    if partition is not None and TRAINER in by_partition:
        raise ConfigError("With `scale: shared` there is one model. Remove --partition.")
    if partition is not None and partition not in by_partition:
        raise ConfigError(f"There is no checkpoint of partition {partition}.")
    named = [
        checkpoint
        for history in by_partition.values()
        for checkpoint in history
        if checkpoint.id == to.strip().lower()
    ]
    moment = named[-1].time if named else _moment(to, deployment)
    is_undo = bool(named) and named[-1].name == by_partition[named[-1].partition][-1].rollback.undo
    pairs = []
    for number, history in by_partition.items():
        if partition in (None, number):
            undo = [
                checkpoint
                for checkpoint in history
                if is_undo and checkpoint.name == history[-1].rollback.undo
            ]
            pairs.append((undo[0] if undo else _last_before(history, moment), history[-1]))
    # All are read before any is filed, so that a refusal leaves every partition as it was.
    requests = [_request(target, newest, deployment) for target, newest in pairs]
    for (target, _), request in zip(pairs, requests, strict=True):
        file_request(target.checkpoints, request)
    return pairs


def _moment(text: str, deployment: Deployment) -> float:
    if looks_like_date(text):
        style = deployment.settings.features
        seconds, is_time_of_day, faults = parse_dates(Strings.of([text]), style)
        if not faults and not is_time_of_day[0]:
            return float(seconds[0])
    raise ConfigError(
        f"--to: {quote(text)} is neither a checkpoint's id nor a time such as 2025-03-01T09:30. "
        "`streamlearn checkpoints` lists them."
    )


def _last_before(history: list[Listed], moment: float) -> Listed:
    earlier = [checkpoint for checkpoint in history if checkpoint.time <= moment + _ROUNDING]
    if not earlier:
        raise ConfigError(
            f"--to: the oldest checkpoint in {history[0].checkpoints.location} is from "
            f"{spelled_time(history[0].time)}. `state.keep` says how far back they are kept."
        )
    return earlier[-1]


def _request(target: Listed, newest: Listed, deployment: Deployment) -> RollbackRequest:
    stored = target.checkpoints.read(target.name)
    if stored is None:
        raise StreamlearnError(f"The run has just let checkpoint {target.id} go. Choose another.")
    pipeline = Pipeline(deployment, (), target.partition)
    saved = opened(stored, Checkpoint, deployment, models_only=True)
    compatibility.restore(saved, pipeline, f"checkpoint {target.id}", models_only=True)
    return RollbackRequest(
        newest.rollback.number + 1, target.id, target.time, pipeline.learned_state()
    )
