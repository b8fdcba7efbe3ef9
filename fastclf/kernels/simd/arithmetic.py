"""Element-wise arithmetic and reductions on tiles, the SIMD values that `fastclf.kernels.simd` describes.

A Numba ``@intrinsic`` is called at compile time with a typing context and the types of its arguments. It returns a
signature and a function that emits LLVM code. The docstrings describe what a kernel gets from the call.
"""

import operator
import platform
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from llvmlite.binding import llvm_version_info
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from fastclf.kernels.numba_internals import cgutils
from fastclf.kernels.simd.tile import I32, I64, VECTORS_PER_ROW, Tile, broadcast, call, comparison, splat
from fastclf.kernels.target import HAS_BYTE_PRODUCTS, NATIVE_VECTOR_BYTES, VECTOR_BYTES


def _lanewise(operation: Callable[..., Any], operands: Any, gives_mask: bool = False) -> Any:
    """Return the signature and emitter of an intrinsic that applies ``operation(builder, dtype, *vectors)``.

    The operands are broadcast to one shape. Return None, for no match, unless there are tiles and all have one dtype
    and length of row.
    """
    tiles = [operand for operand in operands if isinstance(operand, Tile)]
    if len({(tile.dtype, tile.n_lanes) for tile in tiles}) != 1:
        return None
    result = Tile(tiles[0].dtype, max(tile.rows for tile in tiles), gives_mask, tiles[0].n_lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        operand_vectors = [broadcast(context, builder, *pair, result) for pair in zip(args, operands, strict=True)]
        vectors = [operation(builder, result.dtype, *inputs) for inputs in zip(*operand_vectors, strict=True)]
        return cgutils.pack_array(builder, vectors)

    return result(*operands), emit


def _arithmetic(name: str) -> Callable[..., Any]:
    def operation(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, name)(a, b)

    return operation


def _define_operators(operation: Callable[..., Any], *operators: Any, gives_mask: bool = False) -> None:
    """Define Python operators on tiles. They are emitted in place: an overload would compile for each pair of types."""

    def result_type(a: Any, b: Any) -> Any:
        lowering = _lanewise(operation, (a, b), gives_mask)
        return lowering and lowering[0].return_type

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _lanewise(operation, signature.args, gives_mask)[1](context, builder, signature, args)

    for python_operator in operators:
        type_callable(python_operator)(lambda _: result_type)
        for pair in (Tile, Tile), (Tile, types.Number), (types.Number, Tile):
            lower_builtin(python_operator, *pair)(emit)


_define_operators(_arithmetic("add"), operator.add, operator.iadd)
_define_operators(_arithmetic("sub"), operator.sub, operator.isub)
_define_operators(_arithmetic("mul"), operator.mul, operator.imul)
_define_operators(_arithmetic("div"), operator.truediv)
# Every comparison with NaN is false, even "!=".
for _symbol, _operator in {"==": operator.eq, "!=": operator.ne, ">": operator.gt}.items():
    _define_operators(comparison(_symbol), _operator, gives_mask=True)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where the mask is true, and `b` elsewhere."""
    return _lanewise(lambda builder, _, *vectors: builder.select(*vectors), (mask, a, b))


@intrinsic
def zeros(_: Any, a: Any, b: Any) -> Any:
    """Return a tile of zeros with the shape and dtype of ``a + b``, from which to start a sum."""
    return _lanewise(lambda builder, _, vector, __: ir.Constant(vector.type, None), (a, b))


@intrinsic
def full_row(_: Any, value: Any) -> Any:
    """Return a one-row float64 tile with this value in every lane."""
    tile = Tile(types.float64, 1)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, broadcast(context, builder, args[0], value, tile))

    return tile(value), emit


def _select_by(symbol: str) -> Callable[..., Any]:
    """Return an operation that selects `a` where ``a <symbol> b`` holds, and `b` elsewhere."""
    return lambda builder, dtype, a, b: builder.select(comparison(symbol)(builder, dtype, a, b), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the element-wise maximum. It is `b` where either is NaN."""
    return _lanewise(_select_by(">"), (a, b))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the element-wise minimum. It is `b` where either is NaN."""
    return _lanewise(_select_by("<"), (a, b))


@intrinsic
def polynomial(_: Any, x: Any, terms: Any) -> Any:
    """Evaluate a polynomial by Horner's rule, given a tuple of float coefficients with the highest power first.

    It is unrolled here, as Numba would compile a loop over a tuple to a jump table.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add, multiply = (partial(_arithmetic(name), builder, x.dtype) for name in ("add", "mul"))
        coefficients = [splat(builder, term, x.width) for term in cgutils.unpack_tuple(builder, args[1])]

        def evaluate(vector: Any) -> Any:
            return reduce(lambda total, term: add(multiply(total, vector), term), coefficients)

        return cgutils.pack_array(builder, [evaluate(vector) for vector in cgutils.unpack_tuple(builder, args[0])])

    return x(x, terms), emit


@intrinsic
def row_sum(_: Any, tile: Any) -> Any:
    """Return the sum of a float tile's rows, as a one-row tile."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, args[0])
        add = partial(builder.fadd, flags=["contract"])
        return cgutils.pack_array(builder, [reduce(add, vectors[v::VECTORS_PER_ROW]) for v in range(VECTORS_PER_ROW)])

    return Tile(tile.dtype, 1)(tile), emit


@intrinsic
def lane_sum(_: Any, tile: Any) -> Any:
    """Return the sum of all of a tile's numbers, as a scalar."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add = builder.fadd if isinstance(tile.dtype, types.Float) else builder.add
        vector = reduce(add, cgutils.unpack_tuple(builder, args[0]))
        for half in (tile.width >> power for power in range(1, tile.width.bit_length())):
            shuffles = (ir.Constant(ir.VectorType(I32, half), list(range(first, first + half))) for first in (0, half))
            vector = add(*(builder.shuffle_vector(vector, vector, shuffle) for shuffle in shuffles))
        return builder.extract_element(vector, I32(0))

    return tile.dtype(tile), emit


def _on_bits(operation: Callable[..., Any], tile: Tile) -> Any:
    """Apply ``operation(builder, words, constant)`` to the bits of each float64."""

    def on_vector(builder: Any, _: Any, vector: Any) -> Any:
        words = ir.VectorType(I64, tile.width)
        result = operation(builder, builder.bitcast(vector, words), lambda n: words([n] * tile.width))
        return builder.bitcast(result, vector.type)

    return _lanewise(on_vector, (tile,))


@intrinsic
def low_bits_as_exponent(_: Any, tile: Any) -> Any:
    """Return 2^(e - 1023), given 2^52 + e, by shifting the integer e into the float's exponent field."""
    return _on_bits(lambda builder, words, constant: builder.shl(words, constant(52)), tile)


@intrinsic
def exponent_as_low_bits(_: Any, tile: Any) -> Any:
    """Return 2^52 + e, where e is the exponent field of a positive float: 2^(e - 1023) <= x < 2^(e - 1022)."""
    return _on_bits(
        lambda builder, words, constant: builder.or_(builder.lshr(words, constant(52)), constant(1075 << 52)), tile
    )


@intrinsic
def magnitude(_: Any, tile: Any) -> Any:
    """Return the element-wise absolute value."""
    shape = f"v{tile.width}{tile.dtype.name[0]}{tile.dtype.bitwidth}"
    name, flags = ("fabs", []) if isinstance(tile.dtype, types.Float) else ("abs", [cgutils.false_bit])
    return _lanewise(lambda builder, _, v: call(builder, f"llvm.{name}.{shape}", v.type, v, *flags), (tile,))


_PMADDWD_INTRINSICS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}


