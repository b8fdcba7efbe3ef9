"""Fit a logistic or softmax regression. Peers run at their defaults unless a workload says otherwise."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax
from sklearn import linear_model

from bench.workload import Contender, Workload
from fastclf import LogisticRegression
from fastclf.kernels.threads import thread_count


@dataclass(frozen=True)
class Problem:
    X: Any
    y: np.ndarray
    C: float = 1
    l1_ratio: float = 0
    """0 for the L2 penalty, or 1 for the L1 penalty."""

    @property
    def nbytes(self):
        if sparse.issparse(self.X):
            return self.X.data.nbytes + self.X.indices.nbytes + self.X.indptr.nbytes
        return int(self.X.memory_usage().sum()) if isinstance(self.X, pd.DataFrame) else self.X.nbytes

    @cached_property
    def matrix(self):
        """The design matrix, with the categorical columns one-hot encoded."""
        if not isinstance(self.X, pd.DataFrame):
            return self.X.astype(np.float64, copy=False)
        rows, ones = np.arange(len(self.X)), np.ones(len(self.X))
        levels = [sparse.csr_array((ones, (rows, c.cat.codes))) for _, c in self.X.select_dtypes("category").items()]
        return sparse.hstack([self.X.select_dtypes("number").to_numpy(), *levels], "csr")


def correlated(rng, n_rows, n_columns):
    X = rng.standard_normal((n_rows, n_columns))
    for j in range(1, n_columns):
        X[:, j] = 0.7 * X[:, j - 1] + np.sqrt(1 - 0.7**2) * X[:, j]
    return X


def draw_labels(rng, log_odds):
    return (log_odds + rng.logistic(size=len(log_odds)) > 0).astype(int)


def binary():
    rng = np.random.default_rng(0)
    X = correlated(rng, 1_000_000, 50)
    return Problem(X, draw_labels(rng, X @ rng.normal(0, 0.25, 50)))


def multiclass():
    rng = np.random.default_rng(0)
    X = correlated(rng, 300_000, 50)
    return Problem(X, (X @ rng.normal(0, 0.2, (50, 10)) + rng.gumbel(size=(len(X), 10))).argmax(axis=1))


def categorical(sizes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(correlated(rng, 1_000_000, 10)).add_prefix("x")
    log_odds = X.to_numpy() @ rng.normal(0, 0.3, 10)
    for size in sizes:
        codes = rng.permutation(len(X)) % size
        X[f"c{size}"] = pd.Categorical(codes)
        log_odds = log_odds + rng.normal(0, 0.5, size)[codes]
    return Problem(X, draw_labels(rng, log_odds))


def counts():
    """Return a sparse matrix of word counts, with 50 words in each row drawn by Zipf's law."""
    rng = np.random.default_rng(0)
    n_rows, width = 500_000, 100_000
    cumulative_frequencies = np.cumsum(1 / np.arange(1, width + 1))
    word_of_rank = rng.permutation(width).astype(np.int32)
    words = word_of_rank[np.searchsorted(cumulative_frequencies, rng.random(50 * n_rows) * cumulative_frequencies[-1])]
    X = sparse.csr_array((np.ones(len(words)), words, np.arange(0, len(words) + 1, 50, np.int32)), (n_rows, width))
    X.sum_duplicates()
    log_odds = X @ rng.normal(0, 0.25, width)
    return Problem(X.copy(), draw_labels(rng, log_odds - log_odds.mean()))


# An answer is the coefficients, with a column for each score and the intercept in the last row.


def answer(model):
    return np.vstack([np.atleast_2d(model.coef_).T, np.ravel(model.intercept_)], dtype=float)


def ours(problem):
    return answer(LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio).fit(problem.X, problem.y))


def scikit_learn(problem, **options):
    with warnings.catch_warnings(action="ignore"):
        model = linear_model.LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio, max_iter=10_000, **options)
        return answer(model.fit(problem.X, problem.y))


