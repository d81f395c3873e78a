"""What has happened to rows since their segments were written, for checkpoints."""

from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.parts import Part, PartFolder
from streamlearn.pipeline.schedule.segments import PART_KIND

GONE = np.nan
"""In place of a new label."""
_CHANGE = np.dtype([("segment", "<i8"), ("row", "<i4"), ("label", "<f8")])
_IN_A_PART = 1 << 16


class SegmentChangesPart(msgspec.Struct, frozen=True):
    part: Part
    first_segment: int
    last_segment: int


class SegmentChangesState(msgspec.Struct):
    written: list[SegmentChangesPart]
    recent: Array


class SegmentChanges:
    """A log. Its older entries are in parts, each kept while it may still matter."""

    def __init__(self, folder: PartFolder) -> None:
        self._folder = folder
        self._written: list[SegmentChangesPart] = []
        self._recent: list[Array] = [np.zeros(0, _CHANGE)]
        self._count = 0

    def note(self, segment: int, rows: Ints, labels: Floats | float) -> None:
        changes = np.empty(rows.size, _CHANGE)
        changes["segment"] = segment
        changes["row"] = rows
        changes["label"] = labels
        self._recent.append(changes)
        # Each array costs about as much memory as eight entries.
        self._count += rows.size + 8

    @property
    def is_long(self) -> bool:
        return self._count >= 2 * _IN_A_PART

    @property
    def last_segment(self) -> int:
        """The highest number that it speaks of, which a new segment must not take."""
        in_parts = [part.last_segment for part in self._written]
        return max(in_parts + [int(changes["segment"].max(initial=-1)) for changes in self._recent])

    def forget_all_but(self, segments: Collection[int]) -> None:
        numbers = np.sort(np.array(list(segments), np.int64))
        self._written = [
            written
            for written in self._written
            if numbers.searchsorted(written.first_segment)
            < numbers.searchsorted(written.last_segment, "right")
        ]
        recent = np.frombuffer(bytearray().join(map(np.ndarray.tobytes, self._recent)), _CHANGE)
        recent = recent[np.isin(recent["segment"], numbers)]
        if len(recent) >= _IN_A_PART:
            part = self._folder.add(PART_KIND, recent.tobytes())
            self._written.append(
                SegmentChangesPart(part, int(recent["segment"].min()), int(recent["segment"].max()))
            )
            recent = recent[:0].copy()
        self._recent = [recent]
        self._count = len(recent)

    def copy_parts(self) -> None:
        self._written = [
            msgspec.structs.replace(written, part=self._folder.add(PART_KIND, written.part.read()))
            for written in self._written
        ]

    def __iter__(self) -> Iterator[Array]:
        """In order."""
        for written in self._written:
            yield np.frombuffer(written.part.read(), _CHANGE)
        yield from self._recent

    def get_state(self, segments: Collection[int]) -> SegmentChangesState:
        self.forget_all_but(segments)
        return SegmentChangesState(list(self._written), self._recent[0])

    def set_state(self, state: SegmentChangesState) -> None:
        self._written = list(state.written)
        self._recent = [state.recent]
        self._count = len(state.recent)
