"""One column as training saw it: its name, its type, its levels and its parse rules."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.parse_rules import ParseRules
from fastclf.data.spelling import Lookup
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN
from fastclf.data.values import ColumnType, Factors, Level, date_text, example_rows

NO_RULES = ParseRules()

_CODE_LIKE_NUMBER = re.compile(r"\s*[+-]?(0[0-9]|[0-9.]+[eE][0-9])")
"""The start of a code that would parse as a number, such as 042 or 4E2."""


@dataclass(frozen=True)
class Column(PicklesFieldsOnly):
    name: str
    type: ColumnType
    levels: tuple[Level, ...] = ()
    """A category's values in training, sorted. ``levels[i]`` has the code ``FIRST_LEVEL + i``.

    Those of a text are its words.
    """
    rules: ParseRules = field(default=NO_RULES, compare=False)
    """How its text is read. Two columns that were only written differently are equal."""

    @property
    def value_type(self) -> ColumnType:
        """The type as which its text is parsed."""
        return self.type if self.rules.value_type is None else ColumnType(self.rules.value_type)

    def with_rules(self, rules: ParseRules) -> "Column":
        return self if rules is self.rules else Column(self.name, self.type, self.levels, rules)

    @cached_property
    def vocabulary(self) -> Mapping[Level, int]:
        return {word: j for j, word in enumerate(self.levels)}

    @property
    def n_codes(self) -> int:
        return FIRST_LEVEL + len(self.levels)

    @cached_property
    def markers(self) -> frozenset[str]:
        """The cells that stand for a missing value. A marker that training saw as a level is that level."""
        markers = self.rules.markers(self.value_type)
        return markers.difference(level.strip() for level in self.levels if isinstance(level, str))

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.levels)

    def code(self, value: Level | None, markers: Collection[str] | None = None) -> int:
        """Return the code of a value. `markers` replaces the column's own."""
        if (position := self.vocabulary.get(value)) is not None:  # type: ignore[arg-type]
            return FIRST_LEVEL + position
        if value is None or is_marker(value, self.markers if markers is None else markers):
            return MISSING
        position = self._lookup.find(value)
        if position is None or (isinstance(value, str) and not self._is_certainly(value, self.levels[position])):
            return UNSEEN
        return FIRST_LEVEL + position

    def _is_certainly(self, cell: str, level: Level) -> bool:
        """Tell whether a cell that loosely matches a level cannot be a different value."""
        if isinstance(level, str):
            return cell.strip() == level.strip() or not self._lookup.distinguishes_case
        # A training file that wrote 42 did not write 042. A typed 42 may have lost its zeros on the way.
        return not (self.rules.from_text and _CODE_LIKE_NUMBER.match(cell))

    def value(self, encoded: Any) -> Level | None:
        """What a code or a number stands for. A date is text."""
        if self.type is ColumnType.CATEGORY:
            return self.levels[encoded - FIRST_LEVEL] if encoded >= FIRST_LEVEL else None if encoded else "(unseen)"
        if np.isnan(encoded):
            return None
        return date_text(encoded) if self.type is ColumnType.DATE else float(str(encoded))


def is_marker(value: Level, markers: Collection[str]) -> bool:
    """Tell whether a category's value stands for a missing one. A typed -999.0 matches the marker "-999"."""
    if isinstance(value, str):
        return value.strip() in markers
    return str(value).removesuffix(".0") in markers


def without_markers(factors: Factors, markers: Collection[str]) -> Factors:
    """Return the column with None in the place of each marker of a missing value."""
    distinct = [None if value is None or is_marker(value, markers) else value for value in factors.distinct]
    return Factors(distinct, factors.indices)


def levels_present(factors: Factors) -> tuple[Level, ...]:
    present = {factors.distinct[i] for i in np.flatnonzero(example_rows(factors.indices, len(factors.distinct)) >= 0)}
    return in_order(value for value in present if value is not None)


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))
