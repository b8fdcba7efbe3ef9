import math
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import fastclf
from fastclf import LogisticRegression
from fastclf.errors import (
    DataError,
    DataWarning,
    ParameterError,
    RedundancyWarning,
    SeparationWarning,
    UnseenCategoryWarning,
)
from tests.samples import mixed_table, numeric_table, seeds

QUARTERS = [0, 0, 0, 1, 0, 1, 1, 1]
"""Labels that are 1 in a quarter of the first four rows, and in three quarters of the last four."""


def unpenalised(**options):
    return LogisticRegression(C=np.inf, **options)


@pytest.mark.parametrize("solver", ["auto", "irls", "lbfgs", "gd", "sgd"])
@pytest.mark.parametrize(("a", "b"), [(2020, 2021), (1700000000, 1700086400), (0, 1e-5), (1e-140, 2e-140), (0, 1e140)])
def test_a_columns_origin_and_unit_lose_nothing(a, b, solver):
    model = unpenalised(solver=solver).fit([[a]] * 4 + [[b]] * 4, QUARTERS)
    np.testing.assert_allclose(
        model.predict_proba([[a], [b]])[:, 1], [0.25, 0.75], atol=1e-10 if solver == "auto" else 1e-5
    )
    assert model.decision_boundary().point == pytest.approx((a + b) / 2, abs=1e-4 * (b - a))


def test_log_probabilities_do_not_underflow():
    model = unpenalised().fit([[0]] * 4 + [[1]] * 4, QUARTERS)
    logs = model.predict_log_proba([[30], [3000], [-1e308]])
    np.testing.assert_allclose(logs[:2, 0], [-59 * math.log(3), -5999 * math.log(3)], 1e-10)
    assert logs[0, 1] == pytest.approx(-(3.0**-59), rel=1e-8, abs=0)
    assert np.isfinite(logs).all()


@pytest.mark.parametrize("solver", ["auto", "irls", "lbfgs"])
@pytest.mark.parametrize("x", [[1, 2, 4, 5], [1, 3, 3, 5]])
def test_separation_gets_a_warning_and_no_standard_errors(x, solver):
    with pytest.warns(SeparationWarning, match='by "dose",'):
        model = unpenalised(solver=solver).fit(pd.DataFrame({"dose": x}), [0, 0, 1, 1])
    assert np.isnan(model.standard_errors_).all()
    assert "Separation" in str(model.summary())
    assert "std. error" not in str(model.summary())
    assert model.predict([[1], [5]]).tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@given(
    seeds, st.sampled_from([200, 20_000]), st.sampled_from([2, 3]), st.booleans(), st.sampled_from(["general", "other"])
)
def test_a_level_with_one_outcome_is_named_and_a_strong_effect_is_not(
    solver, seed, n_rows, n_classes, is_separated, other_ward
):
    X, y = numeric_table(seed, n_rows, 3, n_classes)
    X = pd.DataFrame(X).assign(ward=np.where(np.arange(n_rows) < 60, "icu", other_ward))  # "icu" may be the reference
    y[:60] = seed % n_classes
    if not is_separated:
        y[:n_classes] = range(n_classes)
    with warnings.catch_warnings(record=True, action="always") as caught:
        unpenalised(solver=solver).fit(X, y)
    assert [w.category for w in caught] == ([SeparationWarning] if is_separated else [])
    assert all(f'by "ward={max("icu", other_ward)}",' in str(w.message) for w in caught)


@given(seeds, st.sampled_from([100, 20_000]), st.sampled_from(["f4", "f8"]))
def test_a_collinear_column_is_named_and_changes_nothing(seed, n_rows, dtype):
    X, y = numeric_table(seed, n_rows, 2, 2)
    X = pd.DataFrame(X, columns=["share", "other"], dtype=dtype).assign(kind=np.arange(n_rows) % 3 == 0)
    more = X.assign(rest=1 - X["share"], fixed=np.float32(0.1), copy=X["kind"])
    with pytest.warns(RedundancyWarning, match='Left out "rest", "fixed", "copy=True":'):
        model = unpenalised().fit(more, y)
    alone = unpenalised().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(more), alone.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(model.standard_errors_, [[*alone.standard_errors_[0], *[np.nan] * 3]], 1e-5)
    assert model.coef_[0, 3:].tolist() == [0, 0, 0]
    assert model.aic_ == pytest.approx(alone.aic_)


