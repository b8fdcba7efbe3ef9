"""Encode one record (a dict) without building a `Frame`, for services that predict one row at a time."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastclf.data.column import Column
from fastclf.data.plain_text import plain_value
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN, Table
from fastclf.data.values import ColumnType, as_datetime64, as_days


class _NeedsFrameError(Exception):
    """The record has a value that only the general path, through a `Frame`, can read or report."""


class RecordEncoder:
    """A fast path for records whose keys match the column names exactly, and whose values are ordinary.

    It accepts only values whose meaning no parse rule can change, so its result equals that of `Schema.encode` through
    a frame. Anything else, such as an unseen level or the string "1,250", is left to that general path.
    """

    def __init__(self, numbers: Sequence[Column], categories: Sequence[Column]) -> None:
        self._numbers = [
            (column.name, column.type is ColumnType.NUMBER and not column.rules.na_values, column) for column in numbers
        ]
        self._categories = [(column.name, column.vocabulary, column) for column in categories]

    def encode(self, record: Mapping[Any, Any]) -> Table | None:
        """Return the record as a one-row table, or None if it needs the general path."""
        numbers = []
        codes = []
        try:
            for name, takes_numbers_as_is, column in self._numbers:
                value = record[name]
                is_ready = takes_numbers_as_is and type(value) in (int, float) and math.isfinite(value)
                numbers.append(value if is_ready else _encode_number(value, column))
            for name, vocabulary, column in self._categories:
                value = record[name]
                position = vocabulary.get(value) if type(value) is str else None
                codes.append(_encode_category(value, column) if position is None else FIRST_LEVEL + position)
        except (KeyError, OverflowError, ValueError, _NeedsFrameError):
            return None
        return Table(np.array([numbers], np.float64), np.array([codes], np.int32))


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _encode_number(value: Any, column: Column) -> float:
    if type(value) is str and (value := plain_value(value, column)) is None:
        raise _NeedsFrameError
    if value is None or _is_nan(value):
        return math.nan
    if column.type is ColumnType.DATE:
        if isinstance(value, dt.date):
            return float(as_days(np.array(as_datetime64(value))))
    elif isinstance(value, int | float | np.integer | np.floating):
        number = float(value)
        if math.isfinite(number) and number not in column.rules.numeric_markers:
            return number
    raise _NeedsFrameError


def _encode_category(value: Any, column: Column) -> int:
    if value is None or _is_nan(value):
        return MISSING
    if type(value) not in (str, bool, int, float) or (code := column.code(value)) == UNSEEN:
        raise _NeedsFrameError
    return code
