"""What a fit asks of a table's columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastclf.data.frames import Frame
from fastclf.errors import DataError, ParameterError, quote
from fastclf.io.header import is_nameless
from fastclf.io.tables import Header


@dataclass(frozen=True)
class Roles:
    """Which columns do what."""

    features: Sequence[str]
    options: Mapping[str, Any]
    """For `Schema.learn`."""
    target: str | None
    is_regression: bool
    weight: str | None
    offset: str | None

    @property
    def others(self) -> list[str]:
        """The columns that are read besides the features."""
        return list(filter(None, [self.target, self.weight, self.offset]))


@dataclass(frozen=True)
class Request:
    """What a fit asks of a table, by the user's names for its columns."""

    target: str | None
    is_regression: bool = False
    weight: str | None = None
    offset: str | None = None
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    keys: Sequence[str] = ()
    """Columns that are read even if they are dropped."""
    options: Callable[[Frame, set[int]], Mapping[str, Any]] = lambda frame, text: {"text_features": text}
    """For `Schema.learn`, given the columns to learn from and where the `text` is among them."""
    holder: str | None = None
    """What will need all the rows in memory, if anything."""

    @property
    def wanted(self) -> list[str]:
        """Names that the header must have."""
        return list(filter(None, [self.target, self.weight, self.offset]))

    def roles(self, header: Header, drop: Sequence[str]) -> Roles:
        purposes = {"to use as the target": self.target, "of weights": self.weight, "of offsets": self.offset}
        target, weight, offset = (name and header.column(name, purpose) for purpose, name in purposes.items())
        left_out = {target, weight, offset, *header.columns(drop, "to drop")}
        left_out -= {header.column(name, "for the folds") for name in self.keys} - {target}
        features = [name for name in header.names if name not in left_out and not is_nameless(name)]
        if not features:
            raise DataError("there is no column to learn from besides the target.", place=header.name)
        named, text = set(header.columns(self.categorical, "to make categorical")), header.columns(self.text, "of text")
        for name in left_out.intersection(text):
            raise ParameterError(f"Column {quote(name)} is to be read as text, but is the target or is dropped.")
        frame = Frame.named(features)
        options = dict(self.options(frame, set(map(features.index, text))))
        chosen = frame.select(options.get("categorical_features"), "categorical_features")
        options["categorical_features"] = chosen | {j for j, name in enumerate(features) if name in named}
        return Roles(features, options, target, self.is_regression, weight, offset)
