"""The interface of every model: the `Dataset` that it is trained on, and the fitted `Model` that results.

A `Schema` describes the input columns, and encodes raw rows as a `Table` of numbers and category codes. An offset is a
known term that a linear model adds to a row's score.
"""

import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from fastclf.core.arrays import Array, Floats, Rows
from fastclf.data.column import Column
from fastclf.data.labels import find_class
from fastclf.data.schema import Schema, warn_of_unseen
from fastclf.data.table import Table
from fastclf.display.summary import Summary
from fastclf.errors import FitWarning, ModelFileError, ParameterError
from fastclf.metrics.calibration import Calibrator
from fastclf.metrics.decision import Decision, names_positive_class, warn_of_majority_as_positive
from fastclf.metrics.scorecard import MIN_PROBABILITY, Scorecard
from fastclf.models.explanation import Contributions, Evidence, Question
from fastclf.models.sources import Batch, Source

NO_CLASSES = np.empty(0)
"""The empty list of classes that a regression or a transformer has."""

NO_COLUMNS = Schema((), named=False)
"""The schema of a model that does not read tables."""


@dataclass(frozen=True)
class Dataset:
    """Validated and encoded training rows.

    Rows of weight 0 have been removed, along with any category level that only they had. So a class may have no rows.
    """

    schema: Schema
    classes: Array
    source: Source
    n_source_rows: int | None = None
    """The number of rows in the user's table, if some of them may have been left out."""
    roles: Mapping[str, Column] = field(default_factory=dict)
    """The columns that arguments such as "y" and "sample_weight" named, keyed by argument. See `Fitted.roles`."""
    locating: Callable[[], AbstractContextManager[None]] = nullcontext
    """Returns a context manager that adds the file and line to any error about a stored row."""
    second_is_majority: bool = False
    """Whether there are two classes, and the second has more rows."""

    @cached_property
    def rows(self) -> Batch:
        """All the rows as one batch, for a model that needs them in memory."""
        return self.source.joined()


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A model's fitted state, which is all that is saved: arrays, plain values, and dataclasses or tuples of those."""

    applies_to: ClassVar[str] = "tables"
    """The type of input: "tables", "documents", "sentences" or "images"."""
    is_on_cluster: ClassVar[bool] = False
    """Whether part of the state is on Dask workers, in which case the model cannot be saved."""
    takes_offsets: ClassVar[bool] = False
    """Whether `probabilities` and `expectations` accept offsets as a second argument."""
    has_contributions: ClassVar[bool] = True
    """Whether it implements `contributions`. KNN does not, and shows its neighbours instead."""
    explains_probability: ClassVar[bool] = False
    """Whether its contributions add up to a probability, and not to log-odds."""

    def validate_rows(self, table: Table, schema: Schema, unseen: Counter[str]) -> Table:
        """Validate encoded rows, and return them in the form that the model scores.

        A model may reject values, transform them, or count them in `unseen`, by column, as unseen categories.
        """
        return table

    def probabilities(self, table: Table) -> Floats:
        """Return p(class | row) for each row of the table. Every classifier implements this."""
        raise NotImplementedError

    def log_probabilities(self, table: Table) -> Floats:
        """Return the log of `probabilities`, which are first clipped below at MIN_PROBABILITY.

        A model overrides this if it can stay exact where the probabilities underflow.
        """
        return np.log(np.maximum(self.probabilities(table), MIN_PROBABILITY))

    def expectations(self, table: Table) -> Floats:
        """Return the expected value of the target for each row. Every regression implements this."""
        raise ModelFileError("This model only transforms rows; it predicts nothing.")

    def contributions(self, question: Question) -> Contributions:
        """Split each row's log-odds among its columns. A model implements this if it `has_contributions`."""
        raise NotImplementedError

    @property
    def explained_width(self) -> int:
        """How many numbers `contributions` holds for each row, if that is more than the table has columns."""
        return 0

    def evidence(self, question: Question) -> Evidence:
        """Return what else led to the probabilities of a single row, such as its neighbours."""
        return Evidence()

    def code_positions(self, schema: Schema) -> list[int]:
        """Return the input column of each column of codes in the tables that `validate_rows` returns."""
        return [schema.positions[column.name] for column in schema.categories]

    def summary_for_class(self, schema: Schema, classes: Array, positive: int | None) -> Summary:
        """Return the summary, given the index of any positive class. A model overrides this if that matters."""
        return self.summary(schema, classes)

    @abstractmethod
    def summary(self, schema: Schema, classes: Array) -> Summary:
        """Return a human-readable summary of what the model has learned."""

    @abstractmethod
    def check(self, schema: Schema, n_classes: int) -> None:
        """Raise `ModelFileError` unless every shape and index is valid. The kernels do not check bounds."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields, and not the cached values that were derived from them for this CPU."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model with everything that is needed to score raw rows and to rebuild its estimator."""

    schema: Schema
    classes: Array
    model: Model
    estimator: str
    """The name of the estimator's class."""
    parameters: Mapping[str, Any]
    """The estimator's hyperparameters."""
    target: str | None = None
    """The name of the column that held the labels."""
    decision: Decision = field(default_factory=Decision)
    """The rule that turns probabilities into a predicted class."""
    roles: Mapping[str, Column] | None = None
    """The columns that the arguments "y", "sample_weight" and "offset" named in training, with their parse rules.

    The levels of "y" are the file's spellings of those labels that print differently once parsed, such as +1.
    """
    calibrator: Calibrator | None = None
    """The function that corrects the model's probabilities, if they have been calibrated."""
    second_is_majority: bool = False
    """Whether there are two classes, and the second had more training rows."""

    def role(self, argument: str) -> Column | None:
        """Return the column that an argument such as "y" named in training, or None."""
        return (self.roles or {}).get(argument)

    def outputs(self, table: Table, offsets: Floats | None = None) -> Floats:
        """Return each row's class probabilities or, for a regression, its predicted mean."""
        score: Any = self.model.probabilities if len(self.classes) else self.model.expectations
        return self.calibrated(score(table) if offsets is None else score(table, offsets))

    def calibrated(self, probabilities: Floats) -> Floats:
        return probabilities if self.calibrator is None else self.calibrator.apply(probabilities)

    def encode(self, X: Rows, unseen: Counter[str] | None = None) -> Table:
        """Encode raw rows for the model.

        Unseen categories are counted by column in `unseen`. If it is not given, they cause a warning.
        """
        counts: Counter[str] = Counter() if unseen is None else unseen
        table = self.model.validate_rows(self.schema.encode(X, counts, self.estimator), self.schema, counts)
        if counts and unseen is None:
            warn_of_unseen(counts)
        return table

    def scorecard(self, positive: Any = None) -> Scorecard:
        """Return an empty accumulator of evaluation metrics, for this model's classes and decision rule."""
        return Scorecard(self.classes.tolist(), self.decision, positive)

    def with_decision(self, positive: Any = None, threshold: Any = None, loss: Any = None) -> "Fitted":
        """Return the model with a new decision rule. The positive class defaults to the one that was named before."""
        classes = self.classes.tolist()
        if positive is None and self.decision.positive is not None:
            positive = classes[self.decision.positive]
        decision = Decision.of(classes, positive, threshold, loss)
        if threshold is not None or names_positive_class(loss):
            self.warn_if_positive_is_assumed(positive)
        return replace(self, decision=decision)

    def warn_if_positive_is_assumed(self, positive: Any) -> None:
        """Warn if a rule needs a positive class, nobody has named one, and the default is probably not it."""
        if positive is None and self.decision.positive is None and self.second_is_majority:
            warn_of_majority_as_positive(self.classes.tolist())

    def with_calibration(self, scores: Scorecard, method: str) -> "Fitted":
        """Return the model with its probabilities calibrated on rows that it scored without any calibration."""
        calibrator = Calibrator.fit(scores, method)
        if self.decision.threshold is not None:
            message = f"The threshold of {self.decision.threshold:.6g} now applies to the calibrated probabilities."
            warnings.warn(f"{message} Choose it again.", FitWarning, stacklevel=3)
        return replace(self, calibrator=calibrator)

    def summary(self, positive: Any = None) -> Summary:
        """Return the model's summary. Log-odds are of the `positive` class, or else of the one that the rule names."""
        index = self.decision.positive if positive is None else find_class(self.classes, positive, "positive")
        summary = self.model.summary_for_class(self.schema, self.classes, index)
        notes = list(summary.notes)
        if self.calibrator is not None:
            notes.append(f"Probabilities are calibrated afterwards, by the {self.calibrator.method} method.")
        if not self.decision.is_most_probable:
            notes.append(f"Predictions are {self.decision.describe(self.classes.tolist())}.")
        return replace(summary, notes=notes, scoring=summary.scoring and partial(self._scoring, summary.scoring))

    def _scoring(self, formula: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        """Return a model's scoring formula, with the steps before and after it."""
        offset = self.role("offset")
        classes = self.classes.tolist()
        return {
            **formula(),
            "offset": offset and offset.name,
            "calibration": self.calibrator and self.calibrator.as_dict(),
            "decision": self.decision.with_labels(classes) if classes else None,
        }


def offsets_not_supported(estimator: str) -> ParameterError:
    return ParameterError(f"A {estimator} takes no offsets. Only the linear models do.")


def expect(holds: bool | np.bool_, what: str) -> None:
    """Raise `ModelFileError` unless a condition of `Model.check` holds. `what` names the part that is checked."""
    if not holds:
        raise ModelFileError(f"its {what} is not valid")


def expect_array(array: Any, shape: tuple[int, ...], what: str, *dtypes: type) -> None:
    """Check that a value is an array of this shape and of one of these dtypes (float64 by default)."""
    expect(isinstance(array, np.ndarray) and array.shape == shape and array.dtype in (dtypes or [float]), what)


def expect_indices(array: Any, bound: int, what: str) -> None:
    """Check that a value is a one-dimensional int64 array whose elements are in ``range(bound)``."""
    expect_array(array, (np.size(array),), what, np.int64)
    expect(((array >= 0) & (array < bound)).all(), what)


def expect_strings(values: Any, what: str) -> None:
    """Check that a value is a list of distinct strings."""
    expect(isinstance(values, list) and set(map(type, values)) <= {str} and len(set(values)) == len(values), what)
