"""The objective's Hessian, whole or in part, factored so that it can turn a gradient into a step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fastclf.core.arrays import Floats, Integers
from fastclf.errors import FitError
from fastclf.kernels.linear.design import Design
from fastclf.kernels.linear.gradient import pass_work
from fastclf.kernels.linear.gram import gram_work
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.products import Products, triangle

MAX_DENSE = 8_000
"""Coefficients in one dense Hessian, which then takes 512 MB."""

MAX_UNASKED = 4_000
"""The same, where the user has asked for neither irls nor inference."""

DAMPINGS = 1e-13, 1e-10, 1e-7, 1e-4, 1.0
"""Shares of the diagonal that are added in turn, until a matrix with flat directions can be factored."""

POOR_CONDITION = 1e-5
"""Below this reciprocal condition number of R, normal equations keep under six digits, and QR takes over."""

NARROW_SPARSE = 64
"""A sparse block this narrow is probably measurements, which can be ill-conditioned, and not counts."""

CALL_WORK = 300_000
"""Python's share of a pass, in the units of `pass_work`."""


class Shape(NamedTuple):
    """Which of the Hessian is kept: its diagonal, and all among the first `size` terms."""

    size: int
    coupled: bool = False
    """Whether what joins one class to another is kept too."""


class Factor(NamedTuple):
    places: Integers
    """Some free coefficients, as indices into ``coefs.ravel()``."""
    root: Floats
    """Upper triangular: R'R is their Hessian."""


@dataclass(frozen=True, eq=False)
class Hessian:
    coefs: Floats
    """Where it was measured."""
    diagonal: Floats
    """Shaped like the coefficients, and positive."""
    factors: list[Factor]
    is_whole: bool
    is_exact: bool
    """Whole, and from every row."""

    def solve(self, gradient: Floats) -> Floats:
        solution = gradient / self.diagonal
        for places, root in self.factors:
            solution.put(places, blas.dtrsv(root, blas.dtrsv(root, gradient.take(places), trans=1)))
        return solution


def whole(objective: Objective) -> Shape:
    return Shape(len(objective.terms), coupled=objective.family.n_scores > 1)


def fits_in_memory(objective: Objective, shape: Shape, most: int = MAX_DENSE) -> bool:
    n_scores = objective.family.n_scores
    return shape.size**2 * (n_scores**2 if shape.coupled else n_scores) <= most**2


def ladder(objective: Objective, with_whole: bool = True) -> list[Shape]:
    """The shapes that are worth choosing from, richest first. A lasso can use only the whole or the diagonal."""
    n_terms, n_dense = len(objective.terms), objective.terms.n_dense
    parts = [] if objective.has_lasso else [Shape(n_terms)] * with_whole + [Shape(n_dense)] * (n_dense > 1)
    shapes = dict.fromkeys([whole(objective)] * with_whole + parts + [Shape(0)])
    return [shape for shape in shapes if fits_in_memory(objective, shape, MAX_UNASKED)]


def cost(objective: Objective, design: Design, shape: Shape, rows_per_term: float) -> float:
    """The time to build a curvature, in passes over the rows. It comes from shapes, so that fits repeat."""
    n_scores, n_rows = objective.family.n_scores, objective.n_rows
    products, one_pass = (
        Products(objective, np.empty(objective.free.shape), shape.coupled),
        n_rows * pass_work(design, n_scores),
    )
    n_weights = n_scores * max(1, (n_scores - 1) / 2) if shape.coupled else n_scores
    side, count = (shape.size * n_scores, 1) if shape.coupled else (shape.size, n_scores)
    multiplying = products.rows_taken(shape.size, rows_per_term) * gram_work(design, shape.size)
    factoring = count * side**2 * (side / 60 + 12)
    return 1 + (n_rows * n_weights + multiplying + factoring) / (one_pass + CALL_WORK)


def continuous_terms(objective: Objective) -> int:
    """How many terms come before those that are counts, whose products are exact or nearly so."""
    terms = objective.terms
    return terms.first_level if terms.sparse_width <= NARROW_SPARSE else terms.n_dense


