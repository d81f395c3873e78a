"""Loads compiled kernels from disk, and says so when they have to be compiled instead."""

import logging
from collections.abc import Callable

from numba.core import caching, event
from numba.core.runtime import rtsys

log = logging.getLogger("streamlearn")
_quick_packages = {"streamlearn"}


def load_kernels_quickly(package: str) -> None:
    """Let this package's cached kernels load without first importing numba's compiler and SciPy.

    That saves a few tenths of a second at each start. It is safe only for kernels that call no
    library which those imports would link, such as `np.linalg` and `np.dot`.
    """
    _quick_packages.add(package.partition(".")[0])


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._package = function.__module__.partition(".")[0]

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
