"""The rows that each query must keep, because their scores leave them a chance to be among the K nearest."""

from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.kernels.compiler import inline
from fastclf.kernels.knn.scorers import Scorer
from fastclf.kernels.simd import TALL, VECTORS_PER_ROW, at, by_lane, lanes, pop_bit, store, where


class Shortlists(NamedTuple):
    """The state of a search, a row per query. Scores keep the type of the sketch."""

    k: int
    n_positions: int
    """Training rows in the panels. Lanes past them are padding."""
    limits: Array
    """The highest score that is still of interest."""
    ceiling: float
    """The highest value of the scores' type."""
    lowest: Array
    """The lowest value of that type, then the K lowest scores so far in order, then padding."""
    scores: Array
    positions: Integers
    counts: Integers
    """The rows that were within the limit when they were scored."""
    open: Booleans
    """False once a list has run out of room: the query needs a longer list, or a finer sketch."""
    tile: Array
    tile_bits: Array
    """Scratch space for taking a tile apart."""


def empty_shortlists(wanted: Booleans, k: int, room: int, n_positions: int, dtype: np.dtype[Any]) -> Shortlists:
    """Shortlists of `room` rows for the wanted queries, padded to whole tiles."""
    wanted = np.concatenate([wanted, np.zeros(-len(wanted) % TALL, bool)])
    n, n_lanes = len(wanted), lanes(dtype)
    floor, ceiling = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lowest = np.full((n, 1 + k + -k % n_lanes), ceiling, dtype)
    lowest[:, 0] = floor
    return Shortlists(
        k=k,
        n_positions=n_positions,
        limits=np.where(wanted, ceiling, floor).astype(dtype),
        ceiling=float(ceiling),
        lowest=lowest,
        scores=np.empty((n, room), dtype),
        positions=np.empty((n, room), np.int32),
        counts=np.zeros(n, np.int64),
        open=wanted,
        tile=np.empty((TALL * VECTORS_PER_ROW, n_lanes // VECTORS_PER_ROW), dtype),
        tile_bits=np.empty(TALL * VECTORS_PER_ROW, np.uint64),
    )


@inline
def collect(scorer: Scorer, lists: Shortlists, vectors: np.uint64, first_query: int, position: int) -> None:
    """Shortlist the scores that `lists.tile_bits` marks in `lists.tile`, within the marked vectors."""
    width, room = lists.tile.shape[1], lists.scores.shape[1]
    while vectors:
        vector, vectors = pop_bit(vectors)
        query, first = first_query + vector // VECTORS_PER_ROW, position + vector % VECTORS_PER_ROW * width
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
            lists.scores[query, n], lists.positions[query, n], lists.counts[query] = (score, first + lane, n + 1)
            if n + 1 == room and 4 * drop_distant(lists, query) > 3 * room:
                lists.open[query], lists.limits[query] = False, lists.lowest[query, 0]


@inline
def _insert(ordered: Array, score: float, n_lanes: int) -> None:
    """Insert a vector at a time: a place takes the median of its left neighbour, the score and itself."""
    start = len(ordered) - 1
    while start and ordered[start] > score:
        start -= n_lanes
        left, own = by_lane(at(ordered, start)), by_lane(at(ordered, start + 1))
        shifted = where(left > score, left, score)
        store(at(ordered, start + 1), where(own > shifted, shifted, own))


@inline
def drop_distant(lists: Shortlists, query: int) -> int:
    """Forget the rows that the limit has since passed, and count the rest."""
    scores, positions, kept = lists.scores[query], lists.positions[query], 0
    limit, kth = lists.limits[query], lists.lowest[query, lists.k]
    for i in range(lists.counts[query]):
        score = scores[i]
        scores[kept], positions[kept] = score, positions[i]
        kept += (score <= limit) | (score <= kth)
    lists.counts[query] = kept
    return kept
