"""The distance between two rows, in float64. This is the definition that every search must equal."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import prefetch

LOOK_AHEAD = 8
"""Rows between asking for a shuffled row and needing it."""


class Metric(NamedTuple):
    """Weighted gaps between numbers plus weighted mismatches between category codes."""

    weights: Floats
    scales: Floats
    """A gap between two numbers is divided by its column's scale."""
    fills: Floats
    """What stands in for a missing number."""
    code_weights: Floats
    squared: bool
    """Add up the squares of the gaps and take the root (Euclidean)."""
    averaged: bool
    """Skip what either row lacks, and divide by the weight of the rest (Gower)."""
    missing_code: int
    is_plain: bool
    """Euclidean, with every weight and scale 1."""


@inline
def _term(metric: Metric, j: int, a: float, b: float) -> float:
    """Column j's part of the sum; NaN if it is to be skipped."""
    a = np.float64(a) if a == a else metric.fills[j]
    b = np.float64(b) if b == b else metric.fills[j]
    gap = abs(a - b) / metric.scales[j]
    return metric.weights[j] * gap * gap if metric.squared else metric.weights[j] * gap


@inline
def _finish(metric: Metric, total: float, shared_weight: float) -> float:
    if metric.averaged:
        return total / shared_weight if shared_weight > 0 else np.inf
    return np.sqrt(total) if metric.squared else total


@inline
def distance(metric: Metric, a: Floats, a_codes: Integers, b: Floats, b_codes: Integers) -> float:
    """The distance between two rows; infinite if they have no column in common."""
    gaps = mismatches = shared_weight = 0.0
    if metric.is_plain:  # the same bits as below, without the divisions; unless there is a gap
        for j in range(len(a)):
            gaps += (a[j] - b[j]) * (a[j] - b[j])
        if gaps == gaps:
            return np.sqrt(gaps)
        gaps = 0.0
    for j in range(len(a)):
        term = _term(metric, j, a[j], b[j])
        if term == term:
            gaps += term
            shared_weight += metric.weights[j]
    for j in range(len(a_codes)):
        if not (metric.averaged and metric.missing_code in (a_codes[j], b_codes[j])):
            mismatches += metric.code_weights[j] * (a_codes[j] != b_codes[j])
            shared_weight += metric.code_weights[j]
    return _finish(metric, gaps + mismatches, shared_weight)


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
    """``out[i, first + r]`` = `distance` from row i to row r of another table, which is given transposed.

    The other table's rows are innermost so that the loops vectorise; each sum still runs in the
    order of `distance`, and gives the same bits. `sums` is scratch space, 3 by the other's rows.
    """
    gaps, mismatches, shared_weight = sums[0], sums[1], sums[2]
    for i in range(len(out)):
        for r in range(len(gaps)):
            gaps[r] = mismatches[r] = shared_weight[r] = 0.0
        for j in range(len(columns)):
            number, weight = numbers[i, j], metric.weights[j]
            for r in range(len(gaps)):
                term = _term(metric, j, number, columns[j, r])
                gaps[r] += term if term == term else 0.0
                shared_weight[r] += weight if term == term else 0.0
        for j in range(len(code_columns)):
            code, weight = codes[i, j], metric.code_weights[j]
            if metric.averaged and code == metric.missing_code:
                continue
            for r in range(len(gaps)):
                shared = (code_columns[j, r] != metric.missing_code) | (not metric.averaged)
                mismatches[r] += weight if shared & (code != code_columns[j, r]) else 0.0
                shared_weight[r] += weight if shared else 0.0
        for r in range(len(gaps)):
            out[i, first + r] = _finish(metric, gaps[r] + mismatches[r], shared_weight[r])


@kernel
def coordinates(
    numbers: Floats, rows: Integers, fills: Floats, centres: Floats, factors: Floats, bound: float, out: Floats
) -> None:
    """``out[i] = (numbers[rows[i]] - centres) * factors``, with gaps filled, clipped to the bound."""
    for i in range(len(rows)):
        prefetch(numbers[rows[min(i + LOOK_AHEAD, len(rows) - 1)]])
        row = numbers[rows[i]]
        for j in range(len(row)):
            x = ((row[j] if row[j] == row[j] else fills[j]) - centres[j]) * factors[j]
            out[i, j] = bound if x > bound else -bound if x < -bound else x
