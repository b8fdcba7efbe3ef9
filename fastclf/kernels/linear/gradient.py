"""The loss and its gradient, in one pass over the rows."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.kernels.compiler import kernel
from fastclf.kernels.linear.design import Design, Workspace, padded_copy, padded_scores, scatter, score_strip
from fastclf.kernels.linear.losses import Loss
from fastclf.kernels.simd import LANES, aligned_zeros, full_row, lane_sum, load_float64, pointer_to, where
from fastclf.kernels.strips import multiply, multiply_vector
from fastclf.kernels.threads import sum_blocks

ONES = np.ones(LANES)


class Response(NamedTuple):
    """The target, weight and offsets of each row of a design. `weights` and `offsets` are empty if there are none."""

    targets: Array
    weights: Floats
    offsets: Floats
    """``offsets[score, row]``"""


def pass_work(design: Design, n_scores: int) -> float:
    """Estimate the time that one row takes in `loss_and_gradient`, in units of one number read from memory."""
    dense = design.width * (0.8 + padded_scores(n_scores) / 10)
    return dense + design.entries_per_row * (1.5 + n_scores / 4) + 2 * n_scores + 2


def loss_and_gradient(loss: Loss, design: Design, response: Response, coefs: Floats) -> tuple[float, Floats]:
    """Return the weighted sum of the rows' losses, and its gradient with respect to the coefficients."""
    n_scores = coefs.shape[1]
    coefs = padded_copy(coefs)

    def add_up(rows: slice) -> Floats:
        # The loss and the gradient share one array, so that `sum_blocks` adds both.
        packed = np.zeros(1 + coefs.size + LANES)
        gradient = packed[1 : 1 + coefs.size].reshape(coefs.shape)
        space = Workspace.of(design, n_scores)
        dense_gradient = aligned_zeros(padded_scores(n_scores), design.width)
        packed[0] = _add_up(loss, design, response, coefs, rows.start, rows.stop, space, dense_gradient, gradient)
        gradient.reshape(-1, n_scores)[: design.n_dense] = dense_gradient[:n_scores, : design.n_dense].T
        return packed

    with np.errstate(over="ignore", invalid="ignore"):
        total = sum_blocks(add_up, design.n_rows, pass_work(design, n_scores), coefs.size)
    return float(total[0]), total[1 : 1 + coefs.size].reshape(-1, n_scores)


@kernel
def _add_up(
    loss: Loss,
    design: Design,
    response: Response,
    coefs: Floats,
    start: int,
    stop: int,
    space: Workspace,
    dense_gradient: Floats,
    gradient: Floats,
) -> float:
    """Return the loss of a range of rows, and accumulate its gradient.

    The dense terms' part goes to ``dense_gradient[score, term]``, and the rest to ``gradient[term, score]``.
    """
    total = full_row(0.0)
    scores = space.scores
    for first in range(start, stop, len(space.strip)):
        n_rows = min(len(space.strip), stop - first)
        score_strip(design, coefs, response.offsets, first, n_rows, space, scores)
        for i in range(0, n_rows, LANES):
            y = load_float64(pointer_to(response.targets, first + i), n_rows - i)
            weights = pointer_to(response.weights, first + i) if len(response.weights) else ONES
            weight = load_float64(weights, n_rows - i)
            total += where(weight > 0.0, weight * loss.respond(scores, i, y, weight), 0.0)
        if coefs.ndim == 1:
            multiply_vector(dense_gradient[0], scores[0], space.strip, n_rows)
        else:
            multiply(dense_gradient, scores.T, space.strip, n_rows, coefs.shape[1], dense_gradient.shape[1])
        scatter(design.sparse, gradient, first, n_rows, space.scratch, scores)
        scatter(design.levels, gradient, first, n_rows, space.scratch, scores)
    return lane_sum(total)
