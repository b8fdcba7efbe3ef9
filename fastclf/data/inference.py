"""Infer the type and the parse rules of each training column. Every source of rows comes through here."""

import datetime as dt
import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.forking import can_use_polars
from fastclf.core.limits import MAX_COLUMNS
from fastclf.data.column import NO_RULES, Column, levels_present, without_markers
from fastclf.data.conversion import as_series, convert
from fastclf.data.frames import Frame
from fastclf.data.parse_rules import BOOLEAN_UNIT, Inferred, ParseRules
from fastclf.data.records import is_scalar
from fastclf.data.scan import NO_OPTIONS, ReadOptions
from fastclf.data.text_encoding import TextSettings
from fastclf.data.values import (
    AS_LEVELS_ADVICE,
    NUMERIC_TYPES,
    ONE_VALUE_EXPECTED,
    ColumnType,
    Factors,
    Values,
    factorize,
    has_vector_type,
    is_missing,
)
from fastclf.data.vectors import Lists, is_one_vector
from fastclf.errors import DataError, DataWarning, ParameterError, quote
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map

_NUMBER_OR_DATE_START = re.compile(r"\s*(\W{0,3}|[A-Z]{3} |[A-Z]{1,2}\$ ?)\d|\s*[A-Za-z]{3,9}\W+\w+\W+\w*\W*\d\d")
"""The start of a number or a date. If few of a column's strings match, it is categorical and is not parsed."""

_MAX_SCREENED = 100
"""The maximum number of strings that `could_be_parsed` samples from a column."""


def infer_columns(
    frame: Frame,
    categorical_features: Any = None,
    text_features: Any = None,
    all_categorical: bool = False,
    ignored: Collection[int] = (),
    booleans_as_numbers: Collection[int] = (),
    text_settings: TextSettings | None = None,
) -> tuple[list[Column], Frame]:
    """Return each column without its levels, and the frame with its values converted to those types.

    `ignored` and `booleans_as_numbers` hold column positions. A boolean column is categorical, unless it is in
    `booleans_as_numbers`, which makes it a number column of 0 and 1.
    """
    requested = requested_types(frame, categorical_features, text_features, all_categorical)
    requested |= dict.fromkeys(ignored, ColumnType.IGNORED)
    encoding = (text_settings or TextSettings()).encoding
    if (
        frame.is_numeric
        and not frame.parsed
        and frame.options is NO_OPTIONS
        and ColumnType.TEXT not in requested.values()
    ):
        columns = [Column(frame.name(j), requested.get(j, ColumnType.NUMBER)) for j in range(frame.width)]
        categorical = [j for j in requested if requested[j] is ColumnType.CATEGORY]
        return columns, frame.with_values(factorized(frame, categorical))

    string_positions = [j for j in range(frame.width) if j not in requested and _are_plain_strings(frame.values(j))]
    factors = factorized(frame, string_positions)
    columns = []
    converted = dict[int, Values](factors)
    for j in range(frame.width):
        column = _requested_column(frame, j, requested[j]) if j in requested else infer_column(frame, j, factors.get(j))
        if column.rules.unit == BOOLEAN_UNIT and column.type is ColumnType.CATEGORY:
            if j in booleans_as_numbers and j not in requested:
                column = replace(column, type=ColumnType.NUMBER)
            else:
                column = column.with_rules(replace(column.rules, unit=None))
        if column.value_type in NUMERIC_TYPES:
            converted[j], rules = convert(frame.values(j), column, frame.options)
            column = column.with_rules(rules)
        columns.append(replace(column, encoding=encoding) if column.type is ColumnType.TEXT else column)

    frame = frame.with_values(converted)
    categories = factorized(frame, [j for j, column in enumerate(columns) if column.type is ColumnType.CATEGORY])
    markers = frame.options.typed_markers
    return columns, frame.with_values({j: without_markers(values, markers) for j, values in categories.items()})


def with_string_types(frame: Frame) -> Frame:
    """Infer the types of the string columns now, so that every subset of the rows, such as a fold, gets the same."""
    if frame.is_sparse or frame.is_numeric:
        return frame
    parsed = dict(frame.parsed)
    for j, name in enumerate(frame.all_names):
        with suppress(DataError):  # The fit raises the same error later, unless it is given the column's type.
            values = frame.values(j)
            if name not in parsed and (
                _are_plain_strings(values) or getattr(values, "dtype", None) is np.dtype(object)
            ):
                inferred = infer_type(values, name, frame.options)
                parsed[name] = Column(name, inferred.type or ColumnType.NUMBER, rules=inferred.rules)
    return replace(frame, parsed=parsed)


