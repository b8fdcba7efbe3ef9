"""Turn shortlists into exact neighbours: compute each distance in float64, and sort by (distance, row).

Each step is a kernel of its own, so that it is compiled for the types of one thing only: the scores, or the metric.
"""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers, kernel_ready
from fastclf.kernels.compiler import inline, kernel, record
from fastclf.kernels.knn.distance import Formula, Sums, distance_from
from fastclf.kernels.knn.shortlist import Shortlists, drop_distant
from fastclf.kernels.simd import pointer_to, prefetch
from fastclf.kernels.widening import float16_values, look_up

NO_ROW = np.iinfo(np.int64).max
"""The row index of an empty slot. With an infinite distance, it sorts after every real neighbour."""

PREFETCHED_COLUMNS = 128
"""So much of each of the next rows is prefetched. The CPU itself follows on from there."""

CodePair = tuple[Integers, Integers]
"""The category codes of a query and of a training row."""


@record
class PlainRows(NamedTuple):
    numbers: Array

    def number_at(self, row: int, j: int) -> float:
        return self.numbers[row, j]

    def distance_to(
        self, row: int, formula: Formula, sums: Sums, query: Floats, codes: CodePair, scratch: Floats
    ) -> float:
        return distance_from(formula, sums, query, codes[0], self.numbers[row], codes[1])


@record
class Float16Rows(NamedTuple):
    numbers: Integers
    """The bit patterns."""
    values: Floats

    def number_at(self, row: int, j: int) -> float:
        return self.values[self.numbers[row, j]]

    def distance_to(
        self, row: int, formula: Formula, sums: Sums, query: Floats, codes: CodePair, scratch: Floats
    ) -> float:
        look_up(self.values, self.numbers[row], scratch)
        return distance_from(formula, sums, query, codes[0], scratch, codes[1])


class Originals(NamedTuple):
    """The training rows as they were given, before any rounding."""

    rows: PlainRows | Float16Rows
    codes: Integers
    next_copy: Integers
    """For each row, the next one with the same values, or -1. Empty if no row repeats."""

    @classmethod
    def of(cls, numbers: Array, codes: Integers, next_copy: Integers) -> "Originals":
        if numbers.dtype == np.float16:
            return cls(Float16Rows(numbers.view(np.uint16), float16_values()), codes, next_copy)
        return cls(PlainRows(numbers), codes, next_copy)


def empty_slots(n_queries: int, k: int) -> tuple[Floats, Integers]:
    return np.full((n_queries, k), np.inf), np.full((n_queries, k), NO_ROW)


def rank(
    formula: Formula, originals: Originals, rows: Integers, numbers: Floats, codes: Integers, lists: Shortlists
) -> tuple[Floats, Integers]:
    """Return the distances and indices of each query's K nearest rows.

    `rows` maps each position in the search order to its training row. A query whose shortlist is not open gets only
    empty slots.
    """
    starts = np.zeros(len(numbers) + 1, np.int64)
    candidates = np.empty(lists.counts.sum(), np.int32)
    _list_candidates(kernel_ready(rows), lists, np.empty((2, lists.scores.shape[1]), np.int32), starts, candidates)
    exact = np.empty(starts[-1])
    scratch = np.empty(numbers.shape[1], np.float32)
    _measure(formula, originals, numbers.astype(np.float64), codes, starts, candidates, scratch, exact)
    distances, neighbours = empty_slots(len(numbers), lists.k)
    _keep_nearest(originals.next_copy, starts, candidates, exact, distances, neighbours)
    return distances, neighbours


