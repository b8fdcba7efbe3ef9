"""Decide which columns of a table a fit reads, and their roles: feature, target, weight, offset, group or time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastclf.data.frames import Frame, is_stored_index
from fastclf.data.inference import requested_types
from fastclf.data.scan import Scan
from fastclf.data.spelling import find_column, find_columns
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, ParameterError, quote
from fastclf.io.header import is_nameless

_PURPOSES = {
    "y": "to use as the target",
    "sample_weight": "of weights",
    "offset": "of offsets",
    "groups": "of groups",
    "time": "for the folds",
}
"""For each argument that names a column, the phrase that describes the column in the error if it is not found."""


@dataclass(frozen=True)
class ColumnRoles:
    """A `ColumnRequest` resolved against one table, with every column name spelled as in that table."""

    features: Sequence[str]
    named: Mapping[str, str]
    """The column that each argument, such as "y", names."""
    types: Mapping[str, ColumnType | None]
    """The type of every column to read, or None where it is to be inferred."""
    categorical: frozenset[str]
    """The columns that the user declared categorical. Different spellings of a value remain separate levels."""
    schema_options: Mapping[str, Any]
    """The keyword arguments for `infer_columns`, when it is called on the features."""

    @property
    def target(self) -> str | None:
        return self.named.get("y")


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a fit needs from a table, with their names spelled as the user gave them."""

    named: Mapping[str, str] = field(default_factory=dict)
    """The column that each argument names: "y", "sample_weight", "offset", "groups" or "time"."""
    is_regression: bool = False
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    schema_options: Callable[[Frame, set[int]], Mapping[str, Any]] = lambda frame, text: {"text_features": text}
    """Returns the keyword arguments for `infer_columns`, given the features and the indices of the text columns."""
    requires_memory: str | None = None
    """The name, for error messages, of the model or step that needs all the rows in memory; None if nothing does."""
    can_fit_intercept_only: bool = False
    """Whether the model can be fitted with no features."""
    preview_text: Callable[[str, list[str]], None] | None = None
    """It is shown the name and the first documents of each text column of a file, and may change `schema_options`."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **details: Any) -> "ColumnRequest":
        """Make a request from the arguments that go with a file. Each must be a column's name, or None."""
        for argument, given in arguments.items():
            if given is not None and not isinstance(given, str):
                raise ParameterError(
                    f"With a file or a Dask data frame as X, {argument} is the name of one of its columns."
                )
        return cls({argument: name for argument, name in arguments.items() if name is not None}, **details)

    def roles(self, names: Sequence[str], scan: Scan) -> ColumnRoles:
        """Resolve the request against a table's column names."""
        named = {argument: find_column(name, names, _PURPOSES[argument]) for argument, name in self.named.items()}
        non_features = {*named.values(), *find_columns(scan.drop, names, "to drop")}
        features = [name for name in names if not (name in non_features or is_nameless(name) or is_stored_index(name))]
        # A table that has only the target, and nothing dropped, has more likely been split at the wrong separator.
        if not (features or (self.can_fit_intercept_only and len(non_features) > 1)):
            raise DataError("there is no column to learn from besides the target.")
        categorical = set(find_columns(self.categorical, names, "to make categorical"))
        text = find_columns(self.text, names, "of text")
        for name in text:
            if name not in features:
                raise ParameterError(f"Column {quote(name)} is to be read as text, but is the target or is dropped.")

        frame = Frame.named(features, scan.options.for_columns(names))
        options = dict(self.schema_options(frame, set(map(features.index, text))))
        chosen = frame.select(options.get("categorical_features"), "categorical_features")
        options["categorical_features"] = chosen | {j for j, name in enumerate(features) if name in categorical}
        requested = requested_types(frame, options["categorical_features"], options.get("text_features"))
        categorical.update(features[j] for j in chosen)

        types = {name: requested.get(j) for j, name in enumerate(features)}
        argument_types = {
            "y": ColumnType.NUMBER if self.is_regression else ColumnType.CATEGORY,
            "groups": ColumnType.CATEGORY,
            "time": None,
        }
        for argument, name in named.items():
            types.setdefault(name, argument_types.get(argument, ColumnType.NUMBER))
        if "groups" in named:
            categorical.add(named["groups"])
        return ColumnRoles(features, named, types, frozenset(categorical), options)
