"""Every solver reaches the optimum, for every GLM family and every shape of table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.metrics import log_loss, mean_tweedie_deviance

from fastclf import GeneralizedLinearModel, LogisticRegression
from fastclf.data.table import FIRST_LEVEL
from fastclf.errors import ConvergenceWarning, FitError, ParameterError
from fastclf.models.linear import fit, hessian, sampling
from tests.optimum import assert_optimal, distance
from tests.samples import mixed_table, numeric_table, regression, seeds
from tests.versions import needs

SOLVERS = ["auto", "irls", "lbfgs", "gd", "sgd"]
few_examples = settings(max_examples=8)


@pytest.fixture
def samples(monkeypatch):
    """A list that collects the samples of rows that fits draw."""
    drawn = []

    def draw_sample(objective):
        sample = sampling.draw_sample(objective)
        if sample:
            drawn.append(sample)
        return sample

    monkeypatch.setattr(fit, "draw_sample", draw_sample)
    return drawn


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [0.1, np.inf])
def test_every_solver_reaches_the_optimum_on_raw_units(solver, n_classes, C):
    X, y = numeric_table(n_classes=n_classes)
    X = X * [1, 30_000, 5, 1e7, 1e-4] + [0, 50_000, 2000, 1.7e9, 0]
    assert_optimal(LogisticRegression(C=C, solver=solver).fit(X, y), X, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_every_solver_serves_every_family(solver, family):
    X, y = regression(family)
    weights = np.arange(400) % 3 + 0.5
    assert_optimal(GeneralizedLinearModel(family, solver=solver).fit(X, y, weights), X, y, weights)


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_solvers_agree_on_a_real_table(solver, l1_ratio):
    X, y = mixed_table()
    found, expected = (LogisticRegression(solver=s, l1_ratio=l1_ratio).fit(X, y) for s in (solver, "irls"))
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"C": 0.01, "class_weight": "balanced"}])
def test_the_coefficients_are_scikit_learns(n_classes, options):
    X, y = numeric_table(n_classes=n_classes)
    X = X * [1, 2, 3, 0.1, 1] + 1
    ours = LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7, strict=True)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6, strict=True)


@needs("scikit-learn", "1.8", "ignores l1_ratio without a penalty")
@pytest.mark.parametrize("solver", ["auto", "lbfgs", "gd"])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (2, 0.5), (3, 1)])
def test_l1_gives_exact_zeros_and_an_objective_no_worse_than_scikit_learns(solver, n_classes, l1_ratio):
    X, y = numeric_table(n_columns=20, n_classes=n_classes)
    X[:, 1:] += 0.7 * X[:, :-1]
    ours = LogisticRegression(C=0.1, l1_ratio=l1_ratio, solver=solver).fit(X, y)
    theirs = linear_model.LogisticRegression(C=0.1, l1_ratio=l1_ratio, solver="saga", tol=1e-8, max_iter=10**5).fit(
        X, y
    )

    def objective(model):
        penalty = l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) * np.square(model.coef_).sum() / 2
        return 0.1 * log_loss(y, model.predict_proba(X), normalize=False) + penalty

    assert objective(ours) <= objective(theirs) + 1e-9
    assert 0 < (ours.coef_ == 0).sum() < ours.coef_.size
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@few_examples
@given(seeds, st.sampled_from([2, 3]), st.sampled_from([1.0, np.inf]))
def test_units_origins_weights_and_order_change_nothing_on_the_sampling_path(samples, seed, n_classes, C):
    rng = np.random.default_rng(seed)
    X, y = numeric_table(seed, 30_000, 6, n_classes)
    weights = rng.integers(0, 4, len(y))
    order = rng.permutation(len(y))
    moved = (X + rng.choice([0, 2000, 1e5], 6)) * 10.0 ** rng.integers(-9, 10, 6)
    model = LogisticRegression(C=C, scale=True)
    samples.clear()
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X[:100])
    assert_optimal(model, X.repeat(weights, axis=0), y.repeat(weights))
    found = model.fit(moved[order], y[order], weights[order]).predict_proba(moved[:100])
    np.testing.assert_allclose(found, expected, atol=2e-6)
    assert len(samples) == 2


@few_examples
@given(
    seeds, st.sampled_from([1.0, np.inf]), st.sampled_from(["class", "level", "flag", "weight", "outlier", "sorted"])
)
def test_what_a_sample_could_miss_still_reaches_its_optimum(samples, seed, C, rarity):
    rng = np.random.default_rng(seed)
    X, y = numeric_table(seed, 40_000, 5, 2)
    rare = rng.permutation(len(y))[:12]
    weights = np.ones(len(y))
    level = rng.integers(0, 2, len(y))
    samples.clear()
    y[rare[:2]] = 0, 1
    if rarity == "class":
        y[rare] = 2
    elif rarity == "level":
        level[rare] = 2
    elif rarity == "flag":
        X[:, 0] = np.isin(np.arange(len(y)), rare)
    elif rarity == "weight":
        weights[rare] = 3000
    elif rarity == "outlier":
        X[rare, 0] *= 1e4
    else:
        X, y = X[y.argsort()], np.sort(y)
    model = LogisticRegression(C=C, categorical_features=[5]).fit(np.column_stack([X, level]), y, weights)
    assert_optimal(model, np.column_stack([X, np.eye(level.max() + 1)[level][:, int(np.inf == C) :]]), y, weights)
    assert samples


def test_a_sample_gives_the_widest_categorys_levels_their_true_weights(samples):
    rng = np.random.default_rng(0)
    X, y = numeric_table(0, 40_000, 3, 2)
    levels = rng.integers(0, [3, 40, 5], (len(y), 3))
    weights = rng.uniform(1, 2, len(y))
    LogisticRegression(categorical_features=[3, 4, 5]).fit(np.column_stack([X, levels]), y, weights)
    [[batch]] = (sample.source for sample in samples)
    assert len(batch) < len(y) / 10
    found = np.bincount(batch.table.codes[:, 1] - FIRST_LEVEL, batch.weights)
    np.testing.assert_allclose(found, np.bincount(levels[:, 1], weights))


@pytest.mark.parametrize(("n_classes", "C"), [(2, 1.0), (2, 100.0), (3, 1.0)])
def test_few_rows_of_many_correlated_columns_reach_the_optimum(n_classes, C):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 400)) + rng.normal(size=(1200, 1)), np.arange(1200) % n_classes
    X += rng.normal(0, 0.08, (n_classes, 400))[y]
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y)


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial"])
def test_a_large_glm_reaches_the_optimum(samples, family):
    X, y = regression(family, n_rows=50_000, n_columns=12)
    assert_optimal(GeneralizedLinearModel(family).fit(X, y), X, y)
    assert samples


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"C": np.inf}, {"l1_ratio": 1}, {"solver": "sgd"}])
def test_a_sparse_matrix_gives_the_dense_fit(n_classes, options):
    X, y = numeric_table(n_columns=8, n_classes=n_classes)
    X = (X * (np.abs(X) > 1) * 4).round()
    expected = LogisticRegression(**options).fit(X, y).predict_proba(X)
    for matrix in (sparse.csr_matrix(X), sparse.coo_array(X.astype("f4")), sparse.csc_array(X.astype(int))):
        model = LogisticRegression(**options).fit(matrix, y)
        np.testing.assert_allclose([model.predict_proba(matrix), model.predict_proba(X)], [expected] * 2, atol=1e-4)


@pytest.mark.parametrize("storage", ["sparse", "category"])
def test_a_very_wide_model_builds_no_dense_hessian(monkeypatch, storage):
    sizes = []
    measure = hessian.measure

    def recording_measure(objective, coefs, shape, *args, **kwargs):
        sizes.append(shape.size)
        return measure(objective, coefs, shape, *args, **kwargs)

    monkeypatch.setattr(hessian, "measure", recording_measure)
    rng = np.random.default_rng(0)
    levels = np.unique(rng.integers(0, 9_000, 30_000), return_inverse=True)[1]
    X, y = numeric_table(0, 30_000, 2, 2)
    matrix = sparse.hstack([X, sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), levels)))]).tocsr()
    rows = matrix if storage == "sparse" else pd.DataFrame(X).assign(level=pd.Categorical(levels))
    expected = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12).fit(matrix, y).coef_
    np.testing.assert_allclose(LogisticRegression().fit(rows, y).coef_, expected, atol=2e-4)
    assert set(sizes) == (set() if storage == "sparse" else {3})
    for options in ({"solver": "irls"}, {"inference": True}):
        with pytest.raises(ParameterError, match=r"needs a Hessian of 8,\d+ coefficients"):
            LogisticRegression(**options).fit(rows, y)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fit_that_stops_short_says_so(solver):
    X, y = numeric_table()
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 iteration") as caught:
        model = LogisticRegression(solver=solver, max_iter=1).fit(X, y)
    assert issubclass(caught[0].category, exceptions.ConvergenceWarning)
    assert caught[0].filename == __file__
    assert "did not converge" in str(model.summary())


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_a_tolerance_below_rounding_ends_soon(solver, recwarn):
    X, y = numeric_table()
    model = LogisticRegression(solver=solver, tol=1e-30).fit(X, y)
    assert distance(model, X, y)[1] < 1e-9
    assert model.n_iter_[0] < 200
    assert not recwarn


@pytest.mark.filterwarnings("ignore::fastclf.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"learning_rate": 0.5}, [0.5, 0.5, 0.5]),
        ({"learning_rate": 0.6, "schedule": "inverse"}, [0.6, 0.3, 0.2]),
        ({"learning_rate": lambda k: 2.0**-k}, [0.5, 0.25, 0.125]),
    ],
)
def test_gd_takes_the_steps_that_it_is_given(options, rates):
    X, y = numeric_table(n_classes=2)
    X = X / np.sqrt(np.square(X).mean(axis=0))
    coefs = np.zeros(5)
    for rate in rates:
        coefs -= rate * (1 / (1 + np.exp(-X @ coefs)) - y) @ X / len(y)
    model = LogisticRegression(C=np.inf, fit_intercept=False, solver="gd", max_iter=3, **options)
    np.testing.assert_allclose(model.fit(X, y).coef_[0], coefs)


def test_a_step_that_is_far_too_long_is_an_error():
    with pytest.raises(FitError, match="Lower learning_rate"):
        GeneralizedLinearModel(solver="gd", learning_rate=50).fit(*regression("gaussian"))


def test_a_warm_start_begins_at_the_last_fit():
    X, y = numeric_table()
    model = LogisticRegression(warm_start=True)
    assert model.fit(X, y).n_iter_[0] > 3
    assert model.fit(X, y).n_iter_[0] == 1
    assert_optimal(model.set_params(C=0.05).fit(X + 3, y), X + 3, y)
    assert_optimal(model.fit(X[:, :2], y > 0), X[:, :2], y > 0)


@pytest.mark.slow
@pytest.mark.parametrize("chunk", [1, 50, 4000])
def test_partial_fit_approaches_the_full_fit(chunk):
    X, y = numeric_table(n_rows=min(20_000, 3000 * chunk))
    X = X * [1, 1e4, 5, 1, 1e-3] + [0, 5e4, 2000, 0, 0]
    model = LogisticRegression(scale=True)
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk], classes=[0, 1, 2])
    best = LogisticRegression(scale=True).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, best.predict_proba(X)) + 0.01


@pytest.mark.parametrize(("family", "unit"), [("gaussian", 1e6), ("poisson", 1000), ("gamma", 1e-6)])
def test_partial_fit_of_a_glm_needs_no_tuning_for_the_targets_unit(family, unit):
    X, y = regression(family, n_rows=20_000)
    model = GeneralizedLinearModel(family)
    for rows in np.split(np.arange(len(y)), 20):
        model.partial_fit(X[rows], y[rows] * unit)
    best = GeneralizedLinearModel(family).fit(X, y * unit)
    power = ["gaussian", "poisson", "gamma"].index(family)
    assert mean_tweedie_deviance(y * unit, model.predict(X), power=power) < 1.02 * best.deviance_ / len(y)
