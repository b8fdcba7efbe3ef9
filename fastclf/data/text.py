"""Count the terms in documents. A term is a word, an n-gram of words joined by spaces, or an n-gram of characters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple
from unicodedata import normalize

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Booleans, Integers
from fastclf.core.limits import MAX_DOCUMENT_LENGTH
from fastclf.data.values import Factors, Values, as_level, numbered
from fastclf.errors import DataError
from fastclf.kernels.threads import parallel_map
from fastclf.kernels.words import character_ngrams, cleaned, count_terms, find_runs, replace_terms, words_of_runs

BLOCK_CHARACTERS = 1 << 21
"""The approximate size of the blocks of documents that are counted in parallel.

Each distinct word of a block becomes a Python object. In this much text most words are repeats, so that costs little.
"""

UNITS = "word", "char_wb"

MAX_NGRAM_LENGTH = 20


def as_documents(values: Values | list[Any], name: str | None = None) -> list[str]:
    """Return a column as a list of strings. A missing value becomes "", and a number or a date its text."""
    cells: Any = values.to_numpy() if isinstance(values, Factors) else values
    if isinstance(cells, list):
        documents = cells
    elif isinstance(cells, nw.Series):
        documents = cells.to_list()
    else:
        documents = cells.tolist()
    if set(map(type, documents)) <= {str}:
        return documents
    return [cell if type(cell) is str else _as_text(cell, name, row) for row, cell in enumerate(documents)]


def _as_text(cell: Any, name: str | None, row: int) -> str:
    if isinstance(cell, Collection) and not isinstance(cell, str | bytes):
        raise DataError(f"a document is one string, not a {type(cell).__name__}. Join its words.", name, row)
    value = as_level(cell)
    if value is None:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class Analyzer(NamedTuple):
    """How a document is split into terms."""

    unit: str = "word"
    """What the n-grams are of: "word", or "char_wb" for the characters between two spaces."""
    shortest: int = 1
    longest: int = 1
    stop_words: tuple[str, ...] = ()
    cleans: bool = True
    """Whether invisible characters are removed. The vocabularies of the first release were learned without that."""

    @property
    def is_of_characters(self) -> bool:
        return self.unit == "char_wb"

    def is_valid(self) -> bool:
        has_lengths = (
            type(self.shortest) is type(self.longest) is int and 1 <= self.shortest <= self.longest <= MAX_NGRAM_LENGTH
        )
        return has_lengths and self.unit in UNITS and all(isinstance(word, str) for word in self.stop_words)


def folded(text: str) -> str:
    """Return text as its character n-grams are taken: cleaned, normalised (NFKC) and case-folded."""
    if text.isascii():
        return text.lower()
    return normalize("NFKC", normalize("NFKC", cleaned(text)).casefold()).replace("\u200b", " ")


class _Tokens(NamedTuple):
    """The terms of some documents, concatenated in order."""

    terms: list[str]
    """The distinct terms."""
    indices: Integers
    """Each token's index in `terms`."""
    starts: Integers
    """The position in `indices` at which each document starts, followed by the total length."""

    @classmethod
    def of(cls, documents: list[str], analyzer: Analyzer) -> "_Tokens":
        if analyzer.is_of_characters:
            return cls._of_characters(documents, analyzer)
        words = cls._of_words(documents, frozenset(analyzer.stop_words), analyzer.cleans)
        return words if analyzer.longest == 1 else words.with_ngrams(range(analyzer.shortest, analyzer.longest + 1))

    @classmethod
    def _of_characters(cls, documents: list[str], analyzer: Analyzer) -> "_Tokens":
        """Find the n-grams of each distinct run of characters between spaces, however often it occurs."""
        by_document = [folded(document).split() for document in documents]
        if stop_words := frozenset(analyzer.stop_words):
            by_document = [[run for run in runs if run not in stop_words] for runs in by_document]
        runs, indices = numbered(list(chain.from_iterable(by_document)))
        starts = np.cumsum([0, *map(len, by_document)], dtype=np.int64)
        terms, *replacements = character_ngrams(runs, analyzer.shortest, analyzer.longest)
        return cls(terms, *replace_terms(indices.astype(np.int32), starts, *replacements))

    @classmethod
    def _of_words(cls, documents: list[str], stop_words: Collection[str], cleans: bool) -> "_Tokens":
        runs, indices, starts = find_runs(documents)
        # An ASCII run of characters is exactly one word. Any other run may hold several words, or none.
        if not stop_words and "".join(runs).isascii():
            return cls(runs, indices, starts)
        terms, *replacements = words_of_runs(runs, stop_words, cleans)
        return cls(terms, *replace_terms(indices, starts, *replacements))

    def with_ngrams(self, lengths: range) -> "_Tokens":
        """Return the n-grams of these lengths in place of the single words.

        An n-gram is identified by a pair of indices: the (n-1)-gram that it starts with, and its last word.
        """
        n_tokens = len(self.indices)
        n_words = len(self.terms)
        tokens_left_in_document = np.repeat(self.starts[1:], np.diff(self.starts)) - np.arange(n_tokens)
        ngrams = self.terms  # The distinct n-grams of the current length.
        ngram_at = self.indices.astype(np.int64)  # The index in `ngrams` of the one that starts at each token.
        terms: list[str] = []
        terms_at = np.full((n_tokens, len(lengths)), -1, np.int32)
        for n in range(1, lengths.stop):
            positions = np.flatnonzero(tokens_left_in_document >= n)
            if n > 1:
                pairs, ngram_at[positions] = np.unique(
                    ngram_at[positions] * n_words + self.indices[positions + n - 1], return_inverse=True
                )
                prefixes, last_words = (each.tolist() for each in np.divmod(pairs, n_words or 1))
                ngrams = [
                    f"{ngrams[prefix]} {self.terms[word]}" for prefix, word in zip(prefixes, last_words, strict=True)
                ]
            if n in lengths:
                terms_at[positions, n - lengths.start] = len(terms) + ngram_at[positions]
                terms += ngrams
        exists: Booleans = terms_at >= 0
        return _Tokens(terms, terms_at[exists], np.cumsum(np.r_[0, exists.sum(axis=1)])[self.starts])


