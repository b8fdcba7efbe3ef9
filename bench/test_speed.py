"""Time every contender on every workload, and check its answer."""

import time
from importlib.metadata import PackageNotFoundError, version

import pytest

from bench.memory import peak_memory
from bench.workload import OURS

SECONDS_EACH = 3
"""A contender runs as often as fits in this time, but at least twice and at most MOST_ROUNDS times."""
MOST_ROUNDS = 15
SECONDS_ONCE = 20
"""A first run this long is the only one: a warm-up would not change it."""

_current = {}


def data_and_answer(workload):
    """Only one workload's data is held at a time."""
    if workload.name not in _current:
        _current.clear()
        data = workload.data()
        _current[workload.name] = data, workload.ours(data)
    return _current[workload.name]


def test_speed(benchmark, report, workload, contender):
    try:
        version(contender.package)
        data, our_answer = data_and_answer(workload)
    except (PackageNotFoundError, FileNotFoundError) as absent:
        report.left_out.add(str(absent))
        pytest.skip(str(absent))
    given = contender.prepare(data)
    time.sleep(0.5)  # the last contender's threads may still be spinning

    answers, started = [], time.perf_counter()
    peak = peak_memory(lambda: answers.append(contender.run(given)))  # also the warm-up
    seconds = time.perf_counter() - started
    quality = workload.quality and workload.quality(data, answers[0])
    if contender.name == OURS:
        workload.verify(data, answers.pop())
    else:
        workload.agree(data, our_answer, answers.pop())

    benchmark.group = workload.name
    if seconds < SECONDS_ONCE:
        peak = peak_memory(lambda: contender.run(given))
        benchmark.pedantic(contender.run, (given,), rounds=min(MOST_ROUNDS, max(2, int(SECONDS_EACH / seconds))))
        seconds = benchmark.stats["min"]
    report.add(workload, contender, seconds, peak if workload.is_in_process else None, quality)
    if contender.name == OURS:
        fit = workload.fit or workload.ours
        peak = peak_memory(lambda: fit(given)) if workload.is_in_process else None
        report.add_workload(workload, data.nbytes, peak, workload.limit.seconds(data))
