"""Quadratic and linear discriminant analysis as estimators."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import TransformerMixin, clone

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import boolean, choice, count, fraction, positive
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError, warn_of_no_effect
from fastclf.estimators.attributes import read_only
from fastclf.estimators.base import input_names
from fastclf.estimators.coefficients import HasCoefficients
from fastclf.estimators.generative import GenerativeClassifier
from fastclf.estimators.logistic import LogisticRegression
from fastclf.kernels.strips import RAW
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset, Model
from fastclf.models.generative.discriminant import Discriminant
from fastclf.models.generative.discriminant_fit import Settings, fit
from fastclf.models.linear.model import LinearModel


class DiscriminantAnalysis(GenerativeClassifier):
    """The base class of linear and quadratic discriminant analysis."""

    _is_shared: ClassVar[bool]
    priors: Any
    reg_param: float
    shrinkage: float | str | None
    scale: bool
    tol: float
    solver: str
    covariance_estimator: Any

    def _settings(self, training: Dataset) -> Settings:
        if self.covariance_estimator is not None and self.shrinkage:
            raise ParameterError("Give shrinkage or covariance_estimator, but not both.")
        if self.covariance_estimator is not None and training.source.example_batch.weights is not None:
            raise ParameterError("A covariance_estimator takes no sample or class weights. Use shrinkage.")
        solver = choice("solver", self.solver, ["svd", "eigen", "lsqr"])
        is_automatic = isinstance(self.shrinkage, str) and bool(choice("shrinkage", self.shrinkage, ["auto"]))
        return Settings(
            is_shared=self._is_shared,
            class_priors=self._class_priors(training.classes, self.priors),
            reg_param=fraction("reg_param", self.reg_param),
            shrinkage=None if is_automatic else fraction("shrinkage", self.shrinkage or 0),
            scale=boolean("scale", self.scale),
            tol=positive("tol", self.tol, or_zero=True),
            pools_by_priors=self._is_shared and solver != "svd" and self.priors is not None,
            covariance_of=None if self.covariance_estimator is None else self._estimated_covariance,
        )

    def _estimated_covariance(self, rows: Floats) -> Floats:
        estimator = clone(self.covariance_estimator, safe=False)
        if hasattr(estimator, "fit"):
            estimator.fit(rows)
        if np.shape(getattr(estimator, "covariance_", ())) != (rows.shape[1],) * 2:
            raise ParameterError("covariance_estimator needs a fit method that sets covariance_.")
        return estimator.covariance_

    def _memory_need(self, is_on_dask: bool) -> str | None:
        return None if self.covariance_estimator is None else "A covariance_estimator"

    def _fit_model(self, training: Dataset, frame: Frame) -> Discriminant:
        model = fit(training.source, training.schema, len(training.classes), self._settings(training))
        for problem in model.problems(training.schema, training.classes):
            warnings.warn(problem, stacklevel=4)
        return model

    def _update_model(self, training: Dataset, frame: Frame, earlier: Discriminant | None) -> Discriminant:
        settings = self._settings(training)
        if settings.shrinkage is None or settings.covariance_of:
            cause = "covariance_estimator" if settings.covariance_of else 'shrinkage="auto"'
            raise ParameterError(f"{cause} needs all the rows at once. For partial_fit, give a number as shrinkage.")
        return fit(training.source, training.schema, len(training.classes), settings, earlier)

    def decision_function(self, X: Rows) -> Floats:
        """Return the log-odds of the second class or, with three or more, scores whose softmax is `predict_proba`."""
        scores = self._scores(X, None, RAW)
        if scores.shape[1] == 1:
            return scores[:, 0]
        return np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores

    @property
    def _model(self) -> Discriminant:
        return cast(Discriminant, self._fitted.model)

    @property
    def _shown_terms(self) -> Integers:
        return self._model.shown_terms(self._fitted.schema)

    @property
    def term_names_(self) -> Array:
        """The name of each numeric column, and of each level except its categorical column's first."""
        return np.array(self._model.term_names(self._fitted.schema), object)[self._shown_terms]

    @read_only
    def priors_(self) -> Floats:
        """The class priors: as given, or else each class's fraction of the training weight."""
        return self._model.priors

    @read_only
    def means_(self) -> Floats:
        """Each class's mean of each term."""
        return self._model.scatter.means[:, self._shown_terms]

    @read_only
    def covariance_(self) -> Floats:
        """The covariance of the terms after any regularisation: one for each class, or the one that they share."""
        matrices = self._model.covariances(self._shown_terms)
        return matrices[0] if self._is_shared else matrices


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """Quadratic discriminant analysis: a Gaussian for each class, each with its own covariance.

    The Gaussians are over the *terms*: the numeric columns, and the one-hot levels of the categorical columns.

    Parameters
    ----------
    priors : list, dict or "uniform", optional
        The prior probability of each class. By default, its fraction of the training weight.
    rule : {"posterior", "likelihood"}, default="posterior"
        The decision rule. "posterior" applies Bayes' rule, and "likelihood" ignores the priors.
    reg_param : float, default=0.0
        The covariance becomes ``(1 - reg_param) · covariance + reg_param · I``.
    shrinkage : float or "auto", optional
        Like `reg_param`, but it shrinks towards the mean variance times I. "auto" uses the Ledoit-Wolf estimate of
        the amount, on the correlation matrix.
    scale : bool, default=False
        Whether `reg_param` and a numeric `shrinkage` apply to standardised numeric columns.
    tol : float, default=1e-4
        A column counts as collinear if a regression on the earlier columns leaves at most this fraction of its
        standard deviation.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    text_features : None
        Text columns are not supported. Use `LogisticRegression` or `NaiveBayes` for them.
    class_weight : dict or "balanced", optional
        A multiplier for the weight of each class's rows.
    covariance_estimator : estimator, optional
        In place of `shrinkage`, an estimator of each class's covariance, such as those of `sklearn.covariance`. It
        needs the rows in memory, without weights. The model can then be pickled, but not saved.
    solver, store_covariance
        Accepted for compatibility with scikit-learn. They have no effect.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    priors_ : ndarray of shape (classes,)
        The class priors.
    means_ : ndarray of shape (classes, terms)
        Each class's mean of each term.
    term_names_ : ndarray of str
        The names of the terms. Each categorical column's first level is left out.
    covariance_ : ndarray of shape (classes, terms, terms)
        Each class's covariance, after any regularisation.
    scalings_ : ndarray of shape (classes, terms)
        Each class's variances along its principal axes, the largest first.
    rotations_ : ndarray of shape (classes, terms, terms)
        Each class's principal axes, as columns.
    classes_ : ndarray
        The class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns, if they had names.

    Examples
    --------
    >>> model = QuadraticDiscriminantAnalysis().fit([[-1], [1], [-9], [9]], ["narrow", "narrow", "wide", "wide"])
    >>> model.predict([[0], [5]]).tolist()
    ['narrow', 'wide']
    """

    _is_shared = False

    def __init__(
        self,
        *,
        priors: Any = None,
        rule: str = "posterior",
        reg_param: float = 0.0,
        shrinkage: float | str | None = None,
        scale: bool = False,
        tol: float = 1e-4,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        solver: str = "svd",
        store_covariance: bool = False,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.rule = rule
        self.reg_param = reg_param
        self.shrinkage = shrinkage
        self.scale = scale
        self.tol = tol
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.solver = solver
        self.store_covariance = store_covariance
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    @read_only
    def scalings_(self) -> Floats:
        """Each class's variances along its principal axes, the largest first."""
        return np.linalg.eigvalsh(self.covariance_)[:, ::-1]

    @read_only
    def rotations_(self) -> Floats:
        """Each class's principal axes, as columns."""
        return np.linalg.eigh(self.covariance_)[1][..., ::-1]


class LinearDiscriminantAnalysis(TransformerMixin, DiscriminantAnalysis, HasCoefficients):
    """Linear discriminant analysis: a Gaussian for each class, with one covariance for all.

    The Gaussians are over the *terms*: the numeric columns, and the one-hot levels of the categorical columns.
    The posterior has the form of a logistic regression.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        As in scikit-learn, "lsqr" and "eigen" weight the classes' covariances by `priors`, if those are given, and
        not by their numbers of rows. The solver has no other effect.
    n_components : int, optional
        The number of directions that `transform` keeps. By default all, which is at most the number of classes minus 1.
    shrinkage, priors, store_covariance, tol, covariance_estimator, rule, reg_param, scale
        The priors, the decision rule and the covariance settings, as `QuadraticDiscriminantAnalysis` describes them.
    categorical_features, text_features, class_weight, n_jobs
        The column types, the class weights and the threads, as `QuadraticDiscriminantAnalysis` describes them.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms), or (classes, terms) for three or more classes
        The coefficients of the decision function. They and the intercepts can be set.
    intercept_ : ndarray
        The intercept for each row of `coef_`.
    priors_ : ndarray of shape (classes,)
        The class priors.
    means_ : ndarray of shape (classes, terms)
        Each class's mean of each term.
    term_names_ : ndarray of str
        The names of the terms. Each categorical column's first level is left out.
    covariance_ : ndarray of shape (terms, terms)
        The shared covariance, after any regularisation.
    xbar_ : ndarray of shape (terms,)
        The average of the classes' means, weighted by the priors.
    scalings_ : ndarray of shape (terms, directions)
        The directions onto which `transform` projects.
    explained_variance_ratio_ : ndarray
        Each kept direction's fraction of the variance between the classes.
    classes_ : ndarray
        The class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns, if they had names.

    Examples
    --------
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], [0, 0, 1, 1])
    >>> model.to_logistic().decision_boundary().point
    3.0
    """

    _is_shared = True

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        rule: str = "posterior",
        reg_param: float = 0.0,
        scale: bool = False,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.rule = rule
        self.reg_param = reg_param
        self.scale = scale
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _settings(self, training: Dataset) -> Settings:
        schema = training.schema
        max_components = min(
            len(training.classes) - 1, len(schema.numbers) + sum(len(c.levels) - 1 for c in schema.categories)
        )
        if self.n_components is not None and count("n_components", self.n_components) > max(max_components, 1):
            raise ParameterError(
                f"n_components cannot be larger than min(n_features, n_classes - 1), which is {max_components}."
            )
        return super()._settings(training)

    @property
    def _directions(self) -> Floats:
        return self._model.projection[0][:, : self.n_components]

    def transform(self, X: Rows) -> Floats:
        """Project the rows onto the directions that best separate the classes, each of within-class variance 1."""
        if self.solver == "eigen":
            warn_of_no_effect(
                'With solver="eigen", scikit-learn does not centre the rows that it projects. fastclf always does, so '
                "its results differ by a constant. Leave solver out: the default takes every option."
            )
        with limit_threads(self.n_jobs):
            table = self._encode(X)
            directions = self._directions
            if not directions.size:
                return np.empty((len(table), 0))
            return replace(self._model.linear, coefs=directions).scores(table)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each column of `transform`."""
        input_names(self._fitted.schema, input_features)
        return np.array([f"{type(self).__name__.lower()}{j}" for j in range(self._directions.shape[1])], object)

    def to_logistic(self) -> LogisticRegression:
        """Return a fitted `LogisticRegression` that gives exactly the same probabilities."""
        logistic = LogisticRegression(C=np.inf, categorical_features=self.categorical_features, n_jobs=self.n_jobs)
        name = type(logistic).__name__
        parameters = logistic.get_params()
        logistic.fitted_ = replace(self._fitted, model=self._model.linear, estimator=name, parameters=parameters)
        return logistic

    def _linear_part(self, model: Any) -> LinearModel:
        return model.linear

    def _with_linear_part(self, model: Any, linear: LinearModel) -> Model:
        return replace(model, coefs=linear.coefs)

    @read_only
    def xbar_(self) -> Floats:
        """The classes' means, averaged by the priors."""
        return self._model.centre[self._shown_terms]

    @read_only
    def scalings_(self) -> Floats:
        """The projection matrix: `transform` returns the first `n_components` of ``(terms - xbar_) @ scalings_``."""
        return self._model.terms.in_input_units(self._model.projection[0])[self._shown_terms]

    @property
    def explained_variance_ratio_(self) -> Floats:
        """Each direction's fraction of the variance between the classes."""
        variances = self._model.projection[1]
        return (variances / (variances.sum() or 1))[: self.n_components]
