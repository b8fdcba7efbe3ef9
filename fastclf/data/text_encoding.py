"""How text becomes sparse columns: which terms a vocabulary learns, and how their counts are weighted.

A text column and `BagOfWords` share all of this.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Floats
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.text import Analyzer, Corpus, Frequencies
from fastclf.errors import DataError, DataWarning, quote

UNKNOWN = "<unk>"
"""The term for everything outside the vocabulary. No word can equal it, as words contain no angle brackets."""


@dataclass(frozen=True, eq=False)
class TextEncoding(PicklesFieldsOnly):
    """All that turns documents into rows, besides the vocabulary."""

    analyzer: Analyzer = field(default_factory=Analyzer)
    is_binary: bool = False
    is_sublinear: bool = False
    idf: Floats | None = None
    """The inverse document frequency of each term, or None without TF-IDF."""
    has_unknown: bool = False
    """Whether the term UNKNOWN stands for all terms outside the vocabulary."""
    can_grow: bool = True
    """Whether the vocabulary is simply every term so far, so that later rows can add theirs."""

    def matrix(self, corpus: Corpus, vocabulary: Mapping[Any, int]) -> Any:
        """Return the documents as a CSR array. With TF-IDF, each row has length 1."""
        counts = corpus.to_matrix(vocabulary, vocabulary[UNKNOWN] if self.has_unknown else -1)
        values: Array = counts.data
        if self.is_binary:
            values = np.ones_like(values)
        elif self.is_sublinear:
            values = 1 + np.log(values)
        if self.idf is not None:
            values = values * self.idf.take(counts.indices)
            sizes = np.diff(counts.indptr)
            squares = np.add.reduceat(values * values, counts.indptr[:-1][sizes > 0])
            values /= np.sqrt(squares).repeat(sizes[sizes > 0])
        counts.data = values
        return counts

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, as a model file stores them."""
        fields = {name: value for name, value in vars(self).items() if name != "analyzer"}
        return self.analyzer._asdict() | fields | {"idf": None if self.idf is None else self.idf.tolist()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "TextEncoding":
        analyzer = Analyzer(*(saved[name] for name in Analyzer._fields))._replace(stop_words=tuple(saved["stop_words"]))
        encoding = cls(analyzer, **{name: value for name, value in saved.items() if name not in Analyzer._fields})
        return encoding if saved["idf"] is None else replace(encoding, idf=np.array(saved["idf"], float))

    def is_valid_for(self, terms: Sequence[Any]) -> bool:
        if self.idf is not None and not (self.idf.shape == (len(terms),) and ((self.idf > 0) & (self.idf < 100)).all()):
            return False
        return self.analyzer.is_valid() and (UNKNOWN in terms or not self.has_unknown)


FIRST_RELEASE_ENCODING = TextEncoding(Analyzer(cleans=False))
"""The encoding of a text column that stores none."""


@dataclass(frozen=True)
class TextSettings:
    """The parameters of a `BagOfWords`, after validation. The defaults count every word."""

    encoding: TextEncoding = field(default_factory=TextEncoding)
    uses_idf: bool = False
    terms: Sequence[str] | None = None
    """The vocabulary, if the user gave one."""
    min_df: float = 1
    """The least document frequency: a number of documents if it is an int, and otherwise a fraction of them."""
    max_df: float = 1.0
    max_terms: int | None = None

    @property
    def keeps_every_term(self) -> bool:
        has_cutoff = (type(self.min_df), self.min_df, type(self.max_df), self.max_df) != (int, 1, float, 1.0)
        return not (has_cutoff or self.terms or self.max_terms)

    def learn(self, found: Frequencies, n_documents: int, column: str | None = None) -> tuple[list[str], TextEncoding]:
        """Return the vocabulary and the fitted encoding, given how often each term occurs in the training documents."""
        if self.terms is None:
            kept = self._within_cutoffs(found, n_documents, column)
            terms = [found.terms[j] for j in kept.tolist()]
        else:
            terms = list(self.terms)
        has_unknown = self.encoding.has_unknown
        if has_unknown and UNKNOWN not in terms:
            terms.append(UNKNOWN)
        can_grow = self.keeps_every_term and not (self.uses_idf or has_unknown)
        encoding = replace(self.encoding, can_grow=can_grow)
        if not self.uses_idf:
            return terms, encoding
        if self.terms is None and not has_unknown:
            return terms, with_idf(encoding, found.documents[kept], n_documents)
        documents = dict(zip(found.terms, found.documents.tolist(), strict=True))
        return terms, with_idf(encoding, np.array([documents.get(term, 0) for term in terms]), n_documents)

    def _within_cutoffs(self, found: Frequencies, n_documents: int, column: str | None) -> Array:
        """Return the indices of the terms to keep. Of equally frequent terms, `max_terms` keeps the earlier."""
        least, most = (df if isinstance(df, int) else round(df * n_documents, 6) for df in (self.min_df, self.max_df))
        kept = np.flatnonzero((found.documents >= least) & (found.documents <= most))
        if found.terms and not len(kept):
            raise DataError("No term is left. Lower min_df, or raise max_df.", column)
        if self.max_terms is None:
            return kept
        return np.sort(kept[np.argsort(-found.totals[kept], kind="stable")[: self.max_terms]])


def with_idf(encoding: TextEncoding, document_frequencies: Array, n_documents: int) -> TextEncoding:
    """Return the encoding with the IDF ln((1 + documents) / (1 + documents with the term)) + 1, as in scikit-learn."""
    return replace(encoding, idf=np.log((1 + n_documents) / (1 + document_frequencies)) + 1)


_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED_RUNS = {
    "character-pairs": re.compile(f"[{_HAN}\u3041-\u30ff]{{6,}}|[{_HAN}]{{4,}}"),
    "characters": re.compile("[\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff]{12,}"),
}
"""Runs that are longer than nearly any word, by the name of the text encoder that suits their script. The first is for
Chinese and Japanese, and the second for Thai, Lao, Burmese and Khmer."""

MIN_UNSPACED_FRACTION = 0.25

N_SAMPLED_TEXTS = 3000


def encoder_for_unspaced(texts: Sequence[str], weights: Array | None = None) -> str | None:
    """Return the name of a suitable text encoder if these documents or terms have no spaces between their words."""
    step = max(1, len(texts) // N_SAMPLED_TEXTS)
    sample = [text[:1000] for text in texts[::step]]
    sample_weights = np.ones(len(sample)) if weights is None else weights[::step]
    if all(map(str.isascii, sample)):
        return None
    sizes = {
        name: sample_weights @ [sum(map(len, runs.findall(text))) for text in sample]
        for name, runs in _UNSPACED_RUNS.items()
    }
    is_unspaced = sum(sizes.values()) >= MIN_UNSPACED_FRACTION * (sample_weights @ list(map(len, sample)))
    return max(sizes, key=sizes.__getitem__) if is_unspaced else None


def warn_if_unspaced(settings: TextSettings, found: Frequencies, column: str | None = None) -> None:
    """Warn if words are counted in a script that has no spaces, where a whole phrase then becomes one word."""
    if settings.encoding.analyzer.is_of_characters or not (name := encoder_for_unspaced(found.terms, found.totals)):
        return
    lengths = "(1, 4)" if name == "characters" else "(1, 2)"
    remedy = f'analyzer="char_wb", ngram_range={lengths}'
    if column is not None:
        remedy = f'text_encoder="{name}", or text_encoder=BagOfWords({remedy})'
    message = (
        f"{'The text' if column is None else f'Column {quote(column)}'} has no spaces between its words, as in Chinese "
        f"or Thai, so each phrase counts as one word. Use character n-grams: pass {remedy}."
    )
    warnings.warn(message, DataWarning, stacklevel=3)
