"""One-pass statistics of a table's columns. In a numeric column, NaN is a missing value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import kernel
from fastclf.kernels.simd import (
    LANES,
    full_row,
    load_float64,
    load_row,
    maximum,
    minimum,
    pointer_to,
    prefetch,
    round_up,
    store,
    where,
)
from fastclf.kernels.threads import map_row_blocks, sum_blocks
from fastclf.kernels.widening import widened

STRIP_CELLS = 1 << 11
"""How many values to process at a time, so that they stay in the L1 cache between the passes for mean and variance."""


class Moments(NamedTuple):
    """The weighted statistics of each column, over the values that are not missing."""

    present: Floats
    """The weight of the rows that have a value."""
    absent: Floats
    """The weight of the rows whose value is missing."""
    mean: Floats
    squares: Floats
    """The weighted sum of squared deviations from the mean."""
    low: Floats
    high: Floats

    @property
    def std(self) -> Floats:
        """The standard deviation, dividing by N; exactly 0 for a constant or empty column."""
        varies = self.high > self.low
        return np.where(varies, np.sqrt(self.squares / np.where(varies, self.present, 1)), 0.0)

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows."""
        mean, squares = merge_moments(self.present, self.mean, self.squares, other.present, other.mean, other.squares)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(self.present + other.present, self.absent + other.absent, mean, squares, low, high)


