"""The sizes past which input is refused."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RecordLimits:
    """The limits on one record, with the reason to give when each is passed.

    >>> RecordLimits(fields=2).too_wide
    'the record has over 2 fields (limits.fields)'
    """

    record_bytes: int = 1 << 20
    depth: int = 32
    fields: int = 10_000

    @property
    def too_large(self) -> str:
        return f"the record is over {self.record_bytes} bytes (limits.record_bytes)"

    @property
    def too_deep(self) -> str:
        return f"the record is nested over {self.depth} deep (limits.depth)"

    @property
    def too_wide(self) -> str:
        return f"the record has over {self.fields} fields (limits.fields)"
