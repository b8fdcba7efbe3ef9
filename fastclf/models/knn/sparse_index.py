"""Exact nearest-neighbour search among sparse rows, under the cosine or the Euclidean metric."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.data.matrices import narrow_indices
from fastclf.data.table import Table
from fastclf.errors import DataError
from fastclf.kernels.knn.distance import MAX_SQUARES, MIN_SQUARES
from fastclf.kernels.knn.ranking import empty_slots
from fastclf.kernels.knn.sparse import (
    Compressed,
    SparseCosine,
    SparseEuclidean,
    SparseFormula,
    SparseRows,
    search_sparse,
    sums_of_squares,
)
from fastclf.kernels.simd import LANES, aligned_zeros, round_up
from fastclf.kernels.threads import map_blocks
from fastclf.models.knn.metric import Cosine, Euclidean

MAX_EUCLIDEAN_SQUARES = 1e300

BLOCKS_PER_TASK = 32
"""A task is so many times the usual block of work, since each has to allocate a buffer as long as the table."""


def _compressed(matrix: Any) -> Compressed:
    narrow_indices(matrix)
    return Compressed(*map(kernel_ready, (matrix.data, matrix.indices, matrix.indptr)))


def _with_squares(matrix: Any) -> SparseRows:
    rows = SparseRows(_compressed(matrix), np.empty(matrix.shape[0]))
    sums_of_squares(*rows)
    return rows


class SparseIndex:
    """The training rows, as an inverted index. Any numeric columns become the first columns of the sparse matrix."""

    def __init__(self, metric: Euclidean, sparse_weights: Floats, table: Table) -> None:
        self._means = metric.means
        self._is_cosine = isinstance(metric, Cosine)
        factors = np.concatenate([metric.factors, np.sqrt(sparse_weights)])
        self._factors = factors / factors.max() if self._is_cosine else factors
        matrix, rows = self._prepared(table)
        self._by_column = _compressed(matrix.tocsc())
        self._n_padded = round_up(len(table), LANES)
        self._entries_per_query = np.square(np.diff(self._by_column.starts), dtype=float).sum() / len(table)
        tolerance = 4 * (matrix.shape[1] + 8) * float(np.finfo(np.float64).eps)
        per_row = aligned_zeros(self._n_padded)
        self._formula: SparseFormula
        if self._is_cosine:
            np.divide(1, np.sqrt(rows.squares), out=per_row[: len(table)], where=rows.squares > 0)
            self._formula = SparseCosine(rows, per_row, tolerance)
        else:
            per_row[: len(table)] = rows.squares * (1 - tolerance) / 2
            self._formula = SparseEuclidean(rows, per_row, tolerance)

    def _prepared(self, table: Table) -> tuple[Any, SparseRows]:
        """Return the rows as one CSR array with the weights and scales applied, and the same as the kernel takes it."""
        matrix = table.sparse if table.sparse.has_sorted_indices else table.sparse.sorted_indices()
        if len(self._means):
            numbers = csr_array(np.where(np.isnan(table.numbers), self._means, table.numbers))
            matrix = hstack([numbers, matrix], "csr")
        with np.errstate(over="ignore"):
            matrix = csr_array(
                (matrix.data * self._factors[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
            )
        rows = _with_squares(matrix)
        if not self._is_cosine:
            if rows.squares.max(initial=0) > MAX_EUCLIDEAN_SQUARES:
                problem = "its numbers are too large to square. Divide them by a constant."
                raise DataError(problem, row=int(rows.squares.argmax()))
            return matrix, rows
        # As in the dense formula, a row of extreme length is divided by its largest magnitude.
        is_extreme = ((rows.squares <= MIN_SQUARES) | (rows.squares >= MAX_SQUARES)) & (np.diff(matrix.indptr) > 0)
        for row in np.flatnonzero(is_extreme):
            values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
            values /= np.abs(values).max() or 1
        return matrix, _with_squares(matrix) if is_extreme.any() else rows

    def search(self, queries: Table, k: int) -> tuple[Floats, Integers]:
        """Return the distances and indices of each query's K nearest rows, sorted by (distance, row)."""
        _, rows = self._prepared(queries)
        distances, neighbours = empty_slots(len(queries), k)

        def fill(block: slice) -> None:
            buffers = aligned_zeros(self._n_padded), np.empty(LANES + 1)
            search_sparse(
                self._formula, self._by_column, rows, block.start, *buffers, distances[block], neighbours[block]
            )

        map_blocks(fill, len(queries), int(self._n_padded + 4 * self._entries_per_query) // BLOCKS_PER_TASK)
        return distances, neighbours
