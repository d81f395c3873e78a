"""Checks that `scale: per_partition` splits no window, and parts no label from its event."""

import contextlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Flags, Ints
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, Disconnected
from streamlearn.contracts.source import Sampled, Source
from streamlearn.contracts.transform import BatchTransform
from streamlearn.text.wording import quote
from streamlearn.values.date_formats import DateFormats
from streamlearn.values.fields import Fields
from streamlearn.values.words import Words

log = logging.getLogger("streamlearn")

_SAMPLE = 50_000
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 600.0
# A few keys move when a producer is replaced, or partitions are added.
_FEWEST_ELSEWHERE = 5
_SHARE_ELSEWHERE = 0.05


class _Keyed(NamedTuple):
    """The records of a sample that have some key."""

    keys: Ints
    partitions: Ints

    def elsewhere(self, known: "_Keyed") -> tuple[int, int]:
        """How many, of how many, are not in the partition where `known` first has their key."""
        keys, firsts = np.unique(known.keys, return_index=True)
        has_a_first = np.isin(self.keys, keys)
        homes = known.partitions[firsts[keys.searchsorted(self.keys[has_a_first])]]
        compared = len(homes) - (len(keys) if known is self else 0)
        return int(np.count_nonzero(homes != self.partitions[has_a_first])), compared


class PartitionKeys:
    """Compares the topics' first records, again and again until there are enough of them."""

    def __init__(self, deployment: Deployment, context: Context) -> None:
        self._deployment = deployment
        self._context = context
        transforms = [factory.build() for factory in deployment.transforms]
        self._window_keys = {
            number: transform.keys
            for number, transform in enumerate(transforms)
            if isinstance(transform, BatchTransform) and transform.keys and not transform.uses_table
        }
        self._is_done = not (self._window_keys or deployment.settings.label.join)
        self._pause = _FIRST_PAUSE
        self._next_look = 0.0

    def check_if_due(self) -> None:
        if time.monotonic() >= self._next_look:
            self.check()
            self._next_look = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def check(self) -> None:
        if self._is_done:
            return
        try:
            events, *labels = [
                self._sample(source, of_labels=key != "source")
                for key, (_, source) in self._deployment.sources().items()
            ]
        except Disconnected as error:
            log.info("The partitions' keys will be compared later. %s", error)
            return
        self._compare(events, labels[0] if labels else None)
        self._is_done = all(len(sample) >= _SAMPLE for sample in (events, *labels))

    def _sample(self, source: Source, of_labels: bool) -> Chunk:
        if not isinstance(source, Sampled):
            return Chunk.of([])
        chunks = [Chunk.of([])]
        with contextlib.closing(source.sample()) as sample:
            sample.open(
                replace(self._context, expected=self._deployment.expectations(of_labels)), None
            )
            while (left := _SAMPLE - sum(map(len, chunks))) > 0:
                if (chunk := sample.read(left, 0.1)) is None:
                    break
                chunks.append(chunk)
        return Chunk.concat(chunks, None)

    def _compare(self, events: Chunk, labels: Chunk | None) -> None:
        settings = self._deployment.settings
        join = settings.label.join
        is_label = np.zeros(len(events), np.bool_)
        if join and settings.id:
            is_label = self._fields(events)(settings.label.column).entries >= 0
            label_id = [join.id or settings.id]
            labelled = self._keyed(events, label_id, is_label)
            if labels is not None:
                labelled = self._keyed(labels, label_id, np.ones(len(labels), np.bool_))
            _stop_if_many(
                labelled.elsewhere(self._keyed(events, [settings.id], ~is_label)),
                "labels lie in another partition than their events, and so could never meet them. "
                "Give each label its event's message key, through the same partitioner",
            )
        for number, names in self._window_keys.items():
            keyed = self._keyed(events, names, ~is_label)
            key = " and ".join(map(quote, names))
            _stop_if_many(
                keyed.elsewhere(keyed),
                f"events lie in another partition than earlier ones with the same {key}, so "
                f"transforms[{number}] would see only a part of them. Key the messages by {key}",
            )

    def _fields(self, chunk: Chunk) -> Fields:
        features = self._deployment.settings.features
        rows = np.arange(len(chunk))
        return Fields(chunk.records, rows, DateFormats(features), Words(features.missing))

    def _keyed(self, chunk: Chunk, names: Sequence[str], is_wanted: Flags) -> _Keyed:
        fields = self._fields(chunk)
        keys = np.zeros(len(chunk), np.int64)
        is_wanted = is_wanted.copy()
        is_wanted[[*chunk.records.faults, *chunk.records.skipped]] = False
        for name in names:
            digests = fields(name).digests()
            keys = 3 * keys + digests[:, 0]
            is_wanted &= digests[:, 1] != 0
        partitions = np.array(chunk.partitions or [0] * len(chunk), np.int64)
        return _Keyed(keys[is_wanted], partitions[is_wanted])


def _stop_if_many(counts: tuple[int, int], what: str) -> None:
    elsewhere, compared = counts
    if elsewhere >= max(_FEWEST_ELSEWHERE, _SHARE_ELSEWHERE * compared):
        raise ConfigError(
            f"`scale: per_partition` does not fit these messages: {elsewhere:,} of {compared:,} "
            f"{what}, or use `scale: single`."
        )
