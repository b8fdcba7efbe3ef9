"""A fitted bag of words: the vocabulary, and how documents become rows of term counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.data.schema import Schema
from fastclf.data.text import Analyzer, Corpus
from fastclf.data.text_encoding import UNKNOWN, TextEncoding
from fastclf.display.summary import Section, Summary
from fastclf.models.base import Model, expect, expect_array, expect_strings


@dataclass(frozen=True, eq=False)
class Vocabulary(Model):
    """The terms of a bag of words, and the settings with which they are counted and weighted."""

    applies_to = "documents"

    terms: list[str]
    """The term of each column. UNKNOWN, if it is there, stands for all other terms."""
    stop_words: list[str]
    shortest: int
    """The minimum number of words or characters in an n-gram."""
    longest: int
    """The maximum number in an n-gram."""
    is_binary: bool
    idf: Floats | None = None
    """The inverse document frequency of each term, or None without TF-IDF."""
    unit: str = "word"
    is_sublinear: bool = False
    cleans: bool = False
    has_unknown: bool | None = None
    """`Analyzer` and `TextEncoding` describe these. Their defaults are what the first release did."""

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {term: j for j, term in enumerate(self.terms)}

    @cached_property
    def encoding(self) -> TextEncoding:
        analyzer = Analyzer(self.unit, self.shortest, self.longest, tuple(self.stop_words), self.cleans)
        has_unknown = UNKNOWN in self.vocabulary if self.has_unknown is None else self.has_unknown
        return TextEncoding(analyzer, self.is_binary, self.is_sublinear, self.idf, has_unknown)

    @classmethod
    def of(cls, terms: list[str], encoding: TextEncoding) -> "Vocabulary":
        unit, shortest, longest, stop_words, cleans = encoding.analyzer
        weighting = {name: getattr(encoding, name) for name in ("is_binary", "idf", "is_sublinear", "has_unknown")}
        return cls(terms, list(stop_words), shortest, longest, unit=unit, cleans=cleans, **weighting)

    def matrix(self, corpus: Corpus) -> Any:
        """Return the documents as a CSR matrix. Counts are int64, and weights float64."""
        from scipy.sparse import csr_matrix

        rows = self.encoding.matrix(corpus, self.vocabulary)
        values = rows.data if rows.dtype.kind == "f" else rows.data.astype(np.int64)
        return csr_matrix((values, rows.indices, rows.indptr), rows.shape)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        columns = {"term": self.terms} | ({} if self.idf is None else {"idf": self.idf.tolist()})
        facts = {"terms": len(self.terms), "stop words": len(self.stop_words)}
        return Summary("Bag of words", [Section("", list(columns), list(zip(*columns.values(), strict=True)))], facts)

    def check(self, schema: Schema, n_classes: int) -> None:
        expect_strings(self.terms, "vocabulary")
        expect_strings(self.stop_words, "list of stop words")
        if self.idf is not None:
            expect_array(self.idf, (len(self.terms),), "list of weights")
        expect(self.encoding.is_valid_for(self.terms), "encoding")
