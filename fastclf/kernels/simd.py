"""Tiles: numbers held in vector registers.

A tile has one or a few rows, of ``lanes(dtype)`` numbers each. Kernels write plain arithmetic on
tiles, and a scalar or a single row is broadcast as in NumPy. LLVM lowers that to the CPU's own
instructions (AVX-512, AVX2, SSE2, NEON), so one source serves every CPU. Numba's own vectoriser
cannot keep a tile of sums in registers, which is where the speed comes from.

A product and a sum of floats may be fused, so a tile's rounding can differ from scalar code's.
"""

import operator
import platform
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from fastclf.arrays import Array
from fastclf.kernels.compiler import inline
from fastclf.kernels.target import NATIVE_VECTOR_BYTES, VECTOR_BYTES

TALL = 6
"""Rows for a sum of products: twelve accumulators and their operands fit the sixteen registers of AVX2."""

SHORT = TALL if VECTOR_BYTES == 64 else 3
"""Rows for a sum that needs a second tile for its terms. Only AVX-512 has registers for two tall ones."""

VECTORS_PER_ROW = 2
CACHE_LINE = 64

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def lanes(dtype: DTypeLike) -> int:
    """Numbers in one row of a tile."""
    return VECTORS_PER_ROW * VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector in it straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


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


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, width), None))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, tile: Tile) -> list[Any]:
    """The vectors of a scalar or a tile, repeated to the shape of `tile`."""
    if isinstance(kind, Tile):
        return cgutils.unpack_tuple(builder, value) * (tile.rows // kind.rows)
    vector = _splat(builder, context.cast(builder, value, kind, tile.dtype), tile.width)
    return [vector] * tile.rows * VECTORS_PER_ROW


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: int) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [_I64(offset)])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _bits(builder: Any, mask: Any) -> Any:
    word = builder.bitcast(mask, ir.IntType(mask.type.count))
    return word if word.type == _I64 else builder.zext(word, _I64)


# Between memory and registers. Each array is read or written from its start, contiguously.


@intrinsic
def at(_: Any, array: Any, start: Any) -> Any:
    """Where ``array[start:]`` begins, for the loads and stores below. A real slice is slower."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.data = builder.gep(view.data, [args[1]])
        return view._getvalue()

    return array(array, types.intp), emit


@intrinsic
def by_lane(_: Any, array: Any) -> Any:
    """One row: ``tile[0, l] = array[l]``."""
    tile = Tile(array.dtype, 1)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = context.get_value_type(tile).element.as_pointer()
        places = [_address(context, builder, array, args[0], v * tile.width) for v in range(VECTORS_PER_ROW)]
        return cgutils.pack_array(
            builder, [builder.load(builder.bitcast(p, pointer), align=1) for p in places]
        )

    return tile(array), emit


def _load_rows(context: Any, builder: Any, kind: Any, array: Any, tile: Tile) -> list[Any]:
    values = [builder.load(_address(context, builder, kind, array, row)) for row in range(tile.rows)]
    return [_splat(builder, value, tile.width) for value in values]


@intrinsic(prefer_literal=True)
def by_row(_: Any, array: Any, rows: Any) -> Any:
    """A constant number of rows from an array, ``tile[r, :] = array[r]``. A scalar gives one row."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    is_array = isinstance(array, types.Array)
    tile = Tile(array.dtype, rows.literal_value) if is_array else Tile(array, 1)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not is_array:
            return cgutils.pack_array(builder, _broadcast(context, builder, args[0], array, tile))
        vectors = _load_rows(context, builder, array, args[0], tile)
        return cgutils.pack_array(builder, [vector for vector in vectors for _ in range(VECTORS_PER_ROW)])

    return tile(array, rows), emit


@intrinsic
def store(_: Any, array: Any, tile: Any) -> Any:
    """Write the tile to the array, row by row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[1])):
            place = _address(context, builder, array, args[0], index * tile.width)
            builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=1)

    return (types.void(array, tile), emit) if array.dtype == tile.dtype else None


@intrinsic
def prefetch(_: Any, array: Any) -> Any:
    """Start bringing the array's first cache line in from memory."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        place = builder.bitcast(_address(context, builder, array, args[0], 0), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _I32(0), _I32(3), _I32(1))

    return types.void(array), emit


# Arithmetic, lane by lane.


def _lanewise(operation: Callable[..., Any], operands: Any, gives_mask: bool = False) -> Any:
    """Type and emit ``operation(builder, dtype, *vectors)`` over broadcast operands."""
    tiles = [operand for operand in operands if isinstance(operand, Tile)]
    if len({tile.dtype for tile in tiles}) != 1:
        return None
    result = Tile(tiles[0].dtype, max(tile.rows for tile in tiles), gives_mask)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        spread = [_broadcast(context, builder, *pair, result) for pair in zip(args, operands, strict=True)]
        vectors = [operation(builder, result.dtype, *each) for each in zip(*spread, strict=True)]
        return cgutils.pack_array(builder, vectors)

    return result(*operands), emit


