"""Tells the user, and a watcher, when kernels are being compiled."""

import functools
import logging
import os
from pathlib import Path
from typing import Protocol

log = logging.getLogger("streamlearn")


class CompileWatcher(Protocol):
    def on_start(self, module: str, can_be_saved: bool) -> None:
        """A kernel of that module is not on disk."""

    def on_end(self) -> None:
        """One has been compiled."""


watchers: list[CompileWatcher] = []


@functools.cache
def _say_so() -> None:
    log.info("Compiling the fast paths for this machine. Later runs reuse the result.")


def note_start(module: str, can_be_saved: bool) -> None:
    _say_so()
    for watcher in watchers:
        watcher.on_start(module, can_be_saved)


def note_end() -> None:
    for watcher in watchers:
        watcher.on_end()


def is_first_run() -> bool:
    """A quick guess, made before numba is imported, that no kernel has been saved yet."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return not any(Path(chosen).glob("*/*.nbi"))
    # Every run uses a kernel of this package. If it is read-only, numba saves them elsewhere.
    package = Path(__file__).parent.parent / "columnar"
    return os.access(package, os.W_OK) and not any(package.glob("__pycache__/*.nbi"))
