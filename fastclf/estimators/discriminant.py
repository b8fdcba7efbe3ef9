"""Quadratic and linear discriminant analysis as estimators."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import TransformerMixin

from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.parameters import choice, count, positive, share, switch
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError
from fastclf.estimators.base import input_names
from fastclf.estimators.generative import GenerativeClassifier
from fastclf.estimators.logistic import LogisticRegression
from fastclf.kernels.strips import RAW
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.generative.discriminant import Discriminant
from fastclf.models.generative.discriminant_fit import Settings, fit


class DiscriminantAnalysis(GenerativeClassifier):
    _is_shared: ClassVar[bool]
    priors: Any
    reg_param: float
    shrinkage: float | str | None
    scale: bool
    tol: float
    solver: str
    covariance_estimator: None

    def _settings(self, training: Dataset) -> Settings:
        if self.covariance_estimator is not None:
            raise ParameterError("covariance_estimator is not supported. Use shrinkage or reg_param.")
        solver = choice("solver", self.solver, ["svd", "eigen", "lsqr"])
        is_automatic = isinstance(self.shrinkage, str) and bool(choice("shrinkage", self.shrinkage, ["auto"]))
        return Settings(
            is_shared=self._is_shared,
            belief=self._belief(training.classes, self.priors),
            reg_param=share("reg_param", self.reg_param),
            shrinkage=None if is_automatic else share("shrinkage", self.shrinkage or 0),
            scale=switch("scale", self.scale),
            tol=positive("tol", self.tol, or_zero=True),
            pools_by_priors=self._is_shared and solver != "svd" and self.priors is not None,
        )

    def _fit_model(self, training: Dataset, frame: Frame) -> Discriminant:
        model = fit(training.source, training.schema, len(training.classes), self._settings(training))
        for problem in model.problems(training.schema, training.classes):
            warnings.warn(problem, stacklevel=4)
        return model

    def _update_model(self, training: Dataset, frame: Frame, earlier: Discriminant | None) -> Discriminant:
        if (settings := self._settings(training)).shrinkage is None:
            raise ParameterError('shrinkage="auto" needs all the rows at once. For partial_fit, give a number.')
        return fit(training.source, training.schema, len(training.classes), settings, earlier)

    def decision_function(self, X: Rows) -> Floats:
        """The log-odds of the second class or, with three or more, scores whose softmax is `predict_proba`."""
        scores = self._scores(X, None, RAW)
        return scores[:, 0] if scores.shape[1] == 1 else np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores

    @property
    def _model(self) -> Discriminant:
        return cast(Discriminant, self._fitted.model)

    @property
    def _shown(self) -> Integers:
        return self._model.shown_terms(self._fitted.schema)

    @property
    def term_names_(self) -> Array:
        """The name of each number, and of each level but its category's first."""
        return np.array(self._model.term_names(self._fitted.schema), object)[self._shown]

    @property
    def priors_(self) -> Floats:
        """As given, or else each class's share of the weight."""
        return self._model.priors

    @property
    def means_(self) -> Floats:
        """Each class's mean of each term."""
        return self._model.scatter.means[:, self._shown]

    @property
    def covariance_(self) -> Floats:
        """Of the terms, after any regularisation: one for each class, or the one that they share."""
        matrices = self._model.covariances(self._shown)
        return matrices[0] if self._is_shared else matrices


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """A Gaussian for each class, each with its own covariance.

    Parameters
    ----------
    priors : list, dict or "uniform", optional
        By default, each class's share of the weight.
    rule : {"posterior", "likelihood"}, default="posterior"
        "likelihood" ignores the priors.
    reg_param : float, default=0.0
        The covariance becomes ``(1 - reg_param) · covariance + reg_param · I``.
    shrinkage : float or "auto", optional
        The same, but towards the mean variance. "auto" is Ledoit and Wolf's amount, on the correlations.
    scale : bool, default=False
        Whether `reg_param` and a numeric `shrinkage` apply to standardised numbers.
    tol : float, default=1e-4
        A column is redundant if the earlier ones leave no more than this share of its standard deviation.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : None
        Text is refused: it is for `LogisticRegression` and `NaiveBayes`.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.
    solver, store_covariance, covariance_estimator
        Accepted for scikit-learn's sake. The first two have no effect, and the last must be None.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    priors_, means_, covariance_, scalings_, rotations_, term_names_, classes_, n_features_in_, feature_names_in_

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
        covariance_estimator: None = None,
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

    @property
    def scalings_(self) -> Floats:
        """Each class's variances along its principal axes, the largest first."""
        return np.linalg.eigvalsh(self.covariance_)[:, ::-1]

    @property
    def rotations_(self) -> Floats:
        """Each class's principal axes, as columns."""
        return np.linalg.eigh(self.covariance_)[1][..., ::-1]


