"""A design matrix stored by columns (CSC), and its products with dense arrays.

Text has far more columns than rows. A pass by columns reads the coefficients in order, and jumps about only in an array
with a few values for each row, which stays in the cache.

A *term* is a column of the design matrix, and a *score* is a linear predictor, of which softmax has one per class. The
matrix and the dense arrays are all float32 or all float64. A dense array has a column for each score, and is *padded*
with zero columns so that one of its rows fills whole SIMD vectors.
"""

import operator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.linear.design import Design, Part, dense_terms
from fastclf.kernels.simd import LaneCount, aligned_empty, lane_count, load_lanes, pointer_to, round_up, store, zeros
from fastclf.kernels.threads import BLOCK_CELLS, blocks, fold_parts, parallel_map, thread_count

MAX_BANDS = 16
MIN_BAND_WORK = 2 * BLOCK_CELLS
"""A product is divided among the threads in bands of columns, within these limits."""

COLUMN_WORK = 8
"""Starting a column takes about as long as this many entries."""


class Csc(NamedTuple):
    values: Floats
    rows: Integers
    column_starts: Integers
    n_rows: int
    cuts: Integers
    """The bounds of MAX_BANDS bands of columns that take equally long."""


def lanes_for(n_scores: int) -> LaneCount:
    return lane_count(1 if n_scores == 1 else 4 if n_scores <= 8 else 16)


def padded_width(n_scores: int) -> int:
    return round_up(n_scores, len(lanes_for(n_scores)))


def padded(array: Floats, dtype: Any) -> Floats:
    """Return a padded copy of an array that has a column for each score."""
    out = aligned_empty((len(array), padded_width(array.shape[1])), dtype)
    out[:, : array.shape[1]] = array
    out[:, array.shape[1] :] = 0
    return out


def entry_counts(design: Design, rows: slice) -> Integers:
    """Return the number of entries that each term has in these rows. A dense term has one in every row."""
    counts = np.zeros(design.n_terms, np.int64)
    counts[: design.n_dense] = rows.stop - rows.start
    _count_entries(design, rows.start, rows.stop, counts)
    return counts


@kernel
def _count_entries(design: Design, start: int, stop: int, counts: Integers) -> None:
    for i in range(start, stop):
        _count_part(design.sparse, i, counts)
        _count_part(design.levels, i, counts)


@inline
def _count_part(part: Part, row: int, counts: Integers) -> None:
    if part.is_empty():
        return
    start, stop = part.span(row)
    for index in range(start, stop):
        counts[part.entry(row, index)[0]] += 1


