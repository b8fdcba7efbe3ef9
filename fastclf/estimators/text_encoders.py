"""Validate the parameter `text_encoder`, and the parameters of `BagOfWords`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from fastclf.core.parameters import boolean, choice, count, fraction
from fastclf.data.text import MAX_NGRAM_LENGTH, UNITS, Analyzer, folded
from fastclf.data.text_encoding import UNKNOWN, TextEncoding, TextSettings
from fastclf.errors import ParameterError, listing, quote
from fastclf.kernels.words import cleaned, words_of
from fastclf.registry import TEXT_ENCODERS, entry_of


def encoder_settings(encoder: Any) -> TextSettings:
    """Return the settings of a `text_encoder`: None, a name in `TEXT_ENCODERS`, or a `BagOfWords`."""
    if encoder is None or isinstance(encoder, str):
        return text_settings(**TEXT_ENCODERS[choice("text_encoder", encoder or "counts", TEXT_ENCODERS)])
    entry = entry_of(encoder)
    if entry is None or entry.name != "BagOfWords":
        raise ParameterError(
            f"text_encoder must be fastclf's BagOfWords or one of {listing(TEXT_ENCODERS)}, not a "
            f"{type(encoder).__name__}. Another vectoriser can go before the model in a pipeline."
        )
    settings = text_settings(**encoder.get_params())
    if settings.uses_idf and settings.encoding.has_unknown:
        raise ParameterError("A text_encoder cannot have both tfidf and unk, as a streamed fit could not weight <unk>.")
    return settings


def text_settings(
    *,
    vocabulary: Any = None,
    analyzer: Any = "word",
    ngram_range: Any = (1, 1),
    stop_words: Any = None,
    binary: Any = False,
    sublinear_tf: Any = False,
    tfidf: Any = False,
    unk: Any = False,
    min_df: Any = 1,
    max_df: Any = 1.0,
    max_features: Any = None,
    n_jobs: Any = None,
) -> TextSettings:
    """Validate the parameters of a `BagOfWords`. The threads are those of whatever uses the settings."""
    splitting = Analyzer(choice("analyzer", analyzer, UNITS), *_ngram_lengths(ngram_range), _stop_words(stop_words))
    terms = None if vocabulary is None else _given_terms(vocabulary, splitting)
    encoding = TextEncoding(
        splitting,
        is_binary=boolean("binary", binary),
        is_sublinear=boolean("sublinear_tf", sublinear_tf),
        has_unknown=boolean("unk", unk) or UNKNOWN in (terms or ()),
    )
    least, most = (
        count(name, value, 0) if isinstance(value, Integral) else fraction(name, value)
        for name, value in (("min_df", min_df), ("max_df", max_df))
    )
    max_terms = None if max_features is None else count("max_features", max_features)
    return TextSettings(encoding, boolean("tfidf", tfidf), terms, least, most, max_terms)


def _ngram_lengths(ngram_range: Any) -> tuple[int, int]:
    if np.shape(ngram_range) != (2,):
        raise ParameterError(f"ngram_range must be a pair such as (1, 2), not {quote(ngram_range)}.")
    shortest = count("The start of ngram_range", ngram_range[0])
    longest = count("The end of ngram_range", ngram_range[1], shortest)
    if longest > MAX_NGRAM_LENGTH:
        raise ParameterError(f"ngram_range goes up to {longest:,}; the limit is {MAX_NGRAM_LENGTH}.")
    return shortest, longest


def _stop_words(stop_words: Any) -> tuple[str, ...]:
    given = () if stop_words is None else stop_words
    if isinstance(given, str) and choice("stop_words, unless it is a list,", given.lower(), ["english"]):
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        given = ENGLISH_STOP_WORDS
    return tuple(sorted({word for entry in _as_strings(given, "stop_words") for word in words_of(cleaned(entry))}))


def _given_terms(vocabulary: Any, analyzer: Analyzer) -> list[str]:
    """Validate the `vocabulary` parameter, and return its terms in column order, normalised as documents are."""
    given = _as_strings(vocabulary, "vocabulary")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(given))):
            raise ParameterError("vocabulary must give each term a column of its own, counted from 0.")
        given.sort(key=vocabulary.__getitem__)
    terms = [entry if entry == UNKNOWN else _checked_term(entry, analyzer) for entry in given]
    if not terms or len(set(terms)) < len(terms):
        problem = f"has {quote(Counter(terms).most_common(1)[0][0])} twice" if terms else "is empty"
        raise ParameterError(f"vocabulary {problem}. Give each term once; case makes no difference.")
    return terms


def _checked_term(entry: str, analyzer: Analyzer) -> str:
    if analyzer.is_of_characters:
        term = folded(entry)
        length, unit = len(term), "characters"
        is_whole_word = length > 2 and term[0] == term[-1] == " "  # which counts even if it is too short
    else:
        term = " ".join(words_of(cleaned(entry)))
        length, unit = len(term.split()), "words"
        is_whole_word = False
    if length > analyzer.longest or (length < analyzer.shortest and not is_whole_word):
        raise ParameterError(
            f"vocabulary has {quote(entry)}, which is {length} {unit} and so can never be found "
            f"with ngram_range=({analyzer.shortest}, {analyzer.longest})."
        )
    return term


def _as_strings(given: Any, argument: str) -> list[str]:
    """Return a parameter as a list of strings, or raise. A set has no order of its own, so it is sorted."""
    entries: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(entry, str) for entry in entries):
        raise ParameterError(f"{argument} must be a list of strings.")
    strings = list(map(str, entries))
    return sorted(strings) if isinstance(given, Set) else strings
