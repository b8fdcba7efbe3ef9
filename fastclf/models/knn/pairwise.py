"""The whole matrix of distances between two tables."""

from collections import Counter
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Rows
from fastclf.data.frames import Frame
from fastclf.data.schema import Schema
from fastclf.kernels.knn.distance import all_distances
from fastclf.kernels.threads import blocks, limit_threads, map_blocks
from fastclf.models.knn.metric import (
    column_weights,
    kernel_metric,
    learn_columns,
    metric_name,
    schema_options,
    settle_name,
)

STRIP_ROWS = 512
"""Rows of Y measured together: their three running sums stay in the first-level cache."""


def pairwise_distances(
    X: Rows,
    Y: Rows = None,
    metric: str = "auto",
    *,
    feature_weights: Any = None,
    scale: bool | str = "auto",
    categorical_features: Any = None,
    n_jobs: int | None = None,
) -> Floats:
    """The distance from each row of X to each row of Y, in float64.

    Y plays the part of the training rows: column kinds, ranges, means and deviations come from it,
    so the distances are those of `KNeighborsClassifier` fitted on Y.

    Parameters
    ----------
    X, Y : array or table
        Y is X if it is not given.
    metric, feature_weights, scale, categorical_features, n_jobs
        As in `KNeighborsClassifier`.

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
        frame, name = Frame.of(X if Y is None else Y), metric_name(metric)
        weights = column_weights(frame, feature_weights)
        schema, reference = Schema.learn(frame, categorical_features, **schema_options(frame, name, weights))
        table = reference if Y is None else schema.encode(X, Counter(), "Y")  # a new category is a mismatch
        name = settle_name(name, schema)
        measure = kernel_metric(name, *learn_columns(name, schema, reference.moments(), weights, scale))
        strips = [
            (strip, reference.numbers[strip].T.astype(np.float64, order="C"), reference.codes[strip].T.copy())
            for strip in blocks(len(reference), STRIP_ROWS)
        ]
        distances = np.empty((len(table), len(reference)))

        def fill(rows: slice) -> None:
            numbers = table.numbers[rows].astype(np.float64)
            for strip, columns, code_columns in strips:
                sums = np.empty((3, strip.stop - strip.start))
                all_distances(
                    measure, numbers, table.codes[rows], columns, code_columns, sums, strip.start, distances[rows]
                )

        map_blocks(fill, len(table), len(reference) * schema.width // 16)
        return distances