def as_csc(design: Design, rows: slice, order: Integers, dtype: Any) -> Csc:
    """Build some rows of the design matrix, with its terms in the given order."""
    n_rows = rows.stop - rows.start
    parts = blocks(n_rows, -(-n_rows // min(thread_count(), MAX_BANDS)))
    parts = [slice(rows.start + part.start, rows.start + part.stop) for part in parts]
    counts = np.array(parallel_map(lambda part: entry_counts(design, part), parts))
    column_starts = np.concatenate([[0], np.cumsum(counts.sum(axis=0)[order])])
    size = column_starts[-1]
    work_before = column_starts + COLUMN_WORK * np.arange(len(column_starts))
    cuts = work_before.searchsorted(np.arange(MAX_BANDS + 1) * work_before[-1] // MAX_BANDS)
    row_type = np.uint16 if n_rows <= 1 << 16 else np.uint32
    matrix = Csc(np.empty(size, dtype), np.empty(size, row_type), column_starts, n_rows, cuts)
    # Within a column, the entries of each part of the rows follow those of the parts before it.
    next_entries = np.cumsum(counts, axis=0) - counts
    next_entries[:, order] += column_starts[:-1]

    def fill(j: int) -> None:
        dense = np.empty(design.width)
        _fill_columns(design, rows.start, parts[j].start, parts[j].stop, dense, next_entries[j], matrix)

    parallel_map(fill, range(len(parts)))
    return matrix


@kernel
def _fill_columns(
    design: Design, first: int, start: int, stop: int, dense: Floats, next_entries: Integers, out: Csc
) -> None:
    for i in range(start, stop):
        dense_terms(design, i, dense)
        for term in range(design.n_dense):
            _append(out, next_entries, i - first, term, dense[term])
        _append_part(design.sparse, i, first, next_entries, out)
        _append_part(design.levels, i, first, next_entries, out)


@inline
def _append_part(part: Part, row: int, first: int, next_entries: Integers, out: Csc) -> None:
    if part.is_empty():
        return
    start, stop = part.span(row)
    for index in range(start, stop):
        term, value = part.entry(row, index)
        _append(out, next_entries, row - first, term, value)


@inline
def _append(out: Csc, next_entries: Integers, row: int, term: int, value: float) -> None:
    entry = next_entries[term]
    out.rows[entry], out.values[entry] = row, value
    next_entries[term] = entry + 1


def _bands(matrix: Csc, width: int, result_size: int) -> list[tuple[int, int]]:
    """Divide the columns into equal bands, few enough that their results cost little to add."""
    work = len(matrix.values) * (2 + width / 4)
    affordable = max(2, work / (16 * result_size + 1))
    n_bands = 1 << int(np.log2(max(1, min(affordable, work / MIN_BAND_WORK, MAX_BANDS))))
    return list(pairwise(matrix.cuts[:: MAX_BANDS // n_bands].tolist()))


def times(matrix: Csc, by_term: Floats) -> Floats:
    """Return the matrix times a padded ``by_term[term, score]``."""
    width = by_term.shape[1]
    by_term = kernel_ready(by_term)

    def of_band(band: tuple[int, int]) -> Floats:
        sums = aligned_empty((matrix.n_rows, width), by_term.dtype)
        sums.fill(0)
        _scatter(lanes_for(width), matrix, band[0], band[1], by_term, sums)
        return sums

    size = matrix.n_rows * width
    return fold_parts(of_band, _bands(matrix, width, size), operator.iadd, size)


def transposed_times(matrix: Csc, by_row: Floats, squared: bool = False) -> Floats:
    """Return the transposed matrix, or its squared entries, times a padded ``by_row[row, score]``."""
    width = by_row.shape[1]
    by_row = kernel_ready(by_row)
    out = aligned_empty((len(matrix.column_starts) - 1, width), by_row.dtype)

    def fill(band: tuple[int, int]) -> None:
        _gather(lanes_for(width), matrix, band[0], band[1], by_row, squared, out)

    parallel_map(fill, _bands(matrix, width, result_size=0)[::-1])
    return out


@kernel
def _scatter(lanes: LaneCount, matrix: Csc, start: int, stop: int, by_term: Floats, sums: Floats) -> None:
    values, rows = matrix.values, matrix.rows
    for k in range(0, sums.shape[1], len(lanes)):
        for term in range(start, stop):
            factor = load_lanes(pointer_to(by_term[term], k), lanes)
            for entry in range(matrix.column_starts[term], matrix.column_starts[term + 1]):
                row_sums = pointer_to(sums[rows[entry]], k)
                store(row_sums, load_lanes(row_sums, lanes) + factor * values[entry])


@kernel
def _gather(lanes: LaneCount, matrix: Csc, start: int, stop: int, by_row: Floats, squared: bool, out: Floats) -> None:
    for k in range(0, out.shape[1], len(lanes)):
        for term in range(start, stop):
            first, end = matrix.column_starts[term], matrix.column_starts[term + 1]
            # Two sums let additions overlap. With one, each addition would wait for the one before.
            even = odd = zeros(load_lanes(out[term], lanes), 0.0)
            for entry in range(first, end - 1, 2):
                even += _product(lanes, matrix, entry, by_row, k, squared)
                odd += _product(lanes, matrix, entry + 1, by_row, k, squared)
            if (end - first) % 2:
                even += _product(lanes, matrix, end - 1, by_row, k, squared)
            store(pointer_to(out[term], k), even + odd)


@inline
def _product(lanes: LaneCount, matrix: Csc, entry: int, by_row: Floats, k: int, squared: bool) -> Any:
    value = matrix.values[entry]
    return load_lanes(pointer_to(by_row[matrix.rows[entry]], k), lanes) * (value * value if squared else value)
