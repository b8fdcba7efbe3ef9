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
from fastclf.data.column import NO_RULES, Column, levels_present, without_markers
from fastclf.data.conversion import as_series, convert
from fastclf.data.frames import Frame
from fastclf.data.parse_rules import BOOLEAN_UNIT, Inferred, ParseRules
from fastclf.data.records import is_scalar
from fastclf.data.scan import NO_OPTIONS, ReadOptions
from fastclf.data.values import AS_LEVELS_ADVICE, ONE_VALUE_EXPECTED, ColumnType, Factors, Values, factorize, is_missing
from fastclf.errors import DataError, DataWarning, ParameterError, quote
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map

_COULD_BE_PARSED = re.compile(r"\s*(\W{0,3}|[A-Z]{3} |[A-Z]{1,2}\$ ?)\d|\s*[A-Za-z]{3,9}\W+\w+\W+\w*\W*\d\d")
"""How numbers and dates start. Strings of which few start so are a category, and need no closer look."""

_N_SCREENED = 100


def infer_columns(
    frame: Frame,
    categorical_features: Any = None,
    text_features: Any = None,
    all_categorical: bool = False,
    ignored: Collection[int] = (),
    flags_as_numbers: Collection[int] = (),
) -> tuple[list[Column], Frame]:
    """Return each column without its levels, and the frame with its values converted to those types.

    `ignored` and `flags_as_numbers` hold positions. A boolean column is a category unless it is among the latter.
    """
    requested = requested_types(frame, categorical_features, text_features, all_categorical)
    requested |= dict.fromkeys(ignored, ColumnType.IGNORED)
    if frame.is_numeric and not frame.parsed and frame.options is NO_OPTIONS:
        columns = [Column(frame.name(j), requested.get(j, ColumnType.NUMBER)) for j in range(frame.width)]
        return columns, frame.with_values(
            factorized(frame, [j for j in requested if requested[j] is ColumnType.CATEGORY])
        )

    strings = [j for j in range(frame.width) if j not in requested and _are_plain_strings(frame.values(j))]
    factors = factorized(frame, strings)
    columns, converted = [], dict[int, Values](factors)
    for j in range(frame.width):
        column = _requested_column(frame, j, requested[j]) if j in requested else infer_column(frame, j, factors.get(j))
        if column.rules.unit == BOOLEAN_UNIT and column.type is ColumnType.CATEGORY:
            is_number = j in flags_as_numbers and j not in requested
            rules = column.rules if is_number else replace(column.rules, unit=None)
            column = replace(column, type=ColumnType.NUMBER if is_number else ColumnType.CATEGORY, rules=rules)
        if column.value_type in (ColumnType.NUMBER, ColumnType.DATE):
            converted[j], rules = convert(frame.values(j), column, frame.options)
            column = column.with_rules(rules)
        columns.append(column)

    frame = frame.with_values(converted)
    categories = factorized(frame, [j for j, column in enumerate(columns) if column.type is ColumnType.CATEGORY])
    markers = frame.options.typed_markers
    return columns, frame.with_values({j: without_markers(own, markers) for j, own in categories.items()})


def with_string_types(frame: Frame) -> Frame:
    """Fix the types of the columns of strings, so that any subset of the rows is read as all of them are."""
    if frame.is_sparse or frame.is_numeric:
        return frame
    parsed = dict(frame.parsed)
    for j, name in enumerate(frame.all_names):
        with suppress(DataError):  # a fit will raise it, unless it is told how to read the column
            values = frame.values(j)
            if name not in parsed and (
                _are_plain_strings(values) or getattr(values, "dtype", None) is np.dtype(object)
            ):
                kind, rules, _, _ = infer_type(values, name, frame.options)
                parsed[name] = Column(name, kind or ColumnType.NUMBER, rules=rules)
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
    columns = frame.columns(positions)
    is_large = len(frame) * len(columns) > BLOCK_CELLS
    return dict(zip(positions, parallel_map(factorize, columns) if is_large else map(factorize, columns), strict=True))


