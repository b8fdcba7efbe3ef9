"""Quantised copies of the rows: rounded to a narrow type and laid out for SIMD, with a bound on the rounding error."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.scorers import DotProductScorer, HammingScorer, ManhattanScorer, Margin, Scorer
from fastclf.kernels.simd import SHORT_ROWS, TALL_ROWS, aligned_empty
from fastclf.kernels.threads import map_blocks
from fastclf.models.knn.coordinates import CENTRE_SAMPLE, Coordinates, every_row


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


class FloatQuantiser:
    """Rows as float32 or float64, for any metric. The category codes follow the numbers, also as floats.

    Parameters
    ----------
    coordinates : Coordinates
        The map from the numbers to points.
    weights : ndarray
        The weight of each column, in the type to round to.
    scorer : callable
        It takes a `Margin` and the weights, and returns the metric's scorer.
    skipped_code : int, optional
        A category code that becomes NaN.
    error_factor : float, default=1.0
        The most by which the metric multiplies an error in a coordinate.
    """

    height = SHORT_ROWS

    def __init__(
        self,
        coordinates: Coordinates,
        weights: Floats,
        scorer: Callable[[Margin, Floats], Scorer],
        skipped_code: int | None = None,
        error_factor: float = 1.0,
    ) -> None:
        self.coordinates = coordinates
        self.weights = weights
        self.scorer = scorer
        self.skipped_code = skipped_code
        self.error_factor = error_factor
        self.dtype = weights.dtype
        self.width = len(weights)
        self.bound = float(np.finfo(self.dtype).max) ** 0.4  # so that no sum of squares overflows

    def rows(self, table: Table, rows: Integers) -> Array:
        numbers = self.coordinates(table, rows, self.dtype, self.bound)
        if not table.codes.size:
            return numbers
        codes = table.codes.take(rows, axis=0).astype(self.dtype)
        if self.skipped_code is not None:
            codes[codes == self.skipped_code] = np.nan
        return np.hstack([numbers, codes])

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        quantised = self.rows(table, every_row(table))
        precision = np.finfo(self.dtype)
        # Rounding moves a coordinate by eps / 2 of its size. A training row's coordinate is the query's plus their
        # difference. The relative tolerance covers the difference's part of that error, and the rounding of the sum.
        sizes = np.nansum(np.abs(quantised[:, : table.stored_numbers.shape[1]]), axis=1, dtype=np.float64)
        underflow = np.sqrt(self.width * float(precision.smallest_normal))
        slacks = 4 * float(precision.eps) * sizes * self.error_factor + underflow + self.coordinates.error
        slacks[sizes > self.bound / 2] = np.inf  # the query may have been clipped
        margin = Margin(slacks, tolerance=(self.width + 8) * float(precision.eps), max_reliable=self.bound / 4)
        return quantised, self.scorer(margin, self.weights), np.ones(len(table), bool)


MAX_INT16 = np.iinfo(np.int16).max


class _Grid:
    """Coordinates rounded to an integer grid, on which the row farthest from the centre has a norm of about `steps`."""

    def __init__(self, coordinates: Coordinates, table: Table, power: int, steps: float, headroom: float = 0.0) -> None:
        """`power` is that of the norm, 1 or 2."""
        self.power = power
        rows = every_row(table)

        def largest(block: slice) -> float:
            return float(self._sizes(coordinates(table, rows[block], np.float64, 1e140)).max())

        norm = max(map_blocks(largest, len(table), 8 * table.stored_numbers.shape[1])) ** (1 / power) + headroom
        self.usable = 1e-100 < norm < 1e100
        """False where float64 distances themselves come near to underflow or overflow."""
        self.steps_per_unit = steps / norm if self.usable else 0.0
        self.coordinates = coordinates.scaled(self.steps_per_unit)

    def _sizes(self, points: Floats) -> Floats:
        return np.einsum("ij,ij->i", points, points) if self.power == 2 else np.einsum("ij->i", np.abs(points))

    def __call__(self, table: Table, rows: Integers) -> tuple[Floats, Floats]:
        """Return the rounded rows, and each one's sum of squares (Euclidean) or of absolute values (other metrics)."""
        points = self.coordinates(table, rows, np.float64, MAX_INT16)
        return points, self._sizes(np.rint(points, out=points))


def grid_margin(slacks: Floats, width: int) -> Margin:
    """Return the error bound of a grid.

    Integer scores are exact, so the relative tolerance covers only the rounding of the float64 distance that they stand
    for.
    """
    tolerance = (width + 8) * float(np.finfo(np.float64).eps)
    return Margin(1.001 * slacks, tolerance, max_reliable=np.inf)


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
    """Rows as pairs of int16, for the Euclidean and cosine metrics."""

    # With these norms of a training row t and a query q, in grid steps, |t|^2 / 2 + |t| |q| stays within int32.
    TRAINING_NORM = 20_000
    QUERY_NORM = 90_000
    MIN_SLACKS = 24
    """A typical row must be this many rounding errors (slacks) from the centre. Measured at 8 to 300 columns: if it is
    closer, starting with floats is quicker.
    """

    dtype: np.dtype[Any] = np.dtype(np.int32)
    height = TALL_ROWS

    def __init__(self, coordinates: Coordinates, table: Table) -> None:
        self.width = 1 + -(-table.stored_numbers.shape[1] // 2)
        self.grid = _Grid(coordinates, table, 2, self.TRAINING_NORM)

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
        margin = grid_margin(
            np.full(len(table), np.sqrt(points.shape[1]) + self.grid.coordinates.error), points.shape[1]
        )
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

    def __init__(self, coordinates: Coordinates, code_weights: Floats, table: Table) -> None:
        self.grid = _Grid(coordinates, table, 1, self.TRAINING_NORM, headroom=code_weights.sum())
        weights = np.rint(code_weights * self.grid.steps_per_unit)
        self.weights = np.concatenate([np.zeros(table.stored_numbers.shape[1]), weights]).astype(np.int16)
        self.width = len(self.weights)

    @classmethod
    def fits(cls, table: Table) -> bool:
        """Return whether the table has few enough columns, and codes that int16 holds."""
        width = table.stored_numbers.shape[1] + table.codes.shape[1]
        return width <= cls.MAX_COLUMNS and table.codes.max(initial=0) <= MAX_INT16

    def _quantise(self, table: Table, rows: Integers) -> tuple[Array, Floats]:
        points, norms = self.grid(table, rows)
        return np.hstack([points, table.codes.take(rows, axis=0)], dtype=np.int16, casting="unsafe"), norms

    def rows(self, table: Table, rows: Integers) -> Array:
        return self._quantise(table, rows)[0]

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        quantised, norms = self._quantise(table, every_row(table))
        # Rounding adds half a step for each number of each of the two rows, and for each categorical column's weight.
        margin = grid_margin(np.full(len(table), table.stored_numbers.shape[1] + table.codes.shape[1] / 2), self.width)
        return (
            quantised,
            ManhattanScorer(margin, self.weights, table.stored_numbers.shape[1]),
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
