"""Turns a kernel's LLVM code into machine code, with less work than numba's own way takes."""

from llvmlite import binding as llvm
from numba.core import codegen, config

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class CodeOnDemand(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's code. Machine code is made only once an address in it is asked for.

    So a function that only kernels call has none. It is linked into each, and optimised there.
    """

    _has_machine_code = False

    def finalize(self) -> None:
        self._raise_if_finalized()
        for library in dict.fromkeys(self._linking_libraries):
            self._reload_init.update(library._reload_init)
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True
        if self._calls_by_address():
            self._make_machine_code()

    def _calls_by_address(self) -> bool:
        """As functions do that call each other in a circle."""
        variables = self._final_module.global_variables
        return any(each.name.startswith(codegen.RuntimeLinker.PREFIX) for each in variables)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if any(function.name == name for function in self._final_module.functions):
            self._make_machine_code()
        elif not self._has_machine_code:
            self._make_room_for_environments()
        return int(super().get_pointer_to_function(name))

    @property
    def has_dynamic_globals(self) -> bool:
        """numba asks this before it saves machine code, which must hold no address of this run."""
        self._make_machine_code()
        return super().has_dynamic_globals or self._calls_by_address()

    def _make_machine_code(self) -> None:
        if not self._has_machine_code:
            self._optimize_final_module()
            self._finalize_final_module()

    def _finalize_final_module(self) -> None:
        self._has_machine_code = True
        super()._finalize_final_module()

    def _make_room_for_environments(self) -> None:
        """numba stores a pointer to a function's Python objects as soon as it is compiled."""
        variables = self._final_module.global_variables
        pointers = [str(each) for each in variables if each.name.startswith(_ENVIRONMENT_PREFIX)]
        self._codegen._add_module(llvm.parse_assembly("\n".join(pointers)))

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """numba would run most of LLVM's passes here, and then again on the whole module."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """As numba does, but no loop is unrolled: that takes long, and gains kernels nothing."""
        inlining, builder = self._codegen._module_pass_manager(opt=0, cost="cheap")
        inlining.run(self._final_module, builder)
        tuning = llvm.create_pipeline_tuning_options(int(config.OPT))
        tuning.loop_vectorization = True
        tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)
