"""What one pass finds out about the columns, before any fit."""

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


def refuse_extremes(moments: Moments, names: list[str]) -> None:
    """Refuse a number whose variance no float can hold."""
    for j in np.flatnonzero(~np.isfinite(moments.mean + moments.squares)):
        raise DataError(_TOO_LARGE, names[j])
    for j in np.flatnonzero((moments.high > moments.low) & (moments.high <= moments.low + 1e-145)):
        raise DataError("its numbers are too small to square. Multiply them by a constant.", names[j])


def level_starts(schema: Schema) -> Integers:
    """Where each category's codes start when all are laid end to end, and lastly where they end."""
    return np.cumsum([0, *(column.n_codes for column in schema.categories)], dtype=np.int64)


class ColumnStats(NamedTuple):
    rows: int
    weight: float
    moments: Moments
    levels: Floats
    """The weight of each code of each category, laid end to end."""
    sparse: Floats
    """Three rows: each sparse column's weighted sum, its sum of squares, and its largest magnitude."""

    @classmethod
    def of(cls, source: Source, schema: Schema, weighted: bool = True) -> "ColumnStats":
        starts = level_starts(schema)

        def column_stats(batch: Batch) -> ColumnStats:
            batch = batch if weighted else replace(batch, weights=None)
            table, weights = batch.table, batch.weights
            sparse = (
                np.zeros((3, 0)) if table.sparse is None else sparse_totals(*table.csr, schema.sparse_width, weights)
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
        refuse_extremes(self.moments, names)
        for j in np.flatnonzero(~np.isfinite(self.sparse[1])):
            raise DataError(_TOO_LARGE, f"x{j}")

    def check(self, n_numbers: int, n_codes: int, sparse_width: int) -> None:
        """As `Model.check`."""
        for field in self.moments:
            expect_array(field, (n_numbers,), "summary of the numbers")
        expect_array(self.levels, (n_codes,), "summary of the categories")
        expect_array(self.sparse, (3, sparse_width), "summary of the sparse columns")
        expect(self.rows > 0 and self.weight > 0 and np.isfinite(self.moments.mean).all(), "summary")
