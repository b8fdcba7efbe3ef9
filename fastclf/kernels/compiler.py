"""How Python source becomes a kernel.

Kernels check no bounds, take no negative index in a variable, and allocate nothing: the caller passes
every array. That lets them run without Numba's reference counts, which are atomic and would make
threads queue on a shared array.
No fast-math flag is set, so scalar arithmetic rounds exactly as Python's does and NaN survives.
"""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites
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


class _Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_NoWraparound, NopythonRewrites)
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
    return cast(Function, njit(**_INNER)(function))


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
