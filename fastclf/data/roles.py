"""Split off the columns that arguments such as `y` and `sample_weight` name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastclf.core.arrays import Rows
from fastclf.data.column import Column, without_markers
from fastclf.data.conversion import convert
from fastclf.data.frames import Frame, is_stored_index
from fastclf.data.values import ColumnType, factorize
from fastclf.errors import ParameterError, quote

NUMERIC_ARGUMENTS = "sample_weight", "offset"


def split_columns(
    X: Rows, arguments: Mapping[str, Any], is_regression: bool = False, known: Mapping[str, Column] | None = None
) -> tuple[Frame, dict[str, Any]]:
    """Return the table without the columns that the arguments name, and each argument's values.

    An argument that is not a column name is returned unchanged. After a fit, `known` gives the column that each
    argument named in training, so that it is parsed by the same rules. Without `known`, an index column that pandas or
    Dask stored is removed too.
    """
    frame = Frame.of(X)
    roles = dict(frame.roles)
    values = dict(arguments)
    removed = set(filter(is_stored_index, frame.names or ())) if known is None else set()
    for argument, given in arguments.items():
        if not isinstance(given, str):
            if argument == "y" and isinstance(name := getattr(given, "name", None), str) and name:
                roles[argument] = Column(name, ColumnType.NUMBER if is_regression else ColumnType.CATEGORY)
            continue
        if frame.names is None:
            raise ParameterError(f"{argument} is {quote(given)}, but X has no column names.")
        position = frame.position(given, argument)
        name = frame.name(position)
        is_numeric = argument in NUMERIC_ARGUMENTS or (argument == "y" and is_regression)
        column_type = ColumnType.NUMBER if is_numeric else frame.options.forced_type(name) or ColumnType.CATEGORY
        column = frame.parsed.get(name) or Column(name, column_type)
        values[argument] = frame.values(position)
        if column_type is not ColumnType.CATEGORY:
            rules = known[argument].rules if known and argument in known else column.rules
            values[argument], rules = convert(values[argument], Column(name, column_type, rules=rules), frame.options)
            column = replace(column, rules=rules)
        elif frame.options.na_values:
            values[argument] = without_markers(factorize(values[argument]), frame.options.na_values)
        roles[argument] = column
        removed.add(name)
    if removed or roles:
        frame = replace(frame.without(removed), roles=roles)
    return frame, values
