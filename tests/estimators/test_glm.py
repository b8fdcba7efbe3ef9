import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model

import fastclf
from fastclf import GeneralizedLinearModel, LinearRegression, PolynomialBasis
from fastclf.errors import DataError, RedundancyWarning, SeparationWarning
from tests.samples import mixed_table, regression

STATSMODELS_FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}

QR_DIGITS = {"norris": 12.1, "pontius": 12.2, "noint1": 14.7, "noint2": 15, "filip": 8.1, "longley": 10.9}
QR_DIGITS |= {f"wampler{i + 1}": digits for i, digits in enumerate([9.3, 13.7, 9.1, 7.8, 5.9])}
"""Correct digits in the worst coefficient, from NumPy's float64 QR."""


def test_warpbreaks_matches_r_to_every_printed_digit(public_data):
    rows = pd.read_csv(public_data / "warpbreaks.csv")
    published = json.loads((public_data / "warpbreaks_glm.json").read_text())
    rows["tension"] = rows["tension"].map({"L": "1 L", "M": "2 M", "H": "3 H"})  # the order that R's factor has
    summary = GeneralizedLinearModel("poisson").fit(rows[["wool", "tension"]], rows["breaks"]).summary().as_dict()
    table = pd.DataFrame(summary["tables"][0]["rows"])
    facts = summary["facts"]
    assert table["coefficient"].round(5).tolist() == published["coefficients"]
    assert table["std. error"].round(5).tolist() == published["standard_errors"]
    # R takes its errors from the last iteration but one, and so prints 81.302 where the optimum has 81.3014.
    assert table["z"].round(3).tolist()[1:] == published["z_values"][1:]
    assert table["z"][0] == pytest.approx(published["z_values"][0], abs=1e-3)
    found = [round(facts[name], 2) for name in ("null deviance", "deviance", "residual df", "AIC")]
    assert found == [published[name] for name in ("null_deviance", "residual_deviance", "residual_df", "aic")]


@pytest.mark.parametrize("by_basis", [False, True])
@pytest.mark.parametrize("name", QR_DIGITS)
def test_nist_coefficients_are_within_a_digit_of_qr(public_data, name, by_basis):
    rows = pd.read_csv(public_data / "nist" / f"{name}.csv", float_precision="round_trip").astype(float)
    certified = json.loads((public_data / "nist" / "certified.json").read_text())[name]
    X = rows.drop(columns="y").to_numpy()
    has_intercept = certified["terms"][0] == "1"
    basis = None
    if X.shape[1] == 1:
        degree = len(certified["terms"]) - has_intercept
        if by_basis:
            basis = PolynomialBasis(degree)
        else:
            X = X ** np.arange(1, degree + 1)
    model = LinearRegression(fit_intercept=has_intercept, basis=basis).fit(X, rows["y"])
    found = np.r_[model.intercept_, model.coef_] if has_intercept else model.coef_
    np.testing.assert_allclose(found, certified["coefficients"], 10 ** (1 - QR_DIGITS[name]))
    np.testing.assert_allclose(
        model.standard_errors_, certified["standard_errors"], rtol=1e-6, atol=1e-9 if "wampler" in name else 0
    )


@pytest.mark.parametrize("family", STATSMODELS_FAMILIES)
def test_each_family_matches_statsmodels_with_weights_and_offsets(family):
    X, y = regression(family)
    weights = np.arange(400) % 3 + 1
    offset = np.cos(np.arange(400)) / 3
    model = GeneralizedLinearModel(family).fit(X, y, weights, offset)
    theirs = sm.GLM(y, sm.add_constant(X), STATSMODELS_FAMILIES[family], offset, freq_weights=weights).fit(
        tol=1e-13, tol_criterion="params"
    )
    np.testing.assert_allclose([model.intercept_, *model.coef_], theirs.params, 1e-8)
    np.testing.assert_allclose(model.standard_errors_, theirs.bse, 1e-6)
    np.testing.assert_allclose(model.predict(X, offset), theirs.fittedvalues, 1e-7)
    found = [model.deviance_, model.null_deviance_, model.dispersion_]
    np.testing.assert_allclose(found, [theirs.deviance, theirs.null_deviance, theirs.scale], 1e-7)


