"""Parse text as numbers in the common formats, such as 1234.5, 1.234,5, $1,200, 12% and (12.50)."""

from collections.abc import Collection

import numpy as np
import polars as pl

from fastclf.core.arrays import Floats
from fastclf.data.parse_rules import BOOLEAN_UNIT, CURRENCIES, UNITS
from fastclf.data.parsing.readings import HAS_COMMA, HAS_POINT, MISSING, Readings, matches, read_distinct
from fastclf.data.spelling import BOOLEANS

_CURRENCY = "|".join(sign.replace("$", r"\$") for sign in CURRENCIES)
_OTHER_THOUSANDS_SEPARATORS = " '\u2019\u00a0\u202f"
"""Spaces and apostrophes, which separate thousands with either decimal mark."""
_FORMATTED = (
    rf"^(?<open>\()?(?<sign>[+-])?\s*(?<prefix>{_CURRENCY})?\s*(?<late_open>\()?(?<late_sign>[+-])?"
    rf"(?<digits>[0-9.,](?:[0-9.,{_OTHER_THOUSANDS_SEPARATORS}]*[0-9.])?(?:[eE][+-]?[0-9]+)?)"
    rf"\s*(?<suffix>{_CURRENCY}|%)?\s*(?<close>\))?$"
)
"""A number with an optional sign or parentheses, and an optional unit. "late" groups follow a currency sign."""
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""Numbers such as 1.250 and 1,250: the only plain ones that the two decimal marks give different values."""


def read_numbers(cells: pl.Series, markers: Collection[str]) -> Readings:
    """Read text cells as numbers under both conventions: decimal point and decimal comma.

    Cells in `markers` are missing values.
    """
    readings = _read_plain(cells, with_points=cells)
    is_missing = cells.is_null().to_numpy()
    readings.set_flag(MISSING, is_missing)
    others = np.flatnonzero(np.isnan(readings.first) & ~is_missing)
    if len(others):
        readings[others] = read_distinct(cells.gather(others), markers, _read_plain_or_formatted)
    return readings


def _to_floats(text: pl.Series) -> Floats:
    return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _read_plain(cells: pl.Series, with_points: pl.Series) -> Readings:
    """Read the cells that have no unit and at most one point or comma.

    `with_points` holds the cells with the comma replaced by a point. If it is `cells` itself, those with a comma are
    left unread.
    """
    values = _to_floats(with_points)
    readings = Readings(
        first=values, second=values.copy(), flags=np.zeros(len(cells), np.uint8), units=np.zeros(len(cells), np.uint8)
    )
    marks = [(".", HAS_POINT, readings.second)]
    if with_points is not cells:
        marks.append((",", HAS_COMMA, readings.first))
    for mark, flag, under_other_convention in marks:
        has_mark = matches(cells, mark, literal=True)
        if has_mark.any():
            readings.set_flag(flag, has_mark)
            as_thousands = np.where(matches(cells, _AMBIGUOUS), np.rint(np.clip(values, -1e3, 1e3) * 1000), np.nan)
            np.copyto(under_other_convention, as_thousands, where=has_mark)
    return readings


def _read_plain_or_formatted(cells: pl.Series) -> Readings:
    """Read cells in any format. They have been stripped of whitespace, and missing values are null."""
    readings = _read_plain(cells, with_points=cells.str.replace(",", ".", literal=True))
    others = np.flatnonzero(~readings.is_readable)
    if len(others):
        readings[others] = _read_formatted(cells.gather(others))
    return readings


def _read_formatted(cells: pl.Series) -> Readings:
    """Read booleans, and numbers with thousands separators, a unit or parentheses that mean a negative amount."""
    readings = Readings.unread(len(cells), np.float64)
    has_digit = matches(cells, "[0-9]")
    words = np.flatnonzero(~has_digit)
    for row, word in zip(words, cells.gather(words).str.to_lowercase(), strict=True):
        if word in BOOLEANS:
            readings.first[row] = readings.second[row] = BOOLEANS[word]
            readings.units[row] = UNITS.index(BOOLEAN_UNIT)
    rows = np.flatnonzero(has_digit)
    if not len(rows):
        return readings

    def n_matched(*groups: str) -> pl.Expr:
        return pl.sum_horizontal(pl.col(group).is_not_null() for group in groups)

    parts = cells.gather(rows).str.replace("\u2212", "-", literal=True).str.extract_groups(_FORMATTED).struct.unnest()
    is_valid = (
        (n_matched("open", "late_open") == n_matched("close"))
        & (n_matched("close", "sign", "late_sign") <= 1)
        & (n_matched("prefix", "suffix") <= 1)
    )
    is_negative = pl.coalesce("close", "sign", "late_sign", pl.lit("+")) != "+"
    sign = pl.when(is_valid).then(pl.when(is_negative).then(-1.0).otherwise(1.0))
    digits = pl.col("digits")
    found = parts.select(
        first=sign * _digits_as_number(decimal=".", thousands=","),
        second=sign * _digits_as_number(decimal=",", thousands="."),
        flags=digits.str.contains(".", literal=True) * HAS_POINT + digits.str.contains(",", literal=True) * HAS_COMMA,
        units=pl.coalesce("prefix", "suffix", pl.lit("")).cast(pl.Enum(UNITS)).to_physical(),
    )
    flags = found["flags"].fill_null(0).to_numpy()
    readings[rows] = Readings(
        first=found["first"].to_numpy(), second=found["second"].to_numpy(), flags=flags, units=found["units"].to_numpy()
    )
    return readings


def _digits_as_number(decimal: str, thousands: str) -> pl.Expr:
    """Return an expression that parses the "digits" column with this decimal mark and thousands separator.

    Digits must be grouped in threes or, as in India's 12,34,567, in twos before the last three. Otherwise the result is
    null.
    """
    digits = pl.col("digits")
    mark = f"[{thousands}{_OTHER_THOUSANDS_SEPARATORS}]"
    whole_part = rf"[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+{mark}[0-9]{{3}}"
    is_grouped = digits.str.contains(rf"^({whole_part})([{decimal}][0-9]*)?$")
    text = pl.when(is_grouped).then(digits.str.replace_all(mark, "")).when(~digits.str.contains(mark)).then(digits)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
