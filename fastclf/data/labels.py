"""Validate and encode the values that accompany each row: its label or target, weight, offset and group."""

from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.column import Column
from fastclf.data.conversion import convert
from fastclf.data.spelling import Lookup
from fastclf.data.values import ColumnType, Factors, Values, example_rows, factorize, missing_rows, plain
from fastclf.errors import DataError, ParameterError, listing, quote


def as_vector(values: Any, argument: str, n_rows: int | None = None) -> Values:
    """Return one value per row, from a series, an array, a list or a one-column table. Errors name `argument`."""
    if isinstance(values, Factors):
        return values
    if not isinstance(values, np.ndarray) and (
        nw.dependencies.is_pyarrow_table(values) or nw.dependencies.is_into_dataframe(values)
    ):
        values = nw.from_native(values, eager_only=True).to_numpy()
    if not isinstance(values, np.ndarray) and nw.dependencies.is_into_series(values):
        vector = plain(nw.from_native(values, series_only=True))
    else:
        vector = np.asarray(values)
        if vector.dtype.kind == "U" and isinstance(values, list | tuple) and len(set(map(type, values))) > 1:
            vector = np.asarray(values, object)  # Otherwise a NaN among strings would become the string "nan".
        if vector.ndim == 2 and vector.shape[1] == 1:
            vector = vector[:, 0]
        if vector.ndim != 1:
            raise DataError(f"{argument} should be a 1d array, with one value per row; its shape is {vector.shape}.")
    if n_rows is not None and len(vector) != n_rows:
        raise DataError(f"{argument} has {len(vector):,} values for {n_rows:,} rows.")
    return vector


def encode_labels(y: Values, argument: str = "y") -> tuple[Array, Integers]:
    """Return the sorted classes, in the labels' own dtype, and each row's index among them."""
    factors = factorize(y)
    distinct, indices = factors.distinct, factors.indices
    rows = example_rows(indices, len(distinct))
    present = np.flatnonzero(rows >= 0)
    for i in present:
        value = distinct[i]
        if value is None or (isinstance(value, float) and not value.is_integer()):
            row = int(np.argmax(indices == i))
            if value is None:
                raise DataError(f"{argument} has no label here: the value is missing.", row=row)
            raise DataError(f"Unknown label type: {argument} holds the continuous value {value}, not a class.", row=row)
    if isinstance(y, np.ndarray):
        examples = y[rows[present]]
    else:
        examples = np.array([distinct[i] for i in present])
        if examples.dtype.kind == "U":
            examples = np.array([distinct[i] for i in present], object)
    if examples.dtype.kind == "O" and len({isinstance(label, str) for label in examples}) > 1:
        raise DataError(f"Unknown label type: {argument} mixes text and numbers ({listing(examples)}).")
    classes, ranks = np.unique(examples, return_inverse=True)
    rank_of = np.zeros(len(distinct), np.int32)
    rank_of[present] = ranks
    is_in_order = np.array_equal(present, ranks)
    return classes, indices.astype(np.int32) if is_in_order else rank_of[indices]


def recode_labels(y: Values, known: list[Any], argument: str) -> tuple[list[Any], Integers]:
    """Return the known labels followed by any new ones in `y`, and each row's index among them."""
    classes_in_y, indices = encode_labels(y, argument)
    lookup = Lookup(known)
    labels = list(known)
    new_indices = []
    for label in classes_in_y.tolist():
        if (index := lookup.find(label)) is None:
            index = len(labels)
            labels.append(label)
        new_indices.append(index)
    return labels, np.array(new_indices, np.int32)[indices]


def find_class(classes: Array | list[Any], label: object, argument: str) -> int:
    """Return the index of the class that `label` names. Errors name `argument`."""
    labels = classes if isinstance(classes, list) else classes.tolist()
    position = Lookup(labels).find(label) if isinstance(label, Hashable) else None
    if position is None:
        raise ParameterError(f"{argument} names {quote(label)}, but the classes are {listing(labels)}.")
    return position


def row_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return the sample weights, checked to be finite and non-negative, or None if there are none."""
    if sample_weight is None:
        return None
    weights = finite_numbers(sample_weight, "sample_weight", n_rows)
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise DataError(f"sample_weight is {weights[row]}, but must be 0 or more.", row=row)
    return weights


def finite_numbers(values: Any, argument: str, n_rows: int) -> Floats:
    """Return a finite float64 for each row. A single number is repeated for every row."""
    vector = np.full(n_rows, values) if np.isscalar(values) else as_vector(values, argument, n_rows)
    if isinstance(vector, np.ndarray) and vector.dtype.kind == "c":
        raise DataError(f"Complex data not supported: {argument} must hold real numbers.")
    try:
        numbers = np.array(convert(vector, Column(argument, ColumnType.NUMBER))[0], np.float64)
    except DataError as error:
        raise DataError(f"{argument} must hold numbers only: {error.problem}", row=error.row) from None
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise DataError(
            f"{argument} is {numbers[row]}, but must be a finite number: not missing, NaN or infinite.", row=row
        )
    return numbers


def row_offsets(offset: Any, n_rows: int) -> Floats | None:
    """Return the offsets with shape (n_scores, n_rows), or None if there are none.

    `offset` has one value per row, or is a table with one column for each of the model's linear scores.
    """
    if offset is None:
        return None
    columns = np.asarray(offset).T if len(np.shape(offset)) == 2 else [offset]
    return np.array([finite_numbers(column, "offset", n_rows) for column in columns])


def refuse_missing_group(groups: Values) -> None:
    if (is_missing := missing_rows(groups)).any():
        problem = "groups has no value here. Give every row a group, or drop such rows."
        raise DataError(problem, row=int(is_missing.argmax()))


def row_groups(groups: Any, n_rows: int) -> Integers | None:
    """Return a number from 0 up for each row's group, or None if there are no groups."""
    if groups is None:
        return None
    factors = factorize(as_vector(groups, "groups", n_rows))
    refuse_missing_group(factors)
    return factors.indices.astype(np.int32)


def class_weights(class_weight: Any, classes: Array, labels: Integers, weights: Floats | None) -> Floats:
    """Return the factor by which each class's row weights are multiplied. "balanced" equalises the class totals."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ParameterError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    lookup = Lookup(classes.tolist())
    named = {lookup.find(label) for label in class_weight}
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if not (isinstance(factor, int | float | np.number) and 0 <= factor < np.inf):
            raise ParameterError(f"class_weight gives {quote(label)} {factor!r}; use a finite number, 0 or more.")
        # A fold may lack a rare class, so an unknown label is allowed if every class has a weight.
        if lookup.find(label) is not None or len(named - {None}) < len(classes):
            factors[find_class(classes, label, "class_weight")] = factor
    return factors


def in_class_order(scores: Any, classes: list[Any]) -> Array:
    """Return a table of scores as an array with its columns in the order of the classes.

    Columns that are named after the classes are matched by name. Any others keep their order.
    """
    array = np.asarray(scores)
    names = list(getattr(scores, "columns", ()))
    if (
        len(names) != len(classes)
        or names == list(range(len(names)))
        or not all(isinstance(name, Hashable) for name in names)
    ):
        return array
    order: list[Any] = list(map(Lookup(names).find, classes))
    return array if None in order else array[:, order]


def is_one_hot(y: Any) -> bool:
    """Tell whether labels come as a matrix with a column for each class, and a single 1 in each row."""
    if np.shape(y)[1:] <= (1,):
        return False
    matrix = np.asarray(y)
    return matrix.ndim == 2 and bool(np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=1) == 1).all())