class LinearDiscriminantAnalysis(TransformerMixin, DiscriminantAnalysis):
    """A Gaussian for each class, with one covariance for all. Its posterior is that of a logistic regression.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        As in scikit-learn, the last two pool the classes' covariances by any given `priors`, and not by their
        rows. It has no other effect.
    n_components : int, optional
        The directions that `transform` keeps: by default all, up to one fewer than the classes.
    shrinkage, priors, store_covariance, tol, covariance_estimator, rule, reg_param, scale
        As in `QuadraticDiscriminantAnalysis`.
    categorical_features, text_features, class_weight, n_jobs
        As in `QuadraticDiscriminantAnalysis`.

    Attributes
    ----------
    coef_, intercept_, priors_, means_, covariance_, xbar_, scalings_, explained_variance_ratio_, term_names_
    classes_, n_features_in_, feature_names_in_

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
        covariance_estimator: None = None,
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
        most = min(len(training.classes) - 1, len(schema.numbers) + sum(len(c.levels) - 1 for c in schema.categories))
        if self.n_components is not None and count("n_components", self.n_components) > max(most, 1):
            raise ParameterError(f"n_components cannot be larger than min(n_features, n_classes - 1), which is {most}.")
        return super()._settings(training)

    @property
    def _directions(self) -> Floats:
        return self._model.projection[0][:, : self.n_components]

    def transform(self, X: Rows) -> Floats:
        """The rows along the directions that best separate the classes, within each of which the variance is 1."""
        with limit_threads(self.n_jobs):
            table, directions = self._encode(X), self._directions
            if not directions.size:
                return np.empty((len(table), 0))
            return replace(self._model.linear, coefs=directions).scores(table)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column of `transform`."""
        input_names(self._fitted.schema, input_features)
        return np.array([f"{type(self).__name__.lower()}{j}" for j in range(self._directions.shape[1])], object)

    def to_logistic(self) -> LogisticRegression:
        """A fitted `LogisticRegression` that gives the very same probabilities."""
        logistic = LogisticRegression(C=np.inf, categorical_features=self.categorical_features, n_jobs=self.n_jobs)
        name, parameters = type(logistic).__name__, logistic.get_params()
        logistic.fitted_ = replace(self._fitted, model=self._model.linear, estimator=name, parameters=parameters)
        return logistic

    @property
    def coef_(self) -> Floats:
        """The coefficients of `term_names_`: one line for two classes, and otherwise a line for each."""
        return self.to_logistic().coef_

    @property
    def intercept_(self) -> Floats:
        """For each line of `coef_`."""
        return self.to_logistic().intercept_

    @property
    def xbar_(self) -> Floats:
        """The classes' means, averaged by the priors."""
        return self._model.centre[self._shown]

    @property
    def scalings_(self) -> Floats:
        """`transform` is ``(terms - xbar_) @ scalings_``, up to `n_components`."""
        return self._model.terms.in_input_units(self._model.projection[0])[self._shown]

    @property
    def explained_variance_ratio_(self) -> Floats:
        """Each direction's share of the variance between the classes."""
        variances = self._model.projection[1]
        return (variances / (variances.sum() or 1))[: self.n_components]
