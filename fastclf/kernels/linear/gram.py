"""Weighted cross-products of the terms, Σ h x x', from which every family's Hessian is made."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.design import Design, Part, dense_terms
from fastclf.kernels.simd import LANES, TALL, aligned_zeros, at, by_lane, round_up, store
from fastclf.kernels.strips import add_products
from fastclf.kernels.threads import BLOCK_CELLS, blocks, parallel_map, sum_blocks, thread_count

SLACK = 8
"""Zeros after a held row, for a tall tile to run over."""

HELD_ROWS = 96
"""Rows multiplied at once: enough to pay for loading and storing the sums."""

WIDE, WIDE_ROWS, BAND = 320, 512, 192
"""From this many dense terms, held rows outgrow the cache. BLAS then takes more of them, a band of terms at a time."""


class Weighting(NamedTuple):
    """Several weights for each row of a block: ``h[m] = left[pairs[m, 0]] * right[pairs[m, 1]]``.

    Rows lighter than their threshold, ``floors[m] * eases[row]``, are thinned: now and then one is
    taken at that weight, in place of several. The sum is then a fair estimate. Floors of 0 make it exact.
    """

    left: Floats
    right: Floats
    pairs: Integers
    floors: Floats
    eases: Floats


class Held(NamedTuple):
    """The rows that wait to be multiplied, and the latest one's other terms."""

    plain: Floats
    weighted: Floats
    terms: Integers
    values: Floats

    @classmethod
    def of(cls, design: Design, n_rows: int = HELD_ROWS) -> "Held":
        plain, weighted = aligned_zeros(2, n_rows, design.width + SLACK)
        return cls(plain, weighted, np.empty(design.n_terms, np.int64), np.empty(design.n_terms))


def padded_side(design: Design, size: int) -> int:
    """The side of a matrix that holds the products of `size` terms, and whatever tiles write beyond them."""
    return size and max(size, round_up(design.n_dense, TALL), design.width)


def gram_work(design: Design, size: int) -> float:
    """The time that one row takes in one of the `grams`, in the units of `pass_work`."""
    entries, width = design.entries_per_row, design.width
    work = 4 + width / 2 + entries + (width * (width + 14) / 44 if size else 0)
    return work + (entries * (width / 8 + entries / 3) if size > design.n_dense else 0)


def grams(
    design: Design, weigh: Callable[[slice], Weighting], count: int, size: int, row_work: float
) -> tuple[Floats, Floats]:
    """For each of `count` weights, the cross-products of the first `size` terms and the squares of all.

    `size` is 0, the number of dense terms, or the number of all terms. Only lower triangles are filled.
    """
    side, is_wide = padded_side(design, size), size > 0 and design.n_dense >= WIDE
    shape = count, side * side + max(design.n_terms, design.width)

    def split(packed: Floats) -> tuple[Floats, Floats]:
        return packed[: count * side**2].reshape(count, side, side), packed[count * side**2 :].reshape(count, -1)

    def add_up(rows: slice) -> Floats:
        packed, weighting = np.zeros(shape[0] * shape[1]), weigh(rows)
        products, squares = split(packed)

        def of_weights(own: slice) -> None:
            some = weighting._replace(pairs=weighting.pairs[own], floors=weighting.floors[own])
            held, done = Held.of(design, WIDE_ROWS if is_wide else HELD_ROWS), 0
            while done < rows.stop - rows.start:
                done, n_held = _add_up(design, some, rows.start, done, size, held, products[own], squares[own])
                if n_held:
                    _release_wide(held, n_held, design.n_dense, products[own.start])

        # Many large results leave few blocks of rows. Threads that have none share a block's weights.
        is_shared = thread_count() > 1 and (rows.stop - rows.start) * row_work > 2 * BLOCK_CELLS
        at_once = 1 if is_wide else -(-count // (4 * thread_count())) if is_shared else count
        parallel_map(of_weights, blocks(count, at_once))
        return packed

    with np.errstate(over="ignore", invalid="ignore"):
        products, squares = split(sum_blocks(add_up, design.n_rows, row_work, shape[0] * shape[1]))
    products, squares = products[:, :size, :size], squares[:, : design.n_terms]
    squares[:, :size] = np.einsum("mjj->mj", products)
    return products, squares


def _release_wide(held: Held, n_held: int, n_dense: int, products: Floats) -> None:
    @np.errstate(over="ignore", invalid="ignore")
    def add(band: slice) -> None:
        products[band, : band.stop] += held.weighted[:n_held, band].T @ held.plain[:n_held, : band.stop]

    parallel_map(add, blocks(n_dense, BAND)[::-1])


@kernel
def _add_up(
    design: Design,
    weighting: Weighting,
    start: int,
    done: int,
    size: int,
    held: Held,
    products: Floats,
    squares: Floats,
) -> tuple[int, int]:
    """Go on after `done` rows. Gives the rows now done, and how many it left held for `_release_wide`."""
    n_rows, n_dense = len(weighting.eases), design.n_dense
    for m in range(len(weighting.pairs)):
        left, right = weighting.left[weighting.pairs[m, 0]], weighting.right[weighting.pairs[m, 1]]
        n_held, due = 0, 0.5
        for i in range(done, n_rows):
            weight, threshold = left[i] * right[i], weighting.floors[m] * weighting.eases[i]
            if weight < threshold:
                due += weight / threshold
                weight = threshold if due >= 1 else 0.0
                due -= due >= 1
            if weight > 0:
                take(design, start + i, weight, size, held, n_held, products[m], squares[m])
                n_held += size > 0
            if n_held == len(held.plain) or (n_held and i == n_rows - 1):
                if len(held.plain) != HELD_ROWS:
                    return i + 1, n_held
                release(held, n_held, n_dense, products[m])
                n_held = 0
    return n_rows, 0


@inline
def release(held: Held, n_held: int, n_dense: int, products: Floats) -> None:
    """Add the products among the held rows' dense terms."""
    for row in range(0, n_dense, TALL):
        add_products(products, held.weighted, held.plain, n_held, row, min(row + TALL, n_dense))


@inline
def take(
    design: Design, row: int, weight: float, size: int, held: Held, slot: int, products: Floats, squares: Floats
) -> None:
    """Hold a row's dense terms for later, and add all of its other products now."""
    plain, weighted = held.plain[slot], held.weighted[slot]
    dense_terms(design, row, plain)
    for j in range(0, len(design.scaling.centres), LANES):
        z = by_lane(at(plain, j))
        store(at(weighted, j), z * weight)
        if size == 0:
            store(at(squares, j), by_lane(at(squares, j)) + z * weight * z)
    n_listed = _add_entries(design.sparse, row, weight, size, held, slot, 0, products, squares)
    _add_entries(design.levels, row, weight, size, held, slot, n_listed, products, squares)


@inline
def _add_entries(
    part: Part, row: int, weight: float, size: int, held: Held, slot: int, count: int, products: Floats, squares: Floats
) -> int:
    """Multiply each with the dense terms, the `count` entries before this part, and its own. Gives the new count."""
    if part.is_empty():
        return count
    (start, stop), weighted = part.span(row), held.weighted[slot]
    for place in range(start, stop):
        term, value = part.entry(row, place)
        if term >= size:
            squares[term] += weight * value * value
            continue
        line, held.terms[count], held.values[count] = products[term], term, value
        count += 1
        for j in range(0, len(weighted) - SLACK, LANES):
            store(at(line, j), by_lane(at(line, j)) + by_lane(at(weighted, j)) * value)
        for b in range(count):
            line[held.terms[b]] += weight * value * held.values[b]
    return count
