"""Turn comparisons of SIMD tiles (see `fastclf.kernels.simd`) into booleans and bit masks, for scalar code to use."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastclf.kernels.compiler import inline
from fastclf.kernels.numba_internals import cgutils
from fastclf.kernels.simd.tile import I64, VECTORS_PER_ROW, address, comparison, load_rows


def _bits(builder: Any, mask: Any) -> Any:
    """Emit a 64-bit integer with one bit for each lane of a vector of booleans."""
    word = builder.bitcast(mask, ir.IntType(mask.type.count))
    return word if word.type == I64 else builder.zext(word, I64)


@intrinsic
def any_within(_: Any, tile: Any, limits: Any) -> Any:
    """Return whether any number in a row r of the tile is at most ``limits[r]``. The tile must hold no NaN."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def minimum(a: Any, b: Any) -> Any:
            return builder.select(comparison("<")(builder, tile.dtype, a, b), a, b)

        vectors = cgutils.unpack_tuple(builder, args[0])
        rows = [vectors[v : v + VECTORS_PER_ROW] for v in range(0, len(vectors), VECTORS_PER_ROW)]
        pairs = zip(rows, load_rows(context, builder, limits, args[1], tile), strict=True)
        within = [comparison("<=")(builder, tile.dtype, reduce(minimum, row), limit) for row, limit in pairs]
        return builder.icmp_unsigned("!=", _bits(builder, reduce(builder.or_, within)), I64(0))

    return (types.boolean(tile, limits), emit) if tile.dtype == limits.dtype else None


@intrinsic
def mark_within(_: Any, words: Any, tile: Any, limits: Any) -> Any:
    """Write to `words` a uint64 for each vector of the tile, with a bit set for each lane at most its row's limit.

    Return a uint64 with a bit set for each vector that has such a lane.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        summary = I64(0)
        bounds = load_rows(context, builder, limits, args[2], tile)
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[1])):
            word = _bits(builder, comparison("<=")(builder, tile.dtype, vector, bounds[index // VECTORS_PER_ROW]))
            builder.store(word, address(context, builder, words, args[0], index))
            has_any = builder.zext(builder.icmp_unsigned("!=", word, I64(0)), I64)
            summary = builder.or_(summary, builder.shl(has_any, I64(index)))
        return summary

    return (types.uint64(words, tile, limits), emit) if tile.dtype == limits.dtype else None


@intrinsic
def _trailing_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


@inline
def pop_bit(word: np.uint64) -> tuple[Any, np.uint64]:
    """Return the position of the lowest set bit, and the word with that bit cleared."""
    return _trailing_zeros(word), word & (word - np.uint64(1))
