"""The loss and its gradient, in one pass over the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.design import (
    CACHED_COEFFICIENTS,
    Design,
    Workspace,
    padded_copy,
    padded_scores,
    scatter,
    score_strip,
)
from fastclf.kernels.linear.losses import Loss
from fastclf.kernels.simd import LANES, aligned_zeros, full_row, lane_sum, load_float64, pointer_to, where
from fastclf.kernels.strips import multiply, multiply_vector
from fastclf.kernels.threads import sum_blocks

ONES = np.ones(LANES)

UNCACHED_FACTOR = 5
"""With more coefficients than stay in the cache, a sparse or one-hot term takes about this many times as long."""


class Response(NamedTuple):
    """The target, weight and offsets of each row of a design. `weights` and `offsets` are empty if there are none."""

    targets: Array
    weights: Floats
    offsets: Floats
    """``offsets[score, row]``"""


def pass_work(design: Design, n_scores: int) -> float:
    """Estimate the time that one row takes in `loss_and_gradient`, in units of one number read from memory."""
    dense = design.width * (0.8 + padded_scores(n_scores) / 10)
    entry = (1.5 + n_scores / 4) * (1 if design.n_terms * n_scores < CACHED_COEFFICIENTS else UNCACHED_FACTOR)
    return dense + design.entries_per_row * entry + 2 * n_scores + 2


def sum_over_rows(
    add_up: Callable[[slice, Workspace, Floats, Floats], float], design: Design, n_scores: int
) -> tuple[float, Floats]:
    """Run a kernel on each block of rows. Return the total of its results, and of its sums as ``[term, score]``.

    The kernel adds the dense terms' sums to ``dense[score, term]``, and the rest to ``others[term, score]``, which is a
    vector if there is one score.
    """
    size = design.n_terms * n_scores

    def of_block(rows: slice) -> Floats:
        # The sums and the result share one array, so that `sum_blocks` adds both.
        packed = aligned_zeros(size + LANES + 1)
        by_term = packed[:size].reshape(-1, n_scores)
        dense = aligned_zeros(padded_scores(n_scores), design.width)
        packed[-1] = add_up(rows, Workspace.of(design, n_scores), dense, by_term if n_scores > 1 else packed[:size])
        by_term[: design.n_dense] = dense[:n_scores, : design.n_dense].T
        return packed

    with np.errstate(over="ignore", invalid="ignore"):
        total = sum_blocks(of_block, design.n_rows, pass_work(design, n_scores), size)
    return float(total[-1]), total[:size].reshape(-1, n_scores)


@inline
def add_strip(
    design: Design, first: int, n_rows: int, space: Workspace, dense: Floats, others: Floats, squared: bool
) -> None:
    """Add each row's terms, times its values in ``space.scores``, to the sums of `sum_over_rows`.

    The dense terms are those in ``space.strip``. If `squared`, the other terms are squared.
    """
    if others.ndim == 1:
        multiply_vector(dense[0], space.scores[0], space.strip, n_rows)
    else:
        multiply(dense, space.scores.T, space.strip, n_rows, others.shape[1], dense.shape[1])
    scatter(design.sparse, others, first, n_rows, space.scratch, space.scores, squared)
    scatter(design.levels, others, first, n_rows, space.scratch, space.scores, squared)


def loss_and_gradient(loss: Loss, design: Design, response: Response, coefs: Floats) -> tuple[float, Floats]:
    """Return the weighted sum of the rows' losses, and its gradient with respect to the coefficients."""
    padded = padded_copy(coefs)

    def add_up(rows: slice, space: Workspace, dense: Floats, others: Floats) -> float:
        return _add_up(loss, design, response, padded, rows.start, rows.stop, space, dense, others)

    return sum_over_rows(add_up, design, coefs.shape[1])


@kernel
def _add_up(
    loss: Loss,
    design: Design,
    response: Response,
    coefs: Floats,
    start: int,
    stop: int,
    space: Workspace,
    dense: Floats,
    others: Floats,
) -> float:
    """Return the loss of a range of rows, and accumulate its gradient in `dense` and `others`."""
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
        add_strip(design, first, n_rows, space, dense, others, False)
    return lane_sum(total)