def intelex(problem, **options):
    from sklearnex.linear_model import LogisticRegression

    return answer(LogisticRegression(C=problem.C, max_iter=10_000, **options).fit(problem.X, problem.y))


def glum(problem, **options):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=1 / len(problem.y), l1_ratio=0, **options)
    return answer(model.fit(problem.X, problem.y))


def snap_ml(problem, **options):
    import snapml

    model = snapml.LogisticRegression(fit_intercept=True, n_jobs=thread_count(), **options).fit(problem.X, problem.y)
    return np.append(model.coef_, model.intercept_).astype(float)[:, None]


def as_float32(is_dual, problem):
    """Snap ML computes in float32. Its dual solver reads the matrix by rows, and its primal solver by columns."""
    if sparse.issparse(problem.matrix):
        X = (sparse.csr_matrix if is_dual else sparse.csc_matrix)(problem.matrix, dtype=np.float32)
    else:
        X = np.asarray(problem.X, np.float32, order="C" if is_dual else "F")
    return Problem(X, problem.y.astype(np.float32))


def log_probabilities(problem, coefs):
    scores = problem.matrix @ coefs[:-1] + coefs[-1]
    return log_softmax(scores if coefs.shape[1] > 1 else np.hstack([0 * scores, scores]), axis=1)


def objective(problem, coefs):
    penalty = np.abs(coefs[:-1]).sum() if problem.l1_ratio else np.square(coefs[:-1]).sum() / 2
    return penalty / problem.C - log_probabilities(problem, coefs)[np.arange(len(problem.y)), problem.y].sum()


def verify(problem, coefs):
    """Check that the gradient is below 1e-6 per row, and the Newton step below a thousandth of each standard error.

    Under the L1 penalty, the gradient is the subgradient nearest to 0, and only the non-zero coefficients take a step.
    """
    X = problem.matrix
    n_rows = len(problem.y)
    ridge, lasso = (1 - problem.l1_ratio) / problem.C, problem.l1_ratio / problem.C
    scored_classes = slice(-coefs.shape[1], None)  # of two classes, only the second has coefficients
    p = np.exp(log_probabilities(problem, coefs))
    residuals = (p - np.eye(p.shape[1])[problem.y])[:, scored_classes]
    p = p[:, scored_classes]
    is_free = (coefs != 0) | (lasso == 0)

    def to_coefficients(by_row, coefs):
        """Turn derivatives by each row's scores into derivatives by the coefficients, and add the L2 penalty's."""
        return np.vstack([X.T @ by_row + ridge * coefs[:-1], by_row.sum(axis=0)])

    def times_hessian(vector):
        step = vector.reshape(coefs.shape)
        change = p * (X @ step[:-1] + step[-1])
        return (is_free * to_coefficients(change - p * change.sum(axis=1, keepdims=True), step)).ravel()

    gradient = to_coefficients(residuals, coefs)
    gradient[:-1] += np.where(coefs[:-1], lasso * np.sign(coefs[:-1]), np.clip(-gradient[:-1], -lasso, lasso))
    means = X.mean(axis=0)[:, None]
    squares = X * X
    deviations = np.sqrt(squares.mean(axis=0)[:, None] - means**2)
    standardised = (gradient[:-1] - means * gradient[-1]) / np.where(deviations > 0, deviations, 1)
    assert max(np.abs(standardised).max(), np.abs(gradient[-1]).max()) / n_rows < 1e-6

    diagonal = np.vstack([squares.T @ (p * (1 - p)) + ridge, (p * (1 - p)).sum(axis=0)]).ravel()
    hessian = LinearOperator((coefs.size, coefs.size), times_hessian, dtype=float)
    solve = partial(cg, hessian, rtol=1e-3, maxiter=2000, M=sparse.diags_array(1 / diagonal))
    step, failed = solve((is_free * gradient).ravel())
    assert not failed
    # A standard error is at least 1 / sqrt(the Hessian's diagonal), and nearly every coefficient passes on that bound.
    # For the rest, estimate the variance by conjugate gradients, which approach it from below.
    for j in np.flatnonzero(np.abs(step * np.sqrt(diagonal)) >= 1e-3):
        assert abs(step[j]) < 1e-3 * np.sqrt(solve(np.eye(1, coefs.size, j)[0])[0][j])


