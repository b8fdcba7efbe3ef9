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

    An argument that is not a name comes back as it is. `known` has the columns of those arguments in training.
    """
    frame = Frame.of(X)
    roles, values = dict(frame.roles), dict(arguments)
    taken = set(filter(is_stored_index, frame.names or ())) if known is None else set()
    for argument, given in arguments.items():
        if not isinstance(given, str):
            if argument == "y" and isinstance(name := getattr(given, "name", None), str) and name:
                roles[argument] = Column(name, ColumnType.NUMBER if is_regression else ColumnType.CATEGORY)
            continue
        if frame.names is None:
            raise ParameterError(f"{argument} is {quote(given)}, but X has no column names.")
        position = frame.position(given, argument)
        name, is_numeric = frame.name(position), argument in NUMERIC_ARGUMENTS or (argument == "y" and is_regression)
        kind = ColumnType.NUMBER if is_numeric else frame.options.forced_type(name) or ColumnType.CATEGORY
        column = frame.parsed.get(name) or Column(name, kind)
        values[argument] = frame.values(position)
        if kind is not ColumnType.CATEGORY:
            rules = known[argument].rules if known and argument in known else column.rules
            values[argument], rules = convert(values[argument], Column(name, kind, rules=rules), frame.options)
            column = replace(column, rules=rules)
        elif frame.options.na_values:
            values[argument] = without_markers(factorize(values[argument]), frame.options.na_values)
        roles[argument] = column
        taken.add(name)
    return (replace(frame.without(taken), roles=roles) if taken or roles else frame), values
