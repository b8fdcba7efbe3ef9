"""From shortlists to exact neighbours: measure each row in float64, and order by (distance, row)."""

from typing import NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.knn.distance import Metric, distance
from fastclf.kernels.knn.shortlist import Shortlists, drop_distant

NO_ROW = np.iinfo(np.int64).max
"""With an infinite distance, this marks an empty place: every real neighbour comes before it."""


class Originals(NamedTuple):
    """The training rows as they were given."""

    metric: Metric
    numbers: Floats
    codes: Integers
    next_copy: Integers
    """For each row, the next one with the same values, or -1. Empty if no row repeats."""


def rank(
    originals: Originals, rows: Integers, numbers: Floats, codes: Integers, lists: Shortlists
) -> tuple[Floats, Integers]:
    """The K nearest of each query whose list is open. `rows` has the training row at each position."""
    shape, room = (len(numbers), lists.k), lists.scores.shape[1]
    distances, neighbours = np.full(shape, np.inf), np.full(shape, NO_ROW)
    scratch = np.empty((3, room), np.int32), np.empty(room)
    _rank(originals, rows, numbers.astype(np.float64), codes, lists, *scratch, distances, neighbours)
    return distances, neighbours


@kernel
def _rank(
    originals: Originals,
    rows: Integers,
    numbers: Floats,
    codes: Integers,
    lists: Shortlists,
    scratch: Integers,
    lengths: Floats,
    distances: Floats,
    neighbours: Integers,
) -> None:
    places, starts, chosen = scratch[0], scratch[1], scratch[2]
    for query in range(len(numbers)):
        n = drop_distant(lists, query) if lists.open[query] else 0

        # A counting sort by the place of the score leaves the insertions below next to nothing to move.
        for i in range(lists.k + 2):
            starts[i] = 0
        for i in range(n):
            places[i] = _count_below(lists.lowest[query], lists.k, lists.scores[query, i])
            starts[places[i] + 1] += 1
        for i in range(lists.k):
            starts[i + 1] += starts[i]
        for i in range(n):
            chosen[starts[places[i]]] = rows[lists.positions[query, i]]
            starts[places[i]] += 1

        for i in range(n):  # no branch depends on the result here, so the rows' cache misses overlap
            other = originals.numbers[chosen[i]], originals.codes[chosen[i]]
            lengths[i] = distance(originals.metric, numbers[query], codes[query], *other)

        nearest, nearest_rows, last = distances[query], neighbours[query], -1
        for i in range(n):
            length, row = lengths[i], chosen[i]
            while row >= 0 and _before(length, row, nearest[lists.k - 1], nearest_rows[lists.k - 1]):
                place = last = last + (last + 1 < lists.k)
                while place and _before(length, row, nearest[place - 1], nearest_rows[place - 1]):
                    nearest[place], nearest_rows[place] = nearest[place - 1], nearest_rows[place - 1]
                    place -= 1
                nearest[place], nearest_rows[place] = length, row
                row = originals.next_copy[row] if len(originals.next_copy) else -1


@inline
def _count_below(lowest: Array, k: int, score: float) -> int:
    """How many of ``lowest[1 : k + 1]`` are below the score: a binary search without a branch."""
    below, span = 0, k + 1
    while span > 1:
        half = span >> 1
        below += half * (lowest[below + half] < score)
        span -= half
    return below


@inline
def _before(length: float, row: int, other_length: float, other_row: int) -> bool:
    return (length < other_length) | ((length == other_length) & (row < other_row))
