"""Statistical inference after a fit: separation, the covariance, the dispersion and the null deviance.

A *root* of the covariance is a matrix F for which F F' is that covariance. A row of F changes units as its coefficient
does, and its norm is the standard error. That keeps the digits that the covariance itself would lose to cancellation.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import xlogy

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.kernels.linear.design import offsets_for_kernel
from fastclf.kernels.linear.predict import predict
from fastclf.models.linear import sandwich
from fastclf.models.linear.families import Softmax
from fastclf.models.linear.hessian import Hessian, HessianShape, full_shape, measure
from fastclf.models.linear.newton import Planner, minimise
from fastclf.models.linear.objective import Objective
from fastclf.models.linear.report import FitReport
from fastclf.models.sources import Batch

SEPARATION_RATIO = 150
"""A standard error this many times the largest coefficient indicates separation. Separated fits end far above it."""

MAX_FLAT_CORRELATION = 0.1
"""Separation affects a coefficient that correlates more than this with a flat direction. It is near either 0 or 1."""

MIN_CLUSTERED_RATIO = 1e-4
"""The residuals of a cluster add up to 0 along any term that only it has. A clustered error below this fraction of the
model-based one is that 0, with rounding, and is no estimate."""


def may_be_separated(objective: Objective, coefs: Floats) -> bool:
    """Tell whether the classes could be separated, which needs an unpenalised fit with extreme scores.

    Every term but a sparse one lies between -1 and 1, so the sum of the coefficients' magnitudes bounds the scores.
    """
    is_extreme = objective.terms.sparse_width > 0 or np.abs(coefs).sum(axis=0).max() > 5
    return objective.family.can_separate and not objective.has_penalty and is_extreme


def _separation_error(objective: Objective, hessian: Hessian) -> float:
    """Return the standard error of a score above which the likelihood counts as flat."""
    largest = max(1, objective.terms.max_score_change(hessian.coefs))
    return SEPARATION_RATIO * largest * (objective.n_rows / objective.weight) ** 0.5


def separated_terms(objective: Objective, hessian: Hessian) -> Booleans:
    """Flag the terms along which the likelihood is flat, because every row that they affect is predicted for certain.

    The gradient cannot show this, for by then it is lost in rounding.
    """
    terms = objective.terms
    variances = 1 / hessian.diagonal
    for indices, root in hessian.factors:
        variances.put(indices, np.square(lapack.dtrtri(root)[0]).sum(axis=1))
    errors = np.sqrt(variances * objective.free) * terms.extents
    is_separated = errors.max(axis=1) > _separation_error(objective, hessian)
    is_separated[terms.constant] &= is_separated.sum() == 1  # the intercept only if nothing else moves
    return is_separated


def with_covariance(objective: Objective, coefs: Floats, information: Hessian, report: FitReport) -> FitReport:
    """Return the report with the dispersion, the covariance and the standard errors, given the Fisher information."""
    family = objective.family
    n_observations = report.n_observations(objective.terms.column_stats, family.name)
    residual_df = n_observations - int(objective.free.sum())
    dispersion = 1.0
    if family.has_dispersion:
        dispersion = pearson(objective, coefs) / residual_df if residual_df > 0 else np.nan
    report = replace(report, dispersion=dispersion, standard_errors=np.full(coefs.shape, np.nan))
    if not objective.free.any() or (residual_df <= 0 and (family.has_dispersion or report.cov_type == "cluster")):
        return report

    [(indices, cholesky)] = information.factors
    root = _by_term(objective, indices, lapack.dtrtri(cholesky)[0])
    has_error = objective.free
    flat_part = root[..., :0]
    if report.separated.any():
        directions = _flat_directions(objective, information, root)
        flat_part = root @ directions
        rows = objective.terms.root_in_input_units(root)
        has_error = has_error & (_norms(rows @ directions) <= MAX_FLAT_CORRELATION * _norms(rows))

    if report.cov_type == "nonrobust":
        root = root * dispersion**0.5
    else:
        # The factors for a small sample are statsmodels'. It applies that of HC1 to least squares alone.
        if report.cov_type == "cluster":
            products, n_clusters = sandwich.by_cluster(objective, coefs)
            report = replace(report, n_clusters=n_clusters)
            products *= n_clusters / (n_clusters - 1) * max(n_observations - 1, 0) / residual_df
        else:
            products = sandwich.by_row(objective, coefs, report.weights_are_counts(family.name))
            products *= n_observations / residual_df if family.is_quadratic else 1
        observed = information if family.has_canonical_link else measure(objective, coefs, full_shape(objective))
        # A separated row has no residual, so the sandwich alone would call its coefficients certain.
        robust_root = np.concatenate([_sandwich_root(objective, observed, products), flat_part], axis=2)
        if report.cov_type == "cluster":
            robust, model_based = (_norms(objective.terms.root_in_input_units(each)) for each in (robust_root, root))
            has_error = has_error & (robust >= MIN_CLUSTERED_RATIO * model_based * dispersion**0.5)
        root = robust_root

    errors = np.where(has_error, _norms(objective.terms.root_in_input_units(root)), np.nan)
    root = objective.terms.with_averages(root.reshape(len(root), -1)).reshape(root.shape)
    return replace(report, standard_errors=errors, covariance_root=root)


def _by_term(objective: Objective, indices: Integers, rows: Floats) -> Floats:
    """Return ``root[term, score, :]``, given the rows of a root for the coefficients at these indices."""
    free = objective.free
    root: Floats = np.zeros((free.size, rows.shape[1]))
    root[indices] = rows
    root = root.reshape(*free.shape, -1)
    if free.shape[1] > 1 and free.any(axis=0).all():
        root[objective.terms.constant] -= root[objective.terms.constant].mean(axis=0)  # only differences count
    return root


def _norms(root: Floats) -> Floats:
    """Return the norm of each row, without overflow or underflow."""
    largest = np.abs(root).max(axis=2, initial=1e-300)
    return largest * np.linalg.norm(root / largest[..., None], axis=2)


def _flat_directions(objective: Objective, information: Hessian, root: Floats) -> Floats:
    """Return orthonormal combinations of a root's columns, along which the likelihood is flat."""
    limit = _separation_error(objective, information)
    root = root * objective.terms.extents[..., None]
    _, errors, directions = np.linalg.svd(root[_norms(root) > limit], full_matrices=False)
    return directions[errors > limit].T


