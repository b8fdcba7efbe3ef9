import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.preprocessing import SplineTransformer

import fastclf
from fastclf import LinearRegression, LogisticRegression, SplineBasis
from fastclf.errors import FitWarning, ParameterError
from fastclf.report import plot_effect, write_report
from tests.samples import mixed_table


def knots_of(values, weights=None, n_knots=5):
    return SplineBasis(n_knots).fit(np.array(values, float)[:, None], sample_weight=weights).knots_[0].tolist()


def test_knots_are_quantiles_and_a_frequent_value_takes_only_one():
    assert knots_of(np.arange(101) ** 2) == [0, 25**2, 50**2, 75**2, 100**2]
    assert knots_of([0] * 5000 + list(range(1, 91)) + [np.nan] * 50) == [0, 30, 60, 90]
    assert knots_of([*range(-45, 46), *[0] * 5000]) == [-45, -16, 0, 15, 45]
    weights = np.arange(60) % 4
    assert knots_of(range(60), weights) == knots_of(np.arange(60).repeat(weights))


@pytest.mark.parametrize("values", [[3], [0, 1], [1, 2, 3], [0, 1, 2, 5, 9, 100, 1e6]], ids=str)
@pytest.mark.filterwarnings("ignore::fastclf.errors.RedundancyWarning")  # of the constant column
def test_a_column_of_few_values_gets_one_parameter_for_each(values):
    X = np.tile(values, 4)[:, None].astype(float)
    y = np.cos(X[:, 0])
    model = fastclf.GeneralizedLinearModel(basis=SplineBasis(5)).fit(X, y)
    assert len(SplineBasis(5).fit(X).get_feature_names_out()) == max(1, len(values) - 1)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-8)


def test_the_terms_span_the_cubic_splines_and_stay_level_beyond_the_range():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(300, 2)), rng.normal(size=300)
    basis = SplineBasis(6).fit(X)
    theirs = SplineTransformer(knots=np.column_stack(basis.knots_), include_bias=False).fit(X)
    new = np.r_[X[:20] * 1.1, [[-5, 1e300]]]
    expected = LinearRegression().fit(theirs.transform(X), y).predict(theirs.transform(new))
    np.testing.assert_allclose(
        LinearRegression().fit(basis.transform(X), y).predict(basis.transform(new)), expected, atol=1e-6
    )


def test_a_table_without_numbers_gets_plain_logistic_regression():
    X, y = mixed_table()
    X = X.select_dtypes(exclude="number")
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(LogisticRegression(basis=SplineBasis()).fit(X, y).predict_proba(X), expected)


def curved_table(n_rows=3000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(0, 6, n_rows), "noise": rng.normal(size=n_rows), "fixed": 1.0})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n_rows), "D")
    X.loc[::9, "noise"] = np.nan
    return X, np.where(rng.logistic(size=n_rows) < 3 * np.sin(X["age"]), "yes", "no")


def test_a_columns_curve_is_its_contribution_and_follows_the_truth(tmp_path):
    X, y = curved_table()
    model = LogisticRegression(basis=SplineBasis(scale=True)).fit(X, y)
    ages, curve = plot_effect(model, "age", Figure().add_subplot()).lines[1].get_data()
    assert np.abs(curve - 3 * np.sin(ages))[8:-8].max() < 0.6
    for i in (0, 50, -1):
        explanation = model.explain(X[1:2].assign(age=ages[i]))
        assert explanation.contributions.keys() == set(X)
        assert explanation.contributions["age"] == pytest.approx(curve[i])
    flipped = plot_effect(model.set_decision(positive="no"), "age", Figure().add_subplot())
    np.testing.assert_array_equal(flipped.lines[1].get_ydata(), -curve)
    write_report(tmp_path / "report.html", model.evaluate(X, y), model)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('alt="Effect of') == 3
    assert page.index("Effect of age") < page.index("Effect of day")
    with pytest.raises(ParameterError, match="SplineBasis"):
        plot_effect(LogisticRegression().fit(X, y), "age")


def test_the_command_line_streams_the_same_model_and_tunes_it(cli):
    X, y = curved_table(600)
    X.assign(y=y).to_csv("rows.csv", index=False)
    rows = "rows.csv", "--target", "y"
    cli("fit", *rows, "--model", "gam", "--set", "basis__n_knots=6", "--set", "C=2", "-o", "gam.fclf")
    cli(
        "fit",
        *rows,
        "--set",
        "scale=false",
        "--set",
        "basis=spline",
        "--set",
        "basis__n_knots=6",
        "--set",
        "basis__scale=true",
        "--set",
        "C=2",
        "-o",
        "set.fclf",
    )
    expected = LogisticRegression(C=2, basis=SplineBasis(6, scale=True)).fit(X, y).predict_proba(X)
    for name in ("gam.fclf", "set.fclf"):
        np.testing.assert_allclose(fastclf.load(name).predict_proba(X), expected, atol=1e-4)
    tuned = json.loads(cli("tune", *rows, "--model", "gam", "--folds", 2, "--json").out)
    assert (tuned["best"], set(tuned["best_settings"])) == ("gam", {"basis__n_knots", "C"})


def test_partial_fit_warns_when_rows_lie_beyond_the_first_calls_knots():
    X = np.arange(100.0)[:, None]
    model = LogisticRegression(basis=SplineBasis()).partial_fit(X[:20], X[:20, 0] > 9, classes=[False, True])
    with pytest.warns(FitWarning, match='"x0" lie beyond the knots'):
        model.partial_fit(X, X[:, 0] > 9)


def test_the_report_draws_dates_at_the_ends_of_the_calendar(tmp_path):
    days = [date(1, 1, 1), *(date(2024, 1, day) for day in range(1, 29)), date(9999, 12, 31)]
    X, y = {"ends": days}, np.arange(30) % 2
    model = LogisticRegression(basis=SplineBasis(scale=True)).fit(X, y)
    write_report(tmp_path / "report.html", model.evaluate(X, y), model)
    assert "Effect of ends" in (tmp_path / "report.html").read_text("utf-8")
