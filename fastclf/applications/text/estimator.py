"""The bag of words as a transformer."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Self, cast

import numpy as np
from sklearn.base import TransformerMixin

from fastclf.applications.text.model import MAX_NGRAM_LENGTH, UNKNOWN, Cutoffs, Vocabulary
from fastclf.core.arrays import Array, Floats
from fastclf.core.parameters import boolean, choice, count, fraction
from fastclf.data.frames import is_dask
from fastclf.data.labels import as_vector
from fastclf.data.text import Corpus, as_documents
from fastclf.errors import DataError, ParameterError, quote
from fastclf.estimators.saving import Saveable
from fastclf.kernels.threads import limit_threads
from fastclf.kernels.words import words_of


class BagOfWords(TransformerMixin, Saveable, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn documents into a SciPy sparse matrix, with a column for each term.

    A word is a run of letters, digits and combining marks, normalised (NFKC) and case-folded. A term is a word or an
    n-gram of words. A missing value is treated as an empty document.

    Parameters
    ----------
    vocabulary : list or dict, optional
        The terms in the order of their columns, or a dict from term to column. By default the terms are learned from
        the documents, and sorted.
    binary : bool, default=False
        Whether to give 1 for a term that is present, instead of its count.
    tfidf : bool, default=False
        Whether to multiply by the inverse document frequency, and then scale each row to Euclidean length 1. That
        frequency is ``ln((1 + documents) / (1 + documents with the term)) + 1``.
    unk : bool, default=False
        Whether a last column, ``<unk>``, counts the out-of-vocabulary terms. If that column is all zero in
        training, it biases naive Bayes towards the smaller class; so use it with `min_df` or a given vocabulary.
    stop_words : list or "english", optional
        Words to ignore. They are removed first, and so are in no n-gram and not in ``<unk>``. "english" is
        scikit-learn's list.
    ngram_range : (int, int), default=(1, 1)
        The minimum and maximum number of words in a term.
    min_df, max_df : int or float, default=1 and 1.0
        Learn only the terms whose document frequency is in this range. An int is a number of documents, and a float
        is a fraction of them.
    max_features : int, optional
        Learn only this many terms, the most frequent. Ties go to the first in sorted order.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    vocabulary_ : dict
        The column index of each term.
    idf_ : array of shape (terms,)
        The inverse document frequency of each term. It is set only with ``tfidf=True``.

    Examples
    --------
    >>> bag = BagOfWords(stop_words=["a"])
    >>> bag.fit_transform(["A little lamb, little lamb", "A café"]).toarray()
    array([[0, 2, 2],
           [1, 0, 0]])
    >>> bag.get_feature_names_out().tolist()
    ['café', 'lamb', 'little']
    """

    def __init__(
        self,
        vocabulary: Any = None,
        *,
        binary: bool = False,
        tfidf: bool = False,
        unk: bool = False,
        stop_words: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.binary = binary
        self.tfidf = tfidf
        self.unk = unk
        self.stop_words = stop_words
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary from documents: a list, an array, a series, a table of one column, or an iterator."""
        with limit_threads(self.n_jobs):
            bag, corpus = self._learn(_documents(X))
            return self._set_fitted(bag.with_idf(bag.counts(corpus)) if self.tfidf else bag)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the vocabulary and return the documents' matrix, reading the documents only once."""
        with limit_threads(self.n_jobs):
            bag, corpus = self._learn(_documents(X))
            counts = bag.counts(corpus)
            return self._set_fitted(bag.with_idf(counts) if self.tfidf else bag)._model.weighted(counts)

    def transform(self, X: Any) -> Any:
        """Return a CSR matrix with a row for each document. A given vocabulary without `tfidf` needs no fit."""
        needs_no_fit = "fitted_" not in vars(self) and self.vocabulary is not None and not self.tfidf
        with limit_threads(self.n_jobs):
            if needs_no_fit:
                self.fit([])
            bag = self._model
            return bag.weighted(bag.counts(bag.read(_documents(X))))

    def _learn(self, documents: list[str]) -> tuple[Vocabulary, Corpus]:
        """Return the vocabulary, without IDF weights, and the tokenised documents."""
        boolean("tfidf", self.tfidf)
        bag = Vocabulary([], self._stop_words(), *self._ngram_lengths(), boolean("binary", self.binary))
        corpus = bag.read(documents)
        terms = self._cutoffs(len(documents)).vocabulary(corpus) if self.vocabulary is None else self._given_terms(bag)
        if boolean("unk", self.unk) and UNKNOWN not in terms:
            terms = [*terms, UNKNOWN]
        return replace(bag, terms=terms), corpus

    def _ngram_lengths(self) -> tuple[int, int]:
        if np.shape(self.ngram_range) != (2,):
            raise ParameterError(f"ngram_range must be a pair such as (1, 2), not {quote(self.ngram_range)}.")
        shortest = count("The start of ngram_range", self.ngram_range[0])
        longest = count("The end of ngram_range", self.ngram_range[1], shortest)
        if longest > MAX_NGRAM_LENGTH:
            raise ParameterError(f"ngram_range goes up to {longest:,}; the limit is {MAX_NGRAM_LENGTH}.")
        return shortest, longest

    def _stop_words(self) -> list[str]:
        given = () if self.stop_words is None else self.stop_words
        if isinstance(given, str) and choice("stop_words, unless it is a list,", given.lower(), ["english"]):
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            given = ENGLISH_STOP_WORDS
        return sorted({word for entry in _as_strings(given, "stop_words") for word in words_of(entry)})

    def _cutoffs(self, n_documents: int) -> Cutoffs:
        min_documents, max_documents = (
            count(name, value, 0) if isinstance(value, Integral) else round(fraction(name, value) * n_documents, 6)
            for name, value in (("min_df", self.min_df), ("max_df", self.max_df))
        )
        max_terms = None if self.max_features is None else count("max_features", self.max_features)
        return Cutoffs(min_documents, max_documents, max_terms)

    def _given_terms(self, bag: Vocabulary) -> list[str]:
        """Validate the `vocabulary` parameter, and return its terms in column order, normalised as documents are."""
        given = _as_strings(self.vocabulary, "vocabulary")
        if isinstance(self.vocabulary, Mapping):
            if set(self.vocabulary.values()) != set(range(len(given))):
                raise ParameterError("vocabulary must give each term a column of its own, counted from 0.")
            given.sort(key=self.vocabulary.__getitem__)
        terms = [entry if entry == UNKNOWN else " ".join(words_of(entry)) for entry in given]
        for entry, term in zip(given, terms, strict=True):
            n_words = len(term.split())
            if not bag.shortest <= n_words <= bag.longest and term != UNKNOWN:
                raise ParameterError(
                    f"vocabulary has {quote(entry)}, which is {n_words} words and so can never be found "
                    f"with ngram_range=({bag.shortest}, {bag.longest})."
                )
        if not terms or len(set(terms)) < len(terms):
            problem = f"has {quote(Counter(terms).most_common(1)[0][0])} twice" if terms else "is empty"
            raise ParameterError(f"vocabulary {problem}. Give each term once; case makes no difference.")
        return terms

    @property
    def _model(self) -> Vocabulary:
        return cast(Vocabulary, self._fitted.model)

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column index of each term."""
        return self._model.vocabulary

    @property
    def idf_(self) -> Floats:
        """The inverse document frequency of each term, with ``tfidf=True``."""
        if self._model.idf is None:
            raise AttributeError("idf_ is set only with tfidf=True.")
        return self._model.idf

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the term of each column."""
        return np.array(self._model.terms, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _as_strings(given: Any, argument: str) -> list[str]:
    """Return a parameter as a list of strings, or raise. A set has no order of its own, so it is sorted."""
    entries: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(entry, str) for entry in entries):
        raise ParameterError(f"{argument} must be a list of strings.")
    strings = list(map(str, entries))
    return sorted(strings) if isinstance(given, Set) else strings


def _documents(X: Any) -> list[str]:
    if is_dask(X):
        raise DataError("X is a Dask collection, but BagOfWords needs the documents in memory. Pass X.compute().")
    if hasattr(X, "shape"):
        return as_documents(as_vector(X, "X"))
    if isinstance(X, str | bytes | PathLike | Mapping) or not isinstance(X, Iterable):
        raise DataError(f"X must be a list of documents, not one {type(X).__name__}.")
    return as_documents(X.to_pylist() if hasattr(X, "to_pylist") else list(X))
