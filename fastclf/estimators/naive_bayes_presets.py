"""scikit-learn's four naive Bayes classes.

Each gives all the numeric columns the same distribution (family). Categorical columns stay categorical.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.parameters import boolean
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError, quote, warn_of_no_effect
from fastclf.estimators.attributes import read_only
from fastclf.estimators.naive_bayes import NaiveEstimator
from fastclf.models.base import Dataset, Model
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.columns import BERNOULLI, CATEGORICAL, COUNTS, GAUSSIAN, MAX_INDEX, MULTINOMIAL, Columns

MIN_ALPHA = 1e-10
"""The least smoothing, unless `force_alpha` is set."""


class Preset(NaiveEstimator):
    """A naive Bayes estimator whose numeric columns all have the distribution `_family`."""

    _family: ClassVar[int]

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        return {"booleans_as_numbers": range(frame.width)}

    def _threshold(self) -> float | None:
        return None

    def _min_levels(self, width: int) -> Integers:
        return np.empty(0, np.int64)

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        schema = training.schema
        text_family = self._family if self._family in COUNTS else MULTINOMIAL
        width = len(schema.numbers) + schema.matrix_width
        families = [self._family] * width + [text_family] * len(schema.texts)
        return Columns.of(schema, families, self._threshold(), self._min_levels(width))


class GaussianNB(Preset):
    """Naive Bayes with a Gaussian for each numeric column. It has the attributes of `NaiveBayes`.

    Parameters
    ----------
    priors : list, dict or "uniform", optional
        The prior probability of each class. By default, its fraction of the training weight.
    var_smoothing : float, default=1e-9
        The fraction of a column's overall variance that is added to its variance in each class. Unless it is 0, a
        class in which a column is constant gets at least a hundredth.
    rule, categorical_features, text_features, text_encoder, class_weight, n_jobs
        The decision rule, the column types, the class weights and the threads, as `NaiveBayes` describes them.

    Examples
    --------
    >>> GaussianNB().fit([[0], [2], [10], [12]], [0, 0, 1, 1]).theta_.tolist()
    [[1.0], [11.0]]
    """

    _family = GAUSSIAN

    def __init__(
        self,
        *,
        priors: Any = None,
        var_smoothing: float = 1e-9,
        rule: str = "posterior",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.rule = rule
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.text_encoder = text_encoder
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _own_priors(self, classes: Array) -> ClassPriors:
        return self._class_priors(classes, self.priors, must_add_up=True)

    @read_only
    def epsilon_(self) -> Floats:
        """The amount that smoothing added to each column's variances."""
        return self._model.smoothing.var_smoothing * self._model.estimates.overall[1]


class CountPreset(Preset):
    """A preset with scikit-learn's parameters for discrete distributions."""

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        rule: str = "posterior",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.rule = rule
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.text_encoder = text_encoder
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _alpha(self) -> Any:
        alphas = np.asarray(self.alpha)
        if boolean("force_alpha", self.force_alpha) or alphas.dtype.kind not in "iuf":
            return self.alpha
        is_raised = (alphas >= 0) & (alphas < MIN_ALPHA)
        if is_raised.any():
            warn_of_no_effect(f"alpha was raised to {MIN_ALPHA:g}. To use it as it is, set force_alpha=True.")
        return np.where(is_raised, MIN_ALPHA, alphas).tolist()

    def _own_priors(self, classes: Array) -> ClassPriors:
        is_uniform = not boolean("fit_prior", self.fit_prior) and self.class_prior is None
        return self._class_priors(classes, "uniform" if is_uniform else self.class_prior, "class_prior")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._family != CATEGORICAL
        tags.input_tags.positive_only = self._family != BERNOULLI
        tags.input_tags.categorical = self._family == CATEGORICAL
        tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(CountPreset):
    """Naive Bayes with the numeric columns as the counts of one multinomial. The counts may be fractional.

    Parameters
    ----------
    alpha : float or array, default=1.0
        Additive (Laplace) smoothing: one number, or one for each column.
    force_alpha : bool, default=True
        If False, `alpha` is raised to at least 1e-10, with a warning.
    fit_prior : bool, default=True
        Whether to learn the class priors. If False, they are uniform unless `class_prior` is given.
    class_prior : list or dict, optional
        The prior probability of each class.
    rule, categorical_features, text_features, text_encoder, class_weight, n_jobs
        The decision rule, the column types, the class weights and the threads, as `NaiveBayes` describes them.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["a", "b"]).predict_proba([[1, 0]]).round(9).tolist()
    [[0.8, 0.2]]
    """

    _family = MULTINOMIAL


