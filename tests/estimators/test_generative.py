"""Properties that hold for LDA, QDA and naive Bayes alike."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.base import clone

import fastclf
from fastclf import LinearDiscriminantAnalysis, NaiveBayes, QuadraticDiscriminantAnalysis
from fastclf.errors import DataError, ParameterError
from tests.samples import mixed_table, numeric_table, seeds

ignoring_singularity = pytest.mark.filterwarnings("ignore::fastclf.errors.FitWarning")


@pytest.fixture(params=[QuadraticDiscriminantAnalysis(), LinearDiscriminantAnalysis(), NaiveBayes()], ids=repr)
def model(request):
    return clone(request.param)


def test_the_two_rules_differ_under_unequal_priors(model):
    X, y = np.array([[-1.0], [1]] * 9 + [[1], [3]]), [0] * 18 + [1] * 2
    assert model.fit(X, y).predict([[1.5]]).tolist() == [0]
    assert model.set_params(rule="likelihood").fit(X, y).predict([[1.5]]).tolist() == [1]
    np.testing.assert_allclose(model.predict_proba(X), softmax(model.log_density(X), axis=1))


@pytest.mark.parametrize("priors", [[0.5, 0.25, 0.25], {2: 0.25, 0: 0.5, 1: 0.25}, [0.5, 0, 0.5]])
def test_priors_multiply_the_densities(model, priors):
    X, y = numeric_table()
    joint = np.exp(model.set_params(priors=priors).fit(X, y).log_density(X)) * [priors[k] for k in range(3)]
    np.testing.assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize(
    "options", [{"priors": [0.5, 0.5]}, {"priors": [1.5, -0.5, 0]}, {"priors": "even"}, {"rule": "map"}], ids=str
)
def test_a_bad_prior_or_rule_is_named(model, options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        model.set_params(**options).fit(*numeric_table())


@ignoring_singularity
@given(seeds, st.booleans())
def test_partial_fit_over_complete_rows_equals_one_fit(model, tmp_path, seed, is_sorted):
    rng, (X, y) = np.random.default_rng(seed), mixed_table(seed)
    X, weights = X.assign(size=X["size"].fillna(3) + 1e6), rng.exponential(size=len(y))
    order = y.argsort().to_numpy() if is_sorted else np.arange(len(y))
    expected = model.fit(X, y, weights).predict_proba(X)
    stepwise = clone(model)
    for rows in np.split(order, [60, 61, rng.integers(62, 299)]):
        stepwise.partial_fit(X.iloc[rows], y[rows], ["a", "b", "c"], weights[rows]).save(tmp_path / "model")
        stepwise = fastclf.load(tmp_path / "model")
        assert np.isfinite(stepwise.predict_proba(X)).all()
    np.testing.assert_allclose(stepwise.predict_proba(X), expected, atol=1e-8)


@ignoring_singularity
@given(seeds, st.sampled_from([12, 200]))
def test_a_weight_equals_repeated_rows_in_any_order(model, seed, n_rows):
    rng, (X, _) = np.random.default_rng(seed), numeric_table(seed, n_rows, 8)
    y, weights = np.arange(n_rows) % 3, rng.integers(1, 4, n_rows)
    rows = rng.permutation(np.arange(n_rows).repeat(weights))
    np.testing.assert_allclose(
        model.fit(X, y, weights).predict_proba(X + 0.1),
        clone(model).fit(X[rows], y[rows]).predict_proba(X + 0.1),
        atol=1e-6,
    )


@ignoring_singularity
@given(seeds, st.sampled_from([0.0, 0.1, 1.7e9, np.nan]))
def test_a_constant_column_changes_nothing(model, seed, value):
    X, y = numeric_table(seed)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        model.fit(np.insert(X, 2, value, axis=1), y).predict_proba(np.insert(X, 2, 5, axis=1)), expected
    )


@ignoring_singularity
def test_with_every_column_constant_the_probabilities_are_the_priors(model):
    np.testing.assert_allclose(
        model.fit([[3, 0.1]] * 4, [0, 0, 0, 1]).predict_proba([[3, 0.1], [9, 9]]), [[0.75, 0.25]] * 2
    )
    assert "rule" in str(model.summary())


@ignoring_singularity
@given(seeds, st.integers(3, 30), st.integers(1, 12))
def test_degenerate_tables_give_finite_answers_that_no_unit_or_origin_changes(model, seed, n_rows, width):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    X = (
        rng.integers(0, 3, (n_rows, width)) * (rng.random((3, width)) < 0.7)[y]
        + rng.integers(0, 2, (3, width))[y] * 1.0
    )
    units, origins = 2.0 ** rng.integers(-60, 60, width), rng.choice([0, 2020, 2**20], width)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    np.testing.assert_allclose(
        model.fit((X + origins) * units, y).predict_proba((X + origins) * units), expected, atol=1e-4
    )
    assert np.isfinite(model.predict_proba(np.full((1, width), 1e308))).all()


def test_a_class_far_from_the_others_keeps_its_small_variance(model):
    X, y = numeric_table(n_rows=50_000, n_columns=2)
    far = X + 1e9 * y[:, None]
    if isinstance(model, NaiveBayes):
        found, expected = (
            model.set_params(var_smoothing=0).fit(rows, y).var_ for rows in (far, far - 1e9 * y[:, None])
        )
    else:
        found, expected = (model.set_params(tol=0).fit(rows, y).covariance_ for rows in (far, far - 1e9 * y[:, None]))
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_any_unit_that_can_be_squared_works_and_others_are_refused(model, unit):
    X, y = numeric_table()
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), model.fit(X * unit, y).predict_proba(X * unit))
    with pytest.raises(DataError, match="to square"):
        model.fit(X * unit * unit, y)


@ignoring_singularity
def test_repeats_do_not_hide_that_the_rows_are_fewer_than_the_columns(model):
    X, y = np.random.default_rng(0).normal(size=(2030, 60)), np.arange(2030) % 2
    X[:, 40:] += 1.5 * y[:, None]
    assert model.fit(X[:30], y[:30], 5).score(X[30:], y[30:]) > 0.95


def test_partial_fit_accepts_an_absent_class_and_a_column_that_starts_all_missing(model):
    model.set_params(priors="uniform").partial_fit([[np.nan], [np.nan]], [0, 1], classes=[0, 1, 2])
    model.partial_fit([[1000], [1001], [1010], [1011]], [0, 0, 1, 1])
    assert model.predict([[1001], [1010]]).tolist() == [0, 1]
    assert model.predict_proba([[1005], [1001]])[:, 2].tolist() == [0, 0]
    assert model.predict_proba([[1001]])[0, 0] > 0.9
