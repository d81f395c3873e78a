"""The read stage: from a chunk of parsed records to typed rows."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.features.schema.classes import TOO_MANY
from streamlearn.features.schema.reader import Reader
from streamlearn.features.schema.rows import Rows
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.filter import Filter
from streamlearn.pipeline.rejections import Rejections
from streamlearn.pipeline.repeats import Repeats

log = logging.getLogger("streamlearn")
_EARLY_RECORDS = 1000


class ReadStage:
    """Owns the column types and the classes. Stops a stream whose input is wrong as a whole."""

    def __init__(self, deployment: Deployment) -> None:
        settings = deployment.settings
        self.filter = Filter(deployment)
        self.reader = Reader(settings)
        self._stops_on_error = settings.on_error == "stop"
        self.repeats = Repeats(settings)
        self.rejections = Rejections()
        self._has_rejected = False
        self._settings = settings
        self._needed_fields = deployment.needed_fields
        self._beyond_the_classes = 0
        self._has_too_many_classes = False
        # A client is told of its own bad records, and must not be able to stop the service.
        self._judges_the_input = not settings.takes_posts

    def look_ahead(self, chunk: Chunk) -> None:
        """Settles the types from the first records, before any of them is run."""
        dates = self.reader.columns.dates.for_questions()
        dates.note(chunk.records, self._needed_fields)
        self.reader.first_values.look_ahead(self.filter.apply(chunk, dates), self.reader.columns)

    def run(self, chunk: Chunk, counts: Counts) -> Iterator[Rows]:
        """Consecutive parts of the chunk. Use each before asking for the next."""
        self.filter.note_fields(chunk, counts.read)
        dates = self.reader.columns.dates
        dates.note(chunk.records, self._needed_fields)
        for rows in self.reader.read(self.filter.apply(chunk, dates)):
            if rows.faults and self._stops_on_error:
                row, reason = next(iter(rows.faults.items()))
                yield from map(
                    self.repeats.skip, self.reader.read_as_typed(rows.chunk.slice(0, row))
                )
                raise StreamlearnError(f"{rows.chunk.origin(row)}: {reason} (on_error: stop)")
            if hopeless := self._judges_the_input and _hopeless_after(rows, counts):
                [rows] = self.reader.read_as_typed(rows.chunk.slice(0, hopeless))
            if rows.faults:
                self._note_rejections(rows, counts)
            yield (rows := self.repeats.skip(rows))
            counts = counts.after(rows, len(rows))
            if hopeless:
                self.stop_if_all_rejected(counts)
            if self._has_too_many_classes:
                self._stop_for_the_classes()

    def peek(self, chunk: Chunk) -> Iterator[Rows]:
        """Reads every record as an event with no label, on a copy of the columns."""
        return self.reader.for_questions().read(replace(chunk, is_label=None))

    def _note_rejections(self, rows: Rows, counts: Counts) -> None:
        row, reason = next(iter(rows.faults.items()))
        log.warning("Rejected %s: %s", rows.chunk.origin(row), reason)
        for row in (row for row, fault in rows.faults.items() if TOO_MANY in fault):
            self._beyond_the_classes += 1
            most = max(_EARLY_RECORDS, (counts.read + row + 1) // 2)
            self._has_too_many_classes |= self._beyond_the_classes >= most
        self.rejections.note(rows)
        self._has_rejected = True

    def stop_if_labels_are_not_classes(self, counts: Counts) -> None:
        """At the end of the input."""
        self.reader.classes.stop_if_positive_is_no_class()
        if self._beyond_the_classes >= max(1, counts.read // 2):
            self._stop_for_the_classes()

    def _stop_for_the_classes(self) -> None:
        if self._judges_the_input:
            raise StreamlearnError(
                f"Most records are rejected, because the label {self._settings.label.column!r} has "
                f"over {self._settings.limits.classes} different values. If it is an id, choose "
                "another column; if a number, set `task: regression`; or else raise limits.classes."
            )

    def stop_if_all_rejected(self, counts: Counts) -> None:
        if self._has_rejected and not counts.predicted and not counts.joined:
            commonest = self.rejections.commonest()[0]
            raise StreamlearnError(
                f"Every record so far was rejected ({counts.rejected}). The commonest "
                f"reason ({commonest.count} times), as at {commonest.example}"
            )


def _hopeless_after(rows: Rows, counts: Counts) -> int | None:
    """How many of these rows complete the stream's opening run of rejections, if they do."""
    if not rows.faults or counts.predicted or counts.joined:
        return None
    missing = max(1, _EARLY_RECORDS - counts.rejected)
    if len(rows.faults) < missing:
        return None
    count = list(rows.faults)[missing - 1] + 1
    return None if (rows.is_event | rows.is_label)[:count].any() else count
