"""One column of typed values, as numbers, dates or categories.

A column is a one-dimensional NumPy array, a Narwhals series of pandas, Polars or PyArrow, or `Factors`.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from fastclf.aliases import released_names
from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.core.extras import if_imported
from fastclf.errors import DataError, quote
from fastclf.kernels.strings import distinct_strings
from fastclf.kernels.threads import blocks

Level: TypeAlias = str | bool | int | float


@dataclass(frozen=True)
class Factors:
    """A column of categories."""

    distinct: list[Level | None]
    """A gap is None. Some may be in no row."""
    indices: Integers
    """Each row's, among those."""

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> "Factors":
        return Factors(self.distinct, self.indices[rows])

    def to_numpy(self) -> Array:
        return np.array(self.distinct, object)[self.indices]


Values: TypeAlias = Array | nw.Series[Any] | Factors

DATE_TYPE = np.dtype("datetime64[us]")

ONE_VALUE_EXPECTED = "where one number or category is expected. Give each item a column of its own, or drop it."
AS_LEVELS_ADVICE = "To make each cell a level, pass --categorical (categorical_features in Python)."

_EPOCH, _DAY = np.datetime64(0, "D"), np.timedelta64(1, "D")


class ColumnType(StrEnum):
    NUMBER = "number"
    DATE = "date"
    """A number too: days since 1970, in UTC."""
    CATEGORY = "category"
    TEXT = "text"
    """Only ever on request: it is read as counts of its words."""
    IGNORED = "ignored"
    """Holds a place among unnamed columns, and is never read."""


def plain(values: Values) -> Values:
    """A series of categories as it is, since its library can count them fastest; any other as an array."""
    if not isinstance(values, nw.Series) or (dtype := values.dtype) in (nw.Categorical, nw.Enum, nw.Boolean):
        return values
    if dtype == nw.String and getattr(values.to_native(), "dtype", None) is not np.dtype(object):
        return values
    if dtype.is_integer() and values.null_count():  # as an array they would be floats, which merge large codes
        return values
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_nested() or (array := values.to_numpy()).ndim != 1:
        raise DataError(f"holds {dtype} values, {ONE_VALUE_EXPECTED}", str(values.name))
    return array


def is_missing(value: object) -> bool:
    return value is None or value is if_imported("pandas", "NA") or bool(value != value)


def as_numbers(array: Array, name: str) -> Array:
    """Return typed values as an array of a real type, with NaN for the missing ones. Durations count days."""
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "m":
        return array / _DAY
    cells = array.tolist() if array.dtype.kind != "M" else array
    if array.dtype.kind == "O" and set(map(type, cells)) <= {float, int, bool, type(None)}:
        with suppress(OverflowError):
            return np.array(cells, np.float64)
    return _converted(cells, _number, np.full(len(array), np.nan), name, ColumnType.NUMBER)


def as_dates(array: Array, name: str) -> Array:
    """Return typed values as an array of datetime64 in UTC, with NaT for the missing ones."""
    if array.dtype.kind == "M":
        return array
    cells = array.tolist() if array.dtype.kind != "m" else array
    return _converted(cells, as_moment, np.full(len(array), "NaT", DATE_TYPE), name, ColumnType.DATE)


def as_days(array: Array) -> Array:
    """Return dates as days since 1970, and numbers as they are."""
    return (array - _EPOCH) / _DAY if array.dtype.kind == "M" else array


def _converted(cells: Any, convert: Callable[[Any], Any], result: Array, name: str, kind: ColumnType) -> Array:
    for row, cell in enumerate(cells):
        try:
            if not is_missing(cell):
                result[row] = convert(cell)
        except (TypeError, ValueError, OverflowError):
            raise DataError(f"{quote(cell)} is not a {kind}.", name, row) from None
    return result


def _number(cell: Any) -> float:
    if isinstance(cell, np.datetime64 | np.ndarray):
        raise TypeError
    return cell / dt.timedelta(days=1) if isinstance(cell, dt.timedelta) else float(cell)


