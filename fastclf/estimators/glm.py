"""Generalised linear models and least squares as estimators."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.core.parameters import choice
from fastclf.data.labels import finite_numbers, row_offsets
from fastclf.errors import DataError, ParameterError
from fastclf.estimators.explaining import ContributionMethods
from fastclf.estimators.linear import LinearEstimator
from fastclf.estimators.out_of_core import computed, over_partitions
from fastclf.estimators.targets import Targets, required
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import NO_CLASSES, Dataset
from fastclf.models.linear.families import GLM_FAMILIES, Family
from fastclf.models.sources import Source


def _check_targets(family: Family, values: Floats, weights: Floats | None) -> None:
    """Raise `DataError` for the first target that the family does not allow. Rows of weight 0 are ignored."""
    wrong = ~family.allows(values) | (np.abs(values) > 1e140)
    if weights is not None:
        wrong &= weights > 0
    if wrong.any():
        row = int(wrong.argmax())
        domain = family.domain if abs(values[row]) <= 1e140 else "small enough to square"
        raise DataError(f"y is {values[row]:g}, but a {family.name} target must be {domain}.", row=row)


class Regression(RegressorMixin, LinearEstimator, ContributionMethods):
    """The base class of the linear estimators that predict a number."""

    family: str = "gaussian"

    def _family(self, training: Dataset | None = None) -> Family:
        return GLM_FAMILIES[choice("family", self.family, GLM_FAMILIES)]

    def _targets(self, y: Any, weights: Floats | None, n_rows: int, classes: Array | None) -> Targets:
        values = finite_numbers(required(y, n_rows, self), "y", n_rows)
        _check_targets(self._family(), values, weights)
        return Targets.of(values, weights)

    def _stored_targets(self, dataset: Dataset) -> Source:
        family = self._family()
        dataset.source.fold(lambda batch: _check_targets(family, batch.targets, None), lambda *_: None)
        return dataset.source

    def _shaped(self, by_score: Floats) -> Any:
        return by_score[0]

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, sparse matrix, list of rows, or pandas, Polars or PyArrow table
            Numbers, categories and dates, with or without missing values. It may also be a path, a `fastclf.scan`
            or a Dask data frame; the other arguments are then names of its columns.
        y : array or series
            A number for each row.
        sample_weight : array, optional
            A row of weight 2 counts as two rows. See `weight_type`.
        offset : array, optional
            Added to each row's linear predictor, such as the logarithm of its exposure.
        groups : array or column name, optional
            Each row's cluster, such as its patient or its school, for ``cov_type="cluster"``.
        """
        return self._fit(X, y, sample_weight, offset, groups)

    @over_partitions
    def predict(self, X: Rows, offset: Any = None) -> Floats:
        """Return the expected target of each row."""
        with limit_threads(self.n_jobs):
            return self._model.expectations(*self._encode_with_offsets(X, offset))

    def score(self, X: Rows, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the R² of `predict`. The other arguments may name columns of `X`."""
        arguments = {"y": y, "sample_weight": sample_weight, "offset": offset}
        with limit_threads(self.n_jobs):
            table, values = self._encode_with(computed(X), {name: computed(each) for name, each in arguments.items()})
            predictions = self._model.expectations(table, row_offsets(values["offset"], len(table)))
        return float(r2_score(values["y"], predictions, sample_weight=values["sample_weight"]))

    @property
    def dispersion_(self) -> float:
        """Pearson's χ² over the residual degrees of freedom for the Gaussian and Gamma families, and otherwise 1."""
        return self._statistic(self._model.report.dispersion, "dispersion_")

    @property
    def n_iter_(self) -> int:
        """The number of the solver's iterations over all the rows."""
        return self._model.report.iterations

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


class GeneralizedLinearModel(Regression):
    """A regression whose target follows an exponential family. By default there is no penalty.

    Parameters
    ----------
    family : {"gaussian", "binomial", "poisson", "gamma"}, default="gaussian"
        The target's distribution. The link is the identity for "gaussian", the logit for "binomial", and otherwise
        the logarithm. A binomial target is a fraction of successes, and its `sample_weight` the number of trials.
    C : float, default=inf
        The inverse of the penalty's strength.
    l1_ratio, fit_intercept, scale, basis, solver, tol, max_iter, learning_rate, schedule, warm_start
        As in `LogisticRegression`.
    inference, interactions, reference_levels, cov_type, weight_type, categorical_features, random_state, n_jobs
        As in `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficients of `term_names_`, in the input's units.
    intercept_ : float
        The intercept, in the input's units.
    dispersion_ : float
        Pearson's χ² over the residual degrees of freedom for "gaussian" and "gamma", and otherwise 1.
    n_iter_ : int
        The number of the solver's iterations over all the rows.
    r_squared_ : float
        R² for "gaussian", the fraction of the deviance explained for "gamma", and otherwise McFadden's pseudo-R².
    term_names_, standard_errors_, covariance_, deviance_, null_deviance_, log_likelihood_, aic_
        As in `LogisticRegression`.
    n_features_in_, feature_names_in_
        As in `LogisticRegression`.

    Examples
    --------
    >>> model = GeneralizedLinearModel("poisson").fit([["a"], ["a"], ["b"], ["b"]], [1, 3, 5, 7])
    >>> model.predict([["a"], ["b"]]).round(9)
    array([2., 6.])
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        C: float = np.inf,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        scale: bool = False,
        basis: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        learning_rate: float | str | Callable[[int], float] = "auto",
        schedule: str = "constant",
        warm_start: bool = False,
        inference: bool | str = "auto",
        interactions: Any = None,
        reference_levels: Any = None,
        cov_type: str = "nonrobust",
        weight_type: str = "frequency",
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.scale = scale
        self.basis = basis
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.warm_start = warm_start
        self.inference = inference
        self.interactions = interactions
        self.reference_levels = reference_levels
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def partial_fit(self, X: Rows, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Take stochastic gradient steps on more rows. The first call fixes the columns."""
        return self._partial_fit(X, y, NO_CLASSES, sample_weight, offset)


class LinearRegression(Regression):
    """Least squares, as accurate as a QR factorisation. By default there is no penalty.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    C : float, default=inf
        The inverse of the penalty's strength. Ridge regression with α is ``C=1/α``.
    weight_type : {"frequency", "precision"}, default="frequency"
        Whether a sample weight is a number of rows, or the inverse of one row's variance as in weighted least squares.
    l1_ratio, scale, basis, tol, inference, interactions, reference_levels, cov_type, categorical_features, n_jobs
        As in `LogisticRegression`.
    copy_X, positive
        Accepted for compatibility with scikit-learn. X is never changed, and `positive` must be False.

    Attributes
    ----------
    coef_, intercept_, term_names_, standard_errors_, n_iter_, n_features_in_, feature_names_in_
        As in `GeneralizedLinearModel`.
    deviance_, null_deviance_, log_likelihood_, aic_, dispersion_, covariance_, r_squared_
        As in `GeneralizedLinearModel`.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 8])
    >>> model.coef_.round(9), model.standard_errors_.round(3)
    (array([2.3]), array([0.324, 0.173]))
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        C: float = np.inf,
        l1_ratio: float = 0.0,
        scale: bool = False,
        basis: Any = None,
        tol: float = 1e-6,
        inference: bool | str = "auto",
        interactions: Any = None,
        reference_levels: Any = None,
        cov_type: str = "nonrobust",
        weight_type: str = "frequency",
        categorical_features: Any = None,
        copy_X: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.C = C
        self.l1_ratio = l1_ratio
        self.scale = scale
        self.basis = basis
        self.tol = tol
        self.inference = inference
        self.interactions = interactions
        self.reference_levels = reference_levels
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.positive = positive
        self.n_jobs = n_jobs

    def _penalty(self) -> tuple[float, float]:
        if self.positive:
            raise ParameterError("positive=True is not supported: coefficients cannot be constrained.")
        return super()._penalty()