class TermCounts(NamedTuple):
    """The document-term matrix of some documents, over their own list of terms."""

    terms: Sequence[Any]
    matrix: Any
    """A SciPy CSC array, with a column for each term."""

    @classmethod
    def of(cls, documents: list[str], analyzer: Analyzer) -> "TermCounts":
        from scipy.sparse import csc_array

        terms, indices, starts = _Tokens.of(documents, analyzer)
        return cls(terms, csc_array(count_terms(indices, starts, len(terms)), (len(documents), len(terms))))

    def to_matrix(self, vocabulary: Mapping[Any, int], unknown_column: int = -1) -> Any:
        """Return the counts as a CSR array with the vocabulary's columns.

        Terms outside the vocabulary are counted in `unknown_column`, or left out if that is negative.
        """
        from scipy.sparse import csr_array

        columns = np.fromiter(map(vocabulary.get, self.terms, repeat(unknown_column)), np.int32, len(self.terms))
        kept = columns.argsort()[np.count_nonzero(columns < 0) :]
        rows = self.matrix[:, kept].tocsr()  # The conversion sorts each row's entries by column.
        shape = rows.shape[0], len(vocabulary)
        counts = csr_array((rows.data, columns[kept][rows.indices], rows.indptr), shape=shape)
        if unknown_column >= 0:
            counts.sum_duplicates()
        return counts


class Frequencies(NamedTuple):
    """How often each term occurs in a corpus."""

    terms: list[str]
    """The distinct terms, sorted."""
    documents: Integers
    """The number of documents that contain each term."""
    totals: Integers
    """The total number of occurrences of each term."""


@dataclass(frozen=True)
class Corpus:
    """The term counts of a collection of documents, block by block, before a vocabulary is chosen."""

    blocks: Sequence[TermCounts]

    @classmethod
    def of(cls, documents: list[str], analyzer: Analyzer, name: str | None = None) -> "Corpus":
        """Count the terms of documents. `name` is the column's, for errors."""
        sizes = np.fromiter(map(len, documents), np.int64, len(documents))
        # A character starts an n-gram of each length, so it takes that many times the work and the memory.
        cost = analyzer.longest - analyzer.shortest + 1 if analyzer.is_of_characters else 1
        limit = MAX_DOCUMENT_LENGTH // cost
        is_too_long = sizes > limit
        if is_too_long.any():
            row = int(is_too_long.argmax())
            problem = f"the document has {sizes[row]:,} characters; the limit is {limit:,}. Split it."
            raise DataError(problem, name, row)
        cuts = 1 + np.flatnonzero(np.diff(np.cumsum(sizes + 1) * cost // BLOCK_CHARACTERS))
        parts = [documents[start:stop] for start, stop in pairwise([0, *cuts, len(documents)])]
        return cls(parallel_map(partial(TermCounts.of, analyzer=analyzer), parts))

    def __len__(self) -> int:
        return sum(block.matrix.shape[0] for block in self.blocks)

    def terms(self) -> list[str]:
        """Return the distinct terms, sorted."""
        return sorted(set[str]().union(*(block.terms for block in self.blocks)))

    def frequencies(self) -> Frequencies:
        vocabulary = {term: j for j, term in enumerate(self.terms())}
        frequencies = Frequencies(list(vocabulary), *np.zeros((2, len(vocabulary)), np.int64))
        for terms, matrix in self.blocks:
            indices = np.fromiter(map(vocabulary.__getitem__, terms), np.intp, len(terms))
            frequencies.documents[indices] += np.diff(matrix.indptr)
            frequencies.totals[indices] += matrix.sum(axis=0)
        return frequencies

    def to_matrix(self, vocabulary: Mapping[Any, int], unknown_column: int = -1) -> Any:
        """Return the counts as a CSR array with the vocabulary's columns.

        Terms outside the vocabulary are counted in `unknown_column`, or left out if that is negative.
        """
        from scipy.sparse import vstack

        parts = parallel_map(lambda block: block.to_matrix(vocabulary, unknown_column), self.blocks)
        return parts[0] if len(parts) == 1 else vstack(parts, "csr")


def side_by_side(counts: Sequence[Any]) -> Any:
    """Join the word counts of a table's text columns into its sparse block. Return None if there are no words."""
    if not any(matrix.shape[1] for matrix in counts):
        return None
    from scipy.sparse import hstack

    return (counts[0] if len(counts) == 1 else hstack(counts, "csr")).astype(np.float64, copy=False)
