"""Choose the prototypes (centres) of a radial basis by weighted k-means."""

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.kernels.threads import map_blocks
from fastclf.models.sources import Source

SAMPLE_ROWS = 10_000
"""The rows that are sampled, plus ten per prototype. That is enough, as the prototypes need only cover the data."""

N_ITERATIONS = 20

N_CANDIDATES = 8
"""The number of rows tried for each initial prototype, of which the best is kept (greedy k-means++)."""


def square_distances(points: Floats, others: Floats) -> Floats:
    """Return all squared Euclidean distances, computed from differences so that a large offset loses no precision."""
    from scipy.spatial.distance import cdist

    parts = map_blocks(lambda rows: cdist(points[rows], others, "sqeuclidean"), len(points), others.size)
    return np.concatenate(parts)


def weighted_sample(source: Source, seed: int, n_prototypes: int) -> tuple[Floats, Floats]:
    """Return the numeric columns of a sample of the rows, and the weights of those rows."""
    fraction = (SAMPLE_ROWS + 10 * n_prototypes) / source.n_rows
    sample = source.sample(fraction, seed).apply_to_all(lambda rows: rows)
    return sample.table.numbers, np.ones(len(sample)) if sample.weights is None else sample.weights


def k_means(points: Floats, weights: Floats, count: int, seed: int) -> Floats:
    """Return up to `count` centres. Equal points are merged first, so their order and repeats change nothing."""
    points, unique_indices = np.unique(points, axis=0, return_inverse=True)
    weights = np.bincount(unique_indices, weights).astype(float)
    rng = np.random.default_rng(seed)
    if len(points) <= count:
        return points

    chosen: list[int] = []
    nearest = np.full(len(points), np.inf)  # each point's squared distance to its nearest chosen centre
    chances = weights
    while len(chosen) < count and chances.any():
        candidates = rng.choice(len(points), N_CANDIDATES, p=chances / chances.sum())
        distances = np.minimum(square_distances(points, points[candidates]), nearest[:, None])
        best = np.einsum("i,ij->j", weights, distances).argmin()
        chosen.append(candidates[best])
        nearest = distances[:, best]
        chances = weights * nearest

    centres = points[chosen]
    for _ in range(N_ITERATIONS):
        clusters = square_distances(points, centres).argmin(axis=1)
        shift_sums = np.zeros_like(centres)
        np.add.at(shift_sums, clusters, weights[:, None] * (points - centres[clusters]))
        totals = np.bincount(clusters, weights, len(centres))
        centres += shift_sums / np.where(totals > 0, totals, 1)[:, None]
    return centres


def typical_spacing(points: Floats, weights: Floats, centres: Floats) -> float:
    """Return the root mean square distance from a centre to its nearest other, or from a point to its own if larger."""
    between = square_distances(centres, centres)
    to_next = np.where(between > 0, between, np.inf).min(axis=1)
    to_own = np.average(square_distances(points, centres).min(axis=1), weights=weights)
    return float(np.sqrt(max(to_next.mean() if np.isfinite(to_next).all() else 0, to_own))) or 1.0
