"""Validate a user's sentences, which are lists of tokens or of their tags, and hold them in one flat list."""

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
    """The index of each sentence's first token, followed by the number of tokens."""
    first: int = 0
    """How many of the user's sentences come before these."""

    @classmethod
    def of(cls, sentences: Any, argument: str = "sentences") -> "Sentences":
        """Validate and flatten a list of lists. `argument` is its name in error messages."""
        sentences = _from_arrow(sentences)
        if isinstance(sentences, str | Mapping) or hasattr(sentences, "columns") or not isinstance(sentences, Iterable):
            raise DataError(f"{argument} must be a list of lists, not a {type(sentences).__name__}.")
        lists = [each if type(each) is list else _as_list(each, argument, i) for i, each in enumerate(sentences)]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        is_too_long = lengths > MAX_SENTENCE_LENGTH
        if is_too_long.any():
            i = int(is_too_long.argmax())
            raise DataError(too_long(lengths[i]), place=f"sentence {i}")
        return cls(list(chain.from_iterable(lists)), np.cumsum(np.r_[0, lengths]))

    def split(self, values: Any) -> list[Any]:
        """Split a sequence with one value for each token into one slice for each sentence."""
        return [values[start:stop] for start, stop in pairwise(self.starts.tolist())]

    def part(self, first: int, stop: int) -> "Sentences":
        """Return the sentences from `first` up to, but not including, `stop`."""
        starts = self.starts[first : stop + 1]
        return Sentences(self.tokens[starts[0] : starts[-1]], starts - starts[0], first)

    def location(self, token: int) -> str:
        """Describe an index into `tokens` as "sentence i, token j", for an error message."""
        sentence = self.starts.searchsorted(token, side="right") - 1
        return f"sentence {self.first + sentence}, token {token - self.starts[sentence]}"

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Within the block, treat a `DataError`'s row as a token index, and report its sentence and token instead."""
        try:
            yield
        except DataError as error:
            raise (error if error.row is None else error.at(self.location(error.row))) from None


def too_long(n_tokens: int) -> str:
    """Return the error message for a sentence with too many tokens."""
    return f"the sentence has {n_tokens:,} or more tokens; the limit is {MAX_SENTENCE_LENGTH:,}. Split it."


def _as_list(sentence: Any, argument: str, number: int) -> list[Any]:
    if isinstance(sentence, str | bytes | Mapping) or not isinstance(sentence, Iterable):
        problem = f"{argument} needs a list for each sentence, with an item for each token, not {quote(sentence)}."
        raise DataError(problem, place=f"sentence {number}")
    return list(_from_arrow(sentence))


def _from_arrow(values: Any) -> Any:
    """Convert an Arrow array to a list, as iterating over it gives Arrow scalars. Return anything else unchanged."""
    return values.to_pylist() if hasattr(values, "to_pylist") and not hasattr(values, "columns") else values
