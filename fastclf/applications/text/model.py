"""A fitted bag of words: the vocabulary, and how documents become rows of term counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.data.schema import Schema
from fastclf.data.text import Corpus
from fastclf.display.summary import Section, Summary
from fastclf.errors import DataError
from fastclf.models.base import Model, expect, expect_array, expect_strings

UNKNOWN = "<unk>"
"""The term for everything outside the vocabulary. No real word can equal it, as words contain no angle brackets."""

MAX_NGRAM_LENGTH = 20


class Cutoffs(NamedTuple):
    """The limits on which terms a vocabulary learns."""

    min_documents: float
    max_documents: float
    max_terms: int | None

    def vocabulary(self, corpus: Corpus) -> list[str]:
        """Return the terms within the limits, sorted. Of equally frequent terms, `max_terms` keeps the earlier."""
        terms, documents, totals = corpus.frequencies()
        if not terms:
            raise DataError("The documents have no terms: they are empty, too short, or all stop words.")
        kept = np.flatnonzero((documents >= self.min_documents) & (documents <= self.max_documents))
        if not len(kept):
            raise DataError("No term is left. Lower min_df, or raise max_df.")
        most_frequent = kept[np.argsort(-totals[kept], kind="stable")[: self.max_terms]]
        return [terms[j] for j in np.sort(most_frequent).tolist()]


@dataclass(frozen=True, eq=False)
class Vocabulary(Model):
    """The terms of a bag of words, and the settings with which they are counted and weighted."""

    applies_to = "documents"

    terms: list[str]
    """The term of each column. UNKNOWN, if it is there, stands for all other terms."""
    stop_words: list[str]
    shortest: int
    """The minimum number of words in an n-gram."""
    longest: int
    """The maximum number of words in an n-gram."""
    is_binary: bool
    idf: Floats | None = None
    """The inverse document frequency of each term, or None without TF-IDF."""

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {term: j for j, term in enumerate(self.terms)}

    def read(self, documents: list[str]) -> Corpus:
        """Split the documents into terms."""
        return Corpus.of(documents, None, range(self.shortest, self.longest + 1), frozenset(self.stop_words))

    def counts(self, corpus: Corpus) -> Any:
        """Return the sparse matrix of counts, documents by terms."""
        return corpus.to_matrix(self.vocabulary, self.vocabulary.get(UNKNOWN, -1))

    def with_idf(self, counts: Any) -> "Vocabulary":
        """Return a copy with the IDF ln((1 + documents) / (1 + documents with the term)) + 1, as in scikit-learn."""
        document_frequencies = np.bincount(counts.indices, minlength=len(self.terms))
        return replace(self, idf=np.log((1 + counts.shape[0]) / (1 + document_frequencies)) + 1)

    def weighted(self, counts: Any) -> Any:
        """Return the counts as a CSR matrix, made binary or weighted as set. With TF-IDF, each row has length 1."""
        from scipy.sparse import csr_matrix

        values: Array = np.ones(counts.nnz, np.int64) if self.is_binary else counts.data.astype(np.int64)
        if self.idf is not None:
            values = values * self.idf.take(counts.indices)
            sizes = np.diff(counts.indptr)
            squares = np.add.reduceat(values * values, counts.indptr[:-1][sizes > 0])
            values /= np.sqrt(squares).repeat(sizes[sizes > 0])
        return csr_matrix((values, counts.indices, counts.indptr), counts.shape)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        columns = {"term": self.terms} | ({} if self.idf is None else {"idf": self.idf.tolist()})
        facts = {"terms": len(self.terms), "stop words": len(self.stop_words)}
        return Summary("Bag of words", [Section("", list(columns), list(zip(*columns.values(), strict=True)))], facts)

    def check(self, schema: Schema, n_classes: int) -> None:
        expect_strings(self.terms, "vocabulary")
        expect_strings(self.stop_words, "list of stop words")
        lengths = range(1, MAX_NGRAM_LENGTH + 1)
        expect(type(self.shortest) is type(self.longest) is int, "range of n-grams")
        expect(self.shortest in lengths and self.longest in lengths[self.shortest - 1 :], "range of n-grams")
        if self.idf is not None:
            expect_array(self.idf, (len(self.terms),), "list of weights")
            expect((self.idf >= 1).all() and np.isfinite(self.idf).all(), "list of weights")
