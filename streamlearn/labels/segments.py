"""A run of waiting events: in memory while it fills, and then an Arrow file that never changes."""

from __future__ import annotations

import mmap
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Array, Floats, Ints, grown
from streamlearn.columnar.strings import Strings
from streamlearn.labels.waiting import Waiting, arrival_of
from streamlearn.parts import Part, PartFolder

ROWS = 1 << 14
BYTES = 8 << 20
PART_KIND = "waiting"


class _Buffer(NamedTuple):
    type: type
    length: int
    offset: int


def _layout_of(content: mmap.mmap) -> list[_Buffer]:
    """Where a file's arrays lie. Arrow takes far longer to find them than they take to map."""
    whole = pa.py_buffer(content)
    batch = pa.ipc.open_file(whole).get_batch(0)

    def buffer(column: str, number: int, kind: type, count: int | None = None) -> _Buffer:
        own = batch.column(column).buffers()[number]
        offset = own.address - whole.address if own.size else 0
        return _Buffer(kind, own.size if count is None else count, offset)

    def strings(column: str) -> list[_Buffer]:
        return [buffer(column, 2, np.uint8), buffer(column, 1, np.int64, len(batch) + 1)]

    kinds = {"times": np.float64, "counts": np.int64, "labels": np.float64}
    numbers = [buffer(name, 1, kind, len(batch)) for name, kind in kinds.items()]
    return [*strings("ids"), *numbers, *strings("contents")]


class Segment:
    """What has happened to its rows since they were written is held beside them, in memory."""

    def __init__(self, number: int, order: int) -> None:
        self.number = number
        self.order = order
        """Higher for a segment of later arrivals."""
        self.part: Part | None = None
        self._layout: list[_Buffer] = []
        self.size = 0
        self.live = 0
        self.bytes = 0
        self.latest = np.nan
        """No row's time is later, and a row that was written with none has this one."""
        self.earliest = np.inf
        """No live row's wait began sooner, by the time or the count that its store goes by."""
        self.hashes: Array = np.zeros(0, np.uint32)
        self._is_gone: Array | None = None
        self._new_labels: Floats | None = None
        self._texts = {"ids": _Texts(), "contents": _Texts()}
        self._numbers: dict[str, Array] = {
            "times": np.zeros(0),
            "counts": np.zeros(0, np.int64),
            "labels": np.zeros(0),
        }

    @property
    def is_full(self) -> bool:
        return self.size == ROWS or self.bytes >= BYTES

    @property
    def has_changed(self) -> bool:
        return self._is_gone is not None or self._new_labels is not None

    @property
    def fill(self) -> float:
        """The share of a new segment that its live rows would take."""
        return self.live * max(1 / ROWS, self.bytes / BYTES / max(1, self.size))

    def extend(self, arrivals: Waiting, hashes: Array) -> None:
        stop = self.size + len(arrivals)
        # Rows with no time must take the one that they were given before `latest` moves on.
        times = self._numbers["times"][: self.size]
        if self.size and np.isnan(times[-1]):
            np.fmin(times, self.latest, out=times)
        for name, old in self._numbers.items():
            self._numbers[name] = grown(old, stop)
            self._numbers[name][self.size : stop] = getattr(arrivals, name)
        for name, texts in self._texts.items():
            self.bytes += texts.extend(self.size, getattr(arrivals, name))
        self.hashes = grown(self.hashes, stop)
        self.hashes[self.size : stop] = hashes
        self.size = stop
        self.live += len(arrivals)
        self.latest = float(np.fmax.reduce(arrivals.times, initial=self.latest))

    def seal(self, folder: PartFolder) -> None:
        columns = {name: pa.array(own[: self.size]) for name, own in self._numbers.items()}
        for name, texts in self._texts.items():
            columns[name] = texts.first(self.size).arrow(pa.large_binary())
        batch = pa.record_batch(columns)
        content = pa.BufferOutputStream()
        with pa.ipc.new_file(content, batch.schema) as writer:
            writer.write_batch(batch)
        self.adopt(folder.add(PART_KIND, memoryview(content.getvalue())))

    def adopt(self, part: Part) -> None:
        self.part = part
        self._texts = {}
        self._numbers = {}

    def rows(self) -> Waiting:
        """All that it was given. A file is mapped, so only what is used of this is read."""
        if self.part is None:
            numbers = {name: own[: self.size] for name, own in self._numbers.items()}
            ids, contents = (texts.first(self.size) for texts in self._texts.values())
            return Waiting(ids=ids, contents=contents, **numbers)
        try:
            with self.part.path.open("rb") as file:
                # Copy-on-write, since kernels are compiled for arrays that can be written.
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            self._layout = self._layout or _layout_of(content)
            arrays: list[Array] = [np.frombuffer(content, *own) for own in self._layout]
        except (OSError, ValueError) as error:
            raise self.part.unusable(error) from None
        id_bytes, id_ends, times, counts, labels, packed, ends = arrays
        return Waiting(Strings(id_bytes, id_ends), times, counts, labels, Strings(packed, ends))

    def live_rows(self) -> Ints:
        if self._is_gone is None:
            return np.arange(self.size)
        return np.flatnonzero(~self._is_gone[: self.size])

    def times_of(self, written: Waiting, rows: Ints) -> Floats:
        return np.fmin(written.times[rows], self.latest)

    def arrivals_of(self, written: Waiting, rows: Ints, in_time: bool) -> Floats:
        return arrival_of(self.times_of(written, rows), written.counts[rows], in_time)

    def labels_of(self, written: Waiting, rows: Ints) -> Floats:
        if self._new_labels is None:
            return written.labels[rows]
        new = self._new_labels[rows]
        return np.where(np.isnan(new), written.labels[rows], new)

    def remaining(self) -> Waiting:
        """The live rows, as they now are."""
        written = self.rows()
        rows = self.live_rows()
        return replace(
            written.take(rows),
            times=self.times_of(written, rows),
            labels=self.labels_of(written, rows),
        )

    def mark_gone(self, rows: Ints) -> None:
        if self._is_gone is None:
            self._is_gone = np.zeros(ROWS, np.bool_)
        self._is_gone[rows] = True

    def relabel(self, rows: Ints, labels: Floats) -> None:
        if self._new_labels is None:
            self._new_labels = np.full(ROWS, np.nan)
        self._new_labels[rows] = labels


class _Texts:
    """Strings with room for more."""

    def __init__(self) -> None:
        self._data = np.zeros(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)

    def extend(self, count: int, more: Strings) -> int:
        """After the first `count`. Returns the bytes added."""
        start = int(self._offsets[count])
        size = int(more.offsets[-1])
        self._data = grown(self._data, start + size)
        self._data[start : start + size] = more.data[:size]
        self._offsets = grown(self._offsets, count + len(more) + 1)
        self._offsets[count : count + len(more) + 1] = start + more.offsets
        return size

    def first(self, count: int) -> Strings:
        return Strings(self._data[: self._offsets[count]], self._offsets[: count + 1])
