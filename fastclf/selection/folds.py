"""Split labelled rows into cross-validation folds: stratified, by group or by time."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from fastclf.batch.inspecting import inspect
from fastclf.core.arrays import Array, Floats, Integers, Rows
from fastclf.core.limits import refuse_many_classes
from fastclf.core.parameters import count
from fastclf.data.column import Column
from fastclf.data.conversion import convert
from fastclf.data.frames import Frame
from fastclf.data.inference import infer_type, with_string_types
from fastclf.data.labels import as_vector, encode_labels, row_weights
from fastclf.data.native import as_native
from fastclf.data.npy import mapped_if_npy
from fastclf.data.roles import split_columns
from fastclf.data.scan import NO_OPTIONS
from fastclf.data.source_rows import renumbering
from fastclf.data.values import ColumnType, Values, as_days, factorize
from fastclf.errors import DataError, DataWarning, ParameterError, listing
from fastclf.estimators.base import Estimator
from fastclf.estimators.out_of_core import is_out_of_core, with_series_as_columns
from fastclf.metrics.decision import Decision, names_positive_class, warn_of_majority_as_positive
from fastclf.models.inspection import ColumnFacts

MAX_BALANCED_GROUPS = 2_000
"""The most groups that are stratified by class. That is slow, and with more groups a random split is as balanced."""

Split = tuple[Integers, Integers]
"""The indices of a fold's training rows and of its validation rows."""


class Part(NamedTuple):
    """A subset of the rows, parsed but not yet encoded, so that each fold learns its own category levels."""

    frame: Frame
    y: Array
    truth: Integers
    """The index of each row's label among all the classes."""
    weights: Floats | None
    all_native_rows: Callable[[], Rows]
    """A function that returns the whole table in a form that other libraries accept."""
    rows: Integers | None = None
    """The indices of these rows in the whole table, or None if this is the whole table."""

    def take(self, rows: Integers) -> "Part":
        weights = None if self.weights is None else self.weights[rows]
        return Part(self.frame.take(rows), self.y[rows], self.truth[rows], weights, self.all_native_rows, rows)

    def rows_for(self, estimator: Any) -> Rows:
        """Return the features in the form that an estimator accepts.

        A fastclf estimator gets the parsed frame. Another library's estimator, or one with a user-defined basis, gets
        the user's own type of table.
        """
        basis = getattr(estimator, "basis", None)
        if isinstance(estimator, Estimator) and (basis is None or isinstance(basis, Estimator)):
            return self.frame
        X = self.all_native_rows()
        if self.rows is None:
            return X
        # scikit-learn indexes a PyArrow table only from version 1.7 on.
        return X.take(self.rows) if nw.dependencies.is_pyarrow_table(X) else _safe_indexing(X, self.rows)

    def fit(self, estimator: Any) -> Any:
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        with self.reporting_rows():
            return estimator.fit(self.rows_for(estimator), self.y, **weights)

    @contextmanager
    def reporting_rows(self) -> Iterator[None]:
        """Within the block, make an error about a row give its line in the file, or its index in the whole table."""
        with renumbering(self.rows), self.frame.locating():
            yield


class Fold(NamedTuple):
    """The training rows and the validation rows of one fold, with the classes of the whole table."""

    train: Part
    test: Part
    classes: Array


@dataclass(frozen=True)
class Folds:
    """A table and its cross-validation splits. Iterating over it yields each `Fold`."""

    whole: Part
    """All the rows, from which each fold takes its own."""
    classes: Array
    splits: list[Split]
    description: str
    """A phrase for titles, such as "5 stratified folds"."""
    frame: Frame
    """The rows as they were given."""

    @classmethod
    def of(
        cls,
        X: Rows,
        y: Any,
        sample_weight: Any,
        folds: Any,
        groups: Any,
        time: Any,
        seed: int,
        column_types: Mapping[str, Any] | None = None,
    ) -> Self:
        """Split a table into folds. The parameters have the same meaning as in `compare`.

        `column_types` holds the `categorical_features` and `text_features` arguments.
        """
        if groups is not None and time is not None:
            raise ParameterError("Folds can be split by groups or by time, but not by both.")
        arguments = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        frame, values = split_columns(_in_memory(mapped_if_npy(X, y), arguments, column_types or {}), arguments)
        with frame.locating():
            return cls._of_frame(frame, values, folds, seed)

    @classmethod
    def _of_frame(cls, frame: Frame, values: Mapping[str, Any], folds: Any, seed: int) -> Self:
        groups, time = values["groups"], values["time"]
        keys: Any = None  # each row's group or time
        if groups is not None:
            keys = as_vector(groups, "groups", len(frame))
        elif time is not None:
            keys = as_vector(time, "time", len(frame))
        classes, truth = encode_labels(as_vector(values["y"], "y", len(frame)))
        refuse_many_classes(len(classes), "y")
        if len(classes) < 2:
            raise DataError("y has fewer than two classes, so there is nothing to choose between.")
        native = _NativeRows(frame)
        if time is not None and not isinstance(folds, Integral):
            raise ParameterError("With time, folds is a number. A splitter would take the rows in their given order.")
        if isinstance(folds, list | tuple | Iterator):
            splits = [(np.asarray(train), np.asarray(test)) for train, test in folds]
            description = f"{len(splits)} given folds"
        elif hasattr(folds, "split"):
            key_array = keys if keys is None or isinstance(keys, np.ndarray) else keys.to_numpy()
            splits = list(folds.split(native(), truth, key_array))
            description = type(folds).__name__
        else:
            n_folds = count("folds", folds, minimum=2)
            seed = count("seed", seed, minimum=0)
            if time is not None:
                splits = _by_time(keys, n_folds)
                description = f"{n_folds} folds by time"
            elif groups is not None:
                splits = _by_group(keys, truth, n_folds, seed)
                description = f"{n_folds} folds by group"
            else:
                splits = _stratified(truth, classes, n_folds, seed)
                description = f"{n_folds} stratified folds"
        weights = row_weights(values["sample_weight"], len(truth))
        whole = Part(with_string_types(frame), y=classes[truth], truth=truth, weights=weights, all_native_rows=native)
        return cls(whole=whole, classes=classes, splits=splits, description=description, frame=frame)

    def warn_of_suspect_columns(self, column_types: Mapping[str, Any]) -> Sequence[ColumnFacts]:
        """Warn of columns that would inflate every model's score, as leakage does. Return the facts of all columns."""
        with suppress(DataError):  # Each model will report for itself what it cannot read.
            inspection = inspect(self.frame, self.whole.truth, **column_types)
            for message in inspection.warnings:
                warnings.warn(message, DataWarning, stacklevel=3)
            return inspection.columns
        return []

    def decision(self, positive: Any, loss: Any) -> Decision:
        """Return the decision rule by which to score the folds."""
        classes = self.classes.tolist()
        if positive is None and names_positive_class(loss) and len(classes) == 2 and self.whole.truth.mean() > 0.5:
            warn_of_majority_as_positive(classes)
        return Decision.of(classes, positive, loss=loss)

    def __iter__(self) -> Iterator[Fold]:
        """Yield the folds one at a time, so that a fold's rows are copied only when they are needed."""
        for train, test in self.splits:
            yield Fold(self.whole.take(train), self.whole.take(test), self.classes)


