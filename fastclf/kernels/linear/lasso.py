"""Coordinate descent on a quadratic with an L1 penalty, given its Hessian or the columns of a design matrix."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.by_columns import Csc


@inline
def _soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@kernel
def coordinate_descent(hessian: Floats, lasso: Floats, coefs: Floats, gradient: Floats, sweeps: int) -> float:
    """Minimise over each coefficient in turn, updating `coefs` and the quadratic's `gradient` in place.

    `lasso` is each coefficient's L1 strength, and `sweeps` the number of passes over the coefficients.
    Return Σ hessian[j, j] · change². The objective fell by at least half of that.
    """
    gain = 0.0
    for _ in range(sweeps):
        for j in range(len(coefs)):
            best = _soft_threshold(coefs[j] * hessian[j, j] - gradient[j], lasso[j]) / hessian[j, j]
            change = best - coefs[j]
            coefs[j] = best
            if change != 0:
                gain += hessian[j, j] * change * change
                for i in range(len(coefs)):
                    gradient[i] += change * hessian[j, i]
    return gain


class Coordinates(NamedTuple):
    """The coefficients that may move. Each array has an element for each of them."""

    terms: Integers
    """Its column of the design matrix."""
    scores: Integers
    """Its class under softmax, and otherwise 0."""
    start: Floats
    """Its value at the point where the quadratic was taken."""
    gradient: Floats
    """The quadratic's gradient at that point."""
    diagonal: Floats
    damping: Floats
    """The part of `diagonal` that does not come from the rows, such as an L2 penalty."""
    lasso: Floats


class Quadratic(NamedTuple):
    """A design matrix, the second derivatives of its rows' losses, and the effect of the moves so far."""

    matrix: Csc
    weights: Floats
    """``weights[score, row]``: the row's weight, times its probability of that class under softmax."""
    probabilities: Floats
    weighted_changes: Floats
    """The change in each score of each row, times `weights`."""
    mean_changes: Floats
    """Under softmax, each row's changes averaged by its probabilities."""

    @classmethod
    def of(cls, matrix: Csc, row_weights: Floats, probabilities: Floats | None) -> "Quadratic":
        if probabilities is None:
            weights, probabilities = row_weights[None].copy(), np.empty((0, 0), row_weights.dtype)
        else:
            probabilities = probabilities.copy()
            weights = row_weights * probabilities
        return cls(matrix, weights, probabilities, np.zeros(weights.shape), np.zeros(len(row_weights)))


@inline
def _column_dot(quadratic: Quadratic, entries: range, by_row: Floats) -> float:
    # Two sums let additions overlap. With one, each addition would wait for the one before.
    values, rows = quadratic.matrix.values, quadratic.matrix.rows
    even = odd = 0.0
    for entry in range(entries.start, entries.stop - 1, 2):
        even += values[entry] * by_row[rows[entry]]
        odd += values[entry + 1] * by_row[rows[entry + 1]]
    if (entries.stop - entries.start) % 2:
        even += values[entries.stop - 1] * by_row[rows[entries.stop - 1]]
    return even + odd


@kernel
def sparse_sweep(quadratic: Quadratic, coordinates: Coordinates, order: Integers, coefs: Floats) -> float:
    """Minimise over the coordinates in `order`, one at a time, updating `coefs` and the quadratic in place.

    Return Σ diagonal · change². The objective fell by at least half of that.
    """
    values, rows, means = quadratic.matrix.values, quadratic.matrix.rows, quadratic.mean_changes
    column_starts = quadratic.matrix.column_starts
    is_softmax = len(quadratic.probabilities) > 0
    gain = 0.0
    for c in order:
        term, score = coordinates.terms[c], coordinates.scores[c]
        entries = range(column_starts[term], column_starts[term + 1])
        weights, changes = quadratic.weights[score], quadratic.weighted_changes[score]
        gradient = coordinates.gradient[c] + coordinates.damping[c] * (coefs[c] - coordinates.start[c])
        gradient += _column_dot(quadratic, entries, changes)
        if is_softmax:
            for entry in entries:
                gradient -= values[entry] * weights[rows[entry]] * means[rows[entry]]

        diagonal = coordinates.diagonal[c]
        best = _soft_threshold(coefs[c] * diagonal - gradient, coordinates.lasso[c]) / diagonal
        change = best - coefs[c]
        coefs[c] = best
        if change != 0:
            gain += diagonal * change * change
            for entry in entries:
                changes[rows[entry]] += change * values[entry] * weights[rows[entry]]
            if is_softmax:
                for entry in entries:
                    means[rows[entry]] += change * values[entry] * quadratic.probabilities[score, rows[entry]]
    return gain