def test_categories_are_one_hot_and_missing_values_get_an_indicator():
    X, y = mixed_table()
    model = LogisticRegression().fit(X, y)
    plain = pd.DataFrame(
        {"size": X["size"].fillna(X["size"].mean()), "size (missing)": X["size"].isna()}
        | {f"colour={level}": X["colour"] == level for level in ("blue", "green", "red")}
        | {
            "colour (missing)": X["colour"].isna(),
            "count": X["count"],
            "ripe=False": ~X["ripe"],
            "ripe=True": X["ripe"],
        }
    ).astype(float)
    assert model.term_names_.tolist() == list(plain)
    np.testing.assert_allclose(model.coef_, LogisticRegression().fit(plain, y).coef_, atol=1e-7)
    np.testing.assert_allclose(model.decision_function(X), plain @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("C", [1, np.inf])
def test_an_unseen_level_or_a_new_missing_value_counts_as_the_average(C):
    X, y = mixed_table()
    X, y = X.dropna(), y[X.dropna().index]
    model = LogisticRegression(C=C).fit(X, y)
    same = X.assign(count=1, ripe=True)
    with pytest.warns(UnseenCategoryWarning):
        scores = model.decision_function(same[:2].assign(colour=["teal", None], size=np.nan))
    np.testing.assert_allclose(scores, [model.decision_function(same).mean(axis=0)] * 2, atol=1e-12)


def test_scale_puts_the_penalty_on_standardised_coefficients():
    X, y = numeric_table()
    X = X * [1, 100, 0.01, 5, 1] + 7
    expected = LogisticRegression(C=0.02).fit((X - X.mean(axis=0)) / X.std(axis=0), y).coef_ / X.std(axis=0)
    np.testing.assert_allclose(LogisticRegression(C=0.02, scale=True).fit(X, y).coef_, expected, 1e-6)


def test_the_reference_class_has_zeros_and_without_a_penalty_changes_no_probability():
    X, y = mixed_table()
    last, first = unpenalised().fit(X, y), unpenalised(reference_class="a").fit(X, y)
    assert not last.coef_[2].any()
    np.testing.assert_allclose(first.coef_, last.coef_ - last.coef_[0], atol=1e-8)
    assert not LogisticRegression(reference_class="b").fit(X, y).coef_[1].any()
    assert 'Log-odds of "c" against "a"' in str(first.summary())


def test_temperature_affects_only_prediction(tmp_path):
    X, y = numeric_table()
    model = LogisticRegression().fit(X, y)
    scores, coefs = model.decision_function(X), model.coef_
    np.testing.assert_allclose(model.set_params(temperature=3).predict_proba(X), softmax(scores / 3, axis=1))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(fastclf.load(tmp_path / "model").predict_proba(X), softmax(scores / 3, axis=1))
    np.testing.assert_array_equal(model.set_params(temperature=1e20).predict(X), scores.argmax(axis=1))
    cold = LogisticRegression(temperature=1e-300).fit(X, y)
    np.testing.assert_array_equal(cold.coef_, coefs)
    np.testing.assert_array_equal(cold.predict_proba(X), np.eye(3)[scores.argmax(axis=1)])


def test_two_classes_tie_on_their_boundary():
    model = LogisticRegression().fit(*numeric_table(n_columns=2))
    intercept, coef = model.decision_boundary(0, 2)
    on, beyond = model.predict_proba([[1, (side - intercept - coef[0]) / coef[1]] for side in (0, 1)])
    assert on[0] == pytest.approx(on[2])
    assert beyond[2] == pytest.approx(beyond[0] * math.e)


def test_an_offset_is_a_term_with_a_coefficient_of_one():
    X, y = numeric_table(n_classes=2)
    model = unpenalised().fit(X[:, 1:], y, offset=X[:, 0])
    theirs = sm.GLM(y, sm.add_constant(X[:, 1:]), sm.families.Binomial(), offset=X[:, 0]).fit(tol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X[:, 1:], offset=X[:, 0])[:, 1], theirs.fittedvalues)
    assert model.null_deviance_ == pytest.approx(theirs.null_deviance)
    with pytest.warns(DataWarning, match="fitted with offsets"):
        model.predict(X[:, 1:])

    X, y = numeric_table()
    expected = unpenalised().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(unpenalised().fit(X, y, offset=X[:, :3]).predict_proba(X, X[:, :3]), expected)
    with pytest.raises(DataError, match="a column for each of the 3 classes"):
        unpenalised().fit(X, y, offset=X[:, 0])


