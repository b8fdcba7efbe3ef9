"""Validate the parameters `interactions` and `reference_levels`, and find the columns and levels that they name."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

from fastclf.data.column import Column
from fastclf.data.schema import Schema
from fastclf.data.spelling import Lookup
from fastclf.data.table import FIRST_LEVEL
from fastclf.data.values import ColumnType
from fastclf.errors import ParameterError, listing, quote, suggestion


def _column(schema: Schema, given: Any, parameter: str) -> Column:
    """Return the training column that has this name or position."""
    if schema.matrix_width:
        raise ParameterError(f"{parameter} needs a table or a dense array, but X is a sparse matrix.")
    names = schema.column_names
    if isinstance(given, Integral) and not isinstance(given, bool) and -len(names) <= int(given) < len(names):
        return schema.columns[int(given)]
    position = Lookup(names).find(given) if isinstance(given, str) else None
    if position is None:
        raise ParameterError(f"{parameter} names {quote(given)}, which is not a feature. {suggestion(given, names)}")
    return schema.columns[position]


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def interaction_pairs(interactions: Any, schema: Schema) -> list[tuple[int, int]]:
    """Return each distinct pair of columns, counted among a `Table`'s numbers and then its categories."""
    if interactions is None:
        return []
    if not (_is_list(interactions) and all(_is_list(pair) and len(pair) == 2 for pair in interactions)):
        raise ParameterError(
            f'interactions must be a list of pairs of columns, such as [("sex", "age")], not {interactions!r}.'
        )
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    for pair in interactions:
        columns = [_column(schema, given, "interactions") for given in pair]
        for column in columns:
            if column.type not in (ColumnType.NUMBER, ColumnType.DATE, ColumnType.CATEGORY):
                problem = f"interactions names {quote(column.name)}, whose type is {column.type}."
                raise ParameterError(f"{problem} Only numbers, dates and categories can interact.")
        first, second = (schema.table_positions.index(schema.positions[column.name]) for column in columns)
        if first == second and columns[0].type is ColumnType.CATEGORY:
            raise ParameterError(
                f"interactions pairs the category {quote(columns[0].name)} with itself. Leave that out."
            )
        pairs.setdefault(frozenset((first, second)), (first, second))
    return list(pairs.values())


def reference_codes(reference_levels: Any, schema: Schema) -> dict[int, int]:
    """Return the code of each named reference level, by its column's index among the categories."""
    if reference_levels is None:
        return {}
    if not isinstance(reference_levels, Mapping):
        raise ParameterError(
            f'reference_levels must be a dict such as {{"dose": "placebo"}}, not {reference_levels!r}.'
        )
    codes = {}
    for given, level in reference_levels.items():
        column = _column(schema, given, "reference_levels")
        if column.type is not ColumnType.CATEGORY:
            raise ParameterError(
                f"reference_levels names {quote(column.name)}, whose type is {column.type}. To make it a category, "
                "list it in categorical_features (--categorical)."
            )
        position = Lookup(column.levels).find(level) if isinstance(level, Hashable) else None
        if position is None:
            raise ParameterError(
                f"reference_levels gives {quote(column.name)} the level {quote(level)}, but its training rows have "
                f"only {listing(column.levels)}."
            )
        codes[schema.categories.index(column)] = FIRST_LEVEL + position
    return codes
