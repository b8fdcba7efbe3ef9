"""What this machine can do at best, measured beside each workload: BLAS's matrix product, or one read of the input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bench.timing import least_seconds
from fastclf.kernels.threads import blocks, parallel_map, thread_count

SIDE = 2048
"""Of the matrices whose product gives BLAS's rate."""

READ_BYTES = 1 << 29
"""Far more than any cache holds."""


class Limit(NamedTuple):
    name: str
    seconds: Callable[[Any], float]
    """For a workload's data."""


def _read(data: Any) -> float:
    words = np.ones(READ_BYTES // 8, np.uint64)
    parts = blocks(len(words), -(-len(words) // thread_count()))
    return data.nbytes / READ_BYTES * least_seconds(lambda: parallel_map(lambda part: words[part].sum(), parts), 0.5)


ONE_READ = Limit("one read", _read)


def product(multiplications: Callable[[Any], float], dtype: type) -> Limit:
    """For work that is, at heart, a matrix product with so many multiplications."""

    def seconds(data: Any) -> float:
        left, right, out = np.ones((3, SIDE, SIDE), dtype)
        return multiplications(data) / SIDE**3 * least_seconds(lambda: np.matmul(left, right, out=out), 0.5)

    return Limit(f"{np.dtype(dtype).name} product", seconds)
