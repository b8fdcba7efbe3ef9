"""Time every contender on one workload, and check each one's answer.

The contenders are fastclf ("ours") and its peers, which are the other implementations that it is compared with.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench.memory import peak_memory
from bench.timing import PAUSE_SECONDS, rounds_within, seconds_of, take_turns
from bench.workload import OURS, Contender, Workload

BUDGET_SECONDS = 10
"""A workload gets as many rounds as fit in this time, within the limits that `rounds_within` sets."""

SLOW_PEER_FACTOR = 5
"""A peer that takes over this many times as long as the fastest peer is timed for only one round."""

LONG_WARM_UP_SECONDS = 10
"""A slow peer's warm-up counts as its one round above this time, where imports and cold caches matter little."""


@dataclass
class Result:
    """The measurements of one contender."""

    times: list[float] = field(default_factory=list)
    peak_bytes: int | None = None
    quality: str | None = None


@dataclass
class Race:
    """The measurements of all the contenders on one workload."""

    results: dict[str, Result]
    fit_memory: float | None
    """The peak memory that our fit adds to the process, as a multiple of the input's size."""


def slow_peers(seconds: dict[str, float]) -> set[str]:
    """Return the peers that took over SLOW_PEER_FACTOR times as long as the fastest peer."""
    peers = {name: taken for name, taken in seconds.items() if name != OURS}
    return {name for name, taken in peers.items() if taken > SLOW_PEER_FACTOR * min(peers.values())}


def _warm_up(workload: Workload, data: Any, calls: dict[str, Callable[[], Any]], results: dict[str, Result]) -> dict:
    """Run each contender once and check its answer. Return the seconds that each took."""
    seconds = {}
    for name, call in calls.items():
        started = time.perf_counter()
        answer = call()
        seconds[name] = time.perf_counter() - started
        if name == OURS:
            our_answer = answer
            workload.verify(data, answer)
        else:
            try:
                workload.agree(data, our_answer, answer)
            except AssertionError as error:
                error.add_note(f"The answer of {name} does not agree with ours.")
                raise
        if workload.quality:
            results[name].quality = workload.quality(data, answer)
    return seconds


def _first_round(call: Callable[[], Any], result: Result) -> None:
    """Time a call, and measure its memory too."""
    time.sleep(PAUSE_SECONDS)
    result.peak_bytes = peak_memory(lambda: result.times.append(seconds_of(call)))


def race(workload: Workload, contenders: list[Contender]) -> Race:
    """After a warm-up, let the contenders take turns for the same number of rounds. Ours must be the first."""
    data = workload.data()
    calls = {contender.name: partial(contender.run, contender.prepare(data)) for contender in contenders}
    results = {name: Result() for name in calls}

    warm_up_seconds = _warm_up(workload, data, calls, results)
    for name in slow_peers(warm_up_seconds):
        if warm_up_seconds[name] > LONG_WARM_UP_SECONDS:
            results[name].times.append(warm_up_seconds[name])
            del calls[name]

    for name, call in calls.items():
        _first_round(call, results[name])
    for name in slow_peers({name: results[name].times[0] for name in calls}):
        del calls[name]

    n_rounds = rounds_within(BUDGET_SECONDS, sum(results[name].times[0] + PAUSE_SECONDS for name in calls))
    for name, times in take_turns(calls, n_rounds - 1, PAUSE_SECONDS).items():
        results[name].times += times

    if not workload.is_in_process:
        for result in results.values():
            result.peak_bytes = None
    fit_bytes = peak_memory(partial(workload.fit, data)) if workload.fit else results[OURS].peak_bytes
    return Race(results, None if fit_bytes is None else fit_bytes / data.nbytes)
