"""The features of a sentence's tokens.

A saved tagger knows a feature by its name. So a built-in name must keep its meaning, and new features need new names.
"""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.tagger.sentences import Sentences
from fastclf.core.arrays import Integers
from fastclf.data.matrices import narrow_indices
from fastclf.data.spelling import fold
from fastclf.data.values import example_rows, numbered
from fastclf.errors import DataError, quote

FeatureFunction = Callable[[Sequence[Any], int], Any]

EDGE = "\t"
"""The word before a sentence and after it. No word folds to this."""

MIN_CONTEXTS = 3
"""A pair of words, or a word two places away, that is rarer in training would add size and no accuracy."""


class Features(NamedTuple):
    """The matrix of tokens by features, as the product of two SciPy CSR arrays.

    A *bundle* is features that always come together, such as those of one word. Its weights are added up once,
    and not at each of its tokens.
    """

    names: list[str]
    tokens: Any
    """Tokens by bundles. A token has any feature from one bundle at most."""
    bundles: Any
    """Bundles by features."""


def features_of(
    sentences: Sentences, function: FeatureFunction | None, fewest: int = 1, numbers_by_position: bool = True
) -> Features:
    """Without `numbers_by_position`, a number in a list of features is the name of one, as in the first release."""
    if function is None:
        return _word_features(sentences, fewest)
    return _own_features(sentences, function, numbers_by_position)


def _matrix(columns: Any, sizes: Any, width: int, values: Any = None) -> Any:
    from scipy.sparse import csr_array

    starts = np.cumsum(np.r_[0, sizes], dtype=np.int64)
    layout = np.ones(len(columns)) if values is None else np.array(values), np.array(columns), starts
    matrix = csr_array(layout, (len(sizes), width), float)
    narrow_indices(matrix)
    return matrix


class _Shapes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = (
            "X" if character.isupper() else "x" if character.isalpha() else "d" if character.isdigit() else character
        )
        return self[code]


_SHAPES, _REPEATS = _Shapes(), re.compile(r"(.)(?=\1)")


class _Slot(NamedTuple):
    """One way to look at a token, such as by the word before it. Each thing that is seen so is a bundle."""

    bundles: Integers
    """Each token's, or -1."""
    templates: Mapping[str, Sequence[str | None]]
    """For each kind of feature, its value in each bundle."""


def _slots(sentences: Sentences, fewest: int) -> Iterator[_Slot]:
    words, own = numbered(sentences.tokens)
    folded, shapes = list(map(fold, words)), [_REPEATS.sub("", word.translate(_SHAPES)) for word in words]
    ends = {f"suffix{n}": [word[-n:] if len(word) > n else None for word in folded] for n in range(1, 6)}
    ends |= {f"prefix{n}": [word[:n] if len(word) > n else None for word in folded] for n in range(1, 5)}
    spellings = [None if word == plain else word for word, plain in zip(words, folded, strict=True)]
    yield _Slot(own, {"bias": [""] * len(words), "word": folded, "spelling": spellings, "shape": shapes, **ends})

    places = np.arange(len(own)) + np.repeat(2 * np.arange(1, len(sentences.starts)), np.diff(sentences.starts))
    spaced = np.full(len(own) + 2 * len(sentences.starts), len(words))  # two edges on either side of a sentence
    spaced[places] = own

    def context(
        by_word: tuple[list[str], Integers], *offsets: int, fewest: int = 1
    ) -> tuple[Integers, list[list[str]]]:
        """Each token's bundle, and each bundle's value at each offset."""
        values, value_of = by_word
        at = [value_of[spaced[places + offset]] for offset in offsets]
        found = at[0]
        for more in at[1:]:
            found = np.unique(found * len(values) + more, return_inverse=True)[1]
        is_kept = np.bincount(found) >= fewest
        examples = example_rows(found, len(is_kept))[is_kept] if len(found) else found
        parts = [list(map(values.__getitem__, each[examples].tolist())) for each in at]
        return np.where(is_kept, is_kept.cumsum() - 1, -1)[found], parts

    forms = numbered([*folded, EDGE])
    for offset in (-1, 1):
        bundles, [near] = context(forms, offset)
        yield _Slot(bundles, {f"word{offset:+}": near, f"suffix3{offset:+}": [word[-3:] for word in near]})
        bundles, [far] = context(forms, 2 * offset, fewest=fewest)
        yield _Slot(bundles, {f"word{2 * offset:+}": far})
        bundles, pair = context(forms, *sorted([0, offset]), fewest=fewest)
        yield _Slot(bundles, {f"words{offset:+}": _joined(pair)})
    bundles, around = context(numbered([*shapes, EDGE]), -1, 0, 1)
    yield _Slot(bundles, {"shapes-1": _joined(around[:2]), "shapes+1": _joined(around[1:]), "shapes": _joined(around)})


def _joined(parts: Sequence[Sequence[str]]) -> list[str]:
    return list(map(" ".join, zip(*parts, strict=True)))


def _present(rows: Integers) -> tuple[Integers, Integers]:
    """The entries that are not -1, and how many each row has."""
    return rows[rows >= 0], np.count_nonzero(rows >= 0, axis=1)


def _word_features(sentences: Sentences, fewest: int) -> Features:
    if set(map(type, sentences.tokens)) - {str}:
        for i, token in enumerate(sentences.tokens):
            if not isinstance(token, str):
                problem = f"{quote(token)} is not a string. For other tokens, pass a function as features."
                raise DataError(problem, place=sentences.place(i))
    names, by_slot, members, n_bundles = list[str](), [], [], 0
    for bundles, templates in _slots(sentences, fewest):
        by_template = []
        for template, values in templates.items():
            distinct, indices = numbered([None, *values])
            by_template.append(np.where(indices[1:], len(names) + indices[1:] - 1, -1))
            names += map(f"{template}=".__add__, distinct[1:])
        members.append(_present(np.column_stack(by_template)))
        by_slot.append(np.where(bundles < 0, -1, n_bundles + bundles))
        n_bundles += len(by_template[0])
    tokens = _matrix(*_present(np.array(by_slot, np.int32).T), n_bundles)
    columns, sizes = map(np.concatenate, zip(*members, strict=True))
    return Features(names, tokens, _matrix(columns, sizes, len(names)))


def _own_features(sentences: Sentences, function: FeatureFunction, numbers_by_position: bool) -> Features:
    """Each feature is a bundle of its own."""
    known, columns, values, sizes = dict[str, int](), array("q"), array("d"), list[int]()
    for sentence in sentences.split(sentences.tokens):
        for i in range(len(sentence)):
            given = function(sentence, i)
            try:
                found = _named_values(given, numbers_by_position)
            except DataError as error:
                raise error.at(sentences.place(len(sizes))) from None
            columns.extend([known.setdefault(name, len(known)) for name in found])
            values.extend(found.values())
            sizes.append(len(found))
    identity = _matrix(np.arange(len(known)), np.ones(len(known), int), len(known))
    return Features(list(known), _matrix(columns, sizes, len(known), values), identity)


def _named_values(given: Any, numbers_by_position: bool) -> dict[str, float]:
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
        elif value is not None and not (isinstance(value, Real | np.bool_) and math.fabs(value) < 1e100):
            raise DataError(f"feature {quote(name)} is {quote(value)}. Give a string, a boolean or a finite number.")
        elif value:
            found[str(name)] = float(value)
    return found
