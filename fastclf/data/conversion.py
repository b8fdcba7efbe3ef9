"""Convert an in-memory column to numbers, dates or vectors.

Strings are parsed by the column's `ParseRules`. Typed values, which are already numbers or dates, are not parsed,
except for whole numbers under a date format.
"""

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
from fastclf.data.values import ONE_VALUE_EXPECTED, ColumnType, Values, as_dates, as_numbers, factorize, has_vector_type
from fastclf.data.vectors import as_vectors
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
            continue  # The values need no change, and the array can then be used without a copy.
        if frame.options is not NO_OPTIONS:  # The options use the frame's spelling of the column's name.
            column = replace(column, name=frame.name(position))
        changed[position], _ = convert(frame.values(position), column, frame.options)
    return frame.with_values(changed)


def convert(values: Values, column: Column, options: ReadOptions = NO_OPTIONS) -> tuple[Array, ParseRules]:
    """Return the values as an array of the column's value type, and its rules updated from any strings parsed."""
    value_type = column.value_type
    rules = column.rules if options is NO_OPTIONS else options.override(column.rules, column.name, value_type)
    if value_type is ColumnType.VECTOR:
        return as_vectors(values, column.name, rules.vector_length), rules
    if has_vector_type(values):
        raise DataError(f"holds vectors, {ONE_VALUE_EXPECTED}", column.name)
    if (
        value_type is ColumnType.NUMBER
        and type(values) is np.ndarray
        and values.dtype.kind in "biuf"
        and not rules.date_format
    ):
        return without_numeric_markers(values, rules), rules
    convert_typed = as_dates if value_type is ColumnType.DATE else as_numbers
    if isinstance(values, nw.Series) and (values.dtype.is_integer() or values.dtype == nw.Boolean):
        values = (values.cast(nw.Float64) if values.null_count() else values).to_numpy()
    if isinstance(values, np.ndarray) and not _may_hold_text(values, rules):
        return without_numeric_markers(convert_typed(values, column.name), rules), rules

    cells = (values if isinstance(values, np.ndarray) else factorize(values).to_numpy()).astype(object)
    text = [_text_to_parse(cell, has_date_format=rules.date_format is not None) for cell in cells.tolist()]
    text_rows = np.flatnonzero([cell is not None for cell in text])
    cells[text_rows] = None
    if not can_use_polars():  # A forked worker can still parse the simplest formats, which need no Polars.
        column_with_rules = replace(column, rules=rules)
        cells[text_rows] = [plain_value(str(text[row]), column_with_rules) for row in text_rows]
        if len(text_rows):
            text_rows = text_rows[[cell is None for cell in cells[text_rows]]]
    array = convert_typed(cells, column.name)
    if len(text_rows):
        parsed, rules = _parse(text, replace(column, rules=rules), options)
        array[text_rows] = parsed[text_rows]
    return without_numeric_markers(array, rules), rules


def _may_hold_text(array: Array, rules: ParseRules) -> bool:
    if rules.date_format:
        return array.dtype.kind != "M"
    if array.dtype.kind == "O":
        return any(issubclass(cell_type, str | bytes) for cell_type in set(map(type, array.tolist())))
    return array.dtype.kind in "UST"


def _text_to_parse(cell: Any, has_date_format: bool) -> str | None:
    """Return the text of a cell that must be parsed, or else None.

    With a date format, a whole number such as 20240310 must be parsed too.
    """
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if has_date_format and isinstance(cell, int | float | np.number) and float(cell).is_integer():
        return str(int(cell))
    return None


def _parse(text: list[str | None], column: Column, options: ReadOptions) -> tuple[Array, ParseRules]:
    """Parse the strings, and return their values and the updated rules. The first bad cell raises `DataError`."""
    from fastclf.data.parsing.column_parser import ColumnParser

    parser = ColumnParser.of(column.name, column.value_type, column.rules, options)
    cells = as_series(text)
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
    """Return the array with each numeric marker of a missing value, such as -999, replaced by NaN."""
    if rules.na_values and array.dtype.kind in "iuf":
        rows: Integers = np.flatnonzero(np.isin(array, rules.numeric_markers))
        if len(rows):
            array = array.astype(np.result_type(array.dtype, np.float32))
            array[rows] = np.nan
    return array
