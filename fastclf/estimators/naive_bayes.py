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
from fastclf.estimators.attributes import read_only
from fastclf.estimators.generative import GenerativeClassifier
from fastclf.kernels.threads import limit_threads
from fastclf.models.base import Dataset
from fastclf.models.generative.base import ClassPriors
from fastclf.models.generative.columns import CATEGORICAL, COUNTS, FAMILIES, GAUSSIAN, Columns
from fastclf.models.generative.estimates import CONSTANT_VARIANCE, plain_logs
from fastclf.models.generative.naive_bayes import NaiveBayesModel, Smoothing
from fastclf.models.sources import Batch, Source


class NaiveEstimator(GenerativeClassifier):
    """The base class of the naive Bayes estimators.

    A subclass implements `_columns` and `_own_priors`. If it has no `alpha` or `var_smoothing` parameter, the defaults
    here apply.
    """

    alpha: Any = 1.0
    var_smoothing: float = 1e-9
    accepts_text = True

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        """Return the distribution of each numeric and sparse column."""
        raise NotImplementedError

    def _own_priors(self, classes: Array) -> ClassPriors:
        """Return the priors and the rule that this estimator's parameters give."""
        raise NotImplementedError

    def _alpha(self) -> Any:
        return self.alpha

    def _smoothing(self, training: Dataset, n_columns: int) -> Smoothing:
        alpha = self._alpha()
        var_smoothing = positive("var_smoothing", self.var_smoothing, or_zero=True)
        floor = CONSTANT_VARIANCE if var_smoothing else 0.0
        if not np.ndim(alpha):
            return Smoothing(positive("alpha", alpha, or_zero=True), np.ones(n_columns), var_smoothing, floor)
        if np.shape(alpha) != (n_columns,) or training.schema.categories:
            raise ParameterError("alpha must be one number or, if every column holds counts, one for each column.")
        extras = np.array([max(positive("Each alpha", each, or_zero=True), 1e-300) for each in alpha])
        return Smoothing(alpha=1.0, extras=extras, var_smoothing=var_smoothing, constant_variance=floor)

    def _fit_model(self, training: Dataset, frame: Frame) -> NaiveBayesModel:
        return self._update_model(training, frame, None)

    def _update_model(self, training: Dataset, frame: Frame, earlier: NaiveBayesModel | None) -> NaiveBayesModel:
        columns = self._columns(training, frame) if earlier is None else earlier.columns
        if training.schema.matrix_width and np.isin(columns.families, [GAUSSIAN, CATEGORICAL]).any():
            raise DataError(
                "X is sparse, so its columns must be bernoulli, poisson or multinomial. Or pass X.toarray()."
            )
        return NaiveBayesModel.fit(
            training.source,
            training.schema,
            n_classes=len(training.classes),
            columns=columns,
            smoothing=self._smoothing(training, len(columns.families)),
            class_priors=self._own_priors(training.classes),
            earlier=earlier,
        )

    def predict_joint_log_proba(self, X: Rows) -> Floats:
        """Return log p(row, class). As in scikit-learn, the multinomial coefficient is left out."""
        with limit_threads(self.n_jobs):
            return self._model.log_density(self._encode(X), with_orderings=False) + self.class_log_prior_

    @property
    def _model(self) -> NaiveBayesModel:
        return cast(NaiveBayesModel, self._fitted.model)

    def _of_families(self, by_column: Floats, *families: str) -> Floats:
        """Select the columns of a ``[class, column]`` array that belong to these families."""
        is_chosen = np.isin(self._model.columns.families, list(map(FAMILIES.index, families)))
        return by_column[:, is_chosen[: by_column.shape[1]]]

    @property
    def families_(self) -> dict[str, str]:
        """The distribution (family) of each column."""
        return self._model.family_names(self._fitted.schema)

    @read_only
    def class_count_(self) -> Floats:
        """The weight of each class."""
        return self._model.stats.weights

    @read_only
    def class_prior_(self) -> Floats:
        """The class priors: as given, or else each class's fraction of the training weight."""
        return self._model.priors

    @read_only
    def class_log_prior_(self) -> Floats:
        """The logarithm of `class_prior_`."""
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_)

    @read_only
    def theta_(self) -> Floats:
        """Each class's mean of each Gaussian column."""
        return self._of_families(self._model.estimates.gaussians[0], "gaussian")

    @read_only
    def var_(self) -> Floats:
        """Each class's variance of each Gaussian column, after smoothing."""
        return self._of_families(self._model.estimates.gaussians[1], "gaussian")

    @read_only
    def feature_count_(self) -> Floats:
        """Each class's total of each Bernoulli, Poisson or multinomial column."""
        return self._of_families(self._model.stats.totals, "bernoulli", "poisson", "multinomial")

    @read_only
    def feature_log_prob_(self) -> Any:
        """Each class's log-probability or log-rate of each Bernoulli, Poisson or multinomial column."""
        return self._of_families(self._model.count_logs, "bernoulli", "poisson", "multinomial")

    @read_only
    def category_count_(self) -> list[Floats]:
        """For each categorical column, each class's weight of each level. Missing values, if any, come last."""
        return [self._model.stats.levels[:, codes] for _, codes in self._model.categories(self._fitted.schema).values()]

    @read_only
    def category_log_prob_(self) -> list[Floats]:
        """The smoothed log-probability of each level, in the layout of `category_count_`."""
        logs = plain_logs(self._model.estimates.levels)
        return [logs[:, codes] for _, codes in self._model.categories(self._fitted.schema).values()]


