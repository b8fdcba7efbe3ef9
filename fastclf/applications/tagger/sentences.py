"""Sentences: lists of tokens, or of their tags."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fastclf.core.arrays import Integers
from fastclf.core.limits import MAX_SENTENCE_LENGTH
from fastclf.errors import DataError, quote


@dataclass(frozen=True)
class Sentences:
    """Lists of tokens, or of their tags, laid end to end."""

    tokens: list[Any]
    starts: Integers
    """Of each sentence, and lastly the end of all."""
    first: int = 0
    """How many of the user's sentences come before these."""

    @classmethod
    def of(cls, sentences: Any, argument: str = "sentences") -> "Sentences":
        sentences = _plain(sentences)
        if isinstance(sentences, str | Mapping) or hasattr(sentences, "columns") or not isinstance(sentences, Iterable):
            raise DataError(f"{argument} must be a list of lists, not a {type(sentences).__name__}.")
        lists = [each if type(each) is list else _as_list(each, argument, i) for i, each in enumerate(sentences)]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        for i in np.flatnonzero(lengths > MAX_SENTENCE_LENGTH):
            raise DataError(too_long(lengths[i]), place=f"sentence {i}")
        return cls(list(chain.from_iterable(lists)), np.cumsum(np.r_[0, lengths]))

    def split(self, values: Any) -> list[Any]:
        """A value for each token, sentence by sentence."""
        return [values[start:stop] for start, stop in pairwise(self.starts.tolist())]

    def part(self, first: int, stop: int) -> "Sentences":
        starts = self.starts[first : stop + 1]
        return Sentences(self.tokens[starts[0] : starts[-1]], starts - starts[0], first)

    def place(self, token: int) -> str:
        sentence = self.starts.searchsorted(token, side="right") - 1
        return f"sentence {self.first + sentence}, token {token - self.starts[sentence]}"

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Within the block, an error's row is a token."""
        try:
            yield
        except DataError as error:
            raise (error if error.row is None else error.at(self.place(error.row))) from None


def too_long(n_tokens: int) -> str:
    return f"the sentence has {n_tokens:,} or more tokens; the limit is {MAX_SENTENCE_LENGTH:,}. Split it."


def _as_list(sentence: Any, argument: str, number: int) -> list[Any]:
    if isinstance(sentence, str | bytes | Mapping) or not isinstance(sentence, Iterable):
        problem = f"{argument} needs a list for each sentence, with an item for each token, not {quote(sentence)}."
        raise DataError(problem, place=f"sentence {number}")
    return list(_plain(sentence))


def _plain(values: Any) -> Any:
    """Arrow's own items are not Python's."""
    return values.to_pylist() if hasattr(values, "to_pylist") and not hasattr(values, "columns") else values
