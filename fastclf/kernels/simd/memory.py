"""Load SIMD tiles (see `fastclf.kernels.simd`) from arrays, and store them.

Each function reads or writes from the start of the array that it is given, so pass ``at(array, i)`` or ``corner(matrix,
row, column)`` to start elsewhere. The rows of an array must be contiguous.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastclf.kernels.numba_internals import cgutils, with_data_pointer
from fastclf.kernels.simd.tile import I32, I64, VECTORS_PER_ROW, Tile, address, broadcast, call, load_rows, splat


def _emit_offset_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = address(context, builder, signature.args[0], *args)
    return with_data_pointer(context, builder, signature.args[0], args[0], start)


@intrinsic
def pointer_to(_: Any, array: Any, start: Any) -> Any:
    """Return a view that starts at ``array[start]``, for the loads and stores below.

    It is faster than a slice, but keeps the shape of the whole array.
    """
    return array(array, types.intp), _emit_offset_view


@intrinsic
def corner(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return a view that starts at ``array[row, column]``. Like `pointer_to`, it keeps the shape of the whole array."""
    return array(array, types.intp, types.intp), _emit_offset_view


def _vector_pointers(context: Any, builder: Any, array_type: Any, array: Any, tile: Tile) -> list[Any]:
    """Emit a pointer for each vector of a tile: along the rows of a matrix, or consecutive in a 1-D array."""
    pointer_type = context.get_value_type(tile).element.as_pointer()
    vectors = range(tile.rows * tile.vectors_per_row)
    indices = [divmod(v, VECTORS_PER_ROW) if array_type.ndim == 2 else (v,) for v in vectors]
    pointers = [address(context, builder, array_type, array, *row, v * tile.width) for *row, v in indices]
    return [builder.bitcast(pointer, pointer_type) for pointer in pointers]


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointers = _vector_pointers(context, builder, signature.args[0], args[0], signature.return_type)
    return cgutils.pack_array(builder, [builder.load(pointer, align=1) for pointer in pointers])


@intrinsic
def load_row(_: Any, array: Any) -> Any:
    """Load a one-row tile with consecutive values in its lanes: ``tile[0, lane] = array[lane]``."""
    return Tile(array.dtype, 1)(array), _load


@intrinsic
def load_lanes(_: Any, array: Any, lanes: Any) -> Any:
    """Load a one-row tile of a chosen `LaneCount`, where a full row would mostly read values that are not wanted."""
    return Tile(array.dtype, 1, n_lanes=len(lanes))(array, lanes), _load


@intrinsic(prefer_literal=True)
def block(_: Any, matrix: Any, rows: Any) -> Any:
    """Load a tile from a matrix: ``tile[r, lane] = matrix[r, lane]``. `rows` must be a compile-time constant."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    return Tile(matrix.dtype, rows.literal_value)(matrix, rows), _load


def _lanes_below(builder: Any, count: Any, start: int, width: int) -> Any:
    """Emit a mask of the lanes, numbered from `start`, whose number is below `count`."""
    lane = ir.Constant(ir.VectorType(I64, width), list(range(start, start + width)))
    return builder.icmp_signed("<", lane, splat(builder, count, width))


def _masked_if_short(builder: Any, count: Any, tile: Tile, emit: Callable[[bool], None]) -> None:
    """Emit a branch: ``emit(True)`` for when `count` is less than a full row, and ``emit(False)`` otherwise."""
    with builder.if_else(builder.icmp_signed("<", count, I64(VECTORS_PER_ROW * tile.width))) as branches:
        for branch, masked in zip(branches, (True, False), strict=True):
            with branch:
                emit(masked)


@intrinsic
def load_float64(_: Any, array: Any, count: Any) -> Any:
    """Load a one-row float64 tile from floats or int32. At most `count` values are read, and any later lanes are 0."""
    tile = Tile(types.float64, 1)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        narrow = ir.VectorType(context.get_value_type(array.dtype), tile.width)
        wide = context.get_value_type(tile).element
        name = f"llvm.masked.load.v{tile.width}{array.dtype.name[0]}{array.dtype.bitwidth}.p0"
        result = cgutils.alloca_once(builder, context.get_value_type(tile))

        def read(start: int, masked: bool) -> Any:
            pointer = builder.bitcast(address(context, builder, array, args[0], start), narrow.as_pointer())
            if masked:
                mask = _lanes_below(builder, args[1], start, tile.width)
                vector = call(builder, name, narrow, pointer, I32(1), mask, ir.Constant(narrow, None))
            else:
                vector = builder.load(pointer, align=1)
            convert = builder.fpext if isinstance(array.dtype, types.Float) else builder.sitofp
            return convert(vector, wide)

        def read_all(masked: bool) -> None:
            vectors = [read(v * tile.width, masked) for v in range(VECTORS_PER_ROW)]
            builder.store(cgutils.pack_array(builder, vectors), result)

        _masked_if_short(builder, args[1], tile, read_all)
        return builder.load(result)

    return tile(array, types.intp), emit


@intrinsic(prefer_literal=True)
def load_broadcast(_: Any, array: Any, rows: Any) -> Any:
    """Load a tile with one value repeated along each row: ``tile[r, :] = array[r]``.

    `rows` must be a compile-time constant. A scalar in place of the array gives one row.
    """
    if not isinstance(rows, types.IntegerLiteral):
        return None
    is_array = isinstance(array, types.Array)
    tile = Tile(array.dtype, rows.literal_value) if is_array else Tile(array, 1)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not is_array:
            return cgutils.pack_array(builder, broadcast(context, builder, args[0], array, tile))
        vectors = load_rows(context, builder, array, args[0], tile)
        return cgutils.pack_array(builder, [vector for vector in vectors for _ in range(VECTORS_PER_ROW)])

    return tile(array, rows), emit


@intrinsic
def store(_: Any, array: Any, tile: Any) -> Any:
    """Write the tile to the array, row by row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = _vector_pointers(context, builder, array, args[0], tile)
        for vector, pointer in zip(cgutils.unpack_tuple(builder, args[1]), pointers, strict=True):
            builder.store(vector, pointer, align=1)

    return (types.void(array, tile), emit) if array.dtype == tile.dtype else None


