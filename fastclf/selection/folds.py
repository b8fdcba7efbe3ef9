"""Split labelled rows into those to learn from and those to hold out."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from fastclf.arrays import Array, Floats, Integers, Rows
from fastclf.data.frames import Frame, without_column
from fastclf.data.labels import as_vector, encode_labels, row_weights
from fastclf.data.values import Kind, Values, as_numbers, factorize, kind_of
from fastclf.errors import DataError, DataWarning, ParameterError, listing
from fastclf.estimators.base import users_rows
from fastclf.limits import refuse_many_classes
from fastclf.models.inspection import inspect
from fastclf.parameters import count

MOST_BALANCED_GROUPS = 2_000
"""Balancing the classes group by group is slow, and among more groups than this chance does as well."""

Split = tuple[Integers, Integers]


class Part(NamedTuple):
    """Some of the rows, as they were given."""

    X: Rows
    y: Values
    truth: Integers
    """Each label's index among all the classes."""
    weights: Floats | None
    rows: Integers | None = None
    """Where these are among all."""

    def take(self, rows: Integers) -> "Part":
        weights = None if self.weights is None else self.weights[rows]
        # scikit-learn indexes a PyArrow table only from version 1.7 on.
        X = self.X.take(rows) if nw.dependencies.is_pyarrow_table(self.X) else _safe_indexing(self.X, rows)
        return Part(X, self.y[rows], self.truth[rows], weights, rows)

    def fit(self, estimator: Any) -> Any:
        y = self.y.to_native() if isinstance(self.y, nw.Series) else self.y
        with users_rows(self.rows):
            return estimator.fit(self.X, y, **({} if self.weights is None else {"sample_weight": self.weights}))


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

    @classmethod
    def of(cls, X: Rows, y: Any, sample_weight: Any, folds: Any, groups: Any, time: Any, seed: int) -> Self:
        """With the arguments of `compare`."""
        frame = Frame.of(X)
        X = frame.content.tocsr() if frame.is_sparse else X if frame.names else frame.content
        X = X.collect() if nw.dependencies.is_polars_lazyframe(X) else X
        if groups is not None and time is not None:
            raise ParameterError("Folds go by groups or by time, but not by both.")
        X, labels = _column(X, y, "y", keeps_name=True)
        X, keys = _column(X, time, "time") if groups is None else _column(X, groups, "groups")
        classes, truth = encode_labels(as_vector(labels, "y", len(frame)))
        refuse_many_classes(len(classes), "y")
        if len(classes) < 2:
            raise DataError("y has fewer than two classes, so there is nothing to choose between.")
        if time is not None and not isinstance(folds, Integral):
            raise ParameterError("With time, folds is a number. A splitter would take the rows in their given order.")
        if isinstance(folds, list | tuple | Iterator):
            splits = [(np.asarray(train), np.asarray(test)) for train, test in folds]
            description = f"{len(splits)} given folds"
        elif hasattr(folds, "split"):
            splits, description = list(folds.split(X, truth, keys)), type(folds).__name__
        else:
            n_folds, seed = count("folds", folds, least=2), count("seed", seed, least=0)
            if time is not None:
                splits, kind = _by_time(keys, n_folds), "folds by time"
            elif groups is not None:
                splits, kind = _by_group(keys, truth, n_folds, seed), "folds by group"
            else:
                splits, kind = _stratified(truth, classes, n_folds, seed), "stratified folds"
            description = f"{n_folds} {kind}"
        whole = Part(X, _indexable(labels), truth, row_weights(sample_weight, len(truth)))
        return cls(whole, classes, splits, description)

    def warn_of_suspects(self, kinds: Mapping[str, Any]) -> None:
        """Of columns that would make every model look better than it is."""
        with suppress(DataError):  # each model will say what it cannot read
            for message in inspect(self.whole.X, self.whole.truth, **kinds).warnings:
                warnings.warn(message, DataWarning, stacklevel=3)

    def __iter__(self) -> Iterator[Fold]:
        """A fold's rows are copied only when its turn comes."""
        for train, test in self.splits:
            yield Fold(self.whole.take(train), self.whole.take(test), self.classes)


def _indexable(y: Any) -> Any:
    """A series keeps its name, which a model file records."""
    is_series = nw.dependencies.is_into_series(y) and not isinstance(y, np.ndarray)
    return nw.from_native(y, series_only=True) if is_series else as_vector(y, "y")


def _column(X: Rows, given: Any, argument: str, keeps_name: bool = False) -> tuple[Rows, Any]:
    """The table without a column that is named, and that column; or else both as they were given."""
    X, given = without_column(X, given, argument)
    return X, given if given is None or keeps_name else as_vector(given, argument, np.shape(X)[0])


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
    if n_groups <= MOST_BALANCED_GROUPS and np.bincount(truth).max() >= n_folds:
        with warnings.catch_warnings(action="ignore"):
            splits = list(StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))
        if all(len(test) for _, test in splits):
            return splits
    return list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(truth, truth, keys))


def _by_time(times: Values, n_folds: int) -> list[Split]:
    """Each fold learns from all the periods before its own. Rows of one time are never parted."""
    kind = kind_of(times, "time")
    moments = as_numbers(times, "time", Kind.NUMBER if kind is Kind.NUMBER else Kind.DATE)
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
