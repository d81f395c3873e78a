"""Uses a saved model without changing it."""

import contextlib
import logging
from dataclasses import asdict
from pathlib import Path

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.data_files import chunks_of, file_source
from streamlearn.config.deployment import Deployment
from streamlearn.config.own_files import check_targets, is_same_file
from streamlearn.connectors.files.sink import FileSink
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.sharing import TRAINER, Sharing
from streamlearn.pipeline.assessment import add_up
from streamlearn.pipeline.config_warnings import warn_of_lacking
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.pipeline.shared import Trainer
from streamlearn.state import compatibility, shared
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import pending_request
from streamlearn.state.saved import Checkpoint, opened

log = logging.getLogger("streamlearn")


def _root(deployment: Deployment) -> Checkpoints:
    settings = deployment.settings
    if settings.state is None:
        raise ConfigError("The config saves no model. Add `state: {path: state}`, and run it.")
    return Checkpoints.of(settings.state, settings.runs_as_copies)


def saved_checkpoints(deployment: Deployment) -> dict[int | None, Checkpoints]:
    """With several workers, each partition's. None is empty."""
    root = _root(deployment)
    by_partition: dict[int | None, Checkpoints] = {None: root} if root.names() else {}
    by_partition.update(root.partitions().items())
    if not by_partition:
        raise ConfigError(f"There is no checkpoint in {root.location} yet. Run the config first.")
    return by_partition


def saved_pipelines(deployment: Deployment) -> dict[int | None, Pipeline]:
    """The pipeline in each newest checkpoint, after any rollback that is yet to be carried out."""
    if deployment.settings.scale == "shared":
        return {None: _of_the_trainer(deployment)}
    pipelines = {}
    for partition, checkpoints in saved_checkpoints(deployment).items():
        if stored := checkpoints.load():
            saved = opened(stored, Checkpoint, deployment)
            pipeline = pipelines[partition] = Pipeline(deployment, ("predictions",), partition)
            compatibility.restore(saved, pipeline, checkpoints.location)
            if request := pending_request(checkpoints, saved.rollback):
                pipeline.take_back(request.learned)
    return pipelines


def _of_the_trainer(deployment: Deployment) -> Pipeline:
    root = _root(deployment)
    saved = shared.newest_of(root, TRAINER, deployment)
    trainer = Trainer(deployment, (), Sharing(Trainer.partitions_in(saved.pipeline)))
    compatibility.restore(saved, trainer, root.location)
    return trainer


def saved_pipeline(deployment: Deployment, partition: int | None) -> Pipeline:
    """One that can predict."""
    if deployment.settings.scale == "shared" and partition is None:
        root, pipeline = _root(deployment), Pipeline(deployment, ("predictions",))
        whole = shared.with_partitions(
            shared.newest_of(root, TRAINER, deployment), root, deployment
        )
        compatibility.restore(whole, pipeline, root.location)
        return pipeline
    pipelines = saved_pipelines(deployment)
    if partition not in pipelines:
        saved = ", ".join(str(number) for number in pipelines if number is not None)
        raise ConfigError(f"Choose --partition from: {saved}." if saved else "Remove --partition.")
    return pipelines[partition]


def inspection(pipelines: dict[int | None, Pipeline], top: int) -> JsonObject:
    """The summary, with each model's description under `models`."""
    return add_up(
        {
            partition: pipeline.summary()
            | {
                "models": {
                    name: asdict(description)
                    for name, description in pipeline.describe(top).items()
                }
            }
            for partition, pipeline in pipelines.items()
        }
    )


def score_file(pipeline: Pipeline, data: Path, output: Path, **options: Json) -> None:
    """Writes a prediction for each record, and logs each rejection."""
    deployment = pipeline.deployment
    columns = pipeline.snapshot().read
    if str(output) != "-" and is_same_file(output, data):
        raise ConfigError(f"--output would overwrite the input, {data}.")
    check_targets(deployment, output)
    expected = Expectations(deployment.settings.limits.for_records(), known=columns.names)
    context = Context(expected=expected, formats=deployment.formats)
    read = 0
    with contextlib.closing(FileSink(output)) as sink:
        sink.open(context, None)
        for chunk in chunks_of(file_source(data, **options), context):
            if not read:
                warn_of_lacking(columns.types_in_use, chunk.records.fields)
            for role, result, *_ in pipeline.predict(chunk, deployment.extras, read):
                if role == "predictions":
                    sink.write(result)
                else:
                    for letter in result.dicts():
                        log.warning("Rejected %s: %s", letter["position"], letter["reason"])
            read += len(chunk)
        sink.prepare()
