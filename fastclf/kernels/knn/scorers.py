"""The inner loop of each metric on quantised (rounded) rows, and a bound on its rounding error.

A *panel* holds one quantised training row in each SIMD lane, as ``panel[column, lane]``. It is scored against a few
queries, ``queries[column, row]``, or against one, ``queries[column]``. Every scorer has these methods:

``score(panel, queries)``
    Return a tile of scores, one for each query and lane. A score grows with the distance.
``refined(score, query, position)``
    Return the score itself or, if that was only a lower bound, the full score.
``widen(score, query)``
    Given the K-th lowest score so far, return the highest score that one of the true K nearest rows can have.

A scorer that can search a k-d tree has one more:

``bound_with(bound, j, difference)``
    Raise a lower bound on the score, from 0, by the knowledge that column j differs by at least so much.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.kernels.compiler import inline, record
from fastclf.kernels.simd import (
    SHORT_ROWS,
    TALL_ROWS,
    add_byte_products,
    dot_pairs,
    exp,
    lane_sum,
    lanes,
    load_broadcast,
    load_row,
    log1p,
    magnitude,
    maximum,
    minimum,
    pointer_to,
    where,
    zeros,
)
from fastclf.kernels.target import HAS_BYTE_PRODUCTS

INT32_LANES = lanes(np.int32)

BYTE_ROWS = TALL_ROWS if HAS_BYTE_PRODUCTS else 1
"""The queries that `ByteProductScorer` takes at once. Without VNNI, it serves only searches of very few queries."""


class Margin(NamedTuple):
    """A bound on rounding: ``|quantised distance - distance| <= tolerance * distance + slacks[query]``."""

    slacks: Floats
    """The absolute error, for each query."""
    tolerance: float
    """The relative error."""
    max_reliable: float
    """Quantised values are clipped, so a quantised distance this long may stand for any longer one."""


@inline
def _widen(margin: Margin, approximate: float, query: int) -> float:
    """Return the longest quantised distance that one of the true K nearest can have, given the K-th shortest so far.

    K rows are truly within (approximate + slack) / (1 - tolerance), so the K nearest are too. Their quantised distances
    are at most (1 + tolerance) times that, plus the slack.
    """
    widened = (approximate + 2 * margin.slacks[query]) * (1 + 4 * margin.tolerance)
    return widened if widened < margin.max_reliable else np.inf


@inline
def _widen_product(margin: Margin, offset: float, score: float, query: int) -> float:
    """Apply `_widen` to a score for which the squared distance is ``2 * score + offset``, or 1 more."""
    return (_widen(margin, np.sqrt(2 * score + 1 + offset), query) ** 2 - offset) / 2


@record
class DotProductScorer(NamedTuple):
    """Euclidean distance from dot products of rows rounded to int16, two to a lane: twice the rate of float32.

    For a training row t and a query q, the score is ``|t|^2 // 2 - t.q``, in exact integers. A quantised training row
    starts with the first term, and a quantised query holds ``-q``. By the triangle inequality, rounding changes a
    distance by no more than it moves the two rows.
    """

    margin: Margin
    square_norms: Floats
    """``|q|^2`` for each query."""

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(load_row(panel[0]), load_broadcast(queries[0], TALL_ROWS)) + load_row(panel[0])
        for j in range(1, len(panel)):
            total += dot_pairs(load_row(panel[j]), load_broadcast(queries[j], TALL_ROWS))
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen_product(self.margin, self.square_norms[query], score, query)


@record
class ByteProductScorer(NamedTuple):
    """The score of `DotProductScorer`, plus a constant for each query, from rows rounded to bytes, four to a lane."""

    margin: Margin
    offsets: Floats
    """For each query, the squared distance is twice the score plus this, or 1 more."""

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(load_row(panel[0]), load_broadcast(queries[0], BYTE_ROWS)) + load_row(panel[0])
        for j in range(1, len(panel)):
            total = add_byte_products(total, load_row(panel[j]), load_broadcast(queries[j], BYTE_ROWS))
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen_product(self.margin, self.offsets[query], score, query)


@record
class LowerBoundScorer(NamedTuple):
    """A lower bound on the score of `DotProductScorer`, from a projection of the rows onto a few directions.

    Each projected row and query starts with its own additive term of the score.
    """

    products: DotProductScorer
    rows: Array
    queries: Array
    """`rows` and `queries` are the full quantised rows that `DotProductScorer` takes, each padded to whole tiles."""

    def score(self, panel: Array, queries: Array) -> Any:
        total = load_row(panel[0]) + load_broadcast(queries[0], TALL_ROWS)
        for j in range(1, len(panel)):
            total += dot_pairs(load_row(panel[j]), load_broadcast(queries[j], TALL_ROWS))
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        row, query_values = self.rows[position], self.queries[query]
        total = dot_pairs(load_row(row), load_row(query_values))
        for j in range(INT32_LANES, len(row), INT32_LANES):
            total += dot_pairs(load_row(pointer_to(row, j)), load_row(pointer_to(query_values, j)))
        return row[0] + lane_sum(total)

    def widen(self, score: float, query: int) -> float:
        return self.products.widen(score, query)


@record
class EuclideanScorer(NamedTuple):
    """Squared Euclidean distance between rows rounded to floats, from their differences."""

    margin: Margin

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS))
        for j in range(len(panel)):
            difference = load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS)
            total += difference * difference
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, np.sqrt(score), query) ** 2

    def bound_with(self, bound: float, j: int, difference: float) -> float:
        return bound + difference * difference


@record
class ManhattanScorer(NamedTuple):
    """Manhattan distance over the numeric columns, plus weighted mismatches over the category codes after them."""

    margin: Margin
    weights: Array
    n_numbers: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS))
        for j in range(self.n_numbers):
            total += magnitude(load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS))
        for j in range(self.n_numbers, len(panel)):
            total += where(load_row(panel[j]) != load_broadcast(queries[j], SHORT_ROWS), self.weights[j], 0)
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)

    def bound_with(self, bound: float, j: int, difference: float) -> float:
        return bound + difference


@record
class ChebyshevScorer(NamedTuple):
    """The largest difference in any column."""

    margin: Margin

    def score(self, panel: Array, queries: Array) -> Any:
        largest = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS))
        for j in range(len(panel)):
            largest = maximum(magnitude(load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS)), largest)
        return largest

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)

    def bound_with(self, bound: float, j: int, difference: float) -> float:
        return max(bound, difference)


@record
class MinkowskiScorer(NamedTuple):
    """Minkowski distance in float64. The powers are of ratios to the largest difference, so that none overflows."""

    margin: Margin
    factors: Floats
    """What each column's difference is multiplied by."""
    p: float

    def score(self, panel: Array, queries: Array) -> Any:
        largest = total = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS))
        for j in range(len(panel)):
            difference = magnitude(load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS)) * self.factors[j]
            largest = maximum(difference, largest)
        for j in range(len(panel)):
            difference = magnitude(load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS)) * self.factors[j]
            total += exp(log1p(minimum(largest / difference, 1e300) - 1.0) * -self.p)
        return largest * exp(log1p(maximum(total - 1.0, 0.0)) / self.p)

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)

    def bound_with(self, bound: float, j: int, difference: float) -> float:
        return max(bound, difference * self.factors[j])  # which is at most the distance, whatever the power


