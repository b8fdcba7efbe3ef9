"""The bag of words as a transformer."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Self, cast

import numpy as np
from sklearn.base import TransformerMixin

from fastclf.applications.text.model import Vocabulary
from fastclf.core.arrays import Array, Floats
from fastclf.data.frames import is_dask
from fastclf.data.labels import as_vector
from fastclf.data.text import Corpus, as_documents
from fastclf.data.text_encoding import UNKNOWN, warn_if_unspaced, with_idf
from fastclf.errors import DataError
from fastclf.estimators.saving import Saveable
from fastclf.estimators.text_encoders import text_settings
from fastclf.kernels.threads import limit_threads


class BagOfWords(TransformerMixin, Saveable, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn documents into a SciPy sparse matrix, with a column for each term.

    A word is a run of letters, digits and combining marks, normalised (NFKC) and case-folded. A term is a word, or an
    n-gram of words or of characters. A missing value is treated as an empty document. As a model's `text_encoder`, it
    says how each text column is encoded.

    Parameters
    ----------
    vocabulary : list or dict, optional
        The terms in the order of their columns, or a dict from term to column. By default the terms are learned from
        the documents, and sorted.
    binary : bool, default=False
        Whether to give 1 for a term that is present, instead of its count.
    sublinear_tf : bool, default=False
        Whether a count c becomes ``1 + ln(c)``.
    tfidf : bool, default=False
        Whether to multiply by the inverse document frequency, and then scale each row to Euclidean length 1. That
        frequency is ``ln((1 + documents) / (1 + documents with the term)) + 1``.
    unk : bool, default=False
        Whether a last column, ``<unk>``, counts the out-of-vocabulary terms. If that column is all zero in
        training, it biases naive Bayes towards the smaller class; so use it with `min_df` or a given vocabulary.
    stop_words : list or "english", optional
        Words to ignore. They are removed first, and so are in no n-gram and not in ``<unk>``. "english" is
        scikit-learn's list.
    analyzer : {"word", "char_wb"}, default="word"
        Whether n-grams are of words, or of the characters between two spaces, with a space at each end. Characters
        include punctuation and emoji, withstand misspellings, and suit scripts that have no spaces.
    ngram_range : (int, int), default=(1, 1)
        The minimum and maximum number of words or characters in a term.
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

    analyzer = "word"  # for pickles from before these were parameters
    sublinear_tf = False

    def __init__(
        self,
        vocabulary: Any = None,
        *,
        binary: bool = False,
        sublinear_tf: bool = False,
        tfidf: bool = False,
        unk: bool = False,
        stop_words: Any = None,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.binary = binary
        self.sublinear_tf = sublinear_tf
        self.tfidf = tfidf
        self.unk = unk
        self.stop_words = stop_words
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary from documents: a list, an array, a series, a table of one column, or an iterator."""
        with limit_threads(self.n_jobs):
            self._learn(_documents(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the vocabulary and return the documents' matrix, reading the documents only once."""
        with limit_threads(self.n_jobs):
            corpus = self._learn(_documents(X))
            return self._model.matrix(corpus)

    def transform(self, X: Any) -> Any:
        """Return a CSR matrix with a row for each document. A given vocabulary without `tfidf` needs no fit."""
        needs_no_fit = "fitted_" not in vars(self) and self.vocabulary is not None and not self.tfidf
        with limit_threads(self.n_jobs):
            if needs_no_fit:
                self.fit([])
            return self._model.matrix(Corpus.of(_documents(X), self._model.encoding.analyzer))

    def _learn(self, documents: list[str]) -> Corpus:
        """Fit to documents, and return their terms."""
        settings = text_settings(**{name: getattr(self, name) for name in BagOfWords._get_param_names()})
        corpus = Corpus.of(documents, settings.encoding.analyzer)
        found = corpus.frequencies()
        if not (found.terms or settings.terms):
            raise DataError("The documents have no terms: they are empty, too short, or all stop words.")
        warn_if_unspaced(settings, found)
        terms, encoding = settings.learn(found, len(documents))
        if settings.uses_idf and encoding.has_unknown:  # only the documents can tell how many have an unknown term
            vocabulary = Vocabulary.of(terms, encoding).vocabulary
            counts = corpus.to_matrix(vocabulary, vocabulary[UNKNOWN])
            encoding = with_idf(encoding, np.bincount(counts.indices, minlength=len(terms)), len(documents))
        self._set_fitted(Vocabulary.of(terms, encoding))
        return corpus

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


def _documents(X: Any) -> list[str]:
    if is_dask(X):
        raise DataError("X is a Dask collection, but BagOfWords needs the documents in memory. Pass X.compute().")
    if hasattr(X, "shape"):
        return as_documents(as_vector(X, "X"))
    if isinstance(X, str | bytes | PathLike | Mapping) or not isinstance(X, Iterable):
        raise DataError(f"X must be a list of documents, not one {type(X).__name__}.")
    return as_documents(X.to_pylist() if hasattr(X, "to_pylist") else list(X))
