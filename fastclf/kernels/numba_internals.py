"""Every use of a private part of Numba.

Any release of Numba may change these, so `pyproject.toml` caps its version, and `tests/kernels/test_numba_internals.py`
has a test for each override. Ruff refuses an import of Numba's private packages in any other module.
"""

import gc
import pickle
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import binding as llvm
from numba import njit, types
from numba.core import cgutils, ir, typed_passes, untyped_passes
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, CompileResult
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

__all__ = [
    "INLINE_OPTIONS",
    "KernelStore",
    "cgutils",
    "inline_dispatcher",
    "kernel_dispatcher",
    "target_description",
    "with_data_pointer",
]


def target_description() -> tuple[str, str, str]:
    """Return LLVM's target triple, the name of the CPU that Numba compiles for, and its features between commas."""
    return cpu_target.target_context.codegen().magic_tuple()


def with_data_pointer(context: Any, builder: Any, array_type: Any, array: Any, pointer: Any) -> Any:
    """Emit an array with the shape and strides of this one, whose data starts at the pointer."""
    view = context.make_array(array_type)(context, builder, array)
    view.data = pointer
    return view._getvalue()


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


@register_pass(mutates_CFG=False, analysis_only=False)
class _NoWraparound(FunctionPass):
    """Type every variable index as unsigned, which removes the test for a negative index from each access."""

    _name = "fastclf_no_wraparound"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, call in list(state.calltypes.items()):
            is_access = isinstance(node, ir.SetItem) or (isinstance(node, ir.Expr) and node.op == "getitem")
            if is_access and isinstance(call.args[0], types.Array):
                del state.calltypes[node]
                state.calltypes[node] = call.replace(args=(call.args[0], _unsigned(call.args[1]), *call.args[2:]))
        return True


class _KernelLibrary(JITCodeLibrary):
    """A code library that optimises once. Numba would optimise a function three times, and again in each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = False
        options.loop_unrolling = False  # the SIMD layer's operations are unrolled already
        options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """A code library for functions that run only inlined in kernels, so it neither optimises nor emits them."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._shared_module = self._final_module
        self._final_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")
        super()._finalize_final_module()


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name not in ("internal", "private"):
            function.linkage = linkage


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _NoWraparound,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""The compiler passes. Numba's others serve closures, generators, array expressions and reference counts, which
kernels do not use."""


class _Compiler(CompilerBase):
    """Numba's compiler, reduced to `_PASSES` and set to use the code libraries above."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()  # compiling makes millions of objects, and each collection would scan the whole process
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        state = self.state
        library = _InlineLibrary if state.flags.forceinline else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = PassManager("fastclf")
        for compiler_pass in _PASSES:
            pipeline.add_pass(compiler_pass)
        pipeline.finalize()
        return [pipeline]


class KernelStore(Protocol):
    """Where one kernel's machine code is kept between processes, for each tuple of argument types."""

    def load(self, argument_types: tuple[Any, ...]) -> bytes | None: ...

    def save(self, argument_types: tuple[Any, ...], content: bytes) -> None: ...


class _StoreAsCache(NullCache):
    """Give a `KernelStore` the interface that Numba's dispatcher expects of a cache."""

    def __init__(self, store: KernelStore) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache calls context.refresh() here. That imports all of its NumPy support, and
        # SciPy, which takes most of a second and serves only compiling.
        content = self._store.load(signature)
        return None if content is None else CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # those are addresses, which hold in this process alone
            self._store.save(signature, dumps(compiled._reduce()))


_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}
INLINE_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}


def kernel_dispatcher(function: Callable[..., Any], store: KernelStore) -> Any:
    """Return a Numba dispatcher that Python can call, and that keeps its machine code in the store."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _StoreAsCache(store)
    return dispatcher


def inline_dispatcher(function: Callable[..., Any]) -> Any:
    """Return a Numba dispatcher that only kernels can call."""
    dispatcher = njit(**INLINE_OPTIONS)(function)
    template = dispatcher.get_call_template
    # Drop literal types. Otherwise the function would be compiled once for a constant argument, such as the 0 that a
    # count starts from, and again for a variable.
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(types.unliteral, args)), keywords)
    return dispatcher
