"""Inspect a table from any source."""

from typing import Any

import numpy as np

from fastclf.core.arrays import Integers, Rows
from fastclf.data.frames import is_dask
from fastclf.data.labels import as_vector, encode_labels
from fastclf.data.npy import mapped_if_npy
from fastclf.data.roles import split_columns
from fastclf.data.scan import is_file_source
from fastclf.data.schema import Schema
from fastclf.errors import DataError
from fastclf.models.base import NO_CLASSES, Dataset
from fastclf.models.inspection import Inspection, inspection
from fastclf.models.sources import Batch, InMemory


def inspect(X: Rows, y: Any = None, *, categorical_features: Any = None, text_features: Any = None) -> Inspection:
    """Show each column's type, missing values, levels and parse rules, as a fit would read them.

    Its `warnings` name any column that looks like an identifier or, given the labels `y`, like target leakage.

    Parameters
    ----------
    X : table
        A dense array, a data frame, a dict of columns, a Dask data frame, a path, or the result of ``fastclf.scan``.
    y : array-like or str, optional
        The class labels, or the name of their column in ``X``. With a file or a Dask data frame, it must be a name.
    categorical_features : list, optional
        The columns to treat as categories, given as names, positions or a boolean mask.
    text_features : list, optional
        The columns to treat as free text, given in the same ways.

    Returns
    -------
    Inspection
        The description of every column. Print it to see a table.

    Examples
    --------
    >>> inspect([[1.5, "red"], [None, "red"], [4, "blue"]])
    3 rows, 2 columns
    <BLANKLINE>
    column  type      missing  levels  values
    x0      number          1          1.5 to 4
    x1      category        0       2  "red" (2), "blue" (1)
    """
    options = {"categorical_features": categorical_features, "text_features": text_features}
    X = mapped_if_npy(X, y)
    if is_file_source(X) or is_dask(X):
        from fastclf.batch.column_roles import ColumnRequest
        from fastclf.batch.training import read_dataset

        return inspection(read_dataset(X, ColumnRequest.of({"y": y}, schema_options=lambda *_: options)))
    frame, given = split_columns(X, {"y": y})
    if frame.is_sparse:
        raise DataError("X is sparse, so it has only numbers and no missing values. There is nothing to inspect.")
    with frame.locating():
        schema, table = Schema.learn(frame, **options)
        labels: Integers
        if y is None:
            classes = NO_CLASSES
            labels = np.zeros(len(table), np.int32)
        else:
            classes, labels = encode_labels(as_vector(given["y"], "y", len(table)))
    return inspection(Dataset(schema, classes, InMemory([Batch(table, labels)])))