@pytest.mark.parametrize("target", ["Survived", "Pclass"])
def test_titanic_matches_statsmodels(public_data, target):
    rows = pd.read_csv(public_data / "titanic.csv").dropna(subset=["Age", "Embarked"])
    X, y = rows[["Age", "SibSp", "Fare", "Sex", "Embarked"]], rows[target]
    theirs = sm.MNLogit(y, sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float))).fit(disp=0, tol=1e-12)
    model = unpenalised(reference_class=y.min()).fit(X, y)
    others = slice(1 - y.nunique(), None)
    np.testing.assert_allclose(np.c_[model.intercept_, model.coef_][others], theirs.params.T, 1e-8)
    np.testing.assert_allclose(model.standard_errors_[others], theirs.bse.T, 1e-6)
    found = [model.log_likelihood_, model.aic_, model.null_deviance_]
    np.testing.assert_allclose(found, [theirs.llf, theirs.aic, -2 * theirs.llnull], 1e-8)
    table = pd.DataFrame(model.summary().as_dict()["tables"][-1]["rows"])
    assert table["term"].tolist() == ["(intercept)", "Age", "SibSp", "Fare", "Sex=male", "Embarked=Q", "Embarked=S"]
    np.testing.assert_allclose(table["p"], theirs.pvalues.iloc[:, -1], 1e-4)
    np.testing.assert_allclose(table[["95% low", "95% high"]], np.asarray(theirs.conf_int())[-7:], 1e-5)
    np.testing.assert_allclose(table["odds ratio"], np.exp(theirs.params.iloc[:, -1]), 1e-7)


def test_a_penalised_summary_says_what_is_not_valid():
    X, y = mixed_table(n_classes=2)
    plain, asked = LogisticRegression().fit(X, y), LogisticRegression(inference=True).fit(X, y)
    assert not hasattr(plain, "standard_errors_")
    assert "std. error" not in str(plain.summary())
    assert (asked.standard_errors_ > 0).all()
    assert all("are not valid" in model.summary().notes[0] for model in (plain, asked))


def test_names_in_a_summary_are_escaped():
    X = pd.DataFrame({"<b>x</b>": ["<script>", "a\x1b[2J"] * 4})
    summary = LogisticRegression().fit(X, np.array(["<i>", "&"])[QUARTERS]).summary()
    assert "&lt;b&gt;x&lt;/b&gt;=&lt;script&gt;" in summary._repr_html_()
    assert "<i>" not in summary._repr_html_()
    assert "\x1b" not in str(summary)


def test_a_fitted_model_keeps_no_rows(tmp_path):
    sizes = []
    for n_rows in (300, 30_000):
        unpenalised().fit(*mixed_table(n_rows=n_rows)).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_partial_fit_fixes_classes_and_columns_once_and_goes_on_after_loading(tmp_path):
    X, y = mixed_table()
    model = LogisticRegression()
    with pytest.raises(ParameterError, match="classes must be passed"):
        model.partial_fit(X, y)
    model.partial_fit(X[y == "a"], y[y == "a"], classes=["c", "b", "a"]).save(tmp_path / "model")
    with pytest.raises(DataError, match='row 1: y has "z"'):
        model.partial_fit(X[:2], ["a", "z"])
    loaded = fastclf.load(tmp_path / "model").partial_fit(X[X.columns[::-1]], y)
    np.testing.assert_array_equal(loaded.coef_, model.partial_fit(X, y).coef_)
    assert "only approaches" in str(model.summary())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l1", "solver": "liblinear", "fit_intercept": False}, {"l1_ratio": 1, "fit_intercept": False}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga"}, {"l1_ratio": 0.3}),
        ({"penalty": "l2", "l1_ratio": None, "solver": "newton-cholesky"}, {"solver": "irls"}),
    ],
)
def test_scikit_learns_spellings_work(old, new):
    np.testing.assert_array_equal(*(LogisticRegression(**each).fit(*numeric_table()).coef_ for each in (old, new)))


@pytest.mark.parametrize(
    "options",
    [
        *({"C": C} for C in (0, -1, np.nan, "1")),
        {"l1_ratio": 2},
        {"solver": "newton"},
        {"tol": -1},
        {"max_iter": 0},
        {"temperature": 0},
        {"reference_class": 7},
        {"learning_rate": "fast"},
        {"schedule": "never"},
        {"inference": "yes"},
        {"scale": "no"},
        {"basis": "cubic"},
        {"penalty": "l3"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        LogisticRegression(**options).fit(*numeric_table())


def test_numbers_too_large_to_square_are_refused_by_name():
    with pytest.raises(DataError, match='column "x1": its numbers are too large'):
        LogisticRegression().fit([[0, 1e308], [1, -1e308]], [0, 1])
