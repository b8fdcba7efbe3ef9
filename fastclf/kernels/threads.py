"""The one thread pool.

Numba's ``parallel=True`` is unsafe in a library: its OpenMP layer kills a forked child, and its
workqueue layer aborts when two threads call in. Kernels release the GIL and run here instead.
"""

import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

from fastclf.errors import ParameterError

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 1 << 19
"""Cells in one block of a pass over a table: some 200 microseconds of work, ten times a hand-over."""

MAX_BLOCK_SIZE = 1 << 27
"""Cells of work after which Ctrl-C gets its turn: a twentieth of a second."""

WAITING_CELLS = 1 << 21
"""For each thread, the most cells of results that wait for an earlier one to be merged."""

MAX_AHEAD = 4
"""Items of a stream in work at once. Each may be large, and may use more threads itself."""

_limit: ContextVar[int | None] = ContextVar("fastclf thread limit", default=None)
_NO_LIMIT = nullcontext()


def _start_pool() -> None:
    global _pool, _working
    _working = []
    _pool = ThreadPoolExecutor(max(os.cpu_count() or 1, 8), thread_name_prefix="fastclf")


_pool: ThreadPoolExecutor
_working: list[None]
"""An item for each thread that is at work in `parallel_map`. A list's append and pop need no lock."""
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # a child inherits the pool but not its threads


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # joblib and Dask set this in their workers, so that libraries do not oversubscribe the machine.
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cores, int(allowed) or cores) if allowed.isdecimal() else cores


def thread_count() -> int:
    """How many threads a call made from here may use."""
    return _limit.get() or _cores()


def limit_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Use `n_jobs` threads within the block. As in joblib, -1 is every core and -2 all but one."""
    return _NO_LIMIT if n_jobs is None else _limited(n_jobs)


@contextmanager
def _limited(n_jobs: int) -> Iterator[None]:
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ParameterError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    token = _limit.set(int(n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)))
    try:
        yield
    finally:
        _limit.reset(token)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[function(item) for item in items]``, on several threads.

    The caller takes items too and never waits for a helper that has not started, so calls may
    nest or come from many threads, such as Dask's or joblib's. Helpers then leave the cores to those.
    An exception or Ctrl-C stops the work after the current items.
    """
    n_helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if n_helpers == 0:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    waiting, room = iter(range(len(items))), max(n_helpers + 1, _cores())

    def work(gives_way: bool) -> None:
        token = _limit.set(1)
        _working.append(None)
        try:
            while not (gives_way and len(_working) > room) and (index := next(waiting, None)) is not None:
                results[index] = function(items[index])
        except BaseException:
            deque(waiting, maxlen=0)  # leave nothing for the others to start
            raise
        finally:
            _working.pop()
            _limit.reset(token)

    helpers = [_pool.submit(work, gives_way=True) for _ in range(n_helpers)]
    try:
        work(gives_way=False)
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return results


def stream_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map(function, items)`` on other threads, while this one fetches the items and uses the results."""
    ahead, running = min(thread_count(), MAX_AHEAD), deque[Future[Result]]()
    if ahead == 1:
        yield from map(function, items)
        return
    try:
        for item in items:
            running.append(_pool.submit(copy_context().run, function, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def blocks(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of `size` rows, the last one shorter."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_blocks(function: Callable[[slice], Result], n_rows: int, width: int) -> list[Result]:
    """Apply a function to each block of a table's rows, and give the results in order.

    The blocks depend on the shape alone, so the thread count never changes a sum of the results.
    """
    if n_rows == 1:
        return [function(slice(0, 1))]
    return parallel_map(function, blocks(n_rows, max(1, BLOCK_CELLS // max(1, width))))


def tapered_blocks(n_rows: int, row_work: float, result_size: int = 0) -> list[slice]:
    """Blocks for a kernel that works in place, few enough that their work outweighs their results.

    A kernel leaves the caches cold for Python, whose share of a block is then 0.2 ms under the GIL. So the
    blocks start long, and shorten so that the threads end together. Work is counted in cells, as BLOCK_CELLS is.
    """
    work = n_rows * row_work
    count = int(min(max(math.sqrt(4 * work / BLOCK_CELLS), 2 * work / MAX_BLOCK_SIZE), work / (32 * result_size + 1)))
    if count < 4:  # too few to even out
        return blocks(n_rows, max(1, n_rows if count < 2 or work < 1.5 * BLOCK_CELLS else -(-n_rows // 2)))
    cuts = (n_rows - n_rows * left**2 // count**2 for left in range(count, -1, -1))
    return [slice(start, stop) for start, stop in pairwise(cuts) if start < stop]


def map_tapered(function: Callable[[slice], Result], n_rows: int, row_work: float) -> list[Result]:
    """As `map_blocks`, for a function that needs no room for a copy of its block."""
    if n_rows == 1:
        return [function(slice(0, 1))]
    return parallel_map(function, tapered_blocks(n_rows, row_work))


def fold_parts(
    function: Callable[[Item], Result],
    parts: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    result_size: int,
) -> Result:
    """Merge a function's results in order, each as soon as its turn comes, while the other threads work on."""
    if len(parts) == 1:
        return function(parts[0])
    ready: dict[int, Result] = {}
    total: list[Result] = []
    n_merged, lock = 0, threading.Lock()
    context = copy_context()  # which holds NumPy's error state

    def fold(index: int) -> None:
        nonlocal n_merged
        ready[index] = function(parts[index])
        with lock:
            while n_merged in ready:
                total.append(context.run(merge, total.pop(), ready.pop(n_merged)) if total else ready.pop(n_merged))
                n_merged += 1

    for wave in blocks(len(parts), thread_count() * max(1, WAITING_CELLS // max(1, result_size))):
        parallel_map(fold, range(len(parts))[wave])
    return total.pop()


def sum_blocks(
    function: Callable[[slice], Result],
    n_rows: int,
    row_work: float,
    result_size: int,
    merge: Callable[[Result, Result], Result] = operator.iadd,
) -> Result:
    """Add up a function's results over `tapered_blocks`."""
    return fold_parts(function, tapered_blocks(n_rows, row_work, result_size), merge, result_size)


class _SerialBlas:
    """Hold BLAS to one thread while any caller is inside.

    Its own threads would spin beside the pool's after each call, and their number could change a result.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be found
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._libraries.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