@pytest.mark.parametrize("family", STATSMODELS_FAMILIES)
def test_the_log_likelihood_is_that_of_the_distribution(family):
    from scipy import stats

    X, y = regression(family)
    model = GeneralizedLinearModel(family).fit(X, y, 5 if family == "binomial" else None)
    mean = model.predict(X)
    dispersion = model.deviance_ / len(y)
    logs = {
        "gaussian": lambda: stats.norm.logpdf(y, mean, dispersion**0.5),
        "binomial": lambda: stats.binom.logpmf((5 * y).round(), 5, mean),
        "poisson": lambda: stats.poisson.logpmf(y, mean),
        "gamma": lambda: stats.gamma.logpdf(y, 1 / dispersion, scale=mean * dispersion),
    }[family]()
    assert model.log_likelihood_ == pytest.approx(logs.sum())
    assert model.aic_ == pytest.approx(2 * (5 + (family in ("gaussian", "gamma")) - logs.sum()))


def test_least_squares_gives_t_statistics():
    X, y = regression("gaussian", n_rows=12)
    table = pd.DataFrame(LinearRegression().fit(X, y).summary().as_dict()["tables"][0]["rows"])
    theirs = sm.OLS(y, sm.add_constant(X)).fit()
    np.testing.assert_allclose(
        table[["t", "p", "95% low", "95% high"]], np.c_[theirs.tvalues, theirs.pvalues, theirs.conf_int()]
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LinearRegression(), linear_model.LinearRegression()),
        (LinearRegression(C=0.01), linear_model.Ridge(100)),
        (LinearRegression(C=1 / 80, l1_ratio=1), linear_model.Lasso(80 / 400, tol=1e-12)),
    ],
)
def test_least_squares_ridge_and_lasso_are_scikit_learns(ours, theirs):
    X, y = regression("gaussian")
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, 1e-8, strict=True)
    assert isinstance(ours.intercept_, float)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize(
    "y", [[3, 3, 3, 3], [0, 0, 0, 0], [1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3], [0, 1e-100, 2e-100, 3e-100]]
)
def test_a_perfect_fit_is_exact(y):
    X = [[0], [1], [2], [3]]
    np.testing.assert_allclose(LinearRegression().fit(X, y).predict(X), y, 1e-15, 1e-115)


def test_more_columns_than_rows_fit_exactly_and_say_what_was_left_out():
    X, y = regression("gaussian", n_rows=5, n_columns=7)
    with pytest.warns(RedundancyWarning, match='"x4", "x5", "x6"'):
        np.testing.assert_allclose(LinearRegression().fit(X, y).predict(X), y)


def test_a_level_with_no_counts_is_separation():
    with pytest.warns(SeparationWarning, match='"x0=b"'):
        GeneralizedLinearModel("poisson").fit([["a"], ["a"], ["b"], ["b"]], [1, 3, 0, 0])


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("poisson", -1, "must be 0 or more"),
        ("gamma", 0, "must be above 0"),
        ("binomial", 2, "must be from 0 to 1"),
        ("gaussian", np.nan, "must be a finite number"),
        ("gaussian", 1e200, "small enough"),
        ("gaussian", "high", "numbers only"),
    ],
)
def test_a_target_outside_the_family_is_refused_with_its_row(family, value, message):
    with pytest.raises(DataError, match=f"row 2: y .*{message}"):
        GeneralizedLinearModel(family).fit([[0], [1], [2]], [1, 1, value])


@pytest.mark.parametrize(
    "model", [LinearRegression(basis=PolynomialBasis(3)), GeneralizedLinearModel("poisson")], ids=repr
)
def test_a_regression_saves_loads_and_scores_a_file(model, cli):
    X, _ = mixed_table()
    model.fit(X.drop(columns="count"), X["count"]).save("model.fclf")
    X.to_csv("rows.csv", index=False)
    np.testing.assert_array_equal(fastclf.load("model.fclf").predict(X), model.predict(X))
    assert cli("describe", "model.fclf").out == f"{model.summary()}\n"
    np.testing.assert_allclose(
        np.array(cli("predict", "model.fclf", "rows.csv").out.split()[1:], float), model.predict(X)
    )
    assert "classifiers only" in cli("evaluate", "model.fclf", "rows.csv", code=2).err
