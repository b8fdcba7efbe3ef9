"""The tile's shape and type, and the pieces of LLVM that its operations share."""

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

TALL = 6
"""Rows for a sum of products: twelve accumulators and their operands fit the sixteen registers of AVX2."""

SHORT = TALL if VECTOR_BYTES == 64 else 3
"""Rows for a sum that needs a second tile for its terms. Only AVX-512 has registers for two tall ones."""

VECTORS_PER_ROW = 2
CACHE_LINE = 64

I32, I64 = ir.IntType(32), ir.IntType(64)


def lanes(dtype: DTypeLike) -> int:
    """Numbers in one row of a tile."""
    return VECTORS_PER_ROW * VECTOR_BYTES // np.dtype(dtype).itemsize


LANES = lanes(np.float64)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector in it straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE)


def aligned_zeros(*shape: int) -> Array:
    """`aligned_empty` for float64, filled with zeros."""
    array = aligned_empty(shape, np.float64)
    array.fill(0)
    return array


class Tile(types.Type):
    """Numba's type for a tile of numbers, or for the mask that comparing two of them gives."""

    def __init__(self, dtype: Any, rows: int, is_mask: bool = False) -> None:
        self.dtype, self.rows, self.is_mask = dtype, rows, is_mask
        self.width = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"{'Mask' if is_mask else 'Tile'}({dtype}, {rows})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        element = ir.IntType(1) if tile.is_mask else manager.lookup(tile.dtype).get_value_type()
        vector = ir.VectorType(element, tile.width)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.rows * VECTORS_PER_ROW))


def splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, width), None))


def broadcast(context: Any, builder: Any, value: Any, kind: Any, tile: Tile) -> list[Any]:
    """The vectors of a scalar or a tile, repeated to the shape of `tile`."""
    if isinstance(kind, Tile):
        return cgutils.unpack_tuple(builder, value) * (tile.rows // kind.rows)
    vector = splat(builder, context.cast(builder, value, kind, tile.dtype), tile.width)
    return [vector] * tile.rows * VECTORS_PER_ROW


def address(context: Any, builder: Any, kind: Any, array: Any, *indices: Any) -> Any:
    """A pointer to an element. Each index is an integer of Python's or of LLVM's."""
    view = context.make_array(kind)(context, builder, array)
    *outer, last = (I64(index) if isinstance(index, int) else index for index in indices)
    strided = outer if kind.layout == "C" else [*outer, last]
    place = view.data
    for axis, index in enumerate(strided):
        offset = builder.mul(index, builder.extract_value(view.strides, axis))
        place = builder.bitcast(builder.gep(builder.bitcast(place, cgutils.voidptr_t), [offset]), place.type)
    return builder.gep(place, [last]) if kind.layout == "C" else place


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def load_rows(context: Any, builder: Any, kind: Any, array: Any, tile: Tile) -> list[Any]:
    values = [builder.load(address(context, builder, kind, array, row)) for row in range(tile.rows)]
    return [splat(builder, value, tile.width) for value in values]


def comparison(symbol: str) -> Callable[..., Any]:
    def operation(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return operation
