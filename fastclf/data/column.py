"""The description of one training column: its name, its type, its levels and its parse rules.

A level is one of the distinct values of a categorical column. A marker is a cell, such as "NA", that stands for a
missing value.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastclf.core.limits import refuse_many_words
from fastclf.core.pickling import PicklesFieldsOnly
from fastclf.data.parse_rules import ParseRules
from fastclf.data.spelling import Lookup
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN
from fastclf.data.text import Frequencies
from fastclf.data.text_encoding import FIRST_RELEASE_ENCODING, TextEncoding, TextSettings, warn_if_unspaced
from fastclf.data.values import ColumnType, Factors, Level, date_text, example_rows

NO_RULES = ParseRules()

_CODE_LIKE_NUMBER = re.compile(r"\s*[+-]?(0[0-9]|[0-9.]+[eE][0-9])")
"""The start of a code that would parse as a number, such as 042 or 4E2."""


@dataclass(frozen=True)
class Column(PicklesFieldsOnly):
    """One column of a `Schema`."""

    name: str
    type: ColumnType
    levels: tuple[Level, ...] = ()
    """The sorted levels that training saw, or the terms of a text column.

    In a categorical column, ``levels[i]`` has the code ``FIRST_LEVEL + i``.
    """
    rules: ParseRules = field(default=NO_RULES, compare=False)
    """How its text is parsed. Equality ignores the rules, so columns that differ only in formatting are equal."""
    lowest_level: Level | None = field(default=None, compare=False)
    """The first of the `levels` in the order that an ordered categorical declares. Only a fit needs it, so it is not
    saved."""
    encoding: TextEncoding = field(default=FIRST_RELEASE_ENCODING, compare=False)
    """How a text column is split into terms, and how those are weighted."""

    @property
    def value_type(self) -> ColumnType:
        """The type that its cells are parsed as. A categorical column may have parsed numbers or dates as levels."""
        return self.type if self.rules.value_type is None else ColumnType(self.rules.value_type)

    def with_rules(self, rules: ParseRules) -> "Column":
        return (
            self
            if rules is self.rules
            else Column(self.name, self.type, self.levels, rules, self.lowest_level, self.encoding)
        )

    def with_levels(self, levels: tuple[Level, ...], declared_order: Collection[Level | None]) -> "Column":
        """Return the column with its training levels. `declared_order` is empty unless the source gives one."""
        known = set(levels) if declared_order else ()
        lowest = next((level for level in declared_order if level in known), self.lowest_level)
        return replace(self, levels=levels, lowest_level=lowest)

    @cached_property
    def elements(self) -> tuple["Column", ...]:
        """A number column for each element of a vector, as in ``emb[0]``. Any other column is its own only element."""
        if self.type is not ColumnType.VECTOR:
            return (self,)
        return tuple(Column(f"{self.name}[{j}]", ColumnType.NUMBER) for j in range(self.rules.vector_length))

    @cached_property
    def vocabulary(self) -> Mapping[Level, int]:
        """The index in `levels` of each level or word."""
        return {word: j for j, word in enumerate(self.levels)}

    def term_label(self, j: int) -> str:
        """Return a text column's term as people see it. The space at the end of a word shows in a character n-gram."""
        term = str(self.levels[j])
        return term.replace(" ", "\u2423") if self.encoding.analyzer.is_of_characters else term

    def with_vocabulary(self, settings: TextSettings | None, found: Frequencies, n_documents: int) -> "Column":
        """Return a text column with the terms that it learns from these frequencies. Only a model gives `settings`."""
        if settings is not None:
            warn_if_unspaced(settings, found, self.name)
        terms, encoding = (settings or TextSettings()).learn(found, n_documents, self.name)
        refuse_many_words(len(terms), self.name)
        return replace(self, levels=tuple(terms), encoding=encoding)

    @property
    def n_codes(self) -> int:
        """The number of category codes, including those for unseen and missing values."""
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
        """Return the category code of a value. If `markers` is given, it replaces the column's own markers."""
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
        # If training read the text "42", then "042" is a different code. If training was given the number 42, its
        # leading zeros may have been lost before fastclf saw it, so "042" matches.
        return not (self.rules.from_text and _CODE_LIKE_NUMBER.match(cell))

    def value(self, encoded: Any) -> Level | None:
        """Return the value that a category code or an encoded number stands for.

        A date is returned as ISO 8601 text, and a missing value as None.
        """
        if self.type is ColumnType.CATEGORY:
            if encoded >= FIRST_LEVEL:
                return self.levels[encoded - FIRST_LEVEL]
            return "(unseen)" if encoded == UNSEEN else None
        if np.isnan(encoded):
            return None
        return date_text(encoded) if self.type is ColumnType.DATE else float(str(encoded))


def is_marker(value: Level, markers: Collection[str]) -> bool:
    """Tell whether a value is a marker of a missing value. The number -999.0 matches the marker "-999"."""
    if isinstance(value, str):
        return value.strip() in markers
    return str(value).removesuffix(".0") in markers


def without_markers(factors: Factors, markers: Collection[str]) -> Factors:
    """Return the column with each marker of a missing value replaced by None."""
    distinct = [None if value is None or is_marker(value, markers) else value for value in factors.distinct]
    return replace(factors, distinct=distinct)


def levels_present(factors: Factors) -> tuple[Level, ...]:
    """Return the sorted levels that occur in at least one row."""
    is_present = example_rows(factors.indices, len(factors.distinct)) >= 0
    present = {factors.distinct[i] for i in np.flatnonzero(is_present)}
    return in_order(value for value in present if value is not None)


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Sort levels, with numbers and booleans before strings."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))
