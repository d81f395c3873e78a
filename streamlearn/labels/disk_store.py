"""Keeps what waits on disk, with only an index of it in memory."""

from collections.abc import Iterator

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Array, Bytes, Flags, Floats, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.labels.changes import GONE, Changes
from streamlearn.labels.id_index import NO_ID, IdIndex, hashes_of
from streamlearn.labels.segments import BYTES, ROWS, Segment
from streamlearn.labels.waiting import Stored, Waiting, arrival_of
from streamlearn.parts import PartFolder

# A place is its segment's slot times ROWS plus its row, and has 32 bits.
_SLOTS = (1 << 32) // ROWS
_MERGED_AT_LEAST = 3
# Two offsets, a time, a count and a label.
_FIXED_BYTES = 40
_NO_PLACES = np.zeros(0, np.int64)
_SAVED = np.dtype(
    [("number", "<i8"), ("size", "<i8"), ("live", "<i8"), ("bytes", "<i8"), ("latest", "<f8")]
)


@lean_kernel
def _compare(
    data: Bytes, offsets: Ints, rows: Ints, other: Bytes, others: Ints, numbers: Ints, out: Flags
) -> None:
    for pair in range(len(rows)):
        one = data[offsets[rows[pair]] : offsets[rows[pair] + 1]]
        two = other[others[numbers[pair]] : others[numbers[pair] + 1]]
        is_same = len(one) == len(two)
        for at in range(min(len(one), len(two))):
            is_same &= one[at] == two[at]
        out[pair] = is_same


