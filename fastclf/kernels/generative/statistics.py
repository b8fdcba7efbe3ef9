"""Sums over each class's rows, in one pass.

Squares are summed around a *shift* near the class's mean, and moved to the mean afterwards. So they lose
nothing however far the class lies from the origin or from the other classes, and a column that is
constant in a class gets exactly 0.
"""

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.columns import block_weights
from fastclf.kernels.compiler import kernel
from fastclf.kernels.linear.design import Design, Levels, Sparse
from fastclf.kernels.linear.gram import BUFFER_ROWS, RowBuffer, gram_work, padded_side, release, take
from fastclf.kernels.simd import (
    LANES,
    aligned_zeros,
    load_float64,
    load_row,
    pointer_to,
    prefetch,
    round_up,
    store,
    where,
)
from fastclf.kernels.strips import PREFETCH_DISTANCE, Scaling
from fastclf.kernels.threads import sum_blocks

SHIFT_SAMPLE = 5
"""A class's shift is the median of this many of its values: enough that an outlier or two cannot spoil it."""

LOOK_AHEAD = 6
"""How many rows ahead a row is prefetched."""


def class_shifts(numbers: Floats, labels: Integers, n_classes: int, means: Floats) -> Floats:
    """Return ``shifts[class, column]``: one of the class's own values or, where it has none, the column's mean."""
    samples = np.full((n_classes, numbers.shape[1], SHIFT_SAMPLE), np.nan)
    counts = np.zeros(samples.shape[:2], np.int64)
    _first_values(numbers, labels, samples, counts, np.full(n_classes, samples[0].size))
    medians = np.take_along_axis(np.sort(samples), counts[..., None] // 2, axis=2)[..., 0]
    return np.where(counts > 0, medians, means)


@kernel
def _first_values(numbers: Floats, labels: Integers, samples: Floats, counts: Integers, wanted: Integers) -> None:
    """Collect the first SHIFT_SAMPLE non-missing values of each class and column.

    `wanted[class]` counts down the values that the class still lacks.
    """
    n_wanted = samples.size
    for i in range(len(labels)):
        k = labels[i]
        for j in range(numbers.shape[1] if wanted[k] else 0):
            if counts[k, j] < SHIFT_SAMPLE and numbers[i, j] == numbers[i, j]:
                samples[k, j, counts[k, j]] = numbers[i, j]
                counts[k, j] += 1
                wanted[k] -= 1
                n_wanted -= 1
        if not n_wanted:
            return


def column_sums(numbers: Floats, labels: Integers, weights: Floats | None, shifts: Floats) -> Floats:
    """Return ``sums[power, class, column]``: Σ weight · (x - shift)^power over non-missing x, for powers 0 to 2."""
    n_classes, width = shifts.shape
    padded = aligned_zeros(n_classes, round_up(width, LANES))
    padded[:, :width] = shifts

    def add_up(rows: slice) -> Floats:
        sums = aligned_zeros(n_classes, 3, padded.shape[1])
        _column_sums(numbers[rows], labels[rows], block_weights(weights, rows), padded, sums)
        return sums

    with np.errstate(over="ignore", invalid="ignore"):
        return sum_blocks(add_up, len(labels), 1 + padded.shape[1], 3 * padded.size).transpose(1, 0, 2)[..., :width]


@kernel
def _column_sums(numbers: Floats, labels: Integers, weights: Floats, shifts: Floats, sums: Floats) -> None:
    width = numbers.shape[1]
    for i in range(len(labels)):
        class_sums = sums[labels[i]]
        weight = weights[i] if len(weights) else 1.0
        for j in range(0, width, LANES):
            prefetch(pointer_to(numbers[i], j + PREFETCH_DISTANCE))
            prefetch(pointer_to(numbers[i], j + PREFETCH_DISTANCE + LANES // 2))
            x = load_float64(pointer_to(numbers[i], j), width - j)
            difference = where(x == x, x - load_row(pointer_to(shifts[labels[i]], j)), 0.0)
            store(pointer_to(class_sums[0], j), load_row(pointer_to(class_sums[0], j)) + where(x == x, weight, 0.0))
            store(pointer_to(class_sums[1], j), load_row(pointer_to(class_sums[1], j)) + difference * weight)
            store(
                pointer_to(class_sums[2], j), load_row(pointer_to(class_sums[2], j)) + difference * weight * difference
            )


def term_totals(
    part: Sparse | Levels, n_terms: int, labels: Integers, n_classes: int, weights: Floats | None
) -> Floats:
    """Return ``totals[class, term]``: Σ weight · value, where a term is a sparse column or a one-hot category code."""
    n_entries = part.codes.size if isinstance(part, Levels) else len(part.columns)

    def add_up(rows: slice) -> Floats:
        totals = np.zeros((n_classes, n_terms))
        _term_totals(part, rows.start, labels[rows], block_weights(weights, rows), totals)
        return totals

    if not n_entries:
        return np.zeros((n_classes, n_terms))
    with np.errstate(over="ignore"):
        return sum_blocks(add_up, len(labels), 2 * n_entries / len(labels), n_classes * n_terms)


@kernel
def _term_totals(part: Sparse | Levels, first: int, labels: Integers, weights: Floats, totals: Floats) -> None:
    for i in range(len(labels)):
        class_totals = totals[labels[i]]
        weight = weights[i] if len(weights) else 1.0
        start, stop = part.span(first + i)
        for index in range(start, stop):
            term, value = part.entry(first + i, index)
            class_totals[term] += weight * value


def cross_products(
    design: Design, labels: Integers, weights: Floats | None, shifts: Floats, means: Floats, pooled: bool
) -> tuple[Floats, Floats]:
    """Return the weighted ``sums[class, term]`` and ``products[class, term, term]`` of the design matrix.

    A term is a column of that matrix. A numeric column's term is here x - shift, with the column's mean for a missing
    x. The constant term's sum is the class's weight, and its products are left 0. If `pooled`, the classes' products
    are added up into one matrix.
    """
    n_classes, width = shifts.shape
    size = design.n_terms
    centres, factors, fills = aligned_zeros(3, n_classes, design.width)
    factors[:] = design.scaling.factors  # powers of two, which keep the kernel's numbers in its range
    centres[:, :width] = shifts
    centres[:, width] = -1
    fills[:, :width] = (means - shifts) * factors[:, :width]
    units = np.pad(1 / factors[0, :width], (0, size - width), constant_values=1)
    side = padded_side(design, size)
    shape = 1 if pooled else n_classes, side, side

    def add_up(rows: slice) -> tuple[Floats, Floats]:
        sums = np.zeros((n_classes, size))
        products = aligned_zeros(*shape)
        order = np.argsort(labels[rows].astype(np.min_scalar_type(n_classes)), kind="stable")
        block = rows.start, order, labels[rows], block_weights(weights, rows)
        _cross_products(design, Scaling(centres, factors, fills), *block, RowBuffer.of(design), sums, products)
        return sums, products

    def merge(totals: tuple[Floats, Floats], more: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return totals[0] + more[0], np.add(totals[1], more[1], out=totals[1])

    with np.errstate(over="ignore", invalid="ignore"):
        sums, products = sum_blocks(add_up, len(labels), gram_work(design, size), shape[0] * side * side, merge)
    products = products[:, :size, :size] * units * units[:, None]
    return sums * units, np.tril(products) + np.tril(products, -1).transpose(0, 2, 1)


@kernel
def _cross_products(
    design: Design,
    by_class: Scaling,
    first: int,
    order: Integers,
    labels: Integers,
    weights: Floats,
    held: RowBuffer,
    sums: Floats,
    products: Floats,
) -> None:
    numbers32, numbers64 = design.numbers32, design.numbers64
    constant = numbers32.shape[1] + numbers64.shape[1]
    n_held = 0
    for index in range(len(order)):
        upcoming = first + order[min(index + LOOK_AHEAD, len(order) - 1)]
        for j in range(0, numbers32.shape[1], 8):
            prefetch(pointer_to(numbers32[upcoming], j))
        for j in range(0, numbers64.shape[1], 8):
            prefetch(pointer_to(numbers64[upcoming], j))
        i = order[index]
        k = labels[i]
        scaling = Scaling(by_class.centres[k], by_class.factors[k], by_class.fills[k])
        shifted = Design(
            numbers32,
            numbers64,
            scaling,
            design.indicator_columns,
            design.sparse,
            design.levels,
            design.n_dense,
            design.n_terms,
        )
        class_products = products[min(k, len(products) - 1)]
        take(
            shifted,
            first + i,
            weights[i] if len(weights) else 1.0,
            design.n_terms,
            held,
            n_held,
            class_products,
            sums[k],
        )
        n_held += 1
        is_last = index == len(order) - 1 or labels[order[index + 1]] != k
        if is_last or n_held == BUFFER_ROWS:
            release(held, n_held, constant + 1, class_products)
            n_held = 0
        for term in range(design.n_terms if is_last else 0):  # a product with the constant is a sum
            row, column = max(term, constant), min(term, constant)
            sums[k, term] = class_products[row, column]
            class_products[row, column] = 0.0
