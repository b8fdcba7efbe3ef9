"""Strips: a few rows at a time, standardised to float64 in the cache, and the arithmetic on them.

A *strip* is ``strip[row, column]``. Its transpose, with rows in the lanes, is a *panel*. Both are padded
to whole tiles. Kernels make them as they go, so a table is never copied, whatever its type.
"""

from typing import Any, NamedTuple

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import inline
from fastclf.kernels.simd import (
    LANES,
    TALL,
    at,
    block,
    by_lane,
    by_row,
    corner,
    exp,
    filled,
    larger,
    log1p,
    prefetch,
    round_up,
    smaller,
    store,
    transpose,
    where,
    widened,
)

FARTHEST = 1e100
"""A standardised number is clipped here, so that no score of a finite row can overflow."""

AHEAD = 512
"""Numbers between asking memory for a part of the table and needing it."""

RAW, PROBABILITIES, LOG_PROBABILITIES = range(3)


class Scaling(NamedTuple):
    """z = (x - centre) * factor, or the fill where x is missing."""

    centres: Floats
    factors: Floats
    fills: Floats


def strip_height(width: int) -> int:
    """As many rows as leave a strip and its panel in the first-level cache, within reason."""
    return round_up(min(256, max(16, 1024 // width)), 16)


@inline
def standardise(row: Floats, scaling: Scaling, out: Floats) -> None:
    """Write one row of a strip. Columns past the row's end read as 0."""
    for j in range(0, len(scaling.centres), LANES):
        prefetch(at(row, j + AHEAD))
        prefetch(at(row, j + AHEAD + LANES // 2))
        x = widened(at(row, j), len(row) - j)
        z = (x - by_lane(at(scaling.centres, j))) * by_lane(at(scaling.factors, j))
        z = smaller(larger(z, -FARTHEST), FARTHEST)
        store(at(out, j), where(x == x, z, by_lane(at(scaling.fills, j))))


@inline
def to_panel(strip: Floats, panel: Floats, n_rows: int) -> None:
    for i in range(0, n_rows, LANES):
        for j in range(0, len(panel), LANES):
            transpose(corner(panel, j, i), corner(strip, i, j))


@inline
def add_products(out: Floats, left: Floats, right: Floats, depth: int, row: int, n_columns: int) -> None:
    """``out[r, c] += left[:depth, r] @ right[:depth, c]`` for TALL values of r from `row` on."""
    for c in range(0, n_columns, LANES):
        total = block(corner(out, row, c), TALL)
        for t in range(depth):
            total += by_lane(at(right[t], c)) * by_row(at(left[t], row), TALL)
        store(corner(out, row, c), total)


@inline
def multiply(out: Floats, left: Floats, right: Floats, depth: int, n_rows: int, n_columns: int) -> None:
    """``out += left[:depth].T @ right[:depth]``, with `n_rows` rounded up to TALL."""
    for row in range(0, n_rows, TALL):
        add_products(out, left, right, depth, row, n_columns)


@inline
def multiply_vector(out: Floats, left: Floats, right: Floats, depth: int) -> None:
    """``out += left[:depth] @ right[:depth]``"""
    for c in range(0, len(out), LANES):
        even, odd = by_lane(at(out, c)), filled(0.0)  # one sum would wait on its own last step
        for t in range(0, depth - 1, 2):
            even += by_lane(at(right[t], c)) * left[t]
            odd += by_lane(at(right[t + 1], c)) * left[t + 1]
        if depth % 2:
            even += by_lane(at(right[depth - 1], c)) * left[depth - 1]
        store(at(out, c), even + odd)


@inline
def highest(scores: Floats, n_classes: int, i: int) -> Any:
    """The top score of each of the rows from i on, in ``scores[class, row]``."""
    top = by_lane(at(scores[0], i))
    for k in range(1, n_classes):
        top = larger(by_lane(at(scores[k], i)), top)
    return top


@inline
def write_scores(scores: Floats, n_rows: int, form: int, temperature: float, out: Floats, first: int) -> None:
    """``out[first + row] = scores[:, row]``: as they are, or through a softmax, or as its logarithm."""
    n_classes = out.shape[1]
    for i in range(0, 0 if form == RAW else n_rows, LANES):
        top = highest(scores, n_classes, i)
        others, ties = filled(0.0), filled(-1.0)  # the top's own 1 is kept apart, or it would swamp the rest
        for k in range(n_classes):
            gap = (by_lane(at(scores[k], i)) - top) / temperature
            power = exp(gap)
            others, ties = others + where(gap == 0.0, 0.0, power), ties + where(gap == 0.0, 1.0, 0.0)
            store(at(scores[k], i), power if form == PROBABILITIES else gap)
        others += ties
        total = 1.0 + others if form == PROBABILITIES else log1p(others)
        for k in range(n_classes):
            score = by_lane(at(scores[k], i))
            store(at(scores[k], i), score / total if form == PROBABILITIES else score - total)
    for i in range(n_rows):
        for k in range(n_classes):
            out[first + i, k] = scores[k, i]
