"""Turn shortlists into exact neighbours: compute each distance in float64, and sort by (distance, row)."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.knn.distance import Metric, distance
from fastclf.kernels.knn.shortlist import Shortlists, drop_distant

NO_ROW = np.iinfo(np.int64).max
"""The row index of an empty slot. With an infinite distance, it sorts after every real neighbour."""


class Originals(NamedTuple):
    """The training rows as they were given, before any rounding."""

    metric: Metric
    numbers: Floats
    codes: Integers
    next_copy: Integers
    """For each row, the next one with the same values, or -1. Empty if no row repeats."""


def rank(
    originals: Originals, rows: Integers, numbers: Floats, codes: Integers, lists: Shortlists
) -> tuple[Floats, Integers]:
    """Return the distances and indices of each query's K nearest rows.

    `rows` maps each position in the search order to its training row. A query whose shortlist is not open gets only
    empty slots.
    """
    shape = len(numbers), lists.k
    capacity = lists.scores.shape[1]
    distances, neighbours = np.full(shape, np.inf), np.full(shape, NO_ROW)
    scratch = np.empty((3, capacity), np.int32)
    exact_distances = np.empty(capacity)
    _rank(originals, rows, numbers.astype(np.float64), codes, lists, scratch, exact_distances, distances, neighbours)
    return distances, neighbours


@kernel
def _rank(
    originals: Originals,
    rows: Integers,
    numbers: Floats,
    codes: Integers,
    lists: Shortlists,
    scratch: Integers,
    exact_distances: Floats,
    distances: Floats,
    neighbours: Integers,
) -> None:
    buckets, starts, chosen = scratch[0], scratch[1], scratch[2]
    for query in range(len(numbers)):
        n = drop_distant(lists, query) if lists.open[query] else 0

        # Counting-sort the rows by their score's rank among the K lowest, so the insertion sort below moves little.
        for i in range(lists.k + 2):
            starts[i] = 0
        for i in range(n):
            buckets[i] = _count_below(lists.lowest[query], lists.k, lists.scores[query, i])
            starts[buckets[i] + 1] += 1
        for i in range(lists.k):
            starts[i + 1] += starts[i]
        for i in range(n):
            chosen[starts[buckets[i]]] = rows[lists.positions[query, i]]
            starts[buckets[i]] += 1

        for i in range(n):  # no branch depends on the result here, so the rows' cache misses overlap
            other = originals.numbers[chosen[i]], originals.codes[chosen[i]]
            exact_distances[i] = distance(originals.metric, numbers[query], codes[query], *other)

        # Insert each row, and then its duplicates, into the sorted K nearest. `last` is the last slot in use.
        nearest, nearest_rows = distances[query], neighbours[query]
        last = -1
        for i in range(n):
            row_distance, row = exact_distances[i], chosen[i]
            while row >= 0 and _before(row_distance, row, nearest[lists.k - 1], nearest_rows[lists.k - 1]):
                last += last + 1 < lists.k
                slot = last
                while slot and _before(row_distance, row, nearest[slot - 1], nearest_rows[slot - 1]):
                    nearest[slot], nearest_rows[slot] = nearest[slot - 1], nearest_rows[slot - 1]
                    slot -= 1
                nearest[slot], nearest_rows[slot] = row_distance, row
                row = originals.next_copy[row] if len(originals.next_copy) else -1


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
def _before(own_distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Return whether one neighbour sorts before another, by distance and then by row."""
    return (own_distance < other_distance) | ((own_distance == other_distance) & (row < other_row))
