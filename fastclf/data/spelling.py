"""Match names, levels and labels that are spelled a little differently."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from fastclf.errors import DataError, quote, suggestion

BOOLEANS = {"true": True, "false": False}

_PLUS_SIGN = re.compile(r"\+(?=[0-9]+$)")
_ZEROS_AFTER_COMMA = re.compile(r"(?<=[0-9]),00?$")


def fold(text: str) -> str:
    """Normalise text for comparison: apply Unicode NFKC, strip surrounding whitespace and fold the case."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _text_key(text: str) -> str:
    """Return the key by which strings are compared: the folded text, without the plus sign of a whole number."""
    folded = fold(text)
    return folded[1:] if _PLUS_SIGN.match(folded) else folded


def _typed_value(text: str) -> bool | int | float | None:
    """Return the number or boolean that text spells, if any."""
    text = _ZEROS_AFTER_COMMA.sub("", fold(text).replace("\u2212", "-"))
    if "_" not in text and text != "nan":
        for convert in (int, float):
            with suppress(ValueError):
                return convert(text)
    return BOOLEANS.get(text)


def _unique_positions(pairs: Iterable[tuple[Hashable, int]]) -> dict[Hashable, int | None]:
    """Map each key to its position, or to None if several positions share it."""
    positions: dict[Hashable, int | None] = {}
    for key, position in pairs:
        positions[key] = None if key in positions else position
    return positions


class Lookup:
    """Find a value's position among known values: that of an equal value, or else that of the only loose match.

    Two strings match if they differ only in case or padding. They are never compared as numbers, because the codes
    "042" and "0042" differ. A number or boolean has no spelling of its own, so it matches a string that parses to it.

    >>> known = Lookup(["Red", "blue", "BLUE", 3, "042"])
    >>> [known.find(value) for value in ["red ", "blue", "Blue", "3.0", "0042", 42]]
    [0, 1, None, 3, None, 4]
    """

    def __init__(self, known: Sequence[Hashable]) -> None:
        self._exact = {value: position for position, value in enumerate(known)}

    @property
    def _strings(self) -> list[tuple[str, int]]:
        return [(value, position) for value, position in self._exact.items() if isinstance(value, str)]

    @cached_property
    def _by_text(self) -> dict[Hashable, int | None]:
        return _unique_positions((_text_key(text), position) for text, position in self._strings)

    @cached_property
    def _by_typed_value(self) -> dict[Hashable, int | None]:
        return _unique_positions((_typed_value(text), position) for text, position in self._strings)

    @cached_property
    def distinguishes_case(self) -> bool:
        """Whether two of the known values differ only in case or padding."""
        return None in self._by_text.values()

    def find(self, value: Hashable) -> int | None:
        """Return the value's position, or None if it has no match or several loose ones."""
        if value in self._exact:
            return self._exact[value]
        if not isinstance(value, str):
            return None if value is None else self._by_typed_value.get(value)
        if (key := _text_key(value)) in self._by_text:
            return self._by_text[key]
        typed = _typed_value(value)
        return None if typed is None else self._exact.get(typed)


def find_column(name: str, names: Sequence[str], purpose: str) -> str:
    """Return the table's own spelling of a column's name. `purpose`, such as "to drop", goes in the error."""
    if name in names:
        return name
    position = Lookup(names).find(name)
    if position is None:
        raise DataError(f"there is no column {quote(name)} {purpose}. {suggestion(name, names)}")
    return names[position]


def split_names(given: Iterable[str], names: Sequence[str]) -> list[str]:
    """Split arguments into names at commas, except for an argument that is exactly the name of a column."""
    return [name for each in given for name in ([each] if each in names else each.split(",")) if name]


def find_columns(given: Iterable[str], names: Sequence[str], purpose: str) -> list[str]:
    """Return the table's spelling of several names."""
    return list(dict.fromkeys(find_column(name, names, purpose) for name in split_names(given, names)))
