"""A pipeline that is fed by hand, for notebooks and tests."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamlearn.api import logs
from streamlearn.contracts.delivery import Chunk
from streamlearn.contracts.description import Description
from streamlearn.engine.pipeline import Outputs, Pipeline
from streamlearn.host.loading import Config, load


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
        self.rejected: list[dict[str, Any]] = []
        """The dead letters of the latest call."""
        self.metrics: list[dict[str, Any]] = []
        """The metrics records of the latest call."""

    def push(self, records: Any) -> list[dict[str, Any]]:
        """Predict, then learn from, a dict, dicts or a data frame. Returns the predictions."""
        rows, size = _rows(records), self._deployment.settings.batch.size
        chunks = (self._chunk(rows[at : at + size]) for at in range(0, len(rows), size))
        return self._collect(output for chunk in chunks for output in self._pipeline.process(chunk))

    def predict(self, records: Any) -> list[dict[str, Any]]:
        """Like `push`, but nothing is learned or counted."""
        chunk = self._chunk(_rows(records))
        return self._collect(self._pipeline.ask(chunk, self._deployment.extras))

    def summary(self) -> dict[str, Any]:
        return self._pipeline.summary()

    def describe(self, top: int = 10) -> dict[str, Description]:
        """Each learner's strongest weights or rules."""
        return self._pipeline.describe(top)

    @property
    def learners(self) -> dict[str, Any]:
        """The live estimators, by name."""
        return {seat.name: seat.learner for seat in self._pipeline.panel.seats}

    def _chunk(self, rows: list[Any]) -> Chunk:
        read, limits = self._pipeline.ledger.counts["read"], self._deployment.settings.limits
        origins = [f"record {read + row}" for row in range(len(rows))]
        return Chunk.of(rows, None, origins, limits.for_records())

    def _collect(self, outputs: Outputs) -> list[dict[str, Any]]:
        found: dict[str, list[dict[str, Any]]] = {
            "predictions": [],
            "metrics": [],
            "dead_letters": [],
        }
        with logs.limited():
            for role, output in outputs:
                found[role] += output.dicts()
        self.rejected, self.metrics = found["dead_letters"], found["metrics"]
        return found["predictions"]


def _rows(records: Iterable[Any]) -> list[Any]:
    if isinstance(records, Mapping):
        return [records]
    # The data frames of polars, pyarrow and pandas, none of which need be installed.
    for method, arguments in (("to_dicts", ()), ("to_pylist", ()), ("to_dict", ("records",))):
        if hasattr(records, method):
            return list(getattr(records, method)(*arguments))
    return list(records)
