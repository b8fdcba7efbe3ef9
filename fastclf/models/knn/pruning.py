"""Prune a Euclidean search by lower bounds from a few principal directions.

Real data often varies mostly along a few directions, and a projection onto those rules out nearly every row.

For a row t, let z hold its coordinates along some orthonormal directions, and then the norm of its residual. Then |z| =
|t| and, by the Cauchy-Schwarz inequality, z_t . z_q >= t . q for a query q. So the score |t|^2 / 2 - z_t . z_q is a
lower bound on the full score |t|^2 / 2 - t . q. Any directions give a valid bound, and those of high variance make it
tight.
"""

import math

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.data.table import Table
from fastclf.kernels.knn.scorers import LowerBoundScorer, Scorer
from fastclf.kernels.simd import TALL_ROWS, aligned_empty, lanes, round_up
from fastclf.kernels.threads import map_blocks, serial_blas
from fastclf.models.knn.coordinates import every_row
from fastclf.models.knn.quantisers import MAX_INT16, EuclideanQuantiser, packed, unpacked

SIZES = 7, 15, 23, 31, 47, 63, 95, 127, 191, 255
"""The numbers of directions to choose from. They are odd so that, with the residual norm, they fill pairs of int16."""

SAMPLE_ROWS, SAMPLE_QUERIES = 2048, 48
"""The sizes of the samples from which the directions are learned and their gain is estimated."""

MIN_QUERIES, MIN_COLUMNS, MIN_PAIRS = 600, 32, 150_000_000
"""Below these sizes, finding out whether pruning helps would cost over a quarter of a plain scan."""

MIN_PAIRS_BESIDE_BYTES = 2_000_000_000
"""A scan of bytes is cheaper and is seldom beaten, so the test waits until it would add under a twentieth."""

COLUMN_COST, ROW_COST, PROJECTION_COST = 3, 1200, 2
"""The costs of scoring one column of a row that was not pruned, of fetching that row, and of projecting one column onto
one direction. The unit is one column of one (query, row) pair in a plain scan.
"""

MAX_FRACTION = 0.8
"""Pruning must cost under this fraction of a plain scan. A smaller gain is within the estimate's own error."""


def is_worth_testing(n_rows: int, n_columns: int, n_queries: int, k: int, scans_bytes: bool) -> bool:
    """Return whether a search is large enough to be worth testing for pruning."""
    min_pairs = MIN_PAIRS_BESIDE_BYTES if scans_bytes else MIN_PAIRS
    is_large = n_columns >= MIN_COLUMNS and n_queries >= MIN_QUERIES and n_rows * n_queries >= min_pairs
    return is_large and n_rows >= 2 * SAMPLE_ROWS and 8 * k < SAMPLE_ROWS


def principal_directions(sample: Floats, count: int) -> Floats:
    """Approximate the top principal directions by two rounds of subspace iteration.

    They are returned as orthonormal columns, the strongest first.
    """
    sample32 = sample.astype(np.float32)
    basis = sample32[:count].T
    for _ in range(2):
        directions = np.linalg.qr((sample32.T @ (sample32 @ basis)).astype(float))[0]
        basis = directions.astype(np.float32)
    projections = (sample32 @ basis).astype(float)
    return directions @ np.linalg.eigh(projections.T @ projections)[1][:, ::-1]


def _with_residual_norm(points: Floats, projections: Floats) -> Floats:
    """Return z for each point: its projections, and then the norm of its residual."""
    square_residuals = np.einsum("ij,ij->i", points, points) - np.einsum("ij,ij->i", projections, projections)
    return np.column_stack([projections, np.sqrt(np.maximum(square_residuals, 0))])


