"""The distance between two rows, in float64. This is the definition that every search must equal."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import prefetch

LOOK_AHEAD = 8
"""How many rows ahead a row is prefetched, since the rows may be read in shuffled order."""


class Metric(NamedTuple):
    """A distance: weighted differences between numbers, plus weighted mismatches between category codes."""

    weights: Floats
    """The weight of each numeric column."""
    scales: Floats
    """The difference between two numbers is divided by their column's scale."""
    fills: Floats
    """The value that is imputed for a missing number, or NaN if missing numbers are skipped."""
    code_weights: Floats
    """The weight of each categorical column."""
    squared: bool
    """Whether to add up the squared differences and take the root (Euclidean distance)."""
    averaged: bool
    """Whether to skip the columns that either row lacks, and divide by the weight of the rest (Gower distance)."""
    missing_code: int
    """The category code of a missing value."""
    is_plain: bool
    """Whether the metric is Euclidean with every weight and scale 1."""


@inline
def _term(metric: Metric, j: int, a: float, b: float) -> float:
    """Return column j's contribution to the sum, or NaN if the column is skipped."""
    a = np.float64(a) if a == a else metric.fills[j]
    b = np.float64(b) if b == b else metric.fills[j]
    difference = abs(a - b) / metric.scales[j]
    return metric.weights[j] * difference * difference if metric.squared else metric.weights[j] * difference


@inline
def _finish(metric: Metric, total: float, shared_weight: float) -> float:
    """Turn the sum over the columns into a distance. `shared_weight` is the weight of the columns that were counted."""
    if metric.averaged:
        return total / shared_weight if shared_weight > 0 else np.inf
    return np.sqrt(total) if metric.squared else total


@inline
def distance(metric: Metric, a: Floats, a_codes: Integers, b: Floats, b_codes: Integers) -> float:
    """Return the distance between two rows. It is infinite if they have no column in common."""
    numeric_sum = mismatch_sum = shared_weight = 0.0
    if metric.is_plain:  # gives the same bits as below without the divisions, unless a value is missing
        for j in range(len(a)):
            numeric_sum += (a[j] - b[j]) * (a[j] - b[j])
        if numeric_sum == numeric_sum:
            return np.sqrt(numeric_sum)
        numeric_sum = 0.0
    for j in range(len(a)):
        term = _term(metric, j, a[j], b[j])
        if term == term:
            numeric_sum += term
            shared_weight += metric.weights[j]
    for j in range(len(a_codes)):
        if not (metric.averaged and metric.missing_code in (a_codes[j], b_codes[j])):
            mismatch_sum += metric.code_weights[j] * (a_codes[j] != b_codes[j])
            shared_weight += metric.code_weights[j]
    return _finish(metric, numeric_sum + mismatch_sum, shared_weight)


@kernel
def all_distances(
    metric: Metric,
    numbers: Floats,
    codes: Integers,
    columns: Floats,
    code_columns: Integers,
    sums: Floats,
    first: int,
    out: Floats,
) -> None:
    """Set ``out[i, first + r]`` to the `distance` from row i of one table to row r of another.

    The other table is given transposed, as `columns` and `code_columns`. Its rows are innermost so that the loops
    vectorise. Each sum still runs in the order of `distance`, and gives the same bits. `sums` is a scratch buffer of
    shape (3, rows of the other table).
    """
    numeric_sum, mismatch_sum, shared_weight = sums[0], sums[1], sums[2]
    for i in range(len(out)):
        for r in range(len(numeric_sum)):
            numeric_sum[r] = mismatch_sum[r] = shared_weight[r] = 0.0
        for j in range(len(columns)):
            number, weight = numbers[i, j], metric.weights[j]
            for r in range(len(numeric_sum)):
                term = _term(metric, j, number, columns[j, r])
                numeric_sum[r] += term if term == term else 0.0
                shared_weight[r] += weight if term == term else 0.0
        for j in range(len(code_columns)):
            code, weight = codes[i, j], metric.code_weights[j]
            if metric.averaged and code == metric.missing_code:
                continue
            for r in range(len(numeric_sum)):
                shared = (code_columns[j, r] != metric.missing_code) | (not metric.averaged)
                mismatch_sum[r] += weight if shared & (code != code_columns[j, r]) else 0.0
                shared_weight[r] += weight if shared else 0.0
        for r in range(len(numeric_sum)):
            out[i, first + r] = _finish(metric, numeric_sum[r] + mismatch_sum[r], shared_weight[r])


@kernel
def coordinates(
    numbers: Floats, rows: Integers, fills: Floats, centres: Floats, factors: Floats, bound: float, out: Floats
) -> None:
    """Set ``out[i] = (numbers[rows[i]] - centres) * factors``, with missing values filled in, clipped to ±bound."""
    for i in range(len(rows)):
        prefetch(numbers[rows[min(i + LOOK_AHEAD, len(rows) - 1)]])
        row = numbers[rows[i]]
        for j in range(len(row)):
            x = ((row[j] if row[j] == row[j] else fills[j]) - centres[j]) * factors[j]
            out[i, j] = bound if x > bound else -bound if x < -bound else x
