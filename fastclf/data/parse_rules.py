"""The rules for parsing one column's text. They are learned during the fit, and stored with the model.

A marker is a cell, such as "NA" or "?", that stands for a missing value.
"""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from fastclf.core.limits import MAX_COLUMNS
from fastclf.data.values import ColumnType
from fastclf.errors import listing

POINT = "point"
COMMA = "comma"
DECIMAL_MARKS = POINT, COMMA

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
DATE_ORDERS = DAY_FIRST, MONTH_FIRST

BOOLEAN_UNIT = "true/false"
"""The unit of a number column whose 1 and 0 may be written as true and false."""

POINT_CURRENCIES = "$", "£", "¥", "₹", "US$", "A$", "C$", "NZ$", "HK$", "S$", "USD", "AUD", "CAD", "GBP", "JPY", "INR"
"""Amounts in these currencies are written with a decimal point, so $1,200 is not ambiguous."""

CURRENCIES = *POINT_CURRENCIES, "€", "EUR", "CHF", "R$", "₩", "₽", "₺", "₪", "฿", "zł", "kr", "Kč"

UNITS = "", "%", BOOLEAN_UNIT, *CURRENCIES
"""Every unit that a number may have. Index 0 stands for no unit."""

DEFAULT_CENTURY_START = 1970
"""The earliest year that a two-digit year means by default: 70 is 1970, and 69 is 2069."""

CENTURY_START_YEARS = range(100, 9901)
"""The valid values of `century_start`."""


def is_date_format(format: Any) -> bool:
    """Tell whether `strptime` can read dates in this format."""
    try:
        example = dt.datetime(2001, 2, 3, tzinfo=dt.UTC).strftime(format)
        dt.datetime.strptime(example, format)
    except (TypeError, ValueError, re.error):
        return False
    return "%" in format


def _in_any_case(*markers: str) -> frozenset[str]:
    return frozenset(
        change_case(marker) for marker in markers for change_case in (str, str.lower, str.upper, str.title)
    )


_SPREADSHEET_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"

DEFAULT_MARKERS = _in_any_case("", "?", "NA", "N/A", "NaN", "null", "<NA>", "\\N", *_SPREADSHEET_ERRORS)
"""The default markers of a missing value in any column."""

NUMBER_MARKERS = DEFAULT_MARKERS | _in_any_case(
    "-", "--", "---", "\u2013", "\u2014", ".", "..", "none", "nil", "missing", "unknown", "n.a.", "NaT", "(null)", "#NA"
)
"""The default markers in a number or date column. In a categorical column, the extra ones could be real levels."""


@dataclass(frozen=True)
class ParseRules:
    """The parse rules for one column. If `decimal` or `date_order` is None, the cells of each new table decide it."""

    from_text: bool = False
    """Whether the training values were text that had to be parsed, as in a CSV file."""
    value_type: str | None = None
    """"number" or "date" for a categorical column whose levels are parsed values, as with the Hamming metric."""
    decimal: str | None = None
    """The decimal mark, POINT or COMMA."""
    has_thousands_separators: bool = False
    unit: str | None = None
    """A currency sign, "%" or BOOLEAN_UNIT. It is dropped from the cell, so 12% is 12."""
    ignores_units: bool = False
    """Whether the user forced the column to be numeric, so that any unit is dropped."""
    date_order: str | None = None
    """DAY_FIRST or MONTH_FIRST."""
    date_format: str | None = None
    """A `strptime` format that the user gave."""
    century_start: int | None = None
    """The earliest year that a two-digit year can mean, if the user gave it."""
    na_values: tuple[str, ...] | None = None
    """The markers of a missing value, if the user replaced the default ones."""
    markers_found: tuple[str, ...] = ()
    """The markers found in the first training rows. They are only shown to the user, and do not affect parsing."""
    vector_length: int = 0
    """How many numbers each cell of a vector column holds."""

    def of_text(self) -> "ParseRules":
        """Return these rules with `from_text` set."""
        return self if self.from_text else _with_from_text(self)

    def markers(self, column_type: ColumnType | None) -> frozenset[str]:
        """Return the cells that stand for a missing value in a column of this type. An empty cell always does."""
        if self.na_values is not None:
            return frozenset(("", *self.na_values))
        return DEFAULT_MARKERS if column_type is ColumnType.CATEGORY else NUMBER_MARKERS

    @property
    def numeric_markers(self) -> list[float]:
        """The user's markers that are numbers, such as -999. They also apply to values that are already numbers."""
        numbers = []
        for marker in self.na_values or ():
            with suppress(ValueError):
                numbers.append(float(marker))
        return numbers

    def is_valid(self) -> bool:
        """Tell whether every field has a valid value, which rules loaded from a model file might not."""
        flags = self.from_text, self.has_thousands_separators, self.ignores_units
        marker_lists = self.markers_found, () if self.na_values is None else self.na_values
        return (
            all(isinstance(flag, bool) for flag in flags)
            and self.value_type in (None, ColumnType.NUMBER, ColumnType.DATE)
            and type(self.vector_length) is int
            and 0 <= self.vector_length <= MAX_COLUMNS
            and self.decimal in (None, *DECIMAL_MARKS)
            and self.unit in (None, *UNITS[1:])
            and self.date_order in (None, *DATE_ORDERS)
            and (self.date_format is None or is_date_format(self.date_format))
            and (
                self.century_start is None
                or (type(self.century_start) is int and self.century_start in CENTURY_START_YEARS)
            )
            and all(isinstance(markers, tuple) and set(map(type, markers)) <= {str} for markers in marker_lists)
        )

    def describe(self) -> str:
        """Return the rules as a short phrase, which is empty where there is nothing to parse."""
        parts = []
        if self.decimal:
            parts.append(f"decimal {self.decimal}")
        if self.has_thousands_separators:
            parts.append("thousands separators")
        if self.unit == "%":
            parts.append("percent (12% is 12)")
        elif self.unit:
            parts.append("true is 1" if self.unit == BOOLEAN_UNIT else f"in {self.unit}")
        if self.ignores_units:
            parts.append("units ignored")
        if self.date_format or self.date_order:
            parts.append(str(self.date_format or self.date_order))
        if self.century_start is not None:
            parts.append(f"two-digit years from {self.century_start}")
        if markers := self.na_values or self.markers_found:
            parts.append(f"missing: {listing(markers, most=4)}")
        return "; ".join(parts)


@lru_cache
def _with_from_text(rules: ParseRules) -> ParseRules:
    return replace(rules, from_text=True)


class Inferred(NamedTuple):
    """The result of type inference for one column."""

    type: ColumnType | None
    """None if every value is missing."""
    rules: ParseRules
    warning: str | None = None
    is_mixture: bool = False
    """Whether the column looks like numbers or dates, and is categorical only because some cells do not parse."""