def as_moment(cell: Any) -> np.datetime64:
    """Return one typed date or time in UTC."""
    if isinstance(cell, dt.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    if not isinstance(cell, dt.date | np.datetime64):
        raise TypeError
    return np.datetime64(cell)


def date_text(days: float) -> str:
    """The reverse of `as_days`, for one date."""
    return str(np.datetime_as_string(np.datetime64(round(float(days) * 86_400_000), "ms"), "auto"))


def factorize(values: Values) -> Factors:
    if isinstance(values, Factors):
        return values
    distinct, indices = _factorize_array(values) if isinstance(values, np.ndarray) else _factorize_series(values)
    return Factors([as_level(value) for value in distinct], indices)


def missing_rows(values: Values) -> Booleans:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufMm":
        return np.isnan(values)
    factors = factorize(values)
    return np.array([value is None for value in factors.distinct], bool)[factors.indices]


def numbered(values: Sequence[Any]) -> tuple[list[Any], Integers]:
    """The distinct values, and each one's index among those."""
    known = defaultdict[Any, int](count().__next__)
    indices = np.fromiter(map(known.__getitem__, values), np.int64, len(values))
    return list(known), indices


def _factorize_array(array: Array) -> tuple[Sequence[Any], Integers]:
    if array.dtype.kind == "O":
        cells = array.tolist()
        return numbered(cells if set(map(type, cells)) <= {str} else list(map(as_level, cells)))
    if array.dtype.kind == "b":
        return [False, True], array.astype(np.uint8)
    if array.dtype.kind in "iuf" and len(array):  # a short range of whole numbers needs no sort
        low, high = array.min().item(), array.max().item()
        is_short = high - low < min(len(array), 1 << 16) and -(1 << 31) < low <= high < 1 << 31
        if is_short and (array.dtype.kind != "f" or np.array_equal(array.astype(np.int32), array)):
            distinct = np.arange(int(low), int(high) + 1).astype(array.dtype).tolist()
            indices = np.empty(len(array), np.min_scalar_type(len(distinct)))
            return distinct, np.subtract(array, int(low), indices, dtype=np.int32, casting="unsafe")
    ordered = np.unique(array)
    return list(ordered), np.searchsorted(ordered, array)


def example_rows(indices: Integers, n_distinct: int) -> Integers:
    """For each distinct value a row that has it, or -1. A few early rows usually have them all."""
    examples = np.full(n_distinct, -1)
    for rows in blocks(len(indices), max(1 << 14, 16 * n_distinct)):
        examples[indices[rows]] = np.arange(rows.start, rows.stop)
        if examples.min() >= 0:
            break
    return examples


def _factorize_series(series: nw.Series[Any]) -> tuple[Sequence[Any], Integers]:
    if series.dtype.is_integer():
        is_null = series.is_null().to_numpy()
        distinct, indices = _factorize_array(series.drop_nulls().to_numpy())
        all_indices = np.full(len(series), len(distinct), np.intp)
        all_indices[~is_null] = indices
        return [*distinct, None], all_indices
    if series.implementation.is_pandas_like():
        indices, distinct = series.to_native().factorize(use_na_sentinel=False)
        return distinct.tolist(), indices
    gap = [None] if series.null_count() else []  # `example_rows` would look through every row for one
    if series.dtype == nw.Boolean:
        return [False, True, *gap], series.cast(nw.Int8).fill_null(2).to_numpy()
    native = series.to_native()
    if series.implementation.is_polars():
        import polars as pl

        if native.dtype != pl.Enum:
            rows, indices = distinct_strings(text := native.cast(pl.String))
            return strings_at(text, rows), indices
        distinct, indices = native.dtype.categories.to_list(), native.to_physical()
        indices = indices.cast(pl.UInt32).fill_null(len(distinct)) if gap else indices
        return [*distinct, *gap], indices.to_numpy()
    encoded = native.combine_chunks().dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    return [*distinct, *gap], encoded.indices.cast("int64").fill_null(len(distinct)).to_numpy()


def strings_at(text: Any, rows: Integers) -> list[str | None]:
    """Of a Polars series. Starting its engine costs as much as some hundreds of lookups."""
    return list(map(text.item, rows.tolist())) if len(rows) < 200 else text.gather(rows).to_list()


def as_level(value: Any) -> Level | None:
    """The plain Python value that stands for a category in a schema and in a model file."""
    if type(value) is str:
        return value
    if np.ndim(value) == 0 and is_missing(value):
        return None
    if isinstance(value, np.datetime64 | dt.date):
        return str(np.datetime_as_string(np.datetime64(str(value)[:26]), unit="auto"))
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))  # so that 0.1 is one level at any precision
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if type(value) in (bool, int, float) else str(value)


__getattr__ = released_names(__name__)  # for pickles from earlier releases
