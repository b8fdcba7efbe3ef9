"""A k-d tree over quantised (rounded) rows: an order of the rows, and a bounding box for each node.

The tree is complete and implicit. Node 1 is the root, node i has children 2i and 2i + 1, and the leaves hold LEAF_ROWS
consecutive positions each, so the last ones may be empty. The rows are stored in *panels*, with one row in each SIMD
lane.
"""

from functools import partial

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers, scratch
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.knn.partition import split_nodes
from fastclf.kernels.knn.scorers import TreeScorer
from fastclf.kernels.knn.shortlist import Shortlists, collect
from fastclf.kernels.simd import mark_within, pointer_to, store
from fastclf.kernels.threads import blocks, parallel_map

LEAF_ROWS = 32
"""The rows in a leaf. This is a whole number of panels at every vector width."""

SUBTREE_ROWS = 1 << 15
"""A subtree this small stays in the cache, so one task builds all its levels."""

MAX_DEPTH = 32


def _leaf_count(n_rows: int) -> int:
    """Return the smallest power of two of leaves that holds the rows."""
    return 1 << (-(-n_rows // LEAF_ROWS) - 1).bit_length()


def tree_order(points: Floats) -> Integers:
    """Order the points so that each node's halves lie on either side of a value of its widest column."""
    order = np.arange(len(points), dtype=np.int32)
    keys = scratch((len(points),), points.dtype)

    def split(largest: int, smallest: int, node: slice) -> None:
        split_nodes(points, order[node], keys[node], largest, smallest)

    size = _leaf_count(len(points)) * LEAF_ROWS
    while size > LEAF_ROWS:
        smallest = size // 2 if size > SUBTREE_ROWS else LEAF_ROWS
        parallel_map(partial(split, size, smallest), blocks(len(points), size))
        size = smallest
    return order


def node_boxes(panels: Floats, n_rows: int, n_numbers: int) -> Floats:
    """Return the bounding boxes: ``boxes[node]`` holds the minimum and the maximum of each numeric column.

    An empty node has a minimum of +inf and a maximum of -inf.
    """
    boxes = np.empty((2 * _leaf_count(n_rows), 2, n_numbers), panels.dtype)
    boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
    _fill_boxes(panels, boxes)
    return boxes


@kernel
def _fill_boxes(panels: Floats, boxes: Floats) -> None:
    n_leaves = len(boxes) // 2
    n_lanes = panels.shape[2]
    for panel in range(len(panels)):
        low, high = boxes[n_leaves + panel * n_lanes // LEAF_ROWS]
        for j in range(len(low)):
            lowest, highest = low[j], high[j]
            for x in panels[panel, j]:
                lowest, highest = min(lowest, x), max(highest, x)
            low[j], high[j] = lowest, highest
    for node in range(n_leaves - 1, 0, -1):
        for j in range(boxes.shape[2]):
            boxes[node, 0, j] = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
            boxes[node, 1, j] = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])


@inline
def _lowest_score(scorer: TreeScorer, box: Floats, query: Floats) -> float:
    """Return a lower bound on the score of any point in the box. Its rounding is within the scorer's margin."""
    total = 0.0
    for j in range(box.shape[1]):
        total = scorer.bound_with(total, j, max(np.float64(max(box[0, j] - query[j], query[j] - box[1, j])), 0.0))
    return total


@kernel
def walk(
    scorer: TreeScorer,
    panels: Floats,
    boxes: Floats,
    queries: Floats,
    lists: Shortlists,
    stack: Array,
) -> None:
    """Fill the shortlists by a depth-first search that visits the nearer child first.

    `stack` is a scratch buffer for (node, lowest possible score) pairs.
    """
    n_leaves = len(boxes) // 2
    n_lanes = panels.shape[2]
    per_leaf = LEAF_ROWS // n_lanes
    for query in range(len(queries)):
        point = queries[query]
        stack[0, 0], stack[0, 1] = 1, 0.0  # the root
        depth = 1
        while depth:
            depth -= 1
            node, lowest = np.int64(stack[depth, 0]), stack[depth, 1]
            while node < n_leaves and lowest <= lists.limits[query]:
                left = _lowest_score(scorer, boxes[2 * node], point)
                right = _lowest_score(scorer, boxes[2 * node + 1], point)
                node = 2 * node + (right < left)
                lowest = min(left, right)
                stack[depth, 0], stack[depth, 1] = node ^ 1, max(left, right)  # the farther child
                depth += 1
            if lowest > lists.limits[query]:
                continue
            first = (node - n_leaves) * per_leaf
            for panel in range(first, min(first + per_leaf, len(panels))):
                scores = scorer.score(panels[panel], point)
                store(lists.tile[0], scores)
                vectors = mark_within(lists.tile_bits, scores, pointer_to(lists.limits, query))
                collect(scorer, lists, vectors, query, panel * n_lanes)
