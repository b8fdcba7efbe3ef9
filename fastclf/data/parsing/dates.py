"""Parse text as dates and times in the common formats. A time with a time zone is converted to UTC."""

import datetime as dt
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from fastclf.core.arrays import Array, Integers
from fastclf.data.parse_rules import DEFAULT_CENTURY_START, ParseRules
from fastclf.data.parsing.readings import HAS_TWO_DIGIT_YEAR, Readings, matches, read_distinct
from fastclf.data.values import DATE_TYPE

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {
    "sept": 9,
    **{spelling: n for n, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3], str(n), f"{n:02}")},
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?<day>[0-9]{1,2})"
_MONTH = r"(?<month>[0-9]{1,2})"
_MONTH_NAME = r"(?<month>[a-z]{3,9})\.?"
_YEAR = r"(?<year>[0-9]{4}|[0-9]{2})"
_TIME = (
    r"(?:(?:t|,? +|:)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?"
    r"(?: ?(?<am_pm>[ap])\.?m\.?)?"
    r"(?: ?(?:z|utc|gmt))?(?: ?(?<zone_hours>[+-][0-9]{1,2}):?(?<zone_minutes>[0-9]{2})?)?(?: utc)?)?"
)
_YEAR_FIRST = r"(?<year>[0-9]{4})[-/.年](?<month>[0-9]{1,2}|[a-z]{3})[-/.月](?<day>[0-9]{1,2})日?"
_EITHER_ORDER = rf"{_DAY}[-/.] ?{_MONTH}[-/.] ?{_YEAR}"
_LAYOUTS = (
    _YEAR_FIRST,
    _EITHER_ORDER,
    rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_DAY}(?:st|nd|rd|th)?(?:,? +|[-/]){_YEAR}",
)
"""The date patterns, tried in order. Examples are 2024-03-10, 10/03/2024, 10 March 2024 and March 10, 2024."""

_FORMAT_FOR_POLARS = re.compile(r"(?=.*%Y)(?=.*%m)(?=.*%d)([^%]|%[Ymd]|%H:%M(:%S)?)*")
"""Polars reads these formats as `strptime` does, and far more quickly."""


def read_dates(cells: pl.Series, markers: Collection[str], rules: ParseRules, any_iso_form: bool = True) -> Readings:
    """Read text cells as dates under both conventions: day-first and month-first.

    Cells in `markers` are missing values. `any_iso_form` also accepts the forms of ISO 8601 that could be a number or a
    code, such as 20240310.
    """
    century_start = rules.century_start or DEFAULT_CENTURY_START
    if rules.date_format:  # A workbook's date cells arrive as year-first text, whatever the user's format.
        readers = [partial(_read_format, rules.date_format, century_start), partial(_read_layout, _YEAR_FIRST, 0)]
    else:
        readers = [partial(_read_layout, layout, century_start) for layout in _LAYOUTS]
        if any_iso_form:
            readers.append(partial(_read_in_python, dt.datetime.fromisoformat))

    def read(distinct: pl.Series) -> Readings:
        readings = Readings.unread(len(distinct), DATE_TYPE)
        rows = np.flatnonzero(distinct.is_not_null().to_numpy())
        for reader in readers:
            if len(rows):
                found = reader(distinct.gather(rows))
                readings[rows] = found
                rows = rows[~found.is_readable]
        return readings

    return read_distinct(cells, markers, read)


def _read_layout(layout: str, century_start: int, cells: pl.Series) -> Readings:
    """Read the cells that match one of `_LAYOUTS`, with an optional weekday and time of day."""
    readings = Readings.unread(len(cells), DATE_TYPE)
    pattern = f"^{_WEEKDAY}{layout}{_TIME}$"
    text = cells.str.to_lowercase()
    rows = np.flatnonzero(matches(text, pattern))  # Matching is several times as fast as extracting the groups.
    if not len(rows):
        return readings
    parts = text.gather(rows).str.extract_groups(pattern).struct.unnest()
    has_two_digit_year = (parts["year"].str.len_bytes() == 2).to_numpy()
    years = _integers(parts["year"])
    days = _integers(parts["day"])
    years = np.where(has_two_digit_year, _in_century(years, century_start), years)
    months = parts["month"].replace_strict(_MONTH_NUMBERS, default=0, return_dtype=pl.Int64).to_numpy()
    times = _times_of_day(parts)
    readings.first[rows] = _calendar_dates(years, months, days) + times
    if layout is _EITHER_ORDER:
        readings.second[rows] = _calendar_dates(years, days, _integers(parts["month"])) + times
    else:
        readings.second[rows] = readings.first[rows]
    readings.flags[rows] = np.where(has_two_digit_year, HAS_TWO_DIGIT_YEAR, 0)
    return readings


