"""Parse one column of text as numbers or dates, by its rules and its own cells. No other column has a say."""

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.data.parse_rules import (
    BOOLEAN_UNIT,
    COMMA,
    CURRENCIES,
    DATE_ORDERS,
    DECIMAL_MARKS,
    POINT,
    POINT_CURRENCIES,
    UNITS,
    ParseRules,
)
from fastclf.data.parsing.dates import read_dates
from fastclf.data.parsing.numbers import read_numbers
from fastclf.data.parsing.readings import HAS_COMMA, HAS_POINT, HAS_TWO_DIGIT_YEAR, MISSING, Readings
from fastclf.data.scan import ReadOptions
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, quote

MIN_CELLS_TO_OVERRULE = 10
"""Fewer cells than this could all be slips."""

MAX_AMBIGUOUS_PER_CERTAIN = 5
"""Where each of so few cells decides for this many ambiguous ones, there is a warning."""

MAX_YEAR_SPAN = 50
"""Two-digit years that span more than this may well belong to another century."""

_IS_CURRENCY = np.isin(UNITS, CURRENCIES)
_IS_POINT_CURRENCY = np.isin(UNITS, POINT_CURRENCIES)


class Convention(NamedTuple):
    """The decimal mark or date order by which some cells were read, and one cell for which it mattered."""

    name: str
    row: int
    cell: str
    n_certain: int
    """How many cells only this convention can read. The row is one of them or, if there are none, is ambiguous."""
    n_ambiguous: int

    @property
    def outweighs_training(self) -> bool:
        """Whether so many cells show it that they cannot be slips in a table that is written as in training."""
        return self.n_certain >= MIN_CELLS_TO_OVERRULE and self.n_certain > self.n_ambiguous


@dataclass
class ParsedColumn:
    values: Array
    """float64 or datetime64, with NaN or NaT for a missing value and for a cell that could not be read."""
    problems: dict[int, str]
    """Why each bad cell could not be read, by its row."""
    convention: Convention | None
    rules: ParseRules
    """The parser's rules, with what these cells show."""
    readings: Readings = field(compare=False)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    """Each with the row that it is about."""

    def first_unvouched_row(self, file_indices: Integers) -> int | None:
        """Return the first ambiguous cell whose own file has no cell that only one convention can read."""
        is_certain = np.isnan(self.readings.first) != np.isnan(self.readings.second)
        is_unvouched = self.readings.is_ambiguous & ~np.isin(file_indices, file_indices[is_certain])
        return _first(is_unvouched) if is_unvouched.any() else None


def flag_choices(kind: ColumnType) -> str:
    """Return the two flags that choose between the conventions of a type."""
    flag, names = ("--dates", DATE_ORDERS) if kind is ColumnType.DATE else ("--decimal", DECIMAL_MARKS)
    return f"{flag} {names[0]} or {flag} {names[1]}"


def written_as(convention: str) -> str:
    """Return the phrase for a cell that follows a convention."""
    return f"has a decimal {convention}" if convention in DECIMAL_MARKS else f"is {convention}"


def _first(is_true: Booleans) -> int:
    return int(is_true.argmax())


