"""Gives the events that wait the notes of a transform that was added after they were predicted."""

from collections.abc import Collection, Iterable

import numpy as np

from streamlearn.columnar.arrays import NO_INTS, Ints
from streamlearn.columnar.strings import NO_STRINGS, Strings
from streamlearn.pipeline.recent_digests import digests_of
from streamlearn.pipeline.schedule.packer import Packer
from streamlearn.pipeline.schedule.segments import Waiting


class AddedNotes:
    """From the events that wait after the stream's history has been run again.

    In the same order, an event is known by its count. Otherwise by its id, if it has one.
    """

    def __init__(
        self,
        again: Iterable[Waiting],
        packer: Packer,
        columns: Collection[int],
        is_in_same_order: bool,
    ) -> None:
        self._is_in_same_order = is_in_same_order
        tags, notes = [NO_INTS], [NO_STRINGS]
        for waiting in again:
            tags.append(self._tags_of(waiting))
            notes.append(packer.packed_notes(waiting.contents, columns))
        self._order = np.argsort(np.concatenate(tags), kind="stable")
        self._tags = np.concatenate(tags)[self._order]
        self._notes = Strings.concat([*notes, Strings.of([""])])

    def _tags_of(self, waiting: Waiting) -> Ints:
        goes_by_id = (np.diff(waiting.id_offsets) > 0) & (not self._is_in_same_order)
        return np.where(goes_by_id, digests_of(waiting.ids), waiting.counts)

    def contents_of(self, waiting: Waiting) -> Strings:
        tags = self._tags_of(waiting)
        places = self._tags.searchsorted(tags, "right") - 1
        is_known = (places >= 0) & (np.append(self._tags, 0)[places] == tags)
        notes = self._notes.take(
            np.append(self._order, self._order.size)[np.where(is_known, places, -1)]
        )
        in_turn = np.arange(2 * tags.size).reshape(2, -1).T.ravel()
        both = Strings.concat([waiting.contents, notes]).take(in_turn)
        return Strings(both.data, both.offsets[::2].copy())
