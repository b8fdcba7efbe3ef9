"""Names for the kinds of array that pass between the layers, and room for passing ones."""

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


def scratch(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros for a large, passing use. Their memory goes back to the system after it, where malloc would keep it."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < 1 << 18 or sys.platform != "linux":
        return np.zeros(shape, dtype)
    memory = mmap.mmap(-1, n_bytes, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # not every kernel has them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def kernel_ready(array: Array) -> Array:
    """A read-only, C-ordered view, or a copy if it must be: Numba compiles again for any other flags."""
    is_laid_out = type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned
    view = (array if is_laid_out else np.require(array, requirements=["C", "A", "E"])).view()
    view.setflags(write=False)
    return view
