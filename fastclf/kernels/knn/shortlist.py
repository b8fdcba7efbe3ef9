"""Each query's shortlist: the training rows whose approximate scores could put them among its K nearest."""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.kernels.compiler import inline
from fastclf.kernels.knn.scorers import Scorer
from fastclf.kernels.simd import TALL_ROWS, VECTORS_PER_ROW, lanes, load_row, pointer_to, pop_bit, store, where


class Shortlists(NamedTuple):
    """The state of a search, with a row for each query. Scores have the dtype of the quantised rows."""

    k: int
    n_positions: int
    """The number of training rows being searched. SIMD lanes past them are padding."""
    limits: Array
    """The highest score with which a row can still enter the shortlist."""
    ceiling: float
    """The highest value of the scores' dtype."""
    lowest: Array
    """The lowest value of that dtype, then the K lowest scores so far in order, then padding."""
    scores: Array
    positions: Integers
    """Each shortlisted row's position in the search order. `scores` has its score."""
    counts: Integers
    """The length of each shortlist. It holds rows that were within the limit when they were scored."""
    open: Booleans
    """False if the query is not wanted, or its list overflowed: it then needs a longer list or a finer quantisation."""
    tile: Array
    """A scratch buffer for one tile of scores, with a row for each SIMD vector."""
    tile_bits: Array
    """A scratch buffer with a bit mask for each of those vectors, of the lanes that are within the limit."""


def empty_shortlists(wanted: Booleans, k: int, capacity: int, n_positions: int, dtype: np.dtype[Any]) -> Shortlists:
    """Return empty shortlists of `capacity` rows, open for the wanted queries and padded to whole tiles."""
    wanted = np.concatenate([wanted, np.zeros(-len(wanted) % TALL_ROWS, bool)])
    n = len(wanted)
    n_lanes = lanes(dtype)
    floor, ceiling = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lowest = np.full((n, 1 + k + -k % n_lanes), ceiling, dtype)
    lowest[:, 0] = floor
    return Shortlists(
        k=k,
        n_positions=n_positions,
        limits=np.where(wanted, ceiling, floor).astype(dtype),
        ceiling=float(ceiling),
        lowest=lowest,
        scores=np.empty((n, capacity), dtype),
        positions=np.empty((n, capacity), np.int32),
        counts=np.zeros(n, np.int64),
        open=wanted,
        tile=np.empty((TALL_ROWS * VECTORS_PER_ROW, n_lanes // VECTORS_PER_ROW), dtype),
        tile_bits=np.empty(TALL_ROWS * VECTORS_PER_ROW, np.uint64),
    )


@inline
def collect(scorer: Scorer, lists: Shortlists, vectors: np.uint64, first_query: int, position: int) -> None:
    """Shortlist the scores that `lists.tile_bits` marks in `lists.tile`, and tighten the limits.

    `vectors` is a bit mask of the vectors with any marked lane. The tile starts at query `first_query` and at the
    training row in `position`.
    """
    width = lists.tile.shape[1]
    capacity = lists.scores.shape[1]
    while vectors:
        vector, vectors = pop_bit(vectors)
        query = first_query + vector // VECTORS_PER_ROW
        first = position + vector % VECTORS_PER_ROW * width
        hits = lists.tile_bits[vector]
        while hits:
            lane, hits = pop_bit(hits)
            score = lists.tile[vector, lane]
            if (score > lists.limits[query]) | (first + lane >= lists.n_positions) | (not lists.open[query]):
                continue
            score = scorer.refined(score, query, first + lane)
            if score > lists.limits[query]:
                continue
            _insert(lists.lowest[query], score, VECTORS_PER_ROW * width)
            widened = scorer.widen(np.float64(lists.lowest[query, lists.k]), query)
            lists.limits[query] = widened if widened < lists.ceiling else lists.ceiling
            n = lists.counts[query]
            lists.scores[query, n] = score
            lists.positions[query, n] = first + lane
            lists.counts[query] = n + 1
            # Compact a full list, and close it if it is still more than three quarters full.
            if n + 1 == capacity and 4 * drop_distant(lists, query) > 3 * capacity:
                lists.open[query] = False
                lists.limits[query] = lists.lowest[query, 0]


@inline
def _insert(ordered: Array, score: float, n_lanes: int) -> None:
    """Insert a score into a sorted array, dropping the highest, a SIMD vector at a time.

    Each element becomes the median of its left neighbour, the score and itself.
    """
    start = len(ordered) - 1
    while start and ordered[start] > score:
        start -= n_lanes
        left, own = load_row(pointer_to(ordered, start)), load_row(pointer_to(ordered, start + 1))
        shifted = where(left > score, left, score)
        store(pointer_to(ordered, start + 1), where(own > shifted, shifted, own))


@inline
def drop_distant(lists: Shortlists, query: int) -> int:
    """Remove the rows whose scores are now beyond the query's limit, and return how many remain."""
    scores, positions = lists.scores[query], lists.positions[query]
    kept = 0
    limit = lists.limits[query]
    kth = lists.lowest[query, lists.k]
    for i in range(lists.counts[query]):
        score = scores[i]
        scores[kept], positions[kept] = score, positions[i]
        kept += (score <= limit) | (score <= kth)
    lists.counts[query] = kept
    return kept
