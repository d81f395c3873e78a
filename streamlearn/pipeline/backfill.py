"""Fills the transforms that are new at a restart, from the stream's history."""

import logging
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import numpy as np

from streamlearn.columnar.table import NO_ROWS
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.transform import BatchTransform
from streamlearn.pipeline.answers import answer_layout
from streamlearn.pipeline.pipeline import Pipeline

log = logging.getLogger("streamlearn")

# Enough for their median to pass over wrong times.
_FIRST_TIMES = 5


class Backfill:
    """Runs the stages up to derive, in a pipeline of its own. Nothing is predicted or learned."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._target = pipeline
        deployment = pipeline.deployment
        transforms = pipeline.derive.needed_for_unfilled()
        uses = [getattr(factory.build(), "uses_table", None) for factory in transforms]
        tables = {use.name: deployment.tables[use.name] for use in uses if use}
        settings = deployment.settings.model_copy(update={"decide": None, "on_error": "reject"})
        alone = replace(
            deployment,
            settings=settings,
            transforms=transforms,
            tables=tables,
            action_transforms=(),
        )
        self.pipeline = Pipeline(alone, ())
        self.pipeline.read.reader.set_state(pipeline.read.reader.get_state())
        self.pipeline.read.reader.first_values.close()
        self.tables_to_read = [name for name in tables if self._must_be_read(name)]
        """The others stand as they do now."""
        for name, table in self.pipeline.derive.tables.items():
            table.set_state(pipeline.derive.tables[name].get_state())
            if name in self.tables_to_read:
                table.start_over()
        self.pipeline.derive.declare(self.pipeline.columns)
        self._first_times: list[float] = []

    @staticmethod
    def is_needed_by(pipeline: Pipeline) -> bool:
        return bool(pipeline.derive.unfilled)

    def fills_a_window_over(self, table: str) -> bool:
        derive = self._target.derive
        return not set(derive.unfilled).isdisjoint(derive.windows_over(table))

    def _must_be_read(self, table: str) -> bool:
        config = self._target.deployment.tables[table]
        return not config.is_posted and bool(config.settings.time or self._has_windows(table))

    def _has_windows(self, table: str) -> bool:
        return bool(self.pipeline.derive.windows_over(table))

    def take_in(self, chunk: Chunk) -> None:
        pipeline = self.pipeline
        for rows in pipeline.read.run(chunk, pipeline.counts):
            if len(self._first_times) < _FIRST_TIMES:
                times = rows.times[rows.is_event]
                self._first_times += times[~np.isnan(times)][:_FIRST_TIMES].tolist()
            for steps in pipeline.schedule.run(rows, pipeline.counts, is_last=False):
                _, additions = pipeline.derive.run(rows, steps)
                # Only the notes need to wait.
                no_values = NO_ROWS._replace(indptr=np.zeros(steps.size + 1, np.int64))
                pipeline.schedule.hold(
                    msgspec.structs.replace(steps, table=no_values),
                    additions.notes,
                    np.zeros((0, steps.size)),
                    answer_layout((), 0),
                )
            pipeline.counts = rows.counts_after(pipeline.counts)
        pipeline.derive.take_rows_before(pipeline.counts.read)

    def hand_over(self, is_in_same_order: bool) -> None:
        """The history has ended. Those that it had nothing for are left unfilled."""
        target, derive = self._target, self._target.derive
        note_columns = []
        for identity in list(derive.unfilled):
            transform = self.pipeline.derive.transforms[identity]
            use = transform.uses_table if isinstance(transform, BatchTransform) else None
            if not (use.name in self.tables_to_read if use else self.pipeline.counts.predicted):
                continue
            derive.transforms[identity] = transform
            derive.unfilled.remove(identity)
            history = f"the table {use.name}" if use else self._history_in_words()
            log.info(
                "%s is new or changed, and is filled from %s.", derive.place_of(identity), history
            )
            if transform.learns_from_labels:
                note_columns.append(target.columns.derived[f"\0{identity}"])
                self._warn_of_hidden_outcomes(derive.place_of(identity))
        if note_columns:
            target.schedule.add_notes(self.pipeline.schedule, note_columns, is_in_same_order)

    def _history_in_words(self) -> str:
        events = f"{self.pipeline.counts.predicted:,} earlier events"
        times = sorted(self._first_times[:_FIRST_TIMES])
        if not times or not 0 <= (first := times[len(times) // 2]) < 1e11:
            return events
        return f"{events}, back to {datetime.fromtimestamp(first, UTC):%Y-%m-%d %H:%M} UTC"

    def _warn_of_hidden_outcomes(self, place: str) -> None:
        decide = self._target.deployment.settings.decide
        if decide and decide.hides_outcome:
            log.warning(
                "The history does not say which events had their outcomes hidden, so %s counts "
                "their labels too, until they leave it.",
                place,
            )
