"""Nearest neighbours from the user's own distances, with a row for each query and a column for each training row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.table import Table
from fastclf.errors import DataError
from fastclf.kernels.threads import map_blocks


def refuse_bad_distances(table: Table) -> None:
    """Raise `DataError` for the first row that has a negative or a missing distance."""
    if table.sparse is None:
        rows = np.flatnonzero(~(table.stored_numbers.min(axis=1) >= 0))
    else:
        rows = np.searchsorted(table.sparse.indptr, np.flatnonzero(table.sparse.data < 0), side="right") - 1
    if len(rows):
        raise DataError(
            "Negative values in data: a precomputed distance must be 0 or more, and not missing.", row=int(rows[0])
        )


@dataclass(frozen=True, eq=False)
class PrecomputedIndex:
    n_rows: int
    columns: Integers | None
    """The column of each training row, or None if no row was left out."""

    def search(self, queries: Table, k: int) -> tuple[Floats, Integers]:
        """Return each query's K least distances and their training rows, sorted by (distance, row)."""
        distances, neighbours = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def fill(block: slice) -> None:
            rows, columns, values = self._candidates(queries[block], k)
            counts = np.bincount(rows, minlength=block.stop - block.start)
            if counts.min() < k:
                problem = f"it stores {counts.min()} distance(s), but {k} are needed. Store more, or lower n_neighbors."
                raise DataError(problem, row=block.start + int(counts.argmin()))
            nearest = np.lexsort((columns, values, rows))[(np.cumsum(counts) - counts)[:, None] + np.arange(k)]
            distances[block], neighbours[block] = values[nearest], columns[nearest]

        map_blocks(fill, len(queries), 4 * self.n_rows if queries.sparse is None else 32 * k)
        return distances, neighbours

    def _candidates(self, queries: Table, k: int) -> tuple[Integers, Integers, Floats]:
        """Return the query, the training row and the distance of some pairs, among which are all the nearest.

        In a sparse matrix, only a stored entry is a distance, even if it is 0.
        """
        matrix: Any = queries.numbers if queries.sparse is None else queries.sparse
        if self.columns is not None:
            matrix = matrix[:, self.columns]
        if queries.sparse is not None:
            entries = matrix.tocoo()
            return entries.row, entries.col, entries.data
        rows, columns = np.nonzero(matrix <= np.partition(matrix, k - 1, axis=1)[:, k - 1, None])
        return rows, columns, matrix[rows, columns]
