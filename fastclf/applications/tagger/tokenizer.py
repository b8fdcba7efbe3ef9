"""Split plain text into tokens, following the tokenisation of a tagger's training data."""

import re
from collections import Counter
from collections.abc import Callable

from fastclf.data.spelling import fold

MAX_CHUNK_LENGTH = 200
"""The longest chunk that is split into tokens. A longer one is taken for an address or a code, and stays whole."""

_PUNCTUATION = r"""[-.,;:!?()\[\]{}<>"'`*%$£€¥«»‹›“”„‘’…–—¿¡।؟،。]"""  # noqa: RUF001
_LEADING_PUNCTUATION = re.compile(rf"({_PUNCTUATION})\1*+(?=.)")
_TRAILING_PUNCTUATION = re.compile(rf"(?<=.)({_PUNCTUATION})\1*$")
_CONTRACTION = re.compile(r"(?i)(?<=\w)(n?['’]t|['’]\w{1,2})$")  # noqa: RUF001
_WORD_IN_PUNCTUATION = re.compile(rf"{_PUNCTUATION}*+(\w\w++){_PUNCTUATION}*+")

RUN_TOGETHER_RATIO = 4
"""A word with punctuation is split if the bare word is this many times as frequent. An abbreviation seldom is."""


def tokens_of(chunk: str, knows: Callable[[str], bool]) -> list[str]:
    """Split a chunk, the text between two spaces, into tokens.

    Punctuation at either end, and a known contraction such as "n't", are split off until a known word is left.
    `knows` tells whether a word was seen in training.

    >>> tokens_of('("Bob', {"U.S."}.__contains__), tokens_of("U.S.,", {"U.S."}.__contains__)
    (['(', '"', 'Bob'], ['U.S.', ','])
    """
    is_word = any(map(str.isalnum, chunk[:MAX_CHUNK_LENGTH]))
    if chunk.isalnum() or len(chunk) > MAX_CHUNK_LENGTH or (knows(chunk) and not _is_usually_split(chunk, knows)):
        return [chunk]
    if (match := _LEADING_PUNCTUATION.match(chunk)) and not re.match(r"[-.]\d", chunk):
        return [match[0], *tokens_of(chunk[match.end() :], knows)]
    if (match := _TRAILING_PUNCTUATION.search(chunk)) and (is_word or match[1] != chunk[0]):
        return [*tokens_of(chunk[: match.start()], knows), match[0]]
    if (match := _CONTRACTION.search(chunk)) and knows(match[0]):
        return [*tokens_of(chunk[: match.start()], knows), match[0]]
    return [chunk]


def _is_usually_split(chunk: str, knows: Callable[[str], bool]) -> bool:
    """Return whether a chunk should be split even though it was seen as one word in training.

    A large treebank now and then has "no." or "it's" as one word, although each is nearly always two.
    """
    ending = _CONTRACTION.search(chunk)
    is_word_and_full_stop = chunk.endswith(".") and chunk.islower() and chunk[:-1].isalpha() and knows(chunk[:-1])
    return is_word_and_full_stop or bool(ending and knows(ending[0]))


def run_together_words(words: list[str]) -> list[str]:
    """Return the training words, such as a stray "Paris,", that are a much more frequent word with punctuation."""
    counts = Counter[str]()
    for word, count in Counter(words).items():
        counts[fold(word)] += count
    matches = filter(None, map(_WORD_IN_PUNCTUATION.fullmatch, (word for word in counts if not word.isalnum())))
    return sorted(match[0] for match in matches if counts[match[1]] >= RUN_TOGETHER_RATIO * counts[match[0]])
