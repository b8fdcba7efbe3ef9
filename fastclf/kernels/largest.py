"""Find the few largest values of each row of a matrix."""

import numpy as np

from fastclf.core.arrays import Floats, Integers, kernel_ready
from fastclf.kernels.compiler import kernel

NONE = -1


def largest_columns(values: Floats, count: int, above: float = -np.inf) -> Integers:
    """Return ``columns[rank, row]``, the columns of each row's `count` largest values. Of equals, the first wins.

    Only values greater than `above` are ranked. Where a row has too few, the remaining ranks are NONE.
    """
    columns = np.empty((count, len(values)), np.int32)
    _select(kernel_ready(values), float(above), np.empty(values.shape[1]), columns)
    return columns


@kernel
def _select(values: Floats, above: float, remaining: Floats, columns: Integers) -> None:
    for row in range(len(values)):
        for j in range(len(remaining)):
            remaining[j] = values[row, j]
        for rank in range(len(columns)):
            best_value = above
            best = NONE
            for j in range(len(remaining)):  # written as selections, because a branch here could not be predicted
                is_better = remaining[j] > best_value
                best = j if is_better else best
                best_value = remaining[j] if is_better else best_value
            columns[rank, row] = best
            if best != NONE:
                remaining[best] = above
