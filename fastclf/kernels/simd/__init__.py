"""Portable SIMD for Numba kernels, built on *tiles*: small matrices that are held in vector registers.

A tile has one or a few rows. Each row has ``lanes(dtype)`` numbers, which is LANES for float64, and a position in a row
is a *lane*. Kernels write plain arithmetic on tiles, and a scalar or a single row is broadcast as in NumPy. LLVM lowers
that to the CPU's own instructions (AVX-512, AVX2, SSE2, NEON), so one source serves every CPU. Numba's own vectoriser
cannot keep a tile of sums in registers, which is where the speed comes from.

- `pointer_to` and `corner` point into an array.
- `load_row`, `load_lanes`, `load_broadcast`, `block` and `load_float64` load a tile from there.
- `store` and `store_first` write one.
- `full_row` and `zeros` make constant tiles, and `lane_sum` and `row_sum` reduce a tile.

A multiplication and an addition of floats may be fused, so a tile's rounding can differ from scalar code's.
"""

from fastclf.kernels.simd.arithmetic import (
    add_byte_products,
    dot_pairs,
    full_row,
    lane_sum,
    magnitude,
    maximum,
    minimum,
    row_sum,
    where,
    zeros,
)
from fastclf.kernels.simd.branches import any_within, mark_within, pop_bit
from fastclf.kernels.simd.elementary import exp, log1p
from fastclf.kernels.simd.memory import (
    block,
    corner,
    load_broadcast,
    load_float64,
    load_lanes,
    load_row,
    pointer_to,
    prefetch,
    store,
    store_first,
    transpose,
)
from fastclf.kernels.simd.tile import (
    LANES,
    SHORT_ROWS,
    TALL_ROWS,
    VECTORS_PER_ROW,
    LaneCount,
    aligned_empty,
    aligned_zeros,
    lane_count,
    lanes,
    round_up,
)

__all__ = [
    "LANES",
    "SHORT_ROWS",
    "TALL_ROWS",
    "VECTORS_PER_ROW",
    "LaneCount",
    "add_byte_products",
    "aligned_empty",
    "aligned_zeros",
    "any_within",
    "block",
    "corner",
    "dot_pairs",
    "exp",
    "full_row",
    "lane_count",
    "lane_sum",
    "lanes",
    "load_broadcast",
    "load_float64",
    "load_lanes",
    "load_row",
    "log1p",
    "magnitude",
    "mark_within",
    "maximum",
    "minimum",
    "pointer_to",
    "pop_bit",
    "prefetch",
    "round_up",
    "row_sum",
    "store",
    "store_first",
    "transpose",
    "where",
    "zeros",
]
