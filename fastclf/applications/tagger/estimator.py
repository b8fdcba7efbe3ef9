"""The sequence tagger as an estimator."""

import warnings
from typing import Any, Self, cast

import numpy as np

from fastclf.applications.tagger.features import MIN_CONTEXTS, FeatureFunction, features_of
from fastclf.applications.tagger.fit import Likelihood, minimise
from fastclf.applications.tagger.model import Tagger, evaluation_of
from fastclf.applications.tagger.sentences import Sentences
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import MAX_TAGS
from fastclf.core.parameters import count, positive
from fastclf.data.labels import as_vector, encode_labels
from fastclf.data.values import Factors, numbered
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.linear import ConvergenceWarning
from fastclf.estimators.saving import Saveable
from fastclf.kernels.threads import limit_threads, serial_blas
from fastclf.metrics.evaluation import Evaluation


class SequenceTagger(Saveable):
    """Tag all the tokens of a sentence together, with a linear-chain conditional random field.

    Minimises ``C · Σ -log p(tags | sentence) + ‖w‖² / 2``.

    Parameters
    ----------
    features : function, optional
        ``features(tokens, i)`` describes token i of a sentence: by a list of names, in which a number is a feature
        known by its position; or by a dict whose values are strings, booleans or numbers. The tokens may then be of
        any type. By default they are strings, described by their case, shape, prefixes and suffixes, and the two
        words on either side.
    C : float, default=3.0
        The inverse of the penalty's strength.
    tol : float, default=0.1
        The fit ends when five iterations lower the objective by less than this share of it.
    max_iter : int, default=1000
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_, transitions_, feature_names_, coef_, n_iter_

    Examples
    --------
    >>> sentences = [["they", "fish"], ["the", "fish", "swim"], ["we", "swim"]]
    >>> tags = [["PRON", "VERB"], ["DET", "NOUN", "VERB"], ["PRON", "VERB"]]
    >>> SequenceTagger().fit(sentences, tags).predict([["we", "fish"], ["the", "fish"]])
    [['PRON', 'VERB'], ['DET', 'NOUN']]
    """

    def __init__(
        self,
        features: FeatureFunction | None = None,
        *,
        C: float = 3.0,
        tol: float = 0.1,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, sentences: Any, tags: Any) -> Self:
        """Learn from a list of tokens for each sentence, and a list of as many tags."""
        if not (self.features is None or callable(self.features)):
            raise ParameterError(f"features must be a function of (tokens, i), or None, not {quote(self.features)}.")
        C, tol = positive("C", self.C), positive("tol", self.tol, or_zero=True)
        max_iter, (given, truth) = count("max_iter", self.max_iter), _paired(sentences, tags)
        classes, labels = _encoded(truth)
        with limit_threads(self.n_jobs), serial_blas:
            features = features_of(given, self.features, MIN_CONTEXTS)
            objective = Likelihood(features, given.starts, labels, len(classes), C)
            point, iterations, has_converged = minimise(objective, tol, max_iter)
        if not has_converged:
            message = f"The tagger was still improving after {max_iter:,} iterations. Raise max_iter, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        transitions, weights = np.split(point.coefs, [len(classes) ** 2])
        state = features.names, transitions.reshape(len(classes), -1), objective.weight_indices, weights, iterations
        return self._keep(Tagger(self.features, *state, numbers_by_position=True), classes=classes)

    def predict(self, sentences: Any) -> list[list[Any]]:
        """The most probable labelling of each sentence."""
        model, given = self._model, Sentences.of(sentences)
        with limit_threads(self.n_jobs):
            return given.split(self.classes_[model.tags(given)].tolist())

    def predict_proba(self, sentences: Any) -> list[Floats]:
        """For each sentence, ``marginals[token, tag]`` over all its labellings, in the order of `classes_`."""
        model, given = self._model, Sentences.of(sentences)
        with limit_threads(self.n_jobs):
            return given.split(model.tags_and_marginals(given)[1])

    def predict_marginals(self, sentences: Any) -> list[list[dict[Any, float]]]:
        """`predict_proba`, as a dict by tag for each token."""
        tags = self.classes_.tolist()
        return [[dict(zip(tags, row, strict=True)) for row in own.tolist()] for own in self.predict_proba(sentences)]

    def evaluate(self, sentences: Any, tags: Any) -> Evaluation:
        """Every score of `fastclf.metrics.evaluate`, over the tokens."""
        card, (given, truth) = self._fitted.scorecard(), _paired(sentences, tags)
        with limit_threads(self.n_jobs), truth.placing():
            self._model.score_into(card, given, truth.tokens)
            return evaluation_of(card)

    def score(self, sentences: Any, tags: Any) -> float:
        """The share of the tokens that get their own tag."""
        return self.evaluate(sentences, tags).accuracy

    @property
    def _model(self) -> Tagger:
        return cast(Tagger, self._fitted.model)

    @property
    def classes_(self) -> Array:
        """The tags seen in training, sorted."""
        return self._fitted.classes

    @property
    def transitions_(self) -> Floats:
        """The weight of each tag, in the rows, being followed by each."""
        return self._model.transitions

    @property
    def feature_names_(self) -> Array:
        """The name of each column of `coef_`."""
        return np.array(self._model.names, object)

    @property
    def coef_(self) -> Any:
        """A sparse matrix of tags by features. A feature has a weight for each tag that it was seen with."""
        return self._model.matrix[:-1].T.tocsr()

    @property
    def n_iter_(self) -> int:
        """The solver's iterations."""
        return self._model.iterations


def _paired(sentences: Any, tags: Any) -> tuple[Sentences, Sentences]:
    given, truth = Sentences.of(sentences), Sentences.of(tags, "tags")
    n_tokens, n_tags = np.diff(given.starts), np.diff(truth.starts)
    if len(n_tokens) != len(n_tags):
        raise DataError(f"There are {len(n_tokens):,} sentence(s), but {len(n_tags):,} list(s) of tags.")
    for i in np.flatnonzero(n_tokens != n_tags):
        raise DataError(f"it has {n_tokens[i]:,} token(s), but {n_tags[i]:,} tag(s).", place=f"sentence {i}")
    return given, truth


def _encoded(tags: Sentences) -> tuple[Array, Integers]:
    is_text = set(map(type, tags.tokens)) == {str}
    with tags.placing():
        vector = Factors(*numbered(tags.tokens)) if is_text else as_vector(tags.tokens, "tags")
        classes, labels = encode_labels(vector, "tags")
    if len(classes) < 2:
        raise DataError(f"The sentences have {len(classes)} distinct tag(s), but a tagger needs two or more.")
    if len(classes) > MAX_TAGS:
        raise DataError(f"There are {len(classes):,} distinct tags; the limit is {MAX_TAGS:,}. Are they the words?")
    return classes, labels
