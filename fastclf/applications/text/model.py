"""A vocabulary, and how to turn documents into rows over it."""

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
"""No word is spelled so."""

MAX_NGRAM_LENGTH = 20


class Cutoffs(NamedTuple):
    """Which terms a vocabulary learns."""

    fewest_documents: float
    most_documents: float
    most_terms: int | None

    def vocabulary(self, corpus: Corpus) -> list[str]:
        """Sorted. Of terms that are equally frequent, `most_terms` keeps the earlier."""
        terms, documents, totals = corpus.frequencies()
        if not terms:
            raise DataError("The documents have no terms: they are empty, too short, or all stop words.")
        kept = np.flatnonzero((documents >= self.fewest_documents) & (documents <= self.most_documents))
        if not len(kept):
            raise DataError("No term is left. Lower min_df, or raise max_df.")
        return [terms[j] for j in np.sort(kept[np.argsort(-totals[kept], kind="stable")[: self.most_terms]]).tolist()]


@dataclass(frozen=True, eq=False)
class Vocabulary(Model):
    applies_to = "documents"

    terms: list[str]
    """One for each column. UNKNOWN, if it is there, stands for all others."""
    stop_words: list[str]
    shortest: int
    longest: int
    """Of an n-gram."""
    is_binary: bool
    idf: Floats | None = None

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {term: j for j, term in enumerate(self.terms)}

    def read(self, documents: list[str]) -> Corpus:
        return Corpus.of(documents, None, range(self.shortest, self.longest + 1), frozenset(self.stop_words))

    def counts(self, corpus: Corpus) -> Any:
        return corpus.over(self.vocabulary, self.vocabulary.get(UNKNOWN, -1))

    def with_idf(self, counts: Any) -> "Vocabulary":
        """ln((1 + documents) / (1 + documents with the term)) + 1, as in scikit-learn."""
        having = np.bincount(counts.indices, minlength=len(self.terms))
        return replace(self, idf=np.log((1 + counts.shape[0]) / (1 + having)) + 1)

    def weighted(self, counts: Any) -> Any:
        """Under TF-IDF, each row has the length 1."""
        from scipy.sparse import csr_matrix

        values: Array = np.ones(counts.nnz, np.int64) if self.is_binary else counts.data.astype(np.int64)
        if self.idf is not None:
            values, sizes = values * self.idf.take(counts.indices), np.diff(counts.indptr)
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
