"""A run of waiting events: in memory while it fills, and then an Arrow file that never changes."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import (
    NO_FLAGS,
    NO_FLOATS,
    NO_INTS,
    Array,
    Bytes,
    Codes,
    Flags,
    Floats,
    Ints,
    grown,
)
from streamlearn.columnar.strings import NO_STRINGS, Strings, copy_bytes
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.parts import Part, PartFolder

ROWS = 1 << 14
BYTES = 8 << 20
PART_KIND = "waiting"
NO_KEY = -1
_LAST_MOMENT = sys.float_info.max

STORED = np.dtype(
    [
        # It holds until the store's next `add`.
        ("place", "i8"),
        # Higher for a later arrival.
        ("order", "i8"),
        ("time", "f8"),
        ("count", "i8"),
        ("label", "f8"),
        # If it was found by its id, that id's key in the chunk.
        ("key", "i8"),
    ]
)
"""What the join needs to know of an entry in a store."""
NONE_STORED = np.zeros(0, STORED)


class Waiting(NamedTuple):
    """Events that wait for their labels, or labels that wait for their events, in order of arrival.

    Each has both a time and a count, so that the kind of wait can change.
    """

    id_data: Bytes
    id_offsets: Ints
    times: Floats
    """Its own, or the stream's clock at its arrival if that is later. NaN before there is one."""
    counts: Ints
    """Of the events so far."""
    labels: Floats
    """NaN where none has come."""
    content_data: Bytes
    content_offsets: Ints

    @classmethod
    def of(
        cls, ids: Strings, times: Floats, counts: Ints, labels: Floats, contents: Strings
    ) -> Waiting:
        return cls(ids.data, ids.offsets, times, counts, labels, contents.data, contents.offsets)

    @classmethod
    def concat(cls, parts: Sequence[Waiting]) -> Waiting:
        return cls.of(
            Strings.concat([part.ids for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.labels for part in parts]),
            Strings.concat([part.contents for part in parts]),
        )

    def take(self, rows: Ints) -> Waiting:
        facts = self.times[rows], self.counts[rows], self.labels[rows]
        return Waiting.of(self.ids.take(rows), *facts, self.contents.take(rows))

    @property
    def ids(self) -> Strings:
        return Strings(self.id_data, self.id_offsets)

    @property
    def contents(self) -> Strings:
        """Each event's values, and what was predicted for it."""
        return Strings(self.content_data, self.content_offsets)


_NONE_WAITING = Waiting.of(NO_STRINGS, NO_FLOATS, NO_INTS, NO_FLOATS, NO_STRINGS)


@lean_kernel
def wait_began(time: float, count: int, in_time: bool) -> float:
    """A wait that has no time yet ends only when every wait does."""
    return (_LAST_MOMENT if np.isnan(time) else time) if in_time else float(count)


@lean_kernel
def _dated(time: float, latest: float) -> float:
    return latest if np.isnan(time) or time > latest else time


@lean_kernel
def _append(
    target: Waiting, size: int, source: Waiting, start: int, stop: int, latest: float, in_time: bool
) -> tuple[float, float]:
    """Returns when the earliest of their waits began, and the segment's latest time."""
    # Rows with no time must take the one that they were given before `latest` moves on.
    for row in range(size if size and np.isnan(target.times[size - 1]) else 0):
        target.times[row] = _dated(target.times[row], latest)
    earliest = np.inf
    for row in range(start, stop):
        at = size + row - start
        time = target.times[at] = source.times[row]
        target.counts[at] = source.counts[row]
        target.labels[at] = source.labels[row]
        target.id_offsets[at + 1] = copy_bytes(
            source.id_data,
            source.id_offsets[row],
            source.id_offsets[row + 1],
            target.id_data,
            target.id_offsets[at],
        )
        target.content_offsets[at + 1] = copy_bytes(
            source.content_data,
            source.content_offsets[row],
            source.content_offsets[row + 1],
            target.content_data,
            target.content_offsets[at],
        )
        earliest = min(earliest, wait_began(time, source.counts[row], in_time))
        latest = time if np.isnan(latest) or time > latest else latest
    return earliest, latest