@dataclass(frozen=True)
class ColumnParser:
    """Cells that only one convention can read decide. Where there are none, the rules do."""

    name: str
    type: ColumnType
    rules: ParseRules
    required: str | None = None
    """The convention that a flag, or the start of the file, has fixed. A cell that needs the other is bad."""

    @classmethod
    def of(cls, name: str, kind: ColumnType, rules: ParseRules, options: ReadOptions) -> "ColumnParser":
        required = options.dates if kind is ColumnType.DATE else options.decimal
        return cls(name, kind, options.override(rules, name, kind), required)

    @property
    def conventions(self) -> tuple[str, str]:
        return DATE_ORDERS if self.type is ColumnType.DATE else DECIMAL_MARKS

    @property
    def expected(self) -> str | None:
        """The convention of the training table."""
        return self.rules.date_order if self.type is ColumnType.DATE else self.rules.decimal

    def read(self, cells: pl.Series) -> Readings:
        markers = self.rules.markers(self.type)
        return read_dates(cells, markers, self.rules) if self.type is ColumnType.DATE else read_numbers(cells, markers)

    def parse(self, cells: pl.Series, readings: Readings, separator: str | None = None) -> ParsedColumn:
        """Parse the cells, or raise `DataError` if they are ambiguous. `separator` is that of their file."""
        convention = self._convention(cells, readings, separator)
        name = self.required or (convention and convention.name)
        values = readings.second if name == self.conventions[1] else readings.first
        is_bad = np.isnan(values) & ~readings.has(MISSING)
        if not self.rules.ignores_units and readings.units.any():
            is_bad |= self._has_other_unit(readings)
        problems = {row: self._problem(cells, readings, row, convention) for row in np.flatnonzero(is_bad).tolist()}
        parsed = ParsedColumn(values, problems, convention, self._learned_rules(readings, name), readings)
        if convention and convention.n_ambiguous:
            parsed.warnings += self._convention_warnings(cells, readings, convention, separator)
        if self.rules.unit == "%" and not self.rules.ignores_units:
            parsed.warnings += self._fraction_warnings(cells, readings, values)
        if self.type is ColumnType.DATE and self.rules.century_start is None:
            parsed.warnings += self._century_warnings(cells, readings, values)
        return parsed

    def may_differ_by_file(self, parsed: ParsedColumn, separator: str | None) -> bool:
        """Tell whether cells of several files might get other values, or a message, in their own files alone."""
        if parsed.warnings or self.rules.unit == "%":
            return True
        used = parsed.convention
        if used is None or not used.n_ambiguous or self.required:
            return False
        readings = parsed.readings
        return not used.name == self.expected == self._assumption(readings, readings.is_ambiguous, separator)

    def _convention(self, cells: pl.Series, readings: Readings, separator: str | None) -> Convention | None:
        """Choose the convention. Return None if both give the same values."""
        lacks_first, lacks_second = np.isnan(readings.first), np.isnan(readings.second)
        needs = dict(zip(self.conventions, [lacks_second & ~lacks_first, lacks_first & ~lacks_second], strict=True))
        is_ambiguous = (readings.first != readings.second) & ~(lacks_first | lacks_second)
        counts = {name: int(np.count_nonzero(rows)) for name, rows in needs.items()}
        name = self.required or max(counts, key=lambda each: (counts[each], each == self.expected))
        n_ambiguous = int(np.count_nonzero(is_ambiguous))
        if counts[name]:
            row = _first(needs[name])
            convention = Convention(name, row, cells[row], counts[name], n_ambiguous)
            is_unanimous = counts[name] == sum(counts.values())
            if n_ambiguous and not self.required and not (is_unanimous and convention.outweighs_training):
                self._refuse_contradiction(cells, readings, is_ambiguous, convention, separator)
            return convention
        if not n_ambiguous:
            return None
        assumed = self.required or self._assumption(readings, is_ambiguous, separator)
        row = _first(is_ambiguous)
        if assumed is None:
            raise DataError(f"{self._ambiguity(cells, readings, row)}. Pass {flag_choices(self.type)}.", self.name, row)
        return Convention(assumed, row, cells[row], 0, n_ambiguous)

    def _assumption(self, readings: Readings, is_ambiguous: Booleans, separator: str | None) -> str | None:
        """Return the convention for ambiguous cells when no other cell shows one, or None if it would be a guess."""
        if self.type is ColumnType.DATE:
            return self.expected
        if self.expected != COMMA and self._usually_have_decimal_point(readings, separator)[is_ambiguous].all():
            return POINT
        # Semicolons go with decimal commas, and commas with decimal points. If training had no thousands separators,
        # such a file has more likely changed its decimal mark than gained them.
        other_mark, other_separator = (HAS_POINT, ",") if self.expected == COMMA else (HAS_COMMA, ";")
        would_be_thousands = readings.has(other_mark)[is_ambiguous].any()
        if would_be_thousands and separator == other_separator and not self.rules.has_thousands_separators:
            return None
        return self.expected

    @staticmethod
    def _usually_have_decimal_point(readings: Readings, separator: str | None) -> Booleans:
        """Tell which ambiguous numbers nearly everyone means with a decimal point: 1.250 and $1,250."""
        is_point_currency = _IS_POINT_CURRENCY[readings.units]
        is_other_currency = _IS_CURRENCY[readings.units] & ~is_point_currency
        return np.where(readings.has(HAS_COMMA), is_point_currency, ~is_other_currency & (separator != ";"))

    def _refuse_contradiction(
        self,
        cells: pl.Series,
        readings: Readings,
        is_ambiguous: Booleans,
        shown: Convention,
        separator: str | None,
    ) -> None:
        """Keep a few odd cells from changing what all the ambiguous ones mean."""
        if self.expected is not None:
            is_contradiction = shown.name != self.expected
            reason = ", unlike the training rows"
        elif shown.name != COMMA:
            return
        else:
            usual = is_ambiguous & self._usually_have_decimal_point(readings, separator)
            is_contradiction = shown.n_certain < int(np.count_nonzero(usual))
            reason = ", unlike most of the column"
        if is_contradiction:
            ambiguity = self._ambiguity(cells, readings, _first(is_ambiguous))
            problem = f"{quote(shown.cell)} {written_as(shown.name)}{reason}, and {ambiguity}."
            raise DataError(f"{problem} Correct it, or pass {flag_choices(self.type)}.", self.name, shown.row)

    def _convention_warnings(
        self, cells: pl.Series, readings: Readings, used: Convention, separator: str | None
    ) -> list[tuple[int, str]]:
        """Warn where ambiguous cells were read against the training rule, or on the word of very few others."""
        is_thin = 0 < used.n_certain < min(MIN_CELLS_TO_OVERRULE, 1 + used.n_ambiguous // MAX_AMBIGUOUS_PER_CERTAIN)
        if self.expected == used.name or (self.expected is None and not is_thin):
            return []
        is_ambiguous = readings.is_ambiguous
        if self.expected is not None:
            reason = "like the rest of its column but unlike the training rows"
        elif (used.name == POINT and self._usually_have_decimal_point(readings, separator)[is_ambiguous].all()) or (
            used.name == COMMA and separator == ";"
        ):
            return []
        else:
            reason = f"only because of {used.n_certain} cell(s) such as {quote(used.cell)}"
        row = _first(is_ambiguous)
        outcome = f"It was read as if it {written_as(used.name)}, {reason}. To be sure, pass {flag_choices(self.type)}."
        return [(row, f"{self._ambiguity(cells, readings, row)}. {outcome}")]

    def _fraction_warnings(self, cells: pl.Series, readings: Readings, values: Array) -> list[tuple[int, str]]:
        """A spreadsheet shows 12% and stores 0.12."""
        is_fraction = (np.abs(values) < 1) & (values != 0)
        if readings.units.any() or not is_fraction.any() or (np.abs(values) > 1).any():
            return []
        row = _first(is_fraction)
        message = (
            f"training read 12% as 12, but this column has only fractions such as {quote(cells[row])}, which were read "
            f"as they stand. Multiply them by 100 or, if they are right, pass --numeric {quote(self.name)}."
        )
        return [(row, message)]

    @staticmethod
    def _ambiguity(cells: pl.Series, readings: Readings, row: int) -> str:
        first, second = (str(each[row].item()).removesuffix(" 00:00:00") for each in (readings.first, readings.second))
        return f"{quote(cells[row])} could be {first} or {second}"

    def _has_other_unit(self, readings: Readings) -> Booleans:
        """A currency sign changes no scale, so a column that had no unit may gain one. 12% might stand for 0.12."""
        unit = self.rules.unit
        if unit is None:
            unit = UNITS[readings.units[_first(readings.units > 0)]]
            unit = unit if unit in CURRENCIES else ""
        return (readings.units > 0) & (readings.units != UNITS.index(unit))

    def _learned_rules(self, readings: Readings, convention: str | None) -> ParseRules:
        if convention is None:
            return self.rules
        if self.type is ColumnType.DATE:
            return replace(self.rules, date_order=convention)
        has_separators = bool(readings.has(HAS_COMMA if convention == POINT else HAS_POINT).any())
        return replace(self.rules, decimal=convention, has_thousands_separators=has_separators)

    @staticmethod
    def _century_warnings(cells: pl.Series, readings: Readings, values: Array) -> list[tuple[int, str]]:
        """Warn where two-digit years come out in the future, or implausibly far apart."""
        rows = np.flatnonzero(readings.has(HAS_TWO_DIGIT_YEAR) & ~np.isnan(values))
        if not len(rows):
            return []
        years = values[rows].astype("datetime64[Y]").astype(int) + 1970
        if years.max() <= min(dt.date.today().year, years.min() + MAX_YEAR_SPAN):
            return []
        row = int(rows[years.argmax()])
        message = (
            f"{quote(cells[row])} was read as the year {years.max()}, but the century of a two-digit year is a guess. "
            "Pass --century-start with the earliest year that one can mean."
        )
        return [(row, message)]

    def _problem(self, cells: pl.Series, readings: Readings, row: int, convention: Convention | None) -> str:
        """Say why a bad cell could not be read. `convention` is the one that `parse` chose."""
        cell = quote(cells[row].strip())
        readers = [
            name
            for name, values in zip(self.conventions, (readings.first, readings.second), strict=True)
            if not np.isnan(values[row])
        ]
        if not readers:
            in_format = f" in the format {self.rules.date_format}" if self.rules.date_format else ""
            return f"{cell} is not a {self.type}{in_format}."
        if (chosen := self.required or (convention and convention.name)) and chosen not in readers:
            flag = "--dates" if self.type is ColumnType.DATE else "--decimal"
            return f"{cell} is not a {self.type} as the others are written: it would need {flag} {readers[0]}."
        if UNITS[readings.units[row]] == BOOLEAN_UNIT:
            return f"{cell} is not a number."
        return f"{cell} has another unit than the column. To ignore units, pass --numeric {quote(self.name)}."
