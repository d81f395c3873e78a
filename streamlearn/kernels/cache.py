"""Loads compiled kernels from disk, and says so when they have to be compiled instead."""

import logging
import os
from collections.abc import Callable

from numba.core import caching, event
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

log = logging.getLogger("streamlearn")
_quick_packages = {"streamlearn"}


def load_kernels_quickly(package: str) -> None:
    """Let this package's cached kernels load without first importing numba's compiler and SciPy.

    That saves a few tenths of a second at each start. It is safe only for kernels that call no
    library which those imports would link, such as `np.linalg` and `np.dot`.
    """
    _quick_packages.add(package.partition(".")[0])


def _files_behind(function: Callable[..., object], found: set[str]) -> set[str]:
    """Its own file, and those of the kernels that are imported there."""
    if function.__code__.co_filename not in found:
        found.add(function.__code__.co_filename)
        for value in function.__globals__.values():
            if isinstance(value, Dispatcher):
                _files_behind(value.py_func, found)
    return found


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._package = function.__module__.partition(".")[0]
        # numba watches only the kernel's own file, and would keep a stale copy of a helper.
        stamps = map(os.stat, sorted(_files_behind(function, set())))
        self._cache_file._source_stamp = [(own.st_mtime, own.st_size) for own in stamps]

    def load_overload(self, signature: object, context: object) -> object:
        if self._package not in _quick_packages:
            return super().load_overload(signature, context)
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    is_given = False

    def on_start(self, _: object) -> None:
        if not self.is_given:
            self.is_given = True
            log.info("Compiling the fast paths for this machine. Later runs reuse the result.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