@kernel
def _due_rows(
    written: Waiting,
    is_gone: Flags,
    start: int,
    stop: int,
    latest: float,
    in_time: bool,
    cutoff: float,
    is_in_order: bool,
) -> tuple[Ints, int, float, bool]:
    """Also returns the first live row, when the earliest wait began, and if they began in order."""
    rows = np.empty(stop - start, np.int64)
    count = 0
    first_live = stop
    earliest = np.inf
    previous = -np.inf
    have_risen = True
    for row in range(start, stop):
        if len(is_gone) and is_gone[row]:
            continue
        began = wait_began(_dated(written.times[row], latest), written.counts[row], in_time)
        first_live = min(first_live, row)
        earliest = min(earliest, began)
        have_risen &= began >= previous
        previous = began
        if began < cutoff:
            rows[count] = row
            count += 1
        elif is_in_order:
            break
    return rows[:count], first_live, earliest, have_risen


@lean_kernel
def _describe(
    written: Waiting,
    new_labels: Floats,
    rows: Ints,
    latest: float,
    first_place: int,
    first_order: int,
    out: Array,
) -> None:
    for number, row in enumerate(rows):
        entry = out[number]
        entry["place"] = first_place + row
        entry["order"] = first_order + row
        entry["time"] = _dated(written.times[row], latest)
        entry["count"] = written.counts[row]
        is_relabelled = len(new_labels) > 0 and not np.isnan(new_labels[row])
        entry["label"] = new_labels[row] if is_relabelled else written.labels[row]
        entry["key"] = NO_KEY


class _MappedArray(NamedTuple):
    type: type
    length: int
    offset: int


def _layout_of(content: mmap.mmap) -> list[_MappedArray]:
    """Where a file's arrays lie. Arrow takes far longer to find them than they take to map."""
    whole = pa.py_buffer(content)
    batch = pa.ipc.open_file(whole).get_batch(0)

    def buffer(column: str, number: int, kind: type, count: int | None = None) -> _MappedArray:
        arrow_buffer = batch.column(column).buffers()[number]
        offset = arrow_buffer.address - whole.address if arrow_buffer.size else 0
        return _MappedArray(kind, arrow_buffer.size if count is None else count, offset)

    def strings(column: str) -> list[_MappedArray]:
        return [buffer(column, 2, np.uint8), buffer(column, 1, np.int64, len(batch) + 1)]

    kinds = {"times": np.float64, "counts": np.int64, "labels": np.float64}
    numbers = [buffer(name, 1, kind, len(batch)) for name, kind in kinds.items()]
    return [*strings("ids"), *numbers, *strings("contents")]


