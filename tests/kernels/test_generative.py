"""The generative kernels against their oracles, through the models that lay out their arguments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax

from fastclf import LinearDiscriminantAnalysis, NaiveBayes, QuadraticDiscriminantAnalysis
from fastclf.kernels import threads
from fastclf.kernels.linear import design, gram
from fastclf.models.generative import wide
from fastclf.reference import generative as oracle
from tests.samples import seeds

pytestmark = pytest.mark.tiles


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(threads, "BLOCK_CELLS", 3000)


def labels_and_weights(rng, n_rows, n_classes):
    y = np.r_[np.arange(n_classes).repeat(3), rng.integers(0, n_classes, n_rows - 3 * n_classes)]
    return y, rng.exponential(size=n_rows) + 0.1 if rng.random() < 0.5 else None


@pytest.mark.parametrize("estimator_class", [LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis])
@given(seed=seeds, width=st.integers(0, 20), n_classes=st.integers(2, 8), dtype=st.sampled_from(["f4", "f8"]))
@pytest.mark.parametrize("is_wide", [False, True])
def test_scatters_and_gaussian_densities_match_the_oracles(
    monkeypatch, estimator_class, is_wide, seed, width, n_classes, dtype
):
    if is_wide:
        monkeypatch.setattr(gram, "WIDE", 1)
        monkeypatch.setattr(wide, "ROWS_PER_PRODUCT", 40)
        monkeypatch.setattr(design, "CACHED_COEFFICIENTS", 1)
    rng = np.random.default_rng(seed)
    n_rows = 250
    y, weights = labels_and_weights(rng, n_rows, n_classes)
    X = (
        rng.normal(size=(n_rows, width)) + rng.normal(size=(n_classes, width))[y] + rng.choice([0, 1000], width)
    ).astype(dtype)
    X[rng.random(X.shape) < 0.05] = np.nan
    codes = rng.integers(0, 3, (n_rows, 0 if is_wide and width else rng.integers(width == 0, 3)))
    rows = np.hstack([X, codes.astype(dtype)])
    row_weights = np.ones(n_rows) if weights is None else weights
    model = estimator_class(reg_param=0.1, categorical_features=range(width, rows.shape[1])).fit(rows, y, weights)

    filled = np.where(np.isnan(X), row_weights @ np.nan_to_num(X) / (row_weights @ ~np.isnan(X)), X)
    terms = np.hstack([filled, *(np.eye(3)[column, 1:] for column in codes.T)])
    means, scatters = zip(
        *(oracle.mean_and_scatter(terms[y == k].tolist(), row_weights[y == k].tolist()) for k in range(n_classes)),
        strict=True,
    )
    is_shared = estimator_class is LinearDiscriminantAnalysis
    covariances = (
        [np.sum(scatters, axis=0) / row_weights.sum()] * n_classes
        if is_shared
        else scatters / np.bincount(y, row_weights)[:, None, None]
    )
    covariances = 0.9 * np.array(covariances) + 0.1 * np.eye(terms.shape[1])
    np.testing.assert_allclose(model.means_, means, 1e-13, 1e-13)
    np.testing.assert_allclose(model.covariance_, covariances[0] if is_shared else covariances, atol=1e-11)

    checked_rows = [0, 1, 16, 33, 100, n_rows - 1]
    pairs = list(zip(means, covariances.tolist(), strict=True))
    logs = np.array([[oracle.gaussian(row, *pair) for pair in pairs] for row in terms[checked_rows].tolist()])
    np.testing.assert_allclose(model.log_density(rows)[checked_rows], logs, 1e-10, 1e-10)
    np.testing.assert_allclose(
        model.predict_proba(rows)[checked_rows], softmax(logs + np.log(model.priors_), axis=1), 1e-8
    )


@given(seeds, st.integers(1, 20), st.integers(2, 8), st.sampled_from([0, 0.5, 2]), st.booleans())
def test_naive_bayes_matches_the_oracle(seed, width, n_classes, alpha, is_sparse):
    rng = np.random.default_rng(seed)
    n_rows = 70
    y, weights = labels_and_weights(rng, n_rows, n_classes)
    draws = {
        "poisson": lambda: rng.poisson(0.3 + y % 3) + (np.arange(n_rows) == 0),
        "multinomial": lambda: rng.poisson(1 + y % 2) / 2 + (np.arange(n_rows) % 3 == 0),
        "bernoulli": lambda: rng.random(n_rows) < 0.8,
        "gaussian": lambda: rng.normal(1e4 + y, 1 + y),
        "categorical": lambda: rng.integers(0, 4, n_rows),
    }
    families = rng.choice(list(draws)[: 3 if is_sparse else None], width).tolist()
    X = np.column_stack([draws[family]() for family in families]).astype(float)
    if not is_sparse:
        may_be_missing = (np.array(families) != "categorical") & (np.arange(n_rows) >= 3 * n_classes)[:, None]
        X[(rng.random(X.shape) < 0.1) & may_be_missing] = np.nan
    rows = csr_array(X) if is_sparse else X
    row_weights = np.ones(n_rows) if weights is None else weights
    model = NaiveBayes(families, alpha=alpha).fit(rows, y, weights)
    checked_rows = [0, 30, n_rows - 1]
    by_class = [
        (X[y == k].tolist(), row_weights[y == k].tolist(), (X.tolist(), row_weights.tolist())) for k in range(n_classes)
    ]
    logs = np.array(
        [[oracle.naive_bayes(row, families, *each, alpha) for each in by_class] for row in X[checked_rows].tolist()]
    )
    np.testing.assert_allclose(model.log_density(rows)[checked_rows], logs, 1e-8, 1e-9)
    np.testing.assert_allclose(
        model.predict_proba(rows)[checked_rows], softmax(logs + model.class_log_prior_, axis=1), 1e-6, 1e-300
    )
