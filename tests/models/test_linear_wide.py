"""The methods for wide problems reach the same optimum as Newton's method with the full Hessian."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fastclf import GeneralizedLinearModel, LogisticRegression
from fastclf.errors import ConvergenceWarning
from fastclf.io import chunks
from fastclf.models.linear import coordinate_descent, fit, hessian, newton
from fastclf.models.linear.products import CRUDE_ROWS_PER_TERM, Products
from tests.optimum import assert_optimal
from tests.samples import seeds


@pytest.fixture
def finders(monkeypatch):
    """Send small sparse problems to the truncated Newton method, and record the name of each fit's step finder."""
    used = []
    solve = fit.truncated_newton

    def recording(objective, finder, *arguments):
        used.append(type(finder).__name__)
        return solve(objective, finder, *arguments)

    monkeypatch.setattr(newton.Planner, "affords_full_hessian", False)
    monkeypatch.setattr(fit, "truncated_newton", recording)
    return used


def word_counts(seed, n_classes, n_rows=200, n_words=45):
    """Return counts by Zipf's law, with each word twice over and nearly collinear, as n-grams are; and labels."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(2 / np.arange(1, n_words + 1), (n_rows, n_words))
    X = np.hstack([counts, counts + (rng.random(counts.shape) < 0.02)]).astype(float)
    y = (counts @ rng.normal(size=(n_words, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X, y


@settings(max_examples=8)
@given(seeds, st.sampled_from([2, 3, 9]), st.sampled_from([1e-7, 0.1, 30, 1e5]), st.booleans())
def test_conjugate_gradients_reach_the_optimum(finders, seed, n_classes, C, scale):
    X, y = word_counts(seed, n_classes)
    weights = np.random.default_rng(seed).exponential(size=len(y)) if not scale else None  # `distance` scales without
    model = LogisticRegression(C=C, scale=scale).fit(sparse.csr_array(X), y, weights)
    assert finders[-1] == "ConjugateGradients"
    assert_optimal(model, X, y, weights)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_values_beyond_the_range_of_float32_reach_the_optimum(finders, unit):
    X, y = word_counts(0, 2)
    model = LogisticRegression(C=unit**-2).fit(sparse.csr_array(X * unit), y)
    expected = LogisticRegression(solver="irls").fit(X, y).coef_
    np.testing.assert_allclose(model.coef_ * unit, expected, atol=1e-4)
    assert finders == ["ConjugateGradients"]


@settings(max_examples=8)
@given(seeds, st.sampled_from([2, 3]), st.sampled_from([0.01, 1, 10]), st.sampled_from([1, 0.5]))
def test_coordinate_descent_meets_the_conditions_of_an_l1_optimum(finders, monkeypatch, seed, n_classes, C, l1_ratio):
    monkeypatch.setattr(coordinate_descent, "MIN_NEW_COORDINATES", 5)
    X, y = word_counts(seed, n_classes)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(sparse.csr_array(X), y)
    assert finders[-1] == "CoordinateDescent"
    coefs = model.coef_
    residuals = (model.predict_proba(X) - np.eye(n_classes)[y])[:, -len(coefs) :]
    gradient = residuals.T @ X + (1 - l1_ratio) / C * coefs
    lasso = l1_ratio / C
    gradient += np.where(coefs, lasso * np.sign(coefs), np.clip(-gradient, -lasso, lasso))
    assert max(np.abs(gradient).max(), np.abs(residuals.sum(axis=0)).max()) < 1e-6 * len(y)
    assert np.count_nonzero(coefs) < coefs.size


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_every_family_reaches_the_optimum(finders, family):
    X, y = word_counts(1, 4)
    target = 1.0 + y + X[:, 0]
    assert_optimal(GeneralizedLinearModel(family, C=1).fit(sparse.csr_array(X), target), X, target)
    assert finders == ["ConjugateGradients"]


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"reference_class": 1}, {"l1_ratio": 0.5}], ids=lambda each: str(each)
)
def test_text_beside_numbers_and_categories_streams_to_the_same_optimum(finders, monkeypatch, tmp_path, options):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 300)
    X, y = word_counts(2, 3)
    rng = np.random.default_rng(0)
    text = [" ".join(f"w{j}" for j in np.repeat(np.arange(len(row)), row.astype(int))) for row in X]
    year = 2000 + y + rng.normal(size=len(y))
    table = pl.DataFrame(
        {"text": text, "year": year, "square": year**2, "city": rng.choice(list("abc"), len(y)), "y": y}
    )
    table.write_parquet(tmp_path / "rows.parquet")
    model = LogisticRegression(text_features=["text"], **options)
    streamed = model.fit(tmp_path / "rows.parquet", "y").predict_proba(table)
    assert len(finders) == 1
    np.testing.assert_allclose(
        streamed, model.set_params(solver="irls").fit(table, "y").predict_proba(table), atol=1e-4
    )


def test_a_large_streamed_table_is_not_loaded_for_an_l1_penalty(finders, monkeypatch, tmp_path):
    monkeypatch.setattr(coordinate_descent, "MAX_STREAMED_ENTRIES", 10)
    table = pl.DataFrame({"text": [f"w{i % 70} v{i % 2}" for i in range(200)], "y": np.arange(200) % 2})
    table.write_csv(tmp_path / "rows.csv")
    model = LogisticRegression(l1_ratio=1, text_features=["text"]).fit(tmp_path / "rows.csv", "y")
    assert model.score(table, "y") == 1
    assert not finders


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fit_that_stops_short_says_so_and_one_below_rounding_ends(finders, l1_ratio):
    X, y = word_counts(3, 2)
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 iteration"):
        LogisticRegression(l1_ratio=l1_ratio, max_iter=1).fit(sparse.csr_array(X), y)
    assert LogisticRegression(l1_ratio=l1_ratio, tol=0).fit(sparse.csr_array(X), y).n_iter_[0] < 200
    assert len(finders) == 2


@pytest.mark.parametrize(("n_classes", "C"), [(2, 1), (4, 1), (4, np.inf)])
def test_crude_hessians_lead_to_the_optimum(monkeypatch, n_classes, C):
    used = []
    measure = hessian.measure

    def recording(objective, coefs, shape, rows_per_term=np.inf, **options):
        used.append(rows_per_term)
        return measure(objective, coefs, shape, rows_per_term, **options)

    monkeypatch.setattr(hessian, "measure", recording)
    monkeypatch.setattr(newton, "INITIAL_BUDGET", 3)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 120)) / np.arange(1, 121) @ rng.normal(size=(120, 120))
    y = (X @ rng.normal(0, 0.05, (120, n_classes)) + rng.gumbel(size=(len(X), n_classes))).argmax(axis=1)
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y)
    assert hessian.CRUDE_ROWS_PER_TERM in used


@pytest.mark.filterwarnings("ignore::fastclf.errors.ConvergenceWarning")
@pytest.mark.parametrize("slope", [0.0, 0.1], ids=["equal rows", "unequal rows"])
@pytest.mark.parametrize("weight", [1.0, 1e40])
def test_a_crude_estimate_from_nearly_every_row_is_near_the_exact_blocks(monkeypatch, slope, weight):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 330)), np.arange(200) % 3
    objectives = []
    monkeypatch.setattr(fit, "draw_sample", lambda objective: objectives.append(objective))
    LogisticRegression(C=1 / weight, max_iter=1).fit(X, y, np.full(200, weight))
    coefs = slope * rng.normal(size=(331, 3))
    coefs[-1] = [0.1, 0.5, -0.3]
    products = Products(objectives[0], coefs)
    crude, exact = (np.tril(products.grams(331, rows)[0]) for rows in (CRUDE_ROWS_PER_TERM, np.inf))
    assert np.abs(crude - exact).max() < (0.02 if slope else 1e-5) * exact.max()
