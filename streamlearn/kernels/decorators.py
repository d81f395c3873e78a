"""The one way that hot loops are compiled."""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TypeVar, cast

import numba
from numba._dispatcher import compute_fingerprint
from numba.core import serialize
from numba.core.registry import CPUDispatcher
from numba.core.typing.typeof import typeof_impl

from streamlearn.kernels.cache import KernelCache

F = TypeVar("F", bound=Callable[..., object])
Arguments = TypeVar("Arguments", bound=tuple[object, ...])
_types: dict[tuple[type, bytes], object] = {}

# For each array that a kernel returns, numba looks its dtype up in a memo that is written in
# Python. One event makes a hundred such arrays, so a memo in C goes in front of it.
serialize._numba_unpickle = functools.cache(serialize._numba_unpickle)


def kernel(function: F) -> F:
    """Compile with numba on first use, cache the result on disk, and release the GIL in it."""
    return _compiled(function, counts_references=True)


def lean_kernel(function: F) -> F:
    """A `kernel` that neither makes nor returns an array.

    numba then drops its reference counting, which otherwise costs two atomic operations each time
    a loop slices an array or hands one to a helper. A kernel that calls it takes in its code.
    """
    return _compiled(function, counts_references=False)


def _compiled(function: F, counts_references: bool) -> F:
    if numba.config.DISABLE_JIT:
        return function
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": counts_references,
        "forceinline": not counts_references,
    }
    compiled = _CalledByPython(function, targetoptions=options, pipeline_class=_compiler)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def _compiler(*arguments: object) -> object:
    """Imported late, since a run that finds its kernels saved has no need of it."""
    from streamlearn.kernels.compiler import KernelCompiler

    return KernelCompiler(*arguments)


class _CalledByPython(CPUDispatcher):  # type: ignore[misc]
    """A kernel that another one calls is compiled as a part of that one, and saved with it."""

    @functools.cached_property
    def _for_kernels(self) -> "_CalledByKernels":
        options = self.targetoptions | {"no_cpython_wrapper": True}
        # A copy, or numba would take a kernel that calls itself for the same compiling twice.
        function = _copy_of(self.py_func)
        return _CalledByKernels(function, targetoptions=options, pipeline_class=_compiler)

    @property
    def _numba_type_(self) -> object:
        return self._for_kernels._numba_type_

    def _reduce_class(self) -> object:
        """So that a pickled model which holds a kernel does not depend on this class's name."""
        return CPUDispatcher


def _copy_of(function: FunctionType) -> FunctionType:
    code, defaults = function.__code__, function.__defaults__
    copy = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _CalledByKernels(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, types: Sequence[object], by_name: object) -> object:
        """numba would compile a kernel again for each constant that another one calls it with."""
        constants = numba.types.IntegerLiteral, numba.types.BooleanLiteral
        general = [
            numba.types.unliteral(each) if isinstance(each, constants) else each for each in types
        ]
        return super().get_call_template(tuple(general), by_name)


def typed_once(arguments: Arguments) -> Arguments:
    """A copy of a named tuple, which a kernel takes without looking through it at every call.

    That pays for a model's arrays, where batches are small and the tuple holds other tuples.
    """
    typed = _quick_to_pass(type(arguments))(*arguments)
    key = type(arguments), compute_fingerprint(arguments)  # type: ignore[arg-type]
    if key not in _types:
        _types[key] = numba.typeof(arguments)
    typed._numba_type_ = _types[key]
    return cast(Arguments, typed)


@functools.cache
def _quick_to_pass(named: type) -> type:
    """numba asks an argument for its type only if it does not take it for a named tuple."""

    def reduce(typed: tuple[object, ...]) -> tuple[object, ...]:
        return typed_once, (named(*typed),)

    quick = type(named.__name__, (named,), {"_asdict": property(), "__reduce__": reduce})
    typeof_impl.register(quick, lambda typed, _: typed._numba_type_)
    return quick


def inlined(function: F) -> F:
    """A small helper for kernels, which is compiled as a part of each."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
