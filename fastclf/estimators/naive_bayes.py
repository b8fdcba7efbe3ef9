"""Naive Bayes as an estimator."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.core.parameters import choice, positive
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.table import FIRST_LEVEL
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.generative import GenerativeClassifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.columns import CATEGORICAL, COUNTS, FAMILIES, GAUSSIAN, Columns
from fastclf.models.generative.estimates import plain
from fastclf.models.generative.naive_bayes import NaiveBayesModel, Smoothing
from fastclf.models.sources import Batch, Source


class NaiveEstimator(GenerativeClassifier):
    """A subclass implements `_columns` and `_own_belief`. What it does not take as a parameter stays as it is here."""

    alpha: Any = 1.0
    var_smoothing: float = 1e-9
    accepts_text = True

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        raise NotImplementedError

    def _own_belief(self, classes: Array) -> ClassPriors:
        raise NotImplementedError

    def _alpha(self) -> Any:
        return self.alpha

    def _smoothing(self, training: Dataset, n_columns: int) -> Smoothing:
        alpha, var_smoothing = self._alpha(), positive("var_smoothing", self.var_smoothing, or_zero=True)
        if not np.ndim(alpha):
            return Smoothing(positive("alpha", alpha, or_zero=True), np.ones(n_columns), var_smoothing)
        if np.shape(alpha) != (n_columns,) or training.schema.categories:
            raise ParameterError("alpha must be one number or, if every column holds counts, one for each column.")
        return Smoothing(
            1.0, np.array([max(positive("Each alpha", each, or_zero=True), 1e-300) for each in alpha]), var_smoothing
        )

    def _fit_model(self, training: Dataset, frame: Frame) -> NaiveBayesModel:
        return self._update_model(training, frame, None)

    def _update_model(self, training: Dataset, frame: Frame, earlier: NaiveBayesModel | None) -> NaiveBayesModel:
        columns = self._columns(training, frame) if earlier is None else earlier.columns
        if training.schema.matrix_width and np.isin(columns.families, [GAUSSIAN, CATEGORICAL]).any():
            raise DataError(
                "X is sparse, so its columns must be bernoulli, poisson or multinomial. Or pass X.toarray()."
            )
        settings = columns, self._smoothing(training, len(columns.families)), self._own_belief(training.classes)
        return NaiveBayesModel.fit(training.source, training.schema, len(training.classes), *settings, earlier)

    def predict_joint_log_proba(self, X: Rows) -> Floats:
        """log p(row, class). As in scikit-learn, a multinomial's coefficient is left out."""
        with limit_threads(self.n_jobs):
            return self._model.log_density(self._encode(X), with_orderings=False) + self.class_log_prior_

    @property
    def _model(self) -> NaiveBayesModel:
        return cast(NaiveBayesModel, self._fitted.model)

    def _of_families(self, by_column: Floats, *families: str) -> Floats:
        return by_column[
            :, np.isin(self._model.columns.families, list(map(FAMILIES.index, families)))[: by_column.shape[1]]
        ]

    @property
    def families_(self) -> dict[str, str]:
        """The family of each column."""
        return self._model.family_names(self._fitted.schema)

    @property
    def class_count_(self) -> Floats:
        """The weight of each class."""
        return self._model.stats.weights

    @property
    def class_prior_(self) -> Floats:
        """As given, or else each class's share of the weight."""
        return self._model.priors

    @property
    def class_log_prior_(self) -> Floats:
        """The logarithm of `class_prior_`."""
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_)

    @property
    def theta_(self) -> Floats:
        """Each class's mean of each Gaussian column."""
        return self._of_families(self._model.estimates.gaussians[0], "gaussian")

    @property
    def var_(self) -> Floats:
        """Each class's variance of each Gaussian column, after smoothing."""
        return self._of_families(self._model.estimates.gaussians[1], "gaussian")

    @property
    def feature_count_(self) -> Floats:
        """Each class's total of each Bernoulli, Poisson or multinomial column."""
        return self._of_families(self._model.stats.totals, "bernoulli", "poisson", "multinomial")

    @property
    def feature_log_prob_(self) -> Any:
        """For those columns, the logarithm of the probability or the rate."""
        return self._of_families(self._model.count_logs, "bernoulli", "poisson", "multinomial")

    @property
    def category_count_(self) -> list[Floats]:
        """For each categorical column, each class's weight of each level; gaps, if any, come last."""
        return [self._model.stats.levels[:, codes] for _, codes in self._model.categories(self._fitted.schema).values()]

    @property
    def category_log_prob_(self) -> list[Floats]:
        """The same as smoothed log-probabilities."""
        logs = plain(self._model.estimates.levels)
        return [logs[:, codes] for _, codes in self._model.categories(self._fitted.schema).values()]


