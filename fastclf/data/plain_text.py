"""Parse the simplest formats of numbers and dates in pure Python, without `ColumnParser` or Polars."""

import datetime as dt
import re
from contextlib import suppress

from fastclf.data.column import Column
from fastclf.data.parse_rules import COMMA
from fastclf.data.values import ColumnType

_NUMBER = re.compile(r"[+-]?[0-9]{1,17}(?:\.([0-9]{1,20}))?(?:[eE][+-]?[0-9]{1,2})?")
_ISO_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?(Z|[+-][0-9]{2}:[0-9]{2})?)?"
)


def plain_value(text: str, column: Column) -> float | dt.datetime | None:
    """Return the value that the column's parser would give a cell, or None if the cell needs that parser.

    A marker of a missing value, such as "NA", gives NaN.
    """
    if text in column.markers:
        return float("nan")
    if column.value_type is ColumnType.DATE:
        with suppress(ValueError):
            if _ISO_DATE.fullmatch(text) and not column.rules.date_format:
                return dt.datetime.fromisoformat(text)
        return None
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    if column.rules.decimal == COMMA and len(match[1] or "") == 3:  # The point in 1.250 may separate thousands.
        return None
    return float(text)
