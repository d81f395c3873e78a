"""Train and test accuracy over shuffled splits of a finite data set."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Floats, Ints, row_of_cells
from streamlearn.columnar.records import Records
from streamlearn.commands.data_files import chunks_of
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionKeys
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.features.schema.reader import Reader
from streamlearn.pipeline.filter import Filter
from streamlearn.pipeline.pipeline import Pipeline

log = logging.getLogger("streamlearn")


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
    """Each learner's accuracy (or mean absolute error) on each side, with its spread."""
    settings = deployment.settings
    source = deployment.sources()["source"][1]
    if source.needs_state or settings.label.join or getattr(source, "follow", False):
        raise ConfigError("`evaluate` needs a labelled file or data set that has an end.")
    if settings.task == "anomaly":
        raise ConfigError("`evaluate` trains on labels, and `task: anomaly` does not. Use `run`.")
    if any(getattr(recipe.build(), "keys", ()) is not None for recipe in deployment.transforms):
        raise ConfigError(
            "`evaluate` shuffles rows, which would spoil the windows. Use `run`, with label.delay."
        )
    undelayed = settings.label.model_copy(update={"delay": None})
    deployment = replace(deployment, settings=settings.model_copy(update={"label": undelayed}))
    context = Context(
        deployment.folder, expected=deployment.expectations(), formats=deployment.formats
    )
    data = _Data(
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
        runs.append(data.trial(order[:-test_size], order[-test_size:], protocol))
    return {
        "metric": "mae" if settings.task == "regression" else "accuracy",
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


class _Data:
    """The labelled rows. Column types and classes are settled once, over all of them."""

    def __init__(self, deployment: Deployment, chunks: list[Chunk], drop_missing: bool) -> None:
        self._deployment = deployment
        self._reader = Reader(deployment.settings)
        chunks = [Filter(deployment).apply(chunk, self._reader.columns.dates) for chunk in chunks]
        if chunks:
            self._reader.first_values.look_ahead(chunks[0], self._reader.columns)
        parts = [rows for chunk in chunks or [Chunk.of([])] for rows in self._reader.read(chunk)]
        labels = np.concatenate([rows.labels for rows in parts])
        usable = np.concatenate([rows.is_event for rows in parts]) & ~np.isnan(labels)
        if drop_missing:
            filled = []
            for rows in parts:
                cells = row_of_cells(rows.table.indptr), rows.table.entry_column[rows.table.cells]
                filled.append(
                    np.bincount(np.unique(np.stack(cells), axis=1)[0], minlength=len(rows))
                )
            usable &= np.concatenate(filled) == len(self._reader.columns.in_use())
        if not usable.all():
            log.info("Left out %d rows that are bad, unlabelled or incomplete.", (~usable).sum())
        records = Records.concat([rows.chunk.records for rows in parts])
        whole = Chunk(records, None, lambda row: f"data row {row}", lambda _: b"")
        self._chunk = whole.take(np.flatnonzero(usable))
        self.labels = labels[usable]

    def trial(self, train: Ints, test: Ints, protocol: Protocol) -> dict[str, dict[str, float]]:
        pipeline = Pipeline(self._deployment, ())
        pipeline.read.reader.set_state(self._reader.get_state())
        pipeline.read.reader.first_values.close()
        # Every epoch repeats the last.
        pipeline.read.repeats.is_on = False
        pipeline.derive.declare(pipeline.columns)
        results: dict[str, dict[str, float]] = {}
        for epoch in range(1, protocol.epochs + 1):
            list(pipeline.process(self._chunk.take(train)))
            if epoch < protocol.epochs and protocol.target_accuracy is None:
                continue
            on_train = self._scores(pipeline, train)
            on_test = self._scores(pipeline, test)
            for name in on_train.keys() - results.keys():
                if epoch == protocol.epochs or on_train[name] >= (protocol.target_accuracy or 0):
                    results[name] = {
                        "train": on_train[name],
                        "test": on_test[name],
                        "epochs": epoch,
                    }
            if len(results) == len(on_train):
                break
        return {name: results[name] for name in pipeline.names}

    def _scores(self, pipeline: Pipeline, rows: Ints) -> dict[str, float]:
        [(_, output, *_)] = pipeline.ask(self._chunk.take(rows), PredictionKeys(learners="all"))
        everyone: Json = (output.columns or {})["learners"]
        labels: Floats = self.labels[rows]
        if self._deployment.settings.task == "regression":
            errors = {name: np.abs(own["prediction"] - labels) for name, own in everyone.items()}
            return {name: float(np.nanmean(error)) for name, error in errors.items()}
        return {n: float(np.mean(own["prediction"].index == labels)) for n, own in everyone.items()}