def _refuse_third_level(source: Source, column: Column, j: int) -> None:
    """Raise at the first row of the rarest level."""

    def count(batch: Batch) -> Array:
        return np.bincount(batch.table.codes[:, j], minlength=column.n_codes)

    counts = source.fold(count, lambda a, b: a + b)
    rarest = int(counts[FIRST_LEVEL:].argmin())
    problem = f"{quote(column.levels[rarest])} is one of {len(column.levels)} levels, but bernoulli has two."

    def refuse(batch: Batch) -> None:
        for row in np.flatnonzero(batch.table.codes[:, j] == FIRST_LEVEL + rarest):
            raise DataError(problem, column.name, int(row))

    source.fold(refuse, lambda *_: None)


class NaiveBayes(NaiveEstimator):
    """Columns that are independent within a class, each with a family of its own.

    Missing numbers and unseen levels are skipped. A value that is outside its family is an error.

    Parameters
    ----------
    families : str, list or dict, optional
        "gaussian", "bernoulli", "poisson", "multinomial" or "categorical": one for all the numbers, one
        for every column, or some by name or position. By default a number is Gaussian, a category
        categorical, and a text or a sparse column multinomial. The multinomial numbers form one group of
        counts, and the words of each text another.
    priors : list, dict or "uniform", optional
        By default, each class's share of the weight.
    rule : {"posterior", "likelihood"}, default="posterior"
        "likelihood" ignores the priors.
    alpha : float, default=1.0
        Added to each count of a level, a 0, a 1 or a word. For a Poisson rate, it is that many more rows
        at the column's mean. It may be 0.
    var_smoothing : float, default=1e-9
        The share of a Gaussian column's whole variance that is added to each class's.
    categorical_features : list of names, positions or booleans, optional
        Columns that are categories, besides those of strings, booleans or categoricals.
    text_features : list of names, positions or booleans, optional
        Columns of free text, each read as the counts of its words.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    families_, class_count_, class_prior_, class_log_prior_, theta_, var_, feature_count_, feature_log_prob_
    category_count_, category_log_prob_, classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> rows = [[36.6, 0, "no"], [36.9, 1, "no"], [38.4, 4, "yes"], [39.1, 6, "no"]]
    >>> model = NaiveBayes({1: "poisson"}).fit(rows, ["well", "well", "ill", "ill"])
    >>> model.families_
    {'x0': 'gaussian', 'x1': 'poisson', 'x2': 'categorical'}
    >>> model.predict([[None, 5, "no"]]).tolist()
    ['ill']
    """

    def __init__(
        self,
        families: Any = None,
        *,
        priors: Any = None,
        rule: str = "posterior",
        alpha: Any = 1.0,
        var_smoothing: float = 1e-9,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.families = families
        self.priors = priors
        self.rule = rule
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _own_belief(self, classes: Array) -> ClassPriors:
        return self._belief(classes, self.priors, must_add_up=True)

    def _asked(self, frame: Frame) -> dict[int, str]:
        """The families that were given, by position."""
        given: Any = {} if self.families is None else self.families
        if isinstance(given, str):
            is_for_text = given.lower() in (FAMILIES[family] for family in COUNTS)
            others = set() if is_for_text else frame.select(self.text_features, "text_features")
            given = {} if given == "auto" else {j: given for j in range(frame.width) if j not in others}
        elif not hasattr(given, "items"):
            if np.shape(given) != (frame.width,):
                raise ParameterError(
                    f"families must be one name, a dict, or a list of {frame.width}: one for each column."
                )
            given = dict(enumerate(given))
        return {
            frame.position(column, "families"): choice(
                "A distribution in families", name.lower() if isinstance(name, str) else name, FAMILIES
            )
            for column, name in given.items()
        }

    def _schema_options(self, frame: Frame) -> Mapping[str, Any]:
        asked = self._asked(frame)
        levels = {j for j, family in asked.items() if family == "categorical"}
        categorical = levels | frame.select(self.categorical_features, "categorical_features")
        return {"categorical_features": categorical, "flags_as_numbers": asked.keys() - levels}

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        schema, asked = training.schema, self._asked(frame)
        for j, column in enumerate(schema.categories):
            family = "categorical" if isinstance(self.families, str) else asked.get(schema.positions[column.name])
            if family == "bernoulli" and len(column.levels) > 2:  # with two levels, the two families are one
                _refuse_third_level(training.source, column, j)
            if family not in (None, "bernoulli", "categorical"):
                raise DataError(f"it holds categories, so it cannot be {family}. Give it numbers.", column.name)
        families = [asked.get(j, "multinomial") for j in range(schema.matrix_width)]
        families += [asked.get(schema.positions[column.name], "gaussian") for column in schema.numbers]
        for text in schema.texts:
            families.append(asked.get(schema.positions[text.name], "multinomial"))
            if FAMILIES.index(families[-1]) not in COUNTS:
                problem = f"it holds text, so it cannot be {families[-1]}. Use multinomial, bernoulli or poisson."
                raise DataError(problem, text.name)
        return Columns.of(schema, list(map(FAMILIES.index, families)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
