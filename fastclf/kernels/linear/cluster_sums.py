"""The gradient of each cluster of rows, from which cluster-robust standard errors are made.

A *term* is a column of the design matrix, and a *score* is a linear predictor (see `kernels.linear.design`).
"""

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.design import Design, Part, dense_terms
from fastclf.kernels.simd import aligned_zeros
from fastclf.kernels.threads import BLOCK_CELLS, blocks, parallel_map, thread_count


def cluster_sums(design: Design, residuals: Floats, clusters: Integers, n_clusters: int) -> Floats:
    """Return ``sums[cluster, score, term]``: the sum of ``residuals[score, row] * term`` over the cluster's rows.

    A row whose cluster is not in ``range(n_clusters)`` is skipped.
    """
    sums = np.zeros((n_clusters, len(residuals), design.n_terms))
    residuals, clusters = kernel_ready(residuals), kernel_ready(clusters.astype(np.int64))

    def add_up(own: slice) -> None:
        _add_up(design, residuals, clusters, own.start, aligned_zeros(design.width), sums[own])

    # Each thread takes whole clusters, and adds their rows in order. So the number of threads changes no sum.
    n_parts = thread_count() if residuals.size * design.width > BLOCK_CELLS else 1
    parallel_map(add_up, blocks(n_clusters, max(1, -(-n_clusters // n_parts))))
    return sums


@kernel
def _add_up(
    design: Design, residuals: Floats, clusters: Integers, first_cluster: int, dense: Floats, sums: Floats
) -> None:
    for row in range(len(clusters)):
        cluster = clusters[row] - first_cluster
        if 0 <= cluster < len(sums):
            dense_terms(design, row, dense)
            for score in range(len(residuals)):
                residual = residuals[score, row]
                own_sums = sums[cluster, score]
                for term in range(design.n_dense):
                    own_sums[term] += residual * dense[term]
                _add_entries(design.sparse, row, residual, own_sums)
                _add_entries(design.levels, row, residual, own_sums)


@inline
def _add_entries(part: Part, row: int, residual: float, sums: Floats) -> None:
    if part.is_empty():
        return
    start, stop = part.span(row)
    for index in range(start, stop):
        term, value = part.entry(row, index)
        sums[term] += residual * value