@kernel
def _list_candidates(rows: Integers, lists: Shortlists, scratch: Integers, starts: Integers, out: Integers) -> None:
    """Write each query's shortlisted rows to ``out[starts[query] : starts[query + 1]]``, roughly the nearest first."""
    buckets, places = scratch[0], scratch[1]
    for query in range(len(starts) - 1):
        n = drop_distant(lists, query) if lists.open[query] else 0
        starts[query + 1] = starts[query] + n
        # Counting-sort the rows by their score's rank among the K lowest, so that the insertion sort moves little.
        for i in range(lists.k + 2):
            places[i] = 0
        for i in range(n):
            buckets[i] = _count_below(lists.lowest[query], lists.k, lists.scores[query, i])
            places[buckets[i] + 1] += 1
        for i in range(lists.k):
            places[i + 1] += places[i]
        for i in range(n):
            out[starts[query] + places[buckets[i]]] = rows[lists.positions[query, i]]
            places[buckets[i]] += 1


@kernel
def _measure(
    formula: Formula,
    originals: Originals,
    numbers: Floats,
    codes: Integers,
    starts: Integers,
    candidates: Integers,
    scratch: Floats,
    out: Floats,
) -> None:
    """Compute the distance from each query to each of its candidates.

    A sum must run over the columns in order, so each addition waits for the one before. Four sums at a time fill that
    wait.
    """
    rows = originals.rows
    for query in range(len(numbers)):
        last = starts[query + 1] - 1
        for i in range(starts[query], last + 1, 4):
            for ahead in range(i + 4, min(i + 8, len(out))):
                upcoming = rows.numbers[candidates[ahead]]
                for j in range(0, min(len(upcoming), PREFETCHED_COLUMNS), 16):
                    prefetch(pointer_to(upcoming, j))
            a, b = candidates[i], candidates[min(i + 1, last)]
            c, d = candidates[min(i + 2, last)], candidates[min(i + 3, last)]
            a_sums = b_sums = c_sums = d_sums = 0.0, 0.0, 0.0
            for j in range(numbers.shape[1]):
                a_sums = formula.add(a_sums, j, numbers[query, j], rows.number_at(a, j))
                b_sums = formula.add(b_sums, j, numbers[query, j], rows.number_at(b, j))
                c_sums = formula.add(c_sums, j, numbers[query, j], rows.number_at(c, j))
                d_sums = formula.add(d_sums, j, numbers[query, j], rows.number_at(d, j))
            sums = a_sums, b_sums, c_sums, d_sums
            for n in range(min(4, last + 1 - i)):
                row = candidates[i + n]
                both_codes = codes[query], originals.codes[row]
                out[i + n] = rows.distance_to(row, formula, sums[n], numbers[query], both_codes, scratch)


@kernel
def _keep_nearest(
    next_copy: Integers, starts: Integers, candidates: Integers, exact: Floats, distances: Floats, neighbours: Integers
) -> None:
    """Insert each candidate, and then its duplicates, into its query's sorted K nearest."""
    last = distances.shape[1] - 1
    for query in range(len(distances)):
        n_found = 0
        for i in range(starts[query], starts[query + 1]):
            row = candidates[i]
            while row >= 0 and is_before(exact[i], row, distances[query, last], neighbours[query, last]):
                n_found = insert(distances[query], neighbours[query], n_found, exact[i], row)
                row = next_copy[row] if len(next_copy) else -1


@inline
def insert(distances: Floats, neighbours: Integers, n_found: int, row_distance: float, row: int) -> int:
    """Insert a row among the `n_found` nearest, dropping the last if they are full. Return their new number."""
    n_found = min(n_found + 1, len(distances))
    slot = n_found - 1
    while slot and is_before(row_distance, row, distances[slot - 1], neighbours[slot - 1]):
        distances[slot], neighbours[slot] = distances[slot - 1], neighbours[slot - 1]
        slot -= 1
    distances[slot], neighbours[slot] = row_distance, row
    return n_found


@inline
def _count_below(lowest: Array, k: int, score: float) -> int:
    """Count the values of ``lowest[1 : k + 1]`` that are below the score, by a branchless binary search."""
    below = 0
    span = k + 1
    while span > 1:
        half = span >> 1
        below += half * (lowest[below + half] < score)
        span -= half
    return below


@inline
def is_before(own_distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Return whether one neighbour sorts before another, by distance and then by row."""
    return (own_distance < other_distance) | ((own_distance == other_distance) & (row < other_row))
