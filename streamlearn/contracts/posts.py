"""Records that come in over HTTP, on their way into a source."""

from collections.abc import Callable
from typing import NamedTuple


class Post(NamedTuple):
    """A source adds it to its input, and later reads it as it would any other record.

    >>> Post(b'{"id": 7}', is_label=False, key=b"7", ticket=b"a1").key
    b'7'
    """

    content: bytes
    """A JSON object."""
    is_label: bool
    key: bytes | None
    """Its id, if it has one."""
    ticket: bytes
    """To be stored with it, and given back in `Chunk.tickets`."""


Refuse = Callable[[Post, str, bool], None]
"""Takes a post that could not be added, the reason, and whether a retry may succeed."""
