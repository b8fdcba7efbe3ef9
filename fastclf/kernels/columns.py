"""One-pass summaries of a table's columns. Among numbers, NaN is a gap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import kernel
from fastclf.kernels.simd import LANES, at, by_lane, filled, larger, prefetch, round_up, smaller, store, where, widened
from fastclf.kernels.threads import map_tapered, sum_blocks

STRIP_CELLS = 1 << 11
"""Numbers that stay in the first-level cache between the loop for their mean and that for their squares."""


class Moments(NamedTuple):
    """Per column, over the values that are present."""

    present: Floats
    """The weight of the rows that have a value."""
    absent: Floats
    mean: Floats
    squares: Floats
    """The weighted sum of squared deviations from the mean."""
    low: Floats
    high: Floats

    @property
    def deviation(self) -> Floats:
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
    """Some rows' weights as a kernel takes them: empty if there are none."""
    return np.empty(0) if weights is None else weights[rows].copy()


def moments(numbers: Floats, weights: Floats | None = None) -> Moments:
    """Summarise each column. One whose squares overflow gets moments that are not finite."""
    width = numbers.shape[1]

    def summarise(rows: slice) -> Moments:
        fields = np.zeros((len(Moments._fields), round_up(width, LANES)))
        block = Moments(*fields)
        block.low[:], block.high[:] = np.inf, -np.inf
        _moments(numbers[rows], block_weights(weights, rows), block)
        np.copyto(block.mean, block.low, where=block.low == block.high)
        return Moments(*fields[:, :width])

    return sum_blocks(summarise, len(numbers), width, 0, Moments.merge) if len(numbers) else summarise(slice(0))


@kernel
def _moments(numbers: Floats, weights: Floats, found: Moments) -> None:
    n_rows, width = numbers.shape
    height = max(16, STRIP_CELLS // max(1, width))
    for first in range(0, n_rows, height):
        rows = range(first, min(first + height, n_rows))
        ahead = height * width
        for j in range(0, width, LANES):
            present = absent = total = squares = filled(0.0)
            low, high = by_lane(at(found.low, j)), by_lane(at(found.high, j))
            for i in rows:
                x, weight = widened(at(numbers[i], j), width - j), weights[i] if len(weights) else 1.0
                prefetch(at(numbers[first], ahead))
                prefetch(at(numbers[first], ahead + LANES // 2))
                ahead += min(LANES, width - j)
                present, absent = present + where(x == x, weight, 0.0), absent + where(x == x, 0.0, weight)
                total += where(x == x, x, 0.0) * weight
                low, high = smaller(x, low), larger(x, high)
            mean = where(present > 0.0, total / present, 0.0)
            for i in rows:
                gap = widened(at(numbers[i], j), width - j) - mean
                squares += where(gap == gap, gap * gap, 0.0) * (weights[i] if len(weights) else 1.0)

            before, shift = by_lane(at(found.present, j)), mean - by_lane(at(found.mean, j))
            share = where(present > 0.0, present / (before + present), 0.0)
            squares += shift * (shift * (before * share))
            store(at(found.present, j), before + present)
            store(at(found.absent, j), by_lane(at(found.absent, j)) + absent)
            store(at(found.mean, j), by_lane(at(found.mean, j)) + shift * share)
            store(at(found.squares, j), by_lane(at(found.squares, j)) + squares)
            store(at(found.low, j), low)
            store(at(found.high, j), high)


def code_totals(codes: Integers, starts: Integers, weights: Floats | None) -> Floats:
    """The weight of each code of each column. A column's totals begin at its start; the last is the end."""

    def add_up(rows: slice) -> Floats:
        totals = np.zeros(starts[-1])
        _code_totals(codes[rows], starts, block_weights(weights, rows), totals)
        return totals

    return sum_blocks(add_up, len(codes), 2 * codes.shape[1], starts[-1]) if codes.size else np.zeros(starts[-1])


@kernel
def _code_totals(codes: Integers, starts: Integers, weights: Floats, totals: Floats) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            totals[starts[j] + codes[i, j]] += weights[i] if len(weights) else 1.0


def code_minima(codes: Integers, starts: Integers, values: Floats) -> Floats:
    """For each row, the least of the values of its codes. A column's values begin at its start."""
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
    """Three rows: each column's weighted sum, its sum of squares, and its largest magnitude."""

    def add_up(rows: slice) -> Floats:
        totals, own = np.zeros((width, 3)), block_weights(weights, rows)
        _sparse_totals(values, columns, row_starts[rows.start : rows.stop + 1], own, totals)
        return totals

    def merge(totals: Floats, more: Floats) -> Floats:
        return np.column_stack([totals[:, :2] + more[:, :2], np.maximum(totals[:, 2], more[:, 2])])

    n_rows = len(row_starts) - 1
    with np.errstate(over="ignore", invalid="ignore"):
        return sum_blocks(add_up, n_rows, 1 + 3 * len(values) / n_rows, 9 * width, merge).T.copy()


@kernel
def _sparse_totals(values: Floats, columns: Integers, row_starts: Integers, weights: Floats, totals: Floats) -> None:
    for i in range(len(row_starts) - 1):
        weight = weights[i] if len(weights) else 1.0
        for place in range(row_starts[i], row_starts[i + 1]):
            j, value = columns[place], np.float64(values[place])
            totals[j, 0] += weight * value
            totals[j, 1] += weight * value * value
            totals[j, 2] = max(totals[j, 2], abs(value))


def all_finite(numbers: Floats) -> bool:
    """Whether there is neither a gap nor an infinity."""
    if numbers.size <= STRIP_CELLS:
        return _all_finite(numbers.ravel())
    return all(map_tapered(lambda rows: _all_finite(numbers[rows].ravel()), *numbers.shape))


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0
    return finite
