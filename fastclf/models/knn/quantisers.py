"""Quantised copies of the rows: rounded to a narrow type and laid out for SIMD, with a bound on the rounding error."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.distance import Metric, coordinates
from fastclf.kernels.knn.scorers import (
    DotProductScorer,
    EuclideanScorer,
    GowerScorer,
    HammingScorer,
    ManhattanScorer,
    Margin,
    Scorer,
)
from fastclf.kernels.simd import SHORT_ROWS, TALL_ROWS, aligned_empty
from fastclf.kernels.threads import map_blocks

CENTRE_SAMPLE = 255
"""How many rows are sampled for the median that centres the columns. Any centre is correct, but one amid the rows keeps
the most digits.
"""


class Quantiser(Protocol):
    """One way of rounding rows."""

    dtype: np.dtype[Any]
    width: int
    """The number of elements in a quantised row."""
    height: int
    """The number of queries that its scorer takes at once."""

    def rows(self, table: Table, rows: Integers) -> Array:
        """Return the quantised copy of these training rows."""

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        """Return the quantised queries, their scorer, and which of them this rounding can represent."""


def interleave(quantise: Callable[[Integers], Array], rows: Integers, height: int, quantiser: Quantiser) -> Array:
    """Quantise the rows in groups of `height`, and return them as ``out[group, column, row in the group]``.

    The last row is repeated to fill its group.
    """
    out = aligned_empty((-(-len(rows) // height), quantiser.width, height), quantiser.dtype)

    def fill(groups: slice) -> None:
        chosen = rows[groups.start * height : groups.stop * height]
        chosen = np.concatenate([chosen, chosen[-1:].repeat(-len(chosen) % height)])
        out[groups] = quantise(chosen).reshape(-1, height, quantiser.width).transpose(0, 2, 1)

    map_blocks(fill, len(out), 16 * quantiser.width * height)  # a cell passes through up to two float64
    return out


class _Coordinates:
    """Numeric columns, centred and scaled so that their plain differences are the metric's weighted differences."""

    def __init__(self, metric: Metric, table: Table) -> None:
        self.metric = metric
        sample = np.sort(table.numbers[:: -(-len(table) // CENTRE_SAMPLE)], axis=0)  # NaN sorts last
        middle = np.maximum((sample == sample).sum(axis=0) - 1, 0) // 2
        self.centres = np.nan_to_num(sample[middle, np.arange(len(middle))].astype(np.float64))
        self.factors = (np.sqrt(metric.weights) if metric.squared else metric.weights) / metric.scales

    def __call__(self, table: Table, rows: Integers, dtype: Any, bound: float) -> Floats:
        out = np.empty((len(rows), len(self.centres)), dtype)
        coordinates(table.numbers, rows, self.metric.fills, self.centres, self.factors, float(bound), out)
        return out


def every_row(table: Table) -> Integers:
    return np.arange(len(table), dtype=np.int32)


class FloatQuantiser:
    """Rows as float32 or float64, for any metric. The category codes follow the numbers, also as floats."""

    height = SHORT_ROWS

    def __init__(self, metric: Metric, table: Table, dtype: type[np.floating[Any]]) -> None:
        self.metric = metric
        self.dtype = np.dtype(dtype)
        self.weights = np.concatenate([metric.weights, metric.code_weights]).astype(dtype)
        self.width = len(self.weights)
        self.coordinates = _Coordinates(metric, table)
        self.bound = float(np.finfo(dtype).max) ** 0.4  # so that no sum of squares overflows

    @staticmethod
    def fits_float32(metric: Metric, table: Table) -> bool:
        """Return whether float32 holds the codes exactly, and the weights are far from its limits."""
        weights = np.concatenate([metric.weights, metric.code_weights])
        return bool(weights.min() > 1e-9 and weights.max() < 1e9 and table.codes.max(initial=0) < 1 << 24)

    def rows(self, table: Table, rows: Integers) -> Array:
        numbers = self.coordinates(table, rows, self.dtype, self.bound)
        if not table.codes.size:
            return numbers
        codes = table.codes.take(rows, axis=0).astype(self.dtype)
        if self.metric.averaged:
            codes[codes == self.metric.missing_code] = np.nan
        return np.hstack([numbers, codes])

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        quantised = self.rows(table, every_row(table))
        n_numbers = table.numbers.shape[1]
        precision = np.finfo(self.dtype)
        # Rounding moves a coordinate by eps / 2 of its size. A training row's coordinate is the query's plus their
        # difference. The relative tolerance covers the difference's part of that error, and the rounding of the sum.
        sizes = np.nansum(np.abs(quantised[:, :n_numbers]), axis=1, dtype=np.float64)
        underflow = np.sqrt(self.width * float(precision.smallest_normal))
        slacks = 4 * float(precision.eps) * sizes / (self.weights.min() if self.metric.averaged else 1) + underflow
        slacks[sizes > self.bound / 2] = np.inf  # the query may have been clipped
        margin = Margin(slacks, tolerance=(self.width + 8) * float(precision.eps), max_reliable=self.bound / 4)
        scorer: Scorer
        if self.metric.squared:
            scorer = EuclideanScorer(margin)
        elif self.metric.averaged:
            scorer = GowerScorer(margin, self.weights, n_numbers)
        else:
            scorer = ManhattanScorer(margin, self.weights, n_numbers)
        return quantised, scorer, np.ones(len(table), bool)


MAX_INT16 = np.iinfo(np.int16).max


class _Grid:
    """Coordinates rounded to an integer grid, on which the row farthest from the centre has a norm of about `steps`."""

    def __init__(self, metric: Metric, table: Table, steps: float, headroom: float = 0.0) -> None:
        self.coordinates = _Coordinates(metric, table)
        self.squared = metric.squared
        rows = every_row(table)

        def largest(block: slice) -> float:
            return float(self._sizes(self.coordinates(table, rows[block], np.float64, 1e140)).max())

        size = max(map_blocks(largest, len(table), 8 * table.numbers.shape[1]))
        norm = (np.sqrt(size) if metric.squared else size) + headroom
        self.usable = 1e-100 < norm < 1e100
        """False where float64 distances themselves come near to underflow or overflow."""
        self.steps_per_unit = steps / norm if self.usable else 0.0
        self.coordinates.factors *= self.steps_per_unit

    def _sizes(self, points: Floats) -> Floats:
        return np.einsum("ij,ij->i", points, points) if self.squared else np.einsum("ij->i", np.abs(points))

    def __call__(self, table: Table, rows: Integers) -> tuple[Floats, Floats]:
        """Return the rounded rows, and each one's sum of squares (Euclidean) or of absolute values (other metrics)."""
        points = self.coordinates(table, rows, np.float64, MAX_INT16)
        return points, self._sizes(np.rint(points, out=points))


def _grid_margin(n_queries: int, slack: float, width: int) -> Margin:
    """Return the error bound of a grid.

    Integer scores are exact, so the relative tolerance covers only the rounding of the float64 distance that they stand
    for.
    """
    tolerance = (width + 8) * float(np.finfo(np.float64).eps)
    return Margin(np.full(n_queries, 1.001 * slack), tolerance, max_reliable=np.inf)


def packed(points: Floats, first: Floats | int) -> Array:
    """Pack each row as one int32, `first`, followed by its whole-number coordinates as pairs of int16."""
    quantised = np.zeros((len(points), 1 + -(-points.shape[1] // 2)), np.int32)
    quantised[:, 0] = first
    quantised.view(np.int16)[:, 2 : 2 + points.shape[1]] = points
    return quantised


def unpacked(quantised: Array, n_columns: int) -> Floats:
    """Return the coordinates of rows that `packed` made, as float64."""
    return quantised.view(np.int16)[:, 2 : 2 + n_columns].astype(np.float64)


class EuclideanQuantiser:
    """Rows as pairs of int16, for the Euclidean metric."""

    # With these norms of a training row t and a query q, in grid steps, |t|^2 / 2 + |t| |q| stays within int32.
    TRAINING_NORM = 20_000
    QUERY_NORM = 90_000
    MIN_SLACKS = 24
    """A typical row must be this many rounding errors (slacks) from the centre. Measured at 8 to 300 columns: if it is
    closer, starting with floats is quicker.
    """

    dtype: np.dtype[Any] = np.dtype(np.int32)
    height = TALL_ROWS

    def __init__(self, metric: Metric, table: Table) -> None:
        self.width = 1 + -(-table.numbers.shape[1] // 2)
        self.grid = _Grid(metric, table, self.TRAINING_NORM)

    def rows(self, table: Table, rows: Integers) -> Array:
        points, square_norms = self.grid(table, rows)
        return packed(points, square_norms / 2)

    def is_coarse(self, table: Table, rows: Integers) -> bool:
        """Return whether outliers stretch the grid so that it cannot tell most other rows apart.

        `rows` must be in shuffled order.
        """
        points, square_norms = self.grid(table, rows[:CENTRE_SAMPLE])
        return bool(np.median(square_norms) < self.MIN_SLACKS**2 * points.shape[1])

    def queries(self, table: Table) -> tuple[Array, DotProductScorer, Booleans]:
        points, square_norms = self.grid(table, every_row(table))
        on_grid = (np.abs(points).max(axis=1) < MAX_INT16) & (square_norms < self.QUERY_NORM**2)
        # Each of the two rows moves by at most half a step in every column.
        margin = _grid_margin(len(table), np.sqrt(points.shape[1]), points.shape[1])
        return packed(-points, 0), DotProductScorer(margin, square_norms), on_grid & self.grid.usable


class ManhattanQuantiser:
    """Rows as int16, for the Manhattan and mixed metrics: twice the lanes of float32."""

    # A score is at most the L1 norms of the training row and the query, plus the weights of the mismatches.
    # These norms, in grid steps, keep it within int16.
    TRAINING_NORM = 11_000
    QUERY_NORM = 21_000
    MAX_COLUMNS = 128
    """The grid's steps are divided among the columns. With more columns, each has too few to tell rows apart."""

    dtype: np.dtype[Any] = np.dtype(np.int16)
    height = SHORT_ROWS

    def __init__(self, metric: Metric, table: Table) -> None:
        self.grid = _Grid(metric, table, self.TRAINING_NORM, headroom=metric.code_weights.sum())
        weights = np.rint(metric.code_weights * self.grid.steps_per_unit)
        self.weights = np.concatenate([np.zeros_like(metric.weights), weights]).astype(np.int16)
        self.width = len(self.weights)

    @classmethod
    def fits(cls, table: Table) -> bool:
        """Return whether the table has few enough columns, and codes that int16 holds."""
        width = table.numbers.shape[1] + table.codes.shape[1]
        return width <= cls.MAX_COLUMNS and table.codes.max(initial=0) <= MAX_INT16

    def _quantise(self, table: Table, rows: Integers) -> tuple[Array, Floats]:
        points, norms = self.grid(table, rows)
        return np.hstack([points, table.codes.take(rows, axis=0)], dtype=np.int16, casting="unsafe"), norms

    def rows(self, table: Table, rows: Integers) -> Array:
        return self._quantise(table, rows)[0]

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        quantised, norms = self._quantise(table, every_row(table))
        # Rounding adds half a step for each number of each of the two rows, and for each categorical column's weight.
        margin = _grid_margin(len(table), table.numbers.shape[1] + table.codes.shape[1] / 2, self.width)
        return (
            quantised,
            ManhattanScorer(margin, self.weights, table.numbers.shape[1]),
            (norms < self.QUERY_NORM) & self.grid.usable,
        )


class CodeQuantiser:
    """Category codes in the narrowest type that holds them, for columns of equal weight. Nothing is rounded."""

    height = SHORT_ROWS

    def __init__(self, table: Table) -> None:
        self.width = table.codes.shape[1]
        self.dtype = np.min_scalar_type(max(self.width + 1, table.codes.max()))

    def rows(self, table: Table, rows: Integers) -> Array:
        return table.codes.take(rows, axis=0)

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        return table.codes.astype(self.dtype), HammingScorer(self.width), np.ones(len(table), bool)
