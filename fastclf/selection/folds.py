"""Split labelled rows into those to learn from and those to hold out."""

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
from fastclf.data.roles import split_columns
from fastclf.data.scan import NO_OPTIONS
from fastclf.data.source_rows import renumbering
from fastclf.data.values import ColumnType, Values, as_days, factorize
from fastclf.errors import DataError, DataWarning, ParameterError, listing
from fastclf.estimators.base import Estimator
from fastclf.estimators.out_of_core import is_out_of_core, with_series_as_columns
from fastclf.models.inspection import ColumnFacts

MAX_BALANCED_GROUPS = 2_000
"""Balancing the classes group by group is slow, and among more groups than this chance does as well."""

Split = tuple[Integers, Integers]


class Part(NamedTuple):
    """Some of the rows, parsed but not yet encoded, so that each fold learns its own levels."""

    frame: Frame
    y: Array
    truth: Integers
    """Each label's index among all the classes."""
    weights: Floats | None
    all_native_rows: Callable[[], Rows]
    """Gives the whole table in a form that other libraries take."""
    rows: Integers | None = None
    """Where these are among all."""

    def take(self, rows: Integers) -> "Part":
        weights = None if self.weights is None else self.weights[rows]
        return Part(self.frame.take(rows), self.y[rows], self.truth[rows], weights, self.all_native_rows, rows)

    def rows_for(self, estimator: Any) -> Rows:
        """Return the rows as an estimator takes them. Another library's, or a user's basis, gets the user's table."""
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
        """Within the block, an error about one of these rows gives its line, or its number among all the rows."""
        with renumbering(self.rows), self.frame.locating():
            yield


class Fold(NamedTuple):
    train: Part
    test: Part
    classes: Array


@dataclass(frozen=True)
class Folds:
    whole: Part
    classes: Array
    splits: list[Split]
    description: str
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
        kinds: Mapping[str, Any] | None = None,
    ) -> Self:
        """With the arguments of `compare`. `kinds` has its `categorical_features` and `text_features`."""
        if groups is not None and time is not None:
            raise ParameterError("Folds go by groups or by time, but not by both.")
        arguments = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        frame, values = split_columns(_in_memory(X, arguments, kinds or {}), arguments)
        with frame.locating():
            return cls._of_frame(frame, values, folds, seed)

    @classmethod
    def _of_frame(cls, frame: Frame, values: Mapping[str, Any], folds: Any, seed: int) -> Self:
        groups, time = values["groups"], values["time"]
        keys: Any = None
        if groups is not None or time is not None:
            keys = as_vector(*((time, "time") if groups is None else (groups, "groups")), len(frame))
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
            splits, description = (
                list(
                    folds.split(
                        native(), truth, keys if keys is None or isinstance(keys, np.ndarray) else keys.to_numpy()
                    )
                ),
                type(folds).__name__,
            )
        else:
            n_folds, seed = count("folds", folds, least=2), count("seed", seed, least=0)
            if time is not None:
                splits, kind = _by_time(keys, n_folds), "folds by time"
            elif groups is not None:
                splits, kind = _by_group(keys, truth, n_folds, seed), "folds by group"
            else:
                splits, kind = _stratified(truth, classes, n_folds, seed), "stratified folds"
            description = f"{n_folds} {kind}"
        weights = row_weights(values["sample_weight"], len(truth))
        return cls(
            Part(with_string_types(frame), classes[truth], truth, weights, native), classes, splits, description, frame
        )

    def warn_of_suspects(self, kinds: Mapping[str, Any]) -> Sequence[ColumnFacts]:
        """Warn of columns that would make every model look better than it is, and return what is known of all."""
        with suppress(DataError):  # each model will say what it cannot read
            found = inspect(self.frame, self.whole.truth, **kinds)
            for message in found.warnings:
                warnings.warn(message, DataWarning, stacklevel=3)
            return found.columns
        return []

    def __iter__(self) -> Iterator[Fold]:
        """A fold's rows are copied only when its turn comes."""
        for train, test in self.splits:
            yield Fold(self.whole.take(train), self.whole.take(test), self.classes)


class _NativeRows:
    """Gives a frame's rows for other libraries. They are made at the first call, as most comparisons need none."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    @cached_property
    def _rows(self) -> Rows:
        return self._frame.content.tocsr() if self._frame.is_sparse else as_native(self._frame)

    def __call__(self) -> Rows:
        return self._rows


def _in_memory(X: Rows, arguments: dict[str, Any], kinds: Mapping[str, Any]) -> Rows:
    """Read files or a Dask data frame into memory. Arguments that are Dask series become names."""
    if not is_out_of_core(X):
        return X
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.batch.training import read_frame

    X, named = with_series_as_columns(X, arguments)
    arguments.update(named)
    return read_frame(X, ColumnRequest.of(named, schema_options=lambda *_: kinds, requires_memory="Cross-validation"))


def _stratified(truth: Integers, classes: Array, n_folds: int, seed: int) -> list[Split]:
    sizes = np.bincount(truth)
    if sizes.max() < n_folds:
        raise DataError(f"No class has as many rows as the {n_folds} folds. Use fewer folds, or more rows.")
    if (sizes < n_folds).any():
        message = f"Class(es) {listing(classes[sizes < n_folds].tolist())} have fewer rows than the {n_folds} folds."
        warnings.warn(message, DataWarning, stacklevel=4)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn would say the same, without the names
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth))


def _by_group(groups: Values, truth: Integers, n_folds: int, seed: int) -> list[Split]:
    factors = factorize(groups)
    distinct, indices = factors.distinct, factors.indices
    # In an order of their own, so that the folds do not depend on how a library happens to number them.
    keys = np.unique(np.array(list(map(repr, distinct)), object), return_inverse=True)[1][indices]
    if None in distinct and (gaps := np.flatnonzero(indices == distinct.index(None))).size:
        raise DataError("This row has no group. Give it one, or drop it.", row=int(gaps[0]))
    if (n_groups := len(np.unique(keys))) < n_folds:
        raise DataError(f"There are {n_groups} group(s), which cannot fill {n_folds} folds. Use fewer folds.")
    if n_groups <= MAX_BALANCED_GROUPS and np.bincount(truth).max() >= n_folds:
        with warnings.catch_warnings(action="ignore"):
            splits = list(StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))
        if all(len(test) for _, test in splits):
            return splits
    return list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))


def _by_time(times: Values, n_folds: int) -> list[Split]:
    """Each fold learns from all the periods before its own. Rows of one time are never parted."""
    kind = ColumnType.NUMBER if infer_type(times, "time", NO_OPTIONS).type is ColumnType.NUMBER else ColumnType.DATE
    moments = as_days(convert(times, Column("time", kind))[0])
    for row in np.flatnonzero(np.isnan(moments))[:1]:
        raise DataError("This row has no time. Give it one, or drop it.", row=int(row))
    _, ranks, sizes = np.unique(moments, return_inverse=True, return_counts=True)
    if len(sizes) <= n_folds:
        raise DataError(f"There are {len(sizes)} distinct time(s), but {n_folds} folds need one more than that.")
    starts = [0]
    for i in range(1, n_folds + 1):
        even = int(np.searchsorted(sizes.cumsum(), i * len(moments) / (n_folds + 1))) + 1
        starts.append(min(max(even, starts[-1] + 1), len(sizes) - 1 - n_folds + i))
    periods = np.searchsorted(starts, ranks, side="right") - 1
    return [(np.flatnonzero(periods < i), np.flatnonzero(periods == i)) for i in range(1, n_folds + 1)]
