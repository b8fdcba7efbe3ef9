"""Time a call, or a whole process."""

import os
import subprocess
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


def in_turns(calls: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """The least time of each. They take turns, so that a slow spell of the machine falls on all alike."""
    return list(map(min, zip(*([seconds_of(call) for call in calls] for _ in range(rounds)), strict=True)))


def process(command: Sequence[Any], **environment: str) -> tuple[float, int]:
    """Run it, and give its seconds and its peak bytes. Linux only."""
    started = time.perf_counter()
    child = subprocess.Popen(
        command, env=ENVIRONMENT | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024
