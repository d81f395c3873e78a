"""Writes a kernel's commonest statements as LLVM code, in fewer instructions than numba does."""

from types import SimpleNamespace

from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Expr, Var
from numba.core.typing import Signature
from numba.np import arrayobj


class _BriefLower(lowering.Lower):  # type: ignore[misc]
    """LLVM would reduce numba's instructions to these, so only the time to compile differs."""

    def lower_getitem(
        self, result: types.Type, call: Expr, array: Var, index: Var, signature: Signature
    ) -> ir.Value:
        if not self._is_one_number(array, signature):
            return super().lower_getitem(result, call, array, index, signature)
        place = self._place_of(array, index, signature)
        number = arrayobj.load_item(self.context, self.builder, signature.args[0], place)
        return self.context.cast(self.builder, number, signature.return_type, result)

    def lower_setitem(self, array: Var, index: Var, value: Var, signature: Signature) -> object:
        if not self._is_one_number(array, signature):
            return super().lower_setitem(array, index, value, signature)
        array_type, _, value_type = signature.args
        number = self._cast_var(value, value_type)
        number = self.context.cast(self.builder, number, value_type, array_type.dtype)
        place = self._place_of(array, index, signature)
        return arrayobj.store_item(self.context, self.builder, array_type, number, place)

    def _is_one_number(self, array: Var, signature: Signature) -> bool:
        array_type, index_type = self.typeof(array.name), signature.args[1]
        return (
            type(array_type) is types.Array
            and isinstance(array_type.dtype, types.Number | types.Boolean)
            and len(parts := _parts_of(index_type)) == array_type.ndim
            and all(isinstance(part, types.Integer) for part in parts)
        )

    def _place_of(self, array: Var, index: Var, signature: Signature) -> ir.Value:
        """numba would first copy the whole of the array's header to the stack."""
        array_type, index_type = signature.args[:2]
        header, model = self.loadvar(array.name), self.context.data_model_manager[array_type]
        fields = {n: model.get(self.builder, header, n) for n in ("data", "shape", "strides")}
        indices = [self._cast_var(index, index_type)]
        if isinstance(index_type, types.BaseTuple):
            indices = cgutils.unpack_tuple(self.builder, indices[0])
        place, _, _ = arrayobj.basic_indexing(
            self.context,
            self.builder,
            array_type,
            SimpleNamespace(**fields),
            _parts_of(index_type),
            indices,
            self.context.enable_boundscheck,
        )
        return place

    def delvar(self, name: str) -> None:
        """Only a counted reference needs letting go."""
        model = self.context.data_model_manager[self.typeof(name)]
        if self.context.enable_nrt and model.contains_nrt_meminfo():
            super().delvar(name)


def _parts_of(index: types.Type) -> tuple[types.Type, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


@register_pass(mutates_CFG=True, analysis_only=False)
class BriefLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "streamlearn_lowering"
    lowering_class = _BriefLower
