"""Rows rounded to bytes, for a first pass of a Euclidean or cosine search over wide rows.

Beside int16, that halves the memory that a query reads, and doubles the rate of multiplication on CPUs with VNNI. The
grid is coarse, so each point's rounding error is measured, and not bounded by the worst case.
"""

from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.coordinates import round_to_bytes
from fastclf.kernels.knn.scorers import BYTE_ROWS, ByteProductScorer
from fastclf.kernels.target import HAS_BYTE_PRODUCTS
from fastclf.kernels.threads import map_blocks
from fastclf.models.knn.coordinates import Coordinates, every_row
from fastclf.models.knn.quantisers import grid_margin

MIN_COLUMNS = 64
"""With fewer columns, the longer shortlists cost more than the faster scan saves."""

MAX_COLUMNS = 30_000
"""With more columns, a score could overflow int32."""

BOUND = 254
"""Coordinates are clipped here before they are rounded. A query that reaches it is left to a finer quantisation."""

ARITHMETIC_ERROR = 1e-6
"""This covers, in steps, the rounding of the float64 coordinates themselves."""

MIN_WHOLE_FRACTION = 0.8
"""The steps per unit are rounded down to a whole number if that keeps this fraction of them. Whole numbers, such as
pixels, then lie on the grid.
"""

MAX_QUERIES_WITHOUT_VNNI = 2
"""Without VNNI, bytes help only a search of so few queries that reading the rows is most of its time."""


def suits_bytes(n_columns: int, n_queries: int) -> bool:
    return (HAS_BYTE_PRODUCTS or n_queries <= MAX_QUERIES_WITHOUT_VNNI) and MIN_COLUMNS <= n_columns <= MAX_COLUMNS


class ByteQuantiser:
    """Each row as one int32, half its sum of squares, and then its coordinates as bytes, four to an int32."""

    dtype: np.dtype[Any] = np.dtype(np.int32)
    height = BYTE_ROWS

    def __init__(self, coordinates: Coordinates, table: Table, rows: Integers) -> None:
        """Fit the grid to these training rows."""
        self.n_columns = table.stored_numbers.shape[1]
        self.width = 1 + -(-self.n_columns // 4)
        in_order = np.sort(rows)

        def extremes(block: slice) -> tuple[Floats, Floats]:
            points = coordinates(table, in_order[block], np.float32, 1e30)
            return points.min(axis=0), points.max(axis=0)

        lows, highs = np.array(map_blocks(extremes, len(rows), 2 * self.n_columns), np.float64).swapaxes(0, 1)
        low, high = lows.min(axis=0), highs.max(axis=0)
        span = float((high - low).max())
        self.is_usable = 1e-20 < span < 1e20
        steps_per_unit = 255 / span if self.is_usable else 1.0
        if np.floor(steps_per_unit) > MIN_WHOLE_FRACTION * steps_per_unit:
            steps_per_unit = np.floor(steps_per_unit)
        self.coordinates = coordinates.scaled(steps_per_unit)
        if self.is_usable:
            self.coordinates = self.coordinates.moved(np.ceil((low + high) / 2 * steps_per_unit))
        self._row_errors: list[float] = []
        """For each block of training rows that has been quantised, the furthest that any of them moved."""

    def _rounded(self, table: Table, rows: Integers) -> tuple[Array, Integers, Floats]:
        """Return the rows with signed bytes and a first element of 0, their sums of squares, and their errors."""
        points = self.coordinates(table, rows, np.float64, BOUND)
        quantised = np.zeros((len(rows), self.width), np.int32)
        squares, errors = np.empty(len(rows), np.int64), np.empty(len(rows))
        round_to_bytes(points, quantised.view(np.int8), squares, errors)
        if errors.max() >= BOUND - 128:
            errors[np.abs(points).max(axis=1) == BOUND] = np.inf
        return quantised, squares, errors

    def rows(self, table: Table, rows: Integers) -> Array:
        """Return the rows with each coordinate t as the unsigned byte 127 - t, as VNNI needs one unsigned side."""
        quantised, squares, errors = self._rounded(table, rows)
        self._row_errors.append(float(errors.max()))
        quantised ^= 0x7F7F7F7F
        quantised[:, 0] = squares // 2
        return quantised

    def queries(self, table: Table) -> tuple[Array, ByteProductScorer, Booleans]:
        """Return what `Quantiser.queries` does. The training rows must have been quantised by now."""
        quantised, squares, errors = self._rounded(table, every_row(table))
        # The products add up to 127 Σq - t · q, and the first part is the same for every training row.
        offsets = squares - 2 * 127.0 * quantised.view(np.int8).sum(axis=1)
        slacks = errors + max(self._row_errors) + self.coordinates.error + ARITHMETIC_ERROR
        return (
            quantised,
            ByteProductScorer(grid_margin(slacks, self.n_columns), offsets),
            (slacks < np.inf) & self.is_usable,
        )
