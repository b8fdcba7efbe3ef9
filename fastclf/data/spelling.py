"""Match names, levels and labels that are spelled a little differently."""

import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property


def fold(text: str) -> str:
    """Text without its padding, its case or its letters' variant forms."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _loosely(value: Hashable) -> Hashable:
    """What is left of a value without its padding, its case, or the quotes around a number."""
    if not isinstance(value, str):
        return value
    text = fold(value)
    for read in (int, float):
        with suppress(ValueError):
            if "_" not in text and text != "nan":
                return read(text)
    return {"true": True, "false": False}.get(text, text)


class Lookup:
    """Find a value's position: an equal value, or else the only one that differs just in spelling.

    >>> colours = Lookup(["Red", "blue", "BLUE", 3])
    >>> [colours.find(value) for value in ["red ", "blue", "Blue", "3.0", "green"]]
    [0, 1, None, 3, None]
    """

    def __init__(self, known: Sequence[Hashable]) -> None:
        self._exact = {value: position for position, value in enumerate(known)}

    @cached_property
    def _loose(self) -> dict[Hashable, int | None]:
        loose: dict[Hashable, int | None] = {}
        for value, position in self._exact.items():
            key = _loosely(value)
            loose[key] = None if key in loose else position
        return loose

    def find(self, value: Hashable) -> int | None:
        position = self._exact.get(value)
        return self._loose.get(_loosely(value)) if position is None else position
