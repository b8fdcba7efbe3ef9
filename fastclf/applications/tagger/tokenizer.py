"""Split running text into tokens, as a tagger's own training data had them."""

import re
from collections.abc import Callable

MAX_CHUNK_LENGTH = 200
"""Characters between two spaces. More are an address or a code, and stay whole."""

_MARKS = r"""[-.,;:!?()\[\]{}<>"'`*%$£€¥«»‹›“”„‘’…–—¿¡।؟،。]"""  # noqa: RUF001
_OPENING, _CLOSING = re.compile(rf"({_MARKS})\1*+(?=.)"), re.compile(rf"(?<=.)({_MARKS})\1*$")
_ENDINGS = re.compile(r"(?i)(?<=\w)(n?['’]t|['’]\w{1,2})$")  # noqa: RUF001


def tokens_of(chunk: str, knows: Callable[[str], bool]) -> list[str]:
    """Part punctuation from the ends of a chunk, and a known ending such as "n't", until a known word is left.

    >>> tokens_of('("Bob', {"U.S."}.__contains__), tokens_of("U.S.,", {"U.S."}.__contains__)
    (['(', '"', 'Bob'], ['U.S.', ','])
    """
    is_word = any(map(str.isalnum, chunk[:MAX_CHUNK_LENGTH]))
    if chunk.isalnum() or len(chunk) > MAX_CHUNK_LENGTH or (knows(chunk) and not _is_slip(chunk, knows)):
        return [chunk]
    if (found := _OPENING.match(chunk)) and not re.match(r"[-.]\d", chunk):
        return [found[0], *tokens_of(chunk[found.end() :], knows)]
    if (found := _CLOSING.search(chunk)) and (is_word or found[1] != chunk[0]):
        return [*tokens_of(chunk[: found.start()], knows), found[0]]
    if (found := _ENDINGS.search(chunk)) and knows(found[0]):
        return [*tokens_of(chunk[: found.start()], knows), found[0]]
    return [chunk]


def _is_slip(chunk: str, knows: Callable[[str], bool]) -> bool:
    """A large treebank has "no." and "it's" as words now and then, where they are nearly always two."""
    ending = _ENDINGS.search(chunk)
    is_stopped = chunk.endswith(".") and chunk.islower() and chunk[:-1].isalpha() and knows(chunk[:-1])
    return is_stopped or bool(ending and knows(ending[0]))