@record
class GowerScorer(NamedTuple):
    """Gower distance: the score of `ManhattanScorer` over the columns that both rows have, divided by their weight.

    A missing value is NaN.
    """

    margin: Margin
    weights: Array
    n_numbers: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = shared_weight = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS))
        for j in range(self.n_numbers):
            difference = magnitude(load_row(panel[j]) - load_broadcast(queries[j], SHORT_ROWS))
            total += where(difference > 0, difference, 0)
        for j in range(self.n_numbers, len(panel)):
            total += where(load_row(panel[j]) != load_broadcast(queries[j], SHORT_ROWS), self.weights[j], 0)
        for j in range(len(panel)):  # a loop of its own: two tiles of sums would not fit the registers
            row_values, query_values = load_row(panel[j]), load_broadcast(queries[j], SHORT_ROWS)
            shared_weight += where(row_values == row_values, self.weights[j], 0) * where(
                query_values == query_values, 1, 0
            )
        return where(shared_weight > 0, total / shared_weight, np.inf)

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        return _widen(self.margin, score, query)


@record
class HammingScorer(NamedTuple):
    """Hamming distance: the number of category codes that differ, in integer lanes as narrow as a byte."""

    n_codes: int

    def score(self, panel: Array, queries: Array) -> Any:
        total = zeros(load_row(panel[0]), load_broadcast(queries[0], SHORT_ROWS)) + self.n_codes
        for j in range(len(panel)):
            total -= where(load_row(panel[j]) == load_broadcast(queries[j], SHORT_ROWS), 1, 0)
        return total

    def refined(self, score: float, query: int, position: int) -> float:
        return score

    def widen(self, score: float, query: int) -> float:
        """Return the next lower count.

        Counts are exact and rows come in order, so a later row must be strictly nearer.
        """
        return max(score - 1, 0.0)


TreeScorer = EuclideanScorer | ManhattanScorer | ChebyshevScorer | MinkowskiScorer
Scorer = TreeScorer | DotProductScorer | ByteProductScorer | LowerBoundScorer | GowerScorer | HammingScorer