class DiskStore:
    """Holds what waits, in order of arrival. Its newest rows are in a segment that is in memory.

    `in_time` says whether waits go by time or by count. Only `is_indexed` entries can be found.
    """

    def __init__(self, folder: PartFolder, in_time: bool, is_indexed: bool) -> None:
        self._folder = folder
        self.in_time = in_time
        self._is_indexed = is_indexed
        self._by_slot: dict[int, Segment] = {}
        self._next_number = 0
        self._sealed: list[Segment] = []
        """The oldest first."""
        self._filling = self._new_segment(0)
        self._index = IdIndex()
        self._changes = Changes(folder)
        self._count = 0
        self._unopened: Waiting | None = None
        """From `set_state` until `open`, the newest rows."""

    def __len__(self) -> int:
        return self._count

    def _segments(self) -> list[Segment]:
        return [*self._sealed, self._filling]

    @property
    def bytes_an_entry(self) -> float:
        """On disk, as far as those that it holds show."""
        segments = self._segments()
        size = sum(segment.size for segment in segments)
        return _FIXED_BYTES + sum(segment.bytes for segment in segments) / max(1, size)

    def find(self, ids: Strings) -> tuple[Ints, Stored]:
        """The entries that have these ids, after the number of each one's id."""
        if not (self._count and self._is_indexed):
            return _NO_PLACES, Stored.concat([])
        candidates, places = self._index.candidates(hashes_of(ids))
        numbers = [_NO_PLACES]
        parts = []
        for segment, rows, which in self._grouped(places):
            written = segment.rows()
            same = np.empty(len(rows), np.bool_)
            known = written.ids
            _compare(
                known.data, known.offsets, rows, ids.data, ids.offsets, candidates[which], same
            )
            numbers.append(candidates[which][same])
            parts.append(_stored(segment, written, rows[same]))
        return np.concatenate(numbers), Stored.concat(parts)

    def oldest(self, count: int) -> Stored:
        """That many, if there are."""
        parts = []
        for segment in self._segments() if count > 0 else ():
            rows = segment.live_rows()[:count]
            parts.append(_stored(segment, segment.rows(), rows))
            if not (count := count - len(rows)):
                break
        return Stored.concat(parts)

    def due(self, cutoff: float, enough: int) -> tuple[Stored, float]:
        """Those whose waits began before the cutoff, in order, until there are enough.

        With them comes the cutoff up to which none has been left out.
        """
        parts = []
        complete_to = cutoff
        for segment in self._segments():
            if segment.earliest >= cutoff:
                continue
            if enough <= 0:
                complete_to = min(complete_to, segment.earliest)
                continue
            written = segment.rows()
            rows = segment.live_rows()
            arrived = segment.arrivals_of(written, rows, self.in_time)
            segment.earliest = arrived.min(initial=np.inf)
            parts.append(_stored(segment, written, rows[arrived < cutoff]))
            enough -= len(parts[-1].places)
        return Stored.concat(parts), complete_to

    def contents(self, places: Ints) -> Strings:
        groups = list(self._grouped(places))
        parts = [segment.rows().contents.take(rows) for segment, rows, _ in groups]
        if len(parts) < 2:
            return parts[0] if parts else Strings.of_bytes([])
        order = np.concatenate([own for _, _, own in groups])
        joined = Strings.concat(parts)
        return (
            joined.take(np.argsort(order, kind="stable")) if (np.diff(order) < 0).any() else joined
        )

    def remove(self, places: Ints) -> None:
        self._count -= len(places)
        for segment, rows, _ in self._grouped(places):
            self._unindex(segment, rows)
            segment.mark_gone(rows)
            segment.live -= len(rows)
            if segment.part and segment.live:
                self._changes.note(segment.number, rows, GONE)
            elif segment.part:
                self._sealed.remove(segment)
                del self._by_slot[segment.number % _SLOTS]

    def relabel(self, places: Ints, labels: Floats) -> None:
        for segment, rows, own in self._grouped(places):
            segment.relabel(rows, labels[own])
            if segment.part:
                self._changes.note(segment.number, rows, labels[own])

    def date_undated(self, time: float) -> None:
        """Gives the stream's first time to those that came before it."""
        for segment in self._segments():
            if segment.size and np.isnan(segment.latest):
                segment.latest = time
                segment.earliest = time if self.in_time else segment.earliest

    def add(self, arrivals: Waiting) -> None:
        self._count += len(arrivals)
        self._append(arrivals)
        if self._changes.is_long:
            self._changes.forget_all_but(self._numbers())

    def _numbers(self) -> list[int]:
        return [segment.number for segment in self._sealed]

    def _append(self, arrivals: Waiting) -> None:
        done = 0
        while done < len(arrivals):
            segment = self._filling
            ends = arrivals.contents.offsets[done:] + arrivals.ids.offsets[done:]
            fitting = int(ends.searchsorted(ends[0] + BYTES - segment.bytes))
            stop = min(len(arrivals), done + min(ROWS - segment.size, max(1, fitting)))
            self._extend(segment, arrivals.slice(done, stop))
            done = stop
            if segment.is_full and segment.fill < 0.5:
                self._filling = self._rewritten([segment])
            elif segment.is_full:
                self._seal()

    def _extend(self, segment: Segment, arrivals: Waiting) -> None:
        if len(arrivals):
            rows = segment.size + np.arange(len(arrivals))
            segment.extend(arrivals, hashes_of(arrivals.ids))
            arrived = arrival_of(arrivals.times, arrivals.counts, self.in_time)
            segment.earliest = min(segment.earliest, arrived.min())
            self._add_to_index(segment, rows)

    def _add_to_index(self, segment: Segment, rows: Ints) -> None:
        if self._is_indexed:
            self._index.add(*_with_ids(segment, rows))

    def _unindex(self, segment: Segment, rows: Ints) -> None:
        if self._is_indexed:
            self._index.remove(*_with_ids(segment, rows))

    def _seal(self) -> None:
        segment = self._filling
        if segment.has_changed:
            segment = self._rewritten([segment])
        segment.seal(self._folder)
        self._sealed.append(segment)
        self._filling = self._new_segment(segment.order + 1)
        self._merge_thin_segments()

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
        remaining = Waiting.concat([segment.remaining() for segment in old])
        for segment in old:
            self._unindex(segment, segment.live_rows())
            del self._by_slot[segment.number % _SLOTS]
        new = self._new_segment(old[0].order)
        self._extend(new, remaining)
        return new

    def _new_segment(self, order: int) -> Segment:
        while self._next_number % _SLOTS in self._by_slot:
            self._next_number += 1
        segment = self._by_slot[self._next_number % _SLOTS] = Segment(self._next_number, order)
        self._next_number += 1
        return segment

    def _grouped(self, places: Ints) -> Iterator[tuple[Segment, Ints, Ints]]:
        """Each segment, with its rows and which of the places they are."""
        for own in _alike(places // ROWS) if len(places) else ():
            yield self._by_slot[int(places[own[0]]) // ROWS], places[own] % ROWS, own

    def get_state(self) -> State:
        saved = [(own.number, own.size, own.live, own.bytes, own.latest) for own in self._sealed]
        newest = self._filling.remaining() if self._unopened is None else self._unopened
        return {
            "segments": np.array(saved, _SAVED),
            "parts": [segment.part for segment in self._sealed],
            "changes": self._changes.get_state(self._numbers()),
            **newest.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._by_slot = {}
        self._sealed = []
        saved = state["segments"].tolist()
        for (number, *figures), part in zip(saved, state["parts"], strict=True):
            segment = self._by_slot[number % _SLOTS] = Segment(number, len(self._sealed))
            segment.size, segment.live, segment.bytes, segment.latest = figures
            segment.adopt(part)
            self._sealed.append(segment)
        self._changes.set_state(state["changes"])
        self._next_number = 1 + max([*self._numbers(), self._changes.last_segment])
        self._filling = self._new_segment(len(self._sealed))
        self._unopened = Waiting.of_state(state)
        self._count = len(self._unopened) + sum(segment.live for segment in self._sealed)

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
            for own in _alike(changes["segment"]):
                if segment := by_number.get(int(changes["segment"][own[0]])):
                    _apply(changes[own], segment)
        self._index = IdIndex(self._count * self._is_indexed)
        for segment in self._sealed:
            assert segment.part
            segment.part.read()
            written = segment.rows()
            rows = segment.live_rows()
            segment.hashes = hashes_of(written.ids)
            segment.earliest = segment.arrivals_of(written, rows, self.in_time).min(initial=np.inf)
            self._add_to_index(segment, rows)
        self._append(self._unopened)
        self._unopened = None


def _places(segment: Segment, rows: Ints) -> Ints:
    return segment.number % _SLOTS * ROWS + rows


def _with_ids(segment: Segment, rows: Ints) -> tuple[Array, Ints]:
    """The hashes and places of those rows that have an id. A delay's events may have none."""
    rows = rows[segment.hashes[rows] != NO_ID]
    return segment.hashes[rows], _places(segment, rows)


def _stored(segment: Segment, written: Waiting, rows: Ints) -> Stored:
    return Stored(
        _places(segment, rows),
        segment.order * ROWS + rows,
        segment.times_of(written, rows),
        written.counts[rows],
        segment.labels_of(written, rows),
    )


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
