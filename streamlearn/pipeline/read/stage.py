"""Runs the read stage, and stops a stream whose input is wrong as a whole."""

import copy
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags
from streamlearn.columnar.steps import Counts
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.read.actions import ActionReader
from streamlearn.pipeline.read.classes import TOO_MANY
from streamlearn.pipeline.read.filter import Filter
from streamlearn.pipeline.read.reader import Reader, ReaderState
from streamlearn.pipeline.read.repeats import Repeats
from streamlearn.pipeline.read.rows import Rows
from streamlearn.pipeline.recent_digests import RecentDigestsState

log = logging.getLogger("streamlearn")
_EARLY_RECORDS = 1000
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PARTICULARS = re.compile(rf"(?:column|field) {_QUOTED}|(?<!\w)({_QUOTED})|( at character \d+)")
_MOST_REASONS = 100
_LONGEST_REASON = 500
_OTHERS = "other reasons"


class Rejection(msgspec.Struct, frozen=True):
    """Reasons that differ only in the value that they quote are counted as one."""

    reason: str
    count: int
    example: str
    """The first, with its position."""


class ReadState(msgspec.Struct):
    reader: ReaderState
    repeats: RecentDigestsState
    rejections: list[Rejection]


class ReadSnapshot(msgspec.Struct, frozen=True):
    names: list[str]
    """Of every column."""
    types_in_use: dict[str, str]
    """Of the input's columns that are learned from."""
    rejections: list[Rejection]
    """The commonest first."""


class Novelties(NamedTuple):
    """What each of some rows holds that the columns and classes do not yet allow for."""

    rows: Rows
    has_new_class: Flags
    has_new_column: Flags
    has_open_column: Flags
    """One whose type may still change."""


