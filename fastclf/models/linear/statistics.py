"""The statistics that follow from a linear model's report: goodness of fit, tests, and whether those are valid."""

from typing import NamedTuple, Protocol

import numpy as np

from fastclf.core.arrays import Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.models.bases import Basis
from fastclf.models.linear.families import IMPOSSIBLE_SCORE, Family
from fastclf.models.linear.report import FitReport
from fastclf.models.linear.terms import Terms

FEW_CLUSTERS = 30
"""The usual rule of thumb for the number of clusters that cluster-robust standard errors need."""


class FittedLinear(Protocol):
    """The parts of a `LinearModel` that its statistics and its summary read."""

    @property
    def family_name(self) -> str: ...
    @property
    def family(self) -> Family: ...
    @property
    def basis(self) -> Basis | None: ...
    @property
    def terms(self) -> Terms: ...
    @property
    def fitted_terms(self) -> Booleans: ...
    @property
    def coefs(self) -> Floats: ...
    @property
    def reference(self) -> int | None: ...
    @property
    def temperature(self) -> float: ...
    @property
    def report(self) -> FitReport: ...
    def term_names(self, schema: Schema) -> list[str]: ...
    def shown_terms(self, schema: Schema) -> Integers: ...


class LikelihoodRatioTest(NamedTuple):
    """The result of testing a model against a smaller one that is nested in it."""

    statistic: float
    """Twice the difference between their log-likelihoods."""
    df: int
    """The degrees of freedom: how many more coefficients the larger model has."""
    p_value: float
    """The χ² probability of so large a statistic, if the smaller model is true."""

    @classmethod
    def of(cls, statistic: float, df: int) -> "LikelihoodRatioTest":
        from scipy.special import chdtrc  # only now, as scoring a saved model needs no SciPy

        statistic = max(statistic, 0.0)
        return cls(statistic, df, float(chdtrc(df, statistic)))


def aic(model: FittedLinear) -> float | None:
    """Return Akaike's information criterion, or None without a likelihood. As in R, a dispersion is a parameter."""
    report = model.report
    if report.log_likelihood is None or report.n_parameters is None:
        return None
    return 2 * (report.n_parameters + model.family.has_dispersion - report.log_likelihood)


def n_observations(model: FittedLinear) -> float:
    return model.report.n_observations(model.terms.column_stats, model.family_name)


def residual_df(model: FittedLinear) -> float:
    """Return the residual degrees of freedom."""
    df = max(n_observations(model) - (model.report.n_parameters or 0), 0)
    return int(df) if df == int(df) else df


def r_squared(model: FittedLinear) -> float | None:
    """Return the fraction of the deviance explained if there is a dispersion, and otherwise McFadden's pseudo-R²."""
    report = model.report
    if report.deviance is None or report.null_deviance is None or report.log_likelihood is None:
        return None
    if model.family.has_dispersion:  # the likelihood of a density depends on the target's units
        return 1 - report.deviance / report.null_deviance if report.null_deviance else np.nan
    null_log_likelihood = report.log_likelihood - (report.null_deviance - report.deviance) / 2
    return 1 - report.log_likelihood / null_log_likelihood if null_log_likelihood else np.nan


def uses_t(model: FittedLinear) -> bool:
    """Tell whether tests use Student's t. As in statsmodels, robust ones use the normal distribution."""
    return model.family.has_dispersion and model.report.cov_type == "nonrobust"


def critical_value(model: FittedLinear, level: float) -> float:
    """Return the number of standard errors on each side of a confidence interval."""
    from scipy.special import ndtri, stdtrit

    return float(stdtrit(residual_df(model), (1 + level) / 2) if uses_t(model) else ndtri((1 + level) / 2))


def p_values(model: FittedLinear, statistics: Floats) -> Floats:
    """Return the two-sided p-values of t or z statistics."""
    from scipy.special import ndtr, stdtr

    return 2 * (stdtr(residual_df(model), -np.abs(statistics)) if uses_t(model) else ndtr(-np.abs(statistics)))


def has_scaled_down_weights(model: FittedLinear) -> bool:
    """Tell whether weights that count as numbers of rows add up to too few rows to fit, though the rows suffice."""
    n_parameters = model.report.n_parameters or 0
    return n_observations(model) <= n_parameters * (1 + 1e-9) < model.terms.column_stats.rows


def why_tests_are_invalid(model: FittedLinear) -> str | None:
    """Return why the model's p-values and intervals are not valid, with the remedy; or None if they are valid."""
    report = model.report
    if np.inf > report.C:
        mix = f", l1_ratio={report.l1_ratio:g}" if report.l1_ratio else ""
        return (
            f"The penalty (C={report.C:g}{mix}) shrinks the coefficients, so standard errors, p-values, intervals "
            "and AIC are not valid. For valid ones, fit with C=inf."
        )
    if has_scaled_down_weights(model):
        remedy = 'weight_type="precision"' + ("" if model.family.has_dispersion else ' and cov_type="HC1"')
        return (
            f"The weights add up to {model.terms.column_stats.weight:g}, and count as that many rows, so standard "
            f"errors and p-values are not valid. If they are not counts of rows, pass {remedy}."
        )
    if report.has_class_weights and (report.cov_type == "nonrobust" or report.weight_type == "frequency"):
        return (
            "Class weights are not counts of rows, so standard errors and p-values are not valid. For valid ones, "
            'pass cov_type="HC1" and weight_type="precision".'
        )
    if report.error:
        return "The fit did not converge, so standard errors and p-values are not valid."
    return None


def overall_test(model: FittedLinear) -> LikelihoodRatioTest | None:
    """Test the model against that with only its intercept and offsets. Return None if there is nothing to test."""
    report = model.report
    if report.deviance is None or report.null_deviance is None or report.n_parameters is None:
        return None
    df = report.n_parameters - model.terms.has_intercept * max(1, int(np.sum(_has_probability(model))) - 1)
    return deviance_test(model, report.null_deviance, df)


def deviance_test(model: FittedLinear, smaller_deviance: float, df: int) -> LikelihoodRatioTest | None:
    """Test the model against a nested one of this deviance, which has `df` fewer coefficients."""
    deviance = model.report.deviance
    if deviance is None or df <= 0 or (model.family.has_dispersion and not (deviance and smaller_deviance)):
        return None
    statistic = smaller_deviance - deviance
    if model.family.is_quadratic:
        statistic = n_observations(model) * float(np.log(smaller_deviance / deviance))
    elif model.family.has_dispersion:
        statistic *= n_observations(model) / deviance
    return LikelihoodRatioTest.of(statistic, df)


def f_test_p_value(model: FittedLinear, df: int) -> float:
    """Return the exact p-value of least squares against its null model, which has `df` fewer coefficients."""
    from scipy.special import betainc

    return float(betainc(residual_df(model) / 2, df / 2, min(1, 1 - (r_squared(model) or 0))))


def _has_probability(model: FittedLinear) -> Booleans:
    """Flag the scores of the classes that had weight in training."""
    return model.coefs[model.terms.constant] > IMPOSSIBLE_SCORE / 2
