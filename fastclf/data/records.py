"""Read dicts as tables: one record, a list of records, or a dict with a list of values for each column."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Array
from fastclf.data.spelling import fold
from fastclf.data.values import Values, plain
from fastclf.errors import DataError, quote

MAX_EXACT_FLOAT = 2**53
"""From this magnitude on, float64 cannot represent every whole number."""


def is_scalar(value: Any) -> bool:
    return (
        isinstance(value, (str, float, int, bytes))
        or not isinstance(value, Collection)
        or getattr(value, "ndim", 1) == 0
    )


def is_list_of_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def columns_of_dict(table: Mapping[Any, Any]) -> dict[str, Values]:
    """Return the columns of a dict. It is one record if any value is a scalar."""
    if not table:
        raise DataError("X is an empty dict. Give it a value, or a list of values, for each column.")
    if any(map(is_scalar, table.values())):
        return columns_of_records([table])
    columns = {str(name): _column(values, str(name)) for name, values in table.items()}
    first, *others = columns
    for name in others:
        if len(columns[name]) != len(columns[first]):
            raise DataError(
                f"has {len(columns[name]):,} value(s), but {quote(first)} has {len(columns[first]):,}.", name
            )
    return columns


def columns_of_records(records: Sequence[Any]) -> dict[str, Values]:
    """Return the columns of a list of dicts. A key that a record lacks is a missing value.

    Keys that differ only in case are one column, unless a record has both.
    """
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"this is a {type(record).__name__}, but the first row is a dict.", row=row)
    keys = dict.fromkeys(chain.from_iterable(records))
    if not keys:
        raise DataError("X has no columns: its dicts are all empty.")
    columns: dict[str, list[Any]] = {}
    first_spellings: dict[str, Any] = {}
    for key in keys:
        cells = [record.get(key) for record in records]
        first = first_spellings.setdefault(fold(str(key)), key)
        if first == key or any(first in record and key in record for record in records):
            columns[str(key)] = cells
        else:
            columns[str(first)] = [
                earlier if cell is None else cell for earlier, cell in zip(columns[str(first)], cells, strict=True)
            ]
    return {name: _as_array(cells) for name, cells in columns.items()}


def _column(values: Any, name: str) -> Values:
    if isinstance(values, np.ndarray) and (values.ndim == 1 or (values.ndim == 2 and values.dtype.kind in "iuf")):
        return values
    if not isinstance(values, list | tuple | np.ndarray) and nw.dependencies.is_into_series(values):
        return plain(nw.from_native(values, series_only=True), allows_vectors=True)
    if isinstance(values, Mapping | set | frozenset):
        raise DataError(f"holds a {type(values).__name__}, where one value or a list of values is expected.", name)
    return _as_array(values.to_pylist() if hasattr(values, "to_pylist") else list(values))


def _as_array(cells: list[Any]) -> Array:
    """Return a typed array if the cells are all int, all float or all bool, and otherwise an object array.

    Either way, no value changes.
    """
    types = set(map(type, cells))
    if types in ({int}, {float}, {bool}):
        with suppress(OverflowError):
            return np.array(cells, {int: np.int64, float: np.float64, bool: np.bool_}[types.pop()])
    return np.fromiter(cells, object, len(cells))
