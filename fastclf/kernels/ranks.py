"""Sort scores by class, and rank one sorted list within another."""

import numpy as np

from fastclf.arrays import Array, Booleans, Integers
from fastclf.kernels.compiler import kernel
from fastclf.kernels.threads import BLOCK_CELLS, blocks, parallel_map, thread_count


def sorted_by_class(is_positive: Booleans, scores: Array) -> tuple[Array, Array]:
    """The positive rows' scores and the others', each in ascending order with any NaN last."""
    parts, out = blocks(len(scores), BLOCK_CELLS), np.empty_like(scores)
    before = np.cumsum([0, *(np.count_nonzero(is_positive[rows]) for rows in parts)]).tolist()

    def split(i: int) -> None:
        rows = parts[i]
        _split(is_positive[rows], scores[rows], before[i], before[-1] + rows.start - before[i], out)

    parallel_map(split, range(len(parts)))
    sides = out[: before[-1]], out[before[-1] :]
    _sort_in_place(list(sides))
    return sides


@kernel
def _split(is_positive: Booleans, scores: Array, positive: int, negative: int, out: Array) -> None:
    """`positive` and `negative` are where the next score of each class goes."""
    for i in range(len(scores)):
        flag = 1 * is_positive[i]
        out[negative + flag * (positive - negative)] = scores[i]
        positive, negative = positive + flag, negative + 1 - flag


def _sort_in_place(pieces: list[Array]) -> None:
    """NumPy's sort is vectorised but serial, so a piece too long for one thread is first halved at its median."""
    total = sum(map(len, pieces))
    if total < BLOCK_CELLS // 8:
        for piece in pieces:
            piece.sort()
        return
    longest = max(BLOCK_CELLS, 1.2 * total / thread_count())

    def halves(piece: Array) -> list[Array]:
        if len(piece) <= longest:
            return [piece]
        piece.partition(len(piece) // 2)
        return np.split(piece, [len(piece) // 2])

    while max(map(len, pieces)) > longest:
        pieces = [half for split in parallel_map(halves, pieces) for half in split]
    parallel_map(np.ndarray.sort, sorted(pieces, key=len, reverse=True))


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
