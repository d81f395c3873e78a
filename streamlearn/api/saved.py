"""Uses a saved model without changing it."""

import contextlib
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from streamlearn.api.reading import chunks_of, file_source
from streamlearn.connectors.files.sink import FileSink
from streamlearn.contracts.delivery import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.formats import Expectations
from streamlearn.engine import compatibility
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.pipeline import Pipeline
from streamlearn.engine.store import Store
from streamlearn.evaluation.totals import add_up

log = logging.getLogger("streamlearn")


def saved_pipelines(deployment: Deployment) -> dict[int | None, Pipeline]:
    """The pipeline in the newest checkpoint; with `per_partition`, each partition's."""
    if deployment.settings.state is None:
        raise ConfigError("The config saves no model. Add `state: {path: state}`, and run it.")
    root, pipelines = Store(deployment.settings.state.path), {}
    stores: dict[int | None, Store] = {None: root, **root.partitions()}  # type: ignore[dict-item]
    for partition, store in stores.items():
        if saved := store.load():
            pipelines[partition] = Pipeline(deployment, ("predictions",), partition)
            compatibility.restore(saved, pipelines[partition], store.folder)
    if not pipelines:
        raise ConfigError(f"There is no checkpoint in {root.folder} yet. Run the config first.")
    return pipelines


def inspection(pipelines: dict[int | None, Pipeline], top: int) -> dict[str, Any]:
    """The summary, with each model's description under `models`."""
    return add_up(
        {
            partition: pipeline.summary()
            | {"models": {name: asdict(found) for name, found in pipeline.describe(top).items()}}
            for partition, pipeline in pipelines.items()
        }
    )


def score_file(pipeline: Pipeline, data: Path, output: Path, **options: Any) -> None:
    """Writes a prediction for each record, and logs each rejection."""
    deployment, columns = pipeline.deployment, pipeline.reader.columns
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
