"""Portable SIMD for Numba kernels, built on *tiles*: small matrices that are held in vector registers.

A tile has one or a few rows. Each row has ``lanes(dtype)`` numbers, which is LANES for float64, and a position in a row
is a *lane*. Kernels write plain arithmetic on tiles, and a scalar or a single row is broadcast as in NumPy. LLVM lowers
that to the CPU's own instructions (AVX-512, AVX2, SSE2, NEON), so one source serves every CPU. Numba's own vectoriser
cannot keep a tile of sums in registers, which is where the speed comes from.

- `at` and `corner` point into an array.
- `by_lane`, `by_row`, `block` and `widened` load a tile from there, and `store` and `store_first` write one.
- `filled` and `zeros` make constant tiles, and `lane_sum` and `row_sum` reduce a tile.

A multiplication and an addition of floats may be fused, so a tile's rounding can differ from scalar code's.
"""

from fastclf.kernels.simd.arithmetic import (
    dot_pairs,
    filled,
    lane_sum,
    larger,
    magnitude,
    row_sum,
    smaller,
    where,
    zeros,
)
from fastclf.kernels.simd.branches import any_within, mark_within, pop_bit
from fastclf.kernels.simd.elementary import exp, log1p
from fastclf.kernels.simd.memory import (
    at,
    block,
    by_lane,
    by_row,
    corner,
    prefetch,
    store,
    store_first,
    transpose,
    widened,
)
from fastclf.kernels.simd.tile import LANES, SHORT, TALL, VECTORS_PER_ROW, aligned_empty, aligned_zeros, lanes, round_up

__all__ = [
    "LANES",
    "SHORT",
    "TALL",
    "VECTORS_PER_ROW",
    "aligned_empty",
    "aligned_zeros",
    "any_within",
    "at",
    "block",
    "by_lane",
    "by_row",
    "corner",
    "dot_pairs",
    "exp",
    "filled",
    "lane_sum",
    "lanes",
    "larger",
    "log1p",
    "magnitude",
    "mark_within",
    "pop_bit",
    "prefetch",
    "round_up",
    "row_sum",
    "smaller",
    "store",
    "store_first",
    "transpose",
    "where",
    "widened",
    "zeros",
]
