"""Encode one record without building a frame, for a service that scores one at a time."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastclf.data.column import Column
from fastclf.data.plain_text import plain_value
from fastclf.data.table import FIRST_LEVEL, MISSING, UNSEEN, Table
from fastclf.data.values import ColumnType, as_days, as_moment


class _NeedsFrameError(Exception):
    """The record has a value that only the general path can read, or must report."""


class RecordEncoder:
    """A shortcut for records with the exact keys and ordinary values.

    It takes only values whose meaning no parse rule can change, so it gives what `Schema.encode` would give through
    a frame. For anything else, such as an unseen level or the string "1,250", it gives way to that path.
    """

    def __init__(self, numbers: Sequence[Column], categories: Sequence[Column]) -> None:
        self._numbers = [
            (each.name, each.type is ColumnType.NUMBER and not each.rules.na_values, each) for each in numbers
        ]
        self._categories = [(each.name, each.vocabulary, each) for each in categories]

    def encode(self, record: Mapping[Any, Any]) -> Table | None:
        numbers, codes = [], []
        try:
            for name, is_plain, column in self._numbers:
                value = record[name]
                is_ready = is_plain and type(value) in (int, float) and math.isfinite(value)
                numbers.append(value if is_ready else _number(value, column))
            for name, positions, column in self._categories:
                value = record[name]
                position = positions.get(value) if type(value) is str else None
                codes.append(_code(value, column) if position is None else FIRST_LEVEL + position)
        except (KeyError, OverflowError, ValueError, _NeedsFrameError):
            return None
        return Table(np.array([numbers], np.float64), np.array([codes], np.int32))


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _number(value: Any, column: Column) -> float:
    if type(value) is str and (value := plain_value(value, column)) is None:
        raise _NeedsFrameError
    if value is None or _is_nan(value):
        return math.nan
    if column.type is ColumnType.DATE:
        if isinstance(value, dt.date):
            return float(as_days(np.array(as_moment(value))))
    elif isinstance(value, int | float | np.integer | np.floating):
        number = float(value)
        if math.isfinite(number) and number not in column.rules.numeric_markers:
            return number
    raise _NeedsFrameError


def _code(value: Any, column: Column) -> int:
    if value is None or _is_nan(value):
        return MISSING
    if type(value) not in (str, bool, int, float) or (code := column.code(value)) == UNSEEN:
        raise _NeedsFrameError
    return code