def _arithmetic(name: str) -> Callable[..., Any]:
    def operation(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, name)(a, b)

    return operation


def _comparison(symbol: str) -> Callable[..., Any]:
    def operation(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return operation


def _define(operation: Callable[..., Any], *operators: Any, gives_mask: bool = False) -> None:
    apply = intrinsic(lambda _, a, b: _lanewise(operation, (a, b), gives_mask))
    for python_operator in operators:

        @overload(python_operator, jit_options={"forceinline": True})
        def on_tiles(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
            return (lambda a, b: apply(a, b)) if isinstance(a, Tile) or isinstance(b, Tile) else None


_define(_arithmetic("add"), operator.add, operator.iadd)
_define(_arithmetic("sub"), operator.sub, operator.isub)
_define(_arithmetic("mul"), operator.mul, operator.imul)
_define(_arithmetic("div"), operator.truediv)
# Every comparison with NaN is false, even "!=".
for _symbol, _operator in {"==": operator.eq, "!=": operator.ne, ">": operator.gt}.items():
    _define(_comparison(_symbol), _operator, gives_mask=True)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where the mask holds, and `b` elsewhere."""
    return _lanewise(lambda builder, _, *vectors: builder.select(*vectors), (mask, a, b))


@intrinsic
def zeros(_: Any, a: Any, b: Any) -> Any:
    """Zeros in the shape of ``a + b``: the start of a sum."""
    return _lanewise(lambda builder, _, vector, __: ir.Constant(vector.type, None), (a, b))


@intrinsic
def magnitude(_: Any, tile: Any) -> Any:
    """The absolute value."""
    shape = f"v{tile.width}{tile.dtype.name[0]}{tile.dtype.bitwidth}"
    name, flags = ("fabs", []) if isinstance(tile.dtype, types.Float) else ("abs", [cgutils.false_bit])
    return _lanewise(lambda builder, _, v: _call(builder, f"llvm.{name}.{shape}", v.type, v, *flags), (tile,))


_PAIR_PRODUCTS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}


@intrinsic
def dot_pairs(_: Any, a: Any, b: Any) -> Any:
    """Read each int32 as two int16, multiply them pairwise and add the two products."""

    def operation(builder: Any, _: Any, x: Any, y: Any) -> Any:
        width = x.type.count
        halves = [builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * width)) for vector in (x, y)]
        if platform.machine() in ("x86_64", "AMD64") and VECTOR_BYTES <= NATIVE_VECTOR_BYTES:
            return _call(builder, f"llvm.x86.{_PAIR_PRODUCTS[VECTOR_BYTES]}", x.type, *halves)
        products = builder.mul(*(builder.sext(half, ir.VectorType(_I32, 2 * width)) for half in halves))
        picks = [ir.Constant(x.type, list(range(first, 2 * width, 2))) for first in (0, 1)]
        return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))

    return _lanewise(operation, (a, b))


# From lanes to branches.


@intrinsic
def any_within(_: Any, tile: Any, limits: Any) -> Any:
    """Whether any number is at most its row's limit. The tile must hold no NaN."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def smaller(a: Any, b: Any) -> Any:
            return builder.select(_comparison("<")(builder, tile.dtype, a, b), a, b)

        vectors = cgutils.unpack_tuple(builder, args[0])
        rows = [vectors[v : v + VECTORS_PER_ROW] for v in range(0, len(vectors), VECTORS_PER_ROW)]
        pairs = zip(rows, _load_rows(context, builder, limits, args[1], tile), strict=True)
        within = [_comparison("<=")(builder, tile.dtype, reduce(smaller, row), limit) for row, limit in pairs]
        return builder.icmp_unsigned("!=", _bits(builder, reduce(builder.or_, within)), _I64(0))

    return (types.boolean(tile, limits), emit) if tile.dtype == limits.dtype else None


@intrinsic
def mark_within(_: Any, words: Any, tile: Any, limits: Any) -> Any:
    """Write a uint64 per vector, with a bit for each lane that is at most its row's limit.

    Returns a word with a bit for each vector that has any.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        summary, bounds = _I64(0), _load_rows(context, builder, limits, args[2], tile)
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[1])):
            word = _bits(
                builder, _comparison("<=")(builder, tile.dtype, vector, bounds[index // VECTORS_PER_ROW])
            )
            builder.store(word, _address(context, builder, words, args[0], index))
            has_any = builder.zext(builder.icmp_unsigned("!=", word, _I64(0)), _I64)
            summary = builder.or_(summary, builder.shl(has_any, _I64(index)))
        return summary

    return (types.uint64(words, tile, limits), emit) if tile.dtype == limits.dtype else None


@inline
def pop_bit(word: np.uint64) -> tuple[Any, np.uint64]:
    """The position of the lowest set bit, and the word without it."""
    return np.int64(trailing_zeros(word)), word & (word - np.uint64(1))
