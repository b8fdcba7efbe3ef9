"""Score every training row against a block of queries."""

from fastclf.core.arrays import Array
from fastclf.kernels.compiler import kernel
from fastclf.kernels.knn.scorers import Scorer
from fastclf.kernels.knn.shortlist import Shortlists, collect
from fastclf.kernels.simd import any_within, mark_within, pointer_to, store

CACHE_BLOCK = 1 << 17
"""The bytes of training rows that stay in the L2 cache while every query is scored against them."""


@kernel
def scan(scorer: Scorer, panels: Array, queries: Array, lists: Shortlists) -> None:
    """Fill the shortlists by brute force, from ``panels[panel, column, lane]`` and ``queries[tile, column, row]``.

    Both hold quantised rows in groups: a panel has one training row in each SIMD lane, and a tile has a few queries.
    """
    n_lanes = panels.shape[2]
    step = max(1, CACHE_BLOCK // panels.strides[0])
    for first in range(0, len(panels), step):
        for tile in range(len(queries)):
            query = tile * queries.shape[2]
            for panel in range(first, min(first + step, len(panels))):
                scores = scorer.score(panels[panel], queries[tile])
                if any_within(scores, pointer_to(lists.limits, query)):
                    store(lists.tile[0], scores)
                    vectors = mark_within(lists.tile_bits, scores, pointer_to(lists.limits, query))
                    collect(scorer, lists, vectors, query, panel * n_lanes)
        n_open = 0
        for query in range(len(lists.open)):
            n_open += lists.open[query]
        if not n_open:
            return