def _requested_column(frame: Frame, position: int, kind: ColumnType) -> Column:
    name = frame.name(position)
    parsed = frame.parsed.get(name)
    if parsed is None or kind is not ColumnType.CATEGORY:
        return Column(name, kind, rules=frame.options.override(NO_RULES, name, kind))
    if parsed.type in (ColumnType.NUMBER, ColumnType.DATE) and parsed.rules.from_text:
        return Column(name, kind, rules=replace(parsed.rules, value_type=parsed.type.value))
    return Column(name, kind, rules=parsed.rules)


def infer_column(frame: Frame, position: int, factors: Factors | None = None) -> Column:
    """Return a column of the type that its values have, or that the frame's options force."""
    name = frame.name(position)
    if name in frame.parsed:
        return frame.parsed[name]
    kind, rules, warning, _ = infer_type(frame.values(position), name, frame.options, factors)
    if warning:
        warnings.warn(f"column {quote(name)}: {warning}", DataWarning, stacklevel=2)
    return Column(name, kind or ColumnType.NUMBER, rules=rules)


def infer_type(
    values: Values, name: str, options: ReadOptions, factors: Factors | None = None, may_parse: bool = True
) -> Inferred:
    """Infer the type of values from a source that has types. `factors` are theirs, if those are at hand.

    `may_parse` lets plain strings be numbers, if they are numbers among markers of missing values.
    """
    rules = options.override(NO_RULES, name, None)
    if forced := options.forced_type(name):
        return Inferred(forced, rules)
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
    return Inferred(
        {"M": ColumnType.DATE, **dict.fromkeys("iufm", ColumnType.NUMBER)}.get(values.dtype.kind, ColumnType.CATEGORY),
        rules,
    )


def _are_plain_strings(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "UT" or (values.dtype.kind == "O" and set(map(type, values.tolist())) == {str})
    return isinstance(values, nw.Series) and values.dtype == nw.String


def could_be_parsed(strings: Collection[Any], rules: ParseRules) -> bool:
    """Screen distinct strings quickly, so that ordinary categories need neither Polars nor its patterns."""
    markers = rules.markers(ColumnType.NUMBER)
    spread = islice(strings, 0, None, 1 + len(strings) // _N_SCREENED)
    screened = [cell for cell in spread if cell.strip() not in markers]
    return 2 * sum(map(bool, map(_COULD_BE_PARSED.match, screened))) >= max(1, len(screened))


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
    """Infer the type of Python objects, of which any strings may be markers of missing values."""
    present = (cell for cell in reversed(cells) if type(cell) is str or not (is_scalar(cell) and is_missing(cell)))
    examples = {type(cell): cell for cell in present}
    for cell in examples.values():
        if not is_scalar(cell):
            row = next(row for row, each in enumerate(cells) if each is cell)
            raise DataError(f"the cell is a {type(cell).__name__}, {ONE_VALUE_EXPECTED} {AS_LEVELS_ADVICE}", name, row)
    if examples and all(isinstance(cell, bool | np.bool_) for cell in examples.values()):
        return Inferred(ColumnType.CATEGORY, replace(rules, unit=BOOLEAN_UNIT))
    kinds: Mapping[ColumnType, Any] = {_type_of_cell(cell): cell for cell in examples.values()}
    strings = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
    others = {_type_of_cell(cell) for cell in examples.values() if not isinstance(cell, str)}
    if strings and not others:
        return _infer_strings(strings, name, rules, may_parse)
    if strings and others in ({ColumnType.NUMBER}, {ColumnType.DATE}):
        [kind] = others
        if all(cell.strip() in rules.markers(kind) for cell in strings):
            return Inferred(kind, rules)
        if kind is ColumnType.NUMBER and (inferred := _infer_strings(strings, name, rules, may_parse)).type is kind:
            return inferred
    if len(kinds) > 1:
        found = " and ".join(f"{kind} {quote(cell)}" for kind, cell in sorted(kinds.items()))
        raise DataError(f"mixes the {found}. Correct it, or name the column in categorical_features.", name)
    return Inferred(next(iter(kinds), None), rules)


def _type_of_cell(cell: object) -> ColumnType:
    if isinstance(cell, Real | Decimal | dt.timedelta) and not isinstance(cell, bool):
        return ColumnType.NUMBER
    return ColumnType.DATE if isinstance(cell, dt.date | np.datetime64) else ColumnType.CATEGORY
