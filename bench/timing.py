"""Time a call, or a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
"""An installed package has its bytecode; a checkout must be allowed to write it."""


def seconds_of(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def least_seconds(call: Callable[[], Any], budget: float) -> float:
    """Of as many calls as fit the budget, and at least two: the first may be a warm-up."""
    times = [seconds_of(call)]
    while len(times) < 2 or sum(times[1:]) < budget:
        times.append(seconds_of(call))
    return min(times)


def in_turns(calls: Sequence[Callable[[], Any]], rounds: int, budget: float = 0) -> list[float]:
    """The least time of each, over so many rounds and any more that fit the budget.

    They take turns, so that a slow spell of the machine falls on all alike.
    """
    times: list[list[float]] = []
    while len(times) < rounds or sum(map(sum, times)) < budget:
        times.append([seconds_of(call) for call in calls])
    return list(map(min, zip(*times, strict=True)))


def process(command: Sequence[Any], **environment: str) -> float:
    """Run it, and give its seconds."""
    return seconds_of(lambda: subprocess.run(command, env=ENVIRONMENT | environment, check=True, capture_output=True))


_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(command: Sequence[Any]) -> int:
    """Linux only. A child's peak starts from its parent's, so a small process stands between."""
    return 1024 * int(subprocess.check_output([sys.executable, "-c", _PEAK, *command], env=ENVIRONMENT))
