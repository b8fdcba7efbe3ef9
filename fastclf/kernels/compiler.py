"""How Python source becomes a kernel.

Kernels check no bounds, take no negative index in a variable, and allocate nothing: the caller passes
every array. That lets them run without Numba's reference counts, which are atomic and would make
threads queue on a shared array.
No fast-math flag is set, so scalar arithmetic rounds exactly as Python's does and NaN survives.
"""

import gc
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar, cast

from llvmlite import binding as llvm
from numba import njit, types
from numba.core import ir, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.extending import overload_method

from fastclf.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


@register_pass(mutates_CFG=False, analysis_only=False)
class _NoWraparound(FunctionPass):
    """Type every variable index as unsigned, which spares the test for a negative one on each access."""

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
    """Numba would optimise a function three times, and as often again within each caller. Once is enough."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        options.loop_unrolling = options.loop_interleaving = False  # a tile is unrolled already
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """Its functions run only within kernels, so on their own they are neither optimised nor made machine code."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._shared_module, self._final_module = self._final_module, self._final_module.clone()
        for module, linkage in (self._shared_module, "linkonce_odr"), (self._final_module, "available_externally"):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name not in ("internal", "private"):
                    function.linkage = linkage
        super()._finalize_final_module()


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
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""Numba's others are for closures, generators and array expressions, which kernels lack. Each takes its time."""


class _Compiler(CompilerBase):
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
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]


_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function for Python to call: at first use, without the GIL, cached on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. Python cannot call the result."""
    dispatcher = njit(**_INNER)(function)
    template = dispatcher.get_call_template
    # Or it would be compiled for a constant argument, such as the 0 that a count starts from, and then again.
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(types.unliteral, args)), keywords)
    return cast(Function, dispatcher)


def record(cls: Record) -> Record:
    """Let kernels call the methods of a named tuple.

    A kernel is compiled once for each class of record that it is given, so this is how one loop
    serves several formulas at no cost. Numba's ``jitclass`` would do too, but cannot be cached.
    """
    for name, method in vars(cls).items():
        if isfunction(method) and not name.startswith("_"):
            _add_method(cls, name, method)
    return cls


def _add_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    if name not in _methods:
        _methods[name] = {}

        @overload_method(types.BaseNamedTuple, name, jit_options=_INNER)
        @wraps(method)
        def choose(self: Any, *_: Any) -> Callable[..., Any] | None:
            return _methods[name].get(self.instance_class)

    _methods[name][cls] = method


_methods: dict[str, dict[type, Callable[..., Any]]] = {}
