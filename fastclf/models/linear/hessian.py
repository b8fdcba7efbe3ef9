"""The objective's Hessian, full or partial, factored so that it can turn a gradient into a Newton step.

A *term* is a column of the design matrix, and a *score* is a linear predictor, of which softmax has one per class. A
*root* of a matrix is an upper triangular R for which R'R is that matrix.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import FitError
from fastclf.kernels.linear.design import Design
from fastclf.kernels.linear.gradient import pass_work
from fastclf.kernels.linear.gram import gram_work
from fastclf.kernels.threads import parallel_map
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.products import CRUDE_ROWS_PER_TERM, Products, qr_root

MAX_DENSE = 8_000
"""The most coefficients in one dense Hessian, which then takes 512 MB."""

MAX_DENSE_BY_DEFAULT = 4_000
"""The lower limit that applies if the user has asked for neither irls nor inference."""

DAMPINGS = 1e-13, 1e-10, 1e-7, 1e-4, 1.0
"""The fractions of the diagonal that are added in turn, until a singular matrix can be factored."""

MIN_RECIPROCAL_CONDITION = 1e-5
"""Below this reciprocal condition number of R, normal equations keep under six digits, and QR takes over."""

NARROW_SPARSE = 64
"""A sparse block up to this wide probably holds measurements, which can be ill-conditioned, rather than counts."""

DIAGONAL_PASSES = 2
"""The cost of the diagonal alone: one pass for the probabilities, and one for the sums."""

CALL_WORK = 300_000
"""The Python overhead of one pass over the rows, in the units of `pass_work`."""


class HessianShape(NamedTuple):
    """The part of the Hessian that is kept: the diagonal, and the block of the first `size` terms."""

    size: int
    coupled: bool = False
    """Whether the blocks between different classes are kept too."""


class CholeskyBlock(NamedTuple):
    """The Cholesky factor of one diagonal block of the Hessian."""

    indices: Integers
    """The block's coefficients, all free, as indices into ``coefs.ravel()``."""
    root: Floats
    """The upper triangular R for which R'R is the block."""


@dataclass(frozen=True, eq=False)
class Hessian:
    """The Hessian or an approximation to it: factored blocks, and the diagonal for the other coefficients."""

    coefs: Floats
    """The coefficients at which it was computed."""
    diagonal: Floats
    """The diagonal, which is positive and shaped like the coefficients."""
    factors: list[CholeskyBlock]
    is_full: bool
    """Whether no block is left out, and it is more than a crude estimate."""
    is_exact: bool
    """Whether it is full, comes from every row, and has an unaltered diagonal."""

    def solve(self, gradient: Floats) -> Floats:
        """Return the inverse of the Hessian times the gradient."""
        solution = gradient / self.diagonal
        for indices, root in self.factors:
            solution.put(indices, blas.dtrsv(root, blas.dtrsv(root, gradient.take(indices), trans=1)))
        return solution


def full_shape(objective: Objective) -> HessianShape:
    """Return the shape that keeps all of the Hessian."""
    return HessianShape(len(objective.terms), coupled=objective.family.n_scores > 1)


def fits_in_memory(objective: Objective, shape: HessianShape, max_coefficients: int = MAX_DENSE) -> bool:
    n_scores = objective.family.n_scores
    return shape.size**2 * (n_scores**2 if shape.coupled else n_scores) <= max_coefficients**2


def candidate_shapes(objective: Objective, with_full: bool = True) -> list[HessianShape]:
    """Return the shapes worth choosing from, largest first. An L1 penalty can use only the full one or the diagonal."""
    shapes = [full_shape(objective)] if with_full else []
    if not objective.has_lasso:
        if with_full:
            shapes.append(HessianShape(len(objective.terms)))
        if objective.terms.n_dense > 1:
            shapes.append(HessianShape(objective.terms.n_dense))
    shapes.append(HessianShape(0))
    return [shape for shape in dict.fromkeys(shapes) if fits_in_memory(objective, shape, MAX_DENSE_BY_DEFAULT)]


def cost(objective: Objective, design: Design, shape: HessianShape, rows_per_term: float) -> float:
    """Estimate the time to compute and factor a Hessian, in passes over the rows.

    The estimate comes from sizes and not from a clock, so that fits are reproducible.
    """
    if shape.size == 0:
        return DIAGONAL_PASSES
    n_scores = objective.family.n_scores
    n_rows = objective.n_rows
    products = Products(objective, np.empty(objective.free.shape), shape.coupled)
    one_pass = n_rows * pass_work(design, n_scores)
    n_weights = n_scores * max(1, (n_scores - 1) / 2) if shape.coupled else n_scores
    side, count = (shape.size * n_scores, 1) if shape.coupled else (shape.size, n_scores)
    multiplying = products.rows_taken(shape.size, rows_per_term) * gram_work(design, shape.size)
    factoring = count * side**2 * (side / 60 + 12)
    return 1 + (n_rows * n_weights + multiplying + factoring) / (one_pass + CALL_WORK)


def continuous_terms(objective: Objective) -> int:
    """Return the number of terms before those that hold counts, whose products are exact or nearly so."""
    terms = objective.terms
    return terms.first_level if terms.sparse_width <= NARROW_SPARSE else terms.n_dense


def refuse_overflow(diagonal: Floats) -> None:
    if not np.isfinite(diagonal).all():
        raise FitError("The Hessian of the loss overflowed. Divide the largest numbers by a constant.")


