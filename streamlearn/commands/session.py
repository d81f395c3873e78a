"""A pipeline that is fed by hand, for notebooks and tests."""

import itertools
import logging
import os
import time
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.export import write_model
from streamlearn.commands.frames import Records, like, records_in
from streamlearn.config.loader import Config, deploy, document_of, state_of
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.description import Description
from streamlearn.contracts.errors import ConfigError
from streamlearn.pipeline import analysis
from streamlearn.pipeline.pipeline import Addressed, Outputs, Pipeline
from streamlearn.runtime import logs
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.state import compatibility
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.rollback import carry_out, pending_request
from streamlearn.state.saved import Checkpoint, Rollback, opened
from streamlearn.text.wording import suggest
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")


class Session:
    """Takes a config, but leaves its source, sinks and server out, and warns that it does.

    It reads the tables that are finished files. Others get their rows from `push_rows`.

    With `resume`, it starts from the newest checkpoint in the config's `state`, if there is one.
    Or `resume` is the path of a state, which then must have one.

    >>> session = Session({"label": "y", "learners": ["winnow"]})
    >>> _ = session.push([{"color": "red", "y": "stop"}, {"color": "green", "y": "go"}] * 5)
    >>> session.predict({"color": "green"})[0]["prediction"]
    'go'
    """

    def __init__(self, config: Config, resume: bool | str | os.PathLike[str] = False) -> None:
        self._document = document_of(config)
        self._deployment = deploy(self._document, connected=False)
        self._pipeline = Pipeline(self._deployment, ("predictions", "metrics"))
        self._limits = self._deployment.settings.limits.for_records()
        self._limited_warnings = logs.Limited()
        self._states: dict[str, Checkpoints] = {}
        self._rollback = Rollback()
        _warn_of_unused(self._document.tree, resumes=bool(resume))
        if resume:
            self._resume(None if resume is True else resume)
        self._has_lent_models = False
        self._given: Records = []
        self._first = 0
        """Of the latest call's events, among the records that it was given."""
        self.rejected: list[JsonObject] = []
        """The dead letters of the latest call."""
        self.metrics: list[JsonObject] = []
        """The metrics records of the latest call."""
        self._tables = self._table_feed() if self._deployment.tables else None
        if self._tables:
            self._collect(self._table_rows_for(Chunk.of([]), self._tables))

    def _table_feed(self) -> TableFeed:
        deployment = self._deployment
        context = Context(deployment.folder, formats=deployment.formats)
        feed = TableFeed(self._pipeline, context, EventTimes(deployment.settings))
        for name, reader in feed.readers.items():
            if reader.build and not reader.config.is_snapshot:
                reader.build = None
                log.warning("A Session does not read tables.%s.source. Use `push_rows`.", name)
        weakref.finalize(self, feed.close)
        return feed

    def _table_rows_for(self, chunk: Chunk, tables: TableFeed) -> Outputs:
        tables.read(chunk, is_idle=not chunk)
        tables.take()
        if letters := tables.take_dead_letters():
            yield Addressed("dead_letters", letters)

    def push_rows(self, table: str, records: Iterable[object]) -> None:
        """Add rows to a table: a dict, dicts or a data frame. `"__deleted": True` deletes one."""
        if self._tables is None or table not in self._tables.readers:
            raise ConfigError(
                f"There is no table {table!r}. {suggest(table, self._deployment.tables)}"
            )
        if self._tables.readers[table].build:
            raise ConfigError(f"The table {table!r} is read from its file. Leave its `source` out.")
        self._tables.post(table, records_in(records))
        self._collect(self._table_rows_for(Chunk.of([]), self._tables))

    def push(self, records: Iterable[object]) -> Records:
        """Predict, then learn from, a dict, dicts or a data frame.

        Returns the predictions: a frame of the same kind for a frame, and otherwise dicts.
        """
        rows = records_in(records)
        first = self._pipeline.counts.read
        size = self._deployment.settings.batch.size
        batches = [rows[at : at + size] for at in range(0, len(rows), size)]
        outputs = itertools.chain.from_iterable(map(self._process, batches))
        return self._predictions(records, outputs, first)

    def predict(self, records: Iterable[object]) -> Records:
        """Like `push`, but nothing is learned or counted."""
        chunk = self._chunk(records_in(records))
        return self._predictions(records, self._pipeline.predict(chunk, self._deployment.extras), 0)

    def _predictions(self, given: Records, outputs: Outputs, first: int) -> Records:
        self._given, self._first = given, first
        self._pipeline.seen = []
        return like(given, self._collect(outputs), self._places())

    def _places(self) -> Iterator[int]:
        """Which of the records last given were predicted."""
        for _, steps, *_ in self._pipeline.seen or ():
            first = steps.before.read - self._first
            yield from (first + steps.row[steps.predicted_steps]).tolist()

    def features(self) -> Records:
        """What the learners were given for each prediction of the latest `push` or `predict`.

        Those are the typed columns and the derived ones, before any scaling or binning.
        """
        rows = [row for seen in self._pipeline.seen or () for row in analysis.feature_values(seen)]
        return like(self._given, rows, self._places())

    def importances(self, by: Literal["column", "input"] = "column") -> dict[str, float]:
        """Each column's share of what moves the champion's answers, the largest first.

        It is measured with the present model, on about the last 20,000 events of the latest `push`
        or `predict`. By `input`, a derived column's share goes to the fields that it comes of.
        """
        if by not in ("column", "input"):
            raise ValueError(f"`by` must be 'column' or 'input', not {by!r}")
        shares = analysis.importances(self._pipeline, self._pipeline.seen or ())
        if by == "input":
            shares = analysis.by_input(self._pipeline, shares)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def curves(self) -> list[JsonObject]:
        """The dashboard's points, each with a `metric`, `name`, `events`, `time` and `value`."""
        return analysis.points_of(self._pipeline.curves())

    def save(self, path: str | os.PathLike[str] | None = None) -> None:
        """Write a checkpoint, by default to the config's `state`. `--from-state` can use it too."""
        checkpoints = self._checkpoints(path)
        newest = checkpoints.load()
        if checkpoints.partitions() or (newest and "source.type" in newest["config"]["stream"]):
            raise ConfigError(
                f"{checkpoints.location} holds the state of a run, whose place in its source would "
                "be lost. Save to another path."
            )
        config = compatibility.fingerprint(self._deployment)
        state = Checkpoint(time.time(), config, self._pipeline.get_state(), rollback=self._rollback)
        checkpoints.save(checkpoints.draft(state), checkpoints.next_name(checkpoints.names(), 0))
        checkpoints.thin(spared=[self._rollback.undo] if self._rollback.undo else [])

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write the champion as one file, which `streamlearn.load` opens."""
        write_model(self._pipeline, self._document, Path(file))

    def _resume(self, path: str | os.PathLike[str] | None) -> None:
        checkpoints = self._checkpoints(path)
        checkpoints.check_layout(has_partitions=False)
        stored = checkpoints.load()
        if stored is None and path is not None:
            raise ConfigError(f"There is no checkpoint in {checkpoints.location}.")
        if stored is None:
            return
        saved = opened(stored, Checkpoint, self._deployment)
        saved.config.stream = {
            key: value for key, value in saved.config.stream.items() if "source." not in key
        }
        compatibility.restore(saved, self._pipeline, checkpoints.location)
        self._pipeline.open()
        self._rollback = saved.rollback
        if request := pending_request(checkpoints, self._rollback):
            self._rollback = Rollback(request.number, checkpoints.names()[0], request.checkpoint)
            carry_out(request, self._pipeline, self._rollback.undo)

    def _checkpoints(self, path: str | os.PathLike[str] | None) -> Checkpoints:
        state = state_of(self._document)
        if path is not None:
            elsewhere = state_of(document_of({"state": os.fspath(path)}))
            assert elsewhere
            state = state.model_copy(update={"path": elsewhere.path}) if state else elsewhere
        if state is None:
            raise ConfigError("The config has no `state`, so give a path.")
        # One object for a place, since it knows which of the state's parts are already there.
        return self._states.setdefault(str(state.path), Checkpoints.of(state))

    def summary(self) -> JsonObject:
        return self._pipeline.summary()

    def describe(self, top: int = 10) -> dict[str, Description]:
        """Each learner's strongest weights or rules."""
        return self._pipeline.describe(top)

    @property
    def learners(self) -> dict[str, Any]:
        """The live estimators, by name."""
        self._has_lent_models = True
        return self._pipeline.models()

    def _process(self, rows: list[Json]) -> Outputs:
        chunk = self._chunk(rows)
        outputs = self._pipeline.process(chunk)
        return (
            itertools.chain(self._table_rows_for(chunk, self._tables), outputs)
            if self._tables
            else outputs
        )

    def _chunk(self, rows: list[Json]) -> Chunk:
        return Chunk.of(rows, limits=self._limits, first=self._pipeline.counts.read)

    def _collect(self, outputs: Iterable[Addressed]) -> list[JsonObject]:
        by_role: dict[str, list[JsonObject]] = {
            "predictions": [],
            "metrics": [],
            "dead_letters": [],
        }
        # The caller may have changed a live model since it was last copied.
        if self._has_lent_models:
            self._pipeline.forget_copies()
        with self._limited_warnings:
            for addressed in outputs:
                by_role[addressed.role] += addressed.output.dicts()
        self.rejected = by_role["dead_letters"]
        self.metrics = by_role["metrics"]
        return by_role["predictions"]


def _warn_of_unused(tree: JsonObject, resumes: bool) -> None:
    unused = [key for key in ("source", "http", "guarantee", "scale") if tree.get(key) is not None]
    sinks = tree.get("sinks") or {}
    # A predictions sink with no type only says what a prediction holds.
    unused += [
        f"sinks.{role}"
        for role, sink in sinks.items()
        if sink is not None and (role != "predictions" or "type" in sink)
    ]
    label = tree.get("label")
    if isinstance(label, dict) and (label.get("join") or {}).get("source"):
        unused.append("label.join.source")
    if unused:
        log.warning("A Session does not use these parts of the config: %s.", ", ".join(unused))
    if tree.get("state") is not None and not resumes:
        log.warning("A Session uses `state` only with `resume=True`, and in `save()`.")