def requested_types(
    frame: Frame, categorical_features: Any, text_features: Any, all_categorical: bool = False
) -> dict[int, ColumnType]:
    """Return the types that an estimator's arguments ask for, by position."""
    categorical = frame.select(categorical_features, "categorical_features")
    textual = frame.select(text_features, "text_features")
    for position in sorted(categorical | textual):
        name = frame.name(position)
        if position in textual and (all_categorical or position in categorical):
            raise ParameterError(f"Column {quote(name)} cannot be both text and a category.")
        if forced := frame.options.forced_type(name):
            other = "text" if position in textual else "a category"
            raise ParameterError(f"Column {quote(name)} cannot be both a {forced} and {other}.")
    categories = range(frame.width) if all_categorical else sorted(categorical)
    return dict.fromkeys(categories, ColumnType.CATEGORY) | dict.fromkeys(textual, ColumnType.TEXT)


def factorized(frame: Frame, positions: list[int]) -> dict[int, Factors]:
    """Return the columns at these positions as `Factors`, by position."""
    columns = frame.columns(positions)
    is_large = len(frame) * len(columns) > BLOCK_CELLS
    return dict(zip(positions, parallel_map(factorize, columns) if is_large else map(factorize, columns), strict=True))


def _requested_column(frame: Frame, position: int, column_type: ColumnType) -> Column:
    """Return a column of the type that the user asked for. A categorical one keeps any rules already inferred."""
    name = frame.name(position)
    parsed = frame.parsed.get(name)
    if column_type is ColumnType.CATEGORY and has_vector_type(frame.values(position)):
        raise DataError("holds vectors, which cannot be categories. Drop it, or use a model of numbers.", name)
    if parsed is None or column_type is not ColumnType.CATEGORY:
        return Column(name, column_type, rules=frame.options.override(NO_RULES, name, column_type))
    if parsed.type in (ColumnType.NUMBER, ColumnType.DATE) and parsed.rules.from_text:
        return Column(name, column_type, rules=replace(parsed.rules, value_type=parsed.type.value))
    return Column(name, column_type, rules=parsed.rules, lowest_level=parsed.lowest_level)


def infer_column(frame: Frame, position: int, factors: Factors | None = None) -> Column:
    """Return the column at a position, with the type that its values have or that the frame's options force."""
    name = frame.name(position)
    if name in frame.parsed:
        return frame.parsed[name]
    inferred = infer_type(frame.values(position), name, frame.options, factors)
    if inferred.warning:
        warnings.warn(f"column {quote(name)}: {inferred.warning}", DataWarning, stacklevel=2)
    return Column(name, inferred.type or ColumnType.NUMBER, rules=inferred.rules)


def infer_type(
    values: Values, name: str, options: ReadOptions, factors: Factors | None = None, may_parse: bool = True
) -> Inferred:
    """Infer the type of a column from a typed source, such as a data frame or Parquet.

    `factors` are the same values factorized, if the caller has them already. With `may_parse`, strings that are numbers
    mixed with markers of missing values, such as "?", make a number column.
    """
    rules = options.override(NO_RULES, name, None)
    if forced := options.forced_type(name):
        return Inferred(forced, rules)
    if has_vector_type(values):
        return infer_vector(values, name, rules)
    if _are_plain_strings(values):
        return _infer_strings(levels_present(factors or factorize(values)), name, rules, may_parse)
    if not isinstance(values, np.ndarray):
        dtype = values.dtype if isinstance(values, nw.Series) else nw.Categorical()
        if dtype == nw.Boolean:
            return Inferred(ColumnType.CATEGORY, replace(rules, unit=BOOLEAN_UNIT))
        return Inferred(ColumnType.NUMBER if dtype.is_integer() else ColumnType.CATEGORY, rules)
    if values.dtype.kind == "O":
        return _infer_objects(values.tolist(), name, rules, may_parse)
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported: use the real and imaginary parts as columns.", name)
    if values.dtype.kind == "b":
        return Inferred(ColumnType.CATEGORY, replace(rules, unit=BOOLEAN_UNIT))
    if values.dtype.kind == "M":
        return Inferred(ColumnType.DATE, rules)
    return Inferred(ColumnType.NUMBER if values.dtype.kind in "iufm" else ColumnType.CATEGORY, rules)


