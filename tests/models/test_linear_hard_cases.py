"""Rows predicted with certainty add nothing to the Hessian, and outliers dominate it. Neither misleads the solver."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

from fastclf import GeneralizedLinearModel, LogisticRegression
from fastclf.errors import SeparationWarning
from tests.optimum import assert_optimal
from tests.samples import numeric_table, regression, seeds

solvers = st.sampled_from(["auto", "irls", "lbfgs"])


@given(seeds, solvers, st.sampled_from([300, 20_000]), st.sampled_from([1e5, 1e8, 1e11]), st.sampled_from([1, np.inf]))
def test_a_sentinel_value_in_a_correctly_classified_row_changes_nothing(seed, solver, n_rows, sentinel, C):
    X, y = numeric_table(seed, n_rows, 3, 2)
    X[:, 0] += y
    X[:, 0] *= np.sign(LogisticRegression(C=C).fit(X[1:], y[1:]).coef_[0, 0])
    expected = LogisticRegression(C=C).fit(X[1:], y[1:])
    X[0, 0] = sentinel
    y[0] = 1
    np.testing.assert_allclose(LogisticRegression(C=C, solver=solver).fit(X, y).coef_, expected.coef_, atol=1e-4)


def is_separable(X, y):
    """Tell whether some direction moves no row the wrong way, and some row the right way."""
    signed = np.c_[X, np.ones(len(X))] * (2 * y - 1)[:, None]
    signed /= np.abs(signed).max(axis=1, keepdims=True)
    return linprog(-signed.sum(axis=0), -signed, np.zeros(len(X)), bounds=(-1, 1)).fun < -1e-4


@pytest.mark.slow
@settings(max_examples=100)
@given(seeds, solvers, st.sampled_from([40, 300, 5000]))
def test_heavy_tails_reach_the_optimum_and_only_true_separation_is_reported(seed, solver, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_rows, 3)) if seed % 2 else rng.lognormal(0, 2.5, (n_rows, 3))
    y = (rng.random(n_rows) < expit(X @ rng.normal(size=3))).astype(int)
    X[:, 2] = np.arange(n_rows) < 2
    y[:2] = [0, 1]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    # If the two rows that column 2 marks are both certain, its coefficient is as undetermined as under separation.
    is_undetermined = (model.predict_proba(X[:2]).min(axis=1) < 1e-6).all() and bool(caught)
    assert [w.category for w in caught] == ([SeparationWarning] if is_undetermined or is_separable(X, y) else [])
    residuals = model.predict_proba(X)[:, 1] - y
    assert np.abs(residuals @ np.c_[X / X.std(axis=0), np.ones(n_rows)]).max() < 1e-6 * n_rows


@pytest.mark.slow
@settings(max_examples=10)
@given(seeds, st.sampled_from([1, 10, 300]))
def test_a_weak_l1_penalty_on_separable_counts_reaches_the_optimum(seed, C):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array(rng.poisson(3 / np.arange(1, 601), (400, 600)).astype(float))
    y = (X @ rng.normal(size=600) > 0) ^ (np.arange(400) < 20)
    model = LogisticRegression(C=C, l1_ratio=1, solver="lbfgs").fit(X, y)
    negative_gradient = C * (y - model.predict_proba(X)[:, 1]) @ X
    coefs = model.coef_[0]
    np.testing.assert_allclose(
        negative_gradient, np.where(coefs == 0, negative_gradient.clip(-1, 1), np.sign(coefs)), atol=0.01
    )


def test_a_warm_start_that_is_worse_than_none_is_not_used():
    X, y = regression("poisson")
    assert_optimal(GeneralizedLinearModel("poisson", warm_start=True).fit(X, y).fit(X * 1000, y), X * 1000, y)


def test_a_start_that_is_very_far_off_is_not_mistaken_for_the_optimum():
    X, y = regression("gamma")
    X[:, 0] = 1
    model = GeneralizedLinearModel("gamma", fit_intercept=False)
    np.testing.assert_allclose(model.fit(X, y * 1e30).predict(X), 1e30 * model.fit(X, y).predict(X), 1e-6)


@pytest.mark.slow
@settings(max_examples=5)
@given(seeds)
def test_counts_learned_one_row_at_a_time_do_not_run_away(seed):
    rng = np.random.default_rng(seed)
    model = GeneralizedLinearModel("poisson")
    X = rng.normal(size=(600, 3))
    for row, count in zip(X, rng.poisson(np.exp(X[:, 0] + 3)), strict=True):
        model.partial_fit([row], [count])
    np.testing.assert_allclose(model.coef_, [1, 0, 0], atol=0.2)


def test_a_few_more_rows_barely_move_a_finished_fit():
    X, y = numeric_table(n_rows=20_000)
    model = LogisticRegression().fit(X, y)
    before = model.coef_
    assert 0 < np.abs(model.partial_fit(X[:50], y[:50]).coef_ - before).max() < 0.01
