"""The diagonal of a Hessian: each term's weighted sum of squares, for every score's weights in one pass."""

from collections.abc import Callable

import numpy as np

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import kernel
from fastclf.kernels.linear.design import Design, Workspace, dense_terms
from fastclf.kernels.linear.gradient import add_strip, sum_over_rows


def weighted_squares(design: Design, weigh: Callable[[slice], Floats], n_scores: int) -> Floats:
    """Return ``Σ weights[score, row] * term²`` as ``[term, score]``. `weigh` gives the weights of a block of rows."""

    def add_up(rows: slice, space: Workspace, dense: Floats, others: Floats) -> float:
        _add_squares(design, rows.start, np.ascontiguousarray(weigh(rows)), space, dense, others)
        return 0.0

    return sum_over_rows(add_up, design, n_scores)[1]


@kernel
def _add_squares(design: Design, start: int, weights: Floats, space: Workspace, dense: Floats, others: Floats) -> None:
    for first in range(0, weights.shape[1], len(space.strip)):
        n_rows = min(len(space.strip), weights.shape[1] - first)
        for i in range(n_rows):
            row = space.strip[i]
            dense_terms(design, start + first + i, row)
            for j in range(len(row)):
                row[j] *= row[j]
        for k in range(len(weights)):
            for i in range(n_rows):
                space.scores[k, i] = weights[k, first + i]
        add_strip(design, start + first, n_rows, space, dense, others, True)
