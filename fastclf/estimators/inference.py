"""A linear estimator's statistics: standard errors, goodness of fit, tests and confidence intervals."""

import math
import warnings
from typing import Any, cast

import numpy as np

from fastclf.core.arrays import Floats, Rows
from fastclf.core.parameters import fraction
from fastclf.data.labels import find_class
from fastclf.errors import FitError, FitWarning, ParameterError, listing
from fastclf.estimators.coefficients import HasCoefficients
from fastclf.estimators.out_of_core import over_partitions
from fastclf.kernels.threads import limit_threads
from fastclf.models.linear import statistics
from fastclf.models.linear.intervals import confidence_limits
from fastclf.models.linear.model import LinearModel
from fastclf.models.linear.statistics import LikelihoodRatioTest

ROUNDING = 1e-6
"""Two deviances that differ by less than this fraction count as equal."""


class InferenceMethods(HasCoefficients):
    @property
    def _model(self) -> LinearModel:
        return cast(LinearModel, self._fitted.model)

    def _statistic(self, value: Any, name: str) -> Any:
        """Return a statistic of the fit, or raise `AttributeError` if it was not computed."""
        if value is None:
            raise AttributeError(
                f"{name} was not computed. Fit with inference=True and no L1 penalty, and leave coef_ as it is."
            )
        return value

    @property
    def standard_errors_(self) -> Floats:
        """The standard errors, laid out like `coef_` but with any intercept's first.

        They are NaN where there is none, as under separation.
        """
        found = self._statistic(self._model.report.standard_errors, "standard_errors_")
        return self._shaped(found[self._model.shown_terms(self._fitted.schema)].T)

    @property
    def deviance_(self) -> float:
        """The deviance: twice the log-likelihood of the saturated model minus twice that of this one."""
        return self._statistic(self._model.report.deviance, "deviance_")

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model that has only the intercept and any offsets."""
        return self._statistic(self._model.report.null_deviance, "null_deviance_")

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training rows."""
        return self._statistic(self._model.report.log_likelihood, "log_likelihood_")

    @property
    def aic_(self) -> float:
        """Akaike's information criterion, as R computes it."""
        return self._statistic(statistics.aic(self._model), "aic_")

    @property
    def r_squared_(self) -> float:
        """R² for least squares, the fraction of the deviance explained for Gamma, and otherwise McFadden's."""
        return self._statistic(statistics.r_squared(self._model), "r_squared_")

    @property
    def covariance_(self) -> Floats:
        """The covariance of the coefficients, in the order of ``standard_errors_.ravel()``: any intercept is first."""
        errors = np.ravel(self.standard_errors_)
        model = self._model
        root = model.report.covariance_root
        if root is None:
            self._statistic(errors if np.isnan(errors).all() else None, "covariance_")
            return np.full((len(errors), len(errors)), np.nan)
        root = model.terms.root_in_input_units(root)
        rows = root[model.shown_terms(self._fitted.schema)].swapaxes(0, 1).reshape(len(errors), -1)
        rows[np.isnan(errors)] = np.nan
        return rows @ rows.T

    def _warn_if_invalid(self) -> None:
        if problem := statistics.why_tests_are_invalid(self._model):
            warnings.warn(problem, FitWarning, stacklevel=3)

    @over_partitions
    def predict_interval(self, X: Rows, level: float = 0.95, offset: Any = None, *, positive: Any = None) -> Floats:
        """Return the lower and upper confidence limits of each row's mean or probability, as two columns.

        They are symmetric on the scale of the link. They bound the mean, and not the target of a single new row.
        They are NaN for a level, or an interaction's pair of levels, that training lacked.

        Parameters
        ----------
        X : array or table
            The rows to predict.
        level : float, default=0.95
            The confidence level.
        offset : array or column name, optional
            A known term to add to each row's score.
        positive : label, optional
            The class whose probability is meant. By default the positive class or, if there is none, the predicted one.

        Examples
        --------
        >>> from fastclf import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 8]).predict_interval([[1.5]]).round(3)
        array([[3.417, 5.083]])
        """
        if fraction("level", level) in (0, 1):
            raise ParameterError(f"level must lie between 0 and 1, as 0.95 does, not {level}.")
        fitted, model = self._fitted, self._model
        classes = fitted.classes.tolist()
        if model.report.covariance_root is None or np.isnan(self.standard_errors_).all():
            raise FitError(
                "The model has no covariance, and so no intervals. Call fit, and not partial_fit, with C=inf and with "
                "more rows and clusters than coefficients. A model from the first release must be fitted again."
            )
        if (model.report.n_clusters or np.inf) < statistics.FEW_CLUSTERS:
            message = f"With only {model.report.n_clusters} clusters, the intervals tend to be too narrow."
            warnings.warn(message, FitWarning, stacklevel=3)
        if fitted.calibrator is not None and len(classes) > 2:
            raise FitError("A calibrated model of three or more classes has no intervals. Take them before calibrate.")
        self._warn_if_invalid()
        if positive is not None and not classes:
            raise ParameterError("A regression has no classes, so it takes no positive.")
        k = fitted.decision.positive_among(classes) if positive is None else find_class(classes, positive, "positive")
        with limit_threads(self.n_jobs):
            table, offsets = self._encode_with_offsets(X, offset)
            if not classes:
                return confidence_limits(model, table, offsets, level, None)
            chosen = fitted.decision.decide(fitted.outputs(table, offsets)) if k is None else np.full(len(table), k)
            limits = confidence_limits(model, table, offsets, level, chosen)
        if fitted.calibrator is None:
            return limits
        second = limits.ravel() if k else 1 - limits.ravel()
        return np.sort(fitted.calibrated(np.column_stack([1 - second, second]))[:, k].reshape(-1, 2))

    def likelihood_ratio_test(self, smaller_model: Any = None) -> LikelihoodRatioTest:
        """Test whether this model fits better than a smaller one that is nested in it.

        Parameters
        ----------
        smaller_model : fitted estimator, optional
            A model of the same family, fitted to the same rows with some of the terms. By default, the model that has
            only the intercept and any offsets.

        Returns
        -------
        statistic, df, p_value
            A named tuple: the χ² statistic, its degrees of freedom and the p-value.

        Examples
        --------
        >>> from fastclf import GeneralizedLinearModel
        >>> model = GeneralizedLinearModel("poisson").fit([["a"], ["a"], ["b"], ["b"]], [1, 3, 5, 7])
        >>> [round(value, 4) for value in model.likelihood_ratio_test()]
        [4.186, 1, 0.0408]
        """
        model = self._model
        if model.report.deviance is None or model.report.null_deviance is None:
            raise FitError("The model has no likelihood to test. Call fit, and leave coef_ as it is.")
        if smaller_model is None:
            test = statistics.overall_test(model)
        else:
            smaller = self._nested_model(smaller_model)
            df = (model.report.n_parameters or 0) - (smaller.report.n_parameters or 0)
            if df <= 0:
                raise ParameterError("smaller_model must have fewer coefficients. Call this on the larger model.")
            deviance = smaller.report.deviance or 0.0
            is_penalised = math.isfinite(min(model.report.C, smaller.report.C))
            if deviance < model.report.deviance - ROUNDING * model.report.null_deviance and not is_penalised:
                raise ParameterError("smaller_model fits better than this model, so it is not nested in it.")
            if not statistics.why_tests_are_invalid(model):
                smaller_model._warn_if_invalid()
            test = statistics.deviance_test(model, deviance, df)
        if test is None:
            raise FitError("There is nothing to test: the model has only an intercept, or fits every row exactly.")
        self._warn_if_invalid()
        if model.report.cov_type != "nonrobust":
            message = f'cov_type="{model.report.cov_type}" does not apply to a likelihood-ratio test.'
            advice = "Its p-value is not valid if the rows are dependent, or their variance is not the family's."
            warnings.warn(f"{message} {advice}", FitWarning, stacklevel=2)
        return test

    def _nested_model(self, smaller_model: Any) -> LinearModel:
        """Return another estimator's model, after checking as far as possible that it is nested in this one."""
        if not isinstance(smaller_model, InferenceMethods) or smaller_model._model.report.deviance is None:
            raise ParameterError("smaller_model must be one of fastclf's linear models, after fit.")
        model, smaller = self._model, smaller_model._model
        if smaller.family_name != model.family_name:
            raise ParameterError(f"smaller_model has the {smaller.family_name} family, not {model.family_name}.")
        sizes = [(each.terms.column_stats.rows, each.terms.column_stats.weight) for each in (model, smaller)]
        has_same_rows = np.allclose(sizes[0], sizes[1], rtol=1e-12, atol=0)
        has_offsets = model.report.has_offsets or smaller.report.has_offsets
        if model.terms.has_intercept == smaller.terms.has_intercept and not has_offsets:  # then the null model is one
            has_same_rows &= math.isclose(self.null_deviance_, smaller_model.null_deviance_, rel_tol=ROUNDING)
        if not model.family.has_dispersion:  # the saturated model depends only on the targets and the weights
            saturated = [each.log_likelihood_ + each.deviance_ / 2 for each in (self, smaller_model)]
            has_same_rows &= abs(saturated[0] - saturated[1]) <= ROUNDING * max(1, abs(self.log_likelihood_))
        if not has_same_rows:
            raise ParameterError("smaller_model must be fitted to the same rows, targets and weights as this model.")
        schema, smaller_schema = self._fitted.schema, smaller_model._fitted.schema
        extra = ["(offset)"] if smaller.report.has_offsets != model.report.has_offsets else []
        if schema.named and smaller_schema.named and model.basis is None:
            terms = {frozenset(name.split(":")) for name in model.term_names(schema)}
            extra += [name for name in smaller_model.term_names_ if frozenset(name.split(":")) not in terms]
        if extra:
            message = f"Only one of the models has {listing(extra)}."
            warnings.warn(f"{message} The p-value is valid only if they are nested.", FitWarning, stacklevel=3)
        return smaller
