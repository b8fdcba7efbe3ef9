"""From documents to counts of their terms. A term is a word, or several with a space between each two."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Booleans, Integers
from fastclf.core.limits import MAX_DOCUMENT_LENGTH
from fastclf.data.values import Factors, Values, as_level
from fastclf.errors import DataError
from fastclf.kernels.threads import parallel_map
from fastclf.kernels.words import count_terms, find_runs, replace_terms, words_of_runs

BLOCK_CHARACTERS = 1 << 21
"""Python sees each distinct word of a block. In so much text, few of the words are new."""


def as_documents(values: Values | list[Any], name: str | None = None) -> list[str]:
    """A gap is an empty document, and a number or a date is read as it prints."""
    cells: Any = values.to_numpy() if isinstance(values, Factors) else values
    documents = (
        cells if isinstance(cells, list) else cells.to_list() if isinstance(cells, nw.Series) else cells.tolist()
    )
    if set(map(type, documents)) <= {str}:
        return documents
    return [cell if type(cell) is str else _as_text(cell, name, row) for row, cell in enumerate(documents)]


def _as_text(cell: Any, name: str | None, row: int) -> str:
    if isinstance(cell, Collection) and not isinstance(cell, str | bytes):
        raise DataError(f"a document is one string, not a {type(cell).__name__}. Join its words.", name, row)
    value = as_level(cell)
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Tokens(NamedTuple):
    """Documents as lists of terms, laid end to end."""

    terms: list[str]
    indices: Integers
    starts: Integers

    @classmethod
    def of(cls, documents: list[str], stop_words: Collection[str]) -> "_Tokens":
        runs, indices, starts = find_runs(documents)
        if not stop_words and "".join(runs).isascii():
            return cls(runs, indices, starts)
        terms, *replacements = words_of_runs(runs, stop_words)
        return cls(terms, *replace_terms(indices, starts, *replacements))

    def with_ngrams(self, lengths: range) -> "_Tokens":
        """An n-gram is numbered as a pair: the shorter one that it starts with, and its last word."""
        n_tokens, n_words = len(self.indices), len(self.terms)
        room = np.repeat(self.starts[1:], np.diff(self.starts)) - np.arange(n_tokens)
        grams, found, terms = self.terms, self.indices.astype(np.int64), list[str]()
        by_place = np.full((n_tokens, len(lengths)), -1, np.int32)
        for n in range(1, lengths.stop):
            places = np.flatnonzero(room >= n)
            if n > 1:
                pairs, found[places] = np.unique(
                    found[places] * n_words + self.indices[places + n - 1], return_inverse=True
                )
                heads, lasts = (each.tolist() for each in np.divmod(pairs, n_words or 1))
                grams = [f"{grams[head]} {self.terms[last]}" for head, last in zip(heads, lasts, strict=True)]
            if n in lengths:
                by_place[places, n - lengths.start] = len(terms) + found[places]
                terms += grams
        exists: Booleans = by_place >= 0
        return _Tokens(terms, by_place[exists], np.cumsum(np.r_[0, exists.sum(axis=1)])[self.starts])


class TermCounts(NamedTuple):
    """Some documents, counted over terms of their own."""

    terms: Sequence[Any]
    matrix: Any
    """A SciPy CSC array, with a column for each term."""

    @classmethod
    def of(cls, documents: list[str], lengths: range, stop_words: Collection[str]) -> "TermCounts":
        from scipy.sparse import csc_array

        tokens = _Tokens.of(documents, stop_words)
        terms, indices, starts = tokens if lengths == range(1, 2) else tokens.with_ngrams(lengths)
        return cls(terms, csc_array(count_terms(indices, starts, len(terms)), (len(documents), len(terms))))

    def over(self, vocabulary: Mapping[Any, int], pool: int = -1) -> Any:
        """A CSR array with the vocabulary's columns. Other terms are left out, or counted in the column `pool`."""
        from scipy.sparse import csr_array

        columns = np.fromiter(map(vocabulary.get, self.terms, repeat(pool)), np.int32, len(self.terms))
        kept = columns.argsort()[np.count_nonzero(columns < 0) :]
        rows = self.matrix[:, kept].tocsr()  # which leaves each row in the order of the columns
        counts = csr_array((rows.data, columns[kept][rows.indices], rows.indptr), (rows.shape[0], len(vocabulary)))
        if pool >= 0:
            counts.sum_duplicates()
        return counts


class Frequencies(NamedTuple):
    terms: list[str]
    """Sorted."""
    documents: Integers
    """How many have each term."""
    totals: Integers


@dataclass(frozen=True)
class Corpus:
    """Documents that have been counted, and wait for a vocabulary."""

    blocks: Sequence[TermCounts]

    @classmethod
    def of(
        cls,
        documents: list[str],
        name: str | None = None,
        lengths: range = range(1, 2),
        stop_words: Collection[str] = (),
    ) -> "Corpus":
        """`lengths` are those of the n-grams."""
        sizes = np.fromiter(map(len, documents), np.int64, len(documents))
        for row in np.flatnonzero(sizes > MAX_DOCUMENT_LENGTH):
            problem = f"the document has {sizes[row]:,} characters; the limit is {MAX_DOCUMENT_LENGTH:,}. Split it."
            raise DataError(problem, name, int(row))
        cuts = 1 + np.flatnonzero(np.diff(np.cumsum(sizes + 1) // BLOCK_CHARACTERS))
        parts = [documents[start:stop] for start, stop in pairwise([0, *cuts, len(documents)])]
        return cls(parallel_map(partial(TermCounts.of, lengths=lengths, stop_words=stop_words), parts))

    def __len__(self) -> int:
        return sum(block.matrix.shape[0] for block in self.blocks)

    def terms(self) -> list[str]:
        return sorted(set[str]().union(*(block.terms for block in self.blocks)))

    def frequencies(self) -> Frequencies:
        places = {term: j for j, term in enumerate(self.terms())}
        found = Frequencies(list(places), *np.zeros((2, len(places)), np.int64))
        for terms, matrix in self.blocks:
            own = np.fromiter(map(places.__getitem__, terms), np.intp, len(terms))
            found.documents[own] += np.diff(matrix.indptr)
            found.totals[own] += matrix.sum(axis=0)
        return found

    def over(self, vocabulary: Mapping[Any, int], pool: int = -1) -> Any:
        """As `TermCounts.over`."""
        from scipy.sparse import vstack

        parts = parallel_map(lambda block: block.over(vocabulary, pool), self.blocks)
        return parts[0] if len(parts) == 1 else vstack(parts, "csr")


def side_by_side(counts: Sequence[Any]) -> Any:
    """The counts of a table's text columns as its sparse block; None if it has no words."""
    if not any(each.shape[1] for each in counts):
        return None
    from scipy.sparse import hstack

    return (counts[0] if len(counts) == 1 else hstack(counts, "csr")).astype(np.float64, copy=False)