def agree(problem, our_coefs, their_coefs, slack=1e-3):
    """Check that the peer's objective is no lower than ours, and higher by less than the fraction `slack`."""
    assert -1e-12 < objective(problem, their_coefs) / objective(problem, our_coefs) - 1 < slack


def with_tolerance(name, solver, tol):
    """Return a scikit-learn peer with a tighter tolerance. On a wide problem, the default stops far too early."""
    run = partial(scikit_learn, solver=solver, tol=tol)
    return Contender(f"scikit-learn {name}", run, "scikit-learn", lambda problem: replace(problem, X=problem.matrix))


def glum_lbfgs(**options):
    return Contender("glum L-BFGS", partial(glum, solver="lbfgs", max_iter=10_000, **options), "glum")


def snap_ml_solver(is_dual, **options):
    name = "Snap ML dual" if is_dual else "Snap ML primal"
    return Contender(name, partial(snap_ml, dual=is_dual, **options), "snapml", partial(as_float32, is_dual))


LBFGS = Contender("scikit-learn L-BFGS", scikit_learn, "scikit-learn")
NEWTON = Contender("scikit-learn Newton", partial(scikit_learn, solver="newton-cholesky"), "scikit-learn")
INTELEX = [
    Contender("intelex L-BFGS", intelex, "scikit-learn-intelex"),
    Contender("intelex Newton-CG", partial(intelex, solver="newton-cg"), "scikit-learn-intelex"),
]
GLUM = Contender("glum IRLS", glum, "glum")

linear = partial(Workload, ours=ours, verify=verify, agree=agree)

WORKLOADS = [
    linear(
        "logistic",
        "1,000,000 × 50 float64, correlated",
        binary,
        peers=[*INTELEX, GLUM, glum_lbfgs(), snap_ml_solver(is_dual=False), LBFGS, NEWTON],
        floor=5,
        goal=25,
    ),
    linear("softmax", "300,000 × 50, correlated; 10 classes", multiclass, peers=[*INTELEX, LBFGS], floor=4, goal=20),
    linear(
        "logistic-categorical",
        "1,000,000 × (10 numbers; 5 categories of 10 to 500 levels)",
        partial(categorical, [10, 20, 50, 100, 500]),
        peers=[GLUM, glum_lbfgs(), snap_ml_solver(is_dual=False)],
        floor=3,
        goal=12,
        memory_floor=None,
    ),
    linear(
        "logistic-levels",
        "1,000,000 × (10 numbers; a category of 50,000 levels)",
        partial(categorical, [50_000]),
        peers=[
            glum_lbfgs(gradient_tol=1e-3),  # its IRLS would need a Hessian of 20 GB
            snap_ml_solver(is_dual=False, max_iter=24),
            with_tolerance("L-BFGS", "lbfgs", 1e-6),
            with_tolerance("Newton-CG", "newton-cg", 1e-6),
        ],
        agree=partial(agree, slack=1e-4),
        floor=1.5,
        memory_floor=None,
    ),
    linear(
        "logistic-sparse",
        "500,000 × 100,000 sparse; 50 Zipf counts a row",
        counts,
        peers=[
            glum_lbfgs(),
            snap_ml_solver(is_dual=True, tol=1e-6, max_iter=250),  # its primal solver stalls 0.07% above the optimum
            with_tolerance("L-BFGS", "lbfgs", 1e-5),
            with_tolerance("liblinear", "liblinear", 1e-3),
            with_tolerance("Newton-CG", "newton-cg", 3e-5),
        ],
        agree=partial(agree, slack=1e-4),
        floor=1.5,
        goal=20,
    ),
]
