"""Convert float16 and int8 numbers to float32, which holds them exactly. Most kernels read only float32 and float64."""

from functools import cache

import numpy as np

from fastclf.core.arrays import NARROW_TYPES, Array, Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.threads import map_blocks


@cache
def float16_values() -> Floats:
    """Return the value of each bit pattern. Numba has no float16, and NumPy converts several times more slowly."""
    with np.errstate(invalid="ignore"):
        return kernel_ready(np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32))


def widened(numbers: Array) -> Floats:
    """Return a C-ordered matrix as float32 if it is of a narrower type, and otherwise unchanged."""
    if numbers.dtype not in NARROW_TYPES:
        return numbers
    out = np.empty(numbers.shape, np.float32)

    def fill(rows: slice) -> None:
        if numbers.dtype == np.float16:
            _look_up(float16_values(), kernel_ready(numbers[rows]).view(np.uint16).ravel(), out[rows].ravel())
        else:
            out[rows] = numbers[rows]

    map_blocks(fill, *numbers.shape)
    return kernel_ready(out)


@inline
def look_up(values: Floats, patterns: Integers, out: Floats) -> None:
    for j in range(len(patterns)):
        out[j] = values[patterns[j]]


@kernel
def _look_up(values: Floats, patterns: Integers, out: Floats) -> None:
    look_up(values, patterns, out)