class ReadStage:
    """Owns the column types and the classes."""

    def __init__(self, deployment: Deployment) -> None:
        settings = deployment.settings
        self.filter = Filter(deployment)
        self.reader = Reader(settings)
        self._actions = ActionReader(settings, settings.bandit) if settings.bandit else None
        self._stops_on_error = settings.on_error == "stop"
        self.repeats = Repeats(settings)
        self._rejections: dict[str, Rejection] = {}
        self._predicting_reader = self.reader
        self._copied_at: tuple[object, int, object] = None, 0, None
        self._has_rejected = False
        self._no_rows: Rows | None = None
        self._settings = settings
        self._needed_fields = tuple(deployment.needed_fields)
        self._beyond_the_classes = 0
        self._has_too_many_classes = False
        # A client is told of its own bad records, and must not be able to stop the service.
        self._judges_the_input = not settings.takes_posts

    def look_ahead(self, chunk: Chunk) -> None:
        """Settles the types from the first records, before any of them is run."""
        chunk = self._actions.opened(chunk) if self._actions else chunk
        dates = self.reader.columns.dates.read_only()
        dates.note(chunk.records, self._needed_fields)
        self.reader.first_values.look_ahead(self.filter.apply(chunk, dates), self.reader.columns)

    def run(self, chunk: Chunk, counts: Counts) -> Iterator[Rows]:
        """Consecutive parts of the chunk. Use each before asking for the next."""
        chunk = self._actions.opened(chunk) if self._actions else chunk
        dates = self.reader.columns.dates
        self.filter.note_fields(chunk, dates, counts.read)
        dates.note(chunk.records, self._needed_fields)
        earlier = None
        for rows in self.reader.read(self.filter.apply(chunk, dates)):
            counts = counts if earlier is None else earlier.counts_after(counts)
            rows = self._actions.read(rows) if self._actions else rows
            if rows.faults and self._stops_on_error:
                row, reason = next(iter(rows.faults.items()))
                yield from map(self.repeats.skip, self._first_of(rows, row))
                raise StreamlearnError(f"{rows.chunk.origin(row)}: {reason} (on_error: stop)")
            if hopeless := rows.faults and self._judges_the_input and _hopeless_after(rows, counts):
                [rows] = self._first_of(rows, hopeless)
            if rows.faults:
                self.note_rejections(rows, counts)
            yield (earlier := self.repeats.skip(rows))
            if hopeless:
                self.stop_if_all_rejected(earlier.counts_after(counts))
            if self._has_too_many_classes:
                self._stop_for_the_classes()

    def take_in(self, chunk: Chunk) -> None:
        """Only its columns and classes, from records that are accepted elsewhere."""
        self.reader.columns.dates.note(chunk.records, self._needed_fields)
        list(self.reader.read(chunk))

    def what_is_new(self, chunk: Chunk) -> Novelties:
        """Changes nothing, as the next does not."""
        scanned = self.reader.scan(chunk)
        is_open = self.reader.first_values.wanted_rows(chunk, self.reader.columns)
        return Novelties(scanned.rows, scanned.brings_class, scanned.brings_column, is_open)

    def as_far_as_known(self, chunk: Chunk) -> Rows:
        """New columns are left out, and a record with a new class is rejected."""
        reader = copy.copy(self.reader)
        reader.classes = reader.classes.without_counting()
        scanned = reader.scan(chunk)
        unknown = np.flatnonzero(scanned.brings_class).tolist()
        rows = scanned.rows.rejecting(dict.fromkeys(unknown, "the label is no class of the model"))
        return msgspec.structs.replace(rows, classes=self.reader.classes)

    def no_rows(self) -> Rows:
        """For steps that come of no record here."""
        self._no_rows = self._no_rows or self.reader.scan(Chunk.of([])).rows
        classes = self.reader.classes
        return msgspec.structs.replace(
            self._no_rows, columns=self.reader.columns, classes=classes, unnamed=classes.unnamed
        )

    def _first_of(self, rows: Rows, count: int) -> Iterator[Rows]:
        parts = self.reader.read_as_typed(rows.chunk.slice(0, count))
        return map(self._actions.read, parts) if self._actions else parts

    def peek(self, chunk: Chunk) -> Iterator[Rows]:
        """Reads every record as an event with no label, on a copy of the columns."""
        if (actions := self._actions) is None:
            return self._peek(chunk)
        return (actions.read(rows, is_asked=True) for rows in self._peek(actions.opened(chunk)))

    def check_fields(self, chunks: Iterable[Chunk]) -> None:
        """Raises ConfigError if an input that starts so lacks a field that the config reads."""
        read = 0
        for chunk in chunks:
            opened = self._actions.opened(chunk) if self._actions else chunk
            self.filter.note_fields(opened, self.reader.columns.dates, read)
            read += len(chunk)
        self.filter.finish(read)

    def _peek(self, chunk: Chunk) -> Iterator[Rows]:
        if chunk.is_label is not None:
            chunk = replace(chunk, is_label=None)
        columns = self.reader.columns
        plans, decided, classes = self._copied_at
        if (
            plans is not columns.plans
            or decided != len(columns.dates.decided)
            or classes is not self.reader.classes
        ):
            self._predicting_reader = self.reader.for_predicting()
            self._copied_at = columns.plans, len(columns.dates.decided), self.reader.classes
        if self._predicting_reader.knows(chunk.records.fields):
            return self._predicting_reader.read_as_typed(chunk)
        # New fields change the copy, so it is thrown away.
        reader = self.reader.for_predicting()
        reader.columns.is_temporary = True
        return reader.read(chunk)

    def note_rejections(self, rows: Rows, counts: Counts) -> None:
        row, reason = next(iter(rows.faults.items()))
        log.warning("Rejected %s: %s", rows.chunk.origin(row), reason)
        for row in (row for row, fault in rows.faults.items() if TOO_MANY in fault):
            self._beyond_the_classes += 1
            most = max(_EARLY_RECORDS, (counts.read + row + 1) // 2)
            self._has_too_many_classes |= self._beyond_the_classes >= most
        for row, fault in rows.faults.items():
            self._count_rejection(rows, row, fault)
        self._has_rejected = True

    def _count_rejection(self, rows: Rows, row: int, fault: str) -> None:
        reason = _PARTICULARS.sub(_without_value, fault)[:_LONGEST_REASON]
        if reason not in self._rejections and len(self._rejections) >= _MOST_REASONS:
            reason = _OTHERS
        earlier = self._rejections.get(reason) or Rejection(
            reason, 0, f"{rows.chunk.origin(row)}: {fault[:_LONGEST_REASON]}"
        )
        self._rejections[reason] = Rejection(reason, earlier.count + 1, earlier.example)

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
            commonest = self.snapshot().rejections[0]
            raise StreamlearnError(
                f"Every record so far was rejected ({counts.rejected}). The commonest "
                f"reason ({commonest.count} times), as at {commonest.example}"
            )

    def snapshot(self) -> ReadSnapshot:
        columns = self.reader.columns
        types = dict(zip(columns.names, columns.types, strict=True))
        return ReadSnapshot(
            list(columns.names),
            {name: types[name] for name in columns.in_use()},
            sorted(self._rejections.values(), key=lambda rejection: -rejection.count),
        )

    def get_state(self) -> ReadState:
        return ReadState(
            self.reader.get_state(), self.repeats.get_state(), list(self._rejections.values())
        )

    def set_state(self, state: ReadState, is_same_stream: bool) -> None:
        self.reader.set_state(state.reader)
        if is_same_stream:
            self.repeats.set_state(state.repeats)
            self._rejections = {rejection.reason: rejection for rejection in state.rejections}


def _without_value(match: re.Match[str]) -> str:
    value, place = match.groups()
    return "'…'" if value else "" if place else match[0]


def _hopeless_after(rows: Rows, counts: Counts) -> int | None:
    """How many of these rows complete the stream's opening run of rejections, if they do."""
    if counts.predicted or counts.joined:
        return None
    missing = max(1, _EARLY_RECORDS - counts.rejected)
    if len(rows.faults) < missing:
        return None
    count = list(rows.faults)[missing - 1] + 1
    return None if (rows.is_event | rows.is_label)[:count].any() else count
