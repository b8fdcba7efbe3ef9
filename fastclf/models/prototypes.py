"""Prototypes for a radial basis, by weighted k-means."""

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.kernels.threads import map_blocks
from fastclf.models.sources import Source

SAMPLE_ROWS = 10_000
"""With ten more for each prototype, enough to place them: they need only cover the rows."""

ROUNDS = 20
CANDIDATES = 8
"""Rows tried for each first prototype, of which the one that helps most is kept (greedy k-means++)."""


def square_distances(points: Floats, others: Floats) -> Floats:
    """From the differences themselves, so that a large offset loses nothing."""
    from scipy.spatial.distance import cdist

    parts = map_blocks(lambda rows: cdist(points[rows], others, "sqeuclidean"), len(points), others.size)
    return np.concatenate(parts)


def weighted_sample(source: Source, seed: int, n_prototypes: int) -> tuple[Floats, Floats]:
    """The numbers of some rows, and their weights."""
    share = (SAMPLE_ROWS + 10 * n_prototypes) / source.n_rows
    sample = source.sample(share, seed).together(lambda rows: rows)
    return sample.table.numbers, np.ones(len(sample)) if sample.weights is None else sample.weights


def k_means(points: Floats, weights: Floats, count: int, seed: int) -> Floats:
    """Up to `count` centres. Equal points are merged first, so their order and repeats change nothing."""
    points, copies = np.unique(points, axis=0, return_inverse=True)
    weights, rng = np.bincount(copies, weights).astype(float), np.random.default_rng(seed)
    if len(points) <= count:
        return points

    chosen: list[int] = []
    nearest, chances = np.full(len(points), np.inf), weights
    while len(chosen) < count and chances.any():
        candidates = rng.choice(len(points), CANDIDATES, p=chances / chances.sum())
        distances = np.minimum(square_distances(points, points[candidates]), nearest[:, None])
        best = np.einsum("i,ij->j", weights, distances).argmin()
        chosen.append(candidates[best])
        nearest, chances = distances[:, best], weights * distances[:, best]

    centres = points[chosen]
    for _ in range(ROUNDS):
        owners, pulls = square_distances(points, centres).argmin(axis=1), np.zeros_like(centres)
        np.add.at(pulls, owners, weights[:, None] * (points - centres[owners]))
        totals = np.bincount(owners, weights, len(centres))
        centres += pulls / np.where(totals > 0, totals, 1)[:, None]
    return centres


def typical_spacing(points: Floats, weights: Floats, centres: Floats) -> float:
    """The root mean square distance from a centre to the next, or from a point to its centre if larger."""
    between = square_distances(centres, centres)
    to_next = np.where(between > 0, between, np.inf).min(axis=1)
    to_own = np.average(square_distances(points, centres).min(axis=1), weights=weights)
    return float(np.sqrt(max(to_next.mean() if np.isfinite(to_next).all() else 0, to_own))) or 1.0
