"""Infer whether a column of text holds numbers, dates or categories.

A code here is a string of digits that is a label and not a quantity, such as a postcode. A marker is a cell, such as
"NA" or "?", that stands for a missing value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fastclf.core.arrays import Booleans, Floats
from fastclf.data.parse_rules import BOOLEAN_UNIT, CURRENCIES, UNITS, Inferred, ParseRules
from fastclf.data.parsing.column_parser import ColumnParser, numeric_option
from fastclf.data.parsing.dates import read_dates
from fastclf.data.parsing.many_columns import are_plain, read_in_groups
from fastclf.data.parsing.readings import HAS_LEADING_ZERO, MISSING, Readings, matches
from fastclf.data.records import MAX_EXACT_FLOAT
from fastclf.data.values import ColumnType
from fastclf.errors import quote

MAX_TYPO_FRACTION = 0.1
"""A number or date column may have up to this fraction of cells that do not parse. They count as typing errors."""

MAX_CODES = 20
"""Up to this many distinct whole numbers, or cells such as "5 kg", are plausibly meant as categories."""

MIN_IDENTIFIERS = 1_000
"""At least this many distinct whole numbers are taken for identifiers, if they fill over half of their range."""

_AS_CATEGORY = "The column was read as a category; --categorical (categorical_features in Python) confirms that."

_LEADING_ZERO = r"^\s*0[0-9]+\s*$"
_WHOLE = r"^\s*[0-9]+\s*$"
_NEARLY_NUMBER = r"^\s*(?:[<>≤≥~≈]=?|\p{Sc})?\s*[+-]?[0-9][0-9,]*(?:\.[0-9]+)?\s*(?:[+*%]|[\p{L}°/²³]{1,6})?\s*$"
"""A number with a qualifier or a unit that the parser does not accept, such as <5, $56.7M or 12 kg."""
_NEARLY_DATE = r"(?i)^\s*(?:[0-9]{1,4}[/-][0-9]{1,2}[/-][0-9]{2,4}|[0-9]{1,2}[ .-]+\p{L}{3,9}[ .-]+[0-9]{4})\b"
_VERSION = r"^\s*[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}\s*$"
_PADDED_VERSION = r"^\s*[0-9]{2}\.[0-9]{2}\.[0-9]{2}\s*$"
_LIST_OF_NUMBERS = r"^\s*\[\s*[-+0-9.eE]+(?:[,\s]+[-+0-9.eE]+){2,}\s*\]\s*$"
"""A list of three or more numbers in brackets. Two numbers could be an interval."""


def read_for_inference(
    columns: Sequence[pl.Series], rules: Sequence[ParseRules]
) -> Iterator[tuple[int, Readings, bool]]:
    """Read columns as numbers, and flag the cells that have leading zeros.

    For each column, yield its index, its readings, and whether it clearly holds numbers, in which case
    `infer_text_type` can be skipped.
    """
    parsers = [ColumnParser("", ColumnType.NUMBER, column_rules) for column_rules in rules]
    for group, cells, readings in read_in_groups(parsers, columns):
        readings.set_flag(HAS_LEADING_ZERO, matches(cells, _LEADING_ZERO).reshape(readings.flags.shape))
        is_exact = np.abs(readings.first) < MAX_EXACT_FLOAT
        is_plain = are_plain(readings) & is_exact.any(axis=1) & (is_exact | readings.has(MISSING)).all(axis=1)
        for i, j in enumerate(group):
            yield j, readings[i], bool(is_plain[i])


def infer_text_type(
    name: str, cells: pl.Series, numbers: Readings, rules: ParseRules, has_date_order: bool
) -> Inferred:
    """Infer the type of a column of a text file, given the readings from `read_for_inference`.

    It is a number or a date if nearly every cell is one, so that a typing error does not make it categorical. A
    categorical column of true and false is marked by the unit BOOLEAN_UNIT. `has_date_order` tells whether the user
    chose day-first or month-first.
    """
    is_present = ~numbers.has(MISSING)
    n_present = int(np.count_nonzero(is_present))
    if not n_present:
        has_levels = not cells.drop_nulls().str.strip_chars().is_in(list(rules.markers(ColumnType.CATEGORY))).all()
        return Inferred(ColumnType.CATEGORY if has_levels else None, rules)
    is_boolean = numbers.units == UNITS.index(BOOLEAN_UNIT)
    if np.count_nonzero(is_boolean) == n_present:
        return Inferred(ColumnType.CATEGORY, replace(rules, unit=BOOLEAN_UNIT))

    # At least one typing error is tolerated, as long as most of the cells parse.
    max_typos = min(max(1, MAX_TYPO_FRACTION * n_present), (n_present - 1) // 2)
    n_needed = n_present - max_typos
    is_number = numbers.is_readable & ~is_boolean
    if np.count_nonzero(is_number) >= n_needed:
        return _numbers_or_codes(name, cells, numbers, is_number, rules)
    has_digit = matches(cells, "[0-9]")
    if not has_digit.any():
        return Inferred(ColumnType.CATEGORY, rules)
    if matches(cells, _LIST_OF_NUMBERS)[is_present].all():
        advice = f"is a list. {_AS_CATEGORY} For a vector, save it as a list in Parquet or JSON Lines."
        return Inferred(ColumnType.CATEGORY, rules, _quote_example(cells, is_present, advice), is_mixture=True)

    dates = read_dates(cells, rules.markers(ColumnType.DATE), rules, any_iso_form=False)
    could_be_dates = not np.isnan(dates.first[is_present]).any()
    if _are_versions(cells, is_present, could_be_dates) and not (
        has_date_order and dates.is_readable[is_present].all()
    ):
        advice = (
            f"could be a version or a date. {_AS_CATEGORY} For dates, pass --dates day-first or --date-format "
            "(dates= or date_formats= in fastclf.scan)."
        )
        warning = _quote_example(cells, is_present, advice) if could_be_dates else None
        return Inferred(ColumnType.CATEGORY, rules, warning)
    if np.count_nonzero(dates.is_readable) >= n_needed:
        return Inferred(ColumnType.DATE, rules)
    warning = _mixture_warning(name, cells, is_present, is_number, dates.is_readable)
    return Inferred(ColumnType.CATEGORY, rules, warning, is_mixture=warning is not None)


def infer_string_type(name: str, cells: pl.Series, rules: ParseRules, may_parse: bool) -> Inferred:
    """Infer the type of strings from a source that has types of its own, such as a data frame or Parquet.

    They are categorical. With `may_parse`, there is one exception: numbers mixed with markers of missing values, which
    is how pandas leaves a column that holds "?". If the same cells in a text file would have been numbers or dates,
    there is a warning, unless they look like codes.
    """
    [(_, numbers, _)] = read_for_inference([cells], [rules])
    as_text = infer_text_type(name, cells, numbers, rules, has_date_order=False)
    if as_text.type not in (ColumnType.NUMBER, ColumnType.DATE):
        return Inferred(ColumnType.CATEGORY, rules, as_text.warning if as_text.is_mixture else None)
    is_present = ~numbers.has(MISSING)
    if as_text.type is ColumnType.DATE:
        advice = f"is a date held as a string. {_AS_CATEGORY} For dates, pass {_date_format_option(name)}."
        return Inferred(ColumnType.CATEGORY, rules, _quote_example(cells, is_present, advice))
    is_bad = is_present & ~numbers.is_readable
    has_markers = np.count_nonzero(~is_present) > cells.null_count()
    if is_bad.any():
        return Inferred(ColumnType.CATEGORY, rules, _quote_example(cells, is_bad, _not_a_number(name)))
    are_whole = matches(cells, _WHOLE)[is_present].all()
    are_codes = are_whole and _are_codes(cells.filter(is_present), numbers.first[is_present])
    # pandas would have read numbers among empty cells as numbers, so such strings of digits were meant as codes.
    has_written_markers = matches(cells, ".")[~is_present].any()
    if may_parse and has_markers and (has_written_markers or not are_codes):
        return as_text
    if are_codes:
        return Inferred(ColumnType.CATEGORY, rules)
    advice = f"is a number held as a string. {_AS_CATEGORY} For numbers, pass {numeric_option(name)}."
    return Inferred(ColumnType.CATEGORY, rules, _quote_example(cells, is_present, advice))


def _are_codes(digits: pl.Series, values: Floats) -> bool:
    """Tell whether whole numbers are clearly codes: they are few, all of one width, or a long run of row IDs."""
    n_distinct = digits.n_unique()
    is_row_id = n_distinct >= MIN_IDENTIFIERS and np.ptp(values) < 2 * n_distinct
    return bool(n_distinct <= MAX_CODES or is_row_id or digits.str.len_bytes().n_unique() == 1)


def _quote_example(cells: pl.Series, is_example: Booleans, statement: str) -> str:
    """Return the first cell where `is_example` is true, in quotes, followed by the statement."""
    return f"{quote(cells[int(is_example.argmax())].strip())} {statement}"


def _categorical_option(name: str) -> str:
    return f"--categorical {quote(name)} (categorical_features in Python)"


def _date_format_option(name: str) -> str:
    return f"--date-format {quote(name + '=FORMAT')} (date_formats= in fastclf.scan)"


def _not_a_number(name: str) -> str:
    return (
        f"is not a number, though much of the column is. {_AS_CATEGORY} For numbers, correct such cells or list them "
        f"in --na-values (na_values= in fastclf.scan), and pass {numeric_option(name)}."
    )


def _numbers_or_codes(
    name: str, cells: pl.Series, numbers: Readings, is_number: Booleans, rules: ParseRules
) -> Inferred:
    """Decide between numbers and codes such as postcodes, which leading zeros reveal. For numbers, infer the unit."""
    has_leading_zero = numbers.has(HAS_LEADING_ZERO)
    if has_leading_zero.any():
        are_short = not matches(cells, "[0-9]{3}").any()  # Hours and months are this short.
        if are_short or not matches(cells, _WHOLE)[is_number].all():
            advice = f"has a leading zero, but was read as a number. For codes, pass {_categorical_option(name)}."
            return Inferred(ColumnType.NUMBER, rules, _quote_example(cells, has_leading_zero, advice))
        has_one_width = cells.filter(is_number).str.strip_chars().str.len_bytes().n_unique() == 1
        advice = f"has a leading zero, as a code does. {_AS_CATEGORY} For numbers, pass {numeric_option(name)}."
        warning = None if has_one_width else _quote_example(cells, has_leading_zero, advice)
        return Inferred(ColumnType.CATEGORY, rules, warning)
    is_rounded = np.abs(numbers.first) >= MAX_EXACT_FLOAT
    if is_rounded.any() and matches(cells, _WHOLE)[is_number].all():
        advice = f"has more digits than a number keeps. For codes, pass {_categorical_option(name)}."
        return Inferred(ColumnType.NUMBER, rules, _quote_example(cells, is_rounded, advice))
    unit = _commonest_unit(numbers)
    lacks_unit = is_number & (numbers.units == 0) & (numbers.first != 0)
    if unit == "%" and lacks_unit.any():
        advice = 'has no percent sign, unlike most of the column, and was read as it stands: 12 and "12%" are equal.'
        return Inferred(ColumnType.NUMBER, replace(rules, unit=unit), _quote_example(cells, lacks_unit, advice))
    return Inferred(ColumnType.NUMBER, replace(rules, unit=unit))


def _commonest_unit(numbers: Readings) -> str | None:
    """Return the unit of a column. A percent sign or a boolean counts only if half of the numbers have it."""
    if not numbers.units.any():
        return None
    counts = np.bincount(numbers.units[numbers.is_readable & (numbers.first != 0)], minlength=len(UNITS))
    index = 1 + int(counts[1:].argmax())
    is_common = counts[index] >= (1 if UNITS[index] in CURRENCIES else max(1, counts[0]))
    return UNITS[index] if is_common else None


def _are_versions(cells: pl.Series, is_present: Booleans, could_be_day_first: bool) -> bool:
    """Tell whether cells such as 1.2.10 are version numbers rather than dates.

    Dates with dots and a two-digit year are written like 01.02.10: padded with zeros, and nearly always day-first.
    """
    if not matches(cells, _VERSION)[is_present].all():
        return False
    has_zeros = matches(cells, r"\b0[0-9]\.").any()
    return not (matches(cells, _PADDED_VERSION)[is_present].all() and (could_be_day_first or has_zeros))


def _mixture_warning(
    name: str, cells: pl.Series, is_present: Booleans, is_number: Booleans, is_date: Booleans
) -> str | None:
    """Return a warning if half or more of a categorical column looks like numbers or dates, and otherwise None.

    The half may be of its rows or of its distinct values.
    """
    is_first_occurrence = cells.is_first_distinct().to_numpy() & is_present

    def is_at_least_half(is_like: Booleans) -> bool:
        subsets = is_present, is_first_occurrence
        return any(2 * np.count_nonzero(is_like & subset) >= np.count_nonzero(subset) for subset in subsets)

    if is_at_least_half(is_date | matches(cells, _NEARLY_DATE)):
        advice = (
            f"is not a date that fastclf can read, though much of the column looks like one. {_AS_CATEGORY} "
            f"For dates, list such cells in --na-values (na_values= in fastclf.scan), "
            f"or pass {_date_format_option(name)}."
        )
        return _quote_example(cells, is_present & ~is_date, advice)
    if matches(cells, _LEADING_ZERO).any():  # The cells are codes, some of which have letters.
        return None
    is_nearly_number = is_number | matches(cells, _NEARLY_NUMBER)
    if np.count_nonzero(is_first_occurrence & ~is_nearly_number) > MAX_CODES:
        return None  # Too many distinct cells are not numbers to be remarks such as "not measured". They are IDs.
    has_measurements = is_number.any() or matches(cells, r"\p{Sc}|[0-9]\.[0-9]")[is_nearly_number].any()
    if is_at_least_half(is_nearly_number) and (has_measurements or np.count_nonzero(is_first_occurrence) > MAX_CODES):
        return _quote_example(cells, is_present & ~is_number, _not_a_number(name))
    return None
