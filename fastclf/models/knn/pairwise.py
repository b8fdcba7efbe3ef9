"""The whole matrix of distances between two tables."""

from collections import Counter
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Rows
from fastclf.data.frames import Frame
from fastclf.data.schema import Schema
from fastclf.errors import ParameterError
from fastclf.kernels.knn.distance import all_distances
from fastclf.kernels.threads import blocks, limit_threads, map_blocks
from fastclf.models.knn.settings import MetricSettings

STRIP_ROWS = 512
"""How many rows of Y are handled together, so that their three running sums stay in the L1 cache."""


def pairwise_distances(
    X: Rows,
    Y: Rows = None,
    metric: str = "auto",
    *,
    p: float = 2,
    feature_weights: Any = None,
    scale: bool | str = "auto",
    categorical_features: Any = None,
    n_jobs: int | None = None,
) -> Floats:
    """Compute the distance from each row of X to each row of Y, in float64.

    Y plays the part of the training rows: column types, ranges, means and standard deviations come from it,
    so the distances are those of `KNeighborsClassifier` fitted on Y.

    Parameters
    ----------
    X : array or table
        The rows to measure from.
    Y : array or table, optional
        The rows to measure to. By default, X.
    metric : str, default="auto"
        The distance: any of those that `KNeighborsClassifier` defines, except "precomputed".
    p : float, default=2
        The power of the "minkowski" metric.
    feature_weights : list or dict, optional
        A weight on each column's term of the distance: one for every column, or some by name or position.
    scale : bool or "auto", default="auto"
        Whether to divide each numeric column by its standard deviation. "auto" does so only for the "mixed" metric.
    categorical_features : list of names, positions or booleans, optional
        Columns to treat as categorical, besides those of strings, booleans or categoricals.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray of shape (rows of X, rows of Y)
        Under "gower", two rows with no column in common are infinitely far apart.

    Examples
    --------
    >>> pairwise_distances([[-30, "a"], [-10, "a"], [-25, "b"]], metric="gower")
    array([[0.   , 0.5  , 0.625],
           [0.5  , 0.   , 0.875],
           [0.625, 0.875, 0.   ]])
    """
    with limit_threads(n_jobs):
        frame = Frame.of(X if Y is None else Y)
        settings = MetricSettings.of(frame, metric, p, feature_weights, scale)
        if frame.is_sparse or settings.name == "precomputed":
            raise ParameterError(
                "pairwise_distances computes distances between dense rows. For sparse ones, use NearestNeighbors."
            )
        schema, reference = Schema.learn(frame, categorical_features, **settings.schema_options())
        table = reference if Y is None else schema.encode(X, Counter(), "Y")  # a new category is a mismatch
        formula = settings.learn(schema, reference.moments()).formula
        strips = [
            (strip, reference.numbers[strip].T.astype(np.float64, order="C"), reference.codes[strip].T.copy())
            for strip in blocks(len(reference), STRIP_ROWS)
        ]
        distances = np.empty((len(table), len(reference)))

        def fill(rows: slice) -> None:
            numbers = table[rows].numbers.astype(np.float64)
            for strip, columns, code_columns in strips:
                sums = np.empty((3, strip.stop - strip.start))
                all_distances(
                    formula,
                    numbers,
                    table.codes[rows],
                    columns,
                    code_columns,
                    sums,
                    strip.start,
                    distances[rows],
                )

        map_blocks(fill, len(table), len(reference) * len(schema.table_positions) // 16)
        return distances
