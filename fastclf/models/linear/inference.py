"""Statistical inference after a fit: separation, standard errors, the dispersion and the null deviance."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fastclf.core.arrays import Booleans, Floats
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.predict import predict
from fastclf.models.linear.hessian import Hessian, HessianShape
from fastclf.models.linear.newton import Planner, minimise
from fastclf.models.linear.objective import Objective
from fastclf.models.sources import Batch

SEPARATION_RATIO = 150
"""A standard error this many times the largest coefficient indicates separation. Separated fits end far above it."""


def may_be_separated(objective: Objective, coefs: Floats) -> bool:
    """Tell whether the classes could be separated, which needs an unpenalised fit with extreme scores.

    Every term but a sparse one lies between -1 and 1, so the sum of the coefficients' magnitudes bounds the scores.
    """
    is_extreme = objective.terms.sparse_width > 0 or np.abs(coefs).sum(axis=0).max() > 5
    return objective.family.can_separate and not objective.has_penalty and is_extreme


def separated_terms(objective: Objective, hessian: Hessian) -> Booleans:
    """Flag the terms along which the likelihood is flat, because every row that they affect is predicted for certain.

    The gradient cannot show this, for by then it is lost in rounding.
    """
    terms = objective.terms
    variances = 1 / hessian.diagonal
    for indices, root in hessian.factors:
        variances.put(indices, np.square(lapack.dtrtri(root)[0]).sum(axis=1))
    errors = np.sqrt(variances * objective.free * objective.weight / objective.n_rows) * terms.extents
    is_separated = errors.max(axis=1) > SEPARATION_RATIO * max(1, terms.max_score_change(hessian.coefs))
    is_separated[terms.constant] &= is_separated.sum() == 1  # the intercept only if nothing else moves
    return is_separated


def standard_errors(objective: Objective, hessian: Hessian) -> Floats:
    """Return the standard errors in the input's units, at a dispersion of 1. A fixed coefficient gets NaN."""
    free = objective.free
    if not free.any():
        return np.full(free.shape, np.nan)
    [(indices, root)] = hessian.factors
    # The covariance is R⁻¹ R⁻ᵀ, so a row of R⁻¹ changes units as its coefficient does, and its norm is the error.
    rows: Floats = np.zeros((free.size, len(indices)))
    rows[indices] = lapack.dtrtri(root)[0]
    rows = rows.reshape(*free.shape, -1)
    if free.shape[1] > 1 and free.any(axis=0).all():
        rows[objective.terms.constant] -= rows[objective.terms.constant].mean(axis=0)  # only differences count
    rows = objective.terms.in_input_units(rows.reshape(len(free), -1)).reshape(rows.shape)
    largest = np.maximum(np.abs(rows).max(axis=2), 1e-300)
    return np.where(free, largest * np.linalg.norm(rows / largest[..., None], axis=2), np.nan)


def pearson(objective: Objective, coefs: Floats) -> float:
    """Return the weighted sum of the squared Pearson residuals."""
    family = objective.family

    def add_up(batch: Batch) -> float:
        scores = predict(objective.terms.design(batch.table), coefs, offsets_for_kernel(batch.offsets))
        return batch.total(family.pearson(family.mean(scores[:, 0]), batch.targets))

    return objective.source.fold(add_up, float.__add__)


def null_deviance(objective: Objective) -> float:
    """Return the deviance of the model that has only the intercept and the offsets."""
    free = np.zeros_like(objective.free)
    free[objective.terms.constant] = objective.free[objective.terms.constant]
    null = replace(objective, free=free)
    coefs = null.start()
    if objective.source.example_batch.offsets is not None:
        coefs = minimise(Planner(null, [HessianShape(0)]), coefs, tol=1e-6, max_iter=200).coefs
    return null.deviance(null.at(coefs).loss)
