"""Client calls that can be given up on."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


_GRACE_SECONDS = 5


class BackgroundCall(threading.Thread, Generic[T]):
    """A call on a thread that can be abandoned: some client calls never time out."""

    def __init__(self, call: Callable[[], T]) -> None:
        super().__init__(name="kafka-call", daemon=True)
        self._call = call
        self._began = time.monotonic()
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._result = self._call()
        except BaseException as error:
            self._error = error

    def result(self, stopping: threading.Event, seconds: float) -> T:
        deadline = self._began + seconds
        while self.is_alive():
            if stopping.is_set():
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > deadline:
                raise TimeoutError("no answer in time")
            self.join(0.1)
        if self._error:
            raise self._error
        return self._result


def close_quietly(*parts: object) -> None:
    """With the broker down, closing can block or raise, and there is nothing left to protect."""
    calls = [BackgroundCall(part.close) for part in parts if hasattr(part, "close")]
    for call in calls:
        with contextlib.suppress(Exception):
            call.result(threading.Event(), 2)
