"""Gram matrices: the weighted cross-products of the terms, Σ h x x', from which every family's Hessian is made.

A *term* is a column of the design matrix (see `kernels.linear.design`). The dense terms of several rows are *held* in a
buffer and multiplied together. The products that involve sparse or one-hot terms are added row by row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.design import Design, Part, dense_terms
from fastclf.kernels.simd import LANES, TALL_ROWS, aligned_zeros, load_row, pointer_to, round_up, store
from fastclf.kernels.strips import add_products
from fastclf.kernels.threads import BLOCK_CELLS, blocks, parallel_map, sum_blocks, thread_count

SLACK = 8
"""The number of zeros after each held row, which a tall tile may read past the row's end."""

BUFFER_ROWS = 96
"""The number of rows that are multiplied at once: enough to pay for loading and storing the sums."""

WIDE = 320
"""From this many dense terms on, the held rows outgrow the cache, and BLAS multiplies them instead."""

WIDE_ROWS = 512
"""The number of rows that are held for BLAS."""

MAX_FLOAT32_WEIGHT = 1e15
"""With weights within this factor of 1, no sum of products leaves the range of float32."""

BAND = 192
"""The number of terms, or rows of the Gram matrix, in each call to BLAS."""


class Weighting(NamedTuple):
    """Several weights for each row of a block: ``h[m] = left[pairs[m, 0]] * right[pairs[m, 1]]``.

    Rows whose weight is below their threshold, ``floors[m] * floor_factors[row]``, are subsampled: whenever their
    weights add up to a threshold, one row is taken at that weight in place of them all. The sum is then a fair
    estimate. Floors of 0 make it exact, and then a weight may be negative.
    """

    left: Floats
    right: Floats
    pairs: Integers
    floors: Floats
    floor_factors: Floats


class RowBuffer(NamedTuple):
    """A buffer of rows that wait to be multiplied."""

    plain: Floats
    """Each row's dense terms."""
    weighted: Floats
    """Each row's dense terms, times its weight."""
    terms: Integers
    """The latest row's non-zero sparse and one-hot terms. `values` has their values."""
    values: Floats

    @classmethod
    def of(cls, design: Design, n_rows: int = BUFFER_ROWS) -> "RowBuffer":
        plain, weighted = aligned_zeros(2, n_rows, design.width + SLACK)
        return cls(plain, weighted, np.empty(design.n_terms, np.int64), np.empty(design.n_terms))


def padded_side(design: Design, size: int) -> int:
    """Return the side of a matrix that holds the products of `size` terms, and whatever tiles write beyond them."""
    return max(size, round_up(design.n_dense, TALL_ROWS), design.width)


def gram_work(design: Design, size: int) -> float:
    """Estimate the time that one row takes in one Gram matrix, in the units of `gradient.pass_work`."""
    entries = design.entries_per_row
    width = design.width
    work = 4 + width / 2 + entries + width * (width + 14) / 44
    return work + (entries * (width / 8 + entries / 3) if size > design.n_dense else 0)


