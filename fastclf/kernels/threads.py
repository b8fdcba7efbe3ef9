"""The thread pool that all of fastclf shares, and the functions that divide work among its threads.

Numba's ``parallel=True`` is unsafe in a library: its OpenMP layer kills a forked child, and its
workqueue layer aborts when two threads call in. Kernels release the GIL and run here instead.

Work is measured in *cells*: one cell is the cost of reading one value of a table. A *block* is a slice of its rows.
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
"""The cells in one block: about 200 microseconds of work, ten times the cost of handing it to another thread."""

MAX_BLOCK_SIZE = 1 << 27
"""The most cells of work in one block, about a twentieth of a second. Ctrl-C takes effect only between blocks."""

MAX_UNMERGED_CELLS = 1 << 21
"""For each thread, the most cells of results that may wait in memory for an earlier result to be merged."""

MAX_IN_FLIGHT = 4
"""How many items `stream_map` works ahead. It is few, as each may be large and may use more threads itself."""

_limit: ContextVar[int | None] = ContextVar("fastclf thread limit", default=None)
_NO_LIMIT = nullcontext()


def _start_pool() -> None:
    global _pool, _busy_threads
    _busy_threads = []
    _pool = ThreadPoolExecutor(max(os.cpu_count() or 1, 8), thread_name_prefix="fastclf")


_pool: ThreadPoolExecutor
_busy_threads: list[None]
"""Its length counts the threads that are busy in `parallel_map`. It is a list because append and pop need no lock."""
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # a child inherits the pool but not its threads


def _available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # joblib and Dask set this in their workers, so that libraries do not oversubscribe the machine.
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cores, int(allowed) or cores) if allowed.isdecimal() else cores


def thread_count() -> int:
    """Return how many threads a call made from the current context may use."""
    return _limit.get() or _available_cores()


def limit_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Use `n_jobs` threads within a ``with`` block. As in joblib, -1 is every core and -2 all but one."""
    return _NO_LIMIT if n_jobs is None else _limited(n_jobs)


@contextmanager
def _limited(n_jobs: int) -> Iterator[None]:
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ParameterError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    token = _limit.set(int(n_jobs if n_jobs > 0 else max(1, _available_cores() + 1 + n_jobs)))
    try:
        yield
    finally:
        _limit.reset(token)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on several threads.

    The calling thread takes items too, and never waits for a helper thread that has not started. So calls may nest or
    come from many threads, such as Dask's or joblib's. A helper stops taking items when more threads are busy than
    there are cores (or than were asked for, if that is more). An exception or Ctrl-C stops the work after the current
    items.
    """
    n_helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if n_helpers == 0:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    max_busy = max(n_helpers + 1, _available_cores())

    def work(is_helper: bool) -> None:
        token = _limit.set(1)
        _busy_threads.append(None)
        try:
            while not (is_helper and len(_busy_threads) > max_busy) and (index := next(waiting, None)) is not None:
                results[index] = function(items[index])
        except BaseException:
            deque(waiting, maxlen=0)  # leave nothing for the others to start
            raise
        finally:
            _busy_threads.pop()
            _limit.reset(token)

    helpers = [_pool.submit(work, is_helper=True) for _ in range(n_helpers)]
    try:
        work(is_helper=False)
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    first_failure = next(filter(None, failures), None)
    if first_failure is not None:
        raise first_failure
    return results


def stream_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield ``map(function, items)``, computed on other threads while this one fetches items and uses the results."""
    n_ahead = min(thread_count(), MAX_IN_FLIGHT)
    running: deque[Future[Result]] = deque()
    if n_ahead == 1:
        yield from map(function, items)
        return
    try:
        for item in items:
            running.append(_pool.submit(copy_context().run, function, item))
            if len(running) > n_ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def blocks(n_rows: int, size: int) -> list[slice]:
    """Return consecutive slices of `size` rows that cover `n_rows`. The last one may be shorter."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_blocks(function: Callable[[slice], Result], n_rows: int, width: int) -> list[Result]:
    """Apply a function to each block of a table's rows, and return the results in order.

    The blocks depend on the shape alone, so the thread count never changes a sum of the results.
    """
    if n_rows == 1:
        return [function(slice(0, 1))]
    return parallel_map(function, blocks(n_rows, max(1, BLOCK_CELLS // max(1, width))))


def tapered_blocks(n_rows: int, row_work: float, result_size: int = 0) -> list[slice]:
    """Return blocks of decreasing length, for a kernel that needs no copy of its block.

    A kernel leaves the CPU caches cold, so the Python code around each block takes 0.2 ms under the GIL. The blocks
    therefore start long, to be few, and shorten so that the threads finish together. They are also few enough that the
    work outweighs the cost of their results.

    `row_work` is the work for one row and `result_size` is the size of one block's result, both in cells.
    """
    work = n_rows * row_work
    wanted = max(math.sqrt(4 * work / BLOCK_CELLS), 2 * work / MAX_BLOCK_SIZE)
    affordable = work / (32 * result_size + 1)
    n_blocks = int(min(wanted, affordable))
    if n_blocks < 4:  # too few to taper, so make one block or two halves
        is_one_block = n_blocks < 2 or work < 1.5 * BLOCK_CELLS
        return blocks(n_rows, max(1, n_rows if is_one_block else -(-n_rows // 2)))
    cuts = (n_rows - n_rows * n_left**2 // n_blocks**2 for n_left in range(n_blocks, -1, -1))
    return [slice(start, stop) for start, stop in pairwise(cuts) if start < stop]


def map_row_blocks(function: Callable[[slice], Result], n_rows: int, row_work: float) -> list[Result]:
    """Apply a function to each of the `tapered_blocks`, and return the results in order.

    These blocks can be long, so use `map_blocks` for a function that copies its block.
    """
    if n_rows == 1:
        return [function(slice(0, 1))]
    return parallel_map(function, tapered_blocks(n_rows, row_work))


def fold_parts(
    function: Callable[[Item], Result],
    parts: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    result_size: int,
) -> Result:
    """Apply a function to each part in parallel, and reduce the results with `merge`, in the order of the parts.

    Each result is merged as soon as all earlier ones have been. `result_size`, the cells in one result, limits how many
    results may wait for that.
    """
    if len(parts) == 1:
        return function(parts[0])
    ready: dict[int, Result] = {}
    total: list[Result] = []  # empty at first, and then the one merged result
    n_merged = 0
    lock = threading.Lock()
    context = copy_context()  # which holds NumPy's error state

    def fold(index: int) -> None:
        nonlocal n_merged
        ready[index] = function(parts[index])
        with lock:
            while n_merged in ready:
                if total:
                    total.append(context.run(merge, total.pop(), ready.pop(n_merged)))
                else:
                    total.append(ready.pop(n_merged))
                n_merged += 1

    for wave in blocks(len(parts), thread_count() * max(1, MAX_UNMERGED_CELLS // max(1, result_size))):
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
    """A context manager that limits BLAS to one thread for as long as any thread is inside it.

    Its own threads would spin beside the pool's after each call, and their number could change a result.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0

    @cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be found
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limit = self._libraries.limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
