"""The one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])
_OWN_PACKAGES = ("streamlearn", "streamlearn_winnow", "streamlearn_boost")
# _QuickCache leans on numba's internals, so other versions take the ordinary, slower way.
_QUICK_CACHE_SERIES = "0.68."


class _QuickCache(caching.FunctionCache):  # type: ignore[misc]
    """Loads a cached kernel without first importing numba's compiler and SciPy.

    That is safe for kernels that call no library which those imports would link, as ours do not.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: F) -> F:
    """Compile with numba on first use, cache the result on disk, and release the GIL in it."""
    return _compiled(function, counts_references=True)


def lean_kernel(function: F) -> F:
    """A `kernel` that neither makes nor returns an array.

    numba then drops its reference counting, which otherwise costs two atomic operations each time
    a loop slices an array or hands one to a helper.
    """
    return _compiled(function, counts_references=False)


def _compiled(function: F, counts_references: bool) -> F:
    options = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": counts_references}
    compiled = numba.njit(**options)(function)
    is_ours = function.__module__.partition(".")[0] in _OWN_PACKAGES
    if is_ours and numba.__version__.startswith(_QUICK_CACHE_SERIES):
        compiled._cache = _QuickCache(function)
    return cast(F, compiled)


def inlined(function: F) -> F:
    """A helper for kernels in the same file. numba's cache misses edits made in other files."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            logging.getLogger("streamlearn").info(
                "Compiling the fast paths for this machine. Later runs reuse the result."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
