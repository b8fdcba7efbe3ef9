"""Sort scores by class, and rank one sorted list within another."""

import numpy as np

from fastclf.core.arrays import Array, Booleans, Integers
from fastclf.kernels.compiler import kernel
from fastclf.kernels.target import CPU_NAME
from fastclf.kernels.threads import BLOCK_CELLS, blocks, limit_threads, parallel_map, thread_count

PARTITIONS_SLOWLY = CPU_NAME == "znver4"
"""NumPy's sort partitions with an AVX-512 store that AMD's Zen 4 runs as microcode, and takes eight times as long."""


def sorted_by_class(is_positive: Booleans, scores: Array) -> tuple[Array, Array]:
    """The positive rows' scores and the others', each in ascending order with any NaN last.

    NumPy's sort is vectorised but serial, so the scores are dealt into piles, by class and by range, for it to sort.
    """
    tree = _search_tree(scores, _depth(len(scores)))
    parts, piles, out = blocks(len(scores), BLOCK_CELLS), np.empty(len(scores), np.uint16), np.empty_like(scores)
    counts = np.zeros((len(parts), 2 * len(tree)), np.int64)

    def choose(i: int) -> None:
        _choose_piles(is_positive[parts[i]], scores[parts[i]], tree, piles[parts[i]], counts[i])

    parallel_map(choose, range(len(parts)))
    ends = (sizes := counts.sum(axis=0)).cumsum()
    places = ends - sizes + counts.cumsum(axis=0) - counts
    parallel_map(lambda i: _deal(scores[parts[i]], piles[parts[i]], places[i], out), range(len(parts)))
    with limit_threads(1 if len(scores) < BLOCK_CELLS // 8 else None):
        parallel_map(np.ndarray.sort, sorted(np.split(out, ends[:-1]), key=len, reverse=True))
    n_positives = ends[len(tree) - 1]
    return out[:n_positives], out[n_positives:]


def _depth(n_scores: int) -> int:
    """How often to halve the range: for a pile a thread or, to spare NumPy partitions, as far as the cache allows."""
    n_ranges = min(1024, n_scores // 4096 if PARTITIONS_SLOWLY else min(thread_count(), n_scores // BLOCK_CELLS))
    return max(0, n_ranges - 1).bit_length()


def _search_tree(scores: Array, depth: int) -> Array:
    """Quantiles of a sample. The median is node 1, and the children of node i are 2i and 2i + 1."""
    if not depth:
        return np.zeros(1, scores.dtype)
    sample = np.sort(scores[np.linspace(0, len(scores) - 1, 1 << 13).astype(np.int64)])
    levels = (sample[len(sample) >> level + 1 :: len(sample) >> level] for level in range(depth))
    return np.concatenate([sample[:1], *levels])


@kernel
def _choose_piles(is_positive: Booleans, scores: Array, tree: Array, piles: Array, counts: Integers) -> None:
    """Many searches take each step together, so that none waits for its last."""
    for start in range(0, len(scores), 256):
        stop, width = min(start + 256, len(scores)), len(tree)
        for i in range(start, stop):
            piles[i] = 1
        while width > 1:
            for i in range(start, stop):
                piles[i] = 2 * piles[i] + 1 - (scores[i] < tree[piles[i]])
            width //= 2
        for i in range(start, stop):
            piles[i] -= len(tree) * is_positive[i]
            counts[piles[i]] += 1


@kernel
def _deal(scores: Array, piles: Array, places: Integers, out: Array) -> None:
    """`places` are where each pile's next score goes."""
    for i in range(len(scores)):
        out[places[piles[i]]] = scores[i]
        places[piles[i]] += 1


def ranks_among(keys: Array, others: Array) -> tuple[Integers, Integers]:
    """For each key, how many others are below it, and how many are not above it. Both lists ascend."""
    if 32 * len(keys) < len(others) and len(keys) < 1 << 12:  # too few to pay for a merge
        return others.searchsorted(keys, "left"), others.searchsorted(keys, "right")
    below, not_above = np.empty((2, len(keys)), np.int64)
    _ranks_among(keys, others, int(others.searchsorted(keys[0])) if len(keys) else 0, below, not_above)
    return below, not_above


@kernel
def _ranks_among(keys: Array, others: Array, j: int, below: Integers, not_above: Integers) -> None:
    tied, n = j, len(others)
    for i in range(len(keys)):
        key = keys[i]
        while j + 4 <= n:  # four at a time and without a branch, as shuffled classes defeat the predictor
            step = (others[j] < key) + (others[j + 1] < key) + (others[j + 2] < key) + (others[j + 3] < key)
            j += step
            if step < 4:
                break
        while j < n and others[j] < key:
            j += 1
        tied = max(tied, j)
        while tied < n and others[tied] == key:
            tied += 1
        below[i], not_above[i] = j, tied
