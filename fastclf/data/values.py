"""Convert one column of typed values, as opposed to text that needs parsing, to numbers, dates or categories.

A column is a one-dimensional NumPy array, a Narwhals series of pandas, Polars or PyArrow, or `Factors`. A vector
column may also be a two-dimensional array.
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
"""One of the distinct values of a categorical column."""


@dataclass(frozen=True)
class Factors:
    """A categorical column, dictionary-encoded as its distinct values and an index for each row."""

    distinct: list[Level | None]
    """The distinct values, with None for a missing value. Some of them may occur in no row."""
    indices: Integers
    """Each row's index in `distinct`."""
    is_ordered: bool = False
    """Whether the source declares that `distinct` is in a meaningful order, as an ordered categorical does."""

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> "Factors":
        return Factors(self.distinct, self.indices[rows], self.is_ordered)

    def in_declared_order(self, order: Sequence[Level | None]) -> "Factors":
        """Return the same column as an ordered categorical with these levels."""
        positions = {level: i for i, level in enumerate(dict.fromkeys([*order, *self.distinct]))}
        indices = np.array([positions[level] for level in self.distinct], np.int32)
        return Factors(list(positions), indices[self.indices], is_ordered=True)

    def to_numpy(self) -> Array:
        return np.array(self.distinct, object)[self.indices]


Values: TypeAlias = Array | nw.Series[Any] | Factors

DATE_TYPE = np.dtype("datetime64[us]")

ONE_VALUE_EXPECTED = "where one number or category is expected. Give each item a column of its own, or drop it."
AS_LEVELS_ADVICE = "To make each cell a level, pass --categorical (categorical_features in Python)."

_EPOCH = np.datetime64(0, "D")
_DAY = np.timedelta64(1, "D")

_MIN_ROWS_TO_GATHER = 200
"""Starting Polars' query engine for a gather costs as much as looking up some hundreds of rows one by one."""


class ColumnType(StrEnum):
    """How a column is encoded for a model."""

    NUMBER = "number"
    DATE = "date"
    """Encoded as a number: days since 1970, in UTC."""
    CATEGORY = "category"
    TEXT = "text"
    """Encoded as word counts. This type is never inferred; the user must ask for it."""
    VECTOR = "vector"
    """A list of numbers of the same length in every row, such as an embedding. Each is encoded as a number."""
    IGNORED = "ignored"
    """Never read. It keeps the other columns' positions right when they are matched by position."""


NUMERIC_TYPES = ColumnType.NUMBER, ColumnType.DATE, ColumnType.VECTOR
"""The types that are encoded as numbers."""


def is_list_of_numbers(series: nw.Series[Any]) -> bool:
    """Tell whether a series has a list type whose items are integers or floats."""
    if not isinstance(series.dtype, nw.List | nw.Array):
        return False
    import pyarrow as pa

    item_type = series[:0].to_arrow().type.value_type
    return bool(pa.types.is_floating(item_type) or pa.types.is_integer(item_type))


def has_vector_type(values: Values) -> bool:
    """Tell whether a column is a matrix, or a series of lists of numbers."""
    if isinstance(values, np.ndarray):
        return values.ndim == 2
    return isinstance(values, nw.Series) and is_list_of_numbers(values)


def plain(values: Values, allows_vectors: bool = False) -> Values:
    """Convert a series to a NumPy array, unless it is better left as it is.

    Categorical, boolean and native string series stay, because their own library factorizes them fastest. So do
    integers with nulls and, if `allows_vectors`, lists of numbers.
    """
    if not isinstance(values, nw.Series) or (dtype := values.dtype) in (nw.Categorical, nw.Enum, nw.Boolean):
        return values
    if dtype == nw.String and getattr(values.to_native(), "dtype", None) is not np.dtype(object):
        return values
    if dtype.is_integer() and values.null_count():  # An array would hold floats, in which large codes collide.
        return values
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if allows_vectors and is_list_of_numbers(values):
        return values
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
    return _convert_cells(cells, _number, np.full(len(array), np.nan), name, ColumnType.NUMBER)


def as_dates(array: Array, name: str) -> Array:
    """Return typed values as an array of datetime64 in UTC, with NaT for the missing ones."""
    if array.dtype.kind == "M":
        return array
    cells = array.tolist() if array.dtype.kind != "m" else array
    return _convert_cells(cells, as_datetime64, np.full(len(array), "NaT", DATE_TYPE), name, ColumnType.DATE)


def as_days(array: Array) -> Array:
    """Return dates as days since 1970, and numbers as they are."""
    return (array - _EPOCH) / _DAY if array.dtype.kind == "M" else array


def _convert_cells(
    cells: Any, convert: Callable[[Any], Any], result: Array, name: str, column_type: ColumnType
) -> Array:
    """Fill `result` with each cell that is not missing, converted. A cell that fails raises `DataError`."""
    for row, cell in enumerate(cells):
        try:
            if not is_missing(cell):
                result[row] = convert(cell)
        except (TypeError, ValueError, OverflowError):
            raise DataError(f"{quote(cell)} is not a {column_type}.", name, row) from None
    return result


def _number(cell: Any) -> float:
    if isinstance(cell, np.datetime64 | np.ndarray):
        raise TypeError
    return cell / dt.timedelta(days=1) if isinstance(cell, dt.timedelta) else float(cell)


