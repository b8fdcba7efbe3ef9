"""Sketches: rounded copies of the rows in the layout of the tiles, with the margin for their rounding."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.distance import Metric, coordinates
from fastclf.kernels.knn.scorers import Gaps, Margin, Mismatches, Products, Scorer, SharedGaps, Squares
from fastclf.kernels.simd import SHORT, TALL, aligned_empty
from fastclf.kernels.threads import map_blocks

CENTRE_SAMPLE = 255
"""Rows whose median centres a sketch. Any centre is correct; one amid the rows keeps the most digits."""


class Quantiser(Protocol):
    """One way of rounding rows."""

    dtype: np.dtype[Any]
    width: int
    height: int
    """Queries in a tile of its scorer."""

    def rows(self, table: Table, rows: Integers) -> Array:
        """Sketch these training rows."""

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        """The queries' sketches, their scorer, and which of them this rounding can represent."""


def interleave(sketch: Callable[[Integers], Array], rows: Integers, height: int, like: Quantiser) -> Array:
    """``out[group, column, i]`` for groups of `height` rows. The last row is repeated to fill its group."""
    out = aligned_empty((-(-len(rows) // height), like.width, height), like.dtype)

    def fill(groups: slice) -> None:
        chosen = rows[groups.start * height : groups.stop * height]
        chosen = np.concatenate([chosen, chosen[-1:].repeat(-len(chosen) % height)])
        out[groups] = sketch(chosen).reshape(-1, height, like.width).transpose(0, 2, 1)

    map_blocks(fill, len(out), 16 * like.width * height)  # a cell passes through up to two float64
    return out


class _Coordinates:
    """Numbers centred and stretched, so that their plain differences are the metric's weighted gaps."""

    def __init__(self, metric: Metric, table: Table) -> None:
        self.metric = metric
        sample = np.sort(table.numbers[:: -(-len(table) // CENTRE_SAMPLE)], axis=0)  # gaps sort last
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
    """Rows as float32 or float64, for any metric. Codes follow the numbers, as floats too."""

    height = SHORT

    def __init__(self, metric: Metric, table: Table, dtype: type[np.floating[Any]]) -> None:
        self.metric, self.dtype = metric, np.dtype(dtype)
        self.weights = np.concatenate([metric.weights, metric.code_weights]).astype(dtype)
        self.width = len(self.weights)
        self.coordinates = _Coordinates(metric, table)
        self.bound = float(np.finfo(dtype).max) ** 0.4  # so that no sum of squares overflows

    @staticmethod
    def fits_float32(metric: Metric, table: Table) -> bool:
        """Whether float32 holds the codes exactly, and the weights far from its limits."""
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
        sketch, n_numbers, precision = (
            self.rows(table, every_row(table)),
            table.numbers.shape[1],
            np.finfo(self.dtype),
        )
        # Rounding moves a coordinate by eps / 2 of its size. A training row's coordinate is the query's
        # plus their gap, and the gap's share is in the tolerance, as is the rounding of the sum.
        sizes = np.nansum(np.abs(sketch[:, :n_numbers]), axis=1, dtype=np.float64)
        underflow = np.sqrt(self.width * float(precision.smallest_normal))
        slacks = 4 * float(precision.eps) * sizes / (self.weights.min() if self.metric.averaged else 1) + underflow
        slacks[sizes > self.bound / 2] = np.inf  # the query may have been clipped
        margin = Margin(slacks, (self.width + 8) * float(precision.eps), self.bound / 4)
        scorer: Scorer = Squares(margin)
        if not self.metric.squared:
            scorer = (SharedGaps if self.metric.averaged else Gaps)(margin, self.weights, n_numbers)
        return sketch, scorer, np.ones(len(table), bool)


MAX_INT16 = np.iinfo(np.int16).max


class _Grid:
    """Coordinates rounded to whole steps, as many as the row farthest from the centre allows."""

    def __init__(self, metric: Metric, table: Table, steps: float, headroom: float = 0.0) -> None:
        self.coordinates, self.squared = _Coordinates(metric, table), metric.squared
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
        """The rounded rows, and the sum of each one's squares or, for the other metrics, magnitudes."""
        points = self.coordinates(table, rows, np.float64, MAX_INT16)
        return points, self._sizes(np.rint(points, out=points))


def _grid_margin(n_queries: int, slack: float, width: int) -> Margin:
    """Integer scores are exact, so the tolerance is only for the float64 distance that they stand for."""
    return Margin(np.full(n_queries, 1.001 * slack), (width + 8) * float(np.finfo(np.float64).eps), np.inf)


def packed(points: Floats, first: Floats | int) -> Array:
    """A column of int32, and then whole numbers as pairs of int16."""
    sketch = np.zeros((len(points), 1 + -(-points.shape[1] // 2)), np.int32)
    sketch[:, 0], sketch.view(np.int16)[:, 2 : 2 + points.shape[1]] = first, points
    return sketch


def unpacked(sketch: Array, n_columns: int) -> Floats:
    return sketch.view(np.int16)[:, 2 : 2 + n_columns].astype(np.float64)


class ProductQuantiser:
    """Rows as pairs of int16, for the Euclidean metric."""

    # With these norms, in steps of the grid, |t|^2 / 2 + |t| |q| stays within int32.
    TRAINING_NORM = 20_000
    QUERY_NORM = 90_000
    MIN_SLACKS = 24
    """From the centre to a typical row. Measured at 8 to 300 columns: with fewer, to start with floats is quicker."""

    dtype: np.dtype[Any] = np.dtype(np.int32)
    height = TALL

    def __init__(self, metric: Metric, table: Table) -> None:
        self.width = 1 + -(-table.numbers.shape[1] // 2)
        self.grid = _Grid(metric, table, self.TRAINING_NORM)

    def rows(self, table: Table, rows: Integers) -> Array:
        points, square_norms = self.grid(table, rows)
        return packed(points, square_norms / 2)

    def is_coarse(self, table: Table, rows: Integers) -> bool:
        """Whether far rows stretch the grid so that it cannot tell most of the others apart. `rows` are shuffled."""
        points, square_norms = self.grid(table, rows[:CENTRE_SAMPLE])
        return bool(np.median(square_norms) < self.MIN_SLACKS**2 * points.shape[1])

    def queries(self, table: Table) -> tuple[Array, Products, Booleans]:
        points, square_norms = self.grid(table, every_row(table))
        on_grid = (np.abs(points).max(axis=1) < MAX_INT16) & (square_norms < self.QUERY_NORM**2)
        # Each of the two rows moves by at most half a step in every column.
        margin = _grid_margin(len(table), np.sqrt(points.shape[1]), points.shape[1])
        return packed(-points, 0), Products(margin, square_norms), on_grid & self.grid.usable


class GapQuantiser:
    """Rows as int16, for the Manhattan and mixed metrics: twice the lanes of float32."""

    # A score is at most |t| + |q| + the mismatches' weights, which these steps keep within int16.
    TRAINING_NORM = 11_000
    QUERY_NORM = 21_000
    MAX_COLUMNS = 128
    """The steps are shared among the columns, and past this many they are too few to tell rows apart."""

    dtype: np.dtype[Any] = np.dtype(np.int16)
    height = SHORT

    def __init__(self, metric: Metric, table: Table) -> None:
        self.grid = _Grid(metric, table, self.TRAINING_NORM, headroom=metric.code_weights.sum())
        weights = np.rint(metric.code_weights * self.grid.steps_per_unit)
        self.weights = np.concatenate([np.zeros_like(metric.weights), weights]).astype(np.int16)
        self.width = len(self.weights)

    @classmethod
    def fits(cls, table: Table) -> bool:
        width = table.numbers.shape[1] + table.codes.shape[1]
        return width <= cls.MAX_COLUMNS and table.codes.max(initial=0) <= MAX_INT16

    def _sketch(self, table: Table, rows: Integers) -> tuple[Array, Floats]:
        points, norms = self.grid(table, rows)
        return np.hstack([points, table.codes.take(rows, axis=0)], dtype=np.int16, casting="unsafe"), norms

    def rows(self, table: Table, rows: Integers) -> Array:
        return self._sketch(table, rows)[0]

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        sketch, norms = self._sketch(table, every_row(table))
        # Half a step for each row's number, and for each category's weight.
        margin = _grid_margin(len(table), table.numbers.shape[1] + table.codes.shape[1] / 2, self.width)
        return (
            sketch,
            Gaps(margin, self.weights, table.numbers.shape[1]),
            (norms < self.QUERY_NORM) & self.grid.usable,
        )


class CodeQuantiser:
    """Category codes in the narrowest lanes that hold them, for equal weights. Nothing is rounded."""

    height = SHORT

    def __init__(self, table: Table) -> None:
        self.width = table.codes.shape[1]
        self.dtype = np.min_scalar_type(max(self.width + 1, table.codes.max()))

    def rows(self, table: Table, rows: Integers) -> Array:
        return table.codes.take(rows, axis=0)

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        return table.codes.astype(self.dtype), Mismatches(self.width), np.ones(len(table), bool)
