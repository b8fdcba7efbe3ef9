"""Extract the features of each token of a sentence: the built-in ones, or those of a user's function.

A saved tagger looks a feature up by its name. So a built-in name must keep its meaning, and new features need new
names.
"""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.tagger.sentences import Sentences
from fastclf.applications.tagger.tokens import token_columns
from fastclf.core.arrays import Integers
from fastclf.data.matrices import narrow_indices
from fastclf.data.spelling import fold
from fastclf.data.values import example_rows, numbered
from fastclf.errors import DataError, quote

FeatureFunction = Callable[[Sequence[Any], int], Any]

BOUNDARY = "\t"
"""The padding word before and after a sentence. No real word equals it, since `fold` strips white space."""

MIN_CONTEXTS = 3
"""How often a pair of words, or a word two positions away, must occur in training to become a feature. Rarer ones
would make the model larger and no more accurate."""


class Features(NamedTuple):
    """The matrix of tokens by features, as the product of two SciPy CSR arrays.

    A *bundle* is a set of features that always occur together, such as those of one word. Its weights are added up
    once, and not again for each token that has it.
    """

    names: list[str]
    tokens: Any
    """The matrix of tokens by bundles. No two bundles of one token have a feature in common."""
    bundles: Any
    """The matrix of bundles by features."""


def _csr_from_rows(columns: Any, sizes: Any, width: int, values: Any = None) -> Any:
    """Return a CSR array whose row i has the next ``sizes[i]`` of the `columns` and `values`, which default to 1."""
    from scipy.sparse import csr_array

    starts = np.cumsum(np.r_[0, sizes], dtype=np.int64)
    data = np.ones(len(columns)) if values is None else np.array(values)
    matrix = csr_array((data, np.array(columns), starts), shape=(len(sizes), width), dtype=float)
    narrow_indices(matrix)
    return matrix


class _Shapes(dict[int, str]):
    """A table for `str.translate` that gives a word's shape: X for a capital, x for another letter, d for a digit."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = (
            "X" if character.isupper() else "x" if character.isalpha() else "d" if character.isdigit() else character
        )
        return self[code]


_SHAPES = _Shapes()
_REPEATS = re.compile(r"(.)(?=\1)")


class _FeatureGroup(NamedTuple):
    """The features that depend on one thing about a token, such as the word before it.

    Each distinct value of that thing is a bundle.
    """

    bundles: Integers
    """The index of each token's bundle, or -1 if it has none."""
    templates: Mapping[str, Sequence[str | None]]
    """For each feature template, such as "suffix2", its value in each bundle, or None where it does not apply."""


class _Context(NamedTuple):
    """Looks up what stands around each token."""

    padded: Integers
    """Each token's index among the distinct words, with two BOUNDARY words on either side of each sentence."""
    positions: Integers
    """Where each token is in `padded`."""

    @classmethod
    def of(cls, word_indices: Integers, n_words: int, starts: Integers) -> "_Context":
        positions = np.arange(len(word_indices)) + np.repeat(2 * np.arange(1, len(starts)), np.diff(starts))
        padded = np.full(len(word_indices) + 2 * len(starts), n_words)
        padded[positions] = word_indices
        return cls(padded, positions)

    def bundles(
        self, by_word: tuple[list[str], Integers], *offsets: int, min_count: int = 1
    ) -> tuple[Integers, list[list[str]]]:
        """Return each token's bundle, and each bundle's value at each offset.

        A bundle is a distinct combination of the values at these offsets from a token. `by_word` holds the distinct
        values, and each word's index among them. A combination that is rarer than `min_count` gets no bundle.
        """
        values, value_of = by_word
        by_offset = [value_of[self.padded[self.positions + offset]] for offset in offsets]
        combinations = by_offset[0]
        for next_values in by_offset[1:]:
            combinations = np.unique(combinations * len(values) + next_values, return_inverse=True)[1]
        is_kept = np.bincount(combinations) >= min_count
        examples = example_rows(combinations, len(is_kept))[is_kept] if len(combinations) else combinations
        parts = [list(map(values.__getitem__, indices[examples].tolist())) for indices in by_offset]
        return np.where(is_kept, is_kept.cumsum() - 1, -1)[combinations], parts


def _column_groups(name: str, cells: list[str], starts: Integers, min_count: int) -> Iterator[_FeatureGroup]:
    """Yield the features of an extra column: its values within two tokens, and its pairs with each neighbour."""
    values, indices = numbered(cells)
    context, by_value = _Context.of(indices, len(values), starts), numbered([*values, BOUNDARY])
    for offsets in ([0], [-1], [1], [-2], [2], [-1, 0], [0, 1]):
        bundles, parts = context.bundles(by_value, *offsets, min_count=1 if offsets == [0] else min_count)
        yield _FeatureGroup(bundles, {f"{name}[{','.join(map(str, offsets))}]": _joined(parts)})


