"""Standardise a few rows of a table at a time into a float64 buffer in the cache, and compute on that buffer.

Such a buffer, ``strip[row, column]``, is a *strip*. Its transpose, in which each SIMD lane holds one row, is a *panel*.
Both are padded to whole SIMD tiles (see `fastclf.kernels.simd`). Kernels make them as they go, so a table is never
copied, whatever its dtype.
"""

from typing import Any, NamedTuple

from fastclf.core.arrays import Floats
from fastclf.kernels.compiler import inline
from fastclf.kernels.simd import (
    LANES,
    TALL_ROWS,
    block,
    corner,
    exp,
    full_row,
    load_broadcast,
    load_float64,
    load_row,
    log1p,
    maximum,
    minimum,
    pointer_to,
    prefetch,
    round_up,
    store,
    transpose,
    where,
)

MAX_STANDARDISED = 1e100
"""A standardised value is clipped to this magnitude, so that no score of a finite row can overflow."""

PREFETCH_DISTANCE = 512
"""How many values ahead to prefetch the table."""

RAW, PROBABILITIES, LOG_PROBABILITIES = range(3)
"""The forms in which `write_scores` can write scores."""


class Scaling(NamedTuple):
    """How to standardise each column: z = (x - centre) * factor, or z = fill where x is missing."""

    centres: Floats
    factors: Floats
    fills: Floats


def strip_height(width: int) -> int:
    """Return how many rows let a strip and its panel fit in the L1 cache: a multiple of 16, from 16 to 256."""
    return round_up(min(256, max(16, 1024 // width)), 16)


@inline
def standardise(row: Floats, scaling: Scaling, out: Floats) -> None:
    """Standardise one row of a table into one row of a strip. Columns past the row's end are read as 0."""
    for j in range(0, len(scaling.centres), LANES):
        prefetch(pointer_to(row, j + PREFETCH_DISTANCE))
        prefetch(pointer_to(row, j + PREFETCH_DISTANCE + LANES // 2))
        x = load_float64(pointer_to(row, j), len(row) - j)
        z = (x - load_row(pointer_to(scaling.centres, j))) * load_row(pointer_to(scaling.factors, j))
        z = minimum(maximum(z, -MAX_STANDARDISED), MAX_STANDARDISED)
        store(pointer_to(out, j), where(x == x, z, load_row(pointer_to(scaling.fills, j))))


@inline
def to_panel(strip: Floats, panel: Floats, n_rows: int) -> None:
    """Transpose the first `n_rows` rows of a strip, rounded up to a multiple of LANES, into a panel."""
    for i in range(0, n_rows, LANES):
        for j in range(0, len(panel), LANES):
            transpose(corner(panel, j, i), corner(strip, i, j))


@inline
def add_products(out: Floats, left: Floats, right: Floats, depth: int, row: int, n_columns: int) -> None:
    """Compute ``out[r, c] += left[:depth, r] @ right[:depth, c]``, for the TALL_ROWS values of r from `row` on."""
    for c in range(0, n_columns, LANES):
        total = block(corner(out, row, c), TALL_ROWS)
        for t in range(depth):
            total += load_row(pointer_to(right[t], c)) * load_broadcast(pointer_to(left[t], row), TALL_ROWS)
        store(corner(out, row, c), total)


@inline
def multiply(out: Floats, left: Floats, right: Floats, depth: int, n_rows: int, n_columns: int) -> None:
    """Compute ``out += left[:depth].T @ right[:depth]``, with `n_rows` rounded up to a multiple of TALL_ROWS."""
    for row in range(0, n_rows, TALL_ROWS):
        add_products(out, left, right, depth, row, n_columns)


@inline
def multiply_vector(out: Floats, left: Floats, right: Floats, depth: int) -> None:
    """Compute ``out += left[:depth] @ right[:depth]``, where `left` and `out` are vectors."""
    for c in range(0, len(out), LANES):
        # Two accumulators let additions overlap. With one, each addition would wait for the one before.
        even, odd = load_row(pointer_to(out, c)), full_row(0.0)
        for t in range(0, depth - 1, 2):
            even += load_row(pointer_to(right[t], c)) * left[t]
            odd += load_row(pointer_to(right[t + 1], c)) * left[t + 1]
        if depth % 2:
            even += load_row(pointer_to(right[depth - 1], c)) * left[depth - 1]
        store(pointer_to(out, c), even + odd)


@inline
def highest(scores: Floats, n_classes: int, i: int) -> Any:
    """Return the maximum over the classes of ``scores[class, row]``, for the LANES rows from i on."""
    top = load_row(pointer_to(scores[0], i))
    for k in range(1, n_classes):
        top = maximum(load_row(pointer_to(scores[k], i)), top)
    return top


@inline
def write_scores(scores: Floats, n_rows: int, form: int, temperature: float, out: Floats, first: int) -> None:
    """Copy ``scores[:, row]`` to ``out[first + row]``: raw, as a softmax or as a log-softmax, according to `form`.

    The last two divide the scores by `temperature` first, and overwrite `scores`.
    """
    n_classes = out.shape[1]
    for i in range(0, 0 if form == RAW else n_rows, LANES):
        top = highest(scores, n_classes, i)
        # The top score's term, exp(0) = 1, is left out of the sum, where it would round away the small terms.
        others = full_row(0.0)
        ties = full_row(-1.0)
        for k in range(n_classes):
            shifted = (load_row(pointer_to(scores[k], i)) - top) / temperature
            exp_shifted = exp(shifted)
            others = others + where(shifted == 0.0, 0.0, exp_shifted)
            ties = ties + where(shifted == 0.0, 1.0, 0.0)
            store(pointer_to(scores[k], i), exp_shifted if form == PROBABILITIES else shifted)
        others += ties
        total = 1.0 + others if form == PROBABILITIES else log1p(others)
        for k in range(n_classes):
            score = load_row(pointer_to(scores[k], i))
            store(pointer_to(scores[k], i), score / total if form == PROBABILITIES else score - total)
    for i in range(n_rows):
        for k in range(n_classes):
            out[first + i, k] = scores[k, i]
