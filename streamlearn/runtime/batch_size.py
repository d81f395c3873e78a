"""Chooses how many records to ask a source for."""

_FIRST = 512
_SECONDS = 0.25
_SECONDS_WHILE_ASKED = 0.003


class BatchSize:
    """Batches grow only while they stay quick, so that signals and requests are still answered."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.limit = min(_FIRST, most)

    def note(
        self, count: int, seconds: float, seconds_per_record_learners: float, is_being_asked: bool
    ) -> None:
        """A question waits for the batch in hand, so while they come, batches are much shorter."""
        allowed = _SECONDS_WHILE_ASKED if is_being_asked else _SECONDS
        affordable = int(count * allowed / seconds) + 1
        # Other costs come with each batch's columns, so very small batches would only add to them.
        fewest = min(_FIRST, int(count * allowed / max(seconds_per_record_learners, 1e-9)) + 1)
        gently = 0 if is_being_asked else self.limit // 2
        self.limit = min(self._most, 8 * self.limit, max(affordable, gently, fewest))
