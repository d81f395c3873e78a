"""When a windowed model is fitted again."""

import abc
from collections.abc import Mapping

import numpy as np

from streamlearn import Batch, BatchResult

_ROWS_AFTER_NEW_CLASS = 50
_LONGEST_PART = 16_384
"""Explaining takes memory for each row and input."""


class Refitting(abc.ABC):
    """Cuts each batch where a refit is due, which depends only on the count of rows learned."""

    refit_every: int
    _seen: int
    _refit_at: int

    @abc.abstractmethod
    def _refit(self) -> None: ...

    @abc.abstractmethod
    def _follow(self, part: Batch) -> BatchResult:
        """Predicts and learns rows that no refit comes between."""

    def _is_worth_refitting(self) -> bool:
        return True

    def _rows_to_next_refit(self) -> int:
        """At the start, it comes whenever the rows have grown by a quarter."""
        return min(max(1, self._seen // 4), self.refit_every)

    def _resume(self, seen: int, refit_at: int) -> None:
        """`refit_every` may have been lowered since."""
        self._seen = seen
        self._refit_at = min(refit_at, seen + max(2, self.refit_every))

    def _refit_for_new_class(self) -> None:
        self._refit()
        self._refit_at = min(self._refit_at, self._seen + _ROWS_AFTER_NEW_CLASS)

    def _follow_and_refit(self, batch: Batch) -> BatchResult:
        learned = batch.learn.nonzero()[0]
        size = batch.learn.size
        start = 0
        results: list[BatchResult] = []
        while start < size or not results:
            until_refit = self._refit_at - self._seen
            taken = learned[:until_refit]
            stop = int(taken[-1]) + 1 if taken.size == until_refit else size
            if stop - start > _LONGEST_PART:
                stop = start + _LONGEST_PART
                taken = taken[taken < stop]
            learned = learned[taken.size :]
            results += [self._follow(batch.slice(start, stop))]
            self._seen += taken.size
            start = stop
            if self._seen == self._refit_at:
                if self._is_worth_refitting():
                    self._refit()
                self._refit_at += self._rows_to_next_refit()
        if not results[1:]:
            return results[0]
        parts = zip(*(vars(result).values() for result in results), strict=True)
        return BatchResult(
            *(None if arrays[0] is None else np.concatenate(arrays) for arrays in parts)
        )


def check_ranges(model: object, ranges: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in ranges.items():
        if not low <= getattr(model, name) <= high:
            raise ValueError(f"`{name}` must be from {low} to {high}, not {getattr(model, name)}")
