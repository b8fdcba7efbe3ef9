"""Find the terms that earlier ones add up to. Without a penalty, their coefficients have no one value."""

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.models.linear.hessian import DAMPINGS, cholesky, continuous_terms
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.products import Products, triangle

DOUBT = 1e-4
"""A column is never collinear if the others leave this share of it, however coarse its type."""


def collinear_terms(objective: Objective, sample: Objective | None) -> Integers:
    terms = objective.terms
    order = np.flatnonzero(objective.free.any(axis=1))
    order = order[np.argsort(order != terms.constant, kind="stable")]
    if sample is not None and not _suspects(_gram(sample), order).any():
        return order[:0]  # what is independent in some rows is so in all

    gram, n_continuous = _gram(objective), continuous_terms(objective)
    continuous, dependent = order[order < n_continuous], order[:0]
    if _suspects(gram, continuous).any():
        [root] = Products(objective).roots(n_continuous)
        dependent = continuous[_dependent(triangle(root[:, continuous]), _rounding(objective)[continuous])]
    order = order[~np.isin(order, dependent)]
    # Counts are whole, so one that the Gram matrix cannot tell from the others is truly their sum.
    return np.concatenate([dependent, order[_suspects(gram, order) & (order >= n_continuous)]])


def _gram(objective: Objective) -> Floats:
    [lower], _ = Products(objective).grams(len(objective.terms))
    return np.tril(lower) + np.tril(lower, -1).T


def _suspects(gram: Floats, order: Integers) -> Booleans:
    """The terms whose Cholesky pivot is only the damping: it shrinks with that, where a real one would not."""
    if not len(order):
        return np.zeros(0, bool)
    gram = gram[np.ix_(order, order)]
    diagonal = gram.diagonal().copy()
    loose, tight = (
        cholesky(gram, np.where(diagonal > 0, diagonal, 1), (damping, *DAMPINGS[2:])).diagonal()
        for damping in (1e-10, 1e-11)
    )
    return (diagonal == 0) | (loose**2 > 2 * tight**2)


def _rounding(objective: Objective) -> Floats:
    """For each term, the norm over the rows of what storing its values may have changed."""
    terms, moments = objective.terms, objective.terms.column_stats.moments
    precision = np.finfo(objective.source.specimen.table.numbers.dtype).eps
    rounding = np.zeros(len(terms))
    sizes = np.hypot(moments.mean, moments.deviation) * terms.factors
    rounding[: terms.constant] = precision * sizes * np.sqrt(objective.weight)
    return rounding


def _dependent(root: Floats, rounding: Floats) -> Booleans:
    """The columns of R whose distance from the earlier ones is within what rounding could have caused."""
    norms = np.linalg.norm(root, axis=0)
    rounding = 4 * rounding + 1e-14 * norms  # the second part is the factorisation's own
    dependent, j = np.zeros(len(root), bool), 0
    for column, norm in enumerate(norms):
        if (distance := abs(root[j, j])) <= DOUBT * norm:
            shares = np.abs(solve_triangular(root[:j, :j], root[:j, j])) if j else np.zeros(0)
            dependent[column] = distance <= rounding[column] + shares @ rounding[:column][~dependent[:column]]
        if dependent[column]:
            root = qr_delete(np.eye(len(root)), root, j, which="col")[1]
        else:
            j += 1
    return dependent
