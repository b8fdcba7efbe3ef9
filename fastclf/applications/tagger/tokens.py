"""The forms that a token can take: a word, a word with extra columns, or features that are ready made."""

from collections.abc import Mapping, Set
from typing import Any

from fastclf.applications.tagger.sentences import Sentences
from fastclf.errors import DataError, quote


class Token(str):
    """A word that carries the extra columns of its line. It equals, and prints as, the plain word."""

    extras: tuple[str, ...]

    def __new__(cls, word: str, extras: tuple[str, ...] = ()) -> "Token":
        token = super().__new__(cls, word)
        token.extras = extras
        return token


def are_ready_features(tokens: list[Any]) -> bool:
    """Tell whether the tokens are features as CRFsuite takes them: dicts, sets, or lists of differing lengths."""
    if not tokens or isinstance(tokens[0], str | tuple):
        return False
    if isinstance(tokens[0], list):
        return not (tokens[0] and isinstance(tokens[0][0], str)) or any(
            isinstance(token, list) and len(token) != len(tokens[0]) for token in tokens
        )
    return isinstance(tokens[0], Mapping | Set)


def _columns_of(token: Any) -> tuple[Any, ...]:
    if isinstance(token, Token):
        return token, *token.extras
    return tuple(token) if isinstance(token, tuple | list) else (token,)


def n_extra_columns(tokens: list[Any]) -> int:
    return max(0, len(_columns_of(tokens[0])) - 1) if tokens else 0


def token_columns(sentences: Sentences, n_extra: int) -> list[list[str]]:
    """Return the words, and then the values of each extra column as text. A tagger of words ignores a file's extras."""
    tokens = sentences.tokens
    if not n_extra and all(issubclass(each, str) for each in set(map(type, tokens))):
        return [tokens]
    rows = list(map(_columns_of, tokens))
    for i, row in enumerate(rows):
        if problem := _problem(tokens[i], row, n_extra):
            raise DataError(problem, place=sentences.location(i))
    return [[str(row[j]) for row in rows] for j in range(1 + n_extra)]


def _problem(token: Any, row: tuple[Any, ...], n_extra: int) -> str | None:
    if not (row and isinstance(row[0], str)):
        return f"{quote(token)} is not a string. For other tokens, pass a function as features."
    if len(row) != 1 + n_extra:
        return f"{quote(token)} has {len(row) - 1} extra column(s), but this tagger's tokens have {n_extra}."
    for value in row[1:]:
        if isinstance(value, float) and value % 1 > 0:
            return (
                f"{value} is a fraction, but an extra column is a category. Round it, or pass a function as features."
            )
    return None
