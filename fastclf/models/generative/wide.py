"""The sums of discriminant analysis for a wide table of numbers, as matrix products by BLAS.

From some hundreds of columns on, a class's scatter matrix outgrows the cache. It then pays to gather many of its
rows, and add their products to it at once.
"""

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.threads import blocks, fold_parts, parallel_map
from fastclf.models.sources import Batch

ROWS_PER_PRODUCT = 1024


def wide_cross_products(batch: Batch, shifts: Floats, means: Floats, pooled: bool) -> tuple[Floats, Floats]:
    """Return what `kernels.generative.statistics.cross_products` does, for a batch without categories."""
    n_classes, width = shifts.shape
    labels = batch.targets
    order = np.argsort(labels, kind="stable")

    def of_rows(rows: Integers) -> tuple[Floats, Floats]:
        """Return the sums of each class, and the products of all these rows, which are sorted by class."""
        numbers = batch.table[rows].numbers
        terms = np.ones((len(rows), width + 1))
        np.subtract(np.where(np.isnan(numbers), means, numbers), shifts[labels[rows]], out=terms[:, :width])
        roots = np.ones(len(rows)) if batch.weights is None else np.sqrt(batch.weights[rows])
        terms *= roots[:, None]
        classes, starts = np.unique(labels[rows], return_index=True)
        sums = np.zeros((n_classes, width + 1))
        sums[classes] = np.add.reduceat(terms * roots[:, None], starts)
        terms[:, width] = 0
        return sums, terms.T @ terms

    def merge(totals: tuple[Floats, Floats], more: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return totals[0] + more[0], np.add(totals[1], more[1], out=totals[1])

    groups = [order] if pooled else np.split(order, np.cumsum(np.bincount(labels, minlength=n_classes))[:-1])
    products = np.empty((len(groups), width + 1, width + 1))

    def of_group(j: int) -> Floats:
        parts = [groups[j][rows] for rows in blocks(len(groups[j]), ROWS_PER_PRODUCT)] or [groups[j]]
        sums, products[j] = fold_parts(of_rows, parts, merge, width**2)
        return sums

    return sum(parallel_map(of_group, range(len(groups))), np.zeros((n_classes, width + 1))), products