def _expected_survivors(bounds: Floats, scores: Floats, k: int, n_rows: int) -> float:
    """Estimate how many rows a scan will have to score in full, from the ``[query, row]`` bounds and scores of a
    sample.

    After n rows, about c(n) of them have a bound within the K-th score, so the next row has the chance c(n) / n. c
    grows as a power of n, which is estimated from two sample sizes.
    """
    few, many = (
        np.mean(np.sum(bounds[:, :n] <= np.partition(scores[:, :n], k - 1)[:, k - 1, None], axis=1))
        for n in (scores.shape[1] // 8, scores.shape[1])
    )
    power = min(1, max(0.01, math.log(max(many, 1) / max(few, 1), 8)))
    return many * (n_rows / scores.shape[1]) ** power * (1 - (k / n_rows) ** power) / power


def best_directions(
    full: EuclideanQuantiser, table: Table, rows: Integers, queries: Table, k: int, scan_cost: float = 1
) -> Floats | None:
    """Return as many directions as a sample shows to make the search cheapest, or None if a plain scan is better.

    `rows` must be in shuffled order. `scan_cost` is the cost of that plain scan, beside one of int16.
    """
    n_rows, width = len(rows), table.stored_numbers.shape[1]
    fit_sample, test_sample = (full.grid(table, part)[0] for part in np.split(rows[: 2 * SAMPLE_ROWS], 2))
    query_sample = full.grid(queries, every_row(queries)[:: max(1, len(queries) // SAMPLE_QUERIES)])[0]
    sizes = [size for size in SIZES if size < min(width / 2, SAMPLE_ROWS)]
    with serial_blas:
        directions = principal_directions(fit_sample, sizes[-1])
        half_square_norms = np.square(test_sample).sum(axis=1) / 2
        query_projections = query_sample @ directions
        test_projections = test_sample @ directions
        scores = half_square_norms - query_sample @ test_sample.T

        def cost(size: int) -> float:
            query_z = _with_residual_norm(query_sample, query_projections[:, :size])
            test_z = _with_residual_norm(test_sample, test_projections[:, :size])
            bounds = half_square_norms - query_z @ test_z.T
            projecting = PROJECTION_COST * size * width * (1 + n_rows / max(len(queries), MIN_QUERIES))
            survivors = _expected_survivors(bounds, scores, k, n_rows)
            return n_rows * (size + 1) + projecting + survivors * (ROW_COST + COLUMN_COST * width)

        lowest_cost, size = min((cost(size), size) for size in sizes)
    return directions[:, :size].copy() if lowest_cost < MAX_FRACTION * scan_cost * n_rows * width else None


class BoundQuantiser:
    """A quantiser of the z of rows already rounded by a `EuclideanQuantiser`, whose scores it bounds exactly."""

    dtype: np.dtype[np.int32] = np.dtype(np.int32)
    height = TALL_ROWS

    def __init__(self, full: EuclideanQuantiser, directions: Floats, table: Table, rows: Integers) -> None:
        """Quantise the training `rows` in full. They are given in the order in which they will be scanned."""
        self.full = full
        self.directions = directions
        self.width = 1 + -(-(directions.shape[1] + 1) // 2)
        # Rounding moves a z by half a step in each coordinate, and float64's own errors by far less than one.
        self.error = math.sqrt(directions.shape[1] + 1) / 2 + 1
        self.full_rows = self._padded(len(rows))
        map_blocks(
            lambda block: np.copyto(self.full_rows[block, : full.width], full.rows(table, rows[block])),
            len(rows),
            8 * full.width,
        )
        self.positions = np.empty(len(table), np.int32)
        self.positions[rows] = np.arange(len(rows))

    def _padded(self, n_rows: int) -> Array:
        """Allocate full quantised rows, padded with zeros to whole tiles."""
        full_rows = aligned_empty((n_rows, round_up(self.full.width, lanes(np.int32))), np.int32)
        full_rows[:, self.full.width :] = 0
        return full_rows

    def _rounded(self, quantised: Array) -> tuple[Floats, Floats]:
        """Return each row's rounded z, and the most that rounding the other z can add to a dot product with it."""
        points = unpacked(quantised, len(self.directions))
        with serial_blas:
            z = _with_residual_norm(points, points @ self.directions)
        return np.rint(z), np.ceil(self.error * (np.sqrt(np.einsum("ij,ij->i", z, z)) + self.error))

    def rows(self, table: Table, rows: Integers) -> Array:
        quantised = self.full_rows[self.positions[rows]]
        z, slack = self._rounded(quantised)
        return packed(z, quantised[:, 0] - slack)

    def queries(self, table: Table) -> tuple[Array, Scorer, Booleans]:
        quantised, products, on_grid = self.full.queries(table)
        full_queries = self._padded(len(quantised))
        full_queries[:, : self.full.width] = quantised
        z, slack = self._rounded(quantised)
        z[:, -1] *= -1  # the other coordinates have been negated already, in the quantised query
        on_grid &= np.abs(z).max(axis=1) < MAX_INT16
        return packed(z * on_grid[:, None], -slack), LowerBoundScorer(products, self.full_rows, full_queries), on_grid
