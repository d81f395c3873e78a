"""Warns of a wild number on its way to a model that takes numbers unscaled."""

import logging

import numpy as np

from streamlearn.contracts.batch import Batch
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
_FEWEST, _MOST = 20, 200
_WILD_RATIO = 1e6


class OutlierWatch:
    """River's trees cut a number's range evenly, so one wild value leaves no useful split."""

    def __init__(self) -> None:
        self._samples: dict[str, list[float]] = {}
        self._largest: dict[str, float] = {}
        self._reported: set[str] = set()

    def look(self, batch: Batch, learner: str) -> None:
        is_learned = np.repeat(batch.learn, np.diff(batch.indptr)) & (batch.values != 0)
        indices = batch.indices[is_learned]
        order = np.argsort(indices, kind="stable")
        sizes = np.abs(batch.values[is_learned])[order]
        bounds = np.searchsorted(indices[order], np.arange(len(batch.features) + 1)).tolist()
        for feature, start, stop in zip(batch.features, bounds, bounds[1:], strict=False):
            if feature.type != "number" or start == stop or feature.column in self._reported:
                continue
            name = feature.column
            sample = self._samples.setdefault(name, [])
            sample += sizes[start:stop][: _MOST - len(sample)].tolist()
            largest = self._largest[name] = max(self._largest.get(name, 0), sizes[start:stop].max())
            if len(sample) >= _FEWEST and largest > _WILD_RATIO * (
                usual := sorted(sample)[len(sample) * 9 // 10]
            ):
                self._reported.add(name)
                log.warning(
                    "The column %s has held %.3g, where nine in ten values are within %.3g. That "
                    "can "
                    "ruin %r, which takes numbers as they are. Leave such records out with "
                    "`where`, or give the learner `input: numeric`.",
                    quote(name),
                    largest,
                    usual,
                    learner,
                )
