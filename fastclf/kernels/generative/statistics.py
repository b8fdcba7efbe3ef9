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
from fastclf.kernels.linear.gram import HELD_ROWS, Held, gram_work, padded_side, release, take
from fastclf.kernels.simd import LANES, aligned_zeros, at, by_lane, prefetch, round_up, store, where, widened
from fastclf.kernels.strips import AHEAD, Scaling
from fastclf.kernels.threads import sum_blocks

EXAMPLES = 5
"""Rows of a class whose median is its shift: enough that an outlier or two cannot spoil it."""

LOOK_AHEAD = 6
"""Rows between asking memory for one and needing it."""


def class_shifts(numbers: Floats, labels: Integers, n_classes: int, means: Floats) -> Floats:
    """``shifts[class, column]``: one of the class's own values or, where it has none, the column's mean."""
    examples = np.full((n_classes, numbers.shape[1], EXAMPLES), np.nan)
    counts = np.zeros(examples.shape[:2], np.int64)
    _first_values(numbers, labels, examples, counts, np.full(n_classes, examples[0].size))
    middles = np.take_along_axis(np.sort(examples), counts[..., None] // 2, axis=2)[..., 0]
    return np.where(counts > 0, middles, means)


@kernel
def _first_values(numbers: Floats, labels: Integers, examples: Floats, counts: Integers, wanted: Integers) -> None:
    in_all = examples.size
    for i in range(len(labels)):
        k = labels[i]
        for j in range(numbers.shape[1] if wanted[k] else 0):
            if counts[k, j] < EXAMPLES and numbers[i, j] == numbers[i, j]:
                examples[k, j, counts[k, j]] = numbers[i, j]
                counts[k, j] += 1
                wanted[k], in_all = wanted[k] - 1, in_all - 1
        if not in_all:
            return


def column_sums(numbers: Floats, labels: Integers, weights: Floats | None, shifts: Floats) -> Floats:
    """``sums[power, class, column]``: Σ weight · (x - shift)^power over the values present, for powers 0 to 2."""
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
        own, weight = sums[labels[i]], weights[i] if len(weights) else 1.0
        for j in range(0, width, LANES):
            prefetch(at(numbers[i], j + AHEAD))
            prefetch(at(numbers[i], j + AHEAD + LANES // 2))
            x = widened(at(numbers[i], j), width - j)
            gap = where(x == x, x - by_lane(at(shifts[labels[i]], j)), 0.0)
            store(at(own[0], j), by_lane(at(own[0], j)) + where(x == x, weight, 0.0))
            store(at(own[1], j), by_lane(at(own[1], j)) + gap * weight)
            store(at(own[2], j), by_lane(at(own[2], j)) + gap * weight * gap)


def term_totals(
    part: Sparse | Levels, n_terms: int, labels: Integers, n_classes: int, weights: Floats | None
) -> Floats:
    """``totals[class, term]``: Σ weight · value, over sparse columns or category codes."""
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
        own, weight = totals[labels[i]], weights[i] if len(weights) else 1.0
        start, stop = part.span(first + i)
        for place in range(start, stop):
            term, value = part.entry(first + i, place)
            own[term] += weight * value


def cross_products(
    design: Design, labels: Integers, weights: Floats | None, shifts: Floats, means: Floats, pooled: bool
) -> tuple[Floats, Floats]:
    """``sums[class, term]`` and ``products[class, term, term]``, weighted; `pooled` adds up the classes' products.

    A number's term is here x - shift, in which a gap is the column's mean. The constant's sum is the class's
    weight, and its products are left 0.
    """
    (n_classes, width), size = shifts.shape, design.n_terms
    centres, factors, fills = aligned_zeros(3, n_classes, design.width)
    factors[:] = design.scaling.factors  # powers of two, which keep the kernel's numbers in its range
    centres[:, :width], centres[:, width], fills[:, :width] = shifts, -1, (means - shifts) * factors[:, :width]
    units = np.pad(1 / factors[0, :width], (0, size - width), constant_values=1)
    side = padded_side(design, size)
    shape = 1 if pooled else n_classes, side, side

    def add_up(rows: slice) -> tuple[Floats, Floats]:
        sums, products = np.zeros((n_classes, size)), aligned_zeros(*shape)
        order = np.argsort(labels[rows].astype(np.min_scalar_type(n_classes)), kind="stable")
        own = rows.start, order, labels[rows], block_weights(weights, rows)
        _cross_products(design, Scaling(centres, factors, fills), *own, Held.of(design), sums, products)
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
    held: Held,
    sums: Floats,
    products: Floats,
) -> None:
    numbers32, numbers64 = design.numbers32, design.numbers64
    constant = numbers32.shape[1] + numbers64.shape[1]
    n_held = 0
    for place in range(len(order)):
        coming = first + order[min(place + LOOK_AHEAD, len(order) - 1)]
        for j in range(0, numbers32.shape[1], 8):
            prefetch(at(numbers32[coming], j))
        for j in range(0, numbers64.shape[1], 8):
            prefetch(at(numbers64[coming], j))
        i, k = order[place], labels[order[place]]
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
        own = products[min(k, len(products) - 1)]
        take(shifted, first + i, weights[i] if len(weights) else 1.0, design.n_terms, held, n_held, own, sums[k])
        n_held += 1
        is_last = place == len(order) - 1 or labels[order[place + 1]] != k
        if is_last or n_held == HELD_ROWS:
            release(held, n_held, constant + 1, own)
            n_held = 0
        for term in range(design.n_terms if is_last else 0):  # a product with the constant is a sum
            row, column = max(term, constant), min(term, constant)
            sums[k, term], own[row, column] = own[row, column], 0.0