def grams(
    design: Design, weigh: Callable[[slice], Weighting], count: int, size: int, row_work: float, is_crude: bool = False
) -> tuple[Floats, Floats]:
    """Return, for each of `count` weights, the Gram matrix of the first `size` terms and the sums of squares of all.

    `size` is the number of dense terms, or the number of all terms. Only lower triangles are filled. `weigh` gives
    the weights of a block of rows, and `row_work` is the estimated time for one row. If `is_crude`, a few digits
    suffice.
    """
    side = padded_side(design, size)
    is_wide = design.n_dense >= WIDE
    shape = count, side * side + max(design.n_terms, design.width)

    def split(packed: Floats) -> tuple[Floats, Floats]:
        return packed[: count * side**2].reshape(count, side, side), packed[count * side**2 :].reshape(count, -1)

    def add_up(rows: slice) -> Floats:
        packed = np.zeros(shape[0] * shape[1])
        weighting = weigh(rows)
        products, squares = split(packed)

        def add_for_weights(chosen: slice) -> None:
            subset = weighting._replace(pairs=weighting.pairs[chosen], floors=weighting.floors[chosen])
            held = RowBuffer.of(design, WIDE_ROWS if is_wide else BUFFER_ROWS)
            n_done = 0
            while n_done < rows.stop - rows.start:
                n_done, n_held = _add_up(
                    design, subset, rows.start, n_done, size, held, products[chosen], squares[chosen]
                )
                if n_held:
                    _release_wide(held, n_held, design.n_dense, products[chosen.start], is_crude)

        # Large results mean few blocks of rows. To keep every thread busy, a block is also split by its weights.
        is_split = thread_count() > 1 and (rows.stop - rows.start) * row_work > 2 * BLOCK_CELLS
        if is_wide:
            weights_per_task = 1
        elif is_split:
            weights_per_task = -(-count // (4 * thread_count()))
        else:
            weights_per_task = count
        parallel_map(add_for_weights, blocks(count, weights_per_task))
        return packed

    with np.errstate(over="ignore", invalid="ignore"):
        products, squares = split(sum_blocks(add_up, design.n_rows, row_work, shape[0] * shape[1]))
    products, squares = products[:, :size, :size], squares[:, : design.n_terms]
    squares[:, :size] = np.einsum("mjj->mj", products)
    return products, squares


def _release_wide(held: RowBuffer, n_held: int, n_dense: int, products: Floats, is_crude: bool) -> None:
    """Add the products among the held rows' dense terms with BLAS, one band of terms at a time."""
    weighted, plain = held.weighted[:n_held], held.plain[:n_held]
    # float32 is twice as fast. The terms lie within ±1, and the constant's column holds the weights.
    if is_crude and 1 / MAX_FLOAT32_WEIGHT < weighted[:, :n_dense].max() < MAX_FLOAT32_WEIGHT:
        weighted, plain = weighted.astype(np.float32), plain.astype(np.float32)

    @np.errstate(over="ignore", invalid="ignore")
    def add(band: slice) -> None:
        products[band, : band.stop] += weighted[:, band].T @ plain[:, : band.stop]

    parallel_map(add, blocks(n_dense, BAND)[::-1])


@kernel
def _add_up(
    design: Design,
    weighting: Weighting,
    start: int,
    n_done: int,
    size: int,
    held: RowBuffer,
    products: Floats,
    squares: Floats,
) -> tuple[int, int]:
    """Accumulate the products of a block's rows, skipping the first `n_done`.

    Return the number of rows that are now done, and the number that are left in `held` for `_release_wide`.
    """
    n_rows = len(weighting.floor_factors)
    n_dense = design.n_dense
    for m in range(len(weighting.pairs)):
        left, right = weighting.left[weighting.pairs[m, 0]], weighting.right[weighting.pairs[m, 1]]
        n_held = 0
        credit = 0.5  # the weight of the skipped rows, in thresholds; starting at a half rounds to the nearest
        for i in range(n_done, n_rows):
            weight = left[i] * right[i]
            threshold = weighting.floors[m] * weighting.floor_factors[i]
            if 0 <= weight < threshold:
                credit += weight / threshold
                weight = threshold if credit >= 1 else 0.0
                credit -= credit >= 1  # a comparison counts as 0 or 1
            if abs(weight) > 0:
                take(design, start + i, weight, size, held, n_held, products[m], squares[m])
                n_held += 1
            if n_held == len(held.plain) or (n_held and i == n_rows - 1):
                if len(held.plain) != BUFFER_ROWS:
                    return i + 1, n_held
                release(held, n_held, n_dense, products[m])
                n_held = 0
    return n_rows, 0


@inline
def release(held: RowBuffer, n_held: int, n_dense: int, products: Floats) -> None:
    """Add the products among the held rows' dense terms."""
    for row in range(0, n_dense, TALL_ROWS):
        add_products(products, held.weighted, held.plain, n_held, row, min(row + TALL_ROWS, n_dense))


@inline
def take(
    design: Design, row: int, weight: float, size: int, held: RowBuffer, slot: int, products: Floats, squares: Floats
) -> None:
    """Hold a row's dense terms for later, and add all of its other products now."""
    plain, weighted = held.plain[slot], held.weighted[slot]
    dense_terms(design, row, plain)
    for j in range(0, len(design.scaling.centres), LANES):
        store(pointer_to(weighted, j), load_row(pointer_to(plain, j)) * weight)
    n_listed = _add_entries(design.sparse, row, weight, size, held, slot, 0, products, squares)
    _add_entries(design.levels, row, weight, size, held, slot, n_listed, products, squares)


@inline
def _add_entries(
    part: Part,
    row: int,
    weight: float,
    size: int,
    held: RowBuffer,
    slot: int,
    count: int,
    products: Floats,
    squares: Floats,
) -> int:
    """Add the products of a row's entries in one part with its dense terms, its earlier entries and each other.

    `count` is the number of the row's entries that `held` lists already. Return the new count.
    """
    if part.is_empty():
        return count
    start, stop = part.span(row)
    weighted = held.weighted[slot]
    for index in range(start, stop):
        term, value = part.entry(row, index)
        if term >= size:
            squares[term] += weight * value * value
            continue
        gram_row = products[term]
        held.terms[count] = term
        held.values[count] = value
        count += 1
        for j in range(0, len(weighted) - SLACK, LANES):
            store(
                pointer_to(gram_row, j), load_row(pointer_to(gram_row, j)) + load_row(pointer_to(weighted, j)) * value
            )
        for b in range(count):
            gram_row[held.terms[b]] += weight * value * held.values[b]
    return count
