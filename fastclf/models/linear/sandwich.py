"""The middle factor of a robust (sandwich) covariance: the sum of the outer products of independent gradients.

Each row is independent for HC1, and each cluster of rows for a cluster-robust covariance. The result has a row and a
column for each coefficient, in the order of ``coefs.ravel()``.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import DataError
from fastclf.kernels.linear.cluster_sums import cluster_sums
from fastclf.kernels.linear.design import Design, offsets_for_kernel
from fastclf.kernels.linear.gram import Weighting, gram_work, grams
from fastclf.kernels.linear.predict import predict
from fastclf.kernels.threads import blocks
from fastclf.models.linear.objective import Objective
from fastclf.models.sources import Batch

MAX_CLUSTER_SUMS = 1 << 23
"""The most sums, clusters times coefficients, for one pass over the rows. More clusters take further passes."""


def _residuals(objective: Objective, coefs: Floats, batch: Batch, design: Design, rows: slice) -> Floats:
    """Return the derivative of each row's loss, ``[score, row]``, before weighting."""
    family = objective.family
    predicted = predict(design, coefs, offsets_for_kernel(batch.offsets), family.form, rows=rows)
    return np.ascontiguousarray(family.residuals(predicted.T, batch.targets[rows]))


def by_row(objective: Objective, coefs: Floats, weights_are_counts: bool) -> Floats:
    """Add up the rows' outer products. A weight counts once if it is a number of rows, and otherwise is squared."""
    n_terms, n_scores = coefs.shape
    pairs = np.column_stack(np.triu_indices(n_scores))

    def of_batch(batch: Batch) -> Floats:
        design = objective.terms.design(batch.table)

        def weigh(rows: slice) -> Weighting:
            residuals = weighted = _residuals(objective, coefs, batch, design, rows)
            if batch.weights is not None:
                weighted = residuals * batch.weights[rows] ** (1 if weights_are_counts else 2)
            return Weighting(residuals, weighted, pairs, np.zeros(len(pairs)), np.ones(residuals.shape[1]))

        return grams(design, weigh, len(pairs), n_terms, len(pairs) * gram_work(design, n_terms))[0]

    lower: Floats = objective.source.fold(of_batch, np.add)
    symmetric = np.where(np.tri(n_terms, dtype=bool), lower, lower.transpose(0, 2, 1))
    products = np.empty((n_terms, n_scores, n_terms, n_scores))
    products[:, pairs[:, 0], :, pairs[:, 1]] = symmetric
    products[:, pairs[:, 1], :, pairs[:, 0]] = symmetric
    return products.reshape(coefs.size, coefs.size)


class _Gradients(NamedTuple):
    """The gradients of some clusters, over some of their rows."""

    clusters: Integers
    sums: Floats
    """``sums[cluster, score, term]``"""


def _added_up(parts: list[_Gradients]) -> _Gradients:
    if len(parts) == 1:
        return parts[0]
    clusters = np.unique(np.concatenate([part.clusters for part in parts]))
    sums = np.zeros((len(clusters), *parts[0].sums.shape[1:]))
    for part in parts:
        sums[clusters.searchsorted(part.clusters)] += part.sums
    return _Gradients(clusters, sums)


def _merged(first: list[_Gradients], second: list[_Gradients]) -> list[_Gradients]:
    """Join two lists. They are added up only once they are large, because that takes a copy of every cluster's sums."""
    parts = first + second
    return [_added_up(parts)] if sum(part.sums.size for part in parts) > 2 * MAX_CLUSTER_SUMS else parts


def _gradients(objective: Objective, coefs: Floats, wanted: slice) -> _Gradients:
    """Return the gradients of the clusters whose numbers lie in a range, in one pass over the rows."""

    def of_batch(batch: Batch) -> list[_Gradients]:
        assert batch.groups is not None
        counts = np.bincount(batch.groups)
        clusters = wanted.start + np.flatnonzero(counts[wanted])
        indices = np.full(len(counts), -1)
        indices[clusters] = np.arange(len(clusters))
        design = objective.terms.design(batch.table)
        residuals = _residuals(objective, coefs, batch, design, slice(None))
        if batch.weights is not None:
            residuals *= batch.weights
        return [_Gradients(clusters, cluster_sums(design, residuals, indices[batch.groups], len(clusters)))]

    return _added_up(objective.source.fold(of_batch, _merged))


def by_cluster(objective: Objective, coefs: Floats) -> tuple[Floats, int]:
    """Add up the clusters' outer products. Return the number of clusters too."""
    n_terms, n_scores = coefs.shape
    last = objective.source.fold(lambda batch: 0 if batch.groups is None else int(batch.groups.max()), max)
    products = np.zeros((coefs.size, coefs.size))
    n_clusters = 0
    for wanted in blocks(last + 1, max(1, MAX_CLUSTER_SUMS // coefs.size)):
        sums = _gradients(objective, coefs, wanted).sums.transpose(0, 2, 1).reshape(-1, n_terms * n_scores)
        products += sums.T @ sums
        n_clusters += len(sums)
    if n_clusters < 2:
        raise DataError("groups has only one value, but clustered standard errors need two or more clusters.")
    return products, n_clusters
