"""Logistic and softmax regression as an estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import choice, positive
from fastclf.data.labels import find_class
from fastclf.errors import ParameterError
from fastclf.estimators.classifier import SoftmaxClassifier
from fastclf.estimators.linear import LinearEstimator
from fastclf.estimators.out_of_core import over_partitions
from fastclf.kernels.strips import PROBABILITIES, RAW
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset, Fitted, Model
from fastclf.models.linear.families import Family, for_classes


class Boundary(NamedTuple):
    """The rows at which ``intercept + coef @ terms`` is 0."""

    intercept: float
    coef: Floats

    @property
    def point(self) -> float:
        """With one feature, the value at which the decision changes."""
        if len(self.coef) != 1:
            raise ParameterError(f"With {len(self.coef)} terms the boundary is no point. Use coef and intercept.")
        return float(-self.intercept / self.coef[0]) if self.coef[0] else np.nan


class LogisticRegression(LinearEstimator, SoftmaxClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    Minimises ``C · Σ weight · loss + l1_ratio · ‖w‖₁ + (1 - l1_ratio) · ‖w‖² / 2``, as scikit-learn
    does. The intercept is not penalised.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength. ``inf`` is no penalty, and gives standard errors.
    l1_ratio : float, default=0.0
        0 is the L2 penalty, 1 the L1 penalty, and between them the elastic net.
    fit_intercept : bool, default=True
    scale : bool, default=False
        Whether the penalty is on the coefficients of standardised numbers. `coef_` stays in the input's units.
    basis : PolynomialBasis, RBFBasis, transformer or function, optional
        Replaces the columns with functions of them.
    solver : {"auto", "irls", "lbfgs", "gd", "sgd"}, default="auto"
        All go to the same optimum. scikit-learn's names are accepted too.
    tol : float, default=1e-4
        How many standard errors a coefficient may be from the optimum.
    max_iter : int, optional
        By default, 100 for "irls", 1,000 passes for "sgd" and 10,000 for the others.
    learning_rate : "auto", float or function, default="auto"
        For "gd", "sgd" and `partial_fit`: the step along the mean gradient, in standardised units.
        A function gets the number k of the iteration, from 1.
    schedule : {"constant", "inverse", "inverse_sqrt"}, default="constant"
        Divides the step by 1, k or √k.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's coefficients.
    reference_class : label, optional
        The class whose coefficients are 0. With three or more classes and no penalty, the last by default.
    temperature : float, default=1.0
        Divides the scores at prediction. Near 0, the most probable class takes all.
    inference : bool or "auto", default="auto"
        Whether to compute standard errors; "auto" does where there is no penalty.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : list of names, positions or booleans, optional
        Columns of free text, each read as the counts of its words.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.
    random_state : int, optional
        For the order of the rows in "sgd". By default it is fixed.
    penalty : {"l2", "l1", "elasticnet", None}, optional
        scikit-learn's older way to set `l1_ratio`, or ``C=inf``.
    dual, intercept_scaling, verbose
        Accepted for scikit-learn's sake, with no effect.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms), or (classes, terms) for three or more classes
    intercept_, term_names_, standard_errors_, deviance_, null_deviance_, log_likelihood_, aic_, n_iter_
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> years = [[2020]] * 4 + [[2021]] * 4
    >>> model = LogisticRegression(C=float("inf")).fit(years, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> model.predict_proba([[2020], [2021]]).round(9)
    array([[0.75, 0.25],
           [0.25, 0.75]])
    >>> round(model.decision_boundary().point, 9)
    2020.5
    """

    accepts_text = True

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        scale: bool = False,
        basis: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        learning_rate: float | str | Callable[[int], float] = "auto",
        schedule: str = "constant",
        warm_start: bool = False,
        reference_class: Any = None,
        temperature: float = 1.0,
        inference: bool | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        random_state: Any = None,
        dual: bool = False,
        intercept_scaling: float = 1,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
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
        self.reference_class = reference_class
        self.temperature = temperature
        self.inference = inference
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.random_state = random_state
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _family(self, training: Dataset) -> Family:
        positive("temperature", self.temperature)
        return for_classes(len(training.classes))

    def _penalty(self) -> tuple[float, float]:
        C, l1_ratio = super()._penalty()
        if self.penalty is None:
            return np.inf, l1_ratio
        ratios = {"l2": 0.0, "l1": 1.0, "elasticnet": l1_ratio}
        return C, l1_ratio if self.penalty == "deprecated" else ratios[choice("penalty", self.penalty, ratios)]

    def _reference(self, training: Dataset) -> int | None:
        label = self.reference_class
        return None if label is None else find_class(training.classes, label, "reference_class")

    def _keep_trained(self, training: Dataset, model: Model) -> Self:
        super()._keep_trained(training, model)
        self.fitted_ = self._fitted
        return self

    @property
    def _fitted(self) -> Fitted:
        """With today's temperature, which needs no new fit."""
        fitted: Any = super()._fitted
        if fitted.model.temperature == self.temperature:
            return fitted
        model = replace(fitted.model, temperature=positive("temperature", self.temperature))
        return replace(fitted, model=model, parameters={**fitted.parameters, "temperature": self.temperature})

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, sparse matrix, list of rows, or pandas, Polars or PyArrow table
            Numbers, categories and dates, with gaps or without. It may also be a path, a `fastclf.scan` or a Dask
            data frame; the other arguments are then names of its columns.
        y : array or series
            A label for each row.
        sample_weight : array, optional
            A row of weight 2 counts as two rows.
        offset : array, optional
            Added to each row's log-odds. With three or more classes, it has a column for each.
        """
        return self._fit(X, y, sample_weight, offset)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Take stochastic steps over more rows. The first call settles the columns, and needs all the `classes`."""
        return self._partial_fit(X, y, self._declared(classes), sample_weight, offset)

    def decision_function(self, X: Rows, offset: Any = None) -> Floats:
        """The log-odds of the second class or, with three or more, a score for each; over the temperature."""
        scores = self._scores(X, offset, RAW)
        scores /= self._model.temperature
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @over_partitions
    def predict_proba(self, X: Rows, offset: Any = None) -> Floats:
        """The probability of each class, in the order of `classes_`, for each row."""
        return self._scores(X, offset, PROBABILITIES)

    @over_partitions
    def predict(self, X: Rows, offset: Any = None) -> Array:
        """Each row's class: the most probable, unless `set_decision` says otherwise. Of equals, the first."""
        model = self._model
        with limit_threads(self.n_jobs):  # a high temperature would round the probabilities to a tie
            plain = (
                replace(model, temperature=1.0) if model.temperature != 1 and self._fitted.decision.is_plain else model
            )
            return self._decide(plain.scores(*self._rows(X, offset), PROBABILITIES))

    def decision_boundary(self, first: Any = None, second: Any = None) -> Boundary:
        """Where two classes are equally probable. `second` wins on the positive side.

        The classes need naming only if there are three or more.
        """
        intercepts, coefs = self.intercept_, self.coef_
        if len(coefs) == 1:
            intercepts, coefs = np.r_[0, intercepts], np.vstack([np.zeros_like(coefs), coefs])
        if first is None and second is None and len(coefs) == 2:
            first, second = self.classes_.tolist()
        a, b = find_class(self.classes_, first, "first"), find_class(self.classes_, second, "second")
        return Boundary(float(intercepts[b] - intercepts[a]), coefs[b] - coefs[a])

    @property
    def n_iter_(self) -> Integers:
        """The solver's iterations over all the rows, as an array of one."""
        return np.array([self._model.report.iterations])