class _NativeRows:
    """A callable that returns a frame's rows in a form that other libraries accept.

    It converts them on the first call, because most comparisons never need them.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    @cached_property
    def _rows(self) -> Rows:
        return self._frame.content.tocsr() if self._frame.is_sparse else as_native(self._frame)

    def __call__(self) -> Rows:
        return self._rows


def _in_memory(X: Rows, arguments: dict[str, Any], column_types: Mapping[str, Any]) -> Rows:
    """Read files or a Dask data frame into memory. Dask series in `arguments` are replaced by column names."""
    if not is_out_of_core(X):
        return X
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.batch.training import read_frame

    X, named = with_series_as_columns(X, arguments)
    arguments.update(named)
    return read_frame(
        X, ColumnRequest.of(named, schema_options=lambda *_: column_types, requires_memory="Cross-validation")
    )


def _stratified(truth: Integers, classes: Array, n_folds: int, seed: int) -> list[Split]:
    """Return shuffled splits that keep the class proportions in each fold."""
    sizes = np.bincount(truth)
    if sizes.max() < n_folds:
        raise DataError(f"No class has as many rows as the {n_folds} folds. Use fewer folds, or more rows.")
    if (sizes < n_folds).any():
        message = f"Class(es) {listing(classes[sizes < n_folds].tolist())} have fewer rows than the {n_folds} folds."
        warnings.warn(message, DataWarning, stacklevel=4)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's own warning would not name the classes.
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth))


def _by_group(groups: Values, truth: Integers, n_folds: int, seed: int) -> list[Split]:
    """Return splits that keep each group in one fold, and are stratified by class where that is practical."""
    factors = factorize(groups)
    distinct, indices = factors.distinct, factors.indices
    # Number the groups in sorted order, so that the folds do not depend on how a library happens to number them.
    keys = np.unique(np.array(list(map(repr, distinct)), object), return_inverse=True)[1][indices]
    if None in distinct and (missing_rows := np.flatnonzero(indices == distinct.index(None))).size:
        raise DataError("This row has no group. Give it one, or drop it.", row=int(missing_rows[0]))
    if (n_groups := len(np.unique(keys))) < n_folds:
        raise DataError(f"There are {n_groups} group(s), which cannot fill {n_folds} folds. Use fewer folds.")
    if n_groups <= MAX_BALANCED_GROUPS and np.bincount(truth).max() >= n_folds:
        with warnings.catch_warnings(action="ignore"):
            splits = list(StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))
        if all(len(test) for _, test in splits):
            return splits
    return list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))


def _by_time(times: Values, n_folds: int) -> list[Split]:
    """Return splits that each validate on one period and train on all earlier ones. Equal times stay together."""
    column_type = (
        ColumnType.NUMBER if infer_type(times, "time", NO_OPTIONS).type is ColumnType.NUMBER else ColumnType.DATE
    )
    time_values = as_days(convert(times, Column("time", column_type))[0])
    is_missing = np.isnan(time_values)
    if is_missing.any():
        raise DataError("This row has no time. Give it one, or drop it.", row=int(is_missing.argmax()))
    _, ranks, sizes = np.unique(time_values, return_inverse=True, return_counts=True)
    if len(sizes) <= n_folds:
        raise DataError(f"There are {len(sizes)} distinct time(s), but {n_folds} folds need {n_folds + 1}.")
    # Make n_folds + 1 periods of about equal size, each with at least one distinct time.
    starts = [0]
    for i in range(1, n_folds + 1):
        even_start = int(np.searchsorted(sizes.cumsum(), i * len(time_values) / (n_folds + 1))) + 1
        starts.append(min(max(even_start, starts[-1] + 1), len(sizes) - 1 - n_folds + i))
    periods = np.searchsorted(starts, ranks, side="right") - 1
    return [(np.flatnonzero(periods < i), np.flatnonzero(periods == i)) for i in range(1, n_folds + 1)]
