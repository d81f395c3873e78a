"""Loads compiled kernels from disk, and says so when they have to be compiled instead."""

import functools
import glob
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def _files_behind(function: Callable[..., object], files: set[str]) -> set[str]:
    """Its own file, and those of the kernels that are imported there."""
    if function.__code__.co_filename not in files:
        files.add(function.__code__.co_filename)
        for value in function.__globals__.values():
            if isinstance(value, Dispatcher):
                _files_behind(value.py_func, files)
    return files


@functools.cache
def _digest_of(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


class _EvenIfReadOnly:
    """A folder that holds compiled kernels is worth reading, though nothing can be added."""

    def ensure_cache_path(self: Any) -> None:
        if not _holds_kernels(self.get_cache_path()):
            caching._CacheLocator.ensure_cache_path(self)


@functools.cache
def _holds_kernels(folder: str) -> bool:
    return bool(glob.glob("*.nbi", root_dir=folder))


class _Chosen(_EvenIfReadOnly, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _BesideTheSource(_EvenIfReadOnly, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _Nowhere(caching.InTreeCacheLocator):  # type: ignore[misc]
    """The last resort, where saving will fail."""

    def ensure_cache_path(self) -> None:
        pass


class _Locators(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Chosen, _BesideTheSource, *caching.CacheImpl._locator_classes, _Nowhere)


@functools.cache
def _say_that_nothing_is_saved() -> None:
    log.warning("Compiled code cannot be saved. Set NUMBA_CACHE_DIR to a folder that is writable.")


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Locators

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._package = function.__module__.partition(".")[0]
        # numba watches only the kernel's own file, and would keep a stale copy of a helper.
        self._cache_file._source_stamp = sorted(map(_digest_of, _files_behind(function, set())))

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            _say_that_nothing_is_saved()

    def load_overload(self, signature: object, context: object) -> object:
        if not Path(self.cache_path).is_dir():
            return None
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
