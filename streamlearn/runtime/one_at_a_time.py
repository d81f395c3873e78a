"""Lets the partitions of one worker work on their batches one after another."""

import contextlib
import threading
import time
from collections.abc import Iterator

_PATIENCE_SECONDS = 0.25


class OneAtATime:
    """Threads that work side by side hand the interpreter to each other at every kernel's call.

    That doubles the CPU time of small batches. Nothing depends on the order, so a thread goes
    ahead without its turn once the one before it has taken long.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken_at = 0.0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        while not self._lock.acquire(timeout=_PATIENCE_SECONDS / 4):
            if time.monotonic() - self._taken_at > _PATIENCE_SECONDS:
                yield
                return
        self._taken_at = time.monotonic()
        try:
            yield
        finally:
            self._lock.release()
