"""Exact nearest neighbours among sparse rows, by an inverted index. No row is ever made dense.

For each of a query's columns, the training rows that have that column add to their dot products with the query. The
products give every row a cheap score, and only a row whose score could beat the K-th nearest so far gets a distance.

Every sum runs over the columns in order, and skips only zeros. So the distances have the bits of the dense formulas.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel, record
from fastclf.kernels.knn.distance import cosine_distance
from fastclf.kernels.knn.ranking import insert, is_before
from fastclf.kernels.simd import LANES, any_within, full_row, load_row, pointer_to, store

SMALLEST = 1e-300
"""This covers whatever a sum loses to underflow."""


class Compressed(NamedTuple):
    """A CSR or CSC matrix of float64, with sorted indices."""

    values: Floats
    indices: Integers
    starts: Integers


class SparseRows(NamedTuple):
    matrix: Compressed
    squares: Floats
    """Each row's sum of squares."""


@kernel
def sums_of_squares(matrix: Compressed, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for entry in range(matrix.starts[i], matrix.starts[i + 1]):
            total += matrix.values[entry] * matrix.values[entry]
        out[i] = total


@record
class SparseCosine(NamedTuple):
    """A row's score is minus its dot product over its length, which is minus the cosine times the query's length."""

    rows: SparseRows
    inverse_norms: Floats
    """These are padded to whole tiles."""
    tolerance: float
    """A bound on the relative rounding error of a sum."""

    def scores_from(self, products: Floats, first: int) -> Floats:
        return 0.0 - load_row(pointer_to(products, first)) * load_row(pointer_to(self.inverse_norms, first))

    def limit(self, kth_distance: float, query_squares: float) -> float:
        """Return the highest score that a row can have if it is nearer than this distance."""
        if kth_distance == 1:  # as for every row with no column in common with the query
            return -SMALLEST
        return (kth_distance - 1 + self.tolerance) * np.sqrt(query_squares) if query_squares else kth_distance

    def between(self, queries: SparseRows, query: int, row: int, product: float) -> float:
        return cosine_distance(product, queries.squares[query], self.rows.squares[row])


@record
class SparseEuclidean(NamedTuple):
    """A row's score is half its sum of squares, less its dot product. A distance needs more digits than that."""

    rows: SparseRows
    half_squares: Floats
    """These are lowered by the tolerance, and padded to whole tiles."""
    tolerance: float

    def scores_from(self, products: Floats, first: int) -> Floats:
        return load_row(pointer_to(self.half_squares, first)) - load_row(pointer_to(products, first))

    def limit(self, kth_distance: float, query_squares: float) -> float:
        squared = kth_distance * kth_distance
        return (squared * (1 + self.tolerance) - query_squares * (1 - self.tolerance)) / 2 + SMALLEST

    def between(self, queries: SparseRows, query: int, row: int, product: float) -> float:
        a, b = queries.matrix, self.rows.matrix
        i, a_stop = a.starts[query], a.starts[query + 1]
        j, b_stop = b.starts[row], b.starts[row + 1]
        total = 0.0
        while i < a_stop or j < b_stop:
            takes_a = j == b_stop or (i < a_stop and a.indices[i] <= b.indices[j])
            takes_b = i == a_stop or (j < b_stop and b.indices[j] <= a.indices[i])
            difference = (a.values[i] if takes_a else 0.0) - (b.values[j] if takes_b else 0.0)
            total += difference * difference
            i += takes_a
            j += takes_b
        return np.sqrt(total)


SparseFormula = SparseCosine | SparseEuclidean


@inline
def _add_products(queries: Compressed, query: int, by_column: Compressed, products: Floats) -> None:
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        column, value = queries.indices[entry], queries.values[entry]
        for posting in range(by_column.starts[column], by_column.starts[column + 1]):
            products[by_column.indices[posting]] += value * by_column.values[posting]


@kernel
def search_sparse(
    formula: SparseFormula,
    by_column: Compressed,
    queries: SparseRows,
    first_query: int,
    products: Floats,
    scratch: Floats,
    distances: Floats,
    neighbours: Integers,
) -> None:
    """Fill in the K nearest rows of the queries from `first_query` on. The results start as empty slots.

    `products` starts and ends as zeros, one for each training row, padded to whole tiles. `scratch` has LANES + 1
    floats.
    """
    n_rows = len(formula.rows.squares)
    k = distances.shape[1]
    for i in range(len(distances)):
        query = first_query + i
        _add_products(queries.matrix, query, by_column, products)
        limit = pointer_to(scratch, LANES)
        limit[0] = np.inf
        n_found = 0
        for first in range(0, n_rows, LANES):
            scores = formula.scores_from(products, first)
            if any_within(scores, limit):
                store(scratch, scores)
                for row in range(first, min(first + LANES, n_rows)):
                    if scratch[row - first] > limit[0]:
                        continue
                    found = formula.between(queries, query, row, products[row])
                    if is_before(found, row, distances[i, k - 1], neighbours[i, k - 1]):
                        n_found = insert(distances[i], neighbours[i], n_found, found, row)
                        limit[0] = formula.limit(distances[i, k - 1], queries.squares[query])
            store(pointer_to(products, first), full_row(0.0))
