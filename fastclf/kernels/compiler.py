"""The decorators that compile Python functions with Numba. A function so compiled is called a kernel.

Kernels check no bounds, take no negative index in a variable, and allocate nothing: the caller passes
every array. That lets them run without Numba's reference counts, which are atomic and would make
threads queue on a shared array.
No fast-math flag is set, so scalar arithmetic rounds exactly as Python's does and NaN survives.
A kernel uses no constant from outside `fastclf.kernels`, since the cache would not notice a change to it.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, wraps
from inspect import isfunction
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba import types
from numba.extending import overload_method

from fastclf.kernels.cache import read_entry, write_entry
from fastclf.kernels.numba_internals import INLINE_OPTIONS, inline_dispatcher, kernel_dispatcher, target_description
from fastclf.kernels.source_digest import source_digest
from fastclf.kernels.target import VECTOR_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("fastclf: compiling kernels for this CPU; later runs reuse them.", file=sys.stderr)


def _record_modules(argument_types: Iterable[Any]) -> Iterator[str]:
    """Yield the module of each named tuple among these types, as its fields and methods are compiled in too."""
    for argument_type in argument_types:
        if isinstance(argument_type, types.BaseNamedTuple):
            yield argument_type.instance_class.__module__
        if isinstance(argument_type, types.BaseTuple):
            yield from _record_modules(argument_type)


class _DiskStore:
    """One kernel's entries in the cache on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _file_name(self, argument_types: tuple[Any, ...]) -> str | None:
        """Return a name that hashes all that the machine code depends on, or None if the source has no digest."""
        module = self._function.__module__
        source = source_digest([module, *_record_modules(argument_types)])
        if source is None:
            return None
        interpreter = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        versions = numba.__version__, llvmlite.__version__, np.__version__
        target = target_description(), VECTOR_BYTES, numba.config.BOUNDSCHECK
        key = source, module, argument_types, interpreter, versions, target
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return f"{module.rpartition('.')[2]}.{self._function.__name__}.{digest}.nbc"

    def load(self, argument_types: tuple[Any, ...]) -> bytes | None:
        file_name = self._file_name(argument_types)
        content = None if file_name is None else read_entry(file_name)
        if content is None:
            _announce_compiling()
        return content

    def save(self, argument_types: tuple[Any, ...], content: bytes) -> None:
        file_name = self._file_name(argument_types)
        if file_name is not None:
            write_entry(file_name, content)


def kernel(function: Function) -> Function:
    """Compile a function for Python to call: at first use, without the GIL, cached on disk."""
    return cast(Function, kernel_dispatcher(function, _DiskStore(function)))


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. Python cannot call the result."""
    return cast(Function, inline_dispatcher(function))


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
    """Register a record's method with Numba. Methods of one name share an overload, which dispatches on the class."""
    if name not in _methods:
        _methods[name] = {}

        @overload_method(types.BaseNamedTuple, name, jit_options=INLINE_OPTIONS)
        @wraps(method)
        def choose(self: Any, *_: Any) -> Callable[..., Any] | None:
            return _methods[name].get(self.instance_class)

    _methods[name][cls] = method


_methods: dict[str, dict[type, Callable[..., Any]]] = {}
"""The methods of all records, by method name and then by class."""