def _integers(digits: pl.Series) -> Integers:
    return digits.cast(pl.Int64).fill_null(0).to_numpy()


def _in_century(years: Integers, century_start: int) -> Integers:
    """Return the years that have the same last two digits, in the hundred years from `century_start`."""
    return century_start + (years - century_start) % 100


def _calendar_dates(years: Integers, months: Integers, days: Integers) -> Array:
    """Combine years, months and days into dates, with NaT for a date that does not exist."""
    month = (12 * (years - 1970) + months - 1).astype("datetime64[M]")
    dates = month.astype("datetime64[D]") + (days - 1)
    exists = (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == month)
    return np.where(exists, dates, np.datetime64("NaT", "D"))


def _times_of_day(parts: pl.DataFrame) -> Array:
    """Return the time since midnight, shifted to UTC, or NaT for an invalid time such as 25:00."""
    hours, minutes, seconds = _integers(parts["hour"]), _integers(parts["minute"]), _integers(parts["second"])
    has_am_pm = parts["am_pm"].is_not_null().to_numpy()
    is_valid = (hours <= np.where(has_am_pm, 12, 23)) & (minutes < 60) & (seconds <= 60)
    hours = np.where(has_am_pm, hours % 12 + 12 * matches(parts["am_pm"], "p", literal=True), hours)
    zone_sign = np.where(matches(parts["zone_hours"], "-", literal=True), -1, 1)
    zone_minutes = 60 * _integers(parts["zone_hours"]) + zone_sign * _integers(parts["zone_minutes"])
    fractions = _integers(parts["fraction"].str.slice(0, 6).str.pad_end(6, "0"))
    microseconds = fractions + 1_000_000 * (seconds + 60 * (minutes - zone_minutes + 60 * hours))
    return np.where(is_valid, microseconds.astype("timedelta64[us]"), np.timedelta64("NaT", "us"))


def _read_in_python(parse: Callable[[str], dt.datetime], cells: pl.Series) -> Readings:
    """Read cells one by one with a Python function. A cell that it rejects gives NaT."""
    readings = Readings.unread(len(cells), DATE_TYPE)
    for row, cell in enumerate(cells):
        with suppress(ValueError, OverflowError):
            moment = parse(cell)
            in_utc = moment.replace(tzinfo=None) - (moment.utcoffset() or dt.timedelta())
            readings.first[row] = readings.second[row] = in_utc
    return readings


def _read_format(format: str, century_start: int, cells: pl.Series) -> Readings:
    """Read cells in a `strptime` format: with Polars where it can, and otherwise in Python."""

    def parse(cell: str) -> dt.datetime:
        moment = dt.datetime.strptime(cell, format)
        if "%y" in format:
            return moment.replace(year=int(_in_century(np.array(moment.year), century_start)))
        return moment

    readings = Readings.unread(len(cells), DATE_TYPE)
    if _FORMAT_FOR_POLARS.fullmatch(format):
        moments = cells.str.to_datetime(format, time_unit="us", strict=False).to_numpy()
        is_read = moments >= np.datetime64("1000-01-01")  # Polars would read "24" as the year 0024.
        readings.first[is_read] = readings.second[is_read] = moments[is_read]
    others = np.flatnonzero(~readings.is_readable)
    readings[others] = _read_in_python(parse, cells.gather(others))
    if "%y" in format:
        readings.set_flag(HAS_TWO_DIGIT_YEAR, readings.is_readable)
    return readings
