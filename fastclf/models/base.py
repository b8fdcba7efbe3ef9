"""What every family takes, and what it gives back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.data.column import Column
from fastclf.data.labels import find_class
from fastclf.data.schema import Schema, warn_of_unseen
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import ModelFileError, ParameterError
from fastclf.metrics.decision import Decision
from fastclf.metrics.scorecard import MIN_PROBABILITY, Scorecard
from fastclf.models.explanation import Explanation, Question, Reasons
from fastclf.models.sources import Batch, Source

NO_CLASSES = np.empty(0)
"""The classes of a regression or a transformer."""

NO_COLUMNS = Schema((), named=False)
"""The schema of a model that does not read tables."""


@dataclass(frozen=True)
class Dataset:
    """Checked training rows. Those of weight 0 are gone, with any class or level that only they had."""

    schema: Schema
    classes: Array
    source: Source
    n_source_rows: int | None = None
    """The rows of the user's table, if some may have been left out."""
    roles: Mapping[str, Column] = field(default_factory=dict)
    """As in `Fitted`."""
    locating: Callable[[], AbstractContextManager[None]] = nullcontext
    """Within its block, an error about a stored row gives its file and line."""

    @cached_property
    def rows(self) -> Batch:
        """For a family that needs them all in memory."""
        return Batch.joined(self.source)


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A family's fitted state, which is all that is saved: arrays, plain values, and records of those."""

    applies_to: ClassVar[str] = "tables"
    is_on_cluster: ClassVar[bool] = False
    takes_offsets: ClassVar[bool] = False
    """Whether `probabilities` and `expectations` have a second argument for them."""

    def admit(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        """Encoded rows as the model takes them. A family may refuse values, change them, or count them unseen."""
        return table

    def probabilities(self, table: Table) -> Floats:
        """p(class | row), a row per row of the table. Every model that has classes gives these."""
        raise NotImplementedError

    def log_probabilities(self, table: Table) -> Floats:
        """A family that can stay exact where those underflow does. Here, 0 counts as MIN_PROBABILITY."""
        return np.log(np.maximum(self.probabilities(table), MIN_PROBABILITY))

    def expectations(self, table: Table) -> Floats:
        """The expected target of each row. A regression gives these."""
        raise ModelFileError("This model only transforms rows; it predicts nothing.")

    def reasons(self, question: Question) -> Reasons:
        """What in one row led to its probabilities. Every model that has classes gives these."""
        raise NotImplementedError

    @abstractmethod
    def summary(self, schema: Schema, classes: Array) -> Summary:
        """What the model has learned, for people to read."""

    @abstractmethod
    def check(self, schema: Schema, n_classes: int) -> None:
        """Raise `ModelFileError` unless every shape and index is one that the kernels can trust."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, not what was derived from them for this CPU."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))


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
    decision: Decision = field(default_factory=Decision)
    roles: Mapping[str, Column] | None = None
    """The columns that the arguments "y", "sample_weight" and "offset" named in training, with their parse rules.

    The levels of "y" are the file's spellings of labels that print otherwise once they are typed, such as +1.
    """

    def role(self, argument: str) -> Column | None:
        return (self.roles or {}).get(argument)

    def outputs(self, table: Table, offsets: Floats | None = None) -> Floats:
        """Return each row's probabilities or, from a regression, its mean."""
        score: Any = self.model.probabilities if len(self.classes) else self.model.expectations
        return score(table) if offsets is None else score(table, offsets)

    def encode(self, X: Rows, unseen: Counter[str] | None = None) -> Table:
        """Rows for the model. Unseen categories are counted into `unseen` by column, or else warned of."""
        counts: Counter[str] = Counter() if unseen is None else unseen
        table = self.model.admit(self.schema.encode(X, counts, self.estimator), self.schema, counts)
        if counts and unseen is None:
            warn_of_unseen(counts)
        return table

    def scorecard(self, positive: Any = None) -> Scorecard:
        """An empty one, for this model's classes and decision."""
        return Scorecard(self.classes.tolist(), self.decision, positive)

    def explain(self, row: Table, number: int, positive: Any = None, against: Any = None) -> Explanation:
        """For an encoded row, with the arguments of `Classifier.explain`."""
        classes, probabilities = self.classes.tolist(), self.model.probabilities(row)
        [chosen], likeliest = self.decision.decide(probabilities), np.argsort(-probabilities[0], kind="stable")
        a = self.decision.positive_among(classes) if positive is None else find_class(classes, positive, "positive")
        b = None if against is None else find_class(classes, against, "against")
        if a is None or (a == b and positive is None):
            a = next(k for k in (chosen, *likeliest) if k != b)
        if a == b:
            raise ParameterError("positive and against must be two different classes.")
        b = next(k for k in likeliest if k != a) if b is None else b
        reasons = self.model.reasons(Question(row, self.schema, self.classes, a, b))
        shares = dict(sorted(reasons.shares.items(), key=lambda pair: -abs(pair[1])))
        return Explanation(
            number,
            classes[chosen],
            dict(zip(classes, probabilities[0].tolist(), strict=True)),
            classes[a],
            classes[b],
            self.schema.decode(row, 0),
            **reasons._replace(shares=shares)._asdict(),
            rule=None if self.decision.is_plain else self.decision.describe(classes),
        )

    def summary(self) -> Summary:
        summary = self.model.summary(self.schema, self.classes)
        if self.decision.is_plain:
            return summary
        return replace(
            summary, notes=[*summary.notes, f"Predictions are {self.decision.describe(self.classes.tolist())}."]
        )


def offsets_not_supported(estimator: str) -> ParameterError:
    return ParameterError(f"A {estimator} takes no offsets. Only the linear models do.")


def expect(holds: bool | np.bool_, what: str) -> None:
    """One step of `Model.check`."""
    if not holds:
        raise ModelFileError(f"its {what} is not valid")


def expect_array(array: Any, shape: tuple[int, ...], what: str, *dtypes: type) -> None:
    """Expect an array of this shape, and of one of these types; float64 by default."""
    expect(isinstance(array, np.ndarray) and array.shape == shape and array.dtype in (dtypes or [float]), what)


def expect_indices(array: Any, bound: int, what: str) -> None:
    """Expect a list of int64, each from 0 up to the bound."""
    expect_array(array, (np.size(array),), what, np.int64)
    expect(((array >= 0) & (array < bound)).all(), what)


def expect_strings(values: Any, what: str) -> None:
    """Expect a list of strings that all differ."""
    expect(isinstance(values, list) and set(map(type, values)) <= {str} and len(set(values)) == len(values), what)
