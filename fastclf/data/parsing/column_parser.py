"""Parse one column of text as numbers or dates, from its rules and its own cells. Other columns never affect it.

A convention is a decimal mark (point or comma) or a date order (day-first or month-first). A cell is certain if only
one convention can read it, as with 25/03/2024. It is ambiguous if both can, with different results, as with 03/04/2024
or 1,250. A bad cell is one that cannot be parsed.
"""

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
"""The number of certain cells needed to overrule the training convention. Fewer could all be typing errors."""

MAX_AMBIGUOUS_PER_CERTAIN = 5
"""When fewer than `MIN_CELLS_TO_OVERRULE` cells are certain, this many ambiguous cells for each gives a warning."""

MAX_YEAR_SPAN = 50
"""Two-digit years that span more than this may well belong to another century."""

_IS_CURRENCY = np.isin(UNITS, CURRENCIES)
_IS_POINT_CURRENCY = np.isin(UNITS, POINT_CURRENCIES)


class Convention(NamedTuple):
    """The convention by which some cells were read, the evidence for it, and an example cell for messages."""

    name: str
    row: int
    """The row of the example: the first certain cell or, if there is none, the first ambiguous one."""
    cell: str
    n_certain: int
    """The number of cells that only this convention can read."""
    n_ambiguous: int

    @property
    def outweighs_training(self) -> bool:
        """Whether too many cells are certain to be typing errors in a table that follows the training convention."""
        return self.n_certain >= MIN_CELLS_TO_OVERRULE and self.n_certain > self.n_ambiguous


@dataclass
class ParsedColumn:
    """The result of parsing one column."""

    values: Array
    """A float64 or datetime64 array, with NaN or NaT for a missing value and for a cell that could not be read."""
    problems: dict[int, str]
    """Why each bad cell could not be read, by its row."""
    convention: Convention | None
    """The convention that was used, or None if no cell depended on it."""
    rules: ParseRules
    """The parser's rules, updated with the convention that was used."""
    readings: Readings = field(compare=False)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    """The row and the message of each warning."""

    def first_unconfirmed_row(self, file_indices: Integers) -> int | None:
        """Return the first ambiguous row whose own file has no certain cell, or None.

        `file_indices` gives the file of each row, where several small files were joined.
        """
        is_certain = np.isnan(self.readings.first) != np.isnan(self.readings.second)
        lacks_evidence = self.readings.is_ambiguous & ~np.isin(file_indices, file_indices[is_certain])
        return _first_true(lacks_evidence) if lacks_evidence.any() else None


def convention_options(column_type: ColumnType) -> str:
    """Return the options that choose between the conventions of a column type, for a message."""
    is_date = column_type is ColumnType.DATE
    option = "dates" if is_date else "decimal"
    first, second = DATE_ORDERS if is_date else DECIMAL_MARKS
    return f"--{option} {first} or --{option} {second} ({option}= in fastclf.scan)"


def numeric_option(name: str) -> str:
    """Return the option that forces a column to be read as numbers, for a message."""
    return f"--numeric {quote(name)} (numeric= in fastclf.scan)"


def written_as(convention: str) -> str:
    """Return a phrase, such as "is day-first", that says that a cell follows a convention."""
    return f"has a decimal {convention}" if convention in DECIMAL_MARKS else f"is {convention}"


def _first_true(is_true: Booleans) -> int:
    return int(is_true.argmax())