def _feature_groups(tokens: list[str], starts: Integers, min_count: int) -> Iterator[_FeatureGroup]:
    """Yield the built-in features: those of the word itself, of the words around it, and of their shapes."""
    words, word_indices = numbered(tokens)
    folded = list(map(fold, words))
    shapes = [_REPEATS.sub("", word.translate(_SHAPES)) for word in words]
    affixes = {f"suffix{n}": [word[-n:] if len(word) > n else None for word in folded] for n in range(1, 6)}
    affixes |= {f"prefix{n}": [word[:n] if len(word) > n else None for word in folded] for n in range(1, 5)}
    spellings = [None if word == folded_word else word for word, folded_word in zip(words, folded, strict=True)]
    yield _FeatureGroup(
        word_indices, {"bias": [""] * len(words), "word": folded, "spelling": spellings, "shape": shapes, **affixes}
    )

    context = _Context.of(word_indices, len(words), starts).bundles
    forms = numbered([*folded, BOUNDARY])
    for offset in (-1, 1):
        bundles, [adjacent] = context(forms, offset)
        yield _FeatureGroup(
            bundles, {f"word{offset:+}": adjacent, f"suffix3{offset:+}": [word[-3:] for word in adjacent]}
        )
        bundles, [two_away] = context(forms, 2 * offset, min_count=min_count)
        yield _FeatureGroup(bundles, {f"word{2 * offset:+}": two_away})
        bundles, pair = context(forms, *sorted([0, offset]), min_count=min_count)
        yield _FeatureGroup(bundles, {f"words{offset:+}": _joined(pair)})
    bundles, around = context(numbered([*shapes, BOUNDARY]), -1, 0, 1)
    yield _FeatureGroup(
        bundles, {"shapes-1": _joined(around[:2]), "shapes+1": _joined(around[1:]), "shapes": _joined(around)}
    )


def _joined(parts: Sequence[Sequence[str]]) -> list[str]:
    return list(map(" ".join, zip(*parts, strict=True)))


def _valid_entries(rows: Integers) -> tuple[Integers, Integers]:
    """Return the entries that are not -1, and how many of them each row has."""
    return rows[rows >= 0], np.count_nonzero(rows >= 0, axis=1)


def word_features(sentences: Sentences, n_extra_columns: int, min_count: int = 1) -> Features:
    """Return the built-in features, each named "template=value".

    `min_count` is how often a feature for a pair of words, or for a word two positions away, must occur.
    """
    words, *extras = token_columns(sentences, n_extra_columns)
    groups = [_feature_groups(words, sentences.starts, min_count)]
    groups += (_column_groups(f"extra{j}", cells, sentences.starts, min_count) for j, cells in enumerate(extras, 1))
    names: list[str] = []
    token_bundles = []
    bundle_features = []
    n_bundles = 0
    for bundles, templates in chain.from_iterable(groups):
        by_template = []
        for template, values in templates.items():
            distinct, indices = numbered([None, *values])
            by_template.append(np.where(indices[1:], len(names) + indices[1:] - 1, -1))
            names += map(f"{template}=".__add__, distinct[1:])
        bundle_features.append(_valid_entries(np.column_stack(by_template)))
        token_bundles.append(np.where(bundles < 0, -1, n_bundles + bundles))
        n_bundles += len(by_template[0])
    tokens = _csr_from_rows(*_valid_entries(np.array(token_bundles, np.int32).T), n_bundles)
    columns, sizes = map(np.concatenate, zip(*bundle_features, strict=True))
    return Features(names, tokens, _csr_from_rows(columns, sizes, len(names)))


def custom_features(
    sentences: Sentences, function: FeatureFunction | None, numbers_by_position: bool = True
) -> Features:
    """Return the features that a user's function gives or, without one, that the tokens are.

    Each feature is a bundle of its own. Without `numbers_by_position`, a number in a list of features is a feature's
    name, as in the first release.
    """
    column_of: dict[str, int] = {}
    columns = array("q")
    values = array("d")
    sizes: list[int] = []
    for sentence in sentences.split(sentences.tokens):
        for i in range(len(sentence)):
            given = sentence[i] if function is None else function(sentence, i)
            try:
                token_features = _named_values(given, numbers_by_position)
            except DataError as error:
                raise error.at(sentences.location(len(sizes))) from None
            columns.extend([column_of.setdefault(name, len(column_of)) for name in token_features])
            values.extend(token_features.values())
            sizes.append(len(token_features))
    identity = _csr_from_rows(np.arange(len(column_of)), np.ones(len(column_of), int), len(column_of))
    return Features(list(column_of), _csr_from_rows(columns, sizes, len(column_of), values), identity)


def _named_values(given: Any, numbers_by_position: bool) -> dict[str, float]:
    """Convert what a user's function returned for one token to a dict from feature name to non-zero value."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise DataError(f"features gave {quote(given)}, where a list of names or a dict is expected.")
    if not isinstance(given, Mapping):
        items = list(given)
        is_number = [numbers_by_position and isinstance(item, Real | np.bool_) for item in items]
        if not any(is_number):
            return dict.fromkeys(map(str, items), 1.0)
        if isinstance(given, Set):
            raise DataError("features gave numbers in a set, which has no order. Give a list or a dict.")
        given = dict((f"[{i}]", item) if is_number[i] else (str(item), 1.0) for i, item in enumerate(items))
    found = {}
    for name, value in given.items():
        if isinstance(value, str):
            found[f"{name}={value}"] = 1.0
        elif isinstance(value, Mapping | Set | list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
            found |= {
                f"{name}:{inner}": amount for inner, amount in _named_values(value, numbers_by_position=True).items()
            }
        elif value is not None and not (isinstance(value, Real | np.bool_) and math.fabs(value) < 1e100):
            raise DataError(
                f"feature {quote(name)} is {quote(value)}. Give a string, a boolean, a finite number, a list or a dict."
            )
        elif value:
            found[str(name)] = float(value)
    return found
