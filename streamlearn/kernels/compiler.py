"""numba's compiler, less the work that makes a kernel no faster. A first run waits for it.

It reaches into numba, which is pinned to one minor version. With numba's own `Compiler` in its
place, kernels give the same results, and take about half as long again to compile.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType
from typing import Any

from numba import types
from numba.core import compiler, typed_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.ir import Expr
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction
from numba.core.typing import Context, Signature

from streamlearn.kernels.lowering import BriefLowering
from streamlearn.kernels.machine_code import CodeOnDemand


@register_pass(mutates_CFG=True, analysis_only=False)
class _RewritesIfAny(typed_passes.NopythonRewrites):  # type: ignore[misc]
    """They fuse arithmetic on whole arrays, and find the fields that strings name."""

    _name = "streamlearn_rewrites"

    def run_pass(self, state: Any) -> bool:
        has_array_arithmetic = any(
            isinstance(call, Expr)
            and call.op == "binop"
            and isinstance(form.return_type, types.Array)
            for call, form in state.calltypes.items()
        )
        has_strings = any(isinstance(each, types.StringLiteral) for each in state.typemap.values())
        return bool((has_array_arithmetic or has_strings) and super().run_pass(state))


_OWN_PASSES = {
    typed_passes.NopythonRewrites: _RewritesIfAny,
    typed_passes.NativeLowering: BriefLowering,
}


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[PassManager]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [(_OWN_PASSES.get(each, each), name) for each, name in pipeline.passes]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: object) -> object:
        """numba's own helpers, such as `np.empty`, are compiled meanwhile, and treated alike."""
        machine, typing = self.state.targetctx.codegen(), self.state.typingctx
        with (
            _replaced(machine, "_library_class", CodeOnDemand),
            _replaced(BaseFunction, "get_call_type", _remembering_calls(self.state.flags)),
            _replaced(typing, "resolve_value_type", _remembering_operators(typing)),
        ):
            return super().compile_extra(function)


_resolve_call: Callable[..., Signature] = BaseFunction.get_call_type
_resolved: dict[object, tuple[Signature, object]] = {}


def _remembering_calls(flags: compiler.Flags) -> Callable[..., Signature]:
    """numba searches every form of `+`, `len` and the like anew, several times for each use."""
    # Deeper, a function that the kernel calls is being compiled, maybe under other options.
    depth = len(ConfigStack()) + 1

    def resolve(
        function: Any, context: object, arguments: Sequence[types.Type], by_name: object
    ) -> Signature:
        if by_name or len(ConfigStack()) != depth:
            return _resolve_call(function, context, arguments, by_name)
        key = function, tuple(arguments), flags.nrt
        if key not in _resolved:
            signature = _resolve_call(function, context, arguments, by_name)
            _resolved[key] = signature, function.get_impl_key(signature)
        signature, function._impl_keys[signature.args] = _resolved[key]
        return signature

    return resolve


def _remembering_operators(typing: Context) -> Callable[[object], types.Type]:
    """numba tries every other kind of value before it finds that one is a built-in function."""
    resolve = functools.partial(type(typing).resolve_value_type, typing)
    remember = functools.cache(resolve)
    return lambda value: (remember if isinstance(value, BuiltinFunctionType) else resolve)(value)


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Safe, since numba compiles under one lock."""
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def prepare_to_compile() -> None:
    """Makes the imports that the first kernel would wait for."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