def measure(
    objective: Objective,
    coefs: Floats,
    shape: Shape,
    rows_per_term: float = np.inf,
    expected: bool = False,
    least: Floats | float = 0.0,
) -> Hessian:
    """The curvature at some coefficients: exact, or from about `rows_per_term` rows for each term.

    Its diagonal is raised to `least`.
    """
    products, (n_terms, n_scores) = Products(objective, coefs, shape.coupled, expected), coefs.shape
    grams, squares = products.grams(shape.size, rows_per_term)
    if not np.isfinite(squares).all():
        raise FitError("The Hessian of the loss overflowed. Divide the largest numbers by a constant.")
    is_joint = shape.coupled and n_scores > 1
    # members[score, weight] is 1 or -1 where the weight bears on the score.
    members = np.eye(n_scores)[:, products.pairs[:, 0]] - is_joint * np.eye(n_scores)[:, products.pairs[:, 1]]
    diagonal = (np.abs(members) @ squares).T + objective.penalty.ridge
    is_raised, diagonal = bool((diagonal < least).any()), np.maximum(diagonal, np.maximum(least, 1e-200))
    is_whole = shape.size == n_terms and (is_joint or n_scores == 1)
    is_exact = is_whole and rows_per_term == np.inf and not is_raised

    free = objective.free[: shape.size]
    places = [n_scores * np.flatnonzero(free[:, k]) + k for k in range(n_scores)]
    if is_joint:
        matrices = [(np.concatenate(places), _joint(grams, products.pairs, np.flatnonzero(free.any(axis=1)), places))]
    else:
        matrices = [
            (own, gram[np.ix_(own // n_scores, own // n_scores)]) for own, gram in zip(places, grams, strict=True)
        ]
    # With no penalty, collinear terms are gone and no direction is flat. Damping would cost digits.
    dampings = (0, *DAMPINGS) if is_exact and not objective.has_penalty else DAMPINGS
    factors = [Factor(own, cholesky(matrix, diagonal.take(own), dampings)) for own, matrix in matrices if len(own)]

    if is_exact and factors and not objective.has_lasso:
        [(own, root)] = factors
        first_score = own[own % n_scores == own[0] % n_scores]
        n_leading = np.count_nonzero(first_score // n_scores < continuous_terms(objective))
        if n_leading and is_ill_conditioned(root[:n_leading, :n_leading]):
            factors = [Factor(own, _by_qr(products, members, own, diagonal))]
    return Hessian(coefs, diagonal, factors, is_whole, is_exact)


def _joint(grams: Floats, pairs: Integers, terms: Integers, places: list[Integers]) -> Floats:
    """The lower triangle of a softmax Hessian, class by class, from the Gram matrices of the pairs."""
    if len(terms) < grams.shape[1]:
        grams = grams.take(terms, axis=1).take(terms, axis=2)
    grams = np.where(np.tri(len(terms), dtype=bool), grams, grams.transpose(0, 2, 1))
    blocks = np.zeros((len(places), len(terms), len(places), len(terms)))
    blocks[pairs[:, 1], :, pairs[:, 0]] = -grams
    classes = np.arange(len(places))
    blocks[classes, :, classes] = np.tensordot((pairs == classes[:, None, None]).any(axis=2), grams, 1)
    kept = np.flatnonzero([len(own) for own in places])
    if len(kept) < len(places):
        blocks = blocks.take(kept, axis=0).take(kept, axis=2)
    return blocks.reshape(len(kept) * len(terms), len(kept) * len(terms))


def cholesky(lower: Floats, diagonal: Floats, dampings: tuple[float, ...] = DAMPINGS) -> Floats:
    """R, from a matrix's lower triangle with this diagonal."""
    for damping in dampings:
        np.fill_diagonal(lower, diagonal * (1 + damping))
        root, failed = lapack.dpotrf(lower.T)
        if not failed:
            return root
    return np.diag(np.sqrt(diagonal))


def is_ill_conditioned(root: Floats) -> bool:
    return lapack.dtrcon(root / np.linalg.norm(root, axis=0))[0] < POOR_CONDITION


def _by_qr(products: Products, members: Floats, places: Integers, diagonal: Floats) -> Floats:
    (n_terms, n_scores), ridge = diagonal.shape, products.objective.penalty.ridge
    terms, scores = np.divmod(places, n_scores)
    # Flat directions need some curvature, or rounding in the gradient would send the step far along them.
    damping = 1e-20 if ridge.any() else 1e-30
    root = np.diag(np.sqrt(ridge[terms, 0] + damping * diagonal.take(places)))
    pieces = [part[:, terms] * signs[scores] for part, signs in zip(products.roots(n_terms), members.T, strict=True)]
    for first in range(0, len(pieces), 2 * n_scores):
        root = triangle(np.vstack([*pieces[first : first + 2 * n_scores], root]))
    return np.asfortranarray(root)
