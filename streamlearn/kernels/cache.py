"""Keeps compiled kernels on disk, where processes that start together share the compiling."""

import contextlib
import functools
import glob
import hashlib
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core import caching
from numba.core.compiler import CompileResult, compile_result
from numba.core.dispatcher import Dispatcher
from numba.core.environment import Environment
from numba.core.funcdesc import FunctionDescriptor
from numba.core.runtime import _nrt_python
from numba.core.typing import Signature

from streamlearn.kernels import compiling

log = logging.getLogger("streamlearn")
# No kernel takes so long, so the process that has claimed it has failed or is frozen.
_LONGEST_CLAIM_SECONDS = 60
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


class _SavedKernel(NamedTuple):
    machine_code: bytes
    description: FunctionDescriptor
    signature: Signature
    environment: Environment
    """The Python objects that the code refers to."""
    callees_environments: list[Environment]
    initializers: list[Callable[[], None]]


class _LoadedCode:
    """A saved kernel's machine code, in the place of numba's library, which is slower to make."""

    def __init__(self, codegen: Any, machine_code: bytes) -> None:
        self.codegen = codegen
        codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        codegen._engine.finalize_object()

    def get_pointer_to_function(self, name: str) -> int:
        return int(self.codegen._engine.get_function_address(name))


class _KernelStorage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Chosen, _BesideTheSource, *caching.CacheImpl._locator_classes, _Nowhere)

    def reduce(self, compiled: CompileResult) -> _SavedKernel:
        # Only compiling needs these two, and they may not pickle.
        compiled.fndesc.typemap = compiled.fndesc.calltypes = None
        # Less the empty environments of numba's own helpers: loading one imports its compiler.
        environments = [
            each
            for each in compiled._find_referenced_environments()
            if each.consts or not each.globals["__name__"].startswith("numba.")
        ]
        return _SavedKernel(
            compiled.library._get_compiled_object(),
            compiled.fndesc,
            compiled.signature,
            compiled.environment,
            environments,
            compiled.reload_init,
        )

    def rebuild(self, context: Any, saved: _SavedKernel) -> CompileResult:
        for initialize in saved.initializers:
            initialize()
        code = _LoadedCode(context.codegen(), saved.machine_code)
        entry_point = context.get_executable(code, saved.description, saved.environment)
        for each in saved.callees_environments:
            code.codegen.set_env(each.env_name, each)
        return compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=entry_point,
            library=code,
            fndesc=saved.description,
            environment=saved.environment,
            signature=saved.signature,
            objectmode=False,
            lifted=(),
            # The code holds only their addresses, so this keeps them alive.
            referenced_envs=saved.callees_environments,
        )


@functools.cache
def _link_the_allocator() -> None:
    """The part of numba's `rtsys.initialize` that cached code needs. The rest is compiling."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


@functools.cache
def _say_that_nothing_is_saved() -> None:
    log.warning("Compiled code cannot be saved. Set NUMBA_CACHE_DIR to a folder that is writable.")


class _Index(caching.IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> object:
        try:
            return super()._load_index()
        # One from before an upgrade may name a class that has gone. numba reads on to its stamp.
        except (AttributeError, ImportError):
            return {}

    def save(self, key: object, compiled: object) -> None:
        """numba writes the index first, which until the code follows names a stale file."""
        names: Any = self._load_index()
        unused = (n for n in map(self._data_name, itertools.count(1)) if n not in names.values())
        name = names.get(key) or next(unused)
        self._save_data(name, compiled)
        self._save_index(names | {key: name})


class _FunctionCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelStorage


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Looks at the disk only once its kernel is called, which most never are."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._claim = contextlib.ExitStack()
        # Now, so that it is of the source that was imported.
        _digest_of(function.__code__.co_filename)

    @functools.cached_property
    def _on_disk(self) -> _FunctionCache:
        cache = _FunctionCache(self._function)
        # numba watches only the kernel's own file, and would keep a stale copy of a helper.
        # This file is watched too, since it says what a saved kernel holds.
        files = _files_behind(self._function, {__file__})
        stamp = sorted(map(_digest_of, files))
        cache._cache_file = _Index(cache.cache_path, cache._impl.filename_base, stamp)
        return cache

    def save_overload(self, signature: object, compiled: object) -> None:
        with self._claim:
            try:
                self._on_disk.save_overload(signature, compiled)
            except OSError:
                _say_that_nothing_is_saved()
        compiling.note_end()

    def load_overload(self, signature: object, context: object) -> object:
        """None makes numba compile it. Another process that needs it then waits for this one."""
        if compiled := self._load(signature, context):
            return compiled
        self._claim.close()
        can_be_saved = self._take_the_claim()
        if compiled := self._load(signature, context):
            self._claim.close()
            return compiled
        compiling.note_start(self._function.__module__, can_be_saved)
        return None

    def _take_the_claim(self) -> bool:
        import filelock

        path = Path(self._on_disk.cache_path, f"{self._on_disk._impl.filename_base}.lock")
        try:
            lock = filelock.FileLock(path, _LONGEST_CLAIM_SECONDS, thread_local=False)
            self._claim.enter_context(lock.acquire())
        except OSError:
            return False
        return True

    def _load(self, signature: object, context: object) -> object:
        if not Path(self._on_disk.cache_path).is_dir():
            return None
        if self._function.__module__.partition(".")[0] not in _quick_packages:
            return self._on_disk.load_overload(signature, context)
        _link_the_allocator()
        with self._on_disk._guard_against_spurious_io_errors():
            return self._on_disk._load_overload(signature, context)