def infer_vector(values: Values, name: str, rules: ParseRules) -> Inferred:
    """Return the type of a column of lists of numbers. The usual length counts, so an error names an odd row."""
    length = Lists.of(values).usual_length
    if not length:
        raise DataError(f"holds lists, but none of numbers, {ONE_VALUE_EXPECTED}", name)
    if length > MAX_COLUMNS:
        raise DataError(f"its vectors have {length:,} numbers; the limit is {MAX_COLUMNS:,}. Shorten them.", name)
    return Inferred(ColumnType.VECTOR, replace(rules, vector_length=length))


def _are_plain_strings(values: Values) -> bool:
    """Tell whether a column holds only strings, and has no categorical dtype."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "UT" or (values.dtype.kind == "O" and set(map(type, values.tolist())) == {str})
    return isinstance(values, nw.Series) and values.dtype == nw.String


def could_be_parsed(strings: Collection[Any], rules: ParseRules) -> bool:
    """Tell whether at least half of a sample of the distinct strings start like numbers or dates.

    This quick check lets ordinary categorical columns skip importing Polars and running the full parser.
    """
    markers = rules.markers(ColumnType.NUMBER)
    evenly_spaced = islice(strings, 0, None, 1 + len(strings) // _MAX_SCREENED)
    screened = [cell for cell in evenly_spaced if cell.strip() not in markers]
    n_matches = sum(map(bool, map(_NUMBER_OR_DATE_START.match, screened)))
    return 2 * n_matches >= max(1, len(screened))


def _infer_strings(distinct: Collection[Any], name: str, rules: ParseRules, may_parse: bool) -> Inferred:
    if not distinct:
        return Inferred(None, rules)
    if not could_be_parsed(distinct, rules):
        return Inferred(ColumnType.CATEGORY, rules)
    if not can_use_polars():
        warning = "its strings look like numbers or dates, but a forked process cannot check, so it is a category."
        return Inferred(
            ColumnType.CATEGORY, rules, f"{warning} Convert the column, or name it in categorical_features."
        )
    from fastclf.data.parsing.text_types import infer_string_type

    return infer_string_type(name, as_series(distinct), rules, may_parse)


def _infer_objects(cells: list[Any], name: str, rules: ParseRules, may_parse: bool) -> Inferred:
    """Infer the type of a column of Python objects, in which any strings may be markers of missing values."""
    present = (cell for cell in reversed(cells) if type(cell) is str or not (is_scalar(cell) and is_missing(cell)))
    examples = {type(cell): cell for cell in present}
    if any(map(is_one_vector, examples.values())):
        return infer_vector(np.fromiter(cells, object, len(cells)), name, rules)
    for cell in examples.values():
        if not is_scalar(cell):
            row = next(row for row, each in enumerate(cells) if each is cell)
            raise DataError(f"the cell is a {type(cell).__name__}, {ONE_VALUE_EXPECTED} {AS_LEVELS_ADVICE}", name, row)
    if examples and all(isinstance(cell, bool | np.bool_) for cell in examples.values()):
        return Inferred(ColumnType.CATEGORY, replace(rules, unit=BOOLEAN_UNIT))
    example_by_type: Mapping[ColumnType, Any] = {_type_of_cell(cell): cell for cell in examples.values()}
    strings = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
    non_string_types = {_type_of_cell(cell) for cell in examples.values() if not isinstance(cell, str)}
    if strings and not non_string_types:
        return _infer_strings(strings, name, rules, may_parse)
    if strings and non_string_types in ({ColumnType.NUMBER}, {ColumnType.DATE}):
        [column_type] = non_string_types
        if all(cell.strip() in rules.markers(column_type) for cell in strings):
            return Inferred(column_type, rules)
        if (
            column_type is ColumnType.NUMBER
            and (inferred := _infer_strings(strings, name, rules, may_parse)).type is column_type
        ):
            return inferred
    if len(example_by_type) > 1:
        found = " and ".join(f"{column_type} {quote(cell)}" for column_type, cell in sorted(example_by_type.items()))
        raise DataError(f"mixes the {found}. Correct it, or name the column in categorical_features.", name)
    return Inferred(next(iter(example_by_type), None), rules)


def _type_of_cell(cell: object) -> ColumnType:
    if isinstance(cell, Real | Decimal | dt.timedelta) and not isinstance(cell, bool):
        return ColumnType.NUMBER
    return ColumnType.DATE if isinstance(cell, dt.date | np.datetime64) else ColumnType.CATEGORY