def as_datetime64(cell: Any) -> np.datetime64:
    """Return a date or datetime object as a datetime64 in UTC."""
    if isinstance(cell, dt.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    if not isinstance(cell, dt.date | np.datetime64):
        raise TypeError
    return np.datetime64(cell)


def date_text(days: float) -> str:
    """Return a number of days since 1970 as ISO 8601 text."""
    return str(np.datetime_as_string(np.datetime64(round(float(days) * 86_400_000), "ms"), "auto"))


def factorize(values: Values) -> Factors:
    """Return a column as its distinct values and each row's index among them."""
    if isinstance(values, Factors):
        return values
    if has_vector_type(values):
        raise DataError(f"holds vectors, {ONE_VALUE_EXPECTED}", getattr(values, "name", None))
    distinct, indices = _factorize_array(values) if isinstance(values, np.ndarray) else _factorize_series(values)
    return Factors([as_level(value) for value in distinct], indices, _is_ordered(values))


def _is_ordered(values: Values) -> bool:
    """Tell whether a series is a Polars enum, or an ordered categorical of pandas or Arrow."""
    if not isinstance(values, nw.Series):
        return False
    return values.dtype == nw.Enum if values.implementation.is_polars() else nw.is_ordered_categorical(values)


def missing_rows(values: Values) -> Booleans:
    """Return a mask of the rows whose value is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufMm":
        return np.isnan(values)
    factors = factorize(values)
    return np.array([value is None for value in factors.distinct], bool)[factors.indices]


def numbered(values: Sequence[Any]) -> tuple[list[Any], Integers]:
    """Return the distinct values in order of first appearance, and each value's index among them."""
    known = defaultdict[Any, int](count().__next__)
    indices = np.fromiter(map(known.__getitem__, values), np.int64, len(values))
    return list(known), indices


def _factorize_array(array: Array) -> tuple[Sequence[Any], Integers]:
    if array.dtype.kind == "O":
        cells = array.tolist()
        return numbered(cells if set(map(type, cells)) <= {str} else list(map(as_level, cells)))
    if array.dtype.kind == "b":
        return [False, True], array.astype(np.uint8)
    if array.dtype.kind in "iuf" and len(array):  # Whole numbers in a short range need no sort.
        low, high = array.min().item(), array.max().item()
        is_short = high - low < min(len(array), 1 << 16) and -(1 << 31) < low <= high < 1 << 31
        if is_short and (array.dtype.kind != "f" or np.array_equal(array.astype(np.int32), array)):
            distinct = np.arange(int(low), int(high) + 1).astype(array.dtype).tolist()
            indices = np.empty(len(array), np.min_scalar_type(len(distinct)))
            return distinct, np.subtract(array, int(low), indices, dtype=np.int32, casting="unsafe")
    ordered = np.unique(array)
    return list(ordered), np.searchsorted(ordered, array)


def example_rows(indices: Integers, n_distinct: int) -> Integers:
    """Return, for each distinct value, a row that has it, or -1 if none does.

    The search stops once every value is found, which usually takes only the first rows.
    """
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
    if series.implementation.is_pandas_like() and series.dtype == nw.Enum:
        categorical = series.to_native().cat
        return [None, *categorical.categories.tolist()], categorical.codes.to_numpy() + np.int32(1)
    if series.implementation.is_pandas_like():
        indices, distinct = series.to_native().factorize(use_na_sentinel=False)
        return distinct.tolist(), indices
    # None is listed only if it occurs, because `example_rows` would otherwise search every row for it.
    missing = [None] if series.null_count() else []
    if series.dtype == nw.Boolean:
        return [False, True, *missing], series.cast(nw.Int8).fill_null(2).to_numpy()
    native = series.to_native()
    if series.implementation.is_polars():
        import polars as pl

        if native.dtype != pl.Enum:
            text = native.cast(pl.String)
            rows, indices = distinct_strings(text)
            return strings_at(text, rows), indices
        distinct = native.dtype.categories.to_list()
        indices = native.to_physical()
        if missing:
            indices = indices.cast(pl.UInt32).fill_null(len(distinct))
        return [*distinct, *missing], indices.to_numpy()
    encoded = native.combine_chunks().dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    return [*distinct, *missing], encoded.indices.cast("int64").fill_null(len(distinct)).to_numpy()


def strings_at(text: Any, rows: Integers) -> list[str | None]:
    """Return the strings at these rows of a Polars series."""
    return list(map(text.item, rows.tolist())) if len(rows) < _MIN_ROWS_TO_GATHER else text.gather(rows).to_list()


def as_level(value: Any) -> Level | None:
    """Return the plain Python value that stands for a level in a schema and in a model file, or None if missing."""
    if type(value) is str:
        return value
    if np.ndim(value) == 0 and is_missing(value):
        return None
    if isinstance(value, np.datetime64 | dt.date):
        return str(np.datetime_as_string(np.datetime64(str(value)[:26]), unit="auto"))
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))  # This makes 0.1 the same level at every precision.
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if type(value) in (bool, int, float) else str(value)


__getattr__ = released_names(__name__)  # for pickles from earlier releases
