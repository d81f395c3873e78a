"""Chooses how many records to ask a source for."""

_FIRST = 512
_SECONDS = 0.25


class BatchSize:
    """Batches grow only while they stay quick, so that signals and requests are still answered."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.limit = min(_FIRST, most)

    def note(self, count: int, seconds: float, seconds_per_record_learners: float) -> None:
        affordable = int(count * _SECONDS / seconds) + 1
        # Other costs come with each batch's columns, so very small batches would only add to them.
        fewest = min(_FIRST, int(count * _SECONDS / max(seconds_per_record_learners, 1e-9)) + 1)
        self.limit = min(self._most, 8 * self.limit, max(affordable, self.limit // 2, fewest))
