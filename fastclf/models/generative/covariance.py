"""From a covariance as it was measured to one that can be inverted."""

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.kernels.threads import map_blocks
from fastclf.models.generative.scatter import Scatter
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source


def dependent_columns(covariance: Floats, least: Floats, tol: float) -> Booleans:
    """The columns with a variance of `least` or less, or of whose deviation the earlier ones leave `tol` or less."""
    dependent = covariance.diagonal() <= least
    varying = np.flatnonzero(~dependent)
    deviations = np.sqrt(covariance.diagonal()[varying])
    correlation = covariance[np.ix_(varying, varying)] / deviations / deviations[:, None]
    try:
        if (np.linalg.cholesky(correlation).diagonal() > tol).all():
            return dependent
    except np.linalg.LinAlgError:
        pass
    root, rank = np.zeros_like(correlation), 0
    for j, column in enumerate(varying):  # Cholesky's method, passing over each column that fails it
        rest = correlation[j:, j] - root[j:, :rank] @ root[j, :rank]
        if rest[0] > tol * tol:
            root[j:, rank], rank = rest / np.sqrt(rest[0]), rank + 1
        else:
            dependent[column] = True
    return dependent


def floored(covariance: Floats, reference: Floats, n_flat: int, floor: float, everywhere: bool) -> Floats:
    """Give the flat directions, or all of them, at least this share of the reference's variance."""
    from scipy.linalg import eigh

    units = np.outer(*[np.sqrt(reference.diagonal())] * 2)
    shares, directions = eigh(covariance / units, reference / units)
    lowest = np.where(everywhere | (np.arange(len(shares)) < n_flat), floor, 0)
    axes = reference / units @ directions
    return covariance + (axes * np.maximum(lowest - shares, 0)) @ axes.T * units


def shrunk(covariance: Floats, units: Floats, amount: float) -> Floats:
    """Move towards a sphere of the same size, when each column is measured in its unit (a variance)."""
    return (1 - amount) * covariance + np.diag(amount * np.mean(covariance.diagonal() / units) * units)


def ledoit_wolf(
    source: Source, terms: Terms, scatter: Scatter, used: Integers, units: Floats, counts: Floats
) -> Floats:
    """Each class's best amount of shrinkage (Ledoit and Wolf, 2004), given ``units[class]`` and its count of rows.

    It needs the fourth powers of the rows' distances from their class's mean, and so a pass of its own.
    """
    factors = terms.all_factors[used]
    means, precisions = (scatter.means - terms.all_centres)[:, used] * factors, 1 / units / factors**2

    def of_batch(batch: Batch) -> Floats:
        def of_block(rows: slice) -> Array:
            part = batch[rows]
            gaps = terms.matrix(part.table, len(terms))[:, used] - means[part.targets]
            powers = np.einsum("ij,ij,ij->i", gaps, gaps, precisions[part.targets]) ** 2
            return np.bincount(part.targets, powers if part.weights is None else powers * part.weights, len(means))

        return np.sum(map_blocks(of_block, len(batch), 8 * len(terms)), axis=0)

    fourth = source.fold(of_batch, lambda a, b: a + b) / np.where(scatter.weights > 0, scatter.weights, 1)
    scaled = scatter.by_class[:, used[:, None], used] / np.sqrt(units[:, :, None] * units[:, None, :])
    size = np.square(scaled).sum(axis=(1, 2))
    noise, distance = (fourth - size) / np.maximum(counts, 1), size - np.einsum("kjj->k", scaled) ** 2 / len(used)
    return np.clip(noise / np.where(distance > 1e-12 * size, distance, np.inf), 0, 1)
