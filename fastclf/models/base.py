"""What every family takes, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastclf.arrays import Array, Booleans, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.table import Table
from fastclf.errors import ModelFileError


@dataclass(frozen=True)
class Training:
    """Checked training rows. Those of weight 0 are gone, with any class or level that only they had."""

    schema: Schema
    table: Table
    classes: Array
    labels: Integers
    """Each row's index in `classes`."""
    weights: Floats | None
    """Sample weight times class weight; None if there is neither."""
    kept: Booleans | None
    """Which rows of the user's table these are; None if all."""


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A family's fitted state: a frozen dataclass of arrays and plain values, which is all that is saved."""

    @abstractmethod
    def probabilities(self, table: Table) -> Floats:
        """p(class | row), a row per row of the table."""

    @abstractmethod
    def check(self, schema: Schema, n_classes: int) -> None:
        """Raise `ModelFileError` unless every shape and index is one that the kernels can trust."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, not what was derived from them for this CPU."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that it takes to score raw rows, and to rebuild the estimator."""

    schema: Schema
    classes: Array
    model: Model
    estimator: str
    """The name of the estimator's class."""
    parameters: Mapping[str, Any]
    target: str | None = None
    """The name of the column that held the labels."""

    def decide(self, probabilities: Floats) -> Integers:
        """Each row's index in `classes`: the most probable, and the first of equals."""
        return probabilities.argmax(axis=1)


def expect(holds: bool | np.bool_, what: str) -> None:
    """One step of `Model.check`."""
    if not holds:
        raise ModelFileError(f"its {what} is not valid")


def expect_array(array: Any, shape: tuple[int, ...], what: str, *dtypes: type) -> None:
    """Expect an array of this shape, and of one of these types; float64 by default."""
    expect(
        isinstance(array, np.ndarray) and array.shape == shape and array.dtype in (dtypes or [float]), what
    )
