import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf.data import text
from fastclf.data.text import Analyzer, Corpus
from fastclf.kernels.words import words_of
from fastclf.reference import words as oracle

PIECES = [
    "a",
    "B",
    "7",
    "abcdefghijk",
    " ",
    " ",
    "_",
    "\0",
    "é",
    "E\u0301",
    "\u0301",
    "ß",
    "İ",
    "ﬁ",
    "™",
    "½",
    "—",
    "\u00ad",
    "\u200b",
    "\u0307",
    "I",
    "😀",
    "\ud800",
]
documents = st.lists(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=30).map("".join), max_size=12)


@settings(max_examples=8 * settings().max_examples)
@given(documents, st.integers(1, 3), st.integers(0, 2), st.sets(st.sampled_from(["a", "b", "é"])), st.integers(1, 200))
def test_counts_match_the_oracle_across_blocks(texts, shortest, n_extra_lengths, stop_words, block_characters):
    lengths = range(shortest, shortest + n_extra_lengths + 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", block_characters)
        corpus = Corpus.of(texts, Analyzer("word", lengths[0], lengths[-1], tuple(stop_words)))
    expected = [oracle.term_counts(document, lengths, stop_words) for document in texts]
    found = corpus.frequencies()
    assert found.terms == sorted(set().union(*expected))
    assert found.totals.tolist() == [sum(counts[term] for counts in expected) for term in found.terms]
    assert found.documents.tolist() == [sum(term in counts for counts in expected) for term in found.terms]
    columns = {term: j for j, term in enumerate(reversed(found.terms))}
    matrix = corpus.to_matrix(columns)
    assert matrix.has_canonical_format
    assert matrix.toarray().tolist() == [[counts[term] for term in columns] for counts in expected]


@settings(max_examples=8 * settings().max_examples)
@given(documents, st.integers(1, 6), st.integers(0, 14), st.integers(1, 400))
def test_character_ngrams_match_the_oracle(texts, shortest, n_extra_lengths, block_characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", block_characters)
        corpus = Corpus.of(texts, Analyzer("char_wb", shortest, shortest + n_extra_lengths))
    lengths = range(shortest, shortest + n_extra_lengths + 1)
    expected = [oracle.character_ngram_counts(each.encode(errors="replace").decode(), lengths) for each in texts]
    terms = corpus.terms()
    assert terms == sorted(set().union(*expected))
    matrix = corpus.to_matrix({term: j for j, term in enumerate(terms)})
    assert matrix.toarray().tolist() == [[counts[term] for term in terms] for counts in expected]


def test_words_that_differ_in_one_character_stay_distinct_at_every_length():
    words = [f"{'a' * i}b{'a' * (n - i - 1)}" for n in range(1, 41) for i in range(n)]
    found = Corpus.of([" ".join(words), ",".join(words).upper()], Analyzer()).frequencies()
    assert (found.terms, set(found.totals)) == (sorted(words), {2})


def test_tokenising_a_word_again_leaves_it_unchanged():
    """A given vocabulary, and a table that is rebuilt from its counts, rely on this."""
    letters = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c)[0] in "LMN"]
    found = words_of(" ".join(f"{letter} a{letter}" for letter in letters))
    assert words_of(" ".join(found)) == found


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("पानी किताब", ["पानी", "किताब"]),
        ("café cafe\u0301 CAFÉ", ["café"] * 3),
        ("Straße STRASSE", ["strasse"] * 2),
        ("ΟΔΟΣ οδος", ["οδοσ"] * 2),
        ("\uff26\uff32\uff25\uff25 ﬁne", ["free", "fine"]),
        ("Acme™ snake_case I'm", ["acme", "snake", "case", "i", "m"]),
        ("love \u2764\ufe0f", ["love"]),
    ],
)
def test_documents_are_split_into_the_expected_normalised_words(document, expected):
    assert words_of(document) == oracle.words(document) == expected
    assert Corpus.of([document], Analyzer()).terms() == sorted(set(expected))
