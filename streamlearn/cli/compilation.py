"""Compiles kernels on both cores.

A kernel is compiled at its first call, so a run compiles only those that it needs. When one is
missing, a second process starts on those that it will need later. This module is that process's
program too, and is cheap to import, so that on a first run it can start ahead of everything else.
"""

import contextlib
import importlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

from streamlearn.cli import tune_process
from streamlearn.commands.compile import WarmUp
from streamlearn.kernels import compiling

_SECONDS_TO_NOTICE_THE_END = 1.5
_IMPORTED_LATE_BY_A_RUN = "filelock", "scipy.linalg"


class Compilation:
    """Counts what this process and its helper compile. The helper starts only if it is needed."""

    def __init__(self) -> None:
        self._warm_up: WarmUp | None = None
        self._helper: subprocess.Popen[bytes] | None = None
        self._by_this = self._by_the_helper = self._under_way = 0
        self._last_news = -_SECONDS_TO_NOTICE_THE_END
        if compiling.is_first_run():
            self._start_the_helper()

    def expect(self, warm_up: WarmUp) -> None:
        """What the helper is to compile."""
        self._warm_up = warm_up
        self._tell_the_helper()

    def on_start(self, module: str, can_be_saved: bool) -> None:
        self._under_way += 1
        if not module.startswith("streamlearn."):
            return
        if not can_be_saved:
            # Whatever the helper compiled would be lost.
            self.close()
        elif self._helper is None:
            self._start_the_helper()
            self._tell_the_helper()

    def _start_the_helper(self) -> None:
        self._helper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def _tell_the_helper(self) -> None:
        jobs = self._helper and self._helper.stdin
        if self._warm_up and jobs and not jobs.closed:
            # If it has died, this process compiles alone.
            with contextlib.suppress(BrokenPipeError), jobs:
                jobs.write(json.dumps(self._warm_up).encode())

    def on_end(self) -> None:
        self._by_this += 1
        self._under_way -= 1
        self._last_news = time.monotonic()

    def _listen(self) -> None:
        assert self._helper and self._helper.stdout
        with self._helper.stdout as lines:
            for _ in lines:
                self._by_the_helper += 1
                self._last_news = time.monotonic()

    def share_done(self) -> float | None:
        """An estimate, or None while nothing is being compiled."""
        is_recent = time.monotonic() - self._last_news < _SECONDS_TO_NOTICE_THE_END
        if not (self._helper and self._warm_up and (self._under_way or is_recent)):
            return None
        return min(0.99, (self._by_this + self._by_the_helper) / self._warm_up.kernel_count)

    def close(self) -> None:
        if self._helper and self._helper.stdin:
            self._helper.kill()
            self._helper.stdin.close()
            self._helper.wait()


@contextlib.contextmanager
def on_both_cores() -> Iterator[Compilation]:
    with contextlib.closing(Compilation()) as compilation:
        compiling.watchers.append(compilation)
        try:
            yield compilation
        finally:
            compiling.watchers.remove(compilation)


class _Reporter:
    """The helper prints a line for each kernel. That fails, and so ends it, if its run has gone."""

    def on_start(self, module: str, can_be_saved: bool) -> None:
        pass

    def on_end(self) -> None:
        print(flush=True)


def _help() -> None:
    tune_process()
    # The run imports numba first. Where no bytecode is saved yet, each spares the other its share.
    for module in _IMPORTED_LATE_BY_A_RUN:
        importlib.import_module(module)
    from streamlearn.kernels.compiler import prepare_to_compile

    prepare_to_compile()
    compiling.watchers.append(_Reporter())
    WarmUp(*json.load(sys.stdin)).run()


if __name__ == "__main__":
    _help()
