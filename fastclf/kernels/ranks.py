"""Sort scores by class, and rank one sorted list within another."""

import numpy as np

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.kernels.compiler import kernel
from fastclf.kernels.target import CPU_NAME
from fastclf.kernels.threads import BLOCK_CELLS, blocks, limit_threads, parallel_map, thread_count

PARTITIONS_SLOWLY = CPU_NAME == "znver4"
"""Whether NumPy's sort is slow on this CPU. Its partition step uses an AVX-512 store that AMD's Zen 4 runs as
microcode, and then takes eight times as long."""


def sorted_by_class(is_positive: Booleans, scores: Array) -> tuple[Array, Array]:
    """Return the scores of the positive rows and those of the other rows, each in ascending order with any NaN last.

    NumPy's sort is vectorised but single-threaded. So the scores are first distributed into buckets, by class and by
    range of values, and the buckets are sorted in parallel.
    """
    tree = _search_tree(scores, _tree_depth(len(scores)))
    parts = blocks(len(scores), BLOCK_CELLS)
    buckets = np.empty(len(scores), np.uint16)
    out = np.empty_like(scores)
    counts = np.zeros((len(parts), 2 * len(tree)), np.int64)

    def assign(i: int) -> None:
        _assign_buckets(is_positive[parts[i]], scores[parts[i]], tree, buckets[parts[i]], counts[i])

    parallel_map(assign, range(len(parts)))
    sizes = counts.sum(axis=0)
    ends = sizes.cumsum()
    # Within a bucket, each part writes after the parts before it.
    next_indices = ends - sizes + counts.cumsum(axis=0) - counts
    parallel_map(lambda i: _fill_buckets(scores[parts[i]], buckets[parts[i]], next_indices[i], out), range(len(parts)))
    with limit_threads(1 if len(scores) < BLOCK_CELLS // 8 else None):
        parallel_map(np.ndarray.sort, sorted(np.split(out, ends[:-1]), key=len, reverse=True))
    n_positives = ends[len(tree) - 1]
    return out[:n_positives], out[n_positives:]


def _tree_depth(n_scores: int) -> int:
    """Return how many times to halve the range of the scores.

    Usually that gives one range for each thread. Where NumPy partitions slowly, it gives as many as the cache allows.
    """
    n_ranges = min(1024, n_scores // 4096 if PARTITIONS_SLOWLY else min(thread_count(), n_scores // BLOCK_CELLS))
    return max(0, n_ranges - 1).bit_length()


def _search_tree(scores: Array, depth: int) -> Array:
    """Return a binary search tree of a sample's quantiles. The root is node 1; node i has children 2i and 2i + 1."""
    if not depth:
        return np.zeros(1, scores.dtype)
    sample = np.sort(scores[np.linspace(0, len(scores) - 1, 1 << 13).astype(np.int64)])
    levels = (sample[len(sample) >> level + 1 :: len(sample) >> level] for level in range(depth))
    return np.concatenate([sample[:1], *levels])


@kernel
def _assign_buckets(is_positive: Booleans, scores: Array, tree: Array, buckets: Array, counts: Integers) -> None:
    """Find each score's bucket, and count the scores in each. The buckets of the positive rows come first.

    Up to 256 searches descend the tree a level at a time, so that the CPU need not wait for one search's previous step.
    """
    for start in range(0, len(scores), 256):
        stop = min(start + 256, len(scores))
        width = len(tree)
        for i in range(start, stop):
            buckets[i] = 1
        while width > 1:
            for i in range(start, stop):
                buckets[i] = 2 * buckets[i] + 1 - (scores[i] < tree[buckets[i]])
            width //= 2
        for i in range(start, stop):
            buckets[i] -= len(tree) * is_positive[i]
            counts[buckets[i]] += 1


@kernel
def _fill_buckets(scores: Array, buckets: Array, next_indices: Integers, out: Array) -> None:
    """Copy each score to its bucket in `out`. `next_indices` holds the index at which each bucket's next score goes."""
    for i in range(len(scores)):
        out[next_indices[buckets[i]]] = scores[i]
        next_indices[buckets[i]] += 1


def ranks_among(keys: Array, others: Array) -> tuple[Integers, Integers]:
    """Return, for each key, how many of `others` are below it and how many are not above it. Both must be sorted."""
    if 32 * len(keys) < len(others) and len(keys) < 1 << 12:  # too few to pay for a merge
        return others.searchsorted(keys, "left"), others.searchsorted(keys, "right")
    below, not_above = np.empty((2, len(keys)), np.int64)
    _ranks_among(keys, others, int(others.searchsorted(keys[0])) if len(keys) else 0, below, not_above)
    return below, not_above


@kernel
def _ranks_among(keys: Array, others: Array, j: int, below: Integers, not_above: Integers) -> None:
    """Fill in both counts by merging the two lists. On entry, `j` is the number of `others` below the first key."""
    end_of_ties = j
    n = len(others)
    for i in range(len(keys)):
        key = keys[i]
        while j + 4 <= n:  # four at a time and without a branch, as interleaved lists defeat branch prediction
            step = (others[j] < key) + (others[j + 1] < key) + (others[j + 2] < key) + (others[j + 3] < key)
            j += step
            if step < 4:
                break
        while j < n and others[j] < key:
            j += 1
        end_of_ties = max(end_of_ties, j)
        while end_of_ties < n and others[end_of_ties] == key:
            end_of_ties += 1
        below[i], not_above[i] = j, end_of_ties
