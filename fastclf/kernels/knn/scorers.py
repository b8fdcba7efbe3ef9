"""Scores of sketches: the inner loop of each metric, and how far its rounding can mislead.

A *panel* holds a tile's width of training sketches, as ``panel[column, lane]``. It is scored against
a few queries, ``queries[column, row]``, or against one, ``queries[column]``. Every scorer has:

``score(panel, queries)``
    A tile of scores that grow with the distance.
``refined(score, query, position)``
    The score itself or, where that was only a bound from below, the real one.
``widen(score, query)``
    Given the K-th lowest score so far, the highest that one of the true K nearest can have.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.kernels.compiler import inline, record
from fastclf.kernels.simd import SHORT, TALL, at, by_lane, by_row, dot_pairs, lane_sum, lanes, magnitude, where, zeros

INT32_LANES = lanes(np.int32)


class Margin(NamedTuple):
    """Bounds ``|sketched distance - distance| <= tolerance * distance + slacks[query]``."""

    slacks: Floats
    tolerance: float
    reach: float
    """Sketches are clipped, so a sketched distance this long may stand for any longer one."""


@inline
def _widen(margin: Margin, sketched: float, query: int) -> float:
    """K rows are truly within (sketched + slack) / (1 - tolerance), so the K nearest are too,
    and their sketched distances are at most (1 + tolerance) times that, plus the slack."""
    widened = (sketched + 2 * margin.slacks[query]) * (1 + 4 * margin.tolerance)
    return widened if widened < margin.reach else np.inf


@record
class Products(NamedTuple):
    """Euclidean distance between rows rounded to int16, two to a lane: twice the rate of float32.

    The score is ``|t|^2 // 2 - t.q``, in exact integers. A training sketch starts with the first
    term, and a query's sketch holds ``-q``. By the triangle inequality, rounding moves a distance
    by no more than it moves the two rows.
    """

    margin: Margin
    square_norms: Floats

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(by_lane(panel[0]), by_row(queries[0], TALL)) + by_lane(panel[0])
        for j in range(1, len(panel)):
            total += dot_pairs(by_lane(panel[j]), by_row(queries[j], TALL))
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        sketched = np.sqrt(2 * score + 1 + self.square_norms[query])
        return (_widen(self.margin, sketched, query) ** 2 - self.square_norms[query]) / 2


@record
class Bounds(NamedTuple):
    """A bound from below on the score of `Products`, from a few columns. Each sketch starts with its own term."""

    products: Products
    rows: Array
    queries: Array
    """The sketches of `Products`, a row for each, padded to whole tiles."""

    def score(self, panel: Array, queries: Array) -> Any:
        total = by_lane(panel[0]) + by_row(queries[0], TALL)
        for j in range(1, len(panel)):
            total += dot_pairs(by_lane(panel[j]), by_row(queries[j], TALL))
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        row, asked = self.rows[position], self.queries[query]
        total = dot_pairs(by_lane(row), by_lane(asked))
        for j in range(INT32_LANES, len(row), INT32_LANES):
            total += dot_pairs(by_lane(at(row, j)), by_lane(at(asked, j)))
        return row[0] + lane_sum(total)

    def widen(self, score: float, query: int) -> float:
        return self.products.widen(score, query)


@record
class Squares(NamedTuple):
    """Squared Euclidean distance between rows rounded to floats, from their differences."""

    margin: Margin

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(by_lane(panel[0]), by_row(queries[0], SHORT))
        for j in range(len(panel)):
            gap = by_lane(panel[j]) - by_row(queries[j], SHORT)
            total += gap * gap
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, np.sqrt(score), query) ** 2

    def term(self, gap: float) -> float:
        """One number's part of the score, for a k-d tree's bounds."""
        return gap * gap


@record
class Gaps(NamedTuple):
    """Manhattan distance over the leading numbers, plus weighted mismatches over the codes after them."""

    margin: Margin
    weights: Array
    n_numbers: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(by_lane(panel[0]), by_row(queries[0], SHORT))
        for j in range(self.n_numbers):
            total += magnitude(by_lane(panel[j]) - by_row(queries[j], SHORT))
        for j in range(self.n_numbers, len(panel)):
            total += where(by_lane(panel[j]) != by_row(queries[j], SHORT), self.weights[j], 0)
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)

    def term(self, gap: float) -> float:
        """One number's part of the score, for a k-d tree's bounds."""
        return gap


@record
class SharedGaps(NamedTuple):
    """`Gaps` over the columns that both rows have, divided by their weight. A missing value is NaN."""

    margin: Margin
    weights: Array
    n_numbers: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = shared_weight = zeros(by_lane(panel[0]), by_row(queries[0], SHORT))
        for j in range(self.n_numbers):
            gap = magnitude(by_lane(panel[j]) - by_row(queries[j], SHORT))
            total += where(gap > 0, gap, 0)
        for j in range(self.n_numbers, len(panel)):
            total += where(by_lane(panel[j]) != by_row(queries[j], SHORT), self.weights[j], 0)
        for j in range(len(panel)):  # a loop of its own: two tiles of sums would not fit the registers
            present, asked = by_lane(panel[j]), by_row(queries[j], SHORT)
            shared_weight += where(present == present, self.weights[j], 0) * where(asked == asked, 1, 0)
        return where(shared_weight > 0, total / shared_weight, np.inf)

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)


@record
class Mismatches(NamedTuple):
    """The number of codes that differ, in integer lanes as narrow as a byte."""

    n_codes: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(by_lane(panel[0]), by_row(queries[0], SHORT)) + self.n_codes
        for j in range(len(panel)):
            total -= where(by_lane(panel[j]) == by_row(queries[j], SHORT), 1, 0)
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        """The count is exact and rows come in order, so a later row must be strictly nearer."""
        return max(score - 1, 0.0)


Scorer = Products | Bounds | Squares | Gaps | SharedGaps | Mismatches
