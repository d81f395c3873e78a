"""A window whose keys are spread over the partitions of `scale: shared`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Flags, Ints
from streamlearn.columnar.series import Series
from streamlearn.contracts.transform import BatchTransform, Events

NO_KEY = -1
_MIXER = np.uint64(0x2545F4914F6CDD1D)


def partitions_of(key: Sequence[Series], size: int, count: int) -> Ints:
    """For each row, or NO_KEY. Saved windows depend on it, so it must never change."""
    mixed = np.zeros(size, np.uint64)
    is_missing = np.zeros(size, np.bool_)
    for part in key:
        digests = part.digests()
        mixed = (mixed + digests[:, 0].view(np.uint64)) * _MIXER
        is_missing |= digests[:, 1] == 0
    return np.where(is_missing, NO_KEY, (mixed >> np.uint64(32)).astype(np.int64) % count)


class ByPartition(BatchTransform):
    """Asks the copy that has each event's key. It cannot run, and so only serves to predict."""

    def __init__(
        self, like: BatchTransform | None, copies: Sequence[BatchTransform | None]
    ) -> None:
        """With nothing to be like, it stands for a missing transform whose columns are unknown."""
        self.reads, self.gives = (like.reads, like.gives) if like else ({}, {})
        self.keys = like.keys if like else None
        self.learns_from_labels = bool(like and like.learns_from_labels)
        self.copies = copies
        self.unseen: list[Flags] = []
        """For each `peek`, the events whose copy is missing. They get no values."""

    def run(self, events: Events) -> Mapping[str, Series]:
        raise NotImplementedError("the windows of a shared deployment can only be asked")

    def peek(self, events: Events) -> Mapping[str, Series]:
        key = list(map(events.column, self.keys or ()))
        partitions = partitions_of(key, len(events), len(self.copies))
        is_here = np.array([copy is not None for copy in self.copies])
        partitions[partitions == NO_KEY] = is_here.argmax()
        if not is_here.all():
            self.unseen.append(~is_here[partitions])
        values = {name: np.full(len(events), None, object) for name in self.gives}
        for partition in np.unique(partitions).tolist():
            if copy := self.copies[partition]:
                rows = np.flatnonzero(partitions == partition)
                for name, series in copy.peek(_some(events, rows)).items():
                    values[name][rows] = series.tolist()
        return {
            name: Series.of_texts(values[name].tolist())
            if derived.type == "category"
            else Series(derived.type, values[name].astype(np.float64))
            for name, derived in self.gives.items()
        }

    def counts(self) -> Mapping[str, float]:
        """Added up, but for how full the windows are."""
        each = [copy.counts() for copy in self.copies if copy]
        return {
            name: (min if name == "full" else sum)(counts[name] for counts in each)
            for name in each[0]
        }


def _some(events: Events, rows: Ints) -> Events:
    return replace(
        events,
        predict=events.predict[rows],
        learn=events.learn[rows],
        labels=events.labels[rows],
        times=events.times[rows],
        column=lambda name: events.column(name).take(rows),
    )
