import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import Parallel, cpu_count, delayed

from fastclf.errors import ParameterError
from fastclf.kernels import threads
from fastclf.kernels.threads import fold_parts, limit_threads, parallel_map, tapered_blocks, thread_count


def test_results_keep_their_order_and_calls_may_nest():
    with limit_threads(4):
        assert parallel_map(lambda i: parallel_map(lambda j: i * j, range(3)), range(50)) == [
            [0, i, 2 * i] for i in range(50)
        ]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_work_runs_on_as_many_threads_as_asked(n_jobs):
    barrier = threading.Barrier(n_jobs, timeout=30)

    def meet(_):
        barrier.wait()
        return threading.get_ident()

    with limit_threads(n_jobs):
        assert len(set(parallel_map(meet, range(2 * n_jobs)))) == n_jobs


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_reaches_the_caller_and_stops_the_rest(failure):
    started = []

    def work(i):
        started.append(i)
        if i == 3:
            raise failure
        time.sleep(0.01)

    with limit_threads(2), pytest.raises(failure):
        parallel_map(work, range(1000))
    assert len(started) < 1000


@pytest.mark.parametrize("result_size", [1, threads.WAITING_CELLS])
def test_results_are_merged_in_order_and_in_the_callers_error_state(result_size):
    def late_if_early(i):
        time.sleep(0.002 * (-i % 4))
        return [i]

    with limit_threads(3), np.errstate(over="raise"):
        merged = fold_parts(late_if_early, range(20), lambda a, b: [*a, np.geterr()["over"], *b], result_size)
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


def test_helpers_leave_the_cores_to_callers_that_are_threads_themselves(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    callers = threading.Barrier(2, timeout=30)

    def call(_):
        own, met = threading.get_ident(), []

        def work(_):
            if threading.get_ident() == own and not met:
                met.append(callers.wait())
            time.sleep(0.002)
            return threading.get_ident() == own

        return parallel_map(work, range(200))

    with ThreadPoolExecutor(2) as pool:
        assert all(all(by_caller[80:120]) for by_caller in pool.map(call, range(2)))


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
