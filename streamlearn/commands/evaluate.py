"""Train and test accuracy over shuffled splits of a finite data set."""

from dataclasses import dataclass, replace

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.commands.data_files import chunks_of
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionOptions
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.pipeline.labelled_rows import LabelledRows
from streamlearn.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Protocol:
    holdout: float = 0.2
    epochs: int = 1
    target_accuracy: float | None = None
    limit: int | None = None
    seed: int = 0
    repeats: int = 1
    shuffle: bool = True
    drop_missing: bool = False


def evaluate(deployment: Deployment, protocol: Protocol) -> JsonObject:
    """Each learner's accuracy (or a regression's error) on each side, with its spread."""
    settings = deployment.settings
    source = deployment.sources()["source"][1]
    if source.needs_state or settings.label.join or getattr(source, "follow", False):
        raise ConfigError("`evaluate` needs a labelled file or data set that has an end.")
    if not settings.task.is_supervised:
        raise ConfigError("`evaluate` trains on labels, and `task: anomaly` does not. Use `run`.")
    if settings.task.has_actions:
        raise ConfigError("A bandit is judged as it learns. Use `run`, with bandit.simulate.")
    if any(getattr(factory.build(), "keys", ()) is not None for factory in deployment.transforms):
        raise ConfigError(
            "`evaluate` shuffles rows, which would spoil the windows. Use `run`, with label.delay."
        )
    if deployment.tables or settings.decide:
        raise ConfigError("`evaluate` shuffles rows, so it has no tables or decisions. Use `run`.")
    undelayed = settings.label.model_copy(update={"delay": None})
    deployment = replace(deployment, settings=settings.model_copy(update={"label": undelayed}))
    context = Context(
        deployment.folder, expected=deployment.expectations(), formats=deployment.formats
    )
    data = LabelledRows(
        deployment, list(chunks_of(source, context, protocol.limit)), protocol.drop_missing
    )
    test_size = round(len(data.labels) * protocol.holdout)
    if not 0 < test_size < len(data.labels):
        raise ConfigError(
            f"{len(data.labels)} usable rows are too few to hold out {protocol.holdout}."
        )
    random = np.random.default_rng(protocol.seed)
    runs = []
    for _ in range(protocol.repeats):
        order = (
            random.permutation(len(data.labels))
            if protocol.shuffle
            else np.arange(len(data.labels))
        )
        runs.append(_trial(data, order[:-test_size], order[-test_size:], protocol))
    return {
        "metric": settings.task.headline_metric,
        "train_rows": len(data.labels) - test_size,
        "test_rows": test_size,
        "repeats": protocol.repeats,
        "learners": {
            name: {key: _spread([run[name][key] for run in runs]) for key in figures}
            for name, figures in runs[0].items()
        },
    }


def _spread(values: list[float]) -> dict[str, float]:
    points = np.percentile(values, [50, 5, 95, 0, 100]).tolist()
    spread = dict(zip(("median", "p5", "p95", "min", "max"), points, strict=True))
    return spread | {"mean": float(np.mean(values)), "std": float(np.std(values))}


def _trial(
    data: LabelledRows, train: Ints, test: Ints, protocol: Protocol
) -> dict[str, dict[str, float]]:
    pipeline = data.new_pipeline()
    results: dict[str, dict[str, float]] = {}
    for epoch in range(1, protocol.epochs + 1):
        list(pipeline.process(data.chunk.take(train)))
        if epoch < protocol.epochs and protocol.target_accuracy is None:
            continue
        on_train = _scores(data, pipeline, train)
        on_test = _scores(data, pipeline, test)
        for name in on_train.keys() - results.keys():
            if epoch == protocol.epochs or on_train[name] >= (protocol.target_accuracy or 0):
                results[name] = {"train": on_train[name], "test": on_test[name], "epochs": epoch}
        if len(results) == len(on_train):
            break
    return {name: results[name] for name in pipeline.names}


def _scores(data: LabelledRows, pipeline: Pipeline, rows: Ints) -> dict[str, float]:
    [(_, output, *_)] = pipeline.predict(data.chunk.take(rows), PredictionOptions(learners="all"))
    by_learner: Json = (output.columns or {})["learners"]
    predicted = {name: columns["prediction"] for name, columns in by_learner.items()}
    labels = data.labels[rows]
    task = pipeline.deployment.settings.task
    if task.has_classes:
        return {name: float(np.mean(column.index == labels)) for name, column in predicted.items()}
    metric = task.headline_metric
    power = 0.5 if metric == "rmse" else 1
    return {
        name: float(np.nanmean(task.losses(metric, labels, column)) ** power)
        for name, column in predicted.items()
    }
