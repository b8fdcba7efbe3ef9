"""The shape and Numba type of a SIMD tile (see `fastclf.kernels.simd`), and the LLVM code that its operations share."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model
from numpy.typing import DTypeLike

from fastclf.core.arrays import Array
from fastclf.kernels.numba_internals import cgutils
from fastclf.kernels.target import VECTOR_BYTES

TALL_ROWS = 6
"""The rows of a tile that accumulates products. Its twelve vectors and their operands fit AVX2's sixteen registers."""

SHORT_ROWS = TALL_ROWS if VECTOR_BYTES == 64 else 3
"""The rows of a tile whose terms need a second tile. Only AVX-512 has registers for two tiles of TALL_ROWS rows."""

VECTORS_PER_ROW = 2
CACHE_LINE = 64

I32, I64 = ir.IntType(32), ir.IntType(64)


def lanes(dtype: DTypeLike) -> int:
    """Return how many numbers of this dtype one row of a tile holds."""
    return VECTORS_PER_ROW * VECTOR_BYTES // np.dtype(dtype).itemsize


LANES = lanes(np.float64)


LaneCount = tuple[int, ...]
"""A number of lanes, as the length of a tuple. That is part of its type, so a kernel is compiled for each number."""


def lane_count(n_lanes: int) -> LaneCount:
    return (0,) * n_lanes


def round_up(count: int, step: int) -> int:
    """Return the smallest multiple of `step` that is at least `count`."""
    return -(-count // step) * step


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialised array that starts on a cache line, so that no vector in it straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    offset = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE
    return np.ndarray(shape, dtype, raw.data, offset)


def aligned_zeros(*shape: int) -> Array:
    """Return a float64 array of zeros that starts on a cache line."""
    array = aligned_empty(shape, np.float64)
    array.fill(0)
    return array


class Tile(types.Type):
    """Numba's type for a tile of numbers, or for the mask that comparing two of them gives."""

    def __init__(self, dtype: Any, rows: int, is_mask: bool = False, n_lanes: int | None = None) -> None:
        self.dtype = dtype
        self.rows = rows
        self.is_mask = is_mask
        self.n_lanes = n_lanes
        """The lanes of a tile from `load_lanes`, whose row is a single vector. It is None for the usual tiles."""
        self.width = n_lanes or 8 * VECTOR_BYTES // dtype.bitwidth  # the lanes of one vector
        self.vectors_per_row = 1 if n_lanes else VECTORS_PER_ROW
        super().__init__(f"{'Mask' if is_mask else 'Tile'}({dtype}, {rows}, {n_lanes})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        element = ir.IntType(1) if tile.is_mask else manager.lookup(tile.dtype).get_value_type()
        vector = ir.VectorType(element, tile.width)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.rows * tile.vectors_per_row))


def splat(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector with a scalar in each of its `width` lanes."""
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, width), None))


def broadcast(context: Any, builder: Any, value: Any, value_type: Any, tile: Tile) -> list[Any]:
    """Emit the vectors of a scalar or a tile, repeated to the shape of `tile`."""
    if isinstance(value_type, Tile):
        return cgutils.unpack_tuple(builder, value) * (tile.rows // value_type.rows)
    vector = splat(builder, context.cast(builder, value, value_type, tile.dtype), tile.width)
    return [vector] * tile.rows * tile.vectors_per_row


def address(context: Any, builder: Any, array_type: Any, array: Any, *indices: Any) -> Any:
    """Emit a pointer to an element of an array. Each index is a Python int or an LLVM integer."""
    view = context.make_array(array_type)(context, builder, array)
    *outer, last = (I64(index) if isinstance(index, int) else index for index in indices)
    strided = outer if array_type.layout == "C" else [*outer, last]
    pointer = view.data
    for axis, index in enumerate(strided):
        offset = builder.mul(index, builder.extract_value(view.strides, axis))
        pointer = builder.bitcast(builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset]), pointer.type)
    return builder.gep(pointer, [last]) if array_type.layout == "C" else pointer


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM function of this name, whose return type is `result`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def load_rows(context: Any, builder: Any, array_type: Any, array: Any, tile: Tile) -> list[Any]:
    """Emit, for each row r of the tile, one vector with ``array[r]`` in every lane."""
    values = [builder.load(address(context, builder, array_type, array, row)) for row in range(tile.rows)]
    return [splat(builder, value, tile.width) for value in values]


def comparison(symbol: str) -> Callable[..., Any]:
    """Return an operation that emits a lane-wise comparison, such as "<". With a NaN, it is always false."""

    def operation(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return operation
