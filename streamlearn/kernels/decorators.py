"""The one way that hot loops are compiled."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import numba
from numba.core import serialize

from streamlearn.kernels.cache import KernelCache

F = TypeVar("F", bound=Callable[..., object])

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
    compiled = numba.njit(
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        _nrt=counts_references,
        forceinline=not counts_references,
    )(function)
    if not numba.config.DISABLE_JIT:
        compiled._cache = KernelCache(function)
        compiled.get_call_template = functools.partial(_for_any_value, compiled.get_call_template)
    return cast(F, compiled)


def _for_any_value(
    get_call_template: Callable[..., object], types: Sequence[object], by_name: object
) -> object:
    """numba would compile a kernel again for each constant that another one calls it with."""
    constants = numba.types.IntegerLiteral, numba.types.BooleanLiteral
    general = [
        numba.types.unliteral(each) if isinstance(each, constants) else each for each in types
    ]
    return get_call_template(tuple(general), by_name)


def inlined(function: F) -> F:
    """A small helper for kernels, which is compiled as a part of each."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
