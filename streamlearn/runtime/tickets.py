"""What travels with a posted record, and what its sender is told."""

from typing import NamedTuple

import msgspec


class Ticket(msgspec.Struct, array_like=True, frozen=True, gc=False):
    token: str
    """Names the post, so that its answer finds its sender."""
    is_label: bool
    id: str | None
    digest: int = 0
    """Of its content. Another record with the same id is a retry only if this is the same too."""

    @property
    def key(self) -> str | None:
        """Under which its answer is remembered. A label's answer is always the same."""
        if self.is_label or not self.id:
            return None
        return f"event:{self.id}" + (f"\0{self.digest}" if self.digest else "")

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


_DECODER = msgspec.json.Decoder(Ticket)


def read_ticket(raw: bytes | None) -> Ticket | None:
    """Any producer can write a header, so one that makes no sense is as good as none."""
    try:
        return _DECODER.decode(raw) if raw else None
    except (msgspec.DecodeError, ValueError):
        return None


class Reply(NamedTuple):
    status: int
    body: bytes
    """In JSON."""

    @classmethod
    def refusal(cls, status: int, reason: str) -> "Reply":
        return cls(status, msgspec.json.encode({"error": reason}))
