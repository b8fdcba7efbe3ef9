"""What can be said of a fit once it has ended: separation, standard errors, dispersion, the null deviance."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fastclf.core.arrays import Booleans, Floats
from fastclf.kernels.linear.predict import predict
from fastclf.models.linear.hessian import Hessian, Shape
from fastclf.models.linear.newton import Planner, minimise
from fastclf.models.linear.objective import Objective, offsets_for_kernel
from fastclf.models.sources import Batch

RUNAWAY = 150
"""A standard error this many times the largest coefficient. Under separation the solver ends far beyond it."""


def may_be_separated(objective: Objective, coefs: Floats) -> bool:
    """False if no score can be extreme: every term but a sparse one lies between -1 and 1."""
    is_extreme = objective.terms.sparse_width > 0 or np.abs(coefs).sum(axis=0).max() > 5
    return objective.family.can_separate and not objective.has_penalty and is_extreme


def runaway_terms(objective: Objective, curvature: Hessian) -> Booleans:
    """The terms along which the likelihood has gone flat, because every row that they bear on is certain.

    The gradient cannot show this, for by then it is lost in rounding.
    """
    terms, variances = objective.terms, 1 / curvature.diagonal
    for places, root in curvature.factors:
        variances.put(places, np.square(lapack.dtrtri(root)[0]).sum(axis=1))
    errors = np.sqrt(variances * objective.free * objective.weight / objective.n_rows) * terms.extents
    named = errors.max(axis=1) > RUNAWAY * max(1, terms.reach(curvature.coefs))
    named[terms.constant] &= named.sum() == 1  # the intercept only if nothing else moves
    return named


def standard_errors(objective: Objective, curvature: Hessian) -> Floats:
    """Of the coefficients in the input's units, at a dispersion of 1. NaN for one that was not free."""
    free = objective.free
    if not free.any():
        return np.full(free.shape, np.nan)
    [(places, root)] = curvature.factors
    # The covariance is R⁻¹ R⁻ᵀ, so a row of R⁻¹ changes units as its coefficient does, and its norm is the error.
    rows: Floats = np.zeros((free.size, len(places)))
    rows[places] = lapack.dtrtri(root)[0]
    rows = rows.reshape(*free.shape, -1)
    if free.shape[1] > 1 and free.any(axis=0).all():
        rows[objective.terms.constant] -= rows[objective.terms.constant].mean(axis=0)  # only differences count
    rows = objective.terms.in_input_units(rows.reshape(len(free), -1)).reshape(rows.shape)
    largest = np.maximum(np.abs(rows).max(axis=2), 1e-300)
    return np.where(free, largest * np.linalg.norm(rows / largest[..., None], axis=2), np.nan)


def pearson(objective: Objective, coefs: Floats) -> float:
    """The sum of the squared Pearson residuals."""
    family = objective.family

    def add_up(batch: Batch) -> float:
        scores = predict(objective.terms.design(batch.table), coefs, offsets_for_kernel(batch.offsets))
        return batch.total(family.pearson(family.mean(scores[:, 0]), batch.targets))

    return objective.source.fold(add_up, float.__add__)


def null_deviance(objective: Objective) -> float:
    """The deviance with the intercept and the offsets alone."""
    free = np.zeros_like(objective.free)
    free[objective.terms.constant] = objective.free[objective.terms.constant]
    null = replace(objective, free=free)
    coefs = null.start()
    if objective.source.specimen.offsets is not None:
        coefs = minimise(Planner(null, [Shape(0)]), coefs, 1e-6, 200).coefs
    return null.deviance(null.at(coefs).loss)