def merge_moments(
    weight: Floats,
    mean: Floats,
    squares: Floats,
    other_weight: Floats,
    other_mean: Floats,
    other_squares: Floats,
    product: Callable[[Floats, Floats], Floats] = np.multiply,
) -> tuple[Floats, Floats]:
    """Return the mean and the sum of squared deviations of two sets of rows, by Chan, Golub and LeVeque's update.

    With an outer product as `product`, the squares are scatter matrices.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        total = weight + other_weight
        fraction = other_weight / np.where(total > 0, total, 1)
        shift = other_mean - mean
        merged_mean = np.where(fraction == 1, other_mean, mean + shift * fraction)
        return merged_mean, squares + other_squares + product(shift, shift * (weight * fraction))


def block_weights(weights: Floats | None, rows: slice) -> Floats:
    """Return the weights of some rows as a kernel takes them: an empty array if the rows are unweighted."""
    return np.empty(0) if weights is None else weights[rows].copy()


def moments(numbers: Floats, weights: Floats | None = None) -> Moments:
    """Return the moments of each column. They are not finite for a column whose squares overflow."""
    width = numbers.shape[1]

    def summarise(rows: slice) -> Moments:
        fields = np.zeros((len(Moments._fields), round_up(width, LANES)))
        block = Moments(*fields)
        block.low[:], block.high[:] = np.inf, -np.inf
        _moments(widened(numbers[rows]), block_weights(weights, rows), block)
        np.copyto(block.mean, block.low, where=block.low == block.high)
        return Moments(*fields[:, :width])

    if not len(numbers):
        return summarise(slice(0))
    return sum_blocks(summarise, len(numbers), row_work=width, result_size=0, merge=Moments.merge)


@kernel
def _moments(numbers: Floats, weights: Floats, result: Moments) -> None:
    """Merge the moments of these rows into `result`, a few rows at a time, by the update of `merge_moments`.

    Each SIMD lane holds one column. ``x == x`` is false where x is NaN.
    """
    n_rows, width = numbers.shape
    height = max(16, STRIP_CELLS // max(1, width))
    for first in range(0, n_rows, height):
        rows = range(first, min(first + height, n_rows))
        prefetch_offset = height * width
        for j in range(0, width, LANES):
            present = absent = total = squares = full_row(0.0)
            low, high = load_row(pointer_to(result.low, j)), load_row(pointer_to(result.high, j))
            for i in rows:
                x = load_float64(pointer_to(numbers[i], j), width - j)
                weight = weights[i] if len(weights) else 1.0
                prefetch(pointer_to(numbers[first], prefetch_offset))
                prefetch(pointer_to(numbers[first], prefetch_offset + LANES // 2))
                prefetch_offset += min(LANES, width - j)
                present = present + where(x == x, weight, 0.0)
                absent = absent + where(x == x, 0.0, weight)
                total += where(x == x, x, 0.0) * weight
                low, high = minimum(x, low), maximum(x, high)
            mean = where(present > 0.0, total / present, 0.0)
            for i in rows:
                deviation = load_float64(pointer_to(numbers[i], j), width - j) - mean
                squares += where(deviation == deviation, deviation * deviation, 0.0) * (
                    weights[i] if len(weights) else 1.0
                )

            weight_before = load_row(pointer_to(result.present, j))
            shift = mean - load_row(pointer_to(result.mean, j))
            fraction = where(present > 0.0, present / (weight_before + present), 0.0)
            squares += shift * (shift * (weight_before * fraction))
            store(pointer_to(result.present, j), weight_before + present)
            store(pointer_to(result.absent, j), load_row(pointer_to(result.absent, j)) + absent)
            store(pointer_to(result.mean, j), load_row(pointer_to(result.mean, j)) + shift * fraction)
            store(pointer_to(result.squares, j), load_row(pointer_to(result.squares, j)) + squares)
            store(pointer_to(result.low, j), low)
            store(pointer_to(result.high, j), high)


def code_totals(codes: Integers, starts: Integers, weights: Floats | None) -> Floats:
    """Return the total weight of each category code of each column, in one flat array.

    The total for code c of column j is at ``starts[j] + c``, and ``starts[-1]`` is the length of the array.
    """

    def add_up(rows: slice) -> Floats:
        totals = np.zeros(starts[-1])
        _code_totals(codes[rows], starts, block_weights(weights, rows), totals)
        return totals

    if not codes.size:
        return np.zeros(starts[-1])
    return sum_blocks(add_up, len(codes), row_work=2 * codes.shape[1], result_size=starts[-1])


@kernel
def _code_totals(codes: Integers, starts: Integers, weights: Floats, totals: Floats) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            totals[starts[j] + codes[i, j]] += weights[i] if len(weights) else 1.0


def code_minima(codes: Integers, starts: Integers, values: Floats) -> Floats:
    """Return, for each row i, the minimum over the columns j of ``values[starts[j] + codes[i, j]]``."""
    minima = np.empty(len(codes))
    _code_minima(codes, starts, values, minima)
    return minima


@kernel
def _code_minima(codes: Integers, starts: Integers, values: Floats, minima: Floats) -> None:
    for i in range(len(codes)):
        least = np.inf
        for j in range(codes.shape[1]):
            least = min(least, values[starts[j] + codes[i, j]])
        minima[i] = least


def sparse_totals(
    values: Floats, columns: Integers, row_starts: Integers, width: int, weights: Floats | None
) -> Floats:
    """Return three rows for a CSR matrix: each column's weighted sum and sum of squares, and its largest magnitude."""

    def add_up(rows: slice) -> Floats:
        totals = np.zeros((width, 3))
        _sparse_totals(values, columns, row_starts[rows.start : rows.stop + 1], block_weights(weights, rows), totals)
        return totals

    def merge(totals: Floats, more: Floats) -> Floats:
        return np.column_stack([totals[:, :2] + more[:, :2], np.maximum(totals[:, 2], more[:, 2])])

    n_rows = len(row_starts) - 1
    with np.errstate(over="ignore", invalid="ignore"):
        return sum_blocks(
            add_up, n_rows, row_work=1 + 3 * len(values) / n_rows, result_size=9 * width, merge=merge
        ).T.copy()


@kernel
def _sparse_totals(values: Floats, columns: Integers, row_starts: Integers, weights: Floats, totals: Floats) -> None:
    for i in range(len(row_starts) - 1):
        weight = weights[i] if len(weights) else 1.0
        for entry in range(row_starts[i], row_starts[i + 1]):
            j, value = columns[entry], np.float64(values[entry])
            totals[j, 0] += weight * value
            totals[j, 1] += weight * value * value
            totals[j, 2] = max(totals[j, 2], abs(value))


def all_finite(numbers: Floats) -> bool:
    """Return whether the array holds neither NaN nor an infinity."""
    if numbers.size <= STRIP_CELLS:
        return _all_finite(widened(numbers).ravel())
    return all(map_row_blocks(lambda rows: _all_finite(widened(numbers[rows]).ravel()), *numbers.shape))


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0  # the difference is NaN for NaN and for an infinity
    return finite