def measure(
    objective: Objective,
    coefs: Floats,
    shape: HessianShape,
    rows_per_term: float = np.inf,
    expected: bool = False,
    floor: Floats | float = 0.0,
) -> Hessian:
    """Compute and factor the Hessian at `coefs`: exactly, or from about `rows_per_term` rows for each term.

    With `expected`, use the Fisher information. Diagonal entries below `floor` are raised to it.
    """
    n_terms, n_scores = coefs.shape
    products = Products(objective, coefs, coupled=shape.coupled, expected=expected)
    grams, squares = products.grams(shape.size, rows_per_term)
    refuse_overflow(squares)
    is_joint = shape.coupled and n_scores > 1
    # incidence[score, m] is 1 or -1 if Gram matrix m contributes to the score's block, and otherwise 0.
    incidence = np.eye(n_scores)[:, products.pairs[:, 0]] - is_joint * np.eye(n_scores)[:, products.pairs[:, 1]]
    diagonal = (np.abs(incidence) @ squares).T + objective.penalty.ridge
    is_raised = bool((diagonal < floor).any())
    diagonal = np.maximum(diagonal, np.maximum(floor, 1e-200))
    is_full = shape.size == n_terms and (is_joint or n_scores == 1) and rows_per_term > CRUDE_ROWS_PER_TERM
    is_exact = is_full and rows_per_term == np.inf and not is_raised

    free = objective.free[: shape.size]
    indices = [n_scores * np.flatnonzero(free[:, k]) + k for k in range(n_scores)]
    # With no penalty, collinear terms are gone and no direction is flat. Damping would cost digits.
    dampings = (0, *DAMPINGS) if is_exact and not objective.has_penalty else DAMPINGS

    def factor(block: Integers, matrix: Floats) -> CholeskyBlock:
        return CholeskyBlock(block, cholesky(matrix, diagonal.take(block), dampings))

    def factor_score(k: int) -> CholeskyBlock:
        is_free = free[:, k]
        return factor(indices[k], grams[k] if is_free.all() else grams[k][np.ix_(is_free, is_free)])

    if is_joint and free.any():
        joint = _softmax_hessian(grams, products.pairs, np.flatnonzero(free.any(axis=1)), indices)
        factors = [factor(np.concatenate(indices), joint)]
    else:
        factors = parallel_map(factor_score, np.flatnonzero(free.any(axis=0)).tolist())

    if is_exact and factors and not objective.has_lasso:
        [(block, root)] = factors
        first_score = block[block % n_scores == block[0] % n_scores]
        n_leading = np.count_nonzero(first_score // n_scores < continuous_terms(objective))
        if n_leading and is_ill_conditioned(root[:n_leading, :n_leading]):
            factors = [CholeskyBlock(block, _root_by_qr(products, incidence, block, diagonal))]
    return Hessian(coefs, diagonal, factors, is_full, is_exact)


def _softmax_hessian(grams: Floats, pairs: Integers, terms: Integers, indices: list[Integers]) -> Floats:
    """Assemble the lower triangle of a softmax Hessian, ordered by class, from the Gram matrices of class pairs."""
    if len(terms) < grams.shape[1]:
        grams = grams.take(terms, axis=1).take(terms, axis=2)
    grams = np.where(np.tri(len(terms), dtype=bool), grams, grams.transpose(0, 2, 1))
    blocks = np.zeros((len(indices), len(terms), len(indices), len(terms)))
    blocks[pairs[:, 1], :, pairs[:, 0]] = -grams
    classes = np.arange(len(indices))
    blocks[classes, :, classes] = np.tensordot((pairs == classes[:, None, None]).any(axis=2), grams, 1)
    kept = np.flatnonzero([len(block) for block in indices])
    if len(kept) < len(indices):
        blocks = blocks.take(kept, axis=0).take(kept, axis=2)
    return blocks.reshape(len(kept) * len(terms), len(kept) * len(terms))


def cholesky(lower: Floats, diagonal: Floats, dampings: tuple[float, ...] = DAMPINGS) -> Floats:
    """Return the Cholesky factor R of a matrix, given its lower triangle and its diagonal.

    Each damping is tried in turn, which overwrites the diagonal of `lower`. If all fail, only the diagonal is factored.
    """
    for damping in dampings:
        np.fill_diagonal(lower, diagonal * (1 + damping))
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(lower).T  # unlike SciPy's, it lets other threads run
    return np.diag(np.sqrt(diagonal))


def is_ill_conditioned(root: Floats) -> bool:
    return lapack.dtrcon(root / np.linalg.norm(root, axis=0))[0] < MIN_RECIPROCAL_CONDITION


def _root_by_qr(products: Products, incidence: Floats, indices: Integers, diagonal: Floats) -> Floats:
    """Return the root of the Hessian by QR of the weighted rows, which keeps the digits that Cholesky would lose."""
    n_terms, n_scores = diagonal.shape
    ridge = products.objective.penalty.ridge
    terms, scores = np.divmod(indices, n_scores)
    # Flat directions need some damping, or rounding in the gradient would send the step far along them.
    damping = 1e-20 if ridge.any() else 1e-30
    root = np.diag(np.sqrt(ridge[terms, 0] + damping * diagonal.take(indices)))
    pieces = [part[:, terms] * signs[scores] for part, signs in zip(products.roots(n_terms), incidence.T, strict=True)]
    for first in range(0, len(pieces), 2 * n_scores):
        root = qr_root(np.vstack([*pieces[first : first + 2 * n_scores], root]))
    return np.asfortranarray(root)