@intrinsic
def store_first(_: Any, array: Any, tile: Any, count: Any) -> Any:
    """Write up to `count` lanes of a one-row tile of floats."""
    name = f"llvm.masked.store.v{tile.width}f{tile.dtype.bitwidth}.p0"

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = _vector_pointers(context, builder, array, args[0], tile)
        vectors = cgutils.unpack_tuple(builder, args[1])

        def write(masked: bool) -> None:
            for v, (vector, pointer) in enumerate(zip(vectors, pointers, strict=True)):
                if masked:
                    mask = _lanes_below(builder, args[2], v * tile.width, tile.width)
                    call(builder, name, ir.VoidType(), vector, pointer, I32(1), mask)
                else:
                    builder.store(vector, pointer, align=1)

        _masked_if_short(builder, args[2], tile, write)

    return (types.void(array, tile, types.intp), emit) if array.dtype == tile.dtype else None


@intrinsic
def transpose(_: Any, destination: Any, source: Any) -> Any:
    """Set ``destination[a, b] = source[b, a]``, over a square as wide as a tile."""
    width = Tile(source.dtype, 1).width

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_value_type(source.dtype), width)

        def pointers(argument: int, row: int, column: int) -> list[Any]:
            """Return pointers to the rows of a square, in the destination (argument 0) or the source (1)."""
            array_type = (destination, source)[argument]
            addresses = (address(context, builder, array_type, args[argument], row + r, column) for r in range(width))
            return [builder.bitcast(pointer, vector.as_pointer()) for pointer in addresses]

        def exchange(rows: list[Any], r: int, step: int) -> Any:
            """Return row r as it is after the off-diagonal squares of side `step` have been swapped."""
            source_lanes = [lane & ~step | r & step | (width if lane & step else 0) for lane in range(width)]
            mask = ir.Constant(ir.VectorType(I32, width), source_lanes)
            return builder.shuffle_vector(rows[r & ~step], rows[r | step], mask)

        for a, b in product(range(0, VECTORS_PER_ROW * width, width), repeat=2):
            rows = [builder.load(pointer, align=1) for pointer in pointers(1, a, b)]
            for power in range(width.bit_length() - 1):
                rows = [exchange(rows, r, 1 << power) for r in range(width)]
            for row, pointer in zip(rows, pointers(0, b, a), strict=True):
                builder.store(row, pointer, align=1)

    return types.void(destination, source), emit


@intrinsic
def prefetch(_: Any, array: Any) -> Any:
    """Start bringing the array's first cache line in from memory."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, args[0], 0), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.void(array), emit
