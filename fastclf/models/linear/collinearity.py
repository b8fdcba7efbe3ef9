"""Find the collinear terms: the columns of the design matrix that are linear combinations of earlier ones.

Without a penalty, their coefficients are not identifiable.
"""

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.models.linear.hessian import DAMPINGS, cholesky, continuous_terms
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.products import Products, qr_root

MAX_RESIDUAL_FRACTION = 1e-4
"""A column is never collinear if the others leave more than this fraction of its norm, however coarse its dtype."""


def collinear_terms(objective: Objective, sample: Objective | None) -> Integers:
    """Return the indices of the free terms that are linear combinations of the intercept and earlier terms."""
    terms = objective.terms
    order = np.flatnonzero(objective.free.any(axis=1))
    is_interaction = np.zeros(len(terms), bool)
    is_interaction[terms.interaction_terms] = True
    order = order[np.lexsort([order != terms.constant, is_interaction[order]])]  # as in R, main effects are kept first
    if sample is not None and not _possibly_collinear(_gram(sample), order).any():
        return order[:0]  # terms that are independent in a sample are independent in all the rows

    gram = _gram(objective)
    n_continuous = continuous_terms(objective)
    continuous = order[order < n_continuous]
    dependent = order[:0]
    if _possibly_collinear(gram, continuous).any():
        [root] = Products(objective).roots(n_continuous)
        dependent = continuous[_dependent(qr_root(root[:, continuous]), _rounding_norms(objective)[continuous])]
    order = order[~np.isin(order, dependent)]
    # Counts are integers, so a term of counts that looks collinear in the Gram matrix really is.
    is_decided = (order >= n_continuous) | is_interaction[order]
    return np.concatenate([dependent, order[_possibly_collinear(gram, order) & is_decided]])


def _gram(objective: Objective) -> Floats:
    """Return the symmetric Gram matrix of all the terms, weighted by the rows' weights."""
    [lower], _ = Products(objective).grams(len(objective.terms))
    return np.tril(lower) + np.tril(lower, -1).T


def _possibly_collinear(gram: Floats, order: Integers) -> Booleans:
    """Flag the terms that may be collinear, because their Cholesky pivot comes only from the damping.

    Such a pivot shrinks when the damping does, and a real one does not.
    """
    if not len(order):
        return np.zeros(0, bool)
    gram = gram[np.ix_(order, order)]
    diagonal = gram.diagonal().copy()
    loose, tight = (
        cholesky(gram, np.where(diagonal > 0, diagonal, 1), (damping, *DAMPINGS[2:])).diagonal()
        for damping in (1e-10, 1e-11)
    )
    return (diagonal == 0) | (loose**2 > 2 * tight**2)


def _rounding_norms(objective: Objective) -> Floats:
    """Return, for each term, a bound on the norm of the rounding errors from storing its values in their dtype."""
    terms = objective.terms
    moments = terms.column_stats.moments
    precision = np.finfo(objective.source.example_batch.table.numbers.dtype).eps
    rounding = np.zeros(len(terms))
    sizes = np.hypot(moments.mean, moments.std) * terms.factors
    rounding[: terms.constant] = precision * sizes * np.sqrt(objective.weight)
    return rounding


def _dependent(root: Floats, rounding: Floats) -> Booleans:
    """Flag the columns of a QR factor R whose distance from the span of the earlier ones could be mere rounding."""
    norms = np.linalg.norm(root, axis=0)
    rounding = 4 * rounding + 1e-14 * norms  # the second part is the factorisation's own
    dependent = np.zeros(len(root), bool)
    j = 0  # the column's index in `root`, from which dependent columns are deleted
    for column, norm in enumerate(norms):
        if (distance := abs(root[j, j])) <= MAX_RESIDUAL_FRACTION * norm:
            multipliers = np.abs(solve_triangular(root[:j, :j], root[:j, j])) if j else np.zeros(0)
            dependent[column] = distance <= rounding[column] + multipliers @ rounding[:column][~dependent[:column]]
        if dependent[column]:
            root = qr_delete(np.eye(len(root)), root, j, which="col")[1]
        else:
            j += 1
    return dependent
