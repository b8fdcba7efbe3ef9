"""Summary statistics of each column, computed in one pass before a fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.data.schema import Schema
from fastclf.errors import DataError
from fastclf.kernels.columns import Moments, code_totals, sparse_totals
from fastclf.models.base import expect, expect_array
from fastclf.models.sources import Batch, Source

_TOO_LARGE = "its numbers are too large to square. Divide them by a constant."

_MIN_RANGE = 1e-145
"""The square of a smaller range of values is close to the smallest float64."""


def refuse_extremes(moments: Moments, names: list[str]) -> None:
    """Raise `DataError` for a numeric column whose variance would overflow or underflow a float64."""
    overflows = ~np.isfinite(moments.mean + moments.squares)
    if overflows.any():
        raise DataError(_TOO_LARGE, names[overflows.argmax()])
    underflows = (moments.high > moments.low) & (moments.high <= moments.low + _MIN_RANGE)
    if underflows.any():
        raise DataError("its numbers are too small to square. Multiply them by a constant.", names[underflows.argmax()])


def level_starts(schema: Schema) -> Integers:
    """Return the start of each categorical column's codes in one concatenated array, followed by its length."""
    return np.cumsum([0, *(column.n_codes for column in schema.categories)], dtype=np.int64)


class ColumnStats(NamedTuple):
    """The number of rows, their total weight, and statistics of the numeric, categorical and sparse columns."""

    rows: int
    weight: float
    moments: Moments
    """The mean, spread and range of each numeric column."""
    levels: Floats
    """The total weight of each code of each categorical column, concatenated. See `level_starts`."""
    sparse: Floats
    """Three rows: each sparse column's weighted sum, its sum of squares, and its largest magnitude."""

    @classmethod
    def of(cls, source: Source, schema: Schema, weighted: bool = True) -> "ColumnStats":
        """Compute the statistics in one pass over a source. Unless `weighted`, every row has weight 1."""
        starts = level_starts(schema)

        def column_stats(batch: Batch) -> ColumnStats:
            batch = batch if weighted else replace(batch, weights=None)
            table, weights = batch.table, batch.weights
            sparse = (
                np.zeros((3, 0)) if table.sparse is None else sparse_totals(*table.csr, table.sparse.shape[1], weights)
            )
            levels = code_totals(table.codes, starts, weights)
            return cls(len(batch), batch.total(), table.moments(weights), levels, sparse)

        return source.fold(column_stats, cls.merge)

    def merge(self, other: "ColumnStats") -> "ColumnStats":
        return ColumnStats(
            self.rows + other.rows,
            self.weight + other.weight,
            self.moments.merge(other.moments),
            self.levels + other.levels,
            np.vstack([self.sparse[:2] + other.sparse[:2], np.maximum(self.sparse[2], other.sparse[2])]),
        )

    def refuse_overflow(self, names: list[str]) -> None:
        """Raise `DataError` for a numeric or sparse column whose values cannot be squared in float64."""
        refuse_extremes(self.moments, names)
        overflows = ~np.isfinite(self.sparse[1])
        if overflows.any():
            raise DataError(_TOO_LARGE, f"x{overflows.argmax()}")

    def check(self, n_numbers: int, n_codes: int, sparse_width: int) -> None:
        """Raise `ModelFileError` unless statistics loaded from a file have the expected shapes and valid values."""
        for field in self.moments:
            expect_array(field, (n_numbers,), "summary of the numbers")
        expect_array(self.levels, (n_codes,), "summary of the categories")
        expect_array(self.sparse, (3, sparse_width), "summary of the sparse columns")
        expect(self.rows > 0 and self.weight > 0 and np.isfinite(self.moments.mean).all(), "summary")
