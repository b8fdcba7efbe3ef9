import threading
import time

import pytest

from fastclf.errors import ParameterError
from fastclf.kernels.threads import limit_threads, parallel_map, thread_count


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


def test_thread_limits_follow_joblib_and_openmp(monkeypatch):
    every_core = thread_count()
    with limit_threads(-2):
        assert thread_count() == max(1, every_core - 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    with pytest.raises(ParameterError, match="n_jobs"), limit_threads(0):
        pass
