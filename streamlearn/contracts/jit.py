"""The one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile with numba on first use, cache the result on disk, and release the GIL in it."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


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
