"""The sequence tagger as an estimator."""

import warnings
from bisect import bisect_right
from typing import Any, Self, cast

import numpy as np

from fastclf.applications.tagger.evaluation import TaggerScorecard
from fastclf.applications.tagger.features import MIN_CONTEXTS, FeatureFunction, custom_features, word_features
from fastclf.applications.tagger.fit import Likelihood, default_tolerance, minimise
from fastclf.applications.tagger.model import Tagger
from fastclf.applications.tagger.schemes import Forbidden, scheme_of
from fastclf.applications.tagger.sentences import Sentences
from fastclf.applications.tagger.tokenizer import run_together_words
from fastclf.applications.tagger.tokens import are_ready_features, n_extra_columns, token_columns
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.limits import MAX_TAGS
from fastclf.core.parameters import count, positive
from fastclf.data.labels import as_vector, encode_labels
from fastclf.data.values import Factors, numbered
from fastclf.errors import DataError, ParameterError, listing, quote
from fastclf.estimators.linear import ConvergenceWarning
from fastclf.estimators.saving import Saveable
from fastclf.kernels.threads import limit_threads, serial_blas
from fastclf.metrics.entities import EntityTags, Span, are_entity_tags
from fastclf.metrics.evaluation import Evaluation


class SequenceTagger(Saveable):
    """Tag all the tokens of a sentence together, with a linear-chain conditional random field.

    The fit minimises ``C · Σ -log p(tags | sentence) + ‖w‖² / 2``. With entity tags such as B-PER, no prediction has a
    sequence that their scheme forbids.

    A token is a word, or a tuple of a word and extra columns such as its part of speech. It may also be a dict of
    features, as in sklearn-crfsuite, and then has no others.

    Parameters
    ----------
    features : function, optional
        ``features(tokens, i)`` returns the features of token i of a sentence, and the tokens may then be of any type.
        It returns either a dict of strings, booleans, numbers, lists and dicts, or a list of feature names. A number in
        a list is the value of a numeric feature that is named after its position. By default the features are a word's
        case, shape, prefixes and suffixes, the two words on either side, and any extra columns of those five.
    C : float, default=10.0
        The inverse of the strength of the L2 penalty.
    tol : float or "auto", default="auto"
        The fit ends when five iterations lower the objective by less than this fraction of it. "auto" is 0.1 for parts
        of speech, and far smaller where nearly all tokens have one tag, as with entities.
    max_iter : int, default=1000
        The maximum number of L-BFGS iterations.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : array of shape (tags,)
        The tags seen in training, sorted.
    transitions_ : array of shape (tags, tags)
        The weight of the row's tag being followed by the column's tag.
    feature_names_ : array of shape (features,)
        The name of each column of `coef_`.
    coef_ : sparse matrix of shape (tags, features)
        The weights of the features. A feature has a weight only for the tags that it was seen with.
    n_iter_ : int
        The number of iterations that the solver ran.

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
        C: float = 10.0,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, sentences: Any, tags: Any) -> Self:
        """Fit the tagger to a list of tokens for each sentence, and a list of as many tags for each."""
        if not (self.features is None or callable(self.features)):
            raise ParameterError(f"features must be a function of (tokens, i), or None, not {quote(self.features)}.")
        C = positive("C", self.C)
        tol = None if self.tol == "auto" else positive('tol, unless "auto",', self.tol, or_zero=True)
        max_iter = count("max_iter", self.max_iter)
        inputs, true_tags = _aligned_sentences(sentences, tags)
        classes, labels = _encode_tags(true_tags)
        tokens_are_features = self.features is None and are_ready_features(inputs.tokens)
        are_words = self.features is None and not tokens_are_features
        n_extra = n_extra_columns(inputs.tokens) if are_words else 0
        scheme = scheme_of(classes.tolist(), labels, inputs.starts)
        with limit_threads(self.n_jobs), serial_blas:
            features = (
                word_features(inputs, n_extra, MIN_CONTEXTS) if are_words else custom_features(inputs, self.features)
            )
            objective = Likelihood(features, inputs.starts, labels, len(classes), C)
            point, iterations, has_converged = minimise(
                objective, default_tolerance(labels) if tol is None else tol, max_iter
            )
        if not has_converged:
            message = f"The tagger was still improving after {max_iter:,} iterations. Raise max_iter, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        transitions, weights = np.split(point.coefs, [len(classes) ** 2])
        model = Tagger(
            function=self.features,
            names=features.names,
            transitions=transitions.reshape(len(classes), -1),
            weight_indices=objective.weight_indices,
            weights=weights,
            iterations=iterations,
            numbers_by_position=True,
            tokens_are_features=tokens_are_features,
            n_extra_columns=n_extra,
            scheme=scheme,
            forbidden=None if scheme is None else Forbidden.of(scheme, EntityTags.of(classes.tolist())),
            run_together=run_together_words(token_columns(inputs, n_extra)[0]) if are_words else [],
        )
        return self._set_fitted(model, classes=classes)

    def predict(self, sentences: Any) -> list[list[Any]]:
        """Return the most probable sequence of tags for each sentence."""
        model = self._model
        inputs = Sentences.of(sentences)
        with limit_threads(self.n_jobs):
            return inputs.split(self.classes_[model.tags(inputs)].tolist())

    def predict_spans(self, sentences: Any) -> list[list[Span]]:
        """Return the entities of each sentence, each as (start, stop, type), from a tagger of tags such as B-PER.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([["in", "New", "York"]], [["O", "B-LOC", "I-LOC"]])
        >>> tagger.predict_spans([["in", "New", "York"]])
        [[Span(start=1, stop=3, type='LOC')]]
        """
        classes = self.classes_.tolist()
        if not are_entity_tags(classes):
            raise ParameterError(
                f"predict_spans needs tags such as B-PER, I-PER and O, but these are {listing(classes)}."
            )
        inputs = Sentences.of(sentences)
        with limit_threads(self.n_jobs):
            tags = self._model.tags(inputs)
        starts = inputs.starts.tolist()
        by_sentence: list[list[Span]] = [[] for _ in starts[1:]]
        for start, stop, entity_type in EntityTags.of(classes).spans(tags, inputs.starts):
            i = bisect_right(starts, start) - 1
            by_sentence[i].append(Span(start - starts[i], stop - starts[i], entity_type))
        return by_sentence

    def predict_proba(self, sentences: Any) -> list[Floats]:
        """Return the marginal probabilities ``[token, tag]`` of each sentence, with tags in the order of `classes_`."""
        model = self._model
        inputs = Sentences.of(sentences)
        with limit_threads(self.n_jobs):
            return inputs.split(model.tags_and_marginals(inputs)[1])

    def predict_marginals(self, sentences: Any) -> list[list[dict[Any, float]]]:
        """Return the probabilities of `predict_proba` as a dict from tag to probability for each token."""
        tags = self.classes_.tolist()
        return [
            [dict(zip(tags, row, strict=True)) for row in marginals.tolist()]
            for marginals in self.predict_proba(sentences)
        ]

    def evaluate(self, sentences: Any, tags: Any) -> Evaluation:
        """Return all the metrics of `fastclf.metrics.evaluate`, computed over the tokens.

        With tags such as B-PER, it also has `entity_precision`, `entity_recall` and `entity_f1`, and a table by type.
        """
        scorecard = TaggerScorecard(self._fitted)
        inputs, true_tags = _aligned_sentences(sentences, tags)
        with limit_threads(self.n_jobs), true_tags.locating_errors():
            scorecard.add(inputs, true_tags.tokens)
            return scorecard.result()

    def score(self, sentences: Any, tags: Any) -> float:
        """Return the accuracy: the fraction of the tokens that are tagged correctly."""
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
        """The weight of the row's tag being followed by the column's tag."""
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
        """The number of iterations that the solver ran."""
        return self._model.iterations


def _aligned_sentences(sentences: Any, tags: Any) -> tuple[Sentences, Sentences]:
    """Return the tokens and the tags as `Sentences`, after checking that every token has one tag."""
    inputs, true_tags = Sentences.of(sentences), Sentences.of(tags, "tags")
    n_tokens, n_tags = np.diff(inputs.starts), np.diff(true_tags.starts)
    if len(n_tokens) != len(n_tags):
        raise DataError(f"There are {len(n_tokens):,} sentence(s), but {len(n_tags):,} list(s) of tags.")
    is_mismatched = n_tokens != n_tags
    if is_mismatched.any():
        i = is_mismatched.argmax()
        raise DataError(f"it has {n_tokens[i]:,} token(s), but {n_tags[i]:,} tag(s).", place=f"sentence {i}")
    return inputs, true_tags


def _encode_tags(tags: Sentences) -> tuple[Array, Integers]:
    """Return the distinct tags, sorted, and each token's index among them."""
    is_text = set(map(type, tags.tokens)) == {str}
    with tags.locating_errors():
        vector = Factors(*numbered(tags.tokens)) if is_text else as_vector(tags.tokens, "tags")
        classes, labels = encode_labels(vector, "tags")
    if len(classes) < 2:
        raise DataError(f"The sentences have {len(classes)} distinct tag(s), but a tagger needs two or more.")
    if len(classes) > MAX_TAGS:
        raise DataError(
            f"There are {len(classes):,} distinct tags; the limit is {MAX_TAGS:,}. "
            "Check that the words were not given as the tags."
        )
    return classes, labels
