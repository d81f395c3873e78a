"""Uses a saved model without changing it."""

import contextlib
import logging
from dataclasses import asdict
from pathlib import Path

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.data_files import chunks_of, file_source
from streamlearn.config.deployment import Deployment
from streamlearn.connectors.files.sink import FileSink
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.evaluation.totals import add_up
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state import compatibility
from streamlearn.state.checkpoints import Checkpoints

log = logging.getLogger("streamlearn")


def saved_pipelines(deployment: Deployment) -> dict[int | None, Pipeline]:
    """The pipeline in the newest checkpoint; with `per_partition`, each partition's."""
    if deployment.settings.state is None:
        raise ConfigError("The config saves no model. Add `state: {path: state}`, and run it.")
    root = Checkpoints.in_folder(deployment.settings.state.path)
    pipelines = {}
    stores: dict[int | None, Checkpoints] = {None: root}
    stores.update(root.partitions().items())
    for partition, store in stores.items():
        if saved := store.load():
            pipelines[partition] = Pipeline(deployment, ("predictions",), partition)
            compatibility.restore(saved, pipelines[partition], store.location)
    if not pipelines:
        raise ConfigError(f"There is no checkpoint in {root.location} yet. Run the config first.")
    return pipelines


def inspection(pipelines: dict[int | None, Pipeline], top: int) -> JsonObject:
    """The summary, with each model's description under `models`."""
    return add_up(
        {
            partition: pipeline.summary()
            | {"models": {name: asdict(found) for name, found in pipeline.describe(top).items()}}
            for partition, pipeline in pipelines.items()
        }
    )


def score_file(pipeline: Pipeline, data: Path, output: Path, **options: Json) -> None:
    """Writes a prediction for each record, and logs each rejection."""
    deployment = pipeline.deployment
    columns = pipeline.columns
    if str(output) != "-" and output.resolve() == data.resolve():
        raise ConfigError(f"--output would overwrite the input, {data}.")
    expected = Expectations(deployment.settings.limits.for_records(), known=columns.names)
    context = Context(expected=expected, formats=deployment.formats)
    read = 0
    with contextlib.closing(FileSink(output)) as sink:
        sink.open(context, None)
        for chunk in chunks_of(file_source(data, **options), context):
            if not read:
                compatibility.warn_of_lacking(columns.in_use(), chunk.records.fields)
            for role, result in pipeline.ask(chunk, deployment.extras, read):
                if role == "predictions":
                    sink.write(result)
                else:
                    for letter in result.dicts():
                        log.warning("Rejected %s: %s", letter["position"], letter["reason"])
            read += len(chunk)
        sink.prepare()