def _refuse_third_level(source: Source, column: Column, j: int) -> None:
    """Refuse a Bernoulli column with more than two levels, naming the first row of its rarest level."""

    def count(batch: Batch) -> Array:
        return np.bincount(batch.table.codes[:, j], minlength=column.n_codes)

    counts = source.fold(count, lambda a, b: a + b)
    rarest = int(counts[FIRST_LEVEL:].argmin())
    problem = f"{quote(column.levels[rarest])} is one of {len(column.levels)} levels, but bernoulli has two."

    def refuse(batch: Batch) -> None:
        is_rarest = batch.table.codes[:, j] == FIRST_LEVEL + rarest
        if is_rarest.any():
            raise DataError(problem, column.name, int(is_rarest.argmax()))

    source.fold(refuse, lambda *_: None)


class NaiveBayes(NaiveEstimator):
    """Naive Bayes: the columns are independent within a class, and each has its own distribution (family).

    Missing numbers and unseen levels are skipped. A value that its distribution cannot produce is an error.

    Parameters
    ----------
    families : str, list or dict, optional
        The distributions: "gaussian", "bernoulli", "poisson", "multinomial" or "categorical". Give one name for all
        the numeric columns, a list with one for every column, or a dict by column name or position. By default a
        numeric column is Gaussian, a categorical column is categorical, and a text or sparse column is multinomial.
        The multinomial numeric columns form one group of counts, and the words of each text column another.
    priors : list, dict or "uniform", optional
        The prior probability of each class. By default, its fraction of the training weight.
    rule : {"posterior", "likelihood"}, default="posterior"
        The decision rule. "posterior" applies Bayes' rule, and "likelihood" ignores the priors.
    alpha : float, default=1.0
        Additive (Laplace) smoothing, added to each count of a level, a Bernoulli 0 or 1, or a word. For a Poisson
        rate, it acts as that many more rows at the column's mean. It may be 0.
    var_smoothing : float, default=1e-9
        The fraction of a Gaussian column's overall variance that is added to its variance in each class. Unless it is
        0, a class in which a column is constant gets at least a hundredth.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    text_features : list of names, positions or booleans, optional
        Columns of free text, each read as a bag of words.
    text_encoder : BagOfWords or str, optional
        How each text column is encoded: a `BagOfWords`, or one of the names "counts" (the default), "tfidf", "bigrams",
        "characters" and "character-pairs".
    class_weight : dict or "balanced", optional
        A multiplier for the weight of each class's rows.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    families_ : dict
        The distribution of each column, by name.
    class_count_ : ndarray of shape (classes,)
        The total weight of each class.
    class_prior_, class_log_prior_ : ndarray of shape (classes,)
        The class priors, and their logarithms.
    theta_, var_ : ndarray of shape (classes, Gaussian columns)
        Each class's mean and smoothed variance of each Gaussian column.
    feature_count_, feature_log_prob_ : ndarray of shape (classes, count columns)
        Each class's total of each Bernoulli, Poisson or multinomial column, and the log of its probability or rate.
    category_count_, category_log_prob_ : list of ndarray of shape (classes, levels)
        For each categorical column, each class's weight and smoothed log-probability of each level.
    classes_ : ndarray
        The class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns, if they had names.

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
        text_encoder: Any = None,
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
        self.text_encoder = text_encoder
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _own_priors(self, classes: Array) -> ClassPriors:
        return self._class_priors(classes, self.priors, must_add_up=True)

    def _given_families(self, frame: Frame) -> dict[int, str]:
        """Return the distributions that the `families` parameter names, by column position."""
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
        given_families = self._given_families(frame)
        levels = {j for j, family in given_families.items() if family == "categorical"}
        categorical = levels | frame.select(self.categorical_features, "categorical_features")
        return {"categorical_features": categorical, "booleans_as_numbers": given_families.keys() - levels}

    def _columns(self, training: Dataset, frame: Frame) -> Columns:
        schema = training.schema
        given_families = self._given_families(frame)
        for j, column in enumerate(schema.categories):
            family = (
                "categorical" if isinstance(self.families, str) else given_families.get(schema.positions[column.name])
            )
            if (
                family == "bernoulli" and len(column.levels) > 2
            ):  # with two levels, bernoulli and categorical are the same
                _refuse_third_level(training.source, column, j)
            if family not in (None, "bernoulli", "categorical"):
                raise DataError(f"it holds categories, so it cannot be {family}. Give it numbers.", column.name)
        families = [given_families.get(j, "multinomial") for j in range(schema.matrix_width)]
        families += [given_families.get(position, "gaussian") for position in schema.number_positions]
        for text in schema.texts:
            families.append(given_families.get(schema.positions[text.name], "multinomial"))
            if FAMILIES.index(families[-1]) not in COUNTS:
                problem = f"it holds text, so it cannot be {families[-1]}. Use multinomial, bernoulli or poisson."
                raise DataError(problem, text.name)
        return Columns.of(schema, list(map(FAMILIES.index, families)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