class Segment:
    """What has happened to its rows since they were written is held beside them, in memory."""

    def __init__(self, number: int, slot: int, order: int, in_time: bool) -> None:
        self.number = number
        self.first_place = slot * ROWS
        self.order = order
        """Higher for a segment of later arrivals."""
        self.part: Part | None = None
        self.size = 0
        self.live = 0
        self.bytes = 0
        self.latest = np.nan
        """No row's time is later, and a row that was written with none has this one."""
        self.earliest = np.inf
        """No live row's wait began sooner, by the time or the count that its store goes by."""
        self.earliest_from_here = -np.inf
        """Nor any in this segment or a later sealed one."""
        self.hashes: Array = np.zeros(0, np.uint32)
        self._in_time = in_time
        self._first_live = 0
        self._is_in_order = False
        self._is_gone = NO_FLAGS
        self._new_labels = NO_FLOATS
        self._layout: list[_MappedArray] = []
        self._written: Waiting | None = _NONE_WAITING
        """With room for more while it fills. Once it is sealed, its file while that is mapped."""

    @property
    def is_full(self) -> bool:
        return self.size == ROWS or self.bytes >= BYTES

    @property
    def has_changed(self) -> bool:
        return bool(self._is_gone.size)

    @property
    def fill(self) -> float:
        """The share of a new segment that its live rows would take."""
        return self.live * max(1 / ROWS, self.bytes / BYTES / max(1, self.size))

    def extend(self, arrivals: Waiting, hashes: Array, start: int, stop: int) -> None:
        written = self._written or _NONE_WAITING
        size = self.size + stop - start
        id_bytes = (
            written.id_offsets[self.size] + arrivals.id_offsets[stop] - arrivals.id_offsets[start]
        )
        content_bytes = (
            written.content_offsets[self.size]
            + arrivals.content_offsets[stop]
            - arrivals.content_offsets[start]
        )
        if (
            size > written.times.size
            or id_bytes > written.id_data.size
            or content_bytes > written.content_data.size
        ):
            self.hashes = grown(self.hashes, size)
            rows = self.hashes.size
            written = self._written = Waiting(
                grown(written.id_data, id_bytes),
                grown(written.id_offsets, rows + 1),
                grown(written.times, rows),
                grown(written.counts, rows),
                grown(written.labels, rows),
                grown(written.content_data, content_bytes),
                grown(written.content_offsets, rows + 1),
            )
        earliest, self.latest = _append(
            written, self.size, arrivals, start, stop, self.latest, self._in_time
        )
        self.earliest = min(self.earliest, earliest)
        self.hashes[self.size : size] = hashes[start:stop]
        self.live += stop - start
        self.size = size
        self.bytes = int(id_bytes + content_bytes)
        self._is_in_order = False

    def seal(self, folder: PartFolder) -> None:
        written = self.rows()
        numbers = {"times": written.times, "counts": written.counts, "labels": written.labels}
        texts = {"ids": written.ids, "contents": written.contents}
        # Not by `pa.array`, which imports pandas where that is installed.
        columns = [
            pa.Array.from_buffers(
                pa.from_numpy_dtype(array.dtype), self.size, [None, pa.py_buffer(array)]
            )
            for array in numbers.values()
        ]
        columns += [each.slice(0, self.size).arrow(pa.large_binary()) for each in texts.values()]
        batch = pa.RecordBatch.from_arrays(columns, [*numbers, *texts])
        content = pa.BufferOutputStream()
        with pa.ipc.new_file(content, batch.schema) as writer:
            writer.write_batch(batch)
        self.adopt(folder.add(PART_KIND, memoryview(content.getvalue())))

    def adopt(self, part: Part) -> None:
        self.part = part
        self.unmap()

    def unmap(self) -> None:
        if self.part:
            self._written = None

    def rows(self) -> Waiting:
        """The first `size` are all that it was given. A file is read only where it is used."""
        if self._written is None:
            assert self.part
            try:
                with self.part.path.open("rb") as file:
                    # Copy-on-write, since kernels are compiled for arrays that can be written.
                    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                self._layout = self._layout or _layout_of(content)
                self._written = Waiting._make(
                    np.frombuffer(content, *array) for array in self._layout
                )
            except (OSError, ValueError) as error:
                raise self.part.unusable(error) from None
        return self._written

    def live_rows(self) -> Ints:
        if not self._is_gone.size:
            return np.arange(self.size)
        return np.flatnonzero(~self._is_gone[: self.size])

    def due_rows(self, cutoff: float) -> Ints:
        """The live rows whose waits began before the cutoff. This also updates `earliest`."""
        rows, self._first_live, self.earliest, self._is_in_order = _due_rows(
            self.rows(),
            self._is_gone,
            self._first_live,
            self.size,
            self.latest,
            self._in_time,
            cutoff,
            self._is_in_order,
        )
        return rows

    def entries(self, rows: Ints) -> Array:
        """As STORED."""
        entries = np.empty(rows.size, STORED)
        _describe(
            self.rows(),
            self._new_labels,
            rows,
            self.latest,
            self.first_place,
            self.order * ROWS,
            entries,
        )
        return entries

    def remaining(self) -> Waiting:
        """The live rows, as they now are."""
        written = self.rows()
        rows = self.live_rows()
        entries = self.entries(rows)
        times, counts, labels = (entries[name].copy() for name in ("time", "count", "label"))
        return Waiting.of(
            written.ids.take(rows), times, counts, labels, written.contents.take(rows)
        )

    def mark_gone(self, rows: Ints | Codes) -> None:
        if not self._is_gone.size:
            self._is_gone = np.zeros(ROWS, np.bool_)
        self._is_gone[rows] = True

    def relabel(self, rows: Ints | Codes, labels: Floats) -> None:
        if self.part is None:
            self.rows().labels[rows] = labels
            return
        if not self._new_labels.size:
            self._new_labels = np.full(ROWS, np.nan)
        self._new_labels[rows] = labels
