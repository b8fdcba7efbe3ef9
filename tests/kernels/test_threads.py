import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import Parallel, cpu_count, delayed

from fastclf.errors import ParameterError
from fastclf.kernels import threads
from fastclf.kernels.threads import fold_parts, limit_threads, parallel_map, tapered_blocks, thread_count

TIMEOUT = 30
"""Seconds after which a wait for another thread ends. Only a failing test gets that far."""


def test_results_keep_their_order_and_calls_may_nest():
    with limit_threads(4):
        assert parallel_map(lambda i: parallel_map(lambda j: i * j, range(3)), range(50)) == [
            [0, i, 2 * i] for i in range(50)
        ]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_work_runs_on_as_many_threads_as_asked(n_jobs):
    barrier = threading.Barrier(n_jobs, timeout=TIMEOUT)

    def wait_for_all_threads(_):
        barrier.wait()
        return threading.get_ident()

    with limit_threads(n_jobs):
        assert len(set(parallel_map(wait_for_all_threads, range(2 * n_jobs)))) == n_jobs


@pytest.fixture
def helpers(monkeypatch):
    """Collect the futures of the helper threads that `parallel_map` starts, so that a test can wait for them to end."""
    futures = []
    submit = ThreadPoolExecutor.submit

    def submit_and_keep(*arguments, **keywords):
        futures.append(submit(*arguments, **keywords))
        return futures[-1]

    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_and_keep)
    return futures


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_helpers_failure_reaches_the_caller_and_stops_the_rest(helpers, failure):
    started = []
    caller = threading.get_ident()

    def work(i):
        started.append(i)
        if threading.get_ident() != caller:
            raise failure
        wait(helpers, TIMEOUT)

    with limit_threads(2), pytest.raises(failure):
        parallel_map(work, range(1000))
    assert len(started) <= 2


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_the_callers_failure_is_raised_after_the_helpers_have_stopped(helpers, failure):
    caller = threading.get_ident()
    has_failed = threading.Event()

    def work(_):
        if threading.get_ident() == caller:
            has_failed.set()
            raise failure
        has_failed.wait(TIMEOUT)

    with limit_threads(2), pytest.raises(failure):
        parallel_map(work, range(1000))
    assert [helper.done() for helper in helpers] == [True]


@pytest.mark.parametrize("result_size", [1, threads.MAX_UNMERGED_CELLS])
def test_results_are_merged_in_order_and_under_the_callers_numpy_errstate(result_size):
    is_done = [threading.Event() for _ in range(20)]

    def finish_each_pair_in_reverse(i):
        if i % 2 == 0:
            assert is_done[i + 1].wait(TIMEOUT)
        is_done[i].set()
        return [i]

    def merge(first, second):
        return [*first, np.geterr()["over"], *second]

    with limit_threads(2), np.errstate(over="raise"):
        merged = fold_parts(finish_each_pair_in_reverse, range(20), merge, result_size)
    assert merged[::2] == list(range(20))
    assert set(merged[1::2]) == {"raise"}


def test_thread_limits_follow_joblib_and_openmp(monkeypatch):
    every_core = thread_count()
    with limit_threads(-2):
        assert thread_count() == max(1, every_core - 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    with pytest.raises(ParameterError, match="n_jobs"), limit_threads(0):
        pass


def test_a_helper_takes_no_work_while_every_core_is_busy(helpers, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    are_busy = threading.Barrier(3, timeout=TIMEOUT)
    may_stop = threading.Event()

    def stay_busy(_):
        are_busy.wait()
        may_stop.wait(TIMEOUT)

    def occupy_two_cores():
        with limit_threads(2):
            parallel_map(stay_busy, range(2))

    def thread_of_item(_):
        wait(helpers[1:], TIMEOUT)  # so that this call's helper has had its chance
        return threading.get_ident()

    other_caller = threading.Thread(target=occupy_two_cores)
    other_caller.start()
    are_busy.wait()
    with limit_threads(2):
        workers = parallel_map(thread_of_item, range(20))
    may_stop.set()
    other_caller.join()
    assert set(workers) == {threading.get_ident()}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_thread_count_follows_the_affinity(python):
    script = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); from fastclf.kernels.threads import *"
    assert python("-c", f"{script}; print(thread_count())") == "1\n"


def test_workers_of_joblib_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert Parallel(2)(delayed(thread_count)() for _ in range(2)) == [max(1, cpu_count() // 2)] * 2


@given(st.integers(0, 10**8), st.floats(0, 1e5), st.sampled_from([0, 50, 10**6]))
def test_tapered_blocks_cover_every_row_once(n_rows, row_work, result_size):
    parts = tapered_blocks(n_rows, row_work, result_size)
    assert [part.start for part in parts] + [n_rows] == [0] + [part.stop for part in parts]
    assert all(part.start < part.stop for part in parts)


def test_tapered_blocks_are_few_and_end_short():
    sizes = [part.stop - part.start for part in tapered_blocks(1_000_000, 50)]
    assert sizes == sorted(sizes, reverse=True)
    assert 8 < len(sizes) < 32
    assert sizes[-1] < 5_000
