"""Unaligned loads, stores and copies, for kernels. None checks bounds: pad the buffers."""

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

STRIDE = 16


def _pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: list[ir.Value],
    number: int,
    to: ir.Type,
) -> ir.Value:
    """Into the array that is argument `number`, at the index that follows it."""
    array = context.make_array(signature.args[number])(context, builder, arguments[number])
    return builder.bitcast(builder.gep(array.data, [arguments[number + 1]]), to.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load_eight(_: object, data: types.Array, at: types.Integer) -> object:
    """The eight bytes from `data[at]`, as one number."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        word = _pointer(context, builder, signature, arguments, 0, ir.IntType(64))
        return builder.load(word, align=1)

    return types.int64(data, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_stride(
    _: object, target: types.Array, to: types.Integer, source: types.Array, at: types.Integer
) -> object:
    """Copies STRIDE bytes from `source[at]` to `target[to]`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        block = ir.VectorType(ir.IntType(8), STRIDE)
        loaded = builder.load(_pointer(context, builder, signature, arguments, 2, block), align=1)
        builder.store(loaded, _pointer(context, builder, signature, arguments, 0, block), align=1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store_eight(_: object, data: types.Array, at: types.Integer, word: types.Integer) -> object:
    """Writes one number as the eight bytes from `data[at]`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        place = _pointer(context, builder, signature, arguments, 0, ir.IntType(64))
        builder.store(arguments[2], place, align=1)
        return context.get_dummy_value()

    return types.void(data, types.int64, types.int64), generate
