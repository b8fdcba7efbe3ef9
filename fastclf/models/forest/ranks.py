"""Replace each number by its rank, once for all the trees of a forest."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Integers
from fastclf.data.schema import Schema
from fastclf.kernels.threads import map_blocks, parallel_map
from fastclf.models.sources import Batch
from fastclf.models.tree.columns import table_indices
from fastclf.models.tree.model import code_counts
from fastclf.models.tree.rare_levels import min_level_rows

MAX_TRANSPOSED_WIDTH = 256
"""A wider table is transposed in blocks of as many rows as this one, since each block slices every column."""


class RankedTable(NamedTuple):
    """A table as the forest's kernels read it, with its columns in the user's order."""

    keys: Integers
    """``keys[row, column]``: a number's rank among its column's distinct values, or a category's code.

    They have the narrowest unsigned type that holds them. A row's keys are adjacent, so that once a node's rows are in
    the cache, every column that its descendants draw is there too.
    """
    missing_ranks: Integers
    """For each column, the rank of its missing numbers, which is the highest; or -1."""
    n_codes: Integers
    """For each column, its number of codes, or 0 if it is a number."""
    min_level_rows: Integers
    """For each column, the rows that a level needs at a node. With fewer, it stays with the missing values there."""

    @classmethod
    def of(cls, schema: Schema, rows: Batch, min_samples_level: int | None) -> "RankedTable":
        table = rows.table
        indices = table_indices(schema)
        n_numbers = table.numbers.shape[1]
        n_codes = code_counts(schema)[indices]
        missing_ranks = np.full(len(indices), -1)

        def column_keys(j: int) -> Integers:
            if n_codes[j]:
                return table.codes[:, indices[j] - n_numbers].astype(np.min_scalar_type(n_codes[j] - 1))
            distinct, ranks = np.unique(table.numbers[:, indices[j]], return_inverse=True)
            if np.isnan(distinct[-1]):  # all NaN count as one value, which comes last
                missing_ranks[j] = len(distinct) - 1
            return ranks.astype(np.min_scalar_type(len(distinct) - 1))

        columns = parallel_map(column_keys, range(len(indices)))
        keys = np.empty((len(table), len(indices)), np.result_type(*{column.dtype for column in columns}))

        def transpose(block: slice) -> None:
            keys[block] = np.array([column[block] for column in columns]).T

        map_blocks(transpose, len(table), min(len(columns), MAX_TRANSPOSED_WIDTH))
        return cls(keys, missing_ranks, n_codes, min_level_rows(schema, rows, min_samples_level))