@dataclass(frozen=True)
class ColumnParser:
    """The parser of one column. The certain cells decide the convention or, if there are none, the rules do."""

    name: str
    type: ColumnType
    rules: ParseRules
    required: str | None = None
    """The convention that a user's option, or the start of the file, has fixed. A cell that needs the other is bad."""

    @classmethod
    def of(cls, name: str, column_type: ColumnType, rules: ParseRules, options: ReadOptions) -> "ColumnParser":
        required = options.dates if column_type is ColumnType.DATE else options.decimal
        return cls(name, column_type, options.override(rules, name, column_type), required)

    @property
    def conventions(self) -> tuple[str, str]:
        return DATE_ORDERS if self.type is ColumnType.DATE else DECIMAL_MARKS

    @property
    def expected(self) -> str | None:
        """The convention of the training table."""
        return self.rules.date_order if self.type is ColumnType.DATE else self.rules.decimal

    def read(self, cells: pl.Series) -> Readings:
        """Read the cells under both conventions. `parse` then chooses between them."""
        markers = self.rules.markers(self.type)
        return read_dates(cells, markers, self.rules) if self.type is ColumnType.DATE else read_numbers(cells, markers)

    def parse(self, cells: pl.Series, readings: Readings, separator: str | None = None) -> ParsedColumn:
        """Parse the cells, or raise `DataError` if their ambiguity cannot be resolved.

        `readings` is the result of `read`, and `separator` is the delimiter of the cells' file. Bad cells do not raise
        an error, but are listed in the result.
        """
        convention = self._convention(cells, readings, separator)
        name = self.required or (convention and convention.name)
        values = readings.second if name == self.conventions[1] else readings.first
        is_bad = np.isnan(values) & ~readings.has(MISSING)
        if not self.rules.ignores_units and readings.units.any():
            is_bad |= self._has_other_unit(readings)
        problems = {
            row: self._describe_problem(cells, readings, row, convention) for row in np.flatnonzero(is_bad).tolist()
        }
        parsed = ParsedColumn(values, problems, convention, self._learned_rules(readings, name), readings)
        if convention and convention.n_ambiguous:
            parsed.warnings += self._convention_warnings(cells, readings, convention, separator)
        if self.rules.unit == "%" and not self.rules.ignores_units:
            parsed.warnings += self._fraction_warnings(cells, readings, values)
        if self.type is ColumnType.DATE and self.rules.century_start is None:
            parsed.warnings += self._century_warnings(cells, readings, values)
        return parsed

    def may_differ_by_file(self, parsed: ParsedColumn, separator: str | None) -> bool:
        """Tell whether cells joined from several files might give other values or messages if parsed file by file."""
        if parsed.warnings or self.rules.unit == "%":
            return True
        used = parsed.convention
        if used is None or not used.n_ambiguous or self.required:
            return False
        readings = parsed.readings
        if used.name != self.expected:
            return True
        return self.expected != self._assumed_convention(readings, readings.is_ambiguous, separator)

    def _convention(self, cells: pl.Series, readings: Readings, separator: str | None) -> Convention | None:
        """Choose the convention. Return None if both give the same values."""
        lacks_first = np.isnan(readings.first)
        lacks_second = np.isnan(readings.second)
        certain_cells = dict(
            zip(self.conventions, [lacks_second & ~lacks_first, lacks_first & ~lacks_second], strict=True)
        )
        is_ambiguous = (readings.first != readings.second) & ~(lacks_first | lacks_second)
        counts = {name: int(np.count_nonzero(rows)) for name, rows in certain_cells.items()}
        name = self.required or max(counts, key=lambda each: (counts[each], each == self.expected))
        n_ambiguous = int(np.count_nonzero(is_ambiguous))
        if counts[name]:
            row = _first_true(certain_cells[name])
            convention = Convention(name, row, cells[row], n_certain=counts[name], n_ambiguous=n_ambiguous)
            is_unanimous = counts[name] == sum(counts.values())
            if n_ambiguous and not self.required and not (is_unanimous and convention.outweighs_training):
                self._refuse_contradiction(cells, readings, is_ambiguous, convention, separator)
            return convention
        if not n_ambiguous:
            return None
        assumed = self.required or self._assumed_convention(readings, is_ambiguous, separator)
        row = _first_true(is_ambiguous)
        if assumed is None:
            ambiguity = self._describe_ambiguity(cells, readings, row)
            raise DataError(f"{ambiguity}. Pass {convention_options(self.type)}.", self.name, row)
        return Convention(assumed, row, cells[row], n_certain=0, n_ambiguous=n_ambiguous)

    def _assumed_convention(self, readings: Readings, is_ambiguous: Booleans, separator: str | None) -> str | None:
        """Return the convention for ambiguous cells when no cell is certain, or None if it would be a guess."""
        if self.type is ColumnType.DATE:
            return self.expected
        if self.expected != COMMA and self._usually_have_decimal_point(readings, separator)[is_ambiguous].all():
            return POINT
        # Semicolon-separated files usually have decimal commas, and comma-separated files decimal points. If the
        # separator suggests the other convention, and training had no thousands separators, then the file has more
        # likely changed its decimal mark than gained thousands separators.
        other_mark, other_separator = (HAS_POINT, ",") if self.expected == COMMA else (HAS_COMMA, ";")
        would_be_thousands = readings.has(other_mark)[is_ambiguous].any()
        if would_be_thousands and separator == other_separator and not self.rules.has_thousands_separators:
            return None
        return self.expected

    @staticmethod
    def _usually_have_decimal_point(readings: Readings, separator: str | None) -> Booleans:
        """Return a mask of the cells that, if ambiguous, nearly always have a decimal point, as 1.250 and $1,250 do."""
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
        """Raise `DataError` if a few certain cells would change the expected meaning of all the ambiguous ones."""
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
            ambiguity = self._describe_ambiguity(cells, readings, _first_true(is_ambiguous))
            problem = f"{quote(shown.cell)} {written_as(shown.name)}{reason}, and {ambiguity}."
            raise DataError(f"{problem} Correct it, or pass {convention_options(self.type)}.", self.name, shown.row)

    def _convention_warnings(
        self, cells: pl.Series, readings: Readings, used: Convention, separator: str | None
    ) -> list[tuple[int, str]]:
        """Return a warning if ambiguous cells were read unlike the training rows, or on very little evidence."""
        n_needed = min(MIN_CELLS_TO_OVERRULE, 1 + used.n_ambiguous // MAX_AMBIGUOUS_PER_CERTAIN)
        is_weak_evidence = 0 < used.n_certain < n_needed
        if self.expected == used.name or (self.expected is None and not is_weak_evidence):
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
        row = _first_true(is_ambiguous)
        outcome = (
            f"It was read as if it {written_as(used.name)}, {reason}. To be sure, pass {convention_options(self.type)}."
        )
        return [(row, f"{self._describe_ambiguity(cells, readings, row)}. {outcome}")]

    def _fraction_warnings(self, cells: pl.Series, readings: Readings, values: Array) -> list[tuple[int, str]]:
        """Return a warning if a column that held percentages in training now holds only fractions.

        That is a common mistake, because a spreadsheet shows 12% but stores 0.12.
        """
        is_fraction = (np.abs(values) < 1) & (values != 0)
        if readings.units.any() or not is_fraction.any() or (np.abs(values) > 1).any():
            return []
        row = _first_true(is_fraction)
        message = (
            f"training read 12% as 12, but this column has only fractions such as {quote(cells[row])}, which were read "
            f"as they stand. Multiply them by 100 or, if they are right, pass {numeric_option(self.name)}."
        )
        return [(row, message)]

    @staticmethod
    def _describe_ambiguity(cells: pl.Series, readings: Readings, row: int) -> str:
        first, second = (str(each[row].item()).removesuffix(" 00:00:00") for each in (readings.first, readings.second))
        return f"{quote(cells[row])} could be {first} or {second}"

    def _has_other_unit(self, readings: Readings) -> Booleans:
        """Return a mask of the cells whose unit differs from the column's.

        A column that had no unit may gain a currency sign, which does not change the scale. It may not gain a percent
        sign, because 12% might stand for 0.12.
        """
        unit = self.rules.unit
        if unit is None:
            unit = UNITS[readings.units[_first_true(readings.units > 0)]]
            if unit not in CURRENCIES:
                unit = ""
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
        """Return a warning if two-digit years come out in the future, or implausibly far apart."""
        rows = np.flatnonzero(readings.has(HAS_TWO_DIGIT_YEAR) & ~np.isnan(values))
        if not len(rows):
            return []
        years = values[rows].astype("datetime64[Y]").astype(int) + 1970
        if years.max() <= min(dt.date.today().year, years.min() + MAX_YEAR_SPAN):
            return []
        row = int(rows[years.argmax()])
        message = (
            f"{quote(cells[row])} was read as the year {years.max()}, but the century of a two-digit year is a guess. "
            "Pass --century-start (century_start= in fastclf.scan) with the earliest year that one can mean."
        )
        return [(row, message)]

    def _describe_problem(self, cells: pl.Series, readings: Readings, row: int, convention: Convention | None) -> str:
        """Say why a bad cell could not be read. `convention` is the one that `parse` chose."""
        cell = quote(cells[row].strip())
        valid_conventions = [
            name
            for name, values in zip(self.conventions, (readings.first, readings.second), strict=True)
            if not np.isnan(values[row])
        ]
        if not valid_conventions:
            in_format = f" in the format {self.rules.date_format}" if self.rules.date_format else ""
            return f"{cell} is not a {self.type}{in_format}."
        if (chosen := self.required or (convention and convention.name)) and chosen not in valid_conventions:
            flag = "--dates" if self.type is ColumnType.DATE else "--decimal"
            return (
                f"{cell} is not a {self.type} as the others are written: it would need {flag} {valid_conventions[0]}."
            )
        if UNITS[readings.units[row]] == BOOLEAN_UNIT:
            return f"{cell} is not a number."
        return f"{cell} has another unit than the column. To ignore units, pass {numeric_option(self.name)}."
