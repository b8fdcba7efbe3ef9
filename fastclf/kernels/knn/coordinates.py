"""Turn rows into points whose plain differences give a metric's distances, and round such points to bytes."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import LANES, full_row, lane_sum, load_float64, pointer_to, prefetch, where

LOOK_AHEAD = 8
"""How many rows ahead a row is prefetched, since the rows may be read in shuffled order."""

EXTREME = 1e200
"""A row whose sum of squares is beyond this, or its reciprocal, is scaled by as much before it is normalised."""

BYTES_BEFORE = 4
"""The bytes of a quantised row follow one int32."""

ERROR_STEPS = 256
"""A rounding error is measured in so many parts of a step, and rounded up, so that its square is an integer."""


class Transform(NamedTuple):
    """A point is ``(row - centres) * factors``, once the row's missing values have been replaced by `fills`."""

    fills: Floats
    centres: Floats
    factors: Floats
    norm_weights: Floats
    """Unless this is empty, the row is first multiplied by it, and then brought to length 1."""


@inline
def _sum_of_squares(transform: Transform, row: Floats, unit: float) -> float:
    total = full_row(0.0)
    for j in range(0, len(row), LANES):
        x = load_float64(pointer_to(row, j), len(row) - j)
        x = where(x == x, x, load_float64(pointer_to(transform.fills, j), len(row) - j))
        x = x * load_float64(pointer_to(transform.norm_weights, j), len(row) - j) * unit
        total += x * x
    return lane_sum(total)


@inline
def _clipped(x: float, bound: float) -> float:
    return bound if x > bound else -bound if x < -bound else x


@kernel
def coordinates(numbers: Floats, rows: Integers, transform: Transform, bound: float, out: Floats) -> None:
    """Set ``out[i]`` to the point of ``numbers[rows[i]]``, clipped to ±bound."""
    fills, centres, factors, norm_weights = transform
    for i in range(len(rows)):
        upcoming = numbers[rows[min(i + LOOK_AHEAD, len(rows) - 1)]]
        for j in range(0, len(upcoming), 16):
            prefetch(pointer_to(upcoming, j))
        row = numbers[rows[i]]
        if not len(norm_weights):
            for j in range(len(row)):
                out[i, j] = _clipped(((row[j] if row[j] == row[j] else fills[j]) - centres[j]) * factors[j], bound)
            continue
        unit = 1.0
        squares = _sum_of_squares(transform, row, unit)
        if not 1 / EXTREME < squares < EXTREME:
            unit = EXTREME if squares < 1 else 1 / EXTREME
            squares = _sum_of_squares(transform, row, unit)
        inverse_norm = 1 / np.sqrt(squares) if squares > 0 else 0.0
        for j in range(len(row)):
            x = (row[j] if row[j] == row[j] else fills[j]) * norm_weights[j] * unit * inverse_norm
            out[i, j] = _clipped((x - centres[j]) * factors[j], bound)


@kernel
def round_to_bytes(points: Floats, out: Array, squares: Integers, errors: Floats) -> None:
    """Round each point to int8, and give its sum of squares then, and a bound on the distance by which it moved.

    No coordinate may be more than 127 beyond the range of int8. The sums are of integers, so that the loop vectorises.
    """
    for i in range(len(points)):
        total = error = np.int64(0)
        for j in range(points.shape[1]):
            rounded = min(max(np.rint(points[i, j]), -128.0), 127.0)
            step = np.int32(rounded)
            moved = np.int32(np.ceil(abs(points[i, j] - rounded) * ERROR_STEPS))
            out[i, BYTES_BEFORE + j] = step
            total += np.int32(step * step)
            error += np.int32(moved * moved)
        squares[i] = total
        errors[i] = np.sqrt(error) / ERROR_STEPS
