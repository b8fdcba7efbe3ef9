"""Make a sample covariance invertible: find collinear columns, floor small variances, and shrink."""

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.kernels.threads import map_blocks
from fastclf.models.generative.scatter import Scatter
from fastclf.models.linear.terms import Terms
from fastclf.models.sources import Batch, Source


def dependent_columns(covariance: Floats, min_variances: Floats, tol: float) -> Booleans:
    """Return a mask of the columns that are constant, or collinear with earlier columns.

    A column is constant if its variance is at most `min_variances`. It is collinear if a regression on the earlier
    columns leaves at most the fraction `tol` of its standard deviation.
    """
    dependent = covariance.diagonal() <= min_variances
    varying = np.flatnonzero(~dependent)
    deviations = np.sqrt(covariance.diagonal()[varying])
    correlation = (covariance[np.ix_(varying, varying)] if dependent.any() else covariance) / deviations
    correlation /= deviations[:, None]
    try:
        if (np.linalg.cholesky(correlation).diagonal() > tol).all():
            return dependent
    except np.linalg.LinAlgError:
        pass
    root = np.zeros_like(correlation)
    rank = 0
    for j, column in enumerate(varying):  # a Cholesky factorisation that skips each dependent column
        rest = correlation[j:, j] - root[j:, :rank] @ root[j, :rank]
        if rest[0] > tol * tol:
            root[j:, rank] = rest / np.sqrt(rest[0])
            rank += 1
        else:
            dependent[column] = True
    return dependent


def floored(covariance: Floats, reference: Floats, n_singular: int, floor: float, everywhere: bool) -> Floats:
    """Return the covariance with its variance raised to at least `floor` times the reference's, in some directions.

    Those are the `n_singular` directions of least relative variance or, if `everywhere`, all of them.
    """
    from scipy.linalg import eigh

    units = np.outer(*[np.sqrt(reference.diagonal())] * 2)
    variance_ratios, directions = eigh(covariance / units, reference / units)
    lowest = np.where(everywhere | (np.arange(len(variance_ratios)) < n_singular), floor, 0)
    axes = reference / units @ directions
    return covariance + (axes * np.maximum(lowest - variance_ratios, 0)) @ axes.T * units


def shrunk(covariance: Floats, units: Floats, amount: float) -> Floats:
    """Shrink the covariance by `amount` towards the multiple of the identity that has the same trace.

    For this, each column is measured in its own unit, which `units` gives as a variance.
    """
    return (1 - amount) * covariance + np.diag(amount * np.mean(covariance.diagonal() / units) * units)


def ledoit_wolf(
    source: Source, terms: Terms, scatter: Scatter, used: Integers, units: Floats, counts: Floats
) -> Floats:
    """Estimate each class's best amount of shrinkage (Ledoit and Wolf, 2004).

    ``units[class]`` holds the variances that scale the columns, and ``counts[class]`` the number of rows. The estimate
    needs the fourth powers of the rows' distances from their class's mean, and so takes its own pass over the data.
    """
    factors = terms.all_factors[used]
    means = (scatter.means - terms.all_centres)[:, used] * factors
    precisions = 1 / units / factors**2

    def of_batch(batch: Batch) -> Floats:
        def of_block(rows: slice) -> Array:
            part = batch[rows]
            residuals = terms.matrix(part.table, len(terms))[:, used] - means[part.targets]
            powers = np.einsum("ij,ij,ij->i", residuals, residuals, precisions[part.targets]) ** 2
            return np.bincount(part.targets, powers if part.weights is None else powers * part.weights, len(means))

        return np.sum(map_blocks(of_block, len(batch), 8 * len(terms)), axis=0)

    fourth_moments = source.fold(of_batch, lambda a, b: a + b) / np.where(scatter.weights > 0, scatter.weights, 1)
    scaled = scatter.by_class[:, used[:, None], used] / np.sqrt(units[:, :, None] * units[:, None, :])
    square_norm = np.square(scaled).sum(axis=(1, 2))
    noise = (fourth_moments - square_norm) / np.maximum(counts, 1)
    distance = square_norm - np.einsum("kjj->k", scaled) ** 2 / len(used)
    return np.clip(noise / np.where(distance > 1e-12 * square_norm, distance, np.inf), 0, 1)