def _paired_products(builder: Any, x: Any, y: Any) -> Any:
    """Multiply two vectors of int16, and add each pair of products as an int32."""
    result_type = ir.VectorType(I32, x.type.count // 2)
    if platform.machine() in ("x86_64", "AMD64") and VECTOR_BYTES <= NATIVE_VECTOR_BYTES:
        return call(builder, f"llvm.x86.{_PMADDWD_INTRINSICS[VECTOR_BYTES]}", result_type, x, y)
    products = builder.mul(*(builder.sext(half, ir.VectorType(I32, x.type.count)) for half in (x, y)))
    shuffles = [ir.Constant(result_type, list(range(first, x.type.count, 2))) for first in (0, 1)]
    return builder.add(*(builder.shuffle_vector(products, products, shuffle) for shuffle in shuffles))


@intrinsic
def dot_pairs(_: Any, a: Any, b: Any) -> Any:
    """Read each int32 as two int16, multiply them pairwise and add the two products."""

    def operation(builder: Any, _: Any, x: Any, y: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * x.type.count)
        return _paired_products(builder, builder.bitcast(x, halves), builder.bitcast(y, halves))

    return _lanewise(operation, (a, b))


@intrinsic
def add_byte_products(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Read each int32 of `a` as four unsigned bytes and each of `b` as four signed ones, and add their products."""

    def operation(builder: Any, _: Any, sums: Any, x: Any, y: Any) -> Any:
        width = x.type.count
        if HAS_BYTE_PRODUCTS and VECTOR_BYTES <= NATIVE_VECTOR_BYTES:
            # LLVM recognises no pattern for this instruction, and its operands are bytes from version 22 on.
            operand_type = ir.VectorType(ir.IntType(8), 4 * width) if llvm_version_info[0] >= 22 else x.type
            operands = (builder.bitcast(vector, operand_type) for vector in (x, y))
            return call(builder, f"llvm.x86.avx512.vpdpbusd.{8 * VECTOR_BYTES}", x.type, sums, *operands)
        # Widen the even bytes to int16, and then the odd ones.
        halves = ir.VectorType(ir.IntType(16), 2 * width)
        unsigned, signed = (builder.bitcast(vector, halves) for vector in (x, y))
        eight = halves([8] * 2 * width)
        for left, right in (builder.shl(unsigned, eight), builder.shl(signed, eight)), (unsigned, signed):
            sums = builder.add(sums, _paired_products(builder, builder.lshr(left, eight), builder.ashr(right, eight)))
        return sums

    return _lanewise(operation, (total, a, b))
