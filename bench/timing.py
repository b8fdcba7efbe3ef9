"""Time function calls in alternating rounds, and measure whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
"""The environment of timed processes. It lets a checkout cache its bytecode, as an installed package has."""

MIN_ROUNDS, MAX_ROUNDS = 3, 15

PAUSE_SECONDS = 0.25
"""The pause between timed calls. The threads of OpenMP and of BLAS spin for up to 0.2 s after their work."""


def seconds_of(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def rounds_within(budget_seconds: float, seconds_per_round: float) -> int:
    """Return the number of rounds that fit the budget, kept between MIN_ROUNDS and MAX_ROUNDS."""
    return min(MAX_ROUNDS, max(MIN_ROUNDS, int(budget_seconds / seconds_per_round)))


def take_turns(calls: Mapping[Any, Callable[[], Any]], n_rounds: int, pause: float = 0) -> dict[Any, list[float]]:
    """Return each call's times. The calls take turns, so that a slow spell of the machine falls on all alike."""
    times = {name: [] for name in calls}
    for _ in range(n_rounds):
        for name, call in calls.items():
            time.sleep(pause)
            times[name].append(seconds_of(call))
    return times


def median_seconds(calls: Sequence[Callable[[], Any]], n_rounds: int) -> list[float]:
    """Return each call's median time over some rounds of turns, after one round to warm up."""
    times = take_turns(dict(enumerate(calls)), 1 + n_rounds)
    return [statistics.median(call_times[1:]) for call_times in times.values()]


def run_process(command: Sequence[Any], **environment: str) -> float:
    """Run a command with extra environment variables, and return its wall-clock time in seconds."""
    return seconds_of(lambda: subprocess.run(command, env=ENVIRONMENT | environment, check=True, capture_output=True))


_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(command: Sequence[Any]) -> int:
    """Run a command, and return its peak resident memory. This works only on Linux.

    A child's peak starts from its parent's, so the command is started by a small intermediate process.
    """
    return 1024 * int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *command], env=ENVIRONMENT))
