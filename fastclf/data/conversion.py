"""Convert a column in memory to numbers or dates. Strings are parsed by its rules, and typed values never are."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Array, Integers
from fastclf.core.forking import can_use_polars, claim_polars
from fastclf.data.column import Column
from fastclf.data.frames import Frame
from fastclf.data.parse_rules import ParseRules
from fastclf.data.plain_text import plain_value
from fastclf.data.scan import NO_OPTIONS, ReadOptions
from fastclf.data.values import ColumnType, Values, as_dates, as_numbers, factorize
from fastclf.errors import DataError, DataWarning, quote


def converted(frame: Frame, columns: Mapping[int, Column]) -> Frame:
    """Return the frame with the values at each of these positions converted to its column's value type."""
    changed = {}
    for position, column in columns.items():
        if (
            frame.is_numeric
            and column.type is ColumnType.NUMBER
            and not (column.rules.na_values or frame.options.na_values)
        ):
            continue  # so that an array is still read in place
        if frame.options is not NO_OPTIONS:  # they know the column by the frame's name for it
            column = replace(column, name=frame.name(position))
        changed[position], _ = convert(frame.values(position), column, frame.options)
    return frame.with_values(changed)


def convert(values: Values, column: Column, options: ReadOptions = NO_OPTIONS) -> tuple[Array, ParseRules]:
    """Return the values as an array of the column's value type, and its rules with what the strings showed."""
    kind = column.value_type
    rules = column.rules if options is NO_OPTIONS else options.override(column.rules, column.name, kind)
    if (
        kind is ColumnType.NUMBER
        and type(values) is np.ndarray
        and values.dtype.kind in "biuf"
        and not rules.date_format
    ):
        return without_numeric_markers(values, rules), rules
    as_typed = as_dates if kind is ColumnType.DATE else as_numbers
    if isinstance(values, nw.Series) and (values.dtype.is_integer() or values.dtype == nw.Boolean):
        values = (values.cast(nw.Float64) if values.null_count() else values).to_numpy()
    if isinstance(values, np.ndarray) and not _may_hold_text(values, rules):
        return without_numeric_markers(as_typed(values, column.name), rules), rules

    cells = (values if isinstance(values, np.ndarray) else factorize(values).to_numpy()).astype(object)
    text = [_text(cell, has_date_format=rules.date_format is not None) for cell in cells.tolist()]
    text_rows = np.flatnonzero([cell is not None for cell in text])
    cells[text_rows] = None
    if not can_use_polars():  # a forked worker can still read what is written plainly
        own = replace(column, rules=rules)
        cells[text_rows] = [plain_value(str(text[row]), own) for row in text_rows]
        text_rows = text_rows[[cell is None for cell in cells[text_rows]]] if len(text_rows) else text_rows
    array = as_typed(cells, column.name)
    if len(text_rows):
        parsed, rules = _parse(text, replace(column, rules=rules), options)
        array[text_rows] = parsed[text_rows]
    return without_numeric_markers(array, rules), rules


def _may_hold_text(array: Array, rules: ParseRules) -> bool:
    if rules.date_format:
        return array.dtype.kind != "M"
    if array.dtype.kind == "O":
        return any(issubclass(each, str | bytes) for each in set(map(type, array.tolist())))
    return array.dtype.kind in "UST"


def _text(cell: Any, has_date_format: bool) -> str | None:
    """Return a cell that must be parsed, or else None. Under a date format, 20240310 is such a cell."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if has_date_format and isinstance(cell, int | float | np.number) and float(cell).is_integer():
        return str(int(cell))
    return None


def _parse(text: list[str | None], column: Column, options: ReadOptions) -> tuple[Array, ParseRules]:
    from fastclf.data.parsing.column_parser import ColumnParser

    parser, cells = ColumnParser.of(column.name, column.value_type, column.rules, options), as_series(text)
    parsed = parser.parse(cells, parser.read(cells))
    if parsed.problems:
        row = min(parsed.problems)
        raise DataError(parsed.problems[row], column.name, row)
    for row, message in parsed.warnings:
        warnings.warn(f"row {row}, column {quote(column.name)}: {message}", DataWarning, stacklevel=2)
    return parsed.values, replace(parsed.rules, from_text=True)


def as_series(text: Iterable[str | None]) -> Any:
    """Return strings as a Polars series. Polars is imported only when there is something to parse."""
    import polars as pl

    claim_polars()
    return pl.Series([cell and str(cell).encode(errors="replace").decode() for cell in text], dtype=pl.String)


def without_numeric_markers(array: Array, rules: ParseRules) -> Array:
    """Return numbers with NaN in the place of markers such as -999."""
    if rules.na_values and array.dtype.kind in "iuf":
        rows: Integers = np.flatnonzero(np.isin(array, rules.numeric_markers))
        if len(rows):
            array = array.astype(np.result_type(array.dtype, np.float32))
            array[rows] = np.nan
    return array
