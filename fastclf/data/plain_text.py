"""Read the few spellings of numbers and dates that need no column parser, and so no Polars."""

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
    """Return what the column's parser would make of a cell, NaN for a marker, or None if that takes the parser."""
    if text in column.markers:
        return float("nan")
    if column.value_type is ColumnType.DATE:
        with suppress(ValueError):
            if _ISO_DATE.fullmatch(text) and not column.rules.date_format:
                return dt.datetime.fromisoformat(text)
        return None
    match = _NUMBER.fullmatch(text)
    if match is None or (column.rules.decimal == COMMA and len(match[1] or "") == 3):
        return None
    return float(text)