class BernoulliNB(CountPreset):
    """Naive Bayes with a Bernoulli distribution for each numeric column.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A number above this threshold is read as 1, and any other as 0. With None, the numbers must be 0 or 1.
    alpha, force_alpha, fit_prior, class_prior
        The smoothing and the priors, as `MultinomialNB` describes them.
    rule, categorical_features, text_features, text_encoder, class_weight, n_jobs
        The decision rule, the column types, the class weights and the threads, as `NaiveBayes` describes them.

    Examples
    --------
    >>> BernoulliNB().fit([[7], [0]], ["a", "b"]).predict([[2]]).tolist()
    ['a']
    """

    _family = BERNOULLI
    _live_parameters = ("binarize",)

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        rule: str = "posterior",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            rule=rule,
            categorical_features=categorical_features,
            text_features=text_features,
            text_encoder=text_encoder,
            class_weight=class_weight,
            n_jobs=n_jobs,
        )
        self.binarize = binarize

    def _with_live_parameters(self, model: Any) -> Model:
        if model.columns.threshold == self._threshold():
            return model
        return replace(model, columns=replace(model.columns, threshold=self._threshold()))

    def _threshold(self) -> float | None:
        if self.binarize is not None and not (isinstance(self.binarize, Real) and np.isfinite(self.binarize)):
            raise ParameterError(f"binarize must be a finite number or None, not {quote(self.binarize)}.")
        return None if self.binarize is None else float(self.binarize)


class CategoricalNB(CountPreset):
    """Naive Bayes with each number read as the index of a level, without its fractional part.

    A column's levels run from 0 to its highest index.

    Parameters
    ----------
    min_categories : int or list of int, optional
        The minimum number of levels: one number for all the numeric columns, or one for each.
    alpha, force_alpha, fit_prior, class_prior
        The smoothing and the priors, as `MultinomialNB` describes them.
    rule, categorical_features, text_features, text_encoder, class_weight, n_jobs
        The decision rule, the column types, the class weights and the threads, as `NaiveBayes` describes them.

    Examples
    --------
    >>> CategoricalNB().fit([[0], [0], [2], [2]], [0, 0, 1, 1]).predict_proba([[0]]).round(9).tolist()
    [[0.75, 0.25]]
    """

    _family = CATEGORICAL

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        rule: str = "posterior",
        categorical_features: Any = None,
        text_features: Any = None,
        text_encoder: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            rule=rule,
            categorical_features=categorical_features,
            text_features=text_features,
            text_encoder=text_encoder,
            class_weight=class_weight,
            n_jobs=n_jobs,
        )
        self.min_categories = min_categories

    def _min_levels(self, width: int) -> Integers:
        min_levels = np.asarray(0 if self.min_categories is None else self.min_categories)
        if (
            min_levels.dtype.kind not in "iu"
            or min_levels.shape not in [(), (width,)]
            or (min_levels < 0).any()
            or (min_levels > MAX_INDEX).any()
        ):
            raise ParameterError(f"min_categories must be a whole number up to {MAX_INDEX:,}, or a list of {width}.")
        return np.broadcast_to(min_levels, width).astype(np.int64)

    @read_only
    def feature_log_prob_(self) -> list[Floats]:
        """scikit-learn's name for `category_log_prob_`."""
        return self.category_log_prob_

    @property
    def n_categories_(self) -> Integers:
        """The number of levels of each column."""
        return np.array([counts.shape[1] for counts in self.category_count_])
