"""Measure how far a fitted linear model is from its optimum, independently and in plain NumPy."""

import numpy as np
from scipy.special import expit, softmax


def distance(model, X, y, weights=None):
    """Return the largest mean gradient in standardised units, and the largest error in standard errors.

    The model must have an intercept and no L1 penalty. X is the matrix that its `coef_` multiplies.
    """
    weights = np.ones(len(X)) if weights is None else weights
    coefs = np.atleast_2d(model.coef_)
    scores = X @ coefs.T + model.intercept_
    family = getattr(model, "family", "softmax" if len(coefs) > 1 else "binomial")
    target = (y[:, None] == model.classes_)[:, -len(coefs) :] if hasattr(model, "classes_") else y[:, None]
    inverse_links = {"binomial": expit, "softmax": lambda s: softmax(s, axis=1), "gaussian": np.copy}
    means = inverse_links.get(family, np.exp)(scores)
    residuals = 1 - target / means if family == "gamma" else means - target

    deviations = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    Z = np.column_stack([(X - X.mean(axis=0)) / deviations, np.ones(len(X))])
    ridge = np.r_[np.ones(len(deviations)) if model.scale else deviations**-2, 0] / model.C
    gradient = (residuals * weights[:, None]).T @ Z + ridge * np.column_stack([coefs * deviations, model.intercept_])

    def second_derivative(a, b):
        if family in ("binomial", "softmax"):
            return means[:, a] * ((a == b) - means[:, b])
        return means[:, 0] if family == "poisson" else 1.0

    free = range(len(coefs) - (family == "softmax" and np.isinf(model.C)))
    hessian = np.block(
        [[(Z.T * (weights * second_derivative(a, b))) @ Z + (a == b) * np.diag(ridge) for b in free] for a in free]
    )
    size = np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    covariance = np.linalg.pinv(hessian / size, 1e-13, hermitian=True) / size
    dispersion = np.average(residuals[:, 0] ** 2, weights=weights) if family in ("gaussian", "gamma") else 1
    errors = covariance @ gradient[: len(free)].ravel() / np.sqrt(covariance.diagonal() * dispersion)
    return np.abs(gradient).max() / weights.sum(), np.abs(errors).max()


def assert_optimal(model, X, y, weights=None):
    gradient, error = distance(model, X, y, weights)
    assert gradient < 1e-6
    assert error < 1e-3
