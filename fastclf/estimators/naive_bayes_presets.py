"""scikit-learn's four naive Bayes classes. Each gives every number one family; categories stay categorical."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.parameters import switch
from fastclf.data.frames import Frame
from fastclf.errors import ParameterError, quote
from fastclf.estimators.naive_bayes import NaiveEstimator
from fastclf.models.base import Dataset
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.columns import BERNOULLI, CATEGORICAL, COUNTS, GAUSSIAN, MAX_INDEX, MULTINOMIAL, Columns


class Preset(NaiveEstimator):
    _family: ClassVar[int]

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        return {"flags_as_numbers": range(frame.width)}

    def _threshold(self) -> float | None:
        return None

    def _least_indices(self, width: int) -> Integers:
        return np.empty(0, np.int64)

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        schema, of_words = training.schema, self._family if self._family in COUNTS else MULTINOMIAL
        width = len(schema.numbers) + schema.matrix_width
        families = [self._family] * width + [of_words] * len(schema.texts)
        return Columns.of(schema, families, self._threshold(), self._least_indices(width))


class GaussianNB(Preset):
    """`NaiveBayes` with Gaussian numbers. It has the same parameters and attributes, but for `families`.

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
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.rule = rule
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _own_belief(self, classes: Array) -> ClassPriors:
        return self._belief(classes, self.priors, must_add_up=True)

    @property
    def epsilon_(self) -> Floats:
        """What was added to the variances of each column."""
        return self._model.smoothing.var_smoothing * self._model.estimates.overall[1]


class CountPreset(Preset):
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
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _alpha(self) -> Any:
        is_raised = not switch("force_alpha", self.force_alpha) and isinstance(self.alpha, Real)
        return 1e-10 if is_raised and 0 <= float(self.alpha) < 1e-10 else self.alpha

    def _own_belief(self, classes: Array) -> ClassPriors:
        is_uniform = not switch("fit_prior", self.fit_prior) and self.class_prior is None
        return self._belief(classes, "uniform" if is_uniform else self.class_prior, "class_prior")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.positive_only = self._family != CATEGORICAL, self._family != BERNOULLI
        tags.input_tags.categorical, tags.classifier_tags.poor_score = self._family == CATEGORICAL, True
        return tags


class MultinomialNB(CountPreset):
    """`NaiveBayes` with the numbers as one group of counts, which may be fractions.

    Parameters
    ----------
    alpha : float or array, default=1.0
    force_alpha : bool, default=True
        If False, `alpha` is at least 1e-10.
    fit_prior : bool, default=True
        If False, the priors are uniform.
    class_prior : list or dict, optional
    rule, categorical_features, text_features, class_weight, n_jobs
        As in `NaiveBayes`.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["a", "b"]).predict_proba([[1, 0]]).round(9).tolist()
    [[0.8, 0.2]]
    """

    _family = MULTINOMIAL


class BernoulliNB(CountPreset):
    """`NaiveBayes` with each number read as whether it is above `binarize`.

    With ``binarize=None`` the numbers must be 0 or 1. The other parameters are those of `MultinomialNB`.

    Examples
    --------
    >>> BernoulliNB().fit([[7], [0]], ["a", "b"]).predict([[2]]).tolist()
    ['a']
    """

    _family = BERNOULLI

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
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        shared = {
            "rule": rule,
            "categorical_features": categorical_features,
            "text_features": text_features,
            "class_weight": class_weight,
            "n_jobs": n_jobs,
        }
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior, **shared)
        self.binarize = binarize

    def _threshold(self) -> float | None:
        if self.binarize is not None and not (isinstance(self.binarize, Real) and np.isfinite(self.binarize)):
            raise ParameterError(f"binarize must be a finite number or None, not {quote(self.binarize)}.")
        return None if self.binarize is None else float(self.binarize)


class CategoricalNB(CountPreset):
    """`NaiveBayes` with each number, less any fraction, read as the index of a level.

    A column's levels run from 0 to its highest index, and are at least `min_categories` many: one number, or
    one for each column. The other parameters are those of `MultinomialNB`.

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
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        shared = {
            "rule": rule,
            "categorical_features": categorical_features,
            "text_features": text_features,
            "class_weight": class_weight,
            "n_jobs": n_jobs,
        }
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior, **shared)
        self.min_categories = min_categories

    def _least_indices(self, width: int) -> Integers:
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if (
            least.dtype.kind not in "iu"
            or least.shape not in [(), (width,)]
            or (least < 0).any()
            or (least > MAX_INDEX).any()
        ):
            raise ParameterError(f"min_categories must be a whole number up to {MAX_INDEX:,}, or a list of {width}.")
        return np.broadcast_to(least, width).astype(np.int64)

    @property
    def feature_log_prob_(self) -> list[Floats]:
        """`category_log_prob_`, by scikit-learn's name."""
        return self.category_log_prob_

    @property
    def n_categories_(self) -> Integers:
        """The number of levels of each column."""
        return np.array([counts.shape[1] for counts in self.category_count_])
