"""A pipeline that is fed by hand, for notebooks and tests."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.loader import Config, load
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.description import Description
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.runtime import logs


class Session:
    """Takes a config, but leaves its source, sinks, state and server out.

    >>> session = Session({"label": "y", "learners": ["winnow"]})
    >>> _ = session.push([{"color": "red", "y": "stop"}, {"color": "green", "y": "go"}] * 5)
    >>> session.predict({"color": "green"})[0]["prediction"]
    'go'
    """

    def __init__(self, config: Config) -> None:
        self._deployment = load(config, connected=False)
        self._pipeline = Pipeline(self._deployment, ("predictions", "metrics"))
        self._has_lent_models = False
        self.rejected: list[JsonObject] = []
        """The dead letters of the latest call."""
        self.metrics: list[JsonObject] = []
        """The metrics records of the latest call."""

    def push(self, records: Iterable[object]) -> list[JsonObject]:
        """Predict, then learn from, a dict, dicts or a data frame. Returns the predictions."""
        rows = _rows(records)
        size = self._deployment.settings.batch.size
        chunks = (self._chunk(rows[at : at + size]) for at in range(0, len(rows), size))
        return self._collect(output for chunk in chunks for output in self._pipeline.process(chunk))

    def predict(self, records: Iterable[object]) -> list[JsonObject]:
        """Like `push`, but nothing is learned or counted."""
        chunk = self._chunk(_rows(records))
        return self._collect(self._pipeline.ask(chunk, self._deployment.extras))

    def summary(self) -> JsonObject:
        return self._pipeline.summary()

    def describe(self, top: int = 10) -> dict[str, Description]:
        """Each learner's strongest weights or rules."""
        return self._pipeline.describe(top)

    @property
    def learners(self) -> dict[str, Any]:
        """The live estimators, by name."""
        self._has_lent_models = True
        return {name: learner.model for name, learner in self._pipeline.learn.learners.items()}

    def _chunk(self, rows: list[Json]) -> Chunk:
        read = self._pipeline.counts.read
        limits = self._deployment.settings.limits
        origins = [f"record {read + row}" for row in range(len(rows))]
        return Chunk.of(rows, None, origins, limits.for_records())

    def _collect(self, outputs: Outputs) -> list[JsonObject]:
        found: dict[str, list[JsonObject]] = {
            "predictions": [],
            "metrics": [],
            "dead_letters": [],
        }
        # The caller may have changed a live model since it was last copied.
        for learner in self._pipeline.learn.learners.values() if self._has_lent_models else ():
            learner.forget_copies()
        with logs.limited():
            for role, output in outputs:
                found[role] += output.dicts()
        self.rejected = found["dead_letters"]
        self.metrics = found["metrics"]
        return found["predictions"]


def _rows(records: Iterable[object]) -> list[Json]:
    if isinstance(records, Mapping):
        return [records]
    # The data frames of polars, pyarrow and pandas, none of which need be installed.
    for method, arguments in (("to_dicts", ()), ("to_pylist", ()), ("to_dict", ("records",))):
        if hasattr(records, method):
            return list(getattr(records, method)(*arguments))
    return list(records)
