"""Keeps what waits on disk, with only an index of it in memory."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Bytes, Flags, Floats, Ints
from streamlearn.columnar.strings import NO_STRINGS, Strings
from streamlearn.kernels.decorators import kernel
from streamlearn.parts import Part, PartFolder
from streamlearn.pipeline.schedule.changes import GONE, SegmentChanges, SegmentChangesState
from streamlearn.pipeline.schedule.id_index import IdIndex, Ids, hashes_of, is_same_id
from streamlearn.pipeline.schedule.segments import BYTES, NONE_STORED, ROWS, Segment, Waiting

# A place is its segment's slot times ROWS plus its row, and has 32 bits.
_SLOTS = (1 << 32) // ROWS
_MERGED_AT_LEAST = 3
# Two offsets, a time, a count and a label.
_FIXED_BYTES = 40
_MOST_MAPPED = 2
_SEGMENT = np.dtype(
    [("number", "<i8"), ("size", "<i8"), ("live", "<i8"), ("bytes", "<i8"), ("latest", "<f8")]
)


class StoreState(msgspec.Struct):
    segments: Array
    parts: list[Part]
    changes: SegmentChangesState
    newest: Waiting
    """The rows that are in no part yet."""

    @property
    def size(self) -> int:
        return self.newest.times.size + int(self.segments["live"].sum())


class _SegmentRows(msgspec.Struct):
    """Those of some places that are in one segment."""

    segment: Segment
    rows: Ints
    which: Ints | slice


@kernel
def _have_ids(written: Waiting, rows: Ints, data: Bytes, offsets: Ints, keys: Ints) -> Flags:
    is_same = np.empty(len(rows), np.bool_)
    for pair in range(len(rows)):
        is_same[pair] = is_same_id(
            written.id_data, written.id_offsets, rows[pair], data, offsets, keys[pair]
        )
    return is_same


class DiskStore:
    """Holds what waits, in order of arrival. Its newest rows are in a segment that is in memory.

    `in_time` says whether waits go by time or by count. Only `is_indexed` entries can be found.
    Entries are given out as arrays of `segments.STORED`.
    """

    def __init__(self, folder: PartFolder, in_time: bool, is_indexed: bool) -> None:
        self._folder = folder
        self._in_time = in_time
        self._is_indexed = is_indexed
        self._by_slot: dict[int, Segment] = {}
        self._next_number = 0
        self._sealed: list[Segment] = []
        """The oldest first."""
        self._mapped: list[Segment] = []
        self._filling = self._new_segment(0)
        self._index = IdIndex()
        self._changes = SegmentChanges(folder)
        self.size = 0
        self._unopened: Waiting | None = None
        """From `set_state` until `open`, the newest rows."""

    def _segments(self) -> list[Segment]:
        return [*self._sealed, self._filling]

    def _in_use(self, segment: Segment) -> Segment:
        """Only the files that were used last stay mapped."""
        if segment.part and segment not in self._mapped:
            self._mapped.append(segment)
            if len(self._mapped) > _MOST_MAPPED:
                self._mapped.pop(0).unmap()
        return segment

    @property
    def bytes_an_entry(self) -> float:
        """On disk, as far as those that it holds show."""
        segments = self._segments()
        size = sum(segment.size for segment in segments)
        return _FIXED_BYTES + sum(segment.bytes for segment in segments) / max(1, size)

    def empty_like(self) -> "DiskStore":
        return DiskStore(self._folder, self._in_time, self._is_indexed)

    def remaining(self) -> Iterator[Waiting]:
        """All that it holds, in order."""
        return (self._in_use(segment).remaining() for segment in self._segments() if segment.live)

    def find(self, ids: Ids) -> Array:
        """The entries that have these ids, with their keys."""
        if not (self.size and self._is_indexed):
            return NONE_STORED
        keys, places = self._index.candidates(ids)
        if not places.size:
            return NONE_STORED
        parts = []
        for group in self._grouped(places):
            segment = self._in_use(group.segment)
            wanted = keys[group.which].copy()
            is_same = _have_ids(
                segment.rows(), group.rows, ids.texts.data, ids.texts.offsets, wanted
            )
            parts.append(segment.entries(group.rows[is_same]))
            parts[-1]["key"] = wanted[is_same]
        return _joined(parts)

    def oldest(self, count: int) -> Array:
        """That many, if there are."""
        parts = []
        for segment in self._segments():
            rows = segment.live_rows()[:count]
            parts.append(self._in_use(segment).entries(rows))
            if not (count := count - rows.size):
                break
        return _joined(parts)

    def due(self, cutoff: float, enough: int) -> tuple[Array, float]:
        """Those whose waits began before the cutoff, in order, until there are enough.

        With them comes the cutoff up to which none has been left out.
        """
        candidates = []
        for segment in self._sealed:
            if segment.earliest_from_here >= cutoff:
                break
            candidates += [segment]
        parts = []
        complete_to = cutoff
        for segment in (*candidates, self._filling):
            if segment.earliest < cutoff and enough <= 0:
                complete_to = min(complete_to, segment.earliest)
            elif segment.earliest < cutoff:
                parts += [segment.entries(self._in_use(segment).due_rows(cutoff))]
                enough -= parts[-1].size
        return _joined(parts) if parts else NONE_STORED, complete_to

    def contents(self, places: Ints) -> Strings:
        if not places.size:
            return NO_STRINGS
        groups = self._grouped(places)
        parts = [self._in_use(group.segment).rows().contents.take(group.rows) for group in groups]
        if isinstance(groups[0].which, slice):
            return parts[0]
        order = np.concatenate([group.which for group in groups])
        joined = Strings.concat(parts)
        return (
            joined.take(np.argsort(order, kind="stable")) if (np.diff(order) < 0).any() else joined
        )

    def remove(self, places: Ints) -> None:
        self.size -= places.size
        for group in self._grouped(places):
            segment = group.segment
            self._unindex(segment, group.rows)
            segment.mark_gone(group.rows)
            segment.live -= group.rows.size
            if segment.part and segment.live:
                self._changes.note(segment.number, group.rows, GONE)
            elif segment.part:
                self._sealed.remove(segment)
                self._forget(segment)

    def relabel(self, places: Ints, labels: Floats) -> None:
        for group in self._grouped(places):
            group.segment.relabel(group.rows, labels[group.which])
            if group.segment.part:
                self._changes.note(group.segment.number, group.rows, labels[group.which])

    def date_undated(self, time: float) -> None:
        """Gives the stream's first time to those that came before it."""
        for segment in self._segments():
            if segment.size and np.isnan(segment.latest):
                segment.latest = time
                segment.earliest = time if self._in_time else segment.earliest
        self._note_earliest()

    def add(self, arrivals: Waiting) -> None:
        self.size += arrivals.times.size
        self._append(arrivals)
        if self._changes.is_long:
            self._changes.forget_all_but(self._numbers())

    def _numbers(self) -> list[int]:
        return [segment.number for segment in self._sealed]

    def _note_earliest(self) -> None:
        earliest = np.inf
        for segment in reversed(self._sealed):
            earliest = segment.earliest_from_here = min(earliest, segment.earliest)

    def _append(self, arrivals: Waiting) -> None:
        hashes = hashes_of(arrivals.id_data, arrivals.id_offsets)
        most_bytes = arrivals.content_data.size + arrivals.id_data.size
        start = 0
        while start < hashes.size:
            segment = self._filling
            stop = min(hashes.size, start + ROWS - segment.size)
            if segment.bytes + most_bytes >= BYTES:
                ends = arrivals.content_offsets + arrivals.id_offsets
                stop = min(stop, int(ends.searchsorted(ends[start] + BYTES - segment.bytes)))
            self._extend(segment, arrivals, hashes, start, stop)
            start = stop
            if not segment.is_full:
                continue
            if segment.fill < 0.5:
                self._filling = self._rewritten([segment])
            if self._filling.is_full:
                self._seal()

    def _extend(
        self, segment: Segment, arrivals: Waiting, hashes: Array, start: int, stop: int
    ) -> None:
        segment.extend(arrivals, hashes, start, stop)
        if self._is_indexed:
            rows = np.arange(segment.size - (stop - start), segment.size)
            self._index.add(segment.hashes, rows, segment.first_place)

    def _unindex(self, segment: Segment, rows: Ints) -> None:
        if self._is_indexed:
            self._index.remove(segment.hashes, rows, segment.first_place)

    def _seal(self) -> None:
        segment = self._filling
        if segment.has_changed:
            segment = self._rewritten([segment])
        segment.seal(self._folder)
        self._sealed.append(segment)
        self._filling = self._new_segment(segment.order + 1)
        self._merge_thin_segments()
        self._note_earliest()

    def _merge_thin_segments(self) -> None:
        """So that the disk holds at most about three times what still waits."""
        runs: list[list[Segment]] = [[]]
        fill = 0.0
        for segment in self._sealed:
            if fill + segment.fill > 1:
                runs.append([])
                fill = 0.0
            runs[-1].append(segment)
            fill += segment.fill
        for run in runs:
            if len(run) >= _MERGED_AT_LEAST:
                run[:] = [self._rewritten(run)]
                run[0].seal(self._folder)
        self._sealed = [segment for run in runs for segment in run]

    def _rewritten(self, old: list[Segment]) -> Segment:
        """A new segment, which takes over their live rows."""
        remaining = Waiting.concat([self._in_use(segment).remaining() for segment in old])
        for segment in old:
            self._unindex(segment, segment.live_rows())
            self._forget(segment)
        new = self._new_segment(old[0].order)
        if remaining.times.size:
            hashes = hashes_of(remaining.id_data, remaining.id_offsets)
            self._extend(new, remaining, hashes, 0, hashes.size)
        return new

    def _forget(self, segment: Segment) -> None:
        del self._by_slot[segment.number % _SLOTS]
        if segment in self._mapped:
            self._mapped.remove(segment)

    def _new_segment(self, order: int) -> Segment:
        while self._next_number % _SLOTS in self._by_slot:
            self._next_number += 1
        self._next_number += 1
        return self._numbered(self._next_number - 1, order)

    def _numbered(self, number: int, order: int) -> Segment:
        slot = number % _SLOTS
        self._by_slot[slot] = Segment(number, slot, order, self._in_time)
        return self._by_slot[slot]

    def _grouped(self, places: Ints) -> list[_SegmentRows]:
        slots = places // ROWS
        rows = places - slots * ROWS
        if slots.size and not (slots != slots[0]).nonzero()[0].size:
            return [_SegmentRows(self._by_slot[slots[0]], rows, slice(None))]
        return [
            _SegmentRows(self._by_slot[slots[which[0]]], rows[which], which)
            for which in _alike(slots)
        ]

    def get_state(self) -> StoreState:
        figures = [
            (each.number, each.size, each.live, each.bytes, each.latest) for each in self._sealed
        ]
        return StoreState(
            np.array(figures, _SEGMENT),
            [segment.part for segment in self._sealed if segment.part],
            self._changes.get_state(self._numbers()),
            self._unopened or self._filling.remaining(),
        )

    def set_state(self, state: StoreState) -> None:
        self._by_slot = {}
        self._sealed = []
        self._mapped = []
        for (number, *figures), part in zip(state.segments.tolist(), state.parts, strict=True):
            segment = self._numbered(number, len(self._sealed))
            segment.size, segment.live, segment.bytes, segment.latest = figures
            segment.adopt(part)
            self._sealed.append(segment)
        self._changes.set_state(state.changes)
        self._next_number = 1 + max([*self._numbers(), self._changes.last_segment])
        self._filling = self._new_segment(len(self._sealed))
        self._unopened = state.newest
        self.size = state.size

    def copy_parts(self) -> None:
        """After `set_state` from another deployment's state, whose files may go."""
        for segment in self._sealed:
            assert segment.part
            segment.adopt(self._folder.add(segment.part.kind, segment.part.read()))
        self._changes.copy_parts()

    def open(self) -> None:
        """Gets ready for use after `set_state`, which reads nothing."""
        if self._unopened is None:
            return
        by_number = {segment.number: segment for segment in self._sealed}
        for changes in self._changes:
            for which in _alike(changes["segment"]):
                if segment := by_number.get(int(changes["segment"][which[0]])):
                    _apply(changes[which], segment)
        self._index = IdIndex(self.size * self._is_indexed)
        for segment in self._sealed:
            assert segment.part
            segment.part.read()
            written = self._in_use(segment).rows()
            segment.hashes = hashes_of(written.id_data, written.id_offsets)
            segment.due_rows(-np.inf)
            if self._is_indexed:
                self._index.add(segment.hashes, segment.live_rows(), segment.first_place)
        self._note_earliest()
        self._append(self._unopened)
        self._unopened = None


def _joined(parts: list[Array]) -> Array:
    return np.concatenate(parts) if parts[1:] else parts[0]


def _alike(values: Ints) -> list[Ints]:
    """For each distinct value, where it stands, in order."""
    if not len(values):
        return []
    order = np.argsort(values, kind="stable")
    return np.split(order, 1 + np.flatnonzero(np.diff(values[order])))


def _apply(changes: Array, segment: Segment) -> None:
    is_gone = np.isnan(changes["label"])
    segment.mark_gone(changes["row"][is_gone])
    if not is_gone.all():
        segment.relabel(changes["row"][~is_gone], changes["label"][~is_gone])
