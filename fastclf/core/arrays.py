"""Type aliases for the arrays that pass between the layers, and functions that allocate and prepare arrays."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]

Rows: TypeAlias = Any
"""What a user passes as ``X``: a NumPy array, a list of rows, or a pandas, Polars or PyArrow table."""

_MIN_MAPPED_BYTES = 1 << 18
"""A scratch array below this size is allocated in the usual way."""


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


def kernel_ready(array: Array) -> Array:
    """Return a read-only, aligned, C-contiguous view of an array, copying the data only if necessary.

    Numba compiles a kernel again for each combination of array flags, so its inputs are all given the same ones.
    """
    is_laid_out = type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
    view = (array if is_laid_out else np.require(array, requirements=["C", "A", "E"])).view()
    view.setflags(write=False)
    return view