def _sandwich_root(objective: Objective, hessian: Hessian, products: Floats) -> Floats:
    """Return a root of H⁻¹ M H⁻¹, where M is the sum of the gradients' outer products."""
    [(indices, cholesky)] = hessian.factors
    inverse = lapack.dtrtri(cholesky)[0]
    # Pivoting copes with an M of low rank, as from fewer clusters than coefficients.
    lower, pivots, rank, _ = lapack.dpstrf(inverse.T @ products[np.ix_(indices, indices)] @ inverse, lower=True)
    rows = inverse[:, pivots - 1] @ np.tril(lower)[:, :rank] if rank else np.zeros((len(indices), 1))
    return _by_term(objective, indices, rows)


def pearson(objective: Objective, coefs: Floats) -> float:
    """Return the weighted sum of the squared Pearson residuals."""
    family = objective.family

    def add_up(batch: Batch) -> float:
        scores = predict(objective.terms.design(batch.table), coefs, offsets_for_kernel(batch.offsets))
        return batch.total(family.pearson(family.mean(scores[:, 0]), batch.targets))

    return objective.source.fold(add_up, float.__add__)


def null_deviance(objective: Objective) -> float:
    """Return the deviance of the model that has only the intercept and the offsets."""
    has_offsets = objective.source.example_batch.offsets is not None
    if isinstance(objective.family, Softmax) and not has_offsets:  # the class totals suffice, which saves a pass
        totals = objective.target_sums.totals
        fractions = totals / totals.sum() if objective.terms.has_intercept else 1 / len(totals)
        return objective.deviance(-float(xlogy(totals, fractions).sum()))
    free = np.zeros_like(objective.free)
    free[objective.terms.constant] = objective.free[objective.terms.constant]
    null = replace(objective, free=free)
    coefs = null.start()
    if has_offsets:
        coefs = minimise(Planner(null, [HessianShape(0)]), coefs, tol=1e-6, max_iter=200).coefs
    return null.deviance(null.at(coefs).loss)
