"""Logistic and softmax regression as an estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import choice, positive
from fastclf.data.labels import find_class
from fastclf.errors import ParameterError, warn_of_no_effect
from fastclf.estimators.classifier import SoftmaxClassifier
from fastclf.estimators.linear import LinearEstimator
from fastclf.estimators.out_of_core import over_partitions
from fastclf.kernels.strips import PROBABILITIES, RAW
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset, Model
from fastclf.models.linear.families import Family, for_classes
from fastclf.models.linear.fit import Settings


class Boundary(NamedTuple):
    """A linear decision boundary: the points at which ``intercept + coef @ terms`` is 0."""

    intercept: float
    """The constant in the log-odds of the second class against the first."""
    coef: Floats
    """The coefficient of each of the model's `term_names_` in those log-odds."""

    @property
    def point(self) -> float:
        """With one feature, the value at which the decision changes."""
        if len(self.coef) != 1:
            raise ParameterError(f"With {len(self.coef)} terms the boundary is not a point. Use coef and intercept.")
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
        Whether the model has an intercept.
    scale : bool, default=False
        Whether the penalty is on the coefficients of standardised numbers. `coef_` stays in the input's units.
    basis : PolynomialBasis, RBFBasis, transformer or function, optional
        A basis expansion, which replaces the columns with functions of them.
    solver : {"auto", "irls", "lbfgs", "gd", "sgd"}, default="auto"
        The optimisation method. All reach the same optimum. scikit-learn's names are accepted too.
    tol : float, default=1e-4
        How many standard errors a coefficient may be from the optimum.
    max_iter : int, optional
        The limit on iterations. By default, 100 for "irls", 1,000 passes for "sgd" and 10,000 for the others.
    learning_rate : "auto", float or function, default="auto"
        For "gd", "sgd" and `partial_fit`: the step size along the mean gradient, in standardised units.
        A function gets the number k of the iteration, from 1.
    schedule : {"constant", "inverse", "inverse_sqrt"}, default="constant"
        How the learning rate decays: it is divided by 1, k or √k.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's coefficients.
    reference_class : label, optional
        The class whose coefficients are 0. With three or more classes and no penalty, the last by default.
    temperature : float, default=1.0
        Divides the scores at prediction. Near 0, the most probable class gets all the probability.
    inference : bool or "auto", default="auto"
        Whether to compute standard errors; "auto" does where there is no penalty.
    interactions : list of pairs of names or positions, optional
        Pairs of numeric or categorical columns whose products are terms too, as in ``[("sex", "age")]``.
    reference_levels : dict, optional
        By column, the level that the others are measured against, as in ``{"dose": "placebo"}``. By default, an ordered
        categorical's first level, and otherwise the first in sorted order. Under a penalty only these have one.
    cov_type : {"nonrobust", "HC1", "cluster"}, default="nonrobust"
        The type of standard errors: model-based, robust to heteroscedasticity, or robust to dependence within the
        `groups` of `fit`.
    weight_type : {"frequency", "precision"}, default="frequency"
        Whether a sample weight is a number of rows, or the inverse of one row's variance. It changes no coefficient.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    text_features : list of names, positions or booleans, optional
        Columns of free text, each read as a bag of words.
    text_encoder : BagOfWords or str, optional
        How each text column is encoded: a `BagOfWords`, or one of the names "counts" (the default), "tfidf", "bigrams",
        "characters" and "character-pairs".
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.
    random_state : int, optional
        The seed for the order of the rows in "sgd". By default it is fixed, so fits are reproducible.
    penalty : {"l2", "l1", "elasticnet", None}, optional
        scikit-learn's older way to set `l1_ratio`, or ``C=inf``.
    dual, intercept_scaling, verbose
        Accepted for compatibility with scikit-learn. They have no effect, and the intercept is never penalised.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms), or (classes, terms) for three or more classes
        The coefficients of `term_names_`, in the input's units. They and the intercepts can be set.
    intercept_ : ndarray of shape (1,), or (classes,) for three or more classes
        The intercepts, in the input's units.
    term_names_ : ndarray of shape (terms,)
        The name of each column, level and missing-value indicator that has a coefficient.
    standard_errors_ : ndarray
        The standard errors, laid out like `coef_` but with any intercept's first. See `inference`.
    covariance_ : ndarray
        The covariance of the coefficients, in the order of ``standard_errors_.ravel()``.
    r_squared_ : float
        McFadden's pseudo-R².
    deviance_, null_deviance_ : float
        The deviance of the model, and of the model with only the intercept and any offsets.
    log_likelihood_, aic_ : float
        The log-likelihood of the training rows, and Akaike's information criterion.
    n_iter_ : ndarray of shape (1,)
        The number of the solver's iterations over all the rows.
    classes_ : ndarray of shape (classes,)
        The class labels.
    n_features_in_, feature_names_in_
        The number of input columns, and their names if they had any.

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
    _live_parameters = ("temperature",)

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
        interactions: Any = None,
        reference_levels: Any = None,
        cov_type: str = "nonrobust",
        weight_type: str = "frequency",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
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
        self.interactions = interactions
        self.reference_levels = reference_levels
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.text_encoder = text_encoder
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
        if self.penalty == "deprecated":
            return C, l1_ratio
        if self.penalty is None:
            if C not in (1, np.inf) or l1_ratio:
                warn_of_no_effect("penalty=None means no penalty, so C and l1_ratio have no effect.")
            return np.inf, l1_ratio
        ratios = {"l2": 0.0, "l1": 1.0, "elasticnet": l1_ratio}
        ratio = ratios[choice("penalty", self.penalty, ratios)]
        if self.penalty == "elasticnet" and not l1_ratio:
            warn_of_no_effect('penalty="elasticnet" needs an l1_ratio above 0. Without one, it is the L2 penalty.')
        elif l1_ratio not in (0, ratio):
            warn_of_no_effect(f'penalty="{self.penalty}" overrides l1_ratio={l1_ratio:g}. Leave penalty out.')
        return C, ratio

    def _settings(self, training: Dataset) -> Settings:
        settings = super()._settings(training)
        if self.solver == "liblinear" and settings.has_intercept and np.inf > settings.C:
            warn_of_no_effect(
                'solver="liblinear" penalises the intercept in scikit-learn, through intercept_scaling. fastclf never '
                "does, so its coefficients differ a little. Leave solver out: the default takes every penalty."
            )
        return settings

    def _reference(self, training: Dataset) -> int | None:
        label = self.reference_class
        return None if label is None else find_class(training.classes, label, "reference_class")

    def _with_live_parameters(self, model: Any) -> Model:
        return replace(model, temperature=positive("temperature", self.temperature))

    @property
    def classes_(self) -> Array:
        """The labels seen in training, sorted. Before a fit they can be set, with `coef_` and `intercept_`."""
        return self._fitted.classes

    @classes_.setter
    def classes_(self, labels: Any) -> None:
        if "fitted_" not in vars(self):
            self._assign("classes_", labels)
        elif not np.array_equal(labels, self.classes_):
            raise AttributeError("A fitted model's classes_ cannot be changed. Fit it on the other labels.")

    def sparsify(self) -> Self:
        """Make `coef_` a read-only sparse matrix. The model and its predictions stay as they are."""
        self._arrays()
        self._shows_sparse = True
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        self._arrays()
        self._shows_sparse = False
        return self

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, sparse matrix, list of rows, or pandas, Polars or PyArrow table
            Numbers, categories and dates, with or without missing values. It may also be a path, a `fastclf.scan`
            or a Dask data frame; the other arguments are then names of its columns.
        y : array or series
            A label for each row.
        sample_weight : array, optional
            A row of weight 2 counts as two rows. See `weight_type`.
        offset : array, optional
            Added to each row's log-odds. With three or more classes, it has a column for each.
        groups : array or column name, optional
            Each row's cluster, such as its patient or its school, for ``cov_type="cluster"``.
        """
        return self._fit(X, y, sample_weight, offset, groups)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Take stochastic gradient steps on more rows.

        The first call fixes the columns, and needs all the `classes`.
        """
        return self._partial_fit(X, y, self._partial_fit_classes(classes), sample_weight, offset)

    def decision_function(self, X: Rows, offset: Any = None) -> Floats:
        """Return the log-odds of the second class or, with three or more classes, a score for each.

        The result is divided by the temperature.
        """
        scores = self._scores(X, offset, RAW)
        scores /= self._model.temperature
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @over_partitions
    def predict_proba(self, X: Rows, offset: Any = None) -> Floats:
        """Return each row's probability of each class, in the order of `classes_`."""
        return self._scores(X, offset, PROBABILITIES)

    @over_partitions
    def predict(self, X: Rows, offset: Any = None) -> Array:
        """Return each row's most probable class, unless `set_decision` says otherwise. Ties go to the first class."""
        fitted, model = self._fitted, self._model
        with limit_threads(self.n_jobs):
            if model.temperature != 1 and fitted.decision.is_most_probable and fitted.calibrator is None:
                model = replace(model, temperature=1.0)  # a high temperature would round the probabilities to a tie
            return self._decide(fitted.calibrated(model.scores(*self._encode_with_offsets(X, offset), PROBABILITIES)))

    def decision_boundary(self, first: Any = None, second: Any = None) -> Boundary:
        """Return the boundary on which two classes are equally probable. `second` wins on its positive side.

        The classes need naming only if there are three or more.
        """
        coefs, intercepts, _ = self._arrays()
        if len(coefs) == 1:
            intercepts, coefs = np.r_[0, intercepts], np.vstack([np.zeros_like(coefs), coefs])
        if first is None and second is None and len(coefs) == 2:
            first, second = self.classes_.tolist()
        a, b = find_class(self.classes_, first, "first"), find_class(self.classes_, second, "second")
        return Boundary(float(intercepts[b] - intercepts[a]), coefs[b] - coefs[a])

    @property
    def n_iter_(self) -> Integers:
        """The number of the solver's iterations over all the rows, as an array of one element."""
        return np.array([self._model.report.iterations])
