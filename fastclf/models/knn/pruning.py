"""Past the matrix product: real rows have few strong directions, and those rule out nearly every row.

Let z hold a row's coordinates along some orthonormal directions, and then the norm of what those leave. Then
|z| = |t| and, by Cauchy and Schwarz, z_t . z_q >= t . q. So the score of two z is a bound from below on the
score of their rows. Any directions are correct; strong ones make the bound tight.
"""

import math

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.scorers import Bounds, Scorer
from fastclf.kernels.simd import TALL, aligned_empty, lanes, round_up
from fastclf.kernels.threads import map_blocks, serial_blas
from fastclf.models.knn.quantisers import MAX_INT16, ProductQuantiser, every_row, packed, unpacked

SIZES = 7, 15, 23, 31, 47, 63, 95, 127, 191, 255
"""The numbers of directions to choose from. With the norm of the rest, each fills its pairs of int16."""

SAMPLE_ROWS, SAMPLE_QUERIES = 2048, 48

MIN_QUERIES, MIN_COLUMNS, MIN_PAIRS = 600, 32, 150_000_000
"""With less, to find out whether pruning pays would cost over a quarter of a plain scan."""

COLUMN_COST, ROW_COST, PROJECTION_COST = 3, 1200, 2
"""In units of one column of one pair in a scan: to score a column alone, to fetch its row, and to project it."""

MAX_FRACTION = 0.8
"""Of the plain scan's cost. An estimate that promises less gain is within its own error."""


def may_pay(n_rows: int, n_columns: int, n_queries: int, k: int) -> bool:
    is_much = n_columns >= MIN_COLUMNS and n_queries >= MIN_QUERIES and n_rows * n_queries >= MIN_PAIRS
    return is_much and n_rows >= 2 * SAMPLE_ROWS and 8 * k < SAMPLE_ROWS


def strong_directions(sample: Floats, count: int) -> Floats:
    """Orthonormal columns, strongest first, from two rounds of subspace iteration."""
    rough = sample.astype(np.float32)
    basis = rough[:count].T
    for _ in range(2):
        basis = np.linalg.qr((rough.T @ (rough @ basis)).astype(float))[0]
        directions, basis = basis, basis.astype(np.float32)
    along = (rough @ basis).astype(float)
    return directions @ np.linalg.eigh(along.T @ along)[1][:, ::-1]


def _reduced(points: Floats, along: Floats) -> Floats:
    rest = np.einsum("ij,ij->i", points, points) - np.einsum("ij,ij->i", along, along)
    return np.column_stack([along, np.sqrt(np.maximum(rest, 0))])


def _expected_passes(bounds: Floats, scores: Floats, k: int, n_rows: int) -> float:
    """How many rows a scan will have to score in full, from ``[query, row of a sample]``.

    After n rows, about c(n) of them are within the K-th score, and so the next has the chance c(n) / n.
    c grows as a power of n, which two sizes of sample give.
    """
    few, many = (
        np.mean(np.sum(bounds[:, :n] <= np.partition(scores[:, :n], k - 1)[:, k - 1, None], axis=1))
        for n in (scores.shape[1] // 8, scores.shape[1])
    )
    power = min(1, max(0.01, math.log(max(many, 1) / max(few, 1), 8)))
    return many * (n_rows / scores.shape[1]) ** power * (1 - (k / n_rows) ** power) / power


def best_directions(full: ProductQuantiser, table: Table, rows: Integers, queries: Table, k: int) -> Floats | None:
    """As many as a sample shows to make the search cheapest; None if a plain scan would be. `rows` are shuffled."""
    n_rows, width = len(rows), table.numbers.shape[1]
    learned, judged = (full.grid(table, part)[0] for part in np.split(rows[: 2 * SAMPLE_ROWS], 2))
    asked = full.grid(queries, every_row(queries)[:: max(1, len(queries) // SAMPLE_QUERIES)])[0]
    sizes = [size for size in SIZES if size < min(width / 2, SAMPLE_ROWS)]
    with serial_blas:
        directions = strong_directions(learned, sizes[-1])
        halves, asked_along, judged_along = np.square(judged).sum(axis=1) / 2, asked @ directions, judged @ directions
        scores = halves - asked @ judged.T

        def cost(size: int) -> float:
            bounds = halves - _reduced(asked, asked_along[:, :size]) @ _reduced(judged, judged_along[:, :size]).T
            projecting = PROJECTION_COST * size * width * (1 + n_rows / max(len(queries), MIN_QUERIES))
            passes = _expected_passes(bounds, scores, k, n_rows)
            return n_rows * (size + 1) + projecting + passes * (ROW_COST + COLUMN_COST * width)

        least, size = min((cost(size), size) for size in sizes)
    return directions[:, :size].copy() if least < MAX_FRACTION * n_rows * width else None


class BoundQuantiser:
    """The z of rows that are already on the grid of a `ProductQuantiser`, whose scores these then bound exactly."""

    dtype: np.dtype[np.int32] = np.dtype(np.int32)
    height = TALL

    def __init__(self, full: ProductQuantiser, directions: Floats, table: Table, rows: Integers) -> None:
        """`rows` are the training rows, in the order in which they will be scanned."""
        self.full, self.directions, self.width = full, directions, 1 + -(-(directions.shape[1] + 1) // 2)
        # Rounding moves a z by half a step in each coordinate, and float64's own errors by far less than one.
        self.error = math.sqrt(directions.shape[1] + 1) / 2 + 1
        self.whole = self._padded(len(rows))
        map_blocks(
            lambda own: np.copyto(self.whole[own, : full.width], full.rows(table, rows[own])), len(rows), 8 * full.width
        )
        self.positions = np.empty(len(table), np.int32)
        self.positions[rows] = np.arange(len(rows))

    def _padded(self, n_rows: int) -> Array:
        whole = aligned_empty((n_rows, round_up(self.full.width, lanes(np.int32))), np.int32)
        whole[:, self.full.width :] = 0
        return whole

    def _rounded(self, sketch: Array) -> tuple[Floats, Floats]:
        """Each z, and the most that rounding the other z can add to a product with it."""
        points = unpacked(sketch, len(self.directions))
        with serial_blas:
            z = _reduced(points, points @ self.directions)
        return np.rint(z), np.ceil(self.error * (np.sqrt(np.einsum("ij,ij->i", z, z)) + self.error))

    def rows(self, table: Table, rows: Integers) -> Array:
        sketch = self.whole[self.positions[rows]]
        z, slack = self._rounded(sketch)
        return packed(z, sketch[:, 0] - slack)

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        sketch, products, on_grid = self.full.queries(table)
        whole = self._padded(len(sketch))
        whole[:, : self.full.width] = sketch
        z, slack = self._rounded(sketch)
        z[:, -1] *= -1  # the other coordinates have the sign of the query's sketch already
        on_grid &= np.abs(z).max(axis=1) < MAX_INT16
        return packed(z * on_grid[:, None], -slack), Bounds(products, self.whole, whole), on_grid
