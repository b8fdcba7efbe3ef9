"""Type aliases for the arrays that pass between the layers, and functions that allocate and prepare arrays."""

import math
import mmap
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]

Rows: TypeAlias = Any
"""What a user passes as ``X``: a NumPy array, a list of rows, or a pandas, Polars or PyArrow table."""

NARROW_TYPES = np.dtype(np.float16), np.dtype(np.int8)
"""The types in which embeddings come that are smaller than float32. A table that has only one of them keeps it."""

_MIN_MAPPED_BYTES = 1 << 18
"""A scratch array below this size is allocated in the usual way."""


def stored_type(dtypes: Collection[np.dtype[Any]]) -> np.dtype[Any]:
    """Return the type of a matrix that holds numbers of these types: a narrow type, float32 or else float64."""
    if len(distinct := set(dtypes)) == 1 and (dtype := distinct.pop()) in NARROW_TYPES:
        return dtype
    return np.dtype(np.float32 if dtypes and all(np.can_cast(each, np.float32) for each in dtypes) else np.float64)


def scratch(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return a zeroed array for large, temporary use.

    On Linux, a large array is mapped directly, so its memory goes back to the system when it is freed. With malloc, the
    process would keep that memory.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < _MIN_MAPPED_BYTES or sys.platform != "linux":
        return np.zeros(shape, dtype)
    memory = mmap.mmap(-1, n_bytes, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # not every Linux kernel supports huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


_newest_views: WeakValueDictionary[int, Array] = WeakValueDictionary()
"""By the id of each buffer that `appended` allocated, the one view of it that may grow into the rest."""


def appended(array: Array, more: Array) -> Array:
    """Return two arrays concatenated. If the first came from this function, the cost is on average that of the second.

    The result is the start of a larger buffer. Only the newest is extended in place, so earlier ones never change.
    """
    n_rows = len(array) + len(more)
    dtype = np.result_type(array, more)
    buffer: Any = array.base
    is_newest = _newest_views.get(id(buffer)) is array and _newest_views.pop(id(buffer), None) is array
    if not (is_newest and len(buffer) >= n_rows and buffer.dtype == dtype):
        buffer = np.empty((n_rows + n_rows // 2, *array.shape[1:]), dtype)
        buffer[: len(array)] = array
    buffer[len(array) : n_rows] = more
    _newest_views[id(buffer)] = view = buffer[:n_rows]
    return view


def kernel_ready(array: Array) -> Array:
    """Return a read-only, aligned, C-contiguous view of an array, copying the data only if necessary.

    Numba compiles a kernel again for each combination of array flags, so its inputs are all given the same ones.
    """
    is_laid_out = type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
    view = (array if is_laid_out else np.require(array, requirements=["C", "A", "E"])).view()
    view.setflags(write=False)
    return view
